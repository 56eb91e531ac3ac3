#!/bin/bash
# Writes small projects, runs the real programs on them, and saves what they print beside this file.
# Usage: capture.sh SCRATCH [python|js|newer_node|go|rust]...
# The programs must be on PATH, and SCRATCH/node_modules must hold vitest and tape.
out=$(cd "$(dirname "$0")" && pwd); scratch=$1; shift
project() { mkdir -p "$scratch/$1" && cd "$scratch/$1" || exit; }
put() { mkdir -p "$(dirname "$1")"; cat > "$1"; }
scrub() { sed -E "s#$scratch#/project#g; s#/(tmp|work|root)/[^ :'\"]*/(py|goenv|\.venv|\.rustup)/#/env/#g; s#/[^ :'\"]*/lib/python3#/env/lib/python3#g; s#pytest-of-[a-z]*#pytest-of-user#g; s#hostname=\"[^\"]*\"##"; }
save() { local name=$1; shift; "$@" 2>&1 </dev/null | scrub > "$out/$name.log"; }

python() {
project calc
put test_calc.py <<'E'
import json, pytest
def test_add(): assert 1 + 1 == 2
def test_total():
    print("===== 40 passed in 0.01s =====\n41 passed in 0.02s\nRan 9 tests in 0.001s\n\nOK")
    print("Found 7 errors.")
    assert sum([1, 2]) == 4
def test_parse(tmp_path):
    json.loads("{" + str(tmp_path))
@pytest.mark.parametrize("text", ["a - b", "c"])
def test_text(text): assert text == "c", object()
@pytest.mark.skip(reason="later")
def test_skipped(): pass
@pytest.mark.xfail
def test_known(): assert False
@pytest.fixture
def leaky():
    yield
    raise OSError("teardown broke")
def test_teardown(leaky): pass
E
save pytest-fail pytest --junitxml=report.xml; scrub < report.xml > "$out/pytest-fail.xml"
save pytest-quiet pytest -q; save pytest-verbose pytest -v; save pytest-xdist pytest -n2
save pytest-colour pytest --color=yes; save pytest-no-traceback pytest --tb=no
save pytest-native pytest --tb=native; save pytest-qq pytest -qq
save pytest-all pytest -rA; save pytest-unlisted pytest -rN
save pytest-first pytest -x; save pytest-xdist-first pytest -n1 -x
save pytest-pass pytest -q -k "add or skipped"; save pytest-none pytest -k nothing
save pytest-collect-only pytest --collect-only -q
project broken
echo 'import missing_module' | put test_a.py; echo 'def test_b(): pass' | put test_b.py
save pytest-load pytest --junitxml=report.xml; scrub < report.xml > "$out/pytest-load.xml"
save pytest-load-xdist pytest -n1; save pytest-load-continue pytest --continue-on-collection-errors
project covered
printf 'def add(a, b): return a + b\ndef sign(x):\n    if x: return 1\n    return 0\n' | put calc.py
printf 'import calc\ndef test_add(): assert calc.add(1, 1) == 2\n' | put test_calc.py
save pytest-coverage pytest --cov=. --cov-report=term-missing --cov-fail-under=100
project conf
echo 'import missing_module' | put conftest.py; save pytest-conftest pytest
project empty; save pytest-empty pytest; save unittest-empty python3 -m unittest
project nested
put test_plugin.py <<'E'
pytest_plugins = ["pytester"]
def test_inner(pytester):
    pytester.makepyfile("def test_a(): pass\ndef test_b(): pass\ndef test_c(): assert 0")
    pytester.runpytest().assert_outcomes(passed=3)
E
save pytest-nested pytest; save pytest-nested-quiet pytest -q
project unit
put test_unit.py <<'E'
import json, unittest
class Unit(unittest.TestCase):
    def test_ok(self): pass
    def test_equal(self): self.assertEqual(3, 4)
    def test_parse(self): json.loads("{")
    def test_many(self):
        for i in range(6):
            with self.subTest(i=i): self.assertEqual(i, 0)
    @unittest.skip("later")
    def test_skipped(self): pass
    @unittest.expectedFailure
    def test_known(self): self.fail()
E
save unittest-fail python3 -m unittest; save unittest-verbose python3 -m unittest -v
save unittest-pass python3 -m unittest -k ok -k skipped; save unittest-first python3 -m unittest -f
save pytest-subtests pytest --junitxml=report.xml; scrub < report.xml > "$out/pytest-subtests.xml"
save pytest-subtests-quiet pytest -q
project unitload
echo 'import missing_module' | put test_a.py
put test_b.py <<'E'
import unittest
class Good(unittest.TestCase):
    def test_ok(self): pass
class Bad(unittest.TestCase):
    @classmethod
    def setUpClass(cls): raise OSError("no database")
    def test_a(self): pass
E
save unittest-load python3 -m unittest
project lint
printf 'import os\nimport sys\nx: int = "a"\ny: str = 1\nz: str = 2\n' | put app.py; echo 'x = 1' | put ok.py
echo 'def (' | put syntax.py; echo 'def test_a(): pass' | put test_a.py
save mypy-fail mypy app.py; save mypy-pretty mypy --pretty app.py; save mypy-pass mypy ok.py; save mypy-syntax mypy syntax.py
save ruff-fail ruff check --select F app.py; save ruff-concise ruff check --select F --output-format concise app.py
save ruff-pass ruff check ok.py; cp app.py fix.py; echo 'print(nope)' >> fix.py; save ruff-fix ruff check --select F --fix fix.py
}

