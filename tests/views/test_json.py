"""What scripts read, against what docs/reference/json.md promises."""

import json
import re
from pathlib import Path

from loopctl.errors import EXIT_CODES

REFERENCE = Path(__file__).parents[2] / "docs" / "reference"


def table(heading, page="json.md"):
    """The words in backticks in each cell of a section's table."""
    section = (REFERENCE / page).read_text().split(f"## {heading}\n")[1].split("\n#")[0]
    rows = [line.split("|")[1:-1] for line in section.splitlines() if line.startswith("| `")]
    return [[re.findall(r"`(\w+)`", cell) for cell in row] for row in rows]


def fields(heading):
    return {name for row in table(heading) for name in row[0]}


EVENTS = {row[0][0]: set(row[1]) for row in table("Types", "events.md")}


def test_every_exit_code_is_documented():
    documented = {(status, int(row[0][0])) for row in table("Exit codes") for status in row[1]}
    assert documented == {*EXIT_CODES.items(), ("paused", 130)}


def test_events_are_whole_lines_from_creation_to_stop(project):
    spec = project.spec(agent="echo 'one\n{two'; touch done", verify="test -f done")
    done = project.loopctl("run", spec, "--events")
    lines = [json.loads(line) for line in done.stdout.splitlines()]
    assert [line["type"] for line in lines[:2]] == ["run_created", "run_started"]
    assert lines[-1]["type"] == "run_stopped"
    assert (lines[-1]["status"], lines[-1]["reason"]) == ("verified", None)
    for line in lines:
        assert line.keys() == EVENTS[line["type"]] | {"type", "run", "at"}
    [ended] = [x for x in lines if x["type"] == "step_done" and x["key"] == "round/1/decide"]
    assert ended["result"]["changed"] == ["done"]
    [listed] = project.json("runs")
    assert {line["run"] for line in lines} == {listed["run"]}
    assert listed.keys() == fields("A run's summary")
    assert project.json("show").keys() == listed.keys() | fields("The run document")
