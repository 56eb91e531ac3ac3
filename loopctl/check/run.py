"""Running one check, and deciding whether it really passed."""

from collections.abc import Collection
from contextlib import ExitStack
from typing import Literal

import msgspec

from loopctl.check.git_stand_in import as_if_staged, compares_with_git
from loopctl.check.output import ParsedOutput, read_output
from loopctl.check.records import RecordFolder
from loopctl.check.reports import ReportFiles
from loopctl.check.script import check_argv, missing_program
from loopctl.engine.context import Context
from loopctl.errors import Halt
from loopctl.process.command import excerpt
from loopctl.process.secrets import mask
from loopctl.process.secrets.known import known
from loopctl.spec.model import Check
from loopctl.spec.units import format_duration
from loopctl.text import count

# Whose failures a run of the check goes on past. Tests are then not run at all.
Waived = Literal["linters", "linters and tests"] | None


class CheckOutcome(msgspec.Struct):
    passed: bool
    exit_code: int
    reading: ParsedOutput
    log: str  # a name among the run's files
    objection: str = ""  # why it failed, where the exit code does not say
    missing: str | None = None  # a program that it needs and that is not installed
    # A command whose exit code a script drops, if nothing else speaks against a pass.
    dropped: str = ""
    may_be_printed: bool = False  # it fails only by a summary, which a test may have printed
    faulted: list[str] = []  # in a run that waives linters: the paths that failing ones named

    @property
    def is_disputed(self) -> bool:
        """Whether it exited 0, and only a person can tell if the failure in it counts."""
        return bool(self.dropped) or self.may_be_printed

    @property
    def stopped_before_tests(self) -> bool:
        return not self.passed and self.reading.ran is None

    def unrunnable(self, key: str) -> Halt:
        message = f"The check cannot run: {self.missing} is not installed, or not on PATH."
        return Halt("error", "check_unrunnable", message, key)


def run_check(
    context: Context,
    check: Check,
    *,
    confined: bool,
    env: dict[str, str] | None = None,
    waived: Waived = None,
    swapped: Collection[str] = (),
    build: str = "",
) -> CheckOutcome:
    workspace = context.workspace
    reports = ReportFiles(workspace.directory, check.junit)
    env = dict(env or {})
    if check.hidden:  # Python would leave a readable copy of it, compiled
        env["PYTHONDONTWRITEBYTECODE"] = "1"
    loop_dir = workspace.variables.get("LOOPCTL_LOOP_DIR")
    for_verdict = context.run.store.folder(context.run.id) / f"{context.file_stem()}.verdict.log"
    with (
        RecordFolder(workspace.scratch, workspace.directory, check.run, loop_dir) as records,
        ExitStack() as stack,
    ):
        stack.callback(for_verdict.unlink, missing_ok=True)
        env |= records.variables(workspace.environment(confined) | env)
        known().read_histories_for("\n".join(records.trace.texts))
        if swapped and compares_with_git(records.trace):
            environ = workspace.environment(confined) | env
            env |= as_if_staged(records.folder, workspace.directory, swapped, environ)
        waiver, watchers, dropped = None, None, ""
        if waived:
            from loopctl.check.waiver import LinterWaiver

            waiver = LinterWaiver(records.folder, workspace.directory, records.trace)
            env |= waiver.variables(workspace.environment(confined) | env, waived != "linters")
        elif records.trace.dropped and not check.expect_failures:
            from loopctl.check.watchers import Watchers

            watchers = Watchers(records.folder, workspace.directory, records.trace)
            env |= watchers.variables(workspace.environment(confined) | env)
        code, log, _, timed_out, refusal = context.shell(
            _after_build(build, check_argv(check.run)),
            confined=confined,
            env=env,
            timeout=check.timeout,
            interrupt_first=True,
            for_verdict=for_verdict,
        )
        if refusal:
            raise Halt("error", "check_unrunnable", refusal, context.key)
        report, recorded = reports.fresh_junit(), records.read()
        reading = read_output(
            for_verdict if for_verdict.exists() else log,
            report,
            directory=workspace.directory,
            reports=reports.fresh(),
            records=recorded,
            command=check.run,
            trace=records.trace,
            exited_0=code == 0,
        )
        is_believed = code == 0 and not _objection(check, reading)
        if is_believed and watchers and (lost := watchers.lost_failure(reading, check.progress)):
            code, reading.digest = lost.exit_code, f"{lost.explanation}\n{reading.digest}".strip()
            dropped = "" if reading.score and reading.score.failed else lost.command
        faulted = waiver.faulted_paths() if waiver else []
    reading.digest = mask(reading.digest)
    if report and check.hidden:  # or the next round's agent could read what failed
        report.unlink(missing_ok=True)
    outcome = CheckOutcome(False, code, reading, log.name, dropped=dropped, faulted=faulted)
    if code == 0:
        outcome.objection = _objection(check, reading)
        outcome.passed = not outcome.objection
        is_unproven = records.trace.runs_unknown and not (report or reading.has_died)
        is_recorded = any(record.run.failed or record.output for record in recorded)
        is_dropped = any(call.tool and call.tool.reader for call in records.trace.dropped)
        outcome.may_be_printed = is_unproven and not (outcome.passed or is_recorded or is_dropped)
    elif timed_out:
        outcome.objection = f"The check timed out after {format_duration(check.timeout)}."
    elif not dropped:
        outcome.missing = missing_program(check.run, code, excerpt(log, 8000)[0])
    return outcome


def _after_build(build: str, argv: list[str]) -> list[str]:
    """A command that builds first. The build prints only if it fails, which fails the check."""
    script = f'said=$({{ {build}; }} 2>&1) || {{ printf "%s\\n" "$said"; exit 1; }}; exec "$@"'
    return ["bash", "-c", script, "bash", *argv] if build else argv


def _objection(check: Check, reading: ParsedOutput) -> str:
    """Why a check fails although it exited 0. Empty if it passes."""
    if not reading.failed_tests or check.expect_failures or not check.progress:
        return ""
    if reading.has_died:
        return (
            "The check exited 0 before the test runner had reported its result, "
            "so fewer tests ran than should have."
        )
    failures = count(reading.failed_tests, "failed test")
    return f"The check exited 0, but its output reports {failures}."
