"""Who may reach the page, and what a GET may do."""

import json
import os
import signal
import subprocess
from urllib.parse import urlsplit

import psutil
import pytest

from loopctl.store import SqliteStore
from loopctl.text import plain
from loopctl.views.web.app import ACTIONS
from tests.support.project import wait_for
from tests.views.web.support import fetch


def test_it_listens_on_loopback_only(stored):
    sockets = psutil.Process(stored.ui.process.pid).net_connections()
    listening = {tuple(each.laddr) for each in sockets if each.status == psutil.CONN_LISTEN}
    assert listening == {("127.0.0.1", stored.ui.port)}


def test_every_request_needs_the_token(stored, paths):
    ui = stored.ui
    for path in [*paths, "static/live.js"]:
        for prefix in ("/", "/wrong/", ui.base[:-2] + "/", "/%C3%A9/"):
            answer = ui.request("GET", prefix + path)
            assert answer.status == 403
            assert ui.base.strip("/") not in f"{answer.html}{answer.headers}"


@pytest.mark.parametrize("host", ["example.invalid:{}", "127.0.0.1", "127.0.0.1.invalid:{}"])
def test_another_host_is_refused(stored, host):
    assert stored.ui.request("GET", stored.ui.base, Host=host.format(stored.ui.port)).status == 403


@pytest.mark.parametrize("origin", [None, "null", "http://127.0.0.1:1", "http://example.invalid"])
def test_a_form_from_elsewhere_is_refused(stored, origin):
    path = f"{stored.ui.base}runs/{stored.graph}/cancel"
    answer = stored.ui.request("POST", path, **({"Origin": origin} if origin else {}))
    assert answer.status == 403


def test_a_get_changes_nothing_and_sets_no_cookie(stored, paths):
    store, imported = SqliteStore(stored.project.state), stored.project.dir / "loops/imported"
    imported.unlink()
    before = [(row, store.length(row.id)) for row in store.runs()]
    for path in paths:
        answer = stored.ui.request("GET", stored.ui.base + path)
        assert answer.status == 200, path
        assert "default-src 'none'" in answer.headers["content-security-policy"]
        assert "unsafe" not in answer.headers["content-security-policy"]
        assert "set-cookie" not in answer.headers
    for path in ACTIONS:
        if "{run}" in path:
            assert stored.ui.get(path[1:].format(run=stored.graph)).status == 405
    assert [(row, store.length(row.id)) for row in store.runs()] == before
    assert not imported.exists()


@pytest.mark.parametrize(
    ("path", "status", "said"),
    [
        ("?status=nope", 400, "The status is one of"),
        ("?before=nan", 400, "before must be a number"),
        ("?loop=%00", 400, "NUL"),
        ("runs/nope", 404, "There is no run nope"),
        ("runs/RUN?page=-1", 400, "page must be a number"),
        ("runs/RUN/step?key=nope", 404, "has no step nope"),
        ("runs/RUN/changes?round=9", 400, "has no round 9"),
        ("loops/nope", 404, "no loop named nope"),
        ("static/../server.py", 404, ""),
    ],
)
def test_bad_input_is_named(stored, path, status, said):
    answer = stored.ui.request("GET", stored.ui.base + path.replace("RUN", stored.loop))
    assert (answer.status, said in answer.text) == (status, True)


def test_on_a_terminal_the_browser_gets_a_link_that_works_once(project):
    project.write({"browser": '#!/bin/sh\necho "$1" > link && mv link opened'})
    screen, terminal = os.openpty()
    project.start("ui", stdout=terminal, env={"BROWSER": str(project.dir / "browser")})
    wait_for((project.dir / "opened").exists)
    opened = urlsplit(project.read("opened").strip())
    printed = urlsplit(plain(os.read(screen, 1000).decode()).strip())
    os.close(screen)
    os.close(terminal)
    assert printed.path.strip("/") not in opened.path
    first, second = (fetch(opened.port, opened.path) for _ in range(2))
    assert (first.status, first.headers["location"], second.status) == (303, printed.path, 403)


def test_json_a_taken_port_and_ctrl_c(project):
    server = project.start("ui", "--json", stdout=subprocess.PIPE)
    with server.stdout as stdout:
        document = json.loads(b"".join(iter(stdout.readline, b"}\n")) + b"}")
    port = document["port"]
    assert document["url"].startswith(f"http://127.0.0.1:{port}/")
    assert f"Cannot listen on port {port}" in project.loopctl("ui", "--port", port, code=2).stderr
    assert fetch(port, "/").status == 403
    server.send_signal(signal.SIGINT)
    assert "Traceback" not in project.finish(server, 0).stderr
