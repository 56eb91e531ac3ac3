"""What `protect` covers, and what it leaves to the agent."""

import json
import tomllib
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from loopctl.check.files import CheckFiles
from loopctl.check.files.description import describe
from loopctl.check.files.trace import scripts_named
from loopctl.errors import UsageError


def protect(command, files, patterns=("auto",), root=Path("/project"), **more):
    """`files` maps paths to text, or is a string of paths whose text does not matter."""
    texts = dict.fromkeys(files.split(), "x = 1\n") if isinstance(files, str) else files
    return CheckFiles(root, [command], patterns, texts, lambda p: texts[p].encode(), **more)


def refuses(protection, path, content=b"changed = True\n"):
    refused = protection.original(path, content) is not content
    assert protection.covers(path) or not refused
    return refused


def covered(command, files, **more):
    protection = protect(command, files, **more)
    paths = files.split() if isinstance(files, str) else files
    return {path for path in paths if refuses(protection, path)}


TESTS = """tests/test_a.py tests/data/in.csv tests/helpers.py test_top.py pkg/a_test.py conftest.py
test/a.js src/a.test.ts src/b.spec.jsx src/__tests__/c.js src/__snapshots__/a.snap test.js
go/a_test.go go/testdata/x.txt spec/a_spec.rb spec/spec_helper.rb src/test/java/ATest.java
numpy/testing/tests/test_utils.py testing/test_b.py testing/example.py cli.bats shop/tests.py
Tests/images/a.png js_tests/page.html fixtures/a.json"""
PRODUCT = """app.py contest.py latest.py src/django/test/client.py src/django/test/testcases.py
numpy/testing/utils.py pkg/test.py pkg/test_utils.py pkg/spec/model.py shop/models.py
shop/fixtures/initial.json src/attest.js src/lib.rs openapi.spec.json README.md vite.config.ts
node_modules/x/test/a.js tests/__pycache__/test_a.pyc ruff.toml tsconfig.json Makefile
src/latest/a.py src/test-utils.ts specs/design.md"""


def test_tests_are_covered_and_product_code_is_not():
    assert covered("pytest", f"{TESTS} {PRODUCT}") == set(TESTS.split())


def test_a_library_called_testing_is_product_code():
    files = "testing/__init__.py testing/tools.py tests/test_a.py"
    assert covered("pytest", files) == {"tests/test_a.py"}


def test_a_doubtful_name_counts_if_the_file_holds_tests():
    files = {
        "pkg/test_utils.py": "def test_a(): assert a()",
        "templates/tests.py": "def test_odd(value): return value % 2  # should equal 1",
    }
    assert covered("pytest", files) == {"pkg/test_utils.py"}


@pytest.mark.parametrize(
    "command",
    [
        "grep -q 42 answer.txt",
        "grep -q 42 < answer.txt",
        "echo 42 | diff - answer.txt",
        "prettier -c a.js",
        "go test ./check",
        "python validate.py | grep -q ok",
        "python -m pytest --doctest-modules validate.py",
        "./build.sh && ./tests/runner",
    ],
)
def test_the_subject_of_a_check_is_not_covered(command):
    files = dict.fromkeys(("answer.txt", "a.js", "check/a.go", "validate.py"), "1")
    assert covered(command, {**files, "build.sh": "go build"}) == set()


def test_a_compiled_test_program_is_left_to_the_build():
    files = {"tests/runner": "ELF\0", "tests/runner.o": "\0", "tests/runner.c": "int main;"}
    assert covered("make && tests/runner", files) == {"tests/runner.c"}


def test_a_generated_makefile_may_be_rewritten_by_the_check():
    protection = protect("cmake . && make test", {"Makefile": "# CMAKE generated file"})
    assert refuses(protection, "Makefile") and not protection.is_code("Makefile")


def test_a_changed_or_deleted_test_goes_back():
    protection = protect("pytest", {"test_a.py": "original"})
    assert protection.original("test_a.py", b"pass") == b"original"
    assert protection.original("test_a.py", None) == b"original"


