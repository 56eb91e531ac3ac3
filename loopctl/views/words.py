"""How a run is put into words, for the terminal, the web page and reports alike."""

import os
import shutil
import sys
import time
from collections.abc import Mapping
from shlex import quote

import msgspec

from loopctl import events as e
from loopctl.engine.state import FINAL, INNER_KINDS, Baseline, State
from loopctl.engine.step_state import Step
from loopctl.process.secrets import mask, masked_line
from loopctl.run.summaries import advice, metric
from loopctl.text import count, money, one_line, plain, summarize_names, with_reason
from loopctl.views import board

COLOURS = {
    "verified": "green", "completed": "green", "done": "green", "passed": "green",
    "failed": "red", "error": "red", "crashed": "red", "declined": "red", "expired": "red",
    "stopped": "yellow", "waiting": "yellow", "paused": "yellow", "needs_review": "yellow",
    "running": "cyan",
}  # fmt: skip
# Steps that get no line of their own as a run goes.
QUIET_KINDS = {*INNER_KINDS, "work", "map", "parallel", "call", "round", "undo", "blocked", "task"}
MAX_ACTIVITIES = 10
try:
    STARTED_IN = os.getcwd()  # a run's driver moves to the work directory later
except OSError:
    STARTED_IN = ""


def program() -> str:
    """How the user can call loopctl again."""
    is_script = sys.argv[0].endswith("/loopctl")
    return quote(sys.argv[0]) if is_script and not shutil.which("loopctl") else "loopctl"


def for_display(text: str) -> str:
    """Text without secrets, terminal escapes or control characters."""
    masked = mask(text)
    cleaned = plain(masked)
    # An escape may have stood inside a secret, as when grep colours a match.
    return cleaned if cleaned == masked else mask(cleaned)


