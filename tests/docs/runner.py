"""Enough of GitHub Actions and GitLab CI to run the recipes' shell steps on this machine.

loopctl, git, bash, gh and glab are real. The forge, its actions and the installation are stand-ins.
"""

import re
import shutil
import subprocess
import tempfile
from pathlib import Path

import yaml

from tests.support.forge_server import TOKEN
from tests.support.project import BIN, HANG_TIMEOUT_SECONDS

ROOT = Path(__file__).parents[2]
RECIPES = ROOT / "docs" / "recipes"
ACTION = yaml.safe_load((ROOT / "action.yml").read_text())

# `-m venv DIR` leads to the loopctl under test, and `-m pip` notes what it was asked for.
PYTHON = f"""#!/bin/bash
case "$*" in
  *"-m venv "*) mkdir -p "${{@: -1}}/bin" && ln -s "$0" {BIN}/loopctl "${{@: -1}}/bin/" ;;
  *"-m pip "*) echo "${{@: -1}}" >> "$HOME/installed" ;;
  *) exec {BIN}/python "$@" ;;
esac
"""


class Runner:
    """A hosted repository, and a clean machine for each job."""

    def __init__(self, project, forge=None):
        """`forge` is a ForgeServer, for the recipes that open a pull request."""
        self.forge = forge
        project.commit()
        self.project, self.root = project, project.root
        self.remote, self.tools = self.root / "remote.git", self.root / "tools"
        self.sha = project.git("rev-parse", "HEAD").strip()
        project.git("clone", "-q", "--bare", ".", str(self.remote))
        self.tools.mkdir()
        self.script(self.tools / "python", PYTHON)
        self.script(self.tools / "apt-get", "#!/bin/sh\n")
        self.artifacts, self.cache = self.root / "artifacts", self.root / "cache"
        self.summary = self.root / "summary.md"
        self.log = ""

    def script(self, path, text):
        path.parent.mkdir(exist_ok=True)
        path.write_text(text)
        path.chmod(0o755)

    def git(self, *args):
        return self.project.git("--git-dir", str(self.remote), *args)

    def branches(self):
        return self.git("branch", "--format=%(refname:short)").split()

    def new_machine(self, **variables):
        """Jobs get the same paths each time, as on a hosted runner, and nothing left in them."""
        machine = self.root / "machine"
        shutil.rmtree(machine, ignore_errors=True)
        self.work, self.home, self.temp = machine / "work", machine / "home", machine / "temp"
        self.home.mkdir(parents=True)
        self.temp.mkdir()
        self.project.git("clone", "-q", str(self.remote), str(self.work))
        self.env = self.project.env | {
            "HOME": str(self.home),
            "PATH": f"{self.tools}:{Path(shutil.which('git')).parent}:/usr/bin:/bin",
            **variables,
        }
        for name in ("LOOPCTL_HOME", "GH_TOKEN", "GITLAB_TOKEN"):
            self.env.pop(name, None)
        if self.forge:
            self.env["PATH"] += f":{self.forge.tools}"
            for which in ([f"{self.forge.url}.git"], [str(self.remote), "--push"]):
                self.project.git("-C", str(self.work), "remote", "set-url", "origin", *which)

    def bash(self, script, env=None, options=("-e", "-o", "pipefail")):
        done = subprocess.run(
            ["bash", *options, "-c", script],
            cwd=self.work,
            env=self.env | (env or {}),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=HANG_TIMEOUT_SECONDS,
        )
        self.log += done.stdout
        return done.returncode


def copy(source, target):
    if Path(source).exists():
        shutil.copytree(source, target, dirs_exist_ok=True, symlinks=True)


def fill(value, known):
    return re.sub(r"\$\{\{ (\S+) \}\}", lambda match: known.get(match[1], ""), str(value))


def holds(condition, known, has_failed):
    terms = condition.split(" && ") if condition else []
    results = ["always()" in terms or not has_failed]
    for term in terms:
        if match := re.fullmatch(r"(\S+) ([=!])= '(\w*)'", term):
            results.append((known.get(match[1], "") == match[3]) == (match[2] == "="))
        elif term != "always()":
            assert re.fullmatch(r"[\w.-]+", term), term
            results.append(bool(known.get(term)))
    return all(results)


