import os

import pytest

from tests.schedule.support import Bench


@pytest.fixture
def bench(project, monkeypatch):
    """The scheduler in this process, with a clock that the test sets."""
    monkeypatch.setattr(os, "environ", dict(project.env))
    return Bench(project.state, project.dir, project.spec(agent="true", verify="true"))
