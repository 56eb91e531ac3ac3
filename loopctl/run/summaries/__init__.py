"""A run in words. Views, notifications and pull requests all use these."""
