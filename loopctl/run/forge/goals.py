"""A goal from an issue, or from a pull request's failures and comments. Their text is never run."""

import re
from pathlib import Path

from loopctl import events as e
from loopctl.errors import UsageError
from loopctl.prompts import PROMPTS
from loopctl.run.forge import forge_of
from loopctl.run.forge.base import MAX_FEEDBACK_BYTES, Feedback, ForgeError
from loopctl.spec.units import quoted
from loopctl.text import clip, one_line, plain

CURRENT = "current"  # as `from_pr`, the pull request of the branch that is checked out
MAX_TEXT_BYTES = 70_000  # more than GitHub allows an issue


def from_issue(given: str, directory: Path) -> tuple[e.Source, str]:
    reference = _checked(given, "--issue")
    try:
        issue = forge_of(directory, reference).issue(reference)
    except ForgeError as error:
        raise UsageError(f"Cannot read the issue {reference}. {error}") from None
    project = re.sub(r"^\w+://[^/]+/|(/-)?/\w+/\d+$", "", issue.url)
    source = e.Source(
        issue.url,
        one_line(issue.title, 200),
        branch=f"{project.rpartition('/')[2]}-issue-{issue.number}",
        closes=f"{'' if reference.isdecimal() else project}#{issue.number}",
    )
    return source, _as_goal(f"Issue #{issue.number}: {source.title}\n\n{issue.body}")


def from_pull_request(given: str, directory: Path) -> tuple[e.Source, str]:
    reference = None if given == CURRENT else _checked(given, "--from-pr")
    forge = forge_of(directory, reference or "")
    try:
        pull = forge.pull_request(reference)
        if not pull.is_open:
            raise UsageError(f"{pull.url} is not open.")
        if pull.is_from_fork or pull not in forge.pull_requests(pull.branch):
            raise UsageError(f"The branch of {pull.url} is not in this directory's repository.")
        parts = list(map(_in_words, forge.feedback(pull)))
    except ForgeError as error:
        which = reference or "of this branch: name one with --from-pr"
        raise UsageError(
            f"Cannot read the pull request {which}. {error}",
            without_flags=f"Cannot read the pull request {reference or 'of this branch'}. {error}",
        ) from None
    if not parts:
        raise UsageError(f"{pull.url} has no failing check, and no open review comment.")
    source = e.Source(pull.url, f"Mend the checks and comments of #{pull.number}", pull.branch)
    return source, _as_goal("\n\n".join([f"Pull request #{pull.number}: {pull.title}", *parts]))


def _checked(given: str, flag: str) -> str:
    if not re.fullmatch(r"#?[0-9]{1,9}|https?://[^\s@]+", given):
        raise UsageError(f"{flag} takes a number or a URL, not {quoted(given)}.")
    return given.removeprefix("#")


def _in_words(feedback: Feedback) -> str:
    return f"{feedback.heading}:\n{clip(feedback.text, MAX_FEEDBACK_BYTES).strip()}"


def _as_goal(text: str) -> str:
    return f"{clip(plain(text), MAX_TEXT_BYTES).strip()}\n\n{PROMPTS['quoted']}"
