"""The options and the output that commands share."""

import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, BinaryIO

import msgspec
from typer import Argument, Option

from loopctl.errors import UsageError
from loopctl.shell.secrets import mask_json
from loopctl.state import State


def _complete_run(incomplete: str) -> list[tuple[str, str]]:
    from loopctl.store import open_store

    rows = open_store().runs(prefix=incomplete or None, limit=30)
    return [(row.id, f"{row.loop}, {row.status}") for row in rows] + _complete_loop(incomplete)


def _complete_loop(incomplete: str) -> list[tuple[str, str]]:
    from loopctl.spec import catalog
    from loopctl.text import one_line

    found = catalog.entries(Path.cwd())
    return [(x.name, one_line(x.title)) for x in found if x.name.startswith(incomplete)]


RUN = Argument(
    metavar="RUN",
    help="An id or its prefix, or a loop's name for its latest run.",
    autocompletion=_complete_run,
    show_default=False,
)
LOOP = Argument(
    metavar="LOOP",
    help="A name, or the path of a spec or graph.",
    autocompletion=_complete_loop,
    show_default=False,
)
Run = Annotated[str | None, RUN]
Json = Annotated[bool, Option("--json", help="Print one JSON document on stdout.")]
Events = Annotated[bool, Option("--events", help="Print each event as a JSON line on stdout.")]
Directory = Annotated[Path, Option("-C", "--directory", metavar="DIR", help="The work directory.")]
Inputs = Annotated[
    list[str] | None, Option("-i", "--input", metavar="NAME=VALUE", help="Set an input.")
]
RoundNumber = Annotated[int | None, Option("--round", metavar="N", help="Only this round.")]


def parse_inputs(pairs: Sequence[str] | None) -> dict[str, str]:
    inputs = {}
    for pair in pairs or ():
        name, equals, value = pair.partition("=")
        if not equals or not name.strip():
            raise UsageError(f"-i takes NAME=VALUE, not {pair!r}.")
        inputs[name.strip()] = value
    return inputs


def print_json(document: object, to: BinaryIO | None = None) -> None:
    to = to or sys.stdout.buffer
    to.write(msgspec.json.format(mask_json(msgspec.json.encode(document)), indent=2) + b"\n")
    to.flush()


def writable(path: Path | None) -> Path | None:
    """Check a file's place before any work, and pin it: a run changes the current directory."""
    if path is None:
        return None
    path = path.absolute()
    folder = next(parent for parent in path.parents if parent.exists())
    if (
        path.is_dir()
        or not folder.is_dir()
        or not os.access(path if path.exists() else folder, os.W_OK)
    ):
        raise UsageError(f"Cannot write the file {path}.")
    return path


def save(path: Path, content: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)


def save_result(state: State, path: Path | None) -> None:
    """Only a run that succeeded has a result, so a failed one leaves the last good file."""
    if path and (value := state.result) is not None:
        text = (
            value.encode()
            if isinstance(value, str)
            else msgspec.json.format(msgspec.json.encode(value))
        )
        save(path, text.removesuffix(b"\n") + b"\n")


def reserve_stdout() -> BinaryIO:
    """Keep stdout for JSON. From here on all else goes to stderr, even a graph's own prints."""
    sys.stdout.flush()
    reserved = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    return reserved
