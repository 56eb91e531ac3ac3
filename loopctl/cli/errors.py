"""Telling the user what went wrong. Tracebacks go to a log."""

import os
import sys
import traceback
from contextlib import suppress
from typing import NoReturn

from loopctl.cli.common import flush_streams
from loopctl.errors import EXIT_CODES, EXIT_USAGE, UsageError
from loopctl.process.secrets import mask
from loopctl.store import home
from loopctl.text import require_text
from loopctl.views.terminal import say


def fail(error: Exception) -> NoReturn:
    flush_streams()
    if isinstance(error, FileNotFoundError | UnicodeEncodeError):
        error = _current_directory_error() or error
    report(error)
    sys.exit(EXIT_USAGE if isinstance(error, UsageError) else EXIT_CODES["error"])


def report(error: Exception) -> None:
    if isinstance(error, UsageError):
        say(str(error), "error", err=True)
        return
    say(f"loopctl stopped on {type(error).__name__}: {error}", "error", err=True)
    log = home() / "errors.log"
    with suppress(OSError), log.open("a", errors="replace") as file:
        file.write(mask("".join(traceback.format_exception(error))))
        say(f"The traceback is in {log}.", err=True)


def _current_directory_error() -> UsageError | None:
    """An error if the current directory is gone, or its name is not text.

    It is asked only after a failure, as many commands never need the directory.
    """
    try:
        require_text(os.getcwd(), "The directory")
    except FileNotFoundError:
        return UsageError("The current directory has been deleted: cd to one that exists.")
    except UsageError as error:
        return error
    return None
