"""Rules for the source that no linter holds it to."""

import ast
from collections import Counter
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

import loopctl

ROOT = Path(loopctl.__file__).parent


@pytest.fixture(scope="module")
def modules():
    return {
        ".".join(file.relative_to(ROOT.parent).with_suffix("").parts).removesuffix(".__init__"): (
            ast.parse(file.read_bytes())
        )
        for file in ROOT.rglob("*.py")
    }


def statements(node):
    """Those at any depth, but for what only a type checker reads."""
    for child in ast.iter_child_nodes(node):
        is_for_types = isinstance(child, ast.If) and ast.unparse(child.test) == "TYPE_CHECKING"
        if not (is_for_types or isinstance(child, ast.expr)):
            yield child
            yield from statements(child)


def test_no_class_name_is_used_twice(modules):
    names = Counter(
        node.name
        for tree in modules.values()
        for node in statements(tree)
        if isinstance(node, ast.ClassDef)
    )
    assert [name for name, uses in names.items() if uses > 1] == []


def test_imports_form_no_cycle_even_inside_functions(modules):
    imports = {
        name: {
            whole if (whole := f"{node.module}.{alias.name}") in modules else node.module
            for node in statements(tree)
            if isinstance(node, ast.ImportFrom)
            for alias in node.names
        }
        for name, tree in modules.items()
    }
    order = list(TopologicalSorter(imports).static_order())  # raises CycleError, with the cycle
    assert order.index("loopctl.errors") < order.index("loopctl.run.drive")
