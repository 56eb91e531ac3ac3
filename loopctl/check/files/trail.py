"""Follows a check through the scripts, Makefiles and package.json files that it goes through."""

import fnmatch
import os
import posixpath
import re
from collections.abc import Sequence
from pathlib import Path

from loopctl.check.files import roles, sections
from loopctl.check.files.config import Key
from loopctl.check.files.places import MAX_SCRIPT, Places
from loopctl.check.files.recipes import Recipes
from loopctl.check.files.roles import Tree, names
from loopctl.process import syntax

MAX_DEPTH = 20  # scripts that call scripts

_INTERPRETER = r"(?:python|pypy)[\d.]*|node|tsx|ts-node|deno|ruby|perl|php|lua|Rscript"
_ALIASES = {
    "py.test": "pytest",
    "_mocha": "mocha",
    "basedpyright": "pyright",
    "vue-tsc": "tsc",
    "pre_commit": "pre-commit",
    "mvnw": "mvn",
    "cargo fmt": "rustfmt",
    "cargo clippy": "clippy",
}
_ONLY_COMPILES = ("cargo check", "cargo build", "cargo doc", "go vet", "go build", "go fmt")
_CONFIG_OPTIONS = names(
    "-c -p -f --config --config-file --rcfile --project --cov-config --ignore-path --noxfile"
)
_CONFIG_NAME = r"(?!pyproject|setup\.cfg)^.*(?:conf|rc\b|nox|ignore|lint|\.(?:ini|toml|cfg)$)"
_SET_UP_OPTIONS = names("-r --require --import --file --setupFiles --test-reporter")
_MAKEFILES = ("GNUmakefile", "makefile", "Makefile")  # in the order that make looks
_JUSTFILES = ("justfile", "Justfile", ".justfile", "JUSTFILE")
_NPM_FOLDER_OPTIONS = names("--prefix -C --dir --cwd")
_NPM_WORKSPACE = r"-r$|-ws?$|-F$|--recursive|--workspace|--filter|workspaces?$"
_INSTALL_HOOKS = ("install", "prepare")
# Files that are not shell, but say what these tools go on to run.
_MENTIONS_TOOLS = {
    "tox": ("tox.ini", "tox.toml", "pyproject.toml"),
    "nox": ("noxfile.py",),
    "rake": ("Rakefile",),
    "pre-commit": (".pre-commit-config.yaml",),
    "hatch": ("pyproject.toml",),
    "poe": ("pyproject.toml",),
}


def _options(args: Sequence[str], wanted: frozenset[str]) -> tuple[list[str], list[str]]:
    """The values of the options `wanted`, and the arguments that are not options."""
    values, plain = [], []
    remaining = iter(args)
    for arg in remaining:
        option, equals, value = arg.partition("=")
        if option in wanted:
            values.append(value if equals else next(remaining, ""))
        elif not arg.startswith("-"):
            plain.append(arg)
    return values, plain


