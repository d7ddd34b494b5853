"""Summarises every model in the library."""

from dataclasses import dataclass

from needlepoint.concurrency.job_context import DEFAULT_JOB_CONTEXT, JobContext
from needlepoint.errors import InputError
from needlepoint.models.external_validations import read_validations
from needlepoint.models.library import ModelLibrary
from needlepoint.models.model import Model
from needlepoint.models.model_file import read_model_file
from needlepoint.presentation.models.model_statements import describe_failed_validation, is_unvalidated_import
from needlepoint.presentation.models.report_tables import ReportTable
from needlepoint.presentation.models.terminology import format_percent
from needlepoint.presentation.models.verdict import evaluate_fitness_for_use


@dataclass(frozen=True)
class LibraryOverview:
    """The models that could be loaded, and an error message for each file that could not."""

    models: tuple[Model, ...]
    retired_ids: frozenset[str]
    error_messages: tuple[str, ...]

    def build_table(self) -> ReportTable:
        """Return a table with one row per model."""
        header = ("Model", "Saved", "Trained on", "Cases", "Fit to help", "AUC", "Missed", "Inconclusive", "Status")
        return ReportTable("Models", "", header, [self._build_row(model) for model in self.models])

    def _build_row(self, model: Model) -> tuple[str, ...]:
        metrics = model.metrics[model.method]
        band_counts = model.banding.band_counts if model.banding else None
        miss_rate, inconclusive_rate = (band_counts.missed, band_counts.undecided) if band_counts else (None, None)
        return (
            model.identity.title,
            model.identity.created,
            model.provenance.file,
            f"{model.provenance.case_count:,}",
            evaluate_fitness_for_use(model).use_summary,
            f"{metrics.auc.value:.3f}" if metrics.auc else "–",
            f"{miss_rate.hits:,} of {miss_rate.total:,}" if miss_rate else "–",
            format_percent(inconclusive_rate.value) if inconclusive_rate else "–",
            self._describe_status(model),
        )

    def _describe_status(self, model: Model) -> str:
        if model.id in self.retired_ids:
            return "Retired"
        if model.identity.is_example:
            return "Example"
        if describe_failed_validation(model):
            return "Failed validation"
        if is_unvalidated_import(model):
            return "Not checked here"
        return "Validated" if model.last_conclusive_validation else "Available"


def load_library_overview(
    library: ModelLibrary, previous_overview: LibraryOverview, job_context: JobContext = DEFAULT_JOB_CONTEXT
) -> LibraryOverview:
    """Load every model in `library`. Saved models are immutable, so those in `previous_overview` are reused."""
    model_index = library.list_models()
    cached_models = {model.id: model for model in previous_overview.models}
    models = []
    error_messages = list(model_index.error_messages)
    for listing in model_index.listings:
        job_context.raise_if_cancelled()
        try:
            models.append(library.attach_validations(cached_models.get(listing.id) or read_model_file(listing.path)))
            read_validations(library.directory, listing.id)
        except InputError as error:
            error_messages.append(str(error))
    return LibraryOverview(
        tuple(models),
        frozenset(listing.id for listing in model_index.listings if listing.is_retired),
        tuple(error_messages),
    )
