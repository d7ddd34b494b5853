"""Tests of merging two computers' changes to diagnosis classes, templates, fields and organs."""

import pytest

from needlepoint.forms.form import EXCLUDED_CLASS, Field
from needlepoint.messages.backup import BackupMessage
from needlepoint.presentation.register.backup_summaries import describe_restore
from needlepoint.register.catalog_editing import reclassify_diagnoses, save_organ, save_template, update_field
from tests.message_checks import contains_message

BENIGN, MALIGNANT = 0, 1


@pytest.fixture
def exchange_backups(driver, other_driver, tmp_path):
    """Return a function that makes each computer restore the other's backup, and returns the catalog and results."""

    def restore_both():
        driver.create_backup(tmp_path / "first")
        other_driver.create_backup(tmp_path / "second")
        results = driver.restore_backup(tmp_path / "second"), other_driver.restore_backup(tmp_path / "first")
        catalog = driver.register.load_catalog()
        assert catalog == other_driver.register.load_catalog()
        driver.restore_backup(tmp_path / "second")
        assert driver.register.load_catalog() == catalog
        return catalog, results

    return restore_both


@pytest.mark.parametrize(
    ("old_class", "new_class", "class_name"), [(BENIGN, MALIGNANT, "malignant"), (MALIGNANT, BENIGN, "benign")]
)
def test_corrected_class_survives_unrelated_changes_and_is_reported(
    driver, other_driver, exchange_backups, old_class, new_class, class_name
):
    reclassify_diagnoses(driver.register, "", {"DCIS": old_class})
    exchange_backups()
    reclassify_diagnoses(driver.register, "", {"DCIS": new_class})
    for diagnosis in ("Cyst", "Lipoma"):
        reclassify_diagnoses(other_driver.register, "", {diagnosis: BENIGN})
    catalog, (result, other_result) = exchange_backups()
    assert catalog.outcomes[""].class_by_diagnosis == {"DCIS": new_class, "Cyst": BENIGN, "Lipoma": BENIGN}
    assert not result.merge.needs_attention
    assert other_result.merge.needs_attention
    assert [(change.diagnosis, change.new_class_name) for change in other_result.merge.class_changes] == [
        ("DCIS", class_name)
    ]
    description = describe_restore(other_result)
    assert contains_message(description, BackupMessage.RESTORE_DIAGNOSIS_RECLASSIFIED, diagnosis="DCIS")
    assert not contains_message(description, BackupMessage.RESTORE_NOTHING_NEW)


@pytest.mark.parametrize("expected_class", [MALIGNANT, EXCLUDED_CLASS])
@pytest.mark.parametrize("other_classes", [[BENIGN], [MALIGNANT, BENIGN], [BENIGN, EXCLUDED_CLASS, BENIGN]])
def test_concurrent_classes_never_resolve_to_benign(
    driver, other_driver, exchange_backups, expected_class, other_classes
):
    reclassify_diagnoses(driver.register, "", {"DCIS": expected_class})
    for class_index in other_classes:
        reclassify_diagnoses(other_driver.register, "", {"dcis": class_index})
    assert exchange_backups()[0].outcomes[""].get_class_index("DCIS") == expected_class


def test_template_keeps_additions_and_removals_of_both_computers(driver, other_driver, exchange_backups):
    template = save_template(driver.register, "Entry", "", [Field("Age"), Field("Size")])
    age_id, size_id = template.field_ids
    exchange_backups()
    save_template(driver.register, "Entry", "breast", [age_id, size_id, Field("Passes")], template.id)
    save_template(other_driver.register, "Clinic", "", [age_id, size_id], template.id)
    save_template(other_driver.register, "Clinic", "", [age_id], template.id)
    catalog, _ = exchange_backups()
    merged = catalog.templates[template.id]
    assert (merged.name, merged.organ) == ("Clinic", "breast")
    assert [catalog.fields[field_id].title for field_id in merged.field_ids] == ["Age", "Passes"]


def test_field_and_organ_keep_changes_of_both_computers(driver, other_driver, exchange_backups):
    (field_id,) = save_template(driver.register, "Entry", "", [Field("Score")]).field_ids
    exchange_backups()
    update_field(driver.register, field_id, "", 0, 60)
    save_organ(driver.register, "thyroid", "bethesda", ["pyramidal lobe"])
    for label in ("Total", "Total score"):
        update_field(other_driver.register, field_id, label)
    for site_names in (["isthmus"], ["isthmus", "goitre"]):
        save_organ(other_driver.register, "thyroid", "thy", site_names)
    catalog, _ = exchange_backups()
    assert (catalog.fields[field_id].title, catalog.fields[field_id].maximum) == ("Total score", 60)
    organ = catalog.organs["thyroid"]
    assert (organ.reporting_system, set(organ.site_names)) == ("thy", {"pyramidal lobe", "goitre"})
