# docs/kernel-log.md says which lines have which class. Xids raise the alerts about their GPU.
groups:
  - name: kernel log
    rules:
      # A line stays in the metric for an hour. keep_firing_for adds one that no restart of the exporter can cut short.
      # Tasks hang on every node whose network file system does, and other alerts say so once.
      # A line from before the end of a maintenance is excused, but one that is fresh soon after it is not.
      - alert: NodeKernelFault
        expr: |
          # only if: hpc_node_kernel_event_quiet_seconds{class="fault"}
          max by (cluster, node, kind, event, device) (
            hpc_node_kernel_event_quiet_seconds{class="fault"}
            unless (
              hpc_node_kernel_event_quiet_seconds{kind="hung_task"}
              and on (cluster, node) (
                max_over_time(hpc_filesystem_hung[90m]) == 1
                or last_over_time(hpc_node_kernel_event_quiet_seconds{kind=~"nfs|lustre"}[30m])
              )
            )
            unless (
              hpc_node_kernel_event_quiet_seconds > 200
              and on (cluster, node) last_over_time(forewarn:node_in_maintenance[70m])
            )
          )
          unless on (cluster, node) last_over_time(forewarn:node_in_maintenance[7m])
        keep_firing_for: 1h
        labels:
          severity: warning
        annotations:
          summary: >-
            The kernel on {{ $labels.node }} has logged a fault: {{ $labels.event }}
            {{- with $labels.device }} on {{ . }}{{ end }}
          description: >-
            Jobs there may fail. Read `journalctl _TRANSPORT=kernel -S -3h` on the node, and drain it if the fault
            lasts. This alert ends after two quiet hours.

      - alert: SharedFilesystemEvictions
        expr: |
          count by (cluster, device) (
            max by (cluster, device, node) (hpc_node_kernel_event_quiet_seconds{class="network"})
            unless on (cluster, node) last_over_time(forewarn:node_in_maintenance[70m])
          )
          unless on (cluster) forewarn:cluster_in_maintenance
        for: 5m
        keep_firing_for: 1h
        labels:
          severity: info
        annotations:
          summary: The servers of {{ or $labels.device "a file system" }} have evicted {{ $value }} of its clients
          description: >-
            Jobs on those nodes got I/O errors, and may have lost writes. The metric
            `hpc_node_kernel_event_quiet_seconds{class="network"}` names the nodes.
