"""Hand edits to installed dependencies, told from installs and from caches."""

import base64
import hashlib
import os
import shutil

import pytest

from loopctl.check import installed

PACKAGES = "env/lib/python3.11/site-packages"


class Directory:
    def __init__(self, path):
        self.path = path

    def write(self, files):
        for name, text in files.items():
            (self.path / name).parent.mkdir(parents=True, exist_ok=True)
            (self.path / name).write_text(text)

    def moment(self):
        """A time after every write so far and before the next, by the file system's own clock."""
        clock = self.path / "clock"
        clock.touch()
        now = clock.stat().st_ctime
        while clock.stat().st_ctime == now:
            clock.touch()
        return now

    def pip_install(self, name, text):
        digest = base64.urlsafe_b64encode(hashlib.sha256(text.encode()).digest()).decode()
        record = f"{name}/core.py,sha256={digest.rstrip('=')},{len(text)}\n"
        info = f"{PACKAGES}/{name}-1.dist-info"
        self.write({f"{PACKAGES}/{name}/core.py": text, f"{info}/METADATA": ""})
        self.write({f"{info}/RECORD": f"{record}{name}-1.dist-info/RECORD,,\n"})

    def npm_install(self, name):
        folder = f"web/node_modules/{name}"
        shutil.rmtree(self.path / folder, ignore_errors=True)
        self.write({f"{folder}/package.json": "{}", f"{folder}/lib/index.js": "1"})
        self.write({"web/node_modules/.package-lock.json": "{}"})


@pytest.fixture
def project(tmp_path):
    project = Directory(tmp_path)
    project.write({"env/pyvenv.cfg": "", ".gitignore": "/vendor/\n"})
    project.write({"vendor/a/a.rb": "", "vendor/a/b.rb": "", "kept/vendor/a/a.go": ""})
    project.pip_install("old", "a = 1")
    project.npm_install("@scope/old")
    return project


def test_installs_and_caches_are_no_edits(project):
    since = project.moment()
    project.pip_install("old", "a = 2")
    project.pip_install("new", "a = 1")
    project.npm_install("@scope/old")
    project.npm_install("new")
    project.moment()
    caches = [
        *(f"{PACKAGES}/old/__pycache__/core.pyc", f"{PACKAGES}/old/parsetab.py"),
        *("web/node_modules/.cache/a/b.js", "web/node_modules/new/cache.json"),
        *("vendor/new/new.rb", "kept/vendor/a/a.go"),
    ]
    project.write(dict.fromkeys(caches, "written"))
    assert installed.edited(project.path, since) == []


@pytest.mark.parametrize(
    "path",
    [
        f"{PACKAGES}/old/core.py",
        f"{PACKAGES}/new/core.py",
        f"{PACKAGES}/old-1.dist-info/RECORD",
        f"{PACKAGES}/hook.pth",
        "web/node_modules/@scope/old/lib/index.js",
        "web/node_modules/@scope/old/package.json",
        "web/node_modules/new/lib/index.js",
        "web/node_modules/by-hand/index.js",
        "web/node_modules/.bin/jest",
        "vendor/a/a.rb",
    ],
)
def test_an_edit_is_found_in_old_and_newly_installed_packages(project, path):
    since = project.moment()
    project.pip_install("new", "a = 1")
    project.npm_install("new")
    project.moment()
    with_own_line = f"{path.partition('packages/')[2]},,\n" if "RECORD" in path else "a = 2"
    project.write({path: with_own_line})
    assert installed.edited(project.path, since) == [path]


def test_an_edit_outlasts_a_later_install_and_a_false_date(project):
    since = project.moment()
    paths = [f"{PACKAGES}/old/core.py", "web/node_modules/@scope/old/lib/index.js"]
    project.write(dict.fromkeys(paths, "a = 2"))
    for path in paths:
        os.utime(project.path / path, (0, 0))
    project.pip_install("new", "a = 1")
    project.npm_install("new")
    assert installed.edited(project.path, since) == paths


def test_a_copy_with_the_users_own_older_edits_is_clean(project, tmp_path_factory):
    project.write({f"{PACKAGES}/old/core.py": "mine", "web/node_modules/@scope/old/a.js": "mine"})
    since = project.moment()
    copy = shutil.copytree(project.path, tmp_path_factory.mktemp("copy") / "project")
    assert installed.edited(copy, since) == []
