"""Training the model of how miners behave."""
