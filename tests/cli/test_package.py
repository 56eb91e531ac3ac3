"""The package works when it is installed, with the checkout out of reach."""

import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

CHECKOUT = Path(__file__).parent.parent.parent
OFFLINE = ["--quiet", "--no-deps", "--no-index", "--no-build-isolation"]


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_install_runs_the_built_in_loops(project, source):
    def run(*argv, cwd=project.dir):
        done = subprocess.run(argv, cwd=cwd, env=project.env, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    copy, venv = project.root / "copy", project.root / "venv"
    for folder in ("loopctl", "loops"):
        shutil.copytree(CHECKOUT / folder, copy / folder)
    for file in ("pyproject.toml", "README.md", "LICENSE", ".gitignore"):
        shutil.copy(CHECKOUT / file, copy)
    if source == "wheel":
        run(sys.executable, "-m", "pip", "wheel", *OFFLINE, "-w", project.root, copy)
        [package] = project.root.glob("*.whl")
    else:
        for command in (["init"], ["add", "."], ["commit", "-m", "Copy"]):
            project.git("-C", copy, *command)
        package = f"git+{copy.as_uri()}"
    run(sys.executable, "-m", "venv", "--without-pip", venv)
    [site] = venv.glob("lib/*/site-packages")
    # The libraries are borrowed, so that the test needs no network. Their .pth files do not run.
    (site / "libraries.pth").write_text(sysconfig.get_path("purelib"))
    run(venv / "bin/python", "-m", "pip", "install", *OFFLINE, "--ignore-installed", package)
    shutil.rmtree(copy)

    loopctl = venv / "bin/loopctl"
    assert str(site / "loopctl/loops/js-suite-green.yaml") in run(
        loopctl, "list", "JS suite", "--json"
    )
    project.write({"test_it.py": "def test_it():\n    import fixed\n"})
    assert "Verified in round 1" in run(
        loopctl, "run", "pytest-green", "--agent-command", "touch fixed.py"
    )
    assert "Verified in round 3" in run(loopctl, "demo")
