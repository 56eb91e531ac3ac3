"""The command line. A command's module is imported only when that command is called."""

import gc
import importlib
import os
import sys
from collections.abc import Callable
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from loopctl import __version__
from loopctl.text import require_text

# The commands under each heading of the help. Each is defined in the module of its name.
PANELS = {
    "Run": ["run", "demo", "fork", "schedule"],
    "Look": ["status", "runs", "rounds", "show", "logs", "diff", "ui"],
    "Steer": ["tell", "resume", "pause", "cancel", "approvals", "approve", "decline", "undo"],
    "Deliver": ["apply", "propose"],
    "Write": ["list", "validate", "schema", "new", "edit"],
    "Compare": ["stats", "versions", "compare"],
    "Operate": ["doctor", "prune", "submit", "worker"],
}
COMMANDS = {name: panel for panel, names in PANELS.items() for name in names}


def _load(name: str) -> Any:
    gc.disable()  # importing makes no garbage, so looking for some would only take time
    module = importlib.import_module(f"{__name__}.{name}")
    gc.freeze()
    gc.enable()
    target = getattr(module, "list_" if name == "list" else name)
    if not isinstance(target, typer.Typer):
        target, function = typer.Typer(add_completion=False), target
        target.command(name)(function)
    command: Any = typer.main.get_command(target)
    command.name, command.rich_help_panel = name, COMMANDS[name]
    return command


class _LazyCommands(dict[str, Any]):
    def get(self, name: str, default: Any = None) -> Any:
        if name in self and self[name] is None:
            self[name] = _load(name)
        return super().get(name, default)


class _LazyGroup(TyperGroup):
    def __init__(self, **settings: Any) -> None:
        super().__init__(**settings)
        self.commands = _LazyCommands(dict.fromkeys(COMMANDS))


app = typer.Typer(cls=_LazyGroup, no_args_is_help=True, pretty_exceptions_enable=False)


def _print_version(asked: bool) -> None:
    if asked:
        print(f"loopctl {__version__}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """Make AI agents finish a job, and prove that they did."""


def main(on_error: Callable[[Exception], None] = lambda _: None) -> None:
    """Run a command, and turn any error that it raises into a message and an exit code."""
    gc.set_threshold(50_000)  # imports, above all the SDK, make many objects and free none
    # A spec's commands and inputs are UTF-8, whatever the locale.
    if sys.getfilesystemencoding() != "utf-8" and "utf8" not in sys._xoptions:
        os.execv(sys.executable, [sys.executable, "-X", "utf8", *sys.orig_argv[1:]])
    for name in ("stdin", "stdout", "stderr"):
        if getattr(sys, name) is None:  # closed by whoever started us
            setattr(sys, name, os.fdopen(os.open(os.devnull, os.O_RDWR), "r+"))
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(errors="replace")  # type: ignore[union-attr]
    try:
        for argument in sys.argv[1:]:
            require_text(argument, "The argument")
        app(prog_name="loopctl")
    except Exception as error:
        from loopctl.cli.errors import fail

        on_error(error)
        fail(error)
    finally:
        gc.freeze()  # the process is ending, and a last collection would only take time
