"""The training pipeline as a scikit-learn estimator."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags, check_consistent_length
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data
from threadpoolctl import threadpool_limits

from needlepoint.array_types import FloatArray
from needlepoint.datasets.column_conversion import build_categorical_field
from needlepoint.datasets.dataset import Dataset
from needlepoint.forms.form import Field, Form
from needlepoint.forms.value_parsing import ParsedValues, parse_field_columns
from needlepoint.messages.interfaces import ApiMessage
from needlepoint.methods.settings import CONSENSUS, Settings
from needlepoint.prediction.scoring import score_entries
from needlepoint.table_io.data_frames import convert_frame_to_table
from needlepoint.table_io.table import Column
from needlepoint.validation.metrics import predict_class_index
from needlepoint.workflows.training import fit_scorer

_DEFAULT_SETTINGS = Settings()
# Results of `pandas.api.types.infer_dtype`.
DATE_INFERRED_TYPES = ("datetime64", "datetime", "date", "timedelta64", "timedelta", "time", "period")
NUMERIC_INFERRED_TYPES = ("integer", "floating", "mixed-integer-float", "integer-na", "decimal", "empty")


def _normalize_missing_values(X: Any) -> Any:
    """Return `X` with pandas' missing-value markers as NaN, and numeric object columns as floats.

    Raise `ValueError` if a column contains dates or times.
    """
    if isinstance(X, np.ndarray) and X.dtype.kind == "O":
        return np.where(pd.isna(X), np.nan, X)
    if not isinstance(X, pd.DataFrame):
        return X
    X = X.copy(deep=False)
    for column_index, (name, series) in enumerate(list(X.items())):
        inferred_type = pd.api.types.infer_dtype(series)
        if series.dtype.kind in "mM" or inferred_type in DATE_INFERRED_TYPES:
            raise ValueError(ApiMessage.CLASSIFIER_DATE_COLUMN.render(column=name))
        if series.dtype == object and inferred_type in NUMERIC_INFERRED_TYPES:
            X.isetitem(column_index, series.where(series.notna(), np.nan).astype(float))
    return X


def _extract_columns(X: Any, column_indices: Sequence[int]) -> dict[int, Column]:
    """Convert the DataFrame columns at `column_indices` to `Column` objects, keyed by index."""
    if not column_indices:
        return {}
    if not hasattr(X, "iloc") or X.shape[1] <= max(column_indices):
        raise ValueError("This model was fitted on a frame with categories, so X must be a frame with those columns.")
    return dict(zip(column_indices, convert_frame_to_table(X.iloc[:, list(column_indices)]).columns, strict=True))


def _encode_categories(X: Any, columns: dict[int, Column], fields: dict[int, Field]) -> Any:
    """Return `X` with each category replaced by the index of its level. A level unseen in training becomes NaN."""
    X = X.copy(deep=False) if columns else X
    for column_index, column in columns.items():
        X.isetitem(
            column_index, parse_field_columns(Form((fields[column_index],), "", (), None), [column]).values[:, 0]
        )
    return X


class NeedlepointClassifier(ClassifierMixin, BaseEstimator):
    """The consensus model, fitted as in each fold of `needlepoint.train`: imputed, scaled, tuned and calibrated.

    `X` may contain NaN and, in a DataFrame, text or categorical columns. Every column is a predictor, and every row
    gets a probability. Detection of ids and leakage, input warnings and risk bands are only in `needlepoint.train`.
    The parameters are its settings of the same names.

    >>> from sklearn.model_selection import cross_val_score
    >>> X, y = cases.drop(columns=["case id", "diagnosis"]), cases["diagnosis"]
    >>> bool(cross_val_score(needlepoint.NeedlepointClassifier(), X, y, cv=3, scoring="roc_auc").mean() > 0.99)
    True
    """

    def __init__(
        self,
        methods: Sequence[str] = _DEFAULT_SETTINGS.methods,
        max_fields: int = _DEFAULT_SETTINGS.max_fields,
        aoa: str = _DEFAULT_SETTINGS.aoa,
        agents: int = _DEFAULT_SETTINGS.agents,
        iterations: int = _DEFAULT_SETTINGS.iterations,
        feature_search: bool = _DEFAULT_SETTINGS.feature_search,
        mars_degree: int = _DEFAULT_SETTINGS.mars_degree,
        random_state: int | None = _DEFAULT_SETTINGS.seed,
    ) -> None:
        self.methods = methods
        self.max_fields = max_fields
        self.aoa = aoa
        self.agents = agents
        self.iterations = iterations
        self.feature_search = feature_search
        self.mars_degree = mars_degree
        self.random_state = random_state

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def _build_settings(self) -> Settings:
        parameters = self.get_params()
        methods = parameters.pop("methods")
        seed = parameters.pop("random_state")
        return Settings(
            methods=(methods,) if isinstance(methods, str) else tuple(methods), seed=seed or 0, **parameters
        )

    def fit(self, X: Any, y: Any, groups: Any = None) -> Self:
        """Fit the pipeline. Rows with equal `groups` belong to one patient, and share an inner fold."""
        X = _normalize_missing_values(X)
        settings = self._build_settings()
        dtype_kinds = [dtype.kind for dtype in X.dtypes] if hasattr(X, "columns") else []
        columns = _extract_columns(
            X, [column_index for column_index, dtype_kind in enumerate(dtype_kinds) if dtype_kind == "O"]
        )
        if groups is not None:
            check_consistent_length(X, groups)
        patient_indices = None if groups is None else np.unique(np.asarray(groups), return_inverse=True)[1]
        self._categorical_fields = {
            column_index: build_categorical_field(column, patient_indices) for column_index, column in columns.items()
        }
        X = _encode_categories(X, columns, self._categorical_fields)
        X, y = validate_data(self, X, y, dtype=np.float64, ensure_all_finite="allow-nan", ensure_min_samples=2)
        check_classification_targets(y)
        self.classes_, labels = np.unique(y, return_inverse=True)
        if len(self.classes_) < 2 or (patient_indices is not None and not patient_indices.any()):
            raise ValueError("Nothing can be learned from one class or one group.")
        fields = tuple(
            self._categorical_fields.get(column_index) or Field(f"x{column_index}")
            for column_index in range(X.shape[1])
        )
        form = Form(fields, "y", tuple(map(str, self.classes_)), 0 if len(self.classes_) == 2 else None)
        dataset = Dataset("X", form, X, labels, np.arange(1, len(y) + 1), patient_groups=patient_indices)
        with threadpool_limits(1):
            self.scorer_ = fit_scorer(settings, dataset, (settings.seed,)).scorer
        self.support_ = np.isin(np.arange(X.shape[1]), self.scorer_.used_field_indices)
        return self

    def predict_proba(self, X: Any) -> FloatArray:
        """Return the class probabilities, with shape (rows, classes) in the order of `classes_`."""
        check_is_fitted(self)
        X = _normalize_missing_values(X)
        X = _encode_categories(X, _extract_columns(X, list(self._categorical_fields)), self._categorical_fields)
        X = validate_data(self, X, dtype=np.float64, ensure_all_finite="allow-nan", reset=False)
        risks_by_method, _ = score_entries(self.scorer_, ParsedValues(X), [CONSENSUS])
        probabilities = risks_by_method[CONSENSUS].probabilities
        return probabilities / probabilities.sum(axis=1, keepdims=True)

    def predict(self, X: Any) -> Any:
        """Return the most probable class of each row."""
        class_indices = predict_class_index(self.predict_proba(X))
        return self.classes_[class_indices]