class GitHub(Runner):
    def workflow(self, name):
        """Each job that ran, with its exit code."""
        codes, needs = {}, {}
        for job_name, job in yaml.safe_load((RECIPES / name).read_text())["jobs"].items():
            if holds(job.get("if"), needs, any(codes.values())):
                known = self.start_job()
                may_write = job.get("permissions", {}).get("contents") == "write"
                known["github.token"] = TOKEN if may_write else "read-only"
                codes[job_name] = self.steps(job["steps"], known)
                for key, value in job.get("outputs", {}).items():
                    needs[f"needs.{job_name}.outputs.{key}"] = fill(value, known)
        return codes

    def start_job(self):
        self.new_machine(
            GITHUB_SHA=self.sha,
            GITHUB_RUN_ID="7",
            GITHUB_RUN_ATTEMPT="1",
            GITHUB_REF_NAME="main",
            GITHUB_SERVER_URL="https://example.invalid",
            GITHUB_REPOSITORY="some/project",
            GITHUB_ACTION_PATH=str(ROOT),
            GITHUB_STEP_SUMMARY=str(self.summary),
        )
        self.env["RUNNER_TEMP"] = str(self.temp)
        return {"runner.temp": str(self.temp)}

    def steps(self, steps, known, outer=None):
        code = 0
        for step in steps:
            if holds(step.get("if"), known, code):
                env, given = (
                    {key: fill(value, known) for key, value in step.get(part, {}).items()}
                    for part in ("env", "with")
                )
                env = (outer or {}) | env
                ended, outputs = (
                    self._run(step, env) if "run" in step else self._use(step["uses"], given, env)
                )
                known |= {f"steps.{step.get('id')}.outputs.{k}": v for k, v in outputs.items()}
                code = code or ended
        return code

    def action(self, given, env=None):
        assert given.keys() <= ACTION["inputs"].keys()
        inputs = {key: about.get("default", "") for key, about in ACTION["inputs"].items()} | given
        known = {f"inputs.{key}": value for key, value in inputs.items()}
        code = self.steps(ACTION["runs"]["steps"], known, env)
        return code, {key: fill(about["value"], known) for key, about in ACTION["outputs"].items()}

    def _run(self, step, env):
        folder = Path(tempfile.mkdtemp(dir=self.temp))
        files = {name: folder / name for name in ("GITHUB_OUTPUT", "GITHUB_ENV", "GITHUB_PATH")}
        for file in files.values():
            file.touch()
        options = ("-e", "-o", "pipefail") if step.get("shell") == "bash" else ("-e",)
        code = self.bash(step["run"], env | {k: str(file) for k, file in files.items()}, options)
        outputs, variables, paths = (file.read_text().splitlines() for file in files.values())
        self.env |= dict(line.split("=", 1) for line in variables)
        self.env["PATH"] = ":".join([*paths, self.env["PATH"]])
        return code, dict(line.split("=", 1) for line in outputs)

    def _use(self, action, given, env):
        match action.partition("@")[0]:
            case "OWNER/loopctl":
                return self.action(given, env)
            case "actions/setup-python":
                return 0, {"python-path": str(self.tools / "python")}
            case "actions/upload-artifact":
                copy(given["path"], self.artifacts / given["name"])
            case "actions/download-artifact":
                copy(self.artifacts / given["name"], given["path"])
            case "actions/cache/save":
                shutil.rmtree(self.cache, ignore_errors=True)
                copy(given["path"], self.cache)
            case "actions/cache/restore":
                copy(self.cache, given["path"])
            case other:
                assert other == "actions/checkout"
        return 0, {}


class GitLab(Runner):
    timeout = 3600  # seconds

    def workflow(self, name):
        codes = {}
        for job_name, job in yaml.safe_load((RECIPES / name).read_text()).items():
            if "script" not in job or any(codes.values()):
                continue
            self.new_machine(
                CI_COMMIT_SHA=self.sha,
                CI_COMMIT_REF_NAME="main",
                CI_JOB_ID="7",
                CI_JOB_TIMEOUT=str(self.timeout),
                CI_SERVER_URL="http://gitlab.localhost",
                CI_PROJECT_URL="http://gitlab.localhost/shop/app",
                **job.get("variables", {}),
            )
            self.project.git("-C", str(self.work), "switch", "-q", "--detach")
            if job.get("environment"):
                self.env["GITLAB_TOKEN"] = TOKEN
            copy(self.cache, self.work)
            if job.get("needs"):
                copy(self.artifacts, self.work)
            codes[job_name] = self.bash("\n".join([*job.get("before_script", ()), *job["script"]]))
            self.bash("\n".join(job.get("after_script", ())))
            for kind, kept in (("artifacts", self.artifacts), ("cache", self.cache)):
                about = job.get(kind, {})
                if about.get("when") == "always" or not codes[job_name]:
                    for path in about.get("paths", ()):
                        shutil.rmtree(kept / path, ignore_errors=True)
                        copy(self.work / path, kept / path)
        return codes
