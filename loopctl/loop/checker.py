"""Running a loop's checks in its directory, and keeping locked files as they were."""

from collections.abc import Collection
from dataclasses import replace
from functools import partial
from pathlib import Path

from loopctl import events as e
from loopctl import toolchains
from loopctl.check.files import CheckFiles
from loopctl.check.products import outdate_products
from loopctl.check.rebuilding import (
    build_settings,
    missing_build,
    outdate_build_rules,
    outdate_programs,
    touch,
    touch_misdated,
)
from loopctl.check.run import Waived
from loopctl.engine.context import Context
from loopctl.engine.steps import step
from loopctl.errors import NeedsNewRun
from loopctl.loop import start
from loopctl.loop.checks import CheckRun, run_checks
from loopctl.loop.expected import ExpectedTests
from loopctl.loop.facts import new_folders_of
from loopctl.loop.inherited import inherit
from loopctl.loop.originals import Files, Originals, restoring
from loopctl.loop.start import StartState
from loopctl.text import summarize_names
from loopctl.workspace.copying import redirect
from loopctl.workspace.git import printable_paths, summarize_paths
from loopctl.workspace.paths import CLOCK_LAG_SECONDS
from loopctl.workspace.restoring import bytecode


class Checker:
    """Runs one loop's checks. Racers share it, each with its own copy of the directory."""

    def __init__(self, context: Context) -> None:
        """Record how things stand, and run the baseline."""
        self._context = context
        self._setting = start.protect_settings(context.plan.spec, context.workspace)
        self.originals: Originals | None = None
        self.start: StartState = step(context.at("origin"), self._record, StartState, kind="start")
        self.originals = self.originals or self._originals_of(self.start)
        self._python_folders = bytecode.folders_of(self.originals.paths() if self.originals else ())
        self.baseline: CheckRun = step(
            context.at("baseline"), self._run_baseline, CheckRun, kind="check"
        )
        if self.originals:
            self.originals.baseline = self.baseline
        self.expected = ExpectedTests(self.baseline.results)
        self.since = self.start.since or self.baseline.ended
        self.ignored_by_agents: set[str] = set()  # as the rules have found so far

    def for_agents(self, context: Context) -> Context:
        """The context in which agents work, with locked files locked and hidden checks hidden."""
        workspace = context.workspace
        if hidden := start.named_outside(context, True):
            hidden -= start.named_outside(context, False)
        spec_file = context.state.definition.path  # it has the hidden check's command
        is_secret = context.plan.spec.has_hidden_check
        if spec_file and is_secret and not Path(spec_file).is_relative_to(workspace.directory):
            hidden.add(Path(spec_file))
        is_locked = self.originals.files.is_locked if self.originals else workspace.is_locked
        if hidden:
            workspace = replace(workspace, hidden=(*workspace.hidden, *sorted(hidden)))
        return replace(context, workspace=replace(workspace, is_locked=is_locked))

    def verify(self, context: Context, reply: str, previous: CheckRun) -> CheckRun:
        """Run the checks on the files as the agents left them, as the step `verify`."""
        work = partial(self._verify, reply=reply, previous=previous, occasion=context.key)
        checked: CheckRun = step(context.at("verify"), work, CheckRun, kind="check")
        self._python_folders = self._python_folders | bytecode.folders_of(checked.changed)
        self.ignored_by_agents.update(checked.new_folders)
        if checked.expected and self._is_in_loop_directory(context):
            self.expected = checked.expected
        return checked

    def check_with(
        self,
        context: Context,
        reply: str,
        files: Files,
        expected: ExpectedTests,
        waived: Waived = None,
        build: str = "",
    ) -> CheckRun:
        """Run the checks while some paths hold other contents, as the step `context.key`."""
        run = partial(self._run, reply=reply, files=files, waived=waived, build=build)
        return step(context, lambda here: run(here).compared_with(expected), CheckRun, kind="check")

    @property
    def files(self) -> CheckFiles:
        """Which files define the check. A loop with no directory has none."""
        if self.originals:
            return self.originals.files
        return self._setting.check_files(Path(), (), lambda _: None)

    def put_back(self, context: Context, files: Files, occasion: str) -> str | None:
        """Revert these files, record that in the journal, and return the new tree."""
        if files:
            context.run.journal.commit(e.Restored(occasion, printable_paths(files)))
            context.workspace.put_back(files, occasion)
            name_taken_back(context, files)
        return context.snapshot("run")

    def restore_locked(self, context: Context, tree: str | None, occasion: str) -> str | None:
        """Put back the locked files, and the check's files beyond the directory."""
        workspace = self._context.workspace
        outside = self.start.changed_outside(start.loop_dir_of(workspace))
        files = {str(path): start.as_blob(workspace, path, old) for path, old in outside.items()}
        if self.originals and tree:
            locked = filter(self.originals.files.is_locked, self.originals.changes(tree))
            files |= restoring(self.originals.edits(tree, locked), "all")
        return self.put_back(context, files, occasion) if files else tree

    def _record(self, context: Context) -> StartState:
        """The step that records the starting tree, and what earlier runs left unverified."""
        snapshots = context.workspace.snapshots
        # A run's own loop can reuse the snapshot just taken. A called loop needs a new one.
        latest = snapshots.tree if snapshots and not context.is_called else None
        tree = latest or context.snapshot("run")
        found = StartState(tree, len(context.snapshots), self._setting)
        if not (tree and snapshots):
            return found
        if context.plan.spec.protect:
            inherit(context, found)
        self.originals = originals = self._originals_of(found)
        assert originals
        found.outside = start.read_outside(context, originals.files)
        found.unrecorded = self._too_large(context)
        return found

    def _originals_of(self, began: StartState) -> Originals | None:
        context, workspace = self._context, self._context.workspace
        if not (began.tree and workspace.snapshots):
            return None
        return Originals(
            workspace.archive, workspace.directory, self._setting, began, context.snapshots
        )

    def _run_baseline(self, context: Context) -> CheckRun:
        if cause := _stray_package(context):
            advice = f"{cause} Install the packages with `setup`."
            raise NeedsNewRun("check_unrunnable", advice, context.key)
        snapshots = context.workspace.snapshots
        before = snapshots.tree if snapshots else None
        bytecode.drop_outdated(context.workspace.directory, self._python_folders)
        build = self._missing_build(context)
        if is_built := bool(build) and _build(context, build):
            context.notice_once(f"The check builds nothing, so `{build}` runs before it.")
        checked = run_checks(context, "", is_baseline=True, is_users_code=not self.start.inherited)
        checked.cannot_build = bool(build) and not is_built
        checked.before, checked.after = before, context.snapshot("check")
        if snapshots and context.workspace.delivers_branch:
            checked.unrecorded_folders = printable_paths(snapshots.unrecorded_folders())
        if self.originals:
            written = _changed_paths(context, before, checked.after)
            checked.rewritten = printable_paths(filter(self.originals.files.is_code, written))
            checked.build_settings = build_settings(context.workspace.directory, self.files)
        return checked

    def _verify(self, context: Context, reply: str, previous: CheckRun, occasion: str) -> CheckRun:
        tree = context.snapshot("run")
        changed = _changed_paths(context, previous.after, tree)
        may_be_locked = self.originals and any(map(self.originals.files.is_locked, changed))
        restored = self.restore_locked(context, tree if may_be_locked else None, occasion)
        if restored not in (None, tree):
            tree, changed = restored, _changed_paths(context, previous.after, restored)
        self._drop_bytecode(context, changed, previous.ended)
        if snapshots := context.workspace.snapshots:
            # In the user's directory, a date on other files may be the job. A branch keeps none.
            is_branch, written = context.workspace.delivers_branch, snapshots.written_since_check
            dated = (path for path in written if is_branch or toolchains.language_of(path))
            touch_misdated(snapshots.directory, dated, previous.ended)
            outdate_programs(snapshots.directory, self.files, previous.ended)
            outdate_products(snapshots.directory, snapshots.files, previous.ended)
            outdate_build_rules(snapshots.directory, self.files, previous.ended)
        new_folders = new_folders_of(context, self.baseline, previous.ended)
        remeasured = self._rerun_originals(context, reply, tree)
        expected = remeasured or self.expected
        checked = self._run(context, reply, {})
        if cause := _stray_package(context):
            checked.object_to(f"{cause} Install the packages here.")
        if (
            self._is_in_loop_directory(context)
            and (now := self._too_large(context)) != self.start.unrecorded
        ):
            names = sorted({name for name, _ in now.items() ^ self.start.unrecorded.items()})
            checked.object_to(
                f"Part of the check, changed, and too large to judge: {summarize_names(names)}."
            )
        if checked.after and self._needs_tests_behind_linter(expected, checked):
            again = self._run_on_originals(context, reply, checked.after, waived="linters")
            expected = remeasured = expected.with_tests_of(again.results)
            checked.after = again.after
        if checked.after and context.plan.spec.protect and expected.may_vary(checked.results):
            again = self._run_on_originals(context, reply, checked.after)
            expected = remeasured = expected.confirmed_by(again.results)
            checked.after = again.after
        checked.changed, checked.new_folders = printable_paths(changed), new_folders
        checked.expected = self._with_first_full_run(expected, checked) or remeasured
        return checked.compared_with(expected)

    def _needs_tests_behind_linter(self, expected: ExpectedTests, checked: CheckRun) -> bool:
        """Whether a pass changed the check's files, and a linter kept the baseline from testing."""
        originals, checks = self.originals, self._context.plan.spec.verify
        if not (originals and checked.passed and checked.after):
            return False
        pairs = zip(checks, expected.results, strict=True)
        return any(
            result.stopped_before_tests and originals.files.lints_and_tests(check.run)
            for check, result in pairs
        ) and any(edit.changes_the_check for edit in originals.edits(checked.after))

    def _run(
        self, context: Context, reply: str, files: Files, waived: Waived = None, build: str = ""
    ) -> CheckRun:
        """Run `build` and the checks, while the paths in `files` hold those contents."""
        context = self._for_checks(context)
        workspace, snapshots = context.workspace, context.workspace.snapshots
        before, altered = snapshots.tree if snapshots else None, list[str]()
        build = build or ("" if self.baseline.cannot_build else self._missing_build(context))
        if files:
            sources = self.files.sources_to_rebuild(files)
            with workspace.temporarily(files) as altered:
                touch(workspace.directory, sources)
                checked = run_checks(context, reply, waived=waived, swapped=files, build=build)
            touch(workspace.directory, sources)
            is_other_code = any(files.values()) or (snapshots and snapshots.files & files.keys())
            if build and is_other_code:  # or the user's next check would run what was swapped in
                _build(context, build)
        else:
            checked = run_checks(context, reply, waived=waived, build=build)
        if snapshots:  # what the check generates was found at the baseline
            snapshots.skip_one_search()
        checked.before, checked.after = before, context.snapshot("check")
        # An output that was taken away and has been built again stays, like any other ignored one.
        absent = (path for path in altered if not files.get(path))
        rebuilt = snapshots.only_named(absent) if snapshots else set()
        self._undo_rewrites(context, checked, [path for path in altered if path not in rebuilt])
        return checked

    def _missing_build(self, context: Context) -> str:
        """Without a build, a check of compiled tests would not run the files that are judged."""
        is_judged = self.originals and context.plan.spec.protect
        return missing_build(context.workspace.directory, self.files) if is_judged else ""

    def _undo_rewrites(self, context: Context, checked: CheckRun, altered: list[str]) -> None:
        """Put back the check's files that changed while it ran, and object if they are code.

        The code under test can write to them. A report that the baseline also wrote may stay.
        """
        originals, before, after = self.originals, checked.before, checked.after
        if not (originals and before and after):
            return
        files = originals.files
        written = [
            path
            for path in _changed_paths(context, before, after)
            if files.covers(path) or path in altered
        ]
        if not (written or altered):
            return
        changes, agents = (
            context.workspace.archive.changes(before, after),
            originals.changes(before),
        )
        back = {
            path: changes[path].before
            for path in written
            if path in altered
            or (
                path not in agents
                and not originals.is_report(path)
                and (changes[path].before or files.is_locked(path))
            )
        }
        checked.rewritten = printable_paths(filter(files.is_code, {*back, *altered}))
        checked.rewritten_data = printable_paths(x for x in back if not files.is_code(x))
        if back and (snapshots := context.workspace.snapshots):
            snapshots.outputs.keep(back)
            context.workspace.put_back(back, context.key)
            name_taken_back(context, back)
            checked.after = context.snapshot("check")
        # A check that rewrote a file at the baseline, as a formatter does, may do so again.
        if names := [path for path in checked.rewritten if path not in self.baseline.rewritten]:
            checked.object_to(
                f"The code under test changed {summarize_names(names)} during the check."
            )

    def _rerun_originals(
        self, context: Context, reply: str, tree: str | None
    ) -> ExpectedTests | None:
        """Run the original tests on the original code again, if the baseline is out of date.

        It is once the user has edited the tests, or if an earlier run had changed them.
        """
        if (
            not (self.originals and tree)
            or (basis := self.originals.basis()) == self.expected.basis
        ):
            return None
        return ExpectedTests(self._run_on_originals(context, reply, tree).results, basis)

    def _run_on_originals(
        self, context: Context, reply: str, tree: str, waived: Waived = None
    ) -> CheckRun:
        assert self.originals
        files = {path: change.before for path, change in self.originals.changes(tree).items()}
        return self._run(context, reply, files, waived)

    def _with_first_full_run(
        self, expected: ExpectedTests, checked: CheckRun
    ) -> ExpectedTests | None:
        """The expected tests, filled in from this run if it is the first to load them all."""
        fuller = None if checked.passed else expected.completed_by(checked.results)
        if fuller and self.originals and checked.before:
            # The count might include tests of the agents' own, which they are free to delete.
            is_theirs = any(edit.changes_the_check for edit in self.originals.edits(checked.before))
            return None if is_theirs else fuller
        return fuller

    def _drop_bytecode(self, context: Context, changed: list[str], since: float) -> None:
        """Delete cached bytecode that Python might run in place of the source."""
        if self.originals:
            directory, folders = context.workspace.directory, bytecode.folders_of(changed)
            bytecode.drop_stale(directory, changed, context.workspace.links())
            bytecode.drop_newer(
                directory, self._python_folders | folders, since - CLOCK_LAG_SECONDS
            )

    def _too_large(self, context: Context) -> dict[str, tuple[int, int]]:
        """The check's files that no snapshot holds."""
        snapshots = context.workspace.snapshots
        if not (snapshots and self.originals):
            return {}
        paths = printable_paths(filter(self.originals.files.covers, snapshots.left_out))
        return {path: start.size_and_time(snapshots.directory / path) for path in paths}

    def _is_in_loop_directory(self, context: Context) -> bool:
        """False in a racer's copy."""
        return context.workspace.directory == self._context.workspace.directory

    def _for_checks(self, context: Context) -> Context:
        """The context with the hidden checks' files readable again."""
        own = self._context.workspace
        if context.workspace.hidden == own.hidden:
            return context
        workspace = (
            own
            if self._is_in_loop_directory(context)
            else replace(context.workspace, hidden=own.hidden)
        )
        return replace(context, workspace=workspace)


def name_taken_back(context: Context, paths: Collection[str]) -> None:
    """Say where the versions that were just replaced are, since the user may have saved them."""
    if paths and context.workspace.inventory:
        folder = context.workspace.aside.folder(context.key).parent
        context.notice_once(
            f"Taken back: {summarize_paths(paths)}. If you saved any of that while an agent or "
            f"a check was at work, your version is in {folder}."
        )


def _build(context: Context, command: str) -> bool:
    """Run a build as the checks are run, and tell whether it succeeded."""
    timeout = max(check.timeout for check in context.plan.spec.verify)
    output = context.shell(command, confined=context.plan.confines_checks, timeout=timeout)
    return output.exit_code == 0


def _changed_paths(context: Context, before: str | None, after: str | None) -> list[str]:
    """The paths that differ between two trees."""
    snapshots = context.workspace.snapshots
    return snapshots.paths(before, after) if snapshots and before and after else []


def _stray_package(context: Context) -> str:
    """A sentence if Node would load a package from the original directory instead of this copy."""
    cause = redirect.stray_package(context.workspace.directory, context.workspace.variables)
    return f"The check would test the original, not this copy: {cause}." if cause else ""
