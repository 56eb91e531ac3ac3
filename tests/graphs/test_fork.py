"""New runs that keep an earlier one's results."""

from tests.graphs.helpers import asked

CHAIN = """
    try:
        g.step("handled", fail_once, "handled")
    except StepFailed:
        pass
    [a] = g.map("m", [1], lambda g, _: g.step("a", note, "{a}", undo=undo))
    return [a, g.step("b", {b})]
"""


def test_a_fork_keeps_earlier_results_and_leaves_the_original_alone(flow, project):
    original = flow.run(CHAIN.format(a="a", b="note, 'b'"))
    flow.write(CHAIN.format(a="a", b="note, 'today'"))
    frozen = project.json("fork", original["run"], "--from", "b")
    latest = project.json("fork", original["run"], "--from", "b", "--latest")
    assert (frozen["result"], frozen["version"]) == (["a", "b"], original["version"])
    assert (latest["result"], latest["forked_from"]) == (["a", "today"], original["run"])
    flow.write(CHAIN.format(a="a", b="boom"))
    project.json("fork", original["run"], "--from", "b", "--latest", code=1)
    assert flow.effects == ["a", "b", "b", "today"]  # and the original's `a` was not undone
    assert project.json("show", original["run"]) == original


def test_latest_refuses_kept_steps_that_no_longer_fit(flow, project):
    flow.run("g.step('a', note, 1); g.step('b', note, 2)")
    for body in ("g.step('a', note, 9); g.step('b', note, 2)", "g.step('b', note, 2)"):
        flow.write(body)
        assert "step a" in project.loopctl("fork", "flow", "--from", "b", "--latest", code=2).stderr
    assert "no step c" in project.loopctl("fork", "flow", "--from", "c", code=2).stderr
    assert (len(project.json("runs")), flow.effects) == (1, ["1", "2"])


def test_a_fork_does_not_keep_a_compensated_step(flow):
    flow.run("g.step('a', note, 'a', undo=undo); g.step('b', fail_once, 'b')", code=1)
    flow.then("fork", "--from", "b")
    assert flow.effects == ["a", "undo a", "a", "b"]


def test_a_step_that_runs_again_needs_a_new_approval(flow):
    body = """
        g.step("gate", lambda: g.approve("ask", "?"))
        g.step("log", note, "log")
        g.step("ship", note, "ship")
    """
    flow.run(body, code=4)
    flow.then("approve")
    assert asked(flow.then("fork", "--from", "ship", "--latest", code=4)) == ["gate/ask"]
    assert flow.effects == ["log", "ship"]
    flow.then("approve")
    assert flow.effects == ["log", "ship", "ship"]


def test_an_approval_that_covers_only_kept_steps_is_kept(flow):
    body = "g.map('m', [1, 2], lambda g, n: (g.approve('ask', n, 'f'), g.step('s', note, n)))"
    flow.run(body, code=4)
    flow.then("approve", "m/1/ask", code=4)
    flow.then("approve")
    assert asked(flow.then("fork", "--from", "m/2/s", code=4)) == ["m/2/ask"]
    flow.then("approve")
    assert flow.effects == ["1", "2", "2"]


def test_a_loop_forks_from_a_round_and_inherits_no_verdict(flow, project):
    agent = "echo $LOOPCTL_ROUND >> ../effects; touch $LOOPCTL_ROUND"
    original = project.run(verify="test -f 2", agent=agent)["run"]
    for flags in ([], ["--latest"]):
        (project.dir / "2").unlink()
        run = project.json("fork", original, "--from", "round/2", *flags)
        assert [ended["passed"] for ended in run["rounds"]] == [False, True]
    assert flow.effects == ["1", "2", "2", "2"]
    (project.dir / "2").unlink()
    project.json("fork", original, "--from", "round/2/decide", code=1)


def test_a_step_forks_from_one_inside_it(flow):
    flow.run("g.step('outer', lambda: [g.step(name, note, name) for name in 'ab'])")
    assert flow.then("fork", "--from", "outer/b", "--latest")["status"] == "completed"
    assert flow.effects == ["a", "b", "b"]
