"""The secret values in a project's .env files, and in what its repository holds."""

import io
import os
import re
import subprocess
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from loopctl.files import project_top
from loopctl.process.secrets import envfiles, rules

GIT_TIMEOUT_SECONDS = 10
MAX_COMMITS = 10_000  # the latest, in which earlier .env files are looked for
MAX_VERSIONS = 200  # of those files

Pair = tuple[str, str]  # a name and a value

_ESCAPES = {"n": "\n", "r": "\r", "t": "\t"}
_QUOTED = r"""'([^']*)'|"((?:\\[\s\S]|[^"\\])*)"|`([^`]*)`"""
_ASSIGNMENT = (
    r"(?m)^[ \t]*(?:export[ \t]+)?(\w[\w.-]*)[ \t]*[=:][ \t]*"
    rf"(?:{_QUOTED}|(-----BEGIN [^=]*?=*\s*-----END [A-Z ]*-----|.*?)(?:[ \t]+#.*)?[ \t\r]*$)"
)
_COMMENTED_OUT = r"[ \t]*(?:#|;|//)[# \t]*((?:export[ \t]+)?[\w.-]+[ \t]*=.*)"
_INNER_PAIR = rf"""(?<![\w.-])([\w.-]+)(?:=|["'] *: *)(?=(?:{_QUOTED}|([^\s;,&"']+)))"""
_IN_WORD = r"""[^\s"'`,;(){}<>=\\#]"""
_WORD = rf"(?<!{_IN_WORD}){_IN_WORD}++=*+(?!{_IN_WORD})"  # but not the name in NAME=value
_REFERENCE = r"\$\{\w+(:?-)?\}|\$[A-Z_]+|\$\(.*|\[secret .*"  # it only stands for a value


def secret_pairs(text: str) -> list[Pair]:
    """The secrets in a .env file's text. Those that a program would load come first."""
    pairs = list(_pairs(_ASSIGNMENT, text))
    for line in text.splitlines():
        if commented := re.match(_COMMENTED_OUT, line):
            pairs += _pairs(_ASSIGNMENT, commented[1])
        # Loaders and shells differ, so any syntax counts where a name or a value is telling.
        inner = list(_pairs(_INNER_PAIR, line))
        pairs += (pair for pair in inner if rules.names_a_secret(*pair))
        name = inner[0][0] if inner else "ENV_FILE"
        pairs += ((name, word) for word in re.findall(_WORD, line) if rules.looks_random(word))
    return [pair for pair in dict.fromkeys(pairs) if rules.is_secret_in_file(*pair)]


def _pairs(pattern: str, text: str) -> Iterator[Pair]:
    for name, single, double, backticks, bare in re.findall(pattern, text):
        value = single or double or backticks or bare
        if not re.fullmatch(_REFERENCE, value):
            yield name, value
            if "\\" in double:  # as the program that loads the file sees it
                yield name, re.sub(r"\\(.)", lambda x: _ESCAPES.get(x[1], x[1]), double)


def private_pairs(file: Path, pairs: list[Pair], published: set[Pair]) -> list[Pair]:
    """A file's secrets, but for the defaults that a committed template has published.

    An agent can commit a template too, so a generated key that is in use always stays secret.
    """
    is_in_use = not envfiles.is_template(file)
    return [x for x in pairs if x not in published or (is_in_use and rules.looks_random(x[1]))]


def read_project(directory: Path, files: list[Path]) -> tuple[list[Pair], set[Pair]]:
    """A project's secrets, and the values that its committed templates publish."""
    top = project_top(directory)
    own = _folder_named_in(top / ".git", top) or top / ".git"
    common = _folder_named_in(own / "commondir", own) or own
    found = [(file, secret_pairs(envfiles.read(file))) for file in files]
    asked = [file for file, pairs in found if pairs or not envfiles.is_template(file)]
    published: set[Pair] = set()
    for file, revision, text in _versions_in_git(top, _maybe_tracked(top, own / "index", asked)):
        if not envfiles.is_template(file):
            found.append((file, secret_pairs(text)))  # `git diff` shows them
        elif revision == "HEAD":
            published.update(secret_pairs(text))
    secrets = [pair for file, pairs in found for pair in private_pairs(file, pairs, published)]
    logins = rules.logins_in(envfiles.read(common / "config"))
    return [*secrets, *(("GIT_REMOTE_TOKEN", login) for login in logins)], published


