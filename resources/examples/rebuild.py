"""Rebuild the example models: `python run.py examples`. With `--tables`, first export the tables from their packages.

Wisconsin Diagnostic comes with scikit-learn, and Wisconsin Original with R's MASS package.
"""

import csv
import io
import subprocess
import sys
from pathlib import Path

from msgspec import structs
from sklearn.datasets import load_breast_cancer

from needlepoint.concurrency.job_context import DEFAULT_JOB_CONTEXT
from needlepoint.datasets.column_roles import infer_table_plan
from needlepoint.datasets.plan_options import format_plan_options
from needlepoint.datasets.table_review import review_table
from needlepoint.methods.settings import Settings
from needlepoint.models.archive import pack_archive
from needlepoint.models.library import RESULTS_SUFFIX
from needlepoint.models.model import ModelDescription
from needlepoint.models.model_file import MODEL_SUFFIX, serialize_model
from needlepoint.table_io.reader import read_table
from needlepoint.table_io.writer import serialize_table
from needlepoint.workflows.training import train_model

EXAMPLES_DIRECTORY = Path(__file__).parent
DATA_SOURCE = (
    "W. Wolberg, O. Mangasarian and N. Street, University of Wisconsin; UCI Machine Learning Repository, CC BY 4.0"
)
INTENDED_USE = "Trying out Needlepoint. Not for patient care."
EXAMPLES = {
    "wisconsin-diagnostic": (
        "Wisconsin Diagnostic",
        ModelDescription(INTENDED_USE, DATA_SOURCE, software="Xcyt image analysis", units="units not stated"),
    ),
    "wisconsin-original": (
        "Wisconsin Original",
        ModelDescription(INTENDED_USE, DATA_SOURCE, software="Judged by eye", units="grades of 1 to 10"),
    ),
}
GRADE_COLUMN_NAMES = (
    "clump thickness",
    "uniformity of cell size",
    "uniformity of cell shape",
    "marginal adhesion",
    "single epithelial cell size",
    "bare nuclei",
    "bland chromatin",
    "normal nucleoli",
    "mitoses",
)


def export_tables() -> None:
    """Write both example tables with text labels, because scikit-learn encodes malignant as 0."""
    wdbc = load_breast_cancer()
    ids = [f"WD-{row + 1:03}" for row in range(len(wdbc.target))]
    columns = [ids, *wdbc.data.T, wdbc.target_names[wdbc.target].tolist()]
    header = ["case id", *wdbc.feature_names.tolist(), "diagnosis"]
    (EXAMPLES_DIRECTORY / "wisconsin-diagnostic.csv").write_bytes(serialize_table(header, columns, ".csv"))
    script = 'write.csv(MASS::biopsy, row.names = FALSE, na = "")'
    biopsy_csv = subprocess.run(["Rscript", "-e", script], check=True, capture_output=True, text=True).stdout
    rows = list(csv.reader(io.StringIO(biopsy_csv)))[1:]
    header = ["sample id", *GRADE_COLUMN_NAMES, "diagnosis"]
    (EXAMPLES_DIRECTORY / "wisconsin-original.csv").write_bytes(
        serialize_table(header, list(zip(*rows, strict=True)), ".csv")
    )


def train_example_models() -> None:
    """Train a model on each example table with the default settings, and write it with its held-out results."""
    for stale_path in EXAMPLES_DIRECTORY.glob(f"*{RESULTS_SUFFIX}"):
        stale_path.unlink()
    for stem, (name, description) in EXAMPLES.items():
        table = read_table(EXAMPLES_DIRECTORY / f"{stem}.csv")
        plan = infer_table_plan(table)
        table_review = review_table(table, plan)
        assert table_review.dataset is not None
        training_result = train_model(
            table_review.dataset,
            Settings(),
            DEFAULT_JOB_CONTEXT,
            table_review.findings,
            format_plan_options(table, plan),
            is_example=True,
        )
        identity = structs.replace(training_result.model.identity, name=f"Example: {name}")
        model = structs.replace(training_result.model, identity=identity, description=description)
        model, content = serialize_model(model)
        (EXAMPLES_DIRECTORY / f"{stem}{MODEL_SUFFIX}").write_bytes(content)
        (EXAMPLES_DIRECTORY / f"{model.id}{RESULTS_SUFFIX}").write_bytes(pack_archive(training_result.held_out)[0])
        print(f"{identity.name}: accuracy {model.metrics[model.method].accuracy.value:.1%}")


if __name__ == "__main__":
    if "--tables" in sys.argv:
        export_tables()
    train_example_models()
