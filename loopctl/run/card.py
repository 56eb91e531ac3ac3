"""The launch card: what a run will do, and within which limits, before it does anything."""

import json
import os
from pathlib import Path

from loopctl import events as e
from loopctl.agents.tools import allowed
from loopctl.agents.tools.shell import SHELL, virtual_environment
from loopctl.engine.state import State
from loopctl.process.sandbox import mechanism
from loopctl.process.secrets import mask, masked_line
from loopctl.run import plan, recording, workspaces
from loopctl.spec.inputs import fill
from loopctl.spec.model import Agent, Spec
from loopctl.spec.plan import Plan
from loopctl.spec.units import format_duration
from loopctl.store import Store
from loopctl.text import count
from loopctl.workspace import copy_limits

MAX_INPUT_CHARS = 2000


def launch_card(store: Store, state: State, is_starting: bool = False) -> dict[str, list[str]]:
    """Lines of text under each heading, for a run that has not started."""
    definition, directory = state.definition, Path(state.created.directory)
    planned, spec = state.plan, state.plan.spec
    title = f": {fill(spec.title, planned.inputs)}" if spec.title else ""
    where = {"here": "", "worktree": " (in a separate worktree)", "none": " (no file access)"}
    card = {
        "Graph" if definition.graph else "Loop": [f"{spec.name}{title}"],
        "Goal": [masked_line(fill(spec.goal, planned.inputs), 300)] if spec.goal else [],
        "Tasks": _tasks(spec, directory),
        "Inputs": _inputs(state),
        "Team": _team(planned),
        "Setup": [spec.setup] if spec.setup else [],
        "Check": [check.run.strip() + " (hidden)" * check.hidden for check in spec.verify],
        "Maximize" if spec.maximize else "Minimize": _metric(spec),
        "Review": [_described(spec.reviewer)] if spec.reviewer else [],
        "Limits": [_limits(spec)] if spec.verify else [],
        "Budget": _budget(planned, state.limits),
        "Protected": _protected(store, state, is_starting),
        "Confined": _confined(planned),
        "PATH": _path(spec, directory),
        "Directory": [f"{directory}{where[spec.workspace]}"],
        "Deliver": _delivery(spec, directory),
        "Not kept": _not_kept(store, state, is_starting),
        "Problem": plan.missing_here(planned),
    }
    return {heading: lines for heading, lines in card.items() if lines}


def _tasks(spec: Spec, directory: Path) -> list[str]:
    if not spec.tasks:
        return []
    from loopctl.run import tasks  # its parser is slow to import

    return [tasks.describe(spec, directory)]


def _delivery(spec: Spec, directory: Path) -> list[str]:
    if spec.deliver != "pr" or spec.workspace != "worktree":
        return []
    from loopctl.run import worktree

    return worktree.describe(spec, directory)


def _not_kept(store: Store, state: State, is_starting: bool) -> list[str]:
    if not recording.is_in_place(state):
        return []
    paths = copy_limits.beyond_limits(store.home, Path(state.created.directory), is_starting)
    return [copy_limits.describe_unkept(paths)] if paths else []


def _inputs(state: State) -> list[str]:
    planned = state.plan
    lines = [f"{name} = {_quoted(text)}" for name, text in planned.inputs.items() if text]
    if planned.definition.graph and not state.created.repo:
        from loopctl.graphs import parameters, source

        defaults = parameters.defaults(source.load(planned.definition), planned.inputs)
        for name, value in defaults.items():
            text = value if isinstance(value, str) else repr(value)
            lines.append(f"{name} = {_quoted(text)} (default)")
    return lines


def _quoted(text: str) -> str:
    """The text, in quotes if it has line breaks or other characters that would not show."""
    text = mask(text)
    shown = text[:MAX_INPUT_CHARS]
    if not (shown and shown.isprintable() and shown == " ".join(shown.split())):
        shown = json.dumps(shown, ensure_ascii=False)
    return shown + f"… ({len(text):,} characters in all)" * (len(text) > MAX_INPUT_CHARS)


def _described(agent: Agent) -> str:
    models = ", then ".join(agent.models)
    model = models if agent.backend == "anthropic" else f"{agent.backend} {models}"
    tools = "" if agent.tools is None else f" ({', '.join(agent.tools) or 'no tools'})"
    servers = f", with MCP: {', '.join(agent.mcp)}" if agent.mcp else ""
    return (
        f"{agent.name}: {masked_line(agent.command or model or agent.backend, 100)}{tools}{servers}"
    )


