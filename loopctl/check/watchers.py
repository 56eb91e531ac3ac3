"""Learning that a linter, a compiler or a comparison failed, where a script drops its exit code."""

import re
from collections.abc import Mapping
from typing import NamedTuple

from loopctl.check.output import ParsedOutput
from loopctl.check.stand_ins import StandIns
from loopctl.process.secrets import masked_line
from loopctl.text import count

MAX_COMMAND_CHARS = 200

# A test or the product may start the same program, directly or through `sh -c`, and expect it to
# fail. Without /proc, every caller is taken for the script.
# 141 is no failure: it means that `head` had seen enough.
_WATCH = r"""is_from_script() {
  caller=$(tr '\0' ' ' </proc/$PPID/cmdline)
  case $caller in "sh -c "* | "/bin/sh -c "*)
    above=/proc/$(sed -n 's/^PPid:[[:space:]]*//p' /proc/$PPID/status)
    grep -qF "${0%/*}" $above/environ || return 0
    case $(readlink $above/exe) in */python* | */*awk | */ruby* | */perl* | */php*) return 1; esac
  esac
  case ${caller%% *} in "" | *sh | *make | *just | npm) ;; *) return 1; esac
} 2>/dev/null
%NAME% "$@" && exit
code=$?
[ $code != 141 ] && is_from_script && printf '%s\0' "$code "%NAME%" $*" >>%NOTES%
exit $code"""


class LostFailure(NamedTuple):
    exit_code: int
    cause: str
    command: str = ""  # empty if the failure is known from the errors that were printed

    @property
    def explanation(self) -> str:
        return f"loopctl: {self.cause} (a script drops that exit code)"


class Watchers(StandIns):
    """Stand-ins that run the real program, and write down its failure."""

    def variables(self, environ: Mapping[str, str]) -> dict[str, str]:
        return self.install(environ, {"": self._found.handled, _WATCH: self._found.dropped})

    def lost_failure(self, reading: ParsedOutput, reads_output: bool) -> LostFailure | None:
        """For a check that exited 0. A program that was started by its path has only its report."""
        if first := re.match(r"([1-9]\d{0,2}) ([^\0]*)", self.notes()):
            command = masked_line(first[2], MAX_COMMAND_CHARS)
            cause = f"exit {first[1]} fails the check: {command}"
            return LostFailure(int(first[1]), cause, command)
        errors = reading.score.failed if reading.score and reads_output else 0
        if errors and self._found.drops_reported_errors:
            return LostFailure(
                1, f"the check fails, as its output reports {count(errors, 'error')}"
            )
        return None
