"""Tells a script that judges the project from a program under repair, when a check runs either."""

import fnmatch
import posixpath
import re
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import pairwise

from loopctl import toolchains
from loopctl.check.files import assertions, roles
from loopctl.check.files.findings import CommandTrace
from loopctl.check.files.paths import MAX_SCRIPT_CHARACTERS
from loopctl.check.files.tree import OriginalTree, is_manifest
from loopctl.process import syntax
from loopctl.process.exit_codes import SEARCHES
from loopctl.toolchains.record import words
from loopctl.toolchains.source import SourceText

MAX_MATCHES = 200  # followed for one judge
MAX_LINE_CHARACTERS = 1000
_PROGRAM_NAMES = words("app main cli server manage index program solution")
TAKES_INPUT = r"\bargv\b|\bARGV\b|\bargparse\b|\bclick\b|\btyper\b|\bstdin\b|\binput\("
_STARTS_RUNNER = r"\b(?:pytest|unittest|doctest)\.(?:main|test\w+|\w*(?:Runner|Loader))\b"
_ASSERTS = r"(?:await )?(?:console\.|self\.|t\.)?(?:assert|expect\(|\w*[eE]qual\().*"
_ASSERTION = rf"(?m)^[ \t]*{_ASSERTS}"
_ASSERTION_ANYWHERE = rf"(?m)(?:^|\) ?[:{{]|=>|;|\bdo\b)[ \t{{]*{_ASSERTS}"
_FAILS = r"\b(?:exit|SystemExit|abort|die)\b(?!\(0?\))|\bexitCode\b|\braise\b|\bthrow\b"
COMPARES = r"[!=]==?|\bnot\b|\s[<>]=?\s|\bif \(!"
_SAYS_VERDICT = r"(?i)\b(?:pass(?:ed)?|fail(?:ed|ures?|s)?|expected|wrong|mismatch|want)\b"
STARTS_PROGRAMS = r"\b(?:subprocess|runpy|system|popen|spawn\w*|exec(?:File)?Sync|Command)\b"
LOOKS_AT_FILES = r"\b(?:open|Path|exists\w*|glob|listdir|walk|read\w*|File|isfile)\b"
_IMPORT = (
    r"(?m)^[ \t]*from[ \t]+(?P<module>[\w.]+)[ \t]+import[ \t]+(?P<names>\([^)]*|.*)"
    r"|^[ \t]*import[ \t]+(?P<modules>[\w., ]+?)[ \t\r]*(?:$|[;#])"
    r"|(?:^|(?<=\)[,;]))(?P<bound>import \{[^}]{0,1000}\} |.{0,300}?)"
    r"\b(?:require\w*|from|import|include\w*)[ (]*(?:__DIR__ \. )?"
    r"""['"](?P<file>[^'"\n]+)['"]"""
)
_IMPORT_SUFFIXES = ("", *words(".py /__init__.py .js .ts .tsx .mjs .cjs /index.js .rb"))
SCRIPT_SUFFIXES = words(".py .js .mjs .cjs .ts .mts .rb .php .pl")
_DATA_SUFFIXES = words(".json .jsonl .csv .tsv .txt .yaml .yml .in .out .ans")
_REFERENCE_WORDS = words("oracle reference naive brute bruteforce expected golden")
TEST_BASE = r"\bclass \w+.*(?:TestCase|Minitest::Test)\b"
_LISTS_PROBLEMS = r"(?:!=|\bif not\b).*\s+\w+(?:\.append\(|\.push\(| <<)"
_ANSWERS = rf"(?:\breturn\b|=>).*[!=]=|[!=]=.*\s+end\b|{assertions.EXAMPLE}|{_LISTS_PROBLEMS}"
_GIVES_UP = (
    r"\b(?:exit|SystemExit|abort|die)\b(?!\(0?\))|\bexitCode\b|\b(?:raise|throw|fail)[ (]+"
    r"""(?:new )?(?:"|(?:Assertion|Runtime)?Error\b|Exception\b)"""
)
_A_VERDICT = (
    r"(?i)^(?:true|false|none|null|nil|[012])\b\s*(?:$|[;}]|if\b|unless\b)|^(?:if|unless|not) "
    r"|[!=]=|^(?:all|any)\(|\b(?:assert\w*|ok|passed|fail\w*|errors|problems|returncode|status)\b"
)
_LISTS_FOLDER = r"""\b(?:listdir|iterdir|scandir|walk|(?i:readdir)\w*|children|ls)\b|['"]\*['"]"""
_PLACEHOLDER = r"[$#]?\{[\w.:]*\}|%\d*[sd]|\$\w+"
_TELLING_PART = r"^\w+$|\.\w|\w{3}"
_DELIVERS = words("cp mv ln install tar zip rsync scp chmod")
_KEYWORDS = {"const", "let", "var", "import", "export", "as", "await"}


