"""From what the user asked for to a frozen definition, checked before anything runs.

`run`, `--dry-run`, `validate`, `schedule add` and the page all come through here.
"""

from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import islice
from pathlib import Path
from typing import Any

from loopctl import agents
from loopctl import events as e
from loopctl.agents.prices import UNPRICED_TOKENS, is_priced
from loopctl.engine.state import State
from loopctl.errors import UsageError
from loopctl.prompts import PROMPTS
from loopctl.run import sources, workspaces
from loopctl.spec import catalog
from loopctl.spec.document import decode_saved
from loopctl.spec.inputs import AS_FLAG, MAX_INPUT_BYTES, as_text, inputs_from_item, resolve_inputs
from loopctl.spec.model import Agent, Spec
from loopctl.spec.plan import Plan
from loopctl.spec.reader import read_source, spec_from, written_as_flags, written_in
from loopctl.store import Store
from loopctl.workspace.paths import require_directory

MAX_CALL_DEPTH = 8
MAX_REMEMBERED_RUNS = 20


@dataclass(frozen=True)
class Request:
    loop: str | None
    directory: Path
    inputs: Mapping[str, Any] = field(default_factory=dict)
    flags: e.Flags = field(default_factory=e.Flags)
    schedule: str | None = None
    is_copy: bool = False  # the run gets a copy or a clone to itself, and so needs no worktree
    item: Mapping[str, Any] = field(default_factory=dict)  # from a schedule's `for_each`
    # A spec with `for_each` is only being checked, so the inputs that items give may be missing.
    is_before_items: bool = False


def plan(store: Store, request: Request) -> e.RunCreated:
    """The first event of the run that is asked for, or a UsageError that says what is wrong."""
    planned = _checked_plan(store, request)
    spec = planned.spec
    if request.is_before_items and spec.schedule and spec.schedule.for_each:
        inputs = resolve_inputs(spec, {**dict.fromkeys(spec.inputs, ""), **request.inputs})
    else:
        inputs = _inputs(planned, request)
        planned = sources.with_fetched_goal(
            planned.with_inputs(inputs), request.directory.resolve()
        )
        sources.require_goal(planned)
    budget = planned.spec.budget
    tokens = budget.tokens or (UNPRICED_TOKENS if unpriced(planned) else None)
    created = e.RunCreated(
        planned.definition,
        inputs,
        str(request.directory.resolve()),
        e.Limits(budget.usd, budget.time, tokens, budget.warn_tokens),
        request.schedule,
        request.flags,
    )
    if planned.spec.remember:
        recall(store, created)
    return created


def _inputs(planned: Plan, request: Request) -> dict[str, Any]:
    spec = planned.spec
    given = {**request.inputs, **inputs_from_item(spec, request.item)}
    advice = "give each item that field" if request.item else AS_FLAG
    if request.schedule and planned.definition.graph:  # a scheduler runs no code of the user's
        return resolve_inputs(spec, given, advice)
    return inputs_for(planned, given, advice)


def validate(store: Store, request: Request) -> None:
    """Raise whatever `plan` would raise, except for inputs that are yet to be given."""
    planned = _checked_plan(store, request)
    if planned.definition.graph:
        from loopctl.graphs import parameters, source

        declared = planned.spec.inputs.items()
        defaults = {name: each.default for name, each in declared if each.default is not None}
        parameters.convert(source.load(planned.definition), planned.spec.name, defaults)


def _checked_plan(store: Store, request: Request) -> Plan:
    """The plan for a request. Raises UsageError if it cannot work in the directory."""
    require_directory(request.directory)
    planned = Plan.of(freeze(request))
    if problems := workspaces.problems(store, planned, request.directory.resolve()):
        raise UsageError(*problems)
    if planned.spec.tasks:
        from loopctl.run.tasks import require_readable

        require_readable(planned.spec, request.directory.resolve())
    return planned


def recall(store: Store, created: e.RunCreated) -> None:
    """Give a new run the verified replies of its loop, for the same inputs in the same project."""
    results = (
        state.result for state in islice(_verified_like(store, created), MAX_REMEMBERED_RUNS)
    )
    if texts := list(dict.fromkeys(as_text(result) for result in results if result is not None)):
        created.remembered, *created.earlier = texts


def _verified_like(store: Store, created: e.RunCreated) -> Iterator[State]:
    repo = created.repo
    for row in store.runs(
        loop=created.definition.name,
        inputs=e.digest(created.inputs),
        directory=None if repo else created.directory,  # a submitted run's changes with its commit
        statuses=["verified"],
    ):
        theirs = State.as_created(store, row.id).created.repo
        if (theirs and theirs.url) == (repo and repo.url):
            yield State.load(store, row.id)


