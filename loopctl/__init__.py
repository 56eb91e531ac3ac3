"""Make AI agents finish a job, and prove that they did."""

from typing import TYPE_CHECKING, Any

from loopctl.errors import Declined, Expired, StepFailed

if TYPE_CHECKING:
    from loopctl.graphs import Graph, current_step, graph

__all__ = ["Declined", "Expired", "Graph", "StepFailed", "current_step", "graph"]
__version__ = "0.1.0"


def __getattr__(name: str) -> Any:
    # Loaded on first use, so that commands that only read the store start quickly.
    if name not in __all__:
        raise AttributeError(f"module 'loopctl' has no attribute {name!r}")
    from loopctl import graphs

    return getattr(graphs, name)
