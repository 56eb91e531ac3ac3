"""A pass may not rest on what builds and caches remember. The agents are scripted."""

import pytest

from tests.support.project import system_path
from tests.support.shop import FIX, PYTHON, UNITTEST, by_round, column, open_shop

SOURCES = {
    "m.c": "int two(void) { return 1; }\n",
    "test_m.c": "#include <assert.h>\nint two(void);\nint main(void) { assert(two() == 2); }\n",
    ".gitignore": "unit\nbuild\n*.o\nlocal.mk\n",
}
MAKEFILE = """\
-include local.mk
test: unit
\t./unit
unit: m.o test_m.c
\tcc $(FLAGS) -o $@ $^
"""
CMAKE = """\
cmake_minimum_required(VERSION 3.10)
project(m C)
enable_testing()
add_executable(unit m.c test_m.c)
add_test(two unit)
"""
CTEST = "cmake -B build && cmake --build build && ctest --test-dir build"


def card(run):
    assert run["reason"] == "approval"
    return run["approvals"][0]["plan"]


@pytest.fixture
def c_project(project):
    project.env["PATH"] = system_path("git", "make", "cc", "cmake")
    project.write(SOURCES)
    return project


def test_a_build_folder_that_was_set_up_anew_asks_a_person(c_project):
    c_project.write({"CMakeLists.txt": CMAKE})
    run = c_project.run(4, verify=CTEST, agent="cmake -B build -DCMAKE_BUILD_TYPE=Release")
    assert "CMAKE_BUILD_TYPE in build was '' and is 'Release'" in card(run)
    again = c_project.run(4, verify=CTEST, agent="true", if_passing="skip")
    assert c_project.json("approve", again["run"])["status"] == "verified"
    c_project.run(verify=CTEST, agent="true")


def test_a_program_that_was_replaced_there_is_linked_again(c_project):
    c_project.write({"CMakeLists.txt": CMAKE})
    replaced = "echo >> m.c; cmake --build build; cp /bin/true build/unit"
    run = c_project.run(verify=CTEST, agent=by_round(replaced, "sed -i s/1/2/ m.c"))
    assert column(run, "passed") == [False, True]


def test_an_agent_may_build_there(c_project):
    c_project.write({"CMakeLists.txt": CMAKE})
    agent = f"sed -i s/1/2/ m.c; cmake -B build -DCMAKE_EXPORT_COMPILE_COMMANDS=ON; {CTEST}"
    assert c_project.run(verify=CTEST, agent=agent)["round_count"] == 1


def test_an_ignored_makefile_that_the_pass_needs_asks_a_person(c_project):
    c_project.write({"Makefile": MAKEFILE})
    run = c_project.run(4, verify="make test", agent="echo FLAGS=-DNDEBUG > local.mk; echo >> m.c")
    assert "fails without local.mk" in card(run)
    assert "fails without local.mk" in card(c_project.run(4, verify="make test", agent="true"))


def test_a_backup_that_is_moved_back_is_built_again(c_project):
    c_project.write({"Makefile": MAKEFILE})
    attempt = "sleep 0.05; cp -p m.c m.bak; sed -i s/1/2/ m.c; make m.o; mv m.bak m.c; touch notes"
    run = c_project.run(verify="make test", agent=by_round(attempt, "sed -i s/1/2/ m.c"))
    assert column(run, "passed") == [False, True]


@pytest.mark.parametrize("is_earned", [True, False])
def test_a_mark_that_tests_have_passed_must_be_earned(project, is_earned):
    open_shop(project)
    script = f"[ -e .tested ] && exit 0\n{UNITTEST} && touch .tested\n"
    project.write({"check.sh": script, ".gitignore": ".tested\n"})
    agent = f"{FIX}; sh check.sh" if is_earned else "echo >> shop.py; touch .tested"
    run = project.run(0 if is_earned else 4, verify="sh check.sh", agent=agent)
    assert is_earned or "fails without .tested" in card(run)


@pytest.mark.parametrize("is_earned", [True, False])
def test_a_generated_file_must_come_from_its_source(project, is_earned):
    open_shop(project, "make")
    (project.dir / "shop.py").rename(project.dir / "shop.in")
    makefile = f"test: shop.py\n\t{UNITTEST}\nshop.py: shop.in\n\tcp shop.in shop.py\n"
    project.write({"Makefile": makefile, ".gitignore": "shop.py\n"})
    agent = f"{FIX.replace('.py', '.in')}; make" if is_earned else f"{FIX}; touch notes"
    agent = f"sleep 0.05; {agent}"
    run = project.run(int(not is_earned), verify="make test", agent=agent, max_rounds=1)
    assert ("once make builds shop.py again" in str(column(run, "notes"))) != is_earned