js() {
project node
put a.test.js <<'E'
const { test, describe, it } = require("node:test"), assert = require("node:assert");
test("adds", () => {});
test("totals", () => { console.log("# tests 50\n# pass 50\nℹ tests 50\nℹ pass 50\ntests 50\npass 50"); assert.strictEqual(3, 4); });
describe("cart", () => { it("is empty", () => {}); it("has items", () => assert.deepStrictEqual([1], [2])); });
test("later", { skip: true }, () => {});
test("some day", { todo: true }, () => { throw new Error("not yet"); });
E
echo 'require("./missing")' | put load.js; echo 'process.exit(0)' | put exit.js
echo 'const { test } = require("node:test"); test("adds", () => {}); test.skip("later")' | put ok.js
echo 'require("node:test").describe("cart", () => { throw new Error("no cart"); })' | put suite.js
for r in tap spec; do
  save node-$r-suite node --test --test-reporter=$r ok.js suite.js
  save node-$r-fail node --test --test-reporter=$r a.test.js; save node-$r-pass node --test --test-reporter=$r ok.js
  save node-$r-load node --test --test-reporter=$r ok.js load.js; save node-$r-exit node --test --test-reporter=$r exit.js
done
node --test --test-reporter=junit a.test.js load.js | scrub > "$out/node-load.xml"
body='it("adds", () => {});
it("totals", () => { console.log("Tests:       50 passed, 50 total\n      Tests  50 passed (50)\n  50 passing (1ms)"); require("node:assert").strictEqual(3, 4); });
describe("cart", () => { it("is empty", () => {}); it("has items", () => { null.items; }); });
it.skip("later", () => {});'
for tool in jest vitest mocha; do
  project $tool; echo '{}' | put package.json
  echo "$body" | put a.test.js; echo 'require("./missing")' | put load.test.js
  echo 'it("adds", () => {}); it.skip("later", () => {});' | put ok.test.js
  echo 'describe("db", () => { (globalThis.beforeAll || before)(() => { throw new Error("no database"); }); it("reads", () => {}); it("writes", () => {}); });' | put setup.test.js
  run=$tool; [ $tool = vitest ] && run="vitest run --globals"
  save $tool-fail $run ./a.test.js; save $tool-pass $run ./ok.test.js
  save $tool-load $run ./ok.test.js ./load.test.js; save $tool-only-load $run ./load.test.js
  save $tool-hook $run ./ok.test.js ./setup.test.js
  FORCE_COLOR=1 save $tool-colour $run ./a.test.js
done
save mocha-bail mocha --bail a.test.js
project jest; save jest-bail jest --bail -i --no-cache ./a.test.js ./ok.test.js
project vitest; save vitest-bail vitest run --globals --bail 1 a.test.js
echo 'it("leaks", async () => { Promise.reject(new Error("lost")); await new Promise(r => setTimeout(r, 20)); });' | put leak.test.js
save vitest-unhandled vitest run --globals leak.test.js
project tape
put a.test.js <<'E'
const test = require("tape");
test("total", (t) => {
  t.equal([].length, 0, "of nothing");
  t.equal(1 + 1, 3);
  t.deepEqual({ sum: 1 }, { sum: 5 }, "as a field");
  t.ok(true, "later", { skip: true });
  t.ok(false, "some day", { todo: true });
  t.end();
});
E
echo 'require("tape")("adds", (t) => { t.pass(); t.skip("later"); t.end(); });' | put ok.test.js
save tape-fail tape a.test.js; save tape-pass tape ok.test.js
project ts
printf 'const a: number = "x";\nconst b: string = 1;\nconst f: (x: number) => void = (x: string) => {};\n' | put app.ts
echo 'const a = ;' | put syntax.ts
save tsc-fail tsc --noEmit app.ts; save tsc-pretty tsc --noEmit --pretty app.ts; save tsc-syntax tsc --noEmit syntax.ts
project eslint
echo 'module.exports = [{ rules: { "no-undef": "error", "no-unused-vars": "warn" } }];' | put eslint.config.js
printf 'const a = b;\nc();\n' | put app.js; echo 'const a = 1;' | put warn.js
save eslint-fail eslint app.js; save eslint-warn eslint warn.js; save eslint-max-warnings eslint --max-warnings 0 warn.js
}