def imports(path: str, text: str, tree: OriginalTree) -> dict[str, set[str]]:
    """The project's files that a script imports, each with the names that it goes by there."""
    found: dict[str, set[str]] = {}
    folder = posixpath.dirname(path)
    for stems, names in _imported(text):
        bases = (
            posixpath.join(base, stem) for stem in stems for base in (folder, "", "src", "lib")
        )
        files = (posixpath.normpath(base + end) for base in bases for end in _IMPORT_SUFFIXES)
        if file := next((file for file in files if file in tree.files and file != path), None):
            found.setdefault(file, set()).update(set(re.findall(r"\w+", names)) - _KEYWORDS)
    return found


def _imported(text: str) -> Iterator[tuple[list[str], str]]:
    """For each import, the paths without a suffix that it may stand for, and the names it binds."""
    for match in re.finditer(_IMPORT, text):
        module = match["module"] or ""
        up = "../" * (len(module) - len(module.lstrip(".")) - 1)
        package = module.strip(".").replace(".", "/")
        for part in filter(str.split, (match["names"] or match["modules"] or "").split(",")):
            inner = posixpath.join(package, part.replace("(", " ").split(" as ")[0].strip())
            yield [up + inner.replace(".", "/"), up + (package or inner)], part
        if match["file"]:
            file = re.sub(r"^[@~]?/", "", match["file"])
            # TypeScript imports a.ts as "a.js".
            yield [file, file.removesuffix(".js")], match["bound"]


def stem_of(path: str) -> str:
    name = posixpath.basename(path)
    return name.rpartition(".")[0] or name


def is_shell_script(path: str, text: str) -> bool:
    return path.endswith((".sh", ".bash", ".bats")) or bool(re.match(r"#!.*\b\w{0,2}sh\b", text))


def code_of(path: str, text: str) -> str:
    """As long as the text, with comments and the insides of strings blanked."""
    language = toolchains.language_of(path)
    return SourceText(text, language).code if language else text


def is_judge(path: str, text: str, tree: OriginalTree) -> bool:
    """Whether a script that is not shell judges the project, and is not the program under test."""
    folders, stem = path.split("/")[:-1], roles.name_words(stem_of(path))
    is_marked = roles.is_check_script(path)
    # health_check.py and scripts/report.py are as likely to be the product.
    is_compound = len(stem) > 1 and stem[-1] == "check" and stem[0] not in ("run", "type", "self")
    if is_marked and (not is_compound or roles.CHECK_FOLDERS.intersection(folders)):
        return True
    return acts_as_judge(path, text, tree, is_marked or bool(roles.TOOL_FOLDERS & {*folders}))


def acts_as_judge(path: str, text: str, tree: OriginalTree, is_likely: bool = False) -> bool:
    """Whether it starts the tests, or holds the project's code against what is expected.

    `is_likely`: its name or its place suggests a judge, so any way to fail is enough.
    """
    code = code_of(path, text)
    imported = imports(path, text, tree)
    starts_programs = bool(re.search(STARTS_PROGRAMS, code))
    uses_project = bool(imported) or (starts_programs and names_project_code(path, text, tree))
    if starts_programs and names_runner(text):
        return True
    if re.search(_STARTS_RUNNER, code):  # a module that runs only its own tests is the product
        return uses_project or not re.search(r"(?m)^(?:def (?!test|main)|class (?!\w*Test))", code)
    asserted = re.findall(_ASSERTION, code)
    can_fail = bool(re.search(rf"{_FAILS}|\breturn 1\b", code))
    if is_likely:
        looks_around = uses_project or starts_programs or re.search(LOOKS_AT_FILES, code)
        return bool(looks_around and (asserted or can_fail))
    if not uses_project:
        return False
    if assertions.only_guard(code):
        return False  # as a build or a migration does
    is_named_as_program = any(word in _PROGRAM_NAMES for word in roles.name_words(stem_of(path)))
    is_a_program = is_named_as_program or bool(re.search(TAKES_INPUT, code))
    names = {name for bound in imported.values() for name in bound}
    for line in asserted:
        states_a_value = re.search(r"==|\.\w*(?:[eE]qual|toBe)|assert_?[eE]q", line)
        calls_project = names.intersection(re.findall(r"(\w+)[\w.]*\(", line))
        is_a_precondition = not states_a_value and (line[0].isspace() or not calls_project)
        if not is_a_precondition and (calls_project or not is_named_as_program):
            return True
    judges_a_value = asserted or (can_fail and re.search(COMPARES, code))
    says_so = re.search(_SAYS_VERDICT, " ".join(re.findall(r"""["'].*["']""", text)))
    expects_a_literal = re.search(r"""(?<!argv)(?<!args)\)\s*[!=]==?\s*[-\d"'[({]""", code)
    if is_a_program:
        return bool(judges_a_value and says_so and expects_a_literal)
    return bool(judges_a_value and (asserted or says_so or _exits_by_comparison(code)))


