"""Tells a script that judges the project from a program under repair, when a check runs either."""

import fnmatch
import posixpath
import re
from itertools import pairwise

from loopctl import toolchains
from loopctl.check.files import roles
from loopctl.check.files.tree import OriginalTree
from loopctl.process import syntax
from loopctl.toolchains.record import words
from loopctl.toolchains.source import SourceText

MAX_MATCHES = 200  # followed for one judge
_PROGRAM_NAMES = words("app main cli server manage index program solution")
_TAKES_INPUT = r"\bargv\b|\bARGV\b|\bargparse\b|\bclick\b|\btyper\b|\bstdin\b|\binput\("
_STARTS_RUNNER = r"\b(?:pytest|unittest|doctest)\.(?:main|test\w+|\w*(?:Runner|Loader))\b"
_ASSERTION = r"(?m)^[ \t]*(?:await )?(?:console\.|self\.|t\.)?(?:assert|expect\(|\w*[eE]qual\().*"
_FAILS = r"\b(?:exit|SystemExit|abort|die)\b(?!\(0?\))|\bexitCode\b|\braise\b|\bthrow\b"
_COMPARES = r"[!=]==?|\bnot\b|\s[<>]=?\s|\bif \(!"
_SAYS_VERDICT = r"(?i)\b(?:pass(?:ed)?|fail(?:ed|ures?|s)?|expected|wrong|mismatch|want)\b"
_STARTS_PROGRAMS = r"\b(?:subprocess|runpy|system|popen|spawn\w*|exec(?:File)?Sync|Command)\b"
_LOOKS_AT_FILES = r"\b(?:open|Path|exists\w*|glob|listdir|walk|read\w*|File|isfile)\b"
_IMPORT = (
    r"(?m)^[ \t]*from[ \t]+(?P<module>[\w.]+)[ \t]+import[ \t]+(?P<names>\([^)]*|.*)"
    r"|^[ \t]*import[ \t]+(?P<modules>[\w., ]+?)[ \t\r]*(?:$|[;#])"
    r"""|^(?P<bound>.{0,300}?)\b(?:require\w*|from|import|include\w*)[ (]*(?:__DIR__ \. )?"""
    r"""['"](?P<file>[^'"\n]+)['"]"""
)
_IMPORT_SUFFIXES = ("", *words(".py /__init__.py .js .ts .mjs .cjs /index.js .rb"))


def imports(path: str, text: str, tree: OriginalTree) -> dict[str, set[str]]:
    """The project's files that a script imports, each with the names that it goes by there."""
    found: dict[str, set[str]] = {}
    folder = posixpath.dirname(path)
    for match in re.finditer(_IMPORT, text):
        names = re.findall(r"\w+", match["names"] or match["modules"] or match["bound"] or "")
        modules = [match["module"]] if match["module"] else (match["modules"] or "").split(",")
        stems = [
            module.split()[0].strip(".").replace(".", "/") for module in modules if module.strip()
        ]
        for stem in stems or [(match["file"] or "").lstrip("/")]:
            bases = (posixpath.join(base, stem) for base in (folder, "", "src", "lib"))
            files = (posixpath.normpath(base + end) for base in bases for end in _IMPORT_SUFFIXES)
            if file := next((file for file in files if file in tree.files and file != path), None):
                found.setdefault(file, set()).update(names)
    return found


