"""The `decline` command."""

from typing import Annotated

from loopctl.cli.answering import Key, Why, answer_and_resume
from loopctl.cli.common import (
    RUN,
    Events,
    Json,
    Junit,
)
from loopctl.cli.driving import Driver


def decline(
    run: Annotated[str, RUN],
    key: Key = None,
    why: Why = "",
    json: Json = False,
    events: Events = False,
    junit: Junit = None,
) -> None:
    """Say no to an approval, and go on with the run."""
    answer_and_resume(Driver(json, events, junit=junit), run, key, False, why)
