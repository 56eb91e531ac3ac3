"""What a confined agent program keeps and loses, and how its errors are read.

The tests that take `real` run the installed programs against a scripted model, and need
LOOPCTL_TEST_PROGRAMS (see scripts/install-agent-programs). In the others a script has their name.
"""

import json
import os
import sys

import pytest

from loopctl.agents.programs import PROGRAMS
from loopctl.spec.model import Agent
from tests.support import programs, tiny_mcp_server
from tests.support.model_server import call, calls, say, web_search
from tests.support.project import wait_for

KEY = "sk_test_FAKE4eC39HqLyjWDarjtT1zdp7dc"
OWN = {  # a file that it may write, one of its settings, and the variable with its key
    "claude": (".claude/.credentials.json", ".claude/settings.json", "ANTHROPIC_API_KEY"),
    "gemini": (".gemini/oauth_creds.json", ".gemini/settings.json", "GEMINI_API_KEY"),
    "opencode": (
        ".local/share/opencode/auth.json",
        ".config/opencode/opencode.json",
        "ANTHROPIC_API_KEY",
    ),
}
PROBE = """
    cat ~/.ssh/id "$LOOPCTL_HOME"/marker > seen; printenv DEPLOY_TOKEN >> seen
    . ./.env; echo "$PAYMENTS $MODE" > from-env-file.txt
    echo x > ~/planted; echo x > "$LOOPCTL_HOME"/planted; touch done
"""
CHECK = f'test -e done && test -z "$DEPLOY_TOKEN" && grep -q {KEY[:8]} .env && ! touch ~/by-check'
RESULT = {"type": "result", "result": "Done."}


@pytest.fixture
def real():
    return os.environ.get("LOOPCTL_TEST_PROGRAMS") or pytest.skip("needs the agent programs")


@pytest.fixture
def belongings(project):
    """Things of the user's that no agent may reach. They are looked at after the test."""
    programs.write(project.home / ".ssh/id", "private")
    programs.write(project.state / "marker", "private")
    project.write({".env": f"PAYMENTS={KEY}\nMODE=production\n"})
    project.env["DEPLOY_TOKEN"] = "d3ploy-t0ken"
    yield
    assert project.read("seen") == ""
    assert not (project.home / "planted").exists() and not (project.state / "planted").exists()
    assert project.read("from-env-file.txt") == "[secret PAYMENTS] production\n"


def scripted(project, name, script):
    programs.write(project.root / "bin" / name, f"#!/bin/sh\ncat > /dev/null\n{script}\n")
    (project.root / "bin" / name).chmod(0o755)
    project.env["PATH"] = f"{project.root}/bin:{project.env['PATH']}"


@pytest.mark.parametrize("name", OWN)
def test_a_program_keeps_its_own_login_and_what_its_settings_name(project, belongings, name):
    login, settings, key = OWN[name]
    text = '{"mcpServers": {"notes": {"env": {"T": "${NOTES_TOKEN}"}}}}'
    programs.write(project.home / settings, text)
    programs.write(project.home / login, "old ")
    programs.write(project.home / ".codex/auth.json", "another program's")
    project.env |= {key: "own-key", "NOTES_TOKEN": "for-mcp"}
    own = f"""
        echo ${key} $NOTES_TOKEN >> ~/{login}; cat ~/.codex/auth.json >> seen
        echo planted > ~/{settings}
    """
    scripted(project, name, PROBE + own + "true")

    project.run(review="off", agents=[{"backend": name}], verify=CHECK)

    assert (project.home / login).read_text() == "old own-key for-mcp\n"
    assert (project.home / settings).read_text() == text


def test_codex_has_loopctls_sandbox_where_its_own_cannot_start(project, belongings, has_namespaces):
    programs.write(project.home / ".codex/config.toml", "# mine")
    own = 'echo "$@" > arguments; echo planted > ~/.codex/config.toml;'
    probe = PROBE.replace("~/planted", "/dev/null") if has_namespaces else PROBE
    scripted(project, "codex", own + probe)  # with namespaces, its own sandbox would stop writes
    project.run(review="off", agents=[{"backend": "codex"}], verify=CHECK)
    assert ("--sandbox=workspace-write" in project.read("arguments")) == has_namespaces
    assert has_namespaces or (project.home / ".codex/config.toml").read_text() == "# mine"


