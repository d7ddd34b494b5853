"""Tests of imputation, scaling, category encoding and screening."""

import numpy as np
import pytest

from needlepoint.methods.preprocessing import MAX_ENCODED_COLUMNS, fit_encoding

LABELS = np.arange(200) % 2


def fit_uniform_encoding(values, categorical=False):
    """Fit an encoding whose columns are all numeric or all categorical. Return it and the screened-out count."""
    return fit_encoding(values, np.full(values.shape[1], categorical), LABELS)


@pytest.fixture
def blood_pressures():
    return np.random.default_rng(0).normal(120, 15, (200, 1))


def test_missing_number_is_imputed_with_median(blood_pressures):
    blood_pressures[:30] = np.nan
    encoding, _ = fit_uniform_encoding(blood_pressures)
    missing, median = encoding.encode(np.array([[np.nan], [np.nanmedian(blood_pressures)]]))
    assert missing == pytest.approx(median)


def test_outlier_does_not_compress_other_values(blood_pressures):
    blood_pressures[0] = 16_020
    assert fit_uniform_encoding(blood_pressures)[0].encode(blood_pressures)[1:].std() > 0.7


@pytest.mark.parametrize("scale_factor", [1e-200, 1e-3, 1e200])
def test_encoding_is_scale_invariant(blood_pressures, scale_factor):
    encoding, _ = fit_uniform_encoding(blood_pressures * scale_factor)
    encoded = encoding.encode(blood_pressures * scale_factor)
    np.testing.assert_allclose(encoded, fit_uniform_encoding(blood_pressures)[0].encode(blood_pressures), atol=1e-9)
    assert encoding.decode_value(0, encoded[7, 0]) == pytest.approx(
        blood_pressures[7, 0] * scale_factor, rel=1e-9, abs=0
    )


def test_missing_category_encodes_as_mean_and_rare_level_has_no_column():
    values = np.arange(200.0)[:, None] % 3
    values[0] = 3
    encoding, _ = fit_uniform_encoding(values, categorical=True)
    assert sorted(encoding.levels) == [0, 1, 2]
    np.testing.assert_allclose(
        encoding.encode(np.array([[np.nan]]))[0], encoding.encode(values).mean(axis=0), atol=1e-6
    )


def test_screening_keeps_informative_column():
    values = np.random.default_rng(0).normal(size=(200, 1000))
    values[:, 777] += LABELS
    encoding, screened_count = fit_uniform_encoding(values)
    assert encoding.fields[0] == 777
    assert len(encoding.fields) == MAX_ENCODED_COLUMNS
    assert screened_count == 1000 - MAX_ENCODED_COLUMNS
