"""Jest."""

from loopctl.toolchains.node import JAVASCRIPT, reads_variable
from loopctl.toolchains.record import Toolchain, words

TOOLCHAINS = [
    Toolchain(
        "jest",
        "runner",
        commands=("jest",),
        languages=(JAVASCRIPT,),
        quiet_when="--reporters|--json|--listTests|--onlyChanged|--changedSince|--passWithNoTests",
        test_names=r".*\.snap",
        settings=words("jest.config.* jest.setup.* setupTests.*"),
        sections={"package.json": ("jest",)},
        set_up_keys=r"setupFiles\w*|global(?:Setup|Teardown)",
        tampering=(reads_variable("JEST_WORKER_ID"), r"\bexpect\.extend\(\s*\{\s*to(?:Be|Equal)\b"),
    )
]
