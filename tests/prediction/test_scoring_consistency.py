"""Tests that a row gets the same prediction in a fold, a single case, a batch, a validation and a case report."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec import structs

from needlepoint.datasets.column_matching import match_columns
from needlepoint.datasets.column_roles import ColumnRole, TableOverrides, infer_table_plan
from needlepoint.datasets.table_review import review_table
from needlepoint.forms.value_parsing import parse_field_columns
from needlepoint.messages.forms import FormMessage
from needlepoint.methods.settings import Settings
from needlepoint.models.library import ModelLibrary
from needlepoint.prediction.batch import score_table
from needlepoint.prediction.single_case import predict_case
from needlepoint.presentation.register.case_report import build_case_reports
from needlepoint.register.importing.case_table import build_batch_case_table
from needlepoint.register.importing.importer import import_rows
from needlepoint.register.importing.row_conversion import ImportTarget, build_import_rows
from needlepoint.register.register import Register
from needlepoint.table_io.number_parsing import parse_columns
from needlepoint.table_io.table import TEXT_DTYPE, Table
from needlepoint.validation.bands import Band
from needlepoint.workflows.evaluation import evaluate_on_table
from needlepoint.workflows.training import fit_scorer, train_model
from tests.message_checks import contains_message

COLUMN_NAMES = ["case id", "size", "density", "area", "margin", "diagnosis"]
FAST_SETTINGS = Settings(folds=3, agents=4, iterations=2)


def build_table_from_rows(rows):
    return Table(
        "cases.csv", parse_columns(COLUMN_NAMES, [np.array(cells, TEXT_DTYPE) for cells in zip(*rows, strict=True)])
    )


def score_matched_table(model, table):
    return score_table(model, table, match_columns(table, model.form.fields))


@pytest.fixture(scope="module")
def dirty_training():
    """Return `(table, dataset, training_result)` for a table that needs cleaning.

    It has empty cells, a missing-value code, a word for "not measured", one unparsable cell and rare levels.
    """
    rng = np.random.default_rng(3)
    rows = []
    for row in range(150):
        is_diseased = row % 3 == 0
        numbers = [f"{rng.normal(mean + 2.5 * is_diseased, 1):.2f}" for mean in (10, 50, 30)]
        margin = f"lobed{row}x" if row % 14 == 1 else ["smooth", "spiculated"][is_diseased ^ (rng.random() < 0.2)]
        if row % 7 == 2:
            numbers[0] = ""
        if row % 9 == 4:
            numbers[1] = "-999"
        elif row == 30:
            numbers[1] = "5..1"
        if row % 11 == 5:
            numbers[2] = "declined"
        rows.append([f"FN{row:04}", *numbers, "" if row % 13 == 6 else margin, ["benign", "malignant"][is_diseased]])
    table = build_table_from_rows(rows)
    dataset = review_table(table, infer_table_plan(table)).dataset
    return table, dataset, train_model(dataset, FAST_SETTINGS)


def build_number_strategy(mean):
    """Return a strategy for cell texts: mostly numbers near `mean`, otherwise missing, invalid or extreme."""
    irregular_texts = st.sampled_from(["", "?", "-999", "Declined", "4..2", "0", "900"])
    return st.one_of(*[st.integers(-30, 50).map(lambda tenths: f"{mean + tenths / 10:.1f}")] * 3, irregular_texts)


MARGIN_STRATEGY = st.sampled_from(["smooth", " Spiculated", "", "lobed1x", "never seen", "(other)"])
ROWS_STRATEGY = st.lists(
    st.tuples(build_number_strategy(10), build_number_strategy(50), build_number_strategy(30), MARGIN_STRATEGY),
    min_size=1,
    max_size=5,
)


@settings(max_examples=25)
@given(ROWS_STRATEGY)
def test_all_scoring_paths_give_same_prediction(dirty_training, tmp_path_factory, cells):
    training_result = dirty_training[2]
    data_directory = tmp_path_factory.mktemp("home")
    register = Register(ModelLibrary(data_directory), data_directory)
    model = register.library.save_model(training_result, "Untidy", training_result.model.description).model
    cells = [("10", "50", "30", "smooth"), *cells]
    table = build_table_from_rows([[f"N{row}-x", *row_cells, "benign"] for row, row_cells in enumerate(cells)])
    batch = score_matched_table(model, table)
    bands = batch.scored_rows.bands
    risks = batch.scored_rows.risks

    for row, field_texts in enumerate(cells):
        single_prediction = predict_case(model, field_texts)
        assert single_prediction.band == bands[row]
        if single_prediction.result:
            assert single_prediction.result.probability == risks.probability[row]
            assert single_prediction.result.max_probability == risks.max_probability[row]

    validation = evaluate_on_table(model, table)
    assert validation.band_counts.healthy == tuple(np.bincount(bands, minlength=4))
    assert sum(validation.metrics["consensus"].confusion[0]) == len(cells)

    rows = build_import_rows(build_batch_case_table(batch), ImportTarget(register.load_catalog()), "AB")
    import_rows(register, rows)
    reports = build_case_reports(register, [revision.uid for revision in rows.revisions])
    for revision, report, band in zip(rows.revisions, reports, bands.tolist(), strict=True):
        if report.stored_prediction:
            assert report.stored_prediction.band == report.prediction.band == band
        else:  # The register stores neither an invalid value nor a prediction that was made from one.
            assert rows.details[revision.uid].has_invalid_cells


def test_held_out_predictions_match_model_trained_without_fold(dirty_training):
    table, dataset, training_result = dirty_training
    test_mask = training_result.held_out.folds == 1
    scorer = fit_scorer(FAST_SETTINGS, dataset.select_cases(~test_mask), (FAST_SETTINGS.seed, 1, 2)).scorer
    model = structs.replace(training_result.model, **structs.asdict(scorer))
    scored_rows = score_matched_table(
        model, Table("fold.csv", tuple(column.take_rows(test_mask) for column in table.columns))
    ).scored_rows
    held_out_risks = training_result.held_out.risks["consensus"].select_cases(np.flatnonzero(test_mask))
    assert held_out_risks.assign_bands(model.cutoffs).tolist() == scored_rows.bands.tolist()
    has_result = scored_rows.bands != Band.NO_RESULT
    assert (held_out_risks.min_probability < held_out_risks.max_probability).any()
    for name in ("probability", "min_probability", "max_probability"):
        expected = getattr(scored_rows.risks, name)[has_result]
        assert getattr(held_out_risks, name)[has_result] == pytest.approx(expected, abs=1e-8)


def test_held_out_export_keeps_probabilities_of_no_result_row(dirty_training):
    model = dirty_training[2].model
    held_out = dirty_training[2].held_out
    exported = dict(zip(*held_out.build_export_table(model.method, model.banding), strict=True))
    assert exported["band"][30] == "no result"
    assert all(np.isfinite(exported[method]).all() for method in model.methods)
    assert sum(model.banding.band_counts.disease) + sum(model.banding.band_counts.healthy) == 150


def test_form_stores_cleaning_rules_and_training_file_is_detected(dirty_training):
    table, dataset, training_result = dirty_training
    _, density, area, margin = training_result.model.form.fields
    assert (density.missing_codes, area.missing_words, margin.has_pooled_levels) == ((-999,), ("declined",), True)
    np.testing.assert_array_equal(parse_field_columns(dataset.form, table.columns[1:5]).values, dataset.values)
    assert "training_data" in [finding.code for finding in evaluate_on_table(training_result.model, table).findings]


def test_unknown_level_is_scored_as_other_with_worst_case_upper_bound(dirty_training):
    model = dirty_training[2].model
    unknown_result, other_result, worst_result = (
        predict_case(model, ["11", "51", "31", level]).result for level in ("spiculatd", "(other)", "spiculated")
    )
    assert (unknown_result.probability, unknown_result.max_probability) == (
        other_result.probability,
        other_result.max_probability,
    )
    assert unknown_result.max_probability >= worst_result.probability
    assert contains_message(
        unknown_result.cautions[0], FormMessage.FIELD_LEVEL_POOLED, text="spiculatd", replacement="(other)"
    )


def test_missing_value_does_not_imply_low_band(read_table_content):
    rng = np.random.default_rng(0)
    lines = [
        f"{rng.normal(10):.2f},{rng.choice(['pos', 'neg']) if row % 2 and row % 5 else ''},{'BM'[row % 2]}"
        for row in range(200)
    ]
    table = read_table_content("\n".join(["size,receptor,diagnosis", *lines]))
    plan = infer_table_plan(table, TableOverrides({1: ColumnRole.CATEGORY}))
    model = train_model(review_table(table, plan).dataset, FAST_SETTINGS).model
    assert np.mean(score_matched_table(model, table).scored_rows.bands == Band.LOW) == 0
