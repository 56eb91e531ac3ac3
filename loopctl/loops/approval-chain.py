from collections.abc import Sequence
from typing import Literal

from loopctl import Graph, graph

Stop = Literal["manager", "finance", "compliance"]
QUESTIONS: dict[Stop, str] = {
    "manager": "Was this expense needed for the work?",
    "finance": "Is the amount reasonable, and is there a receipt?",
    "compliance": "Is it free of gifts, conflicts of interest and personal use?",
}


@graph(id="approval-chain")
def approval_chain(
    g: Graph, claim: str, order: Sequence[Stop] = ("manager", "finance", "compliance")
) -> dict[str, object]:
    """Pass an expense claim through each stop in turn, until one rejects it"""
    if not order:
        raise ValueError("order names no stop")
    passed: list[Stop] = []
    for stop in dict.fromkeys(order):
        question = f"Judge this expense claim for {stop}. {QUESTIONS[stop]}\n\n{claim}"
        # A model that is unsure asks a person.
        verdict = g.decide(stop, question, ["approve", "reject"], min_confidence=0.6, tools=[])
        if verdict.choice == "reject":
            return {"approved": False, "passed": passed, "by": stop, "why": verdict.evidence}
        passed.append(stop)
    return {"approved": True, "passed": passed}
