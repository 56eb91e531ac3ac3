"""The built-in agent, through the real command and the real SDK. The model is scripted."""

import json

import pytest

from tests.support.model_server import (
    blocks,
    call,
    calls,
    cut_connection,
    early_end,
    http_error,
    say,
    stream_error,
    truncated_call,
)
from tests.support.project import PYTEST

FIX = call("write", path="done", content="yes")
CHECK = "test -f done"


def test_repairs_a_failing_suite_round_by_round(project, model):
    project.write(
        {
            "calc.py": "def add(a, b):\n    return a - b\n\ndef half(a):\n    return a * 2\n",
            "test_calc.py": """
                import calc
                def test_add(): assert calc.add(1, 2) == 3
                def test_half(): assert calc.half(4) == 2
            """,
        }
    )
    model.script = [
        calls(call("read", path="calc.py"), call("shell", command="ls"), thinking=""),
        call("edit", path="calc.py", old="a - b", new="a + b").but(thinking="Add is wrong."),
        say("I mended add."),
        call("edit", path="calc.py", old="a * 2", new="a / 2"),
        say("I mended half."),
    ]
    run = project.json("run", "--goal", "Make the tests pass.", "--verify", PYTEST)

    assert [r["score"] for r in run["rounds"]] == [
        {"passed": 1, "failed": 1, "total": 2},
        {"passed": 2, "failed": 0, "total": 2},
    ]
    assert (run["status"], run["result"]) == ("verified", "I mended half.")
    assert run["usage"]["tokens"] == model.tokens and run["usage"]["usd"] > 0
    assert project.json("rounds") == run
    first, second_round = model.requests[0], model.requests[3]
    assert first.size < 5000 and first.body["cache_control"] == {"type": "ephemeral"}
    assert "return a - b" in model.requests[1].results[0]
    assert second_round.turn == 0
    for expected in ("Make the tests pass.", "I mended add.", "calc.py", "test_half", "Full log"):
        assert expected in second_round.prompt
    assert "test_add" not in second_round.prompt


def test_without_credentials_nothing_runs(project):
    done = project.loopctl("run", "--goal", "g", "--verify", "touch ran", code=2)
    for way in ("ANTHROPIC_API_KEY", "--backend", "--agent-command", "loopctl demo"):
        assert way in done.stderr
    assert not (project.dir / "ran").exists()
    assert project.json("runs") == []


def test_only_the_allowed_tools_are_offered_or_run(project, model):
    model.script = [call("shell", command="touch done"), say("Refused.")]
    project.run(1, verify=CHECK, max_rounds=1, agents=[{"tools": ["read"]}])
    assert model.requests[0].tools == ["read"]
    assert model.requests[1].results[0].is_error
    assert not (project.dir / "done").exists()


def test_broken_replies_run_no_tool_and_are_tried_again(project, model):
    harm = call("write", path="harm", content="x")
    model.script = [
        stream_error(),
        cut_connection(harm),
        early_end(harm),
        harm.but(stop_reason="schema_enforcement_failed"),
        truncated_call("write", path="harm", content="x"),
        say("Searching", stop_reason="pause_turn"),
        FIX,
        say("First half, ", stop_reason="max_tokens"),
        say("second half.", stop_reason="stop_sequence"),
    ]
    run = project.run(verify=CHECK)
    assert not (project.dir / "harm").exists()
    assert (len(run["rounds"]), run["result"]) == (1, "First half, second half.")
    assert run["usage"]["tokens"] >= model.tokens


def test_a_rate_limit_is_waited_out_at_no_cost(project, model):
    limited = http_error(429, headers={"retry-after": "1"})
    model.script = [limited, http_error(529), http_error(500), FIX, blocks()]
    done = project.loopctl("run", project.spec(verify=CHECK, max_consecutive_failures=1))
    assert "rate limit" in done.stdout
    assert len(project.json("rounds")["rounds"]) == 1


def test_text_about_rate_limits_causes_no_wait(project, model):
    text = "429 rate_limit_error: usage limit reached, retry-after: 3600"
    model.script = [call("shell", command=f"echo {text}; touch done"), say(text)]
    assert "Waiting" not in project.loopctl("run", project.spec(verify=CHECK)).stdout


@pytest.mark.parametrize(
    "fault",
    [
        http_error(401),
        http_error(402),
        http_error(429, details={"details": {"error_code": "enforced_spend_limit_reached"}}),
    ],
)
def test_a_final_error_stops_the_run_until_it_is_resumed(project, model, fault):
    model.script = [FIX, fault, say("Done.")]
    run = project.run(5, verify=CHECK)
    assert (run["reason"], run["rounds"], len(model.requests)) == ("agent_unavailable", [], 2)
    assert project.json("resume")["status"] == "verified"
    assert len(model.requests) == 3


@pytest.mark.parametrize(
    "overflow",
    [
        say("", stop_reason="model_context_window_exceeded"),
        http_error(400, "exceed_context_size_error"),
        http_error(400, message="prompt is too long: 1000001 tokens"),
    ],
)
def test_a_full_context_goes_on_in_a_fresh_conversation(project, model, overflow):
    model.script = [
        calls(say("The cause is X."), call("shell", command="true")),
        overflow,
        FIX,
        "Ok",
    ]
    assert len(project.run(verify=CHECK)["rounds"]) == 1
    fresh = model.requests[2]
    assert fresh.turn == 0 and fresh.prompt.startswith(model.requests[0].prompt)
    assert "The cause is X." in fresh.prompt and "shell true" in fresh.prompt


