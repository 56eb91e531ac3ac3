"""The programs whose output gives a score. To add one, write a Reader and list it here."""

from loopctl.toolchains.readers.compiled import Cargo, Go
from loopctl.toolchains.readers.javascript import Jest, Mocha, Node, Tape, Vitest
from loopctl.toolchains.readers.linters import Eslint, Mypy, Ruff, Tsc
from loopctl.toolchains.readers.python import Pytest, Unittest

READERS = (Pytest, Unittest, Node, Jest, Vitest, Mocha, Tape, Go, Cargo, Tsc, Mypy, Ruff, Eslint)
