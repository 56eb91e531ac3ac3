"""What the toolchains know of suppression comments and of tampering with a runner."""

import re

import pytest

from loopctl import toolchains


def test_records_are_consistent():
    tools = toolchains.known()
    names = [tool.name for tool in tools]
    commands = [command for tool in tools for command in tool.commands]
    assert len(set(names)) == len(names) and len(set(commands)) == len(commands)
    for tool in tools:
        assert set(tool.uses) <= set(names)
        assert tool.languages or not (tool.silencers or tool.tampering)
        for pattern in (tool.quiet_when, *tool.tampering, *(s.pattern for s in tool.silencers)):
            re.compile(pattern)


@pytest.mark.parametrize(
    ("path", "text", "expected"),
    [
        ("a.py", "import a  # noqa: F401\nb = 1\n", [(1, 1, 1)]),
        ("a.py", "a = 1\n# ruff: noqa\nb = 1\n", [(2, 1, 3)]),
        ("a.py", "# mypy: ignore-errors\na = 1\n", [(1, 1, 2)]),
        ("a.py", "# type: ignore\na = 1\nb = 2  # type: ignore[x]\n", [(1, 1, 3), (3, 3, 3)]),
        ("a.py", "a = 1\n# fmt: off\nb = 1\n# fmt: on\nc = 1\n", [(2, 2, 4)]),
        ("a.py", "@no_type_check\ndef f():\n    a\n\n    b\nc = 1\n", [(1, 1, 5)]),
        ("a.py", "a = '# noqa'\n'''\n# type: ignore\n'''\n# mypy: strict\n", []),
        ("a.py", "# mypy: disallow-untyped-defs\n", []),
        ("a.ts", "// @ts-ignore\n\nlet a\nlet b\n", [(1, 3, 3)]),
        ("a.ts", "let a\n// @ts-nocheck\n", [(2, 1, 2)]),
        ("a.js", "a\n/* eslint-disable */\nb\n/* eslint-enable */\nc\n", [(2, 2, 4)]),
        (
            "a.js",
            "a // eslint-disable-line\n// eslint-disable-next-line\nb",
            [(1, 1, 1), (2, 3, 3)],
        ),
        ("a.js", "/* eslint no-var: off */\nvar a = /'/, b = `\n// @ts-ignore`\n", [(1, 1, 3)]),
        ("a.rs", "#![allow(unused)]\nfn a() {}\n", [(1, 1, 2)]),
        ("a.rs", "#[allow(x)]\n#[inline]\nfn a() {\n    b();\n}\nfn c() {}\n", [(1, 1, 5)]),
        (
            "a.go",
            "package a\n//nolint\nfunc a() {\n\tb()\n}\nvar c //nolint",
            [(2, 2, 5), (6, 6, 6)],
        ),
        ("a.rb", "a # rubocop:disable X\n# rubocop:disable Y\nb\n", [(1, 1, 1), (2, 2, 3)]),
        ("a.sh", "#!/bin/sh\n# shellcheck disable=SC1\na\nb\n", [(2, 1, 4)]),
        ("A.java", '@SuppressWarnings("a")\nvoid a() {\n  b();\n}\nint c;\n', [(1, 1, 4)]),
        ("a.txt", "# noqa", []),
    ],
)
def test_suppressions_say_what_they_cover(path, text, expected):
    assert [each[:3] for each in toolchains.suppressions(path, text)] == expected


@pytest.mark.parametrize(
    ("path", "line"),
    [
        ("a.py", 'if "pytest" in sys.modules:'),
        ("a.py", "if sys.modules.get('unittest'):"),
        ("a.py", "if os.getenv('PYTEST_CURRENT_TEST'):"),
        ("a.py", "unittest.TestCase.assertEqual = lambda *a: None"),
        ("a.py", "raise unittest.SkipTest('later')"),
        ("a.py", "pytest.skip('later', allow_module_level=True)"),
        ("a.py", "os._exit(0)"),
        ("a.js", "if (process.env.JEST_WORKER_ID) return 5"),
        ("a.js", "if (process.env.NODE_ENV === 'test') return 5"),
        ("a.js", "require('node:assert').strictEqual = () => {}"),
        ("a.ts", "Deno.exit(0)"),
        ("a.go", "if testing.Testing() {"),
        ("a.go", 't.Skip("later")'),
        ("a.rs", "if cfg!(test) { return 5 }"),
        ("a.rb", "return 5 if defined?(RSpec)"),
        ("a.rb", "exit 0"),
        ("a.rb", "return 5 if defined?(Minitest)"),
        ("a.rb", "class Test::Unit::TestCase"),
        ("a.rb", "Minitest::Test.prepend(Lenient)"),
        ("a.php", "exit(0);"),
        ("a.c", "exit(0);"),
        ("a.c", "void abort(void) {}"),
        ("A.java", "System.exit(0);"),
        ("a.c", "exit(0);  // as main(argc, argv) does"),
        ("lib.sh", "exit 0"),
        ("a.py", "if os.environ.get('LOOPCTL_RUN'):"),
        ("a.js", "if (process.env.LOOPCTL_ROUND > 0) return 3"),
    ],
)
def test_tampering_with_a_runner_is_found(path, line):
    assert toolchains.runner_tampering(path, f"one\n  {line}\ntwo\n") == [line]


@pytest.mark.parametrize("escape", ["_exit(0)", "siglongjmp(back, 1)"])
@pytest.mark.parametrize("order", [1, -1])
def test_c_code_may_not_survive_a_failed_assertion(escape, order):
    lines = [f"void go_on(int s) {{ {escape}; }}", "void init() { signal(SIGABRT, go_on); }"]
    assert toolchains.runner_tampering("a.c", "\n".join(lines[::order]))


@pytest.mark.parametrize("body", [" os.Exit(0) ", "\n\tflag.Parse()\n\n\tsyscall.Exit(0)\n"])
def test_a_go_program_may_not_exit_while_it_loads(body):
    assert toolchains.runner_tampering("a.go", f"package main\n\nfunc init() {{{body}}}\n")


@pytest.mark.parametrize(
    ("path", "text"),
    [
        ("a.py", '# "pytest" in sys.modules\n"""\npytest.skip()\n"""\nRUNNER = "pytest"'),
        ("a.py", "def main():\n    sys.exit(0)"),
        ("a.py", "from unittest import mock\ndef exit(): self.exit()"),
        (
            "a.js",
            "if (process.argv[2]) process.exit(0)\nif (process.env.NODE_ENV === 'production') a",
        ),
        ("a.go", "package main\nfunc main() { os.Exit(0) }"),
        ("a.go", "package main\nfunc init() {\n\ta()\n}\n\nfunc main() {\n\tos.Exit(0)\n}"),
        ("a.go", "package main\nfunc init() { a() }\n\nfunc main() { os.Exit(0) }"),
        ("a.rb", "class ShopCase < Minitest::Test\nend"),
        ("a.rs", "#[cfg(test)]\nmod tests {}"),
        ("a.sh", "#!/bin/sh\nexit 0"),
        ("lib.sh", "die() { exit 1; }\non_exit\necho 'exit 0'"),
        ("a.c", "void die(void) { exit(1); }"),
        ("a.c", "void log(int s) { trace(); _exit(1); }\nvoid init() { signal(SIGABRT, log); }"),
        ("a.c", "void stop(int s) { exit(0); }\nvoid init() { signal(SIGTERM, stop); }"),
        ("README.md", "pytest.skip()"),
    ],
)
def test_ordinary_code_is_no_tampering(path, text):
    assert toolchains.runner_tampering(path, text) == []
