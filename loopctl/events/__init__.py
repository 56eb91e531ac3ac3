"""What a run's journal holds. This is a stored format: add fields with defaults, rename nothing."""

import re
from typing import Any, Literal

import msgspec
from msgspec import Raw, Struct

from loopctl.errors import Status
from loopctl.events.values import Author as Author
from loopctl.events.values import Card as Card
from loopctl.events.values import Definition as Definition
from loopctl.events.values import Evidence as Evidence
from loopctl.events.values import FailedCheck as FailedCheck
from loopctl.events.values import Flags as Flags
from loopctl.events.values import Limits as Limits
from loopctl.events.values import ListedTask as ListedTask
from loopctl.events.values import Measured as Measured
from loopctl.events.values import Repo as Repo
from loopctl.events.values import Round as Round
from loopctl.events.values import Score as Score
from loopctl.events.values import Source as Source
from loopctl.events.values import StoredChange as StoredChange
from loopctl.events.values import TaskPlaceName as TaskPlaceName
from loopctl.events.values import TaskProgress as TaskProgress
from loopctl.events.values import Usage as Usage
from loopctl.events.values import digest as digest

NULL = Raw(b"null")
FORMAT = 2  # engine/upgrades.py migrates the events of earlier ones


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
    needs_new_run: bool = False  # an error that `resume` would meet again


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
    seconds: float = 0.0  # how long the step set out to wait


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
    build_settings: dict[str, str] = {}  # the changed options of build folders, as they were
    ignored: list[str] = []  # the agents' ignored files that may steer the check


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
