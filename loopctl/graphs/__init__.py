"""Graphs: Python functions whose steps are recorded, so that they can wait, branch and resume."""

import inspect
from collections.abc import Callable
from typing import TypeVar

from loopctl.graphs.actions import current_step
from loopctl.graphs.api import Graph

__all__ = ["Graph", "current_step", "graph"]

F = TypeVar("F", bound=Callable[..., object])


def graph(id: str) -> Callable[[F], F]:
    """Mark a function as the graph `id`. It takes a `Graph`, then its inputs by keyword."""

    def mark(function: F) -> F:
        lazy = (
            inspect.iscoroutinefunction,
            inspect.isgeneratorfunction,
            inspect.isasyncgenfunction,
        )
        if any(test(function) for test in lazy):
            raise TypeError("a graph is a plain function, without async or yield")
        parameters = list(inspect.signature(function).parameters.values())
        if not parameters or parameters[0].kind > inspect.Parameter.VAR_POSITIONAL:
            raise TypeError("a graph takes `g` as its first parameter")
        function.__dict__["graph_id"] = id
        return function

    return mark
