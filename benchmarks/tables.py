"""Loads the public benchmark tables through the application's own reader."""

from functools import cache
from pathlib import Path
from typing import Any

from needlepoint.datasets.dataset import Dataset
from needlepoint.datasets.plan_options import build_plan_from_options
from needlepoint.datasets.table_review import review_table
from needlepoint.table_io.reader import read_table

# Maps each table's name to its relative path and its command-line options.
TABLES: dict[str, tuple[str, dict[str, Any]]] = {
    "WDBC": ("papers/wdbc.data", {"outcome": "2", "positive": ["M"], "ignore": ["1"]}),
    "Wisconsin Original": ("papers/breast-cancer-wisconsin.data", {"outcome": "11", "positive": ["4"], "patient": "1"}),
    "Mammographic": ("papers/mammographic_masses.data", {"outcome": "6", "positive": ["1"], "categorical": ["3", "4"]}),
    "Statlog Heart": ("papers/heart.dat", {"outcome": "14", "positive": ["2"], "categorical": ["3", "7", "13"]}),
    "Coimbra": ("clinical/coimbra.csv", {"outcome": "Classification", "positive": ["2"]}),
    "Pima": ("clinical/pima.csv", {"outcome": "Outcome", "positive": ["1"]}),
    "Parkinson's": ("clinical/parkinsons.csv", {"outcome": "status", "positive": ["1"]}),
    "Kidney disease": ("clinical/ckd.csv", {"outcome": "class", "positive": ["ckd"]}),
    "Hepatitis": ("clinical/hepatitis.csv", {"outcome": "Class", "positive": ["DIE"]}),
    "Heart failure": ("clinical/heart_failure.csv", {"outcome": "DEATH_EVENT", "positive": ["1"], "ignore": ["time"]}),
    "Stroke": ("clinical/stroke.csv", {"outcome": "stroke", "positive": ["1"], "ignore": ["id"]}),
    "Lung": ("papers/lung-cancer.data", {"outcome": "1"}),
    "Fetal health": ("clinical/fetal_health.csv", {"outcome": "fetal_health", "healthy": ["1"]}),
    "Dermatology": ("clinical/dermatology.csv", {"outcome": "class"}),
    "Golub": ("clinical/golub_leukemia.csv", {"outcome": "class", "positive": ["AML"]}),
    "Cardio": ("clinical/cardio_70k.csv", {"outcome": "cardio", "positive": ["1"], "ignore": ["id"]}),
}
TWO_CLASS_TABLES = tuple(TABLES)[:11]
OTHER_SHAPE_TABLES = ("Lung", "Fetal health", "Dermatology", "Golub")


@cache
def load_dataset(data_directory: Path, name: str) -> Dataset:
    """Return the dataset of the table `name` in `data_directory`."""
    relative_path, options = TABLES[name]
    table = read_table(data_directory / relative_path)
    table_review = review_table(table, build_plan_from_options(table, labels_confirmed=True, **options))
    if table_review.dataset is None:
        raise SystemExit(f"{relative_path}: {table_review.findings[0].message}")
    return table_review.dataset
