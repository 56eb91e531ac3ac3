"""The check: running it as typed, and reading what it printed."""
