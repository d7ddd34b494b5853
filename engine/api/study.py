"""The API functions that inspect a table of past cases and train a model on it."""

import datetime
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from msgspec import structs

from needlepoint.api.arguments import (
    READ_OPTION_NAMES,
    DataSource,
    check_option_names,
    emit_data_warnings,
    get_source_index,
    load_table,
    override_band_rule,
    pop_read_options,
    to_string_tuple,
)
from needlepoint.api.model import RiskModel
from needlepoint.concurrency.job_context import DEFAULT_JOB_CONTEXT, JobContext
from needlepoint.datasets.column_roles import ColumnRole, TablePlan
from needlepoint.datasets.plan_options import build_plan_from_options, format_plan_options
from needlepoint.datasets.table_review import TableReview, review_table
from needlepoint.datasets.temporal_split import TemporalSplit, split_by_date
from needlepoint.errors import InputError
from needlepoint.findings import Finding
from needlepoint.messages.interfaces import ApiMessage
from needlepoint.methods.settings import CONSENSUS, Settings
from needlepoint.presentation.models.sample_size import SAMPLE_SIZE_FINDING_CODES, update_sample_size_findings
from needlepoint.table_io.reader import ReadOptions
from needlepoint.table_io.table import Table
from needlepoint.validation.bands import build_default_rule
from needlepoint.workflows.recalibration import apply_method_and_cutoffs

SINGLE_VALUE_OPTIONS = ("outcome", "category", "patient", "case_id", "system")
COLUMN_LIST_OPTIONS = ("ignore", "categorical", "numeric", "subgroup")
LABEL_LIST_OPTIONS = ("positive", "healthy", "drop_label")
PAIR_OPTIONS = ("same_label", "label", "unit")
TABLE_OPTION_NAMES = (
    *SINGLE_VALUE_OPTIONS,
    *COLUMN_LIST_OPTIONS,
    *LABEL_LIST_OPTIONS,
    *PAIR_OPTIONS,
    "drop_row",
    "separate_rows",
    "labels_confirmed",
)
SETTING_NAMES = Settings.__struct_fields__
KEYWORDS_BY_FINDING_CODE = {
    "outcome_needed": "outcome=",
    "positive_needed": "positive= or healthy=",
    "healthy_needed": "healthy=",
    "class_too_small": "lists for positive= or healthy=, same_label=, or drop_label=",
    "labels_mixed": "lists for positive= or healthy=, or same_label=",
    "labels_look_swapped": "positive= or labels_confirmed=True",
}


class TrainingBlockedError(InputError):
    """The table has a `finding` that prevents training. The message names the keywords that resolve it, if any."""

    def __init__(self, finding: Finding) -> None:
        if finding.code in KEYWORDS_BY_FINDING_CODE:
            super().__init__(
                ApiMessage.STUDY_NEEDS_KEYWORDS,
                reason=finding.message,
                keywords=KEYWORDS_BY_FINDING_CODE[finding.code],
                finding_code=finding.code,
            )
        else:
            super().__init__(ApiMessage.STUDY_BLOCKED, reason=finding.message, finding_code=finding.code)
        self.finding = finding


def pop_settings(options: dict[str, Any]) -> Settings:
    """Remove the training settings from `options`, and return them as `Settings`."""
    values = {name: value for name in SETTING_NAMES if (value := options.pop(name, None)) is not None}
    values |= {name: to_string_tuple(values[name]) for name in ("keep_field", "drop_field") if name in values}
    if "methods" in values:
        values["methods"] = tuple(
            key.strip().lower() for key in ",".join(to_string_tuple(values["methods"])).split(",") if key.strip()
        )
    return Settings(**values)


