"""A failure that a script, a Makefile or a substitution drops still fails the check."""

import json
import os
import subprocess

import pytest

from loopctl.check.files import trace
from loopctl.check.files.tree import OriginalTree
from loopctl.check.output import ParsedOutput
from loopctl.check.script import check_argv
from loopctl.check.watchers import Watchers
from tests.support.model_server import call
from tests.support.project import need, system_path
from tests.support.shop import by_round, column, prompt

LINTER = """#!/bin/sh
case "$*" in *--exit-zero*) exit 0;; esac
[ -e clean ] && exit
echo 'a.py:1: error: no'; echo 'Found 1 error in 1 file (checked 1 source file)'; exit 3
"""


@pytest.fixture
def check(tmp_path):
    """Runs a command as a check, and returns the failure that was seen though it exited 0."""
    (tmp_path / "bin").mkdir()

    def check(command, files, programs=()):
        files = {"bin/mypy": LINTER, "bin/flake8": LINTER, "a": "1\n", "b": "2\n", **files}
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text)
            (tmp_path / name).chmod(0o755)
        tree = OriginalTree(tmp_path, files, lambda path: files[path].encode(), ())
        (folder := tmp_path / "it's here").mkdir()
        watchers = Watchers(folder, tmp_path, trace.follow([command], tmp_path, tree, None))
        env = {"PATH": f"{tmp_path}/bin:{system_path(*programs)}", "HOME": str(tmp_path)}
        env |= watchers.variables(env) | {"npm_config_update_notifier": "false"}
        done = subprocess.run(check_argv(command), cwd=tmp_path, env=env, capture_output=True)
        assert done.returncode == 0, done.stderr
        return watchers.lost_failure(ParsedOutput(), True)

    return check


@pytest.mark.parametrize(
    "script",
    [
        "mypy .\ntrue",
        "set -e\nmypy . | tee log",
        "set -e\nmypy . && echo ok\ntrue",
        "mypy . 2>&1 | tail -5 || exit 1",
        "if ! mypy . | tee log; then exit 1; fi",
        "mypy . >log\ncat log",
        'out=$(mypy .)\necho "$out"',
        'mypy .\necho "exit $?"',
        'lint() { flake8 "$@"; }\nlint a b\ntrue',
        'LINT="flake8 --quiet"\n$LINT *\ntrue',
        "LINT=flake8\ntimeout 9 $LINT a\ntrue",
        'for f in b a; do diff "$f" a; done',
        "cat b | cmp -s - a\ntrue",
        "grep -q 2 a\ntrue",
        "(cd bin; mypy .) | cat",
        "if diff a a; then diff a b; fi; true",
        "diff a b && echo PASS\ntrue",
        "grep -q 2 a && echo ok\ntrue",
        "mypy . && flake8 .\ntrue",
        "mypy .\nif [ -f other ]; then echo; fi",
        "main() { mypy .; true; }\nmain\nexit $?",
        "command -v mypy >/dev/null || exit 1\nmypy .\ntrue",
    ],
)
def test_a_script_does_not_lose_a_failure(check, script):
    assert check("./check.sh", {"check.sh": f"#!/bin/sh\n{script}\n"})


@pytest.mark.parametrize(
    ("command", "files"),
    [
        ("bash -c 'mypy .; true'", {}),
        ('echo "$(mypy .)"', {}),
        ('out=$(mypy .; true); echo "$out"', {}),
        ("sh all.sh", {"all.sh": "sh one.sh\ntrue", "one.sh": "mypy ."}),
        ("make", {"Makefile": "M = mypy\nall:\n\t@$(M) . | tee log\n"}),
        ("make", {"Makefile": ".ONESHELL:\nall:\n\tmypy .\n\ttrue\n"}),
        ("sh all.sh", {"all.sh": "make\ntrue", "Makefile": "all:\n\tmypy .\n"}),
    ],
)
def test_nor_does_anything_else_that_the_check_goes_through(check, command, files):
    need("make")
    assert check(command, files) == (3, "exit 3 fails the check: mypy .", "mypy .")


