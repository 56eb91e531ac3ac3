"""The built-in agent: call the model, run its tools, and go on until it is done or capped.

Each call and each tool is a step, so a resumed run rebuilds the conversation without paying for
it again. Messages are only ever appended, which the APIs demand and which keeps them cached.
"""

import importlib.util
from collections import deque
from collections.abc import Sequence
from typing import Any

from loopctl import events as e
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
from loopctl.agents.models.call import ModelCaller
from loopctl.agents.opening import told_as_prompt, with_told
from loopctl.agents.orientation import orientation
from loopctl.agents.protocol import Reply, Task
from loopctl.agents.toolbox import Toolbox, by_name, label
from loopctl.agents.tools.base import Tool
from loopctl.engine.authorship import only_tools_write
from loopctl.engine.context import Context
from loopctl.engine.steps import step
from loopctl.errors import Halt, NeedsNewRun
from loopctl.process.secrets import mask, masked_line
from loopctl.spec.model import Agent
from loopctl.text import clip, count, one_line

HAND_OVER_TOKENS = 200_000  # past this, a fresh conversation is cheaper than the old one
TOOL_PREAMBLE_TOKENS = 700  # what an API adds to a request to explain tools
MAX_SAME_ERRORS = 3
WARNING_TURNS = 5  # how long before `max_turns` the model is warned
WEB_TOOLS = ("web_search", "web_fetch")

CUT_OFF = "Your reply hit the length limit, and no tool call in it ran. Go on, in smaller pieces."
FEW_TURNS = "You have {turns} left. Finish what matters most, and leave the files working."
NO_TURNS_LEFT = "You have no turns left, so call no tool. Say what you did and what is left."


def problem(agent: Agent) -> str | None:
    api = MODELS[agent.backend]
    if missing := [name for name in _web_tools(agent) if name not in api.web_tools]:
        return (
            f"The {agent.backend} back end has no {' or '.join(missing)}. Take it out of `tools`, "
            "give the agent such a tool with `mcp`, or use another backend."
        )
    if agent.mcp and not importlib.util.find_spec("mcp"):
        return "`mcp` needs loopctl's `mcp` extra: pip install '.[mcp]'"
    return api.problem()


def work(context: Context, task: Task) -> Reply:
    with only_tools_write(context, has_servers=bool(task.agent.mcp)):
        if not task.agent.mcp:
            return Conversation(context, task).run()
        from loopctl.agents.tools import mcp  # an extra, and slow to import

        with mcp.connected(context, task.agent.mcp) as mcp_tools:
            return Conversation(context, task, mcp_tools).run()


