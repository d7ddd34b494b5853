"""The dialog that asks for a model's name and description when it is saved."""

from PySide6.QtWidgets import QGridLayout, QWidget

from needlepoint.gui.dialogs import FormDialog
from needlepoint.gui.widgets.factories import add_caption, create_label, create_text_input
from needlepoint.models.model import Model, ModelDescription

DESCRIPTION_INPUTS = {
    "intended_use": ("Intended use", "Which patients, which decision, and who uses the result"),
    "source": ("Where and when the cases were collected", ""),
    "reference_standard": ("How the outcome was established", "Histology, or follow-up for how long"),
}
PROTOCOL_INPUTS = {
    "software": ("Software", ""),
    "units": ("Units", ""),
    "magnification": ("Magnification", ""),
    "stain": ("Stain", ""),
}


class SaveModelDialog(FormDialog):
    """A dialog for a model's name, intended use and measurement protocol. Only the name is required."""

    def __init__(self, parent: QWidget, model: Model) -> None:
        self.name_input = create_text_input("Name")
        self.name_input.setText(model.identity.name)
        self.name_input.selectAll()
        self._line_edits = {
            attribute_name: create_text_input(*texts)
            for attribute_name, texts in (DESCRIPTION_INPUTS | PROTOCOL_INPUTS).items()
        }
        for attribute_name, line_edit in self._line_edits.items():
            line_edit.setText(getattr(model.description, attribute_name))
            line_edit.setCursorPosition(0)
        protocol_grid = QGridLayout()
        for index, attribute_name in enumerate(PROTOCOL_INPUTS):
            protocol_grid.addLayout(add_caption(self._line_edits[attribute_name]), *divmod(index, 2))
        super().__init__(
            parent,
            "Save the model",
            "Save",
            add_caption(self.name_input),
            *(add_caption(self._line_edits[attribute_name]) for attribute_name in DESCRIPTION_INPUTS),
            create_label("Measurement protocol", "heading"),
            create_label(
                "Shown beside the patient form. Another camera or stain can make a model miss cancers.", "muted"
            ),
            protocol_grid,
        )
        self.name_input.textChanged.connect(lambda text: self.accept_button.setEnabled(bool(text.strip())))

    def get_description(self) -> ModelDescription:
        """Return the input values as a `ModelDescription`."""
        return ModelDescription(
            **{attribute_name: line_edit.text().strip() for attribute_name, line_edit in self._line_edits.items()}
        )
