"""Training the node-anomaly model."""
