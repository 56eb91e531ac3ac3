"""A work directory and the real `loopctl` command, with a scrubbed environment."""

import glob
import json
import os
import shutil
import subprocess
import sys
import tempfile
import textwrap
import time
from contextlib import suppress
from pathlib import Path

import psutil
import pytest
import yaml

from tests.support.preloaded import Fork, Preload, can_fork

BIN = Path(sys.executable).parent
HANG_TIMEOUT_SECONDS = 120  # only a hang takes this long
PYTEST = "python -m pytest -q -p no:cacheprovider"


def wait_for(condition, what="the condition"):
    """Poll until `condition()` is true, and return its value."""
    deadline = time.monotonic() + HANG_TIMEOUT_SECONDS
    while not (value := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.02)
    return value


def is_alive(pid):
    try:
        return psutil.Process(int(pid)).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def need(program):
    """The path of a program. Without it the test is skipped, except where CI has installed all."""
    found = shutil.which(program)
    if not found:
        (pytest.fail if os.environ.get("LOOPCTL_TEST_ALL") else pytest.skip)(f"needs {program}")
    return found


def system_path(*programs):
    """A PATH with this Python, the system's folders and those of the named programs."""
    folders = [BIN, *(Path(need(program)).parent for program in programs), "/usr/bin", "/bin"]
    return os.pathsep.join(dict.fromkeys(map(str, folders)))


def _keep_bytecode_fresh(module, is_new):
    """Python misses an edit of the same size in the same second, and tests are that quick."""
    if is_new:
        os.utime(module, (time.time() - 2,) * 2)
    else:
        for cached in module.parent.glob(f"__pycache__/{glob.escape(module.stem)}.*.pyc"):
            cached.unlink(missing_ok=True)


class Done(subprocess.CompletedProcess):
    @property
    def json(self):
        return json.loads(self.stdout)

    @property
    def text(self):
        return self.stdout + self.stderr


class Project:
    def __init__(self, root):
        self.root = root  # for files that are not part of the work directory
        self.dir, self.home, self.state = root / "work", root / "home", root / "state"
        self.dir.mkdir(parents=True)
        self.home.mkdir()
        self.tmp = Path(tempfile.mkdtemp(prefix="lc"))  # short, for the sake of socket paths
        self.env = {
            "PATH": system_path("git"),
            "HOME": str(self.home),
            "LOOPCTL_HOME": str(self.state),
            "TMPDIR": str(self.tmp),
            "LANG": "C.UTF-8",
            "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
            "AWS_EC2_METADATA_DISABLED": "true",
        }
        self.preload = Preload.EVERYTHING
        self._started = []

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for process in self._started:
            if process.poll() is None:
                with suppress(psutil.Error):
                    for child in psutil.Process(process.pid).children(recursive=True):
                        with suppress(psutil.Error):
                            child.kill()
                process.kill()
            process.wait()
        shutil.rmtree(self.tmp, ignore_errors=True)

    def write(self, files):
        """Write {path: text or bytes}. Text is dedented, and a script is made executable."""
        for name, content in files.items():
            path = self.dir / name
            path.parent.mkdir(parents=True, exist_ok=True)
            if isinstance(content, str):
                content = textwrap.dedent(content).lstrip("\n").encode()
            is_new = not path.exists()
            path.write_bytes(content)
            if path.suffix == ".py":
                _keep_bytecode_fresh(path, is_new)
            if content.startswith(b"#!"):
                path.chmod(0o755)

    def read(self, name):
        return (self.dir / name).read_text()

    def spec(self, file="job.yaml", agent=None, **keys):
        """Write a spec beside the work directory. `agent` is a scripted agent's shell command."""
        keys = ({} if "graph" in keys else {"goal": "Make the check pass."}) | keys
        if agent is not None:
            keys["agents"] = [{"command": textwrap.dedent(agent)}]
        (self.root / file).write_text(yaml.safe_dump(keys, width=10**6))
        return self.root / file

    def start(self, *args, env=None, cwd=None, **options):
        """Start loopctl in the background. `finish` collects it."""
        files = [tempfile.TemporaryFile(dir=self.root) for _ in range(2)]  # noqa: SIM115
        argv, cwd, env = [BIN / "loopctl", *map(str, args)], cwd or self.dir, self.env | (env or {})
        is_plain = options in ({}, {"stdout": subprocess.PIPE})
        options = {"cwd": cwd, "env": env, "stdout": files[0], "stderr": files[1]} | options
        if self.preload is not Preload.NOTHING and is_plain and can_fork(argv, env):
            process = Fork(argv, self.preload, **options)
        else:
            process = subprocess.Popen(argv, **{"stdin": subprocess.DEVNULL} | options)
        process.files = files
        self._started.append(process)
        return process

    def peek(self, process):
        """What a process in the background has printed so far."""
        return os.pread(process.files[0].fileno(), 1 << 24, 0)

    def finish(self, process, code=None):
        """Wait for loopctl, and check its exit code if one is given."""
        process.wait(HANG_TIMEOUT_SECONDS)
        texts = []
        for file in process.files:
            with file:
                file.seek(0)
                texts.append(file.read().decode(errors="replace"))
        done = Done(process.args, process.returncode, *texts)
        assert "loopctl stopped on" not in done.stderr, (self.state / "errors.log").read_text()
        assert code is None or done.returncode == code, done.text
        return done

    def loopctl(self, *args, code=0, **options):
        return self.finish(self.start(*args, **options), code)

    def json(self, *args, code=0, **options):
        return self.loopctl(*args, "--json", code=code, **options).json

    def run(self, code=0, **keys):
        """Write a spec, run it, and return the run's document."""
        return self.json("run", self.spec(**keys), code=code)

    def git(self, *args):
        identity = ["-c", "user.name=Test", "-c", "user.email=test@example.invalid"]
        return subprocess.run(
            ["git", *identity, *args],
            cwd=self.dir,
            env=self.env,
            check=True,
            capture_output=True,
            text=True,
        ).stdout

    def commit(self):
        """Make the work directory a repository, if it is none, and commit everything."""
        self.git("init", "-q", "-b", "main")
        self.git("add", "-A")
        self.git("commit", "-qm", "Work", "--allow-empty")
