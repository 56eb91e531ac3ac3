"""Steering a run that a worker drives, from another machine. Agents are scripted."""


def test_a_run_on_a_worker_is_told_and_given_more_rounds(fleet, project):
    project.write({"value": "broken\n"})
    project.commit()
    spec = project.spec(agent="grep -q magic && echo fixed > value", verify="grep fixed value")
    fleet.worker()
    run = fleet.submit(spec, "--set", "max_rounds=1", "--wait", code=1)["run"]
    elsewhere = fleet.machine()
    elsewhere.loopctl("tell", run, "The word is magic.")
    done = elsewhere.json("resume", run, "--max-rounds", "2")
    assert [each["passed"] for each in done["rounds"]] == [False, True]


def test_a_blocked_run_goes_back_to_a_worker_once_told(fleet, project):
    project.commit()
    agent = "if grep -q 5432; then touch fixed; else echo 'BLOCKED: Which port?'; fi"
    fleet.worker()
    blocked = fleet.submit(project.spec(agent=agent, verify="test -e fixed"), "--wait", code=4)
    assert blocked["reason"] == "blocked"
    assert fleet.machine().json("tell", blocked["run"], "5432")["status"] == "verified"


def test_a_question_on_a_worker_is_answered(fleet, project):
    graph = """
        from loopctl import graph
        @graph(id="asks")
        def asks(g):
            return g.ask("colour", "Which colour?")
    """
    project.write({"loops/asks.py": graph})
    project.commit()
    fleet.worker()
    run = fleet.submit("asks", "--wait", code=4)["run"]
    assert fleet.machine().json("tell", run, "Green")["result"] == "Green"
