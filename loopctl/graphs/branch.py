"""What a step rests on: the approvals and the results that came before it in its branch."""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from typing import Literal

from loopctl import events as e
from loopctl.engine.approvals import Approval
from loopctl.engine.context import Context
from loopctl.engine.keys import parents
from loopctl.engine.state import State
from loopctl.graphs.confinement import CheckConfinement


@dataclass(slots=True)
class BranchState:
    approvals: tuple[Approval, ...] = ()  # those that are bound to files
    redone: int = 0  # where in the journal a step last finished that had been taken back
    has_new_value: bool = False  # such a step returned something
    confinement: CheckConfinement = field(default_factory=CheckConfinement)

    def split(self) -> "BranchState":
        return BranchState(self.approvals, self.redone, self.has_new_value, self.confinement)

    def join(self, branches: Iterable["BranchState"]) -> None:
        joined = [self, *branches]
        self.approvals = tuple({a.key: a for branch in joined for a in branch.approvals}.values())
        self.redone = max(branch.redone for branch in joined)
        self.has_new_value = any(branch.has_new_value for branch in joined)

    def confirm(self, context: Context) -> None:
        for approval in self.approvals:
            approval.confirm(context)

    @contextmanager
    def under_approvals(self, context: Context) -> Iterator[None]:
        """Wrap work that needs the approvals to hold, and that may itself change their files."""
        self.confirm(context)
        with ExitStack() as stack:
            for approval in self.approvals:
                approval.step_begins()
                stack.callback(approval.step_ends)
            yield

    def reset_if_stale(self, context: Context, repeat: Literal["yes", "no", "ask"]) -> None:
        """Before a step replays, reset it if its result may rest on a step that was undone since.

        `repeat` says whether it is safe to run again, or whether a person should be asked.
        """
        record = context.state.steps.get(context.key) if self.redone else None
        if record is None or record.status != "done" or record.finished > self.redone:
            return
        if repeat == "yes":
            inside = context.state.under(record.key) if record.kind == "call" else []
            keys = keys_to_reset(context.state, [step.key for step in (record, *inside)])
            context.run.journal.commit(e.StepsReset(keys))
        elif repeat == "ask" and self.has_new_value:
            context.notice(f"{record.key} has run, but may rest on a result that was taken back.")
            context.run.journal.commit(e.StepWaiting(record.key, "needs_review"))

    def note_result(self, context: Context) -> None:
        """Note a step that has returned, which the branch's later steps rest on."""
        record = context.state.steps[context.key]
        if record.undone:
            self.redone = max(self.redone, record.finished)
            self.has_new_value |= record.result != e.NULL


def keys_to_reset(state: State, keys: Iterable[str]) -> list[str]:
    """The keys to reset for these steps to run again: an agent starts a new conversation."""
    reset = set(keys)
    if agents := {key for key in reset if state.steps[key].kind == "agent"}:
        reset.update(key for key in list(state.steps) if not agents.isdisjoint(parents(key)))
    return sorted(reset)
