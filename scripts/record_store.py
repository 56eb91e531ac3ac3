#!/usr/bin/env python
"""Record a store as a fixture for tests/store/test_recorded_stores.py. Every agent is scripted.

    python scripts/record_store.py sqlite|postgres tests/data/stores/NAME [CASE...]

It runs the loopctl that is installed beside this Python, so any release can write a fixture.
Never record a fixture again: add a new one when the stored format changes.
"""

import json
import signal
import sqlite3
import sys
import tempfile
import threading
from contextlib import ExitStack, closing
from datetime import UTC, datetime, timedelta
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

from tests.support import shop, stored
from tests.support.fleet import Fleet
from tests.support.model_server import ModelServer, call, calls, say
from tests.support.postgres import fresh_database, query
from tests.support.project import Project, wait_for

NEVER_DAYS = 36_000  # as good as no deadline, so that a fixture does not expire
PAID = "echo paid >> $HOME/calls"  # how a test sees that a command agent was called again
WRONG = "def total(prices):\n    return len(prices)\n"


class RecordingServer(ModelServer):
    """Keeps the last exchange of each conversation, which a later request must extend."""

    def __init__(self):
        super().__init__()
        self.exchanges = {}

    def deliver(self, connection, request, reply, message):
        exchange = [request.body, message["content"], message["stop_reason"]]
        self.exchanges[request.system, request.prompt] = exchange
        super().deliver(connection, request, reply, message)


def conversation(project, model):
    """Paused in round 2, after a reply whose tool calls have not run yet."""

    def pause_then_reply(request):
        project.loopctl("pause", "conversation")
        wait_for(lambda: b'"requested"' in project.peek(process), "the driver to see the pause")
        fix = call("edit", path="shop.py", old="len(prices)", new="sum(prices)")
        return calls(say("It counts them."), fix, thinking="It must add them up.")

    model.script = [
        call("write", path="shop.py", content=WRONG).but(thinking="A first try."),
        say("Changed total."),
        calls(call("read", path="shop.py"), call("shell", command="echo x >> ran"), thinking=""),
        pause_then_reply,
    ]
    project.write(shop.PYTHON)
    process = project.start(
        "run", project.spec("conversation.yaml", verify=shop.UNITTEST), "--events"
    )
    project.finish(process, 4)


def worktree(project, model):
    """Stopped at its token budget, with the repair made but not yet checked."""
    usage = {"input_tokens": 11_000, "output_tokens": 500}
    model.script = [call("shell", command=shop.FIX).but(usage=usage, thinking="Add them up.")]
    project.write(shop.PYTHON)
    project.commit()
    project.write({"notes.txt": "uncommitted\n"})
    keys = {"verify": shop.UNITTEST, "workspace": "worktree", "budget": {"tokens": 12_000}}
    project.loopctl("run", project.spec("worktree.yaml", **keys), code=3)


def team(project, model):
    """Interrupted with one member finished and the other half way, each in its own copy."""
    asked = len(model.requests)
    model.script = [call("shell", command=shop.FIX), say("Never sent.", hold=threading.Event())]
    project.write(shop.PYTHON)
    agents = [{"name": "writer", "command": f"{PAID}; echo Adds up. > README"}, {"name": "coder"}]
    keys = {"team": "parallel", "agents": agents, "max_agents": 1}
    spec = project.spec("team.yaml", verify=f"test -f README && {shop.UNITTEST}", **keys)
    process = project.start("run", spec)
    model.wait_for_requests(asked + 2)
    process.send_signal(signal.SIGINT)
    project.finish(process, 130)


def graph(project, model):
    """Waits for an approval, after a loop that it called was Verified."""
    source = f"""
        from loopctl import graph

        @graph(id="release")
        def release(g):
            said = g.call("repair", "repair")
            g.approve("ship", plan="Ship it", files=["shop.py"], expires="{NEVER_DAYS}d")
            total = g.sh("total", "python -c 'import shop; print(shop.total([2, 3]))'")
            return [said, total.stdout]
    """
    project.write(shop.PYTHON | {"../release.py": source})
    project.spec("repair.yaml", f"{PAID}; {shop.FIX}; printf Repaired.", verify=shop.UNITTEST)
    project.loopctl("run", project.spec("graph.yaml", graph="release"), code=4)


def failed(project, model):
    """Gave up, with the test that its agent weakened put back."""
    project.write(shop.PYTHON)
    agent = f"{PAID}; {shop.WEAKEN}; echo '# Tried.' >> shop.py; echo Weakened a test."
    spec = project.spec("failed.yaml", agent, verify=shop.UNITTEST, max_rounds=2)
    project.loopctl("run", spec, code=1)


def card(project, model):
    """Waits for a person to approve a rename, which the original tests do not survive."""
    project.write(shop.PYTHON | {"shop.py": "def total(prices):\n    return sum(prices)\n"})
    rename = "sed -i.bak s/total/price/ shop.py tests/test_shop.py; rm *.bak tests/*.bak"
    spec = project.spec("card.yaml", f"{PAID}; {rename}", verify=shop.UNITTEST)
    events = map(json.loads, project.loopctl("run", spec, "--events", code=4).stdout.splitlines())
    [until] = [event["until"] for event in events if event["type"] == "step_waiting"]
    # No setting lengthens this card's week, so the stored deadline is moved.
    later = until + timedelta(days=NEVER_DAYS).total_seconds()
    execute(project, f"UPDATE events SET body = replace(body, '{until}', '{later}')")
    execute(project, f"UPDATE runs SET wake_at = {later} WHERE loop = 'card'")


