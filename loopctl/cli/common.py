"""The options and the output that commands share."""

import os
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import IO, Annotated, Any, BinaryIO, TypeVar

import msgspec
from typer import Argument, Option

from loopctl.cli import completion
from loopctl.engine.state import State
from loopctl.errors import UsageError
from loopctl.process.secrets import mask, mask_json
from loopctl.spec import units

T = TypeVar("T")

RUN = Argument(
    metavar="RUN",
    help="An id or its prefix, or a loop's name for its latest run.",
    autocompletion=completion.runs,
    show_default=False,
)
LOOP = Argument(
    metavar="LOOP",
    help="A name, or the path of a spec or graph.",
    autocompletion=completion.loops,
    show_default=False,
)
STORED_LOOP = Argument(
    metavar="LOOP",
    help="The name of a loop that has run, or the path of its file.",
    autocompletion=completion.stored_loops,
    show_default=False,
)
Run = Annotated[str | None, RUN]
Json = Annotated[bool, Option("--json", help="Print one JSON document on stdout.")]
Events = Annotated[bool, Option("--events", help="Print each event as a JSON line on stdout.")]
Directory = Annotated[Path, Option("-C", "--directory", metavar="DIR", help="The work directory.")]
Inputs = Annotated[
    list[str] | None, Option("-i", "--input", metavar="NAME=VALUE", help="Set an input.")
]
Junit = Annotated[
    Path | None, Option("--junit", metavar="FILE", help="Write the verdict as JUnit XML.")
]
Issue = Annotated[str | None, Option(metavar="N|URL", help="Take the goal from this issue.")]
FromPr = Annotated[
    str | None,
    Option(metavar="N|URL", help="Work on this pull request's failing checks and comments."),
]
RoundNumber = Annotated[int | None, Option("--round", metavar="N", help="Only this round.")]
Backend = Annotated[str | None, Option(metavar="NAME", help="Every agent's back end.")]
Model = Annotated[str | None, Option(metavar="ID", help="Every agent's model.")]
AgentCommand = Annotated[
    str | None, Option(metavar="CMD", help="Use this program for every agent.")
]
Usd = Annotated[str | None, Option(metavar="X", help="US dollars for the whole run.")]
Tokens = Annotated[str | None, Option(metavar="N", help="A ceiling on the whole run's tokens.")]
Time = Annotated[str | None, Option(metavar="DURATION", help="Working time for the whole run.")]
Settings = Annotated[
    list[str] | None,
    Option("--set", metavar="KEY=VALUE", help="Override a key of the spec, such as budget.usd=5."),
]


def parse_settings(settings: Sequence[str] | None) -> dict[str, object]:
    if not settings:
        return {}
    from loopctl.spec.overrides import parse_setting  # YAML is slow to import

    return dict(map(parse_setting, settings))


def forge_keys(issue: str | None, from_pr: str | None, pr: bool) -> dict[str, str]:
    """The spec's keys for those of --issue, --from-pr and --pr that were given."""
    if "" in (issue, from_pr):
        raise UsageError("--issue and --from-pr take a number or a URL.")
    keys = {"issue": issue, "from_pr": from_pr, "deliver": "pr" if pr else None}
    return {key: value for key, value in keys.items() if value}


def parse_budget(usd: str | None, tokens: str | None, time: str | None) -> dict[str, float]:
    """Those of --usd, --tokens and --time that were given, by name."""
    budget = {
        "usd": parse_flag("--usd", usd, units.parse_usd),
        "tokens": parse_flag("--tokens", tokens, units.parse_count),
        "time": parse_flag("--time", time, units.parse_duration),
    }
    for name, value in budget.items():
        if value == 0:
            raise UsageError(f"--{name}: a budget of 0 allows no work.")
    return {name: value for name, value in budget.items() if value is not None}


def parse_flag(flag: str, text: str | None, parse: Callable[[str], T]) -> T | None:
    """A flag's value, or None if it was not given. An error names the flag."""
    try:
        return None if text is None else parse(text)
    except ValueError as error:
        raise UsageError(f"{flag}: {error}") from None


def require_round(state: State, number: int | None) -> None:
    if number is not None and not 1 <= number <= state.round:
        raise UsageError(f"Run {state.run} has no round {number}.")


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
    path = _resolved(path)
    folder = next(filter(os.path.exists, path.parents), path)
    if (
        os.path.isdir(path)
        or not folder.is_dir()
        or not os.access(path if os.path.exists(path) else folder, os.W_OK)
    ):
        raise UsageError(f"Cannot write the file {path}.")
    return path


def _resolved(path: Path) -> Path:
    is_device = Path(os.path.abspath(path)).is_relative_to("/dev")  # as /dev/stdout, a link
    return Path(os.path.abspath(path) if is_device else os.path.realpath(path))


def save(path: Path, content: bytes) -> None:
    """Write to a path that `writable` gave."""
    if _resolved(path) != path:  # a confined agent must not choose where we write
        raise UsageError(f"Cannot write the file {path}: it has become a symbolic link.")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
    except OSError as error:
        raise UsageError(f"Cannot write the file {path}: {error.strerror}.") from None


def save_result(state: State, path: Path | None) -> None:
    """Write a successful run's result to a file. A failed run leaves the last good one."""
    if path and (value := state.result) is not None:
        text = (
            mask(value).encode()
            if isinstance(value, str)
            else msgspec.json.format(mask_json(msgspec.json.encode(value)))
        )
        save(path, text.removesuffix(b"\n") + b"\n")


def reserve_stdout() -> BinaryIO:
    """Keep stdout for JSON. From here on all else goes to stderr, even a graph's own prints."""
    sys.stdout.flush()
    reserved = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    return reserved


def flush_streams(*more: IO[Any] | None) -> None:
    """Drop output that cannot be written: Python would try again as it exits, and exit with 120."""
    for stream in filter(None, (sys.stdout, sys.stderr, *more)):
        try:
            stream.flush()
        except OSError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
