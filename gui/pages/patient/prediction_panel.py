"""The panel that shows one patient's prediction, or the input warnings that block it."""

import html
from collections.abc import Mapping
from functools import partial

from PySide6.QtCore import Qt, Signal
from PySide6.QtWidgets import QGridLayout, QLayout, QWidget

from needlepoint.forms.value_parsing import InputWarning
from needlepoint.gui.plots.result_drawings import (
    REASON_STRIP_HEIGHT,
    RISK_SCALE_HEIGHT,
    DrawingWidget,
    build_reason_strip_drawing,
    build_risk_scale_drawing,
    select_compared_classes,
)
from needlepoint.gui.theme import LIGHT
from needlepoint.gui.widgets.factories import (
    STRETCH,
    Card,
    LayoutItem,
    add_items,
    clear_layout,
    create_button,
    create_column,
    create_empty_state,
    create_label,
    create_row,
    create_scroll_area,
    insert_wrap_points,
    wrap_layout,
)
from needlepoint.gui.widgets.notice import Notice, announce_to_screen_reader
from needlepoint.messages.patient_page import PatientPageMessage
from needlepoint.prediction.case_info import describe_category_conflict
from needlepoint.prediction.scoring import is_blocking_warning
from needlepoint.prediction.single_case import Prediction, PredictionResult, PredictionSummary, summarize_prediction
from needlepoint.presentation.entry_status import DEFAULT_PLACEHOLDER_TEXTS
from needlepoint.presentation.models.terminology import format_class_names

MAX_DISPLAYED_WARNINGS = 8
TYPED_VALUE_OPTIONS = ("Correct it", "It is right as typed")
PHOTO_VALUE_OPTIONS = ("Check the photos", "They are right")


def _create_explanation_items(
    prediction: Prediction, result: PredictionResult, result_text: PredictionSummary
) -> list[LayoutItem]:
    """Create the table of each field's contribution to `result`, with its legend."""
    class_indices = select_compared_classes(prediction.model, result)
    grid = QGridLayout()
    grid.setVerticalSpacing(1)
    grid.setColumnStretch(0, 3)
    grid.setColumnStretch(2, 2)
    for row_index, (name, value, points) in enumerate(result_text.contribution_rows):
        grid.addWidget(create_label(insert_wrap_points(name), "" if value else "muted"), row_index, 0)
        grid.addWidget(create_label(value[:14], "muted", wrap=False), row_index, 1)
        grid.addWidget(
            create_label(points, "heading" if value else "muted", wrap=False), row_index, 3, Qt.AlignmentFlag.AlignRight
        )
    for row_index, contribution in enumerate(result.explanation.contributions, 1):
        name = f"{result_text.contribution_rows[row_index][0]} among the training cases"
        grid.addWidget(
            DrawingWidget(build_reason_strip_drawing(contribution, class_indices), name, REASON_STRIP_HEIGHT),
            row_index,
            2,
        )
    upper_class_name, lower_class_name = (
        html.escape(format_class_names(prediction.model)[index]) for index in class_indices
    )
    legend_label = create_label(kind="small")
    legend_label.setTextFormat(Qt.TextFormat.RichText)
    legend_label.setText(
        "Percentage points, adding up to the result. "
        f'Bars: <b style="color:{LIGHT.healthy}">{upper_class_name}</b> training cases above, '
        f'<b style="color:{LIGHT.disease}">{lower_class_name}</b> below. The tick is this patient.'
    )
    return [create_column(create_label("What moved this result", "heading"), grid, legend_label, spacing=4)]


def _create_result_items(
    prediction: Prediction, result: PredictionResult, result_text: PredictionSummary, category: str
) -> list[LayoutItem]:
    """Create the layout items for a result: probability, band, risk scale, warnings and explanation."""
    banding = prediction.model.banding
    band_label = create_label(result_text.band[:30], "band", wrap=False)
    band_label.setProperty("band", prediction.band.display_name)
    probability_layout = create_row(
        create_label(result_text.probability, "figure", wrap=False),
        create_column(STRETCH, band_label, STRETCH, spacing=0),
        STRETCH,
        spacing=14,
    )
    items: list[LayoutItem] = [create_column(create_label(result_text.caption, "muted"), probability_layout, spacing=0)]
    if banding and result_text.is_shown_on_scale:
        items.append(
            DrawingWidget(
                build_risk_scale_drawing(banding, result),
                f"{result_text.probability} lies in the {result_text.band} band",
                RISK_SCALE_HEIGHT,
            )
        )
    confirmation_messages = [
        PatientPageMessage.INPUT_WARNING_CONFIRMED.render(reason=input_warning.message)
        for input_warning in prediction.input_warnings[:MAX_DISPLAYED_WARNINGS]
    ]
    items += [
        Notice(text, "warning")
        for text in (
            describe_category_conflict(category, prediction.band),
            *result_text.cautions,
            *confirmation_messages,
        )
        if text
    ]
    if result_text.classes:
        class_rows = (
            create_row((create_label(name), 1), create_label(probability_text, wrap=False))
            for name, probability_text in result_text.classes
        )
        items.append(create_column(*class_rows, spacing=2))
    return [
        *items,
        create_column(*map(create_label, result_text.context), spacing=4),
        *_create_explanation_items(prediction, result, result_text),
    ]


