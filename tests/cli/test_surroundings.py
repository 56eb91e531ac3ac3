"""Odd arguments, directories and streams end in a plain message or are no obstacle."""

import os
from functools import partial

import pytest

JOB = ("run", "--goal", "g", "--verify", "test -f done", "--agent-command", "touch done")
LATIN_1 = os.fsdecode(b"caf\xe9")


@pytest.mark.parametrize("before", [("show",), ("runs", "--loop"), (*JOB, "--goal")])
def test_an_argument_that_is_not_text_is_refused(project, before):
    assert r"'caf\xe9' is not UTF-8" in project.loopctl(*before, LATIN_1, code=2).stderr


def test_a_directory_whose_name_is_not_text_is_refused(project):
    try:
        (project.root / LATIN_1).mkdir()
    except OSError:
        pytest.skip("this file system takes no such name")
    assert "is not UTF-8" in project.loopctl(*JOB, cwd=project.root / LATIN_1, code=2).stderr


def test_text_is_utf_8_in_any_locale(project):
    ascii_only = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    spec = project.spec(verify="test -f né", agent='touch "$LOOPCTL_INPUT_A"', inputs={"a": "né"})
    assert project.json("run", spec, env=ascii_only)["rounds"][0]["changed"] == ["né"]


def test_a_deleted_directory_is_named_as_the_cause(project):
    done = project.loopctl(*JOB, preexec_fn=project.dir.rmdir, code=2)
    assert "directory has been deleted" in done.stderr


def test_closed_streams_do_not_change_the_verdict(project):
    project.loopctl(*JOB, "--json", preexec_fn=partial(os.closerange, 0, 3))
    assert [run["status"] for run in project.json("runs", "-n", 10**30)] == ["verified"]


def test_a_bad_value_is_blamed_on_its_flag(project):
    assert "--max-rounds: " in project.loopctl(*JOB, "--max-rounds", 0, code=2).stderr


def test_help_gives_no_type_to_a_flag(project):
    text = project.loopctl("run", "--help").stdout
    assert "--dry-run" in text and "NAME=VALUE" in text and "bool" not in text
