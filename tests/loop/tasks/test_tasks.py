"""Plans of tasks, done by scripted agents: each task's title picks a shell command."""

import pytest

from tests.support.plans import by_task, calls, prompt_of, run_plan, statuses
from tests.support.project import wait_for
from tests.support.replies import call, say
from tests.support.shop import UNITTEST

CALC = {
    "calc.py": "RATE = 1\n",
    "test_calc.py": """
        import unittest, calc
        class Rate(unittest.TestCase):
            def test_rate(self):
                self.assertEqual(calc.RATE, 1)
    """,
}
NEW_RATE = "sed -i.bak s/1/2/ calc.py test_calc.py; rm *.bak"


def test_tasks_are_done_in_turn_and_only_their_boxes_change(project):
    plan = (
        b"\xef\xbb\xbf# Shop\r\n\r\n* [x] old\r\n* [ ] a\r\n  Keep {{ name }} and \\{{ name }}.\r\n"
        b"  verify: test -e a.txt\r\n\r\n```\r\n- [ ] sample\r\n```\r\n1) [ ] b"
    )
    agent = by_task(
        a="touch a.txt; echo 'I laid the base.'; sed -i.bak 's/ ] b/x] b/' PLAN.md; rm *.bak"
    )
    check = 'echo "$LOOPCTL_TASK" > report.txt'
    run = run_plan(
        project, plan, agent, goal="Build {{ name }}", inputs={"name": "it"}, verify=check
    )
    assert run["tasks"] == [{"title": x, "status": "verified", "commit": None} for x in "ab"]
    ticked = plan.replace(b"[ ] a", b"[x] a").replace(b"[ ] b", b"[x] b")
    assert (project.dir / "PLAN.md").read_bytes() == ticked
    first, second = prompt_of(project, "a"), prompt_of(project, "b")
    assert "Keep {{ name }} and \\{{ name }}." in first and "Build it" in first
    assert "`test -e a.txt`" in first and "test -e a.txt" not in second
    assert "- a (changed a.txt). I laid the base." in second
    shown = project.loopctl("show").stdout
    assert "Task 2     b: verified (changed b.txt)" in shown and "2 of 2 tasks" in shown
    project.loopctl("show", "--html", project.root / "report.html")
    assert "2 of 2 tasks verified" in (project.root / "report.html").read_text()
    project.loopctl("undo")
    assert (project.dir / "PLAN.md").read_bytes() == plan


@pytest.mark.parametrize("at_once", [1, 3])
def test_a_task_that_fails_is_taken_out_and_a_new_run_picks_it_up(project, at_once):
    project.write({"kept.txt": "mine\n"})
    plan = (
        "- [ ] bad\n  verify: ls good.txt\n- [ ] idle\n- [ ] lost\n  verify: nosuchtool\n- [ ] c\n"
    )
    agent = by_task(bad="echo half > kept.txt", idle="sed -i.bak 's/ ]/x]/' PLAN.md; rm *.bak")
    run = run_plan(project, plan, agent, 1, at_once, max_rounds=1, verify="echo 1 >> report")
    assert (run["reason"], statuses(run)) == ("tasks_left", [*["failed"] * 3, "verified"])
    assert project.read("PLAN.md") == plan.replace("[ ] c", "[x] c")
    assert project.read("kept.txt") == "mine\n"
    assert "+half" in project.loopctl("diff", "--task", 1).stdout
    assert project.json("diff")["files"] == ["PLAN.md", "c.txt"]

    again = run_plan(project, None, by_task(bad="touch good.txt"), 1, at_once, max_rounds=1)
    assert [task["title"] for task in again["tasks"]] == ["bad", "idle", "lost"]
    assert statuses(again) == ["verified", "verified", "failed"]


@pytest.mark.parametrize("at_once", [1, 2])
def test_an_approved_task_comes_back_on_top_of_the_others(project, at_once):
    project.write(CALC)
    agent = by_task(rate=NEW_RATE, more="sed 's/calc.RATE, 1/3, 3/' test_calc.py > test_more.py")
    run = run_plan(project, "- [ ] rate\n- [ ] more\n", agent, 4, at_once, verify=UNITTEST)
    assert (run["reason"], statuses(run)) == ("approval", ["waiting", "verified"])
    assert "test_rate" in run["approvals"][0]["plan"] and project.read("calc.py") == "RATE = 1\n"
    run = project.json("approve", run["run"])
    assert statuses(run) == ["verified"] * 2 and sorted(calls(project)) == ["more", "rate"]
    assert project.read("calc.py") == "RATE = 2\n"
    assert run["evidence"]["changed_tests"] == ["test_calc.py", "test_more.py"]


