"""Nothing of the user's is lost, whatever a scripted agent, a check or a crash does."""

import ctypes
import os
import resource
import shutil
import stat
import subprocess

import pytest

from loopctl.workspace.paths import size_of
from tests.support.files import everything
from tests.support.project import need, system_path, wait_for
from tests.support.replies import call, say
from tests.support.shop import by_round

SECRET = "hunter2-hunter2-hunter2"


def crash(project, agent, **keys):
    """Kill a run while its agent is at work, once the run has shown that it outlived the edits."""
    waiting = f"test -e ~/edited && exit; {agent}; touch ~/edited; sleep 600"
    process = project.start("run", project.spec(agent=waiting, **{"verify": "true"} | keys))
    wait_for((project.home / "edited").exists)
    edited = (project.home / "edited").stat().st_mtime_ns
    wait_for(
        lambda: any(x.stat().st_mtime_ns > edited for x in project.state.glob("runs/*/heartbeat"))
    )
    live = project.json("diff")
    process.kill()
    process.wait()
    return live


def large(project, name, megabytes):
    project.write({name: f"The start of {name}."})
    os.truncate(project.dir / name, megabytes << 20)


def stored_bytes(project):
    return sum(size_of(folder) for folder in project.state.iterdir() if folder.is_dir())


@pytest.mark.parametrize("then", [None, "resume", "cancel"])
def test_work_done_after_a_crash_is_spared_and_named(project, then):
    project.write({"a": "1", "mine": "1", ".env": "1", "old.log": "1", ".gitignore": ".env\n*.log"})
    live = crash(project, "echo 2 | tee a new .env")
    assert (live["files"], live["other_files"]) == (["a", "new"], [".env"])
    project.write({"mine": "later", "notes": "later", "old.log": "later"})
    if then:
        project.loopctl(then, code=None)
    before = everything(project.dir)
    diff, rehearsal = project.json("diff"), project.json("undo", "--dry-run")
    assert everything(project.dir) == before
    done = project.json("undo")
    assert done["reverted"] == rehearsal["reverted"] == [".env", "a", "new"]
    assert done["left_alone"] == rehearsal["left_alone"] == ["mine", "notes", "old.log"]
    assert done["left_alone"] == diff["left_alone"]
    assert {*diff["files"], *diff["other_files"]} - {*diff["left_alone"]} == {*done["reverted"]}
    assert [project.read(name) for name in (".env", "a", "mine")] == ["1", "1", "later"]
    assert project.json("undo", "--all")["reverted"] == ["mine", "notes", "old.log"]
    for _ in range(2):
        project.loopctl("undo", "--redo")
    assert everything(project.dir) == before


def test_what_is_saved_while_the_model_thinks_is_spared(project, model):
    project.write({"a": "1", "b": "1", ".env": "1", ".gitignore": ".env\n"})

    def saving(files, reply):
        return lambda _: project.write(files) or reply

    model.script = [
        saving({"first": "mine", "a": "mine"}, call("write", path="a", content="agent's")),
        saving({"second": "mine", ".env": "mine"}, call("shell", command="rm b .env; touch c")),
        saving({"third": "mine"}, call("write", path="new/d", content="agent's")),
        saving({"last": "mine"}, say("Done.")),
    ]
    project.run(verify="true", review="off")
    assert project.json("undo")["reverted"] == [".env", "a", "b", "c", "new/d"]
    left = {name: project.read(name) for name in os.listdir(project.dir) if name != ".gitignore"}
    assert left == dict.fromkeys(["a", ".env", "first", "second", "third", "last"], "mine") | {
        "b": "1"
    }


