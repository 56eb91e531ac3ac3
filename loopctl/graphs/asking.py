"""The steps that a model fills: a task for an agent, and a choice among listed options."""

from collections.abc import Callable
from fnmatch import fnmatchcase
from typing import TYPE_CHECKING, Any, TypedDict, get_args

import msgspec

from loopctl import agents
from loopctl.agents.protocol import Task
from loopctl.engine.approvals import CARD_LIFETIME_SECONDS, Approval
from loopctl.engine.context import Context
from loopctl.engine.steps import Failure, step
from loopctl.errors import Halt
from loopctl.graphs.branch import BranchState
from loopctl.graphs.values import Duration, check_options, seconds
from loopctl.spec.model import Agent, ToolName
from loopctl.text import one_line

if TYPE_CHECKING:
    from loopctl.agents.structured import OutputSchema


class AgentOptions(TypedDict, total=False):
    agent: str | None  # one of the spec's agents, instead of its first
    model: str
    tools: list[ToolName]
    timeout: Duration
    retries: int
    repairs: int  # how often a malformed answer is sent back; 1 unless given


class Answer(msgspec.Struct):
    text: str
    data: Any = None

    def __str__(self) -> str:
        return self.text


class Decision(msgspec.Struct):
    choice: str
    confidence: float
    evidence: list[str] = []
    unresolved: list[str] = []
    fell_back: bool = False  # the choice is the fallback, not the model's

    def __str__(self) -> str:
        return self.choice

    def __eq__(self, other: object) -> bool:
        if isinstance(other, str):  # never equal, so the graph would take a wrong branch unseen
            raise TypeError(f"compare the decision's .choice with {other!r}")
        return super().__eq__(other)

    def __ne__(self, other: object) -> bool:
        return not self == other


def agent(
    context: Context,
    branch: BranchState,
    prompt: str,
    briefing: str,
    schema: Any,
    options: AgentOptions,
) -> Answer:
    from loopctl.agents.structured import Malformed, output_schema, parse, perform_with_schema

    if not isinstance(prompt, str) or not prompt.strip():
        raise TypeError(f"a prompt is a text with words in it, not {one_line(repr(prompt), 60)}")
    shape = None if schema is None else output_schema(schema)
    task = Task(_agent_for(context, options), "\n\n".join(filter(None, [briefing, prompt])))

    def work(context: Context) -> str:
        if shape is None:
            reply = agents.perform(context, task)
        else:
            try:
                reply = perform_with_schema(context, task, shape, options.get("repairs", 1))
            except Malformed as error:
                raise Failure(f"the answer was not valid: {error}") from None
        if reply.ending != "done":
            raise Failure(f"{task.agent.name} {reply.note}")
        return reply.text

    text = _agent_step(
        context, branch, work, str | None, task, [prompt, shape and shape.schema], options
    )
    return Answer(text or "", parse(text, shape) if shape and text else None)


def decide(
    context: Context,
    branch: BranchState,
    question: str,
    choices: list[str],
    min_confidence: float,
    fallback: str | None,
    options: AgentOptions,
) -> Decision:
    from loopctl.agents.structured import Malformed, parse, perform_with_schema

    if not choices or not all(isinstance(choice, str) for choice in choices):
        raise ValueError("options must be a list of texts")
    if fallback is not None and fallback not in choices:
        raise ValueError(f"the fallback {fallback!r} is not one of the options")
    if not 0 <= min_confidence <= 1:
        raise ValueError("min_confidence is from 0 to 1")
    # A judge changes nothing. Codex cannot read without being able to write, so it gets no tools.
    is_codex = _agent_for(context, options).backend == "codex"
    judging: AgentOptions = {"tools": [] if is_codex else ["read"]}
    shape, chosen = _decision_schema(choices), _agent_for(context, judging | options)
    how = context.plan.prompts["decide"].format(options=", ".join(choices))
    task = Task(chosen, f"{question}\n\n{how}")

    def work(context: Context) -> Decision:
        try:
            reply = perform_with_schema(context, task, shape, options.get("repairs", 1))
        except Malformed as error:
            if fallback is None:
                raise Failure(f"the answer was not valid: {error}") from None
            return Decision(fallback, 0.0, [], [f"The answer was not valid: {error}"], True)
        decision: Decision = parse(reply.text, shape)
        if decision.confidence < min_confidence and fallback is not None:
            decision.choice, decision.fell_back = fallback, True
        return decision

    args = [question, choices, min_confidence, fallback]
    decision: Decision = _agent_step(context, branch, work, Decision, task, args, options)
    if decision.confidence < min_confidence and not decision.fell_back:
        lines = [
            question,
            f"Go on with {decision.choice!r}? The model's confidence is {decision.confidence:g}.",
            *(f"Evidence: {text}" for text in decision.evidence),
            *(f"Open: {text}" for text in decision.unresolved),
        ]
        here = context.at("confirm")
        Approval(here, "\n".join(lines), [], CARD_LIFETIME_SECONDS).obtain(here)
    return decision