def test_nor_does_npm_with_a_program_of_the_projects_own(check):
    scripts = {"scripts": {"test": "prettier --check .; true"}}
    files = {"package.json": json.dumps(scripts), "node_modules/.bin/prettier": LINTER}
    assert check("npm test", files, ("node", "npm")).cause.endswith(": prettier --check .")


@pytest.mark.parametrize(
    "script",
    [
        "mypy . || true",
        "mypy . | tee log || echo 'only advice'",
        "if mypy .; then echo clean; fi",
        "mypy .\n[ $? -le 3 ]",
        "set +e\nmypy .\nset -e",
        "flake8 --exit-zero",
        "flake8 --fix",
        "mypy stop",
        "mypy .\ntouch clean\nmypy . || exit",
        "n=$(mypy . | wc -l)\n[ $n -le 2 ]",
        'out=$(mypy .)\necho "$out" | grep -c no',
        "mypy . | tee log\n! grep new log",
        "mypy . >log\n[ $(wc -l <log) -le 2 ]",
        "mypy . | grep -v known",
        "! diff a b",
        "diff a a\ndiff a b || true",
        'x=a\ndiff "$x" "$x"\ny=b\nif diff "$x" "$y"; then exit 1; fi',
        "differs() { diff a b; true; }\nif differs; then :; fi",
        "rm nothing\nmypy . &\nwait",
        "if command -v shellcheck-3; then shellcheck-3 x; exit 1; fi",
        "./sync | grep -q synced",
        # Questions, probes and negative tests.
        "grep -q TODO a && echo 'work is left'",
        'die() { exit 1; }\ncmp -s a b && die "they are the same"',
        'has() { grep -q "$1" a; }\nhas 9 && echo nine',
        "cc -fnosuch x.c 2>/dev/null",
        "cc -o probe x.c\nif [ -x probe ]; then echo have; fi",
        "cc x.c && echo '#define HAVE' >>config.h",
        "cc --version",
        'try() { "$@" || true; }\ntry diff a b\nf=a\ndiff $f $f',
        # Differences that are only shown.
        "if ! cmp -s a b; then diff -u a b; cp a b; fi",
        "diff -u a b >report.diff",
        "echo 'Changes since the release:'\ndiff a b",
        # Exit codes that are read, and retries.
        "for f in b; do diff a $f; if [ $? = 0 ]; then exit 1; fi; done",
        "expect() { [ $? = $1 ] || exit 1; }\ndiff a b\nexpect 1",
        "for i in 1 2; do mypy . && { echo ok; break; }; touch clean; done",
        "mypy . || { touch clean; mypy . || exit 1; }",
        # Output that is read.
        'd=.\nmypy . >"$d/log"\ngrep -c error "${d}/log"',
        "mypy . >x.log\ngrep -c error *.log",
        "out=$(mypy .)\ncase $out in *error*) ;; *) exit 1;; esac",
        # Other callers, and other uses of PATH.
        "f=a\ncmp $f $f\nfind . -name b -exec cmp a {} ';'",
        "f=a\ncmp $f $f\nawk 'BEGIN { system(\"cmp a b\") }'",
        'touch clean\nmypy .\n"$(dirname "$(command -v mypy)")/flake8" || exit 1',
    ],
)
def test_a_failure_that_a_script_deals_with_fails_nothing(check, script):
    files = {"check.sh": f"#!/bin/sh\n{script}\ntrue", "sync": "#!/bin/sh\ndiff a b\necho synced"}
    files["bin/cc"] = "#!/bin/sh\nexit 1"
    assert check("./check.sh", files) is None


@pytest.mark.parametrize(
    "makefile",
    [
        "all:\n\t-@mypy .; echo\n\t@-mypy . | tee log\n",
        ".IGNORE:\nall:\n\tmypy . | tee log\n",
        "all: log\n\tgrep -c error $<\nlog:\n\tmypy . | tee $@\n",
    ],
)
def test_nor_does_one_that_a_makefile_deals_with(check, makefile):
    need("make")
    assert check("make", {"Makefile": makefile}) is None


