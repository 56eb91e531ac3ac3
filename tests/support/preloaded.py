"""Starts the real `loopctl` script in a fork of a process that has imported its libraries.

Those imports take most of a short run's time. Nothing of loopctl is loaded before the fork, and
each fork is a process of its own, with its own environment, streams and exit code.
"""

import gc
import json
import os
import runpy
import select
import signal
import socket
import subprocess
import sys
import threading
from contextlib import suppress
from functools import cache

LIBRARIES = (
    "anthropic",
    "openai",
    "mcp",
    "typer",
    "yaml",
    "msgspec",
    "psutil",
    "psycopg",
    "procrastinate",
    "genai_prices.data",
)
MAX_REQUEST_BYTES = 1 << 17
TEMPLATE_ENV = {"LANG": "C.UTF-8"}
_sending = threading.Lock()


def can_fork(argv, env):
    """Whether a fork would start as a new Python does. That reads these variables only once."""
    read_at_start = {
        name: value
        for name, value in env.items()
        if name.startswith(("PYTHON", "LANG", "LC_", "TZ"))
    }
    is_small = len(repr([argv, env])) < MAX_REQUEST_BYTES // 8
    return sys.platform == "linux" and read_at_start == TEMPLATE_ENV and is_small


class Fork:
    """The part of `subprocess.Popen` that the tests use."""

    def __init__(self, argv, cwd, env, stdout, stderr):
        self.args, self.returncode = argv, None
        self._reports, theirs = os.pipe()
        request = json.dumps([list(map(str, argv)), str(cwd), env], default=str).encode()
        with _sending:
            socket.send_fds(_template()[0], [request], [theirs, stdout.fileno(), stderr.fileno()])
        os.close(theirs)
        self.pid = self._next_report()

    def _next_report(self):
        return int(os.read(self._reports, 12))

    def _collect(self, timeout):
        if self.returncode is None and select.select([self._reports], [], [], timeout)[0]:
            self.returncode = self._next_report()
            os.close(self._reports)
        return self.returncode

    def poll(self):
        return self._collect(0)

    def wait(self, timeout=None):
        if self._collect(timeout) is None:
            raise subprocess.TimeoutExpired(self.args, timeout)
        return self.returncode

    def send_signal(self, number):
        if self.poll() is None:
            with suppress(ProcessLookupError):
                os.kill(self.pid, number)

    def terminate(self):
        self.send_signal(signal.SIGTERM)

    def kill(self):
        self.send_signal(signal.SIGKILL)


@cache
def _template():
    """The socket to the process that is forked, and that process. It ends with the socket."""
    ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
    with theirs:
        argv = [sys.executable, "-P", __file__]
        return ours, subprocess.Popen(argv, stdin=theirs, env=TEMPLATE_ENV, cwd="/")


def _serve():
    """Returns only in a fork that is to run a script, with its request and its streams."""
    gc.disable()
    for library in LIBRARIES:
        with suppress(ImportError):  # those of an extra that is not installed
            __import__(library)
    gc.freeze()
    gc.enable()
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # so that no waiter stays a zombie
    with socket.socket(fileno=os.dup(0)) as requests:
        while True:
            request, files, _, _ = socket.recv_fds(requests, MAX_REQUEST_BYTES, 3)
            if not request:
                sys.exit()
            if os.fork() == 0:
                _fork_and_report(files[0])
                return json.loads(request), files[1:]
            for file in files:
                os.close(file)


def _fork_and_report(reports):
    """Only a parent learns an exit code, so this process stays to pass it on."""
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    if pid := os.fork():
        os.write(reports, b"%12d" % pid)
        os.write(reports, b"%12d" % os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))
        os._exit(0)
    os.close(reports)


def _become(request, outputs):
    sys.argv, cwd, env = request
    for stream, file in enumerate([os.open(os.devnull, os.O_RDONLY), *outputs]):
        os.dup2(file, stream)
        os.close(file)
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(env)
    runpy.run_path(sys.argv[0], run_name="__main__")


if __name__ == "__main__":
    _become(*_serve())
