"""The fields of a loop spec. Their descriptions are the JSON Schema's and the reference's."""

import re
from itertools import islice
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ModelWrapValidatorHandler,
    ValidationError,
    model_validator,
)

from loopctl.spec import rules
from loopctl.spec.fields import (
    NO,
    YES,
    AnyCase,
    Command,
    Count,
    Duration,
    Lateness,
    Limit,
    Line,
    Lines,
    Models,
    OneOrMany,
    Prose,
    Text,
    Timeout,
    Usd,
    Words,
    matching,
)
from loopctl.spec.quantity import parse_target

ModelApi = Literal["anthropic", "bedrock", "vertex", "openai"]  # of the built-in agent
Backend = Literal[ModelApi, "claude", "codex", "gemini", "opencode", "command"]
Effort = Literal["low", "medium", "high", "xhigh", "max"]
Tool = Literal["read", "edit", "write", "shell", "web_search", "web_fetch"]
Outcome = Literal[
    "verified", "completed", "failed", "stopped", "waiting", "paused", "error", "cancelled",
    "missed",
]  # fmt: skip

_URL = r"[A-Za-z][\w+.-]*://.+"
LoopName = Annotated[Line, matching(r"[^/]{1,250}", "should be short and have no slash")]
AgentName = Annotated[
    str, matching(r"\w[\w.-]{0,63}", "should be up to 64 letters, digits, '-', '_' or '.'")
]
InputName = Annotated[
    str, matching(r"(?a)[^\W\d][\w-]{0,63}", "should be a-z, digits, '-' or '_', a letter first")
]
Variable = Annotated[str, matching(r"(?a)\w+", "is not the name of a variable")]
Url = Annotated[
    Line,
    matching(_URL + r"|\$\{?[A-Z_][A-Z0-9_]*\}?", "is not a URL such as ntfy://topic, or a $NAME"),
]


def _cron(text: str) -> str:
    from loopctl.spec.cron import to_cron

    return to_cron(text)


def _zone(name: str) -> str:
    from loopctl.spec.cron import zone

    return zone(name).key


def _pattern(text: str) -> str:
    try:
        groups = re.compile(text).groups
    except (re.error, OverflowError, RecursionError) as error:
        raise ValueError(f"is not a regular expression: {error}") from None
    if not groups:
        raise ValueError(r"needs a group around the value, as in 'took ([\d.]+)'")
    return text


def _target(text: str) -> str:
    parse_target(text)
    return text


def _protected(value: object) -> object:
    # Read as globs, `on` and `Auto` would match nothing and so turn protection off.
    word = "" if value is None else str(value).lower()
    if word in (*NO, "none"):
        return []
    return ["auto"] if word in YES else value


def _glob(glob: str) -> str:
    if glob.lower() == "auto":
        return "auto"
    if "auto" in re.split(r"[,\s]", glob.lower()):
        raise ValueError("takes several globs as a list, like [auto, Makefile]")
    return glob


Glob = Annotated[Line, AfterValidator(_glob)]


class Section(BaseModel):
    model_config = ConfigDict(
        extra="forbid", frozen=True, defer_build=True, coerce_numbers_to_str=True
    )


def _short_for(key: str) -> Any:
    """Let a section be written as the bare value of its main key."""

    def expand(cls: type[Section], value: object) -> object:
        return value if isinstance(value, dict | list | cls) else {key: value}

    return model_validator(mode="before")(classmethod(expand))  # type: ignore[arg-type]


class Input(Section):
    default: Text | None = Field(
        default=None, description="The value if none is given. Without one, the input is required."
    )
    help: Prose = Field(default="", description="What the input is for.")

    _expand = _short_for("default")


class McpServer(Section):
    command: Command | None = Field(
        default=None, description="Starts a server on stdin and stdout."
    )
    url: Annotated[Line, matching(r"https?://.+", "is not an http or https URL")] | None = Field(
        default=None, description="A server that speaks streamable HTTP."
    )
    pass_env: Annotated[list[Variable], Words] = Field(
        default=[], description="Secret variables that `command` gets, and the agent does not."
    )
    headers: dict[Line, Line] = Field(
        default={}, description="HTTP headers for `url`. `$NAME` is read from the environment."
    )

    @model_validator(mode="before")
    @classmethod
    def _has_one_address(cls, value: object) -> object:
        if isinstance(value, cls):
            return value
        if not isinstance(value, dict) or bool(value.get("command")) == bool(value.get("url")):
            raise ValueError("needs one of {command: ...} and {url: ...}")
        if unknown := [str(key) for key in value if key not in cls.model_fields]:
            raise ValueError(f"has no key {unknown[0]}: it takes {', '.join(cls.model_fields)}")
        return value


