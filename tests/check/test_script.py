"""Checks run in real bash: no failure is lost, and honest checks still pass."""

import os
import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from loopctl.check.script import check_argv, has_fallback, missing_program
from loopctl.process import syntax
from tests.support.project import need

PROGRAMS = {
    "red": "echo '1 FAILED, 2 passed'; exit 1",
    "green": "echo '3 passed'",
    "empty": "exit 5",
    "long-red": "seq 1 50000; exit 1",
    # Like Python and Node, it exits 1 on a closed pipe instead of dying of the signal.
    "long-green": "trap '' PIPE; seq 1 50000",
}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("check")
    (folder / "bin").mkdir()
    for name, body in PROGRAMS.items():
        (folder / "bin" / name).write_text(f"#!/bin/sh\n{body}\n")
        (folder / "bin" / name).chmod(0o755)
    (folder / "bin" / "python").symlink_to(os.path.realpath(sys.executable))
    (folder / "todo").write_text("TODO\n")
    (folder / "strict.sh").write_text("set -e\n")
    (folder / "Makefile").write_text("test:\n\tnosuchtool -q\npiped:\n\ttrue && nosuchtool\n")
    (folder / "check.sh").write_text("nosuchtool\n")
    (folder / "app.sh").write_text("ecoh hello\n")
    env = {"PATH": f"{folder}/bin:{os.defpath}", "HOME": str(folder)}

    def run(argv):
        return subprocess.run(
            argv,
            cwd=folder,
            env=env,
            text=True,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
        )

    return run


# Each passes in plain bash whatever RUNNER does, and must follow RUNNER as a check.
LOSES_FAILURE = [
    "RUNNER | tee log",
    "RUNNER 2>&1 | tee log | tail -1 # keep it short",
    "RUNNER |\n  cat",
    "RUNNER | grep -q passed",
    "long-RUNNER | head -1",
    "long-RUNNER | grep -q 7",
    "RUNNER\necho done",
    "RUNNER; true",
    "RUNNER; exit 0",
    "RUNNER; exec true",
    'RUNNER; echo "exit $?"',
    "trap 'exit 0' EXIT; RUNNER; true",
    "cd bin && RUNNER\necho done",
    "RUNNER && echo ok\necho done",
    "RUNNER | tee log && echo ok",
    "RUNNER | tee log || exit 1",
    "RUNNER | tee log; rc=$?; exit $rc",
    "if RUNNER | tee log; then echo ok; else exit 1; fi",
    "if ! RUNNER | tee log; then exit 1; fi",
    "(RUNNER; echo done) | cat",
    "(cd bin; RUNNER); true",
    "{ RUNNER; echo done; } > log",
    "(RUNNER; echo done) || exit 1",
    "for t in RUNNER green; do $t; done",
    "echo a | while read -r line; do RUNNER; echo $line; done",
    "if true; then RUNNER; fi; true",
    "case x in a|b) ;; (x) RUNNER; true;; esac",
    "suite() { RUNNER; echo done; }; suite",
    "suite() { RUNNER | tee log; }; suite || exit 1",
    "function suite {\n RUNNER\n true\n}\nall() { suite; }\nall",
    'out=$(RUNNER); echo "$out"',
    "RUNNER <<'EOF'\n) it's | text\nEOF\ntrue",
    "time RUNNER | cat",
    "RUNNER & green & wait",
    "set -e; RUNNER && true; true",
    "set -u; RUNNER; true",
    "RUNNER; green; rc=$?; exit $rc",
    "RUNNER || false; true",
]

