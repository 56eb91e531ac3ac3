"""The user's git repository: its branches, worktrees, clones and remotes, and its backup."""
