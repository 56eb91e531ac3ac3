"""The `diff` command."""

import sys
from pathlib import Path
from typing import Annotated

from typer import Option

from loopctl.cli.common import Directory, Json, RoundNumber, Run, print_json
from loopctl.errors import UsageError
from loopctl.process.secrets import mask_bytes
from loopctl.run.find import find
from loopctl.run.history import undo
from loopctl.run.history.task_changes import changes_of_task
from loopctl.store import open_store
from loopctl.text import summarize_names
from loopctl.views import terminal, words
from loopctl.workspace.archive import Archive
from loopctl.workspace.git import printable_paths

MAX_NAMES = 20
# A malformed hunk. A pipeline ignores our exit code, so the patch's reader must fail by itself.
NOT_FOR_APPLYING = b"""--- masked
+++ masked
@@ -1 +1 @@
Secrets are masked in this patch, so it cannot be applied.
"""


def diff(
    run: Run = None,
    round: RoundNumber = None,
    task: Annotated[
        int | None, Option(metavar="N", help="Only this task, even if it was taken out.")
    ] = None,
    stat: Annotated[bool, Option("--stat", help="Only the files and their sizes.")] = False,
    unmasked: Annotated[
        bool, Option("--unmasked", help="With its secrets, so that it can be applied.")
    ] = False,
    directory: Directory = Path(),
    json: Json = False,
) -> None:
    """Show what a run changed, as a patch that `git apply` takes."""
    if task is not None and round is not None:
        raise UsageError("Choose one of --task and --round.")
    if unmasked and json:
        raise UsageError("Choose one of --unmasked and --json, which is always masked.")
    store = open_store()
    state = find(store, run, directory)
    archive = Archive(store.home)
    found = (
        undo.diff(store, state, archive, round)
        if task is None
        else undo.Diff(changes_of_task(store, state, archive, task), [], {}, [])
    )
    exact = archive.patch(found.changes, *["--stat"] * stat)
    patch = exact if unmasked else mask_bytes(exact)
    # The files of a run on another machine may have come here with masks in them.
    may_show_masks = b"[secret " in exact or b"\nGIT binary patch\n" in exact
    stand_ins = set(store.fetch_snapshots(state.run).values()) if may_show_masks else set()
    has_stand_ins = any(x and x.id in stand_ins for pair in found.changes.values() for x in pair)
    if not stat and (has_stand_ins or patch != exact):
        patch = NOT_FOR_APPLYING + patch
        advice = (
            "Only the machine that made it has them."
            if has_stand_ins
            else "To apply it, add --unmasked."
        )
        terminal.say(f"This patch holds secrets, which are masked. {advice}", err=True)
    if json:
        print_json(
            {
                "run": state.run,
                "files": printable_paths(found.changes),
                "patch": patch.decode(errors="replace"),
                "other_files": found.other_files,
                "left_alone": list(found.left_alone),
                "git": found.git,
            }
        )
        return
    if sys.stdout.isatty() and patch:
        terminal.patch(patch.removeprefix(NOT_FOR_APPLYING).decode(errors="replace"))
    else:
        sys.stdout.buffer.write(patch)
        sys.stdout.flush()
    for heading, names in (
        ("Not in the patch, but `undo` also reverts", found.other_files),
        ("`undo` brings back in git", found.git),
        ("`undo` leaves alone", words.with_reasons(found.left_alone)),
    ):
        if names:
            terminal.say(f"{heading}: {summarize_names(names, MAX_NAMES)}.", err=True)
    if not any(found):
        terminal.say("No file was changed.", err=True)
