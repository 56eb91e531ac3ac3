"""Points a real agent program at a scripted model, with a dummy key and an empty home."""

import json
from pathlib import Path

from tests.support.model_server import ModelServer, call
from tests.support.other_models import GeminiServer, ResponsesServer

NAMES = ("claude", "codex", "gemini", "opencode")
MODELS = {
    "claude": "claude-sonnet-5-6",
    "codex": "gpt-5.5",
    "gemini": "gemini-2.5-pro",
    "opencode": "anthropic/claude-sonnet-5-6",
    "mini": "anthropic/claude-sonnet-5-6",
}


def server_for(name, script=()):
    if name == "codex":
        return ResponsesServer(script)
    if name == "gemini":
        return GeminiServer(script)
    return ModelServer(script, strict=False)


def shell_call(name, command):
    """A call of the program's own shell tool."""
    return {
        "claude": call("Bash", command=command),
        "codex": call("exec_command", cmd=command),
        "gemini": call("run_shell_command", command=command),
        "opencode": call("bash", command=command),
        "mini": call("bash", command=command),
    }[name]


def environment(name, url, home, installed):
    """All the variables for the program in the folder `installed`. Writes its settings."""
    return {
        "HOME": str(home),
        "LANG": "C.UTF-8",
        "PATH": f"{Path(installed).resolve()}/bin:/usr/bin:/bin",
        # The scripted servers refuse to be a proxy, so nothing else is reached.
        "HTTPS_PROXY": url,
        "HTTP_PROXY": url,
        "NO_PROXY": "127.0.0.1",
        **SETUP[name](url, Path(home)),
    }


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def claude(url, home):
    return {
        "ANTHROPIC_BASE_URL": url,
        "ANTHROPIC_API_KEY": "dummy",
        "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
        "DISABLE_AUTOUPDATER": "1",
    }


def codex(url, home):
    settings = f"""
        model_provider = "scripted"
        check_for_update_on_startup = false
        analytics.enabled = false
        feedback.enabled = false
        features.plugins = false

        [model_providers.scripted]
        name = "scripted"
        base_url = "{url}/v1"
        wire_api = "responses"
        env_key = "SCRIPTED_KEY"
    """
    write(home / ".codex/config.toml", settings)
    return {"SCRIPTED_KEY": "dummy"}


def gemini(url, home):
    settings = {
        "security": {"auth": {"selectedType": "gemini-api-key"}},
        "general": {"enableAutoUpdate": False, "enableAutoUpdateNotification": False},
        "privacy": {"usageStatisticsEnabled": False},
        "telemetry": {"enabled": False},
    }
    write(home / ".gemini/settings.json", json.dumps(settings))
    return {"GOOGLE_GEMINI_BASE_URL": url, "GEMINI_API_KEY": "dummy"}


def opencode(url, home):
    provider = {
        "options": {"baseURL": f"{url}/v1", "apiKey": "dummy"},
        "models": {"claude-sonnet-5-6": {}},
    }
    settings = {
        "$schema": "https://opencode.ai/config.json",  # or it rewrites the file to add this
        "provider": {"anthropic": provider},
        "model": MODELS["opencode"],
        "share": "disabled",
    }
    write(home / ".config/opencode/opencode.json", json.dumps(settings))
    switches = ("AUTOUPDATE", "MODELS_FETCH", "DEFAULT_PLUGINS", "LSP_DOWNLOAD")
    return {f"OPENCODE_DISABLE_{switch}": "1" for switch in switches} | {
        "npm_config_offline": "true"
    }


def mini(url, home):
    return {
        "ANTHROPIC_BASE_URL": url,
        "ANTHROPIC_API_KEY": "dummy",
        "MSWEA_CONFIGURED": "1",
        "MSWEA_COST_TRACKING": "ignore_errors",
        "LITELLM_LOCAL_MODEL_COST_MAP": "True",
        "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS": "True",
    }


SETUP = {"claude": claude, "codex": codex, "gemini": gemini, "opencode": opencode, "mini": mini}
