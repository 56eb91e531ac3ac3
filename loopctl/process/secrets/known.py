"""The secrets that this process knows of: its environment's, its projects' and its runs'."""

import hashlib
import os
import re
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import NamedTuple

from loopctl.process.secrets import envfiles, rules, values
from loopctl.process.secrets.search import Secret, SecretFinder

PROGRAM_WRITE_NS = 10**9  # how long after opening a file an agent program counts as its writer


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
        self.env_files = envfiles.EnvFiles()
        self.late: frozenset[bytes] = frozenset()  # saved after their project was first read
        self.variables: set[str] = set()  # those that the environment or a .env file gives
        self._lock = threading.Lock()
        self._projects: set[Path] = set()
        self._histories_read: set[Path] = set()
        self._published: set[values.Pair] = set()  # by the projects' committed templates
        self._reading = threading.RLock()  # no thread goes on while another reads a new value
        self._tool_calls: list[str] = []  # the text of those under way
        self._program_writes: dict[str, int] = {}  # when each file was last opened for writing
        self._agents_values: set[str] = set()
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
        with self._reading:
            if directory in self._projects and not again:
                return
            self._projects.add(directory)
            files, folder_names = self.env_files.add_project(directory)
            pairs, published = values.read_project(directory, files)
            self._published |= published
            self.add_variables(pairs, [*directory.parts, *folder_names])

    def follow_projects(self, everywhere: bool) -> None:
        """Learn the values that were saved since the last call, but for agents' own."""
        with self._reading:
            for file in self.env_files.changed(everywhere):
                pairs = values.secret_pairs(envfiles.read(file))
                pairs = values.private_pairs(file, pairs, self._published)
                pairs = [pair for pair in pairs if not self._is_agents(pair[1], file)]
                self._add_late_variables(pairs)

    def read_histories_for(self, command: str) -> None:
        """Learn earlier commits' values if a command names git. Most runs never need them."""
        if not re.search(r"(?<![\w.])git\b", command):
            return
        with self._reading:
            for directory in self._projects - self._histories_read:
                self._histories_read.add(directory)
                pairs = values.read_history(directory)
                self._add_late_variables([x for x in pairs if x not in self._published])

    def _add_late_variables(self, pairs: list[values.Pair]) -> None:
        texts = {form.text for pair in pairs for form in rules.forms_of(*pair)}
        if new := texts - self._by_text.keys():
            self.add_late(new)
            self.add_variables(pairs, [])

    def _is_agents(self, value: str, file: Path) -> bool:
        """Whether a model is known to have made the value up, so that it is no secret from it."""
        opened_at = self._program_writes.get(os.path.realpath(file), 0)
        is_programs = envfiles.changed_at(file) < opened_at + PROGRAM_WRITE_NS
        if is_programs or any(value in text for text in self._tool_calls):
            self._agents_values.add(value)
        return value in self._agents_values

    @contextmanager
    def during_tool_call(self, text: str) -> Iterator[None]:
        """A value that is saved in this block is the agent's own if `text` spells it."""
        with self._reading:
            self.follow_projects(everywhere=False)
            self.read_histories_for(text)
            self._tool_calls.append(text)
        try:
            yield
        finally:
            with self._reading:
                self.follow_projects(everywhere=True)
                self._tool_calls.remove(text)

    def note_program_write(self, file: str) -> None:
        """What is saved in this file now is an agent program's own."""
        self._program_writes[file] = time.time_ns()

    def add_late(self, texts: Iterable[bytes]) -> None:
        with self._reading:
            self.late = self.late.union(texts)

    def is_late(self, secret: Secret) -> bool:
        return any(secret.text in text for text in self.late)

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
        """The secrets that a mask with this label may stand for.

        One name can have several values.
        """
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
    """The process's one set of known secrets, since any thread's text may hold any of them."""
    secrets = KnownSecrets()
    variables = (pair for pair in os.environ.items() if rules.is_secret(*pair))
    secrets.add_variables(variables, os.environ.get("PWD", "").split("/"))
    return secrets
