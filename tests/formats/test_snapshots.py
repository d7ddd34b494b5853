"""Snapshots of the stored formats and the public interfaces, first generated from release 0.2.

A failure means that a stored or documented name changed. To rename a stored field, keep its encoded name with
`msgspec.field(name=...)`. After an intended change, regenerate the snapshots and review their diff:

    NEEDLEPOINT_UPDATE_SNAPSHOTS=1 python -m pytest tests/formats

Public names appear here as strings, so that a rename of the code does not rename them too.
"""

import csv
import inspect
import json
import os
import re
import shutil
import sqlite3
from contextlib import closing
from importlib import import_module
from operator import attrgetter
from pathlib import Path

import click
import msgspec
import pandas as pd
import pytest
from click.testing import CliRunner
from msgspec import inspect as type_info

import needlepoint
from needlepoint.api.arguments import READ_OPTION_NAMES
from needlepoint.api.study import SETTING_NAMES, TABLE_OPTION_NAMES
from needlepoint.cli import main
from needlepoint.forms.reporting_systems import REPORTING_CATEGORIES, REPORTING_SYSTEMS
from needlepoint.gui.preferences import Preferences
from needlepoint.methods.catalogue import METHOD_NAMES
from needlepoint.models.archive import _Manifest as ArchiveManifest
from needlepoint.models.external_validations import FAILURE_CODES, ExternalValidation
from needlepoint.models.model_file import _ModelFileContent, _ModelFileHeader
from needlepoint.nuclei.photo_study import StudyPlan
from needlepoint.nuclei.protocol import MEASUREMENTS, STAINS
from needlepoint.nuclei.scales import MicroscopeScale
from needlepoint.nuclei.segmented_photo import _StoredOutlines
from needlepoint.register.backup.manifest import BackupHeader, BackupManifest, BackupManifestV2
from needlepoint.register.domain.catalog import Catalog
from needlepoint.register.domain.organs import DEFAULT_ORGANS
from needlepoint.register.domain.records import (
    DIAGNOSIS_BASES,
    MERGE_REVISION_SOURCE,
    CaseHistory,
    LaboratorySettings,
)
from needlepoint.register.drafts import Draft
from needlepoint.register.erasure.tombstones import ErasureRecord, TombstoneKind
from needlepoint.register.store.migrations.format_v2 import CaseHistoryV2, FormRecordV2, ModelRecordV2
from needlepoint.register.store.migrations.from_v1 import EntryV1, ModelV1
from needlepoint.register.store.migrations.from_v2 import PROPAGATED_REVISION_SOURCE, UNLINK_REVISION_SOURCE
from needlepoint.register.store.migrations.linked_records import MIGRATION_REVISION_SOURCE
from needlepoint.register.store.schema import create_tables
from needlepoint.storage import COMMON_MARKER_FILE_NAME, POINTER_FILE_NAME
from needlepoint.table_io.table import PhotoProtocol
from needlepoint.validation.bands import Band
from needlepoint.validation.held_out import HeldOutPredictions
from needlepoint.zip_archives import _ManifestVersion

SNAPSHOT_DIRECTORY = Path(__file__).parent
FIXTURE_DIRECTORY = SNAPSHOT_DIRECTORY.parent / "released" / "0.2"
TABLE_DIRECTORY = FIXTURE_DIRECTORY / "tables"
# The type of each stored document, by the prefix of its wire paths.
ROOT_TYPES = {
    "": _ModelFileContent,
    "model_cover": _ModelFileHeader,
    "archive_manifest": ArchiveManifest,
    "format_version": _ManifestVersion,
    "results": HeldOutPredictions,
    "validations": tuple[ExternalValidation, ...],
    "register_history": CaseHistoryV2,
    "register_form": FormRecordV2,
    "register_model": ModelRecordV2,
    "register_laboratory": LaboratorySettings,
    "register_format_1_entry": EntryV1,
    "register_format_1_model": ModelV1,
    "erasure": ErasureRecord,
    "erasure_mark_kind": TombstoneKind,
    "scales": list[MicroscopeScale],
    "backup_manifest": BackupManifestV2,
    "draft": Draft,
    "review_plan": StudyPlan,
    "outlines": _StoredOutlines,
    "preferences": Preferences,
    # Format 3. The `register_*` and `backup_manifest` entries above are of format 2, which the migration reads.
    "register_3_history": CaseHistory,
    "register_3_catalog": Catalog,
    "backup_3_manifest": BackupManifest,
    "backup_3_header": BackupHeader,
}

