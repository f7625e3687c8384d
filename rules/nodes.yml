# A node that is under maintenance raises none of these. A rule that looks back over a range excuses it over the same
# range, so that what was done to it meanwhile does not alert afterwards. docs/rules.md defines the `forewarn:` names.
groups:
  - name: nodes
    rules:
      # NHC puts fresh figures in its reason at each run. In a label they would restart `for` each time, so the label
      # keeps only the check's name.
      # VictoriaMetrics' `or on` would bring back a reason that has just gone, hence `or` with `unless`.
      - alert: NodeDown
        expr: |
          # only if: hpc_slurm_node_state{state="down"}
          max by (cluster, node, reason) (
            hpc_slurm_node_reason_info
            or (hpc_slurm_node_state{state="down"} unless on (cluster, node) hpc_slurm_node_reason_info)
          )
          and on (cluster, node) hpc_slurm_node_state{state="down"}
          unless on (cluster, node) hpc_slurm_node_flag{flag=~"reboot.*"}
          unless on (cluster, node) forewarn:node_in_maintenance
          unless on (cluster) forewarn:cluster_reserved
        for: 5m
        labels:
          severity: warning
          reason: '{{ reReplaceAll "^(NHC: [^:]+):.*" "$1" $labels.reason }}'
        annotations:
          summary: "Slurm has marked {{ $labels.node }} down: {{ $labels.reason }}"
          description: Check the node and its slurmd, then run `scontrol update node={{ $labels.node }} state=resume`.

      - alert: NodeDrained
        expr: |
          # only if: hpc_slurm_node_flag{flag=~"drain|fail"}
          max by (cluster, node, reason) (
            hpc_slurm_node_reason_info
            or (hpc_slurm_node_flag{flag=~"drain|fail"} unless on (cluster, node) hpc_slurm_node_reason_info)
          )
          and on (cluster, node) hpc_slurm_node_flag{flag=~"drain|fail"}
          unless on (cluster, node) hpc_slurm_node_state{state="down"}
          unless on (cluster, node) hpc_slurm_node_flag{flag=~"power_down|powering_down|reboot.*"}
          unless on (cluster, node) forewarn:node_in_maintenance
          unless on (cluster) forewarn:cluster_reserved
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
          # only if: hpc_node_up == 0 or hpc_slurm_node_flag{flag="not_responding"}
          max by (cluster, node) (
            hpc_node_up == 0 unless on (cluster) ALERTS{alertname="ForewarnCannotReachNodes", alertstate="firing"}
            or hpc_slurm_node_flag{flag="not_responding"}
          )
          unless on (cluster, node) hpc_slurm_node_state{state=~"down|future"}
          unless on (cluster, node) hpc_slurm_node_flag{flag=~"drain|fail|power.*|reboot.*"}
          unless on (cluster, node) hpc_slurm_node_last_known_info{state=~"down|future"}
          unless on (cluster, node) hpc_slurm_node_last_known_info{flags=~".*(drain|fail|power|reboot).*"}
          unless on (cluster, node) (
            (
              last_over_time(hpc_slurm_node_state{state="down"}[3h])
              or last_over_time(hpc_slurm_node_flag{flag=~"drain|fail|power.*|reboot.*"}[3h])
            )
            and on (cluster) (
              last_over_time(hpc_slurm_up[3h]) unless on (cluster) (hpc_slurm_up == 1 or hpc_slurm_node_last_known_info)
            )
          )
          unless on (cluster, node) forewarn:node_in_maintenance
          unless on (cluster) forewarn:cluster_in_maintenance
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
          unless on (cluster, node) last_over_time(hpc_slurm_node_flag{flag=~"power.*|reboot.*"}[1h])
          unless on (cluster, node) last_over_time(forewarn:node_in_maintenance[1h])
        keep_firing_for: 30m
        labels:
          severity: warning
        annotations:
          summary: Node {{ $labels.node }} keeps dropping out and coming back
          description: Jobs that start there may be lost. Drain it, and check its link, power and `journalctl -k`.

      # For the cluster, it fires at the threshold's share of the nodes (counting at most 320), and at least 3.
      # For a partition, it fires at half of its nodes, and at least 5.
      # Slurm's state decides. A node that only forewarn cannot reach counts only if Slurm lists no nodes.
      # Every large cluster has nodes waiting for repair, so only this episode's count. It begins three hours before
      # the alert, or before a maintenance that these nodes have just left. That reservation is forgotten after a day,
      # so an alert that lasts so long reaches further back instead, unless nodes were lost just as it began.
      # Slurm powers dead nodes down in the end, which is no recovery.
      # When Slurm goes away first, SlurmUnreachable pages instead.
      - alert: ManyNodesLost
        expr: |
          max by (cluster) (
            count by (cluster, partition) (
              (
                max by (cluster, partition, node) (hpc_slurm_node_partition_info)
                or max by (cluster, node) (hpc_node_up or hpc_slurm_node_state{state!="future"})
              )
              and on (cluster, node) (
                hpc_slurm_node_state{state="down"}
                or hpc_slurm_node_flag{flag=~"not_responding|drain|fail"}
                or hpc_node_up == 0 unless on (cluster) hpc_slurm_node_state
              )
              unless on (cluster, node) (
                time() - hpc_slurm_node_reason_timestamp_seconds > 3 * 3600
                unless on (cluster, node) (
                  hpc_slurm_node_reason_timestamp_seconds + 3 * 3600
                  >= on (cluster) group_left () min by (cluster) (
                    (ALERTS_FOR_STATE{alertname="ManyNodesLost"} < time() - 20 * 3600) - 14 * 86400
                    unless on (cluster) count by (cluster) (
                      last_over_time(hpc_slurm_node_reason_timestamp_seconds[1h])
                      - on (cluster) group_left () min by (cluster) (ALERTS_FOR_STATE{alertname="ManyNodesLost"})
                      >= -3 * 3600 <= 600
                    ) >= 3
                    or ALERTS_FOR_STATE{alertname="ManyNodesLost"}
                    or min_over_time(hpc_slurm_reservation_start_timestamp_seconds[1d]) > time() - 15 * 86400
                    and last_over_time(hpc_slurm_reservation_maintenance[1d]) == 1
                    unless hpc_slurm_reservation_active == 1
                  )
                  and on (cluster, node) (
                    hpc_slurm_node_reason_timestamp_seconds and on (cluster) ALERTS{alertname="ManyNodesLost"}
                    or last_over_time(forewarn:node_in_maintenance[1h])
                  )
                )
              )
              unless on (cluster, node) hpc_slurm_node_state{state="future"}
              unless on (cluster, node) (
                hpc_slurm_node_flag{flag=~"power.*|reboot.*"}
                unless on (cluster, node) (
                  hpc_slurm_node_state{state="down"} and on (cluster) ALERTS{alertname="ManyNodesLost", alertstate="firing"}
                  unless on (cluster, node) hpc_slurm_node_flag{flag=~"reboot.*"}
                )
              )
              unless on (cluster, node) forewarn:node_in_maintenance
            )
            >= (
              clamp_min(
                count by (cluster, partition) (max by (cluster, partition, node) (hpc_slurm_node_partition_info)) / 2, 5
              )
              or clamp_min(
                clamp_max(
                  count by (cluster) (
                    max by (cluster, node) (hpc_node_up or hpc_slurm_node_state{state!="future"})
                    unless on (cluster, node) hpc_slurm_node_flag{flag="powered_down"}
                  ),
                  320
                ) * 0.1,  # threshold (share)
                3
              )
            )
          )
          unless on (cluster) (
            last_over_time(hpc_slurm_up[3h]) unless on (cluster) (max_over_time(hpc_slurm_up[3m]) or hpc_slurm_up) == 1
            unless on (cluster) ALERTS{alertname="ManyNodesLost", alertstate="firing"}
          )
          unless on (cluster) forewarn:cluster_reserved
        for: 5m
        keep_firing_for: 10m
        labels:
          severity: critical
        annotations:
          summary: "{{ $value }} nodes have been lost"
          description: Look for a common cause, such as power, cooling, a switch or a health check. Run `sinfo -R`.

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
          unless on (cluster, node) forewarn:node_in_maintenance
          unless on (cluster) forewarn:cluster_in_maintenance
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: The load on {{ $labels.node }} is {{ $value | printf "%.0f" }} times its number of CPUs
          description: Look for a job with too many threads, or processes stuck in I/O, with `top -H`.

      # Jobs may fill a node with their own data, as long as that does not stall it. Huge pages are set aside,
      # and are no part of what programs share.
      - alert: NodeMemoryLow
        expr: |
          max by (cluster, node) (
            hpc_node_memory_available_bytes
            / (hpc_node_memory_bytes - hpc_node_memory_huge_pages_bytes or hpc_node_memory_bytes)
          ) < 0.05  # threshold (share)
          unless on (cluster, node) (
            (
              sum by (cluster, node) (max by (cluster, node, job_id) (hpc_job_memory_bytes))
              or max by (cluster, node) (hpc_slurm_node_memory_allocated_bytes)
            ) > max by (cluster, node) (
              hpc_node_memory_bytes - hpc_node_memory_huge_pages_bytes or hpc_node_memory_bytes
            ) * 0.7
            unless on (cluster, node) rate(hpc_node_pressure_seconds_total{resource="memory", tasks="full"}[5m]) > 0.1
          )
          unless on (cluster, node) forewarn:node_in_maintenance
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: Node {{ $labels.node }} has {{ template "forewarn.percent" $value }} of its memory left
          description: >-
            Something other than jobs is using the memory, or the shortage is stalling the node. Check `top -o %MEM` and
            /dev/shm.

      - alert: NodeSwapping
        expr: |
          max by (cluster, node) (rate(hpc_node_swapped_pages_total{direction="in"}[5m])) > 1000  # threshold
          unless on (cluster, node) forewarn:node_in_maintenance
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: Node {{ $labels.node }} reads {{ $value | printf "%.0f" }} pages a second from swap
          description: Jobs there run very slowly. Find what is using the memory with `top -o %MEM`.

      # The kernel's iowait can slip back, which `rate` would take for a reset.
      - alert: NodeIoWaitHigh
        expr: |
          max by (cluster, node) (
            deriv(hpc_node_cpu_seconds_total{mode="iowait"}[5m]) / ignoring (mode) hpc_node_cpus
          ) > 0.5  # threshold (share)
          unless on (cluster, node) forewarn:node_in_maintenance
          unless on (cluster) forewarn:cluster_in_maintenance
        for: 30m
        labels:
          severity: warning
        annotations:
          summary: >-
            CPUs on {{ $labels.node }} spend {{ template "forewarn.percent" $value }} of their time waiting for I/O
          description: Find the slow device with `iostat -x 5` and `nfsiostat 5`.

      # A sensor is judged by its own limit. AMD's CPUs name none, and some firmware names an absurdly low one.
      - alert: NodeHot
        expr: |
          max by (cluster, node, chip) (
            (hpc_node_temperature_nearest_limit_celsius or hpc_node_temperature_celsius)
            > (hpc_node_temperature_critical_celsius > 60 or hpc_node_temperature_celsius{chip="k10temp"} * 0 + 100)
            - 5  # threshold
          )
          unless on (cluster, node) forewarn:node_in_maintenance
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
          unless on (cluster, node) last_over_time(forewarn:node_in_maintenance[1h])
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: Node {{ $labels.node }} is correcting many memory errors
          description: A DIMM may be about to fail. Find it with `ras-mc-ctl --error-count`.

      # The count must have moved: VictoriaMetrics takes a new series' first value for an increase.
      # The DIMM stays bad, so the alert lasts until a reboot clears the count.
      - alert: NodeEccErrorsUncorrected
        expr: |
          # only if: hpc_node_ecc_errors_total{kind="uncorrected"} > 0
          max by (cluster, node) (
            increase(hpc_node_ecc_errors_total{kind="uncorrected"}[1h]) > 0  # threshold
            and hpc_node_ecc_errors_total{kind="uncorrected"} > 0
            and max_over_time(hpc_node_ecc_errors_total{kind="uncorrected"}[1h])
            > min_over_time(hpc_node_ecc_errors_total{kind="uncorrected"}[1h])
            or hpc_node_ecc_errors_total{kind="uncorrected"} > 0
            and on (cluster, node) ALERTS{alertname="NodeEccErrorsUncorrected"}
          )
          unless on (cluster, node) last_over_time(forewarn:node_in_maintenance[1h])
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
          unless on (cluster, node) forewarn:node_in_maintenance
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: '{{ $labels.device }} on {{ $labels.node }} has {{ $value | printf "%.0f" }} bad packets a second'
          description: Check `ethtool -S {{ $labels.device }}`, then the cable and the switch port.

      # `for` outlasts the range, so the one burst of a link coming up is ignored. Discards are only congestion.
      # The counters have 4 to 16 bits, and stay at their maximum, where they hide every further error.
      - alert: NodeInfinibandErrors
        expr: |
          max by (cluster, node, device, port) (
            increase(hpc_node_infiniband_errors_total{kind!~"port_xmit_discards|link_downed"}[10m]) > 20  # threshold
            or hpc_node_infiniband_errors_total{kind=~"symbol_error|port_rcv_errors"} == 65535
            or hpc_node_infiniband_errors_total{kind=~"link_downed|link_error_recovery"} == 255
            or hpc_node_infiniband_errors_total{kind="local_link_integrity_errors"} == 15
          )
          unless on (cluster, node) forewarn:node_in_maintenance
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.device }} port {{ $labels.port }} on {{ $labels.node }} keeps having link errors"
          description: Jobs that span this node slow down. Check `perfquery`, then reseat or replace the cable.

      # A reboot clears the counter, which is no rise. Some ports count nothing, and are judged by their state.
      - alert: NodeInfinibandFlapping
        expr: |
          max by (cluster, node, device, port) (
            (
              hpc_node_infiniband_errors_total{kind="link_downed"}
              - min_over_time(hpc_node_infiniband_errors_total{kind="link_downed"}[1h])
              or changes(hpc_node_infiniband_active[1h]) / 2
            ) >= 3  # threshold
          )
          unless on (cluster, node) last_over_time(forewarn:node_in_maintenance[1h])
        keep_firing_for: 30m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.device }} port {{ $labels.port }} on {{ $labels.node }} keeps losing its link"
          description: Jobs that span this node may fail. Drain it, then reseat or replace the cable.

      # A port is in use if it has carried traffic since the node booted or, as some count nothing, was just active.
      - alert: NodeInfinibandDown
        expr: |
          # only if: hpc_node_infiniband_active == 0
          max by (cluster, node, device, port) (
            hpc_node_infiniband_bytes_total > 1e6
            or max_over_time(hpc_node_infiniband_active[30m]) == 1
            or ALERTS{alertname="NodeInfinibandDown"}
          )
          and on (cluster, node, device, port) hpc_node_infiniband_active == 0
          unless on (cluster, node) forewarn:node_in_maintenance
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.device }} port {{ $labels.port }} on {{ $labels.node }} has lost its link"
          description: Check `ibstat {{ $labels.device }}`, the cable and the subnet manager.

      - alert: NodeClockOff
        expr: |
          max by (cluster, node) (abs(hpc_node_clock_offset_seconds)) > 5  # threshold
          unless on (cluster, node) forewarn:node_in_maintenance
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: The clock on {{ $labels.node }} is off by {{ template "forewarn.duration" $value }}
          description: >-
            MUNGE refuses a node whose clock is minutes off. Check `chronyc tracking` there and on the exporter's host.
