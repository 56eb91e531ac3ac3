"""Steps: results, retries, timeouts, crashes and fan-out."""

from tests.graphs.helpers import attempts, statuses


def test_values_commands_and_checks(flow):
    run = flow.run(
        """
        print("noise")
        os.system("echo more noise")
        words = ["printf", "%s|", "a b", "$(touch pwned)"]
        try:
            g.sh("missing", ["no-such-program"])
        except StepFailed as failure:
            missing = failure.cause
        g.sleep("nap", 0.01)
        return [
            g.step("tuple", lambda: (1, {2: Path("x")}, {"b", "a"})),
            g.sh("words", words).stdout,
            g.sh("shell", "cat; echo $A", stdin="in ", env={"A": "b"}).stdout,
            [bool(g.check("yes", "true")), g.check("no", "exit 3").exit_code],
            [n + 1, tags, dry],
            "127" in missing,
        ]
        """,
        *("-i", "n=2", "-i", "tags=a,b", "-i", "dry=false"),
        inputs="n: int, tags: list[str], dry=True",
    )
    assert (run["status"], run["reason"]) == ("completed", None)
    assert run["result"] == [
        [1, {"2": "x"}, ["a", "b"]],
        "a b|$(touch pwned)|",
        "in b\n",
        [True, 3],
        [3, ["a", "b"], False],
        True,
    ]


def test_only_the_failing_step_is_retried_under_one_idempotency_key(flow):
    run = flow.run("""
        def flaky():
            note(current_step().idempotency_key)
            assert current_step().attempt == 3
        g.step("before", note, "before")
        g.step("flaky", flaky, retries=2, backoff=0)
        g.sh("shell", "echo $LOOPCTL_IDEMPOTENCY_KEY >> keys; [ $(wc -l < keys) -eq 2 ]",
             retries=1, backoff=0)
    """)
    assert attempts(run) == {"before": 1, "flaky": 3, "shell": 2}
    shell_keys = set(flow.project.read("keys").split())
    assert len(set(flow.effects[1:])) == len(shell_keys) == 1
    assert shell_keys.isdisjoint(flow.effects)


def test_a_step_may_poll_more_than_a_thousand_times(flow):
    run = flow.run("""
        def poll():
            assert current_step().attempt > 1030
        g.step("poll", poll, retries=2000, backoff=0, idempotent=True)
    """)
    assert attempts(run) == {"poll": 1031}


def test_timeouts(flow):
    run = flow.run("""
        causes = []
        for act in (
            lambda: g.step("unsafe", until, "never", timeout=0.05, retries=1),
            lambda: g.step("safe", until, "never", timeout=0.05, retries=1, backoff=0,
                           idempotent=True),
            lambda: g.sh("shell", "sleep 600", timeout=0.05, retries=1, backoff=0),
        ):
            try:
                act()
            except StepFailed as failure:
                causes.append(failure.cause)
        return causes
    """)
    assert all(cause.startswith("timed out") for cause in run["result"])
    assert attempts(run) == {"unsafe": 1, "safe": 2, "shell": 2}


def test_a_retried_step_repeats_only_the_failed_steps_inside_it(flow):
    body = """
        def outer():
            g.step("good", note, "good")
            g.map("each", [1], lambda g, n: g.step("bad", fail_once, "bad"))
            return g.step("worse", fail_once, "worse")
        return g.step("outer", outer, retries=1, backoff=0)
    """
    assert statuses(flow.run(body, code=1))["outer/worse"] == "failed"
    assert flow.then("resume", "--retry", "outer")["result"] == "worse"
    assert flow.effects == ["good", "bad", "worse"]


CUT_OFF = """
    def pay():
        note("pay")
        Path("paid").write_text("")
        crash_once()
        return "receipt"
    g.step("before", note, "before")
    return [g.step("pay", pay, {options}), g.step("after", note, "after")]
"""


def test_a_step_cut_off_waits_for_review_and_can_be_retried(flow, project):
    project.finish(flow.start(CUT_OFF.format(options="")), -9)
    run = flow.then("resume", code=4)
    assert (run["reason"], statuses(run)["pay"]) == ("needs_review", "needs_review")
    assert [row["run"] for row in project.json("runs", "--at", "pay")] == [run["run"]]
    assert project.json("runs", "--at", "before") == []
    assert "pay" in project.loopctl("resume", "--retry", "before", code=2).stderr
    assert flow.then("resume", "--retry", "pay")["result"] == ["receipt", "after"]
    assert flow.effects == ["before", "pay", "pay", "after"]


def test_a_step_cut_off_can_be_skipped(flow, project):
    project.finish(flow.start(CUT_OFF.format(options="")), -9)
    assert flow.then("resume", "--skip", "pay")["result"] == [None, "after"]
    assert flow.effects == ["before", "pay", "after"]


