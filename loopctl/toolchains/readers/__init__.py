"""The programs whose output gives a score. To add one, write a Reader and list it here."""

from loopctl.toolchains.readers.cargo import Cargo
from loopctl.toolchains.readers.eslint import Eslint
from loopctl.toolchains.readers.go import Go
from loopctl.toolchains.readers.jest import Jest
from loopctl.toolchains.readers.mocha import Mocha
from loopctl.toolchains.readers.mypy import Mypy
from loopctl.toolchains.readers.node import Node
from loopctl.toolchains.readers.pytest import Pytest
from loopctl.toolchains.readers.reader import Reader
from loopctl.toolchains.readers.ruff import Ruff
from loopctl.toolchains.readers.tape import Tape
from loopctl.toolchains.readers.tsc import Tsc
from loopctl.toolchains.readers.unittest import Unittest
from loopctl.toolchains.readers.vitest import Vitest

READERS: tuple[type[Reader], ...] = (
    Cargo,
    Eslint,
    Go,
    Jest,
    Mocha,
    Mypy,
    Node,
    Pytest,
    Ruff,
    Tape,
    Tsc,
    Unittest,
    Vitest,
)
