"""Builds the text tables of results that the window, the reports and the command line display."""

import shlex
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from msgspec import structs

from needlepoint.messages.formatting import capitalize_first_letter, format_number
from needlepoint.methods.catalogue import CONSENSUS, METHOD_NAMES
from needlepoint.methods.settings import Settings
from needlepoint.models.model import Model
from needlepoint.presentation.models.model_statements import (
    classify_baseline_difference,
    describe_cluster_composition,
    describe_cluster_traits,
    describe_mars_rule,
)
from needlepoint.presentation.models.terminology import (
    format_class_names,
    format_cutoff,
    format_difference_estimate,
    format_percent,
    format_proportion_estimate,
    format_ratio_estimate,
    format_risk,
    format_score_estimate,
    get_outcome_terminology,
)
from needlepoint.validation.bands import RISK_BANDS, Band, BandCounts, Banding, CutoffRates
from needlepoint.validation.cutoffs import compute_cutoff_metrics, get_cutoff_rates
from needlepoint.validation.held_out import Misclassification
from needlepoint.validation.intervals import Estimate
from needlepoint.validation.metrics import ClassificationMetrics, PerClassMetrics

METRIC_DESCRIPTIONS = {
    "Sensitivity": "The share of disease cases that were found.",
    "Specificity": "The share of other cases that were cleared.",
    "PPV": "Positive predictive value: the share of cases called disease that had it.",
    "NPV": "Negative predictive value: the share of cleared cases that were free of it.",
    "LR+": "Positive likelihood ratio: how many times a positive result multiplies the odds of disease.",
    "LR−": "Negative likelihood ratio: how many times a negative result multiplies the odds of disease.",
    "F-measure": "Sensitivity and PPV in one number, their harmonic mean.",
    "Accuracy": "The share of all cases that were called correctly.",
    "Error": "The share of all cases that were called wrongly.",
    "AUC": "How often a disease case scores above another case. 0.5 is chance, 1 is perfect.",
    "Brier score": "The mean squared error of the probabilities. Lower is better.",
    "Log loss": "The cost of the probabilities, heaviest for confident mistakes. Lower is better.",
    "Verdict": "A difference whose interval holds zero is within noise.",
    "Shift": "How far the mean has moved, in standard deviations of the training cases.",
}


@dataclass(frozen=True)
class ReportTable:
    """A table of text cells, with a title and a note on how to read it."""

    title: str
    note: str
    header: tuple[str, ...]
    rows: Sequence[tuple[str, ...]]

    def to_columns(self) -> tuple[list[str], list[list[str]]]:
        """Return `(header, columns)` with single-line cells, for spreadsheet export."""
        return list(self.header), [
            [flatten_cell(row[column_index]) for row in self.rows] for column_index in range(len(self.header))
        ]


def flatten_cell(cell: str) -> str:
    """Return the first line of `cell`, followed by its other lines in parentheses."""
    first_line, *details = cell.split("\n")
    return f"{first_line} ({'; '.join(details)})" if details else first_line


def _format_multiline_estimate(
    estimate: Estimate | None, format_estimate: Callable[[Estimate | None], str] = format_proportion_estimate
) -> str:
    """Format `estimate` with its value, its confidence interval and any counts on separate lines."""
    counts_line = f"\n{estimate.hits:,} of {estimate.total:,}" if estimate and estimate.total else ""
    return format_estimate(estimate).replace(" (", "\n").removesuffix(")") + counts_line


def _format_class_metrics(metrics: PerClassMetrics) -> dict[str, str]:
    proportions = {"Sensitivity": metrics.sensitivity, "Specificity": metrics.specificity, "PPV": metrics.ppv}
    proportions |= {"NPV": metrics.npv, "F-measure": metrics.f_measure}
    return {name: _format_multiline_estimate(proportion) for name, proportion in proportions.items()}


def _format_overall_metrics(metrics: ClassificationMetrics) -> dict[str, str]:
    scores = {"AUC": metrics.auc, "Brier score": metrics.brier, "Log loss": metrics.log_loss}
    return {
        **(_format_class_metrics(metrics.per_class[0]) if len(metrics.per_class) == 1 else {}),
        "Accuracy": _format_multiline_estimate(metrics.accuracy),
        "Error": _format_multiline_estimate(metrics.error),
        **{name: _format_multiline_estimate(score, format_score_estimate) for name, score in scores.items()},
    }