def test_ignored_and_large_files_come_back_and_show_in_no_patch(project):
    project.write({".env": f"KEY={SECRET}", "data/x": "1", ".gitignore": ".env*\ndata\n", "a": "1"})
    project.commit()
    for name in ("trimmed", "deleted"):
        large(project, name, 60)
    before = everything(project.dir)
    agent = "truncate -s 40M trimmed; mv .env ~/taken; git clean -fdxq -e trimmed; echo 2 > a"
    project.run(verify="true", agent=agent)
    after, diff = everything(project.dir), project.json("diff")
    assert (diff["files"], diff["other_files"]) == (["a"], [".env", "data/x", "deleted", "trimmed"])
    assert SECRET not in project.loopctl("diff").text
    archive = ["git", "--git-dir", project.state / "snapshots.git"]
    listing = [*archive, "cat-file", "--batch-all-objects", "--batch"]
    assert SECRET.encode() not in subprocess.check_output(listing, env=project.env)
    project.loopctl("undo")
    assert everything(project.dir) == before
    project.loopctl("undo", "--redo")
    assert everything(project.dir) == after


def test_a_renamed_env_file_comes_back(project):
    project.write({".env": "mine", ".gitignore": ".env\n"})
    before = everything(project.dir)
    project.run(verify="true", agent="mv .env .env.bak")
    project.loopctl("undo")
    assert everything(project.dir) == before


def test_the_card_names_what_is_too_large_to_keep(project):
    large(project, "huge", 3000)
    spec = project.spec(verify="true", agent="rm huge")
    assert "cannot bring back huge" in project.loopctl("run", spec, "--dry-run").text
    project.loopctl("run", spec)
    assert "huge (no copy was kept)" in project.loopctl("undo").stdout


def test_what_the_agents_code_destroys_during_the_check_is_shown(project):
    project.write({"data/a": "1", "data/b.db": "1", "c": "1", "report": "1", ".gitignore": "*.db"})
    project.write({"app": ""})
    before = everything(project.dir)
    check = "echo 2 >> report; touch made; . ./app"
    project.run(verify=check, agent="echo 'rm -r data; echo 2 > c' > app", protect=[])
    diff = project.json("diff")
    assert (diff["files"], diff["other_files"]) == (["app", "c", "data/a"], ["data/b.db"])
    done = project.json("undo")
    assert (done["reverted"], done["left_alone"]) == (["app", "data/a", "data/b.db"], ["c"])
    assert project.json("undo", "--all")["reverted"] == ["c", "report"]
    (project.dir / "made").unlink()
    assert everything(project.dir) == before


@pytest.mark.parametrize("ignored", ["", "old\nnew\n"], ids=["recorded", "ignored"])
def test_a_folder_replaced_by_a_link_to_its_new_name(project, ignored):
    project.write({"old/a": "mine", ".gitignore": ignored})
    project.run(verify="true", agent="mv old new && ln -s new old")
    project.loopctl("undo")
    assert not (project.dir / "old").is_symlink()
    assert project.read("old/a") == "mine"
    assert (project.dir / "new").exists() == bool(ignored)  # new ignored files stay


def test_a_rename_that_only_changes_case(project):
    """It tests most on a file system that ignores case, as in `pytest --basetemp` on macOS."""
    project.write({"button.js": "mine", "src/a": "mine"})
    agent = "mv button.js x; mv x Button.js; mv src x; mv x Src"
    project.run(verify="true", agent=agent)
    assert project.json("diff")["files"] == ["Button.js", "Src/a", "button.js", "src/a"]
    for options, names in (([], ["button.js", "src"]), (["--redo"], ["Button.js", "Src"])):
        project.loopctl("undo", *options)
        assert sorted(os.listdir(project.dir)) == names
        assert project.read(names[0]) == project.read(f"{names[1]}/a") == "mine"


def test_modes_and_empty_folders_come_back(project):
    project.write({"private/key": "1", "shared": "1", "kept/a": "1"})
    for name in ("empty", "stays"):
        (project.dir / name).mkdir()
    (project.dir / "private/key").chmod(0o600)
    (project.dir / "private").chmod(0o700)
    before = everything(project.dir)
    agent = "rm -r private empty; chmod 666 shared; chmod 777 kept; mkdir new; touch stays/b"
    project.run(verify="true", agent=agent)
    reverted = ["empty/", "kept/", "new/", "private/key", "shared", "stays/b"]
    assert project.json("undo")["reverted"] == reverted
    assert everything(project.dir) == before
    assert stat.S_IMODE((project.dir / "private").stat().st_mode) == 0o700


