"""Saving, listing, exporting and retiring models in the library, and its bundled examples."""

import sys

import pytest

from needlepoint.messages.models import ModelMessage
from needlepoint.messages.storage import StorageMessage
from needlepoint.models.library import ModelLibrary
from needlepoint.models.model import ModelDescription
from needlepoint.presentation.models.library_overview import LibraryOverview, load_library_overview
from needlepoint.validation.bands import BandRule
from tests.message_checks import contains_message, raises_code


def test_example_models_are_flagged_and_include_held_out_results():
    library = ModelLibrary()
    listings = library.list_models().listings
    assert [listing.identity.is_example for listing in listings] == [True, True]
    assert [len(library.load_training_result(listing.id).held_out.labels) for listing in listings] == [569, 699]


def test_changing_bands_creates_new_version_and_preserves_previous(mixed_training_result):
    library = ModelLibrary()
    first_result = library.save_model(mixed_training_result, "Breast", ModelDescription(stain="Pap"))
    modified_model = first_result.model.with_active_method(first_result.held_out, "logistic", BandRule(0.2, 0.7))
    assert not modified_model.id
    second_model = library.save_model(
        type(first_result)(modified_model, first_result.held_out), " Breast ", modified_model.description
    ).model
    assert second_model.identity.title == "Breast (version 2)"
    assert second_model.method == "logistic"
    assert second_model.banding.low == 0.2
    assert library.load_model(first_result.model.id).banding == mixed_training_result.model.banding
    assert library.load_model(second_model.id).description.stain == "Pap"


def test_model_name_is_not_used_in_file_paths(mixed_training_result, home_directory):
    model = ModelLibrary().save_model(mixed_training_result, "../../<b>x</b>\\y", ModelDescription()).model
    assert {path.name for path in home_directory.parent.rglob("*") if path.is_file()} == {
        f"{model.id}.needlepoint",
        f"{model.id}.results",
    }
    assert ModelLibrary().load_model(model.id).identity.name == "../../<b>x</b>\\y"


@pytest.mark.skipif(sys.platform == "win32", reason="Windows uses access control lists, not permission bits")
def test_model_files_have_owner_only_permissions(mixed_training_result, home_directory):
    ModelLibrary().save_model(mixed_training_result, "Breast", ModelDescription())
    assert {path.stat().st_mode & 0o077 for path in (home_directory, *home_directory.rglob("*"))} == {0}


def test_exported_model_omits_held_out_cases(mixed_training_result, tmp_path):
    model = ModelLibrary().save_model(mixed_training_result, "Breast", ModelDescription()).model
    (tmp_path / "sent.needlepoint").write_bytes(ModelLibrary().export_model_bytes(model.id))
    other_library = ModelLibrary(tmp_path / "elsewhere")
    for _ in range(2):
        other_library.import_model(tmp_path / "sent.needlepoint")
    assert len(other_library.list_models().listings) == 3
    assert other_library.load_training_result(model.id).held_out is None
    assert other_library.load_model(model.id).metrics == model.metrics
    assert ModelLibrary().load_training_result(model.id).held_out.case_ids[0] == "ZQ00000"


def test_retired_model_loads_and_damaged_model_is_reported(mixed_training_result):
    library = ModelLibrary()
    model = library.save_model(mixed_training_result, "Breast", ModelDescription()).model
    library.set_retired(model.id)
    (library.directory / "broken.needlepoint").write_bytes(b"PK")
    overview = load_library_overview(library, LibraryOverview((), frozenset(), ()))
    assert [row[-1] for row in overview.build_table().rows] == ["Retired", "Example", "Example"]
    assert contains_message(
        overview.error_messages[0], StorageMessage.ZIP_ARCHIVE_DAMAGED, file_name="broken.needlepoint"
    )
    assert library.load_model(model.id).id == model.id


def test_blank_model_name_is_rejected(mixed_training_result):
    with raises_code(ModelMessage.MODEL_NAME_LENGTH_INVALID):
        ModelLibrary().save_model(mixed_training_result, "  ", ModelDescription())
