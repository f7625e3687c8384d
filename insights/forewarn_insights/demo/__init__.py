"""`forewarn demo`: a synthetic cluster, as a function of time."""
