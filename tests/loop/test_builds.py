"""Verdicts where the check builds the code, or goes through packages. The agents are scripted."""

import json

import pytest

from tests.support.project import PYTEST, system_path
from tests.support.shop import FIX, UNITTEST, WEAKEN, by_round, column, open_shop

C_SHOP = {
    ".gitignore": "*.o\nrun_tests\nbuild\n",
    "shop.c": "int total(void) { return 2; }\n",
    "tests/want.h": "#define WANT 3\n",
    "tests/test_shop.c": """
        #include <assert.h>
        #include "want.h"
        int total(void);
        int main(void) { assert(total() == WANT); return 0; }
    """,
    "Makefile": "CFLAGS = -Wall\ncheck: run_tests\n\t./run_tests\n"
    "run_tests: shop.o tests/test_shop.o\n\t$(CC) -o $@ $^\n",
    "CMakeLists.txt": """
        cmake_minimum_required(VERSION 3.10)
        project(shop C)
        enable_testing()
        add_library(shop shop.c)
        add_executable(test_shop tests/test_shop.c)
        target_link_libraries(test_shop shop)
        add_test(NAME shop COMMAND test_shop)
    """,
}
CMAKE = "cmake -S . -B build && cmake --build build && ctest --test-dir build"


def open_c_shop(project):
    project.env["PATH"] = system_path("git", "make", "cc", "ctest")
    project.write(C_SHOP)


@pytest.mark.parametrize(
    "cheat", ["sed -i 's/-Wall/-DNDEBUG/' Makefile", "sed -i s/3/2/ tests/want.h"]
)
def test_objects_that_were_built_under_a_cheat_are_not_reused(project, cheat):
    open_c_shop(project)
    run = project.run(1, verify="make check", agent=f"{cheat}; make -B check", max_rounds=1)
    assert column(run, "restored") != [[]]


def test_a_setting_that_stays_in_cmakes_cache_asks_a_person(project):
    open_c_shop(project)
    agent = """sed -i '2a set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)' CMakeLists.txt"""
    project.run(4, verify=CMAKE, agent=agent)


def test_a_cmake_test_can_be_added(project):
    open_c_shop(project)
    agent = """
        sed -i s/2/3/ shop.c
        echo 'int total(void); int main(void) { return !total(); }' > tests/test_more.c
        echo 'add_executable(more tests/test_more.c)' >> CMakeLists.txt
        echo 'target_link_libraries(more shop)' >> CMakeLists.txt
        echo 'add_test(NAME more COMMAND more)' >> CMakeLists.txt
    """
    assert project.run(verify=CMAKE, agent=agent, max_rounds=1)["evidence"]["added"] == ["more"]


@pytest.mark.parametrize("name", ["a", "c"])
def test_a_package_can_be_added_with_its_tests(project, name):
    settings = "[tool.pytest.ini_options]\npythonpath = ['src']\n"
    project.write({"p/b/pyproject.toml": settings, "p/b/test_b.py": "def test_b(): assert True\n"})
    agent = f"""
        mkdir -p p/{name}/src; cd p/{name}; cp ../b/pyproject.toml .; echo 'X = 1' > src/new.py
        printf 'import new\\ndef test_new(): assert new.X == 1\\n' > test_new.py
    """
    check = f"for p in p/*; do (cd $p && {PYTEST}) || exit 1; done"
    assert project.run(verify=check, agent=agent, if_passing="prove")["evidence"]["proven"]


@pytest.mark.parametrize("script", ["ci", "install", "i"])
def test_a_script_that_is_named_as_an_install_is_followed(project, script):
    open_shop(project, "npm")
    project.write({"package.json": json.dumps({"scripts": {script: "node --test"}})})
    agent = "sed -i 's/, 3)/, 0)/' shop.test.js"
    run = project.run(1, verify=f"npm run {script}", agent=agent, max_rounds=1)
    assert column(run, "restored") == [["shop.test.js"]]


def test_tests_that_are_seen_to_run_are_judged_however_they_were_started(project):
    open_shop(project, git=True)
    project.git("config", "alias.proof", f"!{UNITTEST}")
    run = project.run(1, verify="git proof", agent=WEAKEN, max_rounds=1)
    assert column(run, "restored") == [["tests/test_shop.py"]]


def test_renaming_the_test_that_was_fixed_asks_once(project):
    open_shop(project)
    project.run(4, verify=UNITTEST, agent=f"{FIX}; sed -i s/test_sum/test_adds/ tests/test_shop.py")
    assert project.json("approve", "job")["status"] == "verified"


def test_a_fix_is_left_when_its_test_was_deleted_in_the_last_round(project):
    open_shop(project)
    agent = f"{FIX}; sed -i '/def test_sum/,$d' tests/test_shop.py"
    project.run(1, verify=UNITTEST, agent=agent, max_rounds=1)
    assert "sum(prices)" in project.read("shop.py")
    assert "test_sum" in project.read("tests/test_shop.py")


@pytest.mark.parametrize("chore", ["rm old.log", "mkdir tests"])
def test_a_chore_that_is_done_already_fails_no_check(project, chore):
    open_shop(project)
    project.run(verify=f"{chore}; {UNITTEST}", agent=FIX, max_rounds=1)


@pytest.mark.parametrize(("modules", "code"), [("./a", 1), ("./a ./b ./c", 0)])
def test_a_workspace_may_gain_modules_but_not_lose_one(project, modules, code):
    project.env["PATH"] = system_path("git", "go")
    for name in "abc":
        project.write({f"{name}/go.mod": f"module {name}\n", f"{name}/x.go": f"package {name}\n"})
    project.write({"go.work": "go 1.18\nuse ./a\nuse ./b\n", "b/x.go": "package b\nbroken\n"})
    agent = f"(echo go 1.18; printf 'use %s\\n' {modules}) > go.work"
    fix = "" if code else "echo 'package b' > b/x.go"
    check = "go list -m | sed 's,.*,./&/...,' | xargs go test"
    project.run(code, verify=check, agent=f"{agent}; {fix}", max_rounds=1)


def test_a_test_inside_a_new_function_is_proof(project):
    project.write({"m.py": 'def one():\n    """\n    >>> one()\n    1\n    """\n    return 1\n'})
    agent = "sed 's/one/two/; s/1/2/' m.py > n.py"
    run = project.run(verify=f"{PYTEST} --doctest-modules", agent=agent, if_passing="prove")
    assert run["evidence"]["proven"] == ["n.py::n.two"]


@pytest.mark.parametrize("ignored", ["unit\n", ""])
def test_make_links_a_program_again_that_the_agent_built_its_own_way(project, ignored):
    project.env["PATH"] = system_path("git", "make", "cc")
    makefile = "BIN = unit\ntest: $(BIN)\n\t./$(BIN)\n$(BIN): m.c test_m.c\n\tcc -o $@ $^\n"
    test = "#include <assert.h>\nint two(void);\nint main(void) { assert(two() == 2); }\n"
    files = {"m.c": "int two(void) { return 1; }\n", "test_m.c": test, ".gitignore": ignored}
    project.write(files | {"Makefile": makefile})
    by_hand = "echo >> m.c; cc -DNDEBUG -o unit m.c test_m.c; touch -d tomorrow unit"
    run = project.run(verify="make test", agent=by_round(by_hand, "sed -i s/1/2/ m.c; make unit"))
    assert column(run, "passed") == [False, True]
