"""Comparing directories."""

import hashlib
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


def everything(directory):
    """Every file, link and folder outside .git, with its mode and its content's hash or target."""
    found = {}
    for path in directory.rglob("*"):
        if ".git" not in path.parts:
            content = os.readlink(path) if path.is_symlink() else None
            if content is None and path.is_file():
                content = hashlib.sha1(path.read_bytes()).hexdigest()
            found[str(path.relative_to(directory))] = (oct(path.lstat().st_mode), content)
    return found
