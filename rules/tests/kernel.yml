# All series are synthetic. Run these with `forewarn test`, or with promtool on the exported rules.
rule_files: [../kernel.yml]
tests:
  - name: NodeKernelFault fires at the first line
    interval: 1m
    input_series:
      - series: 'hpc_node_kernel_event_quiet_seconds{cluster="a", node="n1", kind="disk", event="I/O error", class="fault", device="sda"}'
        values: 0x1
      - series: 'hpc_node_kernel_event_quiet_seconds{cluster="a", node="n1", kind="filesystem", event="ext4 error", class="fault", device="sda1"}'
        values: 0x1
      - series: 'hpc_node_kernel_event_quiet_seconds{cluster="a", node="n2", kind="hung_task", event="hung task", class="fault"}'
        values: 0x1
      - {series: 'hpc_filesystem_hung{cluster="a", node="n2", mountpoint="/scratch"}', values: 0x1}
      - series: 'hpc_node_kernel_event_quiet_seconds{cluster="a", node="n3", kind="hardware", event="uncorrected memory error", class="fault", device="MC1"}'
        values: 0x1
      - series: 'hpc_node_kernel_event_quiet_seconds{cluster="a", node="n4", kind="sxid", event="fatal NVSwitch error", class="fault"}'
        values: 0x1
    alert_rule_test:
      - eval_time: 1m
        alertname: NodeKernelFault
        exp_alerts:
          - exp_labels: {cluster: a, node: n1, kind: disk, event: I/O error, device: sda, severity: warning}
            exp_annotations:
              summary: "The kernel on n1 has logged a fault: I/O error on sda"
              description: &advice >-
                Jobs there may fail. Read `journalctl _TRANSPORT=kernel -S -3h` on the node, and drain it if the fault
                lasts. This alert ends after two quiet hours.
          - exp_labels: {cluster: a, node: n1, kind: filesystem, event: ext4 error, device: sda1, severity: warning}
            exp_annotations:
              summary: "The kernel on n1 has logged a fault: ext4 error on sda1"
              description: *advice
          - exp_labels: {cluster: a, node: n2, kind: hung_task, event: hung task, severity: warning}
            exp_annotations:
              summary: "The kernel on n2 has logged a fault: hung task"
              description: *advice
          - exp_labels: {cluster: a, node: n3, kind: hardware, event: uncorrected memory error, device: MC1, severity: warning}
            exp_annotations:
              summary: "The kernel on n3 has logged a fault: uncorrected memory error on MC1"
              description: *advice
          - exp_labels: {cluster: a, node: n4, kind: sxid, event: fatal NVSwitch error, severity: warning}
            exp_annotations:
              summary: "The kernel on n4 has logged a fault: fatal NVSwitch error"
              description: *advice

  - name: NodeKernelFault lasts for an hour after the line has gone, as at a restart
    interval: 1m
    input_series:
      - series: 'hpc_node_kernel_event_quiet_seconds{cluster="a", node="n1", kind="oops", event="oops", class="fault"}'
        values: 0+60x4 stale
    alert_rule_test:
      - eval_time: 60m
        alertname: NodeKernelFault
        exp_alerts:
          - exp_labels: {cluster: a, node: n1, kind: oops, event: oops, severity: warning}
            exp_annotations:
              summary: "The kernel on n1 has logged a fault: oops"
              description: *advice
      - {eval_time: 70m, alertname: NodeKernelFault, exp_alerts: []}

  - name: NodeKernelFault ignores a job's limit, and tasks that hang with a network file system
    interval: 1m
    input_series:
      - series: 'hpc_node_kernel_event_quiet_seconds{cluster="a", node="n1", kind="oom", event="memory limit reached", class="application"}'
        values: 0+60x10
      - series: 'hpc_node_kernel_event_quiet_seconds{cluster="a", node="n2", kind="hung_task", event="hung task", class="fault"}'
        values: _x4 0+60x6
      - {series: 'hpc_filesystem_hung{cluster="a", node="n2", mountpoint="/scratch"}', values: 1x4 0x6}
      - series: 'hpc_node_kernel_event_quiet_seconds{cluster="a", node="n3", kind="hung_task", event="hung task", class="fault"}'
        values: 0+60x10
      - series: 'hpc_node_kernel_event_quiet_seconds{cluster="a", node="n3", kind="nfs", event="NFS timeout", class="none", device="nas"}'
        values: 3400+60x3 stale
    alert_rule_test:
      - {eval_time: 10m, alertname: NodeKernelFault, exp_alerts: []}

  - name: NodeKernelFault excuses a line from a maintenance, but not one soon after it
    interval: 1m
    input_series:
      - series: 'hpc_node_kernel_event_quiet_seconds{cluster="a", node="n1", kind="oops", event="oops", class="fault"}'
        values: _x2 0+60x18
      - {series: 'hpc_slurm_node_flag{cluster="a", node="n1", flag="maintenance"}', values: 1x2 stale}
      - series: 'hpc_node_kernel_event_quiet_seconds{cluster="a", node="n2", kind="oops", event="oops", class="fault"}'
        values: _x8 0+60x12
      - {series: 'hpc_slurm_node_flag{cluster="a", node="n2", flag="maintenance"}', values: 1x2 stale}
    alert_rule_test:
      - {eval_time: 2m, alertname: NodeKernelFault, exp_alerts: []}
      - eval_time: 20m
        alertname: NodeKernelFault
        exp_alerts:
          - exp_labels: {cluster: a, node: n2, kind: oops, event: oops, severity: warning}
            exp_annotations:
              summary: "The kernel on n2 has logged a fault: oops"
              description: *advice

  - name: SharedFilesystemEvictions fires once for the file system
    interval: 1m
    input_series:
      - series: 'hpc_node_kernel_event_quiet_seconds{cluster="a", node="n1", kind="lustre", event="Lustre eviction", class="network", device="scratch"}'
        values: 0+60x6
      - series: 'hpc_node_kernel_event_quiet_seconds{cluster="a", node="n2", kind="lustre", event="Lustre eviction", class="network", device="scratch"}'
        values: 0+60x6
    alert_rule_test:
      - eval_time: 6m
        alertname: SharedFilesystemEvictions
        exp_alerts:
          - exp_labels: {cluster: a, device: scratch, severity: info}
            exp_annotations:
              summary: The servers of scratch have evicted 2 of its clients
              description: >-
                Jobs on those nodes got I/O errors, and may have lost writes. The metric
                `hpc_node_kernel_event_quiet_seconds{class="network"}` names the nodes.
      - {eval_time: 6m, alertname: NodeKernelFault, exp_alerts: []}

  - name: SharedFilesystemEvictions ignores a timeout, and a node under maintenance
    interval: 1m
    input_series:
      - series: 'hpc_node_kernel_event_quiet_seconds{cluster="a", node="n1", kind="lustre", event="Lustre timeout", class="none", device="scratch"}'
        values: 0+60x6
      - series: 'hpc_node_kernel_event_quiet_seconds{cluster="a", node="n2", kind="lustre", event="Lustre eviction", class="network", device="scratch"}'
        values: 0+60x6
      - {series: 'hpc_slurm_node_flag{cluster="a", node="n2", flag="maintenance"}', values: 1x6}
    alert_rule_test:
      - {eval_time: 6m, alertname: SharedFilesystemEvictions, exp_alerts: []}
