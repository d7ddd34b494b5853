"""Conversion of results to pandas DataFrames, at full precision."""

import math
from collections.abc import Mapping
from typing import Any

import pandas as pd

from needlepoint.models.model import Model
from needlepoint.prediction.batch import ScoredBatch
from needlepoint.presentation.models.publication_tables import build_odds_ratio_table, describe_contrast
from needlepoint.presentation.models.report_tables import ReportTable
from needlepoint.validation.bands import BandCounts
from needlepoint.validation.cutoffs import compute_cutoff_metrics, get_cutoff_rates
from needlepoint.validation.field_curve import FieldCurve
from needlepoint.validation.held_out import HeldOutPredictions
from needlepoint.validation.intervals import Estimate
from needlepoint.validation.metrics import ClassificationMetrics
from needlepoint.validation.odds_ratios import OddsRatios


def _flatten_estimates(estimates: Mapping[str, Estimate | None]) -> dict[str, float]:
    """Return the keys `name`, `name_low` and `name_high` for each estimate. They are NaN if it is None."""
    columns = {}
    for name, estimate in estimates.items():
        columns[name] = estimate.value if estimate else math.nan
        columns[f"{name}_low"] = estimate.low if estimate else math.nan
        columns[f"{name}_high"] = estimate.high if estimate else math.nan
    return columns


def _build_indexed_frame(index_name: str, rows: Mapping[Any, Mapping[str, Any]]) -> pd.DataFrame:
    """Return a DataFrame with one row per item of `rows`, indexed by the keys."""
    return pd.DataFrame(list(rows.values()), pd.Index(list(rows), name=index_name))


def build_frame_from_columns(header: list[str], columns: list[Any]) -> pd.DataFrame:
    """Return a DataFrame of `columns` named by `header`, which may contain duplicates."""
    return pd.DataFrame(dict(enumerate(columns))).set_axis(header, axis="columns")


def build_frame_from_report_table(report_table: ReportTable) -> pd.DataFrame:
    """Return `report_table` as a DataFrame of text, with its explanatory note in `attrs["note"]`."""
    frame = build_frame_from_columns(*report_table.to_columns()).set_index(report_table.header[0])
    frame.attrs["note"] = report_table.note
    return frame


def build_predictions_frame(batch: ScoredBatch, index: Any) -> pd.DataFrame:
    """Return the results of `batch` on `index`. If that is None, number the rows from 0 and add the id column."""
    results = {
        name: cells.tolist() if name == "band" else cells for name, cells in batch.build_result_columns().items()
    }
    if index is None and batch.id_column:
        results = {batch.id_column.name: batch.id_column.cells.tolist()} | results
    return pd.DataFrame(results, index)


def build_out_of_fold_frame(model: Model, held_out: HeldOutPredictions, index: Any) -> pd.DataFrame:
    """Return the held-out predictions under each case's label in `index`, or its 0-based row if that is None."""
    positions = held_out.rows - 1
    frame = build_frame_from_columns(*held_out.build_export_table(model.method, model.banding))
    return frame.set_axis(positions if index is None else index[positions])


def build_cutoffs_frame(model: Model, band_counts: BandCounts) -> pd.DataFrame:
    """Return one row for each cut-off, with its risk and its diagnostic metrics."""
    sides = zip(("low", "high"), model.cutoffs or (), get_cutoff_rates(band_counts), strict=True)
    return _build_indexed_frame(
        "cutoff",
        {side: {"risk": cutoff} | _flatten_estimates(compute_cutoff_metrics(rates)) for side, cutoff, rates in sides},
    )


def build_methods_frame(metrics_by_method: Mapping[str, ClassificationMetrics]) -> pd.DataFrame:
    """Return one row for each method, with its metrics and their intervals."""

    def build_row(metrics: ClassificationMetrics) -> dict[str, float]:
        estimates = {name: getattr(metrics, name) for name in ("auc", "accuracy", "brier", "log_loss")}
        names = ("sensitivity", "specificity", "ppv", "npv") if len(metrics.per_class) == 1 else ()
        return _flatten_estimates(estimates | {name: getattr(metrics.per_class[0], name) for name in names})

    return _build_indexed_frame("method", {key: build_row(metrics) for key, metrics in metrics_by_method.items()})


def build_odds_ratios_frame(model: Model, odds_ratios: OddsRatios) -> pd.DataFrame:
    """Return one row for each numeric field, and for each category level except the reference level."""
    rows = []
    for term in odds_ratios.terms:
        row: dict[str, Any] = {
            "field": model.form.fields[term.field_index].name,
            "comparison": describe_contrast(model, term),
        }
        row["per"] = term.step if term.level is None else math.nan
        for name, fit in (("unadjusted", odds_ratios.unadjusted[term.field_index]), ("adjusted", odds_ratios.adjusted)):
            row |= _flatten_estimates({name: fit.ratios.get(term) if fit else None})
            row |= {
                f"{name}_cases": fit.case_count if fit else 0,
                f"{name}_firth": bool(fit and term in fit.firth_terms),
            }
        rows.append(row)
    frame = pd.DataFrame(rows).set_index("field")
    frame.attrs["note"] = build_odds_ratio_table(model, odds_ratios).note
    return frame


def build_feature_reduction_frame(model: Model, curve: FieldCurve) -> pd.DataFrame:
    """Return one row for each number of fields in `curve`."""
    rows = {
        len(point.field_indices): _flatten_estimates(
            {"auc": point.auc, "difference": point.auc_difference, "log_loss": point.log_loss}
        )
        | {"within_noise": point.is_within_noise, "suggested": point is curve.suggested_point}
        | {"fields": [model.form.fields[index].name for index in point.field_indices]}
        for point in curve.points
    }
    return _build_indexed_frame("max_fields", rows)
