"""Construction of a `FitSummary`, which describes a fit in terms of fields and their raw units."""

import numpy as np

from needlepoint.array_types import FloatArray
from needlepoint.methods.catalogue import METHOD_NAMES
from needlepoint.methods.encoding import ColumnEncoding
from needlepoint.methods.fit_summary import FitSummary, MarsCondition, MarsRule
from needlepoint.methods.pipeline import PipelineFit
from needlepoint.methods.predictors import Hinge, MarsPredictor, evaluate_terms
from needlepoint.methods.probabilities import convert_scores_to_logits


def get_field_importance(fit: PipelineFit) -> FloatArray | None:
    """Return the MARS importance of each field, shape (n_fields,), or None if MARS did not run.

    The importance is positive for the fields that MARS selected.
    """
    for result in fit.results.values():
        if result.importance is not None:
            return fit.task.aggregate_by_field(result.importance)
    return None


def build_fit_summary(fit: PipelineFit, fold_importance: list[FloatArray]) -> FitSummary:
    """Summarise the final `fit`. `fold_importance` holds one array (n_fields,) for each outer fold."""
    importance = get_field_importance(fit)
    results = fit.results.values()
    member_weights = zip(fit.fitted_methods.members, fit.fitted_methods.consensus.weights, strict=True)
    return FitSummary(
        rules=_extract_mars_rules(fit),
        importance=() if importance is None else tuple(importance.tolist()),
        selection_frequency=tuple((np.array(fold_importance) > 0).mean(axis=0).tolist()) if fold_importance else (),
        hyperparameters=(
            *(hyperparameter for result in results for hyperparameter in result.hyperparameters),
            *((f"Consensus weight: {METHOD_NAMES[key]}", f"{weight:.2f}") for key, weight in member_weights),
        ),
        topologies=tuple(topology for result in results for topology in result.compute_topologies()),
    )


def _extract_mars_rules(fit: PipelineFit) -> tuple[MarsRule, ...]:
    """Return one rule for each term of the MARS predictor, or an empty tuple if there is none."""
    for method in fit.fitted_methods.methods:
        mars_predictor = method.predictor
        if isinstance(mars_predictor, MarsPredictor):
            term_maxima = evaluate_terms(mars_predictor.terms, fit.task.encoded).max(axis=0)
            logits = convert_scores_to_logits(
                mars_predictor.output.weights * term_maxima[:, None] * method.calibration.weights[0]
            )
            # Each class's logit minus the mean of the others. With two classes this is the log odds.
            class_count = len(logits)
            effects = (logits - logits.mean(axis=0)) * class_count / (class_count - 1)
            return tuple(
                MarsRule(
                    tuple(_convert_hinge_to_condition(hinge, fit.fitted_methods.encoding) for hinge in term),
                    tuple(effect.tolist()),
                )
                for term, effect in zip(
                    mars_predictor.terms, effects[list(fit.fitted_methods.class_order)].T, strict=True
                )
            )
    return ()


def _convert_hinge_to_condition(hinge: Hinge, encoding: ColumnEncoding) -> MarsCondition:
    """Express `hinge` as a condition on a field, with its knot in raw units to three significant digits."""
    field_index = int(encoding.fields[hinge.column])
    level_index = int(encoding.levels[hinge.column])
    if level_index >= 0:
        return MarsCondition(field_index, "is", float(level_index))
    knot = float(f"{encoding.decode_value(hinge.column, hinge.knot):.3g}")
    if hinge.side > 0:
        return MarsCondition(field_index, "above", knot)
    if hinge.side < 0:
        return MarsCondition(field_index, "below", knot)
    return MarsCondition(field_index, "linear", knot)
