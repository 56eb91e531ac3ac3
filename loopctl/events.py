"""What a run's journal holds. This is a stored format: add fields with defaults, rename nothing."""

import hashlib
import re
from typing import Any, Literal

import msgspec
from msgspec import Raw, Struct

from loopctl.errors import Status

NULL = Raw(b"null")
FORMAT = 2  # engine/upgrades.py migrates the events of earlier ones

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


def _snake_case(name: str) -> str:
    return re.sub(r"(?<!^)(?=[A-Z])", "_", name).lower()


class BaseEvent(Struct, tag=_snake_case, kw_only=True, omit_defaults=True, gc=False):
    at: float = 0.0  # Unix time, set when the event is recorded


class RunCreated(BaseEvent):
    """The run was made and frozen. Its definition includes any hidden checks."""

    definition: Definition
    inputs: dict[str, Any]
    directory: str
    limits: Limits
    schedule: str | None = None
    flags: Flags = msgspec.field(default_factory=Flags)
    repo: Repo | None = None  # set if workers drive the run
    forked_from: str | None = None
    remembered: str | None = None  # the last verified reply, for `remember: true`
    item: str | None = None  # its id, if a schedule's `for_each` found it
    earlier: list[str] = []  # the verified replies before that one, newest first
    format: int = 1  # of the events from here on; set when the event is recorded


class RunStarted(BaseEvent):
    """A process began to drive the run."""

    host: str
    pid: int
    directory: str
    format: int = 1  # as in RunCreated


class RunStopped(BaseEvent):
    """The run ended, or waits."""

    status: Status
    reason: str | None = None
    message: str = ""
    key: str | None = None
    result: Any = None
    signalled: bool = False  # by Ctrl-C or SIGTERM


class Requested(BaseEvent):
    """Another process asks the driver to stop."""

    action: Literal["pause", "cancel"]


class Told(BaseEvent):
    """A person's message to the run's agents."""

    text: str
    by: str
    round: int = 0  # the latest that had begun


class LimitsChanged(BaseEvent):
    """The run was resumed with a new budget, or with more rounds."""

    limits: Limits


class StepStarted(BaseEvent):
    """An attempt at a step began."""

    key: str
    kind: str
    args: str = ""  # a digest, to notice a key that is replayed with other arguments
    label: str = ""
    inherited: bool = False  # copied from the run that this one was forked from
    round: int = 0  # of the run's own loop


class StepDone(BaseEvent):
    """A step ended. The result of `round/N/decide` is the round."""

    key: str
    result: Raw = NULL
    skipped: bool = False


class AttemptFailed(BaseEvent):
    """An attempt at a step failed. With `final`, no other follows."""

    key: str
    error: str
    final: bool = True
    status: Literal["failed", "declined", "expired"] = "failed"


class StepWaiting(BaseEvent):
    """A step waits for a person or a timer."""

    key: str
    reason: str  # approval, blocked, needs_review or sleep
    until: float | None = None
    card: Card | None = None


class StepCompensated(BaseEvent):
    """A step's undo function ran."""

    key: str


class StepsReset(BaseEvent):
    """These steps run again, whatever they recorded."""

    keys: list[str]


class Answered(BaseEvent):
    """An approval or a question was answered."""

    key: str
    approved: bool
    binding: str
    by: str
    why: str = ""


class Sealed(BaseEvent):
    """What an approval's files held when the run last touched them."""

    key: str
    binding: str


class Spent(BaseEvent):
    """A model call cost this `usage`: `input`, `cache_read`, `cache_write`, `output`, `usd`."""

    key: str
    model: str
    usage: Usage


class Idle(BaseEvent):
    """Time that does not count as work, such as the wait for a rate limit."""

    key: str
    until: float
    why: str


class ClockSetBack(BaseEvent):
    """The wall clock went back while the run worked. Later events are timed by the new clock."""

    seconds: float


class Activity(BaseEvent):
    """What an agent is doing."""

    key: str
    text: str


class Said(BaseEvent):
    """The start of what an agent last said."""

    key: str
    text: str


