"""The steps that act: Python, commands and checks, and taking them back."""

import shlex
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from functools import partial
from os import PathLike
from typing import Any, NamedTuple, TypedDict

import msgspec

from loopctl import events as e
from loopctl.engine.context import Context
from loopctl.engine.steps import Failure, step
from loopctl.errors import Halt, StepFailed
from loopctl.graphs.values import Duration, explain, fingerprint, seconds, to_json
from loopctl.shell.process import excerpt
from loopctl.spec.model import Check
from loopctl.spec.units import format_duration
from loopctl.text import one_line

LARGEST_OUTPUT = 16 << 20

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


class CheckResult(msgspec.Struct):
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


_running: ContextVar[Context] = ContextVar("running")


def current_step() -> CurrentStep:
    """The step that is calling. Its idempotency key is the same on every attempt."""
    context = _running.get(None)
    if context is None:
        raise RuntimeError("current_step() works only inside a function that g.step runs")
    return _identity(context)


def _identity(context: Context) -> CurrentStep:
    record = context.state.steps[context.key]
    # Once its effect was taken back, a service must not mistake the new one for a repeat.
    key = e.digest([context.run.id, context.key, record.undone])
    return CurrentStep(context.key, record.attempts, key)


def python(
    context: Context, fn: Callable[..., object], args: Sequence[object], options: Options
) -> Any:
    if not callable(fn):
        raise TypeError(f"g.step takes a function and its arguments, not {type(fn).__name__}")
    label = getattr(fn, "__name__", "")
    return _act(context, lambda c: _call(c, fn, args, options), Any, "python", label, args, options)


def shell(
    context: Context,
    command: Command,
    stdin: str | None,
    env: dict[str, str] | None,
    options: Options,
) -> ShellResult:
    text = _as_text(command)

    def run(context: Context) -> ShellResult:
        timeout = seconds(options["timeout"]) if "timeout" in options else None
        variables = {"LOOPCTL_IDEMPOTENCY_KEY": _identity(context).idempotency_key, **(env or {})}
        output = context.shell(text, stdin=stdin, env=variables, split=True, timeout=timeout)
        assert output.err
        stdout, whole = excerpt(output.out, LARGEST_OUTPUT)
        stderr, _ = excerpt(output.err, 64 << 10)
        if output.timed_out:
            raise Failure(f"timed out after {format_duration(timeout or 0)}")
        if output.exit_code:
            said = one_line((stderr.strip() or stdout.strip())[-300:], 300)
            raise Failure(f"exited with code {output.exit_code}" + (f": {said}" if said else ""))
        if not whole:
            raise Failure(f"printed over {LARGEST_OUTPUT >> 20} MB; send it to a file", final=True)
        return ShellResult(stdout, stderr)

    args = [text, stdin, env]
    result = _act(context, run, ShellResult | None, "shell", one_line(text), args, options)
    return result or ShellResult()


def check(context: Context, command: Command, timeout: float, junit: str | None) -> CheckResult:
    text = _as_text(command)

    def run(context: Context) -> CheckResult:
        return _run_check(context, Check.model_construct(run=text, timeout=timeout, junit=junit))

    return step(context, run, CheckResult, kind="check", label=one_line(text), args=text)


def _run_check(context: Context, check: Check) -> CheckResult:
    from loopctl.check.run import run_check

    context.snapshot("run")
    result = run_check(context, check, confined=context.site.confines_checks)
    others = [s for s in list(context.state.open.values()) if s.key != context.key]
    is_alone = all(other.kind not in ("python", "shell", "agent") for other in others)
    context.snapshot("check" if is_alone else "run")
    if result.missing:
        raise result.unrunnable(context.key)
    digest = "\n".join(filter(None, [result.objection, result.reading.digest]))
    return CheckResult(result.passed, result.exit_code, result.reading.score, digest)


def _act(
    context: Context,
    work: Callable[[Context], object],
    returns: Any,
    kind: str,
    label: str,
    args: object,
    options: Options,
) -> Any:
    if unknown := options.keys() - Options.__annotations__.keys():
        raise TypeError(f"no option {min(unknown)}; there are {', '.join(Options.__annotations__)}")
    evidence = Check.model_construct(run=_as_text(options["check"])) if "check" in options else None
    idempotent = options.get("idempotent", False)

    def work_and_prove(context: Context) -> object:
        result = work(context)
        if evidence and not (verdict := _run_check(context, evidence)):
            raise Failure(f"its check failed: {one_line(verdict.digest or evidence.run, 300)}")
        return result

    record = context.state.steps.get(context.key)
    if evidence and record and record.status in ("running", "needs_review") and not idempotent:
        context.check()
        if _run_check(context, evidence):  # it had its effect before the crash
            context.run.journal.write(e.StepDone(context.key))
    result = step(
        context,
        work_and_prove,
        returns,
        kind=kind,
        label=label,
        args=fingerprint(args),
        idempotent=idempotent,
        retries=options.get("retries", 0),
        backoff=seconds(options.get("backoff", 0.5)),
    )
    if undo := options.get("undo"):
        context.run.undos[context.key] = partial(_take_back, undo, result, options)
    return result


def _take_back(
    undo: Callable[[Any], object], result: Any, options: Options, context: Context
) -> None:
    def call() -> None:
        undo(result)

    step(
        context,
        lambda context: _call(context, call, (), options),
        None,
        kind="undo",
        idempotent=options.get("idempotent", False),
        retries=options.get("retries", 0),
    )


def _call(
    context: Context, fn: Callable[..., object], args: Sequence[object], options: Options
) -> Any:
    def call() -> Any:
        token = _running.set(context)
        try:
            return to_json(fn(*args))
        except StepFailed:
            raise
        except (Exception, SystemExit) as error:
            raise Failure(explain(error)) from None
        finally:
            _running.reset(token)

    if "timeout" not in options:
        return call()
    timeout = seconds(options["timeout"])
    timed = context.within(timeout)
    with timed.scope:
        return timed.interruptibly(call)
    # Python cannot stop a thread, so another attempt could overlap this one.
    raise Failure(f"timed out after {format_duration(timeout)}", not options.get("idempotent"))


def compensate(context: Context) -> None:
    """Take finished steps back, last first. One that fails does not hold up the others."""
    steps = [context.state.steps[key] for key in list(context.run.undos)]
    failures = []
    for record in sorted(steps, key=lambda record: record.finished, reverse=True):
        if record.status == "done" and not (record.inherited or record.skipped):
            try:
                context.run.undos[record.key](context.at(f"{record.key}/undo"))
                context.run.journal.write(e.StepCompensated(record.key))
            except StepFailed as failure:
                failures.append(failure)
    if failures:
        raise Halt("failed", message=" ".join(f"Not undone: {failure}." for failure in failures))


def _as_text(command: Command) -> str:
    return command if isinstance(command, str) else shlex.join(map(str, command))
