"""Measuring a number, and telling a gain from noise. `objectives.improving` puts it to use."""
