"""The job-series model, which predicts from a running job's series so far whether it will fail."""