def test_an_approval_does_not_excuse_a_task_from_tests_that_landed_meanwhile(project):
    project.write(CALC)
    agent = by_task(rate=NEW_RATE, pin="cp test_calc.py test_pin.py")
    run = run_plan(project, "- [ ] rate\n- [ ] pin\n", agent, 4, verify=UNITTEST, max_rounds=1)
    assert statuses(project.json("approve", run["run"], code=1)) == ["failed", "verified"]
    assert project.read("calc.py") == "RATE = 1\n"


def test_a_declined_task_goes_on_and_an_ignored_plan_is_locked_too(project):
    project.write(CALC | {".gitignore": "PLAN.md\n"})
    project.commit()
    first = f"{NEW_RATE}; echo '- [x] rate' > PLAN.md"
    second = "echo 'RATE, NEW_RATE = 1, 2' > calc.py"
    agent = by_task(rate=f'if grep -q "Add one" "$PROMPT"; then {second}; else {first}; fi')
    run = run_plan(project, "- [ ] rate\n", agent, 4, verify=UNITTEST)
    assert project.read("PLAN.md") == "- [ ] rate\n"
    run = project.json("decline", run["run"], "--why", "Add one instead.")
    assert statuses(run) == ["verified"] and run["evidence"]["changed_tests"] == []


def test_a_blocked_task_waits_for_its_own_news(project):
    project.write(CALC)
    stuck = 'echo 1 >> begun.txt; grep -q "port 5" "$PROMPT" || echo "BLOCKED: which port?"'
    agent = by_task(stuck=stuck, rate=NEW_RATE)
    run = run_plan(project, "- [ ] stuck\n- [ ] rate\n", agent, 4, verify=UNITTEST)
    assert (run["reason"], run["message"]) == ("blocked", "BLOCKED: which port?")
    assert not (project.dir / "begun.txt").exists()
    shown = project.loopctl("show").stdout
    assert "Also: loopctl approve" in shown and "Last check" not in shown
    assert project.json("status")["needs_you"][0]["why"].startswith("stuck: waiting (BLOCKED")
    assert statuses(project.json("approve", run["run"], code=4)) == ["waiting", "verified"]
    assert statuses(project.json("tell", run["run"], "Use port 5.")) == ["verified"] * 2
    assert calls(project) == ["stuck", "rate", "stuck"] and project.read("begun.txt") == "1\n1\n"


def test_a_plan_whose_tasks_were_undone_while_it_waited_is_not_verified(project):
    agent = by_task(b='grep -q Go "$PROMPT" && touch b.txt || echo BLOCKED: may I?')
    run = run_plan(project, "- [ ] a\n- [ ] b\n", agent, 4)
    project.loopctl("undo")
    run = project.json("tell", run["run"], "Go.", code=1)
    assert "boxes are open now: a." in run["message"]


def test_a_plan_that_stops_short_in_a_worktree_says_why_and_how_to_take_the_rest(project):
    project.write({"PLAN.md": "- [ ] idle\n- [ ] a\n"})
    project.commit()
    run = run_plan(project, None, by_task(idle="true"), 1, workspace="worktree", max_rounds=1)
    shown = project.loopctl("show").stdout
    assert "a task must change something" in shown and "Once you have taken" in shown
    assert f"git merge {run['branch']}" in shown


def test_a_test_that_two_checks_run_is_added_once(project):
    project.write(CALC)
    plan = f"- [ ] more\n  verify: {UNITTEST} -v\n"
    run = run_plan(project, plan, by_task(more="cp test_calc.py test_more.py"), verify=UNITTEST)
    assert len(run["evidence"]["added"]) == 1 and "1 test: " in project.loopctl("show").stdout


