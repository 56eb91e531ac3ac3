"""Starts the real `loopctl` script in a fork of a process that has already made its imports.

Imports take most of a short run's time. Each fork is a process of its own, with its own
environment, streams and exit code. The processes that loopctl itself starts begin cold.
"""

import atexit
import enum
import gc
import importlib
import json
import os
import pkgutil
import runpy
import select
import signal
import socket
import subprocess
import sys
import threading
from contextlib import suppress
from functools import cache
from pathlib import Path

LIBRARIES = (
    "anthropic",
    "apscheduler.schedulers.background",
    "croniter",
    "genai_prices.data",
    "httpcore2",
    "jsonschema",
    "openai",
    "pathspec",
    "platformdirs",
    "procrastinate",
    "psutil",
    "rich.console",
    "rich.markdown",
    "tomllib",
    "truststore",
)
# These modules note something about their process as they are imported, so a fork runs them again.
RELOADED = ("loopctl.views.words",)
MAX_REQUEST_BYTES = 1 << 17
TEMPLATE_ENV = {"LANG": "C.UTF-8"}
_sending = threading.Lock()


class Preload(enum.Enum):
    """What has been imported when the script starts."""

    NOTHING = enum.auto()
    LIBRARIES = enum.auto()
    EVERYTHING = enum.auto()


def can_fork(argv, env):
    """Whether a fork would start as a new Python does. That reads these variables only once."""
    read_at_start = {
        name: value
        for name, value in env.items()
        if name.startswith(("PYTHON", "LANG", "LC_", "TZ"))
    }
    if _holds_only_a_patch(env.get("PYTHONPATH")):
        del read_at_start["PYTHONPATH"]
    is_small = len(repr([argv, env])) < MAX_REQUEST_BYTES // 8
    return sys.platform == "linux" and read_at_start == TEMPLATE_ENV and is_small


def _holds_only_a_patch(folder):
    """Any other module there might be meant to hide one that is already imported."""
    names = {path.name for path in Path(folder).glob("*")} if folder else set()
    return names - {"__pycache__"} == {"sitecustomize.py"}


class Fork:
    """The part of `subprocess.Popen` that the tests use."""

    def __init__(self, argv, preload, *, cwd, env, stdout, stderr):
        self.args, self.returncode = argv, None
        self._reports, theirs = os.pipe()
        if stdout == subprocess.PIPE:
            reading, output = os.pipe()
            self.stdout = os.fdopen(reading, "rb")
        else:
            output = os.dup(stdout.fileno())
        request = json.dumps([argv, cwd, env, preload.name], default=str).encode()
        with _sending:
            socket.send_fds(_template()[0], [request], [theirs, output, stderr.fileno()])
        os.close(theirs)
        os.close(output)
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


def import_ahead(libraries):
    """Import these libraries and all of loopctl, in a process that is about to be forked."""
    gc.disable()
    import loopctl

    modules = [each.name for each in pkgutil.walk_packages(loopctl.__path__, "loopctl.")]
    modules.remove("loopctl.__main__")
    for name in (*libraries, *modules):
        # A fork that needs a broken module, or an extra that is not installed, fails by itself.
        with suppress(Exception):
            __import__(name)
    if "anthropic" in libraries:
        _build_reply_schemas()
    gc.freeze()
    gc.enable()


def reload_for_this_process():
    for name in RELOADED:
        importlib.reload(sys.modules[name])


def _build_reply_schemas():
    """The SDK builds them as it reads its first reply, which is half the cost of a short run."""
    import anthropic
    import httpx2

    usage = {"input_tokens": 1, "output_tokens": 1}
    blocks = [{"type": "text", "text": ""}, {"type": "tool_use", "id": "", "name": "", "input": {}}]
    events = [
        {"type": "message_start", "message": {"content": [], "usage": usage}},
        *({"type": "content_block_start", "index": 0, "content_block": each} for each in blocks),
        {"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": ""}},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": usage},
        {"type": "message_stop"},
    ]
    reply = "".join(f"event: {each['type']}\ndata: {json.dumps(each)}\n\n" for each in events)
    offline = httpx2.Client(
        transport=httpx2.MockTransport(lambda _: httpx2.Response(200, text=reply))
    )
    client = anthropic.Anthropic(api_key="dummy", http_client=offline)
    with client.messages.stream(model="any", max_tokens=1, messages=[]) as stream:
        stream.until_done()


def _serve():
    """Returns only in a fork that is to run a script, with its request and its streams."""
    running = {}  # each fork's pipe for reports, by its pid
    endings, wake = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
    signal.signal(signal.SIGCHLD, lambda *_: None)
    signal.set_wakeup_fd(wake)
    with socket.socket(fileno=os.dup(0)) as requests:
        while True:
            if endings in select.select([endings, requests], [], [])[0]:
                os.read(endings, 4096)
                _report_endings(running)
                continue
            request, files, _, _ = socket.recv_fds(requests, MAX_REQUEST_BYTES, 3)
            if not request:
                os._exit(0)
            reports, *outputs = files
            if (pid := os.fork()) == 0:
                signal.set_wakeup_fd(-1)
                signal.signal(signal.SIGCHLD, signal.SIG_DFL)
                _close(endings, wake, reports, *running.values())
                return json.loads(request), outputs
            running[pid] = reports
            _report(reports, pid)
            _close(*outputs)


def _report_endings(running):
    for pid in list(running):
        has_ended, status = os.waitpid(pid, os.WNOHANG)
        if has_ended:
            _report(running[pid], os.waitstatus_to_exitcode(status))
            os.close(running.pop(pid))


def _report(pipe, number):
    with suppress(BrokenPipeError):
        os.write(pipe, b"%12d" % number)


def _close(*files):
    for file in files:
        os.close(file)


def _set_streams(*files):
    """Python's stream objects remember what kind of file they had, so they are made anew."""
    for number, (name, file) in enumerate(zip(("stdin", "stdout", "stderr"), files, strict=True)):
        os.dup2(file, number)
        os.close(file)
        old = getattr(sys, name)
        new = os.fdopen(number, old.mode, encoding=old.encoding, newline="\n", closefd=False)
        new.reconfigure(errors=old.errors, line_buffering=name == "stderr")
        setattr(sys, name, new)
        setattr(sys, f"__{name}__", new)


def _become(request, outputs):
    sys.argv, cwd, env, preload = request
    sys.orig_argv = [sys.executable, *sys.argv]
    _set_streams(os.open(os.devnull, os.O_RDONLY), *outputs)
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(env)
    # A patch must be in place before loopctl's other modules take names from the patched one.
    if Preload[preload] is Preload.LIBRARIES or "PYTHONPATH" in env:
        for name in [name for name in sys.modules if name.partition(".")[0] == "loopctl"]:
            del sys.modules[name]
    else:
        reload_for_this_process()
    if "PYTHONPATH" in env:
        sys.path.insert(0, env["PYTHONPATH"])
        runpy.run_module("sitecustomize")
    runpy.run_path(sys.argv[0], run_name="__main__")


def _exit_at_once(codes):
    """Ending as Python does would free every library's objects, and copy their pages to do it."""
    if codes and isinstance(codes[0], int):
        with suppress(OSError, ValueError):  # Python's own ending reports a stream that fails
            sys.stdout.flush()
            sys.stderr.flush()
            os._exit(codes[0])


if __name__ == "__main__":
    exit_codes = []
    atexit.register(_exit_at_once, exit_codes)  # runs last, after threads and other handlers
    import_ahead(LIBRARIES)
    try:
        _become(*_serve())
    except SystemExit as stop:
        exit_codes.append(stop.code or 0)
        raise
