"""The Messages API on Amazon Bedrock and on Google's Vertex AI."""

import importlib
import importlib.util
import os
from typing import Any

import msgspec

from loopctl.agents.messages import Json
from loopctl.agents.models.anthropic import CACHE, Anthropic


class Cloud(Anthropic):
    backend: str  # also the name of loopctl's extra
    package: str  # which that extra installs

    def problem(self) -> str | None:
        name = self.backend
        if not importlib.util.find_spec(self.package):
            return f"The {name} back end needs loopctl's `{name}` extra: pip install '.[{name}]'"
        try:
            self.connect()
            self.require_credentials()
        except Exception as error:
            return f"The {name} back end cannot start: {error}"
        return None

    def require_credentials(self) -> None:
        """Raise if there are no credentials. The SDK would not look until the first call."""
        raise NotImplementedError

    def open_stream(self, body: Json) -> Any:
        """Send a request as decoded JSON, which these clients rewrite for their cloud."""
        *earlier, last = map(msgspec.json.decode, body["messages"])
        return self._client.messages.stream(**body | {"messages": [*earlier, _cached(last)]})


def _cached(message: Json) -> Json:
    """The message with a cache marker on a block, as older Bedrock models refuse one at the top."""
    content = message["content"]
    blocks = [{"type": "text", "text": content}] if isinstance(content, str) else content
    for block in reversed(blocks):
        if not block["type"].endswith("thinking"):
            block["cache_control"] = CACHE
            break
    return message | {"content": blocks}


class Bedrock(Cloud):
    default_model = "global.anthropic.claude-sonnet-5-6"
    client_class = "AnthropicBedrock"
    backend, package = "bedrock", "botocore"
    web_tools: tuple[str, ...] = ()

    def require_credentials(self) -> None:
        if not (
            os.environ.get("AWS_BEARER_TOKEN_BEDROCK")
            or importlib.import_module("botocore.session").get_session().get_credentials()
        ):
            raise LookupError(
                "no AWS credentials were found. Set AWS_PROFILE or AWS_BEARER_TOKEN_BEDROCK, "
                "or run `aws configure`."
            )


class Vertex(Cloud):
    client_class = "AnthropicVertex"
    backend, package = "vertex", "google"
    web_tools: tuple[str, ...] = ("web_search",)

    def require_credentials(self) -> None:
        importlib.import_module("google.auth").default()
