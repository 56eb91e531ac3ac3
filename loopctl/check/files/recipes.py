"""Reads the commands that make or just would run for some targets."""

import re
from collections.abc import Iterator, Sequence

MAX_EXPANDED = 20_000  # characters of one line, so that variables cannot multiply without end


class Recipes:
    """The rules of a Makefile or justfile. Both sides of a conditional count."""

    def __init__(self) -> None:
        self.variables = {"MAKE": "make", "CURDIR": ".", "PWD": "."}
        self.needs: dict[str, list[str]] = {}
        self.lines: dict[str, list[str]] = {}

    def read(self, text: str, just: bool) -> Iterator[str]:
        """Take in a file's rules, yielding each file that it includes."""
        targets: list[str] = []
        for line in re.sub(r"\\\r?\n", " ", text).splitlines():
            if line.startswith(("\t", " ") if just else "\t"):
                for target in targets:
                    self.lines[target].append(line.strip().lstrip("@+-"))
                continue
            line = line.partition("#")[0].strip()
            if found := re.match(r"(?:[-s]?include|import\??)\s+(.*)", line):
                yield from (name.strip("'\"") for name in self.expand(found[1]).split())
            elif found := re.match(r"(?:export\s+|override\s+)?([\w.-]+)\s*([:?+]*)=\s*(.*)", line):
                name, value = found[1], found[3].strip("'\"") if just else found[3]
                earlier = self.variables.get(name, "") if found[2] == "+" else ""
                self.variables[name] = f"{earlier} {value}".strip()
            elif ":" in line:
                head, _, tail = self.expand(line).partition(":")
                needs, _, inline = tail.lstrip(":").partition(";")
                targets = head.lstrip("@").split()[: 1 if just else None]
                for target in targets:
                    self.needs.setdefault(target, []).extend(re.findall(r"[^\s()|&]+", needs))
                    self.lines.setdefault(target, []).append(inline)

    def expand(self, text: str) -> str:
        def value(found: re.Match[str]) -> str:
            return self.variables.get(found[1] or found[2], found[0])[:2000]

        for _ in range(5):
            text = re.sub(r"\$[({]([\w.-]+)[)}]|\{\{\s*([\w-]+)\s*\}\}", value, text)[:MAX_EXPANDED]
        return text

    def commands(self, targets: Sequence[str]) -> list[str]:
        default = self.variables.get(".DEFAULT_GOAL", "").split()
        first = [target for target in self.needs if not target.startswith(".")][:1]
        reached = list(targets) or default or first
        if not any(target in self.needs for target in reached):
            reached = list(self.needs)  # a pattern or computed rule: it could be any
        seen = set(reached)
        for target in reached:
            fresh = [need for need in self.needs.get(target, []) if need not in seen]
            seen.update(fresh)
            reached.extend(fresh)
        lines = (line for target in reached for line in self.lines.get(target, []) if line)
        return [self.expand(line).replace("$$", "$") for line in lines]
