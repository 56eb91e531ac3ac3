"""Working in a copy of a directory: making it, mapping paths to it, and merging it back."""