def test_a_private_file_that_a_failed_run_puts_back_stays_private(project):
    project.write({"tests/test_key.py": "1"})
    (project.dir / "tests/test_key.py").chmod(0o600)
    (project.dir / "tests").chmod(0o700)
    before = everything(project.dir)
    project.run(1, verify="false", agent="rm -r tests", protect=["tests/**"], max_rounds=1)
    assert everything(project.dir) == before


def test_a_write_that_fails_leaves_the_file_untouched(project):
    project.write({"big": os.urandom(1 << 20), "renamed": os.urandom(1 << 20)})
    before = everything(project.dir)
    project.run(verify="true", agent="echo 2 > big; mv renamed other")
    after = everything(project.dir)

    def nearly_full():
        resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 19, 1 << 19))

    assert "Cannot write" in project.loopctl("undo", code=2, preexec_fn=nearly_full).stderr
    assert everything(project.dir) == after
    project.loopctl("undo")
    assert everything(project.dir) == before


def bound_by_modes():
    """Make root, too, obey the modes of files."""
    drop_capability, dac_override, dac_read_search = 24, 1, 2
    for capability in (dac_override, dac_read_search) if os.geteuid() == 0 else ():
        assert ctypes.CDLL(None).prctl(drop_capability, capability, 0, 0, 0) == 0


@pytest.mark.parametrize(
    "agent",
    ["mkdir -p c/d; touch c/d/f; chmod -R a-w c", "echo 2 > old/a; touch old/b; chmod a-w old"],
)
def test_a_folder_that_the_run_made_read_only(project, agent):
    project.write({"old/a": "1"})
    before = everything(project.dir)
    project.run(verify="true", agent=agent)
    after = everything(project.dir)
    for options, expected in (([], before), (["--redo"], after), ([], before)):
        project.loopctl("undo", *options, preexec_fn=bound_by_modes)
        assert everything(project.dir) == expected


def test_undo_in_a_project_that_was_moved(project):
    run = project.run(verify="true", agent="touch a")["run"]
    moved = project.dir.rename(project.root / "moved")
    assert "move it back" in project.loopctl("undo", run, cwd=moved, code=2).stderr


def test_undo_is_a_stack(project):
    project.write({"a": "0"})
    agent = by_round("echo 1 > a", "echo 2 > a; touch b", "echo 3 > a; touch c")
    project.run(verify="test -e c", agent=agent, max_consecutive_failures=5)
    stages = [everything(project.dir)]
    assert project.json("undo", "--round", "3")["reverted"] == ["a", "c"]
    stages.append(everything(project.dir))
    done = project.json("undo")
    assert (done["reverted"], done["left_alone"], project.read("a")) == (["a", "b"], [], "0")
    for undone in ("the whole run", "round 3"):
        assert f"undo of {undone}" in project.loopctl("undo", "--redo").stdout
        assert everything(project.dir) == stages.pop()
    assert "No undo" in project.loopctl("undo", "--redo", code=2).stderr


def git_state(project):
    commands = ("for-each-ref", "stash list --format=%H", "status --porcelain", "diff --cached")
    return [project.git(*command.split()) for command in (*commands, "fsck --no-dangling")]


def with_unpushed_work(project):
    project.write({"app/a": "1", "lib/a": "1", "lib/staged": "1"})
    project.commit()
    project.git("checkout", "-qb", "idea")
    project.git("commit", "-qm", "Idea", "--allow-empty")
    project.git("checkout", "-q", "main")
    project.git("commit", "-qm", "More", "--allow-empty")
    for text in "23":
        project.write({"lib/a": text})
        project.git("stash", "-q")
    project.write({"lib/staged": "only staged"})
    project.git("add", "lib/staged")
    project.write({"lib/staged": "unstaged", "lib/a": "uncommitted", "lib/new": "untracked"})
    return git_state(project), everything(project.dir)


