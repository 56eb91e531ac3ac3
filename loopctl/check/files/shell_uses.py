"""What shell text does with one of the project's files: judge it, or rely on it."""

import fnmatch
import posixpath
import re
from collections.abc import Iterator, Sequence

from loopctl.check.files import judges, roles
from loopctl.check.files.tree import OriginalTree
from loopctl.check.files.uses import STRONGEST_FIRST, Use, is_a_program, use_in_script
from loopctl.process import syntax

_INLINE = {("python", "-c"): ".py", ("node", "-e"): ".js", ("ruby", "-e"): ".rb"}


def use_in_shell(blocks: Sequence[syntax.Block], path: str, tree: OriginalTree) -> Use | None:
    block = [statement for each in blocks for statement in each]
    commands = list(syntax.commands(block))
    uses = [use_in_script(name, text, path, tree, False) for name, text in _inline_code(commands)]
    if judges.is_data(path, tree.text(path)):
        uses.append(_use_of_data(commands, path, tree))
    else:
        uses.append(_use_of_program(block, path, tree))
    return min(filter(None, uses), key=STRONGEST_FIRST.index, default=None)


def _inline_code(commands: list[syntax.Command]) -> Iterator[tuple[str, str]]:
    """What `python -c` and its like are given, with a name that tells the language."""
    for command in commands:
        name = syntax.program(command).rstrip("0123456789.")
        for option, code in zip(command.words, command.words[1:], strict=False):
            if suffix := _INLINE.get((name, option)):
                yield f"command{suffix}", re.sub(r"; *", "\n", code)


def _use_of_data(commands: list[syntax.Command], path: str, tree: OriginalTree) -> Use | None:
    naming = [command for command in commands if _names(command, path)]
    tests = [c for c in commands if c.words[:1] in (["["], ["[["], ["test"])]
    # In `[ "$(cat out)" = 5 ]` the file is what gets judged.
    open_tests = (test for test in tests if sum("$" in word for word in test.words) > 1)
    read = [
        c for test in open_tests for inner in test.substitutions for c in syntax.commands(inner)
    ]
    for command in naming:
        name, options = syntax.program(command), " ".join(command.words[1:])
        lists_answers = (name == "grep" and re.search(r"-\w*f\b", options)) or (
            name.endswith("sum") and re.search(r"-c\b|--check", options)
        )
        is_answer = lists_answers or (name == "cat" and command in read)
        if is_answer and _runs_others(commands, naming, tree):
            return "compared"
    return "trusted" if naming else None


def _use_of_program(block: syntax.Block, path: str, tree: OriginalTree) -> Use | None:
    """For text that starts the file, or loads it and calls its functions."""
    commands = list(syntax.commands(block))
    naming = [command for command in commands if _names(command, path)]
    if not naming:
        return "trusted" if _is_run_with_its_like(block, path) else None
    calls = [c for c in naming if syntax.program(c) not in (".", "source")]
    if is_loaded := len(calls) < len(naming):
        defined = syntax.commands(syntax.parse(tree.text(path)).statements)
        functions = {command.words[0] for command in defined if command.kind == "function"}
        calls += [command for command in commands if syntax.program(command) in functions]
    if any(command in calls for command in _examined(block)):
        return "examined"
    is_given_results = not is_loaded or any("$" in "".join(call.words) for call in calls)
    is_fed = is_given_results and _runs_others(commands, [*naming, *calls], tree)
    return "fed" if is_fed else "trusted"


def _names(command: syntax.Command, path: str) -> bool:
    inputs = [target for operator, target in command.redirects if operator == "<"]
    modules = (name.replace(".", "/") for name in syntax.option_values(command.words, ["-m"]))
    return posixpath.basename(path) in map(posixpath.basename, [*command.words, *inputs]) or any(
        f"/{path}".endswith((f"/{module}.py", f"/{module}/__main__.py")) for module in modules
    )


def _is_run_with_its_like(block: syntax.Block, path: str) -> bool:
    """As by `ls steps/*.py | xargs -n1 python`, or `find steps -exec`."""
    for pipeline in syntax.pipelines(block):
        words = [word for command in pipeline.commands for word in command.words]
        places = (posixpath.normpath(word) for word in words if word not in (".", "*"))
        if ("xargs" in words or "-exec" in words) and any(
            fnmatch.fnmatchcase(path, place) or path.startswith(f"{place}/") for place in places
        ):
            return True
    return False


def _runs_others(
    commands: list[syntax.Command], own: list[syntax.Command], tree: OriginalTree
) -> bool:
    words = {word for command in commands if command not in own for word in command.words}
    return any(
        (word.startswith("./") or is_a_program(word, tree))
        and not roles.is_check_script(word, surely=True)
        for word in words
    )


def _examined(block: syntax.Block) -> Iterator[syntax.Command]:
    """The commands whose output is kept or read, or that are expected to fail."""
    blocks = [block, *(body for command in syntax.commands(block) for body in command.bodies)]
    for inner in blocks:
        for statement, following in zip(inner, [*inner[1:], None], strict=False):
            first = statement.pipelines[0]
            asked = " ".join(following.pipelines[0].commands[0].words) if following else ""
            on_success = [syntax.Statement(statement.pipelines[1:2], False)]
            must_fail = first.negated or (first.then == "&&" and _gives_up(on_success))
            if must_fail or re.search(r"\$\? (?:-eq|==?) [1-9]", asked):
                yield from first.commands
    for pipeline in syntax.pipelines(block):
        if syntax.program(pipeline.commands[-1]) not in ("tee", "tail"):
            yield from pipeline.commands[:-1]
        for command in pipeline.commands:
            is_kept = any(op == ">" and to != "/dev/null" for op, to in command.redirects)
            if is_kept or command.words[:1] == ["run"]:  # bats keeps the output and the exit code
                yield command
            for captured in command.substitutions:
                yield from syntax.commands(captured)
            if command.kind == "if" and _gives_up(command.bodies[0]):
                asking = (p for p in syntax.pipelines(command.conditions[0]) if not p.negated)
                yield from (each.commands[-1] for each in asking)


def _gives_up(block: syntax.Block) -> bool:
    return any(
        call.words[:1] in (["fail"], ["false"], ["die"]) or call.words[:2] == ["exit", "1"]
        for call in syntax.commands(block)
    )
