"""Listeners that a check's test runners load through their environment. See readers/record.py."""

import os
import shlex
import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Protocol

FOLDER_VARIABLE = "LOOPCTL_RECORDS"
PYTHON_VARIABLE = "LOOPCTL_PYTHON_RECORDER"  # for a check that sets PYTHONPATH itself
_HERE = Path(__file__).parent


class CheckScripts(Protocol):
    """What a check's command, and the scripts that it goes through, do."""

    def text_of(self, path: str) -> str:
        """The start of a file in the work directory. Empty if there is no such file."""

    def mentions(self, name: str) -> bool:
        """Whether they use this variable, as in `${NAME:-src}`, so that setting it changes them."""

    def looks_beside(self, program: str) -> bool:
        """Whether they work out a folder from where PATH has this program."""

    def starts(self, toolchain: str) -> bool:
        """Whether they start this program, or name it."""

    def runs_unknown_tests(self) -> bool:
        """Whether they start no known runner, but a program that may."""

    def shows_output_of(self, toolchain: str) -> bool:
        """Whether they start this runner, and send what it prints straight to the log."""


def python_env(environ: Mapping[str, str], check: CheckScripts) -> dict[str, str]:
    """The variables that make every Python of a check load the recorder."""
    ours, others = str(_HERE / "python"), environ.get("PYTHONPATH")
    variables = {PYTHON_VARIABLE: ours}
    if others or not check.mentions("PYTHONPATH"):
        variables["PYTHONPATH"] = os.pathsep.join(filter(None, [ours, others]))
    # tox withholds the user's own PYTHONPATH, and must go on doing so.
    return variables if others else variables | _tox_env(environ, check)


def _tox_env(environ: Mapping[str, str], check: CheckScripts) -> dict[str, str]:
    """Have tox pass the Python listener's variables on."""
    settings = check.text_of("tox.ini")
    # In many tox versions, overriding one spelling of the key discards the value of the other.
    keys = [key for key in ("pass_env", "passenv") if key in settings] or ["pass_env"]
    if not settings or keys[1:] or "TOX_OVERRIDE" in environ or check.mentions("TOX_OVERRIDE"):
        return {}
    names = ("PYTHONPATH", FOLDER_VARIABLE)
    return {"TOX_OVERRIDE": f"testenv.{keys[0]}+={','.join(names)}"}


def node_env(folder: Path, environ: Mapping[str, str], check: CheckScripts) -> dict[str, str]:
    """The variable that makes every Node of a check load the recorder."""
    others = environ.get("NODE_OPTIONS")
    if (not others and check.mentions("NODE_OPTIONS")) or set(str(folder)) & set('"\\'):
        return {}
    copy = _copy("node.cjs", folder / "loopctl-recorder.cjs")
    return {"NODE_OPTIONS": " ".join(filter(None, [others, f'--require "{copy}"']))}


def rspec_env(folder: Path, environ: Mapping[str, str], check: CheckScripts) -> dict[str, str]:
    """The variable that makes RSpec load the recorder."""
    others = environ.get("SPEC_OPTS")
    if not others and check.mentions("SPEC_OPTS"):
        return {}
    copy = _copy("rspec.rb", folder / "loopctl-recorder.rb")
    return {"SPEC_OPTS": " ".join(filter(None, [others, f"--require {shlex.quote(copy)}"]))}


def playwright_env(folder: Path, environ: Mapping[str, str], check: CheckScripts) -> dict[str, str]:
    """The variable that adds the recorder to the project's own Playwright reporters."""
    if "PW_TEST_REPORTER" in environ or check.mentions("PW_TEST_REPORTER"):
        return {}
    return {"PW_TEST_REPORTER": _copy("playwright.cjs", folder / "loopctl-reporter.cjs")}


def php_env(environ: Mapping[str, str]) -> dict[str, str]:
    """The variables that make every PHP of a check load the recorder.

    In PHP_INI_SCAN_DIR, an empty entry stands for PHP's own folder of settings, and an empty value
    for no folder at all.
    """
    ours, others = str(_HERE / "php"), environ.get("PHP_INI_SCAN_DIR")
    return {
        "PHP_INI_SCAN_DIR": ours if others == "" else os.pathsep.join([others or "", ours]),
        "LOOPCTL_PHP_RECORDER": f"{ours}/recorder.php",
    }


def go_env(folder: Path, environ: Mapping[str, str], go: str) -> dict[str, str]:
    """Put a script before the real `go` on the PATH."""
    if not (os.path.isabs(go) and shutil.which("awk", path=environ.get("PATH"))):
        return {}
    script = folder / "bin" / "go"
    script.parent.mkdir()
    script.write_text(f"#!/bin/sh\ngo={shlex.quote(go)}\n{(_HERE / 'go.sh').read_text()}")
    script.chmod(0o700)
    return {"PATH": os.pathsep.join([str(script.parent), environ.get("PATH", os.defpath)])}


def _copy(listener: str, target: Path) -> str:
    """Copy a recorder to where a confined check can read it, and return the copy's path.

    The sandbox may hide loopctl's own files, and a runner stops if it cannot load the recorder.
    """
    return str(shutil.copyfile(_HERE / listener, target))