def _path(spec: Spec, directory: Path) -> list[str]:
    has_shell = any(agent.is_builtin and SHELL in allowed(agent) for agent in spec.agents)
    folder = virtual_environment(directory) if has_shell and spec.workspace != "none" else None
    return [f"{folder.name}/bin comes first, for the agent's commands"] if folder else []


def _team(planned: Plan) -> list[str]:
    spec = planned.spec
    lines = [_described(agent) for agent in spec.agents]
    if not planned.definition.uses_agents:
        return [f"{line}, if the graph asks an agent" for line in lines]
    if len(lines) > 1 and not spec.graph:
        how = f"{spec.agents[0].name} leads" if spec.team == "lead" else spec.team
        lines.insert(0, how if spec.team == "sequence" else f"{how}, {spec.max_agents} at a time")
    return lines


def _metric(spec: Spec) -> list[str]:
    if not (metric := spec.metric):
        return []
    return [metric.run, *([f"until it reaches {metric.target}"] if metric.target else [])]


def _limits(spec: Spec) -> str:
    return (
        f"{count(spec.max_rounds, 'round')}, "
        f"{count(spec.max_consecutive_failures, 'failure')} in a row, "
        f"{count(spec.max_stalled_rounds, 'stalled round')}"
        f"{', for each task' if spec.tasks else ''}"
    )


def _budget(planned: Plan, limits: e.Limits) -> list[str]:
    parts = [f"${limits.usd:,.2f}", f"{format_duration(limits.time)} of work"]
    if limits.tokens:
        parts.append(f"{limits.tokens:,} tokens")
    if limits.warn_tokens:
        parts.append(f"a warning at {limits.warn_tokens:,} tokens")
    lines = [", ".join(parts)]
    if unpriced := plan.unpriced(planned):
        lines.append(f"No known price for {', '.join(unpriced)}: the token ceiling applies.")
    if any(agent.command for agent in planned.possible_agents()):
        lines.append("What a command agent spends cannot be counted.")
    if names := {x.backend for x in planned.possible_agents() if not (x.is_builtin or x.command)}:
        from loopctl.agents.programs import PROGRAMS

        notes = (PROGRAMS[name].billing(planned.spec.sandbox.pass_env) for name in sorted(names))
        lines += filter(None, notes)
    return lines


def _protected(store: Store, state: State, is_starting: bool) -> list[str]:
    spec, directory = state.plan.spec, Path(state.created.directory)
    if not spec.verify or spec.workspace == "none":
        return []
    if not spec.protect:
        return ["nothing"]
    from loopctl.check.files.description import describe
    from loopctl.loop.start import protect_settings

    def read(path: str) -> bytes | None:
        file = directory / path
        return file.read_bytes() if os.path.isfile(file) and os.access(file, os.R_OK) else None

    # On a shared store the rules travel with the run, which is not stored yet.
    keeps_rules = is_starting and recording.is_in_place(state) and not store.is_shared
    files = recording.preview_files(store, spec, directory, state.run if keeps_rules else None)
    workspace = workspaces.workspace_for(store, state.plan, directory, store.home)
    settings = protect_settings(spec, workspace)
    return [", ".join(describe(settings.check_files(directory, files, read)))]


def _confined(planned: Plan) -> list[str]:
    spec = planned.spec
    if not spec.sandbox.enabled:
        return ["nothing (sandbox: off)"]
    unconfined = [agent.name for agent in spec.agents if agent.command]
    confined = [agent for agent in spec.agents if not agent.command]
    if not confined:
        unconfined += ["the check"] if spec.verify else []
        return [f"nothing (not confined: {', '.join(unconfined)})"]
    network = "" if spec.sandbox.network else ", with no network"
    checks = "the check" if planned.confines_checks else "every check that follows them"
    names = dict.fromkeys("the built-in tools" if x.is_builtin else x.backend for x in confined)
    lines = [f"{', '.join(names)} and {checks}, by {mechanism() or 'nothing'}{network}"]
    programs = dict.fromkeys(agent.backend for agent in confined if not agent.is_builtin)
    if programs and not spec.sandbox.network:
        lines.append(f"{', '.join(programs)} keeps the network, to reach its model")
    unconfined += ["the graph's own code"] if spec.graph else []
    return lines + ([f"not confined: {', '.join(unconfined)}"] if unconfined else [])
