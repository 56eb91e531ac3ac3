"""Judge a report of watch-competitors. Prints each fault, and exits 1 if there is one."""

import json
import os
import re
import sys
from collections.abc import Iterator
from contextlib import suppress
from datetime import date, timedelta
from itertools import accumulate
from pathlib import Path
from typing import NamedTuple
from urllib.parse import parse_qsl, urlencode

URL = re.compile(r"https?://(?:[^\s<>()\[\]\"`]|\([^\s<>()]*\))+", re.IGNORECASE)
DATE = re.compile(r"(?<!\d)\d{4}-\d\d-\d\d(?!\d)")
BULLET = re.compile(r"\s*(?:[-*+•]|\d+[.)])\s")
MARK = re.compile(r"[(\[*_]unverified\b|\bunverified\W*$", re.IGNORECASE)
NO_CHANGES = re.compile(r"\W*no changes(?: since (?:the last report|[\d-]+))?\W*", re.IGNORECASE)

LEGAL_FORMS = {"the", "inc", "corp", "corporation", "co", "ltd", "llc", "gmbh", "ag", "sa", "plc"}
PRESS_WIRES = {"prnewswire", "businesswire", "globenewswire", "prweb", "einpresswire"}
PLATFORMS = {"x", "twitter", "github", "linkedin", "medium", "youtube", "facebook", "huggingface"}
MAX_ITEMS = 500


class ReportItem(NamedTuple):
    text: str
    day: date | None
    sources: frozenset[str]
    words: frozenset[str]  # of the claim alone


def normalized_url(url: str) -> str:
    """A URL without what differs between two links to one page."""
    rest = url.rstrip(".,;:!?*_'").partition("://")[2].partition("#")[0]
    place, _, query = rest.partition("?")
    host, _, path = place.partition("/")
    kept = urlencode([pair for pair in parse_qsl(query) if not pair[0].startswith("utm_")])
    return f"{host.lower().removeprefix('www.')}/{path.rstrip('/')}?{kept}".rstrip("/?")


def items(report: str) -> list[ReportItem]:
    """Split a report into its bullets and paragraphs. Headings are left out.

    Paragraphs count too, or a claim could avoid the rules by not being a bullet.
    """
    blocks: list[list[str]] = [[]]
    for line in report.splitlines():
        is_heading = re.fullmatch(r"#+ .{0,80}|-{3,}", line.strip()) and not URL.search(line)
        if is_heading or not line.strip():
            blocks.append([])
        elif bullet := BULLET.match(line):
            blocks.append([line[bullet.end() :]])
        else:
            blocks[-1].append(line.strip())
    return [item(" ".join(lines)) for lines in blocks if lines]


def item(text: str) -> ReportItem:
    """Read the date, the sources and the words of one bullet or paragraph."""
    claim, day = URL.sub(" ", text), None
    if written := DATE.search(claim):
        with suppress(ValueError):
            day = date.fromisoformat(written[0])
    words = set(re.findall(r"\w+", DATE.sub(" ", claim).casefold())) - {"unverified", "source"}
    return ReportItem(
        text, day, frozenset(map(normalized_url, URL.findall(text))), frozenset(words)
    )


def repeats(new: ReportItem, old: ReportItem) -> bool:
    """Whether an item says what an earlier report's item did.

    A page such as a changelog may be cited again, for something later and different.
    """
    if not (old.day and new.day):
        return False
    if new.words == old.words or (new.sources & old.sources and new.day <= old.day):
        return True
    differing = new.words ^ old.words
    if any(character.isdigit() for word in differing for character in word):
        return False  # another price or version
    return bool(new.sources & old.sources) and len(differing) < len(new.words & old.words) / 2


def is_companys_own(source: str, companies: str) -> bool:
    """Whether a source is a company's own site or account, or a press-release service."""
    host, *path = source.casefold().partition("?")[0].split("/")
    host = host.partition(":")[0]
    labels = set(host.replace("-", "").split(".")[:-1])
    if labels & PLATFORMS:
        labels |= {re.sub(r"\W", "", part) for part in path[:2]}
    companies = re.sub(r"https?://|www\.", "", companies.casefold())
    sites = re.findall(r"[\w-]+(?:\.[\w-]+)+", companies)
    if labels & PRESS_WIRES or any(f".{host}".endswith(f".{site}") for site in sites):
        return True
    for company in re.split(r"[,;\n()]| and ", companies):
        words = [word for word in re.findall(r"\w+", company) if word not in LEGAL_FORMS]
        for name in accumulate(words):  # blue, bluesky, blueskylabs
            own = rf"(?:get|try|use|about)?{name}(?:hq|ai|app|blog|corp|inc|labs|status)?"
            if name == host.rpartition(".")[2] or any(re.fullmatch(own, x) for x in labels):
                return True
    return False


def item_faults(
    new: ReportItem, found: set[str], old: list[ReportItem], companies: str
) -> Iterator[str]:
    if new.day is None:
        yield "has no date, as YYYY-MM-DD"
    elif new.day > date.today() + timedelta(days=1):  # it may be tomorrow where the source is
        yield "is dated in the future: begin with the day on which it was announced"
    if not new.sources:
        yield "has no source URL"
    for source in sorted(new.sources - found):
        yield f"cites {source}, which never appeared in this run's search results"
    if any(repeats(new, earlier) for earlier in old):
        yield "repeats an earlier report"
    if not MARK.search(URL.sub("", new.text)) and any(
        is_companys_own(s, companies) for s in new.sources
    ):
        yield "cites the company's own word without the mark (unverified)"


def faults(report: str, earlier: list[str], searches: list[list[str]], companies: str) -> list[str]:
    """All that is wrong with a report. `searches` has the URLs of each search that worked."""
    new = items(report)
    if not new:
        return ["There is no report yet."]
    if len(new) > MAX_ITEMS:
        return [f"The report has over {MAX_ITEMS} items."]
    if not searches:
        return ["No search worked, so the report rests on nothing. Search again."]
    if len(new) == 1 and NO_CHANGES.fullmatch(new[0].text):
        return []
    found = {normalized_url(url) for urls in searches for url in urls}
    old = [each for text in earlier for each in items(text)]
    return [
        f"{each.text[:100]!r} {fault}."
        for each in new
        for fault in item_faults(each, found, old, companies)
    ]


def evidence(name: str) -> str:
    """The content of the file that loopctl names in $LOOPCTL_<name>, or nothing."""
    path = os.environ.get(f"LOOPCTL_{name}")
    return Path(path).read_text("utf-8") if path else ""


def main() -> int:
    found = faults(
        evidence("REPLY"),
        [evidence("PREVIOUS"), *json.loads(evidence("EARLIER") or "[]")],
        [each["urls"] for each in json.loads(evidence("SEARCHES") or "[]") if not each["error"]],
        os.environ.get("LOOPCTL_INPUT_COMPANIES", ""),
    )
    print("\n".join(found) or "The report holds up.")
    return 1 if found else 0


if __name__ == "__main__":
    sys.exit(main())
