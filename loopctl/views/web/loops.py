"""Finding a loop, filling in its inputs, reading its launch card and running it once."""

import ast
import os
from typing import Any, NamedTuple
from urllib.parse import parse_qsl, quote, urlencode

from loopctl.errors import UsageError
from loopctl.spec import catalog
from loopctl.spec.inputs import as_text
from loopctl.spec.reader import read_source, read_spec
from loopctl.text import one_line
from loopctl.views.web import commands
from loopctl.views.web.visit import NotFound, Page, Redirect, Visit

PREFIX = "input."  # of a form field's name


class Field(NamedTuple):
    name: str
    default: str | None  # None where the input is required
    help: str = ""


def search(visit: Visit) -> Page:
    found = catalog.search(visit.get("q"), visit.directory)
    return Page("loops.html", {"entries": found, "query": visit.get("q")})


def form(visit: Visit) -> Page:
    """A loop's input form. It shows no launch card, as making one runs a graph's code."""
    return _page(_entry(visit), {"directory": str(visit.directory)})


def launch(visit: Visit) -> Redirect:
    """Show the launch card. Given the version on that card, start the run that it describes."""
    entry, version = _entry(visit), visit.get("version")
    source = dict(parse_qsl(visit.get("reviewed"))) if version else visit.values
    given = {
        name: value.replace("\r\n", "\n")
        for name, value in source.items()
        if value and (name.startswith(PREFIX) or name in ("directory", "worktree"))
    }
    given["directory"] = _work_directory(visit, given.get("directory", ""))
    inputs = {name.removeprefix(PREFIX): given[name] for name in given if name.startswith(PREFIX)}
    arguments = [f"--input={name}={value}" for name, value in inputs.items()]
    arguments += [f"--directory={given['directory']}", *["--worktree"] * ("worktree" in given)]
    arguments.append(f"{entry.path}:{entry.name}" if entry.kind == "graph" else str(entry.path))
    planned = None

    def show_form(refusal: str = "") -> Redirect:
        # At an address of its own, since a browser cannot go back to the answer to a POST.
        page = _page(entry, given, planned, refusal)
        return Redirect(f"/loops/{quote(entry.name, safe='')}", page=page)

    try:
        planned = commands.ask("run", "--dry-run", "--json", *arguments)
        if not version:
            return show_form()
        if planned["version"] != version:
            raise UsageError(f"{entry.name} changed, so nothing was started. Read the card again.")
        run = commands.start_run(*arguments)
    except UsageError as error:
        return show_form(str(error))
    if run is None:
        return Redirect("/", f"{entry.name} has made no run yet. It shows here once it does.")
    return Redirect(f"/runs/{run}")


def _work_directory(visit: Visit, typed: str) -> str:
    """The directory that was typed, read as a shell would from where the page was started."""
    if typed and os.path.isdir(exact := visit.directory / typed):  # its name may end in a space
        return os.path.realpath(exact)
    return os.path.realpath(visit.directory / os.path.expanduser(typed.strip()))


def _entry(visit: Visit) -> catalog.Entry:
    """What `loopctl run NAME` would run. An address may give only a name, never a path."""
    name = visit.get("loop")
    if entry := catalog.find_named(name, visit.directory):
        return entry
    raise NotFound(f"There is no loop named {one_line(name)}.")


def _page(
    entry: catalog.Entry, given: dict[str, str], planned: Any = None, refusal: str = ""
) -> Page:
    values = {
        "entry": entry,
        "fields": [] if entry.problem else _fields(entry),
        "given": given,
        "reviewed": urlencode(given),
        "planned": planned,
        "refusal": refusal or entry.problem,
    }
    return Page("loop.html", values, 400 if refusal else 200)


def _fields(entry: catalog.Entry) -> list[Field]:
    if entry.kind == "graph":
        return _parameters(entry)
    spec = read_spec(entry.path)
    fields = [Field(name, each.default, each.help) for name, each in spec.inputs.items()]
    if spec.graph:
        declared = {name.replace("-", "_") for name in spec.inputs}
        graph = catalog.find_graph(spec.graph, entry.path.parent)
        fields += [field for field in _parameters(graph) if field.name not in declared]
    return fields


def _parameters(entry: catalog.Entry) -> list[Field]:
    """A graph's inputs, read from its source without running it."""
    if entry.problem:
        return []
    for function in ast.parse(read_source(entry.path)).body:
        if isinstance(function, ast.FunctionDef) and any(
            isinstance(node, ast.Constant) and node.value == entry.name
            for decorator in function.decorator_list
            for node in ast.walk(decorator)
        ):
            given = function.args
            names = [*given.posonlyargs, *given.args]
            required = [None] * (len(names) - len(given.defaults))
            defaults = [*required, *given.defaults, *given.kw_defaults]
            pairs = list(zip([*names, *given.kwonlyargs], defaults, strict=True))[1:]
            return [_field(name.arg, default) for name, default in pairs]
    return []


def _field(name: str, default: ast.expr | None) -> Field:
    """A default is shown as it would be typed, which for a list or a mapping is JSON."""
    if default is None:
        return Field(name, None)
    try:
        value = ast.literal_eval(default)
        return Field(name, "" if value is None else as_text(value))
    except (ValueError, TypeError):  # only running the graph's code could tell its value
        return Field(name, "", f"If left empty: {ast.unparse(default)}")
