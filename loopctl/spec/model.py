"""The keys of a loop spec. Their descriptions are the JSON Schema's and the reference's.

`validation` reads what people write into these classes. Calling a class checks nothing.
"""

import re
from typing import Annotated, ClassVar, Literal, Self, get_args

from msgspec import Meta, field

from loopctl.errors import SUCCEEDED
from loopctl.spec.fields import (
    NO,
    URL,
    YES,
    AgentName,
    Command,
    Count,
    Cron,
    Duration,
    Glob,
    HttpUrl,
    InputName,
    Lateness,
    Limit,
    Line,
    LoopName,
    Models,
    Pattern,
    Prose,
    Switch,
    Target,
    Text,
    Timeout,
    Url,
    Usd,
    Variable,
    Zone,
    any_case,
    dollars,
    lines,
    listed,
    protected,
    words,
)
from loopctl.spec.section import Section, about

ModelApi = Literal["anthropic", "bedrock", "vertex", "openai"]  # of the built-in agent
BackendName = Literal[ModelApi, "claude", "codex", "gemini", "opencode", "command"]
Effort = Literal["low", "medium", "high", "xhigh", "max"]
WebToolName = Literal["web_search", "web_fetch"]  # every other tool uses the work directory
ToolName = Literal["read", "edit", "write", "shell", WebToolName]
Outcome = Literal[
    "verified", "completed", "failed", "stopped", "waiting", "paused", "error", "cancelled",
    "missed",
]  # fmt: skip


class Input(Section, frozen=True, kw_only=True):
    default: Annotated[
        Text | None, about("The value if none is given. Without one, the input is required.")
    ] = None
    help: Annotated[Prose, about("What the input is for.")] = ""

    main_key: ClassVar[str] = "default"


class McpServer(Section, frozen=True, kw_only=True):
    command: Annotated[Command | None, about("Starts a server on stdin and stdout.")] = None
    url: Annotated[HttpUrl | None, about("A server that speaks streamable HTTP.")] = None
    pass_env: Annotated[
        list[Variable],
        words,
        about("Secret variables that `command` gets, and the agent does not."),
    ] = []
    headers: Annotated[
        dict[Line, Line], about("HTTP headers for `url`. `$NAME` is read from the environment.")
    ] = {}

    @classmethod
    def in_full(cls, value: object) -> object:
        if not isinstance(value, dict) or bool(value.get("command")) == bool(value.get("url")):
            raise ValueError("needs one of {command: ...} and {url: ...}")
        if unknown := [str(key) for key in value if key not in cls.__struct_fields__]:
            raise ValueError(
                f"has no key {unknown[0]}: it takes {', '.join(cls.__struct_fields__)}"
            )
        return value


class Agent(Section, frozen=True, kw_only=True):
    name: Annotated[AgentName, about("Unique within the team.")] = "agent"
    role: Annotated[Prose, about("This agent's part of the goal. May use inputs.")] = ""
    backend: Annotated[BackendName, any_case, about("What runs the agent.")] = "anthropic"
    model: Annotated[
        Models,
        about(
            "A model id, instead of the back end's. Given a list, it moves to the next "
            "after each round with no progress."
        ),
    ] = None
    effort: Annotated[Annotated[Effort, any_case] | None, about("How hard the model thinks.")] = (
        None
    )
    tools: Annotated[
        Annotated[list[Annotated[ToolName, any_case]], words] | None,
        about("The only tools it may use, instead of the back end's usual set."),
    ] = None
    max_turns: Annotated[
        Limit, about("Model calls for one task. The built-in agent gets one more, for its report.")
    ] = 200
    timeout: Annotated[Timeout, about("Time for one task.")] = 1800.0
    mcp: Annotated[
        dict[AgentName, McpServer],
        about("MCP servers by name, whose tools the built-in agent gets as well."),
    ] = {}
    command: Annotated[
        Command | None,
        about(
            "A program that reads the prompt on stdin and replies on stdout. "
            "Implies `backend: command`."
        ),
    ] = None

    @property
    def is_builtin(self) -> bool:
        return self.backend in get_args(ModelApi)

    @property
    def models(self) -> list[str]:
        return [self.model] if isinstance(self.model, str) else self.model or []

    def escalated(self, times: int) -> Self:
        """This agent with the model of its list that is due after `times` fruitless rounds."""
        if not isinstance(self.model, list):
            return self
        return self.replace(model=self.model[min(times, len(self.model) - 1)])

    @classmethod
    def in_full(cls, value: object) -> object:
        if isinstance(value, dict) and value.get("command") is not None:
            return {"backend": "command", **value}
        return value


