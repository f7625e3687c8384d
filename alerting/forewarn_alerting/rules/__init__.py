"""Rule files, the three kinds of rule, and the alert state machine."""
