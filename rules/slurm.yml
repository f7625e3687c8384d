groups:
  - name: slurm
    rules:
      - alert: SlurmUnreachable
        expr: max by (cluster) (hpc_slurm_up) == 0
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: Slurm's controller does not answer
          description: >-
            If slurmctld is down, no job can be submitted or started. Run `scontrol ping`.
            If that works, the exporter's log says what it cannot read.
