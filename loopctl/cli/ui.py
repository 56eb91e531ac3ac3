"""The command that serves the web page."""

import sys
from pathlib import Path
from typing import Annotated

from typer import Option

from loopctl.cli.common import Directory, Json, print_json
from loopctl.cli.errors import report
from loopctl.store import open_store
from loopctl.views import terminal
from loopctl.workspace.paths import require_directory


def ui(
    port: Annotated[
        int, Option(metavar="N", min=0, max=65535, help="By default, any free one.")
    ] = 0,
    no_open: Annotated[bool, Option("--no-open", help="Do not open a browser.")] = False,
    directory: Directory = Path(),
    json: Json = False,
) -> None:
    """Watch and steer runs on a web page that only this machine can reach."""
    from loopctl.views.web.server import Server

    require_directory(directory)
    server = Server(open_store(), directory.resolve(), port, report)
    if json:
        print_json({"url": server.link, "port": server.port})
    else:
        terminal.say(server.link)
    terminal.say("Whoever has this link can start runs as you. Ctrl-C stops the page.", err=True)
    server.serve(open_browser=sys.stdout.isatty() and not (no_open or json))
