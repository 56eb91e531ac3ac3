"""Listeners that a check's test runners load through their environment. See readers/record.py."""

import shutil
from pathlib import Path
from typing import Protocol

FOLDER_VARIABLE = "LOOPCTL_RECORDS"
PYTHON_VARIABLE = "LOOPCTL_PYTHON_RECORDER"  # for a check that sets PYTHONPATH itself
SOURCES = Path(__file__).parent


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


def copy(recorder: str, target: Path) -> str:
    """Copy a recorder to where a confined check can read it, and return the copy's path.

    The sandbox may hide loopctl's own files, and a runner stops if it cannot load the recorder.
    """
    return str(shutil.copyfile(SOURCES / recorder, target))
