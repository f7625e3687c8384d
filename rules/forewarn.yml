groups:
  - name: forewarn
    rules:
      # The first half goes by the job's name. The second finds an exporter that is scraped under another.
      - alert: ForewarnExporterDown
        expr: |
          up{job="forewarn"} == 0
          or (up == 0 and on (job, instance) last_over_time(forewarn_exporter_info[1d]))
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: "forewarn's exporter at {{ $labels.instance }} cannot be scraped"
          description: >-
            Nothing is known of the cluster, so no other alert can start. Those that were firing are held for
            an hour. Check that the exporter is running.

      - alert: ForewarnExporterMissing
        expr: |
          absent(forewarn_exporter_info)
          unless on () up{job="forewarn"} == 0
          unless on () (up == 0 and on (job, instance) last_over_time(forewarn_exporter_info[1d]))
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: The alerter sees no metrics from forewarn's exporter
          description: >-
            No other alert can start. Check that Prometheus scrapes the exporter, or that `alerter.exporters`
            names it.

      - alert: ForewarnCollectorFailing
        expr: |
          count by (cluster, collector) (forewarn_collector_up == 0)
          unless on (cluster, collector) (forewarn_collector_up{node=""} and on (cluster) hpc_slurm_up == 0)
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "forewarn's collector {{ $labels.collector }} fails on {{ $value }} of its targets"
          description: >-
            Rules over its metrics cannot fire there. The exporter's log says why, as does
            `forewarn check --connect`.