def _build_keyed_table(title: str, note: str, key_heading: str, rows: Mapping[str, dict[str, str]]) -> ReportTable:
    """Return a table from `rows`, which maps each row's name to its cells by column heading."""
    header = (key_heading, *next(iter(rows.values())))
    return ReportTable(title, note, header, [(name, *cells.values()) for name, cells in rows.items()])


def _format_cutoff_metrics(rates: CutoffRates) -> dict[str, str]:
    named_estimates = zip(
        ("Sensitivity", "Specificity", "PPV", "NPV", "LR+", "LR−"), compute_cutoff_metrics(rates).values(), strict=True
    )
    return {
        name: _format_multiline_estimate(
            estimate, format_ratio_estimate if name.startswith("LR") else format_proportion_estimate
        )
        for name, estimate in named_estimates
    }


def build_cutoffs_table(
    banding: Banding, band_counts_by_dataset: Mapping[str, BandCounts] | None = None
) -> ReportTable:
    """Return the metrics at both cut-offs, for each named dataset or by default for the cross-validation."""
    cutoff_names = f"Low, under {format_cutoff(banding.low)}", f"High, from {format_cutoff(banding.high)}"
    rows = {}
    for cutoff_index, cutoff_name in enumerate(cutoff_names):
        for dataset_name, band_counts in (band_counts_by_dataset or {"": banding.band_counts}).items():
            row_name = f"{cutoff_name}: {dataset_name}" if dataset_name else cutoff_name
            rows[row_name] = _format_cutoff_metrics(get_cutoff_rates(band_counts)[cutoff_index])
    note = "At the low cut-off all but low counts as positive; at the high one, only high does. With 95% intervals."
    return _build_keyed_table("At the model's cut-offs", note, "Cut-off", rows)


def build_methods_table(metrics_by_method: Mapping[str, ClassificationMetrics]) -> ReportTable:
    """Return the metrics of every method, one row each."""
    note = "For comparing methods: each case is called its most probable class, with no bands. With 95% intervals."
    return _build_keyed_table(
        "Every method",
        note,
        "Method",
        {
            METHOD_NAMES[method_key]: _format_overall_metrics(metrics)
            for method_key, metrics in metrics_by_method.items()
        },
    )


def build_metric_comparison_table(
    cross_validation_metrics: ClassificationMetrics, validation_metrics: ClassificationMetrics
) -> ReportTable:
    """Return the cut-off-independent metrics of one method in cross-validation and on new cases."""
    metric_names = (
        "AUC",
        "Brier score",
        "Log loss",
        *(("Accuracy",) if len(cross_validation_metrics.per_class) > 1 else ()),
    )
    titled_cells = (
        ("Cross-validation", _format_overall_metrics(cross_validation_metrics)),
        ("These cases", _format_overall_metrics(validation_metrics)),
    )
    rows = {title: {name: cells[name] for name in metric_names} for title, cells in titled_cells}
    return _build_keyed_table("Then and now", "The model's own cross-validation, beside these cases.", "Cases", rows)


def build_baseline_differences_table(metrics_by_method: Mapping[str, ClassificationMetrics]) -> ReportTable:
    """Return each method's paired differences from logistic regression."""
    rows = [
        (
            METHOD_NAMES[method_key],
            format_difference_estimate(differences.accuracy, 100, 1),
            format_difference_estimate(differences.auc),
            format_difference_estimate(differences.log_loss),
            classify_baseline_difference(metrics),
        )
        for method_key, metrics in metrics_by_method.items()
        if (differences := metrics.versus_baseline)
    ]
    note = "Each method minus logistic regression on the same cases, with 95% intervals. Accuracy is in points."
    note += " The verdict is by log loss."
    return ReportTable("Against logistic regression", note, ("Method", "Accuracy", "AUC", "Log loss", "Verdict"), rows)


def build_class_metrics_table(model: Model, metrics: ClassificationMetrics) -> ReportTable:
    """Return the one-versus-rest metrics of each class.

    With two classes the table has no rows, because the methods table has the same metrics.
    """
    names = format_class_names(model)
    rows = {
        names[class_metrics.label]: _format_class_metrics(class_metrics)
        | {"AUC": _format_multiline_estimate(class_metrics.auc, format_score_estimate)}
        for class_metrics in metrics.per_class
    }
    table = _build_keyed_table("Each class", "One class against all the others, with 95% intervals.", "Class", rows)
    return table if len(rows) > 1 else ReportTable(table.title, table.note, table.header, [])


