"""Graphs that call graphs and loops, and specs that run graphs."""

from tests.graphs.helpers import statuses


def test_a_spec_sets_inputs_and_the_agent_of_each_step(flow, project):
    flow.write("return g.agent('inner', 'Hi.').text.strip()", name="child")
    body = """
        each = g.map("m", range(n), lambda g, _: g.agent("read", "Hi.").text.strip())
        return [word, each, g.agent("x", "Hi.", agent="b").text.strip(), g.call("c", "child")]
    """
    flow.write(body, inputs="n: int, word='code'")
    alone = "mkdir busy && rmdir busy && echo "
    spec = project.spec(
        graph="flow",
        inputs={"n": 1, "word": "spec"},
        agents=[{"name": name, "command": alone + name} for name in "abc"],
        steps={"m/*/read": {"agent": "c"}},
        max_agents=1,
        setup="touch prepared",
    )
    assert project.json("run", spec, "-i", "n=3")["result"] == ["spec", ["c"] * 3, "b", "a"]
    assert (project.dir / "prepared").exists()


def test_a_graph_with_a_check_runs_in_rounds(flow, project):
    flow.write("g.approve('ask', '?'); g.agent('fix', 'Add a line.'); return {'added': 1}")
    check = "echo needs two; [ $(cat lines | wc -l) -ge 2 ]"
    project.run(4, graph="flow", verify=check, agent="cat > ../prompt; echo >> lines")
    assert project.json("approve", "job", code=4)["at"] == "round/2/work/ask"
    run = project.json("approve", "job")
    assert (run["status"], [r["passed"] for r in run["rounds"]]) == ("verified", [False, True])
    assert "needs two" in project.read("../prompt") and run["result"] == {"added": 1}


def test_what_a_graph_has_no_use_for_is_refused(flow, project):
    graph = flow.write("return size", inputs="name, size: int = 1")
    assert "needs --verify" in project.loopctl("run", graph, "--max-rounds", "2", code=2).stderr
    good = project.spec("good.yaml", graph="flow", inputs={"size": "2"})
    bad = project.spec("bad.yaml", graph="flow", inputs={"size": "big", "nmae": "x"})
    first, second = project.json("validate", good, bad, code=2)
    assert first["valid"] and len(second["problems"]) == 2


def test_a_graph_calls_loops(flow, project):
    project.spec("good.yaml", inputs={"name": {}}, verify='test -f "$LOOPCTL_INPUT_NAME"')
    project.spec("bad.yaml", verify="false", max_rounds=1, agent="true")
    body = """
        reply = g.call("good", "good", name="made")
        try:
            g.call("bad", "b" + "ad")
        except StepFailed as failure:
            g.approve("ask", "?")
            return [reply, "max_rounds" in failure.cause]
    """
    flow.write(body)
    project.run(4, graph="flow", agent='touch "$LOOPCTL_INPUT_NAME"; printf done')
    (project.root / "bad.yaml").unlink()
    run = project.json("approve", "job")
    assert run["result"] == ["done", True]
    assert statuses(run)["good/round/1/verify"] == "done"


def test_calls_have_a_depth_limit_and_stay_frozen(flow):
    body = """
        if depth == 0:
            g.approve("ask", "?")
        g.step("note", note, depth)
        g.call("deeper", "flow", depth=depth + 1)
    """
    flow.run(body, inputs="depth: int = 0", code=4)
    flow.path.unlink()
    assert "nested over 8 deep" in flow.then("approve", code=1)["message"]
    assert flow.effects == list("012345678")


def test_a_called_loop_is_verified_again_after_its_ground_was_taken_back(flow, project):
    project.spec("fill.yaml", verify="test -f box/thing", agent="touch box/thing")
    body = """
        import shutil
        g.sh("make", "mkdir box", undo=lambda _: shutil.rmtree("box"))
        g.call("fill", "fill")
        g.step("end", fail_once, "end")
    """
    flow.run(body, code=1)
    assert not (project.dir / "box").exists()
    flow.then("resume", "--retry", "end")
    assert (project.dir / "box/thing").exists()
