"""A run's state: the fold of its journal. The engine and every view read the same one."""

from collections.abc import Iterable
from functools import cached_property
from typing import TYPE_CHECKING, Any

import msgspec

from loopctl import events as e
from loopctl.engine import fold, keys
from loopctl.engine.clock import WorkClock
from loopctl.engine.step_state import Step
from loopctl.engine.tasks import TaskBoard
from loopctl.errors import EXIT_CODES, EXIT_INTERRUPTED, SUCCEEDED, Status
from loopctl.store import Store, Summary

if TYPE_CHECKING:
    from loopctl.spec.plan import Plan

# Steps that are the inner workings of another. Listings leave them out.
INNER_KINDS = frozenset({"prompt", "model", "tool", "note", "start", "merge"})
UNFINISHED = frozenset({"running", "waiting", "needs_review", "failed", "declined", "expired"})

FINAL = frozenset({"verified", "completed", "failed", "cancelled"})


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
        self.clock: WorkClock = WorkClock()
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
        self.redone = 0  # the journal position at which a compensated step was last reset
        self.delivered: e.Delivered | None = None
        self.pull_request: str | None = None
        self.best_round: int | None = None  # the one that was left, if the loop gave up
        self.shelved: dict[str, tuple[str, str] | None] = {}  # by the loop's key
        self.unverified: dict[str, e.Unverified] = {}  # by the loop's key
        self.tasks: TaskBoard = TaskBoard()
        self.milestones: list[e.Milestone] = []
        self.commits: dict[str, str] = {}  # by the milestone's key
        self.started_position = 0  # where in the journal the latest driver began
        self.rounds_position = 0  # and where `resume --max-rounds` last gave more
        self.format = e.FORMAT  # of the events being read
        for event in events:
            self.apply(event)

    @classmethod
    def load(cls, store: Store, run: str) -> "State":
        state = cls(run)
        state.refresh(store)
        return state

    @classmethod
    def as_created(cls, store: Store, run: str) -> "State":
        """The run before anything happened in it, for which one event is read."""
        return cls(run, store.events(run, upto=1))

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
    def updated(self) -> float:
        """When the run's driver last recorded something."""
        return self.clock.last_alive

    @property
    def definition(self) -> e.Definition:
        return self.created.definition

    @cached_property
    def plan(self) -> "Plan":
        from loopctl.spec.plan import Plan  # commands that only look start quicker without it

        return Plan.of(self.definition, self.created.inputs)

    @property
    def directory(self) -> str:
        """Where the work is done: a worktree, if the run has one."""
        return (self.started or self.created).directory

    @property
    def is_in_worktree(self) -> bool:
        """Whether it works apart from the directory that it was given."""
        return self.directory != self.created.directory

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
        step = self.finished("baseline")
        return step.value(Baseline) if step and self.definition.spec["verify"] else None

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
        """The final measurements of the best version, if they have been made."""
        for ended in reversed(self.rounds):
            if (found := self._measured(f"round/{ended.round}/confirm")) or ended.kept:
                return found
        return None

    def _measured(self, key: str) -> e.Measured | None:
        """The result of a measuring step, if it is done."""
        step = self.finished(key) if self.has_metric else None
        return step.value(e.Measured) if step else None

    @property
    def may_undo(self) -> bool:
        """Whether it has steps of a kind that can have an `undo`."""
        return any(step.kind in ("python", "shell") for step in self.steps.values())

    def worked(self, now: float | None = None) -> float:
        """Seconds spent working: waits, pauses and the time after a crash are left out."""
        return self.clock.worked(now)

    def listed_steps(self) -> list[Step]:
        steps = (step for step in list(self.steps.values()) if step.kind not in INNER_KINDS)
        # An undo that `--retry` reset will run again only if the run fails again.
        return [step for step in steps if (step.kind, step.status) != ("undo", "pending")]

    def finished(self, key: str) -> Step | None:
        """The step with this key, if it is done."""
        step = self.steps.get(key)
        return step if step and step.status == "done" else None

    def under(self, key: str) -> list[Step]:
        return [step for step in list(self.steps.values()) if step.key.startswith(key + "/")]

    def around(self, key: str) -> list[Step]:
        """The steps that hold this key, the innermost first."""
        return [self.steps[name] for name in keys.parents(key) if name in self.steps]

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
        """The keys of the steps that failed or have not finished."""
        if self.status in SUCCEEDED:
            return []
        return [step.key for step in self.listed_steps() if step.status in UNFINISHED]

    def summary(self) -> Summary:
        """The run's row in listings."""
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

    apply = fold.apply
