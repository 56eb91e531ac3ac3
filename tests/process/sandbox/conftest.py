"""A machine to confine commands on, with and without namespaces."""

import os

import pytest

from loopctl.process.sandbox import linux
from tests.process.sandbox.machine import Machine


@pytest.fixture
def plain(tmp_path, monkeypatch):
    for name in set(os.environ) - {"PATH", "PYTEST_CURRENT_TEST"}:
        monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.setenv("XDG_RUNTIME_DIR", str(tmp_path / "runtime"))
    return Machine(tmp_path)


@pytest.fixture
def isolated(plain):
    if not linux.has_namespaces(False):
        pytest.skip("namespaces are not permitted here")
    return plain


@pytest.fixture
def landlock_only(plain, monkeypatch):
    monkeypatch.setattr(linux, "has_namespaces", lambda network: False)
    return plain


@pytest.fixture(params=["isolated", "landlock_only"])
def machine(request):
    return request.getfixturevalue(request.param)
