"""The page on a machine that did none of the work."""

from playwright.sync_api import expect

from tests.support.postgres import fresh_database
from tests.support.project import wait_for
from tests.views.web.support import Ui


def test_a_workers_run_is_shown_and_approved(project, graphs, page):
    project.commit()
    with fresh_database() as url:
        project.env["LOOPCTL_DATABASE_URL"] = url
        ui = Ui(project)
        run = project.json("submit", "publish", "--repo", project.dir, "-i", "where=out")["run"]
        assert "Queued" in ui.get(f"runs/{run}").text
        project.start("worker", env={"LOOPCTL_HOME": str(project.root / "worker")})
        wait_for(lambda: "Waiting (approval)" in ui.get(f"runs/{run}").text)
        page.goto(f"{ui.link}approvals")
        page.get_by_role("button", name="Approve").click()
        expect(page.locator("#verdict")).to_contain_text("Completed")
        expect(page.get_by_role("alert")).to_have_count(0)
        assert "+a first draft" in ui.get(f"runs/{run}/changes").text
        assert "Output 42" in ui.get(f"runs/{run}/step", key="look/left/say").text
        for path in ("", "schedules", f"runs/{run}/history"):
            assert ui.get(path).status == 200