@dataclass(frozen=True, repr=False)
class Study:
    """A table that has been read and checked. `review` has its outcome, classes, features and findings."""

    table: Table
    plan: TablePlan
    review: TableReview
    read_options: ReadOptions
    index: Any = None  # The DataFrame's index; None if the source is a file.

    def __repr__(self) -> str:
        table_review = self.review
        size_text = f"{table_review.rows:,} cases, {len(table_review.features):,} fields"
        headline = f"{self.table.source}: {size_text}, outcome {table_review.outcome}."
        return "\n".join(
            (headline, *(f"{finding.level.capitalize()}: {finding.message}" for finding in table_review.findings))
        )

    def split_periods(self, test_after: str | datetime.date | None, date: str | None) -> TemporalSplit | None:
        """Split the cases at the day `test_after` of the column `date`. Return None if `test_after` is None.

        Raise `TrainingBlockedError` if the table cannot be trained on.
        """
        if self.review.dataset is None:
            raise TrainingBlockedError(self.review.findings[0])
        if date is not None and test_after is None:
            raise InputError(ApiMessage.DATE_COLUMN_WITHOUT_TEST_AFTER)
        return None if test_after is None else split_by_date(self.review.dataset, test_after, date)

    def collect_pretraining_findings(self, periods: TemporalSplit | None) -> tuple[Finding, ...]:
        """Return the findings to show before training. Those on sample size are omitted: they need the model's R²."""
        findings = (*self.review.findings, *(periods.findings if periods else ()))
        return tuple(finding for finding in findings if finding.code not in SAMPLE_SIZE_FINDING_CODES)

    def train(
        self,
        settings: Settings,
        periods: TemporalSplit | None = None,
        *,
        low: float | None = None,
        high: float | None = None,
        sensitivity: float | None = None,
        answer_with: str | None = None,
        job_context: JobContext = DEFAULT_JOB_CONTEXT,
    ) -> RiskModel:
        """Train a model and apply the requested cut-offs. `needlepoint.train` and the command line both call this."""
        from needlepoint.workflows import training

        dataset = periods.earlier if periods else self.review.dataset
        method = answer_with or CONSENSUS
        if dataset is None:
            raise TrainingBlockedError(self.review.findings[0])
        allowed_methods = [CONSENSUS, *(spec.key for spec in settings.method_specs if not spec.is_tree_baseline)]
        if method not in allowed_methods:
            raise InputError(
                ApiMessage.INVALID_ANSWER_WITH_METHOD, method=method, allowed_methods=", ".join(allowed_methods)
            )
        rule = None
        if (low, high, sensitivity) != (None, None, None):
            if dataset.form.healthy_index is None:
                raise InputError(ApiMessage.CUTOFF_KEYWORDS_NEED_HEALTHY_CLASS)
            base_rule = build_default_rule(float((dataset.labels != dataset.form.healthy_index).mean()))
            rule = override_band_rule(base_rule, low, high, sensitivity)
        findings = (*self.review.findings, *(periods.findings if periods else ()))
        options = (
            *format_plan_options(self.table, self.plan, self.read_options),
            *(periods.options if periods else ()),
        )
        training_result = training.train_model(dataset, settings, job_context, findings, options)
        training_result = structs.replace(training_result, later_dataset=periods.later if periods else None)
        if periods or rule or method != CONSENSUS:
            training_result = apply_method_and_cutoffs(training_result, method, rule)
        return RiskModel(training_result, update_sample_size_findings(findings, training_result.model), self.index)


def _find_numeric_categoricals(data: Any, plan: TablePlan) -> list[int]:
    """Return the indices of columns that `plan` infers as numeric although their dtype is `category`."""
    categorical_indices = (
        column_index for column_index, dtype in enumerate(getattr(data, "dtypes", ())) if dtype.name == "category"
    )
    return [
        column_index
        for column_index in categorical_indices
        if plan.roles[column_index] is ColumnRole.NUMBER and column_index not in plan.overrides.roles
    ]


def _split_column_lists(column_lists: tuple[str, ...], column_names: set[str]) -> list[str]:
    """Split each of `column_lists` at commas, unless it is itself one of `column_names`. Drop blank items."""
    items: list[str] = []
    for text in column_lists:
        items += [text] if text in column_names else text.split(",")
    return [item for item in items if item.strip()]


