"""Reading a run's document, and talking to loopctl on a terminal."""

import os
import pty
import select
from contextlib import suppress

from tests.support.project import HANG_TIMEOUT_SECONDS


def statuses(run):
    return {step["key"]: step["status"] for step in run["steps"]}


def attempts(run):
    return {step["key"]: step["attempts"] for step in run["steps"]}


def asked(run):
    return sorted(card["key"] for card in run["approvals"])


def on_terminal(project, args, question, answers, code):
    """Run loopctl on a pty, type an answer each time it asks, and return what it showed."""
    ours, theirs = pty.openpty()
    process = project.start(*args, stdin=theirs, stdout=theirs, stderr=theirs)
    os.close(theirs)
    shown, typed = b"", 0
    with suppress(OSError):  # Linux ends a pty with an error
        while select.select([ours], [], [], HANG_TIMEOUT_SECONDS)[0] and (
            data := os.read(ours, 1 << 16)
        ):
            shown += data
            if shown.count(question.encode()) > typed:
                os.write(ours, answers[typed].encode() + b"\n")
                typed += 1
    project.finish(process, code)
    os.close(ours)
    assert typed == len(answers), shown
    return shown.decode()
