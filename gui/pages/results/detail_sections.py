"""The sections of the Results page's Details tab, each built when it is opened."""

from collections.abc import Iterator

from PySide6.QtWidgets import QWidget

from needlepoint.gui.plots.performance_charts import build_partial_effect_chart
from needlepoint.gui.plots.plot_card import PlotCard
from needlepoint.gui.widgets.factories import Card, LayoutItem, create_combo_box, create_empty_state, create_label
from needlepoint.gui.widgets.tables import create_table_cards
from needlepoint.messages.pages import ResultsPageMessage
from needlepoint.models.model import Model, TrainingResult
from needlepoint.presentation.models import report_tables
from needlepoint.presentation.models.model_statements import compute_variable_curve, describe_baseline_comparison


def iter_method_items(training_result: TrainingResult) -> Iterator[LayoutItem]:
    """Yield the cards that compare the metrics of all methods."""
    model = training_result.model
    if baseline_text := describe_baseline_comparison(model.method, model.metrics[model.method]):
        yield create_label(baseline_text)
    yield from create_table_cards(report_tables.build_methods_table(model.metrics))
    yield from create_table_cards(
        report_tables.build_baseline_differences_table(model.metrics), report_tables.build_repeats_table(model)
    )
    yield from create_table_cards(report_tables.build_confusion_table(model, model.metrics[model.method]))


def _iter_variable_plot(model: Model) -> Iterator[PlotCard]:
    """Yield one plot with a selector for the fields in the learned rules, or nothing if there are none."""
    rule_field_indices = {condition.field for rule in model.fit_summary.rules for condition in rule.conditions}
    profiles = sorted(
        (profile for profile in model.profiles if profile.index in rule_field_indices),
        key=lambda profile: -model.fit_summary.importance[profile.index],
    )
    if profiles:
        variable_combo = create_combo_box(
            "Variable", (model.form.fields[profile.index].title for profile in profiles), 18
        )
        plot = PlotCard(build_partial_effect_chart(compute_variable_curve(model, profiles[0])), 220, variable_combo)
        variable_combo.currentIndexChanged.connect(
            lambda index: plot.show_chart(build_partial_effect_chart(compute_variable_curve(model, profiles[index])))
        )
        yield plot


def iter_learned_structure_items(training_result: TrainingResult) -> Iterator[LayoutItem]:
    """Yield the cards for the learned clusters, rules, variables and tuned hyperparameters."""
    model = training_result.model
    yield from create_table_cards(report_tables.build_clusters_table(model))
    yield from _iter_variable_plot(model)
    for build_table in (
        report_tables.build_mars_rules_table,
        report_tables.build_variable_importance_table,
        report_tables.build_hyperparameters_table,
        report_tables.build_topologies_table,
    ):
        yield from create_table_cards(build_table(model))


def iter_misclassification_items(training_result: TrainingResult) -> Iterator[LayoutItem]:
    """Yield a card of the most confidently misclassified cases, or a placeholder."""
    model = training_result.model
    held_out = training_result.held_out
    cards: list[QWidget] = []
    if held_out:
        cards += create_table_cards(
            report_tables.build_misclassified_cases_table(model, held_out.find_worst_misclassifications(model.method))
        )
        icon_name = "circle-check"
        message = ResultsPageMessage.NO_MISCLASSIFIED_CASES
    else:
        icon_name = "info"
        message = ResultsPageMessage.SECTION_NEEDS_CASE_RESULTS
    yield from cards or [create_empty_state(icon_name, "No cases to review", message.render())]


def iter_subgroup_items(training_result: TrainingResult) -> Iterator[LayoutItem]:
    """Yield the cards with the metrics of each class and each subgroup."""
    model = training_result.model
    yield from create_table_cards(
        report_tables.build_class_metrics_table(model, model.metrics[model.method]),
        report_tables.build_subgroups_table(model),
    )
    if not model.subgroups:
        advice = ResultsPageMessage.SECTION_NEEDS_SUBGROUP_COLUMN.render()
        yield Card(create_empty_state("clipboard-list", "No subgroups", advice))
