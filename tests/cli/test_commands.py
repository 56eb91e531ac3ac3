import os
import pty
import re
import shlex
import subprocess
import sys

import pytest

from loopctl.text import plain
from tests.support.model_server import call, http_error, say
from tests.support.project import BIN, wait_for

CHECK = "test -f done"


def test_the_demo_is_scripted_and_ends_with_a_command_that_works(project):
    done = project.loopctl("demo")
    assert re.findall(r"(\d/\d) passing", done.stdout) == ["0/3", "1/3", "2/3", "4/4"]
    assert "The originals were put back: test_shop.py" in done.stdout
    assert "scripted" in done.stdout and "Verified" in done.stdout
    program, *real = shlex.split(done.stdout.splitlines()[-1])
    assert program == "loopctl"
    again = project.json(*real, "--agent-command", "true", "--max-rounds", 1, code=1)
    assert again["baseline"]["score"] == {"passed": 0, "failed": 3, "total": 3}


def test_a_dry_run_prints_the_card_and_runs_nothing(project):
    project.write({"tests/test_a.py": ""})
    spec = project.spec(verify="pytest; touch ran", agent="touch ran", budget={"usd": 2})
    card = project.loopctl("run", spec, "--dry-run").stdout
    for expected in (
        "pytest",
        "4 rounds",
        "$2.00",
        str(project.dir),
        "1 test file",
        "not confined",
    ):
        assert expected in card
    assert not (project.dir / "ran").exists() and project.json("runs") == []


def test_a_bad_spec_exits_2_with_file_line_and_cause(project):
    project.write({"bad.yaml": "goal: g\nverify: touch ran\nmax_round: 3\n"})
    for command in ("run", "validate"):
        done = project.loopctl(command, "bad.yaml", code=2)
        assert re.search(r"bad.yaml:3: max_round.*did you mean max_rounds", done.stderr)
    assert not (project.dir / "ran").exists()
    assert "verify" in project.json("schema")["properties"]


def test_a_run_is_found_by_prefix_loop_or_directory(project):
    first = project.run(verify=CHECK, agent="touch done", name="first")["run"]
    elsewhere = project.root / "elsewhere"
    elsewhere.mkdir()
    second = project.json(
        "run", project.spec(verify="false", agent="true"), "-C", elsewhere, code=1
    )
    for name in ([], [first[:5]], ["first"]):
        assert project.json("show", *name)["run"] == first
    assert [row["run"] for row in project.json("runs")] == [second["run"], first]
    assert [row["run"] for row in project.json("runs", "--status", "verified")] == [first]
    assert "loopctl runs" in project.loopctl("show", "nothing", code=2).stderr
    assert project.state.stat().st_mode & 0o777 == 0o700


def test_two_ways_to_name_the_agent_are_refused(project):
    flags = ["--agent-command", "true", "--backend", "claude"]
    assert "Choose one" in project.loopctl("run", project.spec(verify=CHECK), *flags, code=2).stderr


def test_an_agent_that_is_not_installed_is_unavailable(project):
    run = project.run(5, verify=CHECK, agent="no-such-agent --go")
    assert (run["reason"], run["rounds"]) == ("agent_unavailable", [])


def test_wild_output_is_shown_as_text_and_bounds_the_prompt(project):
    wild = r"printf '\033]0;title\007\033[2J[/markup] \377\376 caf\351\n::error::x\n'"
    noise = "head -c 20000000 /dev/zero | tr '\\0' x"
    agent = f"cat > ../prompt; {wild}; {noise}; {wild} >&2; exit 1"
    spec = project.spec(verify=f"{wild}; {noise}; {wild}; false", agent=agent, max_rounds=2)
    shown = project.loopctl("run", spec, code=1).text
    shown += project.loopctl("rounds", "--round", 1).text
    shown += project.loopctl("logs", "--round", 1).text
    assert "[/markup]" in shown and "\x1b" not in shown and "\n::error" not in shown
    assert (project.root / "prompt").stat().st_size < 16_000


def test_a_closed_pipe_does_not_change_the_verdict(project):
    reader, writer = os.pipe()
    os.close(reader)
    project.loopctl("run", project.spec(verify=CHECK, agent="touch done"), stdout=writer)
    os.close(writer)


def test_a_terminal_gets_a_live_view(project):
    agent = "echo mending; until test -f ../go; do sleep 0.02; done; touch done"
    ours, theirs = pty.openpty()
    spec = project.spec(verify=CHECK, agent=agent)
    process = project.start("run", spec, stdout=theirs, env={"TERM": "xterm", "COLUMNS": "80"})
    os.close(theirs)
    screen = b""
    while b"Verified" not in screen:
        screen += os.read(ours, 4096)
        if b"agent: mending" in screen:
            (project.root / "go").touch()
    project.finish(process, 0)
    os.close(ours)
    for expected in (b"Round 1 of 4", b"failures in a row 0 of 3", b"$0.00 of $10.00"):
        assert expected in screen


def test_the_live_view_shows_the_tools_that_each_member_is_using(project, model):
    wait = call("shell", command="touch done; until test -f $LOOPCTL_INPUT_GO; do sleep 0.02; done")
    model.script = lambda request: say("Done.") if request.turn else wait
    go = project.tmp / "go"
    team = [{"name": "a"}, {"name": "b"}]
    spec = project.spec(verify=CHECK, agents=team, team="parallel", inputs={"go": str(go)})
    ours, theirs = pty.openpty()
    process = project.start("run", spec, stdout=theirs, env={"TERM": "xterm", "COLUMNS": "80"})
    os.close(theirs)
    screen = b""
    while b"Verified" not in screen:
        screen += os.read(ours, 4096)
        if screen.count(b"b: shell touch done") > 3:  # not just the frame before the copy is made
            go.touch()
        assert len(screen) < 100_000
    project.finish(process, 0)
    os.close(ours)


