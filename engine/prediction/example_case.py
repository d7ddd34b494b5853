"""The example case for first-time users."""

from needlepoint.datasets.column_matching import match_columns
from needlepoint.errors import InputError
from needlepoint.forms.value_parsing import format_cell_for_entry
from needlepoint.messages.prediction import PredictionMessage
from needlepoint.models.library import ModelLibrary
from needlepoint.models.model import Model
from needlepoint.table_io.reader import read_table

EXAMPLE_FILE_STEM = "wisconsin-diagnostic"
EXAMPLE_ROW_INDEX = 36  # A malignant case whose risk is high but not extreme, so that its explanation is informative.


def load_example_case(library: ModelLibrary) -> tuple[Model, list[str]]:
    """Return the example model and the field texts of one case. Raise `InputError` if the model is retired."""
    for listing in library.list_models().listings:
        if listing.identity.is_example and listing.path.stem == EXAMPLE_FILE_STEM and not listing.is_retired:
            model = library.load_model(listing.id)
            table = read_table(listing.path.with_suffix(".csv"))
            columns = zip(model.form.fields, match_columns(table, model.form.fields), strict=True)
            return model, [format_cell_for_entry(field, column, EXAMPLE_ROW_INDEX) for field, column in columns]
    raise InputError(PredictionMessage.EXAMPLE_MODEL_RETIRED)
