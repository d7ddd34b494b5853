# Arguments: training file, testing file, degree, repeats. The target is the training file's last column.
# Prints the shortest time, then the predictions.
suppressMessages(library(earth))
arguments <- commandArgs(trailingOnly = TRUE)
training <- as.matrix(read.table(arguments[1]))
columns <- training[, -ncol(training)]
target <- training[, ncol(training)]
shortest <- Inf
for (attempt in seq_len(as.integer(arguments[4]))) {
  started <- Sys.time()
  fit <- earth(columns, target, degree = as.integer(arguments[3]), fast.k = 0)
  shortest <- min(shortest, as.numeric(Sys.time() - started, units = "secs"))
}
cat(shortest, predict(fit, as.matrix(read.table(arguments[2]))), sep = "\n")
