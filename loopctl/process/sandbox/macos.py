"""Turns a policy into a profile for sandbox-exec, in which the last matching rule wins."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext

from loopctl.process.needs import ProgramNeeds
from loopctl.process.sandbox.masked_files import MaskedCopies
from loopctl.process.sandbox.policy import Access, Policy
from loopctl.process.secrets import follow_env_files

PROGRAM = "/usr/bin/sandbox-exec"

_START = """(version 1)
(allow default)
(deny file-write*)
(deny signal process-info*)
(allow signal process-info* (target same-sandbox))
(deny appleevent-send lsopen job-creation)
(allow file-write* (regex #"^/dev/(null|zero|tty|ttys[0-9]+|ptmx|dtracehelper|fd/[0-9]+)$"))"""
_NO_NETWORK = """(deny network-outbound (remote ip "*:*"))
(allow network-outbound (remote ip "localhost:*"))
(deny network-inbound (local ip "*:*"))
(allow network-inbound (local ip "localhost:*"))
(deny network-outbound (literal "/private/var/run/mDNSResponder"))"""
# Metadata stays readable: a work directory inside a hidden folder must still resolve.
_RULES = {
    Access.HIDDEN: "(deny file-read-data file-write* network-outbound (subpath {0}))",
    Access.READ: "(allow file-read-data (subpath {0}))\n(deny file-write* (subpath {0}))",
    Access.WRITE: "(allow file-read-data file-write* network-outbound (subpath {0}))",
}


class Seatbelt:
    lets_sandboxes_nest = False

    def __init__(self, policy: Policy, network: bool) -> None:
        lines = [_START] if network else [_START, _NO_NETWORK]
        pinned = set()
        for path, access in policy.rules.items():
            if (path, access) != ("/", Access.READ):
                lines.append(_RULES[access].format(_quote(path)))
            if access is not Access.WRITE:
                pinned.update(policy.movable_parents(path))
        lines += [f"(deny file-write-unlink (literal {_quote(path)}))" for path in sorted(pinned)]
        self._policy = policy
        self._profile = "\n".join(lines)

    def locks(self, path: str, program: ProgramNeeds | None) -> bool:
        return True

    def confine(
        self,
        argv: list[str],
        env: dict[str, str],
        program: ProgramNeeds | None,
        refused: Callable[[str], None],
    ) -> AbstractContextManager[tuple[list[str], dict[str, str]]]:
        return nullcontext(self.wrap(argv, env, program))

    def wrap(
        self, argv: list[str], env: dict[str, str], program: ProgramNeeds | None
    ) -> tuple[list[str], dict[str, str]]:
        hidden = []
        if program:  # no other file can be shown in a file's place here
            follow_env_files(everywhere=True)
            hidden = MaskedCopies(self._policy, program.variables).files_with_secrets()
        rules = [_RULES[Access.HIDDEN].format(_quote(path)) for path in hidden]
        return [PROGRAM, "-p", "\n".join([self._profile, *rules]), "--", *argv], env


def _quote(path: str) -> str:
    return '"' + path.replace("\\", "\\\\").replace('"', '\\"') + '"'
