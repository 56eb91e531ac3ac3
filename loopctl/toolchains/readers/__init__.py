"""The programs whose output gives a score. To add one, write a Reader and list it here."""

from loopctl.toolchains.readers.bats import Bats
from loopctl.toolchains.readers.bun import Bun
from loopctl.toolchains.readers.cargo import Cargo
from loopctl.toolchains.readers.ctest import Ctest
from loopctl.toolchains.readers.deno import Deno
from loopctl.toolchains.readers.eslint import Eslint
from loopctl.toolchains.readers.go import Go
from loopctl.toolchains.readers.gradle import Gradle
from loopctl.toolchains.readers.jest import Jest
from loopctl.toolchains.readers.maven import Maven
from loopctl.toolchains.readers.mocha import Mocha
from loopctl.toolchains.readers.mypy import Mypy
from loopctl.toolchains.readers.nextest import Nextest
from loopctl.toolchains.readers.node import Node
from loopctl.toolchains.readers.phpunit import Phpunit
from loopctl.toolchains.readers.playwright import Playwright
from loopctl.toolchains.readers.pyright import Pyright
from loopctl.toolchains.readers.pytest import Pytest
from loopctl.toolchains.readers.reader import Reader
from loopctl.toolchains.readers.rspec import Rspec
from loopctl.toolchains.readers.ruff import Ruff
from loopctl.toolchains.readers.tape import Tape
from loopctl.toolchains.readers.tsc import Tsc
from loopctl.toolchains.readers.unittest import Unittest
from loopctl.toolchains.readers.vitest import Vitest

READERS: tuple[type[Reader], ...] = (
    Bats,
    Bun,
    Cargo,
    Ctest,
    Deno,
    Eslint,
    Go,
    Gradle,
    Jest,
    Maven,
    Mocha,
    Mypy,
    Nextest,
    Node,
    Phpunit,
    Playwright,
    Pyright,
    Pytest,
    Rspec,
    Ruff,
    Tape,
    Tsc,
    Unittest,
    Vitest,
)
