"""Drills: the real exporter and alerter, on a simulated cluster and clock. docs/drills.md describes them."""
