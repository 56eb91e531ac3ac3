"""Bats, the test runner for shell scripts."""

from loopctl.toolchains.record import Toolchain, suggest_by_file
from loopctl.toolchains.shell import SHELL

TOOLCHAINS = [
    Toolchain(
        "bats",
        "runner",
        commands=("bats",),
        languages=(SHELL,),
        quiet_when=r"(?:^| )(?:-c|--count|-F|--formatter)\b",
        test_names=r".*\.bats|(?:setup_suite|test_helper)\.bash",
        runs_whole_folders=True,
        tampering=(r"""^[^#\n]*\$\{?BATS_(?:TEST|VERSION|RUN|ROOT|SUITE)""",),
        suggest=suggest_by_file({"test/*.bats": "bats test", "tests/*.bats": "bats tests"}),
    )
]
