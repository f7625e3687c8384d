"""Training and evaluating the job-failure and runtime models."""
