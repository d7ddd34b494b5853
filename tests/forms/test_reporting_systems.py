"""Detection and parsing of cytology categories in each reporting system and its spelling variants."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from needlepoint.datasets.column_matching import match_columns
from needlepoint.forms.reporting_systems import (
    REPORTING_CATEGORIES,
    find_category_columns,
    get_category_error,
    get_category_meaning,
    infer_reporting_system,
    parse_category_columns,
    parse_category_labels,
)
from needlepoint.messages.forms import FormMessage
from needlepoint.messages.prediction import PredictionMessage
from needlepoint.prediction.batch import score_table
from needlepoint.validation.bands import Band
from tests.message_checks import contains_message

LABELS_BY_MEANING = {
    "inadequate": "C1|c 1|1|1.0|I|Category 1|Cat. I|C1 - Insufficient|Insufficient/Inadequate|Thy1|Thy 1c|"
    "Non-diagnostic|Bethesda I|Insufficient material|unsatisfactory for evaluation|Milan I: nondiagnostic|?inadequate",
    "benign": "C2|2|II|Benign|Thy2c|IVA|Milan IV-A|C2 fibroadenoma|Non-neoplastic|"
    "Benign (C2)|II - Benign follicular nodule",
    "uncertain": "C3|3|III|Atypical|AUS|Thy3a|Thy 3f|Thy3|Bethesda IV|IVB|SUMP|Follicular neoplasm|"
    "Suspicious for a follicular neoplasm|Uncertain malignant potential",
    "suspicious": "C4|Yokohama 4|Thy4|Bethesda V|Milan 5|Suspicious of malignancy|V - Suspicious for malignancy",
    "malignant": "C5|Yokohama 5|Thy5|VI|6|Malignant|5 Malignant|Category VI (malignant)|VI - PTC",
    "": "4|5|V|C6|C2/C3|C2 - Malignant|not benign|benign?|fibroadenoma|2 passes",
}


@pytest.mark.parametrize(
    ("label", "expected_meaning"),
    [(label, meaning) for meaning, joined_labels in LABELS_BY_MEANING.items() for label in joined_labels.split("|")],
)
def test_label_meaning_is_parsed_without_reporting_system(label, expected_meaning):
    (category,) = parse_category_labels([label])
    assert get_category_meaning(category) == expected_meaning
    assert bool(get_category_error(category)) == (expected_meaning in ("", "inadequate"))


@pytest.mark.parametrize(
    ("labels", "heading", "default_system", "expected"),
    [
        (["5"], "Yokohama category", "bethesda", "Yokohama 5"),
        (["5"], "Bethesda", "yokohama", "Bethesda V"),
        (["5"], "Cytology", "thy", "Thy5"),
        (["V", "IV", "VI"], "FNAC", "yokohama", "Bethesda V"),
        (["IV", "Thy1", "Thy5", "Thy3f"], "FNAC", "bethesda", "Bethesda IV"),
        (["Malignant"], "Cytology", "milan", "Milan VI"),
        (["C5"], "Cytology", "bethesda", "C5"),
    ],
)
def test_reporting_system_precedence_is_heading_then_column_then_form(labels, heading, default_system, expected):
    assert parse_category_labels(labels, heading, default_system)[0] == expected


def test_category_round_trips_through_key_and_title():
    for key, category in REPORTING_CATEGORIES.items():
        assert [parse_category_labels([text])[0] for text in (key, category.title)] == [key, key]


@given(st.text(max_size=12) | st.lists(st.sampled_from([*"125ivxcab -/?", "thy", "cat", "benign"])).map("".join))
def test_unrecognised_label_is_returned_unchanged(label):
    (category,) = parse_category_labels([label])
    assert category in REPORTING_CATEGORIES or category == label


@pytest.mark.parametrize(
    ("heading", "cells", "is_category_column"),
    [
        ("FNAC category", [1, 2], True),
        ("Cytology", ["benign", "malignant"], True),
        ("Specimen adequacy", ["adequate", "inadequate"], True),
        ("Cytologist's category", [1, 5], True),
        ("Yokohama (1-5)", [1, 5], True),
        ("Bethesda 3rd ed", [1, 5], True),
        ("Diagnostic category", [1, 5], True),
        ("Final report", ["C1", "C2"], True),
        ("Smear quality", ["good", "unsatisfactory"], True),
        ("Category", ["Routine", "Urgent"], False),
        ("Breast FNA", ["Left", "Right"], False),
        ("Ultrasound", ["Benign", "Suspicious"], False),
        ("Previous cytology", ["C1", "C2"], False),
        ("Clinical notes", ["renal insufficiency", "well"], False),
        ("Befund", ["C1", "C5"], True),
        ("FNA passes", [1, 2], False),
        ("Cytoplasm", ["scant", "abundant"], False),
        ("Cytologist", ["AB", "CD"], False),
        ("Stage", ["I", "II"], False),
        ("Histology", ["benign", "insufficient"], False),
    ],
)
def test_category_column_is_detected_by_heading_and_cells(build_csv_table, heading, cells, is_category_column):
    assert (
        bool(find_category_columns(build_csv_table({"area": [1.5, 2.5], heading: cells}).columns)) == is_category_column
    )


def test_reporting_system_is_inferred_from_column_and_anatomical_site(build_csv_table):
    column = build_csv_table({"area": [1.5, 2.5], "Cytology": ["II", "V"]}).columns[1]
    assert [infer_reporting_system([column], [name]) for name in ("thyroid 2026.xlsx", "cases.csv")] == ["bethesda", ""]
    assert infer_reporting_system([], ["radius_mean"]) == "yokohama"


def test_categories_block_or_annotate_batch_results(grades_model, build_csv_table):
    labels = ["1", "what?", "5", "", "2"]
    grades = {field.name: [1] * 5 for field in grades_model.form.fields}
    table = build_csv_table({**grades, "Cytology": labels, "Adequacy": [*["adequate"] * 4, "inadequate"]})
    batch = score_table(grades_model, table, match_columns(table, grades_model.form.fields))
    assert batch.scored_rows.bands.tolist() == [Band.NO_RESULT, Band.NO_RESULT, Band.LOW, Band.LOW, Band.NO_RESULT]
    assert contains_message(batch.notes[0], FormMessage.ASPIRATE_MARKED_INADEQUATE)
    assert contains_message(batch.notes[1], FormMessage.REPORTING_CATEGORY_UNRECOGNISED, category="what?")
    assert "“Cytology”" in batch.notes[1]
    assert contains_message(batch.notes[2], PredictionMessage.CATEGORY_CONTRADICTS_BAND)


@pytest.mark.parametrize(
    ("columns", "expected"),
    [
        ({"Rack": ["C2", "C1"], "Cytology": ["C5", "C4"]}, ["C5", "C4"]),
        ({"Adequate?": ["Yes", "No"]}, ["", "inadequate"]),
        ({"Inadequate": [1, 0]}, ["inadequate", ""]),
        ({"Adequacy": ["Satisfactory for evaluation", "Unsatisfactory"]}, ["", "inadequate"]),
        ({"Result": ["Inadequate", "Fibroadenoma", "Cyst", "IDC"]}, ["inadequate", "", "", ""]),
    ],
)
def test_most_reliable_column_sets_category_and_any_column_can_mark_inadequate(build_csv_table, columns, expected):
    table = build_csv_table({"area": np.arange(len(expected)) + 0.5, **columns})
    assert parse_category_columns(find_category_columns(table.columns), len(table)).tolist() == expected
