"""A run's state: the fold of its journal. The engine and every view read the same one."""

from collections.abc import Callable, Iterable
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypeVar

import msgspec

from loopctl import events as e
from loopctl.engine import keys, upgrades
from loopctl.engine.tasks import TaskBoard
from loopctl.errors import EXIT_CODES, EXIT_INTERRUPTED, Status
from loopctl.store import Store, Summary

if TYPE_CHECKING:
    from loopctl.spec.plan import Plan

# Steps that are the inner workings of another. Listings leave them out.
INNER_KINDS = frozenset({"prompt", "model", "tool", "note", "start", "merge"})
UNFINISHED = frozenset({"running", "waiting", "needs_review", "failed", "declined", "expired"})

FINAL = frozenset({"verified", "completed", "failed", "cancelled"})
_FROM_OUTSIDE = {
    e.Requested, e.Answered, e.LimitsChanged, e.StepsReset, e.Snapshot, e.Undone, e.Redone,
    e.Notified, e.Proposed,
    e.Told,
}  # fmt: skip

T = TypeVar("T")


class Step(msgspec.Struct, gc=False):
    key: str
    kind: str
    status: str = "running"
    args: str = ""
    label: str = ""
    round: int = 0  # of the run's own loop, or 0
    attempts: int = 0
    failures: int = 0
    final: bool = False  # it failed, and gets no more attempts
    error: str | None = None
    result: msgspec.Raw = e.NULL
    started: float = 0.0
    ended: float | None = None
    seconds: float = 0.0  # from its start to its end, less the time that the run was stopped
    downtime_before: float = 0.0  # the run's, as the step began
    began: int = 0  # positions in the journal, since clocks can tie or step back
    finished: int = 0
    inherited: bool = False
    skipped: bool = False
    undone: int = 0  # how often it was compensated and then run again
    waiting: e.StepWaiting | None = None
    answer: e.Answered | None = None

    def value(self, kind: type[T]) -> T:
        return msgspec.json.decode(self.result, type=kind)


class Baseline(msgspec.Struct):
    """The part of the baseline's verdict that views show."""

    passed: bool
    exit_code: int
    score: e.Score | None
    failing: list[e.FailedCheck] = []


