"""A round as a race: each agent works and is checked in its own copy, and the first pass wins.

An objective may rank the passes instead, once all the racers have finished.
"""

import threading
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from loopctl.agents.protocol import Reply, Task
from loopctl.agents.team import Report, member_notes, report_of
from loopctl.agents.team.own_copy import OwnCopy, discard, folder_for
from loopctl.engine.context import Branch, Context
from loopctl.engine.fanout import fan_out
from loopctl.engine.steps import abandon_inside, step
from loopctl.errors import Halt
from loopctl.loop.checker import Checker
from loopctl.loop.checks import CheckRun
from loopctl.loop.history import History
from loopctl.loop.objectives import RankRacers
from loopctl.loop.ruling import Ruling, rule_on
from loopctl.scope import Interrupted, Scope
from loopctl.spec.model import Agent
from loopctl.text import one_line

RACER_FAULTS = ("agent_unavailable", "check_unrunnable")  # these end one racer, not the run


class Finisher(NamedTuple):
    copy: OwnCopy
    reply: Reply
    checked: CheckRun
    ruling: Ruling | None  # if its check passed

    @property
    def has_won(self) -> bool:
        return bool(self.ruling and self.ruling.is_clean)


def race(
    checker: Checker, history: History, rank: RankRacers | None, context: Context, prompt: str
) -> Report:
    here = context.at("race")
    report: Report = step(
        here, lambda here: _Race(here, prompt, checker, history, rank).run(), Report, kind="note"
    )
    discard(folder_for(here))
    return report


class _Race:
    def __init__(
        self,
        context: Context,
        prompt: str,
        checker: Checker,
        history: History,
        rank: RankRacers | None,
    ) -> None:
        self.context = context
        self.prompt = prompt
        self.checker = checker
        self.history = history
        self.rank = rank
        self.scope = Scope(context.scope)
        self.finished: dict[str, Finisher] = {}
        self.halts: dict[str, Halt] = {}  # by the racer's name
        self.winner: Finisher | None = None
        self.lock = threading.Lock()

    def run(self) -> Report:
        context, spec = self.context, self.context.plan.spec
        # After a crash a recorded pass comes first, so that no loser is started again.
        for checked in (True, False):
            agents = [agent for agent in spec.agents if self.was_checked(agent) == checked]
            fan_out(context, [(a.name, partial(self.enter, a)) for a in agents], spec.max_agents)
        best = self.winner or self.best()
        if standings := self.standings():
            best = self.finished[next(iter(standings))]
        self.close_open_steps()
        best.copy.merge(context.at(best.copy.name))
        dropped = [
            f"{name} dropped out: {one_line(halt.message, 300)}"
            for name, halt in sorted(self.halts.items())
        ]
        outcome = "won the race" if best.has_won else "did best in a race that nobody won"
        notes = [f"{best.copy.name} {outcome}.", *member_notes(context), *dropped]
        notes += [
            f"{name} {how}. {one_line(self.finished[name].reply.text, 200)}".strip()
            for name, how in standings.items()
        ]
        return report_of(best.reply.text, {best.copy.name: best.reply}, notes)

    def standings(self) -> dict[str, str]:
        """The racers that passed, best first.

        Empty unless the objective ranks them and several did.
        """
        passed = [each.copy for _, each in sorted(self.finished.items()) if each.has_won]
        if not self.rank or len(passed) < 2:
            return {}
        here = self.context.at("+ranking")  # no agent can have this name
        return self.rank(here, {copy.name: copy.inside(here) for copy in passed})

    def was_checked(self, agent: Agent) -> bool:
        """Whether the journal already has this racer's result, from before a crash."""
        here, finished = self.context.at(agent.name), self.context.state.finished
        verify, rules = finished(here.at("verify").key), finished(here.at("rules").key)
        return verify is not None and (rules is not None or not verify.value(CheckRun).passed)

    def enter(self, agent: Agent, context: Context) -> None:
        """Have one agent work in its copy, and check the result."""
        # A new Branch, so that fan_out does not raise again a halt that is handled here.
        context = replace(context, scope=self.scope, branch=Branch())
        own = OwnCopy(context, folder_for(self.context), agent.name, races=True)
        try:
            with self.scope:
                self.scope.check()
                reply = own.ask(Task(agent, self.prompt))
                inside = context if self.was_checked(agent) else own.inside(context)
                checked = self.checker.verify(inside, reply.text, self.history.latest.as_left())
                report = report_of(reply.text, {agent.name: reply})
                ruling = rule_on(inside, self.checker, report, checked) if checked.passed else None
                self.finish(Finisher(own, reply, checked, ruling))
        except Halt as halt:
            self.halts[agent.name] = halt

    def finish(self, finisher: Finisher) -> None:
        name = finisher.copy.name
        with self.lock:
            self.finished[name] = finisher
            if finisher.has_won and not (self.winner or self.rank):
                self.winner = finisher
                self.scope.stop(Interrupted(self.scope, f"stopped: {name} won"))

    def best(self) -> Finisher:
        """The racer that came closest, when none has won. Raises what must stop the run."""
        spec = self.context.plan.spec
        halts = [self.halts[agent.name] for agent in spec.agents if agent.name in self.halts]
        for halt in halts:
            if halt.reason not in RACER_FAULTS:
                raise halt
        if not self.finished:
            raise halts[0]

        def distance(finisher: Finisher) -> tuple[object, ...]:
            checked, ruling = finisher.checked, finisher.ruling
            is_wrong = bool(
                checked.objection or (ruling and (ruling.is_unearned or ruling.objections))
            )
            rank, did_nothing = self.history.rank(checked), not finisher.copy.edits.tree
            return (is_wrong, not checked.passed, rank, len(checked.failing), did_nothing)

        in_order = [self.finished[a.name] for a in spec.agents if a.name in self.finished]
        return min(in_order, key=distance)

    def close_open_steps(self) -> None:
        """End the steps of racers that dropped out or were cut off, which would look live."""
        for name in (agent.name for agent in self.context.plan.spec.agents):
            halt = self.halts.get(name)
            abandon_inside(
                self.context.at(name), halt.message if halt else "stopped: the race is over"
            )
