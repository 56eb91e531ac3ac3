"""Running other programs: lifetime, confinement and secrets."""
