"""Runs a check so that no failure in it is lost, and reads what its exit code means.

`set -e` misses failures (`cd x && pytest`, `! grep`), and `pipefail` can turn a failure into a
pass (`! pytest | grep FAILED`). So neither is used: the check runs as plain bash would run it,
with a note after each command whose failure bash would drop. A note can only fail the check.
"""

import re
import shlex
import shutil
from collections import Counter
from itertools import pairwise

from loopctl.check.files import roles
from loopctl.check.files.walk import runs_in_container
from loopctl.process import syntax
from loopctl.process.exit_codes import (
    SEARCHES,
    STOPPERS,
    is_condition,
    is_tolerated,
    reads_exit_code,
    source_of,
)
from loopctl.process.syntax import Block, Command, Pipeline, program
from loopctl.toolchains.readers.recorders import PYTHON_VARIABLE
from loopctl.toolchains.source import replace_spans

# The check runs in a subshell and its notes signal the parent, so that `exit 0`, `exec`, a trap
# or a subshell of its own cannot drop them. A note takes $?, PIPESTATUS, the text, one rule for
# each stage and one for the whole, and $_; it hands $? and $_ on unchanged.
_PRELUDE = """\
_loopctl_note() {
  local codes="$2 $1 " rules="$4" code
  while [ -n "$rules" ]; do
    code=${codes%% *}; codes=${codes#* }
    case ${rules:0:1}$code in
      -*|?0|[pg]141|g1) ;;
      *) printf 'loopctl: exit %s fails the check: %s\\n' "$code" "$3" >&2
         _loopctl_code=${_loopctl_code:-$code}; kill -USR1 $$; break ;;
    esac
    rules=${rules:1}
  done
  return "$1"
}
_loopctl_drain() { local code=$?; cat >/dev/null; return "$code"; }
_loopctl_exit() { [ "$1" = 0 ] || exit "$1"; exit "$2"; }
_loopctl_code= _loopctl_lost=0
trap _loopctl_lost=1 USR1
"""
# On one line, so that bash's messages keep the check's own line numbers.
_WRAPPER = (
    'eval "$1"; _loopctl_check=$2; set --; '
    '( eval "$_loopctl_check"; _loopctl_exit "$?" "${_loopctl_code:-0}" ); '
    '_loopctl_exit "$?" "$_loopctl_lost"'
)
# The rules: which exit codes of a stage are no failure.
_ANY, _ONLY_ZERO, _CLOSED_PIPE, _NO_MATCH = "-", "z", "p", "g"

# Only with a value that cannot be empty: an empty entry would stand for the current folder.
_SETS_PYTHONPATH = r"""(?<!\S)PYTHONPATH=(?=["']?[\w./]|\S*(?:\}:|\w:[\w.]|PWD|pwd))"""

_MAY_NEVER_END = {"yes", "cat", "tail", "tr", "seq", "od", "base64", "journalctl", "ping", ""}


def check_argv(command: str) -> list[str]:
    """The argv that runs `command` as a check. It fails whenever `bash -c` would, and more."""
    script = syntax.parse(command)
    if not script.complete:
        return ["bash", "-e", "-c", command]
    noted = _Notes(command, script.statements).apply()
    if noted == command:
        return ["bash", "-c", command]
    return ["bash", "-c", _WRAPPER, "bash", _PRELUDE, noted]


def has_fallback(command: str) -> bool:
    """Whether the check goes on to another command when one fails, as in `a || b`."""
    return bool(_optional(syntax.parse(command).statements))


def folders_entered(command: str) -> list[str]:
    """The folders that the check names after `cd`, or after an option such as make's `-C`."""
    return [
        folder
        for call in syntax.commands(syntax.parse(command).statements)
        for word, folder in pairwise(call.words)
        if word in ("cd", "pushd", "-C", "--prefix", "--directory", "--dir", "--cwd")
    ]


