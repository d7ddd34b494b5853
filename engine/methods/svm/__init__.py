"""FCABFS-OSVM: fuzzy clustering, landmarks derived from the clusters, and an SVM tuned by AOA."""
