"""The `approve` command."""

from loopctl.cli.answering import answer_command

approve = answer_command(True, "Say yes to an approval, and go on with the run.")