def build_confusion_table(model: Model, metrics: ClassificationMetrics) -> ReportTable:
    """Return the confusion matrix, with true classes as rows and predicted classes as columns."""
    names = format_class_names(model)
    rows = [(name, *(f"{count:,}" for count in row)) for name, row in zip(names, metrics.confusion, strict=True)]
    note = "What each kind of case would be called if the model had to choose, with no indeterminate band."
    return ReportTable("Confusion table", note, ("Diagnosis", *(f"Called {name}" for name in names)), rows)


def build_bands_table(model: Model, band_counts: BandCounts) -> ReportTable:
    """Return the numbers of disease and healthy cases in each band. `model` must have a banding."""
    assert model.banding is not None
    terminology = get_outcome_terminology(model)
    low = format_cutoff(model.banding.low)
    high = format_cutoff(model.banding.high)
    risk_ranges = (f"under {low}", f"{low} to {high}", f"from {high}")
    rows = [
        (
            band.display_name.capitalize(),
            risk_ranges[band],
            f"{band_counts.disease[band]:,}",
            f"{band_counts.healthy[band]:,}",
        )
        for band in RISK_BANDS
    ]
    if band_counts.disease[Band.NO_RESULT] or band_counts.healthy[Band.NO_RESULT]:
        rows.append(
            (
                "No result",
                "queried",
                f"{band_counts.disease[Band.NO_RESULT]:,}",
                f"{band_counts.healthy[Band.NO_RESULT]:,}",
            )
        )
    return ReportTable(
        "Bands",
        "How many cases of each kind fell in each band.",
        (
            "Band",
            "Risk",
            capitalize_first_letter(terminology.disease_cases),
            capitalize_first_letter(terminology.healthy_cases),
        ),
        rows,
    )


def build_subgroups_table(model: Model) -> ReportTable:
    """Return the metrics within each subgroup."""
    band_headings = (
        (get_outcome_terminology(model).missed_heading, "False positives", "Inconclusive") if model.banding else ()
    )
    rows = [
        (
            f"{group.column}: {group.level}",
            f"{group.case_count:,}",
            _format_multiline_estimate(group.accuracy),
            _format_multiline_estimate(group.auc, format_score_estimate),
            *(
                map(_format_multiline_estimate, (band_counts.missed, band_counts.false_alarms, band_counts.undecided))
                if (band_counts := group.band_counts)
                else ()
            ),
        )
        for group in model.subgroups
    ]
    note = "A model can do well overall and badly in one group. Groups of fewer than 5 patients are not shown."
    return ReportTable("By subgroup", note, ("Subgroup", "Cases", "Accuracy", "AUC", *band_headings), rows)


def build_repeats_table(model: Model) -> ReportTable:
    """Return the mean and range of each method's metrics over the cross-validation repeats."""

    def format_mean_and_range(values: list[float]) -> str:
        return f"{sum(values) / len(values):.3f} ({min(values):.3f}–{max(values):.3f})" if values else "–"

    rows = [
        (
            METHOD_NAMES[method_key],
            format_mean_and_range([repeat.accuracy for repeat in repeats]),
            format_mean_and_range([repeat.auc for repeat in repeats if repeat.auc is not None]),
            format_mean_and_range([repeat.log_loss for repeat in repeats]),
        )
        for method_key, repeats in model.repeats.items()
    ]
    note = "The mean and range over all repeats. Every other figure is from the first repeat."
    return ReportTable("Over the repeats", note, ("Method", "Accuracy", "AUC", "Log loss"), rows)


def build_clusters_table(model: Model) -> ReportTable:
    """Return the class composition and distinguishing traits of each fuzzy cluster."""
    rows = [
        (str(cluster.number + 1), describe_cluster_composition(model, cluster), describe_cluster_traits(model, cluster))
        for cluster in model.clusters
    ]
    note = "Groups of similar cases, found without looking at the outcome. Values are medians."
    return ReportTable("Fuzzy clusters", note, ("Cluster", "Cases", "What sets it apart"), rows)


