"""The `status` command."""

import time
from typing import Annotated

from typer import Option

from loopctl.cli.common import Json, parse_flag, print_json
from loopctl.spec.units import parse_duration
from loopctl.store import open_store
from loopctl.views import morning, words


def status(
    since: Annotated[
        str | None, Option(metavar="DURATION", help="How far to look back, instead of 24h.")
    ] = None,
    json: Json = False,
) -> None:
    """Show what needs you, what was delivered, and what it cost."""
    now, window = time.time(), parse_flag("--since", since, parse_duration)
    begin = max(0.0, now - (morning.DEFAULT_WINDOW_SECONDS if window is None else window))
    program = "loopctl" if json else words.program()
    document = morning.document(open_store(), begin, now, program=program)
    print_json(document) if json else morning.show(document, begin)
