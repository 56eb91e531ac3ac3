"""What a file or a program is for, as far as its name shows."""

import re

from loopctl import toolchains
from loopctl.toolchains.python import PYTHON
from loopctl.toolchains.record import words
from loopctl.toolchains.shell import SHELLS as _SHELLS

_TOOLS = toolchains.known()

SHELLS = frozenset(_SHELLS)
TASK_RUNNERS = frozenset(name for tool in _TOOLS if tool.kind == "tasks" for name in tool.commands)
PYTHON_TOOLS = frozenset(
    name
    for tool in _TOOLS
    if tool.kind != "interpreter" and (tool.python_modules or PYTHON in tool.languages)
    for name in (*tool.commands, *tool.python_modules[:1])
)
# Programs that run none of the project's code.
UTILITIES = words(
    "[ [[ (( test true false : echo printf cd pushd popd export set unset exit return trap shift "
    "local read wait kill sleep cat tee head tail wc sort uniq cut tr sed awk grep egrep rg find "
    "ls mkdir rm cp mv touch diff cmp git jq which command type dirname basename pwd date "
    "compgen shopt break continue realpath readlink"
)
CODE_SUFFIXES = tuple(
    {s for tool in _TOOLS for lang in tool.languages if lang.is_code for s in lang.suffixes}
)

_GENERATED = "|".join(re.escape(name.rstrip("/")) for tool in _TOOLS for name in tool.generated)
_INSTALLED = rf"(?:^|/)(?:{_GENERATED}|venv|site-packages|\.git|\.\w+_cache)/|\.o$"

CHECK_WORDS = words(
    "check checks verify test tests runtests runtest selftest e2e smoke acceptance typecheck"
)
# These name a judge as often as they name a program that someone is writing.
WEAK_CHECK_WORDS = words("lint ci validate grade grader judge assert gate regression")
CHECK_FOLDERS = frozenset(words("ci .ci .github check checks"))
TOOL_FOLDERS = frozenset(words("scripts script tools hack"))
_EXPECTATION_WORDS = words("expected expect golden want wanted baseline snapshot cases")


def name_words(name: str) -> list[str]:
    return re.findall(r"[a-z0-9]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())


def is_installed(path: str) -> bool:
    """Whether it lies among installed dependencies, caches or object files."""
    return bool(re.search(_INSTALLED, path))


def is_check_script(path: str, surely: bool = False) -> bool:
    """Whether name or place marks a script as a judge, rather than the program being judged."""
    *folders, name = path.split("/")
    tool = toolchains.started_by(name)
    telling = CHECK_WORDS if surely else CHECK_WORDS + WEAK_CHECK_WORDS
    return bool(
        set(name_words(name)).intersection(telling)
        or CHECK_FOLDERS.intersection(folders)
        or (tool and name in tool.project_wrappers)
    )


def is_expectation(path: str) -> bool:
    return any(word in _EXPECTATION_WORDS for word in name_words(path))
