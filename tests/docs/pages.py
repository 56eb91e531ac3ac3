"""The manual's pages, and the examples in them."""

import re
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).parents[2]
PAGES = {path.name: path for path in (ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md")))}
FENCED = re.compile(r"(?ms)^ *```(\w*)\n(.*?)^ *```$")


class Block(NamedTuple):
    language: str
    text: str

    @property
    def path(self):
        """The file that a comment on the first line names."""
        named = re.match(r"# (\S+\.(?:yaml|py))\n", self.text)
        return named and named[1]

    @property
    def commands(self):
        lines = map(str.strip, self.text.replace("\\\n", "").splitlines())
        return [line for line in lines if line and not line.startswith("#")]


def blocks(page):
    return [Block(*found) for found in FENCED.findall(PAGES[page].read_text())]


def prose(path):
    return FENCED.sub("", path.read_text())


def code_spans(page):
    spans = re.findall(r"`([^`]+)`", prose(PAGES[page]))
    return [" ".join(span.replace("\\|", "|").split()) for span in spans]
