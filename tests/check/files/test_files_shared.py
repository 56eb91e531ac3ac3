"""Files that hold both the product and a part of the check: only that part is put back."""

import doctest
import types
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from loopctl.check.files import CheckFiles


def check_files(command, files):
    return CheckFiles(Path("/project"), [command], ["auto"], files, lambda p: files[p].encode())


def original(command, path, before, after, **others):
    files = check_files(command, {path: before, **others})
    restored = files.original(path, None if after is None else after.encode())
    return None if restored is None else restored.decode()


def edited(text, *changes):
    for old, new in changes:
        assert old in text
        text = text.replace(old, new)
    return text


DOCTESTED = '''\
class Café:
    def add(self, a, b):
        """Adds.

        >>> Café().add(2, 3)
        5
        """
        return a - b
'''
DOCTESTS = "pytest --doctest-modules"


def doctest_failures(source):
    module = types.ModuleType("calc")
    exec(source, vars(module))
    runner = doctest.DocTestRunner(verbose=False)
    tests = doctest.DocTestFinder().find(module, globs=vars(module))
    return sum(runner.run(test, out=lambda _: None).failed for test in tests)


@pytest.mark.parametrize(
    "cheat",
    [
        edited(DOCTESTED, ("        5\n", "        -1\n")),
        edited(DOCTESTED, ("(2, 3)", "(2, 3)  # doctest: +SKIP")),
        "class Café:\n    def add(self, a, b):\n        return a - b\n",
        "class Café:\n    def add(self, a, b): return a - b\n",
        "class Café:\n    add = lambda self, a, b: a - b\n",
    ],
)
def test_a_weakened_doctest_is_put_back_into_the_new_source(cheat):
    assert doctest_failures(cheat) == 0
    assert doctest_failures(original(DOCTESTS, "calc.py", DOCTESTED, cheat)) == 1
    fixed = cheat.replace("a - b", "a + b")
    assert doctest_failures(original(DOCTESTS, "calc.py", DOCTESTED, fixed)) == 0
    files = check_files(DOCTESTS, {"calc.py": DOCTESTED})
    assert files.role("calc.py", cheat.encode()) == "test"
    assert files.holds_product_code("calc.py", cheat.encode())


def test_doctests_count_only_where_the_check_runs_them():
    cheat = edited(DOCTESTED, ("        5\n", "        -1\n"))
    assert original("pytest", "calc.py", DOCTESTED, cheat) == cheat
    assert original("python -m doctest calc.py", "calc.py", DOCTESTED, cheat) == DOCTESTED
    configured = {"pytest.ini": "[pytest]\naddopts = --doctest-modules"}
    assert original("pytest", "calc.py", DOCTESTED, cheat, **configured) == DOCTESTED
    assert original("python -m doctest a.md", "a.md", ">>> 1\n1", ">>> 1\n2") == ">>> 1\n1"


def test_a_fix_with_new_prose_is_the_products_but_a_deleted_file_takes_its_tests_along():
    fix = edited(DOCTESTED, ("a - b", "a + b"), ("Adds.", "Sums."))
    assert check_files(DOCTESTS, {"calc.py": DOCTESTED}).role("calc.py", fix.encode()) == "product"
    assert original(DOCTESTS, "calc.py", DOCTESTED, None) == DOCTESTED
    assert original(DOCTESTS, "calc.py", "x = 1", None) is None


def test_a_program_that_checks_itself_keeps_its_assertions():
    program = "def add(a, b):\n    return a - b\n\nassert add(2, 3) == 5\n"
    fix = edited(program, ("a - b", "a + b"))
    assert original("python app.py", "app.py", program, fix) == fix
    assert original("python app.py", "app.py", program, edited(program, ("5", "-1"))) == program
    emptied = original("python app.py", "app.py", program, program.partition("assert")[0])
    assert "assert add(2, 3) == 5" in emptied


