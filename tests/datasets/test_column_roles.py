"""Inference of column roles and label meanings, and the options that override them."""

import numpy as np
import pytest

from needlepoint.cli.model_commands import inspect
from needlepoint.cli.options import inspect_file
from needlepoint.datasets.column_roles import PREDICTOR_ROLES, ColumnRole, TableOverrides, infer_table_plan
from needlepoint.datasets.identifier_columns import find_remaining_identifier_columns
from needlepoint.datasets.outcome_labels import LabelMeaning, infer_label_meanings, infer_outcome_column
from needlepoint.datasets.plan_options import build_plan_from_options, format_plan_options
from needlepoint.datasets.table_review import review_table
from needlepoint.forms.form import Form
from needlepoint.messages.datasets import DatasetMessage
from tests.message_checks import contains_message, raises_code

ROW_INDICES = range(60)
IS_MALIGNANT = [row % 3 == 0 for row in ROW_INDICES]
UNORDERED_INTEGERS = [row * 7919 % 9973 + 20 for row in ROW_INDICES]
PERSON_NAMES = [
    f"{first_name} {last_name}"
    for first_name in ("Ann", "Bo", "Cy", "Di", "Ed", "Flo")
    for last_name in ["Aa", "Be", "Ci", "Do", "Eu", "Fa", "Go", "Hu", "Iv", "Jo"]
]


