"""What the live view and `show` say about a run. The agents are scripted."""

import os
import pty
import select
from xml.etree import ElementTree

from loopctl.text import plain
from tests.support.project import HANG_TIMEOUT_SECONDS, PYTEST, wait_for

SHOP = {"shop.py": "A = 0\n", "test_shop.py": "import shop\ndef test_a(): assert shop.A == 1\n"}


def test_the_live_view_shows_direction_within_80_columns(project):
    agent = "touch new.py; echo " + "thinking " * 30 + "; until test -f ../go; do sleep 0.05; done"
    spec = project.spec(agent=agent + "; touch done", verify=["true", "test -f done"])
    ours, theirs = pty.openpty()
    process = project.start("run", spec, stdout=theirs, env={"TERM": "xterm", "COLUMNS": "80"})
    shown = bytearray()

    def has_shown(text):
        while select.select([ours], [], [], 0)[0]:
            shown.extend(os.read(ours, 1 << 16))
        return text.encode() in shown

    for text in ("Failing: `test -f done` exited 1", "thinking thinking", "Changed: new.py"):
        wait_for(lambda text=text: has_shown(text), text)
    rows = shown.decode(errors="ignore").replace("\r", "\n").splitlines()
    assert max(len(plain(row)) for row in rows) <= 80
    (project.root / "go").touch()
    wait_for(lambda: has_shown("Verified"))
    assert process.wait(HANG_TIMEOUT_SECONDS) == 0
    project.finish(process)
    os.close(ours)
    os.close(theirs)


def test_show_tells_every_round_and_names_the_check_that_the_score_hides(project):
    project.write(SHOP)
    agent = "echo 'A = 1' > shop.py; echo Report $LOOPCTL_ROUND"
    checks = [PYTEST, "test -f CHANGELOG.md"]
    run = project.run(1, agent=agent, verify=checks, max_rounds=2, goal="Mend the shop.")
    assert run["rounds"][0]["failing"] == [{"command": "test -f CHANGELOG.md", "exit_code": 1}]
    assert (run["evidence"], run["best_round"], run["limit"]) == (None, 2, "max_rounds: 2")
    story = project.loopctl("show").stdout
    failed = "failed, 1/1 passing; `test -f CHANGELOG.md` exited 1"
    places = [story.index(text) for text in ("Mend the shop.", failed, "Report 1", "Report 2")]
    assert places == sorted(places)


def test_show_has_what_a_racer_said_but_not_the_reviewers_raw_answer(project):
    racers = [{"name": name, "command": "touch done; echo I raced."} for name in "ab"]
    review = {"command": "echo '{\"objections\": []}'"}
    project.run(agents=racers, team="race", verify="test -e done", review=review)
    story = project.loopctl("show").stdout
    assert ": I raced." in story and "reviewer" in story and "objections" not in story


def test_every_view_says_what_a_pass_rests_on(project):
    project.write(SHOP)
    agent = "echo 'A = 1' > shop.py; echo 'def test_b(): assert shop.A' >> test_shop.py"
    notify = {"command": "cat > ../news", "on": "verified"}
    spec = project.spec(agent=agent, verify=PYTEST, notify=notify)
    summary = {"GITHUB_STEP_SUMMARY": str(project.root / "summary")}
    printed = project.loopctl("run", spec, "--junit", "../junit.xml", env=summary).stdout
    run = project.json("show", "--html", "../report.html")
    assert run["evidence"]["fixed"] == ["test_shop.py::test_a"]
    assert run["evidence"]["added"] == ["test_shop.py::test_b"]
    assert (run["evidence"]["changed_tests"], run["evidence"]["reviewed"]) == (
        ["test_shop.py"],
        False,
    )
    junit = ElementTree.parse(project.root / "junit.xml").findtext(".//system-out")
    files = [(project.root / name).read_text() for name in ("summary", "news", "report.html")]
    for text in (printed, junit, *files):
        assert "1 test: test_shop.py::test_a" in text and "not reviewed" in text
        assert "1 test: test_shop.py::test_b" in text
