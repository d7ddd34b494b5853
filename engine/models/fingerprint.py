"""Hashes that identify the training cases without storing them."""

import hashlib
from collections.abc import Sequence

import numpy as np

from needlepoint.array_types import FloatArray, IntArray
from needlepoint.datasets.dataset import Dataset
from needlepoint.forms.form import Form


def compute_row_hashes(values: FloatArray) -> IntArray:
    """Return a 64-bit hash of each row of `values` (n_cases, n_fields), shape (n_cases,).

    Values are rounded to single precision, because spreadsheets alter the last digits.
    """
    rows = np.nan_to_num(values, nan=-np.pi).clip(-1e38, 1e38).astype("<f4") + 0
    return np.frombuffer(b"".join(hashlib.blake2b(row.tobytes(), digest_size=8).digest() for row in rows), "<u8")


def compute_case_hashes(dataset: Dataset, form: Form, field_indices: Sequence[int]) -> IntArray:
    """Return the row hashes of `dataset` over the fields in `field_indices` that `form` has not dropped."""
    return compute_row_hashes(
        dataset.mask_other_fields([index for index in field_indices if not form.fields[index].is_dropped]).values
    )


def compute_fingerprint(hashes: IntArray) -> str:
    """Return an order-independent hexadecimal digest of the row `hashes`: their sum modulo 2**64."""
    return f"{int(hashes.sum(dtype=np.uint64)):016x}"


def contains_fingerprinted_run(hashes: IntArray, expected_fingerprint: str, run_length: int) -> bool:
    """Return True if any `run_length` consecutive `hashes` have `expected_fingerprint`.

    This detects a training file to which rows were later added.
    """
    cumulative_sums = np.cumsum(np.r_[np.uint64(0), hashes], dtype=np.uint64)
    run_count = max(0, len(cumulative_sums) - run_length)
    run_sums = cumulative_sums[run_length:] - cumulative_sums[:run_count]
    return bool(np.any(run_sums == np.uint64(int(expected_fingerprint, 16))))
