"""The `Toolchain` record: all that loopctl can know of a tool. Patterns are compiled on use."""

from collections.abc import Callable, Collection, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Literal, NamedTuple

if TYPE_CHECKING:
    from loopctl.toolchains.readers.reader import Reader

PYTHON_ENVIRONMENT_MARKS = ("pyvenv.cfg", "conda-meta")  # such a folder holds one of these

Kind = Literal[
    "runner",  # runs tests
    "linter",  # only reads the code
    "compiler",  # builds the code, and runs none of it
    "coverage",  # starts a runner, and measures it
    "interpreter",  # runs the script that it is given
    "tasks",  # runs commands that the project's files name
    "other",
]
Reach = Literal[
    "line",
    "next line",
    "next item",  # the next statement or definition, with all that is indented under it
    "region",  # up to the comment that ends it
    "file",
]
IsTest = Callable[[str], bool]


def words(text: str) -> tuple[str, ...]:
    return tuple(text.split())


class Language(NamedTuple):
    suffixes: tuple[str, ...]
    comment: str  # the pattern of one comment
    string: str  # the pattern of one string literal
    is_code: bool = True
    exits: str = ""  # a call that ends the process with success
    entry_point: str = ""  # marks a program's main file, where such a call is normal
    builds_programs: bool = False  # it is compiled into programs that run without their sources


class Silencer(NamedTuple):
    """A comment or attribute that turns a linter off for some lines."""

    pattern: str
    alone: Reach  # on a line of its own
    after_code: Reach | None = None  # at the end of a line of code, if that differs
    until: str = ""  # the pattern that ends a region
    in_code: bool = False  # an attribute or decorator, and not a comment
    whole_file_at_top: bool = False  # before any code, it covers the file


class InlineTests(NamedTuple):
    """Tests that live in the same file as the code that they test."""

    suffixes: tuple[str, ...]
    # From the original source and the new one to the new one with the original's tests.
    restore: Callable[[str, str], str]
    enabled_by: str = ""  # they run only if the check or its settings say this
    named_only: bool = False  # they run only if the check names the file


class BuildFiles(NamedTuple):
    """Files that say both how to build the product and how to test it."""

    names: tuple[str, ...]
    # From the original text and the new one to the original with only the changes to the build.
    restore: Callable[[str, str, IsTest], str]
    lasting: str = ""  # a statement whose effect stays in the build folder once it is taken out


class Installs(NamedTuple):
    """Where a package manager puts dependencies inside a project."""

    folder: str
    package_manifest: str = ""  # the file at the top of each package
    receipts: tuple[str, ...] = ()  # files in the folder that an install writes last
    may_be_committed: bool = False
    declared_in: tuple[str, ...] = ()  # globs for the files that list them, if code imports by name


class CachedPackages(NamedTuple):
    """Where a package manager unpacks dependencies, for all of an account's projects."""

    folder: str  # written like `Toolchain.caches`
    listed_in: str  # the name of a project's file that lists them
    globs: Callable[[str], list[str]]  # from that file's text to their places in the folder
    variable: str = ""  # names another folder


class FolderHook(NamedTuple):
    """A file of hooks that a runner loads from every folder in which it looks for tests."""

    name: str
    finds_test: IsTest  # whether a path shows that a project has tests for this runner
    skipped_folders: tuple[str, ...]  # and those whose names start with a dot
    skipped_beside: tuple[str, ...]  # it does not enter a folder that holds one of these


class Products(NamedTuple):
    """Programs that a tool builds beside its manifest, in a folder that it `rebuilds`."""

    globs: tuple[str, ...]
    arguments: str  # with which the tool builds them
    # The glob of the files whose times tell it that one is up to date, with {} for that one's name.
    dated_by: str = ""
    is_hashed: bool = False  # it notices by itself when one was changed


class Toolchain(NamedTuple):
    name: str
    kind: Kind
    # Every way to start it. A second word is a subcommand or an option: "cargo fmt", "node --test".
    commands: tuple[str, ...] = ()
    project_wrappers: tuple[str, ...] = ()  # scripts in a project that only start it: gradlew
    uses: tuple[str, ...] = ()  # toolchains whose settings it reads as well
    languages: tuple[Language, ...] = ()
    reader: "type[Reader] | None" = None  # of its output and reports
    # A pattern for the arguments with which a pass may print no report. By default, any.
    quiet_when: str = ""
    loaded_by: str = ""  # the pattern of a script or a task file that runs its tests in-process

    test_names: str = ""  # the pattern of its test files' names
    runs_whole_folders: bool = False  # it runs every file of a folder that it is given
    inline_tests: tuple[InlineTests, ...] = ()
    folder_hook: FolderHook | None = None

    # A runner's settings count for any check that runs the project's code, as that may start it.
    settings: tuple[str, ...] = ()  # globs for the ends of paths
    sections: Mapping[str, tuple[str, ...]] = {}  # of shared files, as dotted keys
    set_up_keys: str = ""  # the pattern of the settings that name code to run before the tests
    inherited_settings: tuple[str, ...] = ()  # also read from the folders above the project
    build_files: BuildFiles | None = None
    # A file in its build folder that remembers options, and the pattern of a name and its value.
    build_settings: tuple[str, str] | None = None
    build_rules: str = ""  # the pattern of the names of files that it generates there
    build_in_folder: str = ""  # the command that builds there, with {} for the folder
    # From a folder to the command of the build that it declares, if any.
    build_command: Callable[[Path], str | None] | None = None
    # From a folder and compiled files below it to a command that may make those, if any.
    compile_command: Callable[[Path, list[str]], str | None] | None = None
    products: tuple[Products, ...] = ()
    task_files: tuple[str, ...] = ()  # where it finds the commands to run, if they are not shell
    # From the text of its first task file to the shell commands that a plain run is sure to start.
    read_tasks: Callable[[str], list[str]] | None = None
    obeys_ignore_files: bool = False
    prefers_stubs: bool = False  # it reads a.pyi in place of a.py
    python_modules: tuple[str, ...] = ()  # loaded as it starts, so a new file could shadow them
    # New files that it would load unasked: the pattern of the path, and that of the content.
    plugins: Mapping[str, str] = {}
    always_recorded: tuple[str, ...] = ()  # more ignore-file patterns that snapshots must keep

    silencers: tuple[Silencer, ...] = ()
    # From a file's old text, its faulted lines and its new text to what the tool now passes over.
    no_longer_checked: Callable[[str, Collection[int], str], list[str]] | None = None
    tampering: tuple[str, ...] = ()  # patterns of product code that detects or patches it

    manifests: tuple[str, ...] = ()  # files that mark the top of a project
    generated: tuple[str, ...] = ()  # what it writes into a project, as ignore-file patterns
    rebuilds: tuple[str, ...] = ()  # folders beside a manifest, of which no copy need be kept
    installs: tuple[Installs, ...] = ()
    # Outside the project. A last name that starts with a dot, without a slash, is a file.
    caches: tuple[str, ...] = ()
    cache_variables: tuple[str, ...] = ()
    cached_packages: CachedPackages | None = None

    # For `loopctl new`: the command that tests a directory, and the file that points to it.
    suggest: Callable[[Path], tuple[str, str] | None] | None = None


def suggest_by_file(commands: Mapping[str, str]) -> Callable[[Path], tuple[str, str] | None]:
    """Suggest the command of the first glob that a directory has a match for."""

    def suggest(directory: Path) -> tuple[str, str] | None:
        return next(((run, glob) for glob, run in commands.items() if has(directory, glob)), None)

    return suggest


def has(directory: Path, glob: str) -> bool:
    return any(directory.glob(glob))
