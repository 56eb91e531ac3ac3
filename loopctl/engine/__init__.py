"""The engine: named steps that are recorded, replayed and run within a budget."""
