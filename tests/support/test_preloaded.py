"""A preloaded start must not be told from a cold one."""

import ast
import re
import signal
from pathlib import Path

import loopctl
from tests.support.preloaded import RELOADED, Fork, Preload

PROCESS_STATE = re.compile(
    r"\b(os\.(environ|getenv|getcwd|getpid|urandom)|Path\.(cwd|home)|sys\.(argv|stdin|stdout|stderr)"
    r"|time\.(time|monotonic)\(|expanduser\(|gettempdir\()"
)
PROBE = """
    import os, signal, sys
    from loopctl import graph

    @graph(id="probe")
    def probe(g):
        streams = [(s.encoding, s.errors, s.isatty()) for s in (sys.stdin, sys.__stderr__)]
        return repr([streams, os.getcwd(), os.environ["HOME"], signal.getsignal(signal.SIGCHLD)])
"""


def run_at_import(node):
    """The assignments among the statements that run when a module is imported."""
    if isinstance(node, ast.Assign | ast.AnnAssign):
        yield ast.unparse(node)
    elif not isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
        if isinstance(node, ast.If) and "__main__" in ast.unparse(node.test):
            return
        for child in ast.iter_child_nodes(node):
            yield from run_at_import(child)


def test_every_module_that_notes_its_process_on_import_is_reloaded():
    top = Path(loopctl.__file__).parents[1]
    noting = {
        ".".join(file.relative_to(top).with_suffix("").parts)
        for package in top.glob("loopctl/**/__init__.py")
        for file in package.parent.glob("*.py")
        if any(map(PROCESS_STATE.search, run_at_import(ast.parse(file.read_bytes()))))
    }
    assert noting == set(RELOADED)


def test_output_and_exit_codes_are_those_of_a_cold_start(project):
    project.write({"probe.py": PROBE})
    project.spec(verify="true", agent="kill -9 $PPID")
    seen = []
    for project.preload in Preload:
        refused = project.loopctl("run", "missing.yaml", code=2)
        (project.root / project.preload.name).mkdir()
        killed = project.start("run", "../job.yaml", cwd=project.root / project.preload.name)
        assert isinstance(killed, Fork) == (project.preload is not Preload.NOTHING)
        project.finish(killed, -signal.SIGKILL)
        seen.append((refused.stdout, refused.stderr, project.json("run", "probe.py")["result"]))
    assert seen[0] == seen[1] == seen[2]
