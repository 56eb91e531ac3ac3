"""The steps that act: Python, commands and checks, and taking them back."""

import shlex
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from functools import partial
from os import PathLike
from typing import Any, Literal, NamedTuple, TypedDict

import msgspec

from loopctl import events as e
from loopctl.engine.context import Context
from loopctl.engine.keys import parents
from loopctl.engine.steps import FIRST_BACKOFF_SECONDS, Failure, step
from loopctl.errors import Halt, StepFailed
from loopctl.graphs.branch import BranchState, keys_to_reset
from loopctl.graphs.values import (
    Duration,
    check_options,
    encoded,
    explain,
    fingerprint,
    require_synchronous,
    seconds,
)
from loopctl.process.command import Capture
from loopctl.process.secrets import mask, mask_json
from loopctl.scope import Interrupted
from loopctl.spec.model import Check
from loopctl.spec.units import format_duration
from loopctl.text import one_line

MAX_OUTPUT_BYTES = 16 << 20
EXEC = ("bash", "-c", 'exec -- "$@"', "bash")

Command = str | Sequence[str | PathLike[str]]


class Options(TypedDict, total=False):
    retries: int
    backoff: Duration  # the first wait between attempts, which then doubles
    timeout: Duration
    idempotent: bool  # safe to run again after a crash cut it off
    check: Command  # evidence that the step had its effect
    undo: Callable[[Any], object] | None  # gets the step's result


class ShellResult(msgspec.Struct):
    stdout: str = ""
    stderr: str = ""
    exit_code: int = 0

    def __str__(self) -> str:
        return self.stdout


class CheckVerdict(msgspec.Struct):
    passed: bool
    exit_code: int
    score: e.Score | None
    digest: str  # the failures, short enough for a prompt

    def __bool__(self) -> bool:
        return self.passed


class CurrentStep(NamedTuple):
    key: str
    attempt: int
    idempotency_key: str


calling_step: ContextVar[Context | None] = ContextVar("calling_step", default=None)


def current_step() -> CurrentStep:
    """The step that is calling. Its idempotency key is the same on every attempt."""
    context = calling_step.get()
    if context is None:
        raise RuntimeError("current_step() works only inside a function that g.step runs")
    return _current_step(context)


def _current_step(context: Context) -> CurrentStep:
    record = context.state.steps[context.key]
    # Once its effect was taken back, a service must not mistake the new one for a repeat.
    key = e.digest([context.run.id, context.key, record.undone])
    return CurrentStep(context.key, record.attempts, key)


def python(
    context: Context,
    branch: BranchState,
    fn: Callable[..., object],
    args: Sequence[object],
    options: Options,
) -> Any:
    if not callable(fn):
        raise TypeError(f"g.step takes a function and its arguments, not {type(fn).__name__}")

    def run(context: Context) -> msgspec.Raw:
        _reset_failures_inside(context)
        result = _call(context, partial(fn, *args), options)
        try:
            body = encoded(result)
        except (TypeError, ValueError, RecursionError) as error:
            raise Failure(explain(error, fn), final=True) from None
        if mask_json(body) is not body:
            context.notice(f"{context.key} returned a secret. It is masked wherever it is shown.")
        return msgspec.Raw(body)

    # A closure may have got an earlier result in a way that its arguments do not show.
    is_closure = isinstance(fn, partial) or bool(getattr(fn, "__closure__", None))
    branch.reset_if_stale(context, _may_repeat(options, "ask" if is_closure else "no"))
    return _step_with_options(
        context, branch, run, Any, "python", getattr(fn, "__name__", ""), args, options
    )


def _may_repeat(options: Options, otherwise: Literal["no", "ask"]) -> Literal["yes", "no", "ask"]:
    return "yes" if options.get("idempotent") else otherwise


def _reset_failures_inside(context: Context) -> None:
    """Reset the failed steps inside this one, or a new attempt would only replay their failure."""
    if not (last_attempt_ended := context.state.steps[context.key].finished):
        return
    inside = context.state.under(context.key)
    if failed := [
        s.key for s in inside if s.status == "failed" and s.finished < last_attempt_ended
    ]:
        context.run.journal.commit(e.StepsReset(keys_to_reset(context.state, failed)))


