"""The scripts beside a loop that lies outside the repository, which travel with its run.

A loop's folder may be someone's home, so only what its commands lead to is sent.
"""

import os
import re
from collections.abc import Iterator
from pathlib import Path

import msgspec

from loopctl import events as e
from loopctl.errors import UsageError
from loopctl.process.secrets import MASK, variable_of
from loopctl.spec.rules import texts_in
from loopctl.store.packs import masked, unmasked

MAX_FILES = 1000
MAX_BYTES = 10 << 20

_VARIABLE = r"LOOPCTL_LOOP_DIR\}?[\"']?"
_NAMED = re.compile(rf"\"\$\{{?LOOPCTL_LOOP_DIR\}}?/([^\"$]+)\"|{_VARIABLE}/[\"']?([\w./+@-]+)")
_BARE = re.compile(rf"{_VARIABLE}(?![\"'}}]*/[\"']?[\w.])")
_WORD = re.compile(r"[\w./+@-]+")


def gather(definition: e.Definition) -> dict[Path, bytes]:
    """What the loop's commands name under $LOOPCTL_LOOP_DIR, and what those files name in turn."""
    assert definition.path
    folder = Path(definition.path).parent
    texts = [*definition.sources.values(), *(text for _, text in texts_in(definition.spec))]
    pending: list[Path] = []
    for text in texts:
        pending += _named(text, folder)
        if _BARE.search(text):  # as in: cd "$LOOPCTL_LOOP_DIR" && ./check.sh
            pending += _neighbours(text, folder, folder)
    found: dict[Path, bytes] = {}
    size = 0
    while pending:
        if (file := pending.pop()) in found:
            continue
        size += file.stat().st_size
        if len(found) >= MAX_FILES or size > MAX_BYTES:
            raise UsageError(
                f"The loop's scripts in {folder} are over {MAX_FILES:,} files or "
                f"{MAX_BYTES >> 20} MB. Keep the loop in the repository."
            )
        found[file] = file.read_bytes()
        if b"\0" not in found[file]:
            text = found[file].decode(errors="replace")
            pending += [*_named(text, folder), *_neighbours(text, file.parent, folder)]
    return found


def _named(text: str, folder: Path) -> Iterator[Path]:
    for quoted, plain in _NAMED.findall(text):
        path = Path(os.path.normpath(folder / (quoted or plain)))
        if path.exists() and not path.is_relative_to(folder):
            raise UsageError(f"{path} is outside the loop's folder, so workers cannot be sent it.")
        if path.is_file():
            yield path
        elif path != folder:
            for file in path.rglob("*"):
                if file.is_file() and _is_visible(file.relative_to(path)):
                    yield file


def _neighbours(text: str, beside: Path, folder: Path) -> Iterator[Path]:
    """The files that a script's words may stand for: by their path, or as a Python module."""
    words = {word.lstrip("/") for word in _WORD.findall(text) if len(word) < 200}
    modules = re.findall(r"(?m)^\s*(?:from|import) +\.*([\w.]{1,200})", text)
    words.update(module.replace(".", "/") + ".py" for module in modules)
    for word in words:
        path = Path(os.path.normpath(beside / word))
        is_sendable = path.is_relative_to(folder) and _is_visible(path.relative_to(folder))
        if is_sendable and os.path.isfile(path):  # Path.is_file raises for too long a name
            yield path


def _is_visible(path: Path) -> bool:
    """Whether a path has no hidden part.

    A file such as .env is sent only if it is named in full.
    """
    return not any(part.startswith(".") or part == "__pycache__" for part in path.parts)


def pack(repo: e.Repo, name: str, file: Path, content: bytes) -> e.Repo:
    executable = [*repo.executable, name] if os.access(file, os.X_OK) else repo.executable
    return msgspec.structs.replace(
        repo, files={**repo.files, name: masked(content)}, executable=executable
    )


def unpack(repo: e.Repo, folder: Path) -> None:
    for name, content in repo.files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        script = unmasked(content)
        if written := re.search(MASK, script.decode(errors="replace")):
            raise UsageError(
                f"{name} holds the value of ${variable_of(written[1])}, which the database never "
                "does. Set that variable on the worker."
            )
        (folder / name).write_bytes(script)
        (folder / name).chmod(0o755 if name in repo.executable else 0o644)
