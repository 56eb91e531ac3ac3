"""The agent programs that people already use, as back ends: claude, codex, gemini, opencode."""

import shutil
import time

from loopctl.agents.command import full_prompt
from loopctl.agents.models.call import OUTAGE_TIMEOUT_SECONDS
from loopctl.agents.programs.claude import Claude
from loopctl.agents.programs.codex import Codex
from loopctl.agents.programs.gemini import Gemini
from loopctl.agents.programs.monitor import Monitor
from loopctl.agents.programs.opencode import OpenCode
from loopctl.agents.programs.program import Program, ProgramFault
from loopctl.agents.protocol import Reply, Task
from loopctl.engine.context import Context
from loopctl.errors import Halt
from loopctl.process.secrets import masked_line
from loopctl.spec.model import Agent
from loopctl.spec.units import format_duration
from loopctl.text import count, one_line, summarize_names

PROGRAMS: dict[str, type[Program]] = {
    "claude": Claude,
    "codex": Codex,
    "gemini": Gemini,
    "opencode": OpenCode,
}
WAITS = {"limit": (30, 900), "outage": (2, 300)}  # the first and the longest, in seconds
RESTARTED = "\n\nAn earlier try at this was cut off. Some of the work may be done."


def problem(agent: Agent) -> str | None:
    name, program = agent.backend, PROGRAMS[agent.backend]
    if agent.tools is not None and (reason := program.tools_problem(set(agent.tools))):
        return (
            f"{name} cannot be held to tools: [{', '.join(agent.tools)}], because {reason}. "
            "Change the list, leave it out, or use another backend."
        )
    if not shutil.which(name):
        return (
            f"{name} is not on PATH. Install it with `npm install -g {program.package}`, "
            f"then {program.login}."
        )
    return None


def work(context: Context, task: Task) -> Reply:
    """Run the program, and run it again after each usage limit or outage."""
    agent = task.agent
    if reason := problem(agent):
        raise Halt("error", "agent_unavailable", reason, context.key)
    turns = failed_starts = 0
    unreachable_for = 0.0
    while True:
        context.run.budget.check(context.key)
        program, began = PROGRAMS[agent.backend](agent), time.monotonic()
        prompt = full_prompt(task) + (RESTARTED if turns else "")
        Monitor(context, program, max_turns=agent.max_turns - turns).run(prompt)
        turns += program.turns
        fault = program.fault
        if not fault or fault.kind not in WAITS or turns >= agent.max_turns:
            return outcome(context, program, turns)
        failed_starts = 0 if program.turns else failed_starts + 1
        seconds, cause = pause(fault, failed_starts), masked_line(fault.message, 200)
        if fault.kind == "limit":
            context.wait(seconds, f"{agent.backend} is at a usage limit: {cause}")
            continue
        unreachable_for = 0 if program.turns else unreachable_for + time.monotonic() - began
        if unreachable_for > OUTAGE_TIMEOUT_SECONDS:
            waited = format_duration(OUTAGE_TIMEOUT_SECONDS)
            message = f"{agent.backend} has not reached its model for {waited}: {cause}"
            raise Halt("error", "agent_unavailable", message, context.key)
        context.wait(
            seconds, f"{agent.backend} cannot reach its model, and will try again: {cause}"
        )
        unreachable_for += seconds


def pause(fault: ProgramFault, failed_starts: int) -> float:
    """The seconds to wait: until the time that the program names, and longer with each try."""
    first, longest = WAITS[fault.kind]
    first = 1 if fault.until and fault.kind == "limit" else first
    backoff = min(first << max(failed_starts - 1, 0), longest)
    return max((fault.until or 0) - time.time(), backoff)


def outcome(context: Context, program: Program, turns: int) -> Reply:
    """The reply of a program that has ended for good. Raises Halt if the run cannot go on."""
    name, fault = program.agent.backend, program.fault
    if program.exhausted_budget:
        raise context.run.budget.exhausted(program.exhausted_budget, context.key)
    # A program that fails before the model has answered once would do so in every round.
    if fault and (fault.kind == "unavailable" or not turns):
        cause = one_line(fault.message, 400).rstrip(".!")
        message = f"{name} cannot work: {cause}. If it is not logged in, {program.login}."
        raise Halt("error", "agent_unavailable", message, context.key)
    reply = Reply(program.text)
    if program.out_of_turns or (fault and fault.kind in WAITS):
        reply.ending = "max_turns"
        reply.note = f"stopped after {count(program.agent.max_turns, 'turn')}"
    elif fault:
        reply.ending, reply.note = "crashed", f"failed in {name}: {one_line(fault.message, 200)}"
    if program.blocked:
        causes = summarize_names(
            [one_line(cause, 80) for cause in dict.fromkeys(program.blocked)], 3
        )
        blocked = f"had {count(len(program.blocked), 'tool call')} blocked by {name} ({causes})"
        reply.note = "; ".join(filter(None, (reply.note, blocked)))
    return reply
