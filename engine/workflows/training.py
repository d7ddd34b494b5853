"""The training workflow: cross-validate and fit the pipeline on a dataset, and build a model."""

import datetime
import platform
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from importlib import import_module
from pathlib import Path

import numpy as np
from msgspec import structs

from needlepoint.array_types import FloatArray
from needlepoint.concurrency.job_context import DEFAULT_JOB_CONTEXT, JobContext, ProgressEvent
from needlepoint.datasets.column_conversion import drop_uninformative_categories
from needlepoint.datasets.dataset import Dataset
from needlepoint.findings import Finding
from needlepoint.forms.value_parsing import ParsedValues
from needlepoint.methods.field_selection import validate_field_constraints
from needlepoint.methods.fit_summary_builder import build_fit_summary, get_field_importance
from needlepoint.methods.pipeline import PipelineFit, build_method, fit_methods, select_encoded_columns
from needlepoint.methods.settings import CONSENSUS, Settings
from needlepoint.models.field_profiles import build_cluster_profiles
from needlepoint.models.fingerprint import compute_case_hashes, compute_fingerprint
from needlepoint.models.model import MAX_MODEL_NAME_LENGTH, Model, ModelIdentity, Provenance, TrainingResult
from needlepoint.models.training_reference import ScoringModel, fit_training_reference
from needlepoint.prediction.scoring import score_entries
from needlepoint.validation.aggregates import compute_metrics_by_method, compute_repeat_metrics
from needlepoint.validation.bands import RiskPredictions
from needlepoint.validation.held_out import build_held_out_predictions
from needlepoint.validation.nested_cross_validation import CrossValidationResult, cross_validate


@dataclass(frozen=True)
class TrainingFit:
    """The input checks, imputer and methods fitted on one fold's training cases, or on all cases."""

    scorer: ScoringModel
    methods: PipelineFit

    @property
    def importance(self) -> FloatArray | None:
        """The MARS importance of each field, or None if MARS was not fitted."""
        return get_field_importance(self.methods)

    def predict_risks(self, entries: ParsedValues, job_context: JobContext) -> dict[str, RiskPredictions]:
        """Return each method's risks for `entries`, computed exactly as for a new patient."""
        return score_entries(self.scorer, entries, job_context=job_context)[0]


def fit_scorer(
    settings: Settings,
    dataset: Dataset,
    seed: tuple[int, ...],
    job_context: JobContext = DEFAULT_JOB_CONTEXT,
    report_progress: Callable[[float], None] = lambda share: None,
) -> TrainingFit:
    """Fit the input checks, the imputer and the methods on `dataset`.

    The methods are fitted on imputed values, as at prediction time, so that missingness is not itself a predictor.
    """
    dataset = drop_uninformative_categories(dataset)
    screening = select_encoded_columns(dataset, settings, job_context)
    reference, imputed_values = fit_training_reference(dataset, np.unique(screening[0].fields), job_context)
    fit = fit_methods(replace(dataset, values=imputed_values), screening, settings, seed, job_context, report_progress)
    return TrainingFit(ScoringModel(**structs.asdict(reference), fitted_methods=fit.fitted_methods), fit)


def load_methods(settings: Settings | None = None, job_context: JobContext = DEFAULT_JOB_CONTEXT) -> None:
    """Import the modules and libraries of the methods in `settings`."""
    settings = settings or Settings()
    for spec in settings.method_specs:
        job_context.raise_if_cancelled()
        build_method(spec, settings)


def cross_validate_pipeline(
    dataset: Dataset, settings: Settings, job_context: JobContext = DEFAULT_JOB_CONTEXT
) -> CrossValidationResult[TrainingFit]:
    """Cross-validate the whole pipeline, then fit it on all of `dataset`."""
    validate_field_constraints(dataset, settings)
    load_methods(settings, job_context)  # Import first, so that the thread limit applies to their libraries.
    return cross_validate(dataset, settings, partial(fit_scorer, settings), job_context)


def _collect_library_versions(has_tree_baselines: bool) -> dict[str, str]:
    """Return the version of Python and of each library used. Only the tree baselines use scikit-learn."""
    module_by_library = {"Needlepoint": "needlepoint", "NumPy": "numpy", "SciPy": "scipy"}
    module_by_library |= {"scikit-learn": "sklearn"} if has_tree_baselines else {}
    versions = {name: import_module(module_name).__version__ for name, module_name in module_by_library.items()}
    return versions | {"Python": platform.python_version()}


def train_model(
    dataset: Dataset,
    settings: Settings,
    job_context: JobContext = DEFAULT_JOB_CONTEXT,
    findings: Sequence[Finding] = (),
    options: Sequence[str] = (),
    is_example: bool = False,
) -> TrainingResult:
    """Cross-validate every method, fit on all of `dataset`, and return the model with its held-out predictions.

    The warning codes in `findings` and the command-line `options` are stored in the model's provenance for its report.
    """
    cross_validation = cross_validate_pipeline(dataset, settings, job_context)
    job_context.emit_event(ProgressEvent(1.0, "Summing up"))
    scorer = cross_validation.final_fit.scorer
    tree_keys = {spec.key for spec in settings.method_specs if spec.is_tree_baseline}
    hashed_fields = scorer.used_field_indices if settings.restricts_fields else range(len(scorer.form.fields))
    row_hashes = compute_case_hashes(dataset, scorer.form, hashed_fields)
    first_repeat_risks = {key: repeats[0] for key, repeats in cross_validation.risks.items()}
    held_out = build_held_out_predictions(dataset, cross_validation.fold_indices[0], first_repeat_risks, row_hashes)
    fitted = structs.replace(
        scorer.fitted_methods,
        methods=tuple(method for method in scorer.fitted_methods.methods if method.key not in tree_keys),
    )
    memberships = fitted.compute_memberships(scorer.impute_missing(dataset.values))
    model = Model(
        **structs.asdict(structs.replace(scorer, fitted_methods=fitted)),
        identity=ModelIdentity(
            Path(dataset.source).stem[:MAX_MODEL_NAME_LENGTH], datetime.date.today().isoformat(), is_example=is_example
        ),
        provenance=Provenance(
            file=dataset.source,
            class_counts=tuple(np.bincount(dataset.labels).tolist()),
            patient_count=None if held_out.patients is None else int(held_out.patients.max()) + 1,
            dropped_row_count=dataset.excluded_row_count,
            missing_cells=int(np.isnan(dataset.values).sum()),
            fold_count=int(cross_validation.fold_indices.max()) + 1,
            settings=settings,
            versions=_collect_library_versions(bool(tree_keys)),
            fingerprint=compute_fingerprint(held_out.row_hashes),
            findings=tuple(dict.fromkeys(finding.code for finding in findings if finding.level == "warning")),
            options=tuple(options),
        ),
        methods=tuple(fitted.predict(dataset.values[:1])),
        method=CONSENSUS,
        banding=None,
        clusters=()
        if memberships is None
        else build_cluster_profiles(dataset, scorer.profiles, memberships.argmax(axis=1)),
        fit_summary=build_fit_summary(cross_validation.final_fit.methods, cross_validation.fold_importance),
        metrics=compute_metrics_by_method(held_out, job_context),
        repeats={
            key: compute_repeat_metrics(repeats, dataset.labels)
            for key, repeats in cross_validation.risks.items()
            if settings.repeats > 1
        },
        subgroups=(),
    )
    return TrainingResult(model.with_active_method(held_out, CONSENSUS), held_out, dataset)
