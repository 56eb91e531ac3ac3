"""The command line. A command's module is imported only when that command is called."""

import gc
import importlib
import os
import sys
from typing import Annotated, Any

import typer
from typer.core import TyperGroup, TyperOption

from loopctl import __version__
from loopctl.text import require_text

# By help panel: each command, and the module in this package that defines it under that name.
PANELS = {
    "Run": {"run": "start", "demo": "demo", "fork": "start", "schedule": "schedule"},
    "Look": {
        "runs": "look",
        "rounds": "look",
        "show": "look",
        "logs": "look",
        "diff": "changes",
        "ui": "ui",
    },
    "Steer": {
        "resume": "steer",
        "pause": "steer",
        "cancel": "steer",
        "approvals": "steer",
        "approve": "steer",
        "decline": "steer",
        "undo": "changes",
    },
    "Write": {
        "list": "loops",
        "validate": "loops",
        "schema": "loops",
        "new": "new",
        "edit": "edit",
    },
    "Compare": {"stats": "evidence", "versions": "evidence", "compare": "evidence"},
    "Operate": {"doctor": "doctor", "prune": "prune", "submit": "fleet", "worker": "fleet"},
}
MODULES = {
    name: (panel, module) for panel, names in PANELS.items() for name, module in names.items()
}


class _Commands(dict[str, Any]):
    def get(self, name: str, default: Any = None) -> Any:
        if name in self and self[name] is None:
            panel, module = MODULES[name]
            defined = vars(importlib.import_module(f"{__name__}.{module}"))
            target = defined.get(f"{name}_") or defined[name]  # list_ and the like
            if not isinstance(target, typer.Typer):
                target, function = typer.Typer(add_completion=False), target
                target.command(name)(function)
            self[name] = typer.main.get_command(target)
            self[name].name, self[name].rich_help_panel = name, panel
        return super().get(name, default)


class _LazyGroup(TyperGroup):
    def __init__(self, **settings: Any) -> None:
        super().__init__(**settings)
        self.commands = _Commands(dict.fromkeys(MODULES))


def _value_label(option: TyperOption, ctx: Any) -> str:
    return "" if option.is_flag else option.metavar or option.display_type(ctx)


# Typer's help puts <bool> after each flag, as if it took a value, and has no setting for that.
TyperOption.display_type_rich = _value_label  # type: ignore[method-assign, assignment]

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


def main() -> None:
    """The one error boundary."""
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

        fail(error)
    finally:
        gc.freeze()  # the process is ending, and a last collection would only take time
