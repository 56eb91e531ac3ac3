"""What people do with the page, in Chromium. Agents are scripted commands."""

import time

import pytest
from msgspec.structs import replace
from playwright.sync_api import expect

from loopctl import events as e
from loopctl.store import SqliteStore
from tests.support.project import Project
from tests.views.web.support import Ui

GRAPHS = """
    from pathlib import Path
    from loopctl import graph

    @graph(id="echo")
    def echo(g, text: str, tags: list[str] = ["a", "b"], retries: int = 3):
        return {"text": text, "tags": tags, "where": str(Path.cwd())}

    @graph(id="hasty")
    def hasty(g):
        g.approve("ask", "Ship it", expires="1h" if Path("patient").exists() else "0.01s")

    @graph(id="fan")
    def fan(g):
        g.map("each", ["a", "b", "c"], lambda g, name: g.sh("read", "cat mended"))

    def take_back(_):
        Path("mended").read_text()

    @graph(id="saga")
    def saga(g):
        g.step("one", lambda: 1, undo=take_back)
        g.step("two", lambda: 2, undo=take_back)
        g.sh("last", "false")
"""


@pytest.fixture
def loops(project):
    project.write({"loops/field.py": GRAPHS})


def button(page, name):
    return page.get_by_role("button", name=name)


def test_the_launch_form_reads_input_as_a_terminal_would_and_survives_back(
    project, loops, ui, page
):
    (project.home / "code").mkdir()
    text, card = "x" * 100 + "end", page.locator("#launch-card")
    page.goto(f"{ui.link}loops/echo")
    page.get_by_label("text (required)").fill(text)
    tags = page.get_by_label("tags")
    tags.fill(tags.get_attribute("placeholder").replace("b", "c"))
    page.get_by_label("Work directory").fill("missing")
    tags.press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("missing is not a directory")
    page.wait_for_load_state()  # the alert shows before the page's script has run
    page.get_by_label("Work directory").fill("~/code ")
    expect(page.get_by_role("alert")).to_have_count(0)
    tags.press("Enter")
    for line in (f"text = {text}", "retries = 3 (default)", str(project.home / "code")):
        expect(card).to_contain_text(line)

    # A submit that is stopped, and sent again, leaves a live form and one run.
    page.route("**/loops/echo", lambda route: route.fulfill(status=204), times=1)
    button(page, "Run once").click()
    expect(page.locator("body")).not_to_have_attribute("aria-busy", "true")
    button(page, "Run once").click()
    expect(page.locator("#result")).to_be_visible()
    [row] = SqliteStore(project.state).runs()
    result = SqliteStore(project.state).events(row.id)[-1].result
    assert result == {"text": text, "tags": ["a", "c"], "where": str(project.home / "code")}

    page.go_back()
    expect(page.get_by_label("text (required)")).to_have_value(text)
    expect(card).to_be_visible()


def test_a_dot_is_the_pages_directory_and_a_worktree_launch_leaves_a_branch(project, page):
    spec = "goal: Go.\nverify: test -e made\nagents: [{command: touch made}]"
    project.write({"loops/job.yaml": spec})
    project.commit()
    page.goto(Ui(project, "-C", project.dir, cwd=project.home).link + "loops/job")
    page.get_by_label("Work directory").fill(".")
    page.get_by_label("Work in a worktree").check()
    button(page, "Read the launch card").click()
    expect(page.locator("#launch-card")).to_contain_text(f"{project.dir} (in a separate worktree)")
    button(page, "Run once").click()
    expect(page.locator("#verdict")).to_contain_text("The result is on the branch")
    branch = page.locator("#verdict p:has-text('on the branch') code").inner_text()
    assert project.git("diff", "--name-only", "main", branch) == "made\n"
    assert not (project.dir / "made").exists()
    page.get_by_role("link", name="Changes").click()
    expect(page.locator(".file")).to_contain_text("made")


def test_an_expired_card_says_so_and_one_retry_asks_again(project, loops, ui, page):
    run = project.json("run", "hasty", code=None)["run"]
    page.goto(f"{ui.link}runs/{run}")
    expect(page.locator("main")).to_contain_text("expired")
    expect(button(page, "Approve")).to_have_count(0)
    project.write({"patient": ""})
    button(page, "Retry").click()
    expect(button(page, "Approve")).to_be_visible()


def test_a_card_that_expires_on_an_open_page_takes_no_answer(project, graphs, ui, page):
    run = project.json("run", "publish", "-i", "where=out", code=4)["run"]
    page.goto(f"{ui.link}approvals")
    binding, store = page.locator("[name=binding]").input_value(), SqliteStore(project.state)
    [wait] = (event for event in store.events(run) if isinstance(event, e.StepWaiting))
    store.append(run, [e.encode(replace(wait, until=time.time() - 1))])
    expect(page.locator(".approval h2")).to_contain_text("expired")
    expect(button(page, "Approve")).to_have_count(0)
    late = ui.post(f"runs/{run}/answer", key="ask", binding=binding, answer="approve")
    assert "expired, so nothing was answered" in late.text
    button(page, "Retry").click()
    expect(button(page, "Approve")).to_be_visible()


