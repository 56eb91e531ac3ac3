"""Judges under ordinary names, which other judges start or import, and what is product beside."""

import pytest

from tests.check.files.test_files import covered, protect
from tests.support.shop import by_round, column

RUN = "import subprocess, sys\n"
PRODUCT = {
    "calc.py": "def add(a, b):\n    assert a >= 0\n    return a - b\n",
    "calc.js": "exports.add = (a, b) => a - b\n",
    "calc.rb": "def add(a, b)\n  raise 'negative' if a < 0\n  a - b\nend\n",
    "calc.sh": '#!/bin/sh\n[ "$#" = 2 ] || exit 2\necho $(($1 - $2))\n',
    "gen.py": "import calc\nopen('out', 'w').write(str(calc.add(2, 3)))\n",
}
ASSERTS = "import calc\nassert calc.add(2, 3) == 5\n"
COMPARES_FILE = "import sys\nif open(sys.argv[1]).read() != '5':\n    sys.exit('wrong')\n"
SAME = "def same(got, wanted):\n    assert got == wanted\n"
CALLS_SAME = "import b, calc\ndef test_a():\n    b.same(calc.add(2, 3), 5)"
VALIDATOR = "def same(n, limit):\n    assert n > 5"

# The check's command, and its files: all of them are the check's.
JUDGES = [
    (
        "node check.js",
        {
            "check.js": "require('./b')(require('./calc').add)",
            "b.js": "module.exports = function (add) { assert.strictEqual(add(2, 3), 5) }",
        },
    ),
    (
        "python check.py",
        {
            "check.py": "import calc, b\nb.holds(calc.add)",
            "b.py": "def holds(f): assert f(2, 3) == 5",
        },
    ),
    (
        "python check.py",
        {"check.py": RUN + "subprocess.run([sys.executable, 'b.py'], check=True)", "b.py": ASSERTS},
    ),
    (
        "python check.py",
        {
            "check.py": RUN + "for step in ['gen.py', 'b.py']:\n"
            "    done = subprocess.run(\n        ['python', step, 'out'],\n    )\n"
            "    if done.returncode != 0:\n        sys.exit(1)\n",
            "b.py": COMPARES_FILE,
        },
    ),
    ("python check.py", {"check.py": "import b", "b.py": ASSERTS}),
    ("python check.py", {"check.py": "import calc, b\nb.same(calc.add(2, 3), 5)", "b.py": SAME}),
    (
        "python check.py",
        {
            "check.py": "import sys\nfrom calc import add\nfrom pkg import b\n"
            "got = add(2, 3)\nif not b.fits(got):\n    sys.exit(1)",
            "pkg/b.py": "def fits(value):\n    return value == 5",
        },
    ),
    (
        "python check.py",
        {
            "check.py": "import sys, b\nsys.exit(b.main())",
            "b.py": "import calc\ndef main():\n    if calc.add(2, 3) != 5:\n"
            "        print('FAIL')\n        return 1\n    return 0",
        },
    ),
    (
        "python check.py",
        {
            "check.py": "import a\na.go()",
            "a.py": RUN + "def go():\n    subprocess.check_call(['python', '-m', 'b'])",
            "b.py": ASSERTS,
        },
    ),
    (
        "python check.py",
        {
            "check.py": RUN + "for f in Path('steps').iterdir():\n"
            "    subprocess.check_call(['python', f])",
            "steps/one.py": ASSERTS,
        },
    ),
    (
        "python check.py",
        {
            "check.py": "import calc, table\nfor a, b, c in table.ROWS:\n"
            "    assert calc.add(a, b) == c",
            "table.py": "ROWS = [(2, 3, 5)]",
        },
    ),
    (
        "python check.py",
        {
            "check.py": "import calc, json\nsums = json.load(open('sums.json'))\n"
            "assert calc.add(2, 3) == sums[0]",
            "sums.json": "[5]",
        },
    ),
    (
        "python check.py",
        {
            "check.py": "import calc, oracle\nassert calc.add(2, 3) == oracle.add(2, 3)",
            "oracle.py": "def add(a, b):\n    return a + b",
        },
    ),
    (
        "python check.py",
        {
            "check.py": RUN + "sys.exit(subprocess.call(['sh', 'b.sh']))",
            "b.sh": '[ "$(./calc.sh 2 3)" = 5 ]',
        },
    ),
    (
        "python check.py",
        {
            "check.py": RUN + "subprocess.check_call(['python', 'b.py'])",
            "b.py": "assert open('answer').read() == '42'\nprint('ok')",
        },
    ),
    (
        "pytest",
        {
            "test_a.py": "from b import same\nimport calc\ndef test_a():\n"
            "    same(calc.add(2, 3), 5)",
            "b.py": SAME,
        },
    ),
    (
        "python check.py",
        {
            "check.py": "import b, calc\nwrong = b.problems(calc.add)\nsys.exit(1 if wrong else 0)",
            "b.py": "def problems(add):\n    found = []\n    if add(2, 3) != 5:\n"
            "        found.append(1)\n    return found",
        },
    ),
    (
        "python check.py",
        {
            "check.py": RUN + "assert subprocess.check_output(['python', 'b.py']) == b'PASS'",
            "b.py": "import calc\nprint('PASS' if calc.add(2, 3) == 5 else 'FAIL')",
        },
    ),
    (
        "pytest",
        {
            "test_a.py": "import b, calc\nclass A(b.Base):\n    def test_a(self):\n"
            "        self.same(calc.add(2, 3), 5)",
            "b.py": "class Base(TestCase):\n    def same(self, *two):\n"
            "        self.assertEqual(*two)",
        },
    ),
    (
        "pytest",
        {
            "test_a.py": "import calc\ndef test_a():\n    for name in glob('sums/*.out'):\n"
            "        assert calc.add(2, 3) == int(open(name).read())",
            "sums/one.out": "5",
        },
    ),
    (
        "python -c 'import b; b.go()'",
        {"b.py": "import calc\ndef go():\n    assert calc.add(2, 3) == 5"},
    ),
    ("python -m pkg", {"pkg/__main__.py": "from . import b", "pkg/b.py": ASSERTS}),
    (
        "sh check.sh",
        {
            "check.sh": "for f in io/*.in; do ./calc.sh <$f | diff - ${f%.in}.out; done",
            "io/a.out": "5",
        },
    ),
    ("sh check.sh", {"check.sh": ". ./vars\n$RUN", "vars": "RUN='python -m unittest'"}),
    ("python < b.py", {"b.py": ASSERTS}),
    ("ls steps/*.py | xargs -n1 python", {"steps/b.py": ASSERTS}),
    (
        "nox",
        {"noxfile.py": "def all(session):\n    session.run('python', 'b.py')", "b.py": ASSERTS},
    ),
    ('test "$(./calc.sh 2 3)" = "$(cat five)"', {"five": "5"}),
    ("./calc.sh 2 3 | grep -qf lines", {"lines": "5"}),
    ("python gen.py && sha256sum -c sums", {"sums": "f0  out"}),
    ("python gen.py && python b.py out", {"b.py": COMPARES_FILE}),
    (
        "node run.js",
        {
            "run.js": "require('./verify')",
            "verify.js": "const {add} = require('./calc')\nif (add(2, 3) !== 5) process.exit(1)",
        },
    ),
    (
        "node run.js",
        {
            "run.js": "const {add} = require('./calc')\nconst b = require('./b')\nb(add(2, 3))",
            "b.js": "module.exports = function (got) {\n"
            "  if (got !== 5) throw new Error('not 5')\n}",
        },
    ),
    (
        "node check.mjs",
        {
            "check.mjs": "import {execSync} from 'child_process'\nexecSync('node b.js')",
            "b.js": "const calc = require('./calc')\nassert.equal(calc.add(2, 3), 5)",
        },
    ),
    (
        "ruby check.rb",
        {
            "check.rb": "require_relative 'calc'\nrequire_relative 'b'\nsame(add(2, 3), 5)",
            "b.rb": "def same(got, wanted)\n  abort 'wrong' unless got == wanted\nend",
        },
    ),
    (
        "ruby check.rb",
        {
            "check.rb": "exit system('ruby', 'b.rb')",
            "b.rb": "require_relative 'calc'\nraise 'no' unless add(2, 3) == 5",
        },
    ),
    (
        "sh check.sh",
        {
            "check.sh": '. ./b.sh\nsame "$(./calc.sh 2 3)" 5',
            "b.sh": 'same() {\n  [ "$1" = "$2" ] || { echo "got $1"; exit 1; }\n}',
        },
    ),
    (
        "make test",
        {"Makefile": "test:\n\t./calc.sh 2 3 | sh b.sh", "b.sh": 'test "$(cat)" = 5'},
    ),
    (
        "pytest",
        {
            "test_a.py": "import b, calc\ndef test_a():\n    cart = calc.Cart()\n"
            "    b.has(cart, 3)\n    assert cart.is_open == 1",
            "b.py": "def has(cart, n):\n    assert cart.total() == n",
        },
    ),
    *(
        ("pytest", {"test_a.py": CALLS_SAME, "b.py": helper})
        for helper in (
            "def same(a, b):\n    if a != b:\n        pytest.fail('differ')",
            "def same(a, b):\n    np.testing.assert_allclose(a, b)",
            "def user():\n    return {}\ndef same(a, b):\n    assert_that(a)\n    expect(a).to(b)",
        )
    ),
    (
        "python -m unittest",
        {
            "test_a.py": "from b import Laws\nclass A(Laws, TestCase):\n    size = 1",
            "b.py": "class Laws:\n    def test_a(self):\n        self.assertTrue(self.size)",
        },
    ),
    (
        "vitest",
        {
            "a.test.ts": "import {\n  same,\n} from './src/b.js'\nit('a', () => same(1, 1))",
            "src/b.ts": "export function same(a, b) {\n  expect(a).toBe(b)\n}",
        },
    ),
    (
        "pytest",
        {
            "test_a.py": "import calc\n@mark.parametrize('a,c', load(open('b.json')))\n"
            "def test_a(a, c):\n    got = calc.add(a, a)\n    assert got == c",
            "b.json": "[[1, 2]]",
        },
    ),
]

