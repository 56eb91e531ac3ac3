"""Copying, editing and restoring the files that define a loop or graph."""
