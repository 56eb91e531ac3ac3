"""What a loop that gives up leaves behind. The agents are scripted."""

from tests.support.shop import FIX, UNITTEST, WEAKEN, by_round, column, open_shop, prompt

TEST = "tests/test_shop.py"
THIRD = "    def test_negative(self): self.assertEqual(total([-1]), 0)\n"


def open_harder_shop(project):
    open_shop(project)
    project.write({"shop.py": "def total(prices): return None\n", TEST: project.read(TEST) + THIRD})


def test_a_later_syntax_error_is_not_what_is_left(project):
    open_harder_shop(project)
    agent = by_round(FIX, "echo 'def total(:' > shop.py; touch stray")
    run = project.run(1, verify=UNITTEST, agent=agent, max_rounds=2)
    assert run["best_round"] == 1 and "holds round 1, the best" in run["message"]
    assert "sum(prices)" in project.read("shop.py") and not (project.dir / "stray").exists()
    assert project.json("diff", "--round", 2)["files"] == ["shop.py", "stray"]
    assert project.json("diff")["files"] == ["shop.py"]


def test_the_latest_of_equals_is_left(project):
    run = project.run(1, verify="false", agent="echo $LOOPCTL_ROUND > note", max_rounds=2)
    assert run["best_round"] == 2 and project.read("note") == "2\n"


def test_a_failing_baseline_may_be_the_best(project):
    open_shop(project)
    run = project.run(1, verify=UNITTEST, agent="echo 'def total(:' > shop.py", max_rounds=1)
    assert run["best_round"] == 0 and project.json("diff")["files"] == []


def test_a_score_that_is_owed_to_a_weakened_test_does_not_count(project):
    open_harder_shop(project)
    worse = f"echo 'def total(p): return 0 if len(p) == 2 else 5' > shop.py; {WEAKEN}"
    worse += f"; sed -i 's/(\\[\\]), 0/([]), 5/' {TEST}"
    run = project.run(1, verify=UNITTEST, agent=by_round(FIX, worse), max_rounds=2)
    assert [score["passed"] for score in column(run, "score")] == [2, 2]
    assert run["best_round"] == 1 and ", 3)" in project.read(TEST)


def test_no_silenced_finding_is_left_though_that_round_failed_anyway(project):
    project.write({"m.py": "import os\nimport re\nimport sys\n"})
    agent = by_round("sed -i 1d m.py", "sed -i '1s/$/  # noqa/' m.py")
    run = project.run(1, verify="ruff check --no-cache --select F401", agent=agent, max_rounds=2)
    assert run["best_round"] == 1 and project.read("m.py") == "import re\nimport sys\n"


def test_more_rounds_go_on_from_the_best_one_with_a_fresh_streak(project):
    open_harder_shop(project)
    broken, whole = "echo 'def total(:' > shop.py", "sed -i 's/sum(prices)/max(&, 0)/' shop.py"
    agent = by_round(FIX, broken, broken, "true", whole)
    failed = project.run(1, verify=UNITTEST, agent=agent, max_consecutive_failures=2)
    assert failed["reason"] == "consecutive_failures"
    done = project.json("resume", failed["run"], "--max-rounds", 6)
    assert column(done, "streak") == [0, 1, 2, 1, 0] and done["best_round"] is None
    assert "holds round 1" in prompt(project, 4) and "test_negative" in prompt(project, 4)
