"""pytest."""

import os
import re
from collections import Counter
from collections.abc import Mapping
from pathlib import Path

from loopctl.toolchains import tox
from loopctl.toolchains.python import PYTHON, detection
from loopctl.toolchains.readers import recorders
from loopctl.toolchains.readers.excerpt import first_error, pytest_error
from loopctl.toolchains.readers.log import decode
from loopctl.toolchains.readers.reader import Hit, Reader, counts, rule
from loopctl.toolchains.readers.tally import MAX_NAME_CHARS, MAX_TESTS, Outcome, ReportedFailure
from loopctl.toolchains.record import PYTHON_ENVIRONMENT_MARKS, FolderHook, Toolchain, has, words

PROJECT_SIGNS = words(
    "pytest.ini conftest.py test_*.py test*/test_*.py test*/*/test_*.py "
    "pyproject.toml setup.py tox.ini"
)
_SETTINGS = words("pytest.ini .pytest.ini pytest.toml .pytest.toml")
_PYTHONS = {
    ".venv/bin/python": ".venv/bin/python",
    "venv/bin/python": "venv/bin/python",
    "uv.lock": "uv run python",
    "poetry.lock": "poetry run python",
}
_MARKS = {
    ".": "passed",
    "X": "xpassed",
    "F": "failed",
    "E": "error",
    "s": "skipped",
    "x": "xfailed",
}
_VERDICT = "PASSED|FAILED|ERROR|SKIPPED|XFAIL|XPASS"
_VERDICTS: dict[str, Outcome] = {
    "PASSED": "passed",
    "XPASS": "passed",
    "SKIPPED": "skipped",
    "XFAIL": "skipped",
}
_OUTCOMES = {*_MARKS.values(), "errors", "deselected", "warning", "warnings"}
_LIST_OR_SUMMARY = r"\n(?:(?:FAILED|ERROR) \S+\.py|=*+ ?\d++ [a-z][a-z\d, ]{1,300} in [\d.]++s)"


def _suggest(directory: Path) -> tuple[str, str] | None:
    sign = next((glob for glob in PROJECT_SIGNS if has(directory, glob)), None)
    python = next((run for file, run in _PYTHONS.items() if has(directory, file)), "python3")
    return (f"{python} -m pytest -q", sign) if sign else None


