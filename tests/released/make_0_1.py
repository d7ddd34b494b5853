"""How `0.1/` was made. It runs against a checkout of release 0.1 (commit 6e54376), and no later one:

    PYTHONPATH=CHECKOUT python tests/released/make_0_1.py tests/released/0.1

Every patient is made up. `answers.json` and `cases.json` record what that release said of its own files.
"""

import json
import os
import sys
import tempfile
from pathlib import Path

import msgspec
import numpy as np
from engine.cases.backup import back_up
from engine.cases.database import all_records
from engine.cases.erasure import erase
from engine.cases.history import add_addendum, set_diagnosis
from engine.cases.log import CaseLog
from engine.cases.records import Kind
from engine.patients.batch import score_table
from engine.patients.entries import patient_columns
from engine.patients.particulars import Particulars
from engine.patients.prediction import predict
from engine.tables.audit import review
from engine.tables.nuclei import join_outcomes, read_nuclei, summarise
from engine.tables.reading import read_table
from engine.tables.roles import plan_from_options
from engine.training import train

from engine.methods.settings import Settings
from engine.models.library import Library
from engine.models.model import Description

OUT, SCRATCH = Path(sys.argv[1]).resolve(), Path(tempfile.mkdtemp())
os.environ["NEEDLEPOINT_HOME"] = str(OUT / "home")
chance = np.random.default_rng(1)
library = Library()


def write(path, lines):
    path.write_text("\n".join(lines) + "\n", encoding="utf-8")
    return path


def cases(path, count, classes, first=0):
    lines = ["case id,size,density,grade,margin,site,diagnosis"]
    for row in range(count):
        label = row % len(classes)
        size = "" if row % 11 == 7 else f"{chance.lognormal(2 + 0.6 * label, 0.2):.2f}"
        margin = ["smooth", "spiculated", "None"][label if chance.random() < 0.7 else chance.integers(3)]
        margin = "" if row % 13 == 5 else f"lobed{row}x" if row % 10 == 9 else margin
        grade, site = min(5, 1 + chance.poisson(0.5 + label)), ["north", "south"][chance.integers(2)]
        density = chance.normal(50 + 6 * label, 3)
        lines.append(f"FN{first + row:04},{size},{density:.1f},{grade},{margin},{site},{classes[label]}")
    return write(path, lines)


def nuclei(path, count):
    sizes = (
        (case, chance.lognormal(3.6 + 0.3 * (case % 2) + shift, 0.2))
        for case, shift in enumerate(chance.normal(0, 0.08, count))
        for _ in range(12)
    )
    rows = (
        f"{row},S{case:03}.tif,{area:.2f},{chance.uniform(0.7, 1):.2f}" for row, (case, area) in enumerate(sizes, 1)
    )
    return write(path, [" ,Label,Area,Circ.", *rows])


def saved(name, table, **roles):
    dataset = review(table, plan_from_options(table, **roles)).dataset
    trained = train(dataset, Settings(folds=3, iterations=2))
    return library.save(trained, name, Description(software="Made up", units="µm")).model


def scored(model, path):
    return score_table(model, *patient_columns(model, read_table(path), path))


OUT.mkdir()
TWO, THREE, TYPES = ("benign", "malignant"), ("normal", "in situ", "invasive"), ("ductal", "lobular", "mucinous")
exports = read_nuclei([nuclei(SCRATCH / "nuclei.csv", 40)])
outcomes = write(SCRATCH / "outcomes.csv", ["case id,diagnosis", *(f"S{n:03},{TWO[n % 2]}" for n in range(40))])
models = {
    "numbers": saved("Numbers", read_table(cases(OUT / "training.csv", 90, TWO)), ignore=["margin", "site"]),
    "categories": saved("Categories", read_table(OUT / "training.csv"), subgroup=["site"]),
    "classes": saved("Classes", read_table(cases(SCRATCH / "three.csv", 90, THREE)), healthy="normal"),
    "types": saved("Types", read_table(cases(SCRATCH / "types.csv", 60, TYPES)), healthy="none"),
    "nuclei": saved("Nuclei", join_outcomes(summarise(exports, exports.recipe), read_table(outcomes))),
}
patients, export = cases(OUT / "patients.csv", 40, THREE, 500), nuclei(OUT / "nuclei.csv", 6)
with patients.open("a", encoding="utf-8") as stream:  # a slip, an unreadable cell, and a case unlike the benign ones
    stream.write("FN0600,810,50,1,smooth,north,\nFN0601,7..1,50,1,smooth,north,\nFN0602,4.4,42,1,smooth,north,\n")
answers = {}
for kind, model in models.items():
    given = scored(model, export if kind == "nuclei" else patients).answers
    held_out = library.held_out(model)
    answers[kind] = {
        "id": model.id,
        "bands": given.bands.tolist(),
        "probability": [None if np.isnan(risk) else risk for risk in given.probability.tolist()],
        "cut_offs": model.banding and [model.banding.low, model.banding.high],
        "tally": model.banding and [model.banding.tally.disease, model.banding.tally.healthy],
        "case_ids": held_out.case_ids,
        "held_out": held_out.probabilities["consensus"][:, -1].round(9).tolist(),
    }
library.retire(models["types"].id)

log, model = CaseLog(library), models["categories"]
for typed, confirmed, about in [
    (["7.1", "49", "1", "smooth"], (), Particulars("A-1", "P-1", "AB", "benign", "First lump")),
    (["15,2", "57", "3", "spiculated"], (), Particulars("A-2", "P-2", "AB", "suspicious")),
    (["7.5", "", "1", "smooth"], (), Particulars("A-3", "", "CD", "atypical")),
    (["7.5", "50", "1", "smooth"], (), Particulars("A-4", "P-4", "CD", "insufficient")),
    (["150", "56", "2", "None"], (0,), Particulars("A-5", "P-5", "CD", "malignant", "Größe geprüft")),
    (["8", "51", "2", "smooth"], (), Particulars("A-6", "P-ERASED", "AB", comment="Asked to be forgotten")),
    (["7.2", "49", "1", "smooth"], (), Particulars("A-1", "P-1", "AB", "benign")),
]:
    log.add(predict(model, typed, confirmed, about.category), about)
log.add_batch(scored(models["classes"], patients), "EF")
with log.reading() as database:
    uids = [record.entry.uid for record in all_records(database)]
set_diagnosis(log, uids[0], "benign", "follow-up", "AB")
set_diagnosis(log, uids[1], "benign", "histology", "AB")
set_diagnosis(log, uids[1], "malignant", "histology", "CD", "Amended report")
set_diagnosis(log, uids[8], "in situ", "histology", "EF")
add_addendum(log, uids[2], Kind.NOTE, "Repeat in six weeks", "CD")
add_addendum(log, uids[3], Kind.WITHDRAWN, "Wrong slide", "CD")
add_addendum(log, uids[4], Kind.WITHDRAWN, "In doubt", "CD")
add_addendum(log, uids[4], Kind.REINSTATED, "Checked", "AB")
back_up(log, OUT / "before-erasure.npbackup")
erase(log, patient_id="P-ERASED", author="AB")
back_up(log, OUT / "after-erasure.npbackup")
with log.reading() as database:
    (OUT / "cases.json").write_bytes(msgspec.json.encode(list(all_records(database))))
(OUT / "answers.json").write_text(json.dumps(answers), encoding="utf-8")
