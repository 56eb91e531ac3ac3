"""Fill the reference's generated tables from the code. Without --write, name the stale pages.

A table stands between `<!-- generated: NAME -->` and `<!-- end -->`, and `TABLES` has each name.
"""

import inspect
import pkgutil
import re
import runpy
import sys
from pathlib import Path
from typing import get_args

import yaml

from loopctl import events, toolchains
from loopctl.spec import catalog
from loopctl.spec.reader import read_spec
from loopctl.spec.units import format_duration

ROOT = Path(__file__).parent.parent
GENERATED = re.compile(r"(?s)(<!-- generated: (\w+) -->\n).*?(<!-- end -->)")
TOOL_HEADINGS = {"runner": "Test runners", "linter": "Linters and type checkers"}


def table(headings, rows):
    lines = [headings, *([cell.replace("|", "\\|") for cell in row] for row in rows)]
    first, *rest = ("| " + " | ".join(line) + " |" for line in lines)
    return "\n".join([first, "|---" * len(headings) + "|", *rest])


def code(names):
    return ", ".join(f"`{name}`" for name in names)


def input_names(is_required):
    return ", ".join(f"**`{x}`**" if is_required[x] else f"`{x}`" for x in is_required)


def built_in(kind):
    # As a project's own `loops` folder, they hide any of the same name in the user's.
    found = catalog.entries(catalog.built_in_folder().parent)
    return [entry for entry in found if (entry.kind, entry.origin) == (kind, "project")]


def loops():
    rows = []
    for entry in built_in("loop"):
        inputs = read_spec(entry.path).inputs
        is_required = {name: each.default is None for name, each in inputs.items()}
        rows.append([f"`{entry.name}`", entry.title, input_names(is_required)])
    return table(["Loop", "What it does", "Inputs"], rows)


def graphs():
    rows = []
    for entry in built_in("graph"):
        graph = runpy.run_path(str(entry.path))[entry.name.replace("-", "_")]
        _, *parameters = inspect.signature(graph).parameters.values()
        is_required = {each.name: each.default is each.empty for each in parameters}
        rows.append([f"`{entry.name}`", entry.title, input_names(is_required)])
    return table(["Graph", "What it does", "Inputs"], rows)


def event_types():
    rows = []
    for kind in get_args(events.Event):
        assert kind.__doc__, f"{kind.__name__} needs a docstring, which the reference shows"
        fields = [name for name in kind.__struct_fields__ if name != "at"]
        rows.append(
            [f"`{kind.__struct_config__.tag}`", code(fields), " ".join(kind.__doc__.split())]
        )
    return table(["Type", "Fields", "Meaning"], rows)


def action():
    defined = yaml.safe_load((ROOT / "action.yml").read_text())
    tables = []
    for heading, key in (("Input", "inputs"), ("Output", "outputs")):
        rows = [[f"`{name}`", each["description"]] for name, each in defined[key].items()]
        tables.append(table([heading, "Meaning"], rows))
    return "\n\n".join(tables)


def tools():
    parts = []
    for kind, heading in TOOL_HEADINGS.items():
        known = [tool for tool in toolchains.known() if tool.kind == kind and tool.commands]
        known.sort(key=lambda tool: tool.commands[0])
        rows = [
            [code(tool.commands), code(tool.settings), code(tool.sections)]
            for tool in known
            if tool.reader
        ]
        others = code(tool.commands[0] for tool in known if not tool.reader)
        parts += [
            f"## {heading}",
            table(["Started as", "Its own settings", "Has a section in"], rows),
            f"These are recognised, but have no reader of their own: {others}.",
        ]
    starters = (tool for tool in toolchains.known() if tool.kind in ("tasks", "coverage"))
    names = code(sorted(tool.commands[0] for tool in starters if tool.commands))
    return "\n\n".join([*parts, "## Task runners and coverage tools", f"{names}."])


def amount(constant):
    """A constant's value, in the unit that its name ends with."""
    value = pkgutil.resolve_name(f"loopctl.{constant}")
    if constant.endswith("_SECONDS"):
        return format_duration(value)
    if constant.endswith("_BYTES"):
        for unit, size in (("GB", 10**9), ("MB", 1 << 20), ("MB", 10**6), ("KB", 1 << 10)):
            if value % size == 0:
                return f"{value // size} {unit}"
        return f"{value:,} bytes"
    return f"{value:,}"


def limits():
    parts = []
    for heading, listed in yaml.safe_load((ROOT / "scripts/limits.yaml").read_text()).items():
        rows = [[what, amount(constant)] for what, constant in listed.items()]
        parts += [f"## {heading}", table(["What", "At most"], rows)]
    return "\n\n".join(parts)


TABLES = {
    "loops": loops,
    "graphs": graphs,
    "events": event_types,
    "action": action,
    "toolchains": tools,
    "limits": limits,
}


def stale_pages():
    """The current text of each page whose tables differ from the code."""
    stale = {}
    for page in sorted(ROOT.glob("docs/reference/*.md")):
        written = page.read_text()
        current = GENERATED.sub(lambda x: f"{x[1]}\n{TABLES[x[2]]()}\n\n{x[3]}", written)
        if current != written:
            stale[page] = current
    return stale


if __name__ == "__main__":
    for page, text in stale_pages().items():
        page.write_text(text) if "--write" in sys.argv else print(page)
