"""Per-case held-out predictions. They are stored on this computer only, outside the model file."""

from typing import Any

import msgspec
import numpy as np
from msgspec import Struct, structs

from needlepoint.array_types import BoolArray, FloatArray, IntArray, TextArray
from needlepoint.datasets.dataset import Dataset
from needlepoint.validation.bands import (
    Band,
    Banding,
    BandRule,
    RiskPredictions,
    assign_cross_fitted_bands,
    build_default_rule,
    fit_banding,
)
from needlepoint.validation.risk_agreement import RiskGroup, compute_risk_groups


class SubgroupColumn(Struct, frozen=True):
    """The levels of a subgroup column, and the level of each case."""

    name: str = msgspec.field(name="name")
    levels: tuple[str, ...] = msgspec.field(name="levels")
    level_indices: np.ndarray = msgspec.field(name="members")  # (n_cases,): indices into `levels`.


class Misclassification(Struct, frozen=True):
    """A case whose most probable class is not its true class, `label`."""

    row: int
    case_id: str
    label: int
    predicted_label: int
    probability: float  # Predicted for the true class.


class HeldOutPredictions(Struct, frozen=True):
    """Per-case predictions from the first cross-validation repeat, or on an external dataset.

    Each array has shape (n_cases,). `healthy` is the index of the healthy class.
    """

    classes: tuple[str, ...] = msgspec.field(name="classes")
    healthy: int | None = msgspec.field(name="healthy")
    labels: np.ndarray = msgspec.field(name="labels")
    rows: np.ndarray = msgspec.field(name="rows")
    folds: np.ndarray = msgspec.field(name="folds")
    risks: dict[str, RiskPredictions] = msgspec.field(name="risks")  # By method key.
    row_hashes: np.ndarray = msgspec.field(name="row_hashes")
    case_ids: tuple[str, ...] = msgspec.field(name="case_ids", default=())
    patients: np.ndarray | None = msgspec.field(name="patients", default=None)
    subgroup_columns: tuple[SubgroupColumn, ...] = msgspec.field(name="groupings", default=())
    # Empty unless the cases came from the register.
    case_keys: tuple[str, ...] = msgspec.field(name="case_keys", default=())
    patient_ids: tuple[str, ...] = msgspec.field(name="patient_ids", default=())

    def select_cases(self, case_indices: IntArray) -> "HeldOutPredictions":
        """Return only the cases in `case_indices`. Erasure requires that no data of the other cases remains."""

        def select_texts(texts: tuple[str, ...]) -> tuple[str, ...]:
            return tuple(texts[case_index] for case_index in case_indices.tolist()) if texts else ()

        return structs.replace(
            self,
            labels=self.labels[case_indices],
            rows=self.rows[case_indices],
            folds=self.folds[case_indices],
            row_hashes=self.row_hashes[case_indices],
            risks={method: risks.select_cases(case_indices) for method, risks in self.risks.items()},
            case_ids=select_texts(self.case_ids),
            case_keys=select_texts(self.case_keys),
            patient_ids=select_texts(self.patient_ids),
            patients=None if self.patients is None else self.patients[case_indices],
            subgroup_columns=tuple(
                structs.replace(subgroup_column, level_indices=subgroup_column.level_indices[case_indices])
                for subgroup_column in self.subgroup_columns
            ),
        )

    @property
    def is_diseased(self) -> BoolArray:
        """The mask of the cases that are not of the healthy class, shape (n_cases,)."""
        return self.labels != self.healthy

    def fit_banding(self, method: str, rule: BandRule | None = None) -> Banding | None:
        """Fit the cut-offs of `method` by `rule`, or by the default rule. Return None without a healthy class."""
        if self.healthy is None:
            return None
        rule = rule or build_default_rule(float(self.is_diseased.mean()))
        return fit_banding(rule, self.risks[method], self.labels, self.healthy, self.folds, self.patients)

    def assign_bands(self, method: str, banding: Banding | None) -> IntArray:
        """Return the cross-fitted band in which each case was counted, shape (n_cases,)."""
        if banding is None or self.healthy is None:
            return self.risks[method].assign_bands(None)
        return assign_cross_fitted_bands(banding.rule, self.risks[method], self.labels, self.healthy, self.folds)

    def compute_risk_groups(self, method: str, banding: Banding) -> tuple[RiskGroup, ...]:
        """Return the observed outcomes by range of risk, for the cases that got a result."""
        risks = self.risks[method]
        has_result = ~risks.is_rejected
        patient_indices = None if self.patients is None else self.patients[has_result]
        return compute_risk_groups(
            risks.probability[has_result], self.is_diseased[has_result], patient_indices, banding.cutoffs
        )

    def compute_risk_histogram(self, method: str, bin_count: int = 50) -> tuple[FloatArray, IntArray, IntArray]:
        """Return the bin edges (bin_count + 1,), and the healthy and the disease counts (bin_count,)."""
        edges = np.linspace(0, 1, bin_count + 1)
        risk = np.clip(self.risks[method].probability, 0, 1)
        return edges, np.histogram(risk[~self.is_diseased], edges)[0], np.histogram(risk[self.is_diseased], edges)[0]

    def find_worst_misclassifications(self, method: str, max_count: int = 50) -> tuple[Misclassification, ...]:
        """Return up to `max_count` misclassified cases, in ascending order of their true class's probability."""
        probabilities = self.risks[method].probabilities
        true_class_probabilities = probabilities[np.arange(len(self.labels)), self.labels]
        misclassified_indices = np.flatnonzero(true_class_probabilities < probabilities.max(axis=1))
        return tuple(
            Misclassification(
                row=int(self.rows[case_index]),
                case_id=self.case_ids[case_index] if self.case_ids else "",
                label=int(self.labels[case_index]),
                predicted_label=int(probabilities[case_index].argmax()),
                probability=float(true_class_probabilities[case_index]),
            )
            for case_index in misclassified_indices[
                np.argsort(true_class_probabilities[misclassified_indices], kind="stable")
            ][:max_count]
        )

    def build_export_table(self, method: str, banding: Banding | None) -> tuple[list[str], list[Any]]:
        """Return the header and columns of a table of every method's probabilities, and the band from `method`."""
        header = ["row", "fold", "outcome"]
        columns: list[Any] = [self.rows, self.folds + 1, [self.classes[label] for label in self.labels]]
        for method_key, risks in self.risks.items():
            probabilities = risks.probabilities
            if len(self.classes) == 2:
                header.append(method_key)
                columns.append(probabilities[:, 1])
            else:
                header += [f"{method_key}:{label}" for label in self.classes]
                columns += list(probabilities.T)
        return [*header, "band"], [*columns, [Band(band).display_name for band in self.assign_bands(method, banding)]]


