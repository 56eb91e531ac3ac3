"""The built-in agent: call the model, run its tools, and go on until it is done or capped.

Each call and each tool is a step, so a resumed run rebuilds the conversation without paying for
it again. Messages are only ever appended, which the APIs demand and which keeps them cached.
"""

from collections import deque
from functools import partial
from itertools import groupby

import msgspec

from loopctl.agents import tools
from loopctl.agents.messages import (
    Message,
    Opening,
    ToolCall,
    ToolResult,
    ToolResults,
    Turn,
    UserText,
)
from loopctl.agents.models import MODELS
from loopctl.agents.models.base import ModelRequest
from loopctl.agents.models.call import call
from loopctl.agents.opening import with_told, word_told
from loopctl.agents.protocol import Reply, Task
from loopctl.agents.tools.base import Tool, ToolError
from loopctl.engine.context import Context
from loopctl.engine.fanout import fan_out
from loopctl.engine.steps import step
from loopctl.errors import Halt
from loopctl.process.secrets import mask
from loopctl.spec.model import Agent
from loopctl.text import clip, count, one_line

HAND_OVER_TOKENS = 200_000  # past this, a fresh conversation is cheaper than the old one
TOOL_PREAMBLE_TOKENS = 700  # what an API adds to a request to explain tools
MAX_SAME_ERRORS = 3
WEB_TOOLS = ("web_search", "web_fetch")
CUT_OFF = "Your reply hit the length limit, and no tool call in it ran. Go on, in smaller pieces."


def problem(agent: Agent) -> str | None:
    return MODELS[agent.backend].problem()


def work(context: Context, task: Task) -> Reply:
    return Conversation(context, task).run()


