"""What every store does, on SQLite and on PostgreSQL."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from loopctl.engine.journal import Journal
from loopctl.engine.state import State
from loopctl.errors import Halt, UsageError
from loopctl.events import Notice
from loopctl.store import Replaced, open_store
from tests.support.project import wait_for
from tests.support.rows import notes, summary, texts


def test_events_come_back_in_order_whatever_they_hold(store):
    odd = ["nul \0 byte", "50% ? %s '; DROP TABLE runs; --", "日本語 🙂", "x" * 3_000_000]
    assert store.append("a", notes(*odd[:2]), summary=summary("a", stuck="\na\0b\n")) == 0
    assert store.append("a", notes(*odd[2:])) == 2
    assert texts(store, "a") == odd
    assert texts(store, "a", after=1, upto=2) == odd[1:2]
    assert (store.length("a"), store.length("b"), store.runs(loop="\0")) == (4, 0, [])


def test_listings_filter_and_sort(store):
    rows = [
        summary("aa1", created=1.5, status="failed", stuck="\nround/1\n", tokens=2**40),
        summary("aa2", created=2.5, loop="other", usd=0.1, wake_at=1.8e9 + 0.25),
        summary("ab3", created=3.5, status="verified", schedule="nightly"),
    ]
    for row in rows:
        store.append(row.id, notes("x"), summary=row)
    assert store.runs() == rows[::-1]
    assert store.runs(prefix="aa", limit=1) == store.runs(loop="other") == [rows[1]]
    assert store.runs(statuses=["failed", "verified"], before=3) == [rows[0]]
    assert (store.runs(stuck_at="round/1"), store.runs(stuck_at="round")) == ([rows[0]], [])


def test_only_the_latest_owner_writes(store):
    store.append("a", notes("made"), summary=summary("a"))
    store.claim("a", "old")
    store.claim("a", "new")
    with pytest.raises(Replaced):
        store.append("a", notes("stale"), summary=summary("a", status="failed"), owner="old")
    with pytest.raises(Replaced):
        store.confirm("a", "old")
    store.append("a", notes("fresh"), owner="new")
    assert (texts(store, "a"), store.runs()[0].status) == (["made", "fresh"], "running")


def test_a_driver_takes_in_what_came_between_its_events_and_stops_once_replaced(store):
    store.append("a", notes("made"), summary=summary("a"))
    store.claim("a", "old")
    journal = Journal(store, State.load(store, "a"), "old")
    journal.commit(Notice("", "first"))
    open_store().append("a", notes("from outside"))
    journal.commit(Notice("", "second"))
    journal.commit(Notice("", "third"), sync=False)
    assert "from outside" in [notice.text for notice in journal.state.notices]
    store.claim("a", "new")
    with pytest.raises(Halt, match="another process took the run over"):
        journal.commit(Notice("", "stale"))
    assert texts(store, "a") == ["made", "first", "from outside", "second", "third"]


def test_a_nested_transaction_falls_with_the_outer_one(store):
    with pytest.raises(KeyError), store.transaction():
        store.append("a", notes("x"), summary=summary("a"))
        raise KeyError
    assert (store.runs(), store.length("a")) == ([], 0)


def test_writers_at_the_same_moment_lose_nothing(store):
    store.append("a", notes("made"), summary=summary("a"))

    def write(name):
        own = open_store() if name in "ab" else store
        for number in range(15):
            own.append("a", notes(f"{name}{number}"), sync=False)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(write, "abcd"))
    for name in "abcd":
        assert [x for x in texts(store, "a") if x[0] == name] == [f"{name}{n}" for n in range(15)]


def python(code, env, **options):
    code = f"from loopctl.store import open_store\n{code}"
    return subprocess.Popen([sys.executable, "-c", code], env=env, text=True, **options)


def test_a_run_is_held_until_its_process_dies(store, settings):
    code = "with open_store().hold('a'): print(flush=True); input()"
    with python(code, settings, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        holder.stdout.readline()
        assert store.is_held("a") and not store.is_held("b")
        with pytest.raises(UsageError, match="live in another process"), store.hold("a"):
            pass
        holder.kill()
    wait_for(lambda: not store.is_held("a"))
    with store.hold("a"):
        assert store.is_held("a")
    assert not store.is_held("a")


def test_processes_that_start_at_once_set_the_schema_up_once(settings):
    warm_up = "import procrastinate, psycopg" if settings["LOOPCTL_DATABASE_URL"] else ""
    code = f"{warm_up}\nprint(flush=True); input(); assert open_store().runs() == []"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    starters = [python(code, settings, **pipes) for _ in range(4)]
    for starter in starters:
        starter.stdout.readline()
    for starter in starters:
        print(file=starter.stdin, flush=True)
    assert [starter.communicate() and starter.returncode for starter in starters] == [0] * 4


def test_a_store_from_a_newer_version_is_refused(store):
    store.execute("INSERT INTO migrations VALUES ('of the future')")
    if not store.is_shared:
        store.execute("PRAGMA user_version = 999")
    with pytest.raises(UsageError, match="newer loopctl"):
        open_store()


def test_a_deleted_run_leaves_nothing(store):
    store.append("a", notes("x"), summary=summary("a"))
    with store.hold("a"):
        (store.folder("a") / "out.log").write_text("text")
        store.publish("a", "out.log")
    store.delete("a")
    assert (store.runs(), store.length("a")) == ([], 0)
    assert not open_store().file("a", "out.log").exists()
    with pytest.raises(UsageError, match="deleted"):
        store.append("a", notes("late"))
