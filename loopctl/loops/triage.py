from loopctl import Graph, graph

SPECIALISTS = {
    "bug": "Find the likely cause of this bug in the code, and outline a fix.",
    "question": "Answer this question from the project's code and docs.",
    "feature": "Say where this feature would go in the code, and what it would take.",
}


@graph(id="triage")
def triage(g: Graph, ticket: str, min_confidence: float = 0.7) -> dict[str, str]:
    """Classify a ticket, and route it to one specialist or to a person"""
    kind = g.decide(
        "classify",
        f"What kind of ticket is this? Choose person if no other kind fits.\n\n{ticket}",
        [*SPECIALISTS, "person"],
        min_confidence=min_confidence,
        fallback="person",
    )
    if kind.choice == "person":
        card = ["Approve to take this ticket over.", ticket, *kind.evidence, *kind.unresolved]
        g.approve("hand-over", "\n".join(card))
        return {"route": "person"}
    reply = g.agent(kind.choice, f"{SPECIALISTS[kind.choice]}\n\n{ticket}", tools=["read"])
    return {"route": kind.choice, "reply": reply.text}