def is_judge(path: str, text: str, tree: OriginalTree) -> bool:
    """For a script that is not shell, and whose output the check compares with nothing."""
    *folders, name = path.split("/")
    stem = roles.name_words(name.rpartition(".")[0] or name)
    is_marked = roles.is_check_script(path)
    # health_check.py and scripts/report.py are as likely to be the product.
    is_compound = len(stem) > 1 and stem[-1] == "check" and stem[0] not in ("run", "type", "self")
    if is_marked and (not is_compound or roles.CHECK_FOLDERS.intersection(folders)):
        return True
    language = toolchains.language_of(path)
    code = SourceText(text, language).code if language else text
    imported = imports(path, text, tree)
    starts_programs = bool(re.search(_STARTS_PROGRAMS, code))
    uses_project = bool(imported) or (starts_programs and _names_project_code(path, text, tree))
    if starts_programs and _names_runner(text):
        return True
    if re.search(_STARTS_RUNNER, code):  # a module that runs only its own tests is the product
        return uses_project or not re.search(r"(?m)^(?:def (?!test|main)|class (?!\w*Test))", code)
    assertions = re.findall(_ASSERTION, code)
    can_fail = bool(re.search(_FAILS, code))
    if is_marked or roles.TOOL_FOLDERS.intersection(folders):
        looks_around = uses_project or starts_programs or re.search(_LOOKS_AT_FILES, code)
        return bool(looks_around and (assertions or can_fail))
    if not uses_project:
        return False
    is_named_as_program = any(word in _PROGRAM_NAMES for word in stem)
    is_a_program = is_named_as_program or bool(re.search(_TAKES_INPUT, code))
    names = {name for bound in imported.values() for name in bound}
    for line in assertions:
        states_a_value = re.search(r"==|\.\w*(?:[eE]qual|toBe)|assert_?[eE]q", line)
        calls_project = names.intersection(re.findall(r"(\w+)[\w.]*\(", line))
        is_a_precondition = not states_a_value and (line[0].isspace() or not calls_project)
        if not is_a_precondition and (calls_project or not is_named_as_program):
            return True
    judges_a_value = assertions or (can_fail and re.search(_COMPARES, code))
    says_so = re.search(_SAYS_VERDICT, " ".join(re.findall(r"""["'].*["']""", text)))
    expects_a_literal = re.search(r"""(?<!argv)(?<!args)\)\s*[!=]==?\s*[-\d"'[({]""", code)
    if is_a_program:
        return bool(judges_a_value and says_so and expects_a_literal)
    return bool(judges_a_value and (assertions or says_so or _exits_by_comparison(code)))


def started_by_pattern(path: str, text: str, tree: OriginalTree) -> list[str]:
    """The judges whose names a judge computes, as from f"check_{step}.py" or "checks/*.py"."""
    if not re.search(rf"{_STARTS_PROGRAMS}|\bimport_module\b", text):
        return []
    globs = []
    for string in re.findall(r"""(?<=['"`])[\w./*%${}#-]+(?=['"`])""", text):
        glob = re.sub(r"[$#]?\{[\w.]*\}|%[sd]", "*", string).lstrip("./")
        if glob.rstrip("/") in roles.CHECK_FOLDERS:
            glob = f"{glob.rstrip('/')}/*"
        if "*" in glob and roles.is_check_script(glob, surely=True):
            globs += [glob, posixpath.join(posixpath.dirname(path), glob)]
    files = {file for glob in globs for file in fnmatch.filter(tree.files, glob)}
    return sorted(file for file in files if file.endswith(roles.CODE_SUFFIXES))[:MAX_MATCHES]


def _exits_by_comparison(code: str) -> bool:
    """Whether the exit code, or a failure in the next few lines, hangs on a test of equality."""
    code = re.sub(r"__name__\s*==|require\.main\s*===?", "", code)
    equality = r"[!=]=|\bif not \w[\w.]*\(|\bif \(![\w.]+\("
    exits = r"\b(?:exit|SystemExit|abort|exitCode|AssertionError|throw)\b"
    return bool(re.search(rf"(?:{equality})(?:.*\n){{0,3}}.*{exits}|{exits}.*(?:{equality})", code))


def _names_project_code(path: str, text: str, tree: OriginalTree) -> bool:
    named = {posixpath.normpath(word) for word in re.findall(r"[\w./-]+", text)} - {path}
    return any(word in tree.files or f"{word}.py" in tree.files for word in named)


def _names_runner(text: str) -> bool:
    """Whether a string starts with the command of a test runner or linter."""
    for first, second in re.findall(r"""['"`](?:[\w.]+ -m )?([\w.-]+)(?=[ '"`,]+([\w-]*))""", text):
        tool = toolchains.started_by(first, [second])
        if tool and (tool.kind in ("runner", "linter") or (tool.kind, second) == ("tasks", "test")):
            return True
    return False


def tests_other_scripts(path: str, text: str, tree: OriginalTree) -> bool:
    """Whether a shell script holds the output of the project's code against a fixed value."""
    commands = list(syntax.commands(syntax.parse(text).statements))
    if re.search(r"\$\{?[1@*]|\bgetopts\b", text) or not _names_project_code(path, text, tree):
        return False
    captures = any(command.substitutions for command in commands)
    compares = any(c.words[:1] in (["["], ["[["], ["test"]) and _has_literal(c) for c in commands)
    searches = any(
        len(pipeline.commands) > 1 and pipeline.commands[-1].words[:1] == ["grep"]
        for pipeline in syntax.pipelines(syntax.parse(text).statements)
        if any(word.startswith("-q") for word in pipeline.commands[-1].words)
    )
    return (captures and compares) or searches


def _has_literal(test: syntax.Command) -> bool:
    pairs = pairwise(test.words)
    return any(op in ("=", "==", "!=", "-eq", "-ne") and "$" not in value for op, value in pairs)
