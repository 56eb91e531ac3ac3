"""Writing a graph, and reading what its steps did."""

import textwrap

import pytest

from tests.support.project import wait_for

# Every graph here can import these. Their files lie outside the work directory.
KIT = """
    import os, signal, time
    from pathlib import Path

    ROOT = Path(__file__).parent

    def note(*words):
        with (ROOT / "effects").open("a") as file:
            file.write(" ".join(map(str, words)) + "\\n")
        return words[-1]

    def effects():
        return (ROOT / "effects").read_text().splitlines() if (ROOT / "effects").exists() else []

    def first(name):
        is_first = not (ROOT / name).exists()
        (ROOT / name).touch()
        return is_first

    def until(name):
        while not (ROOT / name).exists() and name not in effects():
            time.sleep(0.01)

    def crash_once(name="crashed"):
        if first(name):
            os.kill(os.getpid(), signal.SIGKILL)

    def fail_once(name):
        if first(name):
            raise RuntimeError(f"{name} broke")
        return note(name)

    def undo(result):
        note("undo", result)

    def boom():
        raise RuntimeError("boom")
"""
HEAD = "from loopctl import *\nfrom kit import *\n"


class Flow:
    """The graph `flow`, beside the work directory."""

    def __init__(self, project):
        self.project, self.path = project, project.root / "flow.py"
        project.write({"../kit.py": KIT})

    def write(self, body, inputs="", above="", name="flow"):
        """The body begins on line 5, if nothing is above it."""
        body = textwrap.indent(textwrap.dedent(body).strip("\n"), "    ")
        top = f"{HEAD}{textwrap.dedent(above)}@graph(id={name!r})\ndef main(g, {inputs}):\n"
        (self.project.root / f"{name}.py").write_text(f"{top}{body}\n")
        return self.project.root / f"{name}.py"

    def run(self, body, *args, code=0, **parts):
        return self.project.json("run", self.write(body, **parts), *args, code=code)

    def start(self, body, *args, **parts):
        return self.project.start("run", self.write(body, **parts), "--json", *args)

    def then(self, command, *args, code=0):
        return self.project.json(command, "flow", *args, code=code)

    def signal(self, name):
        (self.project.root / name).touch()

    def wait_for(self, effect):
        wait_for(lambda: effect in self.effects, effect)

    @property
    def effects(self):
        file = self.project.root / "effects"
        return file.read_text().splitlines() if file.exists() else []


@pytest.fixture
def flow(project):
    return Flow(project)
