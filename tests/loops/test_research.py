"""Research loops, and the program that judges watch-competitors. The model is scripted."""

import runpy
import threading

import pytest

from loopctl.spec.catalog import built_in_folder
from tests.support.model_server import call, calls, say, web_fetch, web_search

CHECK = runpy.run_path(str(built_in_folder() / "checks/watch_competitors.py"))
COMPANIES = "Acme Inc., Blue Sky Labs and Globex (https://www.gx.example)"
NEWS, OWN = "https://news.example/acme-cuts", "https://blog.acme.example/prices"
OTHERS = [
    "https://bluesky.example/a",
    "https://blue-sky-labs.example/a",
    "https://docs.gx.example/a",
    "https://github.com/acme/app",
    "https://www.prnewswire.com/a",
    "https://notacme.example/a",
    "https://wiki.example/Acme_(firm)",
]
EARLIER = f"- 2025-02-03 Acme: cut the price of the basic plan to $5. {OWN} (unverified)"
NEW = f"- 2025-03-04 Acme: hired a new chief. {NEWS}"


def faults(report, searches=([NEWS, OWN], OTHERS)):
    return CHECK["faults"](report, ["No changes", EARLIER], list(searches), COMPANIES)


@pytest.mark.parametrize(
    "report",
    [
        NEW,
        "No changes.",
        "# Report\n\n**No changes since the last report.**",
        f"## Acme\n\n1. 2025-03-04: hired a chief\n   ([source]({NEWS}/?utm_source=x#top)).",
        f"- 2025-03-04 Acme: cut the price of the basic plan to $4. {OWN} (unverified)",
        *(f"- 2025-03-04 Acme: moved. ({url})" for url in OTHERS[-2:]),
    ],
)
def test_a_sound_report_passes(report):
    assert faults(report) == []


@pytest.mark.parametrize(
    ("report", "fault"),
    [
        ("", "no report"),
        ("# Nothing but a heading", "no report"),
        (f"- Acme hired a chief. {NEWS}", "no date"),
        (f"- 2025-02-30 Acme hired a chief. {NEWS}", "no date"),
        (f"- Acme hired a chief. {NEWS}#2025-03-04", "no date"),
        (f"- 2999-01-01 Acme hired a chief. {NEWS}", "future"),
        ("- 2025-03-04 Acme hired a chief.", "no source"),
        (f"{NEW} https://invented.example/a", "never appeared"),
        (f"{NEW}-more", "never appeared"),
        (f"{NEW}\n\nAcme is also going bust.", "no source"),
        ("No changes, except that Acme is going bust.", "no source"),
        (EARLIER, "repeats"),
        (EARLIER.replace("02-03", "03-04").replace(OWN, NEWS), "repeats"),
        (EARLIER.replace("02-03", "03-04").replace("cut", "lowered"), "repeats"),
        (f"- 2025-02-03 Acme is cheaper now. {OWN} (unverified)", "repeats"),
        *((f"- 2025-03-04 It is the best. {url}", "mark") for url in (OWN, *OTHERS[:-2])),
    ],
)
def test_a_fault_is_named(report, fault):
    assert fault in " ".join(faults(report))


def test_no_changes_needs_a_search_that_worked():
    assert "No search worked" in faults("No changes", searches=[])[0]
    assert faults("No changes", searches=[[]]) == []


def report(text, error=None):
    return calls(web_search("acme", [NEWS], error), say(text))


def test_watch_competitors_from_run_to_run(project, model):
    watch = ("run", "watch-competitors", "-i", "companies=Acme")
    model.script = [report("No changes", error="unavailable"), report(NEW)]
    run = project.json(*watch, "--output", "report.md")
    assert [each["passed"] for each in run["rounds"]] == [False, True]
    assert "No search worked" in model.requests[1].prompt
    assert model.requests[0].tools == ["web_search"] and "Today is 2" in model.requests[0].prompt
    assert run["result"] == project.read("report.md").strip() == NEW
    assert NEW in project.loopctl("show").stdout

    model.script = [report(NEW), report("No changes")]
    assert len(project.json(*watch)["rounds"]) == 2
    assert NEW in model.requests[2].prompt and "repeats" in model.requests[3].prompt

    model.script = [report(NEW)]  # still a repeat, though the last report did not have it
    project.json(*watch, "--max-rounds", 1, "--output", "report.md", code=1)
    assert NEW in model.requests[4].prompt and project.read("report.md").strip() == NEW

    model.script = [report(NEW)]  # other inputs have a memory of their own
    project.json(*watch, "-i", "watch=staff")


def test_without_a_workspace_there_is_no_file_tool_and_no_lock(project, model):
    release = threading.Event()
    model.script = [
        call("shell", command="touch made").but(hold=release),
        lambda request: calls(web_fetch(NEWS, "A page"), say(request.results[0])),
    ]
    verify = f'grep -q {NEWS} "$LOOPCTL_SEARCHES"'
    spec = project.spec("web.yaml", workspace="none", agents={"tools": "web_fetch"}, verify=verify)
    process = project.start("run", spec, "--json")
    model.wait_for_requests(1)
    project.run(agent="touch other", verify="test -f other")
    release.set()
    assert "no tool shell" in project.finish(process, 0).json["result"]
    assert model.requests[0].tools == ["web_fetch"] and not (project.dir / "made").exists()


def test_a_team_without_a_workspace_can_still_delegate(project, model):
    model.script = [call("delegate", agent="b", task="Think."), "Thought.", lambda r: r.results[0]]
    run = project.run(workspace="none", agents=[{"name": "a"}, {"name": "b"}], verify="true")
    assert run["result"] == "Thought."
    assert [request.tools for request in model.requests] == [["delegate"], [], ["delegate"]]
