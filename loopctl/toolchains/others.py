"""Languages and tools of which loopctl knows only a little."""

from loopctl.toolchains.node import disable_comments
from loopctl.toolchains.record import (
    Installs,
    Language,
    Silencer,
    Toolchain,
    suggest_by_file,
    words,
)
from loopctl.toolchains.source import HASH_COMMENT, QUOTED, SLASH_COMMENT

_MARKDOWN = Language((".md",), r"<!--(?s:.*?)(?:-->|\Z)", r"```(?s:.*?)```", is_code=False)
_YAML = Language(words(".yaml .yml"), HASH_COMMENT, QUOTED, is_code=False)

TOOLCHAINS = [
    Toolchain(
        "mix",
        "runner",
        commands=("mix test",),
        languages=(Language(words(".ex .exs"), HASH_COMMENT, QUOTED),),
        test_names=r"(?:test_.*|.*_tests?|tests?)\.exs",
        installs=(Installs("deps", ".hex", may_be_committed=True),),
        suggest=suggest_by_file({"mix.exs": "mix test"}),
    ),
    Toolchain(
        "swift",
        "runner",
        commands=("swift test",),
        languages=(Language((".swift",), SLASH_COMMENT, QUOTED),),
        suggest=suggest_by_file({"Package.swift": "swift test"}),
    ),
    Toolchain("dotnet", "other", commands=("dotnet",), caches=("{home}/.nuget/packages",)),
    Toolchain(
        "dotnet test",
        "runner",
        commands=("dotnet test",),
        languages=(Language((".cs",), SLASH_COMMENT, QUOTED),),
        silencers=(
            Silencer(r"#pragma warning disable", "region", until="warning restore", in_code=True),
        ),
        suggest=suggest_by_file({"*.sln": "dotnet test", "*.csproj": "dotnet test"}),
    ),
    Toolchain(
        "perl",
        "interpreter",
        commands=("perl",),
        languages=(Language(words(".pl .t"), HASH_COMMENT, QUOTED),),
        test_names=r".*\.t",
    ),
    Toolchain(
        "lua",
        "interpreter",
        commands=("lua",),
        languages=(Language((".lua",), r"--[^\n]*", QUOTED),),
        test_names=r"(?:test_.*|.*_tests?|tests?)\.lua",
    ),
    Toolchain("R", "interpreter", commands=("Rscript",)),
    Toolchain(
        "cucumber",
        "runner",
        commands=words("cucumber cucumber-js behave"),
        languages=(Language((".feature",), HASH_COMMENT, QUOTED),),
    ),
    Toolchain(
        "markdownlint",
        "linter",
        commands=words("markdownlint markdownlint-cli2"),
        languages=(_MARKDOWN,),
        settings=(".markdownlint*",),
        silencers=(
            *disable_comments("markdownlint"),
            Silencer("markdownlint-(?:disable|configure)-file", "file"),
        ),
    ),
    Toolchain(
        "yamllint",
        "linter",
        commands=("yamllint",),
        languages=(_YAML,),
        settings=(".yamllint*",),
        silencers=(
            Silencer("yamllint disable-file", "file"),
            Silencer("yamllint disable-line", "next line", "line"),
            Silencer("yamllint disable(?!-)", "region", until="yamllint enable"),
        ),
    ),
]
