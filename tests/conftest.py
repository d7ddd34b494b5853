"""Settings and fixtures shared by all tests."""

import os
from pathlib import Path

import numpy as np
import pytest
import xlsxwriter
from hypothesis import settings

from needlepoint.concurrency.workers import WORKER_POOL
from needlepoint.datasets.column_roles import infer_table_plan
from needlepoint.datasets.plan_options import build_plan_from_options
from needlepoint.datasets.table_review import review_table
from needlepoint.methods.settings import Settings
from needlepoint.models.library import EXAMPLES_DIRECTORY
from needlepoint.models.model_file import read_model_file
from needlepoint.table_io.reader import read_table
from needlepoint.workflows.training import train_model

os.environ.setdefault("QT_QPA_PLATFORM", "offscreen")
WORKER_POOL.may_spawn = True  # The GUI and the command line enable this too.
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Run each module in one process, and all window tests in one, because they share the focus and the clipboard."""
    for item in items:
        item.add_marker(pytest.mark.xdist_group("gui" if item.path.parent.name == "gui" else item.path.stem))


@pytest.fixture(autouse=True)
def home_directory(tmp_path, monkeypatch):
    """Set NEEDLEPOINT_HOME to a temporary directory, so that no test touches the user's data, and return it."""
    monkeypatch.setenv("NEEDLEPOINT_HOME", str(tmp_path / "home"))
    return tmp_path / "home"


@pytest.fixture(scope="session")
def public_data_directory():
    """Return the directory of public tables that NEEDLEPOINT_DATA names, or skip the test if it is unset."""
    directory = os.environ.get("NEEDLEPOINT_DATA")
    if not directory:
        pytest.skip("NEEDLEPOINT_DATA is not set")
    return Path(directory)


@pytest.fixture(scope="session")
def wdbc_file():
    return EXAMPLES_DIRECTORY / "wisconsin-diagnostic.csv"


@pytest.fixture(scope="session")
def wdbc_dataset(wdbc_file):
    table = read_table(wdbc_file)
    return review_table(table, infer_table_plan(table)).dataset


@pytest.fixture(scope="session")
def wdbc_model():
    return read_model_file(EXAMPLES_DIRECTORY / "wisconsin-diagnostic.needlepoint")


@pytest.fixture(scope="session")
def grades_model():
    return read_model_file(EXAMPLES_DIRECTORY / "wisconsin-original.needlepoint")


@pytest.fixture(scope="session")
def mixed_file(tmp_path_factory):
    """Write a synthetic table with three classes, a category, empty cells, names, and a site with two cases."""
    rng = np.random.default_rng(5)
    lines = ["case id,name,size,density,margin,site,diagnosis"]
    for row_index in range(150):
        class_index = row_index % 3
        size = "" if row_index % 25 == 7 else f"{rng.lognormal(2 + 0.4 * class_index, 0.2):.3f}"
        margin = ["smooth", "None", "spiculated"][class_index if rng.random() < 0.55 else rng.integers(3)]
        site = "Hermitage" if row_index < 2 else ["north", "south"][row_index % 2]
        diagnosis = ["normal", "in situ", "invasive"][class_index]
        density = rng.normal(50 + 4 * class_index, 3)
        lines.append(f"ZQ{row_index:05},Surname{row_index} Forename,{size},{density:.2f},{margin},{site},{diagnosis}")
    path = tmp_path_factory.mktemp("mixed") / "mixed.csv"
    path.write_text("\n".join(lines), encoding="utf-8")
    return path


@pytest.fixture(scope="session")
def mixed_training_result(mixed_file):
    """Train a model on `mixed_file` with reduced settings, and return the training result."""
    table = read_table(mixed_file)
    dataset = review_table(table, build_plan_from_options(table, healthy=["normal"], subgroup=["site"])).dataset
    return train_model(dataset, Settings(folds=3, repeats=2, iterations=3))


@pytest.fixture
def read_table_content(tmp_path):
    """Return a function that writes `content` (text or bytes) to cases.csv and reads it as a table."""

    def write_and_read(content, **options):
        path = tmp_path / "cases.csv"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_table(path, **options)

    return write_and_read


@pytest.fixture
def build_csv_table(read_table_content):
    """Return a function that writes `columns` (cells by column name) to a CSV file and reads it as a table."""

    def build_from_columns(columns, header=True):
        rows = [list(columns)] * header + list(zip(*columns.values(), strict=True))
        return read_table_content("".join(",".join(f'"{cell}"' for cell in row) + "\n" for row in rows))

    return build_from_columns


@pytest.fixture
def write_workbook(tmp_path):
    """Return a function that writes an .xlsx file and returns its path. Each keyword gives a sheet's rows."""

    def write_sheets(**sheets):
        path = tmp_path / "cases.xlsx"
        with xlsxwriter.Workbook(path, {"default_date_format": "dd/mm/yyyy"}) as excel_workbook:
            for sheet_name, rows in sheets.items():
                sheet = excel_workbook.add_worksheet(sheet_name)
                for row_index, row in enumerate(rows):
                    sheet.write_row(row_index, 0, row)
        return path

    return write_sheets


@pytest.fixture
def sample_columns():
    """Return the columns of 60 cases by name. Every third case is malignant and has larger nuclei."""
    rng = np.random.default_rng(0)
    is_malignant = np.arange(60) % 3 == 0
    return {
        "radius_mean": (rng.normal(12, 2, 60) + 4 * is_malignant).round(2).tolist(),
        "area_mean": (rng.normal(500, 100, 60) + 200 * is_malignant).round(1).tolist(),
        "diagnosis": np.where(is_malignant, "M", "B").tolist(),
    }
