"""Rule tests, in the format of `promtool test rules`."""