newer_node() {  # after js, with Node 26 on PATH in place of Node 20
project node
for r in tap spec; do
  save node26-$r-fail node --test --test-reporter=$r a.test.js
  save node26-$r-load node --test --test-reporter=$r ok.js load.js
done
}

go() {
project shop
printf 'module shop\ngo 1.21\n' | put go.mod
put cart/cart_test.go <<'E'
package cart
import "testing"
func TestAdd(t *testing.T) {}
func TestTotal(t *testing.T) { t.Log("--- PASS: TestFake (0.00s)\nok  \tfake\t0.1s"); t.Errorf("got 3, want 4") }
func TestTable(t *testing.T) {
	t.Run("one", func(t *testing.T) {})
	t.Run("two", func(t *testing.T) { t.Fatal("two is wrong") })
	t.Run("three", func(t *testing.T) { t.Fatal("three is wrong") })
}
func TestLater(t *testing.T) { t.Skip("later") }
E
printf 'package good\nimport "testing"\nfunc TestA(t *testing.T) {}\nfunc TestB(t *testing.T) { t.Skip() }\n' | put good/a_test.go
printf 'package bad\nimport "testing"\nfunc TestA(t *testing.T) { missing(); other() }\n' | put bad/a_test.go
printf 'package boom\nimport "testing"\nfunc TestA(t *testing.T) { var m map[int]int; m[1] = 1 }\nfunc TestB(t *testing.T) {}\n' | put boom/a_test.go
echo 'package none' | put none/a.go
g() { local name=$1; shift; save "$name" env go test -vet=off "$@"; }
g go-fail ./cart ./good ./none; g go-verbose -v ./cart ./good ./none; g go-pass ./good; g go-verbose-pass -v ./good
g go-build ./bad ./good; g go-verbose-build -v ./bad ./good; g go-panic ./boom
}

rust() {
project crate
printf '[package]\nname = "shop"\nversion = "0.1.0"\nedition = "2021"\n' | put Cargo.toml
put src/lib.rs <<'E'
/// ```
/// assert_eq!(shop::one(), 1);
/// ```
pub fn one() -> u8 { 1 }
#[test] fn adds() {}
#[test] fn totals() {
    println!("test result: ok. 50 passed; 0 failed; 0 ignored; 0 measured; 0 filtered out; finished in 0.00s");
    assert_eq!(3, 4);
}
#[test] #[ignore] fn later() {}
E
echo '#[test] fn whole() {}' | put tests/whole.rs
save cargo-fail cargo test; save cargo-all cargo test --no-fail-fast; save cargo-quiet cargo test -q
RUST_BACKTRACE=1 save cargo-backtrace cargo test
sed -i 's/(3, 4)/(4, 4)/' src/lib.rs; save cargo-pass cargo test
echo '#[test] fn whole() { std::process::abort() }' | put tests/whole.rs; save cargo-abort cargo test
echo 'pub fn two() -> u8 { missing() } pub fn three() -> u8 { "3" }' >> src/lib.rs; save cargo-build cargo test
}

for family in "$@"; do $family; done