def missing_program(command: str, exit_code: int, output_tail: str) -> str | None:
    """The program that a failed check needs and that is not installed, if that is the cause."""
    if exit_code == 0:
        return None
    statements = syntax.parse(command).statements
    optional = _optional(statements)
    calls = [c for c in syntax.commands(statements) if program(c) and c not in optional]
    named = {name for call in calls for name in (call.words[0], syntax.unwrap(call.words)[0])}
    delegates = any(program(call) in roles.TASK_RUNNERS | roles.SHELLS for call in calls)
    gave_up = exit_code == 127 or bool(re.search(r"(Error|exit code:?|exit) 127\b", output_tail))
    for line in reversed(output_tail.splitlines()):
        line = line.strip()[:500]
        if found := re.fullmatch(r"\S*python[\d.]*: No module named (\w+)", line):
            asked = delegates or any(found[1] in call.words for call in calls)
            if asked and found[1] in roles.PYTHON_TOOLS:
                return found[1]
        elif found := re.fullmatch(_NOT_INSTALLED, line):
            is_optional = any(found["path"] in call.words for call in optional)
            if not is_optional and (found["path"] in command or (gave_up and delegates)):
                return found["path"]
        elif found := re.fullmatch(_NOT_FOUND, line):
            speaker, name = found["speaker"] or "", found["name"]
            if name in named and (exit_code == 127 or not shutil.which(name)):
                return name
            # A misspelt command in the script under repair is for the agent to fix.
            starter = re.fullmatch(r"(\S*/)?(\w{0,2}sh|g?make(\[\d+\])?|env|timeout)", speaker)
            if gave_up and ((starter and delegates) or roles.is_check_script(speaker)):
                return name
    return None


# A program among installed dependencies. Any other path may be one that the agent is to create.
_NOT_INSTALLED = (
    r"\S+: (?:eval: )?(?:(?:line )?\d+: )?(?:exec: |failed to run command )?['‘]?"
    r"(?P<path>(?:\S*/)?(?:[\w.-]*env[\w.-]*|\.[tn]ox/[^/]+|node_modules|vendor)/\.?bin/[\w.+-]+)"
    r"['’]?: (?:.*(?:No such file or directory|not found))"
)
_NOT_FOUND = (
    r"(?:(?P<speaker>\S+): (?:eval: )?(?:(?:line )?\d+: )?(?:exec: |failed to run command )?"
    r"|error: Failed to spawn: (?=`)|Command not found: )"
    r"['‘`]?(?P<name>[\w.+-]+)['’`]?"
    r"(?(speaker): (?:(?:[Cc]ommand )?not found|No such file or directory))"
)


