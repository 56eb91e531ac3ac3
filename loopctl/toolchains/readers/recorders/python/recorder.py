# mypy: ignore-errors
"""Writes a record of each pytest and unittest run, in the form that readers/record.py reads.

This runs inside the project's own Python 3. It prints nothing and changes no result.
"""

import os
import re
import sys
from contextlib import suppress
from os import close, getpid, unlink, write  # bound now, since tests may replace them
from os import open as open_file
from time import time

HERE = os.path.dirname(os.path.abspath(__file__))
FOLDER_VARIABLE = "LOOPCTL_RECORDS"
APPEND = os.O_WRONLY | os.O_APPEND | os.O_CREAT

# Options that do not make a run a different one: verbosity, parallelism, and rerunning failures.
RETRY_OPTIONS = re.compile(
    r"(?<!\S)(?:-[qvxsfbl]+|-r\w+|(?:-n|--tb|--maxfail|--lfnf|--last-failed-no-failures)[ =]?\w+"
    r"|--(?:lf|ff|last-failed|failed-first|quiet|verbose|exitfirst|failfast|cache-clear))(?!\S)"
)
SHELL_VARIABLES = ("_", "SHLVL", "OLDPWD")
# With any of these options pytest runs no test.
PYTEST_QUERIES = (
    "help", "version", "collectonly", "markers", "cacheshow", "showfixtures",
    "show_fixtures_per_test", "setuponly", "setupplan",
)  # fmt: skip


class RecordFile:
    """The record of one test run.

    While it is open, its variables are taken out of the environment, so that a runner which a test
    starts is not recorded.
    """

    def __init__(self, runner, *settings):
        self.saved = {name: os.environ.get(name) for name in (FOLDER_VARIABLE, "PYTHONPATH")}
        self.pid = getpid()
        name = format(time(), "020.6f") + "-" + str(self.pid) + ".record"
        self.path = os.path.join(os.environ.pop(FOLDER_VARIABLE), name)
        entries = os.environ.pop("PYTHONPATH", HERE).split(os.pathsep)
        if entries != [HERE]:
            os.environ["PYTHONPATH"] = os.pathsep.join(e for e in entries if e != HERE)
        arguments = RETRY_OPTIONS.sub("", " ".join(sys.argv[1:])).split()
        variables = sorted(item for item in os.environ.items() if item[0] not in SHELL_VARIABLES)
        self.add("runner", runner)
        self.add("place", repr((sys.prefix, os.getcwd(), *settings)))
        self.add("settings", checksum(repr((arguments, variables))))

    @classmethod
    def begin(cls, *arguments):
        return cls(*arguments) if os.environ.get(FOLDER_VARIABLE) else None

    def add(self, kind, text):
        if getpid() != self.pid:  # a test has forked
            return
        line = kind + "\t" + str(text).replace("\n", " ") + "\n"
        with suppress(OSError):  # opened for each line, since a test may close every descriptor
            descriptor = open_file(self.path, APPEND, 0o600)
            try:
                write(descriptor, line.encode("utf-8", "backslashreplace"))
            finally:
                close(descriptor)

    def end(self, is_complete):
        self.add("end", "complete" if is_complete else "partial")

    def discard(self):
        with suppress(OSError):
            unlink(self.path)

    def release(self):
        """Let the next run in this process have a record too."""
        os.environ.update({name: value for name, value in self.saved.items() if value})


def checksum(text):
    """A number that identifies the settings without revealing the environment's values."""
    return int.from_bytes(text.encode("utf-8", "backslashreplace"), "big") % (2**61 - 1)


def attach(module):
    """Hook the recorder into pytest's or unittest's module, which has just been imported."""
    if hasattr(module, "default_plugins"):  # pytest's header does not list default plugins
        module.default_plugins = (*module.default_plugins, __name__)
    elif hasattr(module, "TextTestRunner"):
        watch_loading(module.TestProgram)
        watch_results(module.TextTestRunner)


def pytest_load_initial_conftests(early_config):
    record = RecordFile.begin("pytest")
    if record:
        plugin = PytestPlugin(record, early_config)
        early_config.add_cleanup(plugin.clean_up)
        early_config.pluginmanager.register(plugin)


