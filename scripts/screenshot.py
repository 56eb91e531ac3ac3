"""Make docs/ui.png from a real run of the demo project, with a scripted model.

Run it from the checkout's root: python -m scripts.screenshot
"""

import shutil
from pathlib import Path

from benchmarks.harness import scratch_project
from tests.support.model_server import ModelServer, call, say
from tests.views.web.support import Ui, chromium

ROOT = Path(__file__).parent.parent
FIXES = [
    ("price + quantity", "price * quantity"),
    ("cents * percent", "cents * (100 - percent)"),
    ("{cents % 100}", "{cents % 100:02}"),
]


def script():
    for bug, fix in FIXES:
        yield call("read", path="shop.py")
        yield call("edit", path="shop.py", old=bug, new=fix)
        yield say(f"Scripted fix: {bug} becomes {fix}")


def main():
    with scratch_project() as project, ModelServer(list(script())) as model:
        project.env |= {"ANTHROPIC_BASE_URL": model.url, "ANTHROPIC_API_KEY": "dummy-key"}
        shutil.copytree(ROOT / "loopctl/demo/project", project.dir, dirs_exist_ok=True)
        run = project.run(
            name="shop-tests",
            title="A scripted model fixes one known bug a round; its cost is notional",
            verify="python -m unittest",
            agents=[{"name": "scripted"}],
        )["run"]
        with chromium(project) as browser:
            page = browser.new_page(viewport={"width": 1080, "height": 1400})
            page.goto(f"{Ui(project).link}runs/{run}")
            page.click("#round-3 > summary")
            page.mouse.move(0, 0)
            box = page.locator("#rounds").bounding_box()
            area = {"x": 0, "y": 0, "width": 1080, "height": box["y"] + box["height"] + 17}
            page.screenshot(path=ROOT / "docs/ui.png", clip=area)


if __name__ == "__main__":
    main()
