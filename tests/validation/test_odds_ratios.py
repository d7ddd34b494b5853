"""Tests of Table 1 and the odds ratios against pandas and statsmodels."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from scipy.optimize import brentq, minimize
from scipy.special import expit

import needlepoint
from needlepoint.concurrency.job_context import DEFAULT_JOB_CONTEXT
from needlepoint.messages.results import ResultMessage
from needlepoint.presentation.models.publication_tables import build_publication_tables
from needlepoint.validation.logistic_regression import FirthRegression, fit_unpenalised_logistic
from tests.message_checks import contains_message

pytestmark = pytest.mark.filterwarnings("ignore::needlepoint.DataWarning")


@pytest.fixture
def frame():
    """Return 400 cases with two numeric fields, one of them incomplete, a categorical field and an outcome."""
    rng = np.random.default_rng(1)
    frame = pd.DataFrame({"age": rng.normal(55, 12, 400).round(), "area": rng.normal(600, 200, 400).round(1)})
    frame["margin"] = rng.choice(["smooth", "lobular", "spiculated"], 400, p=[0.5, 0.3, 0.2])
    log_odds = 0.05 * (frame.age - 55) + 0.004 * (frame.area - 600) + 1.5 * (frame.margin == "spiculated") - 1
    frame.loc[rng.random(400) < 0.1, "area"] = np.nan
    return frame.assign(event=(rng.logistic(size=400) < log_odds).astype(int))


def train_logistic_model(frame, **options):
    return needlepoint.train(frame, "event", 1, methods="logistic", folds=2, **options)


@pytest.mark.parametrize("by_patient", [False, True])
def test_odds_ratios_match_statsmodels(frame, by_patient):
    frame["cluster"] = np.arange(400) // 2
    odds_ratios = train_logistic_model(frame, **{"patient" if by_patient else "ignore": "cluster"}).odds_ratios()
    assert odds_ratios["comparison"].tolist() == [
        "per 1",
        "per 100",
        "lobular against smooth",
        "spiculated against smooth",
    ]
    terms = {"age": "age", "area": "I(area / 100)", "margin": "C(margin, Treatment('smooth'))"}

    def compute_reference_ratios(*fields):
        complete_cases = frame.dropna(subset=list(fields))
        covariance_options = (
            {"cov_type": "cluster", "cov_kwds": {"groups": complete_cases.cluster, "use_correction": False}}
            if by_patient
            else {}
        )
        fit = smf.logit(f"event ~ {' + '.join(terms[field] for field in fields)}", complete_cases).fit(
            disp=False, **covariance_options
        )
        table = np.exp(pd.concat([fit.params, fit.conf_int()], axis=1))
        return np.vstack([table[table.index.str.startswith(terms[field])] for field in fields])

    for name, expected in (
        ("adjusted", compute_reference_ratios(*terms)),
        ("unadjusted", np.vstack([compute_reference_ratios(term_name) for term_name in terms])),
    ):
        np.testing.assert_allclose(odds_ratios[[name, f"{name}_low", f"{name}_high"]], expected, rtol=1e-5)
    assert set(odds_ratios["adjusted_cases"]) == {frame.area.count()}


def test_firth_estimate_equals_half_count_correction_under_separation():
    exposed = np.repeat([1.0, 0, 0], [12, 9, 30])
    is_diseased = np.repeat([True, True, False], [12, 9, 30])
    design = np.c_[exposed, np.ones(51)]
    assert fit_unpenalised_logistic(design, is_diseased) is None
    odds_ratio = np.exp(FirthRegression(design, is_diseased, DEFAULT_JOB_CONTEXT).weights[0])
    assert odds_ratio == pytest.approx(12.5 * 30.5 / (0.5 * 9.5), rel=1e-4)


def test_firth_interval_matches_brute_force_profile_likelihood():
    design = np.c_[np.random.default_rng(0).normal(size=(40, 2)), np.ones(40)]
    is_diseased = design[:, 0] > 0.2
    assert fit_unpenalised_logistic(design, is_diseased) is None

    def compute_penalized_loss(weights):
        information = (design.T * expit(design @ weights) * expit(-design @ weights)) @ design
        return (
            np.logaddexp(0, np.where(is_diseased, -1, 1) * (design @ weights)).sum()
            - np.linalg.slogdet(information)[1] / 2
        )

    optimum = minimize(compute_penalized_loss, np.zeros(3))

    def compute_deviance_excess(value):
        profile_optimum = minimize(
            lambda other_weights: compute_penalized_loss(np.r_[value, other_weights]),
            optimum.x[1:] * value / optimum.x[0],
            method="Nelder-Mead",
        )
        return 2 * (profile_optimum.fun - optimum.fun) - 3.841459

    estimate = FirthRegression(design, is_diseased, DEFAULT_JOB_CONTEXT).estimate_profile(0)
    expected = (
        optimum.x[0],
        brentq(compute_deviance_excess, 0.1, optimum.x[0]),
        brentq(compute_deviance_excess, optimum.x[0], 10 * optimum.x[0]),
    )
    assert (estimate.value, estimate.low, estimate.high) == pytest.approx(expected, rel=5e-3)


def test_separated_and_collinear_terms_are_flagged(frame):
    frame = frame.assign(months=frame.age * 12, event=np.where(frame.margin == "spiculated", 1, frame.event))
    model = train_logistic_model(frame, categorical="margin", numeric="months")
    odds_ratios = model.odds_ratios()
    spiculated = odds_ratios[odds_ratios["comparison"].str.startswith("spiculated")].iloc[0]
    assert spiculated["adjusted_firth"]
    assert 1 < spiculated["adjusted_low"] < spiculated["adjusted"] < spiculated["adjusted_high"] < np.inf
    assert np.isnan(odds_ratios.loc["months", "adjusted"])
    note = build_publication_tables(model.training_result.model, model.training_result.dataset)[1].note
    assert contains_message(note, ResultMessage.ODDS_RATIO_FIRTH_NOTE)
    assert contains_message(note, ResultMessage.ODDS_RATIO_UNDEFINED_NOTE)


def test_table_one_matches_pandas(frame):
    table = train_logistic_model(frame).table_one()
    disease_cases = frame[frame.event == 1]
    lower_quartile, median, upper_quartile = disease_cases.area.quantile([0.25, 0.5, 0.75])
    smooth_count = (disease_cases.margin == "smooth").sum()
    assert table["Event = 1"][["Cases", "area", "area: missing", "margin: smooth"]].tolist() == [
        str(len(disease_cases)),
        f"{median:.0f} ({lower_quartile:.0f}–{upper_quartile:.0f})",
        str(disease_cases.area.isna().sum()),
        f"{smooth_count} ({smooth_count / len(disease_cases):.1%})",
    ]


def test_separated_level_leaves_other_ratios_unpenalized(frame):
    frame.loc[frame.index[frame.event == 0][:8], "margin"] = "cystic"
    odds_ratios = train_logistic_model(frame).odds_ratios()
    assert odds_ratios[odds_ratios["adjusted_firth"]]["comparison"].tolist() == ["cystic against smooth"]
    fit = smf.logit("event ~ age + area + margin", frame[frame.margin != "cystic"].dropna()).fit(disp=False)
    expected = np.exp([fit.params["age"], *fit.conf_int().loc["age"]])
    np.testing.assert_allclose(
        odds_ratios.loc["age", ["adjusted", "adjusted_low", "adjusted_high"]].tolist(), expected, 1e-5
    )


def test_unbounded_odds_ratio_is_omitted(wdbc_file):
    sample = pd.read_csv(wdbc_file).groupby("diagnosis").apply(lambda class_rows: class_rows.sample(6, random_state=0))
    sample = sample[["worst radius", "mean texture", "worst concavity"]].reset_index(level=0)
    odds_ratios = needlepoint.train(sample, methods="logistic").odds_ratios()
    assert odds_ratios["unadjusted"].isna().tolist() == [False, False, True]
    assert contains_message(odds_ratios.attrs["note"], ResultMessage.ODDS_RATIO_UNDEFINED_NOTE)


def test_binary_field_is_labelled_yes_and_dropped_field_is_listed(frame):
    frame = frame.assign(smoker=np.arange(400) % 2).sort_values("event").assign(town=["Alba", "Brora"] * 200)
    model = train_logistic_model(frame.sample(frac=1, random_state=0))
    table = model.table_one()
    odds_ratios = model.odds_ratios()
    assert table.loc["smoker: yes", "All"] == "200 (50.0%)"
    assert odds_ratios.loc["smoker", "comparison"] == "yes against no"
    for note in (table.attrs["note"], odds_ratios.attrs["note"]):
        assert contains_message(note, ResultMessage.DROPPED_FIELDS_NOT_TABULATED, field_titles=["town"])
