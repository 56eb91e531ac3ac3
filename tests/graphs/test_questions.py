"""`g.ask`, which waits for a person's words."""

from tests.graphs.helpers import asked, on_terminal


def test_an_answer_is_returned_and_replayed(flow, project):
    body = """
        name = g.ask("name", "What is it called?")
        g.approve("ok", name)
        return name
    """
    run = flow.run(body, code=4)
    assert (run["reason"], run["next"]) == ("question", f'loopctl tell {run["run"]} "YOUR ANSWER"')
    assert "asks a question" in project.loopctl("approvals").stdout
    assert "loopctl tell" in project.loopctl("approve", "flow", code=2).stderr
    assert asked(flow.then("resume", code=4)) == ["name"]
    assert asked(flow.then("tell", "Two\nlines", code=4)) == ["ok"]
    done = flow.then("approve")
    assert (done["result"], done["told"]) == ("Two\nlines", [])


def test_several_questions_are_answered_by_name_or_declined(flow, project):
    body = """
        def ask(g, item):
            try:
                return g.ask("q", f"And {item}?")
            except Declined:
                return None
        return g.map("m", ["a", "b"], ask)
    """
    flow.run(body, code=4)
    assert "--step: m/a/q, m/b/q" in project.loopctl("tell", "flow", "x", code=2).stderr
    flow.then("tell", "B", "--step", "m/b/q", code=4)
    assert flow.then("decline")["result"] == [None, "B"]


def test_a_late_answer_does_not_count_and_a_retry_asks_again(flow):
    body = "return g.ask('q', 'Well?', expires='1h' if (ROOT / 'again').exists() else 0)"
    assert flow.run(body, code=1)["reason"] == "expired"
    flow.signal("again")
    flow.then("resume", "--retry", "q", code=4)
    assert flow.then("tell", "Yes")["result"] == "Yes"


def test_a_terminal_asks_in_place(flow, project):
    path = flow.write("return g.ask('q', 'Well?').upper()")
    assert "QUITE SO" in on_terminal(project, ["run", path], "Your answer", ["Quite so"], 0)
