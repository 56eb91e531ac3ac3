"""The values that events and the results of steps hold. They are a stored format too."""

import hashlib
from typing import Any, Literal

import msgspec
from msgspec import Struct

_encode_sorted = msgspec.json.Encoder(order="sorted").encode

# Who changed a file. It is "unknown" if either the run or the user may have, as after a crash.
Author = Literal["run", "check", "user", "unknown"]


class Score(Struct, frozen=True):
    passed: int = 0
    failed: int = 0
    skipped: int = 0
    total: int = 0
    tests: bool = True  # False when `failed` counts a linter's or compiler's errors

    def __str__(self) -> str:
        if self.tests:
            return f"{self.passed}/{self.total} passing"
        return f"{self.failed} error{'s' * (self.failed != 1)}"


class Usage(Struct, frozen=True, omit_defaults=True):
    input: int = 0  # leaves out the cache's tokens
    cache_read: int = 0
    cache_write: int = 0
    output: int = 0
    usd: float = 0.0

    @property
    def tokens(self) -> int:
        return self.input + self.cache_read + self.cache_write + self.output

    def __add__(self, other: "Usage") -> "Usage":
        mine, theirs = msgspec.structs.astuple(self), msgspec.structs.astuple(other)
        return Usage(*(a + b for a, b in zip(mine, theirs, strict=True)))


class Limits(Struct, frozen=True):
    usd: float
    time: float
    tokens: int | None = None
    warn_tokens: int | None = None
    rounds: int | None = None  # from `resume --max-rounds`, in place of the spec's `max_rounds`


class Flags(Struct, frozen=True, omit_defaults=True):
    """What the command line changed in a spec."""

    spec: dict[str, Any] = {}  # top-level keys
    backend: str | None = None
    model: str | None = None
    agent_command: str | None = None


class Source(Struct, omit_defaults=True):
    """The issue or the pull request that a goal was taken from."""

    url: str
    title: str
    branch: str  # a pull request's own, or a name for the one that will close the issue
    closes: str = ""  # how a pull request refers to the issue, such as "#42"


class Definition(Struct, omit_defaults=True):
    """A loop or graph as it stood when a run began."""

    name: str
    spec: dict[str, Any]  # a dumped Spec, with every model id filled in
    prompts: dict[str, str]
    path: str | None = None  # the file that it was read from
    text: str | None = None  # that file
    graph: str | None = None  # the graph's id
    entry: str | None = None  # the file that defines the graph
    sources: dict[str, str] = {}  # the graph's file and the local modules that it imports
    uses_agents: bool = True  # False for a graph that neither its spec nor a flag gives agents
    children: dict[str, "Definition"] = {}  # what the graph calls, by the name in the call
    source: Source | None = None

    @property
    def version(self) -> str:
        children = {name: child.version for name, child in self.children.items()}
        return digest([self.spec, self.prompts, self.graph, self.sources, children])[:12]


class Repo(Struct, omit_defaults=True):
    """What a submitted run works on. Workers clone it."""

    url: str
    commit: str
    ref: str | None = None
    queue: str = "default"
    push: bool = False
    files: dict[str, bytes] = {}  # the loop's own scripts, if it lies outside the repository
    executable: list[str] = []


class FailedCheck(Struct):
    command: str | None  # None for a hidden check
    exit_code: int


class Evidence(Struct, omit_defaults=True):
    """What a pass rests on. Tests go by their names, where the runner gives them."""

    fixed: list[str] = []
    added: list[str] = []
    added_count: int = 0  # with those that have no names
    proven: list[str] = []  # they fail on the original code
    changed_tests: list[str] = []  # the check's files
    reviewed: bool = False
    unreviewed: str = ""  # why not, if the loop has a reviewer
    approved: bool = False  # a person accepted what the rules could not


class StoredChange(Struct):
    """A file's mode and id in the archive, before and after. None stands for no file."""

    before: tuple[str, str] | None
    after: tuple[str, str] | None
    is_agents: bool = True  # False if someone else may have had a hand in it


class Round(Struct):
    """How a round ended: the result of its `decide` step."""

    round: int
    passed: bool
    exit_code: int | None
    score: Score | None = None
    changed: list[str] = []
    restored: list[str] = []
    streak: int = 0
    stalled: int = 0  # rounds in a row that changed nothing
    notes: list[str] = []
    failing: list[FailedCheck] = []
    evidence: Evidence | None = None  # if it passed
    # The rest is for a loop with a metric.
    metric: float | None = None  # None if it was not measured
    kept: bool | None = None
    rival: float | None = None  # the best version before it, measured beside it
    noise: float | None = None


class Measured(Struct):
    """The result of a step that measures a metric."""

    passed: bool  # the command gave its numbers
    digest: str = ""  # what they were, or why it did not
    value: float | None = None
    rival: float | None = None  # the version that it was compared with
    noise: float = 0.0  # the standard deviation of one measurement
    is_better: bool = False
    unit: str = ""
    tree: str | None = None  # the directory afterwards
    rewritten: list[str] = []  # locked files that the command wrote
    gain: tuple[float, float] | None = None  # an interval, from the final measurements
    left_out: list[str] = []  # changed data and ignored files, which were measured as they had been


class Card(Struct):
    """What a person is asked to approve."""

    plan: str
    files: list[str]
    binding: str  # a digest of the plan and of the files' contents
    is_question: bool = False  # `plan` is a question, which takes a text for its answer


class ListedTask(Struct, omit_defaults=True):
    """An open checkbox of a plan."""

    key: str
    number: int  # among the open ones
    title: str  # its first line
    occurrence: int = 0  # how many boxes before it have the same title
    text: str = ""  # what is indented under it
    checks: list[str] = []
    within: list[str] = []  # the heading and the boxes above it
    parts: list[str] = []  # the keys of the tasks nested in it, which come first
    whole: str | None = None  # the key of the task that it is nested in


TaskPlaceName = Literal["directory", "copy"]


class TaskProgress(Struct, omit_defaults=True):
    status: Literal["open", "running", "waiting", "failed", "verified"] = "open"
    # Where its files are. In the directory and not running, it is being taken out.
    # Running and in no place, it has passed in its copy, and is next to land.
    place: TaskPlaceName | None = None
    attempt: int = 0  # numbers its loops
    is_landing: bool = False  # this loop only judges, in the directory, what passed in a copy
    is_returning: bool = False  # it has waited, and its changes are being brought back
    changes: tuple[str, str] | None = None  # trees of the changed files alone, before and after
    changed: list[str] = []  # the first of their paths
    words: str = ""  # the agents' reply
    evidence: Evidence | None = None
    note: str = ""  # why it failed, waits or is redone
    reason: str = ""  # for its latest wait: approval or blocked
    waits_at: str = ""  # the key of that step


def digest(value: object) -> str:
    """A short hash of a JSON value."""
    return hashlib.sha256(_encode_sorted(value)).hexdigest()[:20]
