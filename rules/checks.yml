groups:
  - name: checks
    rules:
      # The empty labels keep the check's words out of the alert's identity, so that new words are no new alert.
      # For a moment, some servers have both the old words and the new, hence `topk`.
      # `for` outlasts one bad run, and gives the alert about a hung or missing mount the time to inhibit this one.
      - alert: NodeCheckFailing
        expr: |
          # only if: hpc_node_check_failure_info
          topk by (cluster, node, check) (1, max by (cluster, node, check, result, output) (hpc_node_check_failure_info))
          unless on (cluster, node) forewarn:node_in_maintenance
          unless on (cluster) forewarn:cluster_in_maintenance
        for: 8m
        labels:
          severity: warning
          result: ""
          output: ""
        annotations:
          summary: "The check {{ $labels.check }} fails on {{ $labels.node }}: {{ or $labels.output $labels.result }}"
          description: >-
            Its result: {{ $labels.result }}. To see all that it says, run its command from `exporter.checks` on
            {{ $labels.node }}, as forewarn's account.
