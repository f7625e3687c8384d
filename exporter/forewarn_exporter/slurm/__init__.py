"""Reading the output of Slurm's commands, and what the exporter remembers of it."""
