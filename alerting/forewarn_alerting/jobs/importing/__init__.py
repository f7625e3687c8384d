"""`forewarn import`: from the text that sacct prints to jobs in the store."""