class State:
    created: e.RunCreated
    limits: e.Limits
    version: str

    def __init__(self, run: str, events: Iterable[e.Event] = ()) -> None:
        self.run = run
        self.length = 0
        self.updated = 0.0
        self.status: Status = "queued"
        self.started: e.RunStarted | None = None
        self.stopped: e.RunStopped | None = None
        self.request: str | None = None
        self.steps: dict[str, Step] = {}
        self.open: dict[str, Step] = {}  # those that are running or waiting
        self.rounds: list[e.Round] = []
        self.round = 0  # the one under way
        self.usage = e.Usage()
        self.spent: list[e.Spent] = []
        self.activity: dict[str, str] = {}
        self.said: dict[str, str] = {}  # each agent's latest words, by its step's key
        self.survey: e.Surveyed | None = None
        self.told: list[e.Told] = []
        self.told_before_stop = 0  # how many of those had come when the run last stopped
        self.notices: list[e.Notice] = []
        self.searches: list[e.Searched] = []
        self.logs: list[e.Logged] = []
        self.snapshots: list[e.Snapshot] = []
        self.kept: set[str] = set()  # objects in the archive
        self.restored: dict[str, list[str]] = {}
        self.undone: list[e.Undone] = []  # the undos that stand, the latest last
        self.notified: list[e.Notified] = []
        self.cards: dict[str, list[e.Card]] = {}  # the different ones that each step has shown
        self.answers: list[e.Answered] = []
        self.seals: dict[str, str] = {}  # what each given approval's files should hold
        self.redone = 0  # where a compensated step was last reset
        self.delivered: e.Delivered | None = None
        self.pull_request: str | None = None
        self.best_round: int | None = None  # the one that was left, if the loop gave up
        self.shelved: dict[str, tuple[str, str] | None] = {}  # by the loop's key
        self.unverified: dict[str, e.Unverified] = {}  # by the loop's key
        self.tasks = TaskBoard()
        self.milestones: list[e.Milestone] = []
        self.commits: dict[str, str] = {}  # by the milestone's key
        self.started_position = 0  # where in the journal the latest driver began
        self.rounds_position = 0  # and where `resume --max-rounds` last gave more
        self._format = e.FORMAT
        self._worked = 0.0
        self._downtime = 0.0  # wall-clock time in which no process drove it
        self._busy_since: float | None = None
        for event in events:
            self.apply(event)

    @classmethod
    def load(cls, store: Store, run: str) -> "State":
        state = cls(run)
        state.refresh(store)
        return state

    def refresh(self, store: Store) -> list[e.Event]:
        """Catch up with the store, and return what was new."""
        # Asked before and after, so that a run that starts or ends meanwhile is not called crashed.
        was_held = store.is_held(self.run)
        events = store.events(self.run, after=self.length)
        for event in events:
            self.apply(event)
        if self.status in ("running", "crashed"):
            self.status = "running" if was_held or store.is_held(self.run) else "crashed"
        return events

    @property
    def definition(self) -> e.Definition:
        return self.created.definition

    @cached_property
    def plan(self) -> "Plan":
        from loopctl.spec.plan import Plan  # pydantic is too slow for commands that only look

        return Plan.of(self.definition, self.created.inputs)

    @property
    def directory(self) -> str:
        """Where the work is done: a worktree, if the run has one."""
        return (self.started or self.created).directory

    @property
    def objects(self) -> set[str]:
        """The trees and blobs of the archive that the run needs."""
        undone = (tree for undo in self.undone for tree in (undo.before, undo.after) if tree)
        return {*self.kept, *(snapshot.tree for snapshot in self.snapshots), *undone}

    @property
    def branch(self) -> str | None:
        return self.delivered.branch if self.delivered else None

    @property
    def reason(self) -> str | None:
        return self.stopped.reason if self.stopped else None

    @property
    def result(self) -> Any:
        return self.stopped.result if self.stopped else None

    @property
    def exit_code(self) -> int:
        if self.stopped and self.stopped.signalled:
            return EXIT_INTERRUPTED
        return EXIT_CODES.get(self.status, EXIT_CODES["error"])

    @property
    def baseline(self) -> Baseline | None:
        step = self.steps.get("baseline")
        is_there = self.definition.spec["verify"] and step and step.status == "done"
        return step.value(Baseline) if step and is_there else None

    @property
    def evidence(self) -> e.Evidence | None:
        """What a Verified run rests on."""
        if self.status != "verified":
            return None
        if self.tasks:
            return self.tasks.evidence()
        return next((x.evidence for x in reversed(self.rounds) if x.evidence), e.Evidence())

    @property
    def has_metric(self) -> bool:
        return any(self.definition.spec.get(key) for key in ("minimize", "maximize"))

    @property
    def first_measured(self) -> e.Measured | None:
        """The baseline of the run's metric."""
        return self._measured("metric")

    @property
    def confirmed(self) -> e.Measured | None:
        """The final measurements of the best version, if it has had them."""
        for ended in reversed(self.rounds):
            if (found := self._measured(f"round/{ended.round}/confirm")) or ended.kept:
                return found
        return None

    def _measured(self, key: str) -> e.Measured | None:
        step = self.steps.get(key) if self.has_metric else None
        return step.value(e.Measured) if step and step.status == "done" else None

    @property
    def may_undo(self) -> bool:
        """Whether it has steps of a kind that can have an `undo`."""
        return any(step.kind in ("python", "shell") for step in self.steps.values())

    def worked(self, now: float | None = None) -> float:
        """Seconds spent working: waits, pauses and the time after a crash are left out."""
        if self._busy_since is None:
            return self._worked
        return self._worked + max(0.0, (now or self.updated) - self._busy_since)

    def listed_steps(self) -> list[Step]:
        steps = (step for step in list(self.steps.values()) if step.kind not in INNER_KINDS)
        # An undo that `--retry` reset will run again only if the run fails again.
        return [step for step in steps if (step.kind, step.status) != ("undo", "pending")]

    def under(self, key: str) -> list[Step]:
        return [step for step in list(self.steps.values()) if step.key.startswith(key + "/")]

    def agent_at(self, key: str) -> Step | None:
        """The innermost agent step that holds this key."""
        around = (self.steps.get(name) for name in (key, *keys.parents(key)))
        return next((step for step in around if step and step.kind == "agent"), None)

    def usage_by_agent(self) -> dict[str, e.Usage]:
        """What each agent step spent itself, by its key."""
        usage: dict[str, e.Usage] = {}
        for spent in list(self.spent):
            if step := self.agent_at(spent.key):
                usage[step.key] = usage.get(step.key, e.Usage()) + spent.usage
        return usage

    def approvals(self) -> list[Step]:
        """The approvals and questions that wait for an answer."""
        if self.status in FINAL:
            return []
        steps = list(self.open.values())
        return [step for step in steps if step.waiting and step.waiting.card and not step.answer]

    def stuck(self) -> list[str]:
        if self.status in ("verified", "completed"):
            return []
        return [step.key for step in self.listed_steps() if step.status in UNFINISHED]

    def summary(self) -> Summary:
        waits = [step.waiting for step in self.open.values()] if self.status == "waiting" else []
        return Summary(
            id=self.run,
            loop=self.definition.name,
            version=self.version,
            directory=self.created.directory,
            inputs=e.digest(self.created.inputs),
            schedule=self.created.schedule,
            created=self.created.at,
            status=self.status,
            reason=self.reason,
            rounds=len(self.rounds),
            tokens=self.usage.tokens,
            usd=self.usage.usd,
            seconds=self.worked(),
            stuck="\n".join(["", *self.stuck(), ""]) if self.stopped else "",
            wake_at=min((wait.until for wait in waits if wait and wait.until), default=None),
        )

    def apply(self, event: e.Event) -> None:
        self.length += 1
        if isinstance(event, e.RunCreated | e.RunStarted):
            self._format = event.format
        if self._format < e.FORMAT:
            event = upgrades.from_first_format(self, event)
        _FOLDS[type(event)](self, event)
        # What other processes add says nothing of when the driver was last alive.
        if type(event) not in _FROM_OUTSIDE:
            self.updated = max(self.updated, event.at)

    def _run_created(self, event: e.RunCreated) -> None:
        self.created, self.limits, self.version = event, event.limits, event.definition.version

    def _run_started(self, event: e.RunStarted) -> None:
        if self.status == "waiting" and not any(step.answer for step in self.open.values()):
            self.tasks.unblock()  # by `resume`; the answer to one task's card is no news to another
        self._worked, self._busy_since = self.worked(), event.at
        self._downtime += event.at - self.updated
        self.updated = event.at  # even if the clock was set back meanwhile
        self.status, self.started, self.stopped = "running", event, None
        self.started_position = self.length
        for key in ("", *self.open):  # a loop that goes on has left nothing behind yet
            self.unverified.pop(key, None)
        if self.request == "pause":
            self.request = None

    def _run_stopped(self, event: e.RunStopped) -> None:
        self._worked, self._busy_since = self.worked(event.at), None
        self.status, self.stopped = event.status, event
        self.told_before_stop = len(self.told)

    def _limits_changed(self, event: e.LimitsChanged) -> None:
        if event.limits.rounds:
            self.rounds_position = self.length
        self.limits = event.limits

    def _idle(self, event: e.Idle) -> None:
        self._worked = self.worked(event.at)
        self._busy_since = max(self._busy_since or 0.0, event.until)
        self._activity(e.Activity(event.key, event.why))

    def _clock_set_back(self, event: e.ClockSetBack) -> None:
        self.updated -= event.seconds
        self._downtime -= event.seconds
        if self._busy_since is not None:
            self._busy_since -= event.seconds

    def _activity(self, event: e.Activity) -> None:
        step = self.agent_at(event.key)
        self.activity[step.key if step else event.key] = event.text

    def _said(self, event: e.Said) -> None:
        step = self.agent_at(event.key)
        self.said[step.key if step else event.key] = event.text

    def _step_started(self, event: e.StepStarted) -> None:
        step = self.steps.get(event.key)
        if step is None:
            step = self.steps[event.key] = Step(
                event.key, event.kind, round=event.round, started=event.at, began=self.length
            )
            if event.kind == "work" and (task := self.tasks.around(event.key)):
                task.round += 1
            step.downtime_before = self._downtime
        step.attempts += step.status != "waiting"
        step.status, step.args, step.label = "running", event.args, event.label
        step.inherited, step.ended, step.waiting = event.inherited, None, None
        self.open[event.key] = step
        if event.kind in ("work", "round"):
            self.round = max(self.round, step.round)
            self.best_round = None if step.round > len(self.rounds) else self.best_round

    def _end(self, key: str, status: str, at: float) -> Step:
        step = self.steps[key]
        step.status, step.ended, step.finished = status, at, self.length
        step.seconds = max(0.0, at - step.started - (self._downtime - step.downtime_before))
        self.open.pop(key, None)
        self.activity.pop(key, None)
        return step

    def _step_done(self, event: e.StepDone) -> None:
        step = self._end(event.key, "done", event.at)
        step.result, step.error, step.skipped = event.result, None, event.skipped
        step.final = False  # `resume --skip` counts a step as done that had failed for good
        if step.kind == "round" and step.round:
            self.rounds.append(step.value(e.Round))

    def _attempt_failed(self, event: e.AttemptFailed) -> None:
        step = self._end(event.key, event.status, event.at)
        step.error, step.final = event.error, event.final
        step.failures += 1

    def _step_waiting(self, event: e.StepWaiting) -> None:
        step = self.steps[event.key]
        step.status = "needs_review" if event.reason == "needs_review" else "waiting"
        step.waiting, step.answer = event, None
        if event.card and [event.card] != self.cards.setdefault(event.key, [])[-1:]:
            self.cards[event.key].append(event.card)

    def _step_compensated(self, event: e.StepCompensated) -> None:
        self.steps[event.key].status = "compensated"

    def _steps_reset(self, event: e.StepsReset) -> None:
        for key in event.keys:
            step = self.steps[key]
            if step.status == "compensated":
                self.redone = self.length
                step.undone += 1
            step.status, step.final, step.failures, step.args = "pending", False, 0, ""
            step.waiting = step.answer = None
            self.open.pop(key, None)

    def _answered(self, event: e.Answered) -> None:
        step = self.steps[event.key]
        card = step.waiting.card if step.waiting else None
        if card and card.binding == event.binding and not step.answer:  # the first answer stands
            step.answer = event
            self.answers.append(event)

    def _spent(self, event: e.Spent) -> None:
        self.usage += event.usage
        self.spent.append(event)

    def _told(self, event: e.Told) -> None:
        self.told.append(event)
        self.tasks.unblock()

    def _snapshot(self, event: e.Snapshot) -> None:
        self.snapshots.append(event)
        if task := self.tasks.in_directory:
            task.snapshots.append(event)

    def _restored(self, event: e.Restored) -> None:
        self.restored[event.key] = sorted({*self.restored.get(event.key, ()), *event.paths})