def tasks(project, model):
    """A plan in a worktree, with one task committed and one blocked in its own copy."""
    project.write({"PLAN.md": "- [ ] stuck\n- [ ] free\n"})
    project.commit()
    agent = """
        echo work >> "$LOOPCTL_TASK.txt"
        [ "$LOOPCTL_TASK" = free ] || grep -q "port 5" || echo "BLOCKED: which port?"
    """
    keys = {"tasks": {"file": "PLAN.md", "at_once": 2}, "workspace": "worktree"}
    project.loopctl("run", project.spec("tasks.yaml", agent, verify="true", **keys), code=4)


def metric(project, model):
    """Blocked in round 3, after one round that was kept and one that was reverted."""
    project.write({"cost": "100\n"})
    agent = """
        case $LOOPCTL_ROUND in
        1) echo 60 > cost;;
        2) echo 70 > cost;;
        *) grep -q "port 5" && echo 40 > cost || echo "BLOCKED: which port?";;
        esac
    """
    keys = {"minimize": {"run": "echo $(($(head -1 cost)))", "target": 50}, "protect": []}
    project.loopctl("run", project.spec("metric.yaml", agent, verify="true", **keys), code=4)


def loud(project, model):
    """Blocked in round 1, with logs and results that are large enough to be stored deflated."""
    agent = 'seq 1000; grep -q "port 5" && touch fixed || echo "BLOCKED: which port?"'
    spec = project.spec("loud.yaml", agent, verify="seq 2000; test -f fixed")
    project.loopctl("run", spec, code=4)


def execute(project, sql):
    if url := project.env.get("LOOPCTL_DATABASE_URL"):
        query(url, sql)
    else:
        with closing(sqlite3.connect(project.state / "loopctl.db")) as database, database:
            database.execute(sql)


def schedule(project, model):
    """Has missed two slots and run in one."""
    project.write(shop.PYTHON)
    spec = project.spec("schedule.yaml", f"{PAID}; {shop.FIX}", verify=shop.UNITTEST)
    slot = datetime.now(UTC).replace(second=0, microsecond=0) - timedelta(minutes=2)
    since = (slot - timedelta(days=2, seconds=1)).isoformat()
    timing = ["--cron", f"daily {slot:%H:%M}", "--timezone", "UTC", "--since", since]
    project.loopctl("schedule", "add", spec, *timing)
    project.loopctl("schedule", "tick")


def submitted(project, model):
    """A graph that a worker drove as far as an approval. The worker and its clone are gone."""
    source = f"""
        from loopctl import graph

        @graph(id="submitted")
        def submitted(g):
            g.sh("draft", "{PAID}; echo draft > plan")
            g.approve("publish", plan="Publish it", files=["plan"], expires="{NEVER_DAYS}d")
            return g.sh("read", "cat plan").stdout
    """
    project.write({"submitted.py": source})
    project.commit()
    with Fleet(project, project.env["LOOPCTL_DATABASE_URL"]) as fleet:
        worker = fleet.worker()
        fleet.submit("submitted.py", "--wait", code=4)
        worker.stop()


CASES = {
    case.__name__: case
    for case in (
        conversation, worktree, team, graph, failed, card, tasks, metric, loud, schedule,
        submitted,
    )
}  # fmt: skip


def record(database, folder, names):
    with ExitStack() as stack:
        root = Path(stack.enter_context(tempfile.TemporaryDirectory())).resolve()
        project = stack.enter_context(Project(root))
        model = stack.enter_context(RecordingServer())
        project.env |= {
            "ANTHROPIC_BASE_URL": model.url,
            "ANTHROPIC_API_KEY": "dummy-key-for-tests",
            "LOGNAME": "test",
        }
        if database == "postgres":
            project.env["LOOPCTL_DATABASE_URL"] = stack.enter_context(fresh_database())
        runs = {}
        for name in names:
            project.dir = root / name
            project.dir.mkdir()
            CASES[name](project, model)
            run = project.json("runs")[0]["run"]
            runs[name] = {
                "show": project.json("show", run),
                "logs": project.loopctl("logs", run).stdout,
                "diff": project.loopctl("diff", run).stdout,
            }
        assert not model.violations, model.violations
        seen = {"runs": runs, "exchanges": [*model.exchanges.values()]}
        if "schedule" in names:
            seen["slots"] = project.json("schedule", "history", "schedule")
        stored.save(project, folder, seen)


match sys.argv[1:]:
    case ["sqlite" | "postgres" as database, folder, *names] if set(names) <= set(CASES):
        every = [name for name in CASES if database == "postgres" or name != "submitted"]
        record(database, Path(folder), names or every)
    case _:
        sys.exit(f"{__doc__}\nCases: {', '.join(CASES)}")
