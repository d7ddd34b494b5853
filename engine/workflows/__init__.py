"""Long-running jobs: training, retraining, evaluation, recalibration and feature reduction."""
