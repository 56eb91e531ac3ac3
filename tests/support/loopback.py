"""What the scripted model servers share: a socket on 127.0.0.1, a script and a request log."""

import json
import threading
import time
import traceback
from contextlib import suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl

from tests.support.replies import http_error, say

REVIEW = "Review a change that an agent made."


@dataclass
class Request:
    path: str
    headers: dict  # names in lower case
    body: dict
    size: int  # of the body, in bytes


class Connection(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        with suppress(ConnectionError):  # clients are cancelled and killed on purpose
            super().handle()

    def do_POST(self):
        raw = self.rfile.read(int(self.headers.get("content-length", 0)))
        headers = {name.lower(): value for name, value in self.headers.items()}
        is_form = "form-urlencoded" in headers.get("content-type", "")
        body = dict(parse_qsl(raw.decode())) if is_form else json.loads(raw)
        owner = self.server.owner
        owner.answer(self, owner.request_type(self.path, headers, body, len(raw)))

    def do_GET(self):
        self.send_json(404, {"error": {"type": "not_found_error", "message": self.path}})

    def send_json(self, status, document, headers=None):
        body = json.dumps(document).encode()
        self._start(
            status,
            {"content-type": "application/json", "content-length": len(body), **(headers or {})},
        )
        self.wfile.write(body)

    def send_stream(self, chunks, content_type="text/event-stream", cut=False):
        self._start(200, {"content-type": content_type, "transfer-encoding": "chunked"})
        for chunk in chunks:
            self.wfile.write(b"%x\r\n%s\r\n" % (len(chunk), chunk))
        if cut:
            self.close_connection = True
        else:
            self.wfile.write(b"0\r\n\r\n")

    def _start(self, status, headers):
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, str(value))
        self.end_headers()

    def log_message(self, *_):
        pass


class Listener(ThreadingHTTPServer):
    request_queue_size = 128


def server_sent(event):
    name = f"event: {event['type']}\n" if "type" in event else ""
    return f"{name}data: {json.dumps(event)}\n\n".encode()


class LoopbackServer:
    """Serves `script`: a list of replies in order, or a function from request to reply.

    A list may hold such functions too, and a plain string stands for `say(string)`.
    The reviewer is answered by the function `review` instead, which by default has no objection.
    """

    request_type = Request

    def __init__(self, script=()):
        self.script = script
        self.requests = []
        self.review = lambda request: '{"objections": []}'
        self.reviews = []  # the reviewer's requests, which are not among `requests`
        self.violations = []
        self.tokens = 0
        self.most_at_once = 0
        self._at_once = 0
        self._lock = threading.Condition()
        self._closed = threading.Event()

    @property
    def script(self):
        return self._script

    @script.setter
    def script(self, script):
        self._script = script if callable(script) else list(script)

    def __enter__(self):
        self._listener = Listener(("127.0.0.1", 0), Connection)
        self._listener.owner = self
        self.url = f"http://127.0.0.1:{self._listener.server_port}"
        threading.Thread(target=self._listener.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._closed.set()
        self._listener.shutdown()
        self._listener.server_close()

    def wait_for_requests(self, count, timeout=60):
        with self._lock:
            arrived = self._lock.wait_for(lambda: len(self.requests) >= count, timeout)
        assert arrived, f"{len(self.requests)} of {count} requests arrived"

    def answer(self, connection, request):
        is_review = REVIEW in json.dumps(request.body)
        with self._lock:
            (self.reviews if is_review else self.requests).append(request)
            self._at_once += 1
            self.most_at_once = max(self.most_at_once, self._at_once)
            self._lock.notify_all()
        reply = self.objection(request) or self._scripted(request, is_review)
        self._wait(reply)
        with self._lock:
            self._at_once -= 1
        if self._closed.is_set():
            connection.close_connection = True
        elif reply.status != 200:
            connection.send_json(reply.status, self.error_document(reply), reply.headers)
        else:
            self.send(connection, request, reply)

    def objection(self, request):
        """The error that the real service would give this request, if any."""

    def error_document(self, reply):
        return {"type": "error", "error": reply.error}

    def send(self, connection, request, reply):
        raise NotImplementedError

    def violation(self, message, status=400, type=None):
        self.violations.append(message)
        return http_error(status, type, message=message)

    def _scripted(self, request, is_review):
        with self._lock:
            script = self.review if is_review else self._script
            if not script:
                return self.violation("the script has no reply left")
            reply = script if callable(script) else script.pop(0)
        try:
            reply = reply(request) if callable(reply) else reply
        except Exception:
            return self.violation(f"the script raised:\n{traceback.format_exc()}")
        return say(reply) if isinstance(reply, str) else reply

    def _wait(self, reply):
        self._closed.wait(reply.delay)
        while reply.hold and not reply.hold.is_set() and not self._closed.is_set():
            time.sleep(0.005)
