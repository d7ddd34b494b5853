"""The API's trained model, and the result of evaluating one.

Methods import `frames` locally, because it imports pandas, which the command line does not need.

In the examples, `cases` is the Wisconsin Diagnostic table as a DataFrame, `model` was trained on its even rows, and
`others` contains its odd rows. `short` uses four of its fields.
"""

import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from msgspec import structs

from needlepoint.api.arguments import (
    READ_OPTION_NAMES,
    DataSource,
    check_option_names,
    emit_data_warnings,
    get_source_index,
    get_source_path,
    load_table,
    override_band_rule,
    pop_read_options,
    to_string_tuple,
)
from needlepoint.datasets.plan_options import format_read_options
from needlepoint.errors import InputError
from needlepoint.findings import Finding
from needlepoint.messages.interfaces import ApiMessage
from needlepoint.models.external_validations import ExternalValidation, read_validations_or_empty
from needlepoint.models.library import ModelLibrary
from needlepoint.models.model import MAX_MODEL_NAME_LENGTH, Model, TrainingResult
from needlepoint.models.model_file import read_model_file, write_model_file
from needlepoint.prediction.batch import ScoredBatch, score_table
from needlepoint.prediction.case_columns import match_field_columns
from needlepoint.presentation.models.feature_reduction_summary import build_reduction_cost_table
from needlepoint.presentation.models.model_statements import describe_lineage, list_cautions_not_in_verdict
from needlepoint.presentation.models.publication_tables import build_table_one, compute_model_odds_ratios
from needlepoint.presentation.models.validation_summary import summarize_validation
from needlepoint.presentation.models.verdict import FitForUse, evaluate_fitness_for_use
from needlepoint.table_io.reader import ReadOptions
from needlepoint.table_io.table import Table
from needlepoint.workflows.evaluation import evaluate_on_table
from needlepoint.workflows.labelled_dataset import build_case_table, read_labelled_dataset
from needlepoint.workflows.recalibration import apply_method_and_cutoffs, recalibrate_model, select_recalibration_cases
from needlepoint.workflows.retraining import get_training_dataset

if TYPE_CHECKING:
    from pandas import DataFrame

LABEL_LIST_OPTIONS = ("positive", "healthy", "drop_label")


@dataclass(frozen=True, repr=False)
class Evaluation:
    """A model's results on new cases. `validation` has the observed and expected counts, and the calibration."""

    model: Model
    validation: ExternalValidation
    findings: tuple[Finding, ...]  # From the validation, and from reading the file.

    def __repr__(self) -> str:
        finding_lines = (f"{finding.level.capitalize()}: {finding.message}" for finding in self.findings)
        return "\n".join((*summarize_validation(self.model, self.validation), *finding_lines))

    def performance(self) -> "DataFrame":
        """Return the table of `RiskModel.performance`, computed on the new cases."""
        from needlepoint.api import frames

        if self.validation.band_counts is None:
            raise InputError(ApiMessage.MODEL_HAS_NO_DISEASE_RISK)
        return frames.build_cutoffs_frame(self.model, self.validation.band_counts)

    def compare_methods(self) -> "DataFrame":
        """Return the table of `RiskModel.compare_methods`, computed on the new cases."""
        from needlepoint.api import frames

        return frames.build_methods_frame(self.validation.metrics)


