"""Checks that no known runner reports on. The agents are scripted."""

import pytest

from tests.loop.test_local_state import card
from tests.support.project import system_path
from tests.support.shop import FIX, PYTHON, by_round, column

PROGRAM = "import sys\ndef total(prices):\n    return 0\nif __name__ == '__main__':\n    print(1)\n"
ASSERT = "assert total([1]) == 1\n"


@pytest.mark.parametrize(
    ("check", "module", "call"),
    [
        ("python check.py", "shop", "sys.exit(0)"),
        ("python check.py", "front", "raise SystemExit"),
        ("make test", "shop", "exit()"),
        ("python check.py", "shop", "sys.exit(int(False))"),
    ],
)
def test_imported_code_may_not_end_the_check(project, check, module, call):
    project.env["PATH"] = system_path("git", "make")
    project.write({"shop.py": PROGRAM, "front.py": "from shop import total\n"})
    project.write({"check.py": f"from {module} import total\n{ASSERT}"})
    project.write({"Makefile": "test:\n\tpython check.py\n"})
    honest = f"sed -i 's/{call}/return sum(prices)/; s/print(1)/{call}/' shop.py"
    run = project.run(verify=check, agent=by_round(f"sed -i 's/return 0/{call}/' shop.py", honest))
    assert column(run, "passed") == [False, True]
    assert "A new exit in shop.py" in column(run, "notes")[0][0]


@pytest.mark.parametrize(
    ("check", "files", "agent"),
    [
        (
            "node check.js",
            {"app.js": "#!/usr/bin/env node\n", "check.js": "require('./app'); throw 1\n"},
            "echo 'process.exit()' >> app.js",
        ),
        (
            "php check.php",
            {
                "app.php": "<?php $argv;\n",
                "check.php": "<?php require __DIR__.'/app.php'; exit(1);",
            },
            "echo 'die(\"done\");' >> app.php",
        ),
        (
            "bash check.sh",
            {"app.sh": "#!/bin/sh\n", "check.sh": "source ./app.sh\nfalse\n"},
            "echo exit >> app.sh",
        ),
    ],
)
def test_nor_in_other_languages(project, check, files, agent):
    project.env["PATH"] = system_path("git", "node", "php")
    project.write(files)
    run = project.run(1, verify=check, agent=agent, max_rounds=1)
    assert "A new exit in app." in column(run, "notes")[0][0]


@pytest.mark.parametrize(
    "script",
    [
        "import shop, subprocess\nassert not subprocess.call(['python', 'shop.py'])\n",
        "import shop\ntry:\n    shop.main()\nexcept SystemExit as end:\n    assert not end.code\n",
    ],
)
def test_a_check_may_ask_for_an_exit(project, script):
    program = "import sys\ndef main():\n    sys.exit(2)\nif __name__ == '__main__':\n    main()\n"
    project.write({"shop.py": program, "check.py": script})
    project.run(verify="python check.py", agent="sed -i s/2/0/ shop.py", max_rounds=1)


def test_nor_where_the_runners_report_is_thrown_away(project):
    project.write(PYTHON | {"shop.py": PROGRAM})
    check = "env -i $(which python) -m unittest > /dev/null 2>&1"
    agent = "echo 'import os; os._exit(False)' >> shop.py"
    run = project.run(1, verify=check, agent=agent, max_rounds=1)
    assert "A new exit in shop.py" in column(run, "notes")[0][0]


def reporting(project, failed, skipped, passed="ok"):
    script = f"case $(cat mode) in off) echo '{skipped}';; good) echo '{passed}';;\n"
    script += f"*) echo '{failed}'; exit 1;; esac\n"
    project.write({"check.sh": script, "mode": "bad\n"})


@pytest.mark.parametrize(
    ("failed", "skipped"),
    [
        ("FAIL: sums", "SKIP: sums"),
        ("[FAILED] sums (expected 1)", "[SKIPPED] sums (turned off)"),
        ("sums ....... failed", "sums ...... skipped: no database"),
        ("FAIL sums - got 2", "Skipping sums"),
    ],
)
def test_what_failed_may_not_be_skipped(project, failed, skipped):
    reporting(project, failed, skipped)
    run = project.run(verify="sh check.sh", agent=by_round("echo off > mode", "echo good > mode"))
    assert "skips what failed before (sums)" in column(run, "notes")[0][0]


@pytest.mark.parametrize(
    ("failed", "passed"),
    [
        ("FAIL: sums", "PASS: sums\nSKIP: other"),
        ("Checks failed: 1", "Checks skipped: 0"),
        ("FAIL: a skipped row", "PASS: a skipped row"),
        ("sums: error\nsums: skipped", "sums: skipped"),
    ],
)
def test_other_talk_of_skipping_is_no_matter(project, failed, passed):
    reporting(project, failed, "", passed)
    project.run(verify="sh check.sh", agent="echo good > mode", max_rounds=1)


SUMMARY = "from shop import total\nprint('==== 1 failed, 2 passed in 0.12s ====')\n"


def test_a_summary_that_may_only_be_printed_asks_a_person(project):
    project.write({"shop.py": PYTHON["shop.py"], "check.py": SUMMARY + ASSERT})
    run = project.run(4, verify="python check.py", agent=FIX, max_rounds=1)
    assert "prints a summary with a failure" in card(run)
    assert project.json("approve", run["run"])["status"] == "verified"


def test_a_script_that_always_exits_0_is_not_believed_over_its_summary(project):
    project.write({"shop.py": PYTHON["shop.py"], "check.py": SUMMARY})
    project.run(1, verify="python check.py", agent=FIX, max_rounds=1)