def _build_subgroup_column(name: str, cells: TextArray) -> SubgroupColumn:
    levels, level_indices = np.unique(cells, return_inverse=True)
    return SubgroupColumn(name, tuple(level or "(empty)" for level in levels.tolist()), level_indices)


def build_held_out_predictions(
    dataset: Dataset, fold_indices: IntArray, risks: dict[str, RiskPredictions], row_hashes: IntArray
) -> HeldOutPredictions:
    """Combine the cases of `dataset` with their predictions, `risks`, which are keyed by method."""
    return HeldOutPredictions(
        classes=dataset.form.classes,
        healthy=dataset.form.healthy_index,
        labels=dataset.labels,
        rows=dataset.row_numbers,
        folds=fold_indices,
        risks=risks,
        row_hashes=row_hashes,
        case_ids=() if dataset.case_ids is None else tuple(dataset.case_ids.tolist()),
        case_keys=() if dataset.case_keys is None else tuple(dataset.case_keys.tolist()),
        patient_ids=() if dataset.patient_ids is None else tuple(dataset.patient_ids.tolist()),
        patients=None if dataset.patient_groups is None else np.unique(dataset.patient_groups, return_inverse=True)[1],
        subgroup_columns=tuple(_build_subgroup_column(name, cells) for name, cells in dataset.subgroups.items()),
    )
