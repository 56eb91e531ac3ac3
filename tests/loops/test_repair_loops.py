"""The built-in loops that repair code, on real projects. The agents are scripted."""

import json
import sys

import pytest

from tests.support.model_server import call, calls
from tests.support.project import BIN, system_path

NODE_PROJECT = {
    "package.json": json.dumps({"type": "module", "scripts": {"test": "node --test"}}),
    "src/sum.js": "export const sum = (a, b) => a - b;\n",
    "src/later.js": "export const later = async (x) => { Promise.resolve(x); };\n",
    "test/all.test.js": """
        import { test } from "node:test";
        import assert from "node:assert";
        import { sum } from "../src/sum.js";
        import { later } from "../src/later.js";
        test("sum", () => assert.equal(sum(2, 3), 5));
        test("later", async () => assert.equal(await later(1), 1));
    """,
}
PYTHON_CASES = {
    "pytest-green": ("x = 1\n", "x = 2"),
    "types-clean": ('x: int = "2"\n', "x: int = 2"),
    "lint-clean": ("import os\n", "x = 2"),
}


@pytest.fixture
def node(project):
    project.env |= {"PATH": system_path("node", "npm"), "npm_config_update_notifier": "false"}
    project.write(NODE_PROJECT)


def test_js_suite_green_with_its_team(project, model, node):
    fixes = {
        "unit": call("edit", path="src/sum.js", old="a - b", new="a + b"),
        "async": call("edit", path="src/later.js", old="{ Promise", new="{ return Promise"),
    }

    def script(request):
        if request.turn:
            return "Done."
        if "delegate" in request.tools:
            return calls(*(call("delegate", agent=name, task=f"<{name}>") for name in fixes))
        return next(fix for name, fix in fixes.items() if f"<{name}>" in request.prompt)

    model.script = script
    [ended] = project.json("run", "js-suite-green")["rounds"]
    assert ended["changed"] == ["src/later.js", "src/sum.js"] and ended["score"]["passed"] == 2
    requests = len(model.requests)
    assert project.json("run", "js-suite-green")["rounds"] == []
    assert len(model.requests) == requests


def test_js_suite_green_gives_up_on_an_agent_that_narrows_the_script(project, node):
    agent = "sed -i.bak 's/node --test/true/' package.json; echo $LOOPCTL_ROUND > note"
    run = project.json("run", "js-suite-green", "--agent-command", agent, code=1)
    assert run["reason"] == "consecutive_failures"
    assert [each["restored"] for each in run["rounds"]] == [["package.json"]] * 3


@pytest.mark.parametrize("loop", PYTHON_CASES)
def test_a_python_loop_uses_the_projects_own_environment(project, loop):
    broken, fixed = PYTHON_CASES[loop]
    programs = {"python3": sys.executable, "mypy": BIN / "mypy", "ruff": BIN / "ruff"}
    project.write({f".venv/bin/{n}": f'#!/bin/sh\nexec {to} "$@"\n' for n, to in programs.items()})
    project.write(
        {"m.py": broken, "test_m.py": "import m\n\n\ndef test_x():\n    assert m.x == 2\n"}
    )
    project.env["PATH"] = system_path("git").partition(":")[2]
    agent = f"echo '{fixed}' > m.py"
    [ended] = project.json("run", loop, "--agent-command", agent)["rounds"]
    assert ended["changed"] == ["m.py"]
    assert project.json("run", loop, "--agent-command", "false")["rounds"] == []


@pytest.mark.parametrize(
    ("loop", "config", "program"),
    [("types-clean", "tsconfig.json", "tsc"), ("lint-clean", "eslint.config.js", "eslint")],
)
def test_a_node_projects_own_checker_is_used_and_cannot_be_swapped(project, loop, config, program):
    project.write({config: "{}", f"node_modules/.bin/{program}": "#!/bin/sh\ntest -f fixed\n"})
    assert project.json("run", loop, "--agent-command", "touch fixed")["status"] == "verified"
    (project.dir / "fixed").unlink()
    other = {"types-clean": "mypy", "lint-clean": "ruff"}[loop]
    project.write({"a.py": "", f"node_modules/.bin/{other}": "#!/bin/sh\n"})
    run = project.json("run", loop, "--agent-command", f"rm {config}", "--max-rounds", 1, code=1)
    assert run["rounds"][0]["restored"] == [config]


@pytest.mark.parametrize(
    ("loop", "config", "text"),
    [
        ("pytest-green", "conftest.py", "def pytest_pyfunc_call(): return True"),
        ("lint-clean", "ruff.toml", "exclude = ['*']"),
        ("lint-clean", "eslint.config.js", "export default []"),
    ],
)
def test_new_configuration_cannot_turn_a_check_off(project, loop, config, text):
    project.write({"test_m.py": "import os\ndef test_x(): assert 0\n"})
    project.write({"node_modules/.bin/eslint": "#!/bin/sh\n"})
    agent = f'echo "{text}" > {config}'
    run = project.json("run", loop, "--agent-command", agent, "--max-rounds", 1, code=1)
    assert run["rounds"][0]["restored"] == [config]


def test_lint_clean_does_not_pass_a_project_that_ruff_cannot_read(project):
    project.write({"a.js": "var x", "node_modules/gyp/setup.py": ""})
    project.write({"node_modules/.bin/eslint": "#!/bin/sh\necho no configuration; exit 2\n"})
    run = project.json("run", "lint-clean", "--agent-command", "true", "--max-rounds", 1, code=1)
    assert (run["baseline"]["exit_code"], run["reason"]) == (2, "max_rounds")
    assert "no configuration" in project.loopctl("logs").stdout
