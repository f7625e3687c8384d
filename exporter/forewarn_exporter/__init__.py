"""The exporter: polls nodes and Slurm, and serves what it read as Prometheus metrics."""
