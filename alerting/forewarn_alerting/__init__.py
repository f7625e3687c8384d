"""The alerter: evaluates rules against a source of series, and delivers the alerts."""