def test_tasks_that_do_not_fit_each_other_are_redone_on_the_new_base(project):
    project.write({"list.txt": "start\n"})
    meet = f"until [ $(wc -l < {project.root}/calls) -ge 4 ]; do sleep 0.05; done"
    append = f'{meet}; echo "$LOOPCTL_TASK" >> list.txt'
    claim = f'{meet}; ls *.port && touch "$LOOPCTL_TASK.other" || touch "$LOOPCTL_TASK.port"'
    agent = by_task(a=append, b=append, c=claim, d=claim)
    plan = "".join(f"- [ ] {name}\n" for name in "abcd")
    check = "test $(find . -name '*.port' | wc -l) -lt 2"
    run = run_plan(project, plan, agent, at_once=4, verify=check)
    assert statuses(run) == ["verified"] * 4 and len(calls(project)) == 6
    assert sorted(project.read("list.txt").split()) == ["a", "b", "start"]
    assert len([*project.dir.glob("*.port")]) == len([*project.dir.glob("*.other")]) == 1
    assert not [*project.state.rglob("copies-*")]


def test_a_box_with_boxes_inside_comes_after_them(project):
    plan = "- [ ] all\n  - [ ] a\n  - [ ] b\n- [ ] never\n  - [ ] idle\n- [ ] last\n"
    run = run_plan(project, plan, by_task(all="true", idle="true"), 1, max_rounds=1)
    assert calls(project) == ["a", "b", "all", "idle", "last"]
    assert statuses(run) == [*["verified"] * 3, "open", "failed", "verified"]
    assert "It stands under: all" in prompt_of(project, "a")


def test_the_whole_is_checked_even_with_no_open_box(project):
    run = run_plan(project, "- [ ] a\n", by_task(), 1, verify='test -n "$LOOPCTL_TASK"')
    assert statuses(run) == ["verified"] and "fails on the whole" in run["message"]
    assert run_plan(project, None, by_task())["tasks"] == [] and calls(project) == ["a"]


def test_a_person_is_asked_if_a_later_task_ends_an_earlier_ones_check(project):
    plan = "- [ ] shim\n  verify: test -e shim.txt\n- [ ] drop\n"
    run = run_plan(project, plan, by_task(drop="rm shim.txt"), 4)
    assert "shim: `test -e shim.txt`" in run["approvals"][0]["plan"]
    assert project.json("approve", run["run"])["status"] == "verified"


def test_a_person_is_asked_if_a_later_task_wipes_an_earlier_ones_work(project):
    project.write({"README": "old\n", "PLAN.md": "- [ ] docs\n- [ ] new\n- [ ] tidy\n"})
    project.commit()
    agent = by_task(docs="echo more >> README", new="touch a b", tidy="git checkout .; mv a c")
    card = run_plan(project, None, agent, 4)["approvals"][0]["plan"]
    assert card.endswith("meant.\n\n- docs: reverted in README")


def test_a_wipe_is_told_from_an_edit_that_builds_on_the_earlier_task(project):
    # For each file: what one task adds, and what the last task makes of the file.
    files = {
        "wiped": ("def tax(a, b):\n  a * b\n", "def base():\ndef ship(a, b):\n  a + b\n"),
        "stub": ("def net():\n  # TODO\n  pass\n", "def base():\ndef net():\n  return 1\n"),
        "edited": ("RATE = 1\n", "def base():\nRATE = 2\n"),
        "renamed": ("def fee():\n  a = 1\n  return a\n", "def charge():\n  a = 1\n  return a\n"),
        "moved": ("def total(order):\n", "def base():\nimport helpers\n"),
        "emptied": ("def gross(x):\n", "def base():\n"),
        "shorter": ("def low(xs):\n  ys = sorted(xs)\n  ys[0]\n", "def low(xs):\n  min(xs)\n"),
    }
    project.write(dict.fromkeys(files, "def base():\n") | {"fixed": "return a - b\n"})
    adds = {name: f"printf '{added}' >> {name}" for name, (added, _) in files.items()}
    last = [f"printf '{final}' > {name}" for name, (_, final) in files.items()]
    last += ["printf 'def total(order):\ndef gross(x: int):' > helpers"]
    last += ["printf 'return a - b\nmore\n' > fixed"]
    tasks = adds | {"fixed": "echo 'return a + b' > fixed", "last": "; ".join(last)}
    run = run_plan(project, "".join(f"- [ ] {name}\n" for name in tasks), by_task(**tasks), 4)
    lost = "- fixed: reverted in fixed\n- wiped: reverted in wiped"
    assert run["approvals"][0]["plan"].endswith(f"meant.\n\n{lost}")