class Trail(Places):
    """Everything that the check's commands lead to. Folders are relative to the root."""

    def __init__(self, root: Path, tree: Tree, commands: Sequence[str], loop_dir: Path | None):
        super().__init__(root, loop_dir)
        self.tree = tree
        self.tools = {"any"}  # programs by name; "tests" once any project code may run
        self.code: dict[str, None] = {}  # scripts and configuration, in the order found
        self.data: dict[str, None] = {}  # expected output and input
        self.reserved: set[str] = set()  # absent files that would be read if they appeared
        self.scripts: dict[str, list[Key]] = {}  # package.json -> the scripts in use
        self.import_folders = {"", "src"}  # where Python would look first for a module
        self.built: set[str] = set()  # compiled programs, which the check may build anew
        self.is_plain = True  # every command runs, and its output reaches the log
        self._written: set[str] = set()
        self._seen: set[tuple[str, ...]] = set()
        self._judges: list[str] = []  # each runner, linter, comparison and check script met
        self._depth = 0
        for command in commands:
            self.shell(command, "")

    def first_visit(self, *key: str) -> bool:
        fresh = key not in self._seen
        self._seen.add(key)
        return fresh

    def shell(self, text: str, cwd: str, script: str = "") -> None:
        if self._depth < MAX_DEPTH:
            self._depth += 1
            self.block(syntax.parse(text[:MAX_SCRIPT]).statements, cwd, script, text)
            self._depth -= 1

    def block(self, block: syntax.Block, cwd: str, script: str, text: str) -> str:
        for pipeline in (p for statement in block for p in statement.pipelines):
            compared = syntax.program(pipeline.commands[-1]) in ("diff", "cmp", "grep")
            compared |= self.tree.is_test(script)  # what a test runs is what it tests
            self.is_plain &= len(pipeline.commands) == 1 and pipeline.then != "||"
            for command in pipeline.commands:
                self.is_plain &= command.kind == "simple" and not command.redirects
                self.is_plain &= not command.substitutions
                for inner in command.substitutions:
                    self.block(inner, cwd, script, text)
                for inner in (*command.conditions, *command.bodies):
                    after = self.block(inner, cwd, script, text)
                    cwd = after if text[command.start : command.start + 1] == "{" else cwd
                if command.kind == "simple":
                    cwd = self.simple(command, cwd, script, compared)
        return cwd

    def simple(self, command: syntax.Command, cwd: str, script: str, compared: bool) -> str:
        """Follow one command, and return the folder that the next one starts in."""
        words = [self.expand(word, cwd, script) for word in command.words]
        declared = words[1:] if words[:1] in (["export"], ["local"], ["readonly"]) else []
        for assignment in (*command.assignments, *declared):
            name, _, value = assignment.partition("=")
            self.variables[name] = self.expand(value, cwd, script)
        feeds_program = compared and syntax.program(command) not in roles.UTILITIES
        for operator, target in command.redirects:
            path = self.path(self.expand(target, cwd, script), cwd)
            if ">" in operator:
                self._written.add(path)
            elif operator == "<" and (feeds_program or roles.is_expectation(path)):
                self.expectation(path)
        if words[:1] in (["cd"], ["pushd"]):
            return self.path(words[-1], cwd) if "$" not in words[-1] else cwd
        if words[:1] == ["popd"]:
            return ""
        if len(words) > 1 and words[1] == "run" and words[0] in ("pdm", "hatch"):
            self.tools.add(words[0])
        self.call(words, cwd, compared)
        return cwd

    def call(self, words: Sequence[str], cwd: str, compared: bool = False) -> None:
        words = syntax.unwrap(words)
        if not words:
            return
        name, args = posixpath.basename(words[0]), words[1:]
        name = _ALIASES.get(name, name)
        self.tools.add(name)
        self.import_folders.add(cwd)
        for arg in args:
            if roles.is_expectation(path := self.path(arg, cwd)) and name not in roles.LINTERS:
                self.expectation(path)
        if "/" in words[0] and self.script(words[0], cwd, compared):
            return
        if name in ("make", "gmake", "just"):
            self.recipes(name == "just", args, cwd)
        elif name in ("npm", "pnpm", "yarn", "bun", "turbo", "lerna", "nx"):
            self.package_manager(name, args, cwd)
        elif name in ("npm-run-all", "run-s", "run-p", "concurrently"):
            for arg in args:
                self.package_script(cwd, arg.removeprefix("npm:"))
                if " " in arg:
                    self.shell(arg, cwd)
        elif name in roles.SHELLS or re.fullmatch(_INTERPRETER, name) or name.startswith("$"):
            self.interpreter(name, args, cwd, compared)
        elif name in ("diff", "cmp"):
            self.comparison(args, cwd)
        elif name not in roles.UTILITIES:
            self.tool(name, args, cwd)

    def tool(self, name: str, args: Sequence[str], cwd: str) -> None:
        subcommand = " ".join([name, *[arg for arg in args if arg[:1] not in "+-"][:1]])
        self.tools.add(linter := _ALIASES.get(subcommand, name))
        lints = linter in roles.LINTERS or subcommand in _ONLY_COMPILES
        if not lints:
            self.tools.add("tests")
        runs_tests = name in roles.TEST_RUNNERS or subcommand.endswith(" test")
        if lints or runs_tests or name in ("tox", "nox", "coverage", "c8", "nyc"):
            self._judges += [] if subcommand in _ONLY_COMPILES else [name]
            for value in _options(args, _CONFIG_OPTIONS)[0]:
                path = self.path(value, cwd)
                # The same letters mean other things too: `prettier -c a.js`, `pytest -f a.py`.
                sure = name == "tsc" or re.match(_CONFIG_NAME, posixpath.basename(path))
                if sure and path in self.tree.files:
                    self.code[path] = None
        if runs_tests:
            set_up, plain = _options(args, _SET_UP_OPTIONS)
            for word in (*set_up, *plain):
                path = self.path(word.partition("::")[0], cwd)
                judges = word in set_up or roles.is_check_script(path, surely=True)
                if judges and path in self.tree.files:
                    self.code[path] = None
                elif judges and name in ("node", "mocha", "ava", "tap", "bats"):
                    self.code.update(dict.fromkeys(self.tree.under(path)))  # they run every file
        elif name in ("coverage", "c8", "nyc"):
            starts = [
                i for i, arg in enumerate(args) if arg in roles.TEST_RUNNERS | {"node", "npm"}
            ]
            self.call(args[starts[0] :] if starts else ["python", *args[1:]], cwd)
        for source in _MENTIONS_TOOLS.get(name, ()):
            self.mentions(self.tree.text(posixpath.join(cwd, source)), cwd, cwd)

    def interpreter(self, name: str, args: Sequence[str], cwd: str, compared: bool) -> None:
        remaining = iter(enumerate(args))
        for at, arg in remaining:
            following = args[at + 1 :]
            if name in roles.SHELLS and re.fullmatch(r"-\w*c", arg) and following:
                return self.shell(following[0], cwd)
            if arg == "-m" and following:
                module = following[0].replace(".", "/")
                if not self.script(f"{module}.py", cwd, compared):
                    self.call(following, cwd)
                return None
            if arg == "--test":
                return self.tool("node", ["test", *args], cwd)
            if name in roles.SHELLS and re.fullmatch(r"-\w*o", arg):
                next(remaining, None)
            elif arg in ("-W", "-X", "-r", "--require", "--import", "--loader"):
                self.script(next(remaining, (0, ""))[1], cwd, compared)
            elif not arg.startswith("-") and arg != "run":
                if self.script(arg, cwd, compared, shell=name in roles.SHELLS):
                    return None
                if "node_modules/" in arg:
                    return self.call([re.sub(r"\.[cm]?js$", "", arg), *following], cwd)
                break
        if name not in ("source", "."):
            self.tools.add("tests")
        return None

    def script(self, word: str, cwd: str, compared: bool, shell: bool = False) -> bool:
        """Follow a file that the check runs. False if it is no script of the user's."""
        path = self.path(word, cwd)
        if path not in self.tree.files:  # node and `require` leave the suffix out
            path = next(
                (p for p in (f"{path}.js", f"{path}/index.js") if p in self.tree.files), path
            )
        text = self.outside_script(path) if os.path.isabs(path) else self.tree.text(path)
        if not text or roles.is_unwatched(path):
            return False
        self.is_plain = False
        if "\0" in text:
            self.built.add(path)
            return False
        judges = os.path.isabs(path) or self.tree.is_test(path)
        judges |= roles.is_check_script(path, surely=compared)
        tooling = not compared and bool(roles.TOOL_FOLDERS.intersection(path.split("/")[:-1]))
        if not self.first_visit(path, cwd):
            self._judges += [path] if path in self.code else []
            return True
        before = len(self._judges)
        if shell or path.endswith((".sh", ".bash")) or re.match(r"#!.*\b\w{0,2}sh\b", text):
            known = dict(self.code)
            self.shell(text, cwd, path)
            # Whatever its name, a script that runs the tests is a judge.
            met = set(self._judges[before:]) - ({"diff"} if compared else set())
            judges |= bool(met)
            if compared and not judges:
                self.code = known  # the parts of the program under repair
            if not met:
                self.tools.add("tests")
        else:
            self.tools.add("tests")
            if judges or tooling:
                self.import_folders.add(posixpath.dirname(path))
                self.mentions(text, cwd, posixpath.dirname(path))
        if judges:
            self._judges.append(path)
        if (judges or tooling) and not os.path.isabs(path):
            self.code[path] = None
        return True

    def mentions(self, text: str, cwd: str, folder: str) -> None:
        """For a file that is not shell: the tools, check scripts and expectations that it names."""
        self.is_plain = False
        if self._depth >= MAX_DEPTH:
            return
        self._depth += 1
        for word in dict.fromkeys(re.findall(r"[\w./-]+", text[:MAX_SCRIPT])):
            if word in roles.LINTERS or word in roles.TEST_RUNNERS:
                self.tools.add(_ALIASES.get(word, word))
                self.tools.update(["tests"] if word in roles.TEST_RUNNERS else [])
            for base, name in ((cwd, word.lstrip("/")), (folder, word), (folder, f"{word}.py")):
                path = posixpath.normpath(posixpath.join(base, name))
                if path in self.tree.files:
                    if roles.is_expectation(path):
                        self.expectation(path)
                    elif path.endswith(roles.CODE_SUFFIXES) and roles.is_check_script(path, True):
                        self.script(path, "", compared=False)
        self._depth -= 1

    def comparison(self, args: Sequence[str], cwd: str) -> None:
        """What fresh output is compared with is the expectation, whatever its name."""
        self._judges.append("diff")
        paths = [self.path(arg, cwd) for arg in args if arg == "-" or not arg.startswith("-")]
        kept = [path for path in paths if path in self.tree.files and path not in self._written]
        # In `echo 42 | diff - answer.txt` no program ran, so the file is what gets judged.
        literal = "tests" not in self.tools and any(a == "-" or "<(" in a for a in args)
        if len(kept) == 1 and not literal and not any(map(roles.is_expectation, paths)):
            self.expectation(kept[0])

    def expectation(self, path: str) -> None:
        if path and path not in self._written and self.first_visit("expectation", path):
            found = [path] if path in self.tree.files else self.tree.under(path)
            self.data.update({p: None for p in found if not p.endswith(roles.CODE_SUFFIXES)})

    def recipes(self, just: bool, args: Sequence[str], cwd: str) -> None:
        self.is_plain = False
        for folder in _options(args, names("-C --directory -d --working-directory"))[0]:
            cwd = self.path(folder, cwd)
        given = _options(args, names("-f --file --makefile --justfile"))[0]
        plain = _options(args, names("-C --directory -f --file --makefile --justfile"))[1]
        candidates = [self.path(n, cwd) for n in given or (_JUSTFILES if just else _MAKEFILES)]
        files = [path for path in candidates if path in self.tree.files][: None if given else 1]
        if not files:
            self.tools.add("tests")  # still to be written, or generated
            return
        if not self.first_visit(cwd, *files, *plain):
            return
        self.reserved.update(candidates[: None if just else candidates.index(files[0])])
        recipes = Recipes()
        for path in files:
            self.code[path] = None
            for name in recipes.read(self.tree.text(path), just):
                included = self.path(name, cwd)
                if name.endswith(".d") or "$" in name:  # written by the compiler, or unknown
                    continue
                found = fnmatch.filter(self.tree.files, included) if "*" in name else [included]
                self.reserved.update(found)
                files.extend(p for p in found if p in self.tree.files and p not in files)
        recipes.variables.update(arg.partition("=")[::2] for arg in plain if "=" in arg)
        for line in recipes.commands([a for a in plain if "=" not in a and not a.isdigit()]):
            self.shell(line, cwd)

    def package_manager(self, name: str, args: Sequence[str], cwd: str) -> None:
        self.tools.add("npm")
        folders, plain = _options(args, _NPM_FOLDER_OPTIONS)
        cwd = self.path(folders[0], cwd) if folders else cwd
        project = cwd
        while project.strip("/") and not self.tree.has(project, "package.json"):
            self.reserved.add(posixpath.join(project, "package.json"))
            project = posixpath.dirname(project)
        if not self.tree.has(project, "package.json"):
            self.reserved = {path for path in self.reserved if not path.endswith("package.json")}
        words = [word for word in plain if word not in ("run", "run-script")]
        if not words or words[0] in ("ci", "install", "i"):
            for hook in _INSTALL_HOOKS:
                self.guard_script(project, hook)
        elif name in ("turbo", "lerna", "nx") or any(re.match(_NPM_WORKSPACE, a) for a in args):
            self.tools.update(("workspaces", "tests"))
            for path in self.tree.files:
                if posixpath.basename(path) == "package.json" and not roles.is_unwatched(path):
                    for word in words:
                        self.package_script(posixpath.dirname(path), word)
        elif not self.package_script(project, {"t": "test"}.get(words[0], words[0])):
            self.call(args[args.index(words[0]) :], cwd)  # `yarn jest`, `bun test`
            self.tools.update(["tests"] if words[0] == "test" else [])

    def package_script(self, folder: str, glob: str) -> bool:
        path = posixpath.join(folder, "package.json")
        try:
            scripts = dict(sections.load(path, self.tree.read(path) or b"{}").get("scripts", {}))
        except (ValueError, TypeError):
            scripts = {glob: "unknown"}  # the file is broken, and may be mended
        found = [name for name in scripts if name == glob or fnmatch.fnmatchcase(name, glob)]
        for name in found:
            for hook in self.guard_script(folder, name):
                if hook in scripts and self.first_visit(path, hook):
                    self.shell(str(scripts[hook]), folder)
        return bool(found)

    def guard_script(self, folder: str, name: str) -> list[str]:
        hooks = [f"pre{name}", name, f"post{name}"]
        keys = self.scripts.setdefault(posixpath.join(folder, "package.json"), [])
        keys.extend(("scripts", hook) for hook in hooks if ("scripts", hook) not in keys)
        return hooks
