"""The web page: a long list, a long run, and how soon an event shows."""

import statistics
import time

from benchmarks.harness import LOOPCTL, Row, elapsed, medians, scratch_project
from loopctl import events as e
from loopctl.engine.journal import append_from_outside
from tests.views.web import filling
from tests.views.web.support import Ui, chromium

RUNS, STEPS = 100_000, 10_000
SHOWN = """(text) => new Promise((resolve) => {
  const look = () => document.body.textContent.includes(text) ? resolve() : setTimeout(look, 5);
  look();
})"""


def timed(action):
    began = time.perf_counter()
    action()
    return 1000 * (time.perf_counter() - began)


def measure():
    with scratch_project() as project:
        store, model = filling.seed(project)
        filling.add_runs(store, model, RUNS)
        ui = Ui(project)

        def listing(**query):
            def fetch():
                assert ui.get(**query).status == 200

            return lambda: timed(fetch)

        deep = model.created.at - 60 * RUNS * 0.9
        # The last filter matches nothing, so its search cannot stop early.
        newest, *others = medians(
            listing(), listing(before=deep), listing(loop="loop-8", status="verified")
        )
        [status] = medians(lambda: elapsed(project, LOOPCTL, "status"), times=3)
        with chromium(project) as browser:
            page = browser.new_page()
            page.goto(ui.link)

            def first_opening(pattern):
                """Each trial is a new run, of which the server has read nothing."""
                trials = []
                for trial in range(3):
                    keys = [pattern.format(f"{trial}-{number}") for number in range(STEPS)]
                    link = f"{ui.link}runs/{filling.add_steps(store, model, keys)}"
                    trials.append(timed(lambda link=link: page.goto(link)))
                    assert page.locator(".gap").count()
                return statistics.median(trials)

            in_a_row, in_a_map = first_opening("step-{}"), first_opening("each/{}/read")
            run, delays = page.url.rpartition("/")[2], []
            for number in range(15):
                time.sleep(number * 0.023)  # so that events fall all over the polling interval
                began = time.perf_counter()
                append_from_outside(store, run, e.Notice("", f"event {number}."))
                page.evaluate(SHOWN, f"event {number}.")
                delays.append(1000 * (time.perf_counter() - began))
    return [
        Row("Web: first screen and list, of 100,000 runs", newest, target=100),
        Row("Web: the same, deep in the list or filtered (slower)", max(others), target=100),
        Row("`status`, of 100,000 runs", status, target=1000),
        Row("Web: open a run of 10,000 steps in a row, in Chromium", in_a_row, target=1000),
        Row("Web: open a run of 10,000 branches, in Chromium", in_a_map, target=1000),
        Row("Web: an event shows on that page (worst of 15)", max(delays), target=1000),
    ]
