"""Runs in a worktree, with scripted agents."""

import os
import shutil
import subprocess
import sys
import sysconfig

import pytest

from tests.support.files import tree
from tests.support.project import need, system_path, wait_for
from tests.support.replies import call, say
from tests.support.shop import FIX, TESTS, UNITTEST, WEAKEN, by_round, column, open_shop


def in_worktree(project, *args, code=0, **keys):
    return project.json("run", project.spec(**keys), "--worktree", *args, code=code)


def on_branch(project, run):
    """The files that the branch's last commit changes."""
    return project.git("show", "--format=", "--name-only", run["branch"]).split()


def test_a_verified_run_leaves_a_branch_and_nothing_else(project):
    open_shop(project)
    project.write({".gitignore": ".env\n", ".gitattributes": "*.bat eol=crlf\n", "old": "1"})
    project.commit()
    for hook in ("post-checkout", "pre-commit", "reference-transaction", "post-index-change"):
        project.write({f".git/hooks/{hook}": f"#!/bin/sh\ntouch {project.root}/hooked\n"})
    project.write({"draft": "mine", ".env": "secret", "node_modules/x": "1"})
    (project.dir / "old").unlink()
    before, index = tree(project.dir), (project.dir / ".git/index").read_bytes()
    run = in_worktree(
        project,
        setup='cp "$LOOPCTL_ORIGINAL/.env" .; touch installed',
        verify=f"touch report; test -e installed -a -e draft -a -e .env -a ! -e old && {UNITTEST}",
        agent=by_round(WEAKEN, f"{FIX}; printf 'a\\r\\n' > go.bat"),
    )
    assert (tree(project.dir), (project.dir / ".git/index").read_bytes()) == (before, index)
    assert not (project.root / "hooked").exists()
    assert run["branch"] == f"loopctl/job-{run['run']}"
    assert on_branch(project, run) == ["go.bat", "shop.py"] == project.json("diff")["files"]
    assert project.git("cat-file", "-s", f"{run['branch']}:go.bat") == "2\n"
    carried = project.git("diff", "--name-status", "main", f"{run['branch']}~")
    assert carried.split() == ["A", "draft", "D", "old"]
    assert "Uncommitted work was carried over" in run["notices"][0]
    assert run["branch"] in project.loopctl("undo", code=2).stderr


def test_a_failed_run_leaves_no_branch_but_a_diff(project):
    project.commit()
    run = in_worktree(project, verify="false", agent="touch tried", max_rounds=1, code=1)
    assert (run["branch"], project.git("branch")) == (None, "* main\n")
    assert project.json("diff")["files"] == ["tried"]


def test_what_cannot_have_a_worktree_makes_no_run(project):
    def refusal(verify="true"):
        spec = project.spec(verify=verify, agent="true", workspace="worktree")
        return project.loopctl("run", spec, code=2).stderr

    assert "needs a git repository" in refusal()
    project.git("init", "-q")
    assert "needs a commit" in refusal()
    project.commit()
    assert "would test the original" in refusal(f"cd {project.dir} && true")
    project.write({".gitignore": "check.sh\n", "check.sh": "#!/bin/sh\n"})
    assert "which git ignores" in refusal("./check.sh")
    assert project.json("runs") == []
    assert not list(project.state.glob("worktrees/*"))


def test_runs_go_side_by_side_with_each_other_and_with_one_in_place(project):
    project.commit()
    meet = "touch ~/at-$LOOPCTL_RUN; until [ $(ls ~/at-* | wc -l) = 3 ]; do sleep 0.05; done"
    spec = project.spec(verify="true", agent=f"{meet}; touch $LOOPCTL_RUN")
    started = [project.start("run", spec, "--json", *["--worktree"] * n) for n in (1, 1, 0)]
    *apart, here = (project.finish(process, 0).json for process in started)
    assert [on_branch(project, run) for run in apart] == [[run["run"]] for run in apart]
    assert list(tree(project.dir)) == [here["run"]]


def test_a_subfolder_with_its_own_spec_and_a_confined_agent(project, model):
    project.write({"app/check.sh": "cat ../lib/a && test -e done", "lib/a": "1"})
    spec = project.spec("work/app/job.yaml", verify='sh "$LOOPCTL_LOOP_DIR/check.sh"')
    project.commit()
    rounds = ("echo true > check.sh; echo >> job.yaml", "git status && touch done ../lib/b")
    model.script = [x for work in rounds for x in (call("shell", command=work), say("Done."))]
    run = project.json("run", spec, "--worktree", "-C", "app")
    assert column(run, "restored") == [["check.sh"], []]
    assert on_branch(project, run) == ["app/done", "lib/b"]
    assert project.git("status", "--porcelain") == ""


@pytest.mark.parametrize("deleted", [False, True], ids=["kept", "deleted"])
def test_resume_after_a_crash(project, deleted):
    project.write({".gitignore": "installed\n"})
    project.commit()
    agent = by_round("touch a", "test -e ~/crash && touch b || { touch ~/crash; sleep 600; }")
    spec = project.spec(verify="ls a b installed", setup="touch installed", agent=agent)
    process = project.start("run", spec, "--worktree")
    wait_for((project.home / "crash").exists)
    process.kill()
    process.wait()
    if deleted:
        shutil.rmtree(project.state / "worktrees")
    assert on_branch(project, project.json("resume")) == ["a", "b"]