pytestmark = pytest.mark.filterwarnings("ignore::needlepoint.DataWarning")


def assert_snapshot(name, actual):
    """Compare the dict `actual` with `name`.json, or overwrite that file if NEEDLEPOINT_UPDATE_SNAPSHOTS is 1."""
    path = SNAPSHOT_DIRECTORY / f"{name}.json"
    text = json.dumps(actual, indent=1, ensure_ascii=False)
    if os.environ.get("NEEDLEPOINT_UPDATE_SNAPSHOTS") == "1":
        path.write_text(f"{text}\n", encoding="utf-8", newline="\n")
    assert json.loads(text) == json.loads(path.read_bytes())


# Stored formats.


def describe_struct(node):
    """Describe a struct or dataclass. Defaults are part of the format, since a document may omit those fields."""
    defaults = {}
    for field in node.fields:
        if not field.required:
            value = field.default_factory() if field.default is msgspec.NODEFAULT else field.default
            defaults[field.encode_name] = msgspec.to_builtins(value)
    description = {
        "fields": [field.encode_name for field in node.fields],
        "required": [field.encode_name for field in node.fields if field.required],
        "defaults": defaults,
    }
    if isinstance(node, type_info.StructType):
        options = {
            "tag": node.tag and [node.tag_field, node.tag],
            "array_like": node.array_like,
            "omit_defaults": node.cls.__struct_config__.omit_defaults,
            "forbid_unknown_fields": node.forbid_unknown_fields,
        }
        description |= {name: value for name, value in options.items() if value}
    return description


def walk_type(node, path, first_paths):
    """Yield the wire path and description of every struct, enum and literal under `node`.

    `first_paths` maps each visited class to its first path, to which later occurrences refer. In a path, `[]` is a
    list's item, `[0]` a tuple's, `{}` a dict's value, `{key}` its key, and `<tag>` a member of a tagged union.
    """
    match node:
        case type_info.StructType() | type_info.DataclassType() if node.cls in first_paths:
            yield path, {"same_as": first_paths[node.cls]}
        case type_info.StructType() | type_info.DataclassType():
            first_paths[node.cls] = path
            yield path or "model_content", describe_struct(node)
            for field in node.fields:
                yield from walk_type(field.type, f"{path}.{field.encode_name}".lstrip("."), first_paths)
        case type_info.UnionType():
            for member in node.types:
                tag = member.tag if isinstance(member, type_info.StructType) else None
                yield from walk_type(member, f"{path}<{tag}>" if tag else path, first_paths)
        case type_info.Metadata():
            yield from walk_type(node.type, path, first_paths)
        case type_info.CollectionType():
            yield from walk_type(node.item_type, f"{path}[]", first_paths)
        case type_info.TupleType():
            for index, item_type in enumerate(node.item_types):
                yield from walk_type(item_type, f"{path}[{index}]", first_paths)
        case type_info.DictType():
            yield from walk_type(node.key_type, f"{path}{{key}}", first_paths)
            yield from walk_type(node.value_type, f"{path}{{}}", first_paths)
        case type_info.EnumType():
            yield path, {"values": sorted(member.value for member in node.cls)}
        case type_info.LiteralType():
            yield path, {"values": sorted(node.values)}


def test_stored_types_match_the_snapshot():
    first_paths = {}
    descriptions = {}
    for path, root_type in ROOT_TYPES.items():
        descriptions.update(walk_type(type_info.type_info(root_type), path, first_paths))
    assert_snapshot("stored_types", descriptions)


def test_stored_values_match_the_snapshot():
    """These values are stored in fields that are declared as `str` or `int`, or are file names."""
    values = {
        "bands": {str(band.value): band.display_name for band in Band},
        "methods": sorted(METHOD_NAMES),
        "failure_codes": sorted(FAILURE_CODES),
        "reporting_systems": sorted(REPORTING_SYSTEMS),
        "categories": sorted(REPORTING_CATEGORIES),
        "diagnosis_bases": DIAGNOSIS_BASES,
        "merge_source": MERGE_REVISION_SOURCE,
        "migration_sources": [MIGRATION_REVISION_SOURCE, PROPAGATED_REVISION_SOURCE, UNLINK_REVISION_SOURCE],
        "organs": [organ.name for organ in DEFAULT_ORGANS],
        "stains": STAINS,
        "measurements": MEASUREMENTS,
        "photo_protocol_cells": [PhotoProtocol(STAINS[0], flag, 1).description for flag in (False, True)],
        "shared_directory_files": [POINTER_FILE_NAME, COMMON_MARKER_FILE_NAME],
    }
    assert_snapshot("stored_values", values)


