"""Fixtures for driving the installed command, in a home of its own and with no real credentials."""

import gc
import zlib
from pathlib import Path

import pytest

from loopctl.process.sandbox import linux
from tests.support import programs
from tests.support.model_server import ModelServer
from tests.support.preloaded import Preload
from tests.support.project import Project

COLD_FOLDER = Path(__file__).with_name("cli")
COLD_ONE_IN = 10  # of the other tests


def pytest_addoption(parser):
    parser.addoption("--cold", action="store_true", help="start every loopctl in a new Python")


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """What is collected lives to the end, so searching it for garbage would only take time."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.enable()


@pytest.fixture
def project(tmp_path, request):
    """An empty work directory, and loopctl to run in it."""
    with Project(tmp_path) as made:
        made.preload = _preload_for(request)
        yield made


def _preload_for(request):
    """A fixed share of the tests starts cold, where a fault of imports or of start-up shows."""
    if request.config.getoption("cold"):
        return Preload.NOTHING
    is_sampled = zlib.adler32(request.node.nodeid.encode()) % COLD_ONE_IN == 0
    if not is_sampled and not request.path.is_relative_to(COLD_FOLDER):
        return Preload.EVERYTHING
    # A model's SDK takes over a second to import.
    return Preload.LIBRARIES if "model" in request.fixturenames else Preload.NOTHING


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


@pytest.fixture(params=["namespaces", "Landlock alone"])
def has_namespaces(request, project):
    """Runs a test twice: the second time loopctl finds that it may not use namespaces."""
    if request.param == "Landlock alone":
        patch = "from loopctl.process.sandbox import linux; linux.has_namespaces = lambda _: False"
        only_loopctl = f"import sys\nif sys.orig_argv[1].endswith('/loopctl'):\n    {patch}"
        programs.write(project.root / "patch/sitecustomize.py", only_loopctl)
        project.env["PYTHONPATH"] = str(project.root / "patch")
    elif not linux.has_namespaces(True):
        pytest.skip("namespaces are not permitted here")
    return request.param == "namespaces"
