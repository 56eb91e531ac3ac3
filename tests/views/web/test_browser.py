"""The page in Chromium."""

import pytest
from playwright.sync_api import expect


def assert_inert(page):
    assert page.evaluate("window.hacked") is None
    assert page.locator("main script, img").count() == 0
    assert not {"\x1b", "\u202e"} & set(page.content())


def test_hostile_text_stays_text_and_fits_a_phone(stored, paths, page):
    page.set_viewport_size({"width": 360, "height": 740})
    showing = []
    for path in paths:
        page.goto(stored.ui.link + path)
        page.evaluate("document.querySelectorAll('details').forEach((each) => each.open = true)")
        assert_inert(page)
        assert page.evaluate("document.documentElement.scrollWidth") <= 360, path
        showing += [path] * (stored.hostile in page.inner_text("main"))
    loop = f"runs/{stored.loop}"
    assert {"approvals", loop, f"{loop}/changes", f"{loop}/step?key=round/1/verify"} <= {*showing}


def test_the_report_stands_alone_in_light_and_dark(stored, page, tmp_path):
    report = tmp_path / "new" / "report.html"
    stored.project.loopctl("show", stored.loop, "--html", report)
    page.goto(report.as_uri())
    assert_inert(page)
    assert page.locator("[href], [src], form, script").count() == 0
    expect(page.locator("#verdict")).to_contain_text("Verified in round 2")
    for part in ("#rounds", "#changes", "#transcripts"):
        expect(page.locator(part)).to_contain_text(stored.hostile)
    colours = set()
    for scheme in ("light", "dark"):
        page.emulate_media(color_scheme=scheme)
        colours.add(page.evaluate("getComputedStyle(document.body).backgroundColor"))
    assert len(colours) == 2


def press(page, name):
    """Reach a link or button with Tab alone, and press it."""
    for _ in range(60):
        page.keyboard.press("Tab")
        if page.evaluate("document.activeElement.textContent") == name:
            with page.expect_navigation():
                page.keyboard.press("Enter")
            return
    pytest.fail(f"Tab never reached {name}")


def test_search_launch_and_approve_by_keyboard(project, graphs, ui, page):
    page.goto(ui.link)
    press(page, "Loops")
    page.get_by_label("Words").fill("publish a draft")
    press(page, "Search")
    press(page, "publish")
    page.get_by_label("where").fill("out.txt")
    page.get_by_label("note").fill("--two lines")
    page.keyboard.press("Shift+Enter")
    page.keyboard.type("$(touch oops) & more")
    press(page, "Read the launch card")
    expect(page.locator("#launch-card")).to_contain_text("where = out.txt")
    press(page, "Run once")
    expect(page.locator("#verdict")).to_contain_text("Waiting")
    left, right = (branch.bounding_box() for branch in page.locator(".branch").all())
    assert left["y"] == right["y"]
    expect(page.locator(".approval form:not([inert])")).to_be_visible()
    press(page, "Approve")
    expect(page.locator("#result")).to_contain_text("published")
    assert project.read("out.txt") == "--two lines\n$(touch oops) & more"


def test_live_updates_keep_the_readers_place(project, ui, page):
    page.set_viewport_size({"width": 900, "height": 400})
    page.goto(ui.link)
    page.get_by_label("Loop").fill("half typed")
    agent = 'until [ -e "../gate$LOOPCTL_ROUND" ]; do sleep 0.05; done; date +%N > file'
    project.start("run", project.spec(agent=agent, verify="test -e ../gate2"))
    expect(page.locator("tbody")).to_contain_text("running")
    expect(page.get_by_label("Loop")).to_have_value("half typed")
    expect(page.get_by_label("Loop")).to_be_focused()

    page.get_by_role("link", name="job").click()
    expect(page.locator("#verdict")).to_contain_text("round 1 of")
    page.get_by_role("button", name="Pause").click()
    expect(page.locator("#verdict")).to_contain_text("It pauses once")
    (project.root / "gate1").touch()
    page.get_by_role("button", name="Resume").click()
    expect(page.locator("#verdict")).to_contain_text("round 2 of")

    summary = page.locator("#round-1 > summary")
    summary.click()
    top = summary.bounding_box()["y"]
    (project.root / "gate2").touch()
    expect(page.locator("#verdict")).to_contain_text("Verified in round 2")
    expect(summary).to_be_focused()
    assert summary.bounding_box()["y"] == pytest.approx(top, abs=2)
    expect(page.locator("#round-1")).to_have_attribute("open", "")

    ui.process.kill()
    expect(page.locator("#offline")).to_be_visible()


def test_a_changed_card_is_a_new_one_and_cancel_asks_first(project, graphs, ui, page):
    run = project.json("run", "publish", "-i", "where=out", code=4)["run"]
    page.goto(f"{ui.link}approvals")
    approve = page.get_by_role("button", name="Approve")
    approve.focus()
    old = page.locator(".approval").get_attribute("id")
    project.write({"draft.txt": "two"})
    project.loopctl("resume", run, code=4)
    expect(page.locator(f".approval:not(#{old}) form:not([inert])")).to_be_visible()
    expect(approve).not_to_be_focused()

    page.goto(f"{ui.link}runs/{run}")
    confirm = page.get_by_role("button", name="Cancel the run")
    page.click("#cancel > summary")
    page.keyboard.press("Escape")
    expect(confirm).to_be_hidden()
    page.keyboard.press("Enter")
    confirm.click()
    expect(page.locator("#verdict")).to_contain_text("Cancelled")
