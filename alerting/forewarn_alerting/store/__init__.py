"""The SQLite file that the alerter keeps across restarts. No code outside this package speaks SQL to it."""