@pytest.mark.parametrize(
    ("graph", "after"), [("fan", "Completed"), ("saga", "Retry this step")], ids=["map", "undo"]
)
def test_one_retry_covers_every_failure(project, loops, ui, page, graph, after):
    run = project.json("run", graph, code=1)["run"]
    project.write({"mended": ""})
    page.goto(f"{ui.link}runs/{run}")
    button(page, "Retry").click()
    expect(page.locator("#verdict")).to_contain_text(after)
    expect(page.locator("#verdict")).not_to_contain_text("Not undone")


def test_a_skipped_step_says_so_and_its_time_leaves_out_the_stop(project, graphs, ui, page):
    run = project.json("run", "brittle", code=1)["run"]
    store = SqliteStore(project.state)
    events, [row] = store.events(run), store.runs()
    store.execute("DELETE FROM events")
    store.append(run, [e.encode(replace(x, at=x.at - 86400)) for x in events], summary=row)
    page.goto(f"{ui.link}runs/{run}")
    button(page, "Count it as done").click()
    expect(page.locator("#verdict")).to_contain_text("Completed")
    page.get_by_role("link", name="List and filter").click()
    expect(page.locator("tbody .badge")).to_have_text("skipped")
    assert page.locator("tbody td").last.inner_text().endswith("s")  # not 24h00m


def test_cards_of_one_graph_differ_and_one_asked_again_says_what_changed(project, graphs, ui, page):
    (other := project.root / "other").mkdir()
    (other / "draft.txt").touch()
    run = project.json("run", "publish", "-i", "where=first", code=4)["run"]
    project.loopctl("run", "publish", "-i", "where=second", "-C", other, code=4)
    project.write({"draft.txt": "two"})
    project.loopctl("resume", run, code=4)
    page.goto(f"{ui.link}approvals")
    second, first = (card.inner_text() for card in page.locator(".approval").all())
    assert str(other) in second and "second" in second and "Changed since" not in second
    assert str(project.dir) in first and "the content of its files has changed" in first


def test_a_live_runs_time_moves_and_a_refusal_goes_with_its_cause(project, graphs, ui, page):
    driver = project.start("run", "gated", "--time", "1h")
    page.goto(ui.link)
    expect(page.locator("#run-table")).to_contain_text("running")
    expect(page.locator("#run-table td.number").nth(1)).not_to_have_text("0.0s")
    driver.kill()
    driver.wait()
    store = SqliteStore(project.state)
    [row] = store.runs()
    store.append(row.id, [e.encode(e.RunStopped("stopped", "usd", at=time.time()))])
    page.goto(f"{ui.link}runs/{row.id}")
    page.get_by_label("A higher budget").fill("0")
    button(page, "Resume").click()
    alert = page.get_by_role("alert")
    expect(alert).to_have_text("A budget in dollars of 0 is no higher than the run's own.")
    assert not any(isinstance(event, e.LimitsChanged) for event in store.events(row.id))
    store.append(row.id, [e.encode(e.RunStopped("cancelled", at=time.time()))])
    expect(alert).to_have_count(0)
    project.write({"gate": ""})


@pytest.fixture(scope="module")
def race(tmp_path_factory):
    with Project(tmp_path_factory.mktemp("race")) as project:
        agents = [
            {
                "name": name,
                "role": f"Be {name}.",
                "command": f"echo said; echo hm >&2; touch {name}",
            }
            for name in ("ann", "bob")
        ]
        run = project.run(1, agents=agents, team="race", verify="false", max_rounds=1)["run"]
        yield project, Ui(project), run


def test_a_races_checks_and_a_commands_transcript_are_named_and_in_order(race, page):
    _, ui, run = race
    page.goto(f"{ui.link}runs/{run}")
    names = page.locator("#round-1 h3").all_inner_texts()
    assert sorted([names[:2], names[2:4]]) == [[x, f"Check of {x}"] for x in ("ann", "bob")]
    page.locator("#round-1 h3").get_by_role("link", name="ann", exact=True).first.click()
    expect(page.locator("#transcript h3")).to_have_text(["Prompt", "Output", "Error output"])
    expect(page.locator(".entry.prompt")).to_contain_text("Your role: Be ann.")


def test_every_version_can_be_reached(race, page):
    project, ui, run = race
    store = SqliteStore(project.state)
    [row], bodies = store.runs(), [e.encode(event) for event in store.events(run)]
    for number in range(21):
        copy = replace(row, id=f"copy{number}", version=f"v{number}", created=number)
        store.append(copy.id, bodies, summary=copy)
    page.goto(f"{ui.link}runs/{run}/history")
    expect(page.locator("#versions h2")).to_have_text("22 versions")
    page.locator("#versions").get_by_role("link", name="Next").click()
    expect(page.locator("#versions td > code")).to_have_text(["v1", "v0"])