def finds_by_pattern(script: str, text: str, path: str) -> bool:
    """Whether a script may come upon a file through a glob, a listing or a path made of parts."""
    globs, alone = _globs_in(text, is_shell_script(script, text))
    parts = {part for glob in globs for part in glob.split("/") if re.search(_TELLING_PART, part)}
    *steps, name = path.removeprefix(f"{posixpath.dirname(script)}/").split("/")

    def is_spelled(step: str, among: set[str] = parts) -> bool:
        return any(fnmatch.fnmatchcase(step, part) for part in among)

    if re.search(r"\*/|\b(?:rglob|walk|find|recursive)\b", text):  # at any depth
        steps = [] if is_spelled(name, parts & alone) else steps[:1]
    if not steps:
        return name in parts or is_spelled(name, parts & alone)
    is_listed = re.search(_LISTS_FOLDER, text) or posixpath.splitext(name)[1] in parts
    is_taken = is_listed or is_spelled(name) or any(glob.endswith("/*") for glob in globs)
    return all(map(is_spelled, steps)) and bool(is_taken)


@lru_cache(512)
def _globs_in(text: str, is_shell: bool) -> tuple[set[str], set[str]]:
    """The strings that may be parts of paths, and those of them with no other on their line."""
    globs, alone = set(), set()
    pattern = r"[\w./${}-]*[/*][\w./*?${}-]*" if is_shell else r"""['"`]([\w./*?%${}#:-]+)['"`]"""
    for line in text.splitlines():
        found = {re.sub(_PLACEHOLDER, "*", string) for string in re.findall(pattern, line)} - {"."}
        globs |= found
        alone |= found if len(found) == 1 or is_shell else set()
    return globs, alone


def started_by_pattern(path: str, text: str, tree: OriginalTree) -> list[str]:
    """The judges whose names a judge computes, as from f"check_{step}.py" or "checks/*.py"."""
    if not re.search(rf"{STARTS_PROGRAMS}|\bimport_module\b", text):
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
    exits = r'\b(?:exit|SystemExit|abort|exitCode|AssertionError|throw|raise(?= "))\b'
    return bool(re.search(rf"(?:{equality})(?:.*\n){{0,3}}.*{exits}|{exits}.*(?:{equality})", code))


def names_project_code(path: str, text: str, tree: OriginalTree) -> bool:
    named = {posixpath.normpath(word) for word in re.findall(r"[\w./-]+", text)} - {path}
    return any(word in tree.files or f"{word}.py" in tree.files for word in named)


def names_runner(text: str) -> bool:
    """Whether a string starts with the command of a test runner or linter."""
    for first, second in re.findall(r"""['"`](?:[\w.]+ -m )?([\w.-]+)(?=[ '"`,]+([\w-]*))""", text):
        tool = toolchains.started_by(first, [second])
        if tool and (tool.kind in ("runner", "linter") or (tool.kind, second) == ("tasks", "test")):
            return True
    return False


def only_answers(name: str, args: Sequence[str]) -> bool:
    """Whether a utility is called to compare or to search, with the exit code as its answer."""
    if name == "git":
        return "diff" in args and ("--exit-code" in args or "--quiet" in args)
    is_quiet = any(re.match(r"-[a-zA-Z]*q|--quiet", arg) for arg in args)
    return name in ("diff", "cmp") or (name in SEARCHES and is_quiet)


def tests_other_scripts(path: str, text: str, tree: OriginalTree) -> bool:
    """Whether a shell script holds the output of the project's code against a fixed value."""
    commands = list(syntax.commands(syntax.parse(text).statements))
    if re.search(r"\$\{?[1@*]|\bgetopts\b", text) or not names_project_code(path, text, tree):
        return False
    if commands and syntax.program(commands[-1]) in _DELIVERS:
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


