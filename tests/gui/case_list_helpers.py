"""Functions that read and select what the Cases page displays."""

from PySide6.QtWidgets import QComboBox, QLabel, QLineEdit, QPushButton


def get_visible_text(window):
    return " ".join(label.text() for label in window.findChildren(QLabel) if label.isVisible())


def get_column_texts(window, column_index):
    table_model = window.cases.case_list.table.table_model
    return [table_model.get_cell_text(row, column_index) for row in range(table_model.rowCount())]


def find_control(parent, name):
    """Return the line edit, combo box or button of `parent` that has the accessible `name`."""
    widgets = [widget for kind in (QComboBox, QLineEdit, QPushButton) for widget in parent.findChildren(kind)]
    return next(widget for widget in widgets if widget.accessibleName() == name and not widget.isHidden())


def activate_item(combo_box, text):
    """Choose the item `text` of `combo_box`, as a user does."""
    index = combo_box.findText(text)
    assert index >= 0, f"{text!r} is not offered"
    combo_box.setCurrentIndex(index)
    combo_box.activated.emit(index)