def test_commands_that_only_read_load_nothing_heavy(project):
    project.run(verify=CHECK, agent="touch done")
    for command in ("--version", "runs", "rounds"):
        argv = [sys.executable, "-X", "importtime", BIN / "loopctl", command]
        done = subprocess.run(
            argv, cwd=project.dir, env=project.env, capture_output=True, text=True
        )
        assert done.returncode == 0
        loaded = set(re.findall(r"\| +(\w+)$", done.stderr, re.MULTILINE))
        assert not loaded & {"anthropic", "yaml", "rich", "psutil", "psycopg", "croniter"}


def test_a_missing_agent_is_noticed_behind_variables(project):
    run = project.run(5, verify=CHECK, agent="DEBUG=1 no-such-agent --go")
    assert (run["reason"], run["rounds"]) == ("agent_unavailable", [])


def test_a_setup_flag_prepares_the_worktree(project):
    project.write({".gitignore": "installed"})
    project.commit()
    spec = project.spec(verify=f"test -f installed && {CHECK}", agent="touch done")
    run = project.json("run", spec, "--worktree", "--setup", "touch installed")
    assert run["rounds"][0]["changed"] == ["done"] and not (project.dir / "installed").exists()


def test_a_comma_in_a_number_between_braces_is_explained(project):
    project.write({"a.yaml": "goal: g\nverify: x\nbudget: {tokens: 200,000}\n"})
    assert "a comma ends the value" in project.loopctl("validate", "a.yaml", code=2).text


def test_a_rate_limit_shows_from_another_terminal(project, model):
    model.script = [http_error(429, headers={"retry-after": "600"})]
    process = project.start("run", project.spec(verify=CHECK))
    wait_for(lambda: b"rate limit" in project.peek(process))
    assert "agent: waiting 10m: rate limit" in project.loopctl("rounds").stdout
    project.loopctl("cancel")
    project.finish(process, 130)


def one_line_graph(line):
    return f"from loopctl import graph\n@graph(id='g')\ndef g(g): {line}\n"


def on_a_terminal(project, *arguments):
    """What a command that prints little shows on a terminal of 80 columns."""
    ours, theirs = pty.openpty()
    project.loopctl(*arguments, stdout=theirs, env={"COLUMNS": "80"})
    os.write(theirs, b"\0")
    screen = b""
    while not screen.endswith(b"\0"):
        screen += os.read(ours, 4096)
    os.close(ours)
    os.close(theirs)
    return plain(screen.decode())


def test_a_secret_is_masked_where_a_terminal_wraps_it(project):
    project.env["DB_PASSWORD"] = "dummy7pass9word3"
    address = f"postgres://{'x' * 44}:dummy7pass9word3@host"  # the line ends inside the password
    schedule = {"cron": "daily", "for_each": f"true {address}"}
    job = project.spec(verify=CHECK, agent="true", schedule=schedule)
    screen = "".join(on_a_terminal(project, "schedule", "add", job).split())
    assert "dummy7pass9word3" not in screen and "[secretDB_PASSWORD]@host" in screen


def test_a_secret_is_masked_where_a_colour_splits_it(project):
    project.env["DB_PASSWORD"] = "dummy7pass9word3"
    highlighted = r"printf 'dummy7\033[31mpass\033[m9word3'"
    project.write({"g.py": one_line_graph(f"return g.sh('look', {highlighted!r}).stdout")})
    shown = project.loopctl("run", "g.py").stdout
    project.loopctl("show", "--html", "report.html")
    for text in (shown, project.loopctl("logs").stdout, project.read("report.html")):
        assert "dummy7pass9word3" not in text and "[secret DB_PASSWORD" in text


def test_a_diff_on_a_terminal_breaks_lines_only_where_the_file_does(project):
    project.run(verify=CHECK, agent=r"printf 'one\f-two\n' > done")
    assert "+one-two\n" in on_a_terminal(project, "diff")


def test_a_task_has_no_diff_by_round(project):
    project.write({"PLAN.md": "- [ ] one\n"})
    project.run(verify="true", agent="touch done", tasks="PLAN.md")
    assert "Choose one" in project.loopctl("diff", "--task", 1, "--round", 9, code=2).stderr


def test_a_closed_pipe_does_not_end_the_following_of_a_live_run(project):
    ask = "ask=lambda g: (g.approve('ok', 'Go on?'), g.sh('open', 'touch gate'))[0]"
    wait = "wait=lambda g: g.sh('gate', 'until test -e gate; do sleep 0.02; done').stdout"
    project.write({"g.py": one_line_graph(f"g.parallel('both', {ask}, {wait})")})
    process = project.start("run", "g.py")
    [card] = wait_for(lambda: project.json("approvals"))
    reader, writer = os.pipe()
    os.close(reader)
    project.loopctl("approve", card["run"], "--events", stdout=writer)
    os.close(writer)
    project.finish(process, 0)


@pytest.mark.parametrize(
    ("typed", "code"), [(b" Yes \n", 0), (b"n\n", 1), (b"\n", 4), (b"\x04", 4)]
)
def test_an_approval_is_asked_for_on_a_terminal(project, typed, code):
    project.write({"g.py": one_line_graph("g.approve('ok', 'Go on?')")})
    ours, theirs = pty.openpty()
    os.write(ours, typed)
    project.loopctl("run", "g.py", stdin=theirs, stdout=theirs, code=code)
    os.close(ours)
    os.close(theirs)
