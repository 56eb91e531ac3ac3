"""A folder in which real test runners are run as a check would be, without the rest of loopctl."""

import os
import re
import subprocess
import sys
from pathlib import Path

from loopctl.check.output import read_output
from loopctl.check.records import RecordFolder
from loopctl.check.script import check_argv

TOOLS = Path(__file__).parents[2] / ".tools"  # where .ci/run installs programs
NODE_MODULES = TOOLS / "node/node_modules"


class Folder:
    def __init__(self, root):
        self.root, self.path = root, root / "work"
        self.env = {
            "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
            "HOME": str(root),
            "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
            "PYTHONDONTWRITEBYTECODE": "1",
        }

    def write(self, name, text):
        (self.path / name).parent.mkdir(parents=True, exist_ok=True)
        (self.path / name).write_text(text)

    def run(self, command, variables):
        with (self.root / "log").open("wb") as log:
            env = self.env | variables
            done = subprocess.run(
                check_argv(command), cwd=self.path, env=env, stdout=log, stderr=log
            )
        output = (self.root / "log").read_text()
        return done.returncode, re.sub(r"[\d.]+m?s\b|duration_ms.*", "", output)

    def read(self, command):
        with RecordFolder(self.root / "scratch", self.path, command) as records:
            self.result = self.run(command, records.variables(self.env))
            return read_output(
                self.root / "log",
                directory=self.path,
                records=records.read(),
                command=command,
                trace=records.trace,
                exited_0=self.result[0] == 0,
            )
