"""The definitions that a loop has run with: finding, comparing and restoring them."""

import difflib
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import msgspec
import yaml

from loopctl import aside
from loopctl import events as e
from loopctl.engine.state import State
from loopctl.errors import UsageError
from loopctl.process.secrets import learn_env_files, unset_secrets
from loopctl.run import plan
from loopctl.spec.catalog import built_in_folder
from loopctl.store import Store
from loopctl.store.figures import totals
from loopctl.text import one_line, summarize_names


class RestoredFile(NamedTuple):
    path: Path
    backup: Path | None  # what the file held before, if it existed


def find_version(store: Store, loop: str, prefix: str, directory: Path) -> e.RunCreated:
    """The first event of a version's latest run, preferring a run in `directory`."""
    known = {total.version for total in totals(store, loop)}
    found = sorted(version for version in known if prefix and version.startswith(prefix))
    if not found:
        raise UsageError(f"{loop} has no version {one_line(prefix)!r}: see `loopctl versions`.")
    if len(found) > 1:
        raise UsageError(f"Several versions start with {prefix}: {summarize_names(found)}.")
    [row] = store.runs(
        loop=loop, version=found[0], directory=str(directory.resolve()), limit=1
    ) or store.runs(loop=loop, version=found[0], limit=1)
    learn_env_files(directory.resolve())
    return State.as_created(store, row.id).created


def files(definition: e.Definition) -> dict[Path, str]:
    """The text of every file that a definition was read from, with those of what it calls."""
    found: dict[Path, str] = {}
    for child in definition.children.values():
        found |= files(child)
    for name, text in definition.sources.items():
        found[Path(definition.entry or "").parent / name] = text
    if definition.path and definition.text is not None:
        found[Path(definition.path)] = definition.text
    return found


def diff(old: e.RunCreated, new: e.RunCreated) -> str:
    def compare(before: dict[str, str], after: dict[str, str]) -> Iterator[str]:
        for name in sorted(before.keys() | after.keys()):
            yield from difflib.unified_diff(
                before.get(name, "").splitlines(),
                after.get(name, "").splitlines(),
                f"{old.definition.version}/{name}",
                f"{new.definition.version}/{name}",
                lineterm="",
            )

    lines = list(compare(_by_name(old.definition), _by_name(new.definition)))
    # Flags and a newer loopctl's defaults change a version and leave its files alone.
    if not lines or old.flags != new.flags:
        lines += compare(*({"(as run)": _as_yaml(_settings(x.definition))} for x in (old, new)))
    lines += compare(*({"(prompts)": _as_yaml(x.definition.prompts)} for x in (old, new)))
    return "\n".join(lines)


def _by_name(definition: e.Definition) -> dict[str, str]:
    folder = Path(definition.path or "").parent
    return {
        str(path.relative_to(folder) if path.is_relative_to(folder) else path): text
        for path, text in files(definition).items()
    }


def _settings(definition: e.Definition) -> dict[str, object]:
    calls = {name: _settings(child) for name, child in definition.children.items()}
    return definition.spec | ({"calls": calls} if calls else {})


def _as_yaml(value: object) -> str:
    return yaml.safe_dump(value, allow_unicode=True)


def restore(store: Store, definition: e.Definition, directory: Path) -> list[RestoredFile]:
    """Write a version's files back, and return those that changed. All are backed up first."""
    contents = _contents(definition, directory)
    try:
        changed = {
            path: content
            for path, content in contents.items()
            if not path.exists() or path.read_bytes() != content
        }
        if existing := [path for path in changed if path.exists()]:
            folder = aside.dated_folder(store.home / "replaced")
        backups = {path: aside.keep(path.resolve(), folder, path.name) for path in existing}
    except OSError as error:
        raise UsageError(f"Nothing was restored: {error}") from None
    for path, content in changed.items():
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)
        except OSError as error:
            kept = f" The earlier files are in {store.home / 'replaced'}." if backups else ""
            raise UsageError(f"Cannot write {path}: {error.strerror}.{kept}") from None
    return [RestoredFile(path, backups.get(path)) for path in changed]


def _contents(definition: e.Definition, directory: Path) -> dict[Path, bytes]:
    if definition.path is None:
        raise UsageError(f"Version {definition.version} came from flags alone: it has no file.")
    contents = {}
    for path, text in files(definition).items():
        target = place_for(path, directory)
        if unset := unset_secrets(text):
            raise UsageError(
                f"{path.name} held the value of ${unset[0]}, which is a secret. "
                "Set that variable, and restore again."
            )
        if target == path and not any(folder.is_dir() for folder in path.parents[:2]):
            raise UsageError(f"{path.parent} is gone. Make that folder to restore into it.")
        if _built_in_folder_of(target.resolve()):
            raise UsageError(f"{target} is part of loopctl. Restore elsewhere, with -C DIR.")
        if target != path and not target.exists() and _needs_no_copy(path, text, definition):
            continue
        contents[target] = text.encode()
        if target != path and "LOOPCTL_LOOP_DIR" in text:  # its checks must lie beside it
            for check in (built_in_folder() / "checks").glob("*.*"):
                if not (beside := place_for(check, directory)).exists():
                    contents[beside] = check.read_bytes()
    return contents


def _needs_no_copy(path: Path, text: str, definition: e.Definition) -> bool:
    """Whether this is an unchanged built-in file that the version only calls."""
    is_own = str(path) in (definition.path, definition.entry)
    return not is_own and path.is_file() and path.read_bytes() == text.encode()


def place_for(path: Path, directory: Path) -> Path:
    """Where to write a file. A built-in loop goes to the project's loops folder, to override it."""
    folder = _built_in_folder_of(path)
    return directory.resolve() / "loops" / path.relative_to(folder) if folder else path


def _built_in_folder_of(path: Path) -> Path | None:
    """The folder of built-in loops that holds a file, in this installation or another."""
    for folder in path.parents:
        is_installed = folder.match("*-packages/loopctl/loops")
        if is_installed or folder == built_in_folder().resolve():
            return folder
    return None


def restore_warning(created: e.RunCreated, directory: Path) -> str | None:
    """Why the restored files alone do not give the version again."""
    definition = created.definition
    loop = str(place_for(Path(definition.path or ""), directory))
    loop += f":{definition.graph}" if definition.text is None else ""
    try:
        if plan.freeze(plan.Request(loop, directory)).version == definition.version:
            return None
    except UsageError as error:
        return f"The restored files cannot run as they are: {error}"
    if created.flags != e.Flags():
        given = {**created.flags.spec, **msgspec.structs.asdict(created.flags), "spec": None}
        flags = ", ".join(f"{name} = {value}" for name, value in given.items() if value)
        return f"That version also had flags, which no file holds: {one_line(flags, 400)}."
    return "It will run as a new version: loopctl's prompts or defaults have changed since."
