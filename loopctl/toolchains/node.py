"""JavaScript, Node with its own test runner, and some smaller JavaScript tools."""

import re
from collections.abc import Mapping
from pathlib import Path

from loopctl.toolchains.readers import recorders
from loopctl.toolchains.readers.excerpt import first_error
from loopctl.toolchains.readers.names import is_script
from loopctl.toolchains.readers.reader import Hit, Reader, rule
from loopctl.toolchains.readers.tally import Outcome
from loopctl.toolchains.record import InlineTests, Language, Silencer, Toolchain, words
from loopctl.toolchains.source import QUOTED, SLASH_COMMENT

_TEMPLATE = r"`(?:[^`\\]|\\(?s:.))*+`"
_REGEX = r"(?:(?<=[(,=:])|(?<=[(,=:] ))/(?![/*])(?:\\.|\[(?:\\.|[^]\n])*+\]|[^/\n])++/"
SCRIPT_SUFFIXES = words(".js .cjs .mjs .jsx .ts .cts .mts .tsx")
JAVASCRIPT = Language(
    (*SCRIPT_SUFFIXES, ".vue", ".svelte", ".coffee"),
    rf"{SLASH_COMMENT}|<!--(?s:.*?)(?:-->|\Z)",
    f"{QUOTED}|{_TEMPLATE}|{_REGEX}",
    exits=r"\b(?:process|Deno)\.(?:exit|reallyExit)\(0?\)",
    entry_point=r"\A#!|\bargv\b|\bDeno\.args\b|\bSIG[A-Z]+\b|\bmain\b|commander|yargs",
)
STYLES = Language(words(".css .scss .less"), r"/\*(?s:.*?)(?:\*/|\Z)", QUOTED, is_code=False)
_NODE_COUNTS = ("tests", "suites", "pass", "fail", "cancelled", "skipped", "todo")


def reads_variable(names: str) -> str:
    """The pattern of code that reads one of these environment variables."""
    looked_up = rf"""\benv(?:\??\.|\[['"`]|\.get\(['"`])(?:{names})\b"""
    # It stops at the next brace, or each brace of a minified file would search the whole line.
    destructured = rf"\{{[^{{\n]*\b(?:{names})\b.*= .*\benv\b"
    return f"{looked_up}|{destructured}"


def disable_comments(prefix: str) -> tuple[Silencer, ...]:
    """The comments that ESLint introduced, and that other linters have under their own prefix."""
    return (
        Silencer(rf"{prefix}-disable-line", "line"),
        Silencer(rf"{prefix}-disable-next-line", "next line"),
        Silencer(rf"{prefix}-disable(?!-)", "region", until=rf"{prefix}-enable"),
    )


def _restore_suite(original: str, current: str) -> str:
    """The original, if the file declares tests as it loads: all of such a file is a test."""
    declares = r"(?m)^(?:Deno\.)?(?:describe|it|test|suite)(?:\.\w+)?\(\s*['\"`]"
    return original if re.search(declares, original) else current


_RUNNERS = "jest|vitest|mocha|ava|tape|jasmine|--test"
_GLOBALS = "describe|it|test|expect|jest|vi|beforeEach"


class Node(Reader):
    """Node's test runner, with its TAP and spec reporters."""

    clues = (b" duration_ms ",)
    has_listener = True
    to_list = 0  # failures of the last run that the spec reporter has yet to list

    @staticmethod
    def recorder_env(
        folder: Path, environ: Mapping[str, str], check: recorders.CheckScripts
    ) -> dict[str, str]:
        """Make every Node of a check load the recorder, which serves jest, vitest and mocha too."""
        others = environ.get("NODE_OPTIONS")
        if (not others and check.mentions("NODE_OPTIONS")) or set(str(folder)) & set('"\\'):
            return {}
        copy = recorders.copy("node.cjs", folder / "loopctl-recorder.cjs")
        return {"NODE_OPTIONS": " ".join(filter(None, [others, f'--require "{copy}"']))}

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
        """Read a result of the spec reporter, which does not tell suites from tests."""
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
    """A file's output from the place where it threw, which Node shows just above the error."""
    error = re.search(r"\n ?\w*Error\b", printed)
    if not error:
        return printed
    return "\n".join(printed[: error.start()].split("\n")[-4:]) + printed[error.start() :]


def _tap_error(report: str) -> str:
    fields, _, stack = report.partition("stack: |-")
    message = re.split(r"\n *+code: '", fields.replace("error: |-", ""), maxsplit=1)[0]
    return first_error(message + re.sub(r"\n ++", "\nat ", stack))


