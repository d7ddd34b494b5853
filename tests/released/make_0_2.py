"""Generate `0.2/`. This script is frozen: it runs only against a checkout of release 0.2 (commit cb5c083).

With that checkout installed, and with no directory at the output path:

    PYTHONPATH=CHECKOUT python tests/released/make_0_2.py tests/released/0.2

Every patient and photo is synthetic. `expected/*.json` holds the values that release 0.2 read from its own files.
Every stored path is relative to the output directory.
"""

import hashlib
import io
import json
import os
import shutil
import sqlite3
import sys
import tempfile
import warnings
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import numpy as np
from click.testing import CliRunner
from msgspec import structs
from PIL import Image
from tests.drawn_photos import SCALE, drawn_photo, middles

import needlepoint
from needlepoint.cli import main as cli
from needlepoint.files.reading import read_table
from needlepoint.forms.form import Field
from needlepoint.forms.options import plan_from_options
from needlepoint.forms.review import review
from needlepoint.forms.setup import Setup
from needlepoint.gui.preferences import remember
from needlepoint.methods.settings import Settings
from needlepoint.models.library import EXAMPLES, Library
from needlepoint.models.model import Description
from needlepoint.models.model_file import open_model
from needlepoint.nuclei import editing
from needlepoint.nuclei.exports import read_nuclei, summarise
from needlepoint.nuclei.joining import join_outcomes
from needlepoint.nuclei.measuring import outline_photo, packed
from needlepoint.nuclei.photo_files import read_photo
from needlepoint.nuclei.protocol import STAINS, photo_recipe
from needlepoint.nuclei.review import PhotoReview
from needlepoint.nuclei.scales import Scale, save_scale
from needlepoint.nuclei.study import PhotoStudy, StudyPlan
from needlepoint.patients.case_info import CaseInfo
from needlepoint.patients.prediction import predict
from needlepoint.patients.visit import Draft
from needlepoint.progress import UNWATCHED
from needlepoint.register.backup import back_up
from needlepoint.register.confirmed import confirmed_cases
from needlepoint.register.drafts import keep_draft, new_draft_name
from needlepoint.register.erasing import erase, erasure_scope
from needlepoint.register.erasure import erasures
from needlepoint.register.forms import blank_form
from needlepoint.register.intake import take_in
from needlepoint.register.photos import measure_again, photo_form, photos_of
from needlepoint.register.recording import Entry, add_note, correct, diagnose, record, withdraw
from needlepoint.register.register import Register
from needlepoint.register.restoring import restore
from needlepoint.register.rows import from_batch, rows_of
from needlepoint.training import train
from needlepoint.workers import WORKERS

assert needlepoint.__version__ == "0.2.0"
warnings.simplefilter("ignore", needlepoint.DataWarning)
OUTPUT_DIRECTORY, SCRATCH_DIRECTORY = Path(sys.argv[1]).resolve(), Path(tempfile.mkdtemp())
for subdirectory in ("expected", "photos", "tables"):
    (OUTPUT_DIRECTORY / subdirectory).mkdir(parents=True)
os.chdir(OUTPUT_DIRECTORY)
os.environ["NEEDLEPOINT_HOME"] = "home"

TABLES = Path("tables")
PASSPHRASE = "correct hörse battery"
TWO_CLASSES, THREE_CLASSES = ("benign", "malignant"), ("normal", "in situ", "invasive")
BATCHES = ("Kestrel", "Osprey", "Merlin")  # unrelated to the outcome, so training drops the field
FAST = {"folds": 3, "methods": ("logistic",)}
DESCRIPTION = Description("Triage", "Synthetic, 2024", "Histology", "Generator 1.0", "µm", "40×", "Papanicolaou")
PHOTO_SCALE = Scale("Bench 40×", SCALE, (192, 384))
rng = np.random.default_rng(2)
library = Library()
register = Register(library)


def write_lines(path, lines):
    path.write_text("\n".join(lines) + "\n", encoding="utf-8")
    return path