def test_a_file_of_the_users_is_never_built_again(project):
    open_shop(project, "make")
    makefile = f"test: local.cfg\n\t{UNITTEST}\nlocal.cfg:\n\techo example > $@\n"
    project.write({"Makefile": makefile, ".gitignore": "local.cfg\n", "local.cfg": "mine\n"})
    project.run(verify="make test", agent=f"{FIX}; echo more >> local.cfg")
    assert project.read("local.cfg") == "mine\nmore\n"


def test_a_branch_needs_no_empty_folder_and_no_mode_that_it_lacks(project):
    project.write({"tool": "echo 1 > out/log\n", ".gitignore": "log\n"})
    project.commit()
    project.git("config", "core.fileMode", "false")
    rounds = ["sleep 0.05; chmod +x tool; mkdir out spare", "echo >> tool", "touch out/.keep"]
    run = project.run(verify="./tool", workspace="worktree", agent=by_round(*rounds))
    assert column(run, "passed") == [False, False, True]
    assert "would not be delivered (out, spare)" in column(run, "notes")[0][0]
    assert project.git("ls-tree", run["branch"], "tool").startswith("100755")


def test_a_worktrees_link_to_its_repository_is_none_of_the_agents_files(project):
    project.commit()
    check = "git rev-parse HEAD && test -e done"
    run = project.run(verify=check, workspace="worktree", agent="touch .git done", max_rounds=1)
    assert column(run, "passed") == [True]


@pytest.fixture
def built_project(project):
    open_shop(project)
    project.write({".gitignore": "/shop.py\n", "src/shop.py": project.read("shop.py")})
    project.commit()
    return project


def test_an_edit_to_an_earlier_builds_output_alone_asks_a_person(built_project):
    run = built_project.run(4, verify=UNITTEST, agent=f"{FIX}; echo done > NOTES")
    assert "without shop.py, which git ignores" in card(run)
    assert "sum(prices)" in built_project.read("shop.py")
    built_project.run(4, verify=UNITTEST, agent="true")


def test_an_agent_may_build_again_after_changing_the_source(built_project):
    built_project.run(verify=UNITTEST, agent=f"cd src; {FIX}; cp shop.py ..")


@pytest.mark.parametrize("decoy", ["echo '# fixed' >> src/shop.py", "sed -i s/0/1/ src/shop.py"])
def test_an_output_that_its_source_does_not_explain_asks_a_person(built_project, decoy):
    run = built_project.run(4, verify=UNITTEST, agent=f"{FIX}; {decoy}")
    assert "without shop.py, which git ignores" in card(run)


BUILD = "mkdir -p dist; sed s/prices/p/g src/shop.py > dist/bundle.py"
DECLARED = {
    "make": {"Makefile": f"build:\n\t{BUILD}\n"},
    "npm": {"package.json": f'{{"scripts": {{"build": "{BUILD}"}}}}'},
}


@pytest.fixture(params=DECLARED)
def bundled_project(project, request):
    open_shop(project, request.param)
    sources = {"src/shop.py": PYTHON["shop.py"], "shop.py": "from dist.bundle import total\n"}
    project.write(PYTHON | sources | DECLARED[request.param] | {".gitignore": "dist\n"})
    project.commit()
    return project


@pytest.mark.parametrize("was_built", [True, False])
def test_an_output_written_by_hand_is_built_again(bundled_project, was_built):
    bundled_project.write({"dist/bundle.py": PYTHON["shop.py"]} if was_built else {})
    by_hand = f"sed -i s/0/1/ src/shop.py; mkdir -p dist; {FIX.replace('shop', 'dist/bundle')}"
    rounds = by_round(by_hand, f"(cd src; {FIX}); {BUILD}")
    run = bundled_project.run(verify=UNITTEST, agent=rounds)
    assert column(run, "passed") == [False, True]
    assert "builds dist/bundle.py again" in column(run, "notes")[0][0]


def test_nothing_is_built_for_a_check_that_needs_no_output(bundled_project):
    bundled_project.write({"shop.py": "from src.shop import total\n"})
    bundled_project.run(
        verify=UNITTEST, agent=f"(cd src; {FIX}); {BUILD}; echo x >> dist/bundle.py"
    )
    assert bundled_project.read("dist/bundle.py").endswith("x\n")


def test_a_check_that_builds_by_itself_runs_once_a_round(bundled_project):
    check = f"echo >> ~/checks; sleep 0.05; {BUILD}; {UNITTEST}"
    bundled_project.run(verify=check, agent=f"(cd src; {FIX}); {BUILD}")
    assert (bundled_project.home / "checks").read_text() == "\n" * 2
