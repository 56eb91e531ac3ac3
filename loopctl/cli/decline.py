"""The `decline` command."""

from loopctl.cli.answering import answer_command

decline = answer_command(False, "Say no to an approval or skip a blocked task, and go on.")
