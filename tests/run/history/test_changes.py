"""Snapshots, `diff` and `undo`, through the command and with scripted agents."""

import os
import subprocess
import sys

import pytest

from tests.support.files import tree
from tests.support.shop import by_round, column


def test_undo_brings_back_what_git_clean_and_reset_destroyed(project):
    project.write({"staged": "1", "unstaged": "1"})
    project.commit()
    project.write({"staged": "2", "added": "2"})
    project.git("add", "-A")
    project.write({"unstaged": "2", "notes/untracked": "2"})
    before = tree(project.dir)
    run = project.run(verify="true", agent="git reset -q --hard; git clean -fdxq")
    assert project.json("rounds")["run"] == run["run"]
    assert project.json("undo")["reverted"] == ["added", "notes/untracked", "staged", "unstaged"]
    assert tree(project.dir) == before


def test_undo_spares_later_edits_and_can_be_taken_back(project):
    project.write({"a": "1", "b": "1"})
    project.run(verify="true", agent="echo 2 | tee a b c")
    project.write({"b": "mine", "d": "mine"})
    after = tree(project.dir)
    assert "b (changed since)" in project.loopctl("undo").stdout
    assert {name: project.read(name) for name in os.listdir(project.dir)} == {
        "a": "1",
        "b": "mine",
        "d": "mine",
    }
    project.loopctl("undo", "--redo")
    assert tree(project.dir) == after


def test_one_round(project):
    project.run(verify="test -e b", agent=by_round("echo 1 > a", "echo 2 > b"))
    assert project.json("diff", "--round", "2")["files"] == ["b"]
    assert project.json("undo", "--round", "1")["reverted"] == ["a"]
    assert os.listdir(project.dir) == ["b"]
    assert "no round 3" in project.loopctl("diff", "--round", "3", code=2).stderr


def test_an_awkward_directory_works_and_the_repository_is_untouched(project):
    project.write({"inner/file": "1", ".tox/x/index.js": "1", "../outside/file": "1"})
    project.write({"huge": "", "kept": "1"})
    project.git("init", "-q", "inner")
    project.git("init", "-q", "../other")
    project.git("init", "-q")
    project.git("add", "kept")
    os.truncate(project.dir / "huge", 2 << 30)
    os.mkfifo(project.dir / "pipe")
    (project.dir / "link").symlink_to("../outside")
    other = project.root / "other/.git"
    project.env |= {"GIT_DIR": str(other), "GIT_INDEX_FILE": str(other / "index")}
    repositories = [other, project.dir / ".git", project.dir / "inner/.git"]
    before = [(path, path.stat().st_mtime_ns) for each in repositories for path in each.rglob("*")]
    agent = "echo 2 | tee inner/file .tox/x/index.js link/file; git ls-files > listed"
    run = project.run(verify="true", agent=agent)
    assert column(run, "changed") == [["inner/file", "listed"]]
    assert project.read("listed") == "kept\n"
    left_out, not_kept = run["notices"]
    assert left_out == "Snapshots leave out what is over 50 MB or unreadable: huge."
    assert not_kept.startswith("`undo` cannot bring back huge: ")
    project.loopctl("undo")
    assert (project.read("inner/file"), project.read("link/file")) == ("1", "2\n")
    assert before == [(p, p.stat().st_mtime_ns) for each in repositories for p in each.rglob("*")]


def test_odd_names_bytes_modes_and_swaps_go_through_diff_and_undo(project):
    names = ["-rf", "a b", "new\nline", ":(top)x", "*", 'q"\\', "日本", "[red]\x1b[2J"]
    project.write(dict.fromkeys(names, "1") | {"file": "1", "folder/inner": "1", "tool": "#!x"})
    project.write({".gitattributes": "* text eol=lf\n", "dos": b"\xef\xbb\xbfa\r\nb\r\n"})
    before = tree(project.dir)
    agent = """
        for name in ./*; do test -f "$name" && printf '\\0c\\r\\n' >> "$name"; done
        rm -r file folder; mkdir file; touch file/inner folder; chmod -x tool; ln -s dos link
    """
    run = project.run(verify="true", agent=agent)
    assert set(names) < set(run["rounds"][0]["changed"])
    after, patch = tree(project.dir), project.root / "patch"
    with patch.open("wb") as file:
        project.loopctl("diff", stdout=file)
    assert "\x1b" not in project.loopctl("undo").stdout
    assert tree(project.dir) == before
    (project.dir / ".gitattributes").rename(project.root / "attributes")
    subprocess.run(["git", "apply", patch], cwd=project.dir, env=project.env, check=True)
    (project.root / "attributes").rename(project.dir / ".gitattributes")
    assert tree(project.dir) == after


@pytest.mark.skipif(sys.platform == "darwin", reason="its file systems refuse such names")
def test_names_that_are_no_utf8(project):
    project.write({"tests/caf\udce9.py": "1", "check.sh": "#!/bin/sh\npython -c pass"})
    agent = "echo 2 | tee tests/caf* $'\\xff'"
    [ended] = project.run(verify="./check.sh", agent=agent, protect=["tests/**"])["rounds"]
    assert (ended["changed"], ended["restored"]) == (["\\xff"], ["tests/caf\\xe9.py"])
    assert project.json("diff")["files"] == project.json("undo")["reverted"] == ["\\xff"]


def test_a_subfolder_follows_the_rules_of_its_repository(project):
    project.write({".gitignore": "*.log\n/app/out/\n", "app/a": "1", "app/old.log": "1"})
    project.commit()
    project.git("add", "-f", "app/old.log")
    agent = "mkdir out; echo 2 | tee a new.log old.log out/x hidden; echo hidden > .gitignore"
    run = project.json("run", project.spec(verify="true", agent=agent), "-C", "app")
    assert column(run, "changed") == [[".gitignore", "a", "hidden", "old.log"]]


def test_state_inside_the_directory_is_not_recorded(project):
    project.env["LOOPCTL_HOME"] = str(project.dir / "my state")
    assert column(project.run(verify="true", agent="touch a"), "changed") == [["a"]]
    assert project.json("undo")["reverted"] == ["a"]


def test_undo_keeps_a_private_file_private_and_overwrites_nothing_unrecorded(project):
    project.write({"key": "1", "out": "1", ".gitignore": "*.log\n"})
    (project.dir / "key").chmod(0o600)
    project.run(verify="true", agent="echo 2 > key; rm out")
    project.write({"out/mine.log": "mine"})
    assert project.json("undo")["left_alone"] == ["out"]
    assert (project.dir / "key").stat().st_mode & 0o777 == 0o600


def test_undo_after_the_directory_itself_was_deleted(project):
    project.write({"a": "mine"})
    project.run(1, verify="test -e a", agent='rm -r "$PWD"', max_rounds=1)
    project.loopctl("undo")
    assert project.read("a") == "mine"


def test_the_state_folder_is_no_work_directory(project):
    spec = project.spec(verify="true", agent="true")
    done = project.loopctl("run", spec, env={"LOOPCTL_HOME": str(project.dir)}, code=2)
    assert "own state" in done.stderr


def test_a_conftest_in_an_ignored_folder_is_recorded(project):
    project.write({".gitignore": "out/\n", "a/b/test_it.py": "", "a/out/old/conftest.py": "1"})
    agent = "mkdir a/b/out; touch a/b/out/{conftest,other}.py a/out/conftest.py"
    project.run(verify="true", agent=agent, protect=[])
    assert project.json("diff")["files"] == ["a/b/out/conftest.py", "a/out/conftest.py"]
