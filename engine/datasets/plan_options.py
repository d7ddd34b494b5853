"""Conversion between command-line options and a `TablePlan`, so that a report can state how to repeat a run."""

from collections.abc import Sequence
from dataclasses import replace

from needlepoint.datasets.column_roles import PREDICTOR_ROLES, ColumnRole, TableOverrides, TablePlan, infer_table_plan
from needlepoint.datasets.outcome_labels import LabelMeaning, infer_label_meanings
from needlepoint.errors import InputError
from needlepoint.messages.datasets import DatasetMessage
from needlepoint.table_io.labels import EncodedLabels
from needlepoint.table_io.number_parsing import is_missing
from needlepoint.table_io.reader import ReadOptions
from needlepoint.table_io.table import Table
from needlepoint.table_io.vocabulary import PENDING_OUTCOME_TERMS

NONE_OPTION = "none"  # The option value for no healthy label, or no reporting category column.
_FLAG_BY_ROLE = {
    ColumnRole.OUTCOME: "--outcome",
    ColumnRole.NUMBER: "--numeric",
    ColumnRole.CATEGORY: "--categorical",
    ColumnRole.CYTOLOGY: "--category",
    ColumnRole.CASE_ID: "--case-id",
    ColumnRole.PATIENT: "--patient",
    ColumnRole.IGNORE: "--ignore",
}


def parse_label_options(
    labels: EncodedLabels, positive: Sequence[str], healthy: Sequence[str], excluded: Sequence[str]
) -> dict[str, LabelMeaning]:
    """Map each label in `positive`, `healthy` and `excluded`, as the file spells it, to its meaning.

    Raise `InputError` if a label is not in `labels` or has two meanings.
    """
    meanings: dict[str, LabelMeaning] = {}
    for meaning, texts in zip(LabelMeaning, (healthy, positive, excluded), strict=True):
        for text in texts:
            level_index = labels.find_level(text)
            if level_index is None:
                if meaning is LabelMeaning.EXCLUDED and (is_missing(text) or PENDING_OUTCOME_TERMS.matches_fully(text)):
                    continue  # Such a cell is no label, so its row is already left out.
                raise InputError(DatasetMessage.OPTION_LABEL_NOT_FOUND, label=text, labels=labels.levels)
            if meanings.setdefault(labels.levels[level_index], meaning) is not meaning:
                raise InputError(DatasetMessage.OPTION_LABEL_MEANING_CONFLICT, label=text)
    return meanings


def infer_remaining_meanings(
    labels: Sequence[str], positive: Sequence[str], healthy: Sequence[str]
) -> dict[str, LabelMeaning]:
    """Assign the opposite meaning to `labels` if exactly one of `positive` and `healthy` is given.

    Raise `InputError` if there are several `labels` and the wording of one contradicts that meaning.
    """
    if bool(positive) == bool(healthy):
        return {}
    implied_meaning = LabelMeaning.HEALTHY if positive else LabelMeaning.DISEASE
    recognized_meanings = infer_label_meanings(labels)
    if len(labels) > 1 and (
        conflicting_labels := [
            label for label in labels if recognized_meanings.get(label, implied_meaning) is not implied_meaning
        ]
    ):
        raise InputError(
            DatasetMessage.OPTION_IMPLIED_MEANING_CONFLICT, labels=conflicting_labels, meaning=implied_meaning.value
        )
    return dict.fromkeys(labels, implied_meaning)


