import itertools

from tests.support.model_server import call, say

CHECK = "test -f done"
FIX = call("write", path="done", content="yes")


def wordy(turns):
    """An agent that uses all the output that it is allowed, and finishes after so many turns."""
    serial = itertools.count()

    def script(request):
        usage = {"input_tokens": request.size // 4, "output_tokens": 3000}
        if request.turn > turns:
            return say("Done.", usage=usage)
        work = call("shell", command=f"echo {next(serial)}")
        return (FIX if request.turn == turns else work).but(usage=usage)

    return script


def test_the_token_ceiling_is_hard_and_a_higher_one_goes_on(project, model):
    model.script = wordy(6)
    run = project.run(3, verify=CHECK, budget={"tokens": "12k", "warn_tokens": 5000})
    assert (run["status"], run["reason"]) == ("stopped", "tokens")
    assert 5000 < run["usage"]["tokens"] == model.tokens <= 12_000
    assert [notice for notice in run["notices"] if "5,000 tokens" in notice]

    calls_made = len(model.requests)
    assert project.json("resume", code=3)["usage"] == run["usage"]
    assert len(model.requests) == calls_made

    resumed = project.json("resume", "--tokens", "100k")
    assert resumed["usage"]["tokens"] == model.tokens
    assert [request.turn for request in model.requests] == list(range(8))


def test_the_dollar_budget_is_hard(project, model):
    model.script = wordy(6)
    run = project.run(3, verify=CHECK, budget={"usd": 0.08})
    assert run["reason"] == "usd" and 0.05 < run["usage"]["usd"] <= 0.08
    assert project.json("resume", "--usd", "$1")["status"] == "verified"


def test_parallel_agents_stay_under_the_ceiling_together(project, model):
    model.script = wordy(40)
    team = [{"name": name} for name in "abcd"]
    run = project.run(3, verify=CHECK, agents=team, team="parallel", budget={"tokens": 150_000})
    assert 130_000 < run["usage"]["tokens"] == model.tokens <= 150_000


def test_input_that_a_gateway_adds_is_reserved_for_once_seen(project, model):
    model.script = lambda _: say("Done.", usage={"input_tokens": 6000, "output_tokens": 10})
    team = [{"name": name} for name in "abcd"]
    run = project.run(3, verify=CHECK, agents=team, team="parallel", budget={"tokens": 16_000})
    assert run["usage"]["tokens"] == model.tokens == 12_020


def test_the_time_budget_stops_an_agent_and_a_higher_one_goes_on(project):
    agent = f"test -f {project.root}/go && touch done || sleep 600"
    run = project.run(3, verify=CHECK, agent=agent, budget={"time": "1s"})
    assert (run["reason"], run["rounds"]) == ("time", [])
    (project.root / "go").touch()
    assert project.json("resume", "--time", "1h")["status"] == "verified"


def test_a_model_with_no_price_gets_a_token_ceiling(project, model):
    card = project.loopctl("run", project.spec(verify=CHECK), "--model", "local-7b", "--dry-run")
    assert "No known price for local-7b" in card.stdout and "2,000,000 tokens" in card.stdout


def test_the_time_budget_counts_on_after_the_clock_goes_back(project):
    source = """
        import time
        from loopctl import graph

        @graph(id="flow")
        def flow(g):
            real = time.time
            time.time = lambda: real() - 86400
            g.sh("long", "sleep 600")
    """
    project.write({"flow.py": source})
    run = project.json("run", "flow.py", "--time", "2s", code=3)
    assert run["reason"] == "time" and 2 <= run["seconds"] < 600
    assert project.json("show")["seconds"] == run["seconds"]
