"""Training the model that reads a running job's series."""
