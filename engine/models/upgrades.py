"""In-place upgrades of decoded model files and per-case results. The n-th upgrade converts format n to n + 1.

Dictionary keys here are the stored names, which can differ from the attribute names.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from needlepoint.forms.reporting_systems import infer_reporting_system
from needlepoint.validation.bands import compute_reported_probability

ArrayLoader = Callable[[int], np.ndarray]


def upgrade_band_counts_from_v1(band_counts: dict[str, Any]) -> None:
    """Add the no-result counts and per-class miss rates to format 1 `band_counts`.

    Format 1 gave every validation case a result, and pooled the disease classes.
    """
    band_counts.update(disease=[*band_counts["disease"], 0], healthy=[*band_counts["healthy"], 0], missed_by_class={})


def _upgrade_model_from_v1(content: dict[str, Any], _: ArrayLoader) -> None:
    """Upgrade a format 1 model, which had no separate form and no whole-case checks."""
    model = content["model"]
    form = model["form"] = {name: model.pop(name) for name in ("fields", "outcome", "classes", "healthy", "recipe")}
    form["system"] = infer_reporting_system(
        (), [model["provenance"]["file"], *(field["name"] for field in form["fields"])]
    )
    model["whole_case"] = None
    for container in (model["banding"], *model["subgroups"]):
        if container and container["tally"]:
            upgrade_band_counts_from_v1(container["tally"])


def _upgrade_results_from_v1(content: dict[str, Any], load_array: ArrayLoader) -> None:
    """Upgrade format 1 results, which stored only probabilities and assigned bands from them alone."""
    content["risks"] = {}
    for method, array_index in dict(content.pop("probabilities")).items():
        probabilities = load_array(array_index)
        reported_probability = compute_reported_probability(
            content["healthy"], probabilities, probabilities.argmax(axis=1)
        )
        probability_arrays = dict.fromkeys(("probability", "lowest", "highest"), reported_probability)
        flag_arrays = dict.fromkeys(("stopped", "atypical"), np.zeros(len(reported_probability), bool))
        content["risks"][method] = {"probabilities": probabilities, **probability_arrays, **flag_arrays}


MODEL_UPGRADES = (_upgrade_model_from_v1,)
RESULTS_UPGRADES = (_upgrade_results_from_v1,)