def test_a_graph_is_set_up_and_delivered_and_so_is_its_fork(project):
    graph = """
        from loopctl import graph

        @graph(id="two")
        def two(g):
            g.sh("one", "cp installed a")
            g.sh("two", "cp installed b-$LOOPCTL_RUN")
    """
    project.write({"../two.py": graph})
    project.commit()
    run = in_worktree(project, graph="two.py", setup="touch installed")
    assert on_branch(project, run) == ["a", f"b-{run['run']}"]
    fork = project.json("fork", run["run"], "--from", "two")
    assert on_branch(project, fork) == [f"b-{fork['run']}"]
    assert "a" in project.git("ls-tree", "--name-only", fork["branch"]).split()


def test_state_inside_the_repository(project):
    project.commit()
    project.env["LOOPCTL_HOME"] = str(project.dir / "state")
    run = in_worktree(project, verify="test -e a", agent="touch a")
    assert project.git("ls-tree", "-r", "--name-only", run["branch"]) == "a\n"


def install_editable(project, package_dir):
    """A virtualenv in the project, with the project installed in it by setuptools' own hook."""
    pytest.importorskip("setuptools")
    setup = f"import setuptools; setuptools.setup(name='shop', packages=['shop'], {package_dir})"
    project.write({"setup.py": setup, ".gitignore": ".venv\n*.egg-info\n"})
    venv, wheels = project.dir / ".venv", project.root / "wheels"
    build = f"from setuptools.build_meta import build_editable; build_editable({str(wheels)!r})"
    wheels.mkdir()
    for args in (["-c", build], ["-m", "venv", "--without-pip", venv]):
        subprocess.run([sys.executable, *args], cwd=project.dir, env=project.env, check=True)
    packages = sysconfig.get_path("purelib", vars={"base": str(venv)})
    shutil.unpack_archive(next(wheels.glob("*.whl")), packages, "zip")
    project.env["PATH"] = f"{venv}/bin:{project.env['PATH']}"
    project.commit()
    return os.listdir(packages)


@pytest.mark.parametrize(
    ("folder", "package_dir", "has_finder"),
    [("src/shop", "package_dir={'': 'src'}", False), ("lib", "package_dir={'shop': 'lib'}", True)],
    ids=["path", "finder"],
)
def test_the_check_tests_the_copy_and_not_an_editable_install(
    project, folder, package_dir, has_finder
):
    project.write({f"{folder}/__init__.py": "from shop.sums import total\n", "test_shop.py": TESTS})
    project.write({f"{folder}/sums.py": "total = sum\n"})
    installed = install_editable(project, package_dir)
    assert any(name.endswith("_finder.py") for name in installed) == has_finder
    agent = by_round(
        f"echo 'total = len' > {folder}/sums.py",
        f"mv {folder} ~/moved",
        f"mv ~/moved {folder}; echo 'total = sum  # again' > {folder}/sums.py",
    )
    run = in_worktree(project, verify=UNITTEST, agent=agent)
    assert [run["baseline"]["passed"], *column(run, "passed")] == [True, False, False, True]
    spec = project.spec(verify=f"PYTHONPATH=. {UNITTEST}", agent="true")
    assert "editable install" in project.loopctl("run", spec, "--worktree", code=2).stderr
    spec = project.spec(verify=UNITTEST, agent="true", setup="pip install -e .")
    assert "for good" in project.loopctl("run", spec, "--worktree", code=2).stderr


def test_search_paths_lead_to_the_copy(project):
    project.write({"src/value.py": "x = 1", "bin/tool": "#!/bin/sh\nexit 1\n"})
    project.write({"../site/sitecustomize.py": "import builtins; builtins.two = 2"})
    project.commit()
    project.env["PATH"] += f":{project.dir}/bin"
    project.env["PYTHONPATH"] = f"{project.dir}/src:{project.root}/site"
    run = in_worktree(
        project,
        verify=["tool", "python -c 'import value; assert value.x == two'"],
        agent="echo 'x = 2' > src/value.py; echo '#!/bin/sh' > bin/tool",
    )
    assert column(run, "passed") == [True]


def test_workspace_links_to_the_original_are_refused(project):
    project.env["PATH"] = system_path("git", "node", "npm")
    project.write({"package.json": '{"workspaces": ["lib"]}', ".gitignore": "node_modules\n"})
    project.write({"lib/package.json": '{"name": "@a/lib"}', "lib/index.js": "process.exit(1)"})
    install = "npm install --offline --no-audit --no-fund --no-update-notifier"
    subprocess.run(
        [need("npm"), *install.split()[1:]], cwd=project.dir, env=project.env, check=True
    )
    project.commit()
    keys = {"verify": "node -e \"require('@a/lib')\"", "agent": ": > lib/index.js"}
    run = in_worktree(project, setup='ln -s "$LOOPCTL_ORIGINAL/node_modules" .', code=5, **keys)
    assert run["reason"] == "check_unrunnable"
    assert "node_modules/@a/lib leads to" in run["message"]
    assert on_branch(project, in_worktree(project, setup=install, **keys)) == ["lib/index.js"]


def test_staged_renamed_and_nested_work_is_carried_over_or_named(project):
    project.write({"a": "1", "folder/b": "1", "file": "1", "module/c": "1"})
    for args in (["init", "-q"], ["add", "c"], ["commit", "-qm", "Work"]):
        project.git("-C", "module", *args)
    project.commit()
    project.git("mv", "a", "moved")
    shutil.rmtree(project.dir / "folder")
    (project.dir / "file").unlink()
    project.write({"folder": "2", "file/d": "2", "nested/e": "2"})
    project.git("init", "-q", "nested")
    run = in_worktree(project, verify="ls moved folder file/d", agent="touch new module/new")
    listed = project.git("ls-tree", "-r", "--name-only", run["branch"]).split()
    assert listed == ["file/d", "folder", "module", "moved", "new"]
    assert "Not carried over to the worktree: nested/." in run["notices"]
    assert "Changes in submodules are not on the branch: module/new." in run["notices"]