@pytest.mark.parametrize(
    "command", ["mypy . | tee log", "sh strict.sh", "sh -c 'mypy . && pytest'", "make", "sh app.sh"]
)
def test_nothing_is_watched_where_nothing_can_be_lost(tmp_path, command):
    files = {
        "strict.sh": "set -euo pipefail\nmypy . | tee log\npytest",
        "Makefile": "all:\n\tmypy .\n\tpytest\n",
        "app.sh": "grep -q a b\necho done",
    }
    tree = OriginalTree(tmp_path, files, lambda path: files[path].encode(), ())
    assert not trace.follow([command], tmp_path, tree, None).dropped


@pytest.mark.parametrize(
    ("linter", "told"),
    [("flake8", "exit 3 fails the check: flake8 ."), ("../bin/mypy", "reports 1 error")],
)
def test_the_round_that_mends_the_finding_is_the_one_that_is_verified(project, linter, told):
    project.write({"../bin/flake8": "#!/bin/sh\n[ -e clean ] || exit 3\n", "../bin/mypy": LINTER})
    project.write({"check.sh": f"#!/bin/sh\n{linter} .\necho done\n"})
    project.env["PATH"] += f"{os.pathsep}{project.root}/bin"
    run = project.run(verify="./check.sh", agent=by_round("touch other", "touch clean"))
    assert column(run, "passed") == [False, True] and told in prompt(project, 2)


def test_a_confined_check_is_watched_too(project, model):
    project.write({"check.sh": "#!/bin/sh\ncmp -s a b\necho done\n", "a": "1\n", "b": "2\n"})
    model.script = ["Nothing to do.", call("shell", command="echo 2 > a"), "Done."]
    assert column(project.run(verify="./check.sh", review="off"), "passed") == [False, True]


PROBING = {"check.sh": "#!/bin/sh\ngrep -q fast flags\n[ -e done ]\n", "flags": ""}


@pytest.mark.parametrize(
    ("agent", "rounds"), [("touch done", 3), ("touch done; echo BLOCKED: it only probes", 1)]
)
def test_a_person_decides_on_a_dropped_failure_that_the_agents_leave(project, agent, rounds):
    project.write(PROBING)
    assert project.run(4, verify="./check.sh", agent=agent, max_rounds=3)["reason"] == "approval"
    assert "`grep -q fast flags` fails in it" in project.loopctl("approvals").stdout
    run = project.json("approve", "job")
    assert run["status"] == "verified" and len(run["rounds"]) == rounds


def test_a_dropped_failure_that_is_declined_fails_the_run(project):
    project.write(PROBING)
    project.run(4, verify="./check.sh", agent="touch done", max_rounds=1)
    assert project.json("decline", "job", code=1)["reason"] == "max_rounds"


@pytest.mark.parametrize("agent", ["touch other", "sed -i s/done/flags/ check.sh"])
def test_a_dropped_failure_opens_no_way_round_the_rest_of_the_check(project, agent):
    project.write(PROBING)
    project.run(1, verify="./check.sh", agent=agent, max_rounds=1)
    assert project.read("check.sh") == PROBING["check.sh"]


def test_nobody_is_asked_about_a_dropped_failure_if_nothing_was_changed(project):
    project.write(PROBING | {"done": ""})
    project.run(1, verify="./check.sh", agent="true", max_rounds=1)


def test_a_plan_can_be_finished_in_spite_of_a_dropped_failure(project):
    project.write(PROBING | {"PLAN.md": "- [ ] Finish\n"})
    project.run(4, verify="./check.sh", agent="touch done", tasks="PLAN.md", max_rounds=1)
    project.loopctl("approve", "job", code=4)
    assert project.json("approve", "job")["status"] == "verified"