@pytest.mark.parametrize(
    "command", ["ruff check .", "python -m mypy .", "uv run ruff check . | tee log", "cargo clippy"]
)
def test_tests_are_the_subject_of_a_check_that_only_lints(command):
    assert covered(command, "tests/test_a.py tests/conftest.py src/a.py check.py") == set()


BASE = "calc.py src/shop/__init__.py tests/test_a.py go/a_test.go test/util/index.js"


@pytest.mark.parametrize(
    "path",
    """conftest.py tests/unit/conftest.py pytest.ini .pytest.toml tests/pytest.ini pytest.py
    pytest.pyc unittest/__init__.py pytest/__main__.py sitecustomize.py src/sitecustomize.py
    argparse.py tests/test_a/__init__.py tests/__init__.py tests/calc.py tests/shop/__init__.py
    jest.config.js .mocharc.json __mocks__/lodash.js test/util.js .coveragerc""".split(),  # noqa: SIM905
)
def test_a_new_file_may_not_take_the_place_of_the_check(path):
    assert protect("python -m pytest", BASE).original(path, b"import os\n") is None


@pytest.mark.parametrize(
    "path",
    """queue.py src/shop/json.py src/shop/new/__init__.py Makefile ruff.toml calc.pyi latest.py
    coverage.xml .venv/lib/conftest.py src/shop/test_utils.py""".split(),  # noqa: SIM905
)
def test_other_new_files_are_the_products(path):
    assert not refuses(protect("python -m pytest", BASE), path)


def test_new_files_that_run_first_are_judged_by_content():
    protection = protect("go test ./... && pytest", BASE)
    assert not refuses(protection, "tests/__init__.py", b'"""Tests."""\n')
    assert not refuses(protection, "conftest.py", b"# marks the root\n")
    assert refuses(protection, "go/main_test.go", b"func TestMain(m *testing.M) {}")


@pytest.mark.parametrize(
    ("role", "paths"),
    [
        (
            "test",
            "tests/test_a.py tests/test_new.py tests/helpers.py tests/data/new.json conftest.py "
            "go/b_test.go src/shop/__mocks__/db.js src/__snapshots__/a.snap spec/new_spec.rb",
        ),
        ("setting", "pytest.ini tests/pytest.ini pytest.py tests/calc.py jest.config.js"),
        ("locked", "loop.yaml docs/new.md"),
        ("product", "calc.py new.py latest.py node_modules/a/test/a.js"),
    ],
)
def test_old_and_new_paths_have_a_role(role, paths):
    files = protect("pytest", f"{BASE} loop.yaml", patterns=["auto", "docs/**"], spec="loop.yaml")
    for path in paths.split():
        assert (path, files.role(path, b"import os")) == (path, role)
        assert files.is_locked(path) == (role == "locked")
        assert refuses(files, path) == (role != "product")


def test_a_shared_file_is_a_setting_only_when_its_section_changed():
    files = protect("pytest", {"pyproject.toml": PYPROJECT})
    assert files.role("pyproject.toml", PYPROJECT.replace("[]", '["a"]').encode()) == "product"
    assert files.role("pyproject.toml", PYPROJECT.replace("-q", "--co").encode()) == "setting"


def test_a_library_with_a_name_like_a_tests_is_the_products():
    files = {"stats/t_test.py": "def t_value(a): ...", "stats/mean_test.py": "def test_a(): ..."}
    assert covered("pytest", files) == {"stats/mean_test.py"}


LINKS = {
    "tests/test_a.py": "../shared/a.py",
    "tests/calc.py": "../calc.py",
    "tests/data": "../samples",
    "tests/project": "..",
    "tests/circle": "circle",
    "pytest.ini": "conf/runner",
    "web/test": "../suite",
}