class Agent(Section):
    name: AgentName = Field(default="agent", description="Unique within the team.")
    role: Prose = Field(default="", description="This agent's part of the goal. May use inputs.")
    backend: Annotated[Backend, AnyCase] = Field(
        default="anthropic", description="What runs the agent."
    )
    model: Models = Field(
        default=None,
        description="A model id, instead of the back end's. Given a list, it moves to the next "
        "after each round with no progress.",
    )
    effort: Annotated[Effort, AnyCase] | None = Field(
        default=None, description="How hard the model thinks."
    )
    tools: Annotated[list[Annotated[Tool, AnyCase]], Words] | None = Field(
        default=None, description="The only tools it may use, instead of the back end's usual set."
    )
    max_turns: Limit = Field(
        default=200,
        description="Model calls for one task. The built-in agent gets one more, for its report.",
    )
    timeout: Timeout = Field(default=1800.0, description="Time for one task.")
    mcp: dict[AgentName, McpServer] = Field(
        default={}, description="MCP servers by name, whose tools the built-in agent gets as well."
    )
    command: Command | None = Field(
        default=None,
        description="A program that reads the prompt on stdin and replies on stdout. "
        "Implies `backend: command`.",
    )

    @property
    def is_builtin(self) -> bool:
        return self.backend in get_args(ModelApi)

    @property
    def models(self) -> list[str]:
        return [self.model] if isinstance(self.model, str) else self.model or []

    def escalated(self, times: int) -> Self:
        """This agent on the one model that it uses after so many rounds with no progress."""
        if not isinstance(self.model, list):
            return self
        return self.model_copy(update={"model": self.model[min(times, len(self.model) - 1)]})

    @model_validator(mode="before")
    @classmethod
    def _imply_backend(cls, value: object) -> object:
        if isinstance(value, dict) and value.get("command") is not None:
            return {"backend": "command", **value}
        return value


class Check(Section):
    run: Command = Field(description="A shell command. Exit 0 passes.")
    timeout: Timeout = Field(default=600.0, description="Time after which the check has failed.")
    hidden: bool = Field(default=False, description="Keep its command and output from the agents.")
    progress: bool = Field(
        default=True, description="Let a better score reset the count of consecutive failures."
    )
    expect_failures: bool = Field(
        default=False, description="Let the check pass although its tests report failures."
    )
    junit: Line | None = Field(
        default=None, description="A JUnit XML file that the command writes, read for the score."
    )

    _expand = _short_for("run")


class Metric(Section):
    run: Command = Field(description="A shell command that prints the number.")
    pattern: Annotated[Text, AfterValidator(_pattern)] | None = Field(
        default=None,
        description="A regex whose first group is the value, instead of the one number on the "
        "last line.",
    )
    target: Annotated[Line, AfterValidator(_target)] | None = Field(
        default=None, description="The value at which the loop is done, such as `50ms` or `90`."
    )
    timeout: Timeout = Field(default=600.0, description="Time for one measurement.")

    _expand = _short_for("run")


class Review(Section):
    enabled: bool = Field(default=True, description="Whether a passing round is reviewed.")
    backend: Annotated[Backend, AnyCase] | None = Field(
        default=None, description="What runs the reviewer, instead of the first agent's back end."
    )
    model: Line | None = Field(
        default=None, description="A model id, instead of the first agent's."
    )
    command: Command | None = Field(
        default=None, description="A program that reads the request on stdin and answers on stdout."
    )

    @model_validator(mode="before")
    @classmethod
    def _expand(cls, value: object) -> object:
        if isinstance(value, dict | cls):
            return value
        if (word := str(value).strip().lower()) not in ("auto", "none", *YES, *NO):
            raise ValueError("takes auto, off, or a mapping such as {model: ID}")
        return {"enabled": word in ("auto", *YES)}

    @model_validator(mode="after")
    def _has_one_source(self) -> Self:
        if self.command and (self.model or self.backend not in (None, "command")):
            raise ValueError("takes a command, or else a backend and a model")
        if self.backend == "command" and not self.command:
            raise ValueError("has the backend command, so it needs a command")
        return self


class Budget(Section):
    usd: Usd = Field(default=10.0, description="US dollars for the whole run.")
    time: Duration = Field(default=14400.0, description="Time spent working, not waiting.")
    tokens: Count | None = Field(
        default=None, description="A hard ceiling on input, cache and output tokens together."
    )
    warn_tokens: Count | None = Field(default=None, description="Warn past this many tokens.")


