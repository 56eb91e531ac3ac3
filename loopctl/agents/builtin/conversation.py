"""The agent's turn: call the model, run its tools, and go on until it is done or capped.

Each call and each tool is a step, so a resumed run rebuilds the conversation without paying for
it again. Messages are only ever appended, which the API demands and which keeps them cached.
"""

from functools import partial
from itertools import groupby
from typing import Any

import msgspec

from loopctl.agents.builtin import model, tools
from loopctl.agents.builtin.model import OVERFLOW, Turn
from loopctl.agents.protocol import Reply, Task, ToolError
from loopctl.engine.context import Context
from loopctl.engine.fanout import fan_out
from loopctl.engine.steps import step
from loopctl.errors import Halt
from loopctl.process.secrets import mask
from loopctl.text import clip, count, one_line

FULL = 200_000  # tokens; past this a fresh conversation is cheaper than carrying the old one
HIDDEN_PROMPT = 700  # tokens that the API adds to describe tools
SAME_ERRORS = 3
CUT_OFF = "Your reply hit the length limit, and no tool call in it ran. Go on, in smaller pieces."

Block = dict[str, Any]


class Used(msgspec.Struct, omit_defaults=True):
    """What came of a tool call."""

    text: str
    is_error: bool = False


def work(context: Context, task: Task) -> Reply:
    return Conversation(context, task).run()


class Conversation:
    def __init__(self, context: Context, task: Task) -> None:
        self.context = context
        self.task = task
        self.tools = {tool.name: tool for tool in (*tools.allowed(task.agent), *task.extra_tools)}
        self.diary: list[str] = []  # what was said and done, for a hand-over
        self.errors: list[tuple[str, str]] = []  # the latest tool errors in a row
        self.open(task.prompt)

    def open(self, prompt: str) -> None:
        self.messages: list[Block] = [{"role": "user", "content": prompt}]
        self.measured = (0, 0)  # the tokens of the first so many messages

    def run(self) -> Reply:
        said = unfinished = ""
        for number in range(1, self.task.agent.max_turns + 1):
            here = self.context.at(f"turn/{number}")
            turn: Turn = step(here, self.call_model, Turn, kind="model")
            if turn.stop_reason == "refusal":
                return Reply(turn.text, "refused", "refused the task")
            if turn.stop_reason == "schema_enforcement_failed":
                continue
            if turn.stop_reason == OVERFLOW:
                self.hand_over(here)
                continue
            calls = [block for block in turn.content if block["type"] == "tool_use"]
            if turn.content:
                self.messages.append({"role": "assistant", "content": turn.content})
                self.measured = (turn.tokens, len(self.messages))
            if turn.text.strip():
                said = turn.text
                self.diary.append(f"You said: {one_line(said, 400)}")
            if turn.stop_reason == "pause_turn":
                continue
            if turn.stop_reason == "max_tokens":
                unfinished += "" if calls else turn.text
                unrun = [_result(call, Used(CUT_OFF, True)) for call in calls]
                self.messages.append({"role": "user", "content": unrun or CUT_OFF})
                continue
            if not calls:
                return Reply(unfinished + turn.text)
            unfinished = ""
            self.messages.append({"role": "user", "content": self.use_tools(here, calls)})
            if len(self.errors) >= SAME_ERRORS:
                name, error = self.errors[-1]
                note = (
                    f"was stopped after the same {name} error three times: {one_line(error, 200)}"
                )
                return Reply(said, "stuck", note)
            if turn.tokens > FULL:
                self.hand_over(here)
        return Reply(said, "max_turns", f"used all {count(self.task.agent.max_turns, 'turn')}")

    def call_model(self, context: Context) -> Turn:
        agent, prompts = self.task.agent, context.plan.prompts
        described = [*map(tools.describe, self.tools.values()), *tools.web(agent)]
        system = [prompts["system"] if self.tools else "", agent.role]
        config = {
            "effort": agent.effort,
            "format": self.task.schema and model.output_format(self.task.schema),
        }
        optional = {
            "system": mask("\n\n".join(filter(None, system))),
            "tools": described,
            "output_config": {name: value for name, value in config.items() if value},
        }
        request = {
            "model": agent.model,
            "messages": self.messages,
            "cache_control": {"type": "ephemeral"},
            **{name: value for name, value in optional.items() if value},
        }
        # No token is shorter than a byte, so this bound is safe.
        tokens, covered = self.measured
        unmeasured = self.messages[covered:] if covered else request
        most_input = (tokens or HIDDEN_PROMPT) + len(msgspec.json.encode(unmeasured))
        self.context.say("thinking")
        return model.call(context, agent.backend, request, most_input)

    def use_tools(self, here: Context, calls: list[Block]) -> list[Block]:
        def is_concurrent(job: tuple[str, Block]) -> bool:
            tool = self.tools.get(job[1]["name"])
            return bool(tool and tool.concurrent)

        jobs = [(str(index), call) for index, call in enumerate(calls, 1)]
        results: list[Used] = []
        for concurrent, batch in groupby(jobs, is_concurrent):
            branches = [(name, partial(self.use_tool, call)) for name, call in batch]
            if concurrent:
                results += fan_out(here, branches, len(branches))
            else:
                results += [use(here.at(name)) for name, use in branches]
        for call, used in zip(calls, results, strict=True):
            self.diary.append(f"{tools.label(call)} -> {one_line(used.text[-300:], 100)}")
        # Counted by turn: the model has not seen an error until its turn's results go back.
        failed = [(c["name"], u.text) for c, u in zip(calls, results, strict=True) if u.is_error]
        repeated = [error for error in failed if error in self.errors]
        self.errors = [*self.errors, repeated[0]] if repeated else failed[-1:]
        return [_result(call, used) for call, used in zip(calls, results, strict=True)]

    def use_tool(self, call: Block, context: Context) -> Used:
        def use(context: Context) -> Used:
            self.context.say(tools.label(call))
            try:
                return Used(tools.invoke(context, self.tools, call) or "(no output)")
            except ToolError as error:
                return Used(str(error), True)

        return step(context, use, Used, kind="tool", label=tools.label(call))

    def hand_over(self, here: Context) -> None:
        if len(self.messages) == 1:
            message = f"The task does not fit the context window of {self.task.agent.model}."
            raise Halt("error", "agent_unavailable", message, here.key)
        diary = clip("\n".join(self.diary[-40:]), 3000)
        self.open(f"{self.task.prompt}\n\n{here.plan.prompts['hand_over']}\n{diary}")


def _result(call: Block, used: Used) -> Block:
    block: Block = {"type": "tool_result", "tool_use_id": call["id"], "content": used.text}
    return block | {"is_error": True} if used.is_error else block
