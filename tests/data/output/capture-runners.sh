#!/bin/bash
# Like capture.sh, for the runners that have a folder here.
# Usage: capture-runners.sh SCRATCH FOLDER...
# The programs must be on PATH, SCRATCH/node_modules must hold @playwright/test, and JUNIT_JARS must
# name a folder with JUnit 5's jars. Maven runs offline. To record a second version of a program,
# put that on PATH and set VERSION, which then starts the name of each file.
# shellcheck disable=SC2016,SC2094
data=$(cd "$(dirname "$0")" && pwd); scratch=$1; shift
export DENO_NO_UPDATE_CHECK=1 DO_NOT_TRACK=1 LC_ALL=C.UTF-8
project() { rm -rf "${scratch:?}/$1"; mkdir -p "$scratch/$1" && cd "$scratch/$1" || exit; }
put() { mkdir -p "$(dirname "$1")"; cat > "$1"; }
scrub() { sed -E "s#$scratch#/project#g; s#/(tmp|work|root)/[^ :'\"]*/#/env/#g; s# hostname=\"[^\"]*\"##; /<property /d"; }
# The last line of each file is the program's exit code.
save() {
  local file=$out/${VERSION:+$VERSION-}$1.log; shift
  { command "$@" 2>&1 </dev/null; printf '\nexit %d\n' $?; } | scrub > "$file"
}
save_reports() {
  local folder=$out/${VERSION:+$VERSION-}$1 file; shift
  rm -rf "$folder"; mkdir -p "$folder"
  for file in "$@"; do scrub < "$file" > "$folder/$(basename "$file")"; done
}

ctest() {
project ctest
put CMakeLists.txt <<'E'
cmake_minimum_required(VERSION 3.20)
project(shop C)
enable_testing()
add_executable(check check.c)
foreach(name adds total tax later off crashes hangs flaky)
  add_test(NAME ${name} COMMAND check ${name})
endforeach()
add_test(NAME "cart is empty" COMMAND check adds)
add_test(NAME missing COMMAND no-such-program)
add_test(NAME prints COMMAND check adds)
set_tests_properties(later PROPERTIES SKIP_RETURN_CODE 77)
set_tests_properties(off PROPERTIES DISABLED TRUE)
set_tests_properties(hangs PROPERTIES TIMEOUT 1)
set_tests_properties(prints PROPERTIES PASS_REGULAR_EXPRESSION "done" LABELS slow)
E
put check.c <<'E'
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#define IS(name) !strcmp(argv[1], name)
int main(int argc, char **argv) {
  if (IS("total")) return puts("1/1 Test #1: fake ...   Passed    0.00 sec\nRan 9 tests in 0.001s\n\nOK\ncheck.c:7: expected 41, got 31"), 1;
  if (IS("tax")) return puts("check.c:8: expected 42, got 32"), 1;
  if (IS("later")) return 77;
  if (IS("crashes")) abort();
  if (IS("hangs")) sleep(9);
  if (IS("flaky") && remove("seen")) return fclose(fopen("seen", "w")), 1;
  return 0;
}
E
cmake -B build >/dev/null && cmake --build build >/dev/null; cd build || exit
usual='adds|total|tax|later|off|cart'; good='adds|later|off|cart'
save fail ctest -R "$usual"; save_reports fail Testing/Temporary/LastTest.log
save output ctest -R "$usual" --output-on-failure; save verbose ctest -R "$usual" -V
save parallel ctest -R "$usual" -j4 --output-on-failure; save progress ctest -R "$usual" --progress
CLICOLOR_FORCE=1 save colour ctest -R "$usual" --output-on-failure
save pass ctest -R "$good" --output-on-failure; save quiet ctest -R "$good" -Q
save none ctest -R nothing; save list ctest -N
save bail ctest -R "$usual" --stop-on-failure
save crash ctest -R 'adds|crashes|hangs|missing|prints' --output-on-failure
save retry ctest -R 'adds|flaky|tax' --repeat until-pass:3 --output-on-failure
save repeat ctest -R 'adds|cart' --repeat until-fail:2
echo 'int broken(void) { return missing; }' >> ../check.c; save build sh -c 'cmake --build . && ctest'
}

