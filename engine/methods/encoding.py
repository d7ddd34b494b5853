"""The transformation from raw field values to the encoded columns that the methods use."""

import msgspec
import numpy as np
from msgspec import Struct

from needlepoint.array_types import FloatArray, IntArray

MAX_ENCODED_MAGNITUDE = 8.0  # Encoded values are clipped to plus or minus this.


class ColumnEncoding(Struct, frozen=True):
    """The parameters of each encoded column, which is a transformed number or the indicator of one level.

    A column is `(arcsinh((x - centre) / spread) - offset) / scale`. Every attribute has shape (n_columns,).
    """

    fields: np.ndarray = msgspec.field(name="fields")  # Index of the source field.
    levels: np.ndarray = msgspec.field(name="levels")  # Index of the indicated level; -1 for a numeric column.
    centres: np.ndarray = msgspec.field(name="centres")  # Also the value that is imputed for a missing cell.
    spreads: np.ndarray = msgspec.field(name="spreads")
    offsets: np.ndarray = msgspec.field(name="offsets")
    scales: np.ndarray = msgspec.field(name="scales")

    def encode(self, values: FloatArray) -> FloatArray:
        """Transform `values` (n_cases, n_fields) to encoded columns (n_cases, n_columns)."""
        raw_columns = np.asarray(values, dtype=np.float64)[:, self.fields]
        is_missing = np.isnan(raw_columns)
        is_indicator = self.levels >= 0
        if is_indicator.any():
            raw_columns = np.where(is_indicator, raw_columns == self.levels, raw_columns)
        with np.errstate(over="ignore"):
            encoded = np.arcsinh((raw_columns - self.centres) / self.spreads)
        encoded[is_missing] = 0.0
        encoded -= self.offsets
        encoded /= self.scales
        return np.ascontiguousarray(np.clip(encoded, -MAX_ENCODED_MAGNITUDE, MAX_ENCODED_MAGNITUDE, out=encoded))

    def decode_value(self, column_index: int, encoded: float) -> float:
        """Return the raw value that the numeric column `column_index` encodes as `encoded`."""
        arcsinh_value = encoded * self.scales[column_index] + self.offsets[column_index]
        return float(np.sinh(arcsinh_value) * self.spreads[column_index] + self.centres[column_index])

    def select_columns(self, column_indices: IntArray) -> "ColumnEncoding":
        """Return the encoding of only the columns in `column_indices`, in that order."""
        return ColumnEncoding(*(getattr(self, name)[column_indices] for name in self.__struct_fields__))