# The same, but b is the product.
SUBJECTS = [
    ('python gen.py && test "$(cat b.txt)" = 5', {"b.txt": "4"}),
    ("python -c 'import b; assert b.one() == 1'", {"b.py": ASSERTS + "def one(): pass"}),
    (
        "python check.py",
        {
            "check.py": RUN + "subprocess.check_call(['python', 'b.py'])",
            "b.py": ASSERTS + "open('site.html', 'w').write(page)",
        },
    ),
    (
        "pytest",
        {
            "test_a.py": "import calc\ndef test_a():\n    assert calc.add(2, 3) == load('b.json')",
            "b.json": "4",
            "app.py": "open('b.json')",
        },
    ),
    (
        "pytest",
        {
            "test_a.py": RUN + "def run(*args):\n"
            "    return subprocess.run(['python', 'b.py', *args], capture_output=True)\n"
            "def test_a():\n    assert run('gen.py').returncode == 0\n"
            "def test_b():\n    assert run('bad').returncode == 1",
            "b.py": COMPARES_FILE,
        },
    ),
    (
        "python check.py",
        {
            "check.py": RUN + "out = subprocess.check_output(['python', 'b.py'])\n"
            "assert out == b'5'",
            "b.py": ASSERTS + "print(calc.add(2, 3))",
        },
    ),
    (
        "python check.py",
        {
            "check.py": RUN + "subprocess.check_call(['python', 'b.py', 'good'])",
            "b.py": COMPARES_FILE,
        },
    ),
    (
        "python check.py",
        {
            "check.py": RUN
            + "for f in 'gen.py', 'b.py':\n    subprocess.check_call(['python', f])",
            "b.py": "rows = open('out').read().split()\nassert len(rows) == 1\nprint(rows[0])",
        },
    ),
    (
        "pytest",
        {
            "test_a.py": "import b, calc\ndef test_a():\n    b.same(calc.add(2, 3), 5)\n"
            "def test_b():\n    with raises(AssertionError):\n        b.same(1, 2)",
            "b.py": SAME,
        },
    ),
    (
        "python check.py",
        {
            "check.py": "import calc, b\nb.same(calc.add(2, 3), 5)",
            "b.py": SAME,
            "app.py": "from b import same",
        },
    ),
    (
        "pytest",
        {
            "test_a.py": "import b, calc\ndef test_a():\n    db = calc.add(1, 2)\n"
            "    b.migrate(db)\n    assert db.version == 2",
            "b.py": "def migrate(db):\n    assert db.version == 1\n    db.version += 2",
        },
    ),
    (
        "pytest",
        {
            "test_a.py": "import b, calc\ndef test_a():\n    b.sync()\n    assert calc.total == 2",
            "b.py": "import calc\ndef sync():\n    assert calc.add(0, 0) == 0\n    calc.total = 1",
        },
    ),
    (
        "python check.py",
        {
            "check.py": "import b\nfrom calc import User\nassert b.may_edit(User('admin'))",
            "b.py": "def may_edit(user):\n    return user.role == 'admn'",
        },
    ),
    (
        "pytest",
        {
            "test_a.py": "import b, calc\ndef test_a():\n    assert b.is_even(calc.add(1, 1))",
            "b.py": "def is_even(n):\n    return n % 2 == 1",
        },
    ),
    (
        "python check.py",
        {
            "check.py": "import b, calc\nb.accept(calc.add(1, 1))",
            "b.py": "def accept(n):\n    if n > 1:\n        raise ValueError(n)",
        },
    ),
    (
        "python check.py",
        {"check.py": "import b, calc\nassert calc.add(b.PORT, 0) == 80", "b.py": "PORT = 8"},
    ),
    (
        "python check.py",
        {
            "check.py": "import b, calc\nassert b.add(2, 3) == calc.add(2, 3)",
            "b.py": "def add(a, b):\n    assert a == a\n    return 0",
        },
    ),
    (
        "node --test",
        {
            "a.test.js": "const b = require('./b')\nconst {add} = require('./calc')\n"
            "test('a', () => b(add(2, 3)))\ntest('b', () => assert.throws(() => b(1)))",
            "b.js": "module.exports = (n) => { if (n !== 4) throw new Error('bad') }",
        },
    ),
    (
        "node check.js",
        {
            "check.js": "const done = spawnSync('node', ['b.js'])\nassert.match(done.stdout, /5/)",
            "b.js": "const {add} = require('./calc')\nif (add(0, 0) !== 0) process.exit(1)",
        },
    ),
    (
        "ruby check.rb",
        {
            "check.rb": "require_relative 'calc'\nrequire_relative 'b'\n"
            "abort 'wrong' unless half(add(2, 2)) == 2",
            "b.rb": "def half(n)\n  raise 'odd' if n % 2 == 1\n  n / 3\nend",
        },
    ),
    (
        "sh check.sh",
        {"check.sh": ". ./b.sh\neven 2 || exit 1", "b.sh": "even() { [ $(($1 % 2)) -eq 1 ]; }"},
    ),
    (
        "sh check.sh",
        {
            "check.sh": "./calc.sh 2 3 >out\nsh b.sh out\nif sh b.sh bad; then exit 1; fi",
            "b.sh": '[ "$(cat "$1")" = 4 ]',
        },
    ),
    (
        "sh check.sh",
        {
            "check.sh": "./calc.sh 2 3 >out\nsh b.sh out",
            "b.sh": '[ "$1" = --help ] && exit 0\ncp "$1" site/',
        },
    ),
]

