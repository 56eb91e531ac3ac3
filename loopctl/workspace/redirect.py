"""Making commands that run in a copy of a directory use that copy's code, not the original's."""

import os
import re
import shutil
from collections.abc import Iterator, Mapping
from pathlib import Path

MOVES = "LOOPCTL_MOVES"  # a line for each copy, the outermost first: original, tab, copy
STARTUP = Path(__file__).with_name("startup")

# These say where the user or a program lives, not where the project's code does.
_FIXED = ("HOME", "TMPDIR", "PWD", "OLDPWD", "_", "LOOPCTL_HOME", "LOOPCTL_PYTHON")
_ALSO_FIXED = ("XDG_", "GIT_", "LOOPCTL_ORIGINAL", MOVES)


def redirected(
    original: Path, copy: Path, variables: Mapping[str, str] | None = None
) -> dict[str, str]:
    """The variables to set, over the environment and `variables`, for commands in the copy."""
    env = {**os.environ, **(variables or {})}
    changed = {}
    for name, value in env.items():
        if name not in _FIXED and not name.startswith(_ALSO_FIXED):
            entries = value.split(os.pathsep)
            moved = [new for old in entries for new in _moved(name, old, original, copy)]
            if moved != entries:
                changed[name] = os.pathsep.join(moved)
    # Editable installs are redirected from inside, by whichever Python the check starts.
    others = (env | changed).get("PYTHONPATH", "").split(os.pathsep)
    changed["PYTHONPATH"] = os.pathsep.join(dict.fromkeys(filter(None, [str(STARTUP), *others])))
    changed[MOVES] = f"{env.get(MOVES, '')}{original}\t{copy}\n"
    return changed


def _moved(name: str, entry: str, original: Path, copy: Path) -> list[str]:
    if not entry.startswith("/") or "\0" in entry:
        return [entry]
    path = Path(os.path.realpath(entry))
    if not path.is_relative_to(original) or path.is_relative_to(copy):
        return [entry]
    twin, is_searched = copy / path.relative_to(original), name.endswith("PATH")
    if _is_installed(path, original):  # the copy's own comes first, once `setup` has made one
        return [str(twin), entry] if name == "PATH" else [entry]
    return [str(twin)] if is_searched or os.path.exists(twin) else [entry]


def _is_installed(path: Path, root: Path) -> bool:
    """Whether a path lies among the dependencies that are installed under `root`."""
    return any(
        folder.name in ("node_modules", "site-packages")
        or os.path.exists(folder / "pyvenv.cfg")
        or os.path.exists(folder / "conda-meta")
        for folder in (path, *path.parents)
        if root in folder.parents
    )


def bypass(command: str, original: Path) -> str | None:
    """Why this check would test the original in spite of `redirected`, if its text shows it."""
    for rest in re.findall(
        rf"(?<![\w./-]){re.escape(str(original))}(?![\w.-])([\w./+@-]*)", command
    ):
        if not _is_installed(Path(f"{original}{rest}"), original):
            return f"it names {original}{rest}. Use a relative path."
    replaces = re.search(r"\bPYTHONPATH=(?!\S*\$\{?PYTHONPATH)|\bpython[\d.]* -[IE]\b", command)
    if replaces and (install := next(_editable_installs(original), None)):
        return (
            f"it drops PYTHONPATH, which leads the editable install {install.name} to the copy. "
            "Extend the variable, as in PYTHONPATH=$PYTHONPATH:src, and use neither -I nor -E."
        )
    return None


def would_reinstall(setup: str, original: Path) -> Path | None:
    """The user's editable install that this command, run in a copy, would take over."""
    installs = (
        re.search(r"pip[\d.]* install\b.* (?:-e|--editable)\b", setup) and "venv" not in setup
    )
    return next(_editable_installs(original), None) if installs else None


def _editable_installs(original: Path) -> Iterator[Path]:
    """The files that point the Python on PATH at the original."""
    prefix = Path(shutil.which("python") or shutil.which("python3") or "/").parent.parent
    for pattern in ("*.pth", "_*editable*.py"):
        for file in prefix.glob(f"lib/python*/site-packages/{pattern}"):
            if re.search(re.escape(os.fsencode(original)) + rb"(?![\w.-])", file.read_bytes()):
                yield file


def stray_package(directory: Path, variables: Mapping[str, str]) -> str | None:
    """A package that node would load from the original's source, as a linked workspace is."""
    moves = [[*map(Path, line.split("\t"))] for line in variables.get(MOVES, "").splitlines()]
    if not moves:
        return None
    copy, nearer = moves[-1][1], set()
    for modules in (folder / "node_modules" for folder in (directory, *directory.parents)):
        for package in (*modules.glob("[!.@]*"), *modules.glob("@*/*")):
            name = package.relative_to(modules)
            if name not in nearer and (package.is_symlink() or package.parent.is_symlink()):
                source = Path(os.path.realpath(package))
                is_ours = source.is_relative_to(copy) or "node_modules" in source.parts
                if not is_ours and any(source.is_relative_to(old) for old, _ in moves):
                    return f"node_modules/{name} leads to {source}"
            nearer.add(name)
    return None
