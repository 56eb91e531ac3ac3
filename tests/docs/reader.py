"""Does what a page says, in a small project. The model is scripted."""

import os
import re
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

import yaml

from loopctl.spec.reader import parse_spec
from tests.docs.pages import ROOT
from tests.support import programs, stand_in
from tests.support.model_server import call, calls, say, web_search
from tests.support.project import HANG_TIMEOUT_SECONDS, need, wait_for

FIXED = "def add(a, b): return a + b\n"
FILES = {
    ".gitignore": "__pycache__\n",
    "calc.py": "def add(a, b): return a - b\n",
    "tests/__init__.py": "",
    "tests/test_calc.py": """
        import unittest
        from calc import add

        class Add(unittest.TestCase):
            def test_add(self):
                self.assertEqual(add(2, 3), 5)
    """,
}
RUN_ID = re.compile(r"\b[0-9a-f]{12}\b")
# Commands that run until they are stopped, and what each prints once it is up.
SERVERS = {
    r"loopctl ui\b": "http://127.0.0.1:",
    r"loopctl schedule serve\b": "Keeping time",
    r"loopctl worker\b(?! --list)": "Serving",
}


def scripted(request):
    if "web_search" in request.tools:
        return calls(web_search("Acme", ["https://news.example/acme"]), say("No changes"))
    if request.turn or re.search(r"(?m)^(Review|Merge) ", request.prompt):
        return say("Done.")
    if "review-each.py" in request.prompt:
        return call("shell", command="echo '# A scripted edit.' >> review-each.py")
    return call("write", path="calc.py", content=FIXED)


def assert_on_screen(shown, printed):
    """Each line was printed, in this order. A line that ends with `…` is the start of one."""
    lines = iter(RUN_ID.sub("RUN", printed).splitlines())
    for line in filter(None, RUN_ID.sub("RUN", shown).splitlines()):
        pattern = re.escape(line).replace("…", ".*")
        assert any(re.fullmatch(pattern, each) for each in lines), f"{line}\nis not in\n{printed}"


def parse_fragment(text):
    """Read part of a spec, with a goal and a check added if it needs them."""
    keys = yaml.safe_load(text)
    missing = [key for key in ("goal", "verify") if key not in keys and "graph" not in keys]
    whole = text + "".join(f"\n{key}: x" for key in missing)
    return parse_spec(whole.encode(), Path("example.yaml"))


class Reader:
    def __init__(self, project, model, files):
        self.project, self._servers = project, []
        self.screen = ""  # what the latest command printed
        project.write(files)
        project.commit()
        project.git("config", "user.name", "Reader")
        project.git("config", "user.email", "reader@example.invalid")
        # The scripted server refuses to be a proxy, so no example reaches another host.
        project.env |= {"HTTPS_PROXY": model.url, "HTTP_PROXY": model.url, "NO_PROXY": "127.0.0.1"}
        project.env["GIT_ALLOW_PROTOCOL"] = "file"
        project.env["PATH"] = f"{project.root / 'bin'}:{project.env['PATH']}"
        for name in programs.NAMES:
            recording = ROOT / "tests/data/programs" / name / "repair.jsonl"
            replay = [stand_in.__file__, str(recording), str(project.root / f"{name}.starts")]
            command = shlex.join([sys.executable, "-IS", *replay])
            project.write({f"../bin/{name}": f'#!/bin/sh\nexec {command} "$@"\n'})

    def save(self, block):
        self.project.write({block.path: block.text})
        if block.path.startswith("loops/"):
            self.project.loopctl("validate", block.path)

    def type(self, command):
        """Run one command. It must exit 0, unless its comment says `exits N`."""
        if "| jq " in command:
            need("jq")
        if command.startswith("export "):
            variables = self._finish(self._start(f"{command}\nenv -0"), 0).split("\0")[:-1]
            self.project.env = dict(variable.split("=", 1) for variable in variables)
        elif sign := next((v for k, v in SERVERS.items() if re.match(k, command)), None):
            server = self._start(f"exec {command}")
            self._servers.append(server)
            wait_for(lambda: sign in _printed(server) or server.poll() is not None, command)
            assert server.poll() is None, _printed(server)
        else:
            expected = re.search(r" # .*\bexits (\d+)", command)
            self.screen = self._run(command, int(expected[1]) if expected else 0)

    def _run(self, command, code):
        """Start loopctl without a shell where its arguments need none, since that is quicker."""
        plain = re.fullmatch(r"loopctl ([^$|>]+)([|>].*)?", command)
        if not plain:
            return self._finish(self._start(command), code)
        done = self.project.loopctl(*shlex.split(plain[1], comments=True), code=code)
        if not plain[2]:
            return done.text
        return self._finish(self._start(f"printf %s {shlex.quote(done.stdout)} {plain[2]}"), 0)

    def stop_servers(self):
        for server in self._servers:
            server.terminate()
        for server in self._servers:
            server.wait(HANG_TIMEOUT_SECONDS)
            assert "Traceback" not in _printed(server)

    def _start(self, command):
        output = tempfile.TemporaryFile(dir=self.project.root)  # noqa: SIM115
        process = subprocess.Popen(
            ["bash", "-o", "pipefail", "-c", command],
            cwd=self.project.dir,
            env=self.project.env,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
        )
        process.output = output
        return process

    def _finish(self, process, code):
        with process.output:
            assert process.wait(HANG_TIMEOUT_SECONDS) == code, (
                f"{process.args[-1]}\n{_printed(process)}"
            )
            return _printed(process)


def _printed(process):
    return os.pread(process.output.fileno(), 1 << 24, 0).decode()
