import pytest

from tests.support.fleet import Fleet
from tests.support.postgres import fresh_database


@pytest.fixture
def fleet(project):
    project.write({"value": "broken\n", "src/kept.txt": "kept\n", ".gitignore": "installed\n"})
    project.commit()
    with fresh_database() as url, Fleet(project, url) as made:
        yield made
