"""Follows a command through the wrappers, scripts, Makefiles and packages that it goes through."""

import os
import posixpath
import re
from collections.abc import Callable, Collection, Sequence
from pathlib import Path

from loopctl import toolchains
from loopctl.check.files import judges, makefiles, packages, roles, settings
from loopctl.check.files.findings import CommandTrace, JudgingCall
from loopctl.check.files.paths import MAX_SCRIPT_CHARACTERS, CommandPaths
from loopctl.check.files.tree import OriginalTree
from loopctl.check.files.walk import MAX_DEPTH, CommandPlace, ShellWalk, runs_in_container
from loopctl.process import syntax
from loopctl.toolchains import Toolchain
from loopctl.toolchains.record import words

_SET_UP_OPTIONS = words("-r --require --import --file --setupFiles --test-reporter --bootstrap")
_COMPILERS = words("cc c++ gcc g++ clang clang++ javac rustc")
_COVERAGE_REPORTS = words("report html xml json lcov combine erase check-coverage")
_NO_TESTS_RUN = r"(?:^| )--(?:version|help)\b"


def follow(
    commands: Sequence[str], root: Path, tree: OriginalTree, loop_dir: Path | None
) -> CommandTrace:
    tracer = _Tracer(CommandPaths(root, loop_dir), tree)
    for command in commands:
        tracer.shell(command, CommandPlace())
    return tracer.found


def scripts_named(
    command: str,
    root: Path,
    files: Collection[str],
    read: Callable[[str], bytes | None],
    loop_dir: Path | None = None,
    links: Collection[str] = (),
) -> list[str]:
    """The project's files that decide what a command runs: scripts, Makefiles and package.json.

    Paths that do not exist are listed too, if the command would run a file that appeared there.
    """
    tree = OriginalTree(root, files, read, links)
    found = follow([command], root.absolute(), tree, loop_dir)
    paths = {*found.scripts, *found.check_scripts, *found.reserved, *found.package_scripts}
    paths.update(
        name for tool in found.started() for name in tool.task_files if name in tool.settings
    )
    # A script with a folder of its own keeps its helpers there. Those at the top are the product.
    pending = [path for path in found.scripts if posixpath.dirname(path)]
    for path in pending:
        imported = judges.imports(path, tree.text(path), tree)
        helpers = [p for p in imported if p.startswith(f"{posixpath.dirname(path)}/")]
        pending += [helper for helper in helpers if helper not in paths]
        paths.update(helpers)
    return sorted(path for path in paths if path and not path.startswith("/"))


