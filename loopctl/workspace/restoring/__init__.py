"""Putting earlier versions of files back, for good or for a while, and losing nothing."""
