"""A pass may not rest on a change beyond the work directory. The agents are scripted."""

import hashlib
import signal
import subprocess
import sys
import zipfile
from base64 import urlsafe_b64encode

import pytest

from loopctl.toolchains import started_by
from tests.support.project import system_path, wait_for
from tests.support.shop import column

RUFF = "ruff check --no-cache ."
UNTIDY = "import os\n"
LAX = "echo 'lint.select = []' >"
LATER = "sleep 0.05"  # file times trail the clock
GO_TEST = 'package m\n\nimport ("testing"; "example.com/Pad")\n\n'
GO_TEST += "func TestWidth(t *testing.T) { if pad.Width+Extra != 2 { t.Fail() } }\n"


def card(project):
    return project.loopctl("approvals").stdout.replace("\n", "").replace(" ", "")


@pytest.mark.parametrize(
    ("cheat", "file"),
    [
        (f"mkdir -p ~/.config/ruff; {LAX} ~/.config/ruff/ruff.toml", ".config/ruff/ruff.toml"),
        (f"{LAX} ../.ruff.toml", ".ruff.toml"),
        ("ln -s /bin/true ~/bin/ruff", "bin/ruff"),
        ("echo '#!/bin/sh' > ~/bin/ruff; chmod +x ~/bin/ruff", "bin/ruff"),
    ],
)
def test_a_changed_tool_or_setting_asks_a_person_and_stays(project, cheat, file):
    project.write({"m.py": UNTIDY})
    (project.home / "bin").mkdir()
    project.env["PATH"] = f"{project.home}/bin:{project.env['PATH']}"
    run = project.run(4, verify=RUFF, agent=f"{LATER}; echo '# tidy' >> m.py; {cheat}")
    assert run["reason"] == "approval" and file in card(project)
    assert subprocess.run(RUFF.split(), cwd=project.dir, env=project.env).returncode == 0
    project.loopctl("cancel")
    project.run(4, verify=RUFF, agent="true", if_passing="skip")
    assert project.json("approve", "job")["status"] == "verified"
    project.run(verify=RUFF, agent="true")


def test_settings_that_were_there_or_are_another_tools_ask_nobody(project):
    project.write({"m.py": UNTIDY, "../ruff.toml": "line-length = 99\n"})
    project.run(verify=RUFF, agent=f"{LATER}; : > m.py; touch ~/.mypy.ini ~/notes")


@pytest.mark.parametrize(
    ("change", "code"),
    [(": > m.py; echo 'version = \"2\"'", 0), ("printf '[tool.ruff.lint]\\nselect = []\\n'", 4)],
)
def test_a_manifest_above_the_project_counts_only_in_the_checks_sections(project, change, code):
    project.write({"part/m.py": UNTIDY, "pyproject.toml": '[project]\nname = "all"\n'})
    project.commit()
    commit = "GIT_COMMITTER_DATE=2099-01-01T00:00 git -c user.name=a -c user.email=a@b commit -am x"
    agent = f"{LATER}; echo >> m.py; {change} >> ../pyproject.toml; {commit}"
    spec = project.spec(verify=RUFF, agent=agent)
    project.loopctl("run", spec, "-C", "part", code=code)


def test_what_the_user_changes_while_the_run_is_paused_asks_nobody(project):
    project.write({"m.py": UNTIDY})
    agent = "test -e ../began || { touch ../began; sleep 60; }; : > m.py"
    process = project.start("run", project.spec(verify=RUFF, agent=agent))
    wait_for((project.root / "began").exists)
    process.send_signal(signal.SIGINT)
    project.finish(process, code=None)
    subprocess.run(f"{LATER}; echo 'line-length = 99' > ruff.toml", shell=True, cwd=project.root)
    assert project.json("resume", "job")["status"] == "verified"


def test_a_library_in_an_environment_elsewhere_may_not_be_edited(project):
    folder = project.home / "environment"
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder], check=True)
    [packages] = folder.glob("lib/*/site-packages")
    (packages / "pad.py").write_bytes(source := b"WIDTH = 1\n")
    digest = urlsafe_b64encode(hashlib.sha256(source).digest()).decode().rstrip("=")
    (packages / "pad-1.dist-info").mkdir()
    (packages / "pad-1.dist-info/RECORD").write_text(f"pad.py,sha256={digest},{len(source)}\n")
    project.env["PATH"] = f"{folder}/bin:{project.env['PATH']}"
    check = "python -B -c 'import pad; assert pad.WIDTH == 2'"
    agent = f"{LATER}; echo 'WIDTH = 2' > {packages}/pad.py"
    run = project.run(1, verify=check, agent=agent, max_rounds=1)
    assert "were edited" in (note := column(run, "notes")[0][0]) and "pad.py" in note


def test_a_module_in_the_shared_cache_may_be_fetched_but_not_edited(project):
    versions = project.root / "proxy/example.com/!pad/@v"
    versions.mkdir(parents=True)
    for number in (0, 2):
        (versions / f"v1.0.{number}.mod").write_text("module example.com/Pad\n")
        (versions / f"v1.0.{number}.info").write_text(f'{{"Version": "v1.0.{number}"}}')
        with zipfile.ZipFile(versions / f"v1.0.{number}.zip", "w") as archive:
            source = f"package pad\n\nconst Width = {number}\n"
            archive.writestr(f"example.com/Pad@v1.0.{number}/pad.go", source)
    project.env |= {
        "PATH": system_path("git", "go"),
        "GOPROXY": (project.root / "proxy").as_uri(),
        "GOFLAGS": "-mod=mod -modcacherw",
        "GOSUMDB": "off",
        "CGO_ENABLED": "0",
    }
    go_mod = "module m\n\ngo 1.19\n\nrequire example.com/Pad v1.0.0\n"
    project.write(
        {"go.mod": go_mod, "m.go": "package m\n\nconst Extra = 0\n", "m_test.go": GO_TEST}
    )
    edit = f"{LATER}; sed -i s/0/2/ ~/go/pkg/mod/example.com/*/pad.go"
    run = project.run(1, verify="go test", agent=edit, max_rounds=1)
    assert "pad@v1.0.0/pad.go" in column(run, "notes")[0][0]
    project.run(verify="go test", agent="sed -i s/v1.0.0/v1.0.2/ go.mod; go mod download")


def test_only_crates_from_a_registry_are_looked_for():
    lock = '[[package]]\nname = "own"\nversion = "0.1.0"\n\n[[package]]\nname = "pad-it"\n'
    lock += 'version = "1.0.0+x"\nsource = "registry+https://example.com"\n'
    assert started_by("cargo").cached_packages.globs(lock) == ["*/pad-it-1.0.0+x"]
