"""The message catalogs, their use in the source, and the assertions that tests make about messages."""

import ast
import importlib
import pickle
import pkgutil
from collections import Counter
from pathlib import Path

import pytest

from needlepoint import messages
from needlepoint.api.study import TrainingBlockedError
from needlepoint.errors import InputError
from needlepoint.findings import Finding
from needlepoint.messages.code import MESSAGE_FORMATTER, MessageCode
from needlepoint.register.store.documents import DamagedRegisterError
from needlepoint.workflows.labelled_dataset import UnknownLabelsError
from tests.message_checks import contains_message, raises_code

PROJECT_ROOT = Path(__file__).parents[2]


class SampleMessage(MessageCode):
    """A catalog for these tests only."""

    ROWS_SKIPPED = "{row_count:count row} of {column:quoted} were skipped."
    FILE_EMPTY = "The file is empty."
    OPTION_UNKNOWN = "There is no option {name!r}."
    WRAPPED = "{reason}"


def load_catalogs():
    """Return every catalog class of the `messages` package by its name."""
    for module in pkgutil.walk_packages(messages.__path__, f"{messages.__name__}."):
        importlib.import_module(module.name)
    catalogs = [catalog for catalog in MessageCode.__subclasses__() if catalog.__module__.startswith(messages.__name__)]
    catalogs_by_name = {catalog.__name__: catalog for catalog in catalogs}
    assert len(catalogs_by_name) == len(catalogs), "two catalogs have the same name"
    return catalogs_by_name


CATALOGS = load_catalogs()


@pytest.fixture(scope="module")
def source_nodes():
    """Return every AST node of the application's source, with its file's relative path."""
    paths = sorted(path for directory in ("engine", "gui") for path in (PROJECT_ROOT / directory).rglob("*.py"))
    return [(path.relative_to(PROJECT_ROOT), node) for path in paths for node in ast.walk(ast.parse(path.read_bytes()))]


@pytest.fixture(scope="module")
def error_class_names(source_nodes):
    """Return the names of `InputError` and its direct and indirect subclasses."""
    classes = [node for _, node in source_nodes if isinstance(node, ast.ClassDef)]
    names = set()
    new_names = {"InputError"}
    while new_names:
        names |= new_names
        new_names = {node.name for node in classes if names & set(map(get_final_name, node.bases))} - names
    return names


def get_final_name(node):
    """Return `c` for the expression `c` or `a.b.c`, and None for any other expression."""
    return getattr(node, "id", None) or getattr(node, "attr", None)


def resolve_codes(node):
    """Return the catalog members that `node` names, either directly or in the branches of a conditional expression."""
    match node:
        case ast.IfExp():
            return [*resolve_codes(node.body), *resolve_codes(node.orelse)]
        case ast.Attribute(value=ast.Name(id=catalog_name)) if catalog_name in CATALOGS:
            return [CATALOGS[catalog_name][node.attr]]
    return []


def list_placeholders(message_code):
    """Return the names of the values that the template of `message_code` needs."""
    return {name for _, name, _, _ in MESSAGE_FORMATTER.parse(message_code.value) if name is not None}


def find_missing_placeholders(node, error_class_names):
    """Return the placeholders that `node` omits, if it renders a code or constructs an error with literal keywords."""
    if not isinstance(node, ast.Call) or any(keyword.arg is None for keyword in node.keywords):
        return set()
    function_name = get_final_name(node.func)
    if function_name == "render" and isinstance(node.func, ast.Attribute):
        message_codes = resolve_codes(node.func.value)
    elif function_name in {*error_class_names, "__init__"} and node.args:
        message_codes = resolve_codes(node.args[0])
    else:
        return set()
    placeholders = {name for message_code in message_codes for name in list_placeholders(message_code)}
    return placeholders - {keyword.arg for keyword in node.keywords}


