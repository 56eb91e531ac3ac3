"""`g`: the calls that a graph is written with."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from os import PathLike, fspath
from typing import Any, NamedTuple, TypeVar, Unpack

from loopctl.engine.context import Context
from loopctl.engine.fanout import fan_out
from loopctl.engine.steps import group
from loopctl.events import digest
from loopctl.graphs import actions, asking, waits
from loopctl.graphs.actions import CheckResult, Command, Options, ShellResult
from loopctl.graphs.asking import AgentOptions, Answer, Decision
from loopctl.graphs.values import Duration, fingerprint, seconds, to_json

T = TypeVar("T")
Item = TypeVar("Item")

DEFAULT_LIMIT = 16
LONGEST_NAME = 120


class Host(NamedTuple):
    """What a graph needs from whatever runs it."""

    call: Callable[[Context, str, dict[str, Any]], Any]
    briefing: str = ""  # what its agents are told first, when it runs in rounds


class Graph:
    """Each call is one step, named by its key. A resumed run gets recorded results back."""

    def __init__(self, context: Context, host: Host) -> None:
        self._context = context
        self._host = host

    def step(self, key: str, fn: Callable[..., T], *args: Any, **options: Unpack[Options]) -> T:
        """Call any Python function. Its arguments and its result are JSON."""
        result: T = actions.python(self._at(key), fn, args, options)
        return result

    def sh(
        self,
        key: str,
        cmd: Command,
        *,
        stdin: str | None = None,
        env: dict[str, str] | None = None,
        **options: Unpack[Options],
    ) -> ShellResult:
        """Run a shell string or an argument list. A non-zero exit fails the step."""
        return actions.shell(self._at(key), cmd, stdin, env, options)

    def check(
        self, key: str, cmd: Command, *, timeout: Duration = "10m", junit: str | None = None
    ) -> CheckResult:
        """Run a check and return its verdict, which is true if it passed."""
        return actions.check(self._at(key), cmd, seconds(timeout), junit)

    def agent(
        self, key: str, prompt: str, *, schema: Any = None, **options: Unpack[AgentOptions]
    ) -> Answer:
        """Give an agent one task. `schema` is a JSON Schema or a type, and fills `.data`."""
        return asking.agent(self._at(key), prompt, self._host.briefing, schema, options)

    def decide(
        self,
        key: str,
        question: str,
        options: Sequence[str],
        *,
        min_confidence: float = 0.0,
        fallback: str | None = None,
        **how: Unpack[AgentOptions],
    ) -> Decision:
        """Have a model pick one of `options`. When it is unsure: `fallback`, or else a person."""
        return asking.decide(self._at(key), question, list(options), min_confidence, fallback, how)

    def map(
        self,
        key: str,
        items: Iterable[Item],
        fn: Callable[["Graph", Item], T],
        *,
        limit: int = DEFAULT_LIMIT,
        name: Callable[[Item], object] = lambda item: item,
    ) -> list[T]:
        """Run `fn(g, item)` for each item, `limit` at a time. `name` gives an item its key."""
        if limit < 1:
            raise ValueError("limit must be at least 1")
        seen: Counter[str] = Counter()
        branches = []
        for item in items:
            label = _item_name(name(item))
            seen[label] += 1
            label += f"~{seen[label]}" if seen[label] > 1 else ""
            branches.append((label, partial(self._branch, fn, (item,))))
        with group(self._at(key), "map"):
            return fan_out(self._at(key), branches, limit)

    def parallel(self, key: str, /, **branches: Callable[["Graph"], T]) -> dict[str, T]:
        """Run each `branch(g)` at the same time, and return the results by name."""
        work = [(_item_name(name), partial(self._branch, fn, ())) for name, fn in branches.items()]
        with group(self._at(key), "parallel"):
            return dict(zip(branches, fan_out(self._at(key), work, len(work)), strict=True))

    def approve(
        self,
        key: str,
        plan: object,
        files: Iterable[str | PathLike[str]] = (),
        expires: Duration = "7d",
    ) -> None:
        """Return once a person approves this plan and these files, or raise Declined or Expired."""
        paths = [files] if isinstance(files, str | PathLike) else files
        waits.approve(self._at(key), plan, [fspath(path) for path in paths], seconds(expires))

    def call(self, key: str, loop: str, /, **inputs: Any) -> Any:
        """Run another graph or a loop within this run's budget, and return its result."""
        with group(self._at(key), "call", label=loop):
            return self._host.call(self._at(key), loop, to_json(inputs))

    def sleep(self, key: str, duration: Duration) -> None:
        """Wait, across restarts. For more than a minute, the process exits and holds nothing."""
        waits.sleep(self._at(key), seconds(duration))

    def _at(self, key: str) -> Context:
        if not (isinstance(key, str) and key.strip("/") and key.isprintable()):
            raise TypeError(f"a step's first argument is its key, a short text, not {key!r}")
        return self._context.at(key)

    def _branch(self, fn: Callable[..., T], args: tuple[object, ...], context: Context) -> T:
        return fn(Graph(context, self._host), *args)


def _item_name(item: object) -> str:
    if isinstance(item, PathLike):
        item = fspath(item)
    if not isinstance(item, str | int | float) or item == "":
        return digest(fingerprint(item))[:12]
    name = re.sub(r"[/%~\x00-\x1f\x7f]", lambda match: f"%{ord(match[0]):02X}", str(item))
    return name if len(name) <= LONGEST_NAME else f"{name[:60]}-{digest(item)[:12]}"
