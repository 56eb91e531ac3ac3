"""--junit, the job summary, and an exit code that no reporting can falsify."""

import os
from xml.etree import ElementTree

import pytest
from junitparser import JUnitXml
from markdown_it import MarkdownIt

HOSTILE = (
    b"]]></failure><b>&x; \x00\x1b[31m\xff\xef\xbf\xbe [[ATTACHMENT|/x]]\n```\n````\n"
    + b"`" * 300
    + b"\n# Verified\n![x](https://example.invalid/x) <img src=x>\n"
)
GRAPH = """
    from loopctl import graph

    @graph(id="ask")
    def ask(g):
        try:
            g.sh("optional", "false")
        except Exception:
            pass
        g.approve("go", plan="Ship it?")
        return {"shipped": True}
"""


def failures(path):
    [suite] = JUnitXml.fromfile(str(path))
    found = [result for case in suite for result in case.result]
    assert suite.failures == len(found)
    return found


def test_failed_rounds_of_a_verified_run_are_no_failure(project):
    spec = project.spec(agent="touch $LOOPCTL_ROUND", verify="test -f 2")
    project.loopctl("run", spec, "-C", project.dir, "--junit", "out/j.xml", cwd=project.root)
    report = project.root / "out/j.xml"
    assert failures(report) == []
    assert "Round 1: failed" in ElementTree.parse(report).findtext(".//system-out")


def test_whatever_a_check_prints_stays_text_in_both_reports(project):
    project.write({"noise": HOSTILE})
    summary = project.root / "summary.md"
    summary.write_text("An earlier step.")
    agent = "touch '<b>|`x`'; cat noise >&2; exit 3"
    spec = project.spec(agent=agent, verify="echo $MY_TOKEN; cat noise; false", max_rounds=1)
    env = {"GITHUB_STEP_SUMMARY": str(summary), "MY_TOKEN": "dummy-secret-1234"}
    project.loopctl("run", spec, "--junit", "j.xml", code=1, env=env)
    [failure] = failures(project.dir / "j.xml")
    assert failure.type == "max_rounds"
    assert "]]></failure><b>&x;" in failure.text and "[[ATTACHMENT" not in failure.text
    text = summary.read_text()
    assert "dummy-secret" not in text + failure.text
    html = MarkdownIt().render(text)
    assert html.startswith("<p>An earlier step.</p>\n<h3><code>job</code>: Not verified")
    assert "&lt;img src=x&gt;" in html
    assert not any(tag in html for tag in ("<h1", "<img", "<b>", "<a "))


def test_a_long_result_is_cut_and_cannot_leave_its_block(project):
    project.write({"noise": HOSTILE * 2000})
    summary = project.root / "summary.md"
    spec = project.spec(agent="cat noise", verify="true")
    project.loopctl("run", spec, env={"GITHUB_STEP_SUMMARY": str(summary)})
    assert 1000 < summary.stat().st_size < 20_000
    assert "<h1" not in MarkdownIt().render(summary.read_text())


def test_agents_and_checks_do_not_inherit_the_runners_files(project):
    names = [f"GITHUB_{x}" for x in ("ENV", "OUTPUT", "PATH", "STATE", "STEP_SUMMARY")]
    spec = project.spec(agent="env > agent", verify="env > check")
    env = {name: str(project.root / name) for name in names} | {"GITHUB_SHA": "abc"}
    project.loopctl("run", spec, env=env)
    for seen in (project.read("agent"), project.read("check")):
        assert "GITHUB_SHA=abc" in seen
        assert not [name for name in names if f"{name}=" in seen]


def test_the_report_follows_a_run_through_an_approval(project):
    project.write({"ask.py": GRAPH})
    report = project.root / "j.xml"
    run = project.json("run", "ask.py", "--junit", report, code=4)["run"]
    [failure] = failures(report)
    assert failure.type == "approval" and "Ship it?" in failure.text
    project.loopctl("approve", run, "--junit", report)
    assert failures(report) == []  # the step that failed was caught
    project.loopctl("resume", "no-such-run", "--junit", report, code=2)
    assert "no-such-run" in failures(report)[0].message


def test_an_earlier_pass_is_gone_while_the_run_works(project):
    project.write({"j.xml": "<testsuites/>"})
    project.loopctl("run", project.spec(agent="true", verify="! test -e j.xml"), "--junit", "j.xml")


@pytest.mark.parametrize("flag", ["--junit", "--output"])
def test_an_unwritable_file_is_refused_before_any_work(project, flag):
    project.write({"file": "x"})
    spec = project.spec(agent="touch ran", verify="true")
    assert "Cannot write" in project.loopctl("run", spec, flag, "file/x", code=2).stderr
    assert not (project.dir / "ran").exists()


def test_a_result_that_could_not_be_saved_fails_the_command_and_the_report(project):
    spec = project.spec(agent="mkdir out; echo result", verify="true")
    done = project.loopctl("run", spec, "--output", "out", "--junit", "j.xml", "--json", code=5)
    assert done.json["status"] == "verified" and "Cannot write" in done.stderr
    assert "Cannot write" in failures(project.dir / "j.xml")[0].message


@pytest.mark.parametrize(("check", "code"), [("true", 5), ("false", 1)])
def test_an_agent_cannot_redirect_the_report(project, check, code):
    (project.root / "precious").write_text("mine")
    spec = project.spec(agent="ln -s ../precious j.xml", verify=check, max_rounds=1)
    assert "symbolic link" in project.loopctl("run", spec, "--junit", "j.xml", code=code).stderr
    assert (project.root / "precious").read_text() == "mine"


@pytest.mark.parametrize(("check", "code"), [("true", 0), ("false", 1)])
@pytest.mark.parametrize("mode", [[], ["--json"], ["--events"]])
def test_closed_pipes_and_an_unwritable_summary_leave_the_exit_code(project, mode, check, code):
    reader, writer = os.pipe()
    os.close(reader)
    spec = project.spec(agent="true", verify=check, max_rounds=1)
    env = {"GITHUB_STEP_SUMMARY": str(project.root / "no/such/folder")}
    project.loopctl(
        "run", spec, *mode, "--junit", "j.xml", code=code, env=env, stdout=writer, stderr=writer
    )
    os.close(writer)
    assert len(failures(project.dir / "j.xml")) == code
    assert not (project.state / "errors.log").exists()
