"""The command that says what works on this machine. It contacts no service and starts no agent."""

import importlib.util
import os
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Literal, NamedTuple

import typer

from loopctl.agents.models import MODELS
from loopctl.cli.common import Json, print_json
from loopctl.errors import UsageError
from loopctl.process.sandbox import Sandbox, mechanism
from loopctl.store import DATABASE_URL, home
from loopctl.store.sqlite import SqliteStore
from loopctl.views import terminal
from loopctl.workspace.archive import Archive
from loopctl.workspace.collect import damaged_objects
from loopctl.workspace.git import git
from loopctl.workspace.paths import size_of

COLOURS = {"ok": "passed", "unavailable": "waiting", "broken": "failed"}


class Diagnosis(NamedTuple):
    name: str
    status: Literal["ok", "unavailable", "broken"]  # broken: no run can work
    detail: str
    fix: str | None = None


def doctor(json: Json = False) -> None:
    """Check git, confinement, the store and each back end, and say how to fix what is missing."""
    findings = [_git(), _bash(), _confinement(), _store(), _snapshots()]
    findings += [_anthropic(), _openai(), *_clouds(), *_programs()]
    ok = all(finding.status != "broken" for finding in findings)
    if json:
        print_json({"ok": ok, "checks": [finding._asdict() for finding in findings]})
    else:
        for name, status, detail, fix in findings:
            text = f"{status}: {detail}" + (f"\nFix: {fix}" if fix else "")
            terminal.labelled(name, text, COLOURS[status], width=13)
    if not ok:
        raise typer.Exit(1)


def _git() -> Diagnosis:
    try:
        return Diagnosis("git", "ok", git("--version", cwd=Path("/")).decode().strip())
    except (UsageError, OSError) as error:
        return Diagnosis("git", "broken", str(error), "Install git, and put it on PATH.")


def _bash() -> Diagnosis:
    if path := shutil.which("bash"):
        return Diagnosis("bash", "ok", path)
    return Diagnosis("bash", "broken", "not on PATH", "Install bash, in which checks run.")


def _confinement() -> Diagnosis:
    fix = (
        "Use Linux 5.13 or later with Landlock on, or macOS. Until then the built-in agent "
        "needs `sandbox: off` in the spec."
    )
    if not (name := mechanism()):
        return Diagnosis("confinement", "unavailable", "no Landlock and no sandbox-exec", fix)
    try:
        with tempfile.TemporaryDirectory() as folder:
            work, state = Path(folder, "work"), Path(folder, "state")
            work.mkdir()
            sandbox = Sandbox(work, state=state, scratch=work)
            with sandbox.confine(["/bin/sh", "-c", ":"], {"PATH": os.defpath}) as (argv, env):
                subprocess.run(argv, cwd=work, env=env, capture_output=True, check=True)
    except subprocess.CalledProcessError as error:
        cause = error.stderr.decode(errors="replace").strip()
        return Diagnosis("confinement", "unavailable", f"{name} failed: {cause}", fix)
    except (UsageError, OSError) as error:
        return Diagnosis("confinement", "unavailable", f"{name} failed: {error}", fix)
    return Diagnosis("confinement", "ok", f"{name} ran a command")


def _store() -> Diagnosis:
    try:
        store = SqliteStore(home())
        with store.transaction():
            store.runs(limit=1)
        tempfile.TemporaryFile(dir=store.home).close()
        if (said := store.execute("PRAGMA quick_check(1)")[0][0]) != "ok":
            raise UsageError(said)
    except Exception as error:
        fix = "Make that folder writable, move a damaged database away, or set LOOPCTL_HOME."
        return Diagnosis("store", "broken", f"{home()}: {error}", fix)
    size = f"{size_of(store.home) / 1e6:,.1f} MB in {store.home}"
    if not os.environ.get(DATABASE_URL):
        return Diagnosis("store", "ok", f"SQLite, {size}")
    if not all(map(importlib.util.find_spec, ("psycopg", "procrastinate"))):
        fix = f"Unset {DATABASE_URL}, or install the `fleet` extra: pip install '.[fleet]'"
        return Diagnosis("store", "broken", "PostgreSQL's drivers are not installed", fix)
    return Diagnosis("store", "ok", f"PostgreSQL at ${DATABASE_URL}, not contacted; {size}")


def _snapshots() -> Diagnosis:
    try:
        archive = Archive(home())
        damage = damaged_objects(archive)
    except (UsageError, OSError) as error:
        return Diagnosis("snapshots", "broken", str(error), "Mend git and the store first.")
    if damage:
        fix = f"Move {archive.path} away. New runs then work; earlier ones lose `diff` and `undo`."
        return Diagnosis("snapshots", "broken", damage, fix)
    return Diagnosis("snapshots", "ok", f"intact, {size_of(archive.path) / 1e6:,.1f} MB")


def _anthropic() -> Diagnosis:
    if MODELS["anthropic"].problem():
        fix = "Set ANTHROPIC_API_KEY, or choose an agent program with --backend."
        return Diagnosis("anthropic", "unavailable", "no credentials", fix)
    return Diagnosis("anthropic", "ok", "credentials found, not tried")


def _openai() -> Diagnosis:
    if problem := MODELS["openai"].problem():
        return Diagnosis("openai", "unavailable", "not set up", problem)
    return Diagnosis("openai", "ok", "installed and configured, not tried")


def _clouds() -> Iterator[Diagnosis]:
    """Diagnose Bedrock and Vertex without making clients, which may contact a metadata server."""
    for name, module, settings in (
        ("bedrock", "botocore", ("AWS_REGION", "AWS_DEFAULT_REGION", "AWS_PROFILE")),
        ("vertex", "google.auth", ("CLOUD_ML_REGION",)),
    ):
        package = module.partition(".")[0]
        if not (importlib.util.find_spec(package) and importlib.util.find_spec(module)):
            fix = f"Install loopctl with its `{name}` extra: pip install '.[{name}]'"
            yield Diagnosis(name, "unavailable", f"{module} is not installed", fix)
        elif not any(map(os.environ.get, settings)):
            yield Diagnosis(name, "unavailable", "no region is set", f"Set {settings[0]}.")
        else:
            yield Diagnosis(name, "ok", "installed, login not tried")


def _programs() -> Iterator[Diagnosis]:
    from loopctl.agents.programs import PROGRAMS  # `--help` loads every command's module

    for name, program in PROGRAMS.items():
        if path := shutil.which(name):
            yield Diagnosis(name, "ok", f"{path}, login not tried")
        else:
            fix = f"npm install -g {program.package}, then {program.login}."
            yield Diagnosis(name, "unavailable", "not on PATH", fix)