def shell(
    context: Context,
    branch: BranchState,
    command: Command,
    stdin: str | None,
    env: dict[str, str] | None,
    options: Options,
) -> ShellResult:
    text = _as_text(command)
    # bash passes the words on untouched, and reports a missing program as any failure.
    argv = text if isinstance(command, str) else [*EXEC, *map(str, command)]
    msgspec.convert([stdin, env], tuple[str | None, dict[str, str] | None])  # refuses other types

    def run(context: Context) -> ShellResult:
        timeout = seconds(options["timeout"]) if "timeout" in options else None
        variables = {
            "LOOPCTL_IDEMPOTENCY_KEY": _current_step(context).idempotency_key,
            **(env or {}),
        }
        out, err = Capture(MAX_OUTPUT_BYTES), Capture(64 << 10)
        output = context.shell(
            argv, stdin=stdin, env=variables, split=True, captures=(out, err), timeout=timeout
        )
        stdout, stderr = out.text, err.text
        if output.timed_out:
            raise Failure(f"timed out after {format_duration(timeout or 0)}")
        if output.exit_code:
            said = one_line(mask(stderr.strip() or stdout.strip())[-300:], 300)
            raise Failure(f"exited with code {output.exit_code}" + (f": {said}" if said else ""))
        if not out.is_whole:
            raise Failure(
                f"printed over {MAX_OUTPUT_BYTES >> 20} MB; send it to a file", final=True
            )
        return ShellResult(stdout, stderr)

    args = [text, stdin, env]
    branch.reset_if_stale(context, _may_repeat(options, "no"))
    result = _step_with_options(
        context, branch, run, ShellResult | None, "shell", one_line(text), args, options
    )
    return result or ShellResult()


def check(
    context: Context,
    branch: BranchState,
    command: Command,
    timeout: float,
    junit: str | None,
    expect_failures: bool,
) -> CheckVerdict:
    text = _as_text(command)

    def run(context: Context) -> CheckVerdict:
        with branch.under_approvals(context):
            settings = Check(
                run=text, timeout=timeout, junit=junit, expect_failures=expect_failures
            )
            return _run_check(context, branch, settings)

    branch.reset_if_stale(context, "yes")
    return step(context, run, CheckVerdict, kind="check", label=one_line(text), args=text)


def _run_check(context: Context, branch: BranchState, check: Check) -> CheckVerdict:
    from loopctl.check.confinement import SandboxInTheWay, rule_out_confinement
    from loopctl.check.run import run_check

    context.snapshot("run")
    with branch.confinement.around_check(context) as confined:
        result = run_check(context, check, confined=confined)
        if confined:
            try:
                result = rule_out_confinement(context, check, result, {}, is_users_code=False)
            except SandboxInTheWay as halt:
                if not context.state.usage.tokens:
                    raise
                context.notice(halt.message)  # a stop would now waste what has been paid for
    # Steps of other branches may have written meanwhile, and that is not the check's doing.
    others = [s for s in list(context.state.open.values()) if s.key != context.key]
    is_alone = all(other.kind not in ("python", "shell", "agent") for other in others)
    context.snapshot("check" if is_alone else "run")
    if result.missing:
        raise result.unrunnable(context.key)
    digest = "\n".join(filter(None, [result.objection, result.reading.digest]))
    return CheckVerdict(result.passed, result.exit_code, result.reading.score, digest)


