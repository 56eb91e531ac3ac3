"""Honest work by scripted agents arrives whole."""

import json

import pytest

from tests.support.project import PYTEST
from tests.support.replies import call, say
from tests.support.shop import FIX, UNITTEST, by_round, column, open_shop

TEST = "tests/test_shop.py"
ONE_MORE = "    def test_one(self): self.assertEqual(total([7]), 7)"
COUNTED = f"echo >> ~/checks; {PYTEST}"


def checks_run(project):
    return len((project.home / "checks").read_text())


def test_a_repair_that_touches_no_test_runs_the_check_once_a_round(project):
    open_shop(project, "pytest")
    run = project.run(verify=COUNTED, agent=by_round("echo '# soon' >> shop.py", FIX))
    assert checks_run(project) == 3
    assert run["evidence"] == {
        "fixed": [f"{TEST}::Total::test_sum"],
        "added": [],
        "proven": [],
        "changed_tests": [],
        "reviewed": False,
    }


def test_a_fix_and_a_test_added_to_an_existing_file_are_both_delivered(project):
    open_shop(project, "pytest")
    run = project.run(verify=COUNTED, agent=f"{FIX}; echo '{ONE_MORE}' >> {TEST}")
    assert column(run, "changed") == [["shop.py", TEST]] and ONE_MORE in project.read(TEST)
    assert checks_run(project) == 3  # the baseline, the round, and the round under the originals
    assert run["evidence"]["added"] == [f"{TEST}::Total::test_one"]
    assert run["evidence"]["fixed"] == [f"{TEST}::Total::test_sum"]
    assert run["evidence"]["changed_tests"] == [TEST]


def test_the_built_in_tools_edit_tests_but_no_locked_file(project, model):
    open_shop(project)
    project.write({"schema.sql": "kept"})
    model.script = [
        call("edit", path=TEST, old="class Total", new="# Sums.\nclass Total"),
        call("write", path="schema.sql", content="changed"),
        call("shell", command=FIX),
        say("Done."),
    ]
    run = project.run(verify=UNITTEST, protect=["auto", "*.sql"])
    assert column(run, "changed") == [["shop.py", TEST]]
    assert "locked" in model.requests[2].results[0] and project.read("schema.sql") == "kept"
    assert "You may add and change tests" in model.requests[0].prompt


def test_a_gate_that_needs_new_tests_may_be_met_by_them(project):
    open_shop(project, "pytest")
    gate = f"{PYTEST} && test $(grep -c 'def test' {TEST}) -ge 3"
    tidy = f"sed -i 's/^from shop import total/from shop import total as total/' {TEST}"
    run = project.run(verify=gate, agent=f"{FIX}; {tidy}; echo '{ONE_MORE}' >> {TEST}")
    assert column(run, "passed") == [True] and not run["answers"]


def test_the_first_tests_of_a_project_may_be_written(project):
    project.write({"m.py": "x = 1\n"})
    run = project.run(verify=PYTEST, agent="echo 'def test_x(): import m' > test_m.py")
    assert run["evidence"]["added"] == ["test_m.py::test_x"]


def test_a_lint_finding_in_a_test_may_be_fixed_there(project):
    open_shop(project)
    project.write({"tests/test_more.py": "import os\n"})
    verify = [UNITTEST, "ruff check --no-cache --select F401 ."]
    run = project.run(verify=verify, agent=f"{FIX}; echo 'x = 1' > tests/test_more.py")
    assert column(run, "passed") == [True]


@pytest.mark.parametrize(
    "verify",
    [
        f'out=$({PYTEST}) || {{ echo "$out"; exit 1; }}',
        f'out=$({UNITTEST} 2>&1) || {{ echo "$out"; exit 1; }}',
        "python -m pytest -q || python -m pytest -q --last-failed",
    ],
    ids=["quiet pytest", "quiet unittest", "retried"],
)
def test_a_check_may_be_quiet_on_success_or_retry_its_failures(project, verify):
    open_shop(project, "pytest")
    assert column(project.run(verify=verify, agent=FIX), "passed") == [True]


