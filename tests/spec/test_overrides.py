"""`--set KEY=VALUE`."""

from functools import reduce
from pathlib import Path

import pytest

from loopctl.errors import UsageError
from loopctl.spec.overrides import parse_setting
from loopctl.spec.reader import parse_spec

SPEC = b"""
goal: Fix {{ part }}.
inputs: {part: all}
verify: [make lint, {run: make test, hidden: true}]
agents: [{name: lead, model: big}, {name: helper}]
sandbox: on
notify: echo sent
schedule: daily 09:00
max_rounds: 9
"""


def overridden(setting):
    return parse_spec(SPEC, Path("job.yaml"), dict([parse_setting(setting)])).as_values()


@pytest.mark.parametrize(
    ("setting", "expected"),
    [
        ("max_rounds=2", {"max_rounds": 2}),
        ("max_rounds=", {"max_rounds": 4}),
        ("goal=[urgent] a=b: c", {"goal": "[urgent] a=b: c"}),
        ("budget.time=1h", {"budget.time": 3600, "budget.usd": 10}),
        ("budget={usd: 2}", {"budget.usd": 2}),
        ("protect=[]", {"protect": []}),
        ("protect=[auto, Makefile]", {"protect": ["auto", "Makefile"]}),
        ("verify=[ -f done ]", {"verify.0.run": "[ -f done ]"}),
        ("verify=[a, b]", {"verify.1.run": "b"}),
        ("verify.timeout=5", {"verify.0.run": "make lint", "verify.1.timeout": 5}),
        ("verify.0=ruff", {"verify.0.run": "ruff", "verify.1.hidden": True}),
        ("agents.max_turns=7", {"agents.0.max_turns": 7, "agents.1.max_turns": 7}),
        ("agents.helper.model=small", {"agents.0.model": "big", "agents.1.model": "small"}),
        ("agents.1.role=[x] y", {"agents.1.role": "[x] y"}),
        ("sandbox.network=off", {"sandbox.enabled": True, "sandbox.network": False}),
        ("notify.on=verified", {"notify.command": "echo sent", "notify.on": ["verified"]}),
        ("notify=", {"notify": None}),
        ("schedule.overlap=wait", {"schedule.cron": "0 9 * * *", "schedule.overlap": "wait"}),
        ("inputs.part=[1]", {"inputs.part.default": "[1]"}),
        ("inputs.part.help=Why", {"inputs.part.default": "all", "inputs.part.help": "Why"}),
    ],
)
def test_a_setting_changes_its_key_and_no_other(setting, expected):
    spec = overridden(setting)
    for key, value in expected.items():
        parts = [int(part) if part.isdigit() else part for part in key.split(".")]
        assert reduce(lambda inner, part: inner[part], parts, spec) == value


@pytest.mark.parametrize(
    ("setting", "words"),
    [
        ("max_rounds", "KEY=VALUE"),
        ("budget..usd=1", "KEY=VALUE"),
        ("max_round=2", "did you mean max_rounds"),
        ("budget.usd=much", "budget.usd: 'much'"),
        ("max_rounds.x=1", "no keys inside"),
        ("agents.5.model=x", "entries 0 to 1"),
        ("agents.nobody.model=x", "agents.nobody: unknown key"),
        ("protect=[a", "--set protect"),
    ],
)
def test_a_bad_setting_is_named(setting, words):
    with pytest.raises(UsageError, match=words):
        overridden(setting)


def test_a_bad_target_is_blamed_on_its_flag_and_not_on_the_file():
    with pytest.raises(UsageError, match=r"^command line: --target: `soon`"):
        parse_spec(SPEC + b"minimize: ./bench", Path("job.yaml"), {"target": "soon"})
