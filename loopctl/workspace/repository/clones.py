"""A submitted run's clone: checking the address of its repository, and making it."""

import os
import re
from contextlib import suppress
from pathlib import Path

from loopctl.errors import UsageError
from loopctl.process.secrets import mask
from loopctl.store import DATABASE_URL
from loopctl.workspace.archive import MAX_FILE_BYTES
from loopctl.workspace.git import GitError, git, split, users_environment
from loopctl.workspace.repository import branch

REMOTE = "origin"
SCHEMES = ("https", "http", "ssh", "git", "file")

# Nobody is there to answer a prompt, or to notice a transfer that has stalled.
UNATTENDED = {
    "GIT_TERMINAL_PROMPT": "0",
    "SSH_ASKPASS": "false",
    "SSH_ASKPASS_REQUIRE": "force",
    "GIT_HTTP_LOW_SPEED_LIMIT": "1",
    "GIT_HTTP_LOW_SPEED_TIME": "300",
}


def checked_url(url: str) -> str:
    """Validate a repository's address, and return it as it is stored.

    Errors never quote a login.
    """
    scheme, has_scheme, rest = url.partition("://")
    if not url or url.startswith("-") or not url.isprintable() or re.match(r"[\w+.-]+::", url):
        raise UsageError("--repo takes a URL or a path that git can clone.")
    if not has_scheme and ":" not in url.partition("/")[0]:
        return os.path.abspath(os.path.expanduser(url))
    if has_scheme and scheme not in SCHEMES:
        raise UsageError(f"--repo takes a path, or a URL of these kinds: {', '.join(SCHEMES)}.")
    user = (rest if has_scheme else url).rpartition("@")[0]
    # Over HTTP, a user's name alone or a query is often a token.
    may_be_a_token = has_scheme and scheme.startswith("http") and (user or "?" in rest)
    if ":" in user or may_be_a_token or mask(url) != url:
        raise UsageError(
            "--repo must not hold a login, password or token, since it is stored. "
            "Give each worker a git credential helper or an SSH key."
        )
    return url


def pin(url: str, ref: str | None, folder: Path) -> str:
    """Check a ref out into an empty folder, and return its commit."""
    name = "HEAD" if ref is None else ref
    if not re.fullmatch(r"[^-+\s:*?[\\][^\s:*?[\\]*", name) or not name.isprintable():
        raise UsageError(f"--ref takes a branch, a tag or a commit, not {name!r}.")
    _git(folder, "init", "-q")
    _git(folder, "remote", "add", REMOTE, url)  # from which `gh` and Git LFS learn the project
    try:
        _git(folder, "fetch", "-q", "--depth=1", "--no-tags", "--", url, name)
        found = "FETCH_HEAD"
    except GitError:  # a short id can only be looked up in the whole history
        try:
            _git(folder, "fetch", "-q", "--update-head-ok", "--", url, "+refs/*:refs/*")
        except GitError as error:
            raise UsageError(f"Cannot read the repository {url}: {error}") from None
        found = name
    commit = _git(folder, "rev-parse", "-q", "--verify", f"{found}^{{commit}}", check=False)
    if not commit:
        raise UsageError(f"{url} has no branch, tag or commit named {name}.")
    _git(folder, "checkout", "-q", "--detach", commit)
    return commit


def make(url: str, folder: Path) -> None:
    """Clone a repository, and check nothing out yet."""
    # --no-local, or a clone of a path would share its objects' files with the original.
    options = ("-q", "--no-local", "--no-checkout", "--origin", REMOTE)
    _git(folder.parent, "clone", *options, "--", url, folder.name)


def fetch(folder: Path, commit: str) -> bool:
    """Bring a commit that may be on no branch, and return whether the clone has it now."""
    if branch.exists(folder, commit):
        return True
    _git(folder, "fetch", "-q", "--", REMOTE, commit, check=False)
    return branch.exists(folder, commit)


def branch_named(folder: Path, ref: str | None) -> str:
    """The branch that a run was submitted for. Empty if its ref is a tag or a commit."""
    prefix, name = f"refs/remotes/{REMOTE}/", (ref or "HEAD").removeprefix("refs/heads/")
    lookup = ("rev-parse", "-q", "--verify", "--symbolic-full-name", prefix + name)
    return _git(folder, *lookup, check=False).removeprefix(prefix)


def check_out(folder: Path, commit: str, began: float) -> None:
    if not fetch(folder, commit):
        raise UsageError(f"The repository no longer has the commit {commit}.")
    _git(folder, "checkout", "-q", "--detach", commit)
    # A file too large for snapshots is known by its size and time, which every clone must agree on.
    for path in split(git("ls-files", "-z", cwd=folder)):
        with suppress(OSError):
            if (folder / path).lstat().st_size > MAX_FILE_BYTES:
                os.utime(folder / path, (began, began))


def _git(folder: Path, *args: str, check: bool = True) -> str:
    env = UNATTENDED | users_environment()
    env.pop(DATABASE_URL, None)
    return git(*args, cwd=folder, env=env, check=check).decode(errors="replace").strip()
