"""Scripts that come first on a check's PATH, to step in at certain calls of a program.

The check's own scripts stay as they are. Any other call goes straight to the real program.
"""

import os
import re
import shlex
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path

from loopctl.check.files.findings import CommandTrace, JudgingCall

MAX_NOTES_BYTES = 1 << 20

# From shell text to the calls for which it runs. The first match counts, and an empty text lets the
# call through. `%NAME%` stands for the program, and `%NOTES%` for a file to append to.
Actions = Mapping[str, Sequence[JudgingCall]]

# PATH loses the stand-ins first, or a wrapper such as ccache would find them again for ever.
_STAND_IN = """\
#!/bin/sh
while [ "${{PATH#*{folder}:}}" != "$PATH" ]; do PATH=${{PATH%%{folder}:*}}${{PATH#*{folder}:}}; done
case "$*" in
{cases}
esac
exec {name} "$@"
"""
_FUNCTION = """\
function {name} (
case "$*" in
{cases}
esac
command {name} "$@"
)"""
# As in `$(which gcc)`.
_LOCATES = r"""(?:[(`]|\bshell ) *(?:command -v|which|type -[pP]) ["']?([^\s"')`]+)"""
# npm puts node_modules/.bin before all else.
_NPM_SHELL = '#!/bin/sh\nPATH={folder}:$PATH exec /bin/sh "$@"\n'


class StandIns:
    """For one run of a check. `folder` is one that the check can write to, and is thrown away."""

    def __init__(self, folder: Path, directory: Path, found: CommandTrace) -> None:
        self._folder, self._directory, self._found = folder / "stand-ins", directory, found
        self._quoted_folder = shlex.quote(str(self._folder))
        self._notes = folder / "notes"

    def install(self, environ: Mapping[str, str], actions: Actions) -> dict[str, str]:
        """Write the stand-ins, and return what to set, over `environ`, for the check."""
        self._folder.mkdir()
        path = environ.get("PATH", os.defpath)
        is_npm = bool(self._found.package_scripts)
        searched = f"{path}:{self._directory}/node_modules/.bin" if is_npm else path
        for name in self._programs(actions):
            if "/" not in name and shutil.which(name, path=searched):
                values = {"folder": self._quoted_folder, "name": shlex.quote(name)}
                self._write(name, _STAND_IN.format(cases=self._cases(name, actions), **values))
        variables = {"PATH": f"{self._folder}:{path}"}
        if is_npm and not self._has_own_npm_shell(environ):
            shell = self._write("npm-shell", _NPM_SHELL.format(folder=self._quoted_folder))
            if os.access(shell, os.X_OK):  # the folder may be mounted noexec
                variables["npm_config_script_shell"] = str(shell)
        return variables

    def install_in_bash(self, environ: Mapping[str, str], actions: Actions) -> dict[str, str]:
        """The same as functions of bash, for a program that is not found by our PATH.

        It may be started by its own path, or from a virtual environment that a script activates.
        """
        functions = [
            _FUNCTION.format(name=name, cases=self._cases(name, actions))
            for name in self._programs(actions)
            if re.fullmatch(r"[\w./+-]+", name)
        ]
        own = [f". {shlex.quote(environ['BASH_ENV'])}"] if environ.get("BASH_ENV") else []
        variables = {"BASH_ENV": str(self._write("functions.bash", "\n".join(own + functions)))}
        sets_shell = any(re.search(r"(?m)^SHELL\b", text) for text in self._makefile_texts())
        if self._found.makefiles and not sets_shell:
            variables["MAKEFLAGS"] = f"{environ.get('MAKEFLAGS', '')} SHELL=bash".strip()
        return variables

    def _makefile_texts(self) -> list[str]:
        return [(self._directory / x).read_text(errors="replace") for x in self._found.makefiles]

    def notes(self) -> str:
        """What the stand-ins have written down."""
        if not self._notes.is_file() or self._notes.is_symlink():
            return ""
        with self._notes.open(errors="replace") as file:
            return file.read(MAX_NOTES_BYTES)

    def _programs(self, actions: Actions) -> set[str]:
        # A script may ask where a program is, or whether it is there, and must get the same answer.
        located = re.findall(_LOCATES, "\n".join(self._found.texts))
        names = {call.words[0] for action, calls in actions.items() if action for call in calls}
        return set() if any("$" in word for word in located) else names.difference(located)

    def _cases(self, name: str, actions: Actions) -> str:
        values = {"%NAME%": name, "%NOTES%": str(self._notes)}
        cases = []
        for action, calls in actions.items():
            filled = re.sub("|".join(values), lambda found: shlex.quote(values[found[0]]), action)
            cases += [f"{pattern}) {filled} ;;" for pattern in _patterns(name, calls)]
        return "\n".join(cases)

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