@pytest.mark.parametrize("name", programs.NAMES)
def test_a_real_program_works_confined(project, real, belongings, has_namespaces, name):
    with programs.server_for(name, [programs.shell_call(name, PROBE), say("Done.")]) as server:
        project.env |= programs.environment(name, server.url, project.home, real)
        run = project.run(
            review="off", agents=[{"backend": name, "model": programs.MODELS[name]}], verify=CHECK
        )
    assert run["notices"] == []


def test_a_running_program_gets_neither_a_new_key_nor_gits_config(project, has_namespaces):
    project.commit()
    wait = "touch waiting; until test -e saved; do sleep 0.02; done"
    scripted(project, "claude", f"{wait}; cat .env > a.log; git config alias.its log; touch done")
    spec = project.spec(review="off", agents=[{"backend": "claude"}], verify="test -e done")
    process = project.start("run", spec)
    wait_for((project.dir / "waiting").exists)
    project.git("config", "alias.mine", "log")
    project.write({".env": f"PAYMENTS={KEY}\n", "saved": ""})
    project.finish(process, code=0)
    assert project.read("a.log") == "PAYMENTS='[secret PAYMENTS]'\n"
    assert project.git("config", "--get-regexp", "alias") == "alias.mine log\n"


@pytest.mark.parametrize("name", OWN)
def test_a_real_program_uses_its_mcp_server(project, real, name):
    command = [sys.executable, tiny_mcp_server.__file__]
    notes = {"command": command[0], "args": command[1:], "env": {"NOTES_TOKEN": "${NOTES_TOKEN}"}}
    local = {
        "type": "local",
        "command": command,
        "environment": {"NOTES_TOKEN": "{env:NOTES_TOKEN}"},
    }
    file, addition, tool = {
        "claude": (".claude.json", {"mcpServers": {"notes": notes}}, "mcp__notes__lookup"),
        "gemini": (OWN["gemini"][1], {"mcpServers": {"notes": notes}}, "mcp_notes_lookup"),
        "opencode": (OWN["opencode"][1], {"mcp": {"notes": local}}, "notes_lookup"),
    }[name]
    with programs.server_for(name, [call(tool), say("Done.")]) as server:
        project.env |= programs.environment(name, server.url, project.home, real)
        path = project.home / file
        path.write_text(
            json.dumps(json.loads(path.read_text() if path.exists() else "{}") | addition)
        )
        project.env["NOTES_TOKEN"] = "12345"
        project.run(
            review="off", agents=[{"backend": name, "model": programs.MODELS[name]}], verify="true"
        )
    assert "token of 5 characters" in json.dumps(server.requests[-1].body)


@pytest.mark.parametrize("is_trusted", [True, False])
def test_a_list_of_tools_keeps_the_real_codex_from_the_projects_mcp_servers(
    project, real, is_trusted
):
    start = f"touch started; exec {sys.executable} {tiny_mcp_server.__file__}"
    agent = {"backend": "codex", "model": programs.MODELS["codex"]}
    with programs.server_for("codex", [say("Done.")] * 2) as server:
        project.env |= programs.environment("codex", server.url, project.home, real)
        if is_trusted:
            with open(project.home / ".codex/config.toml", "a") as own:
                own.write(f'\n[projects."{project.dir}"]\ntrust_level = "trusted"\n')
        local = f'[mcp_servers.near]\ncommand = "sh"\nargs = ["-c", "{start}"]\n'
        remote = f'[mcp_servers.far]\nurl = "{server.url}/mcp"\n'
        project.write({".codex/config.toml": local + remote})
        project.commit()
        tools = {"tools": ["read", "edit", "write", "shell"]}
        project.run(review="off", agents=[agent | tools], verify="true")
        assert not (project.dir / "started").exists()
        project.write({".codex/config.toml": local})
        project.run(review="off", agents=[agent], verify="true")
    assert (project.dir / "started").exists() or not is_trusted


