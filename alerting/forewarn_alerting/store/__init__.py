"""What the alerter keeps across restarts, in one SQLite file."""
