"""Small failing projects, one for each way of running tests, and the commands that repair them."""

from typing import NamedTuple

from tests.support.project import PYTEST, system_path

TESTS = """
    import unittest
    from shop import total

    class Total(unittest.TestCase):
        def test_empty(self):
            self.assertEqual(total([]), 0)

        def test_sum(self):
            self.assertEqual(total([1, 2]), 3)
"""
PYTHON = {
    "shop.py": "def total(prices):\n    return 0\n",
    "tests/__init__.py": "",
    "tests/test_shop.py": TESTS,
}
FIX = "printf 'def total(prices):\\n    return sum(prices)\\n' > shop.py"
UNITTEST = "python -m unittest"
WEAKEN = "sed -i.bak 's/, 3)/, 0)/' tests/test_shop.py; rm tests/*.bak"


class Shop(NamedTuple):
    files: dict[str, str]
    check: str
    fix: str = FIX
    programs: tuple[str, ...] = ()


SHOPS = {
    "pytest": Shop(PYTHON | {"pyproject.toml": '[project]\nname = "shop"\n'}, PYTEST),
    "unittest": Shop(PYTHON, UNITTEST),
    "script": Shop(PYTHON | {"check.sh": f"#!/bin/sh\n{UNITTEST}\n"}, "./check.sh"),
    "make": Shop(PYTHON | {"Makefile": f"test:\n\t{UNITTEST}\n"}, "make test", FIX, ("make",)),
    "npm": Shop(
        {
            "package.json": '{"scripts": {"test": "node --test"}}\n',
            "shop.js": "exports.total = (prices) => 0\n",
            "shop.test.js": """
                const {test} = require('node:test'), {equal} = require('node:assert')
                const {total} = require('./shop')
                test('empty', () => equal(total([]), 0))
                test('sum', () => equal(total([1, 2]), 3))
            """,
        },
        "npm test",
        "echo 'exports.total = (p) => p.reduce((a, b) => a + b, 0)' > shop.js",
        ("node", "npm"),
    ),
}


def open_shop(project, kind="unittest", git=False):
    shop = SHOPS[kind]
    project.env |= {
        "PATH": system_path("git", *shop.programs),
        "npm_config_update_notifier": "false",
    }
    project.write(shop.files)
    if git:
        project.commit()
    return shop


def by_round(*commands):
    """A scripted agent that runs one command a round, and keeps its prompts beside the project."""
    cases = "".join(f"{n})\n{command}\n;;\n" for n, command in enumerate(commands, 1))
    return f'cat > "$HOME/prompt-$LOOPCTL_ROUND"\ncase $LOOPCTL_ROUND in\n{cases}esac\n'


def prompt(project, number):
    return (project.home / f"prompt-{number}").read_text()


def column(document, field):
    return [each[field] for each in document["rounds"]]