class _Tracer(ShellWalk):
    def __init__(self, paths: CommandPaths, tree: OriginalTree) -> None:
        super().__init__(paths, tree)
        self.packages = packages.PackageScripts(tree)
        self.found.package_scripts = self.packages.in_use
        self._judges: list[str] = []  # each runner, linter, comparison and check script met

    def simple(self, command: syntax.Command, scope: CommandPlace) -> str:
        """A file that only says which judge to run, by setting a variable, is the check's too."""
        judges_before, cwd = len(self._judges), super().simple(command, scope)
        variable = re.fullmatch(r"\$\{?(\w+)\}?", "".join(command.words[:1]))
        script = self.assigned_in.get(variable[1], "") if variable else ""
        if script in self.tree.files and len(self._judges) > judges_before:
            self.found.check_scripts[script] = None
        return cwd

    def call(self, command: Sequence[str], scope: CommandPlace) -> None:
        if not (command := syntax.unwrap(command)) or scope.depth >= MAX_DEPTH:
            return
        scope = scope._replace(depth=scope.depth + 1)
        name, args = posixpath.basename(command[0]), command[1:]
        tool = toolchains.started_by(name, args)
        is_a_path = "/" in command[0] or (name.endswith(roles.CODE_SUFFIXES) and not tool)  # uv run
        self.found.import_folders.add(scope.cwd)
        for path in (self.paths.path(arg, scope.cwd) for arg in args):
            if roles.is_expectation(path) and not (tool and tool.kind == "linter"):
                self.expectation(path)
        if tool and name in tool.project_wrappers:
            self.found.check_scripts[self.paths.path(command[0], scope.cwd)] = None
        elif is_a_path and self.script(command[0], args, scope):
            return
        if name in _COMPILERS and scope.silenced:  # a probe, or a test of what must not compile
            scope = scope._replace(fate="handled")
        if name in _COMPILERS or judges.only_answers(name, args):
            self.judging_call(scope)
        if tool:
            self.tool(tool, name, args, scope)
        elif name.startswith("$"):
            self.interpreter(name, args, scope)
        elif name in ("diff", "cmp"):
            self._judges.append("diff")
            self.comparison(args, scope.cwd)
        elif name == "find" and "-exec" in args:
            self.call(args[args.index("-exec") + 1 :], scope._replace(optional=True))
        elif name not in roles.UTILITIES and not self.wrapped(command, scope):
            self.unknown_program()
            sources = (arg for arg in args if arg.endswith(roles.CODE_SUFFIXES))
            self.found.scripts.update(dict.fromkeys(self.paths.path(s, scope.cwd) for s in sources))

    def unknown_program(self) -> None:
        self.found.runs_code = self.found.runs_unknown = True
        self.found.unknown_starts += 1

    def wrapped(self, command: Sequence[str], scope: CommandPlace) -> bool:
        """Follow the command that an unknown program is given to run, if it is given one."""
        is_certain = runs_in_container(command)
        scope = scope._replace(optional=scope.optional or not is_certain, words=())
        for at, word in enumerate(command[1:], 1):
            text = re.sub(r"^--[\w-]+=", "", word)
            if " " in text.strip():
                judges_before = len(self._judges)
                self.shell(text, scope)
                if len(self._judges) > judges_before:
                    return True
                continue
            # What becomes of the exit code is up to the unknown program.
            inner = scope._replace(words=tuple(command[at:]), fate="handled")
            if word in _COMPILERS or judges.only_answers(word, command[at + 1 :]):
                self.judging_call(inner)
            tool = toolchains.started_by(posixpath.basename(word), command[at + 1 :])
            path = self.paths.path(word, scope.cwd)
            is_script = "/" in word and self.tree.text(path).startswith("#!")
            if (tool and word != ".") or is_script or syntax.unwrap(command[at:]) != command[at:]:
                self.call(command[at:], inner)
                if not re.match(r"-.*\w", command[at - 1]):  # else it may be an option's value
                    return True
        return False

    def tool(self, tool: Toolchain, name: str, args: Sequence[str], scope: CommandPlace) -> None:
        self.note(tool)
        if tool.kind in ("runner", "linter", "compiler", "coverage") and tool.name != "rg":
            self.judging_call(scope, tool)
        if tool.name in ("make", "just"):
            self.makefile(tool.name == "just", args, scope)
        elif tool.name == "run-all":
            for arg in args:
                self.package_script(scope.cwd, arg.removeprefix("npm:"), scope)
            self.wrapped([name, *args], scope)
        elif "npm" in (tool.name, *tool.uses):
            self.package_manager(tool, args, scope)
        elif tool.kind == "interpreter":
            self.interpreter(name, args, scope)
        elif tool.kind == "other":
            self.unknown_program()
            for arg in args[:2]:  # go run check.go, java Check.java
                if arg.endswith(roles.CODE_SUFFIXES):
                    self.script(arg, [], scope)
        elif tool.kind != "compiler":
            self.judging_tool(tool, args, scope)

    def note(self, tool: Toolchain) -> None:
        self.found.tools.update((tool.name, *tool.uses))
        self.found.lints_after_tests |= tool.kind == "linter" and self.found.runs_code
        self.found.runs_code |= tool.kind == "runner"

    def judging_tool(self, tool: Toolchain, args: Sequence[str], scope: CommandPlace) -> None:
        self._judges += [] if tool.name in roles.UTILITIES else [tool.name]
        paths = (self.paths.path(name, scope.cwd) for name in settings.named_by_options(tool, args))
        named = [path for path in paths if path in self.tree.files]
        extended = settings.extended_files(tool, scope.cwd, named, self.tree)
        self.found.check_scripts.update(dict.fromkeys([*named, *extended]))
        if tool.kind == "runner":
            self.runner(tool, args, scope)
        elif tool.kind == "coverage" and args[:1] == ["run"]:
            self.call(["python", *args[1:]], scope)
        elif tool.kind == "coverage":
            self.found.runs_code |= not (args and args[0] in _COVERAGE_REPORTS)
            self.wrapped([tool.name, *args], scope)
        elif tool.kind == "tasks":
            self.unknown_program()
            self.wrapped([tool.name, *args], scope)
        texts = [self.tree.text(posixpath.join(scope.cwd, file)) for file in tool.task_files]
        is_read = tool.read_tasks and not re.search(tool.quiet_when, " ".join(args))
        for line in tool.read_tasks(texts[0]) if tool.read_tasks and is_read else []:
            self.shell(line, scope)
        hid_report = self.found.hides_report
        for text in texts:
            self.mentions(text, scope, scope.cwd)
        if is_read:  # the runners that its files name have been followed
            self.found.hides_report = hid_report
            self.found.unknown_starts -= 1
        elif texts and args == ["test"]:
            self.loads_runner(texts[0], scope, hid_report)

    def loads_runner(self, text: str, scope: CommandPlace, hid_report: bool) -> None:
        """A file that runs its own tests reports on them as their runner would."""
        patterns = [tool.loaded_by for tool in toolchains.known() if tool.loaded_by]
        if scope.shows_end and any(re.search(pattern, text) for pattern in patterns):
            self.found.hides_report = hid_report
            self.found.shows_report |= not scope.optional

    def runner(self, tool: Toolchain, args: Sequence[str], scope: CommandPlace) -> None:
        line = " ".join(args)
        if not re.search(_NO_TESTS_RUN, line):
            self.found.runner_starts.append(tool.name)
            self.found.may_repeat |= scope.optional
            is_quiet = not scope.shows_end or bool(re.search(tool.quiet_when, line))
            self.found.hides_report |= is_quiet
            self.found.shows_report |= not is_quiet and not scope.optional
        self.found.check_scripts.update(
            dict.fromkeys(settings.set_up_files(tool, scope.cwd, self.tree))
        )
        set_up = syntax.option_values(args, _SET_UP_OPTIONS)
        for word in (*set_up, *syntax.operands(args, _SET_UP_OPTIONS)):
            path = self.paths.path(word.partition("::")[0], scope.cwd)
            is_judge = word in set_up or roles.is_check_script(path, surely=True)
            if is_judge and path in self.tree.files:
                self.found.check_scripts[path] = None
            elif is_judge and tool.runs_whole_folders:
                self.found.check_scripts.update(dict.fromkeys(self.tree.under(path)))
            elif named := [p for p in (path, f"{path}.py") if p in self.tree.files]:
                self.found.scripts[named[0]] = None

    def interpreter(self, name: str, args: Sequence[str], scope: CommandPlace) -> None:
        is_shell = name in roles.SHELLS
        remaining = iter(enumerate(args))
        for at, arg in remaining:
            following = args[at + 1 :]
            if is_shell and re.fullmatch(r"-\w*c", arg) and following:
                return self.shell(following[0], scope)
            if arg == "-m" and following:
                if not self.script(f"{following[0].replace('.', '/')}.py", following[1:], scope):
                    self.call(following, scope)
                return None
            if (is_shell and re.fullmatch(r"-\w*o", arg)) or (name, arg) == ("ruby", "-I"):
                next(remaining, None)
            elif arg in ("-W", "-X", "-r", "--require", "--import", "--loader"):
                self.script(next(remaining, (0, ""))[1], [], scope)
            elif not arg.startswith("-") and arg != "run":
                if self.script(arg, following, scope, is_shell):
                    return None
                if re.search("node_modules/|vendor/", arg):
                    return self.call([re.sub(r"\.[cm]?js$", "", arg), *following], scope)
                if name.startswith("$") and self.wrapped([name, *args], scope):
                    return None
                break
        return None if name in ("source", ".") else self.unknown_program()

    def script(
        self, word: str, args: Sequence[str], scope: CommandPlace, is_shell: bool = False
    ) -> bool:
        """Follow a file that the check runs. False if it is no script of the user's."""
        named = self.paths.path(word, scope.cwd)
        # node and `require` leave the suffix out.
        candidates = map(self.tree.resolve, (named, f"{named}.js", f"{named}/index.js"))
        path = next((path for path in candidates if path in self.tree.files), named)
        if roles.is_installed(path):
            return False
        self.found.scripts.update(dict.fromkeys((named, path)))
        text = self.paths.outside_script(path) if os.path.isabs(path) else self.tree.text(path)
        if "\0" in text:
            self.found.built.add(path)
        if not text or "\0" in text:
            return False
        if self.first_visit(path, scope.cwd):
            is_shell |= judges.is_shell_script(path, text)
            is_judge = os.path.isabs(path) or self.tree.is_test(path)
            read = self.shell_script if is_shell else self.other_script
            if read(path, text, scope, is_judge) and not os.path.isabs(path):
                self.found.check_scripts[path] = None
        tool = toolchains.started_by(posixpath.basename(path), args)
        if tool and tool.kind == "runner":  # manage.py test, bin/rspec
            self.tool(tool, path, args, scope)
        judges_before = len(self._judges)
        if self.wrapped([word, *args], scope) and len(self._judges) > judges_before:
            self.found.check_scripts[path] = None  # it decides whether the judge runs at all
        if path in self.found.check_scripts and named in self.tree.files:
            self.found.check_scripts[named] = None
        if os.path.isabs(path) or path in self.found.check_scripts:
            self._judges += [path] if self.is_judging(path, scope) else []
        return True

    def is_judging(self, path: str, scope: CommandPlace) -> bool:
        """A helper in scripts/ belongs to the check, but does not make its caller a judge."""
        is_a_helper = roles.TOOL_FOLDERS.intersection(path.split("/")[:-1])
        return not is_a_helper or roles.is_check_script(path, surely=scope.compared)

    def shell_script(self, path: str, text: str, scope: CommandPlace, is_judge: bool) -> bool:
        known, judges_before = dict(self.found.check_scripts), len(self._judges)
        dropped_before = list(self.found.dropped)
        self.shell(text, scope._replace(script=path))
        # Whatever its name, a script that runs the tests is a judge.
        met = set(self._judges[judges_before:]) - ({"diff"} if scope.compared else set())
        is_judge |= bool(met) or roles.is_check_script(path, surely=scope.compared)
        if not met:
            self.unknown_program()
        if scope.compared and not is_judge:
            self.found.check_scripts = known  # the parts of the program under repair
        if not (is_judge or scope.compared):
            is_a_helper = bool(roles.TOOL_FOLDERS.intersection(path.split("/")[:-1]))
            is_judge = is_a_helper or judges.tests_other_scripts(path, text, self.tree)
        if not is_judge:  # what the program under repair makes of a failure is its own affair
            self.found.dropped = dropped_before
        return is_judge

    def other_script(self, path: str, text: str, scope: CommandPlace, is_judge: bool) -> bool:
        self.unknown_program()
        if scope.compared:
            is_judge |= roles.is_check_script(path, surely=True)
        else:
            is_judge = is_judge or judges.is_judge(path, text, self.tree)
        if is_judge:
            self.judging_call(scope)
            self.found.import_folders.add(posixpath.dirname(path))
            hid_report, unknown_starts = self.found.hides_report, self.found.unknown_starts
            self.mentions(text, scope, posixpath.dirname(path))
            self.loads_runner(text, scope, hid_report)
            inner = CommandPlace(hidden=True, optional=True, depth=scope.depth + 1)
            for other in judges.started_by_pattern(path, text, self.tree):
                self.script(other, [], inner)
            self.found.unknown_starts = unknown_starts  # the files that it names run inside it
        return is_judge

    def mentions(self, text: str, scope: CommandPlace, folder: str) -> None:
        """For a file that is not shell: the tools, check scripts and expectations that it names."""
        if scope.depth >= MAX_DEPTH:
            return
        self.found.texts.append(text)
        inner = CommandPlace(hidden=True, optional=True, depth=scope.depth + 1)
        found = re.findall(r"[\w./-]+", text[:MAX_SCRIPT_CHARACTERS])
        for word, following in dict.fromkeys(zip(found, [*found[1:], ""], strict=False)):
            tool = toolchains.started_by(word, [following])
            if tool and tool.kind in ("runner", "linter"):
                self.note(tool)
                self.judging_call(inner, tool)
                if tool.kind == "linter":  # with any arguments
                    named = (word, following) if f"{word} {following}" in tool.commands else (word,)
                    self.found.linter_calls.append(JudgingCall((*named, "*"), tool, ()))
                self.found.hides_report |= tool.kind == "runner"
            elif tool and following in ("test", "check"):
                self.call([word, following], inner._replace(cwd=scope.cwd))
            for base, name in (scope.cwd, word.lstrip("/")), (folder, word), (folder, f"{word}.py"):
                path = posixpath.normpath(posixpath.join(base, name))
                if path in self.tree.files:
                    if re.fullmatch(r"(?:cases|expected|golden)\.\w+", posixpath.basename(path)):
                        self.found.expectations[path] = None  # even if it is written as code
                    elif roles.is_expectation(path):
                        self.expectation(path)
                    elif path.endswith(roles.CODE_SUFFIXES) and roles.is_check_script(path, True):
                        self.script(path, [], inner)

    def makefile(self, is_just: bool, args: Sequence[str], scope: CommandPlace) -> None:
        for folder in syntax.option_values(args, makefiles.FOLDER_OPTIONS):
            scope = scope._replace(cwd=self.paths.path(folder, scope.cwd))
        if not self.first_visit("make", scope.cwd, *args):
            return None
        rules = makefiles.MakeRules(
            self.tree, lambda name: self.paths.path(name, scope.cwd), is_just
        )
        lines = rules.commands_for(args)
        if not rules.files:
            return self.unknown_program()  # still to be written, or generated
        self.found.check_scripts.update(dict.fromkeys(rules.files))
        self.found.makefiles.update([] if is_just else rules.files)
        self.found.reserved.update(rules.reserved)
        if rules.ignores_errors or {"-i", "--ignore-errors"}.intersection(args):
            scope = scope._replace(fate="handled")
        for line, is_certain in lines:
            self.shell(line, scope._replace(optional=scope.optional or not is_certain))
        return None

    def package_manager(self, tool: Toolchain, args: Sequence[str], scope: CommandPlace) -> None:
        for folder in syntax.option_values(args, packages.FOLDER_OPTIONS)[:1]:
            scope = scope._replace(cwd=self.paths.path(folder, scope.cwd))
        package, nearer = self.packages.nearest(scope.cwd)
        self.found.reserved.update(nearer)
        operands = syntax.operands(args, packages.FOLDER_OPTIONS)
        names = [name for name in operands if name not in ("run", "run-script")]
        if not names or packages.is_install(tool.name, operands[0]):
            for hook in packages.INSTALL_HOOKS:
                self.packages.use(package, hook)
        elif tool.name == "workspaces" or packages.is_for_workspaces(args):
            self.found.tools.add("workspaces")
            self.unknown_program()
            for folder in self.packages.folders():
                for name in names:
                    self.package_script(folder, name, scope._replace(optional=True))
        elif not self.package_script(package, "test" if names[0] == "t" else names[0], scope):
            rest = args[args.index(names[0]) :]  # `yarn jest`, `bun check.ts`
            if not (tool.name == "bun" and self.script(rest[0], rest[1:], scope)):
                self.call(rest, scope)
            if names[0] == "test":
                self.unknown_program()
        elif "--" in args or names[1:]:  # the runner gets options that were not read
            self.found.hides_report |= bool(re.search("report|json|list", " ".join(args)))

    def package_script(self, folder: str, glob: str, scope: CommandPlace) -> bool:
        commands = self.packages.commands(folder, glob)
        for command in commands:
            if self.first_visit("package", folder, command):
                self.shell(command, scope._replace(cwd=folder, script=""))
        return bool(commands)