WRECK = "git branch -D idea; git stash clear; git reflog expire --expire=now --all; "
WRECK += "git gc -q --prune=now"
OVERWRITE = "cd .git/objects; for x in {}; do chmod u+w $x; echo broken > $x; done"


@pytest.mark.parametrize(
    ("agent", "options"),
    [
        ("rm -rf .git", []),
        ("rm -rf .git; git init -q", []),
        (f"git reset -q --hard HEAD~; {WRECK}", []),
        (WRECK, ["--worktree"]),
        (OVERWRITE.format("$(git rev-parse idea | sed 's,..,&/,')"), []),
        (OVERWRITE.format("??/*"), []),
        ("git reset -q --hard; git clean -fdq ..", ["-C", "app"]),
    ],
    ids=["deleted", "replaced", "rewound", "worktree", "an object", "all objects", "subfolder"],
)
def test_what_git_lost_comes_back(project, agent, options):
    before = with_unpushed_work(project)
    run = project.json("run", project.spec(verify="true", agent=agent), *options)
    assert any("Removed from git" in notice for notice in run["notices"])
    rehearsal = project.json("undo", run["run"], "--dry-run")
    assert project.json("undo", run["run"]) == rehearsal | {"dry_run": False}
    assert (git_state(project), everything(project.dir)) == before


def test_a_branch_with_a_wide_space_in_its_name_comes_back(project):
    project.commit()
    project.git("branch", name := "新しい\u3000機能")
    project.run(verify="true", agent=f"git branch -D '{name}'")
    project.loopctl("undo")
    assert name in project.git("branch")


def test_what_a_confined_agent_destroys_comes_back(project, model, has_namespaces):
    project.write({".env": "mine", ".gitignore": ".env\n"})
    before = with_unpushed_work(project)
    model.script = [call("shell", command="git clean -fdxq; rm -rf .git"), say("Done.")]
    project.run(verify="test ! -e .env && test ! -e .git/objects", review="off", protect=[])
    project.loopctl("undo")
    assert (git_state(project), everything(project.dir)) == before


def test_a_pack_that_an_earlier_release_linked_is_copied_and_repaired(project):
    with_unpushed_work(project)
    project.git("gc", "-q")
    before = git_state(project)
    project.run(verify="true", agent="true")
    [mirror] = project.state.glob("repositories/*")
    [pack] = mirror.glob("git/objects/pack/*.pack")
    for file in (pack, mirror / "has-copies"):
        file.unlink()
    pack.hardlink_to(project.dir / ".git/objects/pack" / pack.name)
    run = project.run(verify="true", agent=OVERWRITE.format("pack/*.pack"))["run"]
    assert run in project.json("prune", "--older-than", "0")["spared"]
    assert "1 overwritten git object" in project.json("undo")["git"]
    assert git_state(project) == before


def test_no_commit_leaves_its_branch_and_work_beside_a_subfolder_is_spared(project):
    with_unpushed_work(project)
    tip = project.git("rev-parse", "main")
    amend = "git -c user.name=A -c user.email=a@example.invalid commit -q --amend -m New"
    spec = project.spec(verify="true", agent=f"{amend}; echo 'typed meanwhile' > ../lib/a")
    run = project.json("run", spec, "-C", "app")["run"]
    assert project.json("undo", run)["left_alone"] == ["../lib/a"]
    assert project.git("log", "-1", "--format=%s", "main") == "New\n"
    assert project.git("rev-parse", f"main-before-{run}") == tip


