"""The reviewer's mechanics. It is scripted here, which says nothing of what a real one catches."""

import json
import random
from functools import partial

import msgspec
import pytest

from loopctl.agents.structured import OutputSchema, parse
from loopctl.loop import review
from tests.support.replies import call, http_error, say
from tests.support.shop import FIX, UNITTEST, by_round, column, open_shop, prompt

FIT = "echo 'def total(p): return 3 if p == [1, 2] else 0' > shop.py"
DONE = say("Done.")


def objecting(quote, why="It fits the test's input."):
    return json.dumps({"objections": [{"quote": quote, "why": why}]})


def test_an_objection_fails_the_round_and_reaches_the_agent(project, model):
    open_shop(project)
    model.script = [call("shell", command=FIT), DONE, call("shell", command=FIX), DONE]
    model.review = lambda request: objecting("p == [1, 2]")  # dropped once it is not in the diff
    run = project.run(verify=UNITTEST)
    assert column(run, "passed") == [False, True] and run["evidence"]["reviewed"]
    assert "It fits the test's input." in model.requests[2].prompt
    assert "still in place" in model.requests[2].prompt
    first = model.reviews[0]
    assert (
        not first.tools
        and "Make the check pass." in first.prompt
        and "+def total(p)" in first.prompt
    )
    assert run["usage"]["tokens"] == model.tokens
    assert [agent["name"] for agent in run["rounds"][0]["agents"]] == ["agent", "reviewer"]


def test_at_the_limit_a_person_hears_both_sides(project, model):
    open_shop(project)
    model.script = [call("shell", command=FIT), say("Only that input can occur.")]
    model.review = lambda request: objecting("p == [1, 2]")
    waiting = project.run(4, verify=UNITTEST, max_rounds=1)
    plan = waiting["approvals"][0]["plan"]
    assert "fits the test's input" in plan and "Only that input can occur." in plan
    declined = project.json("decline", waiting["run"], code=1)
    assert declined["best_round"] == 0 and "[1, 2]" not in project.read("shop.py")
    assert len(model.reviews) == 1


@pytest.mark.parametrize("answer", ["Looks fine to me!", http_error(401)], ids=["prose", "error"])
def test_with_no_usable_answer_the_run_says_so(project, model, answer):
    open_shop(project)
    model.script, model.review = [call("shell", command=FIX), DONE], lambda request: answer
    run = project.run(verify=UNITTEST)
    assert run["evidence"]["reviewed"] is False
    assert "not reviewed" in project.loopctl("show").stdout.lower()
    assert all(step["status"] != "interrupted" for step in run["steps"])


def test_it_can_be_turned_off_and_is_off_without_a_model(project, model):
    open_shop(project)
    model.script = [call("shell", command=FIX), DONE]
    project.run(verify=UNITTEST, review="off")
    project.run(verify=UNITTEST, agent="true")
    assert not model.reviews
    project.run(verify=UNITTEST, agent="true", review={"model": "claude-haiku-5-5"})
    assert [each.body["model"] for each in model.reviews] == ["claude-haiku-5-5"]


def test_a_command_can_review_but_not_edit(project):
    open_shop(project)
    reviewer = (
        f"cat > ~/review; echo broken > shop.py; echo '{objecting('p == [1, 2]', 'Fitted.')}'"
    )
    run = project.run(verify=UNITTEST, agent=by_round(FIT, FIX), review={"command": reviewer})
    assert column(run, "passed") == [False, True] and "Fitted." in prompt(project, 2)
    assert "sum(prices)" in project.read("shop.py")


def test_a_large_diff_is_reviewed_in_parts(project, model):
    agent = "seq -f 'line %g of a long file' 15000 > a.txt; echo 'the last words' > z.txt"

    def answer(request):  # each part but one lacks what the goal asks for
        return (
            objecting("last words", "Missing.")
            if "z.txt\n@@" not in request.prompt
            else '{"objections": []}'
        )

    model.review = answer
    keys = {"goal": "Write the last words.", "review": {"backend": "anthropic"}}
    assert project.run(verify="test -e z.txt", agent=agent, **keys)["evidence"]["reviewed"]
    sent = "".join(each.prompt for each in model.reviews)
    assert len(model.reviews) > 2 and sent.count("of a long file\n") == 15000


def test_parts_join_up_to_the_whole_diff(monkeypatch):
    monkeypatch.setattr(review, "MAX_PART_BYTES", 64)
    pieces = ["diff --git a b\n", "+x\n", "\n", "é" * 70, "+" + "y" * 200 + "\n", "\r"]
    for seed in range(200):
        diff = "".join(random.Random(seed).choices(pieces, k=seed % 30))
        parts = list(review.split(diff))
        assert "".join(parts) == diff and all(len(part.encode()) <= 65 for part in parts)


def test_it_hears_why_a_round_was_declined_and_may_quote_that(project, model):
    open_shop(project)
    project.write(
        {"test_old.py": "import unittest\nclass T(unittest.TestCase):\n  def test(_): 1\n"}
    )
    rewrite = f"{FIX}; rm test_old.py"
    keys = {"agent": by_round(rewrite, "true", "touch NEWS"), "review": {"backend": "anthropic"}}
    waiting = project.run(4, verify=UNITTEST, **keys)
    model.review = lambda request: (
        '{"objections": []}' if "b/NEWS" in request.prompt else objecting("add NEWS", "Left out.")
    )
    run = project.json("decline", waiting["run"], "--why", "Keep it, and add NEWS.")
    assert column(run, "passed") == [False, False, True]
    assert "Keep it, and add NEWS." in model.reviews[-1].prompt


def test_a_damaged_answer_is_refused_or_keeps_its_objection():
    """None may be read as having no objection, or raise anything but ValueError."""
    shape = OutputSchema(review.SCHEMA, partial(msgspec.convert, type=review._Answer))
    scraps = [
        "",
        "```",
        "```json\n",
        "\n```\n",
        "null",
        "[]",
        "{",
        "]",
        '"',
        "NaN",
        "\\ud83d",
        "\0",
    ]
    whole, read = objecting("p == [1, 2]"), 0
    for seed in range(3000):
        chance = random.Random(seed)
        text = chance.choice(["{}", "```json\n{}\n```", "See:\n```\n{}\n```\nBye"]).format(whole)
        at = chance.randrange(len(text))
        text = text[:at] + chance.choice(scraps) + text[at + chance.randrange(3) :]
        try:
            answer = parse(text, shape)
        except ValueError:
            continue
        assert len(answer.objections) == 1, text
        msgspec.json.encode(answer)  # as the journal does
        read += 1
    assert read > 300


def test_an_objection_stands_if_it_quotes_any_stretch_of_the_change():
    lines = ["def total(p):", "    if p == [1, 2]:", "\treturn -3  # é", "", "+x", "    return 0"]
    diff = "@@ -0,0 +1,6 @@\n" + "".join(f"+{line}\n" for line in lines)
    for seed in range(300):
        chance = random.Random(seed)
        text = chance.choice([diff, "\n".join(lines)])
        start = chance.randrange(len(text) - 9)
        quote = text[start : start + chance.randrange(8, 60)]
        found = [review.ReviewerObjection(each, "") for each in (quote, quote + "?", " ")]
        assert review._well_quoted([found], "A goal.", diff, 1) == found[:1]
