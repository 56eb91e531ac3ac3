"""The model APIs that the built-in agent can use, by the name of their back end."""

import threading
from contextlib import suppress

from loopctl.agents.models.anthropic import Anthropic
from loopctl.agents.models.base import Model
from loopctl.agents.models.clouds import Bedrock, Vertex
from loopctl.agents.models.openai import OpenAI

MODELS: dict[str, Model] = {
    "anthropic": Anthropic(),
    "bedrock": Bedrock(),
    "vertex": Vertex(),
    "openai": OpenAI(),
}


def warm_up(backend: str) -> None:
    """Load a back end's SDK in the background. Any error is left for the first call to raise."""

    def connect() -> None:
        with suppress(Exception):
            MODELS[backend].connect()

    threading.Thread(target=connect, daemon=True).start()