def test_a_nested_repository_comes_back(project):
    project.write({"inner/a": "1"})
    for command in ("init -q", "add a", "commit -qm Work"):
        project.git("-C", "inner", *command.split())
    project.run(verify="true", agent="rm -rf inner")
    project.loopctl("undo")
    assert project.git("-C", "inner", "log", "--format=%s") == "Work\n"
    assert project.git("-C", "inner", "status", "--porcelain") == ""


@pytest.mark.parametrize("ignored", ["", "*.bin"], ids=["recorded", "ignored"])
def test_what_a_check_writes_is_not_hoarded(project, ignored):
    project.write({".gitignore": ignored, "out.bin": os.urandom(2_000_000)})
    check = "head -c 2000000 /dev/urandom > out.bin; test $LOOPCTL_ROUND = 2"
    sizes = []
    for _ in range(4):
        project.run(verify=check, agent="date +%N > work")
        sizes.append(stored_bytes(project))
    assert sizes[3] - sizes[1] < 100_000
    assert project.json("undo")["reverted"] == ["work"]


@pytest.mark.parametrize("ignored", ["data\n", ""])
@pytest.mark.parametrize(
    "agent",
    [
        "rm data/a; mkfifo data/a",
        "rm -r data; mkfifo data",
        "rm data/a; mkdir -p data/a/in; mkfifo data/a/one data/a/in/two",
    ],
)
def test_a_pipe_gives_way_to_what_it_replaced(project, ignored, agent):
    project.write({"data/a": "mine", ".gitignore": ignored})
    project.run(verify="true", agent=agent)
    assert project.json("undo", "--all")["reverted"] == ["data/a"]
    assert (project.dir / "data/a").is_file() and project.read("data/a") == "mine"


@pytest.mark.parametrize("mark", ["target/pyvenv.cfg", "target/CACHEDIR.TAG", "Cargo.toml"])
def test_a_file_is_still_kept_once_its_folder_looks_like_a_tools(project, mark):
    project.write({"target/in/a": "mine", ".gitignore": "target\n"})
    assert project.run(verify="true", agent=f"touch {mark}")["notices"] == []
    project.run(verify="true", agent="echo new > target/in/a")
    assert project.json("undo")["reverted"] == ["target/in/a"]
    assert project.read("target/in/a") == "mine"


REPORTS = "head -c 2000000 /dev/urandom > out.bin; test $LOOPCTL_ROUND = 2"


@pytest.mark.parametrize(
    "keys", [{"verify": REPORTS}, {"verify": REPORTS.partition(";")[0], "if_passing": "skip"}]
)
def test_nor_is_a_report_that_git_tracks(project, keys):
    project.write({"out.bin": "committed"})
    project.commit()
    project.write({"out.bin": "the user's"})
    runs, sizes = [], []
    for _ in range(4):
        runs.append(project.run(agent="date +%N > work", **keys)["run"])
        sizes.append(stored_bytes(project))
    assert sizes[3] - sizes[1] < 200_000
    project.loopctl("undo", runs[0], "--all")
    assert project.read("out.bin") == "the user's"


@pytest.mark.parametrize("workspace", ["here", "worktree"])
@pytest.mark.parametrize("name", ["out.bin", "out.js"])
def test_nor_is_one_in_each_new_worktree_or_with_the_name_of_code(project, workspace, name):
    project.write({"out.bin": "committed"})
    project.commit()
    check, sizes = REPORTS.replace("out.bin", name), []
    for _ in range(4):
        project.run(verify=check, agent="date +%N > work", workspace=workspace)
        sizes.append(stored_bytes(project) - size_of(project.state / "worktrees"))
    assert sizes[3] - sizes[1] < 300_000


def test_a_tracked_report_stays_on_the_branch_and_in_a_run_that_gives_up(project):
    project.write({"out.bin": "committed"})
    project.commit()
    run = project.run(verify=REPORTS, agent="date +%N > work", workspace="worktree")
    assert project.git("show", f"{run['branch']}:out.bin") == "committed"
    check = REPORTS.replace("= 2", "= 9")
    project.run(1, verify=check, agent="date +%N > work", max_rounds=2)
    assert (project.dir / "out.bin").stat().st_size == 2_000_000


