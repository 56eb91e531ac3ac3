"""Reading and writing single git objects, which takes less time than starting git.

These are git's "loose" objects: each is a header and the content, compressed, in a file of its own.
"""

import hashlib
import os
import zlib
from pathlib import Path

from loopctl.workspace.git import GitError


def object_id(content: bytes, kind: str = "blob") -> str:
    """The id that git gives this content."""
    return hashlib.sha1(_with_header(content, kind)).hexdigest()


def write_object(archive: Path, content: bytes, kind: str = "blob") -> str:
    """Store an object so that it survives a power cut, and return its id."""
    id = object_id(content, kind)
    if os.path.exists(file := _file_of(archive, id)):
        return id
    folder = os.path.dirname(file)
    draft = f"{folder}/tmp_obj_{os.urandom(8).hex()}"  # git's own name for one, which fsck knows
    try:
        os.makedirs(folder, exist_ok=True)
        with open(draft, "xb") as output:
            output.write(zlib.compress(_with_header(content, kind), 1))
            output.flush()
            os.fsync(output.fileno())
        os.replace(draft, file)
    except OSError as error:
        Path(draft).unlink(missing_ok=True)
        raise GitError(f"Cannot write to {archive}: {error.strerror}.") from None
    return id


def read_loose_object(archive: Path, id: str) -> bytes:
    """The content of an object that has a file of its own."""
    try:
        with open(_file_of(archive, id), "rb") as file:
            return zlib.decompress(file.read()).partition(b"\0")[2]
    except (OSError, zlib.error) as error:
        raise GitError(f"Cannot read the object {id}: {error}.") from None


def is_loose(archive: Path, id: str) -> bool:
    """Whether an object has a file of its own. Otherwise it is in a pack, or missing."""
    return os.path.exists(_file_of(archive, id))


def _file_of(archive: Path, id: str) -> str:
    return f"{archive}/objects/{id[:2]}/{id[2:]}"


def _with_header(content: bytes, kind: str) -> bytes:
    return b"%b %d\0%b" % (kind.encode(), len(content), content)