class RiskModel:
    """A trained model, as returned by `train` and `load`. Changing cut-offs or recalibrating returns a new one."""

    def __init__(self, training_result: TrainingResult, findings: tuple[Finding, ...] = (), index: Any = None) -> None:
        self.training_result = training_result
        self.findings = findings
        self._index = index  # The index of the DataFrame that the held-out predictions belong to.

    def __repr__(self) -> str:
        model = self.training_result.model
        headline = (
            f"{model.identity.title}: {model.provenance.case_count:,} cases, {len(model.used_field_indices):,} fields."
        )
        return "\n".join(
            filter(None, (headline, describe_lineage(model), *self.verdict.lines, *list_cautions_not_in_verdict(model)))
        )

    @property
    def id(self) -> str:
        """The first digits of the model file's checksum; empty until the model is saved."""
        return self.training_result.model.id

    @property
    def fields(self) -> list[str]:
        """The names of the columns that can affect a result."""
        model = self.training_result.model
        return [model.form.fields[index].name for index in model.used_field_indices]

    @property
    def cutoffs(self) -> tuple[float, float] | None:
        """The pair `(low, high)`, or None if the model has no healthy class.

        A risk below `low` is in the low band, and a risk at or above `high` is in the high band.
        """
        return self.training_result.model.cutoffs

    @property
    def verdict(self) -> FitForUse:
        """The uses that the model is suitable for, the reasons, and what would improve it most.

        >>> model.verdict.rules_out, model.verdict.rules_in
        (True, True)
        """
        return evaluate_fitness_for_use(self.training_result.model)

    @property
    def later(self) -> Evaluation | None:
        """The validation on the cases that `test_after` held back, or None."""
        model = self.training_result.model
        return (
            Evaluation(model, model.temporal_validation, model.temporal_validation.findings)
            if model.temporal_validation
            else None
        )

    def save(self, path: str | os.PathLike[str], name: str | None = None) -> None:
        """Write the model file to `path`, optionally under a new `name`. It contains no patient-level data."""
        model = self.training_result.model
        if name is not None:
            name = " ".join(name.split())
            if not 0 < len(name) <= MAX_MODEL_NAME_LENGTH:
                raise InputError(ApiMessage.INVALID_MODEL_NAME_KEYWORD, max_length=MAX_MODEL_NAME_LENGTH)
            model = structs.replace(model, identity=structs.replace(model.identity, name=name))
        self.training_result = structs.replace(self.training_result, model=write_model_file(model, Path(path)))

    def batch(self, data: DataSource, category: str | None = None, **options: Any) -> ScoredBatch:
        """Score `data` as `predict` does, and return the engine's result object. This does not import pandas."""
        check_option_names(options, READ_OPTION_NAMES)
        model = self.training_result.model
        read_options = pop_read_options(options)
        table = load_table(data, read_options, self.fields)
        table, columns = match_field_columns(
            model.form, table, get_source_path(data), read_options.decimal, required_fields=model.required_field_indices
        )
        return score_table(model, table, columns, category_column=category)

    def predict(self, data: DataSource, category: str | None = None, **options: Any) -> "DataFrame":
        """Return each row's `probability`, `band` and `notes`, on the index of `data`. Columns are matched by name.

        A row that gets no result has NaN, the band "no result", and the reason in its notes.

        >>> model.predict(others.head(2))["band"].to_dict()
        {1: 'high', 3: 'high'}
        """
        from needlepoint.api import frames

        batch = self.batch(data, category, **options)
        emit_data_warnings(batch.findings)
        return frames.build_predictions_frame(batch, get_source_index(data))

    def performance(self) -> "DataFrame":
        """Return sensitivity, specificity, predictive values and likelihood ratios at the model's two cut-offs.

        >>> bool(model.performance().loc["low", "sensitivity"] > 0.95)
        True
        """
        from needlepoint.api import frames

        model = self.training_result.model
        if model.banding is None:
            raise InputError(ApiMessage.MODEL_HAS_NO_DISEASE_RISK)
        return frames.build_cutoffs_frame(model, model.banding.band_counts)

    def compare_methods(self) -> "DataFrame":
        """Return each method's cross-validated metrics, with every case assigned to its most probable class."""
        from needlepoint.api import frames

        return frames.build_methods_frame(self.training_result.model.metrics)

    def out_of_fold(self) -> "DataFrame":
        """Return each case's row number (from 1), fold, outcome, and held-out probabilities and band.

        The index is that of the training DataFrame, without the excluded rows.
        """
        from needlepoint.api import frames

        training_result = self._load_training_result()
        if training_result.held_out is None:
            raise InputError(ApiMessage.OUT_OF_FOLD_PREDICTIONS_UNAVAILABLE)
        return frames.build_out_of_fold_frame(training_result.model, training_result.held_out, self._index)

    def table_one(self) -> "DataFrame":
        """Return the descriptive statistics of the training cases by outcome, as text for a paper's Table 1.

        >>> model.table_one().loc["Cases"].tolist()
        ['285', '183', '102']
        """
        from needlepoint.api import frames

        return frames.build_frame_from_report_table(
            build_table_one(self.training_result.model, get_training_dataset(self.training_result))
        )

    def odds_ratios(self) -> "DataFrame":
        """Return unadjusted and adjusted odds ratios from logistic regression, each for `per` units of its field.

        >>> model.odds_ratios().loc["mean area", "comparison"]
        'per 100'
        """
        from needlepoint.api import frames

        model = self.training_result.model
        if model.form.healthy_index is None:
            raise InputError(ApiMessage.MODEL_HAS_NO_DISEASE_RISK)
        return frames.build_odds_ratios_frame(
            model, compute_model_odds_ratios(model, get_training_dataset(self.training_result))
        )

    def shorter_forms(self, keep_field: Any = None, drop_field: Any = None) -> "DataFrame":
        """Return held-out performance for each number of fields. Pass the chosen number to `train` as `max_fields`.

        >>> model.shorter_forms(keep_field="mean texture").loc[1, "fields"]
        ['mean texture']
        """
        from needlepoint.api import frames
        from needlepoint.workflows.feature_reduction import compute_feature_reduction_curve

        curve = compute_feature_reduction_curve(
            self.training_result, to_string_tuple(keep_field), to_string_tuple(drop_field)
        )
        return frames.build_feature_reduction_frame(self.training_result.model, curve)

    def cost_beside(self, full: "RiskModel") -> "DataFrame":
        """Compare this reduced model with `full`: disease cases classified as low, and cases classified as low or high.

        >>> short.cost_beside(model).index.tolist()
        ['Before: 30 fields', 'Now: 4 fields']
        """
        from needlepoint.api import frames

        model = self.training_result.model
        full_model = full.training_result.model
        if model.banding is None or full_model.banding is None:
            raise InputError(ApiMessage.MODEL_HAS_NO_DISEASE_RISK)
        return frames.build_frame_from_report_table(build_reduction_cost_table(full_model, model, model.banding))

    def with_cutoffs(
        self,
        low: float | str | None = None,
        high: float | str | None = None,
        sensitivity: float | str | None = None,
        answer_with: str | None = None,
    ) -> "RiskModel":
        """Return a new model with other cut-offs, or one that reports the risks of the method `answer_with`.

        Give proportions, or percentages such as "2%". Cut-offs are rounded down to a tenth of a percent.

        >>> model.with_cutoffs(low=0.02, high=0.8).cutoffs
        (0.02, 0.8)
        """
        model = self.training_result.model
        if model.banding is None and (low, high, sensitivity) != (None, None, None):
            raise InputError(ApiMessage.MODEL_HAS_NO_DISEASE_RISK)
        rule = override_band_rule(model.banding.rule, low, high, sensitivity) if model.banding else None
        return RiskModel(
            apply_method_and_cutoffs(self._load_training_result(), answer_with or model.method, rule),
            self.findings,
            self._index,
        )

    def evaluate(self, data: DataSource, *, quiet: bool = False, **options: Any) -> Evaluation:
        """Validate on new cases with known outcomes. Unless `quiet`, each warning is also issued as a `DataWarning`.

        `options` are `outcome`, `positive`, `healthy`, `drop_label`, `category`, `outcomes` and the reading options.

        >>> model.evaluate(others).validation.agreement.observed
        110
        """
        table, _, label_options = self._read_labelled_table(data, options)
        validation = evaluate_on_table(
            self.training_result.model,
            table,
            training_predictions=self._load_training_result().held_out,
            **label_options,
        )
        evaluation = Evaluation(self.training_result.model, validation, (*validation.findings, *table.findings))
        emit_data_warnings(() if quiet else evaluation.findings)
        return evaluation

    def recalibrate(self, data: DataSource, **options: Any) -> "RiskModel":
        """Return a new version whose risks and bands are fitted to `data`. `options` are those of `evaluate`.

        >>> model.recalibrate(others).training_result.model.identity.version
        2
        """
        table, read_options, label_options = self._read_labelled_table(data, options)
        labelled_dataset = read_labelled_dataset(self.training_result.model, table, **label_options)
        labelled_dataset = replace(
            labelled_dataset, options=(*format_read_options(read_options), *labelled_dataset.options)
        )
        parent_result = self._load_training_result()
        labelled_dataset = select_recalibration_cases(parent_result, labelled_dataset)
        return RiskModel(
            recalibrate_model(parent_result, labelled_dataset),
            (*labelled_dataset.findings, *table.findings),
            get_source_index(data),
        )

    def _load_training_result(self) -> TrainingResult:
        """Return the training result, with held-out predictions from the local model library if it has none."""
        if self.training_result.held_out is not None or not self.id:
            return self.training_result
        return structs.replace(
            self.training_result, held_out=ModelLibrary().load_held_out_predictions(self.training_result.model)
        )

    def _read_labelled_table(
        self, data: DataSource, options: dict[str, Any]
    ) -> tuple[Table, ReadOptions, dict[str, Any]]:
        """Return `(case_table, read_options, label_options)` from the arguments of `evaluate`."""
        check_option_names(options, (*READ_OPTION_NAMES, *LABEL_LIST_OPTIONS, "outcome", "category", "outcomes"))
        model = self.training_result.model
        read_options = pop_read_options(options)
        outcome_source = options.pop("outcomes", None)
        label_options: dict[str, Any] = {name: to_string_tuple(options.pop(name, None)) for name in LABEL_LIST_OPTIONS}
        label_options |= {name: str(value) for name, value in options.items() if value is not None}
        table = load_table(data, read_options, [*self.fields, label_options.get("outcome", model.form.outcome)])
        outcome_table = (
            None if outcome_source is None else load_table(outcome_source, ReadOptions(decimal=read_options.decimal))
        )
        if outcome_table and not get_source_path(data):
            raise InputError(ApiMessage.OUTCOME_TABLE_WITH_DATAFRAME)
        return (
            build_case_table(model, table, get_source_path(data), outcome_table, read_options.decimal),
            read_options,
            label_options,
        )


def load(path: str | os.PathLike[str]) -> RiskModel:
    """Load the model file at `path`. No code in the file is run.

    >>> model.save(output_directory / "ours.needlepoint")
    >>> needlepoint.load(output_directory / "ours.needlepoint").id == model.id
    True
    """
    model = read_model_file(Path(path))
    # The validations of a model in the data directory are stored in a separate file there.
    validations = read_validations_or_empty(Path(path).parent, model.id) or model.validations
    return RiskModel(TrainingResult(structs.replace(model, validations=validations), None))
