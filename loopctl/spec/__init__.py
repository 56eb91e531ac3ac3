"""Loop specs: their fields, how they are read, and where they are found."""
