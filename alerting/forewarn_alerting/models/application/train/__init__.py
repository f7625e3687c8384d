"""Training the application model."""
