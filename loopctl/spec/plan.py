"""What a run is to do, typed and resolved once. `run/plan.py` makes one."""

from collections.abc import Mapping
from dataclasses import dataclass

from loopctl.spec.model import Spec


@dataclass(frozen=True)
class Plan:
    spec: Spec
    prompts: Mapping[str, str]
    inputs: Mapping[str, str]  # each as text
    confines_checks: bool  # a check runs the agents' code, so it is confined if they are
