"""Real commands under the real kernel, in a HOME of dummy files."""

import os
import subprocess
import sys
from contextlib import contextmanager

from loopctl.process.sandbox import Sandbox

LOGINS = [".ssh/id", ".aws/credentials", ".netrc", ".config/gh/hosts.yml", ".config/anthropic/a"]


class Machine:
    """A HOME, a state folder and a work directory, side by side in a temporary folder."""

    def __init__(self, root):
        self.root = root
        self.home, self.state, self.work = root / "home", root / "state", root / "work"
        self.scratch = root / "scratch"
        self.program = None  # what the commands need, if they stand for an agent program
        self.work.mkdir()
        self.scratch.mkdir()
        for name in [*LOGINS, ".bashrc", ".cargo/bin/tool"]:
            put(self.home / name)
        put(self.state / "journal")
        put(self.home / ".gitconfig", "[user]\nname = Test\nemail = test@example.invalid\n")

    def confine(self, **options):
        self.box = Sandbox(self.work, state=self.state, scratch=self.scratch, **options)

    def outside(self, script):
        return subprocess.check_output(["sh", "-ec", script], cwd=self.work, text=True)

    def run(self, script, *argv, **options):
        command = [*(argv or ["sh", "-c"]), script]
        with self.box.confine(command, dict(os.environ), self.program) as (argv, env):
            options = options or {"capture_output": True}
            return subprocess.run(argv, env=env, cwd=self.work, text=True, **options)

    @contextmanager
    def running(self):
        """One long command. Gives a function that has it run a script, for its output or None."""
        with self.box.confine(["sh"], dict(os.environ), self.program) as (argv, env):
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
            with subprocess.Popen(argv, env=env, cwd=self.work, text=True, **pipes) as shell:

                def run(script):
                    print(f'({script}); printf "\\nend $?\\n"', file=shell.stdin, flush=True)
                    output = ""
                    while not (line := shell.stdout.readline() or "end").startswith("end"):
                        output += line
                    return output.strip() if line == "end 0\n" else None

                assert run("echo started") == "started"
                yield run

    def succeeds(self, script, *argv):
        done = self.run(script, *argv)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    def python(self, script):
        return self.succeeds(script, sys.executable, "-c")

    def reads(self, path):
        found = "dummy" in self.run(f"cat '{path}'").stdout
        assert found == self.box.may_read(path)
        return found

    def writes(self, path):
        self.run(f"mkdir -p '{path.parent}'; echo planted >> '{path}'")
        written = path.is_file() and "planted" in path.read_text()
        assert written == self.box.may_write(path)
        return written


def put(path, text="dummy"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path
