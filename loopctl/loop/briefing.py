"""What a round's agents are told: the goal, a short hand-over, and the latest failure."""

from collections.abc import Iterator
from datetime import date

from loopctl import events as e
from loopctl.engine.context import Context
from loopctl.loop.history import History, Verdict
from loopctl.loop.objectives import Objective
from loopctl.spec.inputs import fill
from loopctl.text import clip, one_line, summarize_names, without_repeats

RECALLED_ROUNDS = 4
MAX_DIGEST_BYTES = 7000  # for all failing checks together
MAX_REVERTED_DIGEST_BYTES = 2000
MAX_REPORT_BYTES = 4000  # of the latest report
MAX_OLDER_REPORT_BYTES = 500
MAX_NOTES_BYTES = 4000
MAX_REMEMBERED_BYTES = 32_000
MAX_EARLIER_BYTES = 8000


def briefing(context: Context, objective: Objective, history: History) -> str:
    parts = [
        *_task(context, history),
        *objective.instructions(context),
        *_remembered(context),
        "\n".join(_hand_over(context, history)),
        *_failures(context, history),
    ]
    return "\n\n".join(filter(None, parts))


def _task(context: Context, history: History) -> Iterator[str]:
    spec, prompts = context.plan.spec, context.plan.prompts
    yield fill(spec.goal, context.plan.inputs).strip()
    commands = filter(None, [spec.visible_checks, "a hidden check" * spec.has_hidden_check])
    rounds = max(history.max_rounds, context.round)
    rules = [
        prompts["round"].format(round=context.round, rounds=rounds, checks=" and ".join(commands))
    ]
    if context.workspace.snapshots and spec.protect:
        rules.append(prompts["tests"])
    if globs := spec.locked_globs:
        rules.append(prompts["locked"].format(globs=summarize_names(globs, 20)))
    if context.workspace.delivers_branch and "commit" in context.plan.definition.prompts:
        rules.append(prompts["commit"])
    yield " ".join([*rules, prompts["blocked"]])
    if any("web_search" in (agent.tools or ()) for agent in spec.agents):
        yield f"Today is {date.today()}."  # a model cannot tell what is recent without it


def _remembered(context: Context) -> Iterator[str]:
    created = context.state.created
    if context.plan.spec.remember and created.remembered:
        reply = clip(created.remembered, MAX_REMEMBERED_BYTES)
        yield f"The last verified reply, from an earlier run:\n{reply}"
        if earlier := "\n\n".join(created.earlier):
            yield context.plan.prompts["earlier"].format(replies=clip(earlier, MAX_EARLIER_BYTES))


def _hand_over(context: Context, history: History) -> Iterator[str]:
    """Lines on what the latest rounds changed, reported and were told."""
    has_files = context.plan.spec.workspace != "none"
    for ended, report in list(zip(history.rounds, history.reports, strict=True))[-RECALLED_ROUNDS:]:
        is_latest = ended is history.rounds[-1]
        changed = one_line(summarize_names(ended.changed or ended.restored, 8), 300) or "no file"
        score = f" ({ended.score})" if ended.score else ""
        outcome = "passed" if ended.passed else "failed"
        fate = " It was reverted." if _was_reverted(ended) else ""
        yield f"Round {ended.round} changed {changed}, and {outcome}{score}.{fate}"
        if report.text.strip() and has_files:
            text = without_repeats(report.text)
            limit = MAX_REPORT_BYTES if is_latest else MAX_OLDER_REPORT_BYTES
            yield f"  Its report: {one_line(clip(text, limit), limit + 20)}"
        if ended.notes:
            yield f"  {clip(' '.join(ended.notes), MAX_NOTES_BYTES if is_latest else 700)}"
    if history.rounds and history.latest is not history.verdicts[-1]:
        yield " ".join(history.latest.notes)
    elif history.rounds and has_files and _is_refused_pass(history.latest):
        yield "Its changes are still in place. The check exits 0, but that is not enough."
    if history.rounds and not has_files:  # the reply is the work
        yield f"\nYour last reply:\n{clip(history.reports[-1].text, MAX_REMEMBERED_BYTES)}"


def _is_refused_pass(verdict: Verdict) -> bool:
    """Whether the check passed but the round did not, and its changes are still in place.

    No failure is shown after such a round, so a model might think that nothing is left to do.
    """
    is_in_place = verdict.is_kept is None and not verdict.restored
    return verdict.is_objected_to and verdict.checked.passed and is_in_place


def _was_reverted(ended: e.Round) -> bool:
    return ended.kept is False and bool(ended.changed)


def _failures(context: Context, history: History) -> Iterator[str]:
    """The output of each failing check, cut to size."""
    spec, checked = context.plan.spec, history.latest.checked
    failed = [(c, r) for c, r in zip(spec.verify, checked.results, strict=True) if not r.passed]
    room = MAX_DIGEST_BYTES
    # A model would otherwise look for a fault that is no longer in the files.
    if failed and history.rounds and _was_reverted(history.rounds[-1]):
        yield "What follows is from before that round was reverted."
        room = MAX_REVERTED_DIGEST_BYTES if history.baseline.checked.passed else room
    for check, result in failed:
        if check.hidden:
            yield "" if history.rounds else "A hidden check fails."  # later, the notes say so
            continue
        name = f"`{one_line(check.run, 200)}`" if len(spec.verify) > 1 else "The check"
        ending = f"{name} exited with {result.exit_code}. {result.objection}"
        digest = result.reading.digest.replace(f"{context.workspace.directory}/", "")
        lines = [ending.strip(), clip(digest, room // len(failed)).strip()]
        is_past = context.at("verify").key in context.state.steps
        if result.reading.digest and spec.workspace != "none" and not is_past:
            log = context.run.store.file(context.run.id, result.log)
            if log.exists():  # a fork keeps results, but not their logs
                lines.append(f"Full log: {context.workspace.share(result.log, log)}")
        yield "\n".join(filter(None, lines))
