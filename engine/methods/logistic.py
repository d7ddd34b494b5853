"""Ridge logistic regression (le Cessie and van Houwelingen 1992), used as a method and as the last step of MARS."""

import numpy as np
from scipy.linalg import lapack

from needlepoint.array_types import FloatArray
from needlepoint.concurrency.job_context import JobContext
from needlepoint.methods.blocks import iter_blocks
from needlepoint.methods.calibration import compute_log_loss
from needlepoint.methods.estimator import LearningMethod
from needlepoint.methods.predictors import LinearPredictor
from needlepoint.methods.probabilities import compute_log_softmax, convert_scores_to_logits
from needlepoint.methods.training_task import FitResult, TrainingTask

PENALTIES = (300.0, 100.0, 30.0, 10.0, 3.0, 1.0, 0.3, 0.1, 0.03)
# A candidate's negative log prior is PRIOR_COST * log2(penalty / PRIOR_PENALTY) ** 2.
PRIOR_PENALTY = 5.0
PRIOR_COST = 0.15
INTERCEPT_PENALTY = 1e-3  # Keeps the fit finite when a fold lacks a class.
MAX_SEARCH_ROWS = 5000


class RidgeLogisticRegression(LearningMethod):
    """Logistic regression with an L2 penalty that is selected on the inner folds."""

    def tune_and_fit(self, task: TrainingTask) -> FitResult:
        """Try `PENALTIES` in descending order until the penalised held-out loss rises, and fit with the best."""
        sample = task.sample_cases(MAX_SEARCH_ROWS)
        fold_predictors: list[LinearPredictor | None] = [None] * len(sample.held_out_masks)
        best_loss = np.inf
        best_penalty = PENALTIES[0]
        for penalty in PENALTIES:
            scores = _compute_held_out_scores(sample, penalty, fold_predictors)
            prior_cost = PRIOR_COST * np.log2(penalty / PRIOR_PENALTY) ** 2
            loss = sample.add_prior_cost(
                compute_log_loss(compute_log_softmax(convert_scores_to_logits(scores)), sample.labels), prior_cost
            )
            if loss > best_loss:
                break
            best_loss = loss
            best_penalty = penalty
            held_out_scores = scores
        final_predictor = fit_ridge_logistic(
            task.encoded, task.targets, best_penalty, task.job_context, fold_predictors[0]
        )
        if sample is not task:
            held_out_scores = _compute_held_out_scores(task, best_penalty, [final_predictor] * len(task.held_out_masks))
        hyperparameters = (("Logistic regression: ridge penalty", f"{best_penalty:g}"),)
        return FitResult(
            final_predictor,
            held_out_scores,
            hyperparameters,
            refit=lambda refit_task: fit_ridge_logistic(
                refit_task.encoded, refit_task.targets, best_penalty, refit_task.job_context
            ),
        )


def _compute_held_out_scores(
    task: TrainingTask, penalty: float, fold_predictors: list[LinearPredictor | None]
) -> FloatArray:
    """Return inner out-of-fold scores, shape (n_cases, n_scores).

    Each fold is warm-started from its entry in `fold_predictors`, which is then replaced with the new fit.
    """
    scores = np.empty(task.targets.T.shape)
    for fold, is_held_out in enumerate(task.held_out_masks):
        fold_predictors[fold] = predictor = fit_ridge_logistic(
            task.copy_encoded_rows(~is_held_out),
            task.targets[:, ~is_held_out],
            penalty,
            task.job_context,
            fold_predictors[fold],
        )
        scores[is_held_out] = predictor.compute_scores(task.copy_encoded_rows(is_held_out))
    return scores