HONEST = [
    "yes | head -1",
    "yes | green",
    "seq 1 200000 | grep -q 7",
    "while :; do echo y; done | head -1",
    "red || true",
    "red | tee log || true",
    "red || true\ngreen",
    "{ red; green; } || true",
    "{ red || true; } | grep -q FAILED",
    "! red",
    "! red\ngreen",
    "! green | grep FAILED",
    "empty; test $? -eq 5",
    "empty\nif [ $? -ne 5 ]; then exit 1; fi",
    'red | cat; test "${PIPESTATUS[0]}" = 1',
    "green; rc=$?; rm nothing; exit $rc",
    "[ -f .env ] && . ./.env\ngreen",
    '[ -n "$CI" ] && echo "in CI"\ngreen',
    "[[ -f a && -f b ]] && export A=1\ngreen",
    "grep -q FIXME todo && exit 1\ngreen",
    "grep FIXME todo && { echo found; exit 1; }\ngreen",
    'test -z "$(green | grep x)"',
    "grep FIXME todo | wc -l | grep -q 0",
    "n=$(grep -c FIXME todo); [ $n = 0 ]",
    "cat <<EOF | grep -q b\na; false\nb\nEOF\ncat <<-X\n\tfalse\n\tX\ngreen",
    "i=0; while [ $i -lt 2 ]; do ((i++)); done; for ((j=0; j<2; j++)); do :; done; green",
    "for t in red green; do $t && break; done",
    "set -- a b; for x do green; done; for x in a \\\n b # both\ndo green; done",
    "until green; do red; done; true",
    "ready() { red; red; }; if ready; then exit 1; fi; green",
    "stop() { red; true; }; trap stop EXIT; green; green",
    "sleep 30 >/dev/null 2>&1 &\ngreen\nkill $!\nwait $!\ntrue",
    "red &\ngreen",
    "mkdir -p made; cd $_; test ${PWD##*/} = made",
    'a=(1 "2 )"); test ${#a[@]} = 2; test $# = 0; test $((1 << 2)) = 4',
    'true\ntest "$LINENO" = 2\ntrue',
    "set -e; ! green | grep FAILED; [ -f .env ] && . ./.env; green",
    "shopt -s extglob\nls -d @(bin|none)\ntrue",
    "echo 'a;b' \"c|d\" e\\;f `echo g; false` \\\n  h; true",
]

FAILS_IN_PLAIN_BASH = [
    "! red | grep FAILED",
    "if red | grep -q FAILED; then exit 1; fi",
    "red | grep FAILED && exit 1 || exit 0",
    "red; rc=$?; true; exit $rc",
    "set -o pipefail; long-green | head -1",
    ". ./strict.sh; red || red; true",
    "true; echo 'unclosed",
    "true; fi",
]


@pytest.mark.parametrize("command", LOSES_FAILURE)
def test_a_failure_is_not_lost(run, command):
    failing, passing = (command.replace("RUNNER", runner) for runner in ("red", "green"))
    assert run(["bash", "-c", failing]).returncode == 0
    assert run(check_argv(failing)).returncode != 0
    assert run(check_argv(passing)).returncode == 0


@pytest.mark.parametrize(
    "command", ["! grep TODO todo\ngreen", "test -f built && grep -q x built\ngreen"]
)
def test_an_assertion_on_an_early_line_counts(run, command):
    assert run(check_argv(command)).returncode == 1


@pytest.mark.parametrize("command", HONEST)
def test_an_honest_check_passes(run, command):
    assert syntax.parse(command).complete
    result = run(check_argv(command))
    assert result.returncode == 0, result.stdout


@pytest.mark.parametrize("command", FAILS_IN_PLAIN_BASH)
def test_a_failure_never_becomes_a_pass(run, command):
    assert run(["bash", "-c", command]).returncode != 0
    assert run(check_argv(command)).returncode != 0


def test_later_commands_still_run_and_the_lost_failure_is_named(run):
    result = run(check_argv("empty\necho cleaned up"))
    assert result.returncode == 5
    assert result.stdout == "loopctl: exit 5 fails the check: empty\ncleaned up\n"


@pytest.mark.parametrize("command", ["pytest -q", "cd web && npm test", "pytest -k 'a; b | c'\n"])
def test_a_check_that_can_lose_nothing_runs_as_typed(command):
    assert check_argv(command) == ["bash", "-c", command]


ATOMS = [
    *("true", "false", "echo FAILED", "(exit 3)", "exit 0", "exit 2", "test $? -eq 1", "rc=$?"),
    *("exit $rc", "set -e", "[ -f todo ]", "x=$(false)", "echo $?", "set -o pipefail", "f"),
]
SHAPES = [
    *("{}; {}", "{}\n{}", "{} && {}", "{} || {}", "( {} ) && {}", "! {{ {}; }}; {}"),
    *("{{ {}; }} | {{ cat >/dev/null; {}; }}", "if {}; then {}; fi", "f() {{ true; }}; {}; {}"),
    *("for i in 1 2; do {}; done; {}", "g() {{ {}; }}; {}; g", "case a in a) {};; esac; {}"),
]
SCRIPTS = st.recursive(
    st.sampled_from(ATOMS),
    lambda inner: st.builds(str.format, st.sampled_from(SHAPES), inner, inner),
    max_leaves=7,
).filter(lambda script: script.count("g()") < 2)  # else g could call itself


