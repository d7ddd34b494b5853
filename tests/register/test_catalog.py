"""Tests of fields, templates and organs."""

import pytest

from needlepoint.forms.form import Field
from needlepoint.messages.forms import FormMessage
from needlepoint.messages.register import CatalogMessage, RegisterMessage
from needlepoint.register.catalog_editing import save_organ, save_template, update_field
from needlepoint.register.domain.catalog import Catalog
from needlepoint.register.domain.fields import create_custom_field
from tests.message_checks import contains_message, raises_code


@pytest.mark.parametrize(
    ("field", "valid_text", "invalid_text", "message_code"),
    [
        (Field("Size", unit="mm"), "12", "-12", CatalogMessage.VALUE_BELOW_MINIMUM),
        (Field("Nuclear grade"), "3", "55", CatalogMessage.VALUE_ABOVE_MAXIMUM),
        (Field("Atypia", max_grade=4), "4", "2.5", FormMessage.FIELD_GRADE_OUT_OF_RANGE),
        (Field("Change in size"), "-3", "large", FormMessage.FIELD_VALUE_NOT_A_NUMBER),
        (Field("Colloid", ("None", "Scant")), "None", "Plenty", FormMessage.FIELD_LEVEL_UNKNOWN),
    ],
)
def test_field_checks_values_without_model(driver, field, valid_text, invalid_text, message_code):
    template = save_template(driver.register, "Entry", "", [field])
    with raises_code(FormMessage.FIELD_VALUES_INVALID) as raised:
        driver.add_template_case(template, "A", [invalid_text])
    assert contains_message(str(raised.value), message_code)
    case_key = driver.add_template_case(template, "A", [valid_text])
    with raises_code(FormMessage.FIELD_VALUES_INVALID):
        driver.correct_case(case_key, {0: invalid_text})
    assert [list(case.values.values()) for case in driver.load_cases().values()] == [[valid_text]]


@pytest.mark.parametrize(("other_heading", "expected_max_grade"), [("Age", 0), ("Bare nuclei", 10)])
def test_import_infers_wisconsin_grade_only_beside_another(driver, read_csv_text, other_heading, expected_max_grade):
    lines = "".join(f"C{index:03},C2,{1 + index % 9},{index and 1 + index % 5}\n" for index in range(40))
    driver.import_table(read_csv_text(f"Lab no,Cytology,{other_heading},Mitoses\n{lines}"))
    [definition] = [entry for entry in driver.register.load_catalog().fields.values() if entry.title == "Mitoses"]
    assert definition.field.max_grade == expected_max_grade
    assert driver.search_cases("C000")[0].case.values.get(definition.id) == (None if expected_max_grade else "0")


def test_custom_fields_and_template_names_are_validated(driver, masood_template):
    assert create_custom_field(" Colloid ", "choice", "Scant, None,scant").levels == ("scant", "None")
    with raises_code(CatalogMessage.FIELD_MAX_GRADE_INVALID, field_name="Atypia"):
        create_custom_field("Atypia", "grade", "x")
    with raises_code(CatalogMessage.FIELD_TOO_FEW_CHOICES, field_name="Side"):
        create_custom_field("Side", "choice", "L")
    with raises_code(CatalogMessage.TEMPLATE_NAME_IN_USE, template_name="masood"):
        save_template(driver.register, "masood", "", ())
    with raises_code(CatalogMessage.FIELD_TYPE_CONFLICT):
        save_template(driver.register, "Other", "", [Field("Nucleoli", ("absent", "present"))])


def test_template_and_field_edits_keep_stored_values(driver, masood_template):
    case_key = driver.add_template_case(masood_template, "A", "123412")
    fields = [masood_template.field_ids[5], Field("Age")]
    template = save_template(driver.register, "Short", "breast", fields, masood_template.id)
    age_id = template.field_ids[1]
    driver.correct_case(case_key, {age_id: "61"})
    update_field(driver.register, age_id, "Age at aspiration", 0, 60)
    case_view = driver.load_case_view(case_key)
    assert [text for _, text in case_view.field_values] == ["2", "61", "1", "2", "3", "4", "1"]
    assert case_view.history[-1].description == RegisterMessage.HISTORY_VALUES_ADDED.render(
        values=["Age at aspiration 61"]
    )
    with raises_code(FormMessage.FIELD_VALUES_INVALID):
        driver.add_template_case(template, "B", ["1", "61"])


def test_model_versions_share_fields_unless_protocol_changes(save_user_model, wdbc_batch):
    models = [save_user_model(wdbc_batch.model, "Ours", stain=stain) for stain in ("Pap", "Pap", "MGG")]
    catalog = Catalog()
    field_ids = [catalog.add_model(model).field_ids for model in (wdbc_batch.model, *models)]
    assert list(map(field_ids.index, field_ids)) == [0, 1, 1, 3]
    assert not catalog.templates


def test_organ_is_derived_only_from_unambiguous_site(driver):
    save_organ(driver.register, "Lung", "", ["lingula"])
    catalog = driver.register.load_catalog()
    organ_by_site = {"Left thyroid": "thyroid", "Axillary LN": "lymph node", "Lingula": "lung", "Parotid node": ""}
    assert {site: catalog.derive_organ(site) for site in organ_by_site} == organ_by_site
