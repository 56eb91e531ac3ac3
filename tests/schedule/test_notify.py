"""`notify`, with real commands and a loopback server behind Apprise."""

import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from loopctl.run import notify
from loopctl.spec.model import Notify
from tests.support.project import is_alive, wait_for


@pytest.fixture
def inbox():
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            server.received.append((self.path, json.loads(body)))
            self.send_response(500 if "refuse" in self.path else 200)
            self.end_headers()

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.received, server.url = [], f"json://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


def test_verified_is_sent_only_when_asked_for_and_a_failure_to_send_changes_no_verdict(project):
    assert project.run(agent="true", verify="true", notify="exit 1")["notifications"] == []
    asked = {"command": "echo no route >&2; exit 3", "on": ["verified"]}
    run = project.run(agent="true", verify="true", notify=asked)
    failed = [{"outcome": "verified", "error": "the command exited with 3: no route"}]
    assert (run["status"], run["notifications"]) == ("verified", failed)
    assert project.json("show")["notifications"] == failed


def test_urls_take_variables_and_errors_hold_no_token(project, inbox):
    urls = [
        f"{inbox.url}/$TOPIC",
        f"{inbox.url}/refuse/t0ps3cret",
        "nope://t0ps3cret",
        "x://$UNSET",
    ]
    project.env["TOPIC"] = "hidden-topic"
    run = project.run(1, agent="true", verify="false", max_rounds=1, notify=urls)
    path, body = inbox.received[0]
    assert (path, body["title"]) == ("/hidden-topic", "job: failed (max_rounds)")
    assert run["run"] in body["message"]
    [sent] = run["notifications"]
    assert [part[:5] for part in sent["error"].split("; ")] == ["URL 2", "URL 3", "URL 4"]
    assert "t0ps3cret" not in sent["error"] and "$UNSET" in sent["error"]


def test_a_wait_is_told_once_and_its_text_stays_text(project):
    source = """
        from loopctl import graph

        @graph(id="flow")
        def flow(g):
            g.approve("first", plan="$(touch hacked); `touch hacked`")
            g.approve("second", plan="More")
    """
    project.write({"flow.py": source})
    command = 'echo "$LOOPCTL_STATUS $LOOPCTL_REASON $LOOPCTL_MESSAGE" >> ../told'
    run = project.run(4, graph=str(project.dir / "flow.py"), notify=command)["run"]
    project.loopctl("resume", run, code=4)
    told = project.root / "told"
    assert told.read_text().count("waiting approval") == 1
    assert "$(touch hacked)" in told.read_text() and not (project.dir / "hacked").exists()
    project.loopctl("approve", run, code=4)
    assert told.read_text().count("waiting approval") == 2


def test_a_command_that_hangs_is_ended_with_its_children(bench, project, monkeypatch):
    def wait_until_started(process, timeout=None):
        if timeout:
            wait_for(lambda: (project.dir / "pid").exists())
        return real_wait(process, timeout and 0.01)

    real_wait = notify.subprocess.Popen.wait
    monkeypatch.setattr(notify.subprocess.Popen, "wait", wait_until_started)
    recipients = Notify(command="sleep 600 & echo $! > new; mv new pid; wait")
    error = notify.send(
        recipients, notify.Notification("failed", "job", ""), str(project.dir), None, {}
    )
    assert error == "the command took over 30s"
    wait_for(lambda: not is_alive(project.read("pid")))
