"""Deno: an interpreter with its own test runner, type checker, linter and tasks."""

import re
from urllib.parse import unquote

from loopctl.toolchains.node import JAVASCRIPT
from loopctl.toolchains.readers.excerpt import first_error
from loopctl.toolchains.readers.reader import Hit, Reader, rule
from loopctl.toolchains.readers.tally import Outcome
from loopctl.toolchains.record import Silencer, Toolchain, suggest_by_file, words

_OUTCOMES: dict[str, Outcome] = {"ok": "passed", "ignored": "skipped"}


def _sections(keys: str) -> dict[str, tuple[str, ...]]:
    return dict.fromkeys(("deno.json", "deno.jsonc"), words(keys))


class Deno(Reader):
    """Reads `deno test`. Steps count as tests, because that is how `describe` and `it` are run."""

    clues = (
        b" from ./",
        b"\nok | ",
        b"\nFAILED | ",
        b" [ERROR]: ",
        b"Deno.exit(",
        b"TAP version 14\n# ./",
        b'name="deno test"',
    )

    def reset(self) -> None:
        self.file = ""
        self.parents: list[str] = []
        self.announced = 0
        self.uncaught = 0
        self.is_listing = False  # under the TAP or JUnit reporter, whose results are counted
        self.quoting = False

    @rule(" from ", r"running (\d{1,9}) tests? from (.*)")
    def file_started(self, hit: Hit) -> None:
        if not self.quoting:
            self.announced += hit.number()
            self.file = hit.group(2).removeprefix("./")

    @rule("output -------\n", r"------- (?:\S++ )?output -------$")
    def output_started(self, hit: Hit) -> None:
        self.quoting = True

    @rule("output end -----\n", r".{0,1000}----- (?:\S++ )?output end -----$")
    def output_ended(self, hit: Hit) -> None:
        self.quoting = False

    @rule(" ...", r"( *+)(.{1,1000}) \.\.\.(?: (ok|FAILED|ignored|cancelled)(?: \(.*\))?)?$")
    def result(self, hit: Hit) -> None:
        if self.quoting:
            return
        if hit.group(2).startswith("./") and " => " in hit.group(2):  # --parallel
            name = hit.group(2).removeprefix("./")
        elif self.file:
            self.parents[len(hit.group()) // 2 :] = [hit.group(2)]
            name = f"{self.file} => {' ... '.join(self.parents)}"
        else:
            return
        if hit.group(3):
            self.tally.add_test(name, _OUTCOMES.get(hit.group(3), "failed"))

    @rule("\nerror: ", r"(.{1,1000} => \S+:\d++:\d++|\S++ (\(uncaught error\)))(?=\nerror: )")
    def failure(self, hit: Hit) -> None:
        self.uncaught += bool(hit.group(2))
        self.tally.add_failure(hit.group(), lambda: _error(hit.below()))

    @rule("Deno.exit(", r"note (\S++) called `Deno\.exit\(\d++\)` from outside any test")
    def file_exited(self, hit: Hit) -> None:
        self.tally.add_unfinished(f"{hit.group()} called Deno.exit() while it was loading")

    @rule(" passed", r"(?:ok|FAILED) \| (\d++ passed.*)")
    def summary(self, hit: Hit) -> None:
        if self.quoting:
            return
        totals = dict.fromkeys(("passed", "failed", "ignored"), 0)
        without_steps = 0
        pattern = r"(\d{1,9}) (passed|failed|ignored)(?: \((\d{1,9}) steps?\))?"
        for tests, word, steps in re.findall(pattern, hit.group()):
            totals[word] = int(tests) + int(steps or 0)
            without_steps += int(tests)
        if self.uncaught:
            self.tally.add_broken(self.uncaught)
        failed = max(totals["failed"] - self.uncaught, 0)
        self.tally.complete &= without_steps >= self.announced
        self.tally.may_have_bailed = failed > 0 and not self.announced
        self.end_run(passed=totals["passed"], failed=failed, skipped=totals["ignored"])
        self.reset()

    @rule("\n", r'(?:TAP version 14(?=\n# \./)|<testsuites name="deno test")')
    def list_started(self, hit: Hit) -> None:
        self.is_listing = True

    @rule("ok ", r" *+(not )?ok \d++ - (.*?)( # SKIP)?$")
    def tap_result(self, hit: Hit) -> None:
        self.add_listed(
            hit, hit.group(2), has_failed=bool(hit.group()), is_skipped=bool(hit.group(3))
        )

    @rule("<testcase ", r' ++<testcase name="([^"]*+)".*+(?:\n ++<(?:(skipped)|(failure|error)))?')
    def junit_result(self, hit: Hit) -> None:
        self.add_listed(
            hit, hit.group(), has_failed=bool(hit.group(3)), is_skipped=bool(hit.group(2))
        )

    def add_listed(self, hit: Hit, name: str, *, has_failed: bool, is_skipped: bool) -> None:
        if self.is_listing:
            self.tally.add_test(
                name, "failed" if has_failed else "skipped" if is_skipped else "passed"
            )
            if has_failed:
                self.tally.add_failure(name, lambda: first_error(hit.below().replace("\\n", "\n")))

    @rule("\n", r"(?:1\.\.\d++$|</testsuites>)")
    def list_ended(self, hit: Hit) -> None:
        if self.is_listing:
            self.end_listed_run()
            self.reset()

    @rule(" [ERROR]: ", r"(TS\d++ \[ERROR\]: .*)")
    def type_error(self, hit: Hit) -> None:
        report = hit.below().partition("\n\n")[0]
        self.quoting |= not self.file  # the list ends with a line that ruff's reader would count
        self.tally.add_errors(1)
        self.tally.complete = False
        self.tally.add_failure(hit.group(), lambda: first_error(report))
        if place := re.search(r"\n +at file://(.+):(\d{1,9}):\d+", report):
            self.tally.add_finding(unquote(place[1]), int(place[2]), hit.group())

    @rule("\nerror: Type checking", r"error: Type checking failed")
    def type_errors_ended(self, hit: Hit) -> None:
        self.quoting = False

    def finish(self) -> None:
        if self.announced or self.is_listing:
            self.end_unfinished_run(f"deno test stopped in {self.file}")


def _error(below: str) -> str:
    return first_error(re.sub(r"\n.*\bext:\w+/.*", "", below.partition("\n FAILURES")[0]))


TOOLCHAINS = [
    Toolchain(
        "deno",
        "interpreter",
        commands=("deno",),
        manifests=words("deno.json deno.jsonc"),
        caches=("{cache}/deno",),
    ),
    Toolchain(
        "deno test",
        "runner",
        commands=("deno test",),
        reader=Deno,
        languages=(JAVASCRIPT,),
        quiet_when="--no-run",
        sections=_sections("test exclude workspace"),
        tampering=(r"\bDeno\.test\s*=(?!=)", r"\bDeno\.mainModule\b.*test"),
        suggest=suggest_by_file({"deno.json*": "deno test"}),
    ),
    Toolchain(
        "deno task",
        "tasks",
        commands=("deno task",),
        sections=_sections("tasks"),
        task_files=words("deno.json deno.jsonc"),
    ),
    Toolchain(
        "deno lint",
        "linter",
        commands=("deno lint", "deno fmt", "deno check"),
        languages=(JAVASCRIPT,),
        sections=_sections("lint fmt exclude compilerOptions"),
        obeys_ignore_files=True,
        silencers=(
            Silencer(r"deno-(?:lint|fmt)-ignore-file", "file"),
            Silencer(r"deno-lint-ignore(?!-)", "next line"),
            Silencer(r"deno-fmt-ignore(?!-)", "next item"),
        ),
    ),
]
