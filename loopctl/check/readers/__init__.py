"""The programs whose output gives a score. To add one, write a Reader and list it here."""

from loopctl.check.readers.compiled import Cargo, Go
from loopctl.check.readers.javascript import Jest, Mocha, Node, Tape, Vitest
from loopctl.check.readers.linters import Eslint, Mypy, Ruff, Tsc
from loopctl.check.readers.python import Pytest, Unittest

READERS = (Pytest, Unittest, Node, Jest, Vitest, Mocha, Tape, Go, Cargo, Tsc, Mypy, Ruff, Eslint)
