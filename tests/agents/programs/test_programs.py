"""claude, codex, gemini and opencode through the real command, with a scripted model.

By default a stand-in replays what each program printed in these same tests. With
LOOPCTL_TEST_PROGRAMS=FOLDER (see scripts/install-agent-programs) the real programs run, and with
LOOPCTL_RECORD=1 as well they are recorded afresh.
"""

import json
import os
import re
import shlex
import socket
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path

import pytest

from loopctl.process.sandbox import linux
from tests.support import programs, stand_in
from tests.support.model_server import call, calls, http_error, say, web_search
from tests.support.project import need

INSTALLED = os.environ.get("LOOPCTL_TEST_PROGRAMS") and Path(os.environ["LOOPCTL_TEST_PROGRAMS"])
RECORDINGS = Path(__file__).parents[2] / "data/programs"

CHECK = f"{shlex.quote(sys.executable)} -SBc 'import calc; assert calc.add(2, 3) == 5'"
FIX = "echo 'def add(a, b): return a + b' > calc.py"
USAGE = {"input_tokens": 1000, "cache_read_input_tokens": 2000, "output_tokens": 100}
TOKENS = sum(USAGE.values())
ALARMING = "429 Too Many Requests: You've hit your usage limit. Please run /login"
YEAR_2100 = 4102444800

every_program = pytest.mark.parametrize("name", programs.NAMES)


class Trial:
    """A loop of one round around one program."""

    def __init__(self, project, stack):
        self.project, self.env, self._stack = project, project.env, stack
        project.write({"calc.py": "def add(a, b): return a - b\n"})
        self._bin, self._starts = project.root / "bin", project.tmp / "starts"
        self._bin.mkdir()
        self._starts.touch()
        (self._bin / "git").symlink_to(need("git"))
        self.env["PATH"] = str(self._bin)  # so that no program of this machine's is found

    def install(self, name, scenario, script, url=None):
        self.server = self._stack.enter_context(programs.server_for(name, script))
        home = self.project.home
        self.env |= programs.environment(name, url or self.server.url, home, INSTALLED or home)
        if self.env.pop("ANTHROPIC_API_KEY", None):  # claude, on a subscription
            self.env["CLAUDE_CODE_OAUTH_TOKEN"] = "dummy"
        if INSTALLED and not os.environ.get("LOOPCTL_RECORD"):
            assert (INSTALLED / "bin" / name).exists()
            return
        if not linux.has_namespaces(True):
            self.env["WITHOUT_NAMESPACES"] = "1"
        recording = RECORDINGS / name / f"{scenario}.jsonl"
        if INSTALLED:
            programs.write(recording, "")
            self.env["RECORD_FROM"] = str(INSTALLED.resolve() / "bin" / name)
        command = [sys.executable, "-IS", stand_in.__file__, str(recording), str(self._starts)]
        (self._bin / name).write_text(f'#!/bin/sh\nexec {shlex.join(command)} "$@"\n')
        (self._bin / name).chmod(0o755)
        self.env["PATH"] = f"{self._bin}:{self.env['PATH']}"

    def start(self, name, agent=None, flags=(), **spec):
        agent = {"backend": name, "model": programs.MODELS[name], **(agent or {})}
        spec = {"goal": "Fix add.", "verify": CHECK, "max_rounds": 1, "agents": [agent], **spec}
        spec["review"] = "off"  # a recording holds one task
        if "RECORD_FROM" in self.env:
            spec["sandbox"] = {"write": [str(RECORDINGS)], **spec.get("sandbox", {})}
        spec = self.project.spec(**spec)
        self._process = self.project.start("run", spec, "--events", *flags, stdout=subprocess.PIPE)
        self.events = []

    def change_limits(self, statement):
        """Shorten a wait of loopctl's own."""
        imports = "from loopctl.agents import programs\nfrom loopctl.agents.programs import monitor"
        programs.write(self.project.root / "patch/sitecustomize.py", f"{imports}\n{statement}")
        self.env["PYTHONPATH"] = str(self.project.root / "patch")

    def read_until(self, wanted):
        for line in self._process.stdout:
            self.events.append(json.loads(line))
            if wanted(self.events[-1]):
                return self.events[-1]
        return None

    def finish(self, code):
        with self._process.stdout:
            self.read_until(lambda event: False)
        assert not [event for event in self.all("notice") if "new way" in event["text"]]
        return self.project.finish(self._process, code)

    def run(self, name, agent=None, code=0, **spec):
        self.start(name, agent, **spec)
        return self.finish(code)

    def all(self, kind):
        return [event for event in self.events if event["type"] == kind]

    def spent(self, *fields):
        fields = fields or ("input", "cache_read", "cache_write", "output")
        return sum(event["usage"].get(field, 0) for event in self.all("spent") for field in fields)

    @property
    def stopped(self):
        return self.all("run_stopped")[-1]

    @property
    def round(self):
        results = [event.get("result") for event in self.all("step_done")]
        return next(r for r in results if isinstance(r, dict) and r.get("round") == 1)

    @property
    def sent(self):
        """What the model was sent, or in a replay the program."""
        if INSTALLED:
            return json.dumps(self.server.requests[0].body)
        return json.loads(self._starts.read_text().splitlines()[0])["prompt"]


