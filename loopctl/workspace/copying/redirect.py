"""Finding the ways in which a check that runs in a copy would still test the original."""

import os
import re
import shutil
from collections.abc import Iterator, Mapping
from pathlib import Path

from loopctl.process import syntax
from loopctl.workspace.copying.moves import is_installed, moves_in


def why_original_is_used(command: str, original: Path) -> str | None:
    """Why this check would test the original in spite of `Move.variables`, if its text shows it."""
    for rest in re.findall(
        rf"(?<![\w./-]){re.escape(str(original))}(?![\w.-])([\w./+@-]*)", command
    ):
        if not is_installed(Path(f"{original}{rest}"), original):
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
    installs = "venv" not in setup and any(
        "install" in words
        and {"-e", "--editable"} & {word.partition("=")[0] for word in words}
        and any(re.search(r"pip[\d.]*$", word) for word in words)
        for words in syntax.calls(setup)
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
    moves = moves_in(variables)
    if not moves:
        return None
    copy, nearer = moves[-1].copy, set()
    for modules in (folder / "node_modules" for folder in (directory, *directory.parents)):
        for package in (*modules.glob("[!.@]*"), *modules.glob("@*/*")):
            name = package.relative_to(modules)
            if name not in nearer and (package.is_symlink() or package.parent.is_symlink()):
                source = Path(os.path.realpath(package))
                is_ours = source.is_relative_to(copy) or "node_modules" in source.parts
                if not is_ours and any(source.is_relative_to(move.original) for move in moves):
                    return f"node_modules/{name} leads to {source}"
            nearer.add(name)
    return None
