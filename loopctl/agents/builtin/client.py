"""The SDK's clients. The SDK takes most of a second to import, so it loads only when needed."""

import importlib.util
import os
import threading
from contextlib import suppress
from typing import Any

from loopctl.spec.model import Agent

_NEEDS = {"bedrock": "botocore", "vertex": "google"}
_NO_CREDENTIALS = """\
The built-in agent has no credentials. Any one of these gets you going:
  - set ANTHROPIC_API_KEY (for a local server at ANTHROPIC_BASE_URL, any value will do)
  - use an agent program that you are logged in to: --backend claude, codex, gemini or opencode
  - use a program of your own: --agent-command CMD
  - watch a run that needs no key: loopctl demo"""

_clients: dict[str, Any] = {}
_loading = threading.Lock()


def client(backend: str) -> Any:
    with _loading:
        if backend not in _clients:
            import anthropic

            kind = {
                "anthropic": "Anthropic",
                "bedrock": "AnthropicBedrock",
                "vertex": "AnthropicVertex",
            }[backend]
            # The SDK's own retries sleep where no cancel or deadline can reach them.
            made = getattr(anthropic, kind)(max_retries=0)
            _ = made.messages  # loaded on first use
            _clients[backend] = made
        return _clients[backend]


def warm_up(backend: str) -> None:
    """Load the SDK in the background. A fault shows again at the first call."""

    def load() -> None:
        with suppress(Exception):
            client(backend)

    threading.Thread(target=load, daemon=True).start()


def problem(agent: Agent) -> str | None:
    backend = agent.backend
    if backend in _NEEDS and not importlib.util.find_spec(_NEEDS[backend]):
        return (
            f"The {backend} back end needs loopctl's `{backend}` extra: pip install '.[{backend}]'"
        )
    has_key = os.environ.get("ANTHROPIC_API_KEY") or os.environ.get("ANTHROPIC_AUTH_TOKEN")
    if backend == "anthropic" and has_key:
        return None
    try:
        made = client(backend)
        if backend != "anthropic":
            _find_cloud_credentials(backend)
    except Exception as error:
        return f"The {backend} back end cannot start: {error}"
    return _NO_CREDENTIALS if backend == "anthropic" and made.credentials is None else None


def _find_cloud_credentials(backend: str) -> None:
    """Raise if there are none. The SDK would not look until the first call."""
    if backend == "vertex":
        importlib.import_module("google.auth").default()
    elif not (
        os.environ.get("AWS_BEARER_TOKEN_BEDROCK")
        or importlib.import_module("botocore.session").get_session().get_credentials()
    ):
        raise LookupError(
            "no AWS credentials were found. Set AWS_PROFILE or AWS_BEARER_TOKEN_BEDROCK, "
            "or run `aws configure`."
        )