class Conversation:
    def __init__(self, context: Context, task: Task, mcp_tools: Sequence[Tool] = ()) -> None:
        self.context, self.task, self.agent = context, task, task.agent
        self.api = MODELS[task.agent.backend]
        self.caller = ModelCaller(self.api)
        own = by_name([*tools.allowed(task.agent), *task.extra_tools])
        self.toolbox = Toolbox(own | by_name(mcp_tools))

        def compose(context: Context) -> Opening:
            opening = with_told(context, task.prompt)
            opening.orientation = mask(orientation(context)) if tools.allowed(task.agent) else ""
            opening.tools = [tool.definition for tool in own.values()]
            opening.mcp_tools = [tool.definition for tool in mcp_tools]
            return opening

        self.opening = opening = step(context.at("prompt"), compose, Opening, kind="prompt")
        recorded = {definition.name: definition for definition in opening.tools}
        self.offered = [recorded.get(name) or tool.definition for name, tool in own.items()]
        self.offered += opening.mcp_tools
        instructions = context.plan.prompts["system"] if own else ""
        self.system = "\n\n".join(
            filter(None, [instructions, opening.orientation, task.agent.role])
        )
        self.told: int = opening.told  # how many messages from `tell` the model has seen
        self.said = ""  # the model's latest words
        self.recent_actions: deque[str] = deque(maxlen=40)  # for a hand-over
        self.errors: list[tuple[str, str]] = []  # the latest run of equal tool errors
        self.begin(opening.prompt)

    def begin(self, prompt: str) -> None:
        self.messages: list[Any] = self.api.encode(UserText(prompt))
        self.counted_messages = self.counted_tokens = 0  # as the API last reported them
        self.is_paused = False  # the model is in the middle of a reply

    def add(self, message: Message) -> None:
        self.messages += self.api.encode(message)

    def run(self) -> Reply:
        unfinished = ""  # the start of a reply that was cut off
        for number in range(1, self.agent.max_turns + 1):
            here, left = self.context.at(f"turn/{number}"), self.agent.max_turns - number + 1
            is_time_to_warn = left == min(WARNING_TURNS, self.agent.max_turns // 2)
            warning = FEW_TURNS.format(turns=count(left, "turn")) if is_time_to_warn else ""
            turn = self.take_turn(here, warning)
            if turn.stop == "refused":
                why = f" ({one_line(turn.refusal, 400)})" if turn.refusal else ""
                return Reply(turn.text, "refused", f"refused the task{why}")
            if turn.stop == "overflow":
                self.hand_over(here)
            elif turn.stop == "length":
                unfinished += "" if turn.calls else turn.text
                not_run = [(call.id, ToolResult(CUT_OFF, True)) for call in turn.calls]
                self.add(ToolResults(not_run) if not_run else UserText(CUT_OFF))
            elif turn.stop == "done" and turn.calls:
                unfinished = ""
                self.use_tools(here, turn.calls)
                if len(self.errors) >= MAX_SAME_ERRORS:
                    return Reply(self.said, "stuck", _stuck_note(*self.errors[-1]))
                if turn.tokens > HAND_OVER_TOKENS:
                    self.hand_over(here)
            elif turn.stop == "done" and (left == 1 or not turn.missed_tell):
                return Reply(unfinished + turn.text)
        self.ask_for_final_report()
        return Reply(self.said, "max_turns", f"used all {count(self.agent.max_turns, 'turn')}")

    def ask_for_final_report(self) -> None:
        """Make one more call. The tools are still sent, or the cache would be lost."""
        if not (self.task.schema or self.is_paused):
            self.take_turn(self.context.at("turn/last"), NO_TURNS_LEFT, is_optional=True)

    def take_turn(self, here: Context, warning: str, is_optional: bool = False) -> Turn:
        """Get the model's next reply, and add it to the conversation."""

        def call(context: Context) -> Turn:
            try:
                return self.call_model(context, warning)
            except Halt as halt:
                if is_optional and halt.reason in ("usd", "tokens") and not context.scope.cause:
                    return Turn("invalid")  # the check can still run
                raise

        turn: Turn = step(here, call, Turn, kind="model")
        if turn.interjection:
            self.add(UserText(turn.interjection))
            self.told += turn.told
        if turn.parts and turn.stop not in ("invalid", "overflow"):
            self.add(turn)
            self.counted_messages, self.counted_tokens = len(self.messages), turn.tokens
            self.is_paused = turn.stop == "paused"
            if turn.text.strip():
                self.said = turn.text
                self.recent_actions.append(f"You said: {masked_line(turn.text, 400)}")
        return turn

    def call_model(self, context: Context, warning: str) -> Turn:
        interjection, news = "", list[str]()

        def prepare() -> ModelRequest:
            nonlocal interjection, news
            if not self.is_paused:  # a paused reply must go back with nothing after it
                news = context.told()[self.told :]
                interjection = "\n\n".join(filter(None, [told_as_prompt(context, news), warning]))
            return self.request(self.api.encode(UserText(interjection)) if interjection else [])

        self.context.show_activity("thinking")
        turn = self.caller.call(context, prepare)
        turn.interjection, turn.told = interjection, len(news)
        turn.missed_tell = not turn.calls and len(context.told()) > self.told + len(news)
        if turn.text.strip():
            self.context.show_words(turn.text)
        return turn

    def request(self, added: list[Any]) -> ModelRequest:
        messages = self.messages + added if added else self.messages
        if self.counted_tokens:
            new = messages[self.counted_messages :]
        else:
            new = [self.system, self.offered, self.task.schema, messages]
        return ModelRequest(
            model=self.agent.models[0],
            system=self.system,
            tools=self.offered,
            web_tools=_web_tools(self.agent),
            messages=messages,
            effort=self.agent.effort,
            schema=self.task.schema,
            counted_tokens=self.counted_tokens or TOOL_PREAMBLE_TOKENS,
            new_bytes=len(e.encode(new)),
        )

    def use_tools(self, here: Context, calls: list[ToolCall]) -> None:
        answered = list(zip(calls, self.toolbox.use(here, calls), strict=True))
        self.add(ToolResults([(call.id, result) for call, result in answered]))
        for call, result in answered:
            self.recent_actions.append(f"{label(call)} -> {one_line(result.text[-300:], 100)}")
        # Counted by turn: the model has not seen an error until its turn's results go back.
        failed = [(call.name, result.text) for call, result in answered if result.is_error]
        repeated = [error for error in failed if error in self.errors]
        self.errors = [*self.errors, repeated[0]] if repeated else failed[-1:]

    def hand_over(self, here: Context) -> None:
        """Go on in a fresh conversation, with the task and a list of what was done."""
        if not self.counted_messages:
            cause = f"The task does not fit the context window of {self.agent.models[0]}."
            advice = f"{cause} Shorten it, or choose another model."
            raise NeedsNewRun("agent_unavailable", advice, here.key)
        told = told_as_prompt(here, here.told()[self.opening.told : self.told])
        recent_actions = clip("\n".join(self.recent_actions), 3000)
        parts = [self.opening.prompt, told, f"{here.plan.prompts['hand_over']}\n{recent_actions}"]
        self.begin("\n\n".join(filter(None, parts)))


def _web_tools(agent: Agent) -> list[str]:
    return [name for name in WEB_TOOLS if name in (agent.tools or ())]


def _stuck_note(tool: str, error: str) -> str:
    return f"was stopped after the same {tool} error three times: {one_line(error, 200)}"