def write_expected(name, content):
    """Write one line for each top-level key."""
    lines = (f"{json.dumps(key)}: {json.dumps(value, allow_nan=False)}" for key, value in content.items())
    write_lines(Path("expected", f"{name}.json"), ["{", ",\n".join(lines), "}"])


def convert_array(array):
    """Return nested lists, with None for NaN."""
    return np.where(np.isnan(array), None, array.round(10)).tolist()


def write_cases(path, row_count, classes, first_number=0, inverted=False):
    """Write a table with ids, dates, a category, missing values, a missing-value code and censored cells."""
    lines = ["case id,patient id,specimen date,size,density,marker,grade,necrosis,margin,batch,site,cytology,diagnosis"]
    for row in range(row_count):
        label, number = row % len(classes), first_number + row
        level = len(classes) - 1 - label if inverted else label
        size = "" if row % 23 == 7 else f"{rng.lognormal(2 + 0.45 * level, 0.2):.2f}"
        density = "-999" if row % 17 == 3 else f"{rng.normal(50 + 4 * level, 3):.1f}"
        marker = "<0.1" if row % 19 == 4 else "refused" if row % 29 == 6 else f"{rng.lognormal(0.4 * level, 0.5):.2f}"
        margin = ["smooth", "spiculated", "lobed"][level % 3 if rng.random() < 0.65 else rng.integers(3)]
        cytology = ["C2", "C3", "C4", "C5"][min(3, rng.integers(3) + bool(level))]
        cells = (
            f"FN{number:04}",
            f"P{first_number + row - len(classes) * (row % 10 == 9):04}",
            f"{2022 + 3 * row // row_count}-{1 + row % 12:02}-{1 + row % 28:02}",
            *(size, density, marker, min(5, 1 + rng.poisson(0.5 + level)), int(rng.random() < 0.2 + 0.3 * level)),
            *(
                f"rare{row}x" if row % 30 == 11 else margin,
                BATCHES[rng.integers(3)],
                ["north", "south"][rng.integers(2)],
            ),
            *(cytology, classes[label]),
        )
        lines.append(",".join(map(str, cells)))
    return write_lines(path, lines)


def write_nuclei(path, case_count):
    lines = [" ,Label,Area,Circ."]
    for case, offset in enumerate(rng.normal(0, 0.08, case_count)):
        for _ in range(12):
            area = rng.lognormal(3.6 + 0.3 * (case % 2) + offset, 0.2)
            lines.append(f"{len(lines)},S{case:03}.tif,{area:.2f},{rng.uniform(0.7, 1):.2f}")
    return write_lines(path, lines)


def write_photo(path, radius, seed):
    drawn_photo(radius, 8, seed).save(path)
    return path


def train_with_outcomes(table, case_count):
    lines = ["case id,diagnosis", *(f"S{case:03},{TWO_CLASSES[case % 2]}" for case in range(case_count))]
    joined = join_outcomes(table, read_table(write_lines(SCRATCH_DIRECTORY / "outcomes.csv", lines)))
    return train(review(joined, plan_from_options(joined)).dataset, Settings(**FAST))


