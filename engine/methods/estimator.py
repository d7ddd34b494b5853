"""The base class of the learning methods."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

from needlepoint.methods.training_task import FitResult, TrainingTask


@dataclass
class LearningMethod(ABC):
    """A classifier of encoded columns that tunes its own hyperparameters.

    A dataclass field with the same name as a field of `Settings` receives that setting's value.
    """

    prior_precision: ClassVar[float] = 8.0  # Precision of the calibration slope's prior, whose mean is 1.

    @abstractmethod
    def tune_and_fit(self, task: TrainingTask) -> FitResult:
        """Tune the hyperparameters on the inner folds of `task`, then fit on all its cases."""