_FOLDS: dict[type, Callable[[State, Any], object]] = {
    e.RunCreated: State._run_created,
    e.RunStarted: State._run_started,
    e.RunStopped: State._run_stopped,
    e.Idle: State._idle,
    e.ClockSetBack: State._clock_set_back,
    e.StepStarted: State._step_started,
    e.StepDone: State._step_done,
    e.AttemptFailed: State._attempt_failed,
    e.StepWaiting: State._step_waiting,
    e.StepCompensated: State._step_compensated,
    e.StepsReset: State._steps_reset,
    e.Answered: State._answered,
    e.Spent: State._spent,
    e.Restored: State._restored,
    e.Requested: lambda state, event: setattr(
        state, "request", "cancel" if state.request == "cancel" else event.action
    ),
    e.LimitsChanged: State._limits_changed,
    e.LeftBestRound: lambda state, event: setattr(state, "best_round", event.round),
    e.Shelved: lambda state, event: state.shelved.update({event.key: event.trees}),
    e.Unverified: lambda state, event: state.unverified.update({event.key: event}),
    e.TasksRead: lambda state, event: state.tasks.read(event),
    e.TaskChanged: lambda state, event: state.tasks.change(event, state.snapshots[-1:]),
    e.CopySnapshot: lambda state, event: state.tasks.add_snapshot(event),
    e.Milestone: lambda state, event: state.milestones.append(event),
    e.Committed: lambda state, event: state.commits.update({event.key: event.commit}),
    e.Delivered: lambda state, event: setattr(state, "delivered", event),
    e.Proposed: lambda state, event: setattr(state, "pull_request", event.url),
    e.Sealed: lambda state, event: state.seals.update({event.key: event.binding}),
    e.Activity: State._activity,
    e.Said: State._said,
    e.Surveyed: lambda state, event: setattr(state, "survey", event),
    e.Told: State._told,
    e.Notice: lambda state, event: state.notices.append(event),
    e.Searched: lambda state, event: state.searches.append(event),
    e.Logged: lambda state, event: state.logs.append(event),
    e.Snapshot: State._snapshot,
    e.Kept: lambda state, event: state.kept.update(event.objects),
    e.Notified: lambda state, event: state.notified.append(event),
    e.Redone: lambda state, _: state.undone.pop(),
    e.Undone: lambda state, event: state.undone.append(event),
}