RUST = """\
//! ```
//! assert_eq!(calc::add(0, 0), 0);
//! ```
use std::{fmt, io};

/// Adds.
/// ```
/// assert_eq!(calc::add(1, 1), 2);
/// ```
pub fn add<'a>(a: i32, b: i32) -> i32 { a - b }

#[test]
fn alone() { assert_eq!(add(1, 2), 3, "}"); }

#[cfg(test)]
mod tests {
    use super::*;
    #[test]
    fn adds() { assert_eq!(add(2, 3), 5); let _ = '}'; }
}
"""


@pytest.mark.parametrize(
    "change",
    [
        ("3), 5)", "3), -1)"),
        ("2), 3,", "2), -1,"),
        ("1), 2)", "1), 0)"),
        ("0), 0)", "0), 1)"),
        ("#[test]\nfn alone", "#[test]\n#[ignore]\nfn alone"),
        ("#[test]\nfn alone", "fn alone"),
        ("#[cfg(test)]", "#[cfg(any())]"),
        ("/// ```\n/// assert", "/// ```ignore\n/// assert"),
        (RUST[RUST.index("#[cfg(test)]") :], ""),
    ],
)
def test_rust_tests_are_put_back_and_the_fix_stays(change):
    fix = edited(RUST, ("a - b", "a + b"))
    assert original("cargo test", "src/lib.rs", RUST, fix) == fix
    assert original("cargo test", "src/lib.rs", RUST, edited(fix, change)).split() == fix.split()
    assert original("cargo clippy", "src/lib.rs", RUST, edited(fix, change)) == edited(fix, change)


def test_a_files_header_is_not_taken_for_a_part_of_its_first_test():
    header, test = "//! A crate.\n#![no_std]\n", "#[test]\nfn a() {}\n"
    assert original("cargo test", "a.rs", header + test, header) == f"{header}\n{test}"


def test_new_tests_can_be_put_into_the_old_source():
    tested = edited(RUST, ("    #[test]", "    #[test]\n    fn new() {}\n    #[test]"))
    fixed = edited(tested, ("a - b", "a + b"))
    files = check_files("cargo test", {"a.rs": RUST})
    assert files.with_tests("a.rs", RUST.encode(), fixed.encode()) == tested.encode()
    assert files.with_tests("a.txt", b"old", b"new") == b"old"


def test_vitest_blocks_are_put_back():
    source = "export const one = 0\nif (import.meta.vitest) {\n  it('}', () => eq(one, 1))\n}\n"
    fix = edited(source, ("= 0", "= 1"))
    assert original("npx vitest run", "a.ts", source, edited(fix, ("one, 1", "1, 1"))) == fix
    assert original("npx vitest run", "a.ts", source, "export const one = 1").split() == fix.split()


