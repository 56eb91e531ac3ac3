"""Listeners that a check's test runners load through their environment. See readers/record.py."""

import os
import shutil
from collections.abc import Callable, Mapping
from pathlib import Path

FOLDER_VARIABLE = "LOOPCTL_RECORDS"
_HERE = Path(__file__).parent


def python_env(environ: Mapping[str, str], mentions: Callable[[str], bool]) -> dict[str, str]:
    others = environ.get("PYTHONPATH")
    if not others and mentions("PYTHONPATH"):
        return {}
    return {"PYTHONPATH": os.pathsep.join(filter(None, [str(_HERE / "python"), others]))}


def node_env(
    folder: Path, environ: Mapping[str, str], mentions: Callable[[str], bool]
) -> dict[str, str]:
    others = environ.get("NODE_OPTIONS")
    if (not others and mentions("NODE_OPTIONS")) or set(str(folder)) & set('"\\'):
        return {}
    # Node does not start without a file that it is told to load, and confinement may hide ours.
    copy = shutil.copyfile(_HERE / "node.cjs", folder / "loopctl-recorder.cjs")
    return {"NODE_OPTIONS": " ".join(filter(None, [others, f'--require "{copy}"']))}
