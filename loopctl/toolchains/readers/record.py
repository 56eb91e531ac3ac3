"""Read the record that a listener inside a test runner wrote of one run.

A record is lines of a kind, a tab and a text:

    runner      the reader's class name, in lower case
    directory   where the run started, if the names of tests are relative to that
    place       equal for runs of the same project with the same interpreter
    settings    equal for runs with the same arguments and environment
    start       a test that has begun
    passed, failed, skipped    a result of a test; of several, the worst stands
    broken      a file or fixture that failed, and hides tests
    unloaded    a file or fixture that skipped its tests without naming them
    only        "names": the output is to be counted, and "passed" means only that a test ended
    end         "complete", or "partial" if the run stopped early. A run that died has none
"""

from collections import Counter
from pathlib import Path
from typing import NamedTuple

from loopctl.toolchains.readers.names import relative_path, stable_name
from loopctl.toolchains.readers.tally import Outcome, Tally

_RANK: dict[str, tuple[int, Outcome]] = {
    "passed": (0, "passed"),
    "skipped": (1, "skipped"),
    "failed": (2, "failed"),
}
# These give a result for each phase or subtest. With any other, a repeated name is another test.
_SEVERAL_RESULTS = ("pytest", "unittest")


class Record(NamedTuple):
    runner: str
    run: Tally
    output: Path | None  # what the runner printed, if that is all that the listener could keep


def read_record(text: str, directory: Path, output: Path | None = None) -> Record:
    run = Tally(ran=0, lists_every_test=True)
    facts: dict[str, str] = {}
    results: dict[tuple[str, int], Outcome] = {}
    failures: Counter[str] = Counter()
    running: dict[str, None] = {}
    for number, line in enumerate(text.split("\n")):
        kind, _, name = line.partition("\t")
        if kind == "start":
            running[name] = None
        elif kind in _RANK:
            running.pop(name, None)
            key = name, 0 if facts.get("runner") in _SEVERAL_RESULTS else number
            results[key] = max(_RANK[kind], _RANK[results.get(key, "passed")])[1]
            if kind == "failed":
                failures[name] += 1
        elif kind == "broken":
            run.add_broken()
            run.add_failure(stable_name(name, directory))
        elif kind == "unloaded":
            run.skipped += 1
        else:
            facts[kind] = name
    for (name, _), outcome in results.items():
        run.add_test(stable_name(name, directory), outcome)
    for name in failures:
        run.add_failure(stable_name(name, directory))
    outcomes = Counter(results.values())
    run.passed = outcomes["passed"]
    run.failed += failures.total()  # one more subtest that passes is progress
    run.skipped += outcomes["skipped"]
    run.ran = outcomes["passed"] + outcomes["failed"]
    if "end" not in facts and facts.get("runner"):
        run.add_unfinished(facts["runner"])
    run.complete &= facts.get("end") == "complete"
    run.unfinished = [stable_name(name, directory) for name in running]
    run.is_only_names = facts.get("only") == "names"
    run.place, run.settings = facts.get("place", ""), facts.get("settings", "")
    if "directory" in facts:
        folder = relative_path(facts["directory"], directory)
        run.scope = "" if folder == "." else stable_name(folder, directory)
    return Record(facts.get("runner", ""), run, output)