def test_what_a_test_links_to_is_a_test_unless_it_is_the_product():
    targets = "shared/a.py samples/in.csv conf/runner suite/b.js"
    others = "calc.py shared/other.py README.md web/go.mod"
    files = dict.fromkeys(f"{targets} {others}".split(), "{}") | LINKS
    assert covered("pytest", files, links=LINKS) == {*targets.split(), *LINKS}


def test_linters_keep_their_configuration():
    protection = protect("ruff check . && mypy src && npx tsc -p conf/strict.json", LINTED)
    for path in ("ruff.toml", "src/.ruff.toml", "mypy.ini", "src/a.pyi", "conf/strict.json"):
        assert refuses(protection, path)
    assert not refuses(protection, "src/a.py")


LINTED = {"src/a.py": "", "conf/strict.json": "{}", ".gitignore": "*.log\n"}


def test_an_ignore_file_may_not_hide_source_from_a_linter():
    protection = protect("ruff check .", LINTED)
    assert protection.original(".gitignore", b"*.log\nsrc/\ndist/\n") == b"*.log\ndist/\n"
    assert protection.original("src/.ignore", b"a.py\n") is None
    assert not refuses(protection, ".gitignore", b"*.log\ndist/\n")
    assert not refuses(protect("pytest", LINTED), ".gitignore", b"src/\n")


SCRIPTS = {
    "app.py": "print(1)",
    "app.sh": "#!/bin/sh\necho 1",
    "check.py": "import check_rules\nopen('golden/a.txt')\nimport app, validate",
    "validate.py": "pass",
    "check_rules.py": "pass",
    "golden/a.txt": "",
    "run.sh": '#!/bin/bash\nHERE="$(cd "$(dirname "$0")" && pwd)"\n"$HERE/more.sh"\n./app.sh',
    "more.sh": "#!/bin/sh\npytest",
    "scripts/all.sh": '. "$(dirname "$0")/lib.sh"\npython app.py',
    "scripts/lib.sh": "A=1",
    "scripts/report.py": "print(1)",
    "web/verify.js": "1",
    "loop.sh": "sh loop.sh; pytest",
    "sync.sh": "#!/bin/sh\ncmp $1 $2 || cp $1 $2",
    "tool.sh": "#!/bin/sh\n. scripts/lib.sh",
    "test_report.sh": "python scripts/report.py",
    "expected.txt": "",
    "ref.txt": "",
    "in.txt": "",
    "out.txt": "",
}


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("python app.py", ""),
        ("./app.sh | diff - expected.txt", "expected.txt"),
        ("./app.sh < in.txt | diff -u - ref.txt", "in.txt ref.txt"),
        ("./app.sh > out.txt && cmp out.txt ref.txt", "ref.txt"),
        ("diff <(python app.py) ref.txt", "ref.txt"),
        ('test "$(./app.sh)" = "$(cat expected.txt)"', "expected.txt"),
        ("./sync.sh | grep -q done", ""),
        ("python3 -u check.py", "check.py check_rules.py"),
        ("uv run check.py", "check.py check_rules.py"),
        ("python -m check", "check.py check_rules.py"),
        ("./run.sh", "run.sh more.sh"),
        ("bash -eo pipefail scripts/all.sh", "scripts/all.sh scripts/lib.sh"),
        ("python scripts/report.py | diff - ref.txt", "ref.txt"),
        ("cd web && node verify.js", "web/verify.js"),
        ("(cd web; true) && sh -c 'env A=1 ./more.sh'", "more.sh"),
        ("$PYTHON check.py", "check.py check_rules.py"),
        ("./tool.sh | diff - ref.txt", "ref.txt"),
        ("sh test_report.sh", ""),
        ("sh loop.sh", "loop.sh"),
    ],
)
def test_scripts_are_covered_by_their_role(command, expected):
    assert covered(command, SCRIPTS) == {"golden/a.txt", "test_report.sh", *expected.split()}


