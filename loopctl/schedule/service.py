"""The file that has systemd or launchd keep `schedule serve` running."""

import os
import plistlib
import re
import shlex
import sys
from pathlib import Path
from typing import NamedTuple

from loopctl.errors import UsageError

NAME = "loopctl-scheduler"
PRIVATE_ON_MACOS = ("Desktop", "Documents", "Downloads", "Library/Mobile Documents")
LAUNCHD_LIMIT = (
    "macOS keeps a launchd agent out of Desktop, Documents, Downloads and iCloud Drive. Keep "
    "scheduled projects elsewhere, or give its Python Full Disk Access in System Settings."
)
_TEMPLATE = """\
# Variables for loopctl's scheduler and its runs: NAME='value', one to a line, without `export`.
# Restart the scheduler after a change.
# ANTHROPIC_API_KEY='...'
"""


class Service(NamedTuple):
    path: Path
    text: str
    start: list[str]  # the commands that turn it on
    variables: Path


def describe(manager: str, home: Path, options: list[str]) -> Service:
    command = [sys.executable, "-P", "-m", "loopctl", "schedule", "serve", *options]
    folders = [folder for folder in os.get_exec_path() if os.path.isabs(folder)]
    env = {"PATH": os.pathsep.join(dict.fromkeys(folders)), "LOOPCTL_HOME": str(home)}
    for text in (sys.executable, *env.values()):
        if not text.isprintable():
            raise UsageError(f"A service file cannot hold the path {text!r}.")
    # In the state folder, which confined agents cannot read.
    variables = home / "scheduler.env"
    if manager == "systemd":
        return _systemd(command, env, variables)
    return _launchd(command, env, variables, home / "scheduler.log")


def is_private_on_macos(path: str) -> bool:
    return sys.platform == "darwin" and any(
        Path(path).is_relative_to(Path.home() / name) for name in PRIVATE_ON_MACOS
    )


def write(service: Service) -> None:
    try:
        service.variables.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        if not service.variables.exists():
            service.variables.touch(0o600)
            service.variables.write_text(_TEMPLATE)
        service.path.parent.mkdir(parents=True, exist_ok=True)
        service.path.write_text(service.text)
    except OSError as error:
        raise UsageError(f"Cannot write {error.filename}: {error.strerror}.") from None


def _systemd(command: list[str], env: dict[str, str], variables: Path) -> Service:
    def quoted(word: str) -> str:
        return '"' + re.sub(r'["\\]', r"\\\g<0>", word).replace("%", "%%") + '"'

    pattern = re.sub(r"[*?\[\\]", r"\\\g<0>", str(variables)).replace("%", "%%")
    text = f"""\
[Unit]
Description=loopctl scheduler

[Service]
ExecStart=:{" ".join(map(quoted, command))}
Environment={" ".join(quoted(f"{name}={value}") for name, value in env.items())}
# Keys and tokens go in this file, never in the unit.
EnvironmentFile=-{pattern}
Restart=always
RestartSec=5
# Runs outlive a restart of the scheduler, and one that runs out of memory does not stop it.
KillMode=process
OOMPolicy=continue

[Install]
WantedBy=default.target
"""
    config = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config")
    start = [
        "systemctl --user daemon-reload",
        f"systemctl --user enable --now {NAME}",
        "loginctl enable-linger  # to keep it running while you are logged out",
    ]
    return Service(config / "systemd" / "user" / f"{NAME}.service", text, start, variables)


def _launchd(command: list[str], env: dict[str, str], variables: Path, log: Path) -> Service:
    # launchd reads no file of variables, so a shell does.
    load = 'set -a; [ -f "$0" ] && . "$0"; exec "$@"'
    agent = {
        "Label": NAME,
        "ProgramArguments": ["/bin/sh", "-c", load, str(variables), *command],
        "EnvironmentVariables": env,
        "KeepAlive": True,
        "RunAtLoad": True,
        "AbandonProcessGroup": True,
        "StandardOutPath": str(log),
        "StandardErrorPath": str(log),
    }
    path = Path.home() / "Library" / "LaunchAgents" / f"{NAME}.plist"
    start = [f"launchctl bootstrap gui/{os.getuid()} {shlex.quote(str(path))}"]
    return Service(path, plistlib.dumps(agent).decode(), start, variables)