def _step_with_options(
    context: Context,
    branch: BranchState,
    work: Callable[[Context], object],
    returns: Any,
    kind: str,
    label: str,
    args: object,
    options: Options,
) -> Any:
    if options:
        _check_step_options(context, options)
    evidence = Check(run=_as_text(options["check"])) if "check" in options else None
    idempotent = options.get("idempotent", False)

    def work_and_prove(context: Context) -> object:
        result = work(context)
        if evidence and not (verdict := _run_check(context, branch, evidence)):
            raise Failure(f"its check failed: {one_line(verdict.digest or evidence.run, 300)}")
        return result

    def covered(context: Context) -> object:
        with branch.under_approvals(context):
            return work_and_prove(context)

    record = context.state.open.get(context.key)
    if evidence and record and record.status != "waiting" and not idempotent:
        context.check()
        if _run_check(context, branch, evidence):
            context.notice(f"{context.key} was cut off, but its check shows that it is done.")
            context.run.journal.commit(e.StepDone(context.key))
    result = step(
        context,
        covered if branch.approvals else work_and_prove,
        returns,
        kind=kind,
        label=label,
        args=fingerprint(args),
        idempotent=idempotent,
        retries=options.get("retries", 0),
        backoff=_backoff(options),
    )
    branch.note_result(context)
    if undo := options.get("undo"):
        context.run.undos[context.key] = partial(_run_undo, undo, result, options)
    return result


def _check_step_options(context: Context, options: Options) -> None:
    check_options(options, Options.__annotations__)
    if "timeout" in options:
        seconds(options["timeout"])
    if isinstance(options.get("check"), bool):  # as in subprocess.run
        raise TypeError("check= takes a command. To go on after a non-zero exit, use g.check")
    if (undo := options.get("undo")) is not None:
        _check_undo(context, undo)


def _backoff(options: Options) -> float:
    return seconds(options["backoff"]) if "backoff" in options else FIRST_BACKOFF_SECONDS


def _check_undo(context: Context, undo: object) -> None:
    if not callable(undo):
        raise TypeError(f"undo is a function of the step's result, not {type(undo).__name__}")
    for key in parents(context.key):
        # A finished step is not entered again, so a resumed run would never learn of this undo.
        if (outer := context.state.open.get(key)) and outer.kind in ("python", "undo"):
            raise TypeError(f"a step inside {key} cannot have an undo: give that step one")


def _run_undo(
    undo: Callable[[Any], object], result: Any, options: Options, context: Context
) -> None:
    def run(context: Context) -> None:
        _call(context, partial(undo, result), options)

    idempotent, retries = options.get("idempotent", False), options.get("retries", 0)
    backoff = _backoff(options)
    step(context, run, None, kind="undo", idempotent=idempotent, retries=retries, backoff=backoff)


def _call(context: Context, function: "partial[object]", options: Options) -> object:
    """Run the user's function as one attempt."""

    def call(context: Context) -> object:
        token = calling_step.set(context)
        try:
            return require_synchronous(function())
        except (StepFailed, Halt, Interrupted):
            raise
        except BaseException as error:
            raise Failure(explain(error, function.func)) from None
        finally:
            calling_step.reset(token)
            if halt := context.branch.halt:  # whatever the function made of it
                raise halt

    if "timeout" not in options:
        return call(context)
    timeout = seconds(options["timeout"])
    timed = context.within(timeout)
    with timed.scope:
        return timed.interruptibly(partial(call, timed))
    # Python cannot stop a thread, so another attempt could overlap this one.
    raise Failure(f"timed out after {format_duration(timeout)}", not options.get("idempotent"))


def compensate(context: Context) -> None:
    """Take finished steps back, last first. One that fails does not hold up the others."""
    undos, failures = context.run.undos, []
    tried: set[str] = set()
    while keys := undos.copy().keys() - tried:  # a step that outlived a cancel may still finish
        tried |= keys
        steps = [context.state.steps[key] for key in keys]
        for record in sorted(steps, key=lambda record: record.finished, reverse=True):
            if record.status == "done" and not (record.inherited or record.skipped):
                try:
                    undos[record.key](context.at(f"{record.key}/undo"))
                    context.run.journal.buffer(e.StepCompensated(record.key))
                except StepFailed as failure:
                    failures.append(failure)
    if failures:
        raise Halt("failed", message=" ".join(f"Not undone: {failure}." for failure in failures))


def _as_text(command: Command) -> str:
    text = command if isinstance(command, str) else shlex.join(map(str, command))
    if not text.strip() or "\0" in text:
        raise ValueError("a command cannot be empty or hold a NUL character")
    return text
