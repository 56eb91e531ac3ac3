"""Reading an agent program's own settings, to learn what it needs when it is confined."""

import os
import re
from contextlib import suppress
from pathlib import Path

AWS_VARIABLES = r"AWS_\w+"
GOOGLE_VARIABLES = r"GOOGLE_\w+"


def folder(variable: str, default: str) -> Path:
    """The folder that a variable names, or else a place in the user's home."""
    return Path(os.environ.get(variable) or Path.home() / default).absolute()


def text_of(*files: Path) -> str:
    texts = []
    for file in files:
        with suppress(OSError):  # the program itself reports a file that it cannot read
            texts.append(file.read_text(errors="replace") if file.is_file() else "")
    return "\n".join(texts)


def variables(pattern: str, settings: str) -> frozenset[str]:
    """The variables that match a pattern, or that the settings name, as for an MCP server."""
    words = set(re.findall(r"\w+", settings))
    return frozenset(name for name in os.environ if name in words or re.fullmatch(pattern, name))


def paths(base: Path, names: str) -> tuple[str, ...]:
    return tuple(f"{base}/{name}" for name in names.split())


def scripts_in(base: Path) -> tuple[str, ...]:
    """The scripts that users keep beside their settings, for hooks and status lines."""
    return tuple(sorted(str(x) for x in base.glob("*") if x.suffix in (".sh", ".py", ".js", ".ts")))


def aws_login() -> tuple[str, ...]:
    return (
        str(Path.home() / ".aws"),
        *_named("AWS_SHARED_CREDENTIALS_FILE", "AWS_WEB_IDENTITY_TOKEN_FILE"),
    )


def google_login() -> tuple[str, ...]:
    gcloud = folder("XDG_CONFIG_HOME", ".config") / "gcloud"
    return (str(gcloud), *_named("CLOUDSDK_CONFIG", "GOOGLE_APPLICATION_CREDENTIALS"))


def _named(*names: str) -> list[str]:
    return [os.path.abspath(path) for name in names if (path := os.environ.get(name))]
