"""Make AI agents finish a job, and prove that they did."""

__version__ = "0.1.0"
