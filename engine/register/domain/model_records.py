"""The register's record of a model, and the conversion of that model's predictions to stored records."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

import msgspec
import numpy as np
from msgspec import Struct

from needlepoint.forms.value_parsing import InputWarning
from needlepoint.messages.register import RegisterMessage
from needlepoint.models.model import Model
from needlepoint.prediction.single_case import Prediction, predict_case
from needlepoint.register.domain.organs import ORGAN_BY_REPORTING_SYSTEM
from needlepoint.register.domain.records import ModelId, PredictionRecord
from needlepoint.validation.bands import Band, Banding
from needlepoint.validation.metrics import predict_class_index

PROBABILITY_TOLERANCE = 1e-7  # Floating-point summation order can differ between processors.


class ModelRecord(Struct, frozen=True):
    """What the register needs to list and print a model's predictions without the model's file."""

    id: ModelId = msgspec.field(name="id")
    title: str = msgspec.field(name="title")
    banding: Banding | None = msgspec.field(name="banding")
    outcome_id: str = msgspec.field(name="outcome")  # The outcome whose classes the model predicts, in its order.
    # The id of each of model.form.fields. Empty if the model's file was missing when its cases were migrated.
    field_ids: tuple[str, ...] = msgspec.field(name="fields")
    is_example: bool = msgspec.field(name="example", default=False)
    # Empty if the model applies to any organ. Also empty for a migrated model, whose predictions hold for every organ.
    organ: str = msgspec.field(name="organ", default="")

    def get_field_texts(self, values: Mapping[str, str]) -> list[str]:
        """Return `values`, which are by field id, in the order of the model's fields."""
        return [values.get(field_id, "") for field_id in self.field_ids]


def get_model_organ(model: Model) -> str:
    """Return the organ that `model` was trained on, or an empty string if nothing in it says."""
    return model.form.organ or ORGAN_BY_REPORTING_SYSTEM.get(model.form.reporting_system, "")


def has_model_inputs(model: Model, model_record: ModelRecord, values: Mapping[str, str]) -> bool:
    """Return whether `values` fill at least half of the fields that `model` uses, which scoring requires."""
    used_indices = model.used_field_indices
    return 2 * sum(bool(values.get(model_record.field_ids[index])) for index in used_indices) >= len(used_indices)


def select_model_inputs(model: Model, model_record: ModelRecord, field_texts: Sequence[str]) -> dict[str, str]:
    """Return the texts of the fields that `model` uses by field id, given one text for each of its fields."""
    return {model_record.field_ids[index]: field_texts[index] for index in model.used_field_indices}


def collect_warning_fields(input_warnings: Sequence[InputWarning]) -> tuple[int, ...]:
    """Return the distinct indices of the fields that `input_warnings` refer to, in order of appearance."""
    return tuple(
        dict.fromkeys(field_index for input_warning in input_warnings for field_index in input_warning.field_indices)
    )


def withhold_for_rejected_fields(
    prediction: Prediction, model_record: ModelRecord, rejected_field_ids: Collection[str]
) -> Prediction:
    """Return `prediction` without a result if its model uses an empty field that is among `rejected_field_ids`."""
    model = prediction.model
    rejections = tuple(
        InputWarning(
            (index,), RegisterMessage.REJECTED_VALUE_REQUIRED.render(field_title=model.form.fields[index].title)
        )
        for index in model.used_field_indices
        if model_record.field_ids[index] in rejected_field_ids and not prediction.field_texts[index].strip()
    )
    if not rejections:
        return prediction
    other_warnings = () if prediction.result else prediction.input_warnings
    return replace(prediction, band=Band.NO_RESULT, input_warnings=(*rejections, *other_warnings), result=None)


def score_values(
    model: Model,
    model_record: ModelRecord,
    values: Mapping[str, str],
    category: str,
    confirmed_fields: Collection[int] = (),
    rejected_field_ids: Collection[str] = (),
) -> PredictionRecord:
    """Score `values`, which are by field id, and return the record to store. It has no probability if it is blocked."""
    prediction = predict_case(model, model_record.get_field_texts(values), confirmed_fields, category)
    prediction = withhold_for_rejected_fields(prediction, model_record, rejected_field_ids)
    inputs = select_model_inputs(model, model_record, prediction.field_texts)
    notes = " ".join(input_warning.message for input_warning in prediction.input_warnings)
    result = prediction.result
    if result is None:
        return PredictionRecord(model.id, prediction.band, inputs, category, notes=notes)
    return PredictionRecord(
        model.id,
        prediction.band,
        inputs,
        category,
        probability=result.probability,
        predicted_class=int(predict_class_index(np.array([result.class_probabilities]))[0]),
        probabilities=result.class_probabilities,
        probability_range=(result.min_probability, result.max_probability),
        confirmed_fields=collect_warning_fields(prediction.input_warnings),
        notes=notes,
    )


def replay_prediction(
    model: Model, model_record: ModelRecord, record: PredictionRecord, rejected_field_ids: Collection[str] = ()
) -> Prediction | None:
    """Score the stored inputs of `record` again, for their explanation. Return None if the output differs."""
    if not model_record.field_ids:
        return None
    field_texts = model_record.get_field_texts(record.inputs)
    prediction = predict_case(model, field_texts, record.confirmed_fields, record.category)
    prediction = withhold_for_rejected_fields(prediction, model_record, rejected_field_ids)
    difference = abs((prediction.result.probability if prediction.result else 0) - (record.probability or 0))
    return prediction if prediction.band == record.band and difference <= PROBABILITY_TOLERANCE else None
