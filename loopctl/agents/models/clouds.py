"""The Messages API on Amazon Bedrock and on Google's Vertex AI."""

import importlib
import importlib.util
import os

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
        """Raise if there are none. The SDK would not look until the first call."""
        raise NotImplementedError

    def with_cache_mark(self, body: Json) -> Json:
        """On the last block that takes one. Older models here refuse it at the top level."""
        *earlier, last = body["messages"]
        content = last["content"]
        blocks = [{"type": "text", "text": content}] if isinstance(content, str) else [*content]
        for index in reversed(range(len(blocks))):
            if not blocks[index]["type"].endswith("thinking"):
                blocks[index] = blocks[index] | {"cache_control": CACHE}
                break
        return body | {"messages": [*earlier, last | {"content": blocks}]}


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