@pytest.fixture
def trial(project):
    with ExitStack() as stack:
        yield Trial(project, stack)


def shell(name, command, **options):
    return programs.shell_call(name, command).but(usage=USAGE, **options)


def repair(name):
    return [shell(name, FIX), say("Fixed.", usage=USAGE)]


def usage_limit(name, lifts):
    """How each service says that a plan is used up: for a moment, or for a long time."""
    reset = int(time.time()) + 2 if lifts else YEAR_2100
    if name == "claude":
        headers = {"status": "rejected", "reset": reset, "representative-claim": "five_hour"}
        prefixed = {f"anthropic-ratelimit-unified-{key}": value for key, value in headers.items()}
        return http_error(429, headers=prefixed)
    if name == "codex":
        headers = {"x-codex-primary-used-percent": 100, "x-codex-primary-reset-at": reset}
        return http_error(429, "usage_limit_reached", headers, details={"resets_at": reset})
    if name == "gemini":
        rpc = "type.googleapis.com/google.rpc"
        details = [
            {
                "@type": f"{rpc}.ErrorInfo",
                "reason": "QUOTA_EXHAUSTED",
                "domain": "cloudcode-pa.googleapis.com",
            },
            {"@type": f"{rpc}.RetryInfo", "retryDelay": "0.5s" if lifts else "7200s"},
        ]
        return http_error(429, "RESOURCE_EXHAUSTED", details={"details": details})
    headers = {"retry-after": 1 if lifts else 7200}
    return http_error(429, headers=headers, message="This would exceed your rate limit.")


@every_program
def test_a_repair_ends_verified_and_is_counted(trial, name):
    trial.project.write({"private.txt": "never-attached"})
    looking = calls(say(ALARMING), shell(name, f'echo "{ALARMING}" >&2; {FIX}'), usage=USAGE)
    trial.install(name, "repair", [looking, say(f"Fixed. {ALARMING}", usage=USAGE)])
    goal = "/help with add, as @private.txt says."

    trial.run(name, {"role": "A careful fixer."}, goal=goal)

    assert trial.stopped["status"] == "verified"
    assert trial.stopped["result"] == f"Fixed. {ALARMING}"
    assert trial.round["changed"] == ["calc.py"]
    assert not trial.all("idle"), "words about a limit are no limit"
    assert any("echo" in event["text"] for event in trial.all("activity"))
    assert (trial.spent(), trial.spent("cache_read"), trial.spent("output")) == (
        2 * TOKENS,
        4000,
        200,
    )
    assert 0.001 < trial.spent("usd") < 0.1
    assert "A careful fixer." in trial.sent
    assert "/help with add" in trial.sent
    assert "never-attached" not in trial.sent


@every_program
def test_a_refused_login_is_agent_unavailable(trial, name):
    trial.install(name, "login", lambda request: http_error(401, message="Bad key."))

    trial.run(name, code=5)

    assert trial.stopped["reason"] == "agent_unavailable"
    assert f"run `{name}" in trial.stopped["message"]


@every_program
def test_a_limit_that_lifts_costs_no_round(trial, name):
    trial.install(name, "limit-lifts", [lambda _: usage_limit(name, lifts=True), *repair(name)])

    trial.run(name)

    assert not trial.round.get("notes")
    assert trial.spent() == 2 * TOKENS
    if name in ("gemini", "opencode"):  # they sit out a short wait themselves
        assert any("retrying" in event["text"].lower() for event in trial.all("activity"))
    else:
        assert "usage limit" in trial.all("idle")[0]["why"]


@every_program
def test_a_limit_that_holds_is_shown_and_can_be_cancelled(trial, name):
    limit = usage_limit(name, lifts=False)
    trial.install(name, "limit-holds", lambda request: limit)
    trial.start(name)

    shown = trial.read_until(lambda event: "limit" in event.get("why", event.get("text", "")))
    trial.project.loopctl("cancel")

    trial.finish(130)
    if name != "opencode":  # which keeps the reset time to itself
        reset = shown["at"] + 7200 if name == "gemini" else YEAR_2100
        assert shown["until"] == pytest.approx(reset, abs=120, rel=0)


def test_a_program_that_keeps_retrying_is_relieved_of_the_wait(trial):
    trial.install("opencode", "retrying", lambda request: usage_limit("opencode", lifts=False))
    trial.change_limits("monitor.MAX_RETRYING_SECONDS = 0")
    trial.start("opencode")

    idle = trial.read_until(lambda event: event["type"] == "idle")
    trial.project.loopctl("cancel")

    trial.finish(130)
    assert "rate limit" in idle["why"]


@pytest.fixture
def no_network():
    """An address that refuses every connection."""
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{unheard.getsockname()[1]}"


