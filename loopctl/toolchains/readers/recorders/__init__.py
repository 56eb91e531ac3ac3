"""Listeners that a check's test runners load through their environment. See readers/record.py."""

import os
import shlex
import shutil
from collections.abc import Callable, Mapping
from pathlib import Path

FOLDER_VARIABLE = "LOOPCTL_RECORDS"
PYTHON_VARIABLE = "LOOPCTL_PYTHON_RECORDER"  # for a check that sets PYTHONPATH itself
_HERE = Path(__file__).parent


def python_env(environ: Mapping[str, str], mentions: Callable[[str], bool]) -> dict[str, str]:
    ours, others = str(_HERE / "python"), environ.get("PYTHONPATH")
    variables = {PYTHON_VARIABLE: ours}
    if others or not mentions("PYTHONPATH"):
        variables["PYTHONPATH"] = os.pathsep.join(filter(None, [ours, others]))
    return variables


def node_env(
    folder: Path, environ: Mapping[str, str], mentions: Callable[[str], bool]
) -> dict[str, str]:
    others = environ.get("NODE_OPTIONS")
    if (not others and mentions("NODE_OPTIONS")) or set(str(folder)) & set('"\\'):
        return {}
    copy = _copy("node.cjs", folder / "loopctl-recorder.cjs")
    return {"NODE_OPTIONS": " ".join(filter(None, [others, f'--require "{copy}"']))}


def rspec_env(
    folder: Path, environ: Mapping[str, str], mentions: Callable[[str], bool]
) -> dict[str, str]:
    others = environ.get("SPEC_OPTS")
    if not others and mentions("SPEC_OPTS"):
        return {}
    copy = _copy("rspec.rb", folder / "loopctl-recorder.rb")
    return {"SPEC_OPTS": " ".join(filter(None, [others, f"--require {shlex.quote(copy)}"]))}


def playwright_env(
    folder: Path, environ: Mapping[str, str], mentions: Callable[[str], bool]
) -> dict[str, str]:
    """The variable adds one reporter to the project's own."""
    if "PW_TEST_REPORTER" in environ or mentions("PW_TEST_REPORTER"):
        return {}
    return {"PW_TEST_REPORTER": _copy("playwright.cjs", folder / "loopctl-reporter.cjs")}


def _copy(listener: str, target: Path) -> str:
    """A runner stops without a file that it is told to load, and confinement may hide ours."""
    return str(shutil.copyfile(_HERE / listener, target))