def test_blocked_tasks_can_be_skipped_one_by_one(project):
    stuck = "touch half.txt; echo BLOCKED: why?"
    plan = "- [ ] a\n- [ ] b\n- [ ] c\n- [ ] d\n"
    run = run_plan(project, plan, by_task(a=stuck, b=stuck, c=stuck), 4)["run"]
    assert f"loopctl decline {run} task/1" in project.loopctl("show").stdout
    assert "task/1, task/2" in project.loopctl("decline", run, code=2).stderr
    declined = project.json("decline", run, "2", "--why", "Not now.", code=4)
    assert statuses(declined) == ["waiting", "failed", "waiting", "verified"]
    assert calls(project) == ["a", "b", "c", "d"]
    assert ": Not now.)" in project.loopctl("show").stdout
    assert statuses(project.json("resume", "--skip", "task/1", code=4))[0] == "failed"
    assert project.json("decline", run, code=1)["reason"] == "tasks_left"
    assert project.read("PLAN.md") == plan.replace("[ ] d", "[x] d")
    assert not (project.dir / "half.txt").exists()


def test_what_an_agent_ticked_before_a_crash_is_put_back_by_cancel(project):
    project.write({"PLAN.md": "- [ ] a\n"})
    agent = by_task(a="echo '- [x] a' > PLAN.md; touch ticked; sleep 600")
    spec = project.spec(tasks="PLAN.md", verify="true", agent=agent)
    process = project.start("run", spec)
    wait_for((project.dir / "ticked").exists)
    process.kill()
    project.finish(process)
    assert "PLAN.md" in project.loopctl("run", spec, code=2).stderr
    project.loopctl("cancel", code=None)
    assert project.read("PLAN.md") == "- [ ] a\n"


def test_one_budget_covers_every_task(project, model):
    model.script = [call("write", path="a.txt", content="a"), say("Done.")]
    project.write({"PLAN.md": "- [ ] a\n- [ ] b\n"})
    spec = project.spec(tasks="PLAN.md", verify="true", review="off", sandbox="off")
    run = project.json("run", spec, "--tokens", "10", code=3)
    assert statuses(run) == ["interrupted", "open"]
    model.script += [call("write", path="b.txt", content="b"), say("Done.")]
    assert statuses(project.json("resume", "--tokens", "1000000")) == ["verified"] * 2


@pytest.mark.parametrize(
    ("name", "cause"),
    [("prose.md", "has no task"), ("gone.md", "Cannot read"), ("../job.yaml", "lies outside")],
)
def test_a_plan_that_cannot_be_used_runs_nothing(project, name, cause):
    project.write({"prose.md": "# Ideas\n\n    - [ ] only code\n"})
    spec = project.spec(tasks=name, verify="true", agent="true")
    for command in (["run", spec], ["run", spec, "--dry-run"], ["validate", spec]):
        assert cause in project.loopctl(*command, code=2).stderr
    assert not [*project.state.glob("runs/*")]


def test_the_plan_loop_drafts_tasks_and_does_them_as_a_person_edited_them(project):
    draft = "touch early.txt; printf 'Here:\\n```markdown\\n- [ ] a\\n- [ ] b\\n```\\nOK?'"
    assert "--goal" in project.loopctl("run", "plan", "--verify", "true", code=2).stderr
    flags = ["--goal", "Add letters", "--verify", "true", "--agent-command"]
    agent = f'if [ -z "$LOOPCTL_TASK" ]; then {draft}; else touch "$LOOPCTL_TASK.txt"; fi'
    run = project.json("run", "plan", *flags, agent, code=4)
    assert (
        project.read("PLAN.md") == "- [ ] a\n- [ ] b\n" and "- [ ] b" in run["approvals"][0]["plan"]
    )
    project.write({"PLAN.md": "- [ ] a\n- [ ] c\n"})
    assert statuses(project.json("approve", run["run"])) == ["verified"] * 2
    assert sorted(file.name for file in project.dir.iterdir()) == ["PLAN.md", "a.txt", "c.txt"]


def test_an_ignored_file_that_two_tasks_wrote_is_set_aside(project):
    project.write({".gitignore": "*.db\n"})
    both_began = "touch ~/$LOOPCTL_TASK; until [ -e ~/a -a -e ~/b ]; do sleep 0.02; done"
    agent = f"{both_began}; echo $LOOPCTL_TASK | tee x.db $LOOPCTL_TASK.txt"
    run = run_plan(project, "- [ ] a\n- [ ] b\n", agent, at_once=2)
    [kept] = project.state.glob("runs/*/set-aside/*/x.db")
    assert {kept.read_text(), project.read("x.db")} == {"a\n", "b\n"}
    assert any("x.db" in notice and str(kept.parent) in notice for notice in run["notices"])
