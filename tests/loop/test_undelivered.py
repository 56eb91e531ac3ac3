"""A branch must pass its check in a new checkout. The agents are scripted."""

import subprocess

import pytest

from loopctl.workspace.repository.checkout_state import GitState
from tests.support.model_server import call
from tests.support.project import wait_for
from tests.support.shop import by_round, column

GIT = "git -c user.name=Test -c user.email=test@example.invalid -c protocol.file.allow=always"
TOP = "cd $(git rev-parse --show-toplevel)"
SUBMODULES = f"{GIT} submodule update --init"


def shell(project, command):
    done = subprocess.run(["bash", "-ec", command], cwd=project.dir, env=project.env, check=False)
    assert done.returncode == 0


@pytest.fixture
def repository(project):
    files = {"data": "a\n", "tool.sh": "if true; then\n:\nfi\n", "sub/a": ""}
    project.write(files | {".gitignore": "*.log\n"})
    project.commit()
    return project


def on_a_branch(project, check, agent, *options, code=0, **keys):
    spec = project.spec(verify=check, agent=agent, workspace="worktree", **keys)
    return project.json("run", spec, *options, code=code)


@pytest.mark.parametrize(
    ("check", "agent", "named"),
    [
        ("git describe --tags", "git tag v1", "refs/tags/v1"),
        ("git -C sub describe", f"{GIT} tag -am one v1; git pack-refs --all", "refs/tags/v1"),
        ("git rev-parse origin/x", "git update-ref refs/remotes/origin/x @", "origin/x"),
        ("git rev-parse release", "git branch release", "refs/heads/release"),
        ("PATH=/usr/bin:/bin git describe --tags", "git tag v1", "refs/tags/v1"),
        ("git config app.mode", "git config app.mode fast", "git's settings"),
        ("git log -1 | grep v1.0", f"{GIT} commit --allow-empty -m v1.0", "own commits"),
        ("find data -perm 600 | grep .", "chmod 600 data", "permissions of data"),
        ("test -u data", "chmod u+s data", "permissions of data"),
        ("git stash list | grep .", f"echo >> data; {GIT} stash", "refs/stash"),
        ("find sub -perm 700 | grep .", "chmod 700 sub", "permissions of sub"),
    ],
)
def test_state_that_no_branch_carries_asks_a_person(repository, check, agent, named):
    run = on_a_branch(repository, check, f"{agent}; touch notes", code=4)
    assert named in run["approvals"][0]["plan"]
    assert repository.json("approve", run["run"])["status"] == "verified"


def test_a_confined_check_is_shown_the_earlier_refs_too(repository, model):
    model.script = [call("shell", command="git tag v1; touch notes"), "Done."]
    keys = {"verify": "git describe --tags", "workspace": "worktree", "review": "off"}
    assert "refs/tags/v1" in repository.run(4, **keys)["approvals"][0]["plan"]
    model.script = [call("shell", command="git tag v2; touch notes"), "Done."]
    repository.run(**keys | {"verify": "git describe --tags --match v1 && test -e notes"})


def test_a_tag_that_was_moved_or_deleted_is_seen_where_it_was(repository):
    repository.git("tag", "old")
    on_a_branch(repository, "! git describe --tags", "git tag -d old; touch notes", code=4)


def test_the_earlier_state_is_a_working_repository(repository):
    check = "test -e done && git log -1 && git -c a.b=c status && cd sub && git ls-files | grep a"
    on_a_branch(repository, check, f"touch done; git add .; {GIT} commit -m done; git config x.y z")


def test_state_that_the_check_does_not_need_is_no_matter(repository):
    check = "test -e done && cd $(mktemp -d) && git init -q && test -z $(git tag) && ! git log"
    agent = f"touch done; git add done; {GIT} commit -m done; git tag v1; chmod 600 data; mkfifo p"
    on_a_branch(repository, check, agent)
    assert repository.git("tag") == "v1\n"


def test_a_worktree_that_lost_its_link_to_the_repository_is_still_judged(repository):
    run = on_a_branch(repository, "test -e done", "rm .git; touch done")
    assert repository.git("ls-tree", run["branch"], "done")


@pytest.mark.parametrize("year", [2001, 2099])
def test_a_branch_keeps_no_date(repository, year):
    agent = f"sleep 0.05; touch -t {year}01020000 data; touch notes"
    on_a_branch(repository, f"date -r data | grep {year}", agent, code=1, max_rounds=1)


def test_a_crash_while_the_earlier_state_is_shown_leaves_the_worktree_whole(repository):
    waiting = repository.home / "waiting"
    hang = f"git describe --tags || ! mkdir {waiting} || sleep 600"
    spec = repository.spec(
        verify=f"test -e done && {{ {hang}; }} && git log -1",
        agent="git tag v1; touch done",
        workspace="worktree",
    )
    process = repository.start("run", spec)
    wait_for(waiting.exists)
    process.kill()
    process.wait()
    assert repository.json("resume")["status"] == "verified"
    (link,) = repository.state.glob("worktrees/*/.git")
    assert "/.git/worktrees/" in link.read_text()


