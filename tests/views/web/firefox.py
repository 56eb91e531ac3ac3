"""The system's Firefox, which Playwright cannot drive, through its own protocol, Marionette."""

import json
import socket
import subprocess
from contextlib import contextmanager

from tests.support.project import HANG_TIMEOUT_SECONDS, need, wait_for

ENTER, ESCAPE = "\ue007", "\ue00c"
ELEMENT = "element-6066-11e4-a52e-4f735466cecf"  # WebDriver's name for an element's id
OFFLINE = {
    "network.dns.disabled": True,
    "network.proxy.type": 1,  # set by hand. Loopback never goes through it
    "network.proxy.http": "127.0.0.1",
    "network.proxy.ssl": "127.0.0.1",
    "network.proxy.allow_bypass": False,
    "network.proxy.failover_direct": False,
    "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False,
    "app.normandy.enabled": False,
    "app.update.disabledForTesting": True,
    "extensions.update.enabled": False,
    "datareporting.healthreport.uploadEnabled": False,
    "datareporting.policy.dataSubmissionEnabled": False,
    "toolkit.telemetry.enabled": False,
    "dom.push.connection.enabled": False,
}


class Firefox:
    def __init__(self, stream):
        self._stream = stream
        self._receive()  # the greeting
        self.call("NewSession", timeouts={"implicit": HANG_TIMEOUT_SECONDS * 1000})

    def call(self, command, **parameters):
        body = json.dumps([0, 0, f"WebDriver:{command}", parameters]).encode()
        self._stream.write(b"%d:%b" % (len(body), body))
        self._stream.flush()
        _, _, error, result = self._receive()
        assert not error, error
        return result and result.get("value")

    def _receive(self):
        length = b""
        while (digit := self._stream.read(1)).isdigit():
            length += digit
        return json.loads(self._stream.read(int(length)))

    def open(self, url):
        self.call("Navigate", url=url)

    def value(self, expression):
        return self.call("ExecuteScript", script=f"return {expression}", args=[])

    def find(self, selector):
        """It waits for the element."""
        return self.call("FindElement", using="css selector", value=selector)[ELEMENT]

    def text(self, selector):
        return self.call("GetElementText", id=self.find(selector))

    def click(self, selector):
        self.call("ElementClick", id=self.find(selector))

    def type(self, selector, text):
        self.call("ElementSendKeys", id=self.find(selector), text=text)


@contextmanager
def firefox(project):
    profile = project.home / "firefox"
    profile.mkdir()
    command = [need("firefox-esr"), "--headless", "--marionette", "--profile", profile]
    with socket.socket() as proxy:
        proxy.bind(("127.0.0.1", 0))  # it never listens, so no request gets past it
        ports = {f"network.proxy.{kind}_port": proxy.getsockname()[1] for kind in ("http", "ssl")}
        settings = OFFLINE | ports | {"marionette.port": 0}
        lines = (f"user_pref({json.dumps(pair)[1:-1]});\n" for pair in settings.items())
        (profile / "user.js").write_text("".join(lines))
        env = project.env | {"MOZ_CRASHREPORTER_DISABLE": "1"}
        with subprocess.Popen(command, env=env, stdout=subprocess.DEVNULL) as process:
            try:
                file = profile / "MarionetteActivePort"
                port = wait_for(lambda: file.exists() and file.read_text(), "Firefox")
                address = ("127.0.0.1", int(port))
                with socket.create_connection(address) as link, link.makefile("rwb") as stream:
                    yield Firefox(stream)
            finally:
                process.kill()
