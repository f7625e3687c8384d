"""The alerter as a service: its loop, routes and own metrics."""
