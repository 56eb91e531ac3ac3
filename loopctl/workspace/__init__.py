"""The work directory: snapshots, protected files, worktrees and copies."""
