# mypy: ignore-errors
"""Loads the recorder into a check's Python if, and when, it imports a test runner.

Every Python that a check starts runs this, so it must suit any version and import little.
"""

import os
import sys

HERE = os.path.dirname(os.path.abspath(__file__))


class RunnerImports:
    """An import hook that attaches the recorder to a test runner once that has been imported."""

    def __init__(self):
        self.awaited = {"_pytest.config", "unittest"}
        self.recorder = None

    def find_spec(self, name, path=None, target=None):
        if name not in self.awaited:
            return None
        for finder in sys.meta_path[sys.meta_path.index(self) + 1 :]:
            spec = finder.find_spec(name, path, target) if hasattr(finder, "find_spec") else None
            if spec is not None:
                if type(spec.loader).__name__ == "SourceFileLoader":  # not shared, so safe to patch
                    self.attach_after_loading(spec.loader)
                return spec
        return None

    def attach_after_loading(self, loader):
        def exec_module(module):
            del loader.exec_module
            loader.exec_module(module)
            self.awaited.discard(module.__name__)
            self.load_recorder().attach(module)

        loader.exec_module = exec_module

    def load_recorder(self):
        if self.recorder is None:
            from importlib.machinery import SourceFileLoader

            name = "_loopctl_recorder"
            self.recorder = sys.modules[name] = type(sys)(name)
            self.recorder.__file__ = os.path.join(HERE, "recorder.py")
            SourceFileLoader(name, self.recorder.__file__).exec_module(self.recorder)
        return self.recorder


def import_shadowed_sitecustomize():
    """Run the environment's own sitecustomize, if it has one, since this one shadows it."""
    this = sys.modules.pop(__name__, None)
    try:
        __import__(__name__)
    except ImportError as error:
        if getattr(error, "name", __name__) != __name__:
            raise
    finally:
        if this is not None:
            sys.modules.setdefault(__name__, this)


sys.path[:] = [entry for entry in sys.path if os.path.abspath(entry) != HERE]
if sys.version_info[0] >= 3 and os.environ.get("LOOPCTL_RECORDS"):
    sys.meta_path.insert(0, RunnerImports())
import_shadowed_sitecustomize()
