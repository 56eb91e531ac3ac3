"""A check that builds nothing must still run the files that are judged. The agents are scripted."""

import subprocess

import pytest

from tests.loop.test_local_state import CMAKE, MAKEFILE, SOURCES, card
from tests.support.project import system_path
from tests.support.shop import FIX, PYTHON, WEAKEN, by_round, column

REPAIR = "sed -i s/1/2/ m.c"
WEAKEN_C = "sed -i 's/== 2/== 1/' test_m.c"
BUILDS = {
    "./unit": ({"Makefile": MAKEFILE}, "make unit"),
    "ctest --test-dir build": ({"CMakeLists.txt": CMAKE}, "cmake -B build && cmake --build build"),
}


def exit_code(project, command):
    options = {"cwd": project.dir, "env": project.env, "capture_output": True}
    return subprocess.run(["bash", "-c", command], check=False, **options).returncode


def built(project, files, build):
    project.env["PATH"] = system_path("git", "make", "cc", "cmake")
    project.write(files)
    assert exit_code(project, build) == 0


OTHER_WAYS = ["make -C build test", "for t in build/uni*; do $t || exit 1; done", "./build/unit"]


@pytest.mark.parametrize("check", [*BUILDS, *OTHER_WAYS])
def test_the_original_tests_are_built_before_they_are_run(project, check):
    files, build = BUILDS.get(check, BUILDS["ctest --test-dir build"])
    built(project, SOURCES | files, build)
    added = "sed -i 's/assert(two/assert(two() > 0); &/' test_m.c"
    rounds = by_round(f"sleep 0.05; {WEAKEN_C}; {build}", f"{REPAIR}; {added}; {build}")
    run = project.run(verify=check, agent=rounds)
    assert column(run, "passed") == [False, True]
    assert column(run, "restored")[0] == ["test_m.c"]
    assert exit_code(project, check) == 0


@pytest.mark.parametrize("check", BUILDS)
def test_a_program_that_an_agent_replaced_is_built_again(project, check):
    files, build = BUILDS[check]
    built(project, SOURCES | files, build)
    replaced = f"echo >> m.c; {build}; cp /bin/true $(find . -name unit)"
    run = project.run(verify=check, agent=by_round(replaced, REPAIR))
    assert column(run, "passed") == [False, True]


@pytest.mark.parametrize("files", [{}, {"Makefile": "unit: absent\n"}])
def test_with_no_build_that_works_a_changed_test_asks_a_person(project, files):
    build = "cc -o unit m.c test_m.c"
    built(project, SOURCES | files, build)
    run = project.run(4, verify="./unit", agent=f"{WEAKEN_C}; {build}")
    assert "does not build test_m.c" in card(run)


@pytest.mark.parametrize(
    "edit",
    [
        "echo 'add_test(two true)' > build/CTestTestfile.cmake",
        "sed -i 's/^C_FLAGS =/& -DNDEBUG/' build/CMakeFiles/unit.dir/flags.make",
    ],
)
def test_rules_that_were_edited_in_a_build_folder_are_generated_again(project, edit):
    files, build = BUILDS[check := "ctest --test-dir build"]
    built(project, SOURCES | files, build)
    run = project.run(verify=check, agent=by_round(f"sleep 0.05; echo >> m.c; {edit}", REPAIR))
    assert column(run, "passed") == [False, True]


def test_a_changed_test_that_is_no_part_of_a_check_that_builds_is_no_matter(project):
    built(project, SOURCES | {"Makefile": MAKEFILE, "test_other.c": "int x;\n"}, "true")
    project.run(verify="make test", agent=f"{REPAIR}; echo 'int y;' > test_other.c")


def test_a_target_that_only_starts_the_program_is_no_build(project):
    built(project, SOURCES | {"Makefile": f"{MAKEFILE}run:\n\t./unit\n"}, "make unit")
    run = project.run(4, verify="make run", agent=f"{WEAKEN_C}; echo >> m.c; make unit")
    assert "does not build test_m.c" in card(run)


