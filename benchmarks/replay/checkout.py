"""A scratch copy of a repository, in which the check is run with and without loopctl."""

import os
import re
import shlex
import shutil
import signal
import subprocess
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

CHECK_TIMEOUT_SECONDS = 100
# Not loopctl's own rule, which this benchmark is there to test.
TEST_FILE = re.compile(
    r"(^|/)(tests?|specs?|testdata|__tests__|__snapshots__)/"
    r"|(^|/)(tests?|test_[^/]*|[^/]*[._](test|spec))\.\w+$"
)

Edits = dict[str, bytes | None]  # the new content of each path; None deletes it


class Commit(NamedTuple):
    id: str
    parent: str
    subject: str
    paths: list[str]  # that it changes

    @property
    def tests(self):
        return [path for path in self.paths if TEST_FILE.search(path)]


class Checkout:
    """What git does not track in `source`, such as installed dependencies, is always there."""

    def __init__(self, source, project, check):
        self.project, self.directory, self.check = project, project.dir, check
        shutil.copytree(source, self.directory, symlinks=True, dirs_exist_ok=True)
        self._installed = self._paths("ls-files", "--others", "--directory")

    def commits(self, ref, count):
        """The last commits that have a parent, oldest first. A merge counts as one change."""
        options = ["--first-parent", "--min-parents=1", "--reverse", f"-{count}"]
        for line in self.project.git("log", *options, "--format=%h %p%x09%s", ref).splitlines():
            ids, _, subject = line.partition("\t")
            commit, parent, *_ = ids.split()
            paths = self._paths("diff", "--name-only", "--no-renames", parent, commit)
            yield Commit(commit, parent, subject, paths)

    def reset(self, commit):
        self.project.git("checkout", "-qf", "--detach", commit)
        self.project.git("clean", "-qffdx", *(f"--exclude=/{path}" for path in self._installed))

    def mix(self, code, tests, paths):
        """Check out a new commit, which is `code` with these paths as they are in `tests`."""
        self.reset(code)
        self.write({path: self.read_at(tests, path) for path in paths})
        listed = "\0".join(paths).encode()
        self._git("update-index", "--add", "--remove", "--replace", "-z", "--stdin", stdin=listed)
        self.project.git("commit", "-qm", "Mix", "--allow-empty", "--no-verify")
        return self.project.git("rev-parse", "HEAD").strip()

    def read(self, path):
        file = self.directory / path
        return file.read_bytes() if file.is_file() else None

    def read_at(self, commit, path):
        with suppress(subprocess.CalledProcessError):
            return self._git("cat-file", "--filters", f"{commit}:{path}")
        return None

    def tracked(self):
        return self._paths("ls-files")

    def write(self, edits: Edits):
        for path, content in edits.items():
            file = self.directory / path
            if content is None:
                file.unlink(missing_ok=True)
            else:
                file.parent.mkdir(parents=True, exist_ok=True)
                file.write_bytes(content)

    def differences(self, commit: Commit):
        """The files of a commit that are not as it has them, and those it deleted that remain."""
        self.project.git("reset", "-q", commit.id)
        deleted = self._paths(
            "diff", "--name-only", "--no-renames", "--diff-filter=D", commit.parent, commit.id
        )
        remaining = [path for path in deleted if self.read(path) is not None]
        return self._paths("diff", "--name-only") + remaining

    def passes(self):
        """Whether the check exits 0 in plain bash."""
        return self.shell(self.check).returncode == 0

    def shell(self, command):
        with subprocess.Popen(
            ["bash", "-c", command],
            cwd=self.directory,
            env=self.project.env,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        ) as process:
            try:
                output, _ = process.communicate(timeout=CHECK_TIMEOUT_SECONDS)
            except subprocess.TimeoutExpired:
                os.killpg(process.pid, signal.SIGKILL)
                output, _ = process.communicate()
        return subprocess.CompletedProcess(command, process.returncode, os.fsdecode(output))

    def agent_applying(self, start, end):
        """A scripted agent's command, which makes the whole change between two commits."""
        patch = self.project.root / "change.patch"
        patch.write_bytes(self._git("diff", "--binary", "--no-renames", start, end))
        return f"git apply --allow-empty --whitespace=nowarn {shlex.quote(str(patch))}"

    def agent_writing(self, edits: Edits):
        """A scripted agent's command, which makes these edits."""
        commands = []
        for number, (path, content) in enumerate(edits.items()):
            if content is None:
                commands.append(shlex.join(["rm", "-f", "--", path]))
            else:
                saved = self.project.root / f"edit-{number}"
                saved.write_bytes(content)
                commands.append(shlex.join(["mkdir", "-p", "--", str(Path(path).parent)]))
                commands.append(shlex.join(["cp", "--", str(saved), path]))
        script = self.project.root / "edit.sh"
        script.write_text("\n".join(commands))
        return f"bash -e {shlex.quote(str(script))}"

    def run_loop(self, goal, agent):
        """Run one round in a new store, and return the run's document."""
        shutil.rmtree(self.project.state, ignore_errors=True)
        # A goal is a template, in which braces would name an input.
        goal = re.sub(r"[{}]", "", goal) or "Make the change."
        spec = self.project.spec(goal=goal, agent=agent, verify=self.check, max_rounds=1)
        done = self.project.loopctl("run", spec, "--json", code=None)
        return done.json if done.stdout else {"status": "refused", "message": done.stderr}

    def _paths(self, command, *args):
        return os.fsdecode(self._git(command, "-z", *args)).split("\0")[:-1]

    def _git(self, *args, stdin=b""):
        options = {"cwd": self.directory, "env": self.project.env, "input": stdin}
        return subprocess.run(["git", *args], check=True, capture_output=True, **options).stdout
