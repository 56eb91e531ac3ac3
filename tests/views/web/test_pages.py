"""What the pages hold, at small and large sizes."""

import html
import re
from datetime import date

from hypothesis import given, settings
from hypothesis import strategies as st

from loopctl import events as e
from loopctl.engine.state import State
from loopctl.views.web import timeline
from tests.support.model_server import call, say
from tests.support.project import PYTEST
from tests.views.web import filling
from tests.views.web.support import Ui


def test_the_list_is_filtered_and_paged(project, ui):
    store, model = filling.seed(project)
    filling.add_runs(store, model, 700)
    page, seen = ui.get(status="failed"), []
    while True:
        seen += re.findall(r'<tr id="run-(\w+)"', page.html)
        if not (older := re.search(r'href="([^"]*)" rel="next"', page.html)):
            break
        page = ui.request("GET", html.unescape(older[1]))
    assert seen == [row.id for row in store.runs(statuses=["failed"])]
    assert len(seen) == 140
    assert ui.get(loop="loop-3").html.count('<tr id="run-') == 35
    assert "No runs match" in ui.get(loop="loop-3", status="failed").text


def test_a_long_run_shows_its_failure_and_pages_the_rest(project, ui):
    store, model = filling.seed(project)
    keys = [f"each/{number}/read" for number in range(10_000)]
    run = filling.add_steps(store, model, keys, failing={"each/5000/read"})
    page = ui.get(f"runs/{run}")
    assert "it broke" in page.text
    assert "9,988 more branches" in page.text
    assert len(page.html) < 100_000
    assert "each/9999/read" in ui.get(f"runs/{run}/steps", q="each/", page=49).text
    project.loopctl("show", run, "--html", "report.html")
    assert "it broke</pre>" in project.read("report.html")
    assert "The rest is left out" in project.read("report.html")
    assert "1 step " in ui.get(f"runs/{run}/steps", status="failed").text


def test_an_unchanged_page_is_not_sent_again(stored):
    for path in ("", f"runs/{stored.loop}", "approvals"):
        stamp = {"If-None-Match": stored.ui.get(path).headers["etag"]}
        assert stored.ui.request("GET", stored.ui.base + path, **stamp).status == 304


def test_plot_transcript_and_history_of_a_scripted_model(project, model):
    project.write({"a.py": "A = 0", "test_a.py": "from a import A\ndef test_a(): assert A == 1"})
    model.script = [call("write", path="a.py", content="A = 1\n"), say("Mended it.")]
    document = project.run(verify=PYTEST, sandbox=False)
    ui, run = Ui(project), document["run"]
    page = ui.get(f"runs/{run}")
    assert "Tests passing by round: baseline, 0/1. round 1, 1/1." in page.html
    assert f"Cost by round: round 1, ${document['usage']['usd']:.4f}" in page.html
    text = ui.get(f"runs/{run}/step", key=document["rounds"][0]["agents"][0]["key"]).text
    assert re.search("Prompt.*Make the check pass.*Model.*> write.*Tool result.*Mended it", text)
    assert re.search(f"{document['version']}.*1/1 \\(100%\\)", ui.get(f"runs/{run}/history").text)


def test_secrets_are_masked_in_diffs_and_reports(project):
    project.env["SOME_TOKEN"] = "dummy-value-1234"
    run = project.run(agent="echo dummy-value-$((1230 + 4)) > leak", verify="test -e leak")["run"]
    project.loopctl("show", "--html", project.root / "report.html")
    changes = Ui(project).get(f"runs/{run}/changes").html
    for page in (changes, (project.root / "report.html").read_text()):
        assert "+[secret SOME_TOKEN]" in page
        assert "dummy-value-1234" not in page


def test_loops_are_searched(stored):
    text = stored.ui.get("loops", q="draft publish").text
    assert "Publish a draft." in text
    assert "brittle" not in text


def test_schedules_show_their_next_times_and_slots(project, ui):
    assert "No schedules" in ui.get("schedules").text
    spec = project.spec(agent="true", verify="true")
    since = f"{date.today().year - 3}-06-01T00:00"
    when = ["--cron", "0 0 1 1 *", "--timezone", "UTC", "--late", "any", "--since", since]
    project.loopctl("schedule", "add", spec, "--name", "a/b?", *when)
    project.loopctl("schedule", "tick")
    [schedule] = project.json("schedule")["schedules"]
    text = ui.get("schedules").text
    assert [time[:10] in text for time in schedule["next"]] == [True] * 3
    assert "No scheduler is running" in text
    text = ui.get("schedule", name="a/b?").text
    assert re.search(f"{schedule['last']['run']} verified.*missed", text), text


def test_a_diff_names_each_file_rightly(project, ui):
    project.write({"became-link": "text\n", "gone": "x\n", "a": "1\n"})
    agent = r"""
        rm became-link gone a; ln -s elsewhere became-link; mkdir a; echo inner > a/b
        printf '\0\1' > a.bin; echo 'diff --git a/x b/x' > 'sp "ace'; seq 2000 > zz
    """
    run = project.run(agent=agent, verify="true")["run"]
    parts = ui.get(f"runs/{run}/changes").html.split('<details class="panel file"')[1:]
    files = {html.unescape(re.search('"grow">(.*?)<', part)[1]): part for part in parts}
    expected = {
        "a": "-1",
        "a.bin": "Binary files",
        "a/b": "+inner",
        "became-link": "+elsewhere",
        "gone": "deleted file",
        'sp "ace': "+diff --git",
        "zz": "502 more lines",
    }
    assert files.keys() == expected.keys()
    assert [name for name, text in expected.items() if text not in files[name]] == []


def shown_and_left_out(items):
    shown = left_out = 0
    for item in items:
        if isinstance(item, timeline.Gap):
            left_out += 1
            continue
        is_node = isinstance(item, timeline.TimelineNode)
        shown += is_node
        left_out += not is_node and item.gap is not None
        for inner in [item] if is_node else item.branches:
            counts = shown_and_left_out(inner.items)
            shown, left_out = shown + counts[0], left_out + counts[1]
    return shown, left_out


LEVEL = st.tuples(st.sampled_from(["map", "call", "work", "agent"]), st.integers(1, 50))


@given(st.lists(LEVEL, max_size=12))
@settings(derandomize=True, deadline=None, max_examples=40)
def test_a_timeline_is_bounded_and_says_what_it_leaves_out(levels):
    events, parents = [], ["top"]
    for kind, width in levels:
        events += [e.StepStarted(key, kind) for key in parents]
        parents = [f"{key}/{number}/step" for key in parents for number in range(width)][:1000]
    events += [e.StepStarted(key, "python") for key in parents]
    shown, left_out = shown_and_left_out(timeline.timeline(State("run", events)))
    assert shown <= timeline.MAX_STEPS + timeline.MAX_IN_A_ROW
    assert (shown == len(events)) != bool(left_out)


def test_agents_that_overlap_are_side_by_side():
    begin = {name: e.StepStarted(f"work/{name}", "agent") for name in "abc"}
    end = {name: e.StepDone(f"work/{name}") for name in "abc"}
    events = [e.StepStarted("work", "work"), begin["a"], begin["b"], end["a"], end["b"], begin["c"]]
    [work] = timeline.timeline(State("run", events))
    fork, last = work.items
    assert [branch.items[0].name for branch in fork.branches] == ["a", "b"]
    assert last.name == "c"
