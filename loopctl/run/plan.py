"""From what the user asked for to a frozen definition, checked before anything runs."""

import json
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from loopctl import agents
from loopctl import events as e
from loopctl.agents.prices import UNPRICED_TOKENS, is_priced
from loopctl.engine.state import State
from loopctl.errors import UsageError
from loopctl.process.secrets import map_text, unmask
from loopctl.prompts import PROMPTS
from loopctl.spec import catalog
from loopctl.spec.inputs import resolve_inputs
from loopctl.spec.model import Agent, Spec
from loopctl.spec.plan import Plan
from loopctl.spec.reader import parse_spec, read_source, spec_from
from loopctl.store import Store

DEEPEST_CALL = 8
LONGEST_INPUT = 120_000  # bytes; Linux passes no longer variable to a command


@dataclass(frozen=True)
class Request:
    loop: str | None
    directory: Path
    inputs: Mapping[str, Any] = field(default_factory=dict)
    flags: e.Flags = field(default_factory=e.Flags)
    schedule: str | None = None


def plan(store: Store, request: Request) -> e.RunCreated:
    directory = request.directory.resolve()
    if not directory.is_dir():
        raise UsageError(f"{request.directory} is not a directory.")
    definition = freeze(request)
    spec = thaw(definition)
    if request.schedule and definition.graph:  # a scheduler runs no code of the user's
        inputs = resolve_inputs(spec, request.inputs)
    else:
        inputs = inputs_for(definition, request.inputs)
    budget = spec.budget
    tokens = budget.tokens or (UNPRICED_TOKENS if unpriced(definition) else None)
    created = e.RunCreated(
        definition,
        inputs,
        str(directory),
        e.Limits(budget.usd, budget.time, tokens, budget.warn_tokens),
        request.schedule,
        request.flags,
    )
    if spec.remember:
        same = store.runs(loop=spec.name, inputs=e.digest(inputs), statuses=["verified"], limit=20)
        results = (State.load(store, row.id).result for row in same)
        if texts := list(dict.fromkeys(as_text(x) for x in results if x is not None)):
            created.remembered, *created.earlier = texts
    return created


def freeze(request: Request, callers: tuple[e.Definition, ...] = ()) -> e.Definition:
    """`callers` are the graphs whose `g.call` led here."""
    path = text = None
    overrides = {} if callers else request.flags.spec
    folders = [
        *(Path(caller.entry or "").parent for caller in callers[-1:]),
        Path.cwd(),
        request.directory,
    ]
    if request.loop is None:
        spec = spec_from(overrides)
    else:
        entry = _find(request.loop, folders, beside_caller=bool(callers))
        path = entry.path.resolve()
        if entry.kind == "graph":
            values = {"name": entry.name, "title": entry.title, "graph": f"{path}:{entry.name}"}
            spec = spec_from({**values, **overrides})
        else:
            data = read_source(entry.path)
            spec = parse_spec(data, _as_typed(entry.path), overrides)
            text = data.decode(json.detect_encoding(data), errors="replace")
    for key in ("goal", "max_rounds"):
        if not spec.verify and overrides.get(key) is not None:
            flag = f"--{key.replace('_', '-')}"
            raise UsageError(f"{flag} needs --verify here: {spec.name} is a graph with no rounds.")
    if callers:  # what a called graph or loop leaves open, it takes from its caller
        spec = spec.model_copy(update=_inherited(spec, thaw(callers[-1])))
    spec = spec.model_copy(update={"agents": [_as_asked(a, request.flags) for a in spec.agents]})
    definition = e.Definition(
        spec.name, spec.model_dump(mode="json"), PROMPTS, str(path) if path else None, text
    )
    _fill_in_models(definition.spec["agents"])
    if spec.graph and path:
        _freeze_graph(
            definition, catalog.find_graph(spec.graph, path.parent, *folders), request, callers
        )
    return definition


def _inherited(spec: Spec, caller: Spec) -> dict[str, object]:
    values: dict[str, object] = {"sandbox": caller.sandbox}
    if "agents" not in spec.model_fields_set:
        # A graph picks from its agents by name. In a loop they would all work, as a team.
        roster = {"agents": caller.agents, "steps": caller.steps}
        values |= roster if spec.graph else {"agents": caller.agents[:1]}
    values = {name: value for name, value in values.items() if name not in spec.model_fields_set}
    if caller.workspace == "none":  # nothing would lock the directory, or record its changes
        values["workspace"] = "none"
    return values


