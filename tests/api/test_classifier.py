"""The pipeline as a scikit-learn estimator."""

import re

import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import needlepoint
from needlepoint import NeedlepointClassifier
from needlepoint.messages.interfaces import ApiMessage


@parametrize_with_checks([NeedlepointClassifier(agents=4, iterations=1)])
def test_scikit_learn_contract(estimator, check):
    check(estimator)


def test_predict_proba_matches_trained_model_with_categories_and_missing_values(mixed_file):
    frame = pd.read_csv(mixed_file, keep_default_na=False, na_values=[""])[["size", "density", "margin", "diagnosis"]]
    frame["diagnosis"] = np.where(frame["diagnosis"] == "normal", "benign", "malignant")
    X = frame.drop(columns="diagnosis")
    settings = {"methods": ("mars", "boosting")}
    with pytest.warns(needlepoint.DataWarning):
        expected = needlepoint.train(frame, folds=2, **settings).predict(X)["probability"].dropna()
    classifier = NeedlepointClassifier(**settings).fit(X, frame["diagnosis"])
    assert len(expected) > 140
    np.testing.assert_allclose(classifier.predict_proba(X)[expected.index, 1], expected, atol=1e-8)
    unknown_level_probabilities, missing_level_probabilities = (
        classifier.predict_proba(X.head(3).assign(margin=value)) for value in ("jagged", np.nan)
    )
    np.testing.assert_array_equal(unknown_level_probabilities, missing_level_probabilities)


def test_grid_search_tunes_classifier_in_pipeline(wdbc_dataset):
    pipeline = make_pipeline(StandardScaler(), NeedlepointClassifier(methods=["logistic"]))
    search = GridSearchCV(pipeline, {"needlepointclassifier__max_fields": [1, 4]}, cv=3, scoring="roc_auc")
    search.fit(wdbc_dataset.values, wdbc_dataset.labels)
    assert search.best_score_ > 0.98
    assert search.best_estimator_[-1].support_.sum() == 4


def test_object_dtype_numbers_are_accepted_and_dates_rejected():
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(60, 2)), columns=["size", "depth"])
    y = X["size"] + X["depth"] > 0
    X.iloc[::7, 0] = np.nan
    object_frame = X.astype(object).where(X.notna(), pd.NA)
    expected = NeedlepointClassifier("logistic").fit(X, y).predict_proba(X)
    for features in (object_frame, object_frame.to_numpy()):
        np.testing.assert_allclose(NeedlepointClassifier("logistic").fit(features, y).predict_proba(features), expected)
    date_index = pd.date_range("2020-01-01", periods=60)
    for dates in (date_index, date_index.date, date_index.to_period("D")):
        with pytest.raises(ValueError, match=re.escape(ApiMessage.CLASSIFIER_DATE_COLUMN.render(column="taken"))):
            NeedlepointClassifier("logistic").fit(X.assign(taken=dates), y)