class Check(Section, frozen=True, kw_only=True):
    run: Annotated[Command, about("A shell command. Exit 0 passes.")]
    timeout: Annotated[Timeout, about("Time after which the check has failed.")] = 600.0
    hidden: Annotated[Switch, about("Keep its command and output from the agents.")] = False
    progress: Annotated[
        Switch, about("Let a better score reset the count of consecutive failures.")
    ] = True
    expect_failures: Annotated[
        Switch, about("Let the check pass although its tests report failures.")
    ] = False
    junit: Annotated[
        Line | None, about("A JUnit XML file that the command writes, read for the score.")
    ] = None

    main_key: ClassVar[str] = "run"


class Metric(Section, frozen=True, kw_only=True):
    run: Annotated[Command, about("A shell command that prints the number.")]
    pattern: Annotated[
        Pattern | None,
        about(
            "A regex whose first group is the value, instead of the one number on the last line."
        ),
    ] = None
    target: Annotated[
        Target | None, about("The value at which the loop is done, such as `50ms` or `90`.")
    ] = None
    timeout: Annotated[Timeout, about("Time for one measurement.")] = 600.0

    main_key: ClassVar[str] = "run"


class Review(Section, frozen=True, kw_only=True):
    enabled: Annotated[Switch, about("Whether a passing round is reviewed.")] = True
    backend: Annotated[
        Annotated[BackendName, any_case] | None,
        about("What runs the reviewer, instead of the first agent's back end."),
    ] = None
    model: Annotated[Line | None, about("A model id, instead of the first agent's.")] = None
    command: Annotated[
        Command | None, about("A program that reads the request on stdin and answers on stdout.")
    ] = None

    @classmethod
    def in_full(cls, value: object) -> object:
        if isinstance(value, dict):
            return value
        if (word := str(value).strip().lower()) not in ("auto", "none", *YES, *NO):
            raise ValueError("takes auto, off, or a mapping such as {model: ID}")
        return {"enabled": word in ("auto", *YES)}

    def check_together(self) -> None:
        if self.command and (self.model or self.backend not in (None, "command")):
            raise ValueError("takes a command, or else a backend and a model")
        if self.backend == "command" and not self.command:
            raise ValueError("has the backend command, so it needs a command")


class Budget(Section, frozen=True, kw_only=True):
    usd: Annotated[Usd, about("US dollars for the whole run.")] = 10.0
    time: Annotated[Duration, about("Time spent working, not waiting.")] = 14400.0
    tokens: Annotated[
        Count | None, about("A hard ceiling on input, cache and output tokens together.")
    ] = None
    warn_tokens: Annotated[Count | None, about("Warn past this many tokens.")] = None


class SandboxSettings(Section, frozen=True, kw_only=True):
    enabled: Annotated[Switch, about("Whether commands are confined.")] = True
    write: Annotated[
        list[Line], lines, about("Paths that may be written besides the work directory.")
    ] = []
    network: Annotated[Switch, about("Whether commands may use the network.")] = True
    pass_env: Annotated[
        list[Variable], words, about("Environment variables to pass on that would be withheld.")
    ] = []

    main_key: ClassVar[str] = "enabled"


