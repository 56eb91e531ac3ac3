"""The real `loopctl ui`, a plain HTTP client for it, and Chromium."""

import html
import http.client
import re
import subprocess
from contextlib import closing, contextmanager
from typing import NamedTuple
from urllib.parse import urlencode, urlsplit

from tests.support.project import HANG_TIMEOUT_SECONDS, need

OFFLINE = [
    "--disable-gpu",
    "--disable-quic",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]


class Answer(NamedTuple):
    status: int
    headers: http.client.HTTPMessage
    html: str

    @property
    def text(self):
        return " ".join(html.unescape(re.sub(r"<[^>]*>", "", self.html)).split())

    def field(self, name):
        return html.unescape(re.search(rf'name="{name}" value="([^"]*)"', self.html)[1])


def fetch(port, path, method="GET", body=None, **headers):
    with closing(http.client.HTTPConnection("127.0.0.1", port, HANG_TIMEOUT_SECONDS)) as connection:
        connection.request(method, path, body, headers)
        response = connection.getresponse()
        return Answer(response.status, response.headers, response.read().decode())


class Ui:
    """The project ends the server."""

    def __init__(self, project, *arguments, **options):
        self.process = project.start("ui", *arguments, stdout=subprocess.PIPE, **options)
        with self.process.stdout as stdout:
            self.link = stdout.readline().decode().strip()
        assert self.link, project.finish(self.process).text
        parts = urlsplit(self.link)
        self.port, self.base, self.origin = parts.port, parts.path, f"http://{parts.netloc}"

    def request(self, method, path, body=None, **headers):
        return fetch(self.port, path, method, body, **headers)

    def get(self, path="", /, **query):
        return self.request("GET", f"{self.base}{path}?{urlencode(query)}")

    def post(self, path, /, **form):
        """Send a form as a browser does, and return the page that it leads to."""
        answer = self.request("POST", self.base + path, urlencode(form), Origin=self.origin)
        return self.request("GET", answer.headers["location"]) if answer.status == 303 else answer


@contextmanager
def chromium(project):
    from playwright.sync_api import sync_playwright

    path = need("chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=OFFLINE, env=project.env)