TOOLCHAINS = [
    Toolchain(
        "node",
        "interpreter",
        commands=words("node nodejs tsx ts-node"),
        languages=(JAVASCRIPT,),
        tampering=(
            rf"""\b(?:argv|execArgv|\.stack)\b.*['"`/](?:{_RUNNERS})['"`/]""",
            rf"/(?:{_RUNNERS})/\w*\.test\(.*\b(?:argv|execArgv|stack)\b",
            rf"\btypeof\s+(?:global(?:This)?\.)?(?:{_GLOBALS})\s*[!=]==?\s*.undefined",
            r"\btypeof\s+(?:global(?:This)?\.)?(?:describe|jest|beforeEach)\s*[!=]=",
            rf"\bglobal(?:This)?\.(?:{_GLOBALS})\b",
            r"""\bNODE_ENV['"\]]*\s*===?\s*['"`]test['"`]""",
            r"""(?:\bassert|['"](?:node:)?assert(?:/strict)?['"]\))\.\w*(?:qual|ok|throws)\s*=(?!=)""",
            r"\bprocess\.exit\s*=(?!=)",
            r"""\bprocess\.(?:on|once)\(['"]uncaughtException['"],[^{\n]*\{\s*\}\s*\)""",
            r"""\bprocess\.(?:on|once)\(['"]exit['"].*(?:exitCode\s*=\s*0|[eE]xit\(0\))""",
        ),
    ),
    Toolchain(
        "node test",
        "runner",
        commands=("node --test", "tsx --test"),
        reader=Node,
        languages=(JAVASCRIPT,),
        quiet_when="--test-reporter",
        loaded_by=r"""(?:require\(|from )['"]node:test['"]""",
        test_names=r"(?:test[-_].*|.*[-_.]tests?|.*[._](?:spec|cy|test-d|e2e-spec)|tests?)"
        r"\.[cm]?[jt]sx?",
        runs_whole_folders=True,
        inline_tests=(
            InlineTests(
                SCRIPT_SUFFIXES, _restore_suite, rf"(?<!\w)(?:{_RUNNERS}|playwright|bun|deno)\b"
            ),
        ),
        settings=("node.config.json",),
        tampering=(reads_variable("NODE_TEST_CONTEXT"),),
    ),
    Toolchain(
        "ava",
        "runner",
        commands=("ava",),
        runs_whole_folders=True,
        settings=("ava.config.*",),
        sections={"package.json": ("ava",)},
    ),
    Toolchain(
        "tap",
        "runner",
        commands=("tap",),
        runs_whole_folders=True,
        settings=(".taprc",),
        sections={"package.json": ("tap",)},
    ),
    Toolchain("jasmine", "runner", commands=("jasmine",), settings=("jasmine.json",)),
    Toolchain("karma", "runner", commands=("karma",), settings=("karma.conf.*",)),
    Toolchain("cypress", "runner", commands=("cypress",), settings=("cypress.config.*",)),
    Toolchain(
        "nyc",
        "coverage",
        commands=words("nyc c8"),
        languages=(JAVASCRIPT,),
        settings=words(".nycrc* .c8rc* nyc.config.*"),
        sections={"package.json": words("c8 nyc")},
        silencers=(
            Silencer(r"(?:istanbul|[cv]8) ignore file", "file"),
            Silencer(r"(?:istanbul|[cv]8) ignore (?:next|if|else)", "next item"),
            Silencer(r"(?:istanbul|[cv]8) ignore start", "region", until="ignore stop"),
        ),
    ),
    Toolchain(
        "prettier",
        "linter",
        commands=("prettier",),
        languages=(JAVASCRIPT, STYLES),
        settings=words(".prettierrc* prettier.config.* .prettierignore .editorconfig"),
        sections={"package.json": ("prettier",)},
        obeys_ignore_files=True,
        silencers=(Silencer("prettier-ignore", "next item"),),
    ),
    Toolchain(
        "biome",
        "linter",
        commands=("biome",),
        languages=(JAVASCRIPT, STYLES),
        settings=words("biome.json biome.jsonc"),
        obeys_ignore_files=True,
        silencers=(
            Silencer("biome-ignore-all", "file"),
            Silencer("biome-ignore-start", "region", until="biome-ignore-end"),
            Silencer("biome-ignore(?!-)", "next item"),
        ),
    ),
    Toolchain(
        "oxlint",
        "linter",
        commands=("oxlint",),
        languages=(JAVASCRIPT,),
        settings=(".oxlintrc.json",),
        obeys_ignore_files=True,
        silencers=disable_comments("oxlint"),
    ),
    Toolchain(
        "xo",
        "linter",
        commands=("xo",),
        settings=words("xo.config.* .xo-config*"),
        sections={"package.json": ("xo",)},
        obeys_ignore_files=True,
    ),
    Toolchain(
        "standard", "linter", commands=("standard",), sections={"package.json": ("standard",)}
    ),
    Toolchain(
        "stylelint",
        "linter",
        commands=("stylelint",),
        languages=(STYLES,),
        settings=words(".stylelintrc* stylelint.config.* .stylelintignore"),
        sections={"package.json": ("stylelint",)},
        silencers=disable_comments("stylelint"),
    ),
]