class ScheduleSettings(Section, frozen=True, kw_only=True):
    cron: Annotated[
        Cron, about("Five cron fields, or a preset such as `every 30 min` or `weekdays 09:00`.")
    ]
    timezone: Annotated[
        Zone | None, about("An IANA zone such as `Europe/Berlin`, instead of the machine's.")
    ] = None
    overlap: Annotated[
        Literal["skip", "wait"],
        any_case,
        about("What a slot does while the previous run is still going."),
    ] = "skip"
    late: Annotated[Lateness, about("How long after its slot a run may still start.")] = 3600.0
    for_each: Annotated[
        Command | None,
        about(
            'Prints JSON objects, each with an "id". Every new id gets one run, with the '
            "object's fields as its inputs."
        ),
    ] = None
    at_once: Annotated[Limit, about("Runs of `for_each` at the same time.")] = 4
    daily_usd: Annotated[
        Annotated[float, dollars, Meta(gt=0)] | None,
        about("US dollars for all the runs of `for_each` in any 24 hours."),
    ] = None

    main_key: ClassVar[str] = "cron"

    def check_together(self) -> None:
        if self.daily_usd and not self.for_each:
            raise ValueError("has daily_usd, which needs for_each: one run's limit is budget.usd")


class Notify(Section, frozen=True, kw_only=True):
    command: Annotated[Command | None, about("A shell command to run.")] = None
    urls: Annotated[list[Url], lines, about("Apprise URLs to send to.")] = []
    on: Annotated[list[Annotated[Outcome, any_case]], words, about("The outcomes to report.")] = (
        field(default_factory=lambda: [x for x in get_args(Outcome) if x not in SUCCEEDED])
    )

    @classmethod
    def in_full(cls, value: object) -> object:
        if isinstance(value, dict):
            return value
        if str(value).lower() in (*YES, *NO, "none"):
            raise ValueError("takes a command or URLs: leave it out to send nothing")
        is_url = isinstance(value, list) or re.match(URL, str(value).strip())
        return {"urls" if is_url else "command": value}

    def check_together(self) -> None:
        if not self.command and not self.urls:
            raise ValueError("needs a command or urls")


class Tasks(Section, frozen=True, kw_only=True):
    file: Annotated[Line, about("A Markdown file in the work directory.")]
    at_once: Annotated[
        Limit, about("Tasks at work at the same time, each in a copy of the directory.")
    ] = 1
    draft: Annotated[
        Switch, about("Have the first agent write the tasks from the goal, and ask a person.")
    ] = False

    main_key: ClassVar[str] = "file"


class StepChoice(Section, frozen=True, kw_only=True):
    agent: Annotated[Line | None, about("The name of one of `agents`.")] = None
    model: Annotated[Line | None, about("A model id, instead of that agent's.")] = None


