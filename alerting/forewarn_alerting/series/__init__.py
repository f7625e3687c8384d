"""Where rules get their series."""