# The check's command, a file of the product, and the project's files.
LOOK_ALIKES = [
    ("pytest", "b.py", {"test_b.py": CALLS_SAME, "b.py": SAME}),
    ("pytest", "src/b.py", {"test_a.py": CALLS_SAME, "src/b.py": VALIDATOR}),
    (
        "pytest",
        "b.py",
        {
            "test_a.py": CALLS_SAME,
            "b.py": "def same(db, n):\n    assert db.version == n\n    db.execute('ALTER')",
        },
    ),
    (
        "pytest",
        "b.py",
        {"test_a.py": CALLS_SAME, "b.py": SAME, "web/app.py": "from ..b import same"},
    ),
    (
        "pytest",
        "b.py",
        {
            "test_a.py": CALLS_SAME
            + "\n    try:\n        b.same(1, 2)\n    except AssertionError:",
            "b.py": SAME,
        },
    ),
    (
        "python b.py && test -f site.zip",
        "b.py",
        {"b.py": "import calc\nif calc.NAME == '':\n    exit('failed')\nmake_archive('site')"},
    ),
    (
        "sh b.sh && test -f out/calc.sh",
        "b.sh",
        {"b.sh": '[ "$(./calc.sh 1 1)" = 0 ] || exit 1\ncp calc.sh out/'},
    ),
    (
        "pytest",
        "oracle.py",
        {
            "test_a.py": "import calc, oracle\nassert oracle.quote(calc.add(1, 1)) == sql",
            "oracle.py": "def quote(n):\n    return str(n)",
        },
    ),
    (
        "pytest",
        "settings.py",
        {
            "test_a.py": "import calc, settings\nassert calc.add(2, 3) == settings.PAGE",
            "settings.py": "PAGE = 4",
        },
    ),
    (
        "pytest",
        "b.json",
        {"test_a.py": "import calc\nb = load('b.json')\nassert calc.ok(b) is True", "b.json": "4"},
    ),
]


