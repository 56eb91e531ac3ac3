"""What a run is to do: its stored definition, typed."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import msgspec

from loopctl import events as e
from loopctl.prompts import PROMPTS
from loopctl.spec.inputs import as_texts
from loopctl.spec.model import Agent, Spec


@dataclass(frozen=True)
class Plan:
    """A run's spec, prompts and inputs.

    Reach it as `State.plan`, or in a step as `Context.plan`.
    """

    definition: e.Definition
    spec: Spec
    prompts: Mapping[str, str]
    arguments: Mapping[str, Any]  # the inputs as JSON values, which a graph's function gets
    confines_checks: bool  # a check runs the agents' code, so it is confined if they are
    children: Mapping[str, "Plan"]  # the loops that a graph names in `g.call`, without inputs

    @classmethod
    def of(cls, definition: e.Definition, inputs: Mapping[str, Any] | None = None) -> "Plan":
        spec = msgspec.convert(definition.spec, Spec)
        has_confined_agent = any(not agent.command for agent in spec.agents)
        return cls(
            definition,
            spec,
            {**PROMPTS, **definition.prompts},
            dict(inputs or {}),
            has_confined_agent and (definition.uses_agents or bool(spec.verify)),
            {name: cls.of(child) for name, child in definition.children.items()},
        )

    @property
    def inputs(self) -> dict[str, str]:
        """Each input as text, for prompts and commands."""
        return as_texts(self.arguments)

    def with_inputs(self, inputs: Mapping[str, Any]) -> "Plan":
        return replace(self, arguments=dict(inputs))

    def with_children(self) -> Iterator["Plan"]:
        """This plan, and those of everything that it calls."""
        yield self
        for child in self.children.values():
            yield from child.with_children()

    def own_agents(self) -> Iterator[Agent]:
        """The spec's agents, its reviewer, and each agent with a model that `steps` gives it."""
        team = self.spec.agents
        yield from team
        yield from filter(None, [self.spec.reviewer])
        for choice in self.spec.steps.values():
            chosen = next((agent for agent in team if agent.name == choice.agent), team[0])
            yield chosen.replace(model=choice.model or chosen.model)

    def possible_agents(self) -> list[Agent]:
        """Every agent that the run could start."""
        return [agent for plan in self.with_children() for agent in plan.own_agents()]

    def required_agents(self) -> list[Agent]:
        """The agents that must be able to start before the run does."""
        plans = (plan for plan in self.with_children() if plan.definition.uses_agents)
        return [agent for plan in plans for agent in plan.own_agents()]


def unconfined_commands(spec: Spec) -> tuple[str, ...]:
    """The commands that a spec runs outside the sandbox, whose scripts are therefore locked."""
    commands = [
        spec.setup,
        spec.notify.command if spec.notify else None,
        spec.schedule.for_each if spec.schedule else None,
        *(agent.command for agent in spec.agents),
    ]
    return tuple(filter(None, commands))