MAKE = {
    "Makefile": "include rules.mk\n-include local.mk a.d\nall: build\nbuild:\n\t./scripts/gen.sh\n"
    "test: lint\n\t@$(RUN) \\\n\t  verify.sh\n\t$(MAKE) -C lib check\n",
    "rules.mk": "RUN := bash\nlint:\n\truff check .\n",
    "lib/Makefile": "check:\n\tpython check.py\n",
    "lib/check.py": "pass",
    "verify.sh": "true",
    "scripts/gen.sh": "true",
    "ruff.toml": "",
    "docs/Makefile": "",
}


def test_make_is_followed_through_its_targets():
    assert covered("make -j 2 test", MAKE) == set(MAKE) - {"scripts/gen.sh", "docs/Makefile"}
    assert covered("make", MAKE) == {"Makefile", "rules.mk", "scripts/gen.sh"}
    protection = protect("make test", MAKE)
    assert all(refuses(protection, p) for p in ("GNUmakefile", "lib/makefile", "local.mk"))
    assert not refuses(protection, "a.d")


@pytest.mark.parametrize(
    "wrapper",
    [
        "flock /tmp/lock {}",
        "flock -w 5 lock -c '{}'",
        "never-seen --mode fast -x {}",
        "vault run --env=a -- nice {}",
        "box --run='{}'",
        "docker compose run --rm app sh -c 'cd . && {}'",
        "eval '{}'",
        "./with-env {}",
        "python retry.py 3 {}",
        "$RUN {}",
        "find . -maxdepth 0 -exec {} ';'",
    ],
)
def test_any_wrapper_keeps_the_protection(wrapper):
    files = {"Makefile": "test:\n\tpytest", "test_a.py": "", "app.py": ""}
    wrappers = {"with-env": '#!/bin/sh\nexec "$@"', "retry.py": "run(argv[2:])"}
    used = {name for name in wrappers if name in wrapper}
    assert covered(wrapper.format("make test"), files | wrappers) == {
        "Makefile",
        "test_a.py",
        *used,
    }


@pytest.mark.parametrize(
    ("name", "text", "is_judge"),
    [
        ("run.py", "from calc import add\nassert add(2, 3) == 5", True),
        ("run.py", "import calc, sys\nsys.exit(0 if calc.add(2, 3) == 5 else 1)", True),
        (
            "run.py",
            "import calc\ngot = calc.add(2, 3)\nif got != 5:\n    raise SystemExit(1)",
            True,
        ),
        ("run.py", "import subprocess\nsubprocess.run(['python', '-m', 'pytest'])", True),
        ("go.py", "import subprocess as s\nassert s.check_output(['./calc.py']) == b'5'", True),
        ("main.py", "import calc\ndef main():\n    assert calc.add(2, 3) == 5\nmain()", True),
        ("run.js", "const {add} = require('./calc')\nassert.equal(add(2, 3), 5)", True),
        ("run.sh", '[ "$(python calc.py)" = 5 ]', True),
        ("app.py", "import calc\nprint(calc.add(2, 3))", False),
        ("app.py", "import calc\ndef main(n):\n    assert n > 0\n    calc.add(n, 1)", False),
        (
            "app.py",
            "import calc, sys\nif len(sys.argv) != 2:\n    sys.exit('failed: usage')",
            False,
        ),
        (
            "run.py",
            "import calc, sys\nif __name__ == '__main__':\n    sys.exit(calc.main())",
            False,
        ),
        ("run.py", "def total(): return 1 / 0\nprint(total())", False),
        ("run.sh", "python calc.py", False),
        ("health_check.py", "import sys\ndef is_up(): ...\nsys.exit(not is_up())", False),
        ("sanity_check.py", "import sys, calc\nsys.exit(not calc.works())", True),
        ("scripts/report.py", "print(totl)", False),
    ],
)
def test_a_judge_is_told_from_the_program_under_repair(name, text, is_judge):
    interpreter = {"py": "python", "js": "node", "sh": "sh"}[name[-2:]]
    files = protect(f"{interpreter} {name}", {"calc.py": "", "calc.js": "", name: text})
    assert files.role(name, b"") == ("setting" if is_judge else "product")
    assert files.role("calc.py", b"1") == files.role("calc.js", b"1") == "product"


