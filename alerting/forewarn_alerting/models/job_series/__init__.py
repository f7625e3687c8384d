"""Whether a running job will fail, going by its series so far."""
