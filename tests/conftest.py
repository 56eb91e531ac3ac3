"""Fixtures for driving the installed command, in a home of its own and with no real credentials."""

from pathlib import Path

import pytest

from loopctl.process.sandbox import linux
from tests.support import programs
from tests.support.model_server import ModelServer
from tests.support.project import Project

PRELOADING_FOLDERS = (
    "agents",
    "cli",
    "graphs",
    "process",
    "run",
    "schedule",
    "store",
    "views",
    "workers",
    "workspace",
)


def pytest_addoption(parser):
    parser.addoption("--slow", action="store_true", help="also run the tests in tests/slow.txt")


def pytest_collection_modifyitems(config, items):
    """Skip the slowest tests unless asked, since all together outlast CI's time on two cores."""
    if config.getoption("slow"):
        return
    slow = set(Path(__file__).with_name("slow.txt").read_text().splitlines())
    for item in items:
        if item.nodeid in slow:
            item.add_marker(pytest.mark.skip(reason="slow: add --slow"))


@pytest.fixture
def project(tmp_path, request):
    """An empty work directory, and loopctl to run in it."""
    with Project(tmp_path) as made:
        folder = request.path.relative_to(Path(__file__).parent).parts[0]
        made.preloads_libraries = folder in PRELOADING_FOLDERS
        yield made


@pytest.fixture
def model(project):
    """A scripted model that the project's built-in agents reach. Set `model.script`."""
    with ModelServer() as server:
        project.env |= {
            "ANTHROPIC_BASE_URL": server.url,
            "ANTHROPIC_API_KEY": "dummy-key-for-tests",
        }
        project.preloads_libraries = True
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