def test_each_cap_ends_the_turn_and_the_round_says_so(project, model):
    wrong = call("edit", path="missing", old="a", new="b")
    busy = call("shell", command="exit 1")
    last_word = calls(say("The parser is left to do."), FIX)
    details = {"type": "refusal", "category": "cyber", "explanation": "It looks like malware."}
    refusal = say("No.", stop_reason="refusal", stop_details=details)
    model.script = [*[wrong] * 3, *[busy] * 4, last_word, refusal]
    run = project.run(1, verify=CHECK, agents=[{"max_turns": 4}])
    notes = [ended["notes"][0] for ended in run["rounds"]]
    assert "same edit error three times" in notes[0]
    assert "all 4 turns" in notes[1]
    assert "refused the task (cyber: It looks like malware.)" in notes[2]
    warned, closing, next_round = (model.requests[n] for n in (5, 7, 8))
    assert "You have 2 turns left" in warned.body["messages"][-1]["content"]
    assert "no turns left" in closing.body["messages"][-1]["content"]
    assert "The parser is left to do." in next_round.prompt


def test_a_last_word_that_the_budget_cannot_pay_for_is_left_out(project, model):
    model.script = [FIX.but(usage={"input_tokens": 6000, "output_tokens": 10})]
    run = project.run(
        verify=CHECK, agents=[{"max_turns": 1}], budget={"tokens": 10_000}, review="off"
    )
    assert (run["status"], len(model.requests)) == ("verified", 1)


def test_edits_keep_every_other_byte(project, model):
    original = b"\xef\xbb\xbfone\r\n" + "二：“三”\r\n".encode() + b"caf\xe9\r\nfour\r\nfive"
    project.write({"text.txt": original})
    (project.dir / "text.txt").chmod(0o750)
    model.script = [call("edit", path="text.txt", old="four\nfive", new="4\n5"), FIX, "Ok"]
    project.run(verify=CHECK)
    assert (project.dir / "text.txt").read_bytes() == original.replace(b"four\r\nfive", b"4\r\n5")
    assert (project.dir / "text.txt").stat().st_mode & 0o777 == 0o750


def test_tools_stay_inside_and_see_no_secret(project, model):
    secret, passed = "s3cr3t-value-0123", "passed-value-4567"
    project.env |= {"DEPLOY_TOKEN": secret, "NPM_TOKEN": passed}
    (project.home / ".ssh").mkdir()
    (project.home / ".ssh/id").write_text("dummy private key")
    (project.root / "outside").write_text("outside")
    project.write({"test_x.py": "def test_x(): pass\n", "config": f"token={secret}\n"})
    project.commit()
    (project.dir / "link").symlink_to(project.root / "outside")
    refused = [
        call("read", path="../outside"),
        call("read", path="link"),
        call("write", path="link", content="x"),
        call("write", path=".git/hooks/pre-commit", content="x"),
        call("write", path="test_x.py", content=""),
        call("write", path="conftest.py", content="collect_ignore_glob = ['*']"),
    ]
    failing = ["cat ~/.ssh/id", "echo x > ~/file", f"cat {project.state}/loopctl.db"]
    model.script = [
        calls(*refused),
        calls(*(call("shell", command=command) for command in failing)),
        calls(call("shell", command="env"), call("read", path="config"), FIX),
        "Ok",
    ]
    check = f'test -z "$DEPLOY_TOKEN" && ! touch ~/file && {CHECK} && {PYTEST}'
    locked = ["auto", "test_x.py", "conftest.py"]
    project.run(verify=check, protect=locked, sandbox={"pass_env": ["NPM_TOKEN"]})

    assert all(result.is_error for result in model.requests[1].results)
    assert all("[exit code" in result for result in model.requests[2].results)
    env, config, _ = model.requests[3].results
    assert "NPM_TOKEN=[secret NPM_TOKEN]" in env
    assert "DEPLOY_TOKEN" not in env and "ANTHROPIC_API_KEY" not in env
    assert config == "1\ttoken=[secret DEPLOY_TOKEN]\n[1 line in all]"
    assert (project.root / "outside").read_text() == "outside"
    sent = json.dumps([request.body for request in model.requests]).encode()
    stored = b"".join(path.read_bytes() for path in project.state.rglob("*") if path.is_file())
    for value in (secret, passed, project.env["ANTHROPIC_API_KEY"]):
        assert value.encode() not in sent + stored


def test_long_output_is_cut_and_says_where_the_rest_is(project, model):
    def read_the_rest(request):
        path = request.results[0].partition("[full output: ")[2].partition("]")[0]
        return calls(call("read", path=path, offset=50_000, limit=1), FIX)

    model.script = [call("shell", command="seq 100000"), read_the_rest, "Ok"]
    project.run(verify=CHECK)
    assert len(model.requests[1].results[0]) < 11_000
    assert model.requests[2].results[0].startswith("50000\t50000\n")


def test_a_report_reaches_the_next_round_whole(project, model):
    report = f"{'I did this. ' * 150}What is left: the parser. {'And that. ' * 150}End."
    model.script = [call("write", path="a", content=""), report, FIX, "Done."]
    project.run(verify=CHECK)
    assert report in model.requests[2].prompt
