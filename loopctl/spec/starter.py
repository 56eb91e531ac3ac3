"""The spec that `loopctl new` writes, with a check that suits the project's files."""

from pathlib import Path

from loopctl import toolchains

TEMPLATE = """\
# Run it with: loopctl run {name}
goal: Make the check pass by fixing the code.

# Exit 0 means done. {why}
verify: {check}

# What is commented out below shows the defaults.
# if_passing: run           # skip: stop if it passes already; prove: want a test that failed before
# protect: auto             # changes to the tests and their settings cannot earn a pass
# max_rounds: 4
# max_consecutive_failures: 3
# budget: {{usd: 10, time: 4h}}
# deliver: branch           # pr: work in a worktree, and open a pull request once Verified
# agents:                   # with several, the first leads the others
#   - name: agent
#     backend: anthropic    # or claude, codex, gemini, opencode

# To run it unattended, add both lines, and then `loopctl schedule add {name}`.
# schedule: daily 03:00
# workspace: worktree       # so that it never works in files that you are editing
"""
# Fails as unrunnable before any agent is paid, so that a spec nobody edited cannot verify.
PLACEHOLDER = "replace-this-with-your-check"


def starter(name: str, directory: Path) -> tuple[str, str | None]:
    """A commented spec, and the check that it suggests."""
    check, file = suggest(directory) or (None, None)
    why = f"Suggested by {file}." if check else "No test runner was found here: name yours."
    return TEMPLATE.format(name=name, why=why, check=check or PLACEHOLDER), check


def suggest(directory: Path) -> tuple[str, str] | None:
    """A command that runs the project's tests, and the file that points to it."""
    suggestions = (tool.suggest(directory) for tool in toolchains.known() if tool.suggest)
    return next(filter(None, suggestions), None)
