"""A source that needs no Prometheus: it scrapes the exporters and evaluates a subset of PromQL."""
