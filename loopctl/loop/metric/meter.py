"""Running a metric's command on one version of the files or another."""

import re
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from functools import partial

from loopctl.check.script import check_argv
from loopctl.engine.context import Context
from loopctl.loop.checker import Checker
from loopctl.loop.checks import run_checks
from loopctl.loop.metric.decide import Estimate, Measure
from loopctl.loop.originals import Edit, Files, restoring
from loopctl.process.command import Capture
from loopctl.process.secrets import mask, masked_line
from loopctl.spec.quantity import Quantity, Unreadable, read_quantity
from loopctl.spec.units import format_duration
from loopctl.text import clip, summarize_names
from loopctl.toolchains import is_folder_hook
from loopctl.workspace.archive import Blob
from loopctl.workspace.git import printable_paths

MAX_OUTPUT_BYTES = 1 << 20  # read of each stream, from its two ends
MAX_DEVIATIONS = 6  # a version this far from its known value may not have been built
PATTERN_ADVICE = (
    "Make it end with one number, or set `pattern` to a regex whose group is the value."
)
_EXCLUSION = (
    rb"(?i)pragma[:\s]*no\s*(?:cover|branch|mutate)|(?:istanbul|c8|v8|node:coverage) "
    rb"(?:ignore|disable)"
    rb"|[LG]COVR?_EXCL|:nocov:|codeCoverageIgnore|coverage\(off\)|tarpaulin_include|Stryker disable"
)


class NotMeasured(Exception):
    """The metric gave no value. The text says why, in whole sentences."""


class Meter:
    """Measures versions of the files within one step.

    Values are in `unit`, or if that is not given, in the unit of the first measurement.
    """

    def __init__(self, context: Context, checker: Checker, unit: str | None = None) -> None:
        assert context.plan.spec.metric
        self._context, self._checker, self._metric = context, checker, context.plan.spec.metric
        self.unit = unit
        self.count = 0
        # The directory as `undoing_side_effects` found it, and then as it left it.
        self.tree: str | None = None
        self.rewritten: list[str] = []  # locked files that changed meanwhile
        self._swapped: set[str] = set()
        self._needs_build = False

    @contextmanager
    def undoing_side_effects(self) -> Iterator[None]:
        """Afterwards, undo what the command did to the check's files and to swapped ones."""
        context, files = self._context, self._checker.files
        before = self.tree = context.snapshot()
        failure = None
        try:  # not `finally`: a run that is stopping has no time for a snapshot
            yield
        except NotMeasured as error:
            failure = error
        if self._needs_build:  # or the other version's build might be what is left
            run_checks(context, "")
        self.tree = context.snapshot("check")
        assert before and self.tree
        back = {
            path: change.before
            for path, change in context.workspace.archive.changes(before, self.tree).items()
            if path in self._swapped or files.covers(path)
        }
        self.rewritten = printable_paths(x for x in back if back[x] and files.is_locked(x))
        if back:
            context.workspace.put_back(back, context.key)
            self.tree = context.snapshot("check")
        if failure:
            raise failure

    def refuse_rewrites(self, usual: list[str]) -> None:
        if names := [path for path in self.rewritten if path not in usual]:
            raise NotMeasured(f"The code changed {summarize_names(names)} while it was measured.")

    def version(self, files: Files) -> Measure:
        """A function that measures the directory while these paths hold these contents."""
        return partial(self._measure, files)

    def pair(self, new: Files, old: Files, known: Estimate) -> tuple[Measure, Measure]:
        """Two versions, of which `old` has a known value.

        Both get the same paths written afresh, so that no cache or build tool favours one.
        """
        directory = self._context.workspace.directory
        current = {path: Blob.of_file(directory / path) for path in {*new, *old}}
        new, old = {**current, **new}, {**current, **old}
        is_first = True

        def measure_old() -> float:
            nonlocal is_first
            value = self._measure(old)
            if is_first and abs(value - known.value) > MAX_DEVIATIONS * known.noise:
                # The machine has drifted, or else the command measures what the check builds.
                self._needs_build = True
                stale, value = value, self._measure(old)
                self._needs_build = abs(value - known.value) < abs(value - stale)
            is_first = False
            return value

        return self.version(new), measure_old

    def _measure(self, files: Files) -> float:
        context = self._context
        context.check()
        self.count += 1
        context.show_activity(f"measurement {self.count}")
        self._swapped.update(files)
        with context.workspace.temporarily(files) if files else nullcontext():
            if self._needs_build:
                run_checks(context, "")
            output = self._run()
        try:
            found = read_quantity(output, self._metric.pattern)
            self.unit = found.unit if self.unit is None else self.unit
            return found.in_unit(self.unit)
        except Unreadable as error:
            advice = "" if self._metric.pattern else f" {PATTERN_ADVICE}"
            raise NotMeasured(mask(f"{self._name} {error}.{advice}")) from None

    def _run(self) -> str:
        """What the command printed. A warning on stderr does not hide a number on stdout."""
        context, metric = self._context, self._metric
        out, err = Capture(MAX_OUTPUT_BYTES), Capture(MAX_OUTPUT_BYTES)
        ended = context.shell(
            check_argv(metric.run),
            confined=context.plan.confines_checks,
            split=True,
            captures=(out, err),
            timeout=metric.timeout,
        )
        if ended.timed_out:
            raise NotMeasured(f"{self._name} timed out after {format_duration(metric.timeout)}.")
        if ended.exit_code:
            said = clip(mask(err.text.strip() or out.text.strip()), 600)
            raise NotMeasured(f"{self._name} exited with {ended.exit_code}. {said}".strip())
        return f"{err.text}\n{out.text}"

    @property
    def _name(self) -> str:
        return f"`{masked_line(self._metric.run, 80)}`"

    def format(self, value: float) -> str:
        return str(Quantity(value, self.unit or ""))


def without_unearned(checker: Checker, tree: str | None) -> Files:
    """The files to write so that a measurement leaves out changes to the check's files and data.

    Added tests stay. So does any change to a test where the tests are what is measured.
    """
    assert checker.originals and tree
    measures_tests = checker.files.measures_tests

    def counts(edit: Edit) -> bool:
        is_added = edit.only_adds and not is_folder_hook(edit.path)
        return edit.role == "test" and (measures_tests or is_added)

    of_the_check = restoring(edit for edit in checker.originals.edits(tree) if not counts(edit))
    return {**of_the_check, **changed_inputs(checker, tree)}


def changed_inputs(checker: Checker, tree: str | None) -> Files:
    """The originals of the changed data that the command may read, by ways that cannot be seen."""
    assert checker.originals and tree
    changes = checker.originals.changes(tree).items()
    return {path: change.before for path, change in changes if checker.files.may_be_input(path)}


def refuse_exclusions(checker: Checker, tree: str | None) -> None:
    """Raise if the change excludes code from coverage, which would raise the number for nothing."""
    assert checker.originals and tree
    if not checker.files.measures_tests:
        return
    paths = [
        edit.path
        for edit in checker.originals.edits(tree)
        if edit.role == "product"
        and len(re.findall(_EXCLUSION, edit.new or b""))
        > len(re.findall(_EXCLUSION, edit.old or b""))
    ]
    if paths:
        names = summarize_names(printable_paths(paths))
        raise NotMeasured(f"Code in {names} was excluded from coverage. Test it instead.")