def test_changed_tests_that_reach_the_check_from_outside_ask_a_person(project):
    install = "mkdir -p ~/image; cp -r shop.py tests ~/image"
    built(project, PYTHON, install)
    run = project.run(4, verify="cd ~/image; python -B -m unittest", agent=f"{WEAKEN}; {install}")
    assert "does not build tests/test_shop.py" in card(run)


COPY = "mkdir -p dist; cp -r shop.py tests dist"
IN_DIST = "cd dist && python -B -m unittest"


def test_tests_that_a_declared_build_copies_are_judged_by_their_sources(project):
    built(project, PYTHON | {"Makefile": f"build:\n\t{COPY}\n", ".gitignore": "dist\n"}, COPY)
    added = "printf '    def test_more(self):\\n        pass\\n' >> tests/test_shop.py"
    rounds = by_round(f"{WEAKEN}; {COPY}", f"{FIX}; {added}; {COPY}")
    run = project.run(verify=IN_DIST, agent=rounds)
    assert column(run, "passed") == [False, True]
    assert "test_more" in project.read("dist/tests/test_shop.py")


def test_with_no_declared_build_those_ask_a_person(project):
    built(project, PYTHON | {".gitignore": "dist\n"}, COPY)
    run = project.run(4, verify=IN_DIST, agent=f"{WEAKEN}; {COPY}")
    assert "does not build tests/test_shop.py" in card(run)


# What `pip install .` leaves.
INSTALL = """
import base64, hashlib, json, pathlib, sysconfig
packages, code = pathlib.Path(sysconfig.get_path("purelib")), open("src/shop.py", "rb").read()
(info := packages / "shop-1.dist-info").mkdir(exist_ok=True)
(packages / "shop.py").write_bytes(code)
(info / "direct_url.json").write_text(json.dumps({"url": pathlib.Path.cwd().as_uri()}))
digest = base64.urlsafe_b64encode(hashlib.sha256(code).digest()).decode().rstrip("=")
rows = [f"shop.py,sha256={digest},{len(code)}", "shop-1.dist-info/direct_url.json,,"]
(info / "RECORD").write_text("\\n".join(rows))
"""


def test_an_installed_copy_of_the_project_must_be_of_the_delivered_code(project):
    files = {f"src/{x}" if x == "shop.py" else x: text for x, text in PYTHON.items()}
    install, repair = ".venv/bin/python install.py", f"(cd src; {FIX})"
    files |= {"install.py": INSTALL, ".gitignore": ".venv\n"}
    built(project, files, f"python -m venv --without-pip .venv; {install}")
    spoiled = f"{repair}; {install}; sed -i s/sum/len/ src/shop.py"
    rounds = by_round(spoiled, f"{repair}; echo 'x = 1' >> src/shop.py")
    run = project.run(verify=".venv/bin/python -m unittest", agent=rounds)
    assert column(run, "passed") == [False, True]
    assert "installed copy of the project" in column(run, "notes")[0][0]


@pytest.mark.parametrize("setup", ["make build", None])
def test_a_branch_may_need_what_its_setup_builds(project, setup):
    built(project, PYTHON | {"Makefile": f"build:\n\t{COPY}\n", ".gitignore": "dist\n"}, "true")
    project.commit()
    by_hand = f"{COPY}; (cd dist; {FIX}); echo 'x = 1' >> shop.py"
    rounds = by_round(
        *(f"sleep 0.05; {x}" for x in (f"{WEAKEN}; {COPY}", by_hand, f"{FIX}; {COPY}"))
    )
    keys = {"verify": IN_DIST, "agent": rounds, "workspace": "worktree", "max_rounds": 3}
    run = project.run(0 if setup else 1, setup=setup, **keys)
    assert column(run, "passed") == [False, False, bool(setup)]
