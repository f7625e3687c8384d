"""The store in forms for others to study: an event log, and an anonymous data set."""
