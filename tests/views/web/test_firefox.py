"""The page in Firefox: what depends on the browser, in one visit. The agent is scripted."""

from tests.support.project import wait_for
from tests.views.web.firefox import ENTER, ESCAPE, firefox

GRAPH = r"""
    from loopctl import graph

    @graph(id="ship")
    def ship(g, note: str):
        g.sh("wait", "until [ -e gate ]; do sleep 0.05; done")
        g.approve("ask", "- an item\n\n@@ -1 +1 @@\n-old\n+" + note)
        return "shipped"
"""
BACKGROUNDS = """[...document.querySelectorAll('.plan span')].map(
    (line) => getComputedStyle(line).backgroundColor
)"""
LOOKS_OFFLINE_AFTER_AN_ABORTED_FETCH = """new Promise((resolve) => {
    const real = window.fetch;
    window.fetch = () => {
        window.fetch = real;
        setTimeout(() => resolve(!document.getElementById("offline").hidden));
        return Promise.reject();
    };
})"""


def test_launch_follow_and_approve(project, ui):
    project.write({"loops/ship.py": GRAPH})
    with firefox(project) as browser:
        browser.open(f"{ui.link}loops/ship")
        browser.type("[name='input.note']", f"<b>new</b>{ENTER}")
        assert "note = <b>new</b>" in browser.text("#launch-card")
        browser.click("#launch-card button")

        browser.click("#cancel > summary")
        browser.type("#cancel[open] > summary", ESCAPE)
        browser.find("#cancel:not([open])")
        project.write({"gate": ""})
        assert browser.text(".approval .added") == "+<b>new</b>"
        item, hunk, removed, added = browser.value(BACKGROUNDS)
        assert item == hunk and len({item, removed, added}) == 3
        assert browser.value("document.activeElement.textContent") == "Cancel"

        browser.click(".approval form:not([inert]) .primary")
        assert "shipped" in browser.text("#result")
        assert browser.value(LOOKS_OFFLINE_AFTER_AN_ABORTED_FETCH) is False
        ui.process.kill()
        wait_for(lambda: browser.text("#offline"), "the page to miss its server")