def build_plan_from_options(
    table: Table,
    *,
    positive: Sequence[str] = (),
    healthy: Sequence[str] = (),
    drop_label: Sequence[str] = (),
    same_label: Sequence[tuple[str, str]] = (),
    drop_row: Sequence[int] = (),
    subgroup: Sequence[str] = (),
    label: Sequence[tuple[str, str]] = (),
    unit: Sequence[tuple[str, str]] = (),
    system: str | None = None,
    separate_rows: bool = False,
    labels_confirmed: bool = False,
    **columns: str | Sequence[str] | None,
) -> TablePlan:
    """Infer a plan for `table` with the command-line options as overrides.

    The keywords in `columns` are the role options, such as `outcome` and `case_id`, with column names as values.
    """
    roles: dict[int, ColumnRole] = {}
    is_category_disabled = columns.get("category") == NONE_OPTION and not any(
        column.name == NONE_OPTION for column in table.columns
    )
    for role, flag in _FLAG_BY_ROLE.items():
        option_value = (
            ()
            if role is ColumnRole.CYTOLOGY and is_category_disabled
            else columns.pop(flag[2:].replace("-", "_"), None) or ()
        )
        for index in map(table.find_column_index, [option_value] if isinstance(option_value, str) else option_value):
            # Listing the outcome as categorical is redundant but allowed.
            if roles.setdefault(index, role) is not role and (roles[index], role) != (
                ColumnRole.OUTCOME,
                ColumnRole.CATEGORY,
            ):
                raise InputError(
                    DatasetMessage.OPTION_COLUMN_ROLE_CONFLICT,
                    column=table.columns[index].name,
                    first_role=roles[index],
                    second_role=role,
                )
    if not all(0 < row <= len(table) for row in drop_row):
        raise InputError(DatasetMessage.OPTION_ROW_OUT_OF_RANGE, row_count=len(table))
    subgroups = dict.fromkeys(map(table.find_column_index, subgroup), True)
    label_by_column, unit_by_column = (
        {table.find_column_index(column): text for column, text in pairs} for pairs in (label, unit)
    )
    titles = {
        index: (
            label_by_column.get(index, table.columns[index].label),
            unit_by_column.get(index, table.columns[index].unit),
        )
        for index in {*label_by_column, *unit_by_column}
    }
    overrides = TableOverrides(
        roles=roles,
        labels_confirmed=labels_confirmed,
        group_by_similarity=not separate_rows,
        subgroups=subgroups,
        titles=titles,
        excluded_rows=frozenset(row - 1 for row in drop_row),
        reporting_system=system,
    )
    plan = infer_table_plan(table, overrides)
    ignored_indices = [index for index in subgroups if plan.roles[index] in PREDICTOR_ROLES and index not in roles]
    ignored_indices += plan.find_columns(ColumnRole.CYTOLOGY) if is_category_disabled else []
    overrides = replace(overrides, roles=dict.fromkeys(ignored_indices, ColumnRole.IGNORE) | roles)
    if len(plan.labels.levels) > 1:
        overrides = _apply_label_options(overrides, plan.labels, positive, healthy, drop_label, same_label)
    return plan if overrides == plan.overrides else infer_table_plan(table, overrides, previous_plan=plan)


def _apply_label_options(
    overrides: TableOverrides,
    labels: EncodedLabels,
    positive: Sequence[str],
    healthy: Sequence[str],
    excluded: Sequence[str],
    label_aliases: Sequence[tuple[str, str]],
) -> TableOverrides:
    """Return `overrides` with the label meanings and the multiclass setting that the label options imply."""
    has_no_healthy_label = (
        len(healthy) == 1 and healthy[0].lower() in (NONE_OPTION, "") and labels.find_level(healthy[0]) is None
    )
    healthy = () if has_no_healthy_label else healthy
    meanings: dict[str, LabelMeaning | str] = {**parse_label_options(labels, positive, healthy, excluded)}
    for pair in label_aliases:
        matched_labels = list(parse_label_options(labels, pair, (), ()))
        meanings |= {matched_labels[0]: matched_labels[1]} if len(matched_labels) == 2 else {}
    included_labels = [
        label for label in labels.levels if isinstance(meanings.get(label, LabelMeaning.DISEASE), LabelMeaning)
    ]
    included_labels = [label for label in included_labels if meanings.get(label) is not LabelMeaning.EXCLUDED]
    unassigned_labels = [label for label in included_labels if label not in meanings]
    recognized_meanings = infer_label_meanings(included_labels)
    is_multiclass = len(included_labels) > 2 and max(len(positive), len(healthy)) < 2
    if is_multiclass:
        healthy_labels = [
            label for label in unassigned_labels if recognized_meanings.get(label) is LabelMeaning.HEALTHY
        ]
        inferred_meanings = (
            dict.fromkeys(healthy_labels, LabelMeaning.HEALTHY)
            if len(healthy_labels) == 1 and not healthy and not has_no_healthy_label
            else {}
        )
        return replace(
            overrides,
            meanings=dict.fromkeys(unassigned_labels, LabelMeaning.DISEASE) | inferred_meanings | meanings,
            is_multiclass=True,
        )
    return replace(
        overrides,
        meanings=infer_remaining_meanings(unassigned_labels, positive, healthy) | meanings,
        is_multiclass=False,
    )


