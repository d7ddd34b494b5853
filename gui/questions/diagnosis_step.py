"""Setup step 2: the outcome column and the meaning of each of its labels."""

from dataclasses import replace
from functools import partial

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QButtonGroup, QCheckBox, QComboBox, QGridLayout, QLabel, QRadioButton, QWidget

from needlepoint.datasets.column_roles import ColumnRole, TableOverrides
from needlepoint.datasets.outcome_labels import LabelMeaning
from needlepoint.datasets.table_configuration import TableConfiguration
from needlepoint.datasets.table_review import ClassSummary
from needlepoint.forms.reporting_systems import REPORTING_SYSTEMS
from needlepoint.gui.questions.step import SetupStep
from needlepoint.gui.widgets.factories import (
    STRETCH,
    add_caption,
    clear_layout,
    create_column,
    create_combo_box,
    create_label,
    create_row,
    create_scroll_area,
    wrap_layout,
)
from needlepoint.messages.formatting import format_count

MULTICLASS_MEANING_CAPTIONS = {
    LabelMeaning.DISEASE: "A class of its own",
    LabelMeaning.HEALTHY: "The healthy class",
    LabelMeaning.EXCLUDED: "Left out",
}


class DiagnosisStep(SetupStep):
    """Shows radio buttons for each label of a binary outcome, and a combo box for each in multiclass mode."""

    blocking_finding_codes = (
        "outcome_needed",
        "positive_needed",
        "healthy_needed",
        "labels_look_swapped",
        "labels_mixed",
        "one_class",
        "class_too_small",
    )

    def __init__(self) -> None:
        super().__init__()
        self.outcome_combo_box = create_combo_box("Diagnosis column", min_width_chars=22)
        self.system_combo_box = create_combo_box("Cytologist's reporting system", min_width_chars=20)
        self.outcome_combo_box.setPlaceholderText("Choose a column")
        self.system_combo_box.setPlaceholderText("Not known")
        for key, name in REPORTING_SYSTEMS.items():
            self.system_combo_box.addItem(name, key)
        self.multiclass_checkbox = QCheckBox("Keep several classes, in place of benign and malignant")
        self.confirmation_checkbox = QCheckBox("These labels are right as they are")
        self.outcome_combo_box.activated.connect(
            lambda column_index: self.change_requested.emit(
                lambda overrides: overrides.replace_role(column_index, ColumnRole.OUTCOME)
            )
        )
        self.system_combo_box.activated.connect(
            lambda: self.change_requested.emit(partial(replace, reporting_system=self.system_combo_box.currentData()))
        )
        self.multiclass_checkbox.clicked.connect(
            lambda checked: self.change_requested.emit(partial(replace, is_multiclass=checked))
        )
        self.confirmation_checkbox.clicked.connect(
            lambda checked: self.change_requested.emit(partial(replace, labels_confirmed=checked))
        )
        self._labels_layout = create_column()
        self.build_layout(
            "Which column is the diagnosis, and what does each label mean?",
            "Use the final diagnosis, from histology or follow-up. Labels with one meaning become one class.",
            create_row(add_caption(self.outcome_combo_box), add_caption(self.system_combo_box), STRETCH, spacing=12),
            self.multiclass_checkbox,
            (create_scroll_area(create_column(self._labels_layout, self.confirmation_checkbox, STRETCH)), 1),
        )
        self.meaning_radio_buttons: dict[str, dict[LabelMeaning, QRadioButton]] = {}
        self.meaning_combo_boxes: dict[str, QComboBox] = {}
        self._summary_labels: dict[str, QLabel] = {}
        self._configuration: TableConfiguration | None = None

    def _set_label_meaning(self, label_text: str, meaning: LabelMeaning | str) -> None:
        """Request `meaning` for `label_text`. With exactly two labels, the other gets the opposite meaning."""
        assert self._configuration is not None
        plan = self._configuration.plan
        meanings = {label_text: meaning}
        if len(plan.labels.levels) == 2 and meaning in (LabelMeaning.HEALTHY, LabelMeaning.DISEASE):
            opposite = LabelMeaning.HEALTHY if meaning is LabelMeaning.DISEASE else LabelMeaning.DISEASE
            meanings |= {other_label: opposite for other_label in plan.labels.levels if other_label != label_text}
        # Fix the inferred mode, so that it does not change while the user assigns meanings.
        is_multiclass = plan.is_multiclass

        def apply_meanings(overrides: TableOverrides) -> TableOverrides:
            return replace(overrides.replace_meanings(meanings), is_multiclass=is_multiclass)

        self.change_requested.emit(apply_meanings)

    def _create_meaning_controls(self, label_text: str, configuration: TableConfiguration) -> QWidget:
        if configuration.plan.is_multiclass:
            combo_box = self.meaning_combo_boxes[label_text] = create_combo_box(
                f"Meaning of {label_text}", min_width_chars=22
            )
            combo_box.setPlaceholderText("Choose")
            combo_box.addItems(
                [
                    *MULTICLASS_MEANING_CAPTIONS.values(),
                    *(
                        f"The same as {other_label}"
                        for other_label in self._list_other_labels(label_text, configuration)
                    ),
                ]
            )
            options: list[LabelMeaning | str] = [
                *MULTICLASS_MEANING_CAPTIONS,
                *self._list_other_labels(label_text, configuration),
            ]
            combo_box.activated.connect(lambda option_index: self._set_label_meaning(label_text, options[option_index]))
            return combo_box
        radio_buttons = self.meaning_radio_buttons[label_text] = {
            meaning: QRadioButton(meaning.value.capitalize()) for meaning in LabelMeaning
        }
        container = wrap_layout(create_row(*radio_buttons.values(), spacing=18))
        group = QButtonGroup(container)
        for meaning, radio_button in radio_buttons.items():
            group.addButton(radio_button)
            radio_button.setAccessibleName(f"{label_text}: {meaning.value}")
            radio_button.clicked.connect(lambda _=False, meaning=meaning: self._set_label_meaning(label_text, meaning))
        return container

    @staticmethod
    def _list_other_labels(label_text: str, configuration: TableConfiguration) -> list[str]:
        return [other_label for other_label in configuration.plan.labels.levels if other_label != label_text]

    def _rebuild_label_controls(
        self, configuration: TableConfiguration, class_summaries: tuple[ClassSummary, ...]
    ) -> None:
        clear_layout(self._labels_layout)
        self.meaning_radio_buttons = {}
        self.meaning_combo_boxes = {}
        self._summary_labels = {}
        grid = QGridLayout()
        grid.setVerticalSpacing(8)
        grid.setColumnMinimumWidth(0, 330)
        grid.setColumnStretch(2, 1)
        for row_index, summary in enumerate(sorted(class_summaries, key=lambda summary: -summary.count)):
            summary_label = self._summary_labels[summary.label] = create_label(kind="small")
            grid.addLayout(
                create_column(create_label(summary.label[:80], "heading"), summary_label, spacing=0), row_index, 0
            )
            grid.addWidget(self._create_meaning_controls(summary.label, configuration), row_index, 1)
        self._labels_layout.addLayout(grid)

    def show_configuration(self, configuration: TableConfiguration) -> None:
        previous = self._configuration
        self._configuration = configuration
        plan = configuration.plan
        class_summaries = configuration.review.label_summaries
        if not previous or previous.table is not configuration.table:
            self.outcome_combo_box.clear()
            self.outcome_combo_box.addItems([table_column.name for table_column in configuration.table.columns])
        outcome_index = plan.find_column(ColumnRole.OUTCOME)
        self.outcome_combo_box.setCurrentIndex(-1 if outcome_index is None else outcome_index)
        self.system_combo_box.setCurrentIndex(self.system_combo_box.findData(configuration.review.reporting_system))
        self.multiclass_checkbox.setChecked(plan.is_multiclass)
        self.multiclass_checkbox.setVisible(len(class_summaries) > 2)
        self.confirmation_checkbox.setChecked(plan.overrides.labels_confirmed)
        self.confirmation_checkbox.setVisible(
            any(finding.code == "labels_look_swapped" for finding in configuration.review.findings)
        )
        # Reuse the controls while the labels are unchanged, to preserve keyboard focus.
        can_reuse_controls = (
            previous is not None
            and previous.table is configuration.table
            and previous.plan.is_multiclass == plan.is_multiclass
            and previous.plan.find_column(ColumnRole.OUTCOME) == outcome_index
            and set(plan.meanings) >= set(previous.plan.meanings)
        )
        if not can_reuse_controls:
            self._rebuild_label_controls(configuration, class_summaries)
        for summary in class_summaries:
            meaning = plan.meanings.get(summary.label)
            self._summary_labels[summary.label].setText(
                " · ".join(filter(None, (format_count(summary.count, "case"), summary.median_description)))
            )
            if plan.is_multiclass:
                options = [*MULTICLASS_MEANING_CAPTIONS, *self._list_other_labels(summary.label, configuration)]
                self.meaning_combo_boxes[summary.label].setCurrentIndex(
                    options.index(meaning) if meaning in options else -1
                )
            elif isinstance(meaning, LabelMeaning):
                self.meaning_radio_buttons[summary.label][meaning].setChecked(True)
                # Tab must focus the checked button; on any other, Space would change the answer.
                for button_meaning, radio_button in self.meaning_radio_buttons[summary.label].items():
                    radio_button.setFocusPolicy(
                        Qt.FocusPolicy.StrongFocus if button_meaning is meaning else Qt.FocusPolicy.ClickFocus
                    )
