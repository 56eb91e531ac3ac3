"""tox."""

import re

from loopctl.toolchains.python import sections
from loopctl.toolchains.record import Toolchain, words


def _commands(tox_ini: str) -> list[str]:
    """The commands that every environment of the default kind runs."""
    section = re.search(r"(?ms)^\[testenv\]$(.*?)(?=^\[|\Z)", tox_ini.replace("\r", ""))
    value = section and re.search(r"(?m)^commands *=(.*(?:\n[ \t].*)*)", section[1])
    text = re.sub(r"\{env_?python\}", "python", value[1].replace("\\\n", " ") if value else "")
    lines = re.sub(r"\{posargs:?([^}]*)\}", r"\1", text).split("\n")
    return [line for line in lines if not re.match(r"\s*[\w!{},.-]+: ", line)]


TOOLCHAINS = [
    Toolchain(
        "tox",
        "tasks",
        commands=("tox",),
        quiet_when=r"^(?!(?:(?:run|r|-r|-e ?py[\d.]*)(?: |$))*$)",  # anything but a plain run
        settings=words("tox.ini tox.toml toxfile.py"),
        sections=sections("tox", "tox", "testenv"),
        task_files=words("tox.ini tox.toml pyproject.toml"),
        read_tasks=_commands,
        python_modules=("tox",),
        generated=(".tox/",),
    )
]
