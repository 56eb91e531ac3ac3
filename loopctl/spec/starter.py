"""The spec that `loopctl new` writes, with a check that suits the project's files."""

import json
import re
from contextlib import suppress
from pathlib import Path

TEMPLATE = """\
# Run it with: loopctl run {name}
goal: Make the check pass by fixing the code.

# Exit 0 means done. {why}
verify: {check}

# What is commented out below shows the defaults.
# if_passing: run           # skip: stop at once if the check passes already
# protect: auto             # put back before each check: the tests and their configuration
# max_rounds: 4
# max_consecutive_failures: 3
# budget: {{usd: 10, time: 4h}}
# workspace: here           # worktree: leave this directory alone, and deliver a branch
# agents:                   # with several, the first leads the others
#   - name: agent
#     backend: anthropic    # or claude, codex, gemini, opencode
"""
# Fails as unrunnable before any agent is paid, so that a spec nobody edited cannot verify.
PLACEHOLDER = "replace-this-with-your-check"

_BY_FILE = {
    "Cargo.toml": "cargo test",
    "go.mod": "go test ./...",
    "gradlew": "./gradlew test",
    "build.gradle*": "gradle test",
    "mvnw": "./mvnw test",
    "pom.xml": "mvn test",
    "mix.exs": "mix test",
    "Package.swift": "swift test",
    "deno.json*": "deno test",
    "*.sln": "dotnet test",
    "*.csproj": "dotnet test",
    "phpunit.xml*": "vendor/bin/phpunit",
    ".rspec": "bundle exec rspec",
}
_NODE_LOCKS = {"pnpm-lock.yaml": "pnpm", "yarn.lock": "yarn", "bun.lock*": "bun run"}
_PYTHON_SIGNS = (
    "pytest.ini", "conftest.py", "test_*.py", "test*/test_*.py", "test*/*/test_*.py",
    "pyproject.toml", "setup.py", "tox.ini",
)  # fmt: skip


def starter(name: str, directory: Path) -> tuple[str, str | None]:
    """A commented spec, and the check that it suggests."""
    check, file = suggest(directory) or (None, None)
    why = f"Suggested by {file}." if check else "No test runner was found here: name yours."
    return TEMPLATE.format(name=name, why=why, check=check or PLACEHOLDER), check


def suggest(directory: Path) -> tuple[str, str] | None:
    """A command that runs the project's tests, and the file that points to it."""

    def has(pattern: str) -> bool:
        return any(directory.glob(pattern))

    # A Python project may have a package.json for a few scripts, whose packages nobody installs.
    is_node = has("node_modules") or not any(map(has, _PYTHON_SIGNS))
    if is_node and _has_test_script(directory / "package.json"):
        runner = next((name for lock, name in _NODE_LOCKS.items() if has(lock)), "npm")
        return f"{runner} test", "package.json"
    with suppress(OSError):
        if re.search(rb"(?m)^test *:(?!=)", (directory / "Makefile").read_bytes()):
            return "make test", "Makefile"
    for pattern, command in _BY_FILE.items():
        if has(pattern):
            return command, pattern
    for pattern in filter(has, _PYTHON_SIGNS):
        pythons = {
            ".venv/bin/python": ".venv/bin/python",
            "venv/bin/python": "venv/bin/python",
            "uv.lock": "uv run python",
            "poetry.lock": "poetry run python",
        }
        python = next((command for sign, command in pythons.items() if has(sign)), "python3")
        return f"{python} -m pytest -q", pattern
    return None


def _has_test_script(manifest: Path) -> bool:
    with suppress(OSError, ValueError, LookupError, TypeError):
        return "no test specified" not in json.loads(manifest.read_bytes())["scripts"]["test"]
    return False