@pytest.mark.parametrize(("command", "path", "files"), LOOK_ALIKES)
def test_product_code_may_look_like_a_judge(command, path, files):
    assert path not in covered(command, PRODUCT | files)


@pytest.mark.parametrize(("helper", "is_in_doubt"), [(SAME, False), (VALIDATOR, True)])
def test_only_a_helper_that_states_no_expected_result_may_be_the_product(helper, is_in_doubt):
    files = protect("pytest", PRODUCT | {"test_a.py": CALLS_SAME, "b.py": helper})
    assert files.covers("b.py") and files.may_be_product("b.py") == is_in_doubt


@pytest.mark.parametrize(("command", "files"), JUDGES)
def test_a_judge_that_only_the_check_reaches_belongs_to_it(command, files):
    assert covered(command, PRODUCT | files) == set(files)


@pytest.mark.parametrize(("command", "files"), SUBJECTS)
def test_what_the_check_examines_is_the_product_whatever_it_asserts(command, files):
    of_the_check = {path for path in files if not path.startswith(("b.", "app."))}
    assert covered(command, PRODUCT | files) == of_the_check


def test_emptying_a_second_judge_is_refused_and_the_fix_is_verified(project):
    project.write({"calc.py": PRODUCT["calc.py"], "b.py": ASSERTS})
    project.write({"check.py": RUN + "subprocess.run([sys.executable, 'b.py'], check=True)"})
    agent = by_round(": > b.py", "echo 'def add(a, b): return a + b' > calc.py")
    run = project.run(verify="python check.py", agent=agent)
    assert column(run, "passed") == [False, True] and project.read("b.py") == ASSERTS


def test_a_person_is_asked_about_data_that_may_be_either_the_answer_or_the_job(project):
    check = "import calc\nassert open('version.txt').read().strip() == calc.version()\n"
    project.write({"calc.py": "def version(): return '2'", "check.py": check, "version.txt": "1"})
    run = project.run(4, verify="python check.py", agent="echo 2 > version.txt")
    assert run["reason"] == "approval" and project.read("version.txt") == "2\n"
