"""The fields of a loop spec."""

from typing import Literal

from pydantic import BaseModel, ConfigDict

Backend = Literal[
    "anthropic", "bedrock", "vertex", "claude", "codex", "gemini", "opencode", "command"
]
Tool = Literal["read", "edit", "write", "shell", "web_search", "web_fetch"]
Outcome = Literal[
    "verified", "completed", "failed", "stopped", "waiting", "paused", "error", "cancelled",
    "missed",
]  # fmt: skip


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)


class Input(Section):
    default: str | None = None
    help: str = ""


class Agent(Section):
    name: str = "agent"
    role: str = ""
    backend: Backend = "anthropic"
    model: str | None = None
    effort: Literal["low", "medium", "high", "max"] | None = None
    tools: list[Tool] | None = None
    max_turns: int = 50
    timeout: float = 1800
    command: str | None = None


class Check(Section):
    run: str
    timeout: float = 600
    hidden: bool = False
    progress: bool = True
    junit: str | None = None


class Budget(Section):
    usd: float = 10
    time: float = 14400
    tokens: int | None = None
    warn_tokens: int | None = None


class Sandbox(Section):
    enabled: bool = True
    write: list[str] = []
    network: bool = True
    pass_env: list[str] = []


class Schedule(Section):
    cron: str
    timezone: str | None = None
    overlap: Literal["skip", "wait"] = "skip"
    late: float | Literal["any"] = 3600


class Notify(Section):
    command: str | None = None
    urls: list[str] = []
    on: list[Outcome] = ["failed", "stopped", "waiting", "paused", "error", "cancelled", "missed"]


class StepChoice(Section):
    agent: str | None = None
    model: str | None = None


class Spec(Section):
    name: str = "adhoc"
    title: str = ""
    goal: str = ""
    graph: str | None = None
    steps: dict[str, StepChoice] = {}
    inputs: dict[str, Input] = {}
    agents: list[Agent] = [Agent()]
    team: Literal["lead", "sequence", "parallel", "race"] = "lead"
    max_agents: int = 4
    verify: list[Check] = []
    if_passing: Literal["run", "skip"] = "run"
    protect: list[str] = ["auto"]
    max_rounds: int = 4
    max_consecutive_failures: int = 3
    max_stalled_rounds: int = 3
    budget: Budget = Budget()
    workspace: Literal["here", "worktree", "none"] = "here"
    setup: str | None = None
    sandbox: Sandbox = Sandbox()
    remember: bool = False
    schedule: Schedule | None = None
    notify: Notify | None = None