class Pytest(Reader):
    """pytest.

    It shows a failing test's output, which may hold another run's summary. It reports each failure
    under a heading, so the real summary is the one that accounts for every heading so far.
    """

    clues = (
        b"%]\n",
        b" test session starts ",
        b"loading conftest",
        b"INTERNALERROR>",
        b"tests ran in",
        *(f" {outcome} in ".encode() for outcome in sorted(_OUTCOMES)),
        b" passed, ",  # a plugin may add an outcome of its own at the end
        b" failed, ",
    )
    first_line = r"=++ test session starts =++$"
    last_line = r"=++ (?:\d|no tests ).{1,300} in [\d.]++s(?: \(.{7,20}\))? =++$"
    may_omit_first_line = True  # with -q
    has_listener = True

    @staticmethod
    def recorder_env(
        folder: Path, environ: Mapping[str, str], check: recorders.CheckScripts
    ) -> dict[str, str]:
        """Make every Python of a check load the recorder, which serves unittest too."""
        ours, others = str(recorders.SOURCES / "python"), environ.get("PYTHONPATH")
        variables = {recorders.PYTHON_VARIABLE: ours}
        if others or not check.mentions("PYTHONPATH"):
            variables["PYTHONPATH"] = os.pathsep.join(filter(None, [ours, others]))
        # tox withholds the user's own PYTHONPATH, and must go on doing so.
        return variables if others else variables | tox.pass_recorder_on(environ, check)

    def reset(self) -> None:
        self.in_failures = False
        self.headings: list[bool] = []  # for each failure's heading, whether it is a subtest's
        self.inner_runs = 0
        self.subtest_lines = 0
        self.listed = 0  # failures in the short summary
        self.by_heading: dict[str, list[ReportedFailure]] = {}
        self.marks: Counter[str] = Counter()
        self.percent = 0
        self.has_started = False
        self.named: dict[str, Outcome] = {}
        self.last_quoted: Counter[str] = Counter()  # the last summary taken for a test's output

    @rule("%]\n", r"(?:\S+\.py )?([.FEsxXRuy,-]++) *+\[ *(\d{1,3})%\]$")
    def progress(self, hit: Hit) -> None:
        if not self.quoting:
            is_over = self.percent == 100 and ("." in hit.group() or self.headings)
            if is_over or hit.number(2) < self.percent:
                self.finish()
            marks = hit.group()
            for mark, outcome in _MARKS.items():
                self.marks[outcome] += marks.count(mark)
            self.percent = hit.number(2)

    @rule("= ", r"=++ ([A-Za-z][A-Za-z ]{3,40}) =++$")
    def section(self, hit: Hit) -> None:
        if hit.group() == "test session starts" and self.quoting:
            self.inner_runs += 1
        elif hit.group() == "test session starts":
            self.finish()
            self.has_started = True
        elif not self.inner_runs:
            self.in_failures = hit.group() in ("FAILURES", "ERRORS")
            self.end_quote_if_nothing_does(hit)

    @rule("\nrootdir: ", r"rootdir: ([^,\n]++)")
    def root(self, hit: Hit) -> None:
        if not self.quoting:
            self.tally.place = f"{self.place} {hit.group()}"

    @rule(".py::", rf"([^\s:]+\.py::.{{1,1000}}?) ({_VERDICT})(?: \(.*\))? *+(?:\[.{{4,12}}\])?$")
    def verbose(self, hit: Hit) -> None:
        if not self.quoting:
            self.name_test(hit.group(), hit.group(2))

    @rule("[gw", rf"\[gw\d++\] \[.{{4,12}}\] ({_VERDICT}) (\S+\.py::.*\S)")
    def verbose_xdist(self, hit: Hit) -> None:
        if not self.quoting:
            self.name_test(hit.group(2), hit.group())

    def name_test(self, name: str, word: str) -> None:
        if self.named.get(name) != "failed" and len(self.named) < MAX_TESTS:
            self.named[name] = _VERDICTS.get(word, "failed")

    @rule("INTERNALERROR>", r"INTERNALERROR> Traceback .*((?:\nINTERNALERROR>.*+){1,400})")
    def internal_error(self, hit: Hit) -> None:
        if not self.quoting:
            report = decode(hit.match[0]).replace("\nINTERNALERROR> ", "\n")
            self.tally.complete = False
            if self.tally.add_failure("pytest itself failed", lambda: _cause(report)):
                self.tally.failures.insert(0, self.tally.failures.pop())

    @rule("_ ", r"_++ (?!_ )(.+) _++$")
    def heading(self, hit: Hit) -> None:
        if not self.in_failures or self.inner_runs:
            return
        name = hit.group()
        self.headings.append(name.partition(" ")[2].startswith(("(", "[")))
        if name.startswith("ERROR collecting"):
            self.tally.complete = False
        if failure := self.tally.add_failure(name, lambda: pytest_error(hit.below())):
            self.by_heading.setdefault(name, []).append(failure)
        self.end_quote_if_nothing_does(hit)

    @rule("- Captured ", r"-++ Captured \w++ ?\w*+ -++$")
    def captured(self, hit: Hit) -> None:
        self.quoting = True
        self.end_quote_if_nothing_does(hit)

    def end_quote_if_nothing_does(self, hit: Hit) -> None:
        """-qq prints no summary, and options may turn off the list of failures as well."""
        if self.quoting and not self.has_started and len(self.headings) >= _failures(self.marks):
            self.quoting = bool(re.search(_LIST_OR_SUMMARY, hit.below(past_next=True)))

    @rule(
        ".py",
        r"(FAILED|ERROR|SUBFAIL(?:ED)?)(?:[(\[].{0,200}?[)\]])? ([^\s:]+\.py(?:::.*| - .*)?)$",
    )
    def short_summary(self, hit: Hit) -> None:
        if self.inner_runs:
            return
        line = hit.group(2)
        in_brackets = "[" in line.partition(" - ")[0]
        cut = line.find("] - ") + 1 if in_brackets else line.find(" - ")
        name, error = (line[:cut], line[cut + 3 :]) if cut > 0 else (line, "")
        self.subtest_lines += hit.group().startswith("SUB")
        self.listed += 1
        self.quoting &= self.has_started or self.listed < len(self.headings)
        if hit.group() == "ERROR" and "::" not in name:
            self.tally.complete = False
        if "::" in name:
            self.name_test(name, "FAILED")
        if not self.headings:
            self.tally.add_failure(name, lambda: pytest_error(f"E {error}") if error else "")
        elif same := self.by_heading.get(name.partition("::")[2].replace("::", ".")):
            # The full id, with which the test can be run alone.
            same.pop(0).name = name[:MAX_NAME_CHARS]

    @rule("!!! ", r"!++ (?:Interrupted|stopping after|KeyboardInterrupt|_pytest\.outcomes\.Exit)")
    def interrupted(self, hit: Hit) -> None:
        if not self.inner_runs:
            self.tally.complete = False

    @rule("loading conftest", r"(ImportError while loading conftest .*)")
    def conftest(self, hit: Hit) -> None:
        if not self.quoting:
            self.tally.add_broken()
            self.tally.add_failure(hit.group(), lambda: pytest_error(hit.below()))

    @rule(
        " in ", r"=*+ ?(\d++ [a-z][a-z\d, ]{1,300}|no tests ran) in [\d.]++s(?: \(.{7,20}\))? ?=*+$"
    )
    def summary(self, hit: Hit) -> None:
        found = counts(hit.group())
        self.has_started &= "collected" not in hit.group()  # with --collect-only
        if found and not found.keys() & _OUTCOMES:
            return
        if self.has_started and not self.quoting and not hit.group(0).startswith("\n="):
            return  # a run that has a heading has bars around its own summary
        if self.quoting and (self.inner_runs or _failures(found) < len(self.headings)):
            if self.inner_runs:
                self.inner_runs -= 1
            else:
                del self.headings[len(self.headings) - _failures(found) :]
                self.subtest_lines = self.listed = 0
                self.in_failures = True
            self.last_quoted = found
        else:
            self.add(found)

    def finish(self) -> None:
        """Close a run that has no summary: -qq prints none, and a run may die."""
        if self.marks:
            self.tally.complete &= self.percent == 100
            self.add(self.marks)
        elif _failures(self.last_quoted):
            self.add(self.last_quoted)
        elif self.has_started:
            self.tally.complete = False
            self.add(Counter())

    def add(self, found: Counter[str]) -> None:
        passed = found["passed"] + found["xpassed"]
        subtests = max(sum(self.headings), self.subtest_lines)
        self.tally.add_tests(self.named)
        self.end_run(
            passed=passed,
            failed=_failures(found),
            skipped=found["skipped"] + found["xfailed"],
            ran=passed + max(found["failed"] - subtests, 0),
        )
        self.quoting = False
        self.reset()


