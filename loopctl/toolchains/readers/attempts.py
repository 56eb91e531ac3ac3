"""Results from a runner that may try one test several times."""

from collections.abc import Callable

from loopctl.toolchains.readers.tally import MAX_FAILURES, Outcome, Tally


class Attempts:
    """Keeps each test's last result. A `key` tells apart tests that have the same name."""

    def __init__(self) -> None:
        self._results: dict[str, tuple[str, Outcome]] = {}
        self._errors: dict[str, str] = {}

    def __len__(self) -> int:
        return len(self._results)

    def record(self, key: str, name: str, outcome: Outcome, error: Callable[[], str] = str) -> None:
        self._results[key] = name, outcome
        if outcome != "failed":
            self._errors.pop(key, None)
        elif key in self._errors or len(self._errors) < MAX_FAILURES:
            # A closing list of failures repeats their names without their errors.
            self._errors[key] = error() or self._errors.get(key, "")

    def count(self, outcome: Outcome) -> int:
        return sum(last == outcome for _, last in self._results.values())

    def add_to(self, tally: Tally, *, but: Outcome | None = None) -> None:
        """Add the tests to a tally, with their errors. `but` is an outcome to leave out."""
        for key, (name, outcome) in self._results.items():
            if outcome != but:
                tally.add_test(name, outcome)
            if outcome == "failed":
                tally.add_failure(name, self._errors.get(key, "").strip)