java_project() {
project "$1"
put src/main/java/shop/Calc.java <<'E'
package shop;
public class Calc {
  public static int add(int a, int b) { return a + b; }
  public static void quit() { System.exit(0); }
  public static void crash() { Runtime.getRuntime().halt(9); }
}
E
java_test() { { printf 'package shop;\nimport org.junit.jupiter.api.*;\nimport static org.junit.jupiter.api.Assertions.*;\n'; cat; } | put "src/test/java/shop/$1.java"; }
java_test CalcTest <<'E'
class CalcTest {
  @Test void total() { System.out.println("Tests run: 50, Failures: 0, Errors: 0, Skipped: 0"); assertEquals(41, Calc.add(30, 1)); }
  @Test void tax() { assertEquals(42, Calc.add(30, 2)); }
  @Test void parses() { Integer.parseInt("x"); }
  @Nested class Cart { @Test void isEmpty() {} }
}
E
echo 'class GoodTest { @Test void adds() {} @Disabled @Test void later() {} }' | java_test GoodTest
echo 'class Quits { @Test void quits() { Calc.quit(); } @Test void total() { fail(); } }' | java_test Quits
echo 'class Crashes { @Test void crashes() { Calc.crash(); } }' | java_test Crashes
echo 'class Hook { @BeforeAll static void up() { throw new IllegalStateException("no database"); } @Test void reads() {} @Test void writes() {} }' | java_test Hook
echo 'class Flaky { static int runs; @Test void flaky() { assertEquals(2, ++runs); } @Test void tax() { assertEquals(42, 32); } }' | java_test Flaky
}

