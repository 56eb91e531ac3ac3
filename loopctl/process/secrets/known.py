"""The secrets that this process knows of: its environment's, its projects' and its runs'."""

import hashlib
import os
import re
import threading
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple

from loopctl.process.secrets import envfiles, rules
from loopctl.process.secrets.search import Secret, SecretFinder


class Fingerprint(NamedTuple):
    """Enough to recognise a secret in a text that holds it, and too little to work it out."""

    label: str
    size: int
    start: bytes
    digest: bytes

    @classmethod
    def of(cls, secret: Secret) -> "Fingerprint":
        return cls(secret.label, len(secret.text), secret.text[:2], _digest(secret.text))

    def find(self, data: bytes) -> Secret | None:
        at = data.find(self.start)
        while at != -1:
            if _digest(text := data[at : at + self.size]) == self.digest:
                return Secret(self.label, text, b"://" not in text and b"-----" not in text)
            at = data.find(self.start, at + 1)
        return None


def _digest(text: bytes) -> bytes:
    return hashlib.sha256(text).digest()[:4]


class KnownSecrets:
    def __init__(self) -> None:
        self.finder = SecretFinder([])
        self.env_files: list[Path] = []
        self.variables: set[str] = set()  # those that the environment or a .env file gives
        self._lock = threading.Lock()
        self._projects: set[Path] = set()
        self._change_times: dict[Path, int] = {}  # of the .env files and their project's folder
        self._by_text: dict[bytes, Secret] = {}
        self._folder_names: set[bytes] = set()
        self._fingerprints: frozenset[Fingerprint] = frozenset()  # of secrets not met yet

    def add(self, secrets: Iterable[Secret], folder_names: Iterable[str] = ()) -> None:
        with self._lock:
            self._folder_names.update(map(os.fsencode, folder_names))
            for secret in secrets:
                self._by_text.setdefault(secret.text, secret)
            masked = [x for x in self._by_text.values() if x.text not in self._folder_names]
            if set(masked) != set(self.finder.secrets):
                self.finder = SecretFinder(masked)

    def add_project(self, directory: Path, again: bool) -> None:
        if directory in self._projects and not again:
            return
        self._projects.add(directory)
        files, folder_names = envfiles.survey(directory)
        self._add_env_files(files, [*directory.parts, *folder_names])

    def follow_project(self, directory: Path, learns: bool) -> None:
        """Look at which .env files changed since the last look. With `learns`, read those."""
        new = envfiles.directly_in(directory) if self._has_changed(directory) else []
        self.env_files = list(dict.fromkeys([*self.env_files, *new]))
        changed = [file for file in self.env_files if self._has_changed(file)]
        if learns and changed:
            self._add_env_files([*changed, *filter(envfiles.is_template, self.env_files)], [])

    def _has_changed(self, path: Path) -> bool:
        before, now = self._change_times.get(path), 0
        with suppress(OSError):
            now = path.stat().st_ctime_ns
        self._change_times[path] = now
        return now != before

    def _add_env_files(self, files: list[Path], folder_names: Iterable[str]) -> None:
        self.env_files = list(dict.fromkeys([*self.env_files, *files]))
        pairs = (pair for pair in envfiles.private_values(files) if rules.is_secret_in_file(*pair))
        self.add_variables(pairs, folder_names)

    def add_variables(self, pairs: Iterable[tuple[str, str]], folder_names: Iterable[str]) -> None:
        pairs = list(pairs)
        self.variables.update(name for name, _ in pairs)
        self.add((form for pair in pairs for form in rules.forms_of(*pair)), folder_names)

    def add_fingerprints(self, fingerprints: Iterable[Fingerprint]) -> None:
        if new := set(fingerprints) - self._fingerprints:
            with self._lock:
                self._fingerprints |= new - set(map(Fingerprint.of, self._by_text.values()))

    def recognise(self, data: bytes) -> None:
        """Learn the secrets in `data` of which only a fingerprint is known."""
        for fingerprint in self._fingerprints:
            if secret := fingerprint.find(data):
                self.add([secret])
                with self._lock:
                    self._fingerprints -= {fingerprint}

    def labelled(self, label: str) -> Iterator[Secret]:
        """What a mask with this label may stand for. Two files can give one name two values."""
        span = re.fullmatch(r"(.*) (\d{1,9}):(\d{1,9})", label)
        for secret in list(self._by_text.values()):
            if secret.label == label:
                yield secret
            elif span and secret.label == span[1]:
                yield secret.fragment(int(span[2]), int(span[3]))

    def is_label(self, label: str) -> bool:
        return any(self.labelled(label)) or any(x.label == label for x in self._fingerprints)


@cache
def known() -> KnownSecrets:
    """One for the process, as any thread's text may hold any of them."""
    secrets = KnownSecrets()
    variables = (pair for pair in os.environ.items() if rules.is_secret(*pair))
    secrets.add_variables(variables, os.environ.get("PWD", "").split("/"))
    return secrets
