"""What confinement took from a check that might explain its result.

This only decides whether a second run is worth its time and side effects. That run gives the proof.
"""

import os
import re
import subprocess
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from loopctl.check.run import CheckOutcome
from loopctl.engine.context import Context
from loopctl.process import syntax
from loopctl.process.command import excerpt
from loopctl.process.sandbox.policy import Access, Policy
from loopctl.spec.model import Check

MAX_TEXT_BYTES = 256 << 10  # read of a log or a script
SEARCH_TIMEOUT_SECONDS = 10

DENIAL = (
    r"(?i)read-only file system|permission denied|operation not permitted|not writable"
    r"|\bE(ROFS|ACCES|PERM)\b|access\b.*\bdenied|AccessDenied|no new privileges"
)
_LOGIN_TROUBLE = (
    r"(?i)auth(?!or\b)|passw|credential|token|api.?key|\b40[13]\b|connect|environ|not set|unset"
)
_HOME = r"~/|HOME|(?i:home_?dir|user_?home|user\.home|expanduser)|\.home\(\)"
# The programs that touch nothing but what their arguments or scripts name.
_PLAIN_PROGRAMS = (
    r"\[\[?|:|awk|cat|cd|cmp|diff|echo|exit|false|grep|head|ls|printf|sed|set|sleep|tail|test|touch"
    r"|true|wc|(ba|da)?sh|python[\d.]*|node|"
)
_MODEL_KEYS = r"(ANTHROPIC|CLAUDE|OPENAI|CODEX|GEMINI)_\w+"
_NOT_CODE = ("*.md", "*.rst", ".github", ".gitlab-ci.yml", "*node_modules/*", "*site-packages/*")


class Suspects(NamedTuple):
    variables: list[str]  # the likeliest first
    hidden_paths: list[str]
    denied_paths: list[str]  # those that the output names, and that the check may not write


def find_suspects(
    context: Context, check: Check, outcome: CheckOutcome, policy: Policy
) -> Suspects | None:
    """What the sandbox withholds that could explain a result. None if nothing could."""
    workspace, reading = context.workspace, outcome.reading
    output = printed(context, outcome)
    scripts = list(_scripts(check.run, workspace.directory))
    text = "\n".join([output, *scripts])
    withheld = sorted(workspace.environment(False).keys() - workspace.environment(True).keys())
    named = [name for name in withheld if re.search(rf"\b{re.escape(name)}\b", text)]
    named += _named_in_project([x for x in withheld if x not in named], workspace.directory)
    # loopctl's own key is always withheld, so it counts only where something names it.
    unnamed = [x for x in withheld if x not in named and not re.fullmatch(_MODEL_KEYS, x)]
    hidden = [path for path in policy.logins if os.path.exists(path)]
    if re.search("(?i)connect|socket", output):
        hidden += policy.sockets
    denied = list(dict.fromkeys(_denied_paths(output, policy)))

    has_skips = reading.skipped > 0 or bool(reading.ran is None and re.search("(?i)skip", output))
    is_unexplained = not (outcome.passed or reading.failed_tests or reading.findings)
    may_need_files = (
        has_skips
        or (not outcome.passed and bool(denied or re.search(DENIAL, output)))
        or (not outcome.passed and any(_is_named(path, text) for path in hidden))
        or (is_unexplained and any(map(_reaches_outside, scripts)))
    )
    may_need_login = not outcome.passed and bool(re.search(_LOGIN_TROUBLE, output))
    if may_need_files or (may_need_login and (unnamed or hidden)):
        hidden.sort(key=lambda path: not _is_named(path, text))
        return Suspects(named + unnamed, hidden, denied)
    return Suspects(named, [], []) if named else None


def printed(context: Context, outcome: CheckOutcome) -> str:
    return excerpt(context.run.store.file(context.run.id, outcome.log), MAX_TEXT_BYTES)[0]


def _is_named(path: str, text: str) -> bool:
    return path.removeprefix(os.path.expanduser("~") + "/") in text


def _denied_paths(output: str, policy: Policy) -> Iterator[str]:
    """The read-only paths on a line that reports a denial, and missing ones in the user's home."""
    home = os.path.realpath(os.path.expanduser("~"))
    for line in output.splitlines():
        is_denial = "/" in line and re.search(DENIAL, line[:2000])
        if is_denial or home in line:
            for found in re.findall(r"(?<![\w./:])/[\w.@+/-]{2,300}", line[:2000]):
                path = os.path.realpath(found.rstrip("."))
                is_missing_at_home = path.startswith(f"{home}/") and not os.path.exists(path)
                is_program = os.path.isfile(path) and os.access(path, os.X_OK)
                if policy.access(path) is Access.READ and not is_program:
                    yield from [path] if is_denial or is_missing_at_home else []


def _scripts(command: str, directory: Path) -> Iterator[str]:
    """The command, and the text of each file that it names."""
    yield command
    for word in dict.fromkeys(syntax.names_in(command)):
        with suppress(OSError, ValueError):
            if (file := directory / word).is_file() and file.stat().st_size <= MAX_TEXT_BYTES:
                text = file.read_text()
                is_shell = word.endswith(".sh") or re.match(r"#!.*sh\b", text)
                # Any other language is passed on as a comment: only its words count.
                yield text if is_shell else "# " + text.replace("\n", " ")


def _reaches_outside(script: str) -> bool:
    """Whether shell text could touch a place outside the project without saying so."""
    if re.search(_HOME, script):
        return True
    for command in syntax.commands(syntax.parse(script).statements):
        words = syntax.unwrap(command.words)
        is_own_script = bool(words) and words[0].startswith("./") and words[0].endswith(".sh")
        is_plain = re.fullmatch(_PLAIN_PROGRAMS, syntax.program(command)) and "-m" not in words
        if not (is_plain or is_own_script):
            return True
    return False


def _named_in_project(variables: list[str], directory: Path) -> list[str]:
    if not variables:
        return []
    patterns = [part for name in variables for part in ("-e", name)]
    search = ["grep", "--no-index", "--exclude-standard", "-IFwho", *patterns]
    try:
        found = subprocess.run(
            ["git", *search, "--", ".", *(f":!{pattern}" for pattern in _NOT_CODE)],
            cwd=directory,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=SEARCH_TIMEOUT_SECONDS,
        ).stdout
    except subprocess.TimeoutExpired as timeout:
        found = timeout.stdout or b""
    return [name for name in variables if os.fsencode(name) in found.split()]
