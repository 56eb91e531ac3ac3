"""`undo` mends what the run did to a repository, and not what the user did."""

import pytest

from tests.support.replies import call, say

AS_AGENT = "git -c user.name=A -c user.email=a@example.invalid"


def with_two_commits(project):
    project.write({"a": "1", "b": "1", "old": "1"})
    project.commit()
    project.write({"a": "2", "new": "2"})
    (project.dir / "old").unlink()
    project.commit()


def refs_and_status(project):
    return [project.git(*x.split()) for x in ("for-each-ref", "stash list", "status --porcelain")]


@pytest.mark.parametrize("how", ["--hard", "--mixed", "--soft", "--keep"])
@pytest.mark.parametrize("staged", [{}, {"a": "staged", "b": "staged"}], ids=["clean", "staged"])
def test_the_index_follows_a_branch_that_is_moved_forward(project, how, staged):
    with_two_commits(project)
    project.write(staged)
    project.git("add", "-A")
    before = refs_and_status(project), project.git("ls-files", "--stage")
    project.run(verify="true", agent=f"git reset -q {how} HEAD~; true")
    project.loopctl("undo")
    assert (refs_and_status(project), project.git("ls-files", "--stage")) == before


def tidy_while_the_model_thinks(project, model, command):
    with_two_commits(project)
    for name in ("mine", "other"):
        project.git("branch", name)
    project.write({"b": "stashed"})
    project.git("stash", "-q")

    def tidy(_):
        for each in ("reset -q HEAD~", "branch -D mine", "stash pop"):
            project.git(*each.split())
        return call("shell", command=command)

    model.script = [tidy, say("Done.")]
    return project.run(verify="true", review="off")


def test_the_users_own_git_commands_stand(project, model):
    run = tidy_while_the_model_thinks(project, model, "git status")
    after, done = refs_and_status(project), project.json("undo", "--all")
    assert (run["notices"], done["git"], refs_and_status(project)) == ([], [], after)


def test_refs_that_both_the_user_and_the_run_changed_are_only_named(project, model):
    tidy_while_the_model_thinks(project, model, "git branch -D other")
    after, done = refs_and_status(project), project.json("undo")
    assert (len(done["left_alone"]), refs_and_status(project)) == (3, after)
    project.loopctl("undo", "--all")
    assert "other" in project.git("branch") and not project.git("stash", "list")


@pytest.mark.parametrize(
    "then", ["true", "git reflog expire --expire=now --all; git gc --prune=now"]
)
def test_a_commit_of_a_detached_head_gets_a_branch(project, then):
    project.commit()
    project.git("checkout", "-q", "--detach")
    project.git("commit", "-qm", "Mine", "--allow-empty")
    tip = project.git("rev-parse", "HEAD")
    run = project.run(verify="true", agent=f"git checkout -q main; {then}")["run"]
    project.loopctl("undo")
    assert project.git("rev-parse", f"HEAD-before-{run}") == tip
    assert project.json("undo")["git"] == []


def test_undo_names_the_branch_that_it_makes_for_a_rewritten_one(project):
    with_two_commits(project)
    run = project.run(verify="true", agent=f"{AS_AGENT} commit -q --amend -m Other")["run"]
    said = project.loopctl("undo").stdout
    assert f"main-before-{run}" in said and "refs/heads/main at" not in said


def test_undo_says_that_the_run_switched_branch(project):
    with_two_commits(project)
    project.run(verify="true", agent="git checkout -qb other HEAD~")
    for options in (["--dry-run"], []):
        said = project.loopctl("undo", *options).stdout
        assert "began on main" in said and "changes to other" in said


@pytest.mark.parametrize("has_commits", [False, True])
def test_a_repository_with_sha256(project, has_commits):
    project.git("init", "-q", "-b", "main", "--object-format=sha256")
    if has_commits:
        with_two_commits(project)
    project.write({"a": "staged"})
    project.git("add", "a")
    before = refs_and_status(project)
    project.run(verify="true", agent="rm -rf .git")
    project.loopctl("undo")
    assert refs_and_status(project) == before
