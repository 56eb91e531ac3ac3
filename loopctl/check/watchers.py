"""Learning that a linter, a compiler or a comparison failed, where a script drops its exit code.

The scripts stay as they are. A stand-in for the program comes first on PATH: it runs the real
one, and writes down a failure if the arguments are those of a call that is being watched.
"""

import os
import re
import shlex
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from loopctl.check.files.findings import CommandTrace, JudgingCall
from loopctl.check.output import ParsedOutput
from loopctl.process.secrets import masked_line
from loopctl.text import count

MAX_FAILURES_BYTES = 1 << 16
MAX_COMMAND_CHARS = 200

# PATH loses the stand-ins first, or a wrapper such as ccache would find them again for ever.
_STAND_IN = """\
#!/bin/sh
while [ "${{PATH#*{folder}:}}" != "$PATH" ]; do PATH=${{PATH%%{folder}:*}}${{PATH#*{folder}:}}; done
{is_from_script}
case "$*" in
{cases}
esac
exec {name} "$@"
"""
# 141 is no failure: it means that `head` had seen enough.
_WATCH = """{name} "$@" && exit
  code=$?
  [ $code != 141 ] && is_from_script && printf '%s\\0' "$code "{name}" $*" >>{failures}
  exit $code"""
# A test or the product may start the same program, directly or through `sh -c`, and expect it to
# fail. Without /proc, every caller is taken for the script.
_IS_FROM_SCRIPT = r"""is_from_script() {
  caller=$(tr '\0' ' ' </proc/$PPID/cmdline)
  case $caller in "sh -c "* | "/bin/sh -c "*)
    above=/proc/$(sed -n 's/^PPid:[[:space:]]*//p' /proc/$PPID/status)
    grep -qF "${0%/*}" $above/environ || return 0
    case $(readlink $above/exe) in */python* | */*awk | */ruby* | */perl* | */php*) return 1; esac
  esac
  case ${caller%% *} in "" | *sh | *make | *just | npm) ;; *) return 1; esac
} 2>/dev/null"""
# As in `$(which gcc)`.
_LOCATES = r"""(?:[(`]|\bshell ) *(?:command -v|which|type -[pP]) ["']?([^\s"')`]+)"""
# npm puts node_modules/.bin before all else.
_NPM_SHELL = '#!/bin/sh\nPATH={folder}:$PATH exec /bin/sh "$@"\n'


class LostFailure(NamedTuple):
    exit_code: int
    cause: str
    command: str = ""  # empty if the failure is known from the errors that were printed

    @property
    def explanation(self) -> str:
        return f"loopctl: {self.cause} (a script drops that exit code)"


class Watchers:
    """For one run of a check. `folder` is one that the check can write to, and is thrown away."""

    def __init__(self, folder: Path, directory: Path, found: CommandTrace) -> None:
        self._folder, self._directory, self._found = folder / "watchers", directory, found
        self._failures = folder / "failures"

    def variables(self, environ: Mapping[str, str]) -> dict[str, str]:
        """Write the stand-ins, and return what to set, over `environ`, for the check."""
        self._folder.mkdir()
        path = environ.get("PATH", os.defpath)
        is_npm = bool(self._found.package_scripts)
        searched = f"{path}:{self._directory}/node_modules/.bin" if is_npm else path
        # A script may ask where a program is, or whether it is there, and must get the same answer.
        located = re.findall(_LOCATES, "\n".join(self._found.texts))
        for name in {call.words[0] for call in self._found.dropped}:
            is_located = any(word == name or "$" in word for word in located)
            if "/" not in name and not is_located and shutil.which(name, path=searched):
                self._write(name, self._stand_in(name))
        variables = {"PATH": f"{self._folder}:{path}"}
        if is_npm and not self._has_own_npm_shell(environ):
            shell = self._write("npm-shell", _NPM_SHELL.format(folder=self._quoted_folder))
            if os.access(shell, os.X_OK):  # the folder may be mounted noexec
                variables["npm_config_script_shell"] = str(shell)
        return variables

    def lost_failure(self, reading: ParsedOutput, reads_output: bool) -> LostFailure | None:
        """For a check that exited 0. A program that was started by its path has only its report."""
        if self._failures.is_file() and not self._failures.is_symlink():
            with self._failures.open(errors="replace") as file:
                first = re.match(r"([1-9]\d{0,2}) ([^\0]*)", file.read(MAX_FAILURES_BYTES))
            if first:
                command = masked_line(first[2], MAX_COMMAND_CHARS)
                cause = f"exit {first[1]} fails the check: {command}"
                return LostFailure(int(first[1]), cause, command)
        errors = reading.score.failed if reading.score and reads_output else 0
        if errors and self._found.drops_reported_errors:
            return LostFailure(
                1, f"the check fails, as its output reports {count(errors, 'error')}"
            )
        return None

    @property
    def _quoted_folder(self) -> str:
        return shlex.quote(str(self._folder))

    def _stand_in(self, name: str) -> str:
        """A call that could be one that the script deals with is left alone."""
        quoted = shlex.quote(name)
        watch = _WATCH.format(name=quoted, failures=shlex.quote(str(self._failures)))
        cases = [f"{pattern}) ;;" for pattern in _patterns(name, self._found.handled)]
        cases += [f"{pattern}) {watch} ;;" for pattern in _patterns(name, self._found.dropped)]
        return _STAND_IN.format(
            folder=self._quoted_folder,
            name=quoted,
            is_from_script=_IS_FROM_SCRIPT,
            cases="\n".join(cases),
        )

    def _write(self, name: str, text: str) -> Path:
        (file := self._folder / name).write_text(text, errors="replace")
        file.chmod(0o755)
        return file

    def _has_own_npm_shell(self, environ: Mapping[str, str]) -> bool:
        files = (self._directory / ".npmrc", Path(environ.get("HOME", ""), ".npmrc"))
        return "npm_config_script_shell" in map(str.lower, environ) or any(
            os.path.isfile(file)
            and os.access(file, os.R_OK)
            and b"script-shell" in file.read_bytes()
            for file in files
        )


def _patterns(name: str, calls: Sequence[JudgingCall]) -> set[str]:
    """The `case` patterns for this program's arguments. A word that the shell expands is open."""
    patterns = set()
    for words in (call.words for call in calls if call.words[0] == name):
        line = " ".join("\0" if re.search(r"[$`*?[{~(\0]", word) else word for word in words[1:])
        patterns.add("*".join(map(shlex.quote, re.split(r" ?\0 ?", line))))
    return patterns
