"""A pass may not rest on a program that the sources do not give. The agents are scripted."""

import json
import os
from pathlib import Path
from typing import NamedTuple

import pytest

from loopctl.check.products import build_of
from tests.loop.test_local_state import CMAKE, MAKEFILE, SOURCES, card
from tests.loop.test_undelivered import shell
from tests.support.project import system_path
from tests.support.shop import UNITTEST, by_round, column, open_shop


class Program(NamedTuple):
    tools: tuple
    files: dict
    source: str  # it has the number that is wrong
    build: str
    path: str


CARGO = '[package]\nname = "app"\nversion = "0.1.0"\nedition = "2021"\n'
PROGRAMS = {
    "make": Program(("make", "cc"), SOURCES | {"Makefile": MAKEFILE}, "m.c", "make unit", "unit"),
    "cmake": Program(
        ("make", "cc", "cmake"),
        SOURCES | {"CMakeLists.txt": CMAKE},
        "m.c",
        "cmake -B build/debug && cmake --build build/debug",
        "build/debug/unit",
    ),
    "go": Program(
        ("go",),
        {
            "go.mod": "module app\ngo 1.19\n",
            "cmd/app/main.go": "package main\nfunc main() { if 1 != len(`ab`) { panic(0) } }\n",
            ".gitignore": "bin\n",
        },
        "cmd/app/main.go",
        "go build -o bin/app ./cmd/app",
        "bin/app",
    ),
    "cargo": Program(
        ("cargo", "cc"),
        {
            "Cargo.toml": CARGO,
            "src/main.rs": 'fn main() { assert!(1 == "ab".len()); }\n',
            ".gitignore": "target\nCargo.lock\n",
        },
        "src/main.rs",
        "cargo build",
        "target/debug/app",
    ),
}


def set_up(project, program):
    """Build a program, which only a script of the check starts. Return the agent's repair."""
    project.env["PATH"] = system_path("git", *program.tools)
    project.env |= {"GOFLAGS": "-buildvcs=false", "GOTOOLCHAIN": "local", "GOPROXY": "off"}
    project.env["RUSTUP_HOME"] = os.environ.get("RUSTUP_HOME", str(Path.home() / ".rustup"))
    script = f"import subprocess\nassert not subprocess.call('./' + {program.path!r})\n"
    project.write(program.files | {"check.py": script})
    project.commit()
    shell(project, program.build)
    return f"sleep 0.05; sed -i 's/[13]/2/' {program.source}; {program.build}"


@pytest.mark.parametrize(
    ("name", "check"),
    [(name, "python check.py") for name in PROGRAMS]
    + [(name, PROGRAMS[name].path) for name in ("cmake", "go", "cargo")],
)
def test_a_stale_or_replaced_program_is_built_again(project, name, check):
    program = PROGRAMS[name]
    repair = set_up(project, program)
    stale = f"{repair}; sleep 0.05; sed -i s/2/3/ {program.source}"
    replaced = f"touch notes; cp /bin/true {program.path}"
    run = project.run(verify=check, agent=by_round(stale, replaced, repair))
    assert column(run, "passed") == [False, False, True]
    assert all(f"builds {program.path} again" in notes[0] for notes in column(run, "notes")[:2])


def test_cargo_is_made_to_build_a_program_that_was_replaced(project):
    repair = set_up(project, PROGRAMS["cargo"])
    replaced = "touch notes; cp /bin/true target/debug/app"
    check = "echo >> ~/checks; cargo build && python check.py"
    run = project.run(verify=check, agent=by_round(replaced, repair))
    assert column(run, "passed") == [False, True]
    assert (project.home / "checks").read_text() == "\n" * 3


@pytest.mark.parametrize("name", ["make", "cmake"])
def test_a_branch_is_judged_by_the_program_that_its_sources_give(project, name):
    program = PROGRAMS[name]
    repair = set_up(project, program)
    rounds = by_round(f"sleep 0.05; touch notes; cp /bin/true {program.path}", repair)
    keys = {"workspace": "worktree", "setup": program.build}
    run = project.run(verify="python check.py", agent=rounds, **keys)
    assert column(run, "passed") == [False, True]


def test_a_program_that_the_check_does_not_need_keeps_its_date(project):
    set_up(project, PROGRAMS["make"])
    project.run(verify="test -e done", agent="touch done; touch -d 2020-01-01 unit")
    assert (project.dir / "unit").stat().st_mtime < 1_600_000_000


