"""What protection must not get in the way of."""

import json

from tests.support.shop import FIX, UNITTEST, by_round, column, open_shop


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
    agent = f"{shop.fix}; echo '{json.dumps(manifest)}' > package.json"
    assert column(project.run(verify=shop.check, agent=agent), "restored") == [["package.json"]]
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