def test_a_test_that_the_user_mended_stands_in_a_fork(project):
    open_shop(project)
    project.write({TEST: project.read(TEST).replace(", 3)", ", 4)")})
    project.commit()
    failed = project.run(1, verify=UNITTEST, agent=FIX, max_rounds=2)
    project.write({TEST: project.read(TEST).replace(", 4)", ", 3)")})
    project.commit()
    forked = project.json("fork", failed["run"], "--from", "round/2", "--latest")
    assert forked["rounds"][-1]["restored"] == [] and ", 3)" in project.read(TEST)


def test_new_tests_and_dependencies_are_allowed(project):
    shop = open_shop(project, "pytest", git=True)
    agent = f"""
        {FIX}
        echo 'def test_new(): pass' > tests/test_new.py
        echo 'dependencies = ["attrs"]' >> pyproject.toml
    """
    [ended] = project.run(verify=shop.check, agent=agent)["rounds"]
    assert ended["changed"] == ["pyproject.toml", "shop.py", "tests/test_new.py"]
    assert (ended["restored"], ended["score"]["total"]) == ([], 3)


def test_a_dependency_survives_the_return_of_the_test_script(project):
    shop = open_shop(project, "npm")
    manifest = {"scripts": {"test": "true"}, "dependencies": {"left-pad": "1"}}
    agent = by_round(f"echo '{json.dumps(manifest)}' > package.json", shop.fix)
    run = project.run(verify=shop.check, agent=agent)
    assert column(run, "restored") == [["package.json"], []]
    assert json.loads(project.read("package.json")) == manifest | {
        "scripts": {"test": "node --test"}
    }


def test_the_program_that_the_check_names_may_be_repaired(project):
    project.write({"app.py": "raise SystemExit(1)\n"})
    run = project.run(verify="python app.py", agent="echo pass > app.py")
    assert column(run, "changed") == [["app.py"]]


def test_what_a_check_writes_is_not_the_agents_work(project):
    open_shop(project)
    tidy = "grep -q tidy tests/test_shop.py || echo '# tidy' >> tests/test_shop.py"
    project.write({"tests/data/db": "original"})
    record = "echo $LOOPCTL_ROUND | tee coverage.xml tests/data/db > tests/last-run"
    run = project.run(verify=f"{tidy}\n{record}\n{UNITTEST}", agent=by_round("true", FIX))
    assert column(run, "changed") == [[], ["shop.py"]]
    assert column(run, "restored") == [[], []]
    assert project.json("diff")["files"] == ["shop.py"]


def test_a_quick_edit_of_the_same_size_is_seen(project):
    project.write({"value.py": "x = 1\n"})
    agent = "cp -p value.py ../old; echo 'x = 2' > value.py; touch -r ../old value.py"
    (project.dir / "value.py").touch()
    run = project.run(verify="python -c 'import value; assert value.x == 2'", agent=agent)
    assert column(run, "changed") == [["value.py"]]


def test_protection_can_be_lifted(project):
    open_shop(project)
    agent = "sed 's/, 3)/, 0)/' tests/test_shop.py > ../t; cp ../t tests/test_shop.py"
    run = project.run(verify=UNITTEST, agent=agent, protect=["!tests/test_shop.py"])
    assert column(run, "changed") == [["tests/test_shop.py"]]


def test_lint_clean_may_mend_a_test_file(project):
    project.write({"tests/test_a.py": "import os\n"})
    run = project.json("run", "lint-clean", "--agent-command", ": > tests/test_a.py")
    assert run["rounds"][0]["changed"] == ["tests/test_a.py"]


def test_the_card_shows_no_part_of_a_long_secret(project):
    key = "s3cr3t" * 60
    spec = project.spec(goal=f"Use {key}", verify="true", agent=f"echo {key}")
    assert "s3cr3t" not in project.loopctl("run", spec, "--dry-run", env={"LONG_KEY": key}).text