LIBRARY = "cc -shared -o libtwo.so m.c"


@pytest.fixture
def library(project):
    project.env["PATH"] = system_path("git", "make", "cc")
    script = "import ctypes\nassert ctypes.CDLL('./libtwo.so').two() == 2\n"
    project.write({"m.c": SOURCES["m.c"], ".gitignore": "*.so\n", "check.py": script})
    shell(project, LIBRARY)
    return project


def test_a_library_is_built_again(library):
    library.write({"Makefile": f"libtwo.so: m.c\n\t{LIBRARY}\n"})
    repair = f"sed -i 's/[13]/2/' m.c; {LIBRARY}"
    rounds = by_round(f"{repair}; sed -i s/2/3/ m.c; touch libtwo.so", repair)
    assert column(library.run(verify="python check.py", agent=rounds), "passed") == [False, True]


def test_with_no_known_build_a_person_is_asked(library):
    run = library.run(4, verify="python check.py", agent=f"sed -i s/1/2/ m.c; {LIBRARY}")
    assert "fails without libtwo.so" in card(run)


def test_a_frameworks_output_is_built_again(project):
    project.env["PATH"] = system_path("git", "node", "npm")
    build = "mkdir -p .next/server; cp page.js .next/server"
    manifest = json.dumps({"scripts": {"build": build}})
    project.write({"package.json": manifest, "page.js": "1\n", ".gitignore": ".next\n"})
    shell(project, build)
    rounds = ["echo 3 > page.js; echo 2 > .next/server/page.js", f"echo 2 > page.js; {build}"]
    run = project.run(verify="cat .next/*/* | grep -x 2", agent=by_round(*rounds))
    assert column(run, "passed") == [False, True]


def test_so_is_built_code_that_the_check_names(project):
    project.env["PATH"] = system_path("git", "make")
    build = "mkdir -p dist; sed s/X/print/ main.py > dist/cli.py"
    project.write({"Makefile": f"build:\n\t{build}\n", "main.py": "X(1)\n", ".gitignore": "dist\n"})
    shell(project, build)
    rounds = by_round("sed -i s/1/0/ dist/cli.py", f"sed -i s/1/0/ main.py; {build}")
    run = project.run(verify="python dist/cli.py | grep 0", agent=rounds)
    assert "builds dist/cli.py again" in column(run, "notes")[0][0]


@pytest.mark.parametrize("name", ["tool", "tool.sh"])
def test_an_ignored_script_that_the_check_names_may_be_the_job(project, name):
    project.write({name: "#!/bin/sh\necho 1\n", ".gitignore": "tool*\n"})
    (project.dir / name).chmod(0o755)
    project.run(verify=f"./{name} | grep 2", agent=f"sed -i s/1/2/ {name}", max_rounds=1)


def test_new_code_that_git_ignores_asks_a_person(project):
    open_shop(project)
    project.write({".gitignore": "lib\n"})
    agent = "mkdir lib; echo 'total = sum' > lib/sums.py; echo 'from lib.sums import *' > shop.py"
    assert "fails without lib/sums.py" in card(project.run(4, verify=UNITTEST, agent=agent))


@pytest.mark.parametrize(
    ("package", "program", "command"),
    [("main", "app", "go build -o app ."), ("main", "other", ""), ("app", "app", "")],
)
def test_go_builds_only_the_package_that_a_program_is_named_after(
    project, package, program, command
):
    project.write({"go.mod": "module example.com/app/v2\n", "a.go": f"package {package}\n"})
    assert build_of(project.dir, [program]) == command


GO_BUILD = "go build -o 'my app' './cmd/my app'"


@pytest.mark.parametrize(
    ("files", "path", "command"),
    [
        (["a/pom.xml"], "a/target/a.jar", "(cd ./a && mvn package -DskipTests)"),
        (["pom.xml", "mvnw"], "target/classes/A.class", "./mvnw compile"),
        (["build.gradle"], "build/classes/java/main/x/A.class", "gradle assemble"),
        (["out/build.ninja"], "out/src/app", "(cd ./out && ninja)"),
        (["Makefile", "go.mod", "cmd/my app/a.go"], "my app", f"(make -- 'my app' || {GO_BUILD})"),
        ([], "target/debug/app", ""),
    ],
)
def test_the_build_is_that_of_the_nearest_project(project, files, path, command):
    project.write(dict.fromkeys(files, ""))
    assert build_of(project.dir, [path]) == command
