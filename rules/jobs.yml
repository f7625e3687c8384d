groups:
  - name: jobs
    rules:
      - alert: JobHeadingForMemoryLimit
        expr: max by (cluster, job_id, node) (hpc_job_memory_bytes / hpc_job_memory_limit_bytes)
        forecast: {reaches: 1, within: 30m}
        for: 1m
        labels:
          severity: info
        annotations:
          summary: "Job {{ $labels.job_id }} reaches its memory limit in about {{ $eta | humanizeDuration }}"
          description: >-
            It uses {{ $value | humanizePercentage }} of its limit on {{ $labels.node }} and is growing. Slurm kills it
            at the limit, so its owner may want to save its state and ask for more with `--mem`.
