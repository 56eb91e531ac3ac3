"""Agent steps and decisions. Every model and agent here is scripted."""

import json
import re

from tests.graphs.helpers import asked, attempts
from tests.support.model_server import say


def verdict(choice, confidence=0.9):
    fields = {"choice": choice, "confidence": confidence, "evidence": ["e"], "unresolved": ["u"]}
    return json.dumps(fields)


# By question: the replies in turn, the options of g.decide, and what comes of it.
CASES = {
    "plain": ([verdict("b")], {}, "b"),
    "fenced": ([f"```json\n{verdict('b')}\n```"], {}, "b"),
    "repaired": (["I choose b.", verdict("a")], {}, "a"),
    "outside": ([verdict("z"), verdict("b")], {}, "b"),
    "hopeless": (["b", verdict("b", 7)], {}, "failed"),
    "caught": (["b", "b"], {"fallback": "a"}, "a"),
    "strict": ([verdict("z")], {"repairs": 0}, "failed"),
    "patient": (["b", "[]", verdict("b")], {"repairs": 2}, "b"),
    "unsure": ([verdict("b", 0.2)], {"min_confidence": 0.5, "fallback": "a"}, "a"),
}
OPTIONS = {name: case[1] for name, case in CASES.items()}
DECIDE = f"""
    found = {{}}
    for name, options in {OPTIONS}.items():
        try:
            decision = g.decide(name, name, ["a", "b"], **options)
            found[name] = decision.choice
        except StepFailed as failure:
            found[failure.key] = "failed"
    return [found, decision.confidence, decision.evidence, decision.unresolved]
"""
DECIDED = [{name: case[2] for name, case in CASES.items()}, 0.2, ["e"], ["u"]]
REPLIES = [reply for case in CASES.values() for reply in case[0]]


def test_decisions_of_the_built_in_agent(flow, model):
    model.script = map(say, REPLIES)
    assert flow.run(DECIDE)["result"] == DECIDED
    assert len(model.requests) == len(REPLIES)
    assert "not JSON" in model.requests[3].prompt
    assert not {"write", "edit", "shell"} & set(model.requests[0].tools)


def test_decisions_of_a_command(flow, project):
    project.write({f"{number}": reply for number, reply in enumerate(REPLIES, 1)})
    agent = "echo >> calls; cat $(( $(wc -l < calls) ))"
    assert flow.run(DECIDE, "--agent-command", agent)["result"] == DECIDED
    assert len(project.read("calls")) == len(REPLIES)


def test_an_unsure_model_with_no_fallback_asks_a_person(flow):
    body = "return g.decide('d', 'Which?', ['a', 'b'], min_confidence=0.5).choice"
    run = flow.run(body, "--agent-command", f"echo '{verdict('b', 0.2)}'", code=4)
    assert asked(run) == ["d/confirm"] and "'b'" in run["approvals"][0]["plan"]
    assert flow.then("approve")["result"] == "b"


def test_schemas_and_retries(flow, project):
    project.write({"1": '{"n": "x"}', "2": '{"n": 1}', "3": "[1]", "5": "fine"})
    body = """
        from pydantic import BaseModel
        class Count(BaseModel):
            n: int
        return [
            g.agent("typed", "Count.", schema=Count).data.n,
            g.agent("raw", "List.", schema={"type": "array"}).data,
            g.agent("flaky", "Try.", retries=1).text,
        ]
    """
    run = flow.run(body, "--agent-command", "echo >> calls; cat $(( $(wc -l < calls) ))")
    assert (run["result"], attempts(run)["flaky"]) == ([1, [1], "fine"], 2)


def test_a_typed_dict_is_a_schema_and_an_answer_keeps_its_names(flow, model):
    model.script = map(say, ['{"n": "x"}', '{"n": 1}'])
    body = """
        from typing import TypedDict
        class Count(TypedDict):
            n: int
        answer = g.agent("count", "Count.", schema=Count)
        return [answer, f"{answer} {g.sh('echo', 'printf hi')}"]
    """
    assert flow.run(body)["result"] == [{"text": '{"n": 1}', "data": {"n": 1}}, '{"n": 1} hi']
    assert re.search(r"not valid: .*(Expected `int`|a valid integer)", model.requests[1].prompt)


def test_the_budget_covers_called_graphs_and_a_spec_picks_models(flow, project, model):
    model.script = lambda request: say("ok", usage={"input_tokens": 19_000, "output_tokens": 5})
    flow.write("return g.agent('inner', 'Two.').text", name="child")
    flow.write("g.agent('outer', 'One.'); return g.call('c', 'child')")
    steps = {"inner": {"model": "claude-haiku-4-5"}}
    assert (
        project.run(3, graph="flow", budget={"tokens": 20_000}, steps=steps)["reason"] == "tokens"
    )
    assert project.json("resume", "--tokens", "200k")["result"] == "ok"
    assert ["haiku" in request.body["model"] for request in model.requests] == [False, True]
