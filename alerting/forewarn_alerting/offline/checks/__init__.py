"""What `check` finds in rules that load, and yet would not work."""
