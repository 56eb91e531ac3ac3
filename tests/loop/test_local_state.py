"""A pass may not rest on what builds and caches remember. The agents are scripted."""

import pytest

from tests.support.project import system_path
from tests.support.shop import FIX, UNITTEST, by_round, column, open_shop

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
STAMPED = f"test: .tested\n.tested: shop.py\n\t{UNITTEST}\n\ttouch $@\n"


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
    open_shop(project, "make")
    project.write({"Makefile": STAMPED, ".gitignore": ".tested\n"})
    agent = f"{FIX}; make test" if is_earned else "echo >> shop.py; sleep 0.05; touch .tested"
    run = project.run(0 if is_earned else 4, verify="make test", agent=agent)
    assert is_earned or "fails without .tested" in card(run)
