"""Import checks for the benchmarks, which are too slow to run here and use packages that may not be installed."""

import ast
import importlib
from pathlib import Path

import pytest

BENCHMARK_PATHS = sorted((Path(__file__).parents[1] / "benchmarks").glob("*.py"))


def is_importable(module_name, name):
    """Return a true value if `name` is an attribute or a submodule of `module_name`."""
    return hasattr(importlib.import_module(module_name), name) or importlib.import_module(f"{module_name}.{name}")


@pytest.mark.parametrize("script_path", BENCHMARK_PATHS, ids=lambda path: path.stem)
def test_benchmark_imports_resolve(script_path):
    for node in ast.walk(ast.parse(script_path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.ImportFrom) and node.module.startswith("needlepoint"):
            assert all(is_importable(node.module, alias.name) for alias in node.names)