class SandboxSettings(Section):
    enabled: bool = Field(default=True, description="Whether commands are confined.")
    write: Annotated[list[Line], Lines] = Field(
        default=[], description="Paths that may be written besides the work directory."
    )
    network: bool = Field(default=True, description="Whether commands may use the network.")
    pass_env: Annotated[list[Variable], Words] = Field(
        default=[], description="Environment variables to pass on that would be withheld."
    )

    _expand = _short_for("enabled")


class ScheduleSettings(Section):
    cron: Annotated[str, AfterValidator(_cron)] = Field(
        description="Five cron fields, or a preset such as `every 30 min` or `weekdays 09:00`."
    )
    timezone: Annotated[Line, AfterValidator(_zone)] | None = Field(
        default=None, description="An IANA zone such as `Europe/Berlin`, instead of the machine's."
    )
    overlap: Annotated[Literal["skip", "wait"], AnyCase] = Field(
        default="skip", description="What a slot does while the previous run is still going."
    )
    late: Annotated[float | Literal["any"], Lateness] = Field(
        default=3600.0, description="How long after its slot a run may still start."
    )
    for_each: Command | None = Field(
        default=None,
        description='Prints JSON objects, each with an "id". Every new id gets one run, with the '
        "object's fields as its inputs.",
    )
    at_once: Limit = Field(default=4, description="Runs of `for_each` at the same time.")
    daily_usd: Annotated[Usd, Field(gt=0)] | None = Field(
        default=None, description="US dollars for all the runs of `for_each` in any 24 hours."
    )

    _expand = _short_for("cron")

    @model_validator(mode="after")
    def _has_items_to_pace(self) -> Self:
        if self.daily_usd and not self.for_each:
            raise ValueError("has daily_usd, which needs for_each: one run's limit is budget.usd")
        return self


class Notify(Section):
    command: Command | None = Field(default=None, description="A shell command to run.")
    urls: Annotated[list[Url], Lines] = Field(default=[], description="Apprise URLs to send to.")
    on: Annotated[list[Annotated[Outcome, AnyCase]], Words] = Field(
        default=["failed", "stopped", "waiting", "paused", "error", "cancelled", "missed"],
        description="The outcomes to report.",
    )

    @model_validator(mode="before")
    @classmethod
    def _expand(cls, value: object) -> object:
        if isinstance(value, dict | cls):
            return value
        if str(value).lower() in (*YES, *NO, "none"):
            raise ValueError("takes a command or URLs: leave it out to send nothing")
        is_url = isinstance(value, list) or re.match(_URL, str(value).strip())
        return {"urls" if is_url else "command": value}

    @model_validator(mode="after")
    def _has_recipient(self) -> Self:
        if not self.command and not self.urls:
            raise ValueError("needs a command or urls")
        return self


class Tasks(Section):
    file: Line = Field(description="A Markdown file in the work directory.")
    at_once: Limit = Field(
        default=1, description="Tasks at work at the same time, each in a copy of the directory."
    )
    draft: bool = Field(
        default=False,
        description="Have the first agent write the tasks from the goal, and ask a person.",
    )

    _expand = _short_for("file")


class StepChoice(Section):
    agent: Line | None = Field(default=None, description="The name of one of `agents`.")
    model: Line | None = Field(default=None, description="A model id, instead of that agent's.")


