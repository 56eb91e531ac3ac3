"""Plain lines for a terminal or a pipe. All text passes through `say`, so it stays text."""

import os
import re
import shutil
import sys
import textwrap
from collections.abc import Iterable, Mapping, Sequence
from itertools import groupby
from pathlib import Path

import typer

from loopctl import events as e
from loopctl.engine.state import State
from loopctl.engine.step_state import Step
from loopctl.process.secrets import mask, masked_line
from loopctl.run.summaries import evidence
from loopctl.spec.inputs import as_texts, fill
from loopctl.store import Summary
from loopctl.text import money, one_line, summarize_names, with_reason
from loopctl.views import board, documents, metric_plot, story, transcript, words
from loopctl.views.diff_lines import KINDS, with_kinds

LABEL_WIDTH = 11
MAX_STEPS = 200  # in `show`, past which finished ones are left out
_DIFF_COLOURS = {"added": "passed", "removed": "failed", "hunk": "running"}  # as for these statuses


def say(
    text: str = "", status: str | None = None, *, bold: bool = False, err: bool = False
) -> None:
    """Print text, in the colour of a status."""
    text = words.for_display(text)
    # A CI runner would take a line that starts with ::, or holds ##[, for a command.
    text = re.sub(r"(?m)^([^\S\n]*):(?=:)", r"\1: ", text).replace("##[", "## [")
    try:
        typer.secho(text, fg=words.COLOURS.get(status or ""), bold=bold or None, err=err)
    except OSError:  # nobody reads any more, which must change neither the run nor its exit code
        os.dup2(os.open(os.devnull, os.O_WRONLY), 2 if err else 1)


def can_ask() -> bool:
    return sys.stdin.isatty() and sys.stdout.isatty()


def ask(prompt: str) -> str | None:
    """A line that the user types. None after Ctrl-C or Ctrl-D."""
    try:
        return input(prompt).strip()
    except (EOFError, KeyboardInterrupt):
        return None


def say_lines(coloured: Iterable[tuple[str, str | None]]) -> None:
    """Print many lines, each in the colour of a status. One `say` for each would be slow."""
    has_colour = sys.stdout.isatty()
    for status, stretch in groupby(coloured, lambda pair: pair[1] if has_colour else None):
        say("\n".join(line for line, _ in stretch), status)


def labelled(label: str, text: str, status: str | None = None, width: int = LABEL_WIDTH) -> None:
    say(with_label(label, text, width), status)


def with_label(label: str, text: str, width: int = LABEL_WIDTH) -> str:
    """Text beside a label, wrapped under itself on a terminal."""
    lines = text.split("\n")
    if sys.stdout.isatty():
        room = max(shutil.get_terminal_size().columns - width, 20)
        lines = [
            part
            for line in words.for_display(text).split("\n")  # a wrapped secret could not be found
            for part in textwrap.wrap(line, room, break_on_hyphens=False) or [""]
        ]
    return f"{label:<{width - 1}} " + ("\n" + " " * width).join(lines)


