"""A submitted run's clone: checking the address of its repository, making it, and pushing."""

import os
import re
from contextlib import suppress
from pathlib import Path

from loopctl.errors import UsageError
from loopctl.events import Repo
from loopctl.process.secrets import mask
from loopctl.store import DATABASE_URL
from loopctl.workspace.archive import MAX_FILE_BYTES
from loopctl.workspace.git import GitError, git, split, users_environment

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
    """The address as it is stored. No error quotes one that may hold a credential."""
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


def make(repo: Repo, folder: Path, began: float) -> None:
    # --no-local, or a clone of a path would share its objects' files with the original.
    _git(folder.parent, "clone", "-q", "--no-local", "--no-checkout", "--", repo.url, folder.name)
    if not _git(folder, "rev-parse", "-q", "--verify", f"{repo.commit}^{{commit}}", check=False):
        _git(folder, "fetch", "-q", "--", repo.url, repo.commit)  # it is on no branch
    _git(folder, "checkout", "-q", "--detach", repo.commit)
    # A file too large for snapshots is known by its size and time, which every clone must agree on.
    for path in split(git("ls-files", "-z", cwd=folder)):
        with suppress(OSError):
            if (folder / path).lstat().st_size > MAX_FILE_BYTES:
                os.utime(folder / path, (began, began))


def push(repo: Repo, folder: Path, branch: str) -> None:
    """Create a branch. One that is there with the same files is from before a takeover."""
    ref = f"refs/heads/{branch}"
    try:
        _git(folder, "push", "-q", "--no-follow-tags", "--", repo.url, f"{ref}:{ref}")
    except GitError:
        _git(folder, "fetch", "-q", "--", repo.url, ref, check=False)
        theirs, ours = (
            _git(folder, "rev-parse", "-q", "--verify", f"{name}^{{tree}}", check=False)
            for name in ("FETCH_HEAD", ref)
        )
        if theirs != ours:
            raise


def _git(folder: Path, *args: str, check: bool = True) -> str:
    env = UNATTENDED | users_environment()
    env.pop(DATABASE_URL, None)
    return git(*args, cwd=folder, env=env, check=check).decode(errors="replace").strip()