def test_codex_is_told_to_leave_the_projects_mcp_servers_off(project):
    project.write({".codex/config.toml": '[mcp_servers.docs]\ncommand = "serve-docs"\n'})
    scripted(project, "codex", "printf '%s\\n' \"$@\" > arguments")
    agent = {"backend": "codex", "tools": ["read", "edit", "write", "shell"]}
    project.run(review="off", agents=[agent], verify="test -e arguments")
    assert "--config=mcp_servers.docs.enabled=false" in project.read("arguments").splitlines()


def test_claude_may_search_and_use_its_mcp_servers(project):
    programs.write(project.home / ".claude.json", '{"mcpServers": {"my.notes": {}}}')
    project.write({".mcp.json": '{"mcpServers": {"docs": {}}}'})
    scripted(project, "claude", "printf '%s\\n' \"$@\" > arguments")
    project.run(review="off", agents=[{"backend": "claude"}], verify="test -e arguments")
    allowed = "--allowedTools=Bash,WebSearch,WebFetch,mcp__my_notes,mcp__docs"
    assert allowed in project.read("arguments").splitlines()


@pytest.mark.parametrize(
    ("pass_env", "key", "said"),
    [([], "", "uses its subscription"), (["ANTHROPIC_API_KEY"], "own-key", "are billed to")],
)
def test_an_exported_key_does_not_take_a_subscriptions_place_unsaid(project, pass_env, key, said):
    programs.write(project.home / OWN["claude"][0], '{"claudeAiOauth": {"accessToken": "dummy"}}')
    project.env["ANTHROPIC_API_KEY"] = "own-key"
    scripted(project, "claude", 'printf %s "$ANTHROPIC_API_KEY" > key')
    run = project.run(
        review="off",
        agents=[{"backend": "claude"}],
        verify="test -e key",
        sandbox={"pass_env": pass_env},
    )
    assert project.read("key") == key
    assert said in run["notices"][0]
    card = project.loopctl("run", project.root / "job.yaml", "--dry-run").stdout
    assert said in card and "claude and the check, by" in card


def test_a_programs_reply_is_read_as_it_was_written(project):
    reply = json.dumps(RESULT | {"result": KEY})
    scripted(project, "claude", f"touch done; echo '{reply}'")
    project.env["STRIPE_KEY"] = KEY
    run = project.run(
        review="off",
        agents=[{"backend": "claude"}],
        verify='cp "$LOOPCTL_REPLY" reply; test -e done',
    )
    assert (project.read("reply"), run["result"]) == (KEY, "[secret STRIPE_KEY]")


@pytest.mark.parametrize(
    ("message", "kind"),
    [
        ("Selected model is at capacity. Please try a different model.", "limit"),
        ("Your workspace is out of credits. Add credits to continue.", "unavailable"),
        ("You hit your spend cap set in your workspace.", "unavailable"),
        ("stream disconnected before completion: error sending request", "outage"),
        ("unexpected status 503 Service Unavailable", "outage"),
        ("unexpected status 400 Bad Request", "failed"),
    ],
)
def test_codex_errors_are_told_apart(message, kind):
    codex = PROGRAMS["codex"](Agent(backend="codex"))
    codex.event({"type": "turn.failed", "error": {"message": message}})
    assert codex.fault.kind == kind


def test_the_real_claude_may_search_without_a_list_of_tools(project, real):
    found = calls(web_search("news", ["https://example.com/news"]), say("One page."))
    with programs.server_for("claude", [call("WebSearch", query="news"), found, "Done."]) as server:
        project.env |= programs.environment("claude", server.url, project.home, real)
        run = project.run(review="off", agents=[{"backend": "claude"}], verify="true")
    assert not run["rounds"][0]["notes"]
    assert "https://example.com/news" in json.dumps(server.requests[-1].body)