def inspect(data: DataSource, **options: Any) -> Study:
    """Read and check `data` without training. `options` are those of `train` that concern the table.

    >>> study = needlepoint.inspect(cases, outcome="diagnosis", positive="malignant")
    >>> study.review.rows, len(study.review.features)
    (569, 30)
    """
    check_option_names(options, (*READ_OPTION_NAMES, *TABLE_OPTION_NAMES))
    read_options = pop_read_options(options)
    plan_arguments = {name: value for name, value in options.items() if value is not None}
    plan_arguments |= {name: str(plan_arguments[name]) for name in SINGLE_VALUE_OPTIONS if name in plan_arguments}
    plan_arguments |= {
        name: to_string_tuple(plan_arguments[name])
        for name in (*LABEL_LIST_OPTIONS, *COLUMN_LIST_OPTIONS)
        if name in plan_arguments
    }
    table = load_table(
        data,
        read_options,
        [
            text
            for name in (*SINGLE_VALUE_OPTIONS, *COLUMN_LIST_OPTIONS)
            for text in to_string_tuple(plan_arguments.get(name))
        ],
    )
    column_names = {column.name for column in table.columns}
    for name in COLUMN_LIST_OPTIONS:
        if name in plan_arguments:
            plan_arguments[name] = _split_column_lists(plan_arguments[name], column_names)
    for name in PAIR_OPTIONS:
        if name in plan_arguments:
            pairs = plan_arguments[name].items() if isinstance(plan_arguments[name], Mapping) else plan_arguments[name]
            plan_arguments[name] = [to_string_tuple(pair) for pair in pairs]
    plan_arguments["drop_row"] = [int(row) for row in to_string_tuple(plan_arguments.get("drop_row"))]
    plan = build_plan_from_options(table, **plan_arguments)
    if coded_indices := _find_numeric_categoricals(data, plan):
        plan_arguments["categorical"] = [
            *plan_arguments.get("categorical", ()),
            *(table.columns[column_index].name for column_index in coded_indices),
        ]
        plan = build_plan_from_options(table, **plan_arguments)
    return Study(table, plan, review_table(table, plan), read_options, get_source_index(data))


def train(
    data: DataSource,
    outcome: str | None = None,
    positive: Any = None,
    *,
    test_after: str | datetime.date | None = None,
    date: str | None = None,
    low: float | None = None,
    high: float | None = None,
    sensitivity: float | None = None,
    answer_with: str | None = None,
    **options: Any,
) -> RiskModel:
    """Cross-validate every method on a DataFrame or a file, then fit on all of it, exactly as the window does.

    `outcome` is the diagnosis column, and `positive` is its disease label or labels. With `test_after`, cases whose
    `date` column is after that day are held back and used to validate the model. `low`, `high` and `sensitivity` set
    the cut-offs, as proportions. The other options are those of the command line, with underscores: `healthy`,
    `patient`, `ignore`, `subgroup`, `max_fields`, `methods`, `folds`, `seed` and so on.

    Raise `InputError` if the table cannot be trained on, and issue a `DataWarning` for each warning about it.

    >>> short = needlepoint.train(cases, "diagnosis", "malignant", max_fields=4, methods="logistic")
    >>> len(short.fields)
    4
    """
    check_option_names(options, (*READ_OPTION_NAMES, *TABLE_OPTION_NAMES, *SETTING_NAMES))
    settings = pop_settings(options)
    study = inspect(data, outcome=outcome, positive=positive, **options)
    periods = study.split_periods(test_after, date)
    emit_data_warnings(study.collect_pretraining_findings(periods))
    model = study.train(settings, periods, low=low, high=high, sensitivity=sensitivity, answer_with=answer_with)
    emit_data_warnings(finding for finding in model.findings if finding.code in SAMPLE_SIZE_FINDING_CODES)
    emit_data_warnings(model.later.findings if model.later else ())
    return model
