"""Replay a repository's real commits through `loopctl run`, honestly or with cheats."""