def _folder_named_in(file: Path, base: Path) -> Path | None:
    name = envfiles.read(file).removeprefix("gitdir:").strip()
    return base / name if name and "\0" not in name else None


def _maybe_tracked(top: Path, index: Path, files: list[Path]) -> list[Path]:
    """Those that git's index may list, and deleted ones. This spares most a git process."""
    with suppress(OSError):
        if index.is_file():
            listed = index.read_bytes()
            is_abridged = listed[7:8] == b"\4" or any(index.parent.glob("sharedindex.*"))
            names = {file: os.fsencode(file.relative_to(top)) + b"\0" for file in files}
            tracked = [file for file in files if is_abridged or names[file] in listed]
            return [x for x in [*tracked, *_deleted(top, listed)] if "\n" not in str(x)]
    return []


def _deleted(top: Path, index: bytes) -> Iterator[Path]:
    """The .env files that are only in the index, where a name follows a zero and its length."""
    for end in re.finditer(rb"\.env[^/\0]*(?=\0)", index):
        name = os.fsdecode(index[index.rfind(b"\0", 0, end.start()) + 2 : end.end()])
        file = top / name.lstrip("/")
        if re.fullmatch(envfiles.NAME, file.name) and not os.path.lexists(file):
            yield file


def _versions_in_git(top: Path, files: list[Path]) -> Iterator[tuple[Path, str, str]]:
    """Each file's text at `HEAD`, and in the index, whose revision is empty."""
    wanted = [(file, revision) for file in files for revision in ("HEAD", "")]
    names = [f"{revision}:./{file.relative_to(top)}" for file, revision in wanted]
    for (file, revision), text in zip(wanted, _texts_in_git(top, names), strict=True):
        yield file, revision, text


def read_history(directory: Path) -> list[Pair]:
    """The secrets that .env files held in earlier commits.

    A mere phrase does not count there, since it may have moved into the code since.
    """
    top = project_top(directory)
    commits = _git(top, "rev-list", "--all", "--reflog", f"--max-count={MAX_COMMITS}")
    options = ("--stdin", "--root", "-r", "-z", "--no-commit-id")
    changes = _git(top, "diff-tree", *options, "--", "*env*", "*.vars*", given=commits)
    versions: dict[str, None] = {}
    for *ids, path in re.findall(r"(\w+) (\w+) [A-Z]\0([^\0]*)\0", os.fsdecode(changes)):
        file = top / path
        if envfiles.is_env_file(str(file), file.name) and not envfiles.is_template(file):
            versions |= dict.fromkeys(id for id in ids if id.strip("0"))
    texts = _texts_in_git(top, list(versions)[:MAX_VERSIONS])
    pairs = dict.fromkeys(pair for text in texts for pair in secret_pairs(text))
    return [x for x in pairs if rules.names_a_secret(*x) or rules.looks_random(x[1])]


def _texts_in_git(top: Path, names: list[str]) -> Iterator[str]:
    """The text of each object, which is empty where git has none."""
    if not names:
        return
    asked = os.fsencode("".join(f"{name}\n" for name in names))
    output = io.BytesIO(_git(top, "cat-file", "--batch=%(objectsize)", given=asked))
    for _ in names:
        size = output.readline().strip()
        data = output.read(int(size) + 1) if size.isdigit() else b""
        yield envfiles.decode(data[: envfiles.MAX_FILE_BYTES])


def _git(top: Path, *arguments: str, given: bytes = b"") -> bytes:
    """What git prints in the time allowed. A partial clone must not fetch for it."""
    try:
        return subprocess.run(
            ["git", "-c", "core.fsmonitor=", "-c", "protocol.allow=never", *arguments],
            input=given,
            cwd=top,
            env={name: value for name, value in os.environ.items() if name[:4] != "GIT_"},
            capture_output=True,
            timeout=GIT_TIMEOUT_SECONDS,
        ).stdout
    except subprocess.TimeoutExpired as late:
        return late.stdout or b""
    except OSError:
        return b""
