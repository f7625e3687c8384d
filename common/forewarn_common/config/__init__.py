"""The config file and the types of its values."""
