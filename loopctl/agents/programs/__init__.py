"""The agent programs that people already use, as back ends: claude, codex, gemini, opencode."""

import shutil
import time

from loopctl.agents.command import full_prompt
from loopctl.agents.programs.claude import Claude
from loopctl.agents.programs.codex import Codex
from loopctl.agents.programs.gemini import Gemini
from loopctl.agents.programs.opencode import OpenCode
from loopctl.agents.programs.program import Fault, Program
from loopctl.agents.programs.watch import Watch
from loopctl.agents.protocol import Reply, Task
from loopctl.engine.context import Context
from loopctl.errors import Halt
from loopctl.spec.model import Agent
from loopctl.text import count, one_line, summarize_names

PROGRAMS: dict[str, type[Program]] = {
    "claude": Claude,
    "codex": Codex,
    "gemini": Gemini,
    "opencode": OpenCode,
}
FIRST_GUESS = 30  # seconds to wait for a limit with no reset time, doubled at each further try
LONGEST_GUESS = 900
RESTARTED = "\n\nA usage limit cut off an earlier try at this. Some of the work may be done."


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
    """Run the program, and run it again after each usage limit."""
    agent = task.agent
    if reason := problem(agent):
        raise Halt("error", "agent_unavailable", reason, context.key)
    turns = fruitless = 0
    while True:
        context.run.budget.check(context.key)
        program = PROGRAMS[agent.backend](agent)
        prompt = full_prompt(task) + (RESTARTED if turns else "")
        Watch(context, program, max_turns=agent.max_turns - turns).run(prompt)
        turns += program.turns
        if not (program.fault and program.fault.kind == "limit") or turns >= agent.max_turns:
            return outcome(context, program, turns)
        fruitless = 0 if program.turns else fruitless + 1
        why = f"{agent.backend} is at a usage limit: {one_line(program.fault.message, 200)}"
        context.wait(pause(program.fault, fruitless), why)


def pause(limit: Fault, fruitless: int) -> float:
    # Doubling also covers a reset time that has passed while the limit still holds.
    shortest = min((1 if limit.until else FIRST_GUESS) << max(fruitless - 1, 0), LONGEST_GUESS)
    return max((limit.until or 0) - time.time(), shortest)


def outcome(context: Context, program: Program, turns: int) -> Reply:
    name, fault = program.agent.backend, program.fault
    if program.short_of:
        raise context.run.budget.exhausted(program.short_of, context.key)
    # A program that fails before the model has answered once would do so in every round.
    if fault and (fault.kind == "unavailable" or not turns):
        cause = one_line(fault.message, 400).rstrip(".!")
        message = f"{name} cannot work: {cause}. If it is not logged in, {program.login}."
        raise Halt("error", "agent_unavailable", message, context.key)
    reply = Reply(program.text)
    if program.out_of_turns or (fault and fault.kind == "limit"):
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
