"""All that loopctl knows of each test runner, linter and build tool."""
