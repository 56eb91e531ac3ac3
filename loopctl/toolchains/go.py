"""Go, its test runner and its linters."""

from loopctl.toolchains.record import (
    Installs,
    Language,
    Silencer,
    Toolchain,
    suggest_by_file,
    words,
)
from loopctl.toolchains.source import QUOTED, SLASH_COMMENT

GO = Language(
    (".go",),
    SLASH_COMMENT,
    f"{QUOTED}|`[^`]*`",
    exits=r"\b(?:os|syscall)\.Exit\(0\)",
    entry_point=r"(?m)^package (?:main|cmd)\b|\bos\.Args\b|\bflag\.|cobra|signal\.",
)

TOOLCHAINS = [
    Toolchain(
        "go",
        "other",
        commands=("go",),
        manifests=("go.mod",),
        installs=(Installs("vendor", receipts=("modules.txt",), may_be_committed=True),),
        caches=words("{cache}/go-build {go}/pkg/mod {go}/pkg/sumdb"),
        cache_variables=words("GOCACHE GOMODCACHE"),
    ),
    Toolchain(
        "go test",
        "runner",
        commands=("go test",),
        languages=(GO,),
        quiet_when=r"(?:^| )-(?:c|list)\b",
        test_names=r".*_test\.go|.*\.golden",
        tampering=(
            r"\btesting\.Testing\(\)",
            r"""\bflag\.(?:Lookup|Set)\("test\.""",
            r"""\bos\.Args\b.*"(?:\.test|-test\.\w*)\"""",
        ),
        suggest=suggest_by_file({"go.mod": "go test ./..."}),
    ),
    Toolchain("gotestsum", "runner", commands=("gotestsum",)),
    Toolchain("go build", "compiler", commands=("go build", "go vet", "go fmt")),
    Toolchain("gofmt", "linter", commands=words("gofmt gofumpt goimports")),
    Toolchain(
        "golangci-lint",
        "linter",
        commands=("golangci-lint",),
        languages=(GO,),
        settings=(".golangci.*",),
        silencers=(
            Silencer(r"//\s*nolint\b|#nosec\b", "next item", "line", whole_file_at_top=True),
            Silencer(r"// Code generated .* DO NOT EDIT|//go:build ignore\b", "file"),
            Silencer(r"//\s*revive:disable(?!-)", "region", until="revive:enable"),
        ),
    ),
    Toolchain(
        "staticcheck",
        "linter",
        commands=("staticcheck",),
        languages=(GO,),
        settings=("staticcheck.conf",),
        silencers=(
            Silencer(r"//lint:ignore\b", "next line", "line"),
            Silencer(r"//lint:file-ignore\b", "file"),
        ),
    ),
]
