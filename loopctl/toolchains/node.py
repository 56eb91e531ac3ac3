"""JavaScript, Node with its own test runner, and their lesser tools."""

import re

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


def reads_variable(names: str) -> str:
    """The pattern of code that reads one of these environment variables."""
    return (
        rf"""\benv(?:\??\.|\[['"`]|\.get\(['"`])(?:{names})\b|\{{.*\b(?:{names})\b.*= .*\benv\b"""
    )


def disable_comments(prefix: str) -> tuple[Silencer, ...]:
    """The comments that ESLint introduced, and that other linters have under their own prefix."""
    return (
        Silencer(rf"{prefix}-disable-line", "line"),
        Silencer(rf"{prefix}-disable-next-line", "next line"),
        Silencer(rf"{prefix}-disable(?!-)", "region", until=rf"{prefix}-enable"),
    )


def _restore_suite(original: str, current: str) -> str:
    """A file that declares tests as it loads is all test, whatever its name."""
    declares = r"(?m)^(?:Deno\.)?(?:describe|it|test|suite)(?:\.\w+)?\(\s*['\"`]"
    return original if re.search(declares, original) else current


_RUNNERS = "jest|vitest|mocha|ava|tape|jasmine|--test"
_GLOBALS = "describe|it|test|expect|jest|vi|beforeEach"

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
            r"""\bprocess\.(?:on|once)\(['"]exit['"].*(?:exitCode\s*=\s*0|[eE]xit\(0\))""",
        ),
    ),
    Toolchain(
        "node test",
        "runner",
        commands=("node --test", "tsx --test"),
        languages=(JAVASCRIPT,),
        quiet_when="--test-reporter",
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