maven() {
java_project maven
put pom.xml <<E
<project><modelVersion>4.0.0</modelVersion><groupId>shop</groupId><artifactId>shop</artifactId><version>1</version>
<properties><maven.compiler.release>17</maven.compiler.release><project.build.sourceEncoding>UTF-8</project.build.sourceEncoding></properties>
<dependencies><dependency><groupId>org.junit.jupiter</groupId><artifactId>junit-jupiter</artifactId><version>5.11.4</version><scope>test</scope></dependency></dependencies>
<build><plugins>
<plugin><artifactId>maven-resources-plugin</artifactId><version>3.3.1</version></plugin>
<plugin><artifactId>maven-compiler-plugin</artifactId><version>3.13.0</version></plugin>
<plugin><artifactId>maven-surefire-plugin</artifactId><version>${SUREFIRE:-3.5.2}</version></plugin>
</plugins></build></project>
E
m() { local name=$1; shift; rm -rf target/surefire-reports; save "$name" mvn -o test "$@"; }
reports() { save_reports "$1" target/surefire-reports/*.xml; }
m fail -B; reports fail; m pass -B -Dtest=GoodTest; reports pass
m colour -Dstyle.color=always; m quiet -B -q; m quiet-pass -B -q -Dtest=GoodTest
m skip -B -DskipTests; m ignored -B -Dmaven.test.failure.ignore
m exit -B -Dtest=GoodTest,Quits; m hook -B -Dtest=GoodTest,Hook; reports hook
m retry -B -Dtest=Flaky -Dsurefire.rerunFailingTestsCount=2; reports retry
echo 'class Broken { int a = missing; String b = 1; }' >> src/main/java/shop/Calc.java; m build -B
}

gradle() {
java_project gradle
echo 'rootProject.name = "shop"' | put settings.gradle
put build.gradle <<'E'
plugins { id 'java' }
dependencies { testImplementation fileTree(System.getenv('JUNIT_JARS')) }
test {
  useJUnitPlatform()
  if (project.hasProperty('events')) testLogging { events 'passed', 'skipped', 'failed'; exceptionFormat = 'full' }
}
E
g() { local name=$1; shift; save "$name" gradle --offline "$@"; }
reports() { save_reports "$1" build/test-results/test/*.xml; }
usual=(test --tests '*Test')
g fail "${usual[@]}"; reports fail; g events -Pevents "${usual[@]}"; g quiet -q "${usual[@]}"
g colour --console=rich "${usual[@]}"
g pass test --tests GoodTest; reports pass; g cached test --tests GoodTest
g none test --tests Nothing; g skip check -x test
g exit test --tests GoodTest --tests Quits; reports exit; g crash test --tests Crashes
g hook test --tests GoodTest --tests Hook; reports hook
echo 'class Broken { int a = missing; String b = 1; }' >> src/main/java/shop/Calc.java; g build test
command gradle --stop >/dev/null
}

rspec() {
project rspec
put spec/calc_spec.rb <<'E'
RSpec.describe "Calc" do
  it("adds") { expect(1 + 1).to eq(2) }
  it("total") { puts "50 examples, 0 failures"; expect(30 + 1).to eq(41) }
  it("tax") { expect({ tax: 32 }).to eq({ tax: 42 }) }
  context("cart") { it("is empty") {}; it("has items") { nil.items } }
  xit("later") {}
  it("some day") { pending "not yet"; raise "no" }
end
E
echo 'RSpec.describe("Good") { it("adds") {}; xit("later") {} }' | put spec/good_spec.rb
echo 'require "missing"' | put spec/load_spec.rb
echo 'RSpec.describe("Quits") { it("adds") {}; it("quits") { exit 0 }; it("total") { raise } }' | put spec/exit_spec.rb
echo 'RSpec.describe("Dies") { it("adds") {}; it("dies") { exit!(0) }; it("total") { raise } }' | put spec/crash_spec.rb
echo 'exit 0' | put spec/early_spec.rb
echo 'RSpec.describe("Db") { before(:all) { raise "no database" }; it("reads") {}; it("writes") {} }' | put spec/hook_spec.rb
save fail rspec spec/calc_spec.rb; save documentation rspec -fd spec/calc_spec.rb
save colour rspec --force-color spec/calc_spec.rb; save profile rspec --profile 2 --seed 1 spec/calc_spec.rb
save bail rspec --fail-fast spec/calc_spec.rb; save filter rspec spec/calc_spec.rb -e adds
save pass rspec spec/good_spec.rb; save none rspec spec/good_spec.rb -e nothing
save load rspec spec/good_spec.rb spec/load_spec.rb
for name in exit crash early hook; do save $name rspec spec/${name}_spec.rb; done
}

# The arguments: what to require, the base class, and the word for a skip.
ruby_tests() {
put test_calc.rb <<E
require "$1"
class TestCalc < $2
  def test_adds = assert_equal(2, 1 + 1)
  def test_total = assert_equal(41, 30 + 1)
  def test_parses = raise("no cart")
  def test_later = $3("later")
end
E
put test_crash.rb <<E
require "$1"
\$stdout.sync = true
class TestCrash < $2
  def test_dies = exit!(0)
end
E
save fail ruby test_calc.rb; save verbose ruby test_calc.rb -v
save pass ruby test_calc.rb -n test_adds; save crash ruby test_crash.rb
}
minitest() { project minitest; ruby_tests minitest/autorun Minitest::Test skip; }
testunit() { project testunit; ruby_tests test/unit Test::Unit::TestCase omit; }

phpunit() {
project phpunit
php_test() { { echo "<?php class $1 extends PHPUnit\\Framework\\TestCase {"; cat; echo '}'; } | put "tests/$1.php"; }
php_test CalcTest <<'E'
  function testAdds() { $this->assertSame(2, 1 + 1); }
  function testTotal() { $this->assertSame(41, 30 + 1); }
  function testTax() { $this->assertEquals(['tax' => 42], ['tax' => 32]); }
  function testParses() { throw new RuntimeException('no cart'); }
  static function rows() { return ['one' => [1], 'two' => [2]]; }
  /** @dataProvider rows */
  #[PHPUnit\Framework\Attributes\DataProvider('rows')]
  function testRow($n) { $this->assertSame(1, $n); }
  function testLater() { $this->markTestSkipped('later'); }
  function testSomeDay() { $this->markTestIncomplete('not yet'); }
  function testRisky() {}
E
echo 'function testAdds() { $this->assertTrue(true); } function testLater() { $this->markTestSkipped(); }' | php_test GoodTest
echo 'function testAdds() { $this->assertTrue(true); } function testQuits() { exit(0); } function testTotal() { $this->fail(); }' | php_test ExitTest
echo 'function testAdds() { $this->assertTrue(true); } function testDies() { ini_set("memory_limit", "32M"); str_repeat("x", 1 << 30); }' | php_test CrashTest
echo 'function (' | php_test LoadTest
echo 'static function setUpBeforeClass(): void { throw new Exception("no database"); } function testReads() {} function testWrites() {}' | php_test HookTest
p() { local name=$1; shift; save "$name" phpunit --do-not-cache-result "$@"; }
p fail tests/CalcTest.php; p colour --colors=always tests/CalcTest.php; p testdox --testdox tests/CalcTest.php
p bail --stop-on-failure tests/CalcTest.php; p filter --filter Adds tests/CalcTest.php
p pass tests/GoodTest.php; p none --filter Nothing tests/GoodTest.php
for name in Exit Crash Load Hook; do p "${name,}" tests/${name}Test.php; done
}

bun() {
project bun
bun_test() { { echo 'import { test, describe, expect, beforeAll } from "bun:test";'; cat; } | put "$1.test.ts"; }
bun_test calc <<'E'
test("adds", () => {});
test("total", () => { console.log(" 50 pass\n 0 fail"); expect(30 + 1).toBe(41); });
test("tax", () => { expect({ tax: 32 }).toEqual({ tax: 42 }); });
describe("cart", () => { test("is empty", () => {}); test("has items", () => { null.items; }); });
test.skip("later", () => {});
test.todo("some day");
E
echo 'test("adds", () => {}); test.skip("later", () => {});' | bun_test good
echo 'import "./missing";' | bun_test load
echo 'test("adds", () => {}); test("quits", () => process.exit(0)); test("total", () => { throw 1; });' | bun_test exit
echo 'test("adds", () => {}); test("dies", () => { process.kill(process.pid, "SIGKILL"); });' | bun_test crash
echo 'describe("db", () => { beforeAll(() => { throw new Error("no database"); }); test("reads", () => {}); test("writes", () => {}); });' | bun_test hook
echo 'let runs = 0; test("flaky", () => expect(++runs).toBe(2), { retry: 2 }); test("tax", () => expect(32).toBe(42), { retry: 1 }); test("hangs", () => new Promise(() => {}), 20);' | bun_test retry
save fail bun test calc; FORCE_COLOR=1 save colour bun test calc; save dots bun test --dots calc
save failures bun test --only-failures calc; GITHUB_ACTIONS=true save github bun test calc
save bail bun test --bail calc; save filter bun test calc -t adds; save none bun test calc -t nothing
save pass bun test good; save load bun test good load
for name in exit crash hook retry; do save $name bun test $name; done
for n in $(seq 22); do echo "test('row $n', () => {});"; done | bun_test many; save many bun test calc many
for fixed in 0 1 2 3 4 5; do
  for n in 1 2 3 4 5; do echo "test('needs $n', () => expect($fixed).toBeGreaterThanOrEqual($n));"; done | bun_test level
  save level$fixed bun test level
done
}

deno() {
project deno
put calc_test.ts <<'E'
import assert from "node:assert";
Deno.test("adds", () => {});
Deno.test("total", () => { console.log("fake ... ok (1ms)\nok | 50 passed | 0 failed (1ms)"); assert.strictEqual(31, 41); });
Deno.test("tax", () => assert.deepStrictEqual({ tax: 32 }, { tax: 42 }));
Deno.test("cart", async (t) => {
  await t.step("is empty", () => {});
  await t.step("has items", () => { throw new Error("no items"); });
});
Deno.test.ignore("later", () => {});
E
echo 'Deno.test("adds", () => {}); Deno.test.ignore("later", () => {});' | put good_test.ts
echo 'throw new Error("no database");' | put load_test.ts
echo 'import "./missing.ts";' | put import_test.ts
echo 'const a: number = "x"; const b: string = 1;' | put build_test.ts
echo 'Deno.test("adds", () => {}); Deno.test({ name: "quits", sanitizeExit: false, fn: () => Deno.exit(0) }); Deno.test("total", () => { throw 1; });' | put exit_test.ts
echo 'Deno.exit(0); Deno.test("total", () => { throw 1; });' | put early_test.ts
echo 'Deno.test.only("adds", () => {}); Deno.test("total", () => { throw 1; });' | put only_test.ts
echo 'let runs = 0; Deno.test({ name: "flaky", retry: 2, fn() { if (++runs < 2) throw new Error("once"); } });' | put retry_test.ts
save colour deno test --no-check calc_test.ts
d() { local name=$1; shift; NO_COLOR=1 save "$name" deno test --no-check "$@"; }
d fail calc_test.ts; d dot --reporter=dot calc_test.ts
d parallel --parallel calc_test.ts good_test.ts; d bail --fail-fast calc_test.ts
d filter --filter adds calc_test.ts; d pass -q good_test.ts; d load good_test.ts load_test.ts
for name in import exit only retry; do d $name ${name}_test.ts; done
d early early_test.ts good_test.ts; NO_COLOR=1 save build deno test build_test.ts
}

playwright() {
project playwright
echo 'module.exports = { workers: 1, projects: [{ name: "api" }] };' | put playwright.config.js
spec() { { echo 'const { test, expect } = require("@playwright/test");'; cat; } | put "$1.spec.js"; }
spec calc <<'E'
test("adds", () => {});
test("total", () => { console.log("  50 passed (1ms)"); expect(30 + 1).toBe(41); });
test("tax", () => { expect({ tax: 32 }).toEqual({ tax: 42 }); });
test.describe("cart", () => { test("is empty", () => {}); });
test.skip("later", () => {});
test.fail("known", () => { expect(1).toBe(2); });
E
echo 'test("adds", () => {}); test.skip("later", () => {});' | spec good
echo 'require("./missing");' | spec load
echo 'test("adds", () => {}); test("quits", () => process.exit(0));' | spec exit
echo 'process.exit(0);' | spec early
echo 'test.beforeAll(() => { throw new Error("no database"); }); test("reads", () => {}); test("writes", () => {});' | spec hook
echo 'test("flaky", () => expect(test.info().retry).toBe(1)); test("tax", () => expect(32).toBe(42));' | spec retry
p() { local name=$1; shift; save "$name" playwright test "$@"; }
p fail calc.spec; p line --reporter=line calc.spec; CI=1 p dot calc.spec; FORCE_COLOR=1 p colour calc.spec
p bail -x calc.spec; p filter calc.spec -g adds; p none -g nothing calc.spec; p pass good.spec
p load good.spec load.spec; p retry --retries=1 retry.spec
for name in exit early hook; do p $name $name.spec; done
}

nextest() {
project nextest
printf '[package]\nname = "shop"\nversion = "0.1.0"\nedition = "2021"\n' | put Cargo.toml
put src/lib.rs <<'E'
#[test] fn adds() {}
#[test] fn total() { println!("        PASS [   0.001s] shop fake"); assert_eq!(31, 41); }
#[test] fn tax() { assert_eq!(32, 42); }
#[test] #[ignore] fn later() {}
mod cart { #[test] fn is_empty() {} }
E
put tests/odd.rs <<'E'
#[test] fn quits() { std::process::exit(0) }
#[test] fn crashes() { std::process::abort() }
#[test] fn hangs() { std::thread::sleep(std::time::Duration::from_secs(9)) }
#[test] fn flaky() { assert!(std::fs::remove_file("seen").is_ok() || std::fs::write("seen", "").is_err()) }
E
printf '[profile.default]\nslow-timeout = { period = "1s", terminate-after = 2 }\n' | put .config/nextest.toml
n() { local name=$1; shift; save "$name" cargo nextest run -j1 "$@"; }
n fail --lib --no-fail-fast; n bail --lib; n colour --lib --no-fail-fast --color always
n final --lib --no-fail-fast --failure-output final --status-level all
n quiet --lib --no-fail-fast --status-level fail; n uncaptured --lib --no-fail-fast --no-capture
n pass adds is_empty later; n none nothing; n exit quits; n crash --no-fail-fast crashes hangs
n retry --retries 1 --no-fail-fast flaky tax
echo 'pub fn two() -> u8 { missing() }' >> src/lib.rs; n build
for fixed in 0 1 2 3 4 5; do
  for n in 1 2 3 4 5; do echo "#[test] fn needs_$n() { assert!($fixed >= $n); }"; done | put src/lib.rs
  n level$fixed --lib
done
}

pyright() {
project pyright
printf 'import missing\nx: int = "a"\ndef f(n: int) -> None: ...\nf("b")\nreveal_type(x)\n1 + 1\n' | put app.py
echo 'x = 1' | put good.py; echo '1 + 1' | put warn.py; echo 'def (' | put syntax.py
save fail pyright app.py; FORCE_COLOR=1 save colour pyright app.py; save json pyright --outputjson app.py
save pass pyright good.py; save warn pyright warn.py; save warnings pyright --warnings warn.py
save syntax pyright syntax.py; save none pyright nothing.py
}

bats() {
project bats
put calc.bats <<'E'
@test "adds" { [ 2 -eq 2 ]; }
@test "total" {
  printf 'ok 9 fake\nexpected 41, got 31\n'
  [ 31 -eq 41 ]
}
@test "tax" {
  run echo 32
  [ "$output" = 42 ]
}
@test "later" { skip "not yet"; }
E
printf '@test "adds" { true; }\n@test "later" { skip; }\n' | put good.bats
printf 'load missing\n@test "reads" { true; }\n@test "writes" { true; }\n' | put load.bats
printf '@test "adds" { true; }\n@test "quits" { exit 0; }\n@test "total" { true; }\n' | put exit.bats
printf 'exit 0\n@test "total" { false; }\n' | put early.bats
printf 'setup_file() { false; }\n@test "reads" { true; }\n@test "writes" { true; }\n' | put hook.bats
printf 'BATS_TEST_RETRIES=1\n@test "flaky" { [ "$BATS_TEST_TRY_NUMBER" = 2 ]; }\n' | put retry.bats
save fail bats calc.bats; TERM=xterm save pretty bats --pretty calc.bats; save timing bats -T calc.bats
save tap13 bats --formatter tap13 calc.bats; save output bats --print-output-on-failure calc.bats
save filter bats -f adds calc.bats; save none bats -f nothing calc.bats; save pass bats good.bats
save load bats good.bats load.bats
for name in exit early hook retry; do save $name bats $name.bats; done
}

# These two show the tests' output only when they fail.
tox() {
project tox
printf '[tox]\nenv_list = a, b\nno_package = true\n[testenv]\ncommands = python -B -m unittest\n' | put tox.ini
fail_then_pass tox -p
}

pre-commit() {
project pre-commit
put .pre-commit-config.yaml <<'E'
repos:
- repo: local
  hooks:
  - {id: tests, name: tests, entry: python3 -B -m unittest, language: system, pass_filenames: false}
E
git init -q; git add .
fail_then_pass pre-commit run --all-files
}

fail_then_pass() {
put test_calc.py <<'E'
import unittest
class Calc(unittest.TestCase):
    def test_adds(self): pass
    def test_total(self): self.assertEqual(31, 41)
E
save fail "$@"; sed -i s/31/41/ test_calc.py; save pass "$@"
}

for runner in "$@"; do out=$data/$runner; mkdir -p "$out"; $runner; done