def describe_schema(database):
    """Return the columns of each table and index, without the random suffix of an index's name."""
    columns = {}
    for kind, name in database.execute("SELECT type, name FROM sqlite_master WHERE sql IS NOT NULL").fetchall():
        rows = database.execute(f"SELECT name FROM pragma_{kind}_info(?)", (name,))
        column_names = [column for (column,) in rows]
        stable_name = re.sub(r"_[0-9a-f]{12}$", f" by {column_names[0]}", name)
        columns[f"{kind} {stable_name}"] = column_names
    return columns


def test_format_2_fixture_has_the_schema_of_the_snapshot(tmp_path):
    with closing(sqlite3.connect(shutil.copy(FIXTURE_DIRECTORY / "home" / "cases.sqlite", tmp_path))) as database:
        assert describe_schema(database) == json.loads((SNAPSHOT_DIRECTORY / "register_schema.json").read_bytes())


def test_register_schema_matches_the_snapshot():
    with closing(sqlite3.connect(":memory:")) as database:
        create_tables(database)
        assert_snapshot("register_3_schema", describe_schema(database))


# The command line.


def walk_commands(command=main, path=()):
    """Yield the space-separated name and the object of `command` and every subcommand."""
    yield " ".join(path), command
    if isinstance(command, click.Group):
        for name, subcommand in sorted(command.commands.items()):
            yield from walk_commands(subcommand, (*path, name))


def describe_parameter(parameter):
    is_option = isinstance(parameter, click.Option)
    traits = {
        "required": parameter.required,
        "flag": is_option and parameter.is_flag,
        "multiple": parameter.multiple,
        f"nargs={parameter.nargs}": parameter.nargs != 1,
        f"default={parameter.default}": is_option and parameter.show_default,
    }
    if isinstance(parameter.type, click.Choice):
        traits[f"choices={'|'.join(parameter.type.choices)}"] = True
    return " ".join(trait for trait, applies in traits.items() if applies)


def test_commands_match_the_snapshot():
    commands = {
        name or "needlepoint-cli": {
            "arguments": [
                [parameter.human_readable_name, describe_parameter(parameter)]
                for parameter in command.params
                if isinstance(parameter, click.Argument)
            ],
            "options": {
                " ".join([*parameter.opts, *parameter.secondary_opts]): describe_parameter(parameter)
                for parameter in command.params
                if isinstance(parameter, click.Option)
            },
        }
        for name, command in walk_commands()
    }
    assert_snapshot("cli_commands", commands)


def run_command(*arguments):
    result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.stderr
    return result.stdout


def collect_keys(value, path="$", keys=None):
    """Return the sorted, space-separated keys of each object in the JSON `value`, by the object's path."""
    keys = {} if keys is None else keys
    if isinstance(value, dict):
        keys[path] = " ".join(sorted({*value, *keys.get(path, "").split()}))
        for key, item in value.items():
            collect_keys(item, f"{path}.{key}", keys)
    elif isinstance(value, list):
        for item in value:
            collect_keys(item, f"{path}[]", keys)
    return keys


@pytest.fixture(scope="module")
def cli_outputs(tmp_path_factory):
    """Run the commands once. Return their JSON outputs by command and variant, and the directory of their files."""
    output_directory = tmp_path_factory.mktemp("cli")
    outputs = {}
    shutil.copytree(FIXTURE_DIRECTORY / "home", output_directory / "home")
    training, three_classes, validation, archive = (
        TABLE_DIRECTORY / f"{name}.csv" for name in ("training", "three-classes", "validation", "archive")
    )
    settings = ("--methods", "logistic", "--folds", "2")
    json_commands = {
        "inspect": [training],
        "train: two classes": [
            *(training, *settings, "--repeats", "2", "--test-after", "2023-12-31"),
            *("--out", "two.needlepoint", "--predictions", "train-two-classes.csv"),
        ],
        "train: three classes": [
            *(three_classes, *settings, "--healthy", "normal"),
            *("--out", "three.needlepoint", "--predictions", "train-three-classes.csv"),
        ],
        "evaluate: two classes": ["two.needlepoint", validation],
        "evaluate: three classes": ["three.needlepoint", three_classes],
        "recalibrate": ["two.needlepoint", validation, "--out", "new.needlepoint", "--predictions", "recalibrate.csv"],
        "audit: register": ["--form", "Archive", "--out", "audit.csv"],
        "audit: file": [archive],
        "cases import": [archive, "--form", "Archive", "--author", "AB", "--doubtful", "leave-out"],
        "cases score": [FIXTURE_DIRECTORY / "home" / "models" / "63a4ba866788.needlepoint", "--author", "AB"],
    }
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setenv("NEEDLEPOINT_HOME", str(output_directory / "home"))
        monkeypatch.chdir(output_directory)
        for name, arguments in json_commands.items():
            outputs[name] = json.loads(run_command(*name.partition(":")[0].split(), *arguments, "--json"))
        for count in ("two", "three"):
            patients = TABLE_DIRECTORY / "patients.csv"
            run_command("predict", f"{count}.needlepoint", patients, "--out", f"predict-{count}-classes.csv")
        run_command("cases", "export", "--form", "Archive", "--out", "cases-export.csv")
        run_command(
            *("measure", FIXTURE_DIRECTORY / "photos" / "R0.png", "--scale", "0.25", "--minimum", "5"),
            *("--stain", "pap", "--out", "measure-nuclei.csv", "--cases", "measure-cases.csv"),
        )
    return outputs, output_directory