def freeze(request: Request, callers: tuple[e.Definition, ...] = ()) -> e.Definition:
    """Read a loop or graph into the definition that a run stores.

    `callers` are the graphs whose `g.call` led here.
    """
    path = text = None
    overrides = {} if callers else request.flags.spec
    folders = [
        *(Path(caller.entry or "").parent for caller in callers[-1:]),
        Path.cwd(),
        request.directory,
    ]
    if request.loop is None:
        has_check = any(key.partition(".")[0] in ("verify", "graph") for key in overrides)
        spec, given = written_as_flags(
            overrides if has_check else {"verify": sources.AUTO, **overrides}
        )
        if spec.graph:
            raise UsageError("A graph is run by its name or path, as in `loopctl run GRAPH`.")
    else:
        entry = _find(request.loop, folders, beside_caller=bool(callers))
        path = entry.path.resolve()
        if entry.kind == "graph":
            values = {"name": entry.name, "title": entry.title, "graph": f"{path}:{entry.name}"}
            spec, given = written_as_flags({**values, **overrides})
        else:
            data = read_source(entry.path)
            spec, given = written_in(data, _from_current_directory(entry.path), overrides)
            text = decode_saved(data, errors="replace")
    for key in ("goal", "max_rounds"):
        if not spec.verify and overrides.get(key) is not None:
            flag = f"--{key.replace('_', '-')}"
            raise UsageError(f"{flag} needs --verify here: {spec.name} is a graph with no rounds.")
    uses_agents = not spec.graph or _is_given_agents(given, request.flags)
    if callers:  # what a called graph or loop leaves open, it takes from its caller
        spec = spec.replace(**_inherited(spec, given, Plan.of(callers[-1]).spec))
    elif spec.deliver == "pr" or spec.from_pr:
        spec = spec.replace(workspace="worktree")
    spec = sources.with_suggested_check(spec, request.directory)
    if request.is_copy and spec.workspace == "worktree":
        spec = spec.replace(workspace="here")
    if spec.tasks:
        from loopctl.run.tasks import with_plan_resolved

        spec = with_plan_resolved(spec, given, request.directory.resolve())
    team = [_with_model(_with_flags(agent, request.flags)) for agent in spec.agents]
    spec = spec.replace(agents=team)
    definition = e.Definition(
        spec.name,
        spec.as_values(),
        PROMPTS,
        str(path) if path else None,
        text,
        uses_agents=uses_agents,
    )
    if spec.graph and path:
        _freeze_graph(
            definition, catalog.find_graph(spec.graph, path.parent, *folders), request, callers
        )
    return definition


def _is_given_agents(given: Collection[str], flags: e.Flags) -> bool:
    is_flagged = flags.backend or flags.model or flags.agent_command
    return bool(is_flagged or "agents" in given or "steps" in given)


def _inherited(spec: Spec, given: Collection[str], caller: Spec) -> dict[str, object]:
    values: dict[str, object] = {"sandbox": caller.sandbox}
    if "agents" not in given:
        # A graph picks from its agents by name. In a loop they would all work, as a team.
        roster = {"agents": caller.agents, "steps": caller.steps}
        values |= roster if spec.graph else {"agents": caller.agents[:1]}
    values = {name: value for name, value in values.items() if name not in given}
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


def _from_current_directory(path: Path) -> Path:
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
    definition.sources, calls = source.freeze(path)
    definition.graph = definition.spec["graph"] = entry.name
    definition.entry = str(path)
    if all(caller.entry != str(path) for caller in callers) and len(callers) < MAX_CALL_DEPTH:
        for name in dict.fromkeys(calls):
            # One that is not there yet may be written by an earlier step; it is frozen when called.
            with suppress(UsageError):
                definition.children[name] = freeze(
                    replace(request, loop=name), (*callers, definition)
                )


def _with_flags(agent: Agent, flags: e.Flags) -> Agent:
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
    # Only a whole spec can be validated. The role is left out, as it may use inputs.
    values = {
        "goal": "-",
        "verify": "true",
        "agents": [agent.as_values() | changes | {"role": ""}],
    }
    return spec_from(values).agents[0].replace(role=agent.role)


def _with_model(agent: Agent) -> Agent:
    """The agent with its model filled in, so that a new default cannot change a resumed run."""
    model = agent.model or agents.DEFAULT_MODELS.get(agent.backend)
    return agent.replace(model=model)


def inputs_for(planned: Plan, given: Mapping[str, Any], advice: str = AS_FLAG) -> dict[str, Any]:
    """Every input's value, or a UsageError that names the bad ones."""
    inputs: dict[str, Any] = resolve_inputs(planned.spec, given, advice)
    if planned.definition.graph:
        from loopctl.graphs import parameters, source

        parameters.convert(source.load(planned.definition), planned.spec.name, inputs, advice)
        return inputs
    for name, value in inputs.items():
        if len(as_text(value).encode()) > MAX_INPUT_BYTES:
            raise UsageError(
                f"The input {name} is over {MAX_INPUT_BYTES:,} bytes. Pass a file's path."
            )
    return inputs


def unpriced(planned: Plan) -> list[str]:
    """The models whose cost cannot be counted."""
    models = {m for agent in planned.possible_agents() if not agent.command for m in agent.models}
    # Loading the table of prices takes long, and a graph may never ask its default agent.
    models -= set(agents.DEFAULT_MODELS.values())
    return sorted(model for model in models if not is_priced(model))


def missing_here(planned: Plan) -> list[str]:
    """What this machine lacks to start the run's agents, such as a key or a program."""
    found = (agents.backend(agent).problem(agent) for agent in planned.required_agents())
    return list(dict.fromkeys(filter(None, found)))
