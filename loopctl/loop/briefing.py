"""What a round's agents are told: the goal, a short hand-over, and the latest failure."""

from collections.abc import Iterator
from datetime import date

from loopctl.engine.context import Context
from loopctl.loop.progress import Progress
from loopctl.spec.inputs import fill
from loopctl.text import clip, one_line, summarize_names

RECALLED_ROUNDS = 4
DIGESTS = 7000  # bytes, for all failing checks together
REMEMBERED = 32_000
EARLIER = 8000


def briefing(context: Context, progress: Progress) -> str:
    return "\n\n".join(filter(None, _parts(context, progress)))


def _parts(context: Context, progress: Progress) -> Iterator[str]:
    workspace, spec = context.workspace, context.plan.spec
    yield fill(spec.goal, context.plan.inputs).strip()
    commands = [f"`{check.run.strip()}`" for check in spec.verify if not check.hidden]
    if any(check.hidden for check in spec.verify):
        commands.append("a hidden check")
    yield context.plan.prompts["round"].format(
        round=context.round, rounds=spec.max_rounds, checks=" and ".join(commands)
    )
    if workspace.protection and spec.protect:
        yield context.plan.prompts["protected"]
    if any("web_search" in (agent.tools or ()) for agent in spec.agents):
        yield f"Today is {date.today()}."  # a model cannot tell what is recent without it
    if spec.remember and (remembered := context.state.created.remembered):
        yield f"The last verified reply, from an earlier run:\n{clip(remembered, REMEMBERED)}"
        if earlier := "\n\n".join(context.state.created.earlier):
            yield context.plan.prompts["earlier"].format(replies=clip(earlier, EARLIER))
    yield "\n".join(_hand_over(progress))
    if spec.workspace == "none" and progress.reports:  # the reply is the work
        yield f"Your last reply:\n{clip(progress.reports[-1].text, REMEMBERED)}"
    yield from _failures(context, progress)


def _hand_over(progress: Progress) -> Iterator[str]:
    for ended, report in list(zip(progress.rounds, progress.reports, strict=True))[
        -RECALLED_ROUNDS:
    ]:
        changed = one_line(summarize_names(ended.changed, 8), 300) or "no file"
        score = f" ({ended.score})" if ended.score else ""
        yield f"Round {ended.round} changed {changed}, and failed{score}."
        if report.text.strip() and progress.spec.workspace != "none":
            yield f"  Its report: {one_line(clip(report.text, 500), 520)}"
        if ended.notes:
            yield f"  {clip(' '.join(ended.notes), 700)}"


def _failures(context: Context, progress: Progress) -> Iterator[str]:
    spec, verdict = progress.spec, progress.latest
    if verdict.passed:
        yield "The check passes already. Keep it passing."
    if not progress.rounds:  # a round's objection is among its notes
        yield verdict.objection
    failed = [(c, r) for c, r in zip(spec.verify, verdict.results, strict=True) if not r.passed]
    for check, result in failed:
        if check.hidden:
            yield "" if progress.rounds else "A hidden check fails."
            continue
        name = f"`{one_line(check.run, 200)}`" if len(spec.verify) > 1 else "The check"
        ending = f"{name} exited with {result.exit_code}. {result.objection}"
        digest = result.reading.digest.replace(f"{context.workspace.directory}/", "")
        lines = [ending.strip(), clip(digest, DIGESTS // len(failed)).strip()]
        is_past = f"{context.key}/verify" in context.state.steps
        if result.reading.digest and spec.workspace != "none" and not is_past:
            log = context.run.store.file(context.run.id, result.log)
            if log.exists():  # a fork keeps results, but not their logs
                lines.append(f"Full log: {context.workspace.share(result.log, log)}")
        yield "\n".join(filter(None, lines))
