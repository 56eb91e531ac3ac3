"""Letting a command write to a read-only folder for a trial: it is all recorded, and none kept."""

import os
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple


def overlay_orders(folder: str, lower: str, upper: str, scratch: str) -> list[str]:
    """For the launcher. Each mount needs a new working folder, on the upper layer's file system."""
    work = tempfile.mkdtemp(prefix="work-", dir=scratch)
    return [f"overlay={folder}", f"lower={lower}", f"upper={upper}", f"work={work}"]


class Overlay(NamedTuple):
    folder: str
    layer: str  # holds `upper`, which takes the writes, and the kernel's working folders

    def orders(self) -> list[str]:
        return overlay_orders(self.folder, self.folder, f"{self.layer}/upper", self.layer)

    def written(self) -> Iterator[str]:
        """A path for each folder that was written in, as the command saw it."""
        upper = f"{self.layer}/upper"
        for parent, folders, files in os.walk(upper):
            seen_as = self.folder + parent.removeprefix(upper)
            if parent == upper:
                yield from (f"{seen_as}/{name}" for name in files)
            elif files or not folders:
                yield f"{seen_as}/{files[0]}" if files else seen_as


@contextmanager
def overlays_on(folders: Sequence[str], scratch: str) -> Iterator[tuple[Overlay, ...]]:
    with tempfile.TemporaryDirectory(dir=scratch, ignore_cleanup_errors=True) as layers:
        overlays = tuple(Overlay(folder, f"{layers}/{n}") for n, folder in enumerate(folders))
        for overlay in overlays:
            os.makedirs(f"{overlay.layer}/upper")
        yield overlays
