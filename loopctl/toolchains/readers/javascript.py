"""Node's test runner, jest, vitest, mocha and tape.

A summary is matched as a whole block, so that a line printed by a test does not pass for one.
"""

import re
from collections import Counter

from loopctl.toolchains.readers.excerpt import first_error
from loopctl.toolchains.readers.tally import Hit, Reader, counts, rule

_NODE_COUNTS = ("tests", "suites", "pass", "fail", "cancelled", "skipped", "todo")


def is_script(name: str) -> bool:
    """Node and vitest report a file that declared no test as a test named after the file."""
    is_path = name.startswith("/") or " " not in name
    return is_path and name.endswith((".js", ".mjs", ".cjs", ".jsx", ".ts", ".mts", ".cts", ".tsx"))


class Node(Reader):
    clues = (b" duration_ms ",)
    to_list = 0  # failures of the last run that the spec reporter has yet to list

    def reset(self) -> None:
        self.files = 0
        self.suite = ""

    @rule("# Subtest: ", r"# Subtest: (.++)(?=\n(not )?ok \d++ - \1$)")
    def tap_childless(self, hit: Hit) -> None:
        self.note_file(hit.group(), failed=bool(hit.group(2)))

    @rule("not ok ", r" *+not ok \d++ - (.*)")
    def tap_failure(self, hit: Hit) -> None:
        name = hit.group()
        report = re.split(r"\n *+\.\.\.\n", hit.below(), maxsplit=1)[0]
        if " # TODO" in name or "'subtestsFailed'" in report:
            return
        if "type: 'suite'" in report:  # its body or a hook threw, which the summary leaves out
            self.tally.add_broken()
        if is_script(name):
            printed = hit.above().rpartition("  ...\n")[2].rpartition("TAP version 13")[2]
            report = _crash(printed.replace("\n#", "\n").rpartition("Subtest:")[0]) or report
        self.tally.add_failure(name, lambda: _tap_error(report))

    @rule("▶ ", r"▶ (.*)")
    def spec_suite(self, hit: Hit) -> None:
        self.suite = hit.group()

    @rule("s (", r"(✔|✖) (.+[jt]sx?) \([\d.]++ms\)$")
    def spec_file(self, hit: Hit) -> None:
        is_recap = hit.above(1000).rpartition("\n")[2].startswith("test at ")
        if is_recap or hit.group(2) == self.suite or not is_script(hit.group(2)):
            return
        failed = hit.group() == "✖"
        self.note_file(hit.group(2), failed)
        if failed:  # why it failed was printed just above, and is not repeated
            printed = hit.above().rpartition("ms)\n")[2]
            self.tally.add_failure(hit.group(2), lambda: first_error(_crash(printed)))

    @rule("\ntest at ", r"test at (.++)\n(?:✖|⚠) (.*)")
    def spec_failure(self, hit: Hit) -> None:
        if "ms) # " in hit.group(2):  # a todo
            return
        name = hit.group(2).rpartition(" (")[0] or hit.group(2)
        if self.to_list:
            self.to_list -= 1
        else:
            self.tally.add_broken()
        if not is_script(name):
            self.tally.add_failure(f"{name} ({hit.group()})", hit.error)

    @rule(" duration_ms ", "".join(rf"(?:#|ℹ) {word} (\d{{1,9}})\n" for word in _NODE_COUNTS))
    def summary(self, hit: Hit) -> None:
        passed, failed, cancelled, skipped, todo = (hit.number(group) for group in range(3, 8))
        ran = max(passed + failed - self.files, 0)
        self.tally.add_tests(passed=passed, failed=failed, skipped=skipped + todo, ran=ran)
        if cancelled:
            self.tally.add_broken(cancelled)
        self.to_list = failed + cancelled
        self.reset()

    def note_file(self, name: str, failed: bool) -> None:
        if is_script(name):
            self.files += 1
            self.tally.complete &= not failed


class Jest(Reader):
    clues = (b"\nTest Suites: ",)

    def reset(self) -> None:
        self.file = ""
        self.repeating = False

    @rule("FAIL ", r" ?FAIL ++(.+)")
    def failing_file(self, hit: Hit) -> None:
        self.file = re.sub(r" \(\d.{0,40}\)$", "", hit.group())

    @rule("Summary of all", r"Summary of all failing tests$")
    def recap(self, hit: Hit) -> None:
        self.repeating = True

    @rule("● ", r"  ● (.+)")
    def failure(self, hit: Hit) -> None:
        if self.repeating or hit.group() == "Console":
            return
        if hit.group() == "Test suite failed to run":
            self.tally.add_broken()
        self.tally.add_failure(f"{self.file} › {hit.group()}", lambda: _without_listing(hit))

    @rule("\nTest Suites: ", r"Test Suites: (.++)\nTests: ++(.++)\nSnapshots: ")
    def summary(self, hit: Hit) -> None:
        suites = counts(hit.group())
        finished = sum(suites.get(word, 0) for word in ("passed", "failed", "skipped"))
        self.tally.complete &= finished >= suites.get("total", 0)
        _add(self, counts(hit.group(2)))
        self.reset()


