"""Whether a graph needs a key, and whether its checks are confined, follows from what it does."""

from tests.support.replies import say

# The home folder is read-only to a confined command.
ESCAPES = "g.check({!r}, 'touch ~/escaped').passed"


def test_checks_are_confined_however_the_agent_is_reached(flow, model):
    model.script = [say("Done.")]
    body = f"""
        from functools import partial
        partial(getattr(g, "ag" + "ent"), tools=[])("work", "Work.")
        now = {ESCAPES.format("now")}
        g.approve("wait", "Go on?")
        return [now, {ESCAPES.format("resumed")}]
    """
    flow.run(body, code=4)
    assert flow.then("approve")["result"] == [False, False]


def test_an_agent_inside_a_finished_step_still_confines_later_checks(flow, model):
    model.script = [say("Done.")]
    body = f"""
        g.step("outer", lambda: g.agent("work", "Work.").text)
        g.approve("wait", "Go on?")
        return {ESCAPES.format("resumed")}
    """
    flow.run(body, code=4)
    assert flow.then("approve")["result"] is False


def test_an_agent_waits_for_a_check_that_began_unconfined(flow, project, model):
    model.script = lambda request: say(str((project.root / "checked").exists()))
    body = """
        def ask(g):
            g.step("wait", until, "checking")
            return g.agent("work", "Work.").text
        slow = "touch ../checking; sleep 2; touch ../checked"
        return g.parallel("both", check=lambda g: g.check("c", slow).passed, ask=ask)
    """
    assert flow.run(body)["result"] == {"check": True, "ask": "True"}


def test_a_method_that_is_merely_called_decide_needs_no_key(flow):
    above = """
        class Policy:
            def decide(self, number):
                return number + 1
    """
    body = f"return [Policy().decide(3), {ESCAPES.format('check')}]"
    assert flow.run(body, above=above)["result"] == [4, True]


def test_a_graph_that_is_given_agents_needs_their_key_before_its_first_step(flow, project):
    flow.write("g.step('first', note, 'ran')")
    spec = project.spec(graph="flow", agents=[{"name": "writer"}])
    assert "credentials" in project.loopctl("run", spec, code=2).stderr
    assert flow.effects == []