class Spec(Section, frozen=True, kw_only=True):
    name: Annotated[LoopName, about("What commands call the loop.")] = "adhoc"
    title: Annotated[Prose, about("A line for listings and search.")] = ""
    goal: Annotated[Prose, about("What the agents should achieve. May use inputs.")] = ""
    issue: Annotated[
        Line | None,
        about("An issue's number or URL. Its text is added to the goal. May use inputs."),
    ] = None
    from_pr: Annotated[
        Line | None,
        about(
            "A pull request's number or URL, or `current`. The run works on its branch, "
            "and its failing checks and review comments are added to the goal."
        ),
    ] = None
    graph: Annotated[
        Line | None, about("The id of a graph to run. Makes `goal` and `verify` optional.")
    ] = None
    steps: Annotated[
        dict[Line, StepChoice], about("The agent or model for a graph's steps, by key or glob.")
    ] = {}
    tasks: Annotated[
        Tasks | None, about("A plan whose open checkboxes each get a loop. Makes `goal` optional.")
    ] = None
    inputs: Annotated[
        dict[InputName, Input], about("Values given with `-i NAME=VALUE`, by name.")
    ] = {}
    agents: Annotated[list[Agent], listed, Meta(min_length=1), about("The team.")] = field(
        default_factory=lambda: [Agent()]
    )
    team: Annotated[
        Literal["lead", "sequence", "parallel", "race"],
        any_case,
        about("How several agents share a round."),
    ] = "lead"
    max_agents: Annotated[Limit, about("Agents at work at the same time.")] = 4
    verify: Annotated[
        list[Check],
        listed,
        about("The check, or several that must all pass. `auto` is the project's tests."),
    ] = []
    minimize: Annotated[
        Metric | None, about("A number to lower. Only rounds that pass and lower it are kept.")
    ] = None
    maximize: Annotated[Metric | None, about("A number to raise, likewise.")] = None
    if_passing: Annotated[
        Literal["run", "skip", "prove"],
        any_case,
        about(
            "If the check passes before any work: run a round, skip it, or run it and "
            "require a test that fails on the original code."
        ),
    ] = "run"
    review: Annotated[
        Review,
        about(
            "The model that reads a passing change, and may object. `auto` is the first "
            "agent's, if it has one."
        ),
    ] = Review()
    protect: Annotated[
        list[Glob],
        protected,
        lines,
        about(
            "Globs of files that are locked. With `auto`, changes to the tests and their "
            "settings are judged; `[]` judges nothing."
        ),
    ] = field(default_factory=lambda: ["auto"])
    max_rounds: Annotated[Limit, about("Rounds in all.")] = 4
    max_consecutive_failures: Annotated[
        Limit, about("Failed rounds in a row that set no new best score.")
    ] = 3
    max_stalled_rounds: Annotated[
        Limit, about("Rounds in a row that change no file and no check result.")
    ] = 3
    budget: Annotated[Budget, about("What the run may spend.")] = Budget()
    workspace: Annotated[
        Literal["here", "worktree", "none"],
        any_case,
        about("Work in the directory, in a git worktree, or without files."),
    ] = "here"
    deliver: Annotated[
        Literal["branch", "pr"],
        any_case,
        about(
            "What a worktree's result becomes. `pr` implies a worktree, pushes a Verified "
            "branch, and opens a pull request."
        ),
    ] = "branch"
    setup: Annotated[
        Command | None, about("A shell command that runs once, before the baseline.")
    ] = None
    sandbox: Annotated[SandboxSettings, about("How commands are confined.")] = SandboxSettings()
    remember: Annotated[
        Switch, about("Give the team the last verified reply for the same inputs.")
    ] = False
    schedule: Annotated[
        ScheduleSettings | None, about("When to run, once added with `loopctl schedule add`.")
    ] = None
    notify: Annotated[Notify | None, about("Where to report outcomes.")] = None

    @property
    def metric(self) -> Metric | None:
        return self.minimize or self.maximize

    @property
    def measuring_commands(self) -> list[str]:
        """The checks' commands, and the metric's."""
        return [check.run for check in self.verify] + ([self.metric.run] if self.metric else [])

    @property
    def visible_checks(self) -> str:
        """The commands of the checks that agents may know of, as a phrase for a prompt."""
        return " and ".join(f"`{check.run.strip()}`" for check in self.verify if not check.hidden)

    @property
    def has_only_built_in_agents(self) -> bool:
        """Whether all are built in. Only then can the user's edits be told from an agent's."""
        return all(agent.is_builtin for agent in self.agents)

    @property
    def has_hidden_check(self) -> bool:
        return any(check.hidden for check in self.verify)

    @property
    def locked_globs(self) -> list[str]:
        """The globs of `protect`, without `auto` and the exemptions."""
        return [glob for glob in self.protect if glob != "auto" and not glob.startswith("!")]

    @property
    def reviewer(self) -> Agent | None:
        """The agent that reviews a pass. None if review is off, or there is no diff or no model."""
        review, first = self.review, self.agents[0]
        if not (review.enabled and self.verify) or self.workspace == "none":
            return None
        if review.command:
            return Agent(name="reviewer", backend="command", command=review.command)
        if first.command and not (review.backend or review.model):
            return None
        backend = review.backend or ("anthropic" if first.command else first.backend)
        model = review.model or (first.model if backend == first.backend else None)
        return Agent(name="reviewer", backend=backend, model=model, tools=[], max_turns=5)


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
