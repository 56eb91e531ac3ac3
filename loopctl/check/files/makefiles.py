"""Reads the commands that make or just would run for some targets."""

import fnmatch
import re
from collections.abc import Callable, Iterator, Sequence

from loopctl.check.files.tree import OriginalTree
from loopctl.process import syntax
from loopctl.toolchains.make import JUSTFILES, MAKEFILES

MAX_LINE_CHARACTERS = 20_000  # so that variables cannot multiply without end
MAX_VALUE_CHARACTERS = 2_000
MAX_VARIABLE_DEPTH = 5
FOLDER_OPTIONS = ("-C", "--directory", "-d", "--working-directory")
_FILE_OPTIONS = ("-f", "--file", "--makefile", "--justfile")


class MakeRules:
    """The rules of a Makefile or justfile. Both sides of a conditional count."""

    def __init__(self, tree: OriginalTree, locate: Callable[[str], str], is_just: bool) -> None:
        self.files: list[str] = []  # those that were read
        self.reserved: set[str] = set()  # those that would be read if they appeared
        self._tree = tree
        self._locate = locate
        self._is_just = is_just
        self._variables = {"MAKE": "make", "CURDIR": ".", "PWD": "."}
        self._needs: dict[str, list[str]] = {}
        self._recipes: dict[str, list[str]] = {}
        self._conditional: set[str] = set()  # targets with a recipe that may be left out

    def commands_for(self, args: Sequence[str]) -> list[tuple[str, bool]]:
        """Each line that these arguments lead to, and whether it is sure to run."""
        self._load(syntax.option_values(args, _FILE_OPTIONS))
        operands = syntax.operands(args, ("-C", "--directory", *_FILE_OPTIONS))
        self._variables.update(arg.partition("=")[::2] for arg in operands if "=" in arg)
        targets = [arg for arg in operands if "=" not in arg and not arg.isdigit()]
        default = self._variables.get(".DEFAULT_GOAL", "").split()
        first = [target for target in self._needs if not target.startswith(".")][:1]
        reached = targets or default or first
        is_known = any(target in self._needs for target in reached)
        if not is_known:
            reached = list(self._needs)  # a pattern or computed rule: it could be any
        seen = set(reached)
        for target in reached:
            fresh = [need for need in self._needs.get(target, []) if need not in seen]
            seen.update(fresh)
            reached.extend(fresh)
        return [
            (self._expand(line).replace("$$", "$"), is_known and self._always_runs(target))
            for target in reached
            for line in self._scripts_of(target)
        ]

    @property
    def ignores_errors(self) -> bool:
        return ".IGNORE" in self._needs

    def _scripts_of(self, target: str) -> list[str]:
        """What each shell that runs a recipe is given: one line, unless the file says otherwise."""
        lines = list(filter(None, self._recipes.get(target, [])))
        is_one_script = lines and (".ONESHELL" in self._needs or lines[0].startswith("#!"))
        return ["\n".join(lines)] if is_one_script else lines

    def _always_runs(self, target: str) -> bool:
        """Whether a target's recipe is sure to run. One that makes its target may be up to date."""
        makes_target = any("$@" in line or "touch " in line for line in self._recipes[target])
        return not makes_target and target not in self._conditional

    def _load(self, given: Sequence[str]) -> None:
        names = given or (JUSTFILES if self._is_just else MAKEFILES)
        candidates = [self._locate(name) for name in names]
        present = [path for path in candidates if path in self._tree.files]
        self.files = present if given else present[:1]
        if self.files:
            self.reserved.update(
                candidates[: None if self._is_just else candidates.index(present[0])]
            )
        for path in self.files:  # the list grows as includes are found
            for name in self._read(self._tree.text(path)):
                if name.endswith(".d") or "$" in name:  # written by the compiler, or unknown
                    continue
                included = self._locate(name)
                found = fnmatch.filter(self._tree.files, included) if "*" in name else [included]
                self.reserved.update(found)
                self.files.extend(p for p in found if p in self._tree.files and p not in self.files)

    def _read(self, text: str) -> Iterator[str]:
        """Take in a file's rules, yielding each file that it includes."""
        targets: list[str] = []
        conditions = 0
        for line in re.sub(r"\\\r?\n", " ", text).splitlines():
            if line.startswith(("\t", " ") if self._is_just else "\t"):
                self._conditional.update(targets if conditions else [])
                for target in targets:
                    self._recipes[target].append(_as_shell(line))
                continue
            line = line.partition("#")[0].strip()
            conditions += bool(re.match(r"ifn?(?:eq|def)\b", line)) - (line == "endif")
            if found := re.match(r"(?:[-s]?include|import\??)\s+(.*)", line):
                yield from (name.strip("'\"") for name in self._expand(found[1]).split())
            elif found := re.match(r"(?:export\s+|override\s+)?([\w.-]+)\s*([:?+]*)=\s*(.*)", line):
                name, value = found[1], found[3].strip("'\"") if self._is_just else found[3]
                earlier = self._variables.get(name, "") if found[2] == "+" else ""
                self._variables[name] = f"{earlier} {value}".strip()
            elif ":" in line:
                head, _, tail = self._expand(line).partition(":")
                needs, _, inline = tail.lstrip(":").partition(";")
                targets = head.lstrip("@").split()[: 1 if self._is_just else None]
                for target in targets:
                    self._needs.setdefault(target, []).extend(re.findall(r"[^\s()|&]+", needs))
                    self._recipes.setdefault(target, []).append(_as_shell(inline))

    def _expand(self, text: str) -> str:
        def value(found: re.Match[str]) -> str:
            return self._variables.get(found[1] or found[2], found[0])[:MAX_VALUE_CHARACTERS]

        for _ in range(MAX_VARIABLE_DEPTH):
            text = re.sub(r"\$[({]([\w.-]+)[)}]|\{\{\s*([\w-]+)\s*\}\}", value, text)
            text = text[:MAX_LINE_CHARACTERS]
        return text


def _as_shell(line: str) -> str:
    """A line of a recipe without its prefixes, of which `-` puts up with a failure."""
    command = line.strip().lstrip("@+-")
    return f"{{ {command}\n}} || true" if re.match(r"\s*[@+]*-", line) else command
