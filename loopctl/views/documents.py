"""The JSON documents that commands print. Their fields are a public contract."""

from datetime import UTC, datetime
from typing import Any

import msgspec

from loopctl import events as e
from loopctl.engine.state import State
from loopctl.engine.step_state import Step
from loopctl.process.secrets import mask_json
from loopctl.run.summaries import advice, metric
from loopctl.store import Summary
from loopctl.views import board

Document = dict[str, Any]


def iso(moment: float | None) -> str | None:
    return None if moment is None else datetime.fromtimestamp(moment, UTC).isoformat("T", "seconds")


def summary(row: Summary) -> Document:
    return {
        "run": row.id,
        "loop": row.loop,
        "version": row.version,
        "status": row.status,
        "reason": row.reason,
        "usage": {"tokens": row.tokens, "usd": round(row.usd, 6)},
        "round_count": row.rounds,
        "seconds": round(row.seconds, 3),
        "created": iso(row.created),
        "directory": row.directory,
        "schedule": row.schedule,
    }


def run(state: State) -> Document:
    baseline, stopped, repo = state.baseline, state.stopped, state.created.repo
    agents = _agents_by_round(state)
    return {
        **summary(state.summary()),
        "message": stopped.message if stopped else "",
        "at": stopped.key if stopped else None,
        "baseline": baseline
        and {
            "passed": baseline.passed,
            "exit_code": baseline.exit_code,
            "score": score(baseline.score),
            "failing": baseline.failing,
        },
        "rounds": [
            {
                **msgspec.structs.asdict(ended),
                "score": score(ended.score),
                "evidence": evidence(ended.evidence),
                "agents": agents.get(ended.round, []),
            }
            for ended in state.rounds
        ],
        "tasks": [
            {
                "title": task.listed.title,
                "status": board.status_of(state, task),
                "commit": state.commits.get(task.key),
            }
            for task in list(state.tasks.values())
        ],
        "evidence": evidence(state.evidence),
        **_metric(state),
        "best_round": state.best_round,
        "steps": [step(state, each) for each in state.listed_steps()],
        "approvals": [approval(state, each) for each in state.approvals()],
        "answers": [
            {"key": a.key, "approved": a.approved, "by": a.by, "at": iso(a.at), "why": a.why}
            for a in state.answers
        ],
        "told": [{"text": t.text, "by": t.by, "at": iso(t.at)} for t in state.told],
        "limit": advice.limit_hit(state),
        "next": (forward := advice.way_forward(state)) and f"loopctl {forward}",
        "notices": [notice.text for notice in state.notices],
        "notifications": [{"outcome": n.outcome, "error": n.error} for n in state.notified],
        "repo": repo and {name: getattr(repo, name) for name in ("url", "ref", "commit", "queue")},
        "branch": state.branch,
        "pull_request": state.pull_request,
        "forked_from": state.created.forked_from,
        "result": state.result,
    }


def _metric(state: State) -> Document:
    figures, first, final = metric.baseline_and_best(state), state.first_measured, state.confirmed
    return {
        "metric": figures and {"baseline": figures[0], "best": figures[1]},
        "measurement": first
        and {"unit": first.unit, "noise": first.noise, "gain": final and final.gain},
    }


def score(value: e.Score | None) -> Document | None:
    if value is None:
        return None
    counts = {"passed": value.passed, "failed": value.failed, "total": value.total}
    return counts | {"skipped": value.skipped} if value.skipped else counts


def evidence(value: e.Evidence | None) -> Document | None:
    names = ("fixed", "added", "proven", "changed_tests", "reviewed")
    return {name: getattr(value, name) for name in names} if value else None


def step_status(state: State, record: Step) -> str:
    """The step's status, or "interrupted" if the run stopped or ended under it."""
    if record.status == "running" and state.status != "running":
        return "interrupted"
    is_over = state.status in ("failed", "cancelled")
    return "interrupted" if record.status == "waiting" and is_over else record.status


def step(state: State, record: Step) -> Document:
    document = {
        "key": record.key,
        "status": step_status(state, record),
        "attempts": record.attempts,
    }
    if record.error:
        document["error"] = record.error
    if record.skipped:
        document["skipped"] = True
    return document


def approval(state: State, record: Step) -> Document:
    assert record.card
    return {
        "run": state.run,
        "loop": state.definition.name,
        "key": record.key,
        "is_question": record.card.is_question,
        "plan": record.card.plan,
        "files": record.card.files,
        "expires": iso(record.deadline),
    }


def _agents_by_round(state: State) -> dict[int, list[Document]]:
    found: dict[int, list[Document]] = {}
    usage = state.usage_by_agent()
    for record in state.listed_steps():
        if record.kind == "agent" and record.round:
            spent = usage.get(record.key, e.Usage())
            found.setdefault(record.round, []).append(
                {
                    "name": record.label,
                    "key": record.key,
                    "tokens": spent.tokens,
                    "usd": round(spent.usd, 6),
                }
            )
    return found


def event(run_id: str, happened: e.Event) -> bytes:
    """One line of `--events`. Unlike the store, it spells out fields that have their default."""
    fields = {"type": happened.__struct_config__.tag, "run": run_id, **_in_full(happened)}
    return mask_json(e.encode(fields))


def _in_full(value: Any) -> Any:
    if not isinstance(value, msgspec.Struct):
        return value
    return {name: _in_full(field) for name, field in msgspec.structs.asdict(value).items()}