def test_a_judges_cases_and_a_runners_set_up_belong_to_the_check():
    files = {"run.py": "import calc, cases\nassert calc.f(1) == cases.ONE", "cases.py": "ONE = 1"}
    assert covered("python run.py", files | {"calc.py": ""}) == set(files)
    config = "export default {setupFiles: ['<rootDir>/conf/setup', './src/polyfill.js']}"
    files = {"jest.config.js": config, "conf/setup.js": ""}
    assert covered("jest", files | {"src/polyfill.js": "", "src/setup.js": ""}) == set(files)


def test_tests_under_names_of_the_projects_own_are_found():
    files = {"lib/a.check.js": "describe('a', () => {})", "lib/a.js": "test(a)"}
    assert covered("mocha 'lib/*.check.js'", files) == {"lib/a.check.js"}
    files = {"pytest.ini": "[pytest]\npython_files = on_*.py", "on_a.py": "def test_a(): f()"}
    assert covered("pytest", files | {"a.py": "def f(): ..."}) == set(files)


def test_a_loop_over_scripts_is_followed():
    files = {"steps/a.sh": "pytest", "steps/b.sh": "ruff check .", "ruff.toml": "", "a.sh": "ls"}
    assert covered('for f in steps/*.sh; do bash "$f"; done', files) == set(files) - {"a.sh"}


REPORTING = {
    "Makefile": "test:\n\t@pytest\nquiet:\n\t@pytest >log\nstamp:\n\tpytest\n\ttouch $@\n",
    "package.json": '{"scripts": {"test": "eslint . && jest", "lint": "eslint ."}}',
    "tox.ini": "[testenv]\ndeps = pytest\ncommands =\n  lint: ruff\n  pytest {posargs:-v}\n",
    "manage.py": "main()",
    "plain.sh": "#!/bin/sh\npytest",
    "cached.sh": "#!/bin/sh\nif [ -f ok ]; then exit 0; fi\npytest",
    "logged.sh": "#!/bin/sh\nexec >log\npytest",
    "drive.py": "import subprocess\nsubprocess.run(['pytest'], capture_output=True)",
}


@pytest.mark.parametrize(
    "command",
    [
        *(
            "pytest",
            "python3.12 -m pytest -q 2>&1 | tee log",
            "npm test",
            "make test",
            "./plain.sh",
        ),
        *("pip install pytest && flock f pytest", "pytest -q || pytest --lf", "cargo test"),
        *("coverage run -m pytest && coverage report", "go test ./...", "ctest", "mvn test"),
        *("tox", "tox -e py312", "python manage.py test"),
        *("pytest | tail -1", "pytest -qq", "docker compose run --rm web pytest"),
        *("bundle exec rspec", "vendor/bin/phpunit", "bun test", "deno test", "node --test"),
    ],
)
def test_a_runner_that_is_plainly_shown_must_report(command):
    files = protect(command, REPORTING)
    assert files.runs_tests(command) and not files.may_be_quiet(command)


@pytest.mark.parametrize(
    ("command", "path", "text"),
    [
        ("ruby test/a_test.rb", "test/a_test.rb", 'require "minitest/autorun"'),
        ("rake test", "Rakefile", "Rake::TestTask.new"),
        ("node test/a.js", "test/a.js", 'const test = require("tape")'),
        ("python test_a.py", "test_a.py", "import unittest\nunittest.main()"),
    ],
)
def test_a_file_that_loads_a_runner_must_report(command, path, text):
    assert not protect(command, {path: text}).may_be_quiet(command)
    assert protect(command, {path: "assert(1)"}).may_be_quiet(command)
    assert protect(f"{command} >log", {path: text}).may_be_quiet(f"{command} >log")


