from types import SimpleNamespace
from urllib.parse import quote

import pytest

from tests.support.project import HANG_TIMEOUT_SECONDS, Project
from tests.views.web.support import Ui, chromium

HOSTILE = (
    '</pre></title><script>window.hacked=1</script><img src=x onerror="window.hacked=1">{{7*7}}'
)
GRAPHS = """
    from pathlib import Path
    from loopctl import graph

    Path(__file__).with_name("imported").touch()

    @graph(id="publish")
    def publish(g, where: str, note: str = "a first draft"):
        "Publish a draft."
        say = lambda g: g.sh("say", "expr 6 + 36")
        g.parallel("look", left=say, right=say)
        g.approve("ask", f"Publish {note}", files=["draft.txt"])
        g.step("write", lambda: Path(where).write_text(note))
        return "published"

    @graph(id="gated")
    def gated(g):
        g.sh("first", "echo waiting at the gate; until [ -e gate ]; do sleep 0.05; done")
        g.sh("second", "true")

    @graph(id="busy")
    def busy(g):
        g.parallel("both", work=gated, ask=lambda g: g.approve("ok", "Go on?"))

    @graph(id="brittle")
    def brittle(g):
        g.sh("needs-file", "cat mended")
"""


@pytest.fixture
def graphs(project):
    project.write({"loops/graphs.py": GRAPHS, "draft.txt": "one"})


@pytest.fixture
def ui(project):
    return Ui(project)


@pytest.fixture(scope="session")
def stored(tmp_path_factory):
    """A server with two finished runs, for tests that only read.

    The scripted agent's reply, the check's output, a file's name and its content are all hostile.
    """
    with Project(tmp_path_factory.mktemp("stored")) as project:
        (project.root / "hostile").write_text(f"{HOSTILE}\x1b[31m\u202e\n")
        project.write({"loops/graphs.py": GRAPHS, "draft.txt": "one"})
        loop = project.run(
            name="repair",
            title=HOSTILE.replace("{", ""),
            agent="""cat ../hostile; cp ../hostile "<img src=x onerror=a>$LOOPCTL_ROUND" """,
            verify='cat ../hostile; test "$LOOPCTL_ROUND" = 2',
        )
        graph = project.json("run", "publish", "-i", "where=out", "-i", f"note={HOSTILE}", code=4)
        project.loopctl("schedule", "add", "brittle", "--name", HOSTILE, "--cron", "hourly")
        yield SimpleNamespace(
            project=project, ui=Ui(project), loop=loop["run"], graph=graph["run"], hostile=HOSTILE
        )


@pytest.fixture
def paths(stored):
    """Every page."""
    loop, graph = f"runs/{stored.loop}", f"runs/{stored.graph}"
    tabs = ["", "/changes", "/history", "/steps"]
    return [
        *("", "approvals", "loops", "loops/publish", "schedules"),
        f"schedule?name={quote(HOSTILE)}",
        *(run + tab for run in (loop, graph) for tab in tabs),
        f"{loop}/step?key=round/1/verify",
        f"{graph}/step?key=ask",
    ]


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    from playwright.sync_api import expect

    expect.set_options(timeout=HANG_TIMEOUT_SECONDS * 1000)
    with Project(tmp_path_factory.mktemp("browser")) as home, chromium(home) as launched:
        yield launched


@pytest.fixture
def page(browser):
    """A page that must raise no error, break no policy and ask no other server."""
    faults, asked = [], []
    with browser.new_context() as context:
        context.set_default_timeout(HANG_TIMEOUT_SECONDS * 1000)
        page = context.new_page()
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", lambda line: "Security Policy" in line.text and faults.append(line.text))
        page.on("request", lambda request: asked.append(request.url))
        yield page
    assert not faults
    assert len({url.split("/")[2] for url in asked}) == 1