class PredictionPanel(Card):
    """A panel that shows a placeholder until there is a prediction for the form's current values.

    `correction_requested` carries an index of the model's fields, and `values_confirmed` a tuple of them.
    `field_focus_requested` carries an index of the form's fields.
    """

    correction_requested = Signal(int)
    field_focus_requested = Signal(int)
    values_confirmed = Signal(object)

    def __init__(self, footer: QWidget) -> None:
        self._content_layout = create_column()
        self.first_warning_button: QWidget | None = None  # Receives keyboard focus when warnings block the result.
        super().__init__((create_scroll_area(self._content_layout), 1), footer)
        self._placeholder_texts = DEFAULT_PLACEHOLDER_TEXTS
        self._is_placeholder_shown = False
        self.clear_prediction()

    def _add_placeholder(self) -> None:
        add_items(self._content_layout, create_empty_state("microscope", *self._placeholder_texts))

    def set_placeholder(self, title: str, advice: str) -> None:
        """Set the placeholder's `title` and `advice`, and display the placeholder."""
        if (title, advice) != self._placeholder_texts:
            self._placeholder_texts = (title, advice)
            self._is_placeholder_shown = False
        self.clear_prediction()

    def clear_prediction(self) -> None:
        """Replace the displayed prediction with the placeholder."""
        if not self._is_placeholder_shown:
            self._is_placeholder_shown = True
            self.first_warning_button = None
            clear_layout(self._content_layout)
            self._add_placeholder()

    def show_field_errors(self, field_errors: Mapping[int, str]) -> None:
        """Display the messages in `field_errors`, which are by index of the form's fields."""
        self._is_placeholder_shown = False
        clear_layout(self._content_layout)
        displayed_errors = list(field_errors.items())[:MAX_DISPLAYED_WARNINGS]
        buttons = [
            create_button(TYPED_VALUE_OPTIONS[0], partial(self.field_focus_requested.emit, field_index))
            for field_index, _ in displayed_errors
        ]
        notices = [
            Notice(message, "stop", wrap_layout(create_row(button, STRETCH)))
            for (_, message), button in zip(displayed_errors, buttons, strict=True)
        ]
        self.first_warning_button = buttons[0]
        add_items(self._content_layout, create_label("Check these values", "title"), *notices, STRETCH)
        announce_to_screen_reader(self, displayed_errors[0][1])

    def show_prediction(self, prediction: Prediction, category: str, confirmed_fields: frozenset[int]) -> None:
        """Display the result of `prediction`, or its unresolved input warnings if it has no result."""
        self._is_placeholder_shown = False
        self.first_warning_button = None
        clear_layout(self._content_layout)
        if prediction.result:
            result_text = summarize_prediction(prediction)
            add_items(
                self._content_layout,
                *_create_result_items(prediction, prediction.result, result_text, category),
                STRETCH,
            )
            announce_to_screen_reader(self, f"{result_text.probability}, {prediction.band.display_name}")
        else:
            unresolved_warnings = [
                input_warning
                for input_warning in prediction.input_warnings
                if is_blocking_warning(input_warning, confirmed_fields)
            ]
            add_items(
                self._content_layout,
                *self._create_warning_items(unresolved_warnings, prediction.model.form.photo_field_indices),
                STRETCH,
            )
            announce_to_screen_reader(self, f"No result. {unresolved_warnings[0].message}")

    def _create_warning_items(
        self, input_warnings: list[InputWarning], photo_field_indices: set[int]
    ) -> list[QWidget | QLayout]:
        """Create a notice for each input warning, with buttons to correct or confirm the value."""
        items: list[QWidget | QLayout] = [create_label("No result", "title")]
        for input_warning in input_warnings[:MAX_DISPLAYED_WARNINGS]:
            buttons = []
            if input_warning.field_indices:
                correct_text, confirm_text = (
                    PHOTO_VALUE_OPTIONS
                    if input_warning.field_indices[0] in photo_field_indices
                    else TYPED_VALUE_OPTIONS
                )
                buttons.append(
                    create_button(correct_text, partial(self.correction_requested.emit, input_warning.field_indices[0]))
                )
                self.first_warning_button = self.first_warning_button or buttons[0]
                if input_warning.is_confirmable:
                    tooltip = "Your confirmation is printed on the report"
                    buttons.append(
                        create_button(
                            confirm_text,
                            partial(self.values_confirmed.emit, input_warning.field_indices),
                            tooltip=tooltip,
                        )
                    )
            footer_widgets = [wrap_layout(create_row(*buttons, STRETCH))] if buttons else []
            items.append(Notice(input_warning.message, "stop", *footer_widgets))
        if len(input_warnings) > MAX_DISPLAYED_WARNINGS:
            overflow_message = PatientPageMessage.MORE_INPUT_WARNINGS.render(
                warning_count=len(input_warnings) - MAX_DISPLAYED_WARNINGS
            )
            items.append(create_label(overflow_message, "muted"))
        return items