def format_read_options(read_options: ReadOptions) -> list[str]:
    """Return the command-line arguments that reproduce `read_options`."""
    options = list[str]()
    for name, value in vars(read_options).items():
        text = "-".join(map(str, value)) if isinstance(value, tuple) else value
        options += [] if value is None else [f"--{name.replace('_', '-')}", str(text)]
    return options


def format_plan_options(table: Table, plan: TablePlan, read_options: ReadOptions | None = None) -> tuple[str, ...]:
    """Return the command-line arguments that reproduce `plan`.

    They are stored in the model file, so they identify rows by number and never by content.
    """
    overrides = plan.overrides
    options = format_read_options(read_options or ReadOptions())
    for index, role in {plan.roles.index(ColumnRole.OUTCOME): ColumnRole.OUTCOME, **overrides.roles}.items():
        options += [_FLAG_BY_ROLE[role], table.columns[index].name]
    labels_by_meaning = {
        meaning: [label for label, label_meaning in plan.meanings.items() if label_meaning is meaning]
        for meaning in LabelMeaning
    }
    if plan.is_multiclass:
        healthy_labels = labels_by_meaning[LabelMeaning.HEALTHY]
        if healthy_labels:
            healthy_option = healthy_labels[0]
        elif plan.labels.find_level(NONE_OPTION) is not None:
            healthy_option = ""  # "none" would select the label with that name.
        else:
            healthy_option = NONE_OPTION
        options += ["--healthy", healthy_option]
        label_aliases = dict.fromkeys(healthy_labels[1:], healthy_option)
        label_aliases |= {label: target for label, target in plan.meanings.items() if isinstance(target, str)}
        options += [text for pair in label_aliases.items() for text in ("--same-label", *pair)]
    else:
        options += [text for label in labels_by_meaning[LabelMeaning.DISEASE] for text in ("--positive", label)]
        is_grouped = len(plan.labels.levels) > 2
        options += [
            text for label in labels_by_meaning[LabelMeaning.HEALTHY] if is_grouped for text in ("--healthy", label)
        ]
    options += [text for label in labels_by_meaning[LabelMeaning.EXCLUDED] for text in ("--drop-label", label)]
    options += [text for row in sorted(overrides.excluded_rows) for text in ("--drop-row", str(row + 1))]
    for index in (index for index, is_selected in overrides.subgroups.items() if is_selected):
        is_inferred_predictor = plan.roles[index] in PREDICTOR_ROLES and index not in overrides.roles
        name = table.columns[index].name
        options += ["--subgroup", name, *([_FLAG_BY_ROLE[plan.roles[index]], name] if is_inferred_predictor else [])]
    for index, pair in overrides.titles.items():
        for flag, text in zip(("--label", "--unit"), pair, strict=True):
            options += [flag, table.columns[index].name, text] if text else []
    options += ["--system", overrides.reporting_system] if overrides.reporting_system else []
    switches = {"--separate-rows": not overrides.group_by_similarity, "--confirm-labels": overrides.labels_confirmed}
    return (*options, *(flag for flag, is_set in switches.items() if is_set))
