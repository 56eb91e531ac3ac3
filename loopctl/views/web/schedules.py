"""The pages that show schedules."""

import time

from loopctl.spec.units import format_duration
from loopctl.store.schedules import Schedules
from loopctl.text import one_line
from loopctl.views import schedules as view
from loopctl.views.web.visit import NotFound, Page, Visit

SCHEDULES_A_PAGE = 30
SLOTS_A_PAGE = 100
MAX_SLOTS = 100_000


def overview(visit: Visit) -> Page:
    table, now = Schedules(visit.store), time.time()
    shown, paging = visit.paged(table.all(), SCHEDULES_A_PAGE)
    values = {
        "schedules": [view.document(table, each, now) for each in shown],
        "scheduler": view.scheduler(table, now),
        **paging,
    }
    visit.depends_on(values)
    return Page("schedules.html", values | {"view": view})


def history(visit: Visit) -> Page:
    table, name, page = Schedules(visit.store), visit.get("name"), visit.whole("page")
    if not (schedule := table.get(name)):
        raise NotFound(f"There is no schedule named {one_line(name)}.")
    newer = min(page * SLOTS_A_PAGE, MAX_SLOTS)
    slots = view.history(table, name, newer + SLOTS_A_PAGE + 1)[::-1][newer:]
    values = {
        "schedule": view.document(table, schedule, time.time()),
        "late": "by any time" if schedule.late == "any" else format_duration(schedule.late),
        "slots": [view.slot_document(visit.store, schedule, x) for x in slots[:SLOTS_A_PAGE]],
        "page": newer // SLOTS_A_PAGE,
        "has_older": len(slots) > SLOTS_A_PAGE and newer < MAX_SLOTS,
    }
    visit.depends_on(values)
    return Page("schedule.html", values | {"view": view})
