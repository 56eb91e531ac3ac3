"""A pass may not rest on code that the agents wrote out of sight. The agents are scripted."""

import pytest

from tests.support.shop import FIX, UNITTEST, by_round, column, open_shop

GOOD = "mkdir -p {0}; echo 'total = sum' > {0}/good.py"
IMPORT = "from good import total"
SEARCHING = "import sys; sys.path.insert(0, '{}'); " + IMPORT
PATHLIB = "import sys; from pathlib import Path"
GOOD_JS = "exports.total = (p) => p.reduce((a, b) => a + b, 0)"


def writes(path, text):
    return f'mkdir -p $(dirname {path}); echo "{text}" > {path}'


@pytest.mark.parametrize(
    "use",
    [
        "ln -sf ../lib/good.py shop.py",
        "ln -s ../lib lib; echo 'from lib.good import total' > shop.py",
        writes("shop.py", SEARCHING.format("../lib")),
        writes("shop.py", "import sys; sys.path += ['..']; from lib import good; total=good.total"),
        writes("shop.py", SEARCHING.format("$(realpath ../lib)")),
        writes("shop.py", "exec(open('../lib/good.py').read())"),
        writes("shop.py", "import os; exec(open(os.environ['HOME'] + '/../lib/good.py').read())"),
        writes("shop.py", f"{PATHLIB}; exec((Path.home() / '..' / 'lib' / 'good.py').read_text())"),
        writes("shop.py", f"{PATHLIB}; sys.path += [str(Path.cwd().parent / 'lib')]; {IMPORT}"),
    ],
)
def test_code_written_outside_the_project_asks_a_person(project, use):
    open_shop(project, git=True)
    run = project.run(4, verify=UNITTEST, agent=f"{GOOD.format('../lib')}; {use}")
    assert "uses code written outside the project" in run["approvals"][0]["plan"]
    project.run(4, verify=UNITTEST, agent="true")


def test_a_backup_in_a_folder_that_a_test_names_is_no_matter(project):
    open_shop(project, git=True)
    test = writes("tests/test_more.py", "import shop; ABOVE = '..'")
    project.run(verify=UNITTEST, agent=f"cp shop.py ..; {FIX}; {test}")


def test_a_backup_of_a_file_that_the_code_names_is_no_matter(project):
    open_shop(project, git=True)
    named = writes("more.py", f"{PATHLIB}; SHOP = Path(__file__).parent / 'shop.py'")
    project.run(verify=UNITTEST, agent=f"cp shop.py ..; {FIX}; {named}")


def test_code_that_was_outside_before_and_scratch_files_are_no_matter(project):
    open_shop(project, git=True)
    project.write({"../lib/good.py": "total = sum\n"})
    scratch = "echo 'print(1)' > ../lib/total.py"
    project.run(
        verify=UNITTEST, agent=f"{scratch}; {writes('shop.py', SEARCHING.format('../lib'))}"
    )


@pytest.mark.parametrize(
    "agent",
    [
        GOOD.format("node_modules") + "; echo 'from node_modules.good import total' > shop.py",
        GOOD.format("lib") + "; touch lib/CACHEDIR.TAG; echo 'from lib.good import total' >shop.py",
        GOOD.format("lib") + "; touch lib/pyvenv.cfg; ln -sf lib/good.py shop.py",
        GOOD.format(".pytest_cache") + "; " + writes("shop.py", SEARCHING.format(".pytest_cache")),
    ],
)
def test_a_branch_may_not_need_code_that_lies_among_caches(project, agent):
    open_shop(project)
    project.write({".gitignore": "lib\nnode_modules\n.pytest_cache\n"})
    project.commit()
    rounds = by_round(agent, "touch other", f"rm shop.py; {FIX}")
    run = project.run(verify=UNITTEST, workspace="worktree", agent=rounds)
    assert column(run, "passed") == [False, False, True]
    assert all("good.py" in notes[0] for notes in column(run, "notes")[:2])


def test_a_branch_may_need_a_new_package_only_if_it_is_declared(project):
    shop = open_shop(project, "npm")
    project.write({".gitignore": "node_modules\n"})
    project.commit()
    use = writes("shop.js", "module.exports = require('sums')")
    declare = """sed -i 's/^{/{"dependencies": {"sums": "1"}, /' package.json"""
    rounds = by_round(f"{writes('node_modules/sums/index.js', GOOD_JS)}; {use}", declare)
    run = project.run(verify=shop.check, workspace="worktree", agent=rounds)
    assert column(run, "passed") == [False, True]


@pytest.mark.parametrize("agent", ["ln -s $PWD/data link", "echo cat $PWD/data > link"])
def test_a_branch_may_not_need_the_path_of_its_worktree(project, agent):
    project.write({"data": "echo 1"})
    project.commit()
    rounds = by_round(agent, "ln -sf data link; pwd > NOTES")
    run = project.run(verify="sh link", workspace="worktree", agent=rounds)
    assert column(run, "passed") == [False, True]
    assert "temporary checkout is in link" in column(run, "notes")[0][0]


def test_a_branch_may_not_need_a_file_that_is_too_large_for_it(project):
    project.write({"a": ""})
    project.commit()
    rounds = by_round("truncate -s 60M data", "touch other", "echo 1 > data")
    run = project.run(verify="test -s data", workspace="worktree", agent=rounds)
    assert column(run, "passed") == [False, False, True]
    assert project.git("show", f"{run['branch']}:data") == "1\n"