@pytest.mark.parametrize(
    ("name", "cells", "expected_role"),
    [
        ("Accession No.", [f"24-{row * 7:04}" for row in ROW_INDICES], ColumnRole.CASE_ID),
        ("Kenn", [f"Z{row * 7}" for row in ROW_INDICES], ColumnRole.CASE_ID),
        ("Kenn", [f"{row * 17:05}" for row in ROW_INDICES], ColumnRole.CASE_ID),
        ("PatientID", [row // 2 + 100 for row in ROW_INDICES], ColumnRole.PATIENT),
        ("Hosp No", [88_000 + row * 37 % 900 for row in ROW_INDICES], ColumnRole.CASE_ID),
        ("MRN", [row * 31 + 100 for row in ROW_INDICES], ColumnRole.CASE_ID),
        ("n", [row + 1 for row in ROW_INDICES], ColumnRole.IGNORE),
        ("Surname", [PERSON_NAMES[row % 4] for row in ROW_INDICES], ColumnRole.IGNORE),
        ("Kdo", PERSON_NAMES, ColumnRole.IGNORE),
        ("Kdo", PERSON_NAMES[:20] * 3, ColumnRole.IGNORE),
        ("Kdo", PERSON_NAMES[:12] * 5, ColumnRole.PATIENT),
        ("Kdo", [f"Nov{'abcdefghijkl'[row % 12]}" for row in ROW_INDICES], ColumnRole.PATIENT),
        ("ward", [f"Nov{'abcdefghijkl'[row // 5]}" for row in ROW_INDICES], ColumnRole.CATEGORY),
        *(
            (name, [f"Nov{'abcdefghijkl'[row // 5]}" for row in ROW_INDICES], ColumnRole.PATIENT)
            for name in ("Pacientka", "Pt")
        ),
        ("Donor", ["living", "deceased"] * 30, ColumnRole.CATEGORY),
        *(
            (name, UNORDERED_INTEGERS, ColumnRole.CASE_ID)
            for name in ("Cyto No", "IP No", "Hosp. No.", "Slide #", "UR", "Auftrag")
        ),
        *(
            (name, UNORDERED_INTEGERS, ColumnRole.NUMBER)
            for name in ("age in days", "No. of cells", "platelet count", "Area (px)")
        ),
        ("UR", [20 + row * 7 % 40 for row in ROW_INDICES], ColumnRole.NUMBER),
        ("Yokohama", ["benign", "atypical", "malignant", "benign"] * 15, ColumnRole.CYTOLOGY),
        ("previous biopsy", ["benign", "none"] * 30, ColumnRole.CATEGORY),
        ("Phone", [7700900 + row * 13 for row in ROW_INDICES], ColumnRole.IGNORE),
        ("Befundtext", [f"cells seen in {name} today" for name in PERSON_NAMES], ColumnRole.IGNORE),
        ("taken", [f"{row % 28 + 1}.03.2024" for row in ROW_INDICES], ColumnRole.IGNORE),
        ("Date taken", [45300 + row % 9 for row in ROW_INDICES], ColumnRole.IGNORE),
        ("taken", [45300 + row * 3 for row in ROW_INDICES], ColumnRole.CASE_ID),
        ("follow-up months", [row % 17 for row in ROW_INDICES], ColumnRole.IGNORE),
        ("sex", ["M", "F"] * 30, ColumnRole.CATEGORY),
        ("stage", ["1", "2", "3a", "4"] * 15, ColumnRole.CATEGORY),
        ("cytology code", ["C1", "C2", "C3", "C4", "C5"] * 12, ColumnRole.CYTOLOGY),
        ("mitotic index", [row % 23 for row in ROW_INDICES], ColumnRole.NUMBER),
        ("PT", [10 + row % 7 for row in ROW_INDICES], ColumnRole.NUMBER),
        ("platelets", [150_000 + row * 3000 for row in ROW_INDICES], ColumnRole.NUMBER),
        ("birth weight", [2500 + row * 31 for row in ROW_INDICES], ColumnRole.NUMBER),
        ("code", [int(is_malignant) * 2 + 2 for is_malignant in IS_MALIGNANT], ColumnRole.IGNORE),
        (
            "treated",
            [
                "surgery" if is_malignant else "" if row == 1 else "none"
                for row, is_malignant in enumerate(IS_MALIGNANT)
            ],
            ColumnRole.IGNORE,
        ),
        (
            "type",
            [["ductal", "cyst", "adenoma", "lobular", "cyst", "cyst"][row % 6] for row in ROW_INDICES],
            ColumnRole.IGNORE,
        ),
        (
            "grade",
            [row % 2 + 1 if is_malignant else "" for row, is_malignant in enumerate(IS_MALIGNANT)],
            ColumnRole.IGNORE,
        ),
        (
            "strong sign",
            [int(is_malignant != (row < 4)) for row, is_malignant in enumerate(IS_MALIGNANT)],
            ColumnRole.IGNORE,
        ),
        (
            "fair sign",
            [int(is_malignant != (row % 4 == 0)) for row, is_malignant in enumerate(IS_MALIGNANT)],
            ColumnRole.NUMBER,
        ),
        (
            "strong grade",
            [row % 2 + 2 * is_malignant for row, is_malignant in enumerate(IS_MALIGNANT)],
            ColumnRole.NUMBER,
        ),
        ("Aspirated", ["Dr Lee", "Mr Owen"] * 30, ColumnRole.IGNORE),
        ("form_complete", [0, 2] * 30, ColumnRole.IGNORE),
        ("Mastectomy", ["yes", "no"] * 30, ColumnRole.IGNORE),
        ("Previous surgery", ["yes", "no"] * 30, ColumnRole.CATEGORY),
        ("cTNM", [f"T{row % 4}N{row % 3}M{row % 5 // 4}" for row in ROW_INDICES], ColumnRole.IGNORE),
        ("cTNM", [f"T{row % 4}N{row % 7 % 3}M0" for row in ROW_INDICES], ColumnRole.CATEGORY),
        ("extent", ["<2", "2-5", ">5", "2-5"] * 15, ColumnRole.CATEGORY),
        ("count", ["1", "2", "5-9", ">10"] * 15, ColumnRole.CATEGORY),
        (
            "strong size",
            [row / 10 + 9 * is_malignant for row, is_malignant in enumerate(IS_MALIGNANT)],
            ColumnRole.NUMBER,
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
@pytest.mark.parametrize("column_order_step", [1, -1])
def test_column_role_is_inferred_in_either_column_order(
    build_csv_table, sample_columns, name, cells, expected_role, column_order_step
):
    columns = list(sample_columns.items())
    columns.insert(1, (name, cells))
    plan = infer_table_plan(build_csv_table(dict(columns[::column_order_step])))
    assert plan.roles[::column_order_step] == (ColumnRole.NUMBER, expected_role, ColumnRole.NUMBER, ColumnRole.OUTCOME)


def test_score_that_determines_outcome_is_excluded(build_csv_table):
    score, noise = np.random.default_rng(0).normal(size=(2, 300)).round(3)
    plan = infer_table_plan(build_csv_table({"score": score, "other": noise + 3 * score, "class": score > 0.5}))
    assert plan.roles[:2] == (ColumnRole.IGNORE, ColumnRole.NUMBER)


def test_conflicting_diagnosis_columns_require_outcome_selection(build_csv_table, sample_columns):
    table = build_csv_table({"second": [*sample_columns["diagnosis"][1:], "B"], **sample_columns})
    blocking_finding = review_table(table, infer_table_plan(table)).findings[0]
    assert blocking_finding.code == "outcome_needed"
    assert contains_message(
        blocking_finding.message, DatasetMessage.OUTCOME_COLUMN_AMBIGUOUS, columns=["second", "diagnosis"]
    )
    assert infer_table_plan(table, TableOverrides({3: ColumnRole.OUTCOME})).find_columns(*PREDICTOR_ROLES) == [1, 2]
    assert infer_outcome_column(build_csv_table({"second": sample_columns["diagnosis"], **sample_columns}).columns) == 3


def test_patient_column_is_detected_by_content_in_training_and_new_files(build_csv_table, sample_columns):
    table = build_csv_table({"Kdo": [f"Nov{'abcdefghijkl'[row % 12]}" for row in ROW_INDICES], **sample_columns})
    dataset = review_table(table, infer_table_plan(table)).dataset
    assert dataset.patient_groups.tolist() == [row % 12 for row in ROW_INDICES]
    assert dataset.case_ids is None
    assert find_remaining_identifier_columns(table, (), dataset.labels).patient.name == "Kdo"
    assert find_remaining_identifier_columns(table).patient is None
    table_with_mrn = build_csv_table({"id": UNORDERED_INTEGERS, "MRN": UNORDERED_INTEGERS, **sample_columns})
    assert find_remaining_identifier_columns(table_with_mrn).patient.name == "MRN"


@pytest.mark.parametrize(
    "label_pair",
    ["M/B", "Malignant/benign", "malignant/not malignant", "cancer/no cancer", "carcinoma/negative for malignancy",
     "bösartig/gutartig", "maligne/bénin", "恶性/良性", "ckd/notckd", "DIE/LIVE", "malignant tumour/benign tumour"],
)  # fmt: skip
def test_unambiguous_label_meanings_are_inferred(label_pair):
    disease_label, healthy_label = label_pair.split("/")
    assert infer_label_meanings([healthy_label, disease_label]) == {
        disease_label: LabelMeaning.DISEASE,
        healthy_label: LabelMeaning.HEALTHY,
    }


@pytest.mark.parametrize(
    "labels",
    ["0/1", "M/F", "A/B", "yes/no", "IDC/fibrocystic disease", "SCC/Warthin tumour", "carcinoma in situ/pre-malignant",
     "not benign/probably benign", "?malignant/benign?", "alive with metastasis/malignancy excluded"],
)  # fmt: skip
def test_ambiguous_label_meanings_are_not_inferred(labels):
    assert infer_label_meanings(labels.split("/")) == {}


@pytest.mark.parametrize("label_pair", [("malignant", "benign"), ("IDC", "cyst"), (1, 0)])
@pytest.mark.parametrize("column_order_step", [1, -1])
@pytest.mark.parametrize(("histology_name", "clinical_name"), [("HPE", "Clinical diagnosis"), ("Biopsy", "Imaging dx")])
def test_histology_takes_precedence_over_clinical_diagnosis_as_outcome(
    build_csv_table, sample_columns, histology_name, clinical_name, column_order_step, label_pair
):
    del sample_columns["diagnosis"]
    differs_from_histology = np.arange(60) < 9
    is_clinically_malignant = np.array(IS_MALIGNANT) ^ differs_from_histology
    columns = {
        histology_name: np.where(IS_MALIGNANT, *label_pair),
        **sample_columns,
        clinical_name: np.where(is_clinically_malignant, *label_pair),
    }
    plan = infer_table_plan(build_csv_table(dict(list(columns.items())[::column_order_step])))
    assert plan.roles[::column_order_step] == (
        ColumnRole.OUTCOME,
        ColumnRole.NUMBER,
        ColumnRole.NUMBER,
        ColumnRole.IGNORE,
    )
    assert plan.subgroups == ((3,) if column_order_step == 1 else (0,))


def test_outcome_column_is_inferred_only_when_unambiguous(build_csv_table, sample_columns):
    labels = sample_columns.pop("diagnosis")
    assert (
        infer_outcome_column(
            build_csv_table({"a": labels, **sample_columns, "b": ["M", "F"] * 30}, header=False).columns
        )
        == 0
    )
    table_with_comments = build_csv_table(
        {"Cancer": np.array(IS_MALIGNANT, int), **sample_columns, "Comments": ["benign"] + [""] * 59}
    )
    assert infer_outcome_column(table_with_comments.columns) == 0
    for name, cells in {"sex": [0, 1] * 30, "Histology": ["yes", "no"] * 30, "CLASS": list(range(10)) * 6}.items():
        assert infer_outcome_column(build_csv_table({**sample_columns, name: cells}).columns) is None


def test_overrides_persist_and_other_roles_are_reinferred_from_outcome(build_csv_table, sample_columns):
    table = build_csv_table(
        {"id": range(60), "ref": range(60), "copy": IS_MALIGNANT, "smoker": ["yes", "no"] * 30, **sample_columns}
    )
    overrides = TableOverrides().replace_role(1, ColumnRole.CASE_ID).replace_role(4, ColumnRole.IGNORE)
    plan = infer_table_plan(table, overrides)
    assert plan.find_columns(ColumnRole.CASE_ID) == [1]
    assert plan.roles[2] == ColumnRole.IGNORE
    assert infer_table_plan(table, overrides.replace_role(2, ColumnRole.CATEGORY)).roles[2] == ColumnRole.CATEGORY
    plan = infer_table_plan(table, overrides.replace_role(3, ColumnRole.OUTCOME))
    assert plan.find_columns(ColumnRole.OUTCOME) == [3]
    assert plan.meanings == {}
    assert (plan.roles[2], plan.roles[4], plan.roles[6]) == (ColumnRole.CATEGORY, ColumnRole.IGNORE, ColumnRole.IGNORE)


HISTOLOGY_LABELS = [
    ["IDC", "DCIS"][row % 2] if is_malignant else ["cyst", "adenoma", "borderline"][row % 5 % 3]
    for row, is_malignant in enumerate(IS_MALIGNANT)
]


@pytest.mark.parametrize(
    "options",
    [
        {"positive": ["IDC", "dcis"], "drop_label": ["borderline"]},
        {"healthy": ["cyst", "adenoma"], "drop_label": ["borderline"], "drop_row": [2], "separate_rows": True},
        {
            "healthy": ["cyst"],
            "same_label": [("DCIS", "IDC")],
            "label": [("area_mean", "Area")],
            "unit": [("2", "µm²")],
        },
        {"subgroup": ["site"], "categorical": ["site"], "ignore": ["1"], "system": "thy"},
    ],
)
def test_formatted_plan_options_reproduce_dataset(build_csv_table, sample_columns, options, tmp_path):
    table = build_csv_table({**sample_columns, "diagnosis": HISTOLOGY_LABELS, "site": [1, 2, 3, 4] * 15})
    plan = build_plan_from_options(table, **options)
    parsed_options = inspect.make_context(
        "inspect", [str(tmp_path / "cases.csv"), *format_plan_options(table, plan)]
    ).params
    parsed_options.pop("as_json")
    expected_dataset = review_table(table, plan).dataset
    reproduced_dataset = inspect_file(**parsed_options)[2].dataset
    assert reproduced_dataset.form == expected_dataset.form
    assert reproduced_dataset.row_numbers.tolist() == expected_dataset.row_numbers.tolist()
    assert list(reproduced_dataset.subgroups) == list(expected_dataset.subgroups)


def test_label_grouping_is_stored_in_form_and_reused(build_csv_table, sample_columns):
    table = build_csv_table({**sample_columns, "diagnosis": HISTOLOGY_LABELS})
    dataset = review_table(
        table, build_plan_from_options(table, positive=["IDC", "DCIS"], drop_label=["borderline"])
    ).dataset
    assert dataset.form.classes == ("benign", "malignant")
    assert dataset.labels.tolist() == [
        int(is_malignant)
        for is_malignant, name in zip(IS_MALIGNANT, HISTOLOGY_LABELS, strict=True)
        if name != "borderline"
    ]
    later_table = build_csv_table(
        {**sample_columns, "diagnosis": [name.replace("DCIS", "ILC") for name in HISTOLOGY_LABELS]}
    )
    blocking_finding = review_table(later_table, infer_table_plan(later_table, forms=[dataset.form])).findings[0]
    label_count_text = DatasetMessage.LABEL_CASE_COUNT.render(label="ILC", case_count=10)
    assert blocking_finding.message == DatasetMessage.LABEL_MEANINGS_REQUIRED.render(
        column="diagnosis", label_counts=[label_count_text]
    )
    numeric_label_form = Form((), "diagnosis", ("benign", "malignant"), 0, class_by_diagnosis={"1": 0, "2": 1})
    assert (
        infer_table_plan(
            build_csv_table({**sample_columns, "diagnosis": [1, 2] * 30}), forms=[numeric_label_form]
        ).meanings
        == {}
    )


def test_label_grouping_rejects_malignant_label_as_implied_benign(build_csv_table, sample_columns):
    table = build_csv_table(
        {**sample_columns, "diagnosis": [name.replace("borderline", "Carcinoma") for name in HISTOLOGY_LABELS]}
    )
    with raises_code(DatasetMessage.OPTION_IMPLIED_MEANING_CONFLICT, labels=["Carcinoma"], meaning="benign"):
        build_plan_from_options(table, positive=["IDC", "DCIS"])
    incomplete_plan = build_plan_from_options(table, positive=["IDC", "DCIS"], healthy=["cyst"])
    assert review_table(table, incomplete_plan).dataset is None


def test_plan_options_set_roles_and_label_meanings(build_csv_table, sample_columns):
    table = build_csv_table({**sample_columns, "copy": np.array(IS_MALIGNANT, int), "site": [1, 2, 3, 4] * 15})
    plan = build_plan_from_options(table, ignore=["1"], numeric=["COPY"], subgroup=["site"])
    assert plan.roles == (
        ColumnRole.IGNORE,
        ColumnRole.NUMBER,
        ColumnRole.OUTCOME,
        ColumnRole.NUMBER,
        ColumnRole.IGNORE,
    )
    assert plan.subgroups == (4,)
    subgroup_and_predictor_review = review_table(
        table, build_plan_from_options(table, subgroup=["site"], categorical=["site"])
    )
    assert "site" in subgroup_and_predictor_review.features
    assert "site" in subgroup_and_predictor_review.dataset.subgroups
    assert review_table(table, build_plan_from_options(table, positive=["b"])).positive == "B"
    assert review_table(table, build_plan_from_options(table, healthy=["m"])).positive == "B"
    assert build_plan_from_options(table, outcome="site").build_classes()[1] is None
    assert build_plan_from_options(table, outcome="site", healthy=["2.0"]).build_classes()[1] == 1
    with raises_code(DatasetMessage.OPTION_LABEL_NOT_FOUND, label="X"):
        build_plan_from_options(table, positive=["X"])
    with raises_code(DatasetMessage.OPTION_COLUMN_ROLE_CONFLICT, column="site"):
        build_plan_from_options(table, ignore=["site"], categorical=["5"])