class Conversation:
    def __init__(self, context: Context, task: Task) -> None:
        self.context = context
        self.task = task
        self.agent = task.agent
        self.tools: dict[str, Tool] = {
            tool.definition.name: tool for tool in (*tools.allowed(task.agent), *task.extra_tools)
        }
        self.opening: Opening = step(context.at("prompt"), self.compose, Opening, kind="prompt")
        self.diary: deque[str] = deque(maxlen=40)  # what was said and done, for a hand-over
        self.errors: list[tuple[str, str]] = []  # the latest run of equal tool errors
        self.told = self.opening.told  # how many messages from `tell` the model has seen
        self.begin(self.opening.prompt)

    def compose(self, context: Context) -> Opening:
        opening = with_told(context, self.task.prompt)
        opening.tools = [tool.definition for tool in self.tools.values()]
        return opening

    def begin(self, prompt: str) -> None:
        self.messages: list[Message] = [UserText(prompt)]
        self.measured_messages = self.measured_tokens = 0  # as the API last counted them

    def run(self) -> Reply:
        said = unfinished = ""
        for number in range(1, self.agent.max_turns + 1):
            here = self.context.at(f"turn/{number}")
            turn = self.take_turn(here)
            said = turn.text if turn.text.strip() and turn.stop != "invalid" else said
            if turn.stop == "refused":
                return Reply(turn.text, "refused", "refused the task")
            if turn.stop == "overflow":
                self.hand_over(here)
            elif turn.stop == "length":
                unfinished += "" if turn.calls else turn.text
                not_run = [(each.id, ToolResult(CUT_OFF, True)) for each in turn.calls]
                self.messages.append(ToolResults(not_run) if not_run else UserText(CUT_OFF))
            elif turn.stop == "done":
                if not turn.calls and not turn.missed_tell:
                    return Reply(unfinished + turn.text)
                unfinished = ""
                self.use_tools(here, turn.calls)
                if len(self.errors) >= MAX_SAME_ERRORS:
                    return Reply(said, "stuck", _stuck_note(*self.errors[-1]))
                if turn.tokens > HAND_OVER_TOKENS:
                    self.hand_over(here)
        return Reply(said, "max_turns", f"used all {count(self.agent.max_turns, 'turn')}")

    def take_turn(self, here: Context) -> Turn:
        """Get the model's next reply, and add it to the conversation."""
        turn: Turn = step(here, self.call_model, Turn, kind="model")
        if turn.interjection:
            self.messages.append(UserText(turn.interjection))
            self.told += turn.told
        if turn.parts and turn.stop not in ("invalid", "overflow"):
            self.messages.append(turn)
            self.measured_messages, self.measured_tokens = len(self.messages), turn.tokens
            if turn.text.strip():
                self.diary.append(f"You said: {one_line(turn.text, 400)}")
        return turn

    def call_model(self, context: Context) -> Turn:
        interjection, news = "", list[str]()

        def prepare() -> ModelRequest:
            nonlocal interjection, news
            news = context.told()[self.told :]
            interjection = word_told(context, news)
            return self.request([UserText(interjection)] if interjection else [])

        self.context.say("thinking")
        turn = call(context, MODELS[self.agent.backend], prepare)
        turn.interjection, turn.told = interjection, len(news)
        turn.missed_tell = not turn.calls and len(context.told()) > self.told + len(news)
        if turn.text.strip():
            self.context.quote(turn.text)
        return turn

    def request(self, added: list[Message]) -> ModelRequest:
        agent, opening, messages = self.agent, self.opening, [*self.messages, *added]
        habits = self.context.plan.prompts["system"] if self.tools else ""
        system = mask("\n\n".join(filter(None, [habits, opening.orientation, agent.role])))
        recorded = {definition.name: definition for definition in opening.tools}
        offered = [recorded.get(name) or tool.definition for name, tool in self.tools.items()]
        schema = self.task.schema
        is_measured = self.measured_tokens > 0
        unmeasured = (
            messages[self.measured_messages :]
            if is_measured
            else [system, offered, schema, messages]
        )
        # No token is shorter than a byte, so this bound is safe.
        added_tokens = len(msgspec.json.encode(unmeasured))
        return ModelRequest(
            model=agent.model or "",
            system=system,
            tools=offered,
            web_tools=[name for name in WEB_TOOLS if name in (agent.tools or ())],
            messages=messages,
            effort=agent.effort,
            schema=schema,
            max_input=(self.measured_tokens or TOOL_PREAMBLE_TOKENS) + added_tokens,
        )

    def use_tools(self, here: Context, calls: list[ToolCall]) -> None:
        def is_concurrent(numbered: tuple[int, ToolCall]) -> bool:
            tool = self.tools.get(numbered[1].name)
            return bool(tool and tool.concurrent)

        if not calls:
            return
        results: list[ToolResult] = []
        for concurrent, batch in groupby(enumerate(calls, 1), is_concurrent):
            branches = [(str(number), partial(self.use_tool, each)) for number, each in batch]
            if concurrent:
                results += fan_out(here, branches, len(branches))
            else:
                results += [use(here.at(name)) for name, use in branches]
        answered = list(zip(calls, results, strict=True))
        self.messages.append(ToolResults([(each.id, result) for each, result in answered]))
        for each, result in answered:
            self.diary.append(f"{_label(each)} -> {one_line(result.text[-300:], 100)}")
        # Counted by turn: the model has not seen an error until its turn's results go back.
        failed = [(each.name, result.text) for each, result in answered if result.is_error]
        repeated = [error for error in failed if error in self.errors]
        self.errors = [*self.errors, repeated[0]] if repeated else failed[-1:]

    def use_tool(self, tool_call: ToolCall, context: Context) -> ToolResult:
        label = _label(tool_call)

        def use(context: Context) -> ToolResult:
            self.context.say(label)
            try:
                return ToolResult(self.invoke(context, tool_call) or "(no output)")
            except ToolError as error:
                return ToolResult(str(error), True)
            except OSError as error:
                return ToolResult(f"{label}: {error.strerror or error}", True)
            except ValueError as error:  # a NUL in a path or a command
                return ToolResult(f"{label}: {error}", True)

        return step(context, use, ToolResult, kind="tool", label=label)

    def invoke(self, context: Context, tool_call: ToolCall) -> str:
        name, arguments = tool_call.name, tool_call.arguments
        if name not in self.tools:
            raise ToolError(
                f"There is no tool {name}. You have: {', '.join(self.tools) or 'none'}."
            )
        if not isinstance(arguments, dict):
            raise ToolError(f"The arguments of {name} must be a JSON object.")
        return self.tools[name].call(context, arguments)

    def hand_over(self, here: Context) -> None:
        """Go on in a fresh conversation, with the task and a list of what was done."""
        if not self.measured_messages:
            message = f"The task does not fit the context window of {self.agent.model}."
            raise Halt("error", "agent_unavailable", message, here.key)
        diary = clip("\n".join(self.diary), 3000)
        told = word_told(here, here.told()[self.opening.told : self.told])
        parts = [self.opening.prompt, told, f"{here.plan.prompts['hand_over']}\n{diary}"]
        self.begin("\n\n".join(filter(None, parts)))


def _label(tool_call: ToolCall) -> str:
    given = tool_call.arguments if isinstance(tool_call.arguments, dict) else {}
    subject = given.get("path") or given.get("command") or next(iter(given.values()), "")
    return one_line(f"{tool_call.name} {subject}", 100)


def _stuck_note(tool: str, error: str) -> str:
    return f"was stopped after the same {tool} error three times: {one_line(error, 200)}"
