"""The fitted methods of one model. They need only NumPy to predict, and hold no per-case data."""

from collections.abc import Iterator, Sequence

import msgspec
import numpy as np
from msgspec import Struct

from needlepoint.array_types import FloatArray
from needlepoint.methods.catalogue import CONSENSUS
from needlepoint.methods.encoding import ColumnEncoding
from needlepoint.methods.predictors import Predictor, SvmEnsemble
from needlepoint.methods.probabilities import LogitPool, stack_member_logits

PREDICTION_BLOCK_ROWS = 1024  # Bounds memory use, and keeps each block in the CPU cache.
MIN_RISK = 1e-6


class CalibratedMethod(Struct, frozen=True):
    """One method's predictor and its calibration."""

    key: str = msgspec.field(name="key")
    predictor: Predictor = msgspec.field(name="predictor")
    calibration: LogitPool = msgspec.field(name="calibration")

    def predict_log_probabilities(self, encoded: FloatArray) -> FloatArray:
        """Return calibrated log probabilities (n_classes, n_cases) for `encoded` (n_cases, n_columns)."""
        return self.calibration.calibrate_scores(self.predictor.compute_scores(encoded))


class Recalibration(Struct, frozen=True):
    """Logistic recalibration (Cox 1958): a linear map of the log odds of disease.

    Several disease classes keep their proportions of the total risk. `healthy` is the index of the healthy class.
    """

    healthy: int = msgspec.field(name="healthy")
    intercept: float = msgspec.field(name="intercept")
    slope: float = msgspec.field(name="slope")

    def apply(self, probabilities: FloatArray) -> FloatArray:
        """Return the recalibrated `probabilities`. Both have shape (n_cases, n_classes)."""
        recalibrated = np.maximum(probabilities, 1e-300)
        recalibrated[:, self.healthy] = 0
        risk = recalibrated.sum(axis=1).clip(MIN_RISK, 1 - MIN_RISK)
        recalibrated_risk = 0.5 + 0.5 * np.tanh((self.intercept + self.slope * np.log(risk / (1 - risk))) / 2)
        recalibrated *= (recalibrated_risk / recalibrated.sum(axis=1))[:, None]
        recalibrated[:, self.healthy] = 1 - recalibrated_risk
        return recalibrated


class FittedMethods(Struct, frozen=True):
    """The encoding, the calibrated methods and their consensus.

    Each `values` argument has shape (n_cases, n_fields), as in a `Dataset`: raw units, NaN if missing, and the level
    index for a category.
    """

    encoding: ColumnEncoding = msgspec.field(name="encoding")
    methods: tuple[CalibratedMethod, ...] = msgspec.field(name="methods")
    # Keys of the consensus members, in the order of its weights.
    members: tuple[str, ...] = msgspec.field(name="members")
    consensus: LogitPool = msgspec.field(name="consensus")
    # The methods' internal index of each class of the dataset.
    class_order: tuple[int, ...] = msgspec.field(name="class_order")
    # Applied in order; each is keyed by method.
    recalibrations: tuple[dict[str, Recalibration], ...] = msgspec.field(name="recalibrations", default=())

    def predict_with_method(self, method_key: str, values: FloatArray) -> FloatArray:
        """Return the probabilities of the method `method_key`, shape (n_cases, n_classes)."""
        return self.predict(values, [method_key])[method_key]

    def compute_memberships(self, values: FloatArray) -> FloatArray | None:
        """Return fuzzy cluster memberships (n_cases, n_clusters), or None if no clustering was fitted."""
        for method in self.methods:
            if isinstance(method.predictor, SvmEnsemble):
                clusters = method.predictor.clusters
                memberships = np.empty((len(values), len(clusters.centres)))
                for block, encoded in self._iter_encoded_blocks(values):
                    memberships[block] = clusters.compute_memberships(encoded)
                return memberships
        return None

    def _iter_encoded_blocks(self, values: FloatArray) -> Iterator[tuple[slice, FloatArray]]:
        """Yield the row slice and the encoded columns of each block of `values`."""
        for start in range(0, len(values), PREDICTION_BLOCK_ROWS):
            block = slice(start, start + PREDICTION_BLOCK_ROWS)
            yield block, self.encoding.encode(values[block])

    def predict(self, values: FloatArray, method_keys: Sequence[str] = ()) -> dict[str, FloatArray]:
        """Return the probabilities (n_cases, n_classes) of each method in `method_keys`.

        If `method_keys` is empty, return those of the consensus followed by those of every method.
        """
        method_keys = method_keys or [CONSENSUS, *(method.key for method in self.methods)]
        required_keys = {*method_keys, *self.members} if CONSENSUS in method_keys else set(method_keys)
        probabilities: dict[str, FloatArray] = {
            key: np.empty((len(values), len(self.class_order))) for key in method_keys
        }
        for block, encoded in self._iter_encoded_blocks(values):
            log_probabilities = {
                method.key: method.predict_log_probabilities(encoded)
                for method in self.methods
                if method.key in required_keys
            }
            if CONSENSUS in method_keys:
                log_probabilities[CONSENSUS] = self.consensus.pool_logits(
                    stack_member_logits([log_probabilities[key] for key in self.members])
                )
            for key in method_keys:
                probabilities[key][block] = np.exp(log_probabilities[key][list(self.class_order)]).T
                for recalibration_by_method in self.recalibrations:
                    probabilities[key][block] = recalibration_by_method[key].apply(probabilities[key][block])
        return probabilities
