# mypy: ignore-errors
"""Points a project's editable install at the copy that a run works in. See moves.py.

The project's own Python runs this as it starts, so it must suit any Python 3 and import little.
"""

import os
import sys
from importlib.machinery import PathFinder
from importlib.util import module_from_spec, spec_from_file_location


def moved(path):
    """The place in the copy of a path in the original. Installed packages stay where they are."""
    new = real = os.path.realpath(path) + os.sep
    if "/site-packages/" in real or real.startswith((LIBRARY, HERE + os.sep)):
        return path
    for original, copy in MOVES:
        if new.startswith(original + os.sep) and not new.startswith(copy + os.sep):
            new = copy + new[len(original) :]
    return path if new == real else new[:-1]


class Finder:
    """Asks the import hooks that editable installs add, and moves what they find."""

    @classmethod
    def find_spec(cls, name, path=None, target=None):
        for finder in sys.meta_path[sys.meta_path.index(cls) + 1 :]:
            spec = finder.find_spec(name, path, target) if hasattr(finder, "find_spec") else None
            if spec is None:
                continue
            if not spec.has_location:  # a namespace package has folders, but no file
                folders = list(spec.submodule_search_locations or ())
                if list(map(moved, folders)) != folders:
                    spec.submodule_search_locations = list(map(moved, folders))
                return spec
            origin = moved(spec.origin)
            if origin == spec.origin:
                return spec
            if not os.path.exists(origin):
                raise ModuleNotFoundError(name + " is not in this copy: " + origin, name=name)
            return spec_from_file_location(name, origin)
        return None


def run_users_sitecustomize():
    spec = PathFinder.find_spec(__name__, [p for p in sys.path if os.path.realpath(p) != HERE])
    if spec and spec.loader:
        spec.loader.exec_module(module_from_spec(spec))


HERE = os.path.dirname(os.path.realpath(__file__))
LIBRARY = os.path.dirname(os.path.realpath(os.__file__))
MOVES = [line.split("\t") for line in os.environ.get("LOOPCTL_MOVES", "").splitlines()]
if MOVES:
    sys.path[:] = map(moved, sys.path)
    sys.meta_path.insert(0, Finder)
run_users_sitecustomize()
