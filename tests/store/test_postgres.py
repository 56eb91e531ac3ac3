"""What only the shared store does: files for other machines, and connections that break."""

import random
import socket

import msgspec
import pytest

from loopctl import events as e
from loopctl.errors import UsageError
from loopctl.store import Replaced
from loopctl.workspace.archive import Archive
from loopctl.workspace.snapshots import Snapshots
from tests.support.postgres import query
from tests.support.relay import Relay
from tests.support.rows import notes, summary, texts

postgres = pytest.importorskip("loopctl.store.postgres")


@pytest.fixture
def here(tmp_path, url):
    store = postgres.PostgresStore(tmp_path / "here", url)
    store.append("a", notes("made"), summary=summary("a"))
    store.folder("a").mkdir(parents=True)
    return store


@pytest.fixture
def there(tmp_path, url):
    return postgres.PostgresStore(tmp_path / "there", url)


def test_a_log_travels_in_pieces_as_it_grows(here, there, url):
    content = random.Random(1).randbytes(2 * postgres.CHUNK + 5)
    log = here.folder("a") / "out.log"
    for size, growing in ((0, True), (10, True), (len(content), False)):
        log.write_bytes(content[:size])
        here.publish("a", "out.log", growing)
        copy = there.file("a", "out.log")
        assert (copy.read_bytes() if size else b"") == content[:size]
    assert query(url, "SELECT count(*), max(length(data)) FROM files") == [(3, postgres.CHUNK)]


def test_large_logs_and_results_are_stored_deflated_and_come_back_whole(here, there, url):
    dice = random.Random(1)
    text = "".join(f"{dice.getrandbits(64):x} é\n" for _ in range(1000))
    log = here.folder("a") / "out.log"
    for copies in (1, 2):
        log.write_text(text * copies)
        here.publish("a", "out.log", growing=copies == 1)
        assert there.file("a", "out.log").read_text() == text * copies
    events = [e.StepDone("k", msgspec.Raw(e.encode(text))), e.RunStopped("verified", result=text)]
    before = here.append("a", [e.encode(event) for event in events])
    assert there.events("a", after=before) == events
    sizes = """SELECT pg_column_size(data) FROM files
        UNION ALL SELECT length(body) + length(deflated_result) FROM events WHERE seq > %s"""
    assert [size < 0.6 * len(text) for (size,) in query(url, sizes, before)] == [True] * 4


def test_files_are_fetched_by_folder_and_stay_inside_it(here, there):
    (here.folder("a") / "set-aside").mkdir()
    (here.folder("a") / "set-aside/empty").touch()
    here.publish("a", "set-aside/empty")
    there.fetch_files("a", "set-aside/")
    assert (there.folder("a") / "set-aside/empty").read_bytes() == b""
    with pytest.raises(UsageError, match="outside"):
        there.file("a", "../../elsewhere")


def test_a_replaced_driver_publishes_nothing(here, there):
    here.claim("a", "old")
    there.claim("a", "new")
    (here.folder("a") / "out.log").write_text("stale")
    with pytest.raises(Replaced):
        here.publish("a", "out.log")
    assert not there.file("a", "out.log").exists()


def test_a_snapshot_takes_only_what_changed(here, there, url, project):
    project.write({"big": random.Random(1).randbytes(500_000), "a/b/moved": "1\n", "edit": "2\n"})
    snapshots = Snapshots(Archive(here.home), project.dir)
    snapshots.use_rules(b"")
    before = snapshots.take()
    (project.dir / "a").rename(project.dir / "c")
    project.write({"edit": "3\n"})
    after = snapshots.take()
    here.publish_snapshot("a", before, None)
    here.publish_snapshot("a", after, before)
    there.fetch_snapshots("a")
    ours, theirs = (
        archive.patch(archive.changes(before, after))
        for archive in (snapshots.archive, Archive(there.home))
    )
    assert ours == theirs and b"+3" in ours
    assert query(url, "SELECT sum(length(data)) FROM files")[0][0] < 2000


@pytest.mark.parametrize(
    "cut", [("up", b"COMMIT"), ("down", b"COMMIT"), ("down", b"INSERT"), ("up", b"BEGIN")]
)
def test_an_append_is_stored_once_wherever_the_connection_breaks(here, tmp_path, url, cut):
    with Relay(url) as relay:
        store = postgres.PostgresStore(tmp_path / "relayed", relay.url)
        with store.hold("a"):
            relay.cut_at = cut
            assert store.append("a", notes("one", "two")) == 1
            assert relay.cut_at is None and here.is_held("a")
    assert texts(here, "a") == ["made", "one", "two"]


@pytest.mark.parametrize(
    "form",
    [
        "postgresql://me:hunter2@127.0.0.1:{port}/db",
        "postgresql://me:%zzhunter2@127.0.0.1:{port}/db",
        "postgresql://me:a@hunter2@127.0.0.1:{port}/db",
        "mysql://me:hunter2@127.0.0.1:{port}/db",
    ],
)
def test_a_bad_url_is_named_but_not_quoted(tmp_path, form):
    with socket.socket() as deaf, pytest.raises(UsageError, match="DATABASE_URL") as refusal:
        deaf.bind(("127.0.0.1", 0))
        postgres.PostgresStore(tmp_path, form.format(port=deaf.getsockname()[1]))
    assert "hunter2" not in str(refusal.value)


def test_a_writer_that_froze_in_mid_statement_does_not_block_a_takeover(here, url, monkeypatch):
    import psycopg

    from loopctl.store import connection

    monkeypatch.setattr(connection, "_END_FROZEN", connection._END_FROZEN.replace("10s", "0s"))
    frozen = psycopg.connect(url, application_name="loopctl frozen")
    frozen.execute("SELECT * FROM runs FOR UPDATE")
    frozen.pgconn.send_query(b"SELECT repeat('x', 20000000)")  # and never reads the answer
    here.claim("a", "new")
    here.confirm("a", "new")
    frozen.close()
