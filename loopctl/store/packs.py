"""Snapshots as they travel between machines: one git pack for each change.

A pack holds both sides of what changed and nothing else. That is all that `diff` needs, and a
worker finds the rest in its clone, so the database never holds a copy of a repository.

A file that holds one of this machine's secrets stays out of the pack. A masked copy goes beside it.
"""

from pathlib import Path

import msgspec

from loopctl.process.secrets import mask, unmask
from loopctl.workspace.archive import Archive
from loopctl.workspace.git import as_lines, split
from loopctl.workspace.objects import object_id, write_object


def masked(content: bytes) -> bytes:
    return mask(content.decode(errors="surrogateescape")).encode(errors="surrogateescape")


def unmasked(content: bytes) -> bytes:
    return unmask(content.decode(errors="surrogateescape")).encode(errors="surrogateescape")


def write_pack(home: Path, before: str, after: str, pack: Path) -> bytes:
    """Write a pack, and return the masked copies that go with it."""
    archive = Archive(home)
    objects = {before, after}
    for line in split(archive.git("diff-tree", "-r", "-t", "-z", before, after))[::2]:
        objects.update(id for id in line.split()[2:4] if id.strip("0"))
    copies = {id: copy for id, blob in archive.read_many(objects) if (copy := masked(blob)) != blob}
    pack.parent.mkdir(parents=True, exist_ok=True)
    ids = as_lines([*objects - copies.keys()])
    written = archive.git("pack-objects", "-q", str(pack), stdin=ids).decode().strip()
    Path(f"{pack}-{written}.idx").unlink()
    Path(f"{pack}-{written}.pack").replace(pack)
    return msgspec.json.encode(copies)


def read_pack(home: Path, pack: Path, copies: bytes) -> dict[str, str]:
    """Add a pack to the archive. Return the masked blobs that stand in for others, by their ids."""
    archive, stand_ins = Archive(home), {}
    archive.git("unpack-objects", "-q", stdin=pack.read_bytes())
    for id, copy in msgspec.json.decode(copies, type=dict[str, bytes]).items():
        # Only the id can prove that a secret stood there, and not just an agent's wish for one.
        whole = unmasked(copy)
        written = write_object(archive.path, whole if object_id(whole) == id else copy)
        if archive.git("cat-file", "--batch-check", stdin=as_lines([id])).endswith(b"missing\n"):
            stand_ins[id] = written
    return stand_ins
