"""The choice of the fields to train on from the register."""

from collections.abc import Sequence
from functools import partial

from PySide6.QtWidgets import QWidget

from needlepoint.errors import InputError
from needlepoint.gui.dialogs import FormDialog
from needlepoint.gui.widgets.check_list import CheckList, create_table_card
from needlepoint.gui.widgets.factories import (
    STRETCH,
    create_button,
    create_label,
    create_row,
)
from needlepoint.messages.cases_page import CasesPageMessage
from needlepoint.presentation.register.catalog_texts import (
    build_field_titles,
    format_organ,
)
from needlepoint.register import FieldCoverage


def prompt_for_training_fields(parent: QWidget, organ: str, coverages: Sequence[FieldCoverage]) -> list[str] | None:
    """Prompt for the ids of the fields to train on. Return None if the user cancels.

    A field starts checked if it has at least half as many confirmed cases as the most complete one.
    """
    titles = build_field_titles(coverage.definition for coverage in coverages)
    case_counts = {coverage.definition.id: coverage.confirmed_case_count for coverage in coverages}
    highest_count = max(case_counts.values(), default=0)
    check_list = CheckList(
        "Fields to train on",
        ("Field", "Confirmed cases"),
        {field_id: (title, f"{case_counts[field_id]:,}") for field_id, title in titles.items()},
        {field_id for field_id, case_count in case_counts.items() if 2 * case_count >= highest_count},
    )

    def validate_selection() -> None:
        if not check_list.checked_keys:
            raise InputError(CasesPageMessage.TRAINING_FIELDS_REQUIRED)

    dialog = FormDialog(
        parent,
        f"Train a model: {format_organ(organ).lower()}",
        "Continue",
        create_label(CasesPageMessage.TRAINING_FIELDS_EXPLANATION.render(), "muted"),
        (create_table_card(check_list), 1),
        create_row(
            create_button("Tick all", partial(check_list.set_all_checked, True), kind="quiet"),
            create_button("Untick all", partial(check_list.set_all_checked, False), kind="quiet"),
            STRETCH,
        ),
    )
    dialog.setMinimumSize(600, 520)
    return check_list.checked_keys if dialog.with_validator(validate_selection).run_modal() else None