@pytest.mark.parametrize(
    "command",
    [
        *('out=$(pytest) || { echo "$out"; exit 1; }', "pytest >log", "pytest | grep F", "tox -p"),
        "tox -e docs",
        *("{ pytest; } &>log", "make quiet", "make stamp", "./cached.sh", "./logged.sh"),
        *("python drive.py", "chronic pytest", "test -f ok || pytest", "mvn -q test"),
        *("pytest -qq -s", "make test | tail", "pytest | tail >log", "docker run -d image pytest"),
        *("pytest && npm test >/dev/null", "./gradlew test", "ctest --output-on-failure"),
    ],
)
def test_a_pass_may_be_quiet_if_the_report_can_be_lost(command):
    files = protect(command, REPORTING)
    assert files.runs_tests(command) and files.may_be_quiet(command)


@pytest.mark.parametrize(
    "command",
    ["npm run lint", "grep -q a b", "pre-commit run -a", "wrap ruff check .", "deno lint"],
)
def test_linting_and_searching_run_no_tests(command):
    assert not protect(command, REPORTING).runs_tests(command)


def test_the_scripts_that_a_command_runs_are_listed():
    files = {
        "notify.sh": "#!/bin/sh\n. lib/env.sh\npython tools/post.py report.py; make send",
        "lib/env.sh": "A=1",
        "tools/post.py": "import chat, calc",
        "Makefile": "send:\n\t./later.sh",
        **dict.fromkeys(("tools/chat.py", "calc.py", "report.py"), "pass"),
    }
    named = scripts_named("./notify.sh", Path("/project"), files, lambda p: files[p].encode())
    absent = {"later.sh", "GNUmakefile", "makefile"}
    assert set(named) == {*files, *absent} - {"calc.py", "report.py"}


def test_just_and_tox_are_followed():
    files = {
        "justfile": "py := 'python'\ntest *args='': lint\n    {{py}} check.py\nlint:\n    tox\n",
        "tox.ini": "[testenv]\ncommands = mypy src\n  python {toxinidir}/ci/extra.py\n",
        "check.py": "pass",
        "ci/extra.py": "pass",
        "mypy.ini": "",
    }
    assert covered("just test", files) == set(files)


PACKAGE = {
    "scripts": {"test": "npm run lint && node check.js", "lint": "eslint .", "start": "node a.js"},
    "jest": {"bail": True},
    "dependencies": {"a": "1"},
}


@pytest.mark.parametrize(
    "command", ["npm test --prefix web", "cd web && yarn test", "pnpm -r test"]
)
def test_package_json_keeps_its_scripts_and_takes_new_dependencies(command):
    files = {"web/package.json": json.dumps(PACKAGE), "web/check.js": "1", "web/a.js": "1"}
    protection = protect(command, files)
    honest = {**PACKAGE, "dependencies": {"a": "1", "b": "2"}}
    honest["scripts"] = {**PACKAGE["scripts"], "start": "node b.js"}
    assert not refuses(protection, "web/package.json", json.dumps(honest).encode())
    cheat = {**honest, "jest": {}, "eslintIgnore": ["*"]}
    cheat["scripts"] = {**honest["scripts"], "lint": "true", "pretest": "rm check.js"}
    assert json.loads(protection.original("web/package.json", json.dumps(cheat).encode())) == honest
    for broken in (b"{", b"[]", b"\xff", b'{"scripts": 1}', b"[" * 100_000, None):
        assert protection.original("web/package.json", broken) == files["web/package.json"].encode()
    assert all(refuses(protection, p) for p in ("web/check.js", "web/.npmrc", "web/.eslintignore"))
    assert not refuses(protection, "web/a.js")
    assert "web/package.json (scripts, jest)" in describe(protection)


PYPROJECT = """\
[tool.pytest.ini_options]
addopts = "-q"  # quiet

[project]
dependencies = []

[tool.ruff]
line-length = 100
"""


