"""The step that says Verified: put protected files back, run every check, and judge the lot."""

import re

import msgspec

from loopctl.check.output import ParsedOutput
from loopctl.check.run import CheckOutcome, run_check
from loopctl.engine.context import Context
from loopctl.engine.steps import step
from loopctl.errors import Halt
from loopctl.events import Score
from loopctl.loop.guard import Guard
from loopctl.process.command import excerpt
from loopctl.text import one_line, summarize_names
from loopctl.workspace import redirect

NEEDS_SETUP = "needs-setup"  # a run's file: its worktree is newer than its `setup` step
NO_DEPENDENCIES = (
    "A worktree has no ignored folders, such as node_modules and .venv: start a new run with "
    "`--setup COMMAND` to install them."
)
# All that npm and the runners print before they load the first test.
_PREAMBLE = (
    r"(?m)^(?:> |TAP version |=+ test session starts |platform |collecting "
    r"|(?:rootdir|configfile|testpaths|cachedir|plugins): ).*"
)


class Verdict(msgspec.Struct):
    passed: bool
    exit_code: int
    score: Score | None  # of the checks that are not hidden
    results: list[CheckOutcome]
    before: str | None  # the work directory as the checks found it
    after: str | None  # and as they left it
    rewritten: list[str] = []  # protected code that changed while they ran
    objection: str = ""
    put_back: list[str] = []  # before they ran, whoever had changed it


def set_up(context: Context) -> None:
    """Run the spec's `setup` command. What it writes is not the agents' work."""
    command = context.plan.spec.setup
    marker = context.run.store.folder(context.run.id) / NEEDS_SETUP

    def run(context: Context) -> None:
        if context.key != "setup":  # a graph has worked since the last snapshot
            context.snapshot("run")
        output = context.shell(command or "")
        context.snapshot("check")
        if output.exit_code:
            said = one_line(excerpt(output.out, 400)[0], 400)
            message = f"The setup command exited with {output.exit_code}: {said}"
            raise Halt("error", "check_unrunnable", message, context.key)
        marker.unlink(missing_ok=True)

    if command:
        step(context.at("setup"), run, None, kind="setup", label=command)
        if marker.exists():
            run(context.at("setup"))


def verify(
    context: Context, guard: Guard, baseline: Verdict | None = None, reply: str = ""
) -> Verdict:
    def run(context: Context) -> Verdict:
        before, put_back = guard.restore(context)
        objections = [_stray_package(context, baseline)]
        results = _run_checks(guard.checking(context), guard.standard.readings, reply, not baseline)
        objections.append(_cut_short(context, guard, results))
        if baseline and context.workspace.snapshots:  # what the check generates was found back then
            context.workspace.snapshots.skip_one_search()
        after = context.snapshot("check")
        rewritten = guard.rewritten(context, before, after)
        # A check that rewrote a file at the baseline, as a formatter does, may do so again.
        if baseline and (tampered := [x for x in rewritten if x not in baseline.rewritten]):
            objections.append(
                f"The code under test changed {summarize_names(tampered)} during the check."
            )
        if lost := guard.beyond_repair(context):
            objections.append(
                f"Protected, changed and too large to restore: {summarize_names(lost)}."
            )
        is_pass = all(result.passed for result in results)
        if is_pass and (edited := guard.edited_tools(context)):
            objections.append(
                f"The check's own tools were edited: {summarize_names(edited)}. Reinstall them."
            )
        checks = zip(context.plan.spec.verify, results, strict=True)
        scores = [result.reading.score for check, result in checks if not check.hidden]
        return Verdict(
            passed=is_pass and not any(objections),
            exit_code=next((result.exit_code for result in results if result.exit_code), 0),
            score=_total(list(filter(None, scores))),
            results=results,
            before=before,
            after=after,
            rewritten=rewritten,
            put_back=put_back,
            objection=" ".join(filter(None, objections)),
        )

    verdict: Verdict = step(context, run, Verdict, kind="check")
    guard.checked(context, verdict.after)
    return verdict


def _cut_short(context: Context, guard: Guard, results: list[CheckOutcome]) -> str:
    """Code that exits as it is imported leaves no count, and the baseline may have none either."""
    for check, result in zip(context.plan.spec.verify, results, strict=True):
        if result.passed and result.reading.ran is None and check.progress and guard.protection:
            is_silent = not re.sub(_PREAMBLE, "", result.reading.digest).strip()
            if is_silent and guard.protection.always_reports(check.run):
                return "The check exited 0 before the test runner had reported anything."
    return ""


def _stray_package(context: Context, baseline: Verdict | None) -> str:
    cause = redirect.stray_package(context.workspace.directory, context.workspace.variables)
    if not cause:
        return ""
    message = f"The check would test the original, not this copy: {cause}. Install the packages"
    if baseline is None:
        raise Halt("error", "check_unrunnable", f"{message} with `setup`.", context.key)
    return f"{message} here."


def _run_checks(
    context: Context, standard: list[ParsedOutput], reply: str, is_baseline: bool
) -> list[CheckOutcome]:
    results = []
    for index, check in enumerate(context.plan.spec.verify):
        result = run_check(
            context,
            check,
            confined=context.plan.confines_checks,
            env=_evidence(context, reply),
            baseline=standard[index] if standard else None,
        )
        # Later on, a program that the check only reaches indirectly is the agent's to put back.
        if result.missing and (is_baseline or result.missing in check.run.split()):
            halt = result.unrunnable(context.key)
            if context.plan.spec.workspace == "worktree" and not context.plan.spec.setup:
                halt.message += f" {NO_DEPENDENCIES}"
            raise halt
        results.append(result)
    return results


def _evidence(context: Context, reply: str) -> dict[str, str]:
    """Files for a check that judges the reply. Written afresh, since agents can reach them."""
    workspace, state = context.workspace, context.state
    texts = {"REPLY": reply}
    if context.plan.spec.remember:
        texts["PREVIOUS"] = state.created.remembered or ""
        texts["EARLIER"] = msgspec.json.encode(state.created.earlier).decode()
    if any(
        tool.startswith("web_") for agent in context.plan.spec.agents for tool in agent.tools or ()
    ):
        found = [{"urls": search.urls, "error": search.error} for search in state.searches]
        texts["SEARCHES"] = msgspec.json.encode(found).decode()
    stem = context.file_stem()
    return {
        f"LOOPCTL_{name}": str(workspace.share(f"{stem}.{name.lower()}", text))
        for name, text in texts.items()
    }


def _total(scores: list[Score]) -> Score | None:
    if not scores:
        return None
    return Score(
        passed=sum(score.passed for score in scores),
        failed=sum(score.failed for score in scores),
        skipped=sum(score.skipped for score in scores),
        total=sum(score.total for score in scores),
        tests=any(score.tests for score in scores),
    )
