"""Step keys are paths, such as `round/2/verify`. They say what lies inside what, and no more."""

from collections.abc import Iterator


def parent(key: str) -> str:
    return key.rpartition("/")[0]


def name(key: str) -> str:
    """The last part of a key."""
    return key.rpartition("/")[2]


def parents(key: str) -> Iterator[str]:
    """The keys around this one, nearest first."""
    while key := parent(key):
        yield key


def is_within(key: str, outer: str) -> bool:
    """Whether `key` is `outer` or lies inside it."""
    return key == outer or key.startswith(f"{outer}/")
