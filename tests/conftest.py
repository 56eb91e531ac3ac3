"""Fixtures for driving the installed command, in a home of its own and with no real credentials."""

import pytest

from tests.support.model_server import ModelServer
from tests.support.project import Project


@pytest.fixture
def project(tmp_path):
    """An empty work directory, and loopctl to run in it."""
    with Project(tmp_path) as made:
        yield made


@pytest.fixture
def model(project):
    """A scripted model that the project's built-in agents reach. Set `model.script`."""
    with ModelServer() as server:
        project.env |= {
            "ANTHROPIC_BASE_URL": server.url,
            "ANTHROPIC_API_KEY": "dummy-key-for-tests",
        }
        yield server
    assert not server.violations
