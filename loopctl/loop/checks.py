"""Running all of a loop's checks once."""

import time
from collections.abc import Callable, Collection
from functools import partial

import msgspec

from loopctl import events as e
from loopctl.check.confinement import rule_out_confinement
from loopctl.check.run import CheckOutcome, Waived, run_check
from loopctl.engine.context import Context
from loopctl.loop.expected import ExpectedTests, ResultComparison, compare, without_names
from loopctl.process import syntax
from loopctl.spec.model import Check
from loopctl.text import one_line

TOOL_FOLDERS = (".venv/bin", "venv/bin", "node_modules/.bin", "vendor/bin")  # of a project's own
NO_DEPENDENCIES = (
    "Of what git ignores, a worktree gets only installed dependencies: start a new run with "
    "`--setup COMMAND` to make the rest."
)


class CheckRun(msgspec.Struct):
    """How the checks ended on one state of the files."""

    passed: bool
    exit_code: int
    score: e.Score | None  # of the checks that are not hidden
    results: list[CheckOutcome]
    before: str | None = None  # the work directory as the checks found it
    after: str | None = None  # and as they left it
    rewritten: list[str] = []  # code of the check's own that changed while it ran
    rewritten_data: list[str] = []  # the check's other files that changed, and were put back
    objection: str = ""  # why it failed, where no one check's result says
    failing: list[e.FailedCheck] = []
    comparisons: list[ResultComparison] = []  # one for each check; none for the baseline
    expected: ExpectedTests | None = None  # set if it replaces the expected tests from here on
    changed: list[str] = []  # since the checks last ran
    new_folders: list[str] = []  # ones that agents made, which no branch would hold
    ended: float = 0.0
    build_settings: dict[str, str] = {}  # only for the baseline
    unrecorded_folders: list[str] | None = None  # only for the baseline of a branch
    cannot_build: bool = False  # only for the baseline: the build that the check lacks has failed

    def compared_with(self, expected: ExpectedTests) -> "CheckRun":
        """A copy with each check's list of tests replaced by a comparison with `expected`."""
        pairs = zip(expected.results, self.results, strict=True)
        return msgspec.structs.replace(
            self,
            comparisons=[compare(old, new.reading) for old, new in pairs],
            results=list(map(without_names, self.results)),
        )

    def with_disputes_allowed(self) -> "CheckRun":
        """How the checks ended if their exit codes are right about the disputed failures."""
        if self.objection or not all(each.passed or each.is_disputed for each in self.results):
            return self
        results = [msgspec.structs.replace(x, passed=True, exit_code=0) for x in self.results]
        return msgspec.structs.replace(self, passed=True, exit_code=0, results=results, failing=[])

    def by_standard_of(self, own: "CheckRun") -> "CheckRun":
        """Allow disputed failures in this further run, if they were allowed in the round's own."""
        is_allowed = any(result.passed and result.is_disputed for result in own.results)
        return self.with_disputes_allowed() if is_allowed else self

    def is_as_good_as(self, own: "CheckRun") -> bool:
        """Whether this further run passed, and lost no tests where the round's own lost none."""
        pairs = zip(self.comparisons, own.comparisons, strict=True)
        return self.passed and not any(new.lost_tests and not old.lost_tests for new, old in pairs)

    def object_to(self, *objections: str) -> None:
        self.objection = " ".join(filter(None, [self.objection, *objections]))
        self.passed = self.passed and not self.objection


def run_checks(
    context: Context,
    reply: str,
    is_baseline: bool = False,
    is_users_code: bool = False,
    waived: Waived = None,
    swapped: Collection[str] = (),
    build: str = "",
) -> CheckRun:
    checks = context.plan.spec.verify
    run = partial(run_check, waived=waived, swapped=swapped, build=build)
    results = [_run(context, check, reply, is_baseline, is_users_code, run) for check in checks]
    pairs = list(zip(checks, results, strict=True))
    scores = [result.reading.score for check, result in pairs if not check.hidden]
    return CheckRun(
        passed=all(result.passed for result in results),
        exit_code=next((result.exit_code for result in results if result.exit_code), 0),
        score=_total(list(filter(None, scores))),
        results=results,
        failing=[
            e.FailedCheck(None if check.hidden else one_line(check.run, 200), result.exit_code)
            for check, result in pairs
            if not result.passed
        ],
        ended=time.time(),
    )


def _run(
    context: Context,
    check: Check,
    reply: str,
    is_baseline: bool,
    is_users_code: bool,
    run: Callable[..., CheckOutcome],
) -> CheckOutcome:
    plan = context.plan
    variables = _files_for_check(context, reply)
    result = run(context, check, confined=plan.confines_checks, env=variables)
    if is_baseline and plan.confines_checks:
        result = rule_out_confinement(context, check, result, variables, is_users_code)
    # After the baseline, a missing program that the check only reaches through a script fails the
    # round, since an agent may have removed it.
    if result.missing and (
        is_baseline or any(result.missing in words for words in syntax.calls(check.run))
    ):
        halt = result.unrunnable(context.key)
        folders = (
            x for x in TOOL_FOLDERS if (context.workspace.directory / x / result.missing).is_file()
        )
        if folder := next(folders, None):
            halt.message += (
                f" It is in {folder}. Put that folder on your PATH and resume, or start a new run "
                f"with `{folder}/{result.missing}` in the check."
            )
        elif plan.spec.workspace == "worktree" and not plan.spec.setup:
            halt.message += f" {NO_DEPENDENCIES}"
        raise halt
    return result


def _files_for_check(context: Context, reply: str) -> dict[str, str]:
    """Write the reply and its sources to files, and return the variables that name them.

    They are written for every run of the checks, since agents could change them in between.
    """
    spec, state = context.plan.spec, context.state
    texts = {"REPLY": reply}
    if spec.remember:
        texts["PREVIOUS"] = state.created.remembered or ""
        texts["EARLIER"] = msgspec.json.encode(state.created.earlier).decode()
    if any(tool.startswith("web_") for agent in spec.agents for tool in agent.tools or ()):
        found = [{"urls": search.urls, "error": search.error} for search in state.searches]
        texts["SEARCHES"] = msgspec.json.encode(found).decode()
    stem = context.file_stem()
    return {
        f"LOOPCTL_{name}": str(context.workspace.share(f"{stem}.{name.lower()}", text))
        for name, text in texts.items()
    }


def _total(scores: list[e.Score]) -> e.Score | None:
    if not scores:
        return None
    return e.Score(
        passed=sum(score.passed for score in scores),
        failed=sum(score.failed for score in scores),
        skipped=sum(score.skipped for score in scores),
        total=sum(score.total for score in scores),
        tests=any(score.tests for score in scores),
    )
