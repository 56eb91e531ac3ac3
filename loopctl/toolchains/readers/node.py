"""Node's test runner, with its TAP and spec reporters."""

import re
from collections.abc import Callable, Mapping
from pathlib import Path

from loopctl.toolchains.readers import recorders
from loopctl.toolchains.readers.excerpt import first_error
from loopctl.toolchains.readers.reader import Hit, Reader, rule
from loopctl.toolchains.readers.tally import Outcome

_NODE_COUNTS = ("tests", "suites", "pass", "fail", "cancelled", "skipped", "todo")


def is_script(name: str) -> bool:
    """Node and vitest report a file that declared no test as a test named after the file."""
    is_path = name.startswith("/") or " " not in name
    return is_path and name.endswith((".js", ".mjs", ".cjs", ".jsx", ".ts", ".mts", ".cts", ".tsx"))


class Node(Reader):
    clues = (b" duration_ms ",)
    to_list = 0  # failures of the last run that the spec reporter has yet to list

    @staticmethod
    def recorder_env(
        folder: Path, environ: Mapping[str, str], mentions: Callable[[str], bool]
    ) -> dict[str, str]:
        return recorders.node_env(folder, environ, mentions)  # it serves jest, vitest and mocha too

    def reset(self) -> None:
        self.files = 0
        self.parents: list[str] = []  # the suites and tests that the next result lies in

    @rule("# Subtest: ", r"# Subtest: (.++)(?=\n(not )?ok \d++ - \1$)")
    def tap_childless(self, hit: Hit) -> None:
        self.note_file(hit.group(), failed=bool(hit.group(2)))

    @rule("# Subtest: ", r"( *+)# Subtest: (.*)")
    def tap_start(self, hit: Hit) -> None:
        self.parents[len(hit.group()) // 4 :] = [hit.group(2)]

    @rule("ok ", r"( *+)(not )?ok \d++ - (.*?)( # (?:SKIP|TODO).*)?(?=\n *+---\n.*+\n(.*+))")
    def tap_result(self, hit: Hit) -> None:
        report = hit.group(5) + hit.below()[:200].partition("...")[0]
        if "type: 'suite'" not in report:
            outcome: Outcome = "skipped" if hit.group(4) else "failed" if hit.group(2) else "passed"
            self.name_test(len(hit.group()) // 4, hit.group(3), outcome)

    def name_test(self, depth: int, title: str, outcome: Outcome) -> None:
        if not is_script(title):
            self.tally.add_test(" > ".join([*self.parents[:depth], title]), outcome)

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

    @rule("▶ ", r"( *+)▶ (.*)")
    def spec_start(self, hit: Hit) -> None:
        self.parents[len(hit.group()) // 2 :] = [hit.group(2)]

    @rule("ms)", r"( *+)(✔|✖|﹣|⚠) (.+) \([\d.]++ms\)( # .*)?$")
    def spec_result(self, hit: Hit) -> None:
        """This reporter does not tell a suite from a test, so suites are named too."""
        if hit.above(1000).rpartition("\n")[2].startswith("test at "):  # listed again at the end
            return
        depth, title, failed = len(hit.group()) // 2, hit.group(3), hit.group(2) == "✖"
        self.name_test(
            depth, title, "skipped" if hit.group(4) else "failed" if failed else "passed"
        )
        if not depth and is_script(title) and self.parents[:1] != [title]:
            self.note_file(title, failed)
            if failed:  # why it failed was printed just above, and is not repeated
                printed = hit.above().rpartition("ms)\n")[2]
                self.tally.add_failure(title, lambda: first_error(_crash(printed)))

    @rule("\ntest at ", r"test at (.++)\n(?:✖|⚠) (.*)")
    def spec_failure(self, hit: Hit) -> None:
        if "ms) # " in hit.group(2):  # a todo
            return
        name = hit.group(2).rpartition(" (")[0] or hit.group(2)
        run = self.runs[-1] if self.runs else self.tally  # the list follows the summary
        if self.to_list:
            self.to_list -= 1
        else:
            run.add_broken()
        if not is_script(name):
            run.add_failure(f"{name} ({hit.group()})", hit.error)

    @rule(" duration_ms ", "".join(rf"(?:#|ℹ) {word} (\d{{1,9}})\n" for word in _NODE_COUNTS))
    def summary(self, hit: Hit) -> None:
        passed, failed, cancelled, skipped, todo = (hit.number(group) for group in range(3, 8))
        ran = max(passed + failed - self.files, 0)
        if cancelled:
            self.tally.add_broken(cancelled)
        self.end_run(passed=passed, failed=failed, skipped=skipped + todo, ran=ran)
        self.to_list = failed + cancelled
        self.reset()

    def note_file(self, name: str, failed: bool) -> None:
        if is_script(name):
            self.files += 1
            self.tally.complete &= not failed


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
