"""Ways to look at a run. Each only reads the fold of its journal."""
