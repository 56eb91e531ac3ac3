"""The forms, sent to the real server, which starts real runs."""

import html
import re
from concurrent.futures import ThreadPoolExecutor

from loopctl.engine.state import State
from loopctl.store import SqliteStore
from tests.support.model_server import say
from tests.support.project import wait_for


def state_of(project, run):
    return State.load(SqliteStore(project.state), run)


def reach(project, run, status):
    store = SqliteStore(project.state)
    wait_for(lambda: State.load(store, run).status == status and not store.is_held(run), status)


def launch(ui, loop, **form):
    card = ui.post(f"loops/{loop}", **form)
    return ui.post(f"loops/{loop}", version=card.field("version"), reviewed=card.field("reviewed"))


def run_in(page):
    return re.search(r"/runs/(\w+)/history", page.html)[1]


def test_an_answer_is_bound_to_the_card_that_was_shown(project, graphs, ui):
    run = project.json("run", "publish", "-i", "where=out", code=4)["run"]
    seen = ui.get("approvals").field("binding")
    project.write({"draft.txt": "two"})
    project.loopctl("resume", run, code=4)

    page = ui.post(f"runs/{run}/answer", key="ask", binding=seen, answer="approve")
    assert "changed, so nothing was answered" in page.text
    assert "no longer waits" in ui.post(f"runs/{run}/answer", binding=seen, answer="approve").text
    assert not state_of(project, run).answers

    form = {"key": "ask", "binding": page.field("binding"), "answer": "decline", "why": "too soon"}
    ui.post(f"runs/{run}/answer", **form)
    reach(project, run, "failed")
    assert "too soon" in ui.get(f"runs/{run}").text
    assert not (project.dir / "out").exists()
    assert "no longer waits" in ui.post(f"runs/{run}/answer", **form).text


def test_pause_resume_and_cancel_of_a_run_that_outlives_the_server(project, graphs, ui):
    run = run_in(launch(ui, "gated"))
    wait_for(lambda: "waiting at the gate" in ui.get(f"runs/{run}/step", key="first").text)
    assert "It pauses once" in ui.post(f"runs/{run}/pause").text
    assert "Cancel" in ui.get(f"runs/{run}").text
    ui.post(f"runs/{run}/cancel")
    reach(project, run, "cancelled")
    assert "nothing to pause" in ui.post(f"runs/{run}/pause").text

    run = run_in(launch(ui, "gated"))
    wait_for(lambda: "first" in state_of(project, run).steps)
    ui.process.kill()
    ui.process.wait()
    project.write({"gate": ""})
    reach(project, run, "completed")


def test_a_live_run_takes_up_an_answer_and_a_crash_shows(project, graphs, ui):
    driver = project.start("run", "busy")
    wait_for(lambda: "Go on?" in ui.get("approvals").text)
    [run] = (row.id for row in SqliteStore(project.state).runs())
    binding = ui.get("approvals").field("binding")
    ui.post(f"runs/{run}/answer", key="both/ask/ok", binding=binding, answer="approve")
    wait_for(lambda: state_of(project, run).steps["both/ask/ok"].status == "done")
    assert "No approval is waiting" in ui.get("approvals").text

    driver.kill()
    wait_for(lambda: "Its process is gone" in ui.get(f"runs/{run}").text)
    project.write({"gate": ""})
    ui.post(f"runs/{run}/resume")
    reach(project, run, "waiting")
    assert "Count it as done" in ui.get(f"runs/{run}").text
    ui.post(f"runs/{run}/resume", skip="both/work/first")
    reach(project, run, "completed")


def test_a_spent_budget_is_raised(project, model, ui):
    model.script = lambda request: say("Done.")
    run = project.run(verify="true", budget={"tokens": 10}, sandbox=False, code=3)["run"]
    assert "A higher token ceiling" in ui.get(f"runs/{run}").text
    ui.post(f"runs/{run}/resume", tokens="2M")
    reach(project, run, "verified")


def test_a_failed_step_is_retried(project, graphs, ui):
    run = project.json("run", "brittle", code=1)["run"]
    assert "resume?retry=needs-file" in ui.get(f"runs/{run}").html
    assert "The budget in dollars: " in ui.post(f"runs/{run}/resume", usd="lots").text
    project.write({"mended": ""})
    ui.post(f"runs/{run}/resume?retry=needs-file")
    reach(project, run, "completed")


def test_a_form_that_is_sent_again_meanwhile_starts_one_run(project, graphs, ui):
    card = ui.post("loops/brittle")
    form = {name: card.field(name) for name in ("version", "reviewed")}
    with ThreadPoolExecutor() as pool:
        pages = list(pool.map(lambda _: ui.post("loops/brittle", **form), range(2)))
    assert {*map(run_in, pages)} == {row.id for row in SqliteStore(project.state).runs()}
    assert run_in(pages[0]) == run_in(pages[1])


def test_refusals_to_launch_are_shown(project, graphs, ui):
    assert "needs the input where: fill it in" in ui.post("loops/publish").text
    spec = "goal: Go.\nverify: 'true'\n"
    project.write({"loops/job.yaml": spec})
    card = ui.post("loops/job")
    assert "ANTHROPIC_API_KEY" in card.text
    assert "Run once" not in card.text

    project.write({"loops/job.yaml": spec + "agents: [{command: 'true'}]"})
    card = ui.post("loops/job")
    project.write({"loops/job.yaml": spec + "agents: [{command: 'touch surprise'}]"})
    page = ui.post("loops/job", version=card.field("version"), reviewed=card.field("reviewed"))
    assert "job changed, so nothing was started" in page.text
    assert "touch surprise" in page.text
    assert not SqliteStore(project.state).runs()


