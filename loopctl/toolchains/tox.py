"""tox."""

import re
from collections.abc import Mapping

from loopctl.toolchains.python import sections
from loopctl.toolchains.readers.recorders import FOLDER_VARIABLE, CheckScripts
from loopctl.toolchains.record import Toolchain, words


def _commands(tox_ini: str) -> list[str]:
    """The commands that every environment of the default kind runs."""
    section = re.search(r"(?ms)^\[testenv\]$(.*?)(?=^\[|\Z)", tox_ini.replace("\r", ""))
    value = section and re.search(r"(?m)^commands *=(.*(?:\n[ \t].*)*)", section[1])
    text = re.sub(r"\{env_?python\}", "python", value[1].replace("\\\n", " ") if value else "")
    lines = re.sub(r"\{posargs:?([^}]*)\}", r"\1", text).split("\n")
    return [line for line in lines if not re.match(r"\s*[\w!{},.-]+: ", line)]


def pass_recorder_on(environ: Mapping[str, str], check: CheckScripts) -> dict[str, str]:
    """The variable that has tox pass the Python recorder's variables on to its commands."""
    settings = check.text_of("tox.ini")
    # In many tox versions, overriding one spelling of the key discards the value of the other.
    keys = [key for key in ("pass_env", "passenv") if key in settings] or ["pass_env"]
    if not settings or keys[1:] or "TOX_OVERRIDE" in environ or check.mentions("TOX_OVERRIDE"):
        return {}
    names = ("PYTHONPATH", FOLDER_VARIABLE)
    return {"TOX_OVERRIDE": f"testenv.{keys[0]}+={','.join(names)}"}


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
