"""An agent's way to say that it cannot go on, which is better than bending the check."""

import re

from loopctl import events as e
from loopctl.agents.team import Report
from loopctl.engine.context import Context
from loopctl.engine.steps import Waiting, recorded
from loopctl.text import clip

MAX_REASON_BYTES = 4000
_MARK = r"(?m)^[ \t>#*_`]*BLOCKED[*_`]*:[*_`]*"  # models often dress it in Markdown


def reason_blocked(report: Report) -> str | None:
    """What a reply says from its `BLOCKED:` line on, if it has one."""
    found = re.search(_MARK, report.text)
    if found is None:
        return None
    return clip(report.text[found.end() :].strip(), MAX_REASON_BYTES) or "(no reason given)"


def wait_for_a_person(context: Context, report: Report) -> None:
    """Stop the run as blocked. On the replay after `tell` or `resume`, it returns instead."""
    here, state = context.at("blocked"), context.state
    record = recorded(here, "blocked")
    if record and record.status == "done":
        return
    here.check()
    if record and record.began < state.started_position:
        here.run.journal.commit(e.StepDone(here.key))
        return
    if record is None:
        here.run.journal.commit(here.started("blocked"), e.StepWaiting(here.key, "blocked"))
    message = f"BLOCKED: {reason_blocked(report)}"
    here.branch.halt = Waiting("blocked", message, here.key, lambda: False)
    raise here.branch.halt