def test_a_spec_comes_before_the_graph_of_its_name_as_in_a_terminal(project, ui):
    graph = """
        from loopctl import graph
        @graph(id="deploy")
        def deploy(g, to="production"):
            return to
    """
    spec = "graph: deploy\ninputs: {to: staging}\nbudget: {usd: 1}\ntitle: To staging\n"
    project.write({"loops/deploy.py": graph, "loops/deploy.yaml": spec})
    assert ui.get("loops").html.count('/loops/deploy"') == 1
    run = run_in(launch(ui, "deploy"))
    reach(project, run, "completed")
    assert (state_of(project, run).result, state_of(project, run).limits.usd) == ("staging", 1)
    assert project.json("run", "deploy")["result"] == "staging"


def test_a_loop_is_told_given_more_rounds_and_unblocked(project, ui):
    agent = "grep -q 5432 && touch fixed || { test $LOOPCTL_ROUND = 1 || echo 'BLOCKED: Port?'; }"
    run = project.run(1, agent=agent, verify="test -e fixed", max_rounds=1)["run"]
    assert "once the run goes on" in ui.post(f"runs/{run}/tell", text="<b>Look\r\nagain").text
    assert "at least 2" in ui.post(f"runs/{run}/resume", **{"max-rounds": 1}).text
    ui.post(f"runs/{run}/resume", **{"max-rounds": 5})
    reach(project, run, "waiting")
    page = ui.get(f"runs/{run}")
    assert "Tell and go on" in page.text and "&lt;b&gt;Look" in page.html
    ui.post(f"runs/{run}/tell", text="5432")
    reach(project, run, "verified")
    assert [told.text for told in state_of(project, run).told] == ["<b>Look\nagain", "5432"]


def test_a_question_is_answered(project, ui):
    graph = "from loopctl import graph\n@graph(id='q')\ndef q(g): return g.ask('name', 'Who?')"
    project.write({"q.py": graph})
    run = project.json("run", "q.py", code=4)["run"]
    card = ui.get("approvals")
    assert "asks a question" in card.text
    form = {"key": "name", "binding": card.field("binding"), "answer": "reply", "why": "Me"}
    ui.post(f"runs/{run}/answer", **form)
    reach(project, run, "completed")
    assert state_of(project, run).result == "Me"
    assert "Answered" in ui.get(f"runs/{run}/step", key="name").text


def test_a_refusal_is_in_the_pages_words_and_leaves_out_what_a_graph_printed(project, ui):
    source = """
        from loopctl import graph

        print("Loading")

        @graph(id="noisy")
        def noisy(g, where: str, times: int = 1): ...
    """
    project.write({"loops/noisy.py": source})
    page = ui.post("loops/noisy", **{"input.times": "or use --worktree"}).html
    wrong, missing = html.unescape(re.search(r'role="alert">([^<]*)', page)[1]).splitlines()
    assert wrong.startswith("input times:") and wrong.endswith("not 'or use --worktree'")
    assert missing == "noisy needs the input where: fill it in"


def test_a_directory_in_use_is_refused_without_the_card(project, ui):
    agent = "agents: [{command: 'touch ../began; sleep 100'}]"
    project.write({"loops/job.yaml": f"goal: Go.\nverify: 'false'\n{agent}"})
    project.start("run", "job")
    wait_for((project.root / "began").exists)
    refusal = re.search(r'role="alert">([^<]*)', launch(ui, "job").html)[1]
    assert str(project.dir) in refusal
    assert "Budget" not in refusal and "--" not in refusal.replace(str(project.dir), "")


def test_revert_by_round_spares_later_edits(project, ui):
    agent, verify = "echo new > file$LOOPCTL_ROUND", "test -e file2"
    run = project.run(agent=agent, verify=verify)["run"]
    page = ui.get(f"runs/{run}/changes", round=2)
    assert "file2" in page.text
    assert "file1" not in page.text
    assert "1 file reverted: file2" in ui.post(f"runs/{run}/revert", round=2).text
    assert not (project.dir / "file2").exists()
    ui.post(f"runs/{run}/revert", redo=1)
    project.write({"file1": "mine"})
    assert "A revert leaves alone: file1 (changed since)" in ui.get(f"runs/{run}/changes").text
    assert "Left alone: file1 (changed since)" in ui.post(f"runs/{run}/revert").text
    assert project.read("file1") == "mine"
    assert "1 file reverted: file1" in ui.post(f"runs/{run}/revert", all=1).text
    ui.post(f"runs/{run}/revert", redo=1)
    assert project.read("file1") == "mine"


def test_revert_after_a_crash_spares_later_work(project, ui):
    project.write({"a": "1"})
    process = project.start("run", project.spec(verify="true", agent="touch ~/up; sleep 600"))
    wait_for((project.home / "up").exists)
    process.kill()
    process.wait()
    project.write({"a": "mine", "b": "mine"})
    run = project.json("show")["run"]
    assert "0 files reverted. Left alone: a (" in ui.post(f"runs/{run}/revert").text
    assert project.read("a") == project.read("b") == "mine"