def _decision_schema(choices: list[str]) -> "OutputSchema":
    from loopctl.agents.structured import OutputSchema

    texts = {"type": "array", "items": {"type": "string"}}
    properties = {
        "choice": {"type": "string", "enum": choices},
        "confidence": {"type": "number"},
        "evidence": texts,
        "unresolved": texts,
    }

    def validate(value: Any) -> Decision:
        if isinstance(value, dict):  # one piece of evidence often comes without its list
            lists = {
                n: [v] for n in ("evidence", "unresolved") if isinstance(v := value.get(n), str)
            }
            value = {**value, **lists, "fell_back": False}
        decision = msgspec.convert(value, Decision)
        if decision.choice not in choices:
            raise ValueError(f"{one_line(decision.choice, 60)!r} is not one of {choices}")
        if not 0 <= decision.confidence <= 1:
            raise ValueError("confidence must be from 0 to 1")
        return decision

    schema = {"type": "object", "properties": properties, "required": list(properties)}
    return OutputSchema(schema | {"additionalProperties": False}, validate)


def _agent_step(
    context: Context,
    branch: BranchState,
    work: Callable[[Context], object],
    returns: Any,
    task: Task,
    args: object,
    options: AgentOptions,
) -> Any:
    def attempt(context: Context) -> object:
        if problem := agents.backend(task.agent).problem(task.agent):
            raise Halt("error", "agent_unavailable", problem, context.key)
        if not task.agent.command:
            branch.confinement.before_agent(context)
        # A retry has inner steps of its own, or it would replay the conversation that failed.
        failures = context.state.steps[context.key].failures
        with branch.under_approvals(context):
            return work(context.at(f"retry/{failures}") if failures else context)

    if not task.agent.command:
        branch.confinement.turn_on()
    branch.reset_if_stale(context, "yes")
    retries = options.get("retries", 0)
    return step(
        context, attempt, returns, kind="agent", label=task.agent.name, args=args, retries=retries
    )


def _agent_for(context: Context, options: AgentOptions) -> Agent:
    """The agent for this step. The spec's `steps` outrank the code."""
    check_options(options, AgentOptions.__annotations__)
    if not set(options.get("tools", ())) <= set(get_args(ToolName)):
        raise ValueError(f"tools is a list of these: {', '.join(get_args(ToolName))}")
    spec = context.plan.spec
    name, model = options.get("agent"), options.get("model")
    for pattern, choice in spec.steps.items():
        if fnmatchcase(context.key, pattern) or fnmatchcase(context.key, f"*/{pattern}"):
            name, model = choice.agent or name, choice.model or (None if choice.agent else model)
            break
    team = {member.name: member for member in spec.agents}
    if name is not None and name not in team and len(team) > 1:
        raise ValueError(f"there is no agent {name!r}; the spec has {', '.join(team)}")
    chosen = team.get(name or "", spec.agents[0])
    changes: dict[str, object] = {"name": name or chosen.name, "model": model or chosen.model}
    if "timeout" in options:
        changes["timeout"] = seconds(options["timeout"])
    if "tools" in options and not chosen.command:
        changes["tools"] = [
            t for t in options["tools"] if chosen.tools is None or t in chosen.tools
        ]
        changes["mcp"] = {}  # the list is all that the step may use
    return chosen.replace(**changes)