def _find(loop: str, folders: list[Path], beside_caller: bool) -> catalog.Entry:
    if beside_caller:
        for candidate in (loop, f"{loop}.yaml", f"{loop}.yml"):
            if (folders[0] / candidate.partition(":")[0]).is_file():
                return catalog.find(str(folders[0] / candidate), *folders)
    try:
        return catalog.find(loop, *folders)
    except UsageError:
        if beside_caller:
            with suppress(UsageError):
                return catalog.find_graph(loop, *folders)
        raise


def _as_typed(path: Path) -> Path:
    return path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path


def _freeze_graph(
    definition: e.Definition,
    entry: catalog.Entry,
    request: Request,
    callers: tuple[e.Definition, ...],
) -> None:
    from loopctl.graphs import source

    if entry.problem:
        raise UsageError(entry.problem)
    path = entry.path.resolve()
    definition.sources, calls, definition.uses_agents = source.freeze(path, entry.name)
    definition.graph = definition.spec["graph"] = entry.name
    definition.entry = str(path)
    if all(caller.entry != str(path) for caller in callers) and len(callers) < DEEPEST_CALL:
        for name in dict.fromkeys(calls):
            # One that is not there yet may be written by an earlier step; it is frozen when called.
            with suppress(UsageError):
                definition.children[name] = freeze(
                    replace(request, loop=name), (*callers, definition)
                )


def _as_asked(agent: Agent, flags: e.Flags) -> Agent:
    changes: dict[str, object] = {}
    if flags.agent_command is not None:
        if flags.backend not in (None, "command"):
            raise UsageError("Choose one of --backend and --agent-command.")
        changes = {
            "backend": "command",
            "command": flags.agent_command,
            "tools": None,
            "model": None,
        }
    elif flags.backend and flags.backend != agent.backend:
        changes = {"backend": flags.backend, "command": None, "model": None}
    if flags.model:
        changes["model"] = flags.model
    if not changes:
        return agent
    values = {
        "goal": "-",
        "verify": "true",
        "agents": [agent.model_dump() | changes | {"role": ""}],
    }
    return spec_from(values).agents[0].model_copy(update={"role": agent.role})


def _fill_in_models(team: list[dict[str, Any]]) -> None:
    for agent in team:
        agent["model"] = agent["model"] or agents.DEFAULT_MODELS.get(agent["backend"])


def thaw(definition: e.Definition) -> Spec:
    return Spec.model_validate(map_text(definition.spec, unmask))


def resolve(definition: e.Definition, inputs: Mapping[str, Any]) -> Plan:
    return Plan.of(definition, inputs)


def inputs_for(definition: e.Definition, given: Mapping[str, Any]) -> dict[str, Any]:
    """Every input's value, or a UsageError that names the bad ones."""
    inputs: dict[str, Any] = resolve_inputs(thaw(definition), given)
    if definition.graph:
        from loopctl.graphs import source

        source.arguments(source.load(definition), definition.name, inputs)
        return inputs
    for name, value in inputs.items():
        if len(as_text(value).encode()) > LONGEST_INPUT:
            raise UsageError(
                f"The input {name} is over {LONGEST_INPUT:,} bytes. Pass a file's path."
            )
    return inputs


def as_text(value: object) -> str:
    return value if isinstance(value, str) else e.encode(value).decode()


def working_agents(definition: e.Definition) -> Iterator[Agent]:
    """The agents that the run may start, with those of the loops that it calls."""
    if definition.uses_agents:
        spec = thaw(definition)
        yield from spec.agents
        for choice in spec.steps.values():
            chosen = next((a for a in spec.agents if a.name == choice.agent), spec.agents[0])
            yield chosen.model_copy(update={"model": choice.model or chosen.model})
    for child in definition.children.values():
        yield from working_agents(child)


def unpriced(definition: e.Definition) -> list[str]:
    """The models whose cost cannot be counted."""
    team = [agent for agent in working_agents(definition) if not agent.command]
    return sorted({agent.model for agent in team if agent.model and not is_priced(agent.model)})


def problems(definition: e.Definition) -> list[str]:
    """Why this run cannot start on this machine."""
    found = (agents.backend(agent).problem(agent) for agent in working_agents(definition))
    return list(dict.fromkeys(filter(None, found)))
