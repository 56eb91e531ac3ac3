"""Frozen source, and mistakes in it."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


def test_a_run_keeps_its_source_and_local_modules(flow, project):
    modules = {
        "../early.py": "WORD = 'early'",
        "../pack/__init__.py": "from . import inner",
        "../pack/inner.py": "from .deep.most import WORD",
        "../pack/deep/most.py": "WORD = 'deep'",
        "../dynamic.py": "WORD = 'dynamic'",
        "../yaml.py": "WORD = 'not the library'",
        "../other/yaml.py": "WORD = 'other'",
        "../other/child.py": """
            from loopctl import graph
            import yaml
            @graph(id="child")
            def child(g):
                return yaml.WORD
        """,
    }
    project.write(modules)
    body = """
        g.approve("ask", "?")
        called = g.call("c", "other/child.py")
        import importlib, pack.inner, yaml
        dynamic = importlib.import_module("dynamic")
        return [early.WORD, pack.inner.WORD, dynamic.WORD, yaml.WORD, called]
    """
    flow.run(body, above="import early\n", code=4)
    flow.write("return 'edited'")
    project.write(dict.fromkeys(modules, "raise SystemExit('edited')"))
    shutil.rmtree(project.root / "pack")
    assert flow.then("approve")["result"] == [
        "early",
        "deep",
        "dynamic",
        "not the library",
        "other",
    ]


def test_list_finds_a_graph_without_running_it_and_validate_imports_it(project):
    source = """
        from loopctl import graph
        print("noise")
        open("ran", "w")
        @graph(id="stable-id")
        def anything(g): ...
    """
    project.write({"loops/file.py": source})
    assert [entry["name"] for entry in project.json("list", "stable-id")] == ["stable-id"]
    assert not (project.dir / "ran").exists()
    assert project.json("validate", "stable-id")[0]["valid"]


MISTAKES = {
    "g.step('k', lambda: 1 / 0)": "ZeroDivisionError",
    "g.step('k', lambda: object(), retries=9)": "JSON",
    "g.step('k', lambda: b'x')": "bytes",
    "g.step('k', lambda: float('nan'))": "JSON",
    "g.step('k', lambda: {(1, 2): 3})": "keys",
    "g.step('k', lambda: '\\udc80')": "surrogates",
    "g.step('k', print, object())": "JSON",
    "g.step('k', os.getcwd())": "takes a function",
    "g.step('k', os.stat, 'missing')": "FileNotFoundError",
    "g.step('k', later)": "async",
    "g.step('k', lambda: (n for n in []))": "generator",
    "g.step('k', sys.exit, 0)": "SystemExit",
    "g.step('k', print, retry=1)": "no option retry",
    "g.step('k', print, retries='2')": "whole number",
    "g.step('k', print, timeout='soon')": "soon",
    "g.step('k', print, undo='x')": "undo is a function",
    "g.step('k', lambda: g.step('j', print, undo=print))": "cannot have an undo",
    "g.step(print, 1)": "its key",
    "g.sh('k', '')": "empty",
    "g.sh('k', 'true', env={'A': 1})": "str",
    "g.map('k', 'abc', print)": "not one text",
    "g.map('k', [1], print, limit=0)": "limit",
    "g.map('k', [1], lambda g, n: later())": "async",
    "g.map('k', [1], lambda g: 1)": "positional argument",
    "g.approve('k', object())": "JSON",
    "g.approve('k', '?', expires=float('inf'))": "10 years",
    "g.agent('k', None)": "a prompt",
    "g.agent('k', 'x', tools=['reed'])": "tools",
    "g.decide('k', '?', ['a'], fallback='b')": "fallback",
    "g.sh('k', 'true', check=True)": "use g.check",
    "g.sh('k', 'true').output": "it has exit_code, stderr, stdout",
    "g.parallel('k', a=1)": "takes functions",
    "g.decide('k', '?', ['a'], fallback='a') != 'a'": ".choice",
    "g.call('k', main)": "such as 'flow'",
    "g.call('k', 'no-such-loop')": "no loop or graph is named 'no-such-loop'",
    "g.call('k', 'flow', nope=1)": "no input 'nope'",
}


def test_mistakes_in_calls_name_the_file_and_line(flow):
    lines = "".join(f"    lambda g: {call},\n" for call in MISTAKES)
    above = f"import sys\nasync def later(): ...\nCALLS = [\n{lines}]\n"
    body = """
        def attempt(g, n):
            try:
                g.step("try", lambda: CALLS[n](g))
            except StepFailed as failure:
                return failure.cause
        return g.map("m", range(len(CALLS)), attempt)
    """
    causes = flow.run(body, "--agent-command", "cat", above=above)["result"]
    for line, (words, cause) in enumerate(zip(MISTAKES.values(), causes, strict=True), 6):
        assert f"{flow.path}:{line}: " in cause and words in cause, cause


@pytest.mark.parametrize(
    ("body", "code", "words"),
    [
        ("x = 1\ng.map('m', [0], lambda g, n: x / n)", 1, "flow.py:6: ZeroDivisionError"),
        ("g.step('s', boom)", 1, "kit.py:"),
        ("return object()", 1, "flow.py:3: TypeError"),
        ("raise KeyboardInterrupt", 1, "flow.py:5: KeyboardInterrupt"),
        ("g.step('s', int); g.step('s', int)", 1, "two steps have this key"),
        ("yield", 2, "flow.py:3: TypeError: a graph is a plain function"),
        ("return (", 2, "flow.py:5"),
        ("break", 2, "flow.py:5: 'break' outside loop"),
    ],
)
def test_mistakes_end_the_run_without_a_traceback(flow, project, body, code, words):
    text = project.loopctl("run", flow.write(body), code=code).text
    assert words in text and "Traceback" not in text


def test_graphs_that_share_a_file_are_judged_apart(flow, project):
    above = """
        from typing import TypedDict
        class Box(TypedDict):
            n: int
        @graph(id="asks")
        def asks(g):
            g.agent("a", "Hello.")
    """
    path = flow.write("return box", inputs="box: Box", above=above)
    assert [each["valid"] for each in project.json("validate", path)] == [True, True]
    assert project.json("run", f"{path}:flow", "-i", 'box={"n": 1}')["result"] == {"n": 1}
    asking = project.json("run", f"{path}:asks", code=5)
    assert (asking["reason"], asking["at"]) == ("agent_unavailable", "a")
    assert "credentials" in asking["message"]


def test_a_hyphenated_input_reaches_its_parameter_beside_other_keywords(flow):
    given = ("-i", "dry-run=true", "-i", "any-other=1")
    run = flow.run("return [dry_run, rest]", *given, inputs="dry_run=False, **rest")
    assert run["result"] == [True, {"any-other": "1"}]


def test_mistakes_in_the_definition_make_no_run(flow, project):
    path = flow.write("pass", inputs="n: int, m: int, k: 'Nothing'")
    text = project.loopctl("run", path, "-i", "n=x", "-i", "mm=1", "-i", "k=1", code=2).stderr
    assert all(words in text for words in ("input n:", "'mm'", "needs the input m", "Nothing"))
    path.write_text(path.read_text().replace("def main", "async def main"))
    assert "flow.py:3: TypeError" in project.loopctl("validate", path, code=2).stderr
    flow.write("pass", above="import absent\n")
    assert "flow.py:3: ModuleNotFoundError" in project.loopctl("run", path, code=2).stderr
    assert project.json("runs") == []


def test_a_step_replayed_with_other_arguments_is_an_error(flow):
    flow.run("g.step('s', str, time.time_ns()); g.approve('ask', '?')", code=4)
    run = flow.then("approve", code=5)
    assert "other arguments" in run["message"] and run["next"] is None


def test_mypy_accepts_the_starters_and_sees_a_wrong_type(tmp_path):
    pytest.importorskip("mypy")
    starters = [
        shutil.copy(p, tmp_path / p.name.replace("-", "_")) for p in ROOT.glob("loops/*.py")
    ]
    (tmp_path / "wrong.py").write_text(
        "from loopctl import Graph\n"
        "def wrong(g: Graph) -> list[str]:\n"
        "    return g.map('m', ['a'], lambda g, x: g.step('s', len, x))\n"
    )
    # From the project's folder, with its strict settings, so that it shares the project's cache.
    done = subprocess.run(
        [sys.executable, "-m", "mypy", *starters, tmp_path / "wrong.py"],
        cwd=ROOT,
        env={"PATH": os.defpath, "HOME": str(tmp_path)},
        capture_output=True,
        text=True,
    )
    errors = [line for line in done.stdout.splitlines() if ": error:" in line]
    assert errors and all("/wrong.py:3:" in line for line in errors), done.stdout
