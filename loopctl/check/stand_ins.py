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

# PATH loses the stand-ins first, or a wrapper such as ccache would find them again for ever.
_STAND_IN = """\
#!/bin/sh
while [ "${{PATH#*{folder}:}}" != "$PATH" ]; do PATH=${{PATH%%{folder}:*}}${{PATH#*{folder}:}}; done
case "$*" in
{cases}
esac
exec {name} "$@"
"""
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

    def install(
        self,
        environ: Mapping[str, str],
        action: str,
        calls: Sequence[JudgingCall],
        spared: Sequence[JudgingCall] = (),
    ) -> dict[str, str]:
        """Write the stand-ins, and return what to set, over `environ`, for the check.

        `action` is the shell text to run for each of `calls`, unless it could be one of `spared`.
        In it, `%NAME%` stands for the program, and `%NOTES%` for a file to append to.
        """
        self._folder.mkdir()
        path = environ.get("PATH", os.defpath)
        is_npm = bool(self._found.package_scripts)
        searched = f"{path}:{self._directory}/node_modules/.bin" if is_npm else path
        # A script may ask where a program is, or whether it is there, and must get the same answer.
        located = re.findall(_LOCATES, "\n".join(self._found.texts))
        for name in {call.words[0] for call in calls}:
            is_located = any(word == name or "$" in word for word in located)
            if "/" not in name and not is_located and shutil.which(name, path=searched):
                self._write(name, self._stand_in(name, action, calls, spared))
        variables = {"PATH": f"{self._folder}:{path}"}
        if is_npm and not self._has_own_npm_shell(environ):
            shell = self._write("npm-shell", _NPM_SHELL.format(folder=self._quoted_folder))
            if os.access(shell, os.X_OK):  # the folder may be mounted noexec
                variables["npm_config_script_shell"] = str(shell)
        return variables

    def notes(self) -> str:
        """What the stand-ins have written down."""
        if not self._notes.is_file() or self._notes.is_symlink():
            return ""
        with self._notes.open(errors="replace") as file:
            return file.read(MAX_NOTES_BYTES)

    def _stand_in(
        self, name: str, action: str, calls: Sequence[JudgingCall], spared: Sequence[JudgingCall]
    ) -> str:
        values = {"%NAME%": name, "%NOTES%": str(self._notes)}
        action = re.sub("|".join(values), lambda found: shlex.quote(values[found[0]]), action)
        cases = [f"{pattern}) ;;" for pattern in _patterns(name, spared)]
        cases += [f"{pattern}) {action} ;;" for pattern in _patterns(name, calls)]
        return _STAND_IN.format(
            folder=self._quoted_folder, name=shlex.quote(name), cases="\n".join(cases)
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
