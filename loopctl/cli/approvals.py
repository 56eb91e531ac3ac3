"""The `approvals` command."""

from loopctl.cli.common import Json, print_json
from loopctl.engine.state import State
from loopctl.run.find import may_be_asking
from loopctl.store import open_store
from loopctl.views import documents, terminal, words


def approvals(json: Json = False) -> None:
    """Show every approval and question that waits for an answer."""
    store = open_store()
    states = (State.load(store, row.id) for row in may_be_asking(store))
    waiting = [
        (state, step) for state in states for step in state.approvals() if not step.is_overdue
    ]
    if json:
        print_json([documents.approval(state, step) for state, step in waiting])
        return
    for state, step in waiting:
        terminal.approval(state, step)
    how = f"\nAnswer with: {words.program()} approve RUN KEY, or decline RUN KEY"
    if any(step.kind == "question" for _, step in waiting):
        how += f'\nFor a question: {words.program()} tell RUN "TEXT"'
    terminal.say(how if waiting else "No approval is waiting.")
