"""Nucleus measurements, compared with analytic geometry, SciPy, scikit-image and pandas."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import ellipe
from skimage.measure import points_in_poly, regionprops

from needlepoint.nuclei.case_summary import summarise_case
from needlepoint.nuclei.illumination import WORKING_SCALE
from needlepoint.nuclei.morphometry import measure_outlines
from needlepoint.nuclei.outline_geometry import (
    build_enclosing_outline,
    build_label_image,
    compute_areas,
    compute_centroids,
    contains_points,
    smooth_polygons,
    split_outline,
)
from needlepoint.nuclei.protocol import MEASUREMENTS, build_photo_recipe
from needlepoint.table_io.column_names import find_wisconsin_field

ANGLES = np.linspace(0, 2 * np.pi, 400, endpoint=False)
CENTRE = 30 + 30j
UNIFORM_TRANSMITTANCE = np.full((200, 200), 0.1)
SHAPE_MEASUREMENTS = (
    "smoothness",
    "compactness",
    "concavity",
    "concave points",
    "symmetry",
    "fractal dimension",
    "aspect ratio",
)


def measure_polygon(polygon, transmittance=UNIFORM_TRANSMITTANCE):
    """Return the measurements of the complex `polygon` over the `transmittance` image, keyed by name."""
    return dict(zip(MEASUREMENTS, measure_outlines(smooth_polygons([polygon]), transmittance)[0], strict=True))


def build_lobed_polygon(radius, amplitude, lobe_count=3):
    """Return a complex polygon around the origin whose radius varies by the fraction `amplitude`."""
    return radius * (1 + amplitude * np.cos(lobe_count * ANGLES)) * np.exp(1j * ANGLES)


@given(st.floats(2.5, 12), st.floats(1, 2), st.floats(0, 3.2), st.sampled_from([1, -1]))
def test_ellipse_measurements_match_analytic_values(semi_minor_axis, aspect_ratio, rotation, direction):
    semi_major_axis = semi_minor_axis * aspect_ratio
    measurements = measure_polygon(
        CENTRE
        + (semi_major_axis * np.cos(ANGLES) + 1j * semi_minor_axis * np.sin(ANGLES))[::direction]
        * np.exp(1j * rotation)
    )
    assert measurements["area"] == pytest.approx(np.pi * semi_major_axis * semi_minor_axis, rel=0.005)
    assert measurements["perimeter"] == pytest.approx(4 * semi_major_axis * ellipe(1 - aspect_ratio**-2), rel=0.005)
    assert measurements["aspect ratio"] == pytest.approx(aspect_ratio, rel=0.01)
    assert measurements["symmetry"] < 0.005
    assert (measurements["texture"], measurements["optical density"]) == pytest.approx((0, 1), abs=1e-6)


def test_circle_has_lower_shape_measurements_than_lobed_outline():
    circle_measurements = measure_polygon(CENTRE + build_lobed_polygon(6, 0))
    lobed_measurements = measure_polygon(CENTRE + build_lobed_polygon(6, 0.25) + 2 * np.cos(ANGLES - 0.5))
    assert (circle_measurements["radius"], circle_measurements["compactness"]) == pytest.approx((6, 0), abs=0.005)
    assert all(lobed_measurements[name] > circle_measurements[name] for name in SHAPE_MEASUREMENTS)


def test_measurements_match_scikit_image():
    polygon = CENTRE + build_lobed_polygon(9, 0.12).real * 1.4 + 1j * build_lobed_polygon(9, 0.12).imag
    outlines = smooth_polygons([polygon])
    transmittance = np.random.default_rng(0).uniform(0.2, 0.6, UNIFORM_TRANSMITTANCE.shape)
    (region,) = regionprops(build_label_image(outlines, (1200, 1200), 0.05), spacing=0.05)
    measurements = measure_polygon(polygon, transmittance)
    interior_values = transmittance[build_label_image(outlines, UNIFORM_TRANSMITTANCE.shape, WORKING_SCALE) > 0]
    assert measurements["area"] == pytest.approx(region.area, rel=0.002)
    assert measurements["aspect ratio"] == pytest.approx(region.axis_major_length / region.axis_minor_length, rel=0.002)
    assert compute_centroids(outlines)[0] == pytest.approx(complex(*region.centroid[::-1]) + 0.025 + 0.025j, abs=0.01)
    assert measurements["texture"] == pytest.approx(255 * interior_values.std(), rel=0.08)
    assert measurements["optical density"] == pytest.approx(-np.log10(interior_values).mean(), rel=0.04)
    sample_points = np.random.default_rng(1).uniform(10, 50, (500, 2))
    expected_mask = points_in_poly(sample_points, np.column_stack([polygon.real, polygon.imag]))
    assert (contains_points(polygon, sample_points @ [1, 1j]) == expected_mask).all()


def test_measurements_are_insensitive_to_pixel_quantization():
    polygon = CENTRE + build_lobed_polygon(6, 0.15) + build_lobed_polygon(1, 1, 2) / 2
    expected = measure_polygon(polygon)
    quantized_measurements = measure_polygon(np.round(polygon[::10] * 10) / 10)
    assert quantized_measurements == pytest.approx(expected, rel=0.1, abs=1e-6)


def test_draw_split_and_merge_preserve_area():
    polygon = CENTRE + build_lobed_polygon(6, 0)
    assert compute_areas(build_enclosing_outline([polygon])) == pytest.approx(36 * np.pi, rel=0.01)
    halves = split_outline(smooth_polygons([polygon])[0], CENTRE - 7j, CENTRE + 4j)
    assert compute_areas(halves) == pytest.approx([18 * np.pi] * 2, rel=0.01)
    assert compute_areas(build_enclosing_outline(list(halves), close_gaps=True)) == pytest.approx(36 * np.pi, rel=0.02)
    assert build_enclosing_outline([polygon, polygon + 20], close_gaps=True) is None
    assert split_outline(smooth_polygons([polygon])[0], CENTRE + 9, CENTRE + 9 + 5j) is None


def test_case_summary_matches_pandas():
    values = np.random.default_rng(0).lognormal(size=(37, len(MEASUREMENTS)))
    recipe = build_photo_recipe("Papanicolaou")
    frame = pd.DataFrame(values, columns=MEASUREMENTS)
    expected_by_statistic = {
        "mean": frame.mean(),
        "SE": frame.sem(),
        "90th percentile": frame.quantile(0.9),
        "worst": frame.apply(lambda column: column.nlargest(3).mean()),
    }
    expected_values = [
        expected_by_statistic[statistic][name] for name in MEASUREMENTS for statistic in recipe.statistics
    ]
    assert list(map(float, summarise_case(values, recipe))) == pytest.approx(expected_values, rel=5e-4)
    assert not any(summarise_case(values[:9], recipe))
    assert not any(
        wisconsin_field.statistic for name in recipe.field_names if (wisconsin_field := find_wisconsin_field(name))
    )
