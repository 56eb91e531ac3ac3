"""Recording what a loop leaves unverified, so that no later one takes it for the originals."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

from loopctl.engine.context import Context
from loopctl.engine.steps import step
from loopctl.errors import StepFailed
from loopctl.loop import machine
from loopctl.loop.best import go_back_to, without_unapproved
from loopctl.loop.checker import Checker
from loopctl.loop.facts import written_though_ignored
from loopctl.loop.history import GaveUp
from loopctl.loop.inherited import mark_run, unverified_event
from loopctl.loop.local_state import changed_build_settings, steering_files
from loopctl.loop.references import code_outside
from loopctl.loop.silencing import may_hide_a_finding
from loopctl.text import summarize_names
from loopctl.workspace.git import printable_paths


@contextmanager
def recording_unverified(
    context: Context, checker: Checker, before_stop: Callable[[], None]
) -> Iterator[None]:
    """If the loop fails or the run stops inside this block, record the unverified changes."""
    # The driver calls this after the agents have stopped. Steps get too little time as they unwind.
    on_stop = context.run.on_stop
    on_stop[context.key] = partial(_record_unverified, context, checker, before_stop, False)
    try:
        yield
    except StepFailed as failure:
        leave = on_stop[context.key] = partial(
            _record_unverified, context, checker, before_stop, isinstance(failure, GaveUp)
        )
        if context.is_called:  # the graph may catch this, and go on to another loop
            step(context.at("unverified"), lambda _: leave(False), None, kind="note")
            del on_stop[context.key]
        raise
    del on_stop[context.key]


def _record_unverified(
    context: Context,
    checker: Checker,
    before_stop: Callable[[], None],
    is_judged: bool,
    is_cancelled: bool,
) -> None:
    """Put locked files back, and record the changes that the next run must still judge.

    With `is_judged`, no objection stands against the round in the directory, so only the changes
    that a pass would put in question are recorded.
    """
    before_stop()
    originals, state = checker.originals, context.state
    spec = context.plan.spec
    if not (originals and (spec.protect or spec.tasks) and (tree := context.snapshot())):
        return
    here = (
        context.at(f"round/{state.round}")
        if state.round and not context.is_called
        else context.at("stopped")
    )
    tree = checker.restore_locked(here, tree, here.key) or tree
    edits = originals.edits(tree)
    if is_cancelled and (kept := without_unapproved(edits)) != edits:
        tree = go_back_to(here, checker, kept) or tree
        left = originals.edits(tree)
        if names := [edit.path for edit in edits if edit not in left]:
            where = f"The changed ones are in {context.workspace.aside.folder(here.key)}."
            listed = summarize_names(printable_paths(names))
            here.notice(f"The check's files were put back: {listed}. {where}")
        edits = left
    steering = steering_files(context, checker, written_though_ignored(context), edits)
    reaches_out = bool(code_outside(context, edits, checker.since))
    if is_judged and not reaches_out:
        may_hide = partial(may_hide_a_finding, edits=edits)
        is_open = spec.protect and not checker.expected.passed
        edits = [edit for edit in edits if edit.changes_the_check or (is_open and may_hide(edit))]
    directory = context.workspace.directory
    searches = (machine.edited_dependencies, machine.changed_tools)
    is_edited = any(search(context, checker.files, checker.since) for search in searches)
    since = checker.since if is_edited or reaches_out else 0.0
    event = unverified_event(context.key, directory, checker.start, edits, since)
    event.build_settings = {
        x: old for x, (old, _) in changed_build_settings(context, checker).items()
    }
    event.ignored = steering
    is_local = event.build_settings or event.ignored
    if event.changes or event.since or is_local or context.key in state.unverified:
        mark_run(context.run.store, state)
        context.keep(*(edit.before for edit in edits))
        context.run.journal.buffer(event)
