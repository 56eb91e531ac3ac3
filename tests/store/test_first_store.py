"""A store that the first version wrote must open whole in every later one.

Never regenerate tests/data/first-store. If this fails, add a migration, or give a field a default.
Its loop was run with a scripted agent.
"""

import json
import shutil
import socket
import sqlite3
import time
from contextlib import closing
from pathlib import Path

import pytest

from loopctl import events as e
from loopctl.workspace.archive import Archive
from tests.support.stored import holds

DATA = Path(__file__).parent.parent / "data/first-store"
LOOP, GRAPH = SHOWN = json.loads((DATA / "shown.json").read_text())


@pytest.fixture
def database(project):
    shutil.copytree(DATA / "runs", project.state / "runs")
    Archive(project.state).git("unpack-objects", stdin=(DATA / "snapshots.pack").read_bytes())
    dump = (DATA / "store.sql").read_text()
    dump = dump.replace("/ROOT", str(project.root)).replace("HOST", socket.gethostname())
    with closing(sqlite3.connect(project.state / "loopctl.db", isolation_level=None)) as opened:
        opened.executescript(dump)
        yield opened


def test_every_run_event_file_and_schedule_is_there(project, database):
    for (body,) in database.execute("SELECT body FROM events").fetchall():
        assert holds(json.loads(e.encode(e.decode(body))), json.loads(body))
    assert [row["run"] for row in project.json("runs")] == [GRAPH["run"], LOOP["run"]]
    for shown in SHOWN:
        assert holds(project.json("show", shown["run"]), shown)
    assert "Scripted." in project.loopctl("logs", LOOP["run"]).stdout
    assert "-0\n+2\n" in project.loopctl("diff", LOOP["run"]).stdout
    assert "job" in project.loopctl("schedule").stdout


def test_its_waiting_run_goes_on(project, database):
    # The approval's deadline was a week after the store was made.
    database.execute(
        "UPDATE events SET body = json_set(body, '$.until', ?) WHERE body LIKE '%\"card\"%'",
        [time.time() + 3600],
    )
    done = project.json("approve", GRAPH["run"])
    assert (done["status"], done["result"]) == ("completed", "drafted\n")
    assert [step["attempts"] for step in done["steps"] if step["key"] == "draft"] == [1]