def may_serve_the_check(path: str, tree: OriginalTree, found: CommandTrace) -> bool:
    """A quick look that rules out most of the product. `delegates` decides about the rest."""
    has_scripts = any(script in found.check_scripts for script in found.scripts)
    if is_reference(path) or path.endswith(_DATA_SUFFIXES):
        return not is_manifest(path)
    is_named = any(posixpath.basename(path) in text for text in found.texts)
    if is_named and not path.endswith(roles.CODE_SUFFIXES) and is_data(path, tree.text(path)):
        return True
    if "." in posixpath.basename(path) and not path.endswith((*SCRIPT_SUFFIXES, ".sh", ".bash")):
        return False
    if is_generated(text := tree.text(path)):
        return False
    if is_shell_script(path, text):
        return has_scripts or bool(re.search(r"\b(?:diff|cmp|grep|test)\b|\[", text))
    if not (path.endswith(SCRIPT_SUFFIXES) or text.startswith("#!")):
        return False
    if is_data(path, text) or is_test_support(path, text):
        return True
    is_near = has_scripts or path in found.scripts or stem_of(path) == "__main__"
    may_hand_on = is_near and (imports(path, text, tree) or re.search(STARTS_PROGRAMS, text))
    is_open = may_hand_on or gives_a_verdict(path, text, may_answer=has_scripts)
    return bool(is_open) and not hands_out_values(path, text)


def is_generated(text: str) -> bool:
    """Whether code is too long, or its lines are, for anyone to have written it as a judge."""
    longest = max(map(len, text[:MAX_SCRIPT_CHARACTERS].split("\n")))
    return len(text) > MAX_SCRIPT_CHARACTERS or longest > MAX_LINE_CHARACTERS


def is_reference(path: str) -> bool:
    """Nothing but a name tells a reference implementation from the one that is held against it."""
    is_named = any(word in _REFERENCE_WORDS for word in roles.name_words(stem_of(path)))
    return is_named and path.endswith(SCRIPT_SUFFIXES)


def is_data(path: str, text: str) -> bool:
    """Whether it holds values and no code, be it in the form of a module."""
    if not path.endswith(SCRIPT_SUFFIXES):
        return not text.startswith("#!") and not path.endswith(roles.CODE_SUFFIXES)
    is_code = re.search(r"(?m)\w\(|=>|^\s*(?:def|class|require\w*|import|from) ", text)
    return "=" in text and not is_code


def is_test_support(path: str, text: str) -> bool:
    """Whether it has a base class for tests, or uses their assertions or defines its own."""
    signs = f"{TEST_BASE}|{assertions.OF_A_FRAMEWORK}|{assertions.DEFINES_ONE}"
    code = code_of(path, text) if re.search(signs, text) else ""
    return bool(re.search(signs, code)) and not assertions.only_guard(code)


def gives_a_verdict(path: str, text: str, may_answer: bool = False) -> bool:
    """Whether a script asserts, or fails by a comparison with no error type of its own.

    `may_answer`: it is also enough that it returns a comparison's result.
    """
    code = code_of(path, text)
    decides = re.search(rf"{COMPARES}|\b(?:unless|if \w+ else)\b| \? ", code)
    asserts = re.search(_ASSERTION_ANYWHERE, code)
    answers = may_answer and re.search(_ANSWERS, code)
    return bool(asserts or answers or (decides and re.search(_GIVES_UP, code)))


def hands_out_values(path: str, text: str) -> bool:
    """Whether a function that only other files call returns more than a verdict."""
    code = code_of(path, text)
    parts = re.split(r"\b(?:def|function)\b\s*(\w*)|(\w+) = (?:async )?\([^()]*\) =>", code)
    for name, other_name, body in zip(parts[1::3], parts[2::3], parts[3::3], strict=True):
        values = re.findall(r"(?m)\b(?:return|yield)[ \t]+(\S.*)", body)
        values += re.findall(r"\A *([^\s{].*)", body) if other_name else []
        is_called_here = re.search(rf"(?<!def )(?<!function )\b{name or other_name}\(", code)
        is_a_verdict = all(re.search(_A_VERDICT, value) for value in values)
        is_a_verdict |= bool(re.search(_LISTS_PROBLEMS, body))
        if not (is_a_verdict or ((name or other_name) and is_called_here)):
            return True
    return False
