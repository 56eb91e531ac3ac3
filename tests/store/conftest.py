import pytest

from loopctl.store import open_store
from tests.support.postgres import fresh_database


@pytest.fixture
def url():
    with fresh_database() as made:
        yield made


@pytest.fixture(params=["sqlite", "postgres"])
def settings(request, tmp_path, monkeypatch):
    """The variables that choose a store. They are set in this process too."""
    url = request.getfixturevalue("url") if request.param == "postgres" else ""
    variables = {"LOOPCTL_HOME": str(tmp_path / "state"), "LOOPCTL_DATABASE_URL": url}
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    return variables


@pytest.fixture
def store(settings):
    return open_store()
