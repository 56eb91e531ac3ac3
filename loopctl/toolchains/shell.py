"""Shell scripts, and the tools that read them."""

from loopctl.toolchains.record import Language, Silencer, Toolchain, words
from loopctl.toolchains.source import QUOTED

SHELL = Language(
    words(".sh .bash .bats"),
    r"(?<!\S)#[^\n]*",
    QUOTED,
    exits=r"(?<![\w$-])exit(?:[ \t]+0)?[ \t]*(?:$|[;#}])",
    entry_point=r"\A#!|\$\{?(?:0|#|BASH_SOURCE)|\bgetopts\b|\btrap\b|\bset -",
)
SHELLS = words("sh bash dash zsh ksh source .")

TOOLCHAINS = [
    Toolchain(
        "shell",
        "interpreter",
        commands=SHELLS,
        languages=(SHELL,),
        test_names=r"(?:test_.*|.*_tests?|tests?)\.sh",
    ),
    Toolchain(
        "shellcheck",
        "linter",
        commands=words("shellcheck shfmt"),
        languages=(SHELL,),
        settings=(".shellcheckrc",),
        silencers=(Silencer(r"#\s*shellcheck\s.*disable=", "next item", whole_file_at_top=True),),
    ),
    Toolchain(
        "rg",
        "linter",
        commands=("rg",),
        settings=(".rgignore",),
        obeys_ignore_files=True,
        always_recorded=(".ignore",),
    ),
]