def duration(seconds: float) -> str:
    if seconds < 60:
        return f"{seconds:.1f}s"
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes}m{rest:02}s" if minutes < 60 else f"{minutes // 60}h{minutes % 60:02}m"


def moment(at: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M", time.localtime(at))


def spend(usage: e.Usage) -> str:
    return f"{usage.tokens:,} tokens, {money(usage.usd)}"


def with_reasons(paths: Mapping[str, str]) -> list[str]:
    return [with_reason(path, reason) for path, reason in paths.items()]


def result_text(state: State) -> str:
    """The run's result: text as it is, and any other value as indented JSON."""
    if state.result is None or isinstance(state.result, str):
        return state.result or ""
    return msgspec.json.format(e.encode(state.result)).decode()


def steps_that_fit(steps: list[Step], limit: int) -> list[Step]:
    """All the steps if there is room, and else the first of those that are not done."""
    return steps if len(steps) <= limit else [x for x in steps if x.status != "done"][:limit]


def outcome(state: State, result: e.Round | Baseline) -> str:
    """How the baseline or a round ended."""
    measured = (
        metric.baseline(state)
        if isinstance(result, Baseline)
        else metric.round_result(state, result)
    )
    return "; ".join(filter(None, [_check_outcome(state, result), measured]))


def _check_outcome(state: State, result: e.Round | Baseline) -> str:
    """How a check ended. The command that failed is named wherever the score would hide it."""
    word, score = "passed" if result.passed else "failed", result.score
    has_score = bool(score and (score.tests or score.failed))
    text = f"{word}, {score}" if has_score else word
    is_hidden_by_score = score and score.tests and not score.failed
    if result.failing and (is_hidden_by_score or len(state.definition.spec["verify"]) > 1):
        return f"{text}; {summarize_names([*map(failed_check, result.failing)], 3)}"
    return text if has_score or result.passed else f"{word}, exit {result.exit_code}"


def failed_check(check: e.FailedCheck) -> str:
    name = f"`{masked_line(check.command, 60)}`" if check.command else "a hidden check"
    return f"{name} exited {check.exit_code}" if check.exit_code else f"{name} failed"


def round_line(state: State, ended: e.Round) -> str:
    changed = f"; changed {summarize_names(ended.changed, 3)}" if ended.changed else ""
    return outcome(state, ended) + changed


def steps_under_way(state: State) -> list[tuple[Step, str, str]]:
    """Each step that is under way, with its name and what it is doing."""
    under_way = list(state.open.values())
    tools = [step for step in under_way if step.kind == "tool"]
    found = []
    for step in [step for step in under_way if step.kind not in QUIET_KINDS][:MAX_ACTIVITIES]:
        name = step.key if state.definition.graph else step.label or step.kind
        if task := state.tasks.around(step.key):
            name = f"Task {task.listed.number}, {step.label or step.kind}"
        doing = ", ".join(tool.label for tool in tools if state.agent_at(tool.key) is step)
        doing = doing or state.activity.get(step.key) or step.status.replace("_", " ")
        found.append((step, name, doing))
    return found


def activities(state: State) -> list[str]:
    """What each step under way is doing, and what its agent said last."""
    lines = []
    for step, name, doing in steps_under_way(state):
        lines.append(one_line(f"{name}: {doing}", 200))
        lines += [f"  “{state.said[step.key]}”"] if step.key in state.said else []
    return lines


def answer_verb(state: State, answer: e.Answered) -> str:
    if not answer.approved:
        return "Declined"
    return "Answered" if state.steps[answer.key].kind == "question" else "Approved"


def when_heard(state: State) -> str:
    """When a message that was just told will reach the agents."""
    if state.status == "running":
        return (
            "Told. A built-in agent reads it with its next request, any other with its next task."
        )
    return "Told. The agents read it once the run goes on."


def headline(state: State) -> str:
    """How the run stands, in a few words."""
    if state.status == "verified" and state.best_round:
        return f"Verified with round {state.best_round} of {len(state.rounds)}"
    if state.status == "verified":
        return f"Verified in round {len(state.rounds)}" if state.rounds else "Verified"
    if state.status == "failed" and state.definition.spec["verify"]:
        return with_reason("Not verified", state.reason)
    return with_reason(state.status.capitalize(), state.reason)


def explanation(state: State) -> str:
    return "\n".join(filter(None, [_cause(state), metric.gain(state)]))


def _cause(state: State) -> str:
    baseline = state.baseline
    if state.status == "verified" and state.has_metric:
        return "" if state.rounds else "The target was already met before any work."
    if state.status == "verified" and baseline and baseline.passed and not state.tasks:
        return "The check already passed before any work."
    if state.status == "crashed":
        return "Its process is gone. No finished step is lost."
    message, limit = state.stopped.message if state.stopped else "", advice.limit_hit(state)
    return f"{message}\nThe limit was {limit}.".strip() if limit else message


def resume_caveat(state: State) -> str:
    """For an error whose cause may be in the spec or may be on the machine."""
    may_be_in_spec = state.reason in ("check_unrunnable", "agent_unavailable")
    if state.status != "error" or not may_be_in_spec or advice.needs_new_run(state):
        return ""
    return "A run keeps the spec that it began with. If the mistake is there, start a new run."


def next_commands(state: State) -> list[str]:
    """What the user may want to do now. The command that goes on with the run comes first."""
    run, key = state.run, quote(state.stopped.key or "") if state.stopped else ""
    has_changes = any(snapshot.by == "run" for snapshot in state.snapshots)
    commands = []
    match state.status, state.reason:
        case "waiting", "approval" if state.approvals():
            commands = [f"decline {run} {key}"]
        case "waiting", "blocked":  # another task may have a card
            cards = [step for step in state.approvals() if step.kind != "question"][:1]
            commands = [f"approve {run} {quote(step.key)}" for step in cards]
            commands += [f"decline {run} {quote(task.key)}" for task in state.tasks.blocked()[:1]]
        case "waiting", "needs_review":
            commands = [f"resume {run} --skip {key}"]
        case "error", _ if advice.needs_new_run(state):
            commands = [f"logs {run}"]
        case "failed" | "cancelled", _:
            commands = [f"logs {run}", *[f"diff {run}"] * has_changes]
            is_here = not state.is_in_worktree and not state.created.repo
            commands += [f"undo {run}"] * (has_changes and is_here)
        case "verified" | "completed", _ if state.delivered and not state.created.repo:
            commands = [f"diff {run}"]
        case "verified" | "completed", _:
            commands = [f"diff {run}" if has_changes else f"show {run}"]
        case "running" | "queued", _:
            commands = [f"rounds {run} --watch"]
    own = [f"{program()} {each}" for each in (advice.way_forward(state), *commands) if each]
    return [*own, take] if (take := take_command(state)) else own


def take_command(state: State) -> str | None:
    """What brings the branch of a run that has ended into the user's checkout."""
    delivered = state.delivered
    if not delivered or state.status not in FINAL or state.created.repo or state.pull_request:
        return None
    if delivered.is_mixed:
        return f"{program()} apply {state.run}"
    directory = state.created.directory
    is_there = directory == STARTED_IN
    return f"git {'' if is_there else f'-C {quote(directory)} '}merge {quote(delivered.branch)}"


def totals(state: State) -> str:
    parts = [f"Run {state.run}", duration(state.worked()), spend(state.usage)]
    if state.rounds and state.status != "verified":
        parts.insert(1, count(len(state.rounds), "round"))
    if state.tasks:
        parts.insert(1, board.totals(state))
    return ", ".join(parts)
