"""Telling the user what went wrong. Tracebacks go to a log."""

import traceback
from contextlib import suppress

from loopctl.errors import UsageError
from loopctl.shell.secrets import mask
from loopctl.store import home
from loopctl.views.terminal import say


def report(error: Exception) -> None:
    if isinstance(error, UsageError):
        say(str(error), "error", err=True)
        return
    say(f"loopctl stopped on {type(error).__name__}: {error}", "error", err=True)
    log = home() / "errors.log"
    with suppress(OSError), log.open("a", errors="replace") as file:
        file.write(mask("".join(traceback.format_exception(error))))
        say(f"The traceback is in {log}.", err=True)