class _Notes:
    """Finds the places where bash would drop a failure, and writes a note at each."""

    def __init__(self, text: str, statements: Block) -> None:
        self.text = text
        self.statements = statements
        self.commands = list(syntax.commands(statements))
        self.inserts: list[tuple[int, str]] = []
        self.plain_calls: Counter[str] = Counter()
        self.kills = bool(re.search(r"\b(p?kill|killall)\b", text))
        self.awaits_all = not self.kills and any(c.words == ["wait"] for c in self.commands)

    def apply(self) -> str:
        self.block(self.statements, passes_on=True)
        calls = Counter(program(command) for command in self.commands)
        for command in reversed(self.commands):
            # A function that is also called as a condition may fail on purpose.
            name = command.words[0] if command.kind == "function" else ""
            if name and 0 < calls[name] == self.plain_calls[name]:
                self.block(command.bodies[0], passes_on=True)
        for command in self.commands:
            self.keep_recorder(command)
        for statement in self.statements:
            for pipeline in statement.pipelines:
                self.make_go_verbose(pipeline)
        return replace_spans(self.text, ((at, at, insert) for at, insert in self.inserts))

    def keep_recorder(self, command: Command) -> None:
        """`PYTHONPATH=src pytest` would drop the folder from which Python loads our recorder."""
        passed_on = command.words[1:] if command.words[:1] in (["export"], ["env"]) else []
        if any(word.startswith("PYTHONPATH=") for word in (*command.assignments, *passed_on)):
            source = self.text[command.start : command.end]
            if found := re.search(_SETS_PYTHONPATH, source):
                entry = f'"${{{PYTHON_VARIABLE}:+${PYTHON_VARIABLE}:}}"'
                self.inserts.append((command.start + found.end(), entry))

    def make_go_verbose(self, pipeline: Pipeline) -> None:
        """Where no variable of ours reaches go, only -v shows a skipped test."""
        command, *readers = pipeline.commands
        source = self.text[command.start : command.end]
        if (
            command.kind != "simple"
            or not command.words
            or re.search(r"[|`]|>(?!&)|\$\(go", source)
        ):
            return
        is_cut_off = runs_in_container(syntax.unwrap(command.words) or [""]) or re.search(
            r"\benv +(?:-i?|--ignore-environment) ", source
        )
        if is_cut_off and all(program(reader) == "tee" for reader in readers):
            for found in re.finditer(r"\bgo +test(?![\w.-]| +-C)", source):
                self.inserts.append((command.start + found.end(), " -v"))

    def block(self, block: Block, passes_on: bool, asked: bool = False) -> None:
        """`passes_on`: the last statement's exit code is judged further out."""
        # What stands between the last `rc=$?` and `exit $rc` only cleans up.
        texts = [source_of(statement, self.text) for statement in block]
        captures = [at for at, text in enumerate(texts) if "$?" in text]
        if captures and re.fullmatch(
            r'(\w+)=\$\? exit "?\$\{?\1\}?"?', f"{texts[captures[-1]]} {texts[-1]}"
        ):
            block = block[: captures[-1] + 1]
        for statement, following in zip(block, [*block[1:], None], strict=False):
            text = source_of(following, self.text) if following else ""
            if "PIPESTATUS" in text or (statement.background and not self.awaits_all):
                continue
            judged = passes_on and not following and not statement.background
            for index in range(len(statement.pipelines)):
                self.pipeline(statement.pipelines, index, judged, asked or reads_exit_code(text))

    def pipeline(self, chain: list[Pipeline], index: int, judged: bool, asked: bool) -> None:
        pipeline = chain[index]
        *feeders, last = pipeline.commands
        if is_tolerated(chain, index):
            return
        asked = asked or is_condition(chain, index)
        # Nobody means to ask whether `tee` worked: there, the question is about what feeds it.
        strict = not (asked or pipeline.negated)
        feeders_count = strict or program(last) in ("tee", "tail", "cat")
        rules = "".join(_feeder_rule(c) if feeders_count else _ANY for c in feeders) + _ANY
        caught = judged or asked or any(p.then == "||" for p in chain[index:])
        rules += _ANY if caught else self.own_rule(pipeline)
        noted = bool(rules.strip(_ANY))
        if noted:
            self.inserts.append((pipeline.start, "{ "))
        for position, command in enumerate(pipeline.commands):
            if strict:
                self.inside(command)
            elif command.kind == "group" and not pipeline.negated:
                self.block(command.bodies[0], passes_on=True, asked=True)
            if noted and feeders_count and self.cuts_short(pipeline.commands[:position], command):
                self.inserts += [(command.start, "{ "), (command.end, "; _loopctl_drain; }")]
        if noted:
            shown = shlex.quote(" ".join(self.text[pipeline.start : pipeline.end].split())[:120])
            note = f'_loopctl_note "$?" "${{PIPESTATUS[*]}}" {shown} {rules} "$_" && : "$_"'
            if not feeders:  # after a compound command, PIPESTATUS is that of a pipeline inside
                note = note.replace('"${PIPESTATUS[*]}"', "0", 1)
            self.inserts.append((pipeline.end, f"; {note}; }}"))

    def inside(self, command: Command) -> None:
        self.plain_calls[program(command)] += 1
        if command.kind != "function":
            for condition in command.conditions:
                self.block(condition, passes_on=True, asked=True)
            for body in command.bodies:
                self.block(body, passes_on=command.kind == "group")

    def own_rule(self, pipeline: Pipeline) -> str:
        last = pipeline.commands[-1]
        name = program(last)
        if pipeline.negated:
            return _ONLY_ZERO
        if last.kind not in ("simple", "group"):
            return _ANY  # its statements have notes of their own
        counts = name == "let" or (
            name == "((" and re.search(r"\+\+|--|[^=!<>]=[^=]", last.words[1])
        )
        if counts or name in STOPPERS or (name == "wait" and self.kills):
            return _ANY
        if name in ("exit", "return", "break", "continue", "read"):
            return _ANY
        if name in ("rm", "rmdir", "mkdir"):  # they fail when their work is done already
            return _ANY
        if not last.words and last.substitutions and last.substitutions[-1]:  # n=$(grep -c x f)
            inner = last.substitutions[-1][-1].pipelines[-1].commands[-1]
            return _NO_MATCH if program(inner) in SEARCHES else _ONLY_ZERO
        return _ONLY_ZERO

    def cuts_short(self, feeders: list[Command], reader: Command) -> bool:
        """Whether `reader` may close its pipe on a program whose exit code is still to come."""
        if not feeders or program(feeders[0]) in _MAY_NEVER_END or "pipefail" in self.text:
            return False
        quits = any(re.match(r"-[a-zA-Z]*[qml]|--quiet|--max-count", w) for w in reader.words)
        return program(reader) == "head" or (program(reader) in SEARCHES and quits)


def _feeder_rule(command: Command) -> str:
    if program(command) == "yes":
        return _ANY
    searches = program(command) in SEARCHES or command.words[:2] == ["git", "grep"]
    return _NO_MATCH if searches else _CLOSED_PIPE


def _optional(block: Block) -> list[Command]:
    """The commands whose failure a `||` puts up with."""
    blocks = [block, *(body for command in syntax.commands(block) for body in command.bodies)]
    chains = [statement.pipelines for inner in blocks for statement in inner]
    return [
        command
        for chain in chains
        for index, pipeline in enumerate(chain)
        if is_tolerated(chain, index)
        for command in pipeline.commands
    ]
