"""Pausing, cancelling, crashing and resuming, from another process."""

import resource
import signal
import threading

import pytest

from tests.support.model_server import call, http_error, say
from tests.support.project import is_alive, wait_for

CHECK = "test -f done"


def pids(project, count=1):
    """The process ids that a scripted agent wrote to ../pids, once they are all there."""
    file = project.root / "pids"
    wait_for(lambda: file.exists() and file.read_text().count("\n") >= count, "the agent")
    return file.read_text().split()


STRAYS = """
    sleep 600 & echo $! >> ../pids
    (trap '' TERM; exec sleep 600) & echo $! >> ../pids
    setsid sleep 600 & echo $! >> ../pids
    (env -i setsid sleep 600 >/dev/null 2>&1 & echo $! >> ../pids)
"""


def test_no_child_outlives_its_agent_or_its_check(project):
    project.write({"check.sh": f"{STRAYS}\n{CHECK}"})
    agent = f"for pid in $(cat ../pids); do ! kill -0 $pid || exit 1; done\n{STRAYS}\ntouch done"
    project.run(verify="bash check.sh", agent=agent)
    assert not any(map(is_alive, pids(project, 12)))


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_pauses_the_run_and_leaves_no_child(project, number):
    agent = f"test -f ../pids && exec touch done\n{STRAYS}\nwait"
    process = project.start("run", project.spec(verify=CHECK, agent=agent), "--json")
    strays = pids(project, 4)
    process.send_signal(number)
    assert project.finish(process, 130).json["status"] == "paused"
    assert not any(map(is_alive, strays))
    assert len(project.json("resume")["rounds"]) == 1


@pytest.mark.parametrize(
    "reply",
    [say("Never.", hold=threading.Event()), http_error(429, headers={"retry-after": "3600"})],
    ids=["in a model call", "in a wait"],
)
def test_cancel_reaches_into_a_model_call_or_a_wait(project, model, reply):
    model.script = [call("write", path="half", content="x"), reply]
    process = project.start("run", project.spec(verify=CHECK), "--json")
    model.wait_for_requests(2)
    assert project.json("cancel")["status"] == "cancelled"
    assert project.finish(process, 130).json["status"] == "cancelled"
    assert project.json("resume", code=130)["status"] == "cancelled"
    assert project.json("diff")["files"] == ["half"]


def test_pause_lets_the_step_finish_while_a_watcher_follows(project):
    agent = "echo $$ >> ../pids; until test -f ../go; do sleep 0.02; done; touch done"
    process = project.start("run", project.spec(verify=CHECK, agent=agent), "--events")
    pids(project)
    watcher = project.start("rounds", "--watch", "--json")
    project.loopctl("pause")
    wait_for(lambda: b'"requested"' in project.peek(process), "the driver to see the request")
    (project.root / "go").touch()
    project.finish(process, 4)
    assert project.finish(watcher, 0).json["status"] == "paused"
    assert project.json("resume")["status"] == "verified"
    assert len(pids(project)) == 1


def test_after_a_kill_in_round_three_the_run_goes_on_from_there(project):
    agent = """
        echo $LOOPCTL_ROUND >> ../rounds
        echo $LOOPCTL_ROUND > file
        if [ $LOOPCTL_ROUND = 3 ] && [ ! -f ../pids ]; then echo $$ >> ../pids; sleep 600; fi
    """
    spec = project.spec(verify=CHECK, agent=agent, max_rounds=9, max_consecutive_failures=4)
    process = project.start("run", spec)
    [orphan] = pids(project)
    [live] = project.json("runs")
    (project.dir / "inner").mkdir()
    for refused in (["resume"], ["run", spec], ["run", spec, "-C", "inner"], ["undo"]):
        assert live["run"] in project.loopctl(*refused, code=2).stderr

    process.kill()
    process.wait()
    assert [row["run"] for row in project.json("runs", "--status", "crashed")] == [live["run"]]
    assert project.json("show")["status"] == "crashed" and is_alive(orphan)
    spec.write_text("the run is frozen, so this does not matter")

    run = project.json("resume", code=1)
    assert not is_alive(orphan)
    assert (run["reason"], len(run["rounds"])) == ("consecutive_failures", 4)
    assert (project.root / "rounds").read_text().split() == ["1", "2", "3", "3", "4"]


def test_a_new_run_ends_a_crashed_run_s_agent(project):
    process = project.start(
        "run", project.spec(verify=CHECK, agent="echo $$ >> ../pids; sleep 600")
    )
    [orphan] = pids(project)
    process.kill()
    process.wait()
    project.run(verify=CHECK, agent="touch done")
    assert not is_alive(orphan)


def test_a_disk_that_takes_no_more_is_an_error_that_can_be_resumed(project):
    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20, 1 << 20))

    agent = "echo ran >> ../log; touch done"
    check = f"{CHECK} && head -c 3000000 /dev/zero"
    spec = project.spec(verify=check, agent=agent)
    run = project.json("run", spec, code=5, preexec_fn=limit_file_size)
    assert (run["status"], run["reason"]) == ("error", "internal")
    assert project.json("resume")["status"] == "verified"
    assert (project.root / "log").read_text() == "ran\n"


def test_fifty_runs_share_one_new_store(project):
    spec = project.spec(verify=CHECK, agent="touch done")
    for number in range(50):
        (project.dir / str(number)).mkdir()
    processes = [project.start("run", spec, "-C", number) for number in range(50)]
    for process in processes:
        project.finish(process, 0)
    assert [row["status"] for row in project.json("runs", "-n", 0)] == ["verified"] * 50
