"""Ways to look at a run. Each only reads the state that its journal adds up to."""