def is_text_expression(node):
    """Return True if the syntax of `node` shows that it evaluates to a string."""
    match node:
        case ast.Constant(value=str()) | ast.JoinedStr():
            return True
        case ast.Call():
            return get_final_name(node.func) in ("str", "format", "join", "render")
        case ast.BinOp():
            return is_text_expression(node.left) or is_text_expression(node.right)
        case ast.IfExp():
            return is_text_expression(node.body) or is_text_expression(node.orelse)
    return False


def is_error_with_text(node, error_class_names):
    """Return True if `node` constructs an error whose first argument is a string."""
    match node:
        case ast.Call(args=[first_argument, *_]):
            return get_final_name(node.func) in error_class_names and is_text_expression(first_argument)
    return False


def parse_expression(source):
    return ast.parse(source, mode="eval").body


# The catalogs and the source.


def test_codes_are_unique_across_catalogs():
    code_counts = Counter(member.code for catalog in CATALOGS.values() for member in catalog)
    assert code_counts
    assert [code for code, count in code_counts.items() if count > 1] == []


@pytest.mark.parametrize("catalog_name", sorted(CATALOGS))
def test_no_member_is_an_alias(catalog_name):
    """`Enum` silently turns a member into an alias if an earlier member has the same template."""
    assert [name for name, member in CATALOGS[catalog_name].__members__.items() if name != member.name] == []


def test_every_member_is_used_in_the_source(source_nodes):
    used_codes = {message_code for _, node in source_nodes for message_code in resolve_codes(node)}
    assert [member for catalog in CATALOGS.values() for member in catalog if member not in used_codes] == []


def test_calls_supply_every_placeholder(source_nodes, error_class_names):
    problems = [
        f"{path}:{node.lineno} omits {sorted(missing_names)}"
        for path, node in source_nodes
        if (missing_names := find_missing_placeholders(node, error_class_names))
    ]
    assert problems == []


def test_no_input_error_is_given_a_string(source_nodes, error_class_names):
    locations = [f"{path}:{node.lineno}" for path, node in source_nodes if is_error_with_text(node, error_class_names)]
    assert locations == []


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("TableMessage.TABLE_FILE_NOT_FOUND.render()", {"path"}),
        ("TableMessage.TABLE_FILE_NOT_FOUND.render(path=path)", set()),
        ("TableMessage.TABLE_FILE_NOT_FOUND.render(**values)", set()),
        ("InputError(TableMessage.TABLE_FILE_NOT_FOUND, file_name=name)", {"path"}),
        ("PassphraseError(TableMessage.TABLE_FILE_EMPTY if exists else TableMessage.TABLE_FILE_NOT_FOUND)", {"path"}),
        ("super().__init__(TableMessage.TABLE_FILE_NOT_FOUND)", {"path"}),
    ],
)
def test_source_check_detects_missing_placeholders(source, expected, error_class_names):
    assert find_missing_placeholders(parse_expression(source), error_class_names) == expected


@pytest.mark.parametrize("argument", ["'text'", "f'{name}'", "str(error)", "code.render()", "prefix + 'text'"])
def test_source_check_detects_a_string_argument(argument, error_class_names):
    assert is_error_with_text(parse_expression(f"PassphraseError({argument})"), error_class_names)


# Errors and formatting.


@pytest.mark.parametrize(
    "error",
    [
        DamagedRegisterError(),
        UnknownLabelsError("diagnosis", ["0", "1"]),
        TrainingBlockedError(Finding("outcome_needed", "Example text.", "stop")),
    ],
    ids=lambda error: type(error).__name__,
)
def test_input_error_subclass_survives_pickling(error):
    """Worker processes return errors by pickling them, and each of these classes has its own constructor."""
    restored_error = pickle.loads(pickle.dumps(error))
    assert type(restored_error) is type(error)
    assert str(restored_error) == str(error)
    assert restored_error.message_code is error.message_code
    assert vars(restored_error) == vars(error)