def test_an_idempotent_step_simply_runs_again(flow, project):
    project.finish(flow.start(CUT_OFF.format(options="idempotent=True")), -9)
    assert attempts(flow.then("resume")) == {"before": 1, "pay": 2, "after": 1}


def test_evidence_settles_a_step_that_was_cut_off(flow, project):
    project.finish(flow.start(CUT_OFF.format(options="check='test -f paid'")), -9)
    (project.dir / "paid").unlink()
    assert flow.then("resume", code=4)["reason"] == "needs_review"
    project.write({"paid": ""})
    assert flow.then("resume")["result"] == [None, "after"]
    assert flow.effects == ["before", "pay", "after"]


def test_a_step_without_its_evidence_has_failed(flow):
    run = flow.run("g.sh('build', 'true', check='test -f app')", code=1)
    assert (run["reason"], run["at"]) == ("step_failed", "build")


def test_branches_keep_their_results_and_are_undone_in_the_recorded_order(flow):
    body = """
        def branch(g, name):
            if name == "a" and "b done" not in effects():
                until("b done")
            elif name == "b" and "a done" in effects():
                until("replayed a")  # so the replay has them the other way round
            result = g.step("make", lambda: name.upper(), undo=undo)
            note(f"replayed {name}" if f"{name} done" in effects() else f"{name} done")
            return result
        results = g.map("each", ["a", "b"], branch)
        g.approve("ask", results)
        raise ValueError(results)
    """
    flow.run(body, code=4)
    assert "['A', 'B']" in flow.then("approve", code=1)["message"]
    assert flow.effects == ["b done", "a done", "replayed a", "replayed b", "undo A", "undo B"]


def test_keys_name_items_and_limit_bounds_them(flow):
    run = flow.run("""
        import threading
        pair, inside = threading.Barrier(2), []
        def work(item):
            inside.append(item)
            pair.wait()
            assert len(inside) == 2
            pair.wait()
            inside.remove(item)
            pair.wait()
            return item
        items = g.map("m", ["src/a.py", "x", "x", 7], lambda g, x: g.step("s", work, x), limit=2)
        return [items, g.parallel("p", z=lambda g: 1, a=lambda g: g.map("none", [], None))]
    """)
    assert run["result"] == [["src/a.py", "x", "x", 7], {"z": 1, "a": []}]
    assert {"m/src%2Fa.py/s", "m/x/s", "m/x~2/s", "m/7/s"} < set(statuses(run))


def test_retrying_a_fan_out_runs_only_what_failed(flow):
    body = """
        work = {"a": note, "b": fail_once, "c": fail_once}
        return g.map("m", work, lambda g, name: g.step("s", work[name], name))
    """
    assert flow.run(body, code=1)["reason"] == "step_failed"
    assert flow.then("resume", code=1)["status"] == "failed"
    assert flow.then("resume", "--retry", "m")["result"] == ["a", "b", "c"]
    assert sorted(flow.effects) == ["a", "b", "c"]


def test_a_long_sleep_holds_no_process_and_keeps_its_deadline(flow):
    first = flow.run("g.sleep('night', '8h'); note('woke')", code=4)
    again = flow.then("resume", code=4)
    assert (again["reason"], again["message"]) == ("sleep", first["message"])
    assert attempts(again) == {"night": 1}
    assert flow.effects == []


def test_diff_and_undo_cover_a_graph(flow, project):
    project.write({"a.txt": "old\n"})
    flow.run(
        "g.sh('edit', 'echo new > a.txt'); g.approve('ask', '?'); g.sh('add', 'touch b')", code=4
    )
    project.write({"mine.txt": "the user's\n"})
    flow.then("approve")
    assert project.json("diff")["files"] == ["a.txt", "b"]
    project.loopctl("undo")
    assert sorted(path.name for path in project.dir.iterdir()) == ["a.txt", "mine.txt"]
    assert project.read("a.txt") == "old\n"


def test_a_secret_in_a_result_is_masked_and_said_to_be(flow, project):
    path = flow.write("return g.step('read', os.getenv, 'MY_TOKEN')")
    run = project.json("run", path, env={"MY_TOKEN": "dummy-123456"})
    assert run["result"] == "[secret MY_TOKEN]" and "returned a secret" in run["notices"][0]


def test_a_step_that_failed_for_good_can_be_skipped(flow):
    body = """
        g.step("broken", boom)
        g.approve("wait", "Go on?")
        return g.step("after", note, "after")
    """
    assert flow.run(body, code=1)["at"] == "broken"
    flow.then("resume", "--skip", "broken", code=4)
    assert flow.then("approve")["result"] == "after"
