"""Snapshots as they travel between machines: one git pack for each change.

A pack holds both sides of what changed and nothing else. That is all that `diff` needs, and a
worker finds the rest in its clone, so the database never holds a copy of a repository.
"""

from pathlib import Path

from loopctl.workspace.archive import Archive
from loopctl.workspace.git import split


def write_pack(home: Path, before: str, after: str, pack: Path) -> None:
    archive = Archive(home)
    objects = {before, after}
    for line in split(archive.git("diff-tree", "-r", "-t", "-z", before, after))[::2]:
        objects.update(id for id in line.split()[2:4] if id.strip("0"))
    pack.parent.mkdir(parents=True, exist_ok=True)
    ids = "".join(f"{id}\n" for id in objects).encode()
    written = archive.git("pack-objects", "-q", str(pack), stdin=ids).decode().strip()
    Path(f"{pack}-{written}.idx").unlink()
    Path(f"{pack}-{written}.pack").replace(pack)


def read_pack(home: Path, pack: Path) -> None:
    Archive(home).git("unpack-objects", "-q", stdin=pack.read_bytes())