@pytest.mark.parametrize(
    ("format_spec", "value", "expected"),
    [
        ("quoted", "a", "“a”"),
        ("quoted", "x" * 61, f"“{'x' * 59}…”"),
        ("quoted_list", ["a", "b"], "“a” and “b”"),
        ("quoted_list", list("abcdef"), "“a”, “b”, “c”, “d”, “e” and 1 more"),
        ("quoted_list 2", list("abcde"), "“a”, “b” and 3 more"),
        ("list", list("abc"), "a, b and c"),
        ("list", list("abcdefg"), "a, b, c, d, e and 2 more"),
        ("list 10", list("abcdefg"), "a, b, c, d, e, f and g"),
        ("count row", 1, "1 row"),
        ("count row", 1200, "1,200 rows"),
        ("count later row", 2, "2 later rows"),
        ("figure", 0.012345, "0.0123"),
        ("figure", 17.99, "18"),
        ("number", 1234.56789, "1234.56789"),
        ("number", 3.0, "3"),
        (".0%", 0.25, "25%"),
    ],
)
def test_format_specification_renders_as_documented(format_spec, value, expected):
    assert MESSAGE_FORMATTER.format(f"{{value:{format_spec}}}", value=value) == expected


# The assertions in `tests.message_checks`.


def test_raises_code_accepts_a_subset_of_the_values():
    with raises_code(SampleMessage.ROWS_SKIPPED, row_count=5):
        raise InputError(SampleMessage.ROWS_SKIPPED, row_count=5, column="size")


def test_raises_code_fails_if_nothing_is_raised():
    with pytest.raises(pytest.fail.Exception), raises_code(SampleMessage.FILE_EMPTY):
        pass


@pytest.mark.parametrize(
    ("message_code", "expected_values", "failure_type"),
    [
        (SampleMessage.FILE_EMPTY, {}, AssertionError),
        (SampleMessage.ROWS_SKIPPED, {"row_count": 6}, AssertionError),
        (SampleMessage.ROWS_SKIPPED, {"line_count": 5}, KeyError),
    ],
)
def test_raises_code_fails_on_another_code_or_value(message_code, expected_values, failure_type):
    with pytest.raises(failure_type), raises_code(message_code, **expected_values):
        raise InputError(SampleMessage.ROWS_SKIPPED, row_count=5, column="size")


def test_raises_code_propagates_other_exceptions():
    with pytest.raises(OSError, match="unrelated"), raises_code(SampleMessage.FILE_EMPTY):
        raise OSError("unrelated")


@pytest.mark.parametrize(
    ("message_code", "expected_values", "expected"),
    [
        (SampleMessage.ROWS_SKIPPED, {}, True),
        (SampleMessage.ROWS_SKIPPED, {"row_count": 25, "column": "size"}, True),
        (SampleMessage.ROWS_SKIPPED, {"row_count": 5}, False),
        (SampleMessage.ROWS_SKIPPED, {"column": "area"}, False),
        (SampleMessage.FILE_EMPTY, {}, False),
    ],
)
def test_contains_message_compares_template_and_values(message_code, expected_values, expected):
    text = "Warning: 25 rows of “size”\n  were skipped. Continue?"
    assert contains_message(text, message_code, **expected_values) is expected


def test_contains_message_applies_conversions():
    text = SampleMessage.OPTION_UNKNOWN.render(name="size")
    assert contains_message(text, SampleMessage.OPTION_UNKNOWN, name="size")
    assert not contains_message(text, SampleMessage.OPTION_UNKNOWN, name="area")


def test_contains_message_rejects_an_unknown_placeholder():
    with pytest.raises(ValueError, match="line_count"):
        contains_message("Any text.", SampleMessage.ROWS_SKIPPED, line_count=5)


def test_contains_message_rejects_a_template_that_matches_any_text():
    with pytest.raises(ValueError, match="WRAPPED"):
        contains_message("Any text.", SampleMessage.WRAPPED)
