"""Copies of the project's own modules, as `pip install .` leaves them in a Python environment."""

from collections.abc import Iterator
from pathlib import Path
from urllib.parse import unquote

import msgspec

from loopctl.check.installed import rows_of_record
from loopctl.files import content_of

_SOURCE_FOLDERS = ("src", "lib", "")


class _Origin(msgspec.Struct):
    url: str


def installed_copies(environment: Path, directory: Path) -> Iterator[tuple[str, Path]]:
    """Each module of the project that is installed there, by its path, with the installed file."""
    for file in environment.glob("lib/python*/site-packages/*.dist-info/direct_url.json"):
        try:
            url = msgspec.json.decode(content_of(file), type=_Origin).url
        except msgspec.DecodeError:
            continue
        if not (origin := Path(unquote(url.removeprefix("file://")))).is_relative_to(directory):
            continue
        names = (name for name, _, _ in rows_of_record(file.with_name("RECORD")))
        for name in (x for x in names if x.endswith(".py") and ".." not in x):
            sources = (origin / folder / name for folder in _SOURCE_FOLDERS)
            if source := next(filter(Path.is_file, sources), None):
                yield str(source.relative_to(directory)), file.parent.parent / name
