"""What the readers of all tools share. Each reader is in its tool's own module."""
