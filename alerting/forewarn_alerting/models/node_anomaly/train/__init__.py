"""Learning what is usual for each node, from history that has no labels."""
