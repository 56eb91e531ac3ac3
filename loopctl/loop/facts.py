"""What is known of a round when it is judged. Rules and objections are functions of this."""

from collections.abc import Callable
from dataclasses import dataclass

from loopctl.agents.team import Report
from loopctl.check.files import CheckFiles
from loopctl.engine.context import Context
from loopctl.loop.checks import CheckRun
from loopctl.loop.expected import ExpectedTests
from loopctl.loop.originals import Edit, Files


@dataclass
class RoundFacts:
    context: Context
    report: Report
    checked: CheckRun  # on the files as they would be delivered
    expected: ExpectedTests
    edits: list[Edit]  # all since the loop began, not only this round's
    files: CheckFiles
    since: float  # the time from which a changed file may be the agents' work
    # Runs the checks, as a step of this name, while some paths hold other contents.
    check_with: Callable[[str, Files], CheckRun]
    under_originals: CheckRun | None = None  # if the check's files were changed
