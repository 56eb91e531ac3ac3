"""Comparing directories."""

import os


def tree(directory):
    """Every file's content or target, and whether it can be run."""
    found = {}
    for path in directory.rglob("*"):
        name = str(path.relative_to(directory))
        if path.is_symlink():
            found[name] = os.readlink(path)
        elif path.is_file() and ".git" not in path.parts:
            found[name] = (path.read_bytes(), os.access(path, os.X_OK))
    return found