def test_json_keys_match_the_snapshot(cli_outputs):
    outputs, _ = cli_outputs
    json_commands = {
        name for name, command in walk_commands() if any("--json" in parameter.opts for parameter in command.params)
    }
    assert {name.partition(":")[0] for name in outputs} == json_commands
    assert_snapshot("cli_json_keys", {name: collect_keys(output) for name, output in outputs.items()})


def test_csv_columns_match_the_snapshot(cli_outputs):
    _, output_directory = cli_outputs
    headers = {
        path.stem: next(csv.reader(path.read_text(encoding="utf-8-sig").splitlines()))
        for path in sorted(output_directory.glob("*.csv"))
    }
    assert_snapshot("cli_csv_columns", headers)


# The Python interface.


def describe_signature(function):
    """Return the signature of `function` without annotations."""
    signature = inspect.signature(function)
    parameters = [parameter.replace(annotation=parameter.empty) for parameter in signature.parameters.values()]
    return str(inspect.Signature(parameters))


def describe_members(public_class):
    """Return the public properties and the public methods' signatures that `public_class` defines."""
    return {
        name: describe_signature(member) if inspect.isfunction(member) else "property"
        for name, member in vars(public_class).items()
        if not name.startswith("_") and (inspect.isfunction(member) or isinstance(member, property))
    }


def test_python_interface_matches_the_snapshot():
    public = {name: getattr(needlepoint, name) for name in needlepoint.__all__}
    classifier = public["NeedlepointClassifier"]
    interface = {
        "__all__": sorted(public),
        "functions": {name: describe_signature(value) for name, value in public.items() if inspect.isfunction(value)},
        "keyword_options": {
            "reading": sorted(READ_OPTION_NAMES),
            "roles": sorted(TABLE_OPTION_NAMES),
            "settings": sorted(SETTING_NAMES),
        },
        "RiskModel": describe_members(public["RiskModel"]),
        "Evaluation": describe_members(public["Evaluation"]),
        "NeedlepointClassifier": {
            name: describe_signature(getattr(classifier, name))
            for name in ("__init__", "fit", "predict", "predict_proba")
        },
    }
    assert_snapshot("python_interface", interface)


def test_python_results_match_the_snapshot():
    model = needlepoint.train(TABLE_DIRECTORY / "training.csv", methods="logistic", folds=2, test_after="2023-12-31")
    patients = pd.read_csv(TABLE_DIRECTORY / "validation.csv")
    frames = {
        "predict": model.predict(patients),
        "performance": model.performance(),
        "compare_methods": model.compare_methods(),
        "out_of_fold": model.out_of_fold(),
        "odds_ratios": model.odds_ratios(),
        "shorter_forms": model.shorter_forms(),
    }
    results = {name: {"index": frame.index.name, "columns": list(frame)} for name, frame in frames.items()}
    results["later.validation.cases"] = attrgetter("later.validation.cases")(model)
    classifier = needlepoint.NeedlepointClassifier(methods=("logistic",))
    classifier.fit(patients[["size", "grade"]], patients["diagnosis"])
    results["support_"] = attrgetter("support_")(classifier).tolist()
    resource_directory = attrgetter("FOLDER")(import_module("needlepoint.resources"))
    results["resources.FOLDER"] = (resource_directory / "examples" / "wisconsin-diagnostic.csv").is_file()
    assert_snapshot("python_results", results)
