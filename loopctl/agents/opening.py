"""How a task is put to an agent."""

from collections.abc import Sequence

from loopctl.agents.messages import Opening
from loopctl.engine.context import Context
from loopctl.process.secrets import mask


def with_told(context: Context, prompt: str) -> Opening:
    """The prompt, followed by all that the user has said with `tell`."""
    told = context.told()
    return Opening(
        "\n\n".join(filter(None, [mask(prompt), told_as_prompt(context, told)])), told=len(told)
    )


def told_as_prompt(context: Context, told: Sequence[str]) -> str:
    return context.plan.prompts["told"].format(messages=mask("\n\n".join(told))) if told else ""
