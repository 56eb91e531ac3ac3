"""One start of an agent program: its reports go to the journal, and our caps stop it."""

import tempfile
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import msgspec

from loopctl.agents.prices import UNPRICED_TOKENS, is_priced, priced
from loopctl.agents.programs.program import Charge, LaunchLimits, Program, parse_object
from loopctl.engine.context import Branch, Context
from loopctl.events import LimitsChanged, Searched, Usage
from loopctl.process.command import excerpt
from loopctl.process.secrets import mask
from loopctl.scope import Interrupted, Scope

# A program keeps its conversation if it waits out a fault by itself, so short waits are left to it.
MAX_OWN_WAIT_SECONDS = 60
MAX_RETRYING_SECONDS = 300


class Monitor(Scope):
    """Watches a running program. As its command's scope, it is checked many times a second."""

    def __init__(self, context: Context, program: Program, max_turns: int) -> None:
        super().__init__(context.scope)
        self._context = context
        self._program = program
        self._max_turns = max_turns
        self._usd = 0.0
        self._updated_at = time.monotonic()

    def run(self, prompt: str) -> None:
        context, program = self._context, self._program
        with tempfile.TemporaryDirectory(prefix="loopctl-") as scratch:
            _, usd = context.run.budget.left()
            directory, sandbox = context.workspace.directory, context.plan.spec.sandbox
            may_nest = bool((ours := context.workspace.sandbox) and ours.lets_sandboxes_nest)
            limits = LaunchLimits(directory, Path(scratch), self._max_turns, usd, sandbox, may_nest)
            launch, needs = program.launch(limits), program.needs(directory)
            needs = replace(needs, variables=needs.variables.union(sandbox.pass_env))
            inherited = context.workspace.environment(confined=False).items()
            env = {name: value for name, value in inherited if name in needs.variables}
            self._record()
            try:
                output = replace(context, scope=self, branch=Branch()).shell(
                    [program.agent.backend, *launch.arguments],
                    confined=True,
                    program=needs,
                    stdin=program.as_text(prompt),
                    env={**env, "LOOPCTL_AGENT": program.agent.name, **launch.env},
                    split=True,
                    on_line=self._on_event,
                    on_error_line=lambda line: program.log_line(line.decode(errors="replace")),
                )
            except Interrupted as interrupted:
                if interrupted.scope is not self:
                    raise
                return
            except OSError as error:
                program.failed("unavailable", str(error))
                return
            finally:
                self._read_tolerantly(program.poll)
                self._record()
                if program.total_usd and abs(program.total_usd - self._usd) > 1e-9:
                    context.spend(program.model, Usage(usd=program.total_usd - self._usd))
        program.exited(output.exit_code)
        if output.exit_code and not (program.out_of_turns or program.exhausted_budget):
            assert output.err
            fault = program.fault
            if not (fault and fault.message):
                last_words = " ".join(excerpt(output.err, 2000)[0].strip().splitlines()[-2:])
                message = f"exited with code {output.exit_code}. {last_words}"
                program.failed(fault.kind if fault else "failed", message)
        elif not output.exit_code:
            program.recovered()

    def check(self) -> None:
        self._update()
        super().check()

    def _on_event(self, line: bytes) -> None:
        self._read_tolerantly(lambda: self._program.event(parse_object(line)))
        self._update()

    def _read_tolerantly(self, read: Callable[[], None]) -> None:
        try:
            read()
        except (LookupError, TypeError, ValueError, AttributeError):
            name = self._program.agent.backend
            self._context.notice_once(
                f"This version of {name} reports in a new way, so usage may be missed."
            )

    def _update(self) -> None:
        program = self._program
        self._read_tolerantly(program.poll)
        self._record()
        elapsed, self._updated_at = time.monotonic() - self._updated_at, time.monotonic()
        if program.fault and program.fault.kind in ("limit", "outage"):
            self.extend(elapsed)  # waiting is no reason to time out
        if not self.cause and (self._is_past_a_cap() or self._is_stuck_waiting()):
            self.stop(Interrupted(self, "stopped"))

    def _is_past_a_cap(self) -> bool:
        program = self._program
        if not program.is_between_calls:
            return False
        program.is_between_calls = False
        tokens, usd = self._context.run.budget.left()
        likely = cost(program.last_call)  # the next call repeats the last one, and adds to it
        if program.turns >= self._max_turns:
            program.out_of_turns = True
        elif tokens <= likely.tokens or usd <= likely.usd:
            program.exhausted_budget = "tokens" if tokens <= likely.tokens else "usd"
        return bool(program.out_of_turns or program.exhausted_budget)

    def _is_stuck_waiting(self) -> bool:
        """Whether to stop a program that is only waiting, and deal with its fault ourselves."""
        fault, now = self._program.fault, time.time()
        if fault is None:
            return False
        if not fault.retrying:
            return fault.kind == "unavailable"
        # Before the model's first answer there is no conversation to lose.
        is_fresh_outage = fault.kind == "outage" and not self._program.turns
        allowed = MAX_OWN_WAIT_SECONDS if is_fresh_outage else MAX_RETRYING_SECONDS
        return (fault.until or 0) - now > MAX_OWN_WAIT_SECONDS or now - fault.since > allowed

    def _record(self) -> None:
        program = self._program
        while program.activity:
            self._context.show_activity(mask(program.activity.pop(0)))
        while program.said:
            self._context.show_words(program.said.pop(0))
        while program.notices:
            self._context.notice_once(program.notices.pop(0))
        while program.searches:
            urls = program.searches.pop(0)
            error = None if urls else "no results"  # it reports a failed search the same way
            self._context.run.journal.buffer(Searched(self._context.key, urls, error))
        while program.charges:
            charge = program.charges.pop(0)
            usage = cost(charge)
            self._usd += usage.usd
            self._context.spend(charge.model, usage)
            if not (usage.usd or program.reports_total or is_priced(charge.model)):
                self._set_token_ceiling(charge.model or "the program's own model")

    def _set_token_ceiling(self, model: str) -> None:
        """Set a token ceiling, as the program turns out to use a model with no known price."""
        state = self._context.state
        if state.limits.tokens is None:
            ceiling = state.usage.tokens + UNPRICED_TOKENS
            limits = msgspec.structs.replace(state.limits, tokens=ceiling)
            self._context.run.journal.buffer(LimitsChanged(limits))
            self._context.notice(
                f"No price is known for {model}, so the run stops at {ceiling:,} tokens. "
                "Set budget.tokens to change that."
            )


def cost(charge: Charge) -> Usage:
    usage = Usage(**charge.tokens._asdict(), usd=charge.usd or 0.0)
    return usage if charge.usd else priced(charge.model, usage)