def test_a_tag_is_part_of_the_result_in_the_users_own_directory(repository):
    repository.run(verify="git describe --tags", agent="git tag v1; touch notes")


def test_a_plain_repair_is_checked_once(repository):
    repository.write({".gitattributes": "* text=auto\n"})
    repository.git("add", ".")
    repository.git("commit", "-m", "Add attributes")
    setup = "git tag v1; chmod 600 data"
    agent = f"git switch -c fix; echo b >> data; touch done; git add .; {GIT} commit -m done"
    on_a_branch(repository, "echo >> ~/checks; test -e done", agent, setup=setup)
    assert (repository.home / "checks").read_text() == "\n" * 2


@pytest.mark.parametrize(
    ("check", "agent", "cause"),
    [
        ("test -p pipe", "mkfifo pipe; touch notes", "would not be delivered (pipe)"),
        ("test -d out", "sleep 0.05; mkdir out; touch out/a.log notes", "be delivered (out/a.log)"),
        ("test data -ef other", "ln data other", "no hard links (other)"),
        (
            "grep -q $'\\r' data",
            "echo '* text=auto' > .gitattributes; printf 'a\\r\\n' > data",
            "line endings",
        ),
        (
            "test -e .gitattributes && sh tool.sh",
            "echo '*.sh eol=crlf' > .gitattributes",
            "tells it (tool.sh)",
        ),
    ],
)
def test_a_file_that_a_checkout_would_make_otherwise_fails_the_round(
    repository, check, agent, cause
):
    run = on_a_branch(repository, check, by_round(agent, "touch other2"), code=1, max_rounds=2)
    assert all(cause in notes[0] for notes in column(run, "notes"))


@pytest.mark.parametrize(
    ("check", "made"),
    [
        ("test -d ../out", "mkdir ../out"),
        ("test -e ../out/.keep -o -e ../out/a.log", "mkdir ../out; touch ../out/a.log"),
    ],
)
def test_a_run_in_a_subfolder_may_not_need_what_is_left_out_beside_it(repository, check, made):
    rounds = by_round(f"{made}; touch a1", "touch a2", "touch ../out/.keep")
    run = on_a_branch(repository, check, rounds, "-C", "sub")
    assert column(run, "passed") == [False, False, True]


@pytest.fixture
def with_submodule(repository):
    shell(repository, f"git init -q ../lib; cd ../lib; echo 1 > v; git add v; {GIT} commit -qm v")
    shell(repository, f'{GIT} submodule add -q "$PWD/../lib" lib; {GIT} commit -qam lib')
    return repository


@pytest.mark.parametrize(
    "change", ["echo 2 > lib/v", "echo 2 > lib/new", f"cd lib; echo 2 > v; {GIT} commit -am two"]
)
@pytest.mark.parametrize("folder", [".", "sub"])
def test_a_branch_may_not_need_a_change_in_a_submodule(with_submodule, change, folder):
    check, agent = f"{TOP}; cat lib/* | grep 2", f"touch notes; {TOP}; {change}"
    run = on_a_branch(
        with_submodule,
        check,
        agent,
        "-C",
        folder,
        code=1,
        setup=f"{TOP}; {SUBMODULES}",
        max_rounds=1,
    )
    assert "lib/" in column(run, "notes")[0][0]


@pytest.mark.parametrize("folder", [".", "sub"])
def test_an_agent_may_check_a_submodule_out(with_submodule, folder):
    check, agent = f"test -e done && {TOP} && grep 1 lib/v", f"touch done; {TOP}; {SUBMODULES}"
    on_a_branch(with_submodule, check, agent, "-C", folder)


def test_no_filter_of_a_submodules_is_run(with_submodule):
    planted = "git config filter.x.clean 'touch ~/ran; cat'; echo '* filter=x' > .gitattributes"
    agent = f"touch done; {SUBMODULES}; cd lib; {planted}; echo 2 > v"
    on_a_branch(with_submodule, "test -e done", agent)
    assert not (with_submodule.home / "ran").exists()


def test_a_clone_is_left_as_the_agents_left_it(repository):
    top, start = repository.dir, GitState.of(repository.dir)
    work = f"git checkout -qb work; echo >> data; {GIT} commit -qam one; git tag v1"
    shell(repository, f"{work}; git config x.y z; touch .git/hooks/pre-push")
    now = GitState.of(top)
    with start.applied(top, now):
        during = GitState.of(top)
        assert (during.refs, during.settings) == (start.refs, start.settings)
        assert repository.git("rev-parse", "HEAD^").strip() == start.head
    assert GitState.of(top) == now
    assert repository.git("branch", "--show-current").strip() == "work"
