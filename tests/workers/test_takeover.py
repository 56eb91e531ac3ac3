"""Workers that die, freeze, stop or lose the database. Agents are scripted."""

import signal
import threading

import pytest

from tests.support.fleet import Fleet, send
from tests.support.postgres import new_server, query
from tests.support.project import is_alive, wait_for
from tests.support.relay import Relay
from tests.support.replies import call, say

QUICK = ("--stall-after", "4s")

# Round 1 does half of the job. The first machine hangs in round 2, where another finishes it.
AGENT = """
    echo "$LOOPCTL_ROUND:$WHO" >> $MARKS/agents
    if [ $LOOPCTL_ROUND = 1 ]; then echo half > value; rm -r src; echo new > added; exit; fi
    if [ $WHO = machine-0 ]; then
        echo stale > value; echo $$ > $MARKS/hanging
        until [ -e $MARKS/go ]; do echo tick; sleep 0.1; done
    fi
    echo whole >> value
"""
CHECK = "test -e installed && test ! -e src && test -e added && grep -q whole value"


def hang(fleet, *options, agent=AGENT, verify=CHECK):
    spec = fleet.project.spec(agent=agent, verify=verify, setup="cat value > installed")
    run = fleet.submit(spec, *options)["run"]
    [pid] = fleet.mark("hanging")
    return run, pid


def was_taken_over(fleet, run):
    fleet.reaches(run, "verified")
    assert fleet.mark("agents") == ["1:machine-0", "2:machine-0", "2:machine-1"]
    assert not fleet.repeated_steps(run)
    assert "-broken\n+half\n+whole\n" in fleet.project.loopctl("diff", run).stdout


def test_a_killed_worker_ends_its_agents_and_another_goes_on(fleet, project):
    first = fleet.worker(*QUICK)
    check = project.root / "check.sh"
    check.write_text(f"grep -q broken installed && {CHECK}")  # set up before the agent's edits
    tamper = 'echo "exit 1" > "$LOOPCTL_LOOP_DIR/check.sh"'  # put back in the new folder too
    run, agent = hang(fleet, agent=AGENT + tamper, verify='sh "$LOOPCTL_LOOP_DIR/check.sh"')
    assert project.json("runs")[0]["status"] == "running"
    [process] = first.run_processes()
    first.signal(signal.SIGKILL)
    wait_for(lambda: not is_alive(agent) and not is_alive(process.pid))
    assert project.json("runs")[0]["status"] == "crashed"
    fleet.worker(*QUICK)
    was_taken_over(fleet, run)

    assert list((first.state / "clones").iterdir())
    first.worker = first.start("worker")
    fleet.ready(first)
    assert not [*(first.state / "clones").iterdir(), *first.tmp.iterdir()]


@pytest.mark.parametrize("everything", [False, True], ids=["worker alone", "with its runs"])
def test_a_frozen_worker_writes_nothing_once_replaced(fleet, project, everything):
    first = fleet.worker(*QUICK)
    run, agent = hang(fleet, "--push")
    frozen = first.signal(signal.SIGSTOP, everything)
    fleet.worker(*QUICK)
    was_taken_over(fleet, run)
    assert [each["pid"] for each in project.json("worker", "--list")] != [first.worker.pid]
    if not everything:
        wait_for(lambda: not is_alive(agent))

    def stored():
        files = query(fleet.url, "SELECT * FROM files ORDER BY name, start")
        return fleet.events(run), files, project.git("for-each-ref")

    before = stored()
    (fleet.marks / "go").touch()
    send(frozen, signal.SIGCONT)
    wait_for(lambda: not is_alive(agent) and not first.run_processes())
    first.stop()
    assert stored() == before
    assert len(fleet.events(run, "delivered")) == 1


def test_a_worker_that_is_cut_off_stops_its_agents(fleet):
    with Relay(fleet.url) as relay:
        first = fleet.worker(*QUICK, LOOPCTL_DATABASE_URL=relay.url)
        run, agent = hang(fleet)
        relay.flowing.clear()
        fleet.worker(*QUICK)
        wait_for(lambda: not is_alive(agent))
        was_taken_over(fleet, run)
        before = fleet.events(run)
        relay.flowing.set()
        first.stop()
    assert fleet.events(run) == before


def test_sigterm_hands_a_conversation_to_another_worker(fleet, project, model):
    thinking = threading.Event()
    model.script = [
        call("write", path="half", content="one"),
        say("Never heard").but(hold=thinking),
        call("shell", command='echo two > whole; cat "$PRIVATE" > peeked'),
        say("Done"),
    ]
    keys = {name: project.env.pop(name) for name in ("ANTHROPIC_BASE_URL", "ANTHROPIC_API_KEY")}
    first = fleet.worker("--stall-after", "1h", **keys)
    (project.root / "check.sh").write_text("cat half whole && test ! -s peeked")
    run = fleet.submit(project.spec(verify='sh "$LOOPCTL_LOOP_DIR/check.sh"'))["run"]
    wait_for(lambda: len(model.requests) == 2)
    first.stop()
    thinking.set()
    assert fleet.status(run) == "queued"
    second = fleet.machine(**keys)
    second.state.mkdir()
    (second.state / "errors.log").write_text("The worker's own state is hidden from its agents.")
    second.start("worker", "--stall-after", "1h", env={"PRIVATE": str(second.state / "errors.log")})
    fleet.reaches(run, "verified")
    assert len(model.requests) == 4 and not fleet.repeated_steps(run)


def test_a_run_that_keeps_killing_its_process_ends_as_an_error(fleet, project):
    agent = "echo $$ >> $MARKS/tries; kill -9 $PPID; sleep 600"
    fleet.worker()
    done = fleet.submit(project.spec(agent=agent, verify="false"), "--wait", code=5)
    assert done["status"] == "error"
    assert "killed by signal 9" in fleet.events(done["run"])[-1]["message"]
    tries = fleet.mark("tries")
    assert len(tries) == 4 and not any(map(is_alive, tries))


def test_a_crash_of_the_database_disturbs_no_agent(project):
    project.write({"value": "broken\n", "src/kept.txt": "kept\n"})
    project.commit()
    server = new_server()
    with Fleet(project, server.url) as fleet:
        fleet.callback(server.remove)
        fleet.worker("--stall-after", "1m")
        spec = project.spec(agent=AGENT, verify="grep whole value")
        following = project.start("submit", spec, "--repo", project.dir, "--wait")
        fleet.mark("hanging")
        [(run,)] = query(fleet.url, "SELECT id FROM runs")
        server.stop()
        server.start()
        wait_for(lambda: project.json("runs")[0]["status"] == "running")
        (fleet.marks / "go").touch()
        project.finish(following, 0)
        assert fleet.mark("agents") == ["1:machine-0", "2:machine-0"]
        assert len(fleet.events(run, "run_started")) == 1
        fleet.submit(project.spec(agent="true", verify="true"), "--wait")