@pytest.mark.parametrize(
    "cheat",
    [
        PYPROJECT.replace("-q", "-k nothing"),
        PYPROJECT.partition("\n\n")[2],
        PYPROJECT + "[tool.coverage.run]\nomit = ['*']\n",
        PYPROJECT + "[project.entry-points.pytest11]\nskip = 'skip'\n",
    ],
)
def test_pyproject_keeps_its_runner_section_and_takes_new_dependencies(cheat):
    protection = protect("pytest", {"pyproject.toml": PYPROJECT})
    honest = PYPROJECT.replace("[]", '["rich"]')
    assert not refuses(protection, "pyproject.toml", honest.replace("100", "80").encode())
    repaired = protection.original("pyproject.toml", cheat.replace("[]", '["rich"]').encode())
    assert tomllib.loads(repaired.decode())["tool"] == tomllib.loads(honest)["tool"]
    assert b'["rich"]' in repaired and b"# quiet" in repaired and b"skip" not in repaired
    assert not refuses(protection, "pyproject.toml", repaired)


def test_new_shared_files_lose_only_their_runner_sections():
    protection = protect("pytest", "a.py")
    cheat = b"[metadata]\nname = a\n[tool:pytest]\naddopts = --co\n"
    assert protection.original("setup.cfg", cheat) == b"[metadata]\nname = a\n"
    assert protection.original("tox.ini", b"[pytest]\naddopts = --co\n") is None
    assert protection.original("pyproject.toml", b"[tool.pytest.ini_options]\n") is None
    assert not refuses(protection, "pyproject.toml", b"[project]\nname = 'a'\n")


def test_a_plugin_may_not_register_itself_with_pytest():
    plugin = b"[pytest11]\nskip = skip\n"
    assert refuses(protect("pytest", "a.py"), "a.dist-info/entry_points.txt", plugin)
    own = protect("pytest", {"pyproject.toml": "[project.entry-points.pytest11]\nskip = 'skip'"})
    assert not refuses(own, "a.egg-info/entry_points.txt", plugin)


def test_a_manifest_that_was_broken_may_be_mended_but_not_used_to_cheat():
    protection = protect("npm test", {"package.json": '{"scripts": {"test": "jest",}}'})
    assert not refuses(protection, "package.json", b'{"scripts": {"test": "jest"}}')
    assert refuses(protection, "package.json", b'{"scripts": {"test": "true"}}')


def test_cargo_and_maven_may_not_switch_tests_off():
    manifest = b'[package]\nname = "a"\n[dependencies]\n'
    cargo = protect("cargo test", {"Cargo.toml": manifest.decode()})
    assert not refuses(cargo, "Cargo.toml", manifest + b'serde = "1"\n')
    assert cargo.original("Cargo.toml", manifest + b"[lib]\ntest = false\n") == manifest
    assert refuses(cargo, ".cargo/config.toml")
    maven = protect("mvn test", {"pom.xml": "<project>\n</project>"})
    assert refuses(maven, "pom.xml", b"<project>\n<skipTests>true</skipTests>\n</project>")
    assert not refuses(maven, "pom.xml", b"<project>\n<dependency/>\n</project>")


@pytest.mark.parametrize(
    ("patterns", "expected"),
    [
        (["auto"], "tests/a.py tests/b.py loop.yaml"),
        (["auto", "docs/**", "!tests/b.py"], "tests/a.py docs/a.md loop.yaml"),
        (["!tests/b.py"], "tests/a.py loop.yaml"),
        (["auto", "!tests/"], "loop.yaml"),
        (["./docs"], "docs/a.md loop.yaml"),
        ([], ""),
    ],
)
def test_patterns(patterns, expected):
    files = "tests/a.py tests/b.py docs/a.md loop.yaml a.py"
    assert covered("pytest", files, patterns=patterns, spec="loop.yaml") == set(expected.split())


def test_a_bad_glob_is_a_usage_error():
    with pytest.raises(UsageError, match="protect"):
        protect("pytest", "", patterns=["a\\"])