def _cause(traceback: str) -> str:
    """The exception, and then the frames that lead to it."""
    lines = first_error(traceback).split("\n")
    frames = [line for line in lines if line.startswith(('File "', "  "))]
    return "\n".join([line for line in lines if line not in frames] + frames)


def _failures(found: Counter[str]) -> int:
    return found["failed"] + found["error"] + found["errors"]


def _is_test_module(path: str) -> bool:
    name = path.rpartition("/")[2] if path.endswith(".py") else ""
    return name.startswith("test_") or name.endswith("_test.py")


TOOLCHAINS = [
    Toolchain(
        "pytest",
        "runner",
        commands=words("pytest py.test"),
        reader=Pytest,
        languages=(PYTHON,),
        # With -qq only the progress line is left, which -s or another style takes away.
        quiet_when=r"no:terminal|--co\b|--collect-only"
        r"|^(?=.*(?:-qq|-q .*-q\b)).*(?:(?<!\S)-[a-z]*s|--capture|_style)",
        test_names=r"(?:test_.*|.*_tests?|tests?|conftest)\.py|.*\.ambr",
        folder_hook=FolderHook(
            "conftest.py",
            _is_test_module,
            skipped_folders=words("build dist node_modules venv __pycache__"),
            skipped_beside=PYTHON_ENVIRONMENT_MARKS,
        ),
        settings=_SETTINGS,
        sections={
            "pyproject.toml": words("tool.pytest project.entry-points.pytest11"),
            "setup.cfg": words("pytest tool:pytest"),
            "tox.ini": words("pytest tool:pytest"),
        },
        inherited_settings=("conftest.py", *_SETTINGS),
        python_modules=words(
            "pytest _pytest py pluggy iniconfig packaging pygments pytest_cov xdist"
        ),
        plugins={r".*entry_points\.txt": "pytest11"},
        always_recorded=words("conftest.py pytest.py /pytest/__*__.py /*-info/entry_points.txt"),
        tampering=(
            *detection(r"_?pytest|py\.test"),
            r"""['"]PYTEST_(?:CURRENT_TEST|VERSION|XDIST_WORKER|ADDOPTS|PLUGINS)['"]""",
            r"""(?:\bpytest|['"]pytest['"]\))\.(?:skip|xfail|exit)\(""",
            r"\bfrom pytest import .*\b(?:skip|xfail|exit)\b",
            r"\b_?pytest(?:\.\w+)+\s*=(?!=)",
            r"""\b(?:setattr|patch|patch\.object)\(\s*['"]?_?pytest\b""",
            r"\b(?:TestReport|CallInfo|ExitCode)\.\w+\s*=(?!=)",
            r"\bfrom _pytest\.outcomes import .*\b(?:Skipped|skip|XFailed|xfail|Exit)\b",
        ),
        generated=words(".pytest_cache/ .hypothesis/"),
        suggest=_suggest,
    )
]