def run_cli(*arguments):
    result = CliRunner().invoke(cli, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    WORKERS.may_spawn = False  # the command line sets it, and a spawned process would run this script again
    return result.stdout


# Models, per-case results and validations.

models, input_tables = {}, {}


def save_model(kind, trained, input_table="patients.csv", name=None):
    models[kind] = library.save(trained, name or kind.replace("_", " ").capitalize(), DESCRIPTION).model
    input_tables[kind] = input_table


training_path = write_cases(TABLES / "training.csv", 90, TWO_CLASSES)
three_class_path = write_cases(TABLES / "three-classes.csv", 90, THREE_CLASSES, 1000)
validation_path = write_cases(TABLES / "validation.csv", 80, TWO_CLASSES, 2000)
patients_path = write_cases(TABLES / "patients.csv", 12, TWO_CLASSES, 3000)
# An implausible value, an unreadable cell and an inadequate smear.
with patients_path.open("a", encoding="utf-8") as stream:
    stream.write("FN3100,P3100,2024-01-01,810,50,1,1,0,smooth,Kestrel,north,C2,\n")
    stream.write("FN3101,P3101,2024-01-01,7..1,50,1,1,0,smooth,Kestrel,north,C2,\n")
    stream.write("FN3102,P3102,2024-01-01,7.1,50,1,1,0,smooth,Kestrel,north,C1,\n")
ROLES = {"patient": "patient id", "subgroup": ["site"], "unit": {"size": "mm"}, "label": {"density": "Cell density"}}

SEARCH = {"aoa": "arithmetic", "agents": 3, "iterations": 2, "feature_search": True, "mars_degree": 2}
every_method = needlepoint.train(training_path, folds=3, repeats=2, seed=7, trees=True, **SEARCH, **ROLES)
save_model("every_method", every_method.trained)
save_model(
    "cutoffs",
    every_method.with_cutoffs(low=0.08, high=0.7, sensitivity=0.97, answer_with="mars").trained,
    name="Every method",
)
multiclass = needlepoint.train(three_class_path, healthy="normal", folds=3, agents=3, iterations=2, **ROLES)
save_model("multiclass", multiclass.trained)
types_path = write_cases(SCRATCH_DIRECTORY / "types.csv", 60, ("ductal", "lobular", "mucinous"), 4000)
save_model("no_healthy_class", needlepoint.train(types_path, healthy="none", **FAST).trained)
library.retire(models["no_healthy_class"].id)
labels_path = write_cases(SCRATCH_DIRECTORY / "labels.csv", 120, ("cyst", "DCIS", "IDC", "lymphoma"), 5000)
grouped_labels = needlepoint.train(labels_path, positive=["DCIS", "IDC"], drop_label="lymphoma", **FAST)
save_model("grouped_labels", grouped_labels.trained)
shorter_path = write_cases(SCRATCH_DIRECTORY / "shorter.csv", 80, TWO_CLASSES, 6000)
shorter = needlepoint.train(shorter_path, max_fields=3, keep_field="grade", drop_field="marker", **FAST)
save_model("shorter_form", shorter.trained)
dated_path = write_cases(SCRATCH_DIRECTORY / "dated.csv", 120, TWO_CLASSES, 7000)
save_model("temporal_split", needlepoint.train(dated_path, test_after="2023-12-31", **FAST).trained)
recalibration_path = write_cases(SCRATCH_DIRECTORY / "recalibration.csv", 240, TWO_CLASSES, 8000)
parent = needlepoint.RiskModel(library.reopen(models["temporal_split"].id))
save_model("recalibrated", parent.recalibrate(recalibration_path).trained)

exports = read_nuclei([write_nuclei(SCRATCH_DIRECTORY / "nuclei.csv", 40)])
write_nuclei(TABLES / "nuclei.csv", 4)
save_model("nucleus_export", train_with_outcomes(summarise(exports, exports.recipe), 40), "nuclei.csv")

RECIPE, PICKED_RECIPE = photo_recipe(STAINS[0], minimum=5), photo_recipe(STAINS[1], picked=True, minimum=4)
(study_directory := SCRATCH_DIRECTORY / "study").mkdir()
for case in range(30):
    write_photo(study_directory / f"S{case:03}.png", 4.2 + 0.9 * (case % 2) + rng.normal(0, 0.3), case)
os.environ["NEEDLEPOINT_HOME"] = str(SCRATCH_DIRECTORY / "study-home")  # keeps this review out of the fixtures
training_study = PhotoStudy(StudyPlan(os.fsencode(study_directory), RECIPE, PHOTO_SCALE))
training_study.outline_all(UNWATCHED)
os.environ["NEEDLEPOINT_HOME"] = "home"
save_model("photos", train_with_outcomes(training_study.table(), 30), "photo-cases.csv")
for case, radius in enumerate((4.1, 5.3)):
    write_photo(Path("photos", f"R{case}.png"), radius, 100 + case)
run_cli("measure", "photos", "--scale", SCALE, "--minimum", 5, "--stain", "pap", "--cases", TABLES / "photo-cases.csv")

inverted_path = write_cases(SCRATCH_DIRECTORY / "inverted.csv", 80, TWO_CLASSES, 9000, inverted=True)
for kind, path in (
    ("every_method", validation_path),
    ("shorter_form", validation_path),
    ("shorter_form", inverted_path),
):
    evaluation = needlepoint.RiskModel(library.reopen(models[kind].id)).evaluate(path)
    library.keep_validation(models[kind], evaluation.validation)
save_model("inherited_failure", shorter.with_cutoffs(low=0.03).trained, name="Shorter form")
Path("with-annex.needlepoint").write_bytes(library.file_bytes(models["shorter_form"].id))
assert open_model(Path("with-annex.needlepoint")).failure

# The register.


def build_info(case_id, category="C2", **attributes):
    defaults = {"birth_date": "1961-03-14", "specimen_date": "2024-05-06", "site": "Left breast", "aspirator": "Dr Roe"}
    identifiers = {"patient_id": f"P-{case_id}", "name": f"Synthetic Patient{case_id.replace('-', '')}"}
    return CaseInfo(case_id, category=category, **(defaults | identifiers | attributes))


def record_prediction(kind, info, values, confirmed=(), same_as=None, measured=None):
    model = models[kind]
    typed = [values.get(field.name, "") for field in model.form.fields]
    entry = Entry(model, info, typed, predict(model, typed, confirmed, info.category), measured)
    return record(register, entry, "AB", same_as).key


def record_grades(info, same_as=None):
    return record(register, Entry(grades_form, info, ["3", "1,5", "scant"]), "CD", same_as).key


def correct_case(target, key, values=None, alone=None, **attributes):
    (case,) = target.cases([key])
    info = CaseInfo(**{name: getattr(case, name, "") for name in vars(CaseInfo())} | attributes)
    typed = [(values or {}).get(index, text) for index, text in enumerate(case.values)]
    correct(target, case, info, typed, "EF", True, alone)


def record_linked_pair(case_id):
    original = record_grades(build_info(case_id, site=""))
    return original, record_prediction("every_method", build_info(case_id, aspirator=""), BENIGN, same_as=original)


def review_photo(recipe, radius, seed):
    """Return a review with one nucleus excluded and one outline redrawn."""
    photo = read_photo(write_photo(SCRATCH_DIRECTORY / f"field {seed}.png", radius, seed))
    photo_review = PhotoReview(recipe, [outline_photo(photo, PHOTO_SCALE, picked=recipe.photos.picked)])
    edit_outlines(photo_review)
    return photo_review


def edit_outlines(photo_review):
    photo_review.edit(lambda photo, _: editing.including(photo, np.arange(len(photo.included)), True))
    photo_review.edit(lambda photo, working: editing.clicked(photo, working, middles(8)[1]))
    stroke = middles(8)[2] + 6 * np.exp(1j * np.linspace(0, 2 * np.pi, 40))
    photo_review.edit(lambda photo, working: editing.drawn(photo, working, stroke))


def record_photo(info, seed):
    measured = review_photo(RECIPE, 5.2, seed).measured()
    return record_prediction("photos", info, measured.fields, range(len(RECIPE.fields)), measured=measured), measured


archive_lines = ["Lab no,Hospital no,Specimen date,Aspirator,First,Second,Cytology,Histology"]
for row in range(40):
    first, second = rng.normal([10 + 1.5 * (row % 2), 10 + 2 * (row % 2)])
    cytology = ("C2", "C5", "C3", "C4")[row % 4]
    identifiers = f"N{row:03},H{row:04},{2022 + row // 20}-03-{1 + row % 28:02},Dr {('Roe', 'Poe')[row % 3 == 0]}"
    archive_lines.append(f"{identifiers},{first:.3f},{second:.3f},{cytology},{TWO_CLASSES[row % 2]}")
run_cli("cases", "import", write_lines(TABLES / "archive.csv", archive_lines), "--form", "Archive", "--author", "GH")
confirmed = confirmed_cases(register, register.forms()[0].key)
dataset = confirmed.keyed(Setup.of(confirmed.table, (), UNWATCHED, confirmed.choices).review.dataset)
save_model("from_register", train(dataset, Settings(**FAST)), "archive.csv")

BENIGN = {"size": "7.1", "density": "49", "marker": "0.9", "grade": "1", "necrosis": "0", "margin": "smooth"}
MALIGNANT = {"size": "13,2", "density": "55", "marker": "1.8", "grade": "3", "necrosis": "1", "margin": "spiculated"}
key = record_prediction("every_method", build_info("A-1", comment="Größe geprüft"), BENIGN)
diagnose(register, key, "fibroadenoma", "follow-up", "AB", label=0)
record_prediction("cutoffs", build_info("A-1"), BENIGN, same_as=key)
key = record_prediction("every_method", build_info("A-2", "C4"), MALIGNANT)
diagnose(register, key, "benign", "histology", "AB")
diagnose(register, key, "malignant", "histology", "CD", "Amended report")
key = record_prediction("every_method", build_info("A-3", "C3"), BENIGN | {"density": ""})
add_note(register, key, "Repeat in six weeks", "CD")
correct_case(register, key, {0: "8.4"}, site="Right breast", comment="Transcription error")
withdraw(register, record_prediction("every_method", build_info("A-4"), BENIGN), "Wrong slide", "CD")
key = record_prediction("every_method", build_info("A-5", "C5"), MALIGNANT | {"size": "150"}, confirmed=range(7))
withdraw(register, key, "In doubt", "CD")
withdraw(register, key, "Checked", "AB", withdrawn=False)
record_prediction("every_method", build_info("A-6", "C1"), BENIGN)
diagnose(register, record_prediction("multiclass", build_info("A-7", "C4"), MALIGNANT), "in situ", "histology", "EF")
record_prediction("no_healthy_class", build_info("A-8", "C5"), MALIGNANT)
models["example"] = open_model(EXAMPLES / "wisconsin-original.needlepoint")
record_prediction("example", build_info("A-9"), {field.name: "2" for field in models["example"].form.fields})
input_tables["example"] = "wisconsin.csv"
write_lines(TABLES / "wisconsin.csv", (EXAMPLES / "wisconsin-original.csv").read_text("utf-8").splitlines()[:9])

batch = needlepoint.RiskModel(library.reopen(models["every_method"].id)).batch(patients_path)
with register.reading() as store:
    batch_rows = rows_of(from_batch(batch), register.form_for(store, batch.model), "GH")
take_in(register, batch_rows)

fields = (Field("Pleomorphism", grades=4), Field("Width", unit="cm"), Field("Cellularity", ("scant", "rich")))
register.add_form(grades_form := blank_form("Grades", fields, "c"))
register.add_form(blank_form("Audit only", (), "yokohama"))
register.change_form(grades_form.key, "Graded by eye", "c", {"phyllodes": 1, "not sampled": -1})

diagnose(register, record_linked_pair("L-AGREE")[0], "malignant", "histology", "AB")
withdraw(register, record_linked_pair("L-WITHDRAWN")[1], "Measured twice", "CD", alone=False)
diagnose(register, record_linked_pair("L-CLASS")[1], "phyllodes", "histology", "AB", label=0)
original, copy = record_linked_pair("L-SEPARATED")
diagnose(register, original, "benign", "follow-up", "AB")
correct_case(register, copy, alone=True, case_id="L-OTHER", patient_id="P-OTHER", name="Another Person")

# Two computers change the same specimens. The merge reconciles one pair, and separates the other.
conflicting_pair, renamed_original = record_linked_pair("L-CONFLICT"), record_grades(build_info("L-RENAMED"))
second_register = Register(Library(SCRATCH_DIRECTORY / "second"), SCRATCH_DIRECTORY / "second")
back_up(register, transfer_path := SCRATCH_DIRECTORY / "transfer.npbackup", None)
restore(second_register, transfer_path)
diagnose(register, conflicting_pair[0], "benign", "follow-up", "AB")
diagnose(second_register, conflicting_pair[1], "malignant", "histology", "CD")
record_prediction("every_method", build_info("L-RENAMED"), BENIGN, same_as=renamed_original)
correct_case(second_register, renamed_original, patient_id="P-CORRECTED", name="Corrected Name")
back_up(second_register, transfer_path, None)
restore(register, transfer_path)

key, _ = record_photo(build_info("PH-1", "C4"), 200)
(case,) = register.cases([key])
photo_review = PhotoReview(RECIPE, photos_of(register, case))
photo_review.edit(lambda photo, working: editing.clicked(photo, working, middles(8)[5]))
measure_again(register, case, photo_review.measured(), "CD")
with register.writing() as store:
    store.put_form(picked_form := photo_form(store, PICKED_RECIPE))
photo_review = review_photo(PICKED_RECIPE, 4.4, 201)
unchecked = structs.replace(photo_review.measured(), photos=(packed(photo_review.photo),))
picked_entry = Entry(picked_form, build_info("PH-2"), [""] * len(picked_form.form.fields), None, unchecked)
record(register, picked_entry, "CD")

logo = io.BytesIO()
Image.new("RGB", (8, 4), (20, 60, 120)).save(logo, "PNG")
register.describe_laboratory(
    letterhead="Synthetic Laboratory\nZürich",
    logo=logo.getvalue(),
    standards={"absolute_sensitivity": 0.66, "inadequate_rate": 0.12},
)
save_scale(PHOTO_SCALE)
save_scale(Scale("Typed 20×", 0.5))

# The erased patient has an imported row, a photo, and rows in per-case results both by key and by id.
erased_key, erased_measured = record_photo(build_info("FN0003", patient_id="H0005"), 202)
back_up(register, Path("before-erasure.npbackup"), None)


# The expected values.


def describe_photo(photo):
    return {
        "name": photo.name,
        "size": photo.size,
        "scale": [photo.scale.name, photo.scale.microns, photo.scale.size],
        "source": photo.source,
        "fingerprint": photo.fingerprint,
        "checked": photo.checked,
        "included": photo.included.tolist(),
        "outlines_sha256": hashlib.sha256(photo.outlines.astype("<c8").tobytes()).hexdigest(),
        "values_sha256": hashlib.sha256(photo.values.astype("<f8").tobytes()).hexdigest(),
        "jpeg_sha256": hashlib.sha256(photo.jpeg).hexdigest(),
    }


def describe_recipe(recipe):
    if recipe is None:
        return None
    protocol = recipe.photos and [recipe.photos.stain, recipe.photos.picked, recipe.photos.outliner]
    return [recipe.measurements, recipe.case_column, recipe.minimum_nuclei, recipe.unit, recipe.statistics, protocol]


def describe_form(form):
    return {
        "fields": [structs.astuple(field) for field in form.fields],
        "outcome": [form.outcome, form.classes, form.healthy, form.diagnoses],
        "reporting": [form.system, form.category_column],
        "recipe": describe_recipe(form.recipe),
    }


def describe_validation(validation):
    return {
        "source": validation.source,
        "classes": validation.classes,
        "failures": validation.failures,
        "inherited": validation.inherited,
        "auc": validation.figures["consensus"].auc.value,
        "band_counts": validation.tally and [validation.tally.disease, validation.tally.healthy],
        "observed": validation.agreement.observed,
        "findings": [[finding.code, finding.level] for finding in validation.findings],
        "shift": [[field.label, field.distance, field.limit, field.shifted] for field in validation.shift.fields],
    }


def describe_model(model):
    identity, banding, parent = model.identity, model.banding, model.parent
    return {
        "id": model.id,
        "identity": [identity.name, identity.created, identity.version, identity.example],
        "description": structs.astuple(model.description),
        "form": describe_form(model.form),
        "settings": structs.astuple(model.provenance.settings),
        "provenance": [model.provenance.class_counts, model.provenance.patients, model.provenance.options],
        "methods": [model.method, model.methods],
        "used": model.used,
        "limits": [model.plausibility.misfit_limit, model.plausibility.range_limit, model.whole_case.typicality.limit],
        "cutoffs": banding
        and [banding.low, banding.high, banding.rule.low, banding.rule.high, banding.rule.sensitivity],
        "band_counts": banding and [banding.tally.disease, banding.tally.healthy],
        "auc": {key: [metrics.auc.value, metrics.auc.low, metrics.auc.high] for key, metrics in model.figures.items()},
        "parent": parent and [parent.id, parent.intercept, parent.slope],
        "validations": [describe_validation(validation) for validation in model.all_validations],
    }


def describe_results(held_out):
    return {
        "case_ids": held_out.case_ids,
        "case_keys": held_out.case_keys,
        "patient_ids": held_out.patient_ids,
        "patients": None if held_out.patients is None else held_out.patients.tolist(),
        "rows": held_out.rows.tolist(),
        "labels": held_out.labels.tolist(),
        "folds": held_out.folds.tolist(),
        "subgroups": [[grouping.name, grouping.levels, grouping.members.tolist()] for grouping in held_out.groupings],
        "probability": held_out.risks["consensus"].probability.tolist(),
    }


def describe_result(result):
    return result and {
        "model": result.model,
        "band": result.band.word,
        "probability": result.probability,
        "probabilities": result.probabilities,
        "predicted_class": result.called,
        "range": result.span,
        "confirmed": result.confirmed,
        "notes": result.notes,
        "category": result.category,
        "values": result.values,
    }


def describe_case(source, case):
    return {
        "form": case.form,
        "case_id": case.case_id,
        "patient": [case.patient_id, case.name, case.birth_date],
        "specimen": [case.specimen_date, case.site, case.aspirator, case.category],
        "diagnosis": [case.diagnosis, case.basis],
        "withdrawn": case.withdrawn,
        "values": case.values,
        "result": describe_result(case.result),
        "results": [describe_result(result) for result in case.results],
        "photos": [[photo.name, photo.fingerprint, photo.microns, photo.checked] for photo in case.photos],
        "outlines": [describe_photo(photo) for photo in photos_of(source, case)],
    }


def describe_history(case):
    return [
        [revision.uid, revision.time, revision.author, revision.note, revision.source, revision.changes]
        for revision in case.revisions
    ]


def load_cases():
    with register.reading() as store:
        return list(store.every_case())


keys_before_erasure = {case.key for case in load_cases()}
scope = erasure_scope(register, patient_id="H0005")
erase(register, scope, scope.matches, "AB")
back_up(register, Path("after-erasure.npbackup"), None)
back_up(register, Path("protected.npbackup"), PASSPHRASE)

expected_models = {}
for kind, model in models.items():
    trained = library.reopen(model.id)
    answers = needlepoint.RiskModel(trained).batch(TABLES / input_tables[kind]).answers
    expected_models[kind] = {
        "model": describe_model(trained.model),
        "retired": kind == "no_healthy_class",
        "input_table": input_tables[kind],
        "bands": answers.bands.tolist(),
        "probabilities": convert_array(answers.risks.probabilities),
        "results": None if kind == "example" else describe_results(trained.held_out),
    }
write_expected("models", expected_models)
write_expected("annex", describe_model(open_model(Path("with-annex.needlepoint"))))

cases = load_cases()
write_expected("cases", {case.key: describe_case(register, case) for case in cases})
write_expected("histories", {case.key: describe_history(case) for case in cases})
specimens = {}
for case in cases:
    specimens.setdefault(case.specimen, []).append(case.key)
laboratory, (erasure,) = register.laboratory(), erasures(register)
with register.reading() as store:
    model_records = {
        key: [kept.title, kept.form, kept.banding and kept.banding.cuts] for key, kept in store.models.items()
    }
write_expected(
    "register",
    {
        "forms": {
            kept.key: [kept.name, kept.protocol, kept.example, kept.edition, describe_form(kept.form)]
            for kept in register.forms()
        },
        "models": model_records,
        "linked_keys": sorted(sorted(keys) for keys in specimens.values() if len(keys) > 1),
        "laboratory": [laboratory.letterhead, laboratory.logo.hex(), laboratory.standards],
        "audit": {key: value for key, value in json.loads(run_cli("audit", "--json")).items() if key != "findings"},
        "photo_form_keys": [register.cases([key])[0].form, picked_form.key],
        "erasure": [erasure.uid, erasure.erased, erasure.author, erasure.entries],
        "erased_keys": sorted(keys_before_erasure - {case.key for case in cases}),
        "erased_marks": [
            ["entry", erased_key],
            ["result", next(match.result for match in scope.matches if match.result)],
            ["photo", erased_measured.photos[0].fingerprint],
            ["patient", "h0005"],
            ["case", "fn0003"],
        ],
        "passphrase": PASSPHRASE,
    },
)

# A backup of a register in which a photo's file is damaged.
damaged_register = Register(Library(SCRATCH_DIRECTORY / "damaged"), SCRATCH_DIRECTORY / "damaged")
damaged_register.add_form(picked_form)
damaged_case = record(damaged_register, replace(picked_entry, info=build_info("PH-DAMAGED")), "CD")
with closing(sqlite3.connect(damaged_register.file.path)) as database, database:
    database.execute("UPDATE files SET content = ? WHERE digest = ?", (b"damaged", damaged_case.photos[0].image))
back_up(damaged_register, Path("damaged-photo.npbackup"), None)

# Drafts, preferences and an unfinished photo review.
draft_ids = ("D-1", "P-D-1", "Draft Patient")
draft_texts = (
    *((name, text, draft_ids, False) for name, text in vars(build_info("D-1", comment="Unsaved")).items()),
    (("size (mm)",), "150", draft_ids, True),
)
drafts = {
    new_draft_name(): Draft(models["every_method"].id, draft_texts),
    new_draft_name(): Draft(picked_form.key, (("case_id", "D-2", ("D-2", "", ""), False),), unchecked),
}
for name, draft in drafts.items():
    keep_draft(register, name, draft)
preferences = {
    "geometry": b"\x01\xd9\xd0\xcb",
    "model": models["every_method"].id,
    "folder": "tables",
    "entered_by": "AB",
    "recent": ("tables/training.csv", "tables/archive.csv"),
}
remember(**preferences)
study = PhotoStudy(StudyPlan(b"photos", PICKED_RECIPE, PHOTO_SCALE))
study.outline_all(UNWATCHED)
edit_outlines(photo_review := study.review("R0", UNWATCHED))
study.keep("R0", photo_review.photos, checked=True)
write_expected(
    "session",
    {
        "drafts": {
            name: {
                "subject": draft.subject,
                "texts": draft.texts,
                "recipe": draft.measured and describe_recipe(draft.measured.recipe),
                "values": draft.measured and draft.measured.fields,
                "photos": [
                    [photo.name, photo.fingerprint, photo.microns, photo.checked, describe_photo(photo.unpacked())]
                    for photo in (draft.measured.photos if draft.measured else ())
                ],
            }
            for name, draft in drafts.items()
        },
        "scales": [["Bench 40×", SCALE, [192, 384]], ["Typed 20×", 0.5, None]],
        "preferences": [preferences["geometry"].hex(), *list(preferences.values())[1:]],
        "review_recipe": describe_recipe(PICKED_RECIPE),
        "review": {case: [describe_photo(photo) for photo in photos] for case, photos in study.cases.items()},
    },
)

# Training with a fixed table and seed. `options` are documented keywords of `needlepoint.train`.
options = {"folds": 2, "seed": 11, "agents": 3, "iterations": 2, "patient": "patient id"}
reference = needlepoint.train(training_path, **options)
held_out = reference.trained.held_out
write_expected(
    "training",
    {
        "options": options,
        "fields": reference.fields,
        "folds": held_out.folds.tolist(),
        "out_of_fold": {method: convert_array(risks.probability) for method, risks in held_out.risks.items()},
        "predictions": convert_array(reference.predict(validation_path)["probability"].to_numpy()),
    },
)
shutil.rmtree(SCRATCH_DIRECTORY)
