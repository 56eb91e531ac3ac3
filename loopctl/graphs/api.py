"""`g`: the calls that a graph is written with."""

import json
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from os import PathLike, fspath
from typing import Any, NamedTuple, TypeVar, Unpack

from loopctl.engine.approvals import Approval
from loopctl.engine.context import Context
from loopctl.engine.fanout import fan_out
from loopctl.engine.steps import group
from loopctl.errors import Halt
from loopctl.events import digest
from loopctl.graphs import actions, asking, timer
from loopctl.graphs.actions import CheckVerdict, Command, Options, ShellResult
from loopctl.graphs.asking import AgentOptions, Answer, Decision
from loopctl.graphs.branch import BranchState
from loopctl.graphs.question import ask_person
from loopctl.graphs.values import Duration, fingerprint, require_synchronous, seconds, to_json

T = TypeVar("T")
Item = TypeVar("Item")

DEFAULT_LIMIT = 16
MAX_ITEM_NAME_LENGTH = 120


class GraphRunner(NamedTuple):
    """What a graph needs from whatever runs it."""

    call: Callable[[Context, BranchState, str, dict[str, Any]], Any]
    is_loop: Callable[[Context, str], bool]  # whether an earlier `call` at this key ran a loop
    briefing: str = ""  # what its agents are told first, when it runs in rounds


class Graph:
    """Each call is one step, named by its key. A resumed run gets recorded results back."""

    def __init__(self, context: Context, runner: GraphRunner, branch: BranchState) -> None:
        self._branch = branch
        self._context = context
        self._runner = runner

    def step(self, key: str, fn: Callable[..., T], *args: Any, **options: Unpack[Options]) -> T:
        """Call any Python function. Its arguments and its result are JSON."""
        result: T = actions.python(self._at(key), self._branch, fn, args, options)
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
        return actions.shell(self._at(key), self._branch, cmd, stdin, env, options)

    def check(
        self,
        key: str,
        cmd: Command,
        *,
        timeout: Duration = "10m",
        junit: str | None = None,
        expect_failures: bool = False,
    ) -> CheckVerdict:
        """Run a check and return its verdict, which is true if it passed."""
        return actions.check(
            self._at(key), self._branch, cmd, seconds(timeout), junit, expect_failures
        )

    def agent(
        self, key: str, prompt: str, *, schema: Any = None, **options: Unpack[AgentOptions]
    ) -> Answer:
        """Give an agent one task. `schema` is a JSON Schema or a type, and fills `.data`."""
        return asking.agent(
            self._at(key), self._branch, prompt, self._runner.briefing, schema, options
        )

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
        choices = _listed("options", options)
        return asking.decide(
            self._at(key), self._branch, question, choices, min_confidence, fallback, how
        )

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
        if not isinstance(limit, int) or limit < 1:
            raise ValueError(f"limit is a whole number from 1 up, not {limit!r}")
        seen: Counter[str] = Counter()
        branches = []
        for item in _listed("items", items):
            label = _item_name(name(item))
            seen[label] += 1
            label += f"~{seen[label]}" if seen[label] > 1 else ""
            branches.append((label, fn, (item,)))
        return self._fan_out(key, "map", branches, limit)

    def parallel(self, key: str, /, **branches: Callable[["Graph"], T]) -> dict[str, T]:
        """Run each `branch(g)` at the same time, and return the results by name."""
        work = [(_item_name(name), fn, ()) for name, fn in branches.items()]
        return dict(zip(branches, self._fan_out(key, "parallel", work, len(work)), strict=True))

    def approve(
        self,
        key: str,
        plan: object,
        files: Iterable[str | PathLike[str]] = (),
        expires: Duration = "7d",
    ) -> None:
        """Return once a person approves this plan and these files, or raise Declined or Expired."""
        paths = [files] if isinstance(files, str | PathLike) else files
        if not isinstance(plan, str):
            plan = json.dumps(to_json(plan), indent=2, ensure_ascii=False)
        with self._waiting_at(key) as context:
            approval = Approval(context, plan, [fspath(path) for path in paths], seconds(expires))
            approval.obtain(context)
        if approval.files:
            self._branch.approvals += (approval,)

    def ask(self, key: str, question: str, expires: Duration = "7d") -> str:
        """Return the text that a person gives with `loopctl tell`, or raise Declined or Expired."""
        if not isinstance(question, str) or not question.strip():
            raise TypeError(f"a question is a text with words in it, not {question!r:.60}")
        with self._waiting_at(key) as context:
            return ask_person(context, question, seconds(expires))

    def call(self, key: str, loop: str, /, **inputs: Any) -> Any:
        """Run another graph or a loop within this run's budget, and return its result."""
        if not isinstance(loop, str | PathLike):
            name = getattr(loop, "graph_id", "my-loop")
            raise TypeError(f"g.call takes a name or a path, such as {name!r}")
        context = self._at(key)
        if self._runner.is_loop(context, fspath(loop)):  # its verdict may be stale
            self._branch.reset_if_stale(context, "yes")
        with group(context, "call", label=fspath(loop)):
            return self._runner.call(context, self._branch, fspath(loop), to_json(inputs))

    def sleep(self, key: str, duration: Duration) -> None:
        """Wait, across restarts. For more than a minute, the process exits and holds nothing."""
        with self._waiting_at(key) as context:
            timer.sleep(context, seconds(duration))

    def _at(self, key: str) -> Context:
        if not (isinstance(key, str) and key.strip("/") and key.isprintable()):
            raise TypeError(f"a step's first argument is its key, a short text, not {key!r}")
        return (actions.calling_step.get() or self._context).at(key)

    @contextmanager
    def _waiting_at(self, key: str) -> Iterator[Context]:
        context = self._at(key)
        record = context.state.steps.get(context.key)
        try:
            if not (record and (record.status == "done" or record.final)):
                self._branch.confirm(context)
            yield context
        except Halt as halt:
            context.branch.halt = halt  # raised again if graph code swallows it
            raise

    def _fan_out(
        self,
        key: str,
        kind: str,
        branches: Sequence[tuple[str, Callable[..., T], tuple[object, ...]]],
        limit: int,
    ) -> list[T]:
        if not all(callable(fn) for _, fn, _ in branches):
            raise TypeError(f"g.{kind} takes functions, such as `lambda g: ...`, not their results")
        changed: dict[str, BranchState] = {}

        def run(fn: Callable[..., T], args: tuple[object, ...], context: Context) -> T:
            branch = self._branch.split()
            token = actions.calling_step.set(None)
            try:
                return require_synchronous(fn(Graph(context, self._runner, branch), *args))
            finally:
                actions.calling_step.reset(token)
                if branch != self._branch:
                    changed[context.key] = branch
                if halt := context.branch.halt:  # whatever the branch's code made of it
                    raise halt

        context = self._at(key)
        work = [(name, partial(run, fn, args)) for name, fn, args in branches]
        try:
            with group(context, kind):
                return fan_out(context, work, limit)
        finally:
            self._branch.join(changed.values())


def _listed(name: str, values: Iterable[T]) -> list[T]:
    if isinstance(values, str):
        raise TypeError(f"{name} is a list, not one text")
    return list(values)


def _item_name(item: object) -> str:
    if isinstance(item, PathLike):
        item = fspath(item)
    if not isinstance(item, str | int | float) or item == "":
        return digest(fingerprint(item))[:12]
    name = re.sub(r"[/%~\x00-\x1f\x7f]", lambda match: f"%{ord(match[0]):02X}", str(item))
    return name if len(name) <= MAX_ITEM_NAME_LENGTH else f"{name[:60]}-{digest(item)[:12]}"