class Vitest(Reader):
    clues = (b" Test Files  ",)

    @rule(" | ", r"std(?:out|err) \| \S")
    def printed(self, hit: Hit) -> None:
        self.tally.quoting = self

    @rule("Failed Suites", r"(?:⎯)++ Failed Suites (\d{1,9}) ")
    def failed_suites(self, hit: Hit) -> None:
        self.tally.add_broken(hit.number())

    @rule(" FAIL  ", r" FAIL  (.+)")
    def failure(self, hit: Hit) -> None:
        self.tally.add_failure(hit.group(), lambda: _without_listing(hit))

    @rule("⎯ Un", r"(?:⎯)++ (Unhandled Rejection|Uncaught Exception|Unhandled Error) ")
    def unhandled(self, hit: Hit) -> None:
        self.tally.failed += 1
        self.tally.add_failure(hit.group(), lambda: _without_listing(hit))

    @rule(" Test Files  ", r" ++Test Files  (.++)\n ++Tests  (.++)\n(?:.*+\n){0,3}? ++Start at ")
    def summary(self, hit: Hit) -> None:
        for line in (hit.group(1), hit.group(2)):
            if total := re.search(r"\((\d{1,9})\)$", line):
                self.tally.complete &= sum(counts(line).values()) >= int(total[1])
        _add(self, counts(hit.group(2)))
        self.tally.quoting = None


class Mocha(Reader):
    clues = (b" passing (", b" Exception during run: ")

    def reset(self) -> None:
        self.failing = 0
        self.listed = 0

    @rule(
        " passing (",
        r"\n  (\d{1,9}) passing \(\d++\w++\)(?:\n  (\d{1,9}) pending)?(?:\n  (\d{1,9}) failing)?$",
    )
    def summary(self, hit: Hit) -> None:
        passed, self.failing, self.listed = hit.number(1), hit.number(3), 0
        self.tally.add_tests(
            passed=passed, failed=self.failing, skipped=hit.number(2), ran=passed + self.failing
        )
        self.tally.may_have_bailed |= self.failing == 1

    @rule(") ", r"  (\d{1,9})\) ((?:.*+\n {5,}+){0,12}?.*):$")
    def failure(self, hit: Hit) -> None:
        if self.listed == self.failing or hit.number() != self.listed + 1:
            return
        self.listed += 1
        name = " ".join(hit.group(2).split())
        is_hook = re.search(r'"(?:before|after) (?:all|each)" hook|Uncaught error outside', name)
        if is_hook or "done() called multiple times" in hit.below()[:200]:
            self.tally.ran = max((self.tally.ran or 0) - 1, 0)
            self.tally.complete = False
        self.tally.add_failure(name, hit.error)

    @rule(" Exception during run: ", r" (Exception during run): ")
    def unloaded(self, hit: Hit) -> None:
        self.tally.add_broken()
        self.tally.add_failure(hit.group(), hit.error)


class Tape(Reader):
    """It counts assertions, not tests."""

    clues = (b"\n# pass  ", b"  ---\n    operator: ")

    @rule("not ok ", r"not ok \d++ (.*)(?=\n  ---\n    operator: )")
    def failure(self, hit: Hit) -> None:
        if " # TODO" in hit.group():
            return
        _, heading, rest = hit.above().rpartition("\n# ")
        test = rest.partition("\n")[0]
        name = f"{test} › {hit.group()}" if heading else hit.group()
        report = re.split(r"\n  \.\.\.\n", hit.below(), maxsplit=1)[0]
        self.tally.add_failure(name, lambda: _tape_error(report))

    @rule("\n# pass  ", r"1\.\.\d++\n# tests \d++((?:\n# (?:pass|skip|todo|fail)  \d{1,9})++)$")
    def summary(self, hit: Hit) -> None:
        found = Counter({word: int(n) for word, n in re.findall(r"(\w+)  (\d+)", hit.group())})
        skipped = found["skip"] + found["todo"]
        passed = max(found["pass"] - skipped, 0)
        # A failing assertion may be one that a repair never reaches, such as `t.fail()`.
        self.tally.add_tests(passed=passed, failed=found["fail"], skipped=skipped, ran=passed)


def _tape_error(report: str) -> str:
    fields, _, stack = report.partition("stack: |-")
    frames = [line for line in stack.split("\n") if line.lstrip().startswith("at ")]
    if frames:
        fields = fields.partition("\n    at: ")[0]
    return first_error("\n".join([re.sub(r"\|-\s+", "", fields), *frames]))


def _crash(printed: str) -> str:
    """Skip what a file printed before it threw. Node shows the place just above the error."""
    error = re.search(r"\n ?\w*Error\b", printed)
    if not error:
        return printed
    return "\n".join(printed[: error.start()].split("\n")[-4:]) + printed[error.start() :]


def _tap_error(report: str) -> str:
    fields, _, stack = report.partition("stack: |-")
    message = re.split(r"\n *+code: '", fields.replace("error: |-", ""), maxsplit=1)[0]
    return first_error(message + re.sub(r"\n ++", "\nat ", stack))


def _add(reader: Reader, found: dict[str, int]) -> None:
    passed, failed = found.get("passed", 0), found.get("failed", 0)
    skipped = sum(found.get(word, 0) for word in ("skipped", "todo", "expected fail"))
    reader.tally.add_tests(passed=passed, failed=failed, skipped=skipped, ran=passed + failed)


def _without_listing(hit: Hit) -> str:
    """The error without the source lines around it, but for the one that jest points at."""
    return first_error(re.sub(r"\n ++\d*+ ?\|.*", "", hit.below()))