class Notice(BaseEvent):
    """Something that the user should see."""

    key: str
    text: str


class Searched(BaseEvent):
    """A web search or fetch found these pages, or failed."""

    key: str
    urls: list[str]
    error: str | None = None


class Logged(BaseEvent):
    """A command's output goes to this file among the run's."""

    key: str
    file: str  # a name among the run's files
    is_stderr: bool = False


class Snapshot(BaseEvent):
    """The work directory changed. `by` is who changed it since the snapshot before."""

    tree: str
    by: Author
    round: int = 0


class Surveyed(BaseEvent):
    """The project as the run found it, for the built-in agent."""

    git: str  # the branch and what is uncommitted, in words; empty outside a repository
    instructions: dict[str, str]  # AGENTS.md and its like, by path


class Kept(BaseEvent):
    """The run needs these trees and blobs of the archive, besides its snapshots."""

    objects: list[str]


class Restored(BaseEvent):
    """Locked files, or the originals of the check's files, were put back."""

    key: str
    paths: list[str]


class Undone(BaseEvent):
    """The user ran `undo`."""

    record: str = ""  # the run's file that lists what was reverted
    round: int | None = None
    force: bool = False  # it also took what may have been the user's
    before: str = ""  # in the first format, these two trees were the record
    after: str = ""


class Redone(BaseEvent):
    """The latest undo that still stood was taken back."""


class LeftBestRound(BaseEvent):
    """The run's loop gave up, and left this round in the directory. 0 is the baseline."""

    round: int


class Shelved(BaseEvent):
    """The loop at `key` stopped in a round, and took that round out of the directory."""

    key: str
    trees: tuple[str, str] | None  # without the round and with it; None once it is back


class Unverified(BaseEvent):
    """The loop at `key` stopped, and left changes that no verdict has accepted."""

    key: str
    commands: list[str]  # its checks
    changes: dict[str, StoredChange]
    head: str = ""  # the repository's commit, to tell what the user commits afterwards
    since: float = 0.0  # dependencies were edited after this time; 0 if none was


class TasksRead(BaseEvent):
    """The open boxes of the run's plan were read."""

    tasks: list[ListedTask]


class TaskChanged(BaseEvent):
    """A task began, passed, failed, waits or moved."""

    key: str
    progress: TaskProgress


class CopySnapshot(BaseEvent):
    """Like a Snapshot, for the copy in which the task at `key` works."""

    key: str
    tree: str
    by: Author


class Milestone(BaseEvent):
    """This much of the work is one commit: the difference between the trees `before` and `tree`."""

    key: str
    before: str
    tree: str
    title: str
    words: str = ""  # the agents' own account of it


class Committed(BaseEvent):
    """The milestone at `key` is this commit of the run's branch."""

    key: str
    commit: str


class Delivered(BaseEvent):
    """The verified result was left as a git branch."""

    branch: str
    commit: str = ""
    is_mixed: bool = False  # with the user's uncommitted work, over which git would not merge it


class Proposed(BaseEvent):
    """The branch was pushed, and this pull request has it."""

    url: str


class Notified(BaseEvent):
    """An outcome was sent to the spec's `notify`, or could not be."""

    outcome: str
    error: str | None = None


Event = (
    RunCreated | RunStarted | RunStopped | Requested | Told | LimitsChanged
    | StepStarted | StepDone | AttemptFailed | StepWaiting | StepCompensated | StepsReset
    | Answered | Sealed | Spent | Idle | ClockSetBack
    | Activity | Said | Notice | Searched | Logged
    | Surveyed | Snapshot | Kept | Restored | Undone | Redone | Delivered | Notified
    | LeftBestRound | Shelved | Unverified
    | TasksRead | TaskChanged | CopySnapshot | Milestone | Committed | Proposed
)  # fmt: skip

encode = msgspec.json.Encoder().encode
decode = msgspec.json.Decoder(Event).decode
_encode_sorted = msgspec.json.Encoder(order="sorted").encode


def digest(value: object) -> str:
    """A short hash of a JSON value."""
    return hashlib.sha256(_encode_sorted(value)).hexdigest()[:20]
