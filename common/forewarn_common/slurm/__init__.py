"""Slurm's formats, and the records that the exporter and the alerter exchange."""
