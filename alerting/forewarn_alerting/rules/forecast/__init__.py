"""Forecast rules. The statistics work on all series at once, as arrays with one row for each series."""