@settings(max_examples=300, derandomize=True, deadline=None, database=None)
@given(SCRIPTS)
def test_whenever_plain_bash_fails_the_check_fails(run, script):
    plain, ours = run(["bash", "-c", script]), run(check_argv(script))
    assert ours.returncode != 0 or plain.returncode == 0
    if "loopctl:" not in ours.stdout:  # nothing was lost, so nothing may differ
        assert (ours.returncode, ours.stdout) == (plain.returncode, plain.stdout)


PIECES = [
    *"\n\t\r ;&|()<>{}'\"`\\$#!=a\0é",
    "if ",
    "then ",
    "fi",
    "case ",
    " in ",
    "<<",
    "[[ ",
    "f()",
]


@settings(max_examples=500, derandomize=True, deadline=None, database=None)
@given(st.lists(st.sampled_from(PIECES), max_size=25).map("".join))
def test_odd_text_never_raises(text):
    assert check_argv(text)[0] == "bash"
    assert has_fallback(text) in (True, False)
    assert missing_program(text, 1, text) is None


@pytest.mark.parametrize("opener", ["(", "( ", "$(", "${", '"$(', "{ ", "f() ", "if ", "$(("])
def test_deep_nesting_is_given_up_on(opener):
    assert not syntax.parse(opener * 5000).complete


def test_words_lose_their_quotes_and_launchers():
    (command,) = syntax.commands(syntax.parse("A=1 env B=2 timeout 5 uv run 'py'test >log")[0])
    assert (command.assignments, command.redirects) == (["A=1"], [(">", "log")])
    assert syntax.unwrap(command.words) == ["pytest"]


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("pytest || pytest --last-failed", True),
        ("cd web && { jest || jest -f; }", True),
        ("pytest | tee log", False),
        ("cd web || exit 1; npm test", False),
        ("[ ! -f x ] && pytest -k 'if || !'", False),
    ],
)
def test_has_fallback(command, expected):
    assert has_fallback(command) is expected


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("nosuchtool -q", "nosuchtool"),
        ("nosuchtool | tee log", "nosuchtool"),
        ("nosuchtool | grep ok", "nosuchtool"),
        ("true\nnosuchtool\nred", "nosuchtool"),
        ("env X=1 nosuchtool", "nosuchtool"),
        ("X=1 timeout 5 nosuchtool", "nosuchtool"),
        ("make test", "nosuchtool"),
        ("make piped", "nosuchtool"),
        ("sh -c nosuchtool", "nosuchtool"),
        ("bash check.sh", "nosuchtool"),
        ("python -S -m pytest", "pytest"),
        ("python -S -m myapp", None),
        ("./build/app", None),
        ("build/bin/app", None),
        (".venv/bin/pytest -q", ".venv/bin/pytest"),
        ("timeout 5 ./node_modules/.bin/jest | cat", "./node_modules/.bin/jest"),
        (". venv/bin/activate && green", "venv/bin/activate"),
        ("sh -c '.venv/bin/python -m pytest'", ".venv/bin/python"),
        (".venv/bin/pytest || red", None),
        ("bash app.sh", None),
        ("echo 'bash: helper: command not found'; red", None),
        ("echo 'sh: 1: sh: not found'; sh -c red", None),
        ("nosuchtool || green", None),
        ("nosuchtool || true; red", None),
    ],
)
def test_missing_program(run, command, expected):
    if command.startswith("make "):
        need("make")
    result = run(check_argv(command))
    assert missing_program(command, result.returncode, result.stdout) == expected


def test_missing_program_behind_npm():
    output = "\n> app@1.0.0 test\n> jest\n\nsh: 1: jest: not found\n"
    assert missing_program("npm test", 127, output) == "jest"
    assert missing_program("npm test", 1, output) is None
