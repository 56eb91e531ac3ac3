"""Migrating the events of an earlier stored format to today's, as a journal is read.

Stored events are never rewritten, because a process of the earlier release may still be adding to
them. Each driver says which format it writes, so one journal can hold both.
"""

import re
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import msgspec

from loopctl import events as e

if TYPE_CHECKING:
    from loopctl.engine.state import State


def from_first_format(state: "State", event: e.Event) -> e.Event:
    """`state` holds the events before this one, which are migrated already."""
    if isinstance(event, e.StepStarted):
        found = re.match(r"round/(\d+)/", event.key)
        return msgspec.structs.replace(event, round=int(found[1]) if found else 0)
    if isinstance(event, e.StepDone) and (migrate := _RESULTS.get(state.steps[event.key].kind)):
        result = migrate(msgspec.json.decode(event.result))
        return msgspec.structs.replace(event, result=msgspec.Raw(e.encode(result)))
    return event


# By the kind of step: from its stored result to today's.
_RESULTS: dict[str, Callable[[Any], Any]] = {}
