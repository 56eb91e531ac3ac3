"""What the shell offers on Tab. It answers at once, makes no store, and never shows an error."""

import os
import re
from contextlib import suppress
from pathlib import Path

import typer

from loopctl.errors import UsageError
from loopctl.store import home, open_store
from loopctl.store.figures import loop_names

MAX_SUGGESTIONS = 30
# A spec's name or a graph's id, without the cost of checking every file.
_NAME = rb"(?m)^name: *['\"]?([\w.-]+)"
_GRAPH_ID = rb"(?m)^@[\w.]*graph\(\s*(?:id\s*=\s*)?['\"]([\w.-]+)"


def runs(incomplete: str) -> list[str]:
    with suppress(UsageError):
        if home().exists():
            rows = open_store().runs(prefix=incomplete or None, limit=MAX_SUGGESTIONS)
            return [row.id for row in rows] + stored_loops(incomplete)
    return []


def stored_loops(incomplete: str) -> list[str]:
    with suppress(UsageError):
        if home().exists():
            return _shell_safe(loop_names(open_store(), incomplete, MAX_SUGGESTIONS))
    return []


def loops(ctx: typer.Context, incomplete: str) -> list[str]:
    """Names. With none to offer, the shell completes a path."""
    from loopctl.spec import catalog

    names = set()
    for path in catalog.files(Path(), Path(ctx.params.get("directory") or "")):
        with suppress(OSError), path.open("rb") as file:
            is_graph = path.suffix == ".py"
            found = re.findall(_GRAPH_ID if is_graph else _NAME, file.read(1 << 20))
            names |= set(map(os.fsdecode, found)) or (set() if is_graph else {path.stem})
    return _shell_safe(sorted(name for name in names if name.startswith(incomplete)))


def _shell_safe(names: list[str]) -> list[str]:
    """Bash puts a completion on the command line unquoted, and a file's name can be anything."""
    return [name for name in names if re.fullmatch(r"\w[\w.-]*", name)]