class Spec(Section):
    # Sections default through model_construct, since calling a class would build it a validator
    # of its own at every start.
    name: LoopName = Field(default="adhoc", description="What commands call the loop.")
    title: Prose = Field(default="", description="A line for listings and search.")
    goal: Prose = Field(default="", description="What the agents should achieve. May use inputs.")
    issue: Line | None = Field(
        default=None,
        description="An issue's number or URL. Its text is added to the goal. May use inputs.",
    )
    from_pr: Line | None = Field(
        default=None,
        description="A pull request's number or URL, or `current`. The run works on its branch, "
        "and its failing checks and review comments are added to the goal.",
    )
    graph: Line | None = Field(
        default=None, description="The id of a graph to run. Makes `goal` and `verify` optional."
    )
    steps: dict[Line, StepChoice] = Field(
        default={}, description="The agent or model for a graph's steps, by key or glob."
    )
    tasks: Tasks | None = Field(
        default=None,
        description="A plan whose open checkboxes each get a loop. Makes `goal` optional.",
    )
    inputs: dict[InputName, Input] = Field(
        default={}, description="Values given with `-i NAME=VALUE`, by name."
    )
    agents: Annotated[list[Agent], Field(min_length=1), OneOrMany] = Field(
        default_factory=lambda: [Agent.model_construct()], description="The team."
    )
    team: Annotated[Literal["lead", "sequence", "parallel", "race"], AnyCase] = Field(
        default="lead", description="How several agents share a round."
    )
    max_agents: Limit = Field(default=4, description="Agents at work at the same time.")
    verify: Annotated[list[Check], OneOrMany] = Field(
        default=[],
        description="The check, or several that must all pass. `auto` is the project's tests.",
    )
    minimize: Metric | None = Field(
        default=None, description="A number to lower. Only rounds that pass and lower it are kept."
    )
    maximize: Metric | None = Field(default=None, description="A number to raise, likewise.")
    if_passing: Annotated[Literal["run", "skip", "prove"], AnyCase] = Field(
        default="run",
        description="If the check passes before any work: run a round, skip it, or run it and "
        "require a test that fails on the original code.",
    )
    review: Review = Field(
        default_factory=Review.model_construct,
        description="The model that reads a passing change, and may object. `auto` is the first "
        "agent's, if it has one.",
    )
    protect: Annotated[list[Glob], Lines, BeforeValidator(_protected)] = Field(
        default=["auto"],
        description="Globs of files that are locked. With `auto`, changes to the tests and their "
        "settings are judged; `[]` judges nothing.",
    )
    max_rounds: Limit = Field(default=4, description="Rounds in all.")
    max_consecutive_failures: Limit = Field(
        default=3, description="Failed rounds in a row that set no new best score."
    )
    max_stalled_rounds: Limit = Field(
        default=3, description="Rounds in a row that change no file and no check result."
    )
    budget: Budget = Field(
        default_factory=Budget.model_construct, description="What the run may spend."
    )
    workspace: Annotated[Literal["here", "worktree", "none"], AnyCase] = Field(
        default="here", description="Work in the directory, in a git worktree, or without files."
    )
    deliver: Annotated[Literal["branch", "pr"], AnyCase] = Field(
        default="branch",
        description="What a worktree's result becomes. `pr` implies a worktree, pushes a Verified "
        "branch, and opens a pull request.",
    )
    setup: Command | None = Field(
        default=None, description="A shell command that runs once, before the baseline."
    )
    sandbox: SandboxSettings = Field(
        default_factory=SandboxSettings.model_construct, description="How commands are confined."
    )
    remember: bool = Field(
        default=False, description="Give the team the last verified reply for the same inputs."
    )
    schedule: ScheduleSettings | None = Field(
        default=None, description="When to run, once added with `loopctl schedule add`."
    )
    notify: Notify | None = Field(default=None, description="Where to report outcomes.")

    @property
    def metric(self) -> Metric | None:
        return self.minimize or self.maximize

    @property
    def measuring_commands(self) -> list[str]:
        """The checks' commands, and the metric's."""
        return [check.run for check in self.verify] + ([self.metric.run] if self.metric else [])

    @property
    def reviewer(self) -> Agent | None:
        """An agent with no tools. There is none for a loop with no diff, or with no model."""
        review, first = self.review, self.agents[0]
        if not (review.enabled and self.verify) or self.workspace == "none":
            return None
        if review.command:
            return Agent.model_construct(name="reviewer", backend="command", command=review.command)
        if first.command and not (review.backend or review.model):
            return None
        backend = review.backend or ("anthropic" if first.command else first.backend)
        model = review.model or (first.model if backend == first.backend else None)
        return Agent.model_construct(
            name="reviewer", backend=backend, model=model, tools=[], max_turns=5
        )

    @model_validator(mode="wrap")
    @classmethod
    def _follow_rules(cls, values: Any, validate: ModelWrapValidatorHandler[Self]) -> Self:
        """Report broken rules together with bad fields, not only once those are fixed."""
        findings = rules.findings(values) if isinstance(values, dict) else ()
        broken: list[Any] = [
            {"type": "value_error", "loc": place, "input": None, "ctx": {"error": message}}
            for place, message in islice(findings, 200)
        ]
        if not broken:
            return validate(values)
        try:
            validate(values)
        except ValidationError as error:
            broken += error.errors()
        raise ValidationError.from_exception_data(cls.__name__, broken)


SECTIONS: dict[str, type[Section]] = {
    "inputs": Input,
    "agents": Agent,
    "verify": Check,
    "minimize": Metric,
    "maximize": Metric,
    "review": Review,
    "budget": Budget,
    "sandbox": SandboxSettings,
    "schedule": ScheduleSettings,
    "notify": Notify,
    "steps": StepChoice,
    "tasks": Tasks,
}
