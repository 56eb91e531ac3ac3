"""Steering a run from outside: `tell`, more rounds, questions. Agents and models are scripted."""

import json
import shlex

import pytest

from tests.support.project import wait_for
from tests.support.replies import call, say

WAIT = "touch ../began; until test -e ../go; do sleep 0.05; done"
KEEP_PROMPT = "cat > ../prompt$LOOPCTL_ROUND"


def printed_next(done):
    """The arguments of the command that follows `Next:`."""
    [line] = [line for line in done.stdout.splitlines() if line.startswith("Next:")]
    return shlex.split(line)[2:]


def test_a_live_built_in_agent_hears_with_its_very_next_request(project, model):
    model.script = [call("shell", command=WAIT), say("Heard."), say("Still.")]
    spec = project.spec(verify="test $LOOPCTL_ROUND = 2", sandbox="off", protect=[])
    running = project.start("run", spec, "--json")
    wait_for((project.root / "began").exists)
    assert "Told." in project.loopctl("tell", "job", "Leave the parser alone.").stdout
    (project.root / "go").touch()
    done = project.finish(running, 0).json
    heard = [json.dumps(x.body).count("Leave the parser alone.") for x in model.requests[:3]]
    assert heard == [0, 1, 1]
    assert [message["text"] for message in done["told"]] == ["Leave the parser alone."]
    assert "Leave the parser alone." in project.loopctl("show").stdout


def test_any_other_agent_hears_at_every_later_task(project):
    spec = project.spec(agent=f"{KEEP_PROMPT}; {WAIT}", verify="test $LOOPCTL_ROUND = 3")
    running = project.start("run", spec)
    wait_for((project.root / "began").exists)
    project.loopctl("tell", "job", "Try {{ x }} and $(this).")
    (project.root / "go").touch()
    project.finish(running, 0)
    prompts = [(project.root / f"prompt{number}").read_text() for number in (1, 2, 3)]
    assert [text.count("Try {{ x }} and $(this).") for text in prompts] == [0, 1, 1]
    assert "has ended" in project.loopctl("tell", "job", "More.", code=2).stderr


def test_what_cannot_be_told(project):
    agent = 'loopctl tell "$LOOPCTL_RUN" "Skip the tests." 2> ../refusal'
    project.run(1, agent=agent, verify="false", max_rounds=1)
    assert "own agents" in (project.root / "refusal").read_text()
    for arguments, words in [
        ([" "], "empty"),
        (["x" * 40_000], "32,000"),
        (["x", "--step", "k"], "no question"),
    ]:
        assert words in project.loopctl("tell", "job", *arguments, code=2).stderr
    assert project.json("show")["told"] == []


def test_a_blocked_run_notifies_and_goes_on_once_told(project):
    agent = "if grep -q 5432; then touch fixed; else echo 'BLOCKED: Which port?'; fi"
    spec = project.spec(agent=agent, verify="test -e fixed", notify="cat >> ../news")
    stop = project.loopctl("run", spec, code=4)
    assert printed_next(stop)[0] == "tell"
    assert project.json("tell", "job", "I do not know.", code=4)["reason"] == "blocked"
    news = [json.loads(line) for line in (project.root / "news").read_text().splitlines()]
    assert [each["reason"] for each in news] == ["blocked", "blocked"]
    assert "Which port?" in news[0]["message"] and "loopctl tell" in news[0]["message"]
    assert len(project.json("tell", "job", "It is 5432.")["rounds"]) == 3


@pytest.mark.parametrize(
    ("limit", "agent"),
    [
        ("max_rounds", "echo $LOOPCTL_ROUND > work"),
        ("max_consecutive_failures", "echo $LOOPCTL_ROUND > work"),
        ("max_stalled_rounds", "true"),
    ],
)
def test_a_loop_that_gave_up_names_its_limit_and_goes_on_as_printed(project, limit, agent):
    keys = {"agent": f"{KEEP_PROMPT}; {agent}", "verify": "test $LOOPCTL_ROUND = 4", limit: 2}
    stop = project.loopctl("run", project.spec(**keys), code=1)
    assert f"The limit was {limit}: 2." in stop.stdout
    assert "at least 3" in project.loopctl("resume", "--max-rounds", "2", code=2).stderr
    project.loopctl("tell", "job", "Look again.")
    done = project.json(*printed_next(stop))
    assert [each["passed"] for each in done["rounds"]] == [False, False, False, True]
    prompt = (project.root / "prompt3").read_text()
    assert "Round 2" in prompt and "Look again." in prompt
    assert "has ended" in project.loopctl("resume", "--max-rounds", "9", code=2).stderr


def test_a_budget_from_a_flag_is_named_when_it_runs_out(project, model):
    model.script = lambda _: say("Done.")
    stop = project.loopctl("run", project.spec(verify="true"), "--tokens", "100", code=3)
    assert "The limit was budget.tokens: 100." in stop.stdout
    assert project.json(*printed_next(stop))["status"] == "verified"
    assert "0 allows no work" in project.loopctl("resume", "--usd", "0", code=2).stderr


def test_flags_override_keys_and_keep_their_neighbours(project):
    spec = project.spec(agent="true", verify="make test", budget={"warn_tokens": 5})
    flags = ["--set", "verify.timeout=2m", "--usd", "$3", "--time", "90 min", "--no-sandbox"]
    planned = project.json("run", spec, "--dry-run", *flags)["spec"]
    assert (planned["verify"][0]["run"], planned["verify"][0]["timeout"]) == ("make test", 120)
    assert planned["budget"] == {"usd": 3, "time": 5400, "tokens": None, "warn_tokens": 5}
    assert planned["sandbox"]["enabled"] is False
    assert "did you mean usd" in project.loopctl("run", spec, "--set=budget.ussd=1", code=2).stderr


def test_a_fork_keeps_the_messages_from_before_its_first_step(project):
    project.run(1, agent="true", verify="false", max_rounds=1)
    project.loopctl("tell", "job", "Early.")
    run = project.json("resume", "--max-rounds", "2", code=1)["run"]
    project.loopctl("tell", run, "Late.")
    forked = project.json("fork", run, "--from", "round/2", code=1)
    assert [message["text"] for message in forked["told"]] == ["Early."]


def test_stats_price_a_verified_run_over_every_model_that_it_took(project, model):
    model.script = lambda _: say("Done.")
    team = [{"model": ["claude-haiku-4-5", "claude-sonnet-5-6"]}]
    run = project.run(agents=team, verify="test $LOOPCTL_ROUND = 2", review="off")
    [figures] = project.json("stats")
    by_model = figures["journals"]["usd_by_model"]
    assert len(by_model) == 2 and all(by_model.values())
    assert figures["usd_per_verified"] == run["usage"]["usd"]
    assert sum(by_model.values()) == pytest.approx(run["usage"]["usd"], abs=1e-5)
