"""Entry of a case through the Patient page's widgets."""


def enter_case(page, case_info, field_texts):
    """Type the attributes of `case_info`, select its category, and type `field_texts` from the first field on."""
    form = page.patient_form
    for attribute_name, line_edit in form.case_info_inputs.line_edits.items():
        line_edit.setText(getattr(case_info, attribute_name))
    form.category_combo.setCurrentIndex(form.category_combo.findData(case_info.category))
    for field_index, text in enumerate(field_texts):
        form.field_inputs.set_text(field_index, text)