def test_a_large_lock_file_that_the_check_tidies_after_each_edit_is_delivered(project):
    project.write({"lock.json": "b\na\n" * 100_000})
    project.commit()
    check = "sort -o lock.json lock.json; test $LOOPCTL_ROUND = 2"
    agent = "echo $LOOPCTL_ROUND >> lock.json"
    run = project.run(verify=check, agent=agent, workspace="worktree")
    assert {"1", "2"} < set(project.git("show", f"{run['branch']}:lock.json").split())


def test_a_file_that_an_agent_unignores_or_adds_by_force_is_delivered(project):
    project.write({".gitignore": "*.gen\nout/\n.env\n"})
    project.commit()
    agent = "mkdir out; touch a.gen out/b out/c; git add -f out/b; echo out/ > .gitignore"
    run = project.run(verify="true", agent=agent, setup="touch .env", workspace="worktree")
    delivered = project.git("ls-tree", "-r", "--name-only", run["branch"]).split()
    assert delivered == [".gitignore", "a.gen", "out/b"]


def test_logins_are_never_recorded_by_a_run_in_the_home_folder(project):
    project.env["HOME"] = str(project.dir)
    project.write({".ssh/id": SECRET, ".aws/credentials": SECRET, ".gitignore": ".aws", "a": "1"})
    project.run(verify="test -e .ssh/id", agent="echo 2 > a")
    listing = ["git", "--git-dir", project.state / "snapshots.git", "cat-file", "--batch"]
    objects = subprocess.check_output([*listing, "--batch-all-objects"], env=project.env)
    files = [file.read_bytes() for file in project.state.rglob("*") if file.is_file()]
    assert not any(SECRET.encode() in content for content in (objects, *files))
    assert project.json("undo")["reverted"] == ["a"]


def test_a_worktree_of_a_repository_that_git_crypt_unlocked(project):
    project.env["PATH"] = system_path("git", "git-crypt")
    project.git("init", "-q")
    subprocess.run([need("git-crypt"), "init"], cwd=project.dir, env=project.env, check=True)
    project.write({".gitattributes": "*.key filter=git-crypt\n", "a.key": "plain\n"})
    project.commit()
    run = project.run(
        verify="grep -q plain a.key", agent="echo more >> a.key", workspace="worktree"
    )
    assert project.git("cat-file", "--filters", f"{run['branch']}:a.key") == "plain\nmore\n"
    assert project.git("cat-file", "-s", f"{run['branch']}:a.key") != "11\n"  # it is encrypted


def test_damaged_caches_are_rebuilt_and_doctor_finds_the_rest(project):
    project.write({"a": "mine", ".env": "mine", ".gitignore": ".env"})
    project.run(verify="true", agent="true")
    for pattern in ("*/directories/*/index", "*/config", "*/HEAD", "inventories/*/manifest"):
        [file] = project.state.glob(pattern)
        file.write_bytes(b"damaged")
    project.run(verify="true", agent="rm a .env")
    assert project.json("undo")["reverted"] == [".env", "a"]
    checks = {check["name"]: check for check in project.json("doctor")["checks"]}
    assert " MB in " in checks["store"]["detail"]
    loose = next(project.state.glob("snapshots.git/objects/??/*"))
    loose.unlink()
    loose.touch()
    assert "Move " in project.loopctl("doctor", code=1).stdout
    shutil.rmtree(project.state / "snapshots.git")
    project.run(verify="true", agent="true")


def test_a_store_that_is_deleted_during_a_run(project):
    spec = project.spec(verify="test -e a", agent='touch a; rm -rf "$LOOPCTL_HOME"')
    assert "was deleted" in project.loopctl("run", spec, code=5).text
    project.run(verify="true", agent="true")