def build_mars_rules_table(model: Model) -> ReportTable:
    """Return the MARS terms as readable rules, in descending order of effect size."""
    rules = sorted(model.fit_summary.rules, key=lambda rule: min(rule.effects) - max(rule.effects))
    note = "Each rule acts more strongly the further a value goes. Read them together: some only soften others."
    return ReportTable(
        "MARS rules", note, ("As", "The answer moves"), [describe_mars_rule(model, rule) for rule in rules]
    )


def build_variable_importance_table(model: Model) -> ReportTable:
    """Return the importance and selection frequency of up to 40 variables that MARS selected."""
    fit_details = model.fit_summary
    ranked_variables = sorted(
        zip(fit_details.importance, fit_details.selection_frequency, model.form.fields, strict=False),
        key=lambda variable: (-variable[0], -variable[1]),
    )
    rows = [
        (field.title, f"{importance:.0f}", f"{selection_frequency:.0%}")
        for importance, selection_frequency, field in ranked_variables[:40]
        if importance or selection_frequency
    ]
    note = "MARS chooses again in every fold. A variable that is seldom chosen may owe its place to luck."
    return ReportTable("Variables", note, ("Variable", "Importance (0–100)", "Chosen in folds"), rows)


def build_hyperparameters_table(model: Model) -> ReportTable:
    """Return the hyperparameters selected for the final fit."""
    return ReportTable(
        "Tuned settings",
        "Chosen on inner folds for the final model.",
        ("Setting", "Value"),
        [*model.fit_summary.hyperparameters],
    )


def build_topologies_table(model: Model) -> ReportTable:
    """Return the inner-fold scores of each candidate network topology."""
    rows = [
        (
            METHOD_NAMES[topology.method],
            str(topology.hidden_unit_count),
            f"{topology.decay:.3g}",
            f"{topology.log_loss:.3f}",
            format_percent(topology.accuracy),
            str(topology.epochs),
            "Chosen" if topology.is_selected else "",
        )
        for topology in model.fit_summary.topologies
    ]
    header = ("Network", "Hidden units", "Weight decay", "Log loss", "Accuracy", "Epochs", "")
    return ReportTable(
        "Network topologies", "Inner-fold figures, used only to choose. They are not the model's results.", header, rows
    )


def build_misclassified_cases_table(model: Model, misses: tuple[Misclassification, ...]) -> ReportTable:
    """Return a table of `misses`, the cases misclassified with the highest confidence."""
    names = format_class_names(model)
    rows = [
        (
            str(miss.row),
            miss.case_id or "–",
            names[miss.label],
            names[miss.predicted_label],
            format_risk(miss.probability),
        )
        for miss in misses
    ]
    note = "Worth a second look at the slide: some turn out to be mislabelled or mistyped."
    return ReportTable(
        "Most confidently wrong",
        note,
        ("Row", "Case", "Recorded as", "Called", "Probability of the recorded class"),
        rows,
    )


def _iter_setting_options(settings: Settings) -> Iterator[str]:
    """Yield the command-line arguments for the seed and for every setting that differs from its default."""
    defaults = structs.asdict(Settings())
    for name, value in structs.asdict(settings).items():
        flag = f"--{name.replace('_', '-')}"
        if name in ("keep_field", "drop_field"):
            for field_name in value:
                yield from (flag, field_name)
        elif value != defaults[name] or name == "seed":
            yield flag
            if isinstance(value, tuple):
                yield ",".join(value)
            elif value is not True:
                yield str(value)


def build_reproduction_command(model: Model) -> str:
    """Return the shell command that reproduces `model`, its method and its cut-offs from the same file.

    The result is empty if the cases did not come from a table file, but from the register or from photos.
    """
    provenance = model.provenance
    if not model.parent and "--outcome" not in provenance.options:
        return ""
    if model.parent:
        command = ["recalibrate", f"{model.parent.id or 'parent'}.needlepoint", provenance.file, *provenance.options]
    else:
        command = ["train", provenance.file, *provenance.options, *_iter_setting_options(provenance.settings)]
    if model.method != CONSENSUS or model.parent:
        command += ["--answer-with", model.method]
    if model.banding:
        for name, threshold in structs.asdict(model.banding.rule).items():
            if threshold is not None:
                command += [f"--{name}", format_number(threshold)]
    return shlex.join(["needlepoint-cli", *command, "--out", "again.needlepoint"])
