"""The Templates tab: the laboratory's templates, and each organ's readiness for training."""

from collections.abc import Sequence
from functools import partial

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QProgressBar, QWidget

from needlepoint.gui.widgets.factories import (
    STRETCH,
    Card,
    add_items,
    clear_layout,
    create_button,
    create_column,
    create_label,
    create_row,
    create_scroll_area,
)
from needlepoint.messages.cases_page import CasesPageMessage
from needlepoint.messages.formatting import format_count, format_list
from needlepoint.presentation.register.catalog_texts import format_organ
from needlepoint.register import Catalog, Template, TrainingReadiness


class TemplatesView(QWidget):
    """One card for each template, beside one card for each organ that has cases."""

    new_case_requested = Signal(str)  # This signal and the next carry a template id.
    template_edit_requested = Signal(str)
    training_requested = Signal(str)  # Carries an organ.
    field_edit_requested = Signal()
    organ_edit_requested = Signal()
    reclassification_requested = Signal()

    def __init__(self, new_template_button: QWidget) -> None:
        super().__init__()
        self._displayed_content: tuple[Catalog, Sequence[TrainingReadiness]] | None = None
        self._templates_layout = create_column(spacing=12)
        self._readiness_layout = create_column(spacing=12)
        self._field_button = create_button("Fields…", self.field_edit_requested.emit)
        self._diagnoses_button = create_button("Diagnoses…", self.reclassification_requested.emit)
        organ_button = create_button("Organs…", self.organ_edit_requested.emit)
        columns = create_row(
            (create_column(create_label("Templates", "heading"), self._templates_layout, STRETCH), 1),
            (create_column(create_label("Readiness for training", "heading"), self._readiness_layout, STRETCH), 1),
            spacing=16,
        )
        buttons = create_row(new_template_button, self._field_button, organ_button, self._diagnoses_button, STRETCH)
        self.setLayout(create_column(buttons, (create_scroll_area(columns), 1), spacing=14))

    def show_catalog(self, catalog: Catalog, organ_readiness: Sequence[TrainingReadiness]) -> None:
        """Rebuild the cards, unless `catalog` and `organ_readiness` are already displayed."""
        if (catalog, organ_readiness) == self._displayed_content:
            return
        self._displayed_content = (catalog, organ_readiness)
        self._field_button.setVisible(bool(catalog.fields))
        self._diagnoses_button.setVisible(any(outcome.class_by_diagnosis for outcome in catalog.outcomes.values()))
        template_cards = [self._create_template_card(catalog, template) for template in catalog.templates.values()]
        readiness_cards = [
            self._create_readiness_card(readiness) for readiness in organ_readiness if readiness.case_count
        ]
        for layout, cards, empty_message in (
            (self._templates_layout, template_cards, CasesPageMessage.TEMPLATE_LIST_EMPTY),
            (self._readiness_layout, readiness_cards, CasesPageMessage.READINESS_LIST_EMPTY),
        ):
            clear_layout(layout)
            add_items(layout, *cards)
            if not cards:
                add_items(layout, create_label(empty_message.render(), "muted"))

    def _create_template_card(self, catalog: Catalog, template: Template) -> Card:
        titles = [catalog.fields[field_id].title for field_id in template.field_ids]
        fields_text = f"{format_count(len(titles), 'field')}: {format_list(titles, max_items=6)}" if titles else ""
        organ_text = format_organ(template.organ) if template.organ else "Any organ"
        buttons = create_row(
            create_button("Record a case", partial(self.new_case_requested.emit, template.id), "user-round-plus"),
            create_button("Edit…", partial(self.template_edit_requested.emit, template.id), "pencil"),
            STRETCH,
        )
        return Card(buttons, title=template.name, note=f"{organ_text} · {fields_text or 'No fields'}")

    def _create_readiness_card(self, readiness: TrainingReadiness) -> Card:
        card = Card(create_label(readiness.summary), title=format_organ(readiness.organ))
        advice_label = create_label(readiness.advice, "muted")
        if not readiness.has_values:
            add_items(card.body_layout, advice_label)
            return card
        progress_bar = QProgressBar(textVisible=False, maximum=100, value=round(100 * readiness.progress))
        progress_bar.setAccessibleName("Progress towards a useful model")
        train_button = create_button(
            "Train on its confirmed cases…", partial(self.training_requested.emit, readiness.organ), "graduation-cap"
        )
        train_button.setEnabled(readiness.is_trainable)
        add_items(card.body_layout, progress_bar, advice_label, create_row(train_button, STRETCH))
        return card