def table(
    header: Sequence[str], rows: Sequence[Sequence[str]], statuses: Sequence[str] = ()
) -> None:
    """Columns. On a terminal, the last is cut to fit."""
    cells = [[one_line(cell, 1000) for cell in row] for row in (header, *rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    room = shutil.get_terminal_size().columns if sys.stdout.isatty() else sys.maxsize
    do_others_fit = sum(widths[:-1]) + 2 * len(widths) <= room
    for index, row in enumerate(cells):
        line = "  ".join(map(str.ljust, row, widths)).rstrip()
        if len(line) > room and do_others_fit:
            line = line[: room - 1] + "…"
        say(line, statuses[index - 1] if index and statuses else None, bold=not index)


def file(path: Path) -> None:
    """A log of any size, a piece at a time."""
    with path.open(errors="replace") as log:
        while piece := log.read(1 << 16) + log.readline(1 << 16):
            say(piece.removesuffix("\n"))


def patch(text: str) -> None:
    lines = text.removesuffix("\n").split("\n") if text else []  # a form feed ends no line here
    say_lines((line, _DIFF_COLOURS.get(KINDS.get(line[:1], ""))) for line in lines)


def card(sections: Mapping[str, Sequence[str]]) -> None:
    for heading, lines in sections.items():
        labelled(heading, "\n".join(lines), "failed" if heading == "Problem" else None)


def runs(rows: Sequence[Summary]) -> None:
    table(
        ["RUN", "STARTED", "ROUNDS", "COST", "LOOP", "STATUS"],
        [
            [
                row.id,
                words.moment(row.created)[5:],
                str(row.rounds),
                money(row.usd),
                row.loop,
                with_reason(row.status, row.reason),
            ]
            for row in rows
        ],
        [row.status for row in rows],
    )


def baseline(state: State) -> None:
    if found := state.baseline:
        labelled("Baseline", words.outcome(state, found))


def ended_round(state: State, ended: e.Round) -> None:
    labelled(*story.round_heading(state, ended.round))
    for note in ended.notes:
        labelled("", note, "waiting")


def rounds(state: State, is_followed: bool = False) -> None:
    """`is_followed` leaves what is under way to a live view."""
    is_live = is_followed and state.status == "running"
    _heading(state)
    baseline(state)
    for row in board.rows(state):
        labelled(*story.task_line(row))
    for ended in state.rounds:
        ended_round(state, ended)
    if state.round > len(state.rounds) and not is_live:
        labelled(*story.round_heading(state, state.round))
    if not is_live:
        _under_way(state)
    _notes(state)


def whole_story(state: State) -> None:
    """Like `rounds`, with the goal, what was said, and why the check still fails."""
    _heading(state)
    if goal := fill(state.definition.spec["goal"], as_texts(state.created.inputs)):
        labelled("Goal", masked_line(goal, 600))
    for line in story.lines(state):
        labelled(*line)
    _under_way(state)
    _notes(state)
    if state.status != "verified" and (failure := story.last_failure(state)):
        say("Last check\n" + textwrap.indent(failure, "  "))  # not wrapped: a runner laid it out


def _heading(state: State) -> None:
    say(f"{state.definition.name}, version {state.version}, in {state.directory}", bold=True)


def _under_way(state: State) -> None:
    if state.status == "running" and (doing := words.activities(state)):
        labelled("Now", "\n".join(doing))


def _notes(state: State) -> None:
    for notice in state.notices:
        labelled("Note", notice.text, "waiting")
    for sent in state.notified:
        if sent.error:
            labelled("Note", f"The notification ({sent.outcome}) failed: {sent.error}", "waiting")


def one_round(state: State, number: int, folder: str) -> None:
    if ended := story.ended_round(state, number):
        ended_round(state, ended)
        labelled("Changed", summarize_names(ended.changed, 50) or "nothing")
        if ended.restored:
            labelled("Restored", summarize_names(ended.restored, 50))
            labelled("Set aside", f"{folder}/set-aside/round-{number}")
    usage = state.usage_by_agent()
    for step in state.listed_steps():
        if step.round == number and step.kind == "agent":
            labelled("Agent", f"{step.label}: {words.spend(usage.get(step.key, e.Usage()))}")
            labelled("", one_line(transcript.outcome(step), 600) or "(no reply)")
        elif step.round == number and step.kind == "check" and (text := transcript.outcome(step)):
            say("Check\n" + textwrap.indent(text, "  "))  # not wrapped: a runner laid it out
    labelled("More", f"{words.program()} logs {state.run} --round {number}")


def steps(state: State) -> None:
    listed = state.listed_steps()
    shown = words.steps_that_fit(listed, MAX_STEPS)
    statuses = [documents.step_status(state, step) for step in shown]
    rows = [
        [
            step.key,
            status,
            str(step.attempts),
            words.duration(step.seconds) if step.ended else "",
            step.error or step.label,
        ]
        for step, status in zip(shown, statuses, strict=True)
    ]
    if rows:
        table(
            ["STEP", "STATUS", "TRIES", "TIME", ""],
            rows,
            [s if s != "done" else "" for s in statuses],
        )
    if len(shown) < len(listed):
        say(f"{len(listed) - len(shown):,} more steps are listed by --json.")


def answers(state: State) -> None:
    for answer in state.answers:
        why = f": {answer.why}" if answer.why else ""
        when = words.moment(answer.at)
        labelled(words.answer_verb(state, answer), f"{answer.key} by {answer.by}, {when}{why}")


def approval(state: State, step: Step) -> None:
    assert step.card
    asks = "asks a question" if step.card.is_question else "asks for approval"
    say(f"\n{state.definition.name} {asks}: {state.run} {step.key}", bold=True)
    plan = with_kinds(mask(step.card.plan).strip("\n"))
    say_lines((line and f"  {line}", _DIFF_COLOURS.get(kind)) for kind, line in plan)
    if step.card.files:
        labelled("Files", ", ".join(step.card.files))
    labelled("Expires", words.moment(step.deadline or 0))


def result(state: State) -> None:
    if not (text := words.result_text(state)):
        return
    say("\nResult", bold=True)
    if isinstance(state.result, str) and sys.stdout.isatty():
        from rich.console import Console
        from rich.markdown import Markdown

        Console().print(Markdown(words.for_display(text), hyperlinks=False))
    else:
        say(text.rstrip())


def verdict(state: State) -> None:
    if plot := metric_plot.plot(state):
        say("\n" + "\n".join(plot))
    say()
    say(words.headline(state), state.status, bold=True)
    if explanation := words.explanation(state):
        say(explanation)
    if caveat := words.resume_caveat(state):
        say(caveat)
    for label, text in evidence.in_words(state).items():
        labelled(label, text)
    if state.branch:
        say(f"The result is on the branch {state.branch}.")
    if state.pull_request:
        say(f"Pull request: {state.pull_request}")
    say(words.totals(state))
    next_steps(state)


def next_steps(state: State) -> None:
    """Commands are never wrapped, so that they can be pasted."""
    labels = iter(["Next:", "Also:"])
    for command in words.next_commands(state):
        say(f"{next(labels, ''):<6}{command}")
