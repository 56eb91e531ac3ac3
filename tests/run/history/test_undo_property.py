"""Random edits by an agent, a check and the user, with crashes and a full disk: nothing is lost.

The cases are seeded. LOOPCTL_TEST_SEEDS sets how many are tried.
"""

import errno
import hashlib
import os
import random
import shutil
from contextlib import suppress
from pathlib import Path

import pytest

from loopctl import events as e
from loopctl.engine.context import Context, Run
from loopctl.engine.journal import Journal
from loopctl.engine.state import State
from loopctl.errors import UsageError
from loopctl.run import drive, plan, recording, workspaces
from loopctl.run.history import undo
from loopctl.store.sqlite import SqliteStore
from tests.support.files import everything

SEEDS = int(os.environ.get("LOOPCTL_TEST_SEEDS", "30"))
NAMES = ["a", "b c", "é\n", "x.ignored"]
KINDS = ["write"] * 4 + ["delete", "move", "move", "link", "chmod", "folder"]


class Editor:
    """Makes random edits. Every content is unique, so it is known who wrote it."""

    def __init__(self, directory, seed):
        self.directory = directory
        self.random = random.Random(seed)
        self.users = set()  # the hashes of what the user wrote

    def edit(self, by, most=4):
        for _ in range(self.random.randint(1, most)):
            kind, existing = self.random.choice(KINDS), sorted(everything(self.directory))
            existing.remove(".gitignore")
            old = self.directory / self.random.choice(existing) if existing else None
            if kind in ("delete", "move", "chmod") and old:
                self.change(kind, old)
            elif kind == "folder":
                self.clear(self.new_path()).mkdir()
            elif kind == "link":
                target = self.random.choice(["a", self.directory.parent / "outside"])
                self.clear(self.new_path()).symlink_to(target)
            else:
                self.write(by, old if old and self.random.random() < 0.5 else self.new_path())

    def new_path(self):
        return self.directory.joinpath(*self.random.choices(NAMES, k=self.random.randint(1, 3)))

    def clear(self, path):
        for part in [*reversed(path.relative_to(self.directory).parents[:-1]), path]:
            if (self.directory / part).is_symlink() or (self.directory / part).is_file():
                (self.directory / part).unlink()
        shutil.rmtree(path, ignore_errors=True)
        path.parent.mkdir(parents=True, exist_ok=True)
        return path

    def write(self, by, path):
        content = self.random.randbytes(self.random.randint(8, 4000))
        if os.path.realpath(path) != str(path) or not path.is_file():
            self.clear(path)
        path.write_bytes(content)
        if by == "user":
            self.users.add(hashlib.sha1(content).hexdigest())

    def change(self, kind, path):
        if kind == "delete":
            self.clear(path)
        elif kind == "chmod" and not path.is_symlink():
            path.chmod(self.random.choice([0o700, 0o755, 0o750] + [0o600, 0o644] * path.is_file()))
        elif kind == "move":
            moving = path.rename(self.directory.parent / "moving")
            moving.rename(self.clear(self.new_path()))


def contents(listing):
    return {content for _, content in listing.values()}


def drive_edits(store, editor, authors, crashes):
    """Record edits as a driver does."""
    flags = e.Flags({"goal": "Edit.", "verify": "true"}, agent_command="true")
    state = drive.enqueue(
        store, "run", [plan.plan(store, plan.Request(None, editor.directory, flags=flags))]
    )
    with (
        store.hold("run"),
        workspaces.occupy(store, state, state.plan, editor.directory) as workspace,
    ):
        run = Run(store, Journal(store, state), 1)
        context = Context(run, state.plan, workspace, run.scope)
        run.journal.commit(e.RunStarted("here", 1, str(editor.directory)))
        recording.begin(context, "user")
        for by in authors:
            editor.edit(by)
            context.snapshot(by, round=1)
        if crashes:
            run.journal.commit()
            editor.edit("run")
        else:
            recording.end(context)
            recording.close(context)
            run.journal.close(e.RunStopped("verified"))


def undo_on_a_full_disk(store, monkeypatch, writes_left):
    replace = Path.replace

    def failing(draft, target):
        nonlocal writes_left
        writes_left -= draft.name.startswith(".loopctl-")
        if writes_left < 0:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        return replace(draft, target)

    with monkeypatch.context() as patch, suppress(UsageError):
        patch.setattr(Path, "replace", failing)
        undo.undo(store, State.load(store, "run"))


def redo_all(store):
    while (state := State.load(store, "run")).undone:
        assert not undo.redo(store, state).left_alone


@pytest.mark.parametrize("seed", range(SEEDS))
def test_no_byte_of_the_users_is_lost(project, monkeypatch, seed):
    monkeypatch.setattr(os, "environ", project.env)
    project.write({".gitignore": "*.ignored\n", "../outside/a": "mine"})
    store, editor = SqliteStore(project.state), Editor(project.dir, seed)
    chance = editor.random
    is_shared, crashes = seed % 2, chance.random() < 0.3
    editor.edit("user", most=12)
    start, outside = everything(project.dir), everything(project.root / "outside")
    authors = chance.choices(["run", "run", "check", *["user"] * is_shared], k=chance.randint(1, 4))
    drive_edits(store, editor, authors, crashes)
    if is_shared:
        editor.edit("user")
    end = everything(project.dir)

    rehearsal = undo.undo(store, State.load(store, "run"), dry_run=True)
    if chance.random() < 0.3:
        undo_on_a_full_disk(store, monkeypatch, chance.randint(0, 2))
        assert not list(project.dir.rglob(".loopctl-*"))
        undo.undo(store, State.load(store, "run"))
    else:
        assert undo.undo(store, State.load(store, "run")) == rehearsal
    undone = everything(project.dir)
    assert contents(end) & editor.users <= contents(undone)
    if set(authors) == {"run"} and not (is_shared or crashes):
        assert not rehearsal.left_alone
        assert start.items() <= undone.items()
        assert all(".ignored" in path for path in undone.keys() - start if path.count("/") == 2)

    forced = undo.undo(store, State.load(store, "run"), force=True)
    if not (is_shared or forced.left_alone):
        assert start.items() <= everything(project.dir).items()
    redo_all(store)
    assert everything(project.dir) == end
    assert everything(project.root / "outside") == outside
