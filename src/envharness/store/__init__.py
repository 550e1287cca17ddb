"""The run folder: one SQLite file."""