def fit_ridge_logistic(
    columns: FloatArray,
    targets: FloatArray,
    penalty: float,
    job_context: JobContext,
    warm_start: LinearPredictor | None = None,
) -> LinearPredictor:
    """Minimise the summed log loss plus `penalty` / 2 times the sum of squared weights.

    `columns` has shape (n_cases, n_columns), and `targets` has shape (n_scores, n_cases).
    """
    design = np.empty((len(columns), columns.shape[1] + 1))
    for block in iter_blocks(len(design), design.shape[1], job_context):
        design[block, :-1], design[block, -1] = columns[block], 1.0
    penalties = np.append(np.full(columns.shape[1], penalty), INTERCEPT_PENALTY)
    coefficients = (
        np.vstack([warm_start.weights, warm_start.intercepts])
        if warm_start
        else np.zeros((len(penalties), len(targets)))
    )
    if len(targets) == 1:
        coefficients = _minimize_newton(design, targets[0], penalties, coefficients[:, 0], job_context)[:, None]
    else:
        coefficients = _minimize_lbfgs(design, targets, penalties, coefficients, job_context)
    return LinearPredictor(coefficients[:-1].copy(), coefficients[-1].copy())


def _minimize_newton(
    design: FloatArray, target: FloatArray, penalties: FloatArray, coefficients: FloatArray, job_context: JobContext
) -> FloatArray:
    """Fit two classes by Newton's method with step halving, starting from `coefficients`.

    `design` has shape (n_cases, n_columns + 1) and `target` (n_cases,). `penalties`, `coefficients` and the result have
    shape (n_columns + 1,).
    """

    def evaluate_objective(coefficients: FloatArray) -> tuple[float, FloatArray]:
        """Return the penalised loss and the scores (n_cases,)."""
        scores = design @ coefficients
        softplus = np.maximum(scores, 0.0).sum() + np.log1p(np.exp(-np.abs(scores))).sum()
        return softplus - target @ scores + 0.5 * penalties @ coefficients**2, scores

    objective, scores = evaluate_objective(coefficients)
    for _ in range(50):
        probabilities = 0.5 * np.tanh(0.5 * scores) + 0.5
        gradient = (probabilities - target) @ design + penalties * coefficients
        standard_deviations = np.sqrt(probabilities * (1.0 - probabilities))[:, None]
        hessian = np.diag(penalties)
        for block in iter_blocks(len(design), design.shape[1], job_context):
            weighted_design = design[block] * standard_deviations[block]
            hessian += weighted_design.T @ weighted_design
        step = lapack.dposv(hessian, gradient)[1]
        if gradient @ step < 1e-2:
            return coefficients - step
        trial_objective, scores = evaluate_objective(coefficients - step)
        while trial_objective > objective:
            step /= 2
            trial_objective, scores = evaluate_objective(coefficients - step)
        coefficients = coefficients - step
        objective = trial_objective
    return coefficients


def _minimize_lbfgs(
    design: FloatArray,
    targets: FloatArray,
    penalties: FloatArray,
    initial_coefficients: FloatArray,
    job_context: JobContext,
) -> FloatArray:
    """Fit more than two classes by L-BFGS, and return coefficients of shape (n_columns + 1, n_classes).

    The Hessian would be too large for Newton's method. Whitening the columns first saves most iterations.
    """
    from scipy.optimize import minimize  # Slow to import, and not needed for two classes.

    approximate_hessian = np.diag(penalties)
    for block in iter_blocks(len(design), design.shape[1], job_context):
        approximate_hessian += 0.05 * (design[block].T @ design[block])
    whitening = np.linalg.cholesky(approximate_hessian).T
    inverse_whitening = np.linalg.inv(whitening)

    def evaluate_objective(whitened_coefficients: FloatArray) -> tuple[float, FloatArray]:
        """Return the penalised loss and its flattened gradient in whitened coordinates."""
        job_context.raise_if_cancelled()
        coefficients = inverse_whitening @ whitened_coefficients.reshape(initial_coefficients.shape)
        log_probabilities = compute_log_softmax(coefficients.T @ design.T)
        penalty_gradient = penalties[:, None] * coefficients
        gradient = ((np.exp(log_probabilities) - targets) @ design).T + penalty_gradient
        return 0.5 * np.vdot(penalty_gradient, coefficients) - np.vdot(targets, log_probabilities), (
            inverse_whitening.T @ gradient
        ).ravel()

    options = {"maxiter": 200, "gtol": 5e-3, "ftol": 1e-7}
    solution = minimize(
        evaluate_objective, (whitening @ initial_coefficients).ravel(), jac=True, method="L-BFGS-B", options=options
    )
    return inverse_whitening @ solution.x.reshape(initial_coefficients.shape)