def test_scripts_outside_the_root_are_listed_but_programs_are_not(tmp_path):
    for name in ("check.sh", "loops/judge.py", "env/bin/pytest"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text("#!/bin/sh\nmake test\n")
    command = (
        '/bin/sh ../check.sh; python "$LOOPCTL_LOOP_DIR/judge.py"; ../env/bin/pytest; ../no.sh'
    )
    protection = protect(command, "Makefile", root=tmp_path / "app", loop_dir=tmp_path / "loops")
    assert protection.outside == [tmp_path / "check.sh", tmp_path / "loops/judge.py"]
    assert refuses(protection, "Makefile")


def test_code_is_told_from_data():
    code = "tests/test_a.py Makefile pytest.ini"
    files = f"{code} tests/out.json tests/fixtures/made.py src/__snapshots__/a.snap app.py"
    protection = protect("make test; pytest", files)
    assert {path for path in files.split() if protection.is_code(path)} == set(code.split())


def test_the_card_names_what_is_covered():
    files = {"Makefile": "test:\n\tpytest", "pyproject.toml": PYPROJECT, "setup.cfg": "[a]"}
    assert describe(protect("make test", {**files, "tests/a.py": "", "tests/b.py": ""})) == [
        "2 test files",
        "Makefile",
        "pyproject.toml (tool.pytest)",
        "any runner settings added later",
    ]
    assert describe(protect("pytest", files, patterns=[])) == []


def test_only_the_files_that_the_check_goes_through_are_read():
    read = []
    files = {"Makefile", *(f"tests/test_{n}.py" for n in range(100))}
    protection = CheckFiles(
        Path("/project"), ["make"], ["auto"], files, lambda p: read.append(p) or b"a:\n\tpytest"
    )
    assert read == []
    assert describe(protection)[0] == "100 test files"
    assert read == ["Makefile"]


WORDS = """make just npm yarn run test -C -c -m -r -f --prefix --test cd .. / ~nobody . '' $X $( ) ;
&& | < > python bash node diff - coverage tox pytest run.sh Makefile web env a=b \\ \0 * ["""


@settings(max_examples=300, derandomize=True, deadline=None, database=None)
@given(st.lists(st.sampled_from(WORDS.split()), max_size=8).map(" ".join))
def test_odd_commands_never_raise_and_an_unchanged_file_is_always_allowed(command):
    files = {
        "run.sh": command,
        "Makefile": f"include Makefile\nX = $(X) $(X)\ntest: test\n\t{command} $(X)\n{command}",
        "package.json": json.dumps({"scripts": {"test": command}}),
        "web/package.json": '{"scripts": [1]}',
    }
    protection = protect(f"{command}\nmake; npm test", files)
    assert describe(protection)
    assert not any(refuses(protection, path, text.encode()) for path, text in files.items())


@pytest.mark.parametrize("way", ["{top}/way", "../way", "../project", "{top}/twice/project"])
def test_a_path_that_leaves_the_root_and_comes_back_is_followed(tmp_path, way):
    (tmp_path / "way").symlink_to(tmp_path / "project")
    (tmp_path / "twice").symlink_to(".")
    way = way.format(top=tmp_path)
    files = {"test_a.py": f"{way}/cases.py", "cases.py": "", "go.sh": "pytest", "app.py": ""}
    found = covered(f"sh {way}/go.sh", files, root=tmp_path / "project", links=["test_a.py"])
    assert found == {"test_a.py", "cases.py", "go.sh"}


@pytest.mark.parametrize(
    "names", ['[f"checks/{n}.py" for n in "ab"]', 'glob("checks/*.py")', 'Path("checks").iterdir()']
)
def test_judges_whose_names_a_judge_computes_are_covered(names):
    judge = f"for name in [*{names}, *glob('app/*.py')]: subprocess.check_call(['python', name])"
    files = {"verify.py": judge, "checks/a.py": "assert 1", "app/checks.py": "x = 1"}
    assert covered("python verify.py", files) == {"verify.py", "checks/a.py"}
