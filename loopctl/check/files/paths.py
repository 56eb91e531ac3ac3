"""Works out which file a word in a command points to."""

import os
import posixpath
import re
from pathlib import Path

from loopctl.check.files import roles

MAX_SCRIPT_CHARACTERS = 200_000  # read of each
MAX_LINKS_FOLLOWED = 10
_PROGRAM_FOLDERS = ("bin", "sbin", ".bin", "shims")


def located(root: Path, path: str) -> str:
    """A path relative to the root if it leads there, be it through links outside. Else absolute.

    Links inside the root are left as they are, since what counts is where they led at the start.
    """
    full = reached = os.path.normpath(os.path.join(root, path))
    for _ in range(MAX_LINKS_FOLLOWED):
        if f"{reached}/".startswith(f"{root}/"):
            return reached[len(str(root)) + 1 :]
        ways = (*reversed(Path(reached).parents), Path(reached))
        if not (link := next(filter(os.path.islink, ways), None)):
            break
        rest = reached.removeprefix(str(link))
        reached = os.path.normpath(os.path.join(link.parent, os.readlink(link)) + rest)
    return full


class CommandPaths:
    """Paths as commands spell them. `cwd` and `script` are relative to the root."""

    def __init__(self, root: Path, loop_dir: Path | None) -> None:
        self.root = root
        self.variables = {"LOOPCTL_LOOP_DIR": str(loop_dir)} if loop_dir else {}
        self.outside: list[Path] = []

    def path(self, word: str, cwd: str) -> str:
        """Where a word points: relative to the root if inside it, else absolute."""
        return located(self.root, os.path.join(cwd, os.path.expanduser(word)))

    def expand(self, word: str, cwd: str, script: str) -> str:
        """Fill in the variables that are known, and the usual ways to say "this folder"."""
        if "$" not in word and "`" not in word:
            return word
        here = str(self.root / posixpath.dirname(script))
        word = re.sub(
            r'(?:\$\(|`)dirname (?:-- )?"?\$\{?(?:0|BASH_SOURCE(?:\[0\])?)\}?"?[)`]|\$\{0%/\*\}',
            lambda _: here,
            word,
        )
        word = re.sub(r'\$\(\s*cd "?([^"&;]*?)"?(?: +\d?>\S+)* *(?:&&|;) *pwd[^)]*\)', r"\1", word)
        word = word.replace("$(git rev-parse --show-toplevel)", str(self.root))
        known = {**self.variables, "PWD": str(self.root / cwd), "HOME": "~"}
        return re.sub(
            r"\$(?:(\w+)|\{(\w+)(?::?-([^}]*))?\})",
            lambda found: known.get(found[1] or found[2], found[3] or found[0]),
            word.replace("$(pwd)", "$PWD"),
        )[:4096]

    def outside_script(self, path: str) -> str:
        """The text of a script outside the root; nothing for an installed program."""
        folder = os.path.dirname(path)
        installed = folder in os.get_exec_path() or os.path.basename(folder) in _PROGRAM_FOLDERS
        if (installed and not roles.is_check_script(path)) or roles.is_installed(path):
            return ""
        if not os.path.isfile(path) or not os.access(path, os.R_OK):
            return ""
        with open(path, errors="replace") as file:
            text = file.read(MAX_SCRIPT_CHARACTERS)
        if "\0" in text or path.startswith(("/usr/bin/", "/bin/", "/etc/")):
            return ""
        if Path(path) not in self.outside:
            self.outside.append(Path(path))
        return text
