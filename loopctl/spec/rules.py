"""Rules that span a spec's fields.

They read the raw values, before conversion, so that they still report when a field is invalid.
"""

from collections.abc import Iterator
from typing import Any, Literal, get_args

from loopctl.spec.fields import any_case, listed
from loopctl.spec.inputs import input_variable, placeholders
from loopctl.spec.model import BackendName, ModelApi, ToolName, WebToolName
from loopctl.spec.problems import Place, did_you_mean, label

Findings = Iterator[tuple[Place, str]]

GOAL_KEYS = ("goal", "tasks", "issue", "from_pr")  # a loop needs one of them
_COMMANDS = {
    "verify",
    "verify.run",
    "minimize",
    "minimize.run",
    "maximize",
    "maximize.run",
    "agents.command",
    "setup",
    "notify",
    "notify.command",
    "schedule.for_each",
    "review.command",
}
_PROSE = {"goal", "title", "agents.role"}
_PROGRAMS = set(get_args(BackendName)) - set(get_args(ModelApi))
_WORKSPACE_TOOLS = [tool for tool in get_args(ToolName) if tool not in get_args(WebToolName)]


def text_kind(place: Place) -> Literal["command", "prose", "input", "setting"]:
    """What the text at a place is for."""
    if place[:1] == ("inputs",):
        return "input"
    name = label(place)
    if name in _COMMANDS or (name.startswith("agents.mcp.") and place[-1] == "command"):
        return "command"
    return "prose" if name in _PROSE else "setting"


def findings(values: dict[str, Any]) -> Findings:
    """Every broken rule, with its place."""
    yield from _required(values)
    yield from _inputs(values)
    yield from _agents(values)
    if any_case(values.get("workspace")) == "none":
        yield from _without_workspace(values)
    yield from _tasks(values)
    yield from _metric(values)
    yield from _delivery(values)


def _required(values: dict[str, Any]) -> Findings:
    if values.get("graph"):
        return
    has_other_source = any(values.get(key) for key in GOAL_KEYS if key != "goal")
    if not (str(values.get("goal", "")).strip() or has_other_source):
        yield ("goal",), "is required: say what the agents should achieve"
    if values.get("verify", []) == []:
        yield ("verify",), "is required: give the command that exits 0 once the goal is met"
    if values.get("steps"):
        yield ("steps",), "applies only to a spec with graph"


def _inputs(values: dict[str, Any]) -> Findings:
    declared = [str(name) for name in _mapping(values.get("inputs"))]
    variables: dict[str, str] = {}
    for name in declared:
        variable = input_variable(name)
        if variables.setdefault(variable, name) != name:
            yield ("inputs", name), f"and {variables[variable]} would both be ${variable}"
    for place, text in texts_in(values):
        kind = text_kind(place)
        is_filled_in = kind == "prose" or place in (("issue",), ("from_pr",))
        for name in dict.fromkeys(placeholders(text)):
            braces, variable = f"{{{{ {name} }}}}", input_variable(name)
            if is_filled_in and name not in declared:
                advice = f": declare it under inputs, or write \\{braces} to keep the braces"
                hint = did_you_mean(name, declared[:100]) or advice
                yield place, f"{braces} is not an input{hint}"
            elif kind == "command" and variable in variables:
                yield place, f'{braces} would become shell code: use "${variable}" instead'
            elif kind == "setting" and not is_filled_in and variable in variables:
                yield place, f"{braces} is filled in only in goal, title, role, issue and from_pr"


def _agents(values: dict[str, Any]) -> Findings:
    names: dict[str, str] = {}
    for place, agent in _each_agent(values):
        name = str(agent.get("name", "agent"))
        # Names become folders, and macOS ignores case in those.
        if name.lower() in names:
            yield (*place, "name"), f"two agents are called {name}: give each a name of its own"
        names[name.lower()] = name
        backend = str(agent.get("backend", "command" if agent.get("command") else "")).lower()
        if backend == "command" and agent.get("command") is None:
            yield (*place, "backend"), "is command, so the agent needs a command"
        if backend != "command" and agent.get("command"):
            yield (*place, "command"), f"cannot go with backend {backend}: remove one of the two"
        if backend == "command" and agent.get("tools") is not None:
            yield (*place, "tools"), "cannot be enforced on a command agent: remove it"
        if agent.get("mcp") and backend in _PROGRAMS:
            yield (*place, "mcp"), f"is for the built-in agent: {backend} has its own settings"
    for key, choice in _mapping(values.get("steps")).items():
        chosen = _mapping(choice).get("agent")
        if isinstance(chosen, str) and chosen not in names.values():
            hint = did_you_mean(chosen, list(names.values())[:100])
            yield ("steps", key, "agent"), f"{chosen} is not listed under agents{hint}"


def _without_workspace(values: dict[str, Any]) -> Findings:
    if any_case(values.get("team")) == "race":
        yield ("team",), "race copies the work directory, and workspace is none"
    if values.get("tasks"):
        yield ("tasks",), "change files, and workspace is none"
    for key in _metric_keys(values)[:1]:
        yield (key,), "compares versions of the files, and workspace is none"
    for key in _forge_keys(values):
        if key != "issue":
            yield (key,), "needs a worktree, and workspace is none"
    for place, agent in _each_agent(values):
        written = " ".join(text for _, text in texts_in(agent.get("tools")))
        given = written.lower().replace(",", " ").split()
        if tools := [tool for tool in _WORKSPACE_TOOLS if tool in given]:
            yield (*place, "tools"), f"{', '.join(tools)} cannot be used when workspace is none"


def _tasks(values: dict[str, Any]) -> Findings:
    for key in ("graph", *_metric_keys(values)):
        if values.get("tasks") and values.get(key):
            yield ("tasks",), f"cannot go with {key}: remove one of the two"


def _delivery(values: dict[str, Any]) -> Findings:
    if values.get("issue") and values.get("from_pr"):
        yield ("issue",), "cannot go with from_pr: remove one of the two"
    if values.get("graph") and not values.get("verify"):
        for key in _forge_keys(values):
            yield (key,), "needs a check, and this graph has none: add verify"


def _metric(values: dict[str, Any]) -> Findings:
    keys = _metric_keys(values)
    if len(keys) > 1:
        yield ("maximize",), "cannot go with minimize: a loop has one metric"
    if keys and values.get("graph") and not values.get("verify"):
        yield (keys[0],), "needs verify, which every kept round must pass"


def _metric_keys(values: dict[str, Any]) -> list[str]:
    return [key for key in ("minimize", "maximize") if values.get(key)]


def _forge_keys(values: dict[str, Any]) -> list[str]:
    """The keys with which this spec asks for an issue or a pull request."""
    keys = [key for key in ("issue", "from_pr") if values.get(key)]
    return [*keys, "deliver"] if any_case(values.get("deliver")) == "pr" else keys


def _each_agent(values: dict[str, Any]) -> Iterator[tuple[Place, dict[Any, Any]]]:
    for index, agent in enumerate(listed(values.get("agents", {}))):
        if isinstance(agent, dict):
            yield ("agents", index), agent


def _mapping(value: Any) -> dict[Any, Any]:
    return value if isinstance(value, dict) else {}


def texts_in(value: Any, place: Place = ()) -> Iterator[tuple[Place, str]]:
    """Every text among nested lists and mappings, with its place."""
    if isinstance(value, str):
        yield place, value
    parts = enumerate(value) if isinstance(value, list | tuple) else _mapping(value).items()
    for key, part in parts:
        yield from texts_in(part, (*place, key))
