"""A round as a race: each agent works and is checked in its own copy, and the first pass wins."""

import threading
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from loopctl import events as e
from loopctl.agents.protocol import Reply, Task
from loopctl.agents.team import Report, troubles
from loopctl.agents.team.copy import OwnCopy, discard, folder_for
from loopctl.engine.context import Branch, Context
from loopctl.engine.fanout import fan_out
from loopctl.engine.steps import step
from loopctl.errors import Halt
from loopctl.loop.guard import Guard
from loopctl.loop.progress import rank
from loopctl.loop.verify import Verdict, verify
from loopctl.scope import Interrupted, Scope
from loopctl.spec.model import Agent
from loopctl.text import one_line

OWN_FAULTS = ("agent_unavailable", "check_unrunnable")  # these end one racer, not the run


class Finisher(NamedTuple):
    copy: OwnCopy
    reply: Reply
    verdict: Verdict


def race(guard: Guard, baseline: Verdict, context: Context, prompt: str) -> Report:
    here = context.at("race")
    report: Report = step(
        here, lambda here: _Race(here, prompt, guard, baseline).run(), Report, kind="note"
    )
    discard(folder_for(here))
    return report


class _Race:
    def __init__(self, context: Context, prompt: str, guard: Guard, baseline: Verdict) -> None:
        self.context = context
        self.prompt = prompt
        self.guard = guard
        self.baseline = baseline
        self.scope = Scope(context.scope)
        self.finished: dict[str, Finisher] = {}
        self.halts: dict[str, Halt] = {}
        self.winner: Finisher | None = None
        self.lock = threading.Lock()

    def run(self) -> Report:
        context, spec = self.context, self.context.plan.spec
        # After a crash a recorded pass comes first, so that no loser is started again.
        for checked in (True, False):
            agents = [agent for agent in spec.agents if self.was_checked(agent) == checked]
            fan_out(context, [(a.name, partial(self.enter, a)) for a in agents], spec.max_agents)
        best = self.winner or self.best()
        self.close_open_steps()
        best.copy.merge(context.at(best.copy.name))
        dropped = [
            f"{name} dropped out: {one_line(halt.message, 300)}"
            for name, halt in sorted(self.halts.items())
        ]
        outcome = "won the race" if best.verdict.passed else "did best in a race that nobody won"
        return Report(
            best.reply.text, [f"{best.copy.name} {outcome}.", *troubles(context), *dropped]
        )

    def was_checked(self, agent: Agent) -> bool:
        record = self.context.state.steps.get(f"{self.context.key}/{agent.name}/verify")
        return record is not None and record.status == "done"

    def enter(self, agent: Agent, context: Context) -> None:
        # On a branch of its own, since fan_out would raise a halt again that is dealt with here.
        context = replace(context, scope=self.scope, branch=Branch())
        own = OwnCopy(context, folder_for(self.context), agent.name, races=True)
        try:
            with self.scope:
                self.scope.check()
                reply = own.ask(Task(agent, self.prompt))
                inside = context if self.was_checked(agent) else own.inside(context)
                verdict = verify(inside.at("verify"), self.guard, self.baseline, reply.text)
                self.finish(Finisher(own, reply, verdict))
        except Halt as halt:
            self.halts[agent.name] = halt

    def finish(self, finisher: Finisher) -> None:
        name = finisher.copy.name
        # Where the check passed before, a racer that crashed at once must not stop the others.
        has_worked = finisher.reply.ending == "done" or finisher.copy.edits.tree
        with self.lock:
            self.finished[name] = finisher
            if finisher.verdict.passed and has_worked and not self.winner:
                self.winner = finisher
                self.scope.stop(Interrupted(self.scope, f"stopped: {name} won"))

    def best(self) -> Finisher:
        spec = self.context.plan.spec
        halts = [self.halts[agent.name] for agent in spec.agents if agent.name in self.halts]
        for halt in halts:
            if halt.reason not in OWN_FAULTS:
                raise halt
        if not self.finished:
            raise halts[0]

        def distance(finisher: Finisher) -> tuple[object, ...]:
            verdict = finisher.verdict
            failing = sum(not result.passed for result in verdict.results)
            score = rank(spec, verdict, self.baseline)
            return (not verdict.passed, score, failing, not finisher.copy.edits.tree)

        in_order = [self.finished[a.name] for a in spec.agents if a.name in self.finished]
        return min(in_order, key=distance)

    def close_open_steps(self) -> None:
        """Those of racers that dropped out, or that a crash cut off, would look live for ever."""
        prefix, context = f"{self.context.key}/", self.context
        for key in [key for key in context.state.open if key.startswith(prefix)]:
            halt = self.halts.get(key.removeprefix(prefix).partition("/")[0])
            cause = halt.message if halt else "stopped: the race is over"
            context.run.journal.buffer(e.AttemptFailed(key, cause, final=False))