class PytestPlugin:
    def __init__(self, record, config):
        self.record = record
        self.root = str(getattr(config, "rootpath", None) or config.rootdir)
        self.finished = 0
        self.is_configured = self.has_session = False
        self.was_interrupted = False

    def name(self, nodeid):
        return os.path.join(self.root, nodeid)

    def clean_up(self):
        """Discard the record if no session ran, as after an unknown option."""
        error = sys.exc_info()[0]
        is_misused = error is not None and error.__name__ == "UsageError"
        if not self.has_session and (is_misused or (self.is_configured and not error)):
            self.record.discard()
        self.record.release()

    def pytest_cmdline_main(self, config):
        self.is_configured = True
        if any(getattr(config.option, option, None) for option in PYTEST_QUERIES):
            self.record.discard()
            config.pluginmanager.unregister(self)

    def pytest_sessionstart(self):
        self.has_session = True

    def pytest_collectreport(self, report):
        if not report.passed:
            self.record.add("broken" if report.failed else "unloaded", self.name(report.nodeid))

    def pytest_runtest_logstart(self, nodeid):
        self.record.add("start", self.name(nodeid))

    def pytest_runtest_logreport(self, report):
        is_subtest = type(report).__name__.lower() == "subtestreport"
        self.finished += report.when == "teardown"
        # An attempt that a plugin goes on to retry has an outcome of its own, such as "rerun".
        if report.failed or (report.skipped and not is_subtest):
            self.record.add(report.outcome, self.name(report.nodeid))
        elif report.passed and report.when == "call" and not is_subtest:
            self.record.add("passed", self.name(report.nodeid))

    def pytest_keyboard_interrupt(self):
        self.was_interrupted = True

    def pytest_internalerror(self):
        self.was_interrupted = True

    def pytest_sessionfinish(self, session):
        has_stopped = self.was_interrupted or self.finished < session.testscollected
        self.record.end(not has_stopped)


# It runs before the project's own hooks, since one of those may end the process.
PytestPlugin.pytest_sessionfinish.pytest_impl = {"tryfirst": True}


def watch_loading(program_class):
    """Keep a record open while unittest loads tests, so that an exit on import is seen."""
    create_tests = program_class.createTests

    def create_tests_recorded(self, *args, **kwargs):
        record = RecordFile.begin("unittest")
        try:
            create_tests(self, *args, **kwargs)
        finally:
            if record:
                record.release()
        if record:
            record.discard()

    program_class.createTests = create_tests_recorded


def watch_results(runner_class):
    """Attach a listener to each result object that unittest's runner makes."""
    make_result = runner_class._makeResult

    def make_result_recorded(self):
        result = make_result(self)
        if hasattr(result, "startTestRun"):
            UnittestListener(result)
        return result

    runner_class._makeResult = make_result_recorded


class UnittestListener:
    """Records a run by wrapping the methods of unittest's result object."""

    def __init__(self, result):
        self.result = result
        self.record = None
        self.listen("startTestRun", self.begin)
        self.listen("stopTestRun", self.end)
        self.listen("startTest", self.start)
        self.listen("addSubTest", lambda test, _, error: error and self.add("failed", test))
        for outcome, methods in (
            ("passed", ["addSuccess"]),
            ("failed", ["addFailure", "addError", "addUnexpectedSuccess"]),
            ("skipped", ["addSkip", "addExpectedFailure"]),
        ):
            for method in methods:
                self.listen(method, lambda test, *_, outcome=outcome: self.add(outcome, test))

    def listen(self, method, listener):
        original = getattr(self.result, method, None)

        def wrapper(*args, **kwargs):
            with suppress(Exception):  # whatever odd test or result this is, it must still run
                listener(*args, *kwargs.values())
            return original(*args, **kwargs)

        if original:
            setattr(self.result, method, wrapper)

    def begin(self):
        # Discovery puts the folder that it starts from first on the path.
        self.record = RecordFile.begin("unittest", sys.path[0])
        if self.record:
            self.record.add("directory", os.getcwd())

    def start(self, test):
        if self.record and not is_placeholder(test):
            self.record.add("start", test.id())

    def add(self, outcome, test):
        if not self.record:
            return
        if is_placeholder(test):
            self.record.add("broken" if outcome == "failed" else "unloaded", test.id())
        elif type(test).__name__ == "_SubTest":  # it was skipped, and its test reports no success
            self.record.add("passed", test.test_case.id())
        else:
            self.record.add(outcome, test.id())

    def end(self):
        if self.record:
            is_unwinding = sys.exc_info()[0] in (KeyboardInterrupt, SystemExit)
            self.record.end(not (is_unwinding or self.result.shouldStop))
            self.record.release()
            self.record = None


def is_placeholder(test):
    """Whether this stands for a module that did not load, or for a class's or module's fixture."""
    return type(test).__module__ in ("unittest.loader", "unittest.suite")