@every_program
def test_a_lost_network_is_shown_and_can_be_cancelled(trial, name, no_network):
    trial.install(name, "no-network", [], url=no_network)
    limits = "monitor.MAX_OWN_WAIT_SECONDS = monitor.MAX_RETRYING_SECONDS = 0"
    trial.change_limits(f"{limits}; programs.WAITS['outage'] = (900, 900)")
    trial.start(name)

    idle = trial.read_until(lambda event: event["type"] == "idle")
    trial.project.loopctl("cancel")

    trial.finish(130)
    assert f"{name} cannot reach its model" in idle["why"]


def test_a_failing_service_costs_no_round_once_it_is_back(trial):
    trial.install("claude", "outage", [shell("claude", "true"), http_error(503), *repair("claude")])
    trial.env["CLAUDE_CODE_MAX_RETRIES"] = "0"
    trial.change_limits("programs.WAITS['outage'] = (0, 0)")

    trial.run("claude")

    assert "cannot reach its model" in trial.all("idle")[0]["why"]
    assert not trial.round.get("notes")


def test_an_outage_that_never_ends_is_agent_unavailable(trial):
    trial.install("claude", "outage-holds", lambda request: http_error(503))
    trial.env["CLAUDE_CODE_MAX_RETRIES"] = "0"
    trial.change_limits("programs.OUTAGE_TIMEOUT_SECONDS = 0")

    trial.run("claude", code=5)

    assert "has not reached its model" in trial.stopped["message"]


@every_program
def test_an_error_after_some_work_is_noted_and_the_check_runs(trial, name):
    trial.install(name, "error", [shell(name, FIX), *[http_error(400, message="Malformed")] * 5])

    trial.run(name)

    assert re.search(f"failed in {name}: .*Malformed", trial.round["notes"][0])
    assert trial.spent() == TOKENS


@every_program
def test_no_tools_means_none_and_blocked_calls_are_said(trial, name):
    trial.install(name, "blocked", repair(name))

    trial.run(name, {"tools": []}, code=1)

    assert not trial.round.get("changed")
    assert f"1 tool call blocked by {name}" in " ".join(trial.round["notes"])


@every_program
def test_listed_tools_work_and_no_others_are_offered(trial, name):
    trial.install(name, "tools", repair(name))

    trial.run(name, {"tools": ["read", "edit", "write", "shell"]})

    assert not trial.round.get("notes")
    if INSTALLED:
        offered = json.dumps(trial.server.requests[0].body["tools"])
        assert not re.search(r'(?i)"(name|type)": "\w*(web_?(search|fetch)|task|agent)', offered)


@every_program
def test_max_turns_ends_the_program_and_the_check_still_runs(trial, name):
    never = shell(name, "true", delay=600)
    trial.install(name, "turns", [shell(name, FIX), shell(name, "true", delay=0.3), never])

    trial.run(name, {"max_turns": 2})

    assert "2 turns" in " ".join(trial.round["notes"])
    assert trial.spent() == 2 * TOKENS


@every_program
@pytest.mark.parametrize(("reason", "limit"), [("tokens", 2.5 * TOKENS), ("usd", 0.0001)])
def test_the_budget_stops_the_program(trial, name, reason, limit):
    made = 2 if reason == "tokens" else 1
    script = [*[shell(name, "true", delay=0.3)] * made, shell(name, "true", delay=600)]
    trial.install(name, reason, script)

    trial.run(name, budget={reason: int(limit) or limit}, code=3)

    assert trial.stopped["reason"] == reason
    assert trial.spent() == made * TOKENS


def test_a_model_with_no_price_gets_a_token_ceiling(trial):
    trial.install("opencode", "unpriced", repair("opencode"))

    trial.run("claude", flags=["--backend", "opencode"])  # which leaves the model to opencode

    assert trial.spent("usd") == 0
    assert trial.all("limits_changed")[0]["limits"]["tokens"] == 2_000_000 + TOKENS
    assert "No price is known" in trial.all("notice")[0]["text"]


def test_claude_reports_what_its_searches_found(trial):
    found = calls(web_search("news", ["https://example.com/news"]), say("One page."))
    trial.install("claude", "search", [call("WebSearch", query="news"), found, "No changes."])

    trial.run("claude", {"tools": ["web_search"]}, workspace="none", verify="true")

    assert [event["urls"] for event in trial.all("searched")] == [["https://example.com/news"]]


@pytest.mark.parametrize(
    ("name", "tools", "advice"),
    [
        ("gemini", None, "npm install -g @google/gemini-cli`, then set GEMINI_API_KEY"),
        ("codex", ["read"], "all together or not at all"),
        ("codex", ["web_fetch"], "no web_fetch"),
        ("opencode", ["read", "edit"], "edit and write together"),
    ],
)
def test_what_cannot_work_is_refused_before_a_run(trial, name, tools, advice):
    done = trial.run(name, {"tools": tools} if tools else {}, code=2)

    assert advice in " ".join(done.stderr.split())
    assert not trial.events
