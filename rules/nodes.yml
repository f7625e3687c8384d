# A node that is under maintenance, or has a planned reason, raises none of these. A rule that looks back over a
# range excuses it over the same range, so that what was done to it meanwhile does not alert afterwards.
groups:
  - name: nodes
    rules:
      # NHC puts fresh figures in its reason at each run. In a label they would restart `for` each time, so the label
      # keeps only the check's name.
      # VictoriaMetrics' `or on` would bring back a reason that has just gone, hence `or` with `unless`.
      - alert: NodeDown
        expr: |
          max by (cluster, node, reason) (
            hpc_slurm_node_reason_info
            or (hpc_slurm_node_state{state="down"} unless on (cluster, node) hpc_slurm_node_reason_info)
          )
          and on (cluster, node) hpc_slurm_node_state{state="down"}
          unless on (cluster, node) hpc_slurm_node_flag{flag=~"maintenance|reboot.*"}
          unless on (cluster, node) hpc_slurm_node_reason_info{reason=~"(?is)(planned|maint).*"}  # planned_reasons
        for: 5m
        labels:
          severity: warning
          reason: '{{ reReplaceAll "^(NHC: [^:]+):.*" "$1" $labels.reason }}'
        annotations:
          summary: "Slurm has marked {{ $labels.node }} down: {{ $labels.reason }}"
          description: Check the node and its slurmd, then run `scontrol update node={{ $labels.node }} state=resume`.

      - alert: NodeDrained
        expr: |
          max by (cluster, node, reason) (
            hpc_slurm_node_reason_info
            or (hpc_slurm_node_flag{flag=~"drain|fail"} unless on (cluster, node) hpc_slurm_node_reason_info)
          )
          and on (cluster, node) hpc_slurm_node_flag{flag=~"drain|fail"}
          unless on (cluster, node) hpc_slurm_node_state{state="down"}
          unless on (cluster, node) hpc_slurm_node_flag{flag=~"maintenance|power_down|powering_down|reboot.*"}
          unless on (cluster, node) hpc_slurm_node_reason_info{reason=~"(?is)(planned|maint).*"}  # planned_reasons
        for: 5m
        labels:
          severity: warning
          reason: '{{ reReplaceAll "^(NHC: [^:]+):.*" "$1" $labels.reason }}'
        annotations:
          summary: "Node {{ $labels.node }} is drained: {{ $labels.reason }}"
          description: Deal with the reason, then run `scontrol update node={{ $labels.node }} state=resume`.

      # `for` outlasts the default SlurmdTimeout, so a node that dies raises NodeDown alone.
      # While Slurm or the exporter that polls it is away, what it last said of a node still excuses it.
      - alert: NodeUnreachable
        expr: |
          max by (cluster, node) (hpc_node_up == 0 or hpc_slurm_node_flag{flag="not_responding"})
          unless on (cluster, node) hpc_slurm_node_state{state=~"down|future"}
          unless on (cluster, node) hpc_slurm_node_flag{flag=~"maintenance|drain|fail|power.*|reboot.*"}
          unless on (cluster, node) hpc_slurm_node_reason_info{reason=~"(?is)(planned|maint).*"}  # planned_reasons
          unless on (cluster, node) (
            (
              last_over_time(hpc_slurm_node_state{state="down"}[3h])
              or last_over_time(hpc_slurm_node_flag{flag=~"maintenance|drain|fail|power.*|reboot.*"}[3h])
            )
            and on (cluster) (
              hpc_slurm_up == 0 or (last_over_time(hpc_slurm_up[3h]) unless on (cluster) hpc_slurm_up)
            )
          )
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: Node {{ $labels.node }} does not answer
          description: Slurm has not taken it out of service. Try `ssh {{ $labels.node }} systemctl status slurmd`.

      # An outage changes `up` twice. Where nodes are not polled, each one gives Slurm's reason a new time.
      # What is subtracted is 0, or 1 where a series' first sample counts as a change, as in VictoriaMetrics.
      - alert: NodeFlapping
        expr: |
          max by (cluster, node) (
            changes(hpc_node_up[1h]) / 2 >= 3  # threshold
            or max by (cluster, node) (changes(hpc_slurm_node_reason_timestamp_seconds[1h]))
            - max by (cluster, node) (changes(hpc_slurm_node_reason_info{reason="Not responding"}[1h]))
            + 1 >= 3  # threshold
          )
          unless on (cluster, node) last_over_time(hpc_slurm_node_flag{flag=~"maintenance|power.*|reboot.*"}[1h])
          unless on (cluster, node) last_over_time(
            hpc_slurm_node_reason_info{reason=~"(?is)(planned|maint).*"}  # planned_reasons
            [1h]
          )
        keep_firing_for: 30m
        labels:
          severity: warning
        annotations:
          summary: Node {{ $labels.node }} keeps dropping out and coming back
          description: Jobs that start there may be lost. Drain it, and check its link, power and `journalctl -k`.

      # Lost nodes are those that went silent or were taken out in the last three hours, so the ones that every
      # large cluster has waiting for repair do not count. It takes 3 at least, and 500 nodes' share at most.
      # Without Slurm, maintenance cannot be told from an outage, and SlurmUnreachable pages instead.
      - alert: ManyNodesLost
        expr: |
          count by (cluster) (
            max by (cluster, node) (
              hpc_node_up == 0
              or hpc_slurm_node_state{state="down"}
              or hpc_slurm_node_flag{flag=~"not_responding|drain|fail"}
            )
            unless on (cluster, node) time() - hpc_slurm_node_reason_timestamp_seconds > 3 * 3600
            unless on (cluster, node) hpc_slurm_node_state{state="future"}
            unless on (cluster, node) hpc_slurm_node_flag{flag=~"maintenance|power.*|reboot.*"}
            unless on (cluster, node) hpc_slurm_node_reason_info{reason=~"(?is)(planned|maint).*"}  # planned_reasons
          )
          >= clamp_min(
            clamp_max(
              count by (cluster) (
                max by (cluster, node) (hpc_node_up or hpc_slurm_node_state{state!="future"})
                unless on (cluster, node) hpc_slurm_node_flag{flag="powered_down"}
              ),
              500
            ) * 0.1,  # threshold (share)
            3
          )
          unless on (cluster) max_over_time(hpc_slurm_up[3m]) == 0
          unless on (cluster) (last_over_time(hpc_slurm_up[3h]) unless on (cluster) last_over_time(hpc_slurm_up[3m]))
        for: 5m
        keep_firing_for: 10m
        labels:
          severity: critical
        annotations:
          summary: "{{ $value }} nodes have been lost"
          description: Look for what they share, such as power, cooling, a switch or a health check. Run `sinfo -R`.

  - name: node health
    rules:
      # slurmd's figure serves for nodes that are not polled. It stays as it was once a node falls silent.
      - alert: NodeLoadRunaway
        expr: |
          max by (cluster, node) (
            hpc_node_load5 / hpc_node_cpus
            or on (cluster, node) (
              hpc_slurm_node_load / hpc_slurm_node_cpus
              unless on (cluster, node) hpc_slurm_node_flag{flag=~"not_responding|power.*"}
            )
          ) > 4  # threshold
          unless on (cluster, node) hpc_slurm_node_flag{flag="maintenance"}
          unless on (cluster, node) hpc_slurm_node_reason_info{reason=~"(?is)(planned|maint).*"}  # planned_reasons
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: The load on {{ $labels.node }} is {{ $value | printf "%.0f" }} times its CPUs
          description: Look for a job with too many threads, or processes stuck in I/O, with `top -H`.

      # Jobs may fill a node with their own data, as long as that does not stall it.
      - alert: NodeMemoryLow
        expr: |
          max by (cluster, node) (hpc_node_memory_available_bytes / hpc_node_memory_bytes) < 0.05  # threshold (share)
          unless on (cluster, node) (
            (
              sum by (cluster, node) (max by (cluster, node, job_id) (hpc_job_memory_bytes))
              or max by (cluster, node) (hpc_slurm_node_memory_allocated_bytes)
            ) > max by (cluster, node) (hpc_node_memory_bytes) * 0.7
            unless on (cluster, node) rate(hpc_node_pressure_seconds_total{resource="memory", tasks="full"}[5m]) > 0.1
          )
          unless on (cluster, node) hpc_slurm_node_flag{flag="maintenance"}
          unless on (cluster, node) hpc_slurm_node_reason_info{reason=~"(?is)(planned|maint).*"}  # planned_reasons
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: Node {{ $labels.node }} has {{ $value | humanizePercentage }} of its memory left
          description: Something other than jobs holds it, or the node is stalling. Check `top -o %MEM` and /dev/shm.

      - alert: NodeSwapping
        expr: |
          max by (cluster, node) (rate(hpc_node_swapped_pages_total{direction="in"}[5m])) > 1000  # threshold
          unless on (cluster, node) hpc_slurm_node_flag{flag="maintenance"}
          unless on (cluster, node) hpc_slurm_node_reason_info{reason=~"(?is)(planned|maint).*"}  # planned_reasons
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: Node {{ $labels.node }} reads {{ $value | printf "%.0f" }} pages a second from swap
          description: Work there is crawling. Find what has outgrown its memory with `top -o %MEM`.

      - alert: NodeIoWaitHigh
        expr: |
          max by (cluster, node) (
            rate(hpc_node_cpu_seconds_total{mode="iowait"}[5m]) / ignoring (mode) hpc_node_cpus
          ) > 0.5  # threshold (share)
          unless on (cluster, node) hpc_slurm_node_flag{flag="maintenance"}
          unless on (cluster, node) hpc_slurm_node_reason_info{reason=~"(?is)(planned|maint).*"}  # planned_reasons
        for: 30m
        labels:
          severity: warning
        annotations:
          summary: CPUs on {{ $labels.node }} spend {{ $value | humanizePercentage }} of their time waiting for I/O
          description: Find the slow device with `iostat -x 5` and `nfsiostat 5`.

      # AMD's CPUs name no critical temperature, and some firmware names an absurdly low one.
      - alert: NodeHot
        expr: |
          max by (cluster, node, chip) (
            hpc_node_temperature_celsius
            > (hpc_node_temperature_critical_celsius > 60 or hpc_node_temperature_celsius{chip="k10temp"} * 0 + 100)
            - 5  # threshold
          )
          unless on (cluster, node) hpc_slurm_node_flag{flag="maintenance"}
          unless on (cluster, node) hpc_slurm_node_reason_info{reason=~"(?is)(planned|maint).*"}  # planned_reasons
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: '{{ $labels.chip }} on {{ $labels.node }} is at {{ $value | printf "%.0f" }} °C, near its limit'
          description: Check its fans and inlet temperature with `ipmitool sdr`.

      - alert: NodeEccErrorsCorrected
        expr: |
          max by (cluster, node) (
            increase(hpc_node_ecc_errors_total{kind="corrected"}[1h]) > 100  # threshold
            and hpc_node_ecc_errors_total{kind="corrected"} > 0
          )
          unless on (cluster, node) last_over_time(hpc_slurm_node_flag{flag="maintenance"}[1h])
          unless on (cluster, node) last_over_time(
            hpc_slurm_node_reason_info{reason=~"(?is)(planned|maint).*"}  # planned_reasons
            [1h]
          )
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: Node {{ $labels.node }} is correcting many memory errors
          description: A DIMM may be about to fail. Find it with `ras-mc-ctl --error-count`.

      # The count must have moved: VictoriaMetrics takes a new series' first value for an increase.
      - alert: NodeEccErrorsUncorrected
        expr: |
          max by (cluster, node) (
            increase(hpc_node_ecc_errors_total{kind="uncorrected"}[1h]) > 0  # threshold
            and hpc_node_ecc_errors_total{kind="uncorrected"} > 0
            and max_over_time(hpc_node_ecc_errors_total{kind="uncorrected"}[1h])
            > min_over_time(hpc_node_ecc_errors_total{kind="uncorrected"}[1h])
          )
          unless on (cluster, node) last_over_time(hpc_slurm_node_flag{flag="maintenance"}[1h])
          unless on (cluster, node) last_over_time(
            hpc_slurm_node_reason_info{reason=~"(?is)(planned|maint).*"}  # planned_reasons
            [1h]
          )
        labels:
          severity: warning
        annotations:
          summary: Node {{ $labels.node }} has had a memory error that it could not correct
          description: Drain it, and find the DIMM with `ras-mc-ctl --error-count`.

      # Radios and tunnels have errors in ordinary use.
      - alert: NodeNetworkErrors
        expr: |
          max by (cluster, node, device) (
            rate(hpc_node_network_errors_total{device!~"(wl|ww|tun|wg|ppp|tailscale).*"}[5m])
          ) > 1  # threshold
          unless on (cluster, node) hpc_slurm_node_flag{flag="maintenance"}
          unless on (cluster, node) hpc_slurm_node_reason_info{reason=~"(?is)(planned|maint).*"}  # planned_reasons
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: '{{ $labels.device }} on {{ $labels.node }} has {{ $value | printf "%.0f" }} bad packets a second'
          description: Check `ethtool -S {{ $labels.device }}`, then the cable and the switch port.

      # `for` outlasts the range, so the one burst of a link coming up is ignored. Discards are only congestion.
      - alert: NodeInfinibandErrors
        expr: |
          max by (cluster, node, device, port) (
            increase(hpc_node_infiniband_errors_total{kind!~"port_xmit_discards|link_downed"}[10m])
          ) > 20  # threshold
          unless on (cluster, node) hpc_slurm_node_flag{flag="maintenance"}
          unless on (cluster, node) hpc_slurm_node_reason_info{reason=~"(?is)(planned|maint).*"}  # planned_reasons
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.device }} port {{ $labels.port }} on {{ $labels.node }} keeps having link errors"
          description: Jobs that span this node slow down. Check `perfquery`, then reseat or replace the cable.

      # A port is in use if it has carried traffic since the node booted or, as some count nothing, was just active.
      - alert: NodeInfinibandDown
        expr: |
          max by (cluster, node, device, port) (
            hpc_node_infiniband_bytes_total > 1e6 or max_over_time(hpc_node_infiniband_active[30m]) == 1
          )
          and on (cluster, node, device, port) hpc_node_infiniband_active == 0
          unless on (cluster, node) hpc_slurm_node_flag{flag="maintenance"}
          unless on (cluster, node) hpc_slurm_node_reason_info{reason=~"(?is)(planned|maint).*"}  # planned_reasons
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.device }} port {{ $labels.port }} on {{ $labels.node }} has lost its link"
          description: Check `ibstat {{ $labels.device }}`, the cable and the subnet manager.

      - alert: NodeClockOff
        expr: |
          max by (cluster, node) (abs(hpc_node_clock_offset_seconds)) > 5  # threshold
          unless on (cluster, node) hpc_slurm_node_flag{flag="maintenance"}
          unless on (cluster, node) hpc_slurm_node_reason_info{reason=~"(?is)(planned|maint).*"}  # planned_reasons
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: The clock on {{ $labels.node }} is off by {{ $value | humanizeDuration }}
          description: >-
            MUNGE refuses a node whose clock is minutes off. Check `chronyc tracking` there and on the exporter's host.