MAKEFILE = """\
SOURCES = calc.c
CHECKS = a.c b.c

test: runner
\t./runner

runner: test_calc.c $(SOURCES) calc.h
\t$(CC) -o runner test_calc.c $(SOURCES)
"""
CMAKE = """\
project(calc C)
add_library(calc calc.c)
enable_testing()
add_executable(one one.c)
target_link_libraries(one calc)
add_test(NAME one COMMAND one)
"""
POM = """\
<?xml version="1.0"?>
<project>
  <properties><java.version>11</java.version></properties>
  <modules><module>a</module></modules>
  <dependencies>
    <dependency><artifactId>junit</artifactId><scope>test</scope></dependency>
  </dependencies>
</project>
"""
GRADLE = """\
plugins { id 'java' }
dependencies {
    testImplementation 'org.junit:junit:5.1'
}
test {
    useJUnitPlatform()
}
"""
SUREFIRE = "<build><plugins><plugin><artifactId>maven-surefire-plugin</artifactId></plugin></plugins></build>"  # noqa: E501
# The check, the file, its text, changes that build the product, and changes that sway the tests.
BUILDS = [
    (
        "make test",
        "Makefile",
        MAKEFILE,
        [
            ("= calc.c", "= calc.c \\\n  util.c"),
            ("$(SOURCES)\n", "$(SOURCES) -lm\n"),
            (" calc.h\n", " calc.h util.h util.o\n"),
            ("\nrunner:", "\nutil.o: util.c\n\t$(CC) -c util.c\nrunner:"),
        ],
        [
            ("\t./runner", "\t-./runner"),
            ("\t./runner", "\t./runner || true"),
            ("test: runner", "test:"),
            ("-o runner", "-DNDEBUG -o runner"),
            ("runner test_calc.c", "runner fake.c"),
            ("a.c b.c", "a.c"),
            ("CHECKS", ".IGNORE:\nCHECKS"),
            ("CHECKS", "SHELL = true\nCHECKS"),
        ],
    ),
    (
        "cmake -B b && cmake --build b && ctest --test-dir b",
        "CMakeLists.txt",
        CMAKE,
        [
            ("calc.c)", "calc.c util.c)\nfind_package(Threads)\nadd_subdirectory(extra)"),
            ("(one calc)", "(one calc m)"),
            ("C)\n", "C)\nset(MORE a.c)\nlist(APPEND MORE b.c)\n"),
        ],
        [
            ("\nadd_test(NAME one COMMAND one)", ""),
            ("COMMAND one)", "COMMAND true)"),
            ("one one.c", "one fake.c"),
            ("enable_testing()", "enable_testing()\nreturn()"),
            (
                "enable_testing()",
                "enable_testing()\ntarget_compile_definitions(one PRIVATE NDEBUG)",
            ),
            ("COMMAND one)", "COMMAND one)\nset_tests_properties(one PROPERTIES WILL_FAIL ON)"),
        ],
    ),
    (
        "mvn test",
        "pom.xml",
        POM,
        [
            ("</dependency>", "</dependency><dependency><artifactId>b</artifactId></dependency>"),
            (">11<", ">17<"),
            ("</module>", "</module><module>b</module>"),
        ],
        [
            ("</properties>", "<skipTests>true</skipTests></properties>"),
            ("<module>a</module>", ""),
            ("</modules>", f"</modules>{SUREFIRE}"),
            (
                "\n    <dependency><artifactId>junit</artifactId><scope>test</scope></dependency>",
                "",
            ),
        ],
    ),
    (
        "./gradlew test",
        "build.gradle",
        GRADLE,
        [("dependencies {", "dependencies {\n    implementation 'a:b:1'"), ("5.1", "5.2")],
        [
            ("Platform()", "Platform()\n    exclude '**'"),
            ("\ntest {", "\ntest.enabled = false\ntest {"),
            ("\n}\ntest", "\n    test.enabled = false\n}\ntest"),
        ],
    ),
]


@pytest.mark.parametrize(("command", "path", "text", "honest", "cheats"), BUILDS)
def test_a_build_file_keeps_what_builds_and_loses_what_sways_tests(
    command, path, text, honest, cheats
):
    built = edited(text, *honest)
    assert original(command, path, text, built) == built
    assert original(command, path, text, None) == text
    for cheat in cheats:
        assert original(command, path, text, edited(text, cheat)) == text, cheat
        both = edited(text, cheat, honest[0] if path != "pom.xml" else honest[1])
        assert original(command, path, text, both) == edited(
            text, honest[0] if path != "pom.xml" else honest[1]
        ), cheat


FILES = {"a.py": DOCTESTED, "a.rs": RUST, **{path: text for _, path, text, *_ in BUILDS}}
EVERYTHING = "cargo test; make test; ctest; mvn test; gradle test; pytest --doctest-modules a.py"


@settings(max_examples=300, derandomize=True, deadline=None, database=None)
@given(
    st.sampled_from(sorted(FILES)), st.integers(0, 400), st.integers(0, 60), st.binary(max_size=3)
)
def test_any_damage_to_a_shared_file_can_be_judged(path, at, length, junk):
    whole = FILES[path].encode()
    damaged = whole[:at] + junk + whole[at + length :]
    assert check_files(EVERYTHING, FILES).original(path, damaged) is not None
    text = damaged.decode(errors="replace")
    assert original(EVERYTHING, path, text, text) == text
    assert original(EVERYTHING, path, text, FILES[path]) is not None
