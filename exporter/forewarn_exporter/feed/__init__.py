"""The event feed: what happened to jobs and nodes, found by comparing polls and from sacct."""
