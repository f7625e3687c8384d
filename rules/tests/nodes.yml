# All series are synthetic. Run these with `forewarn test`, or with promtool on the exported rules.
rule_files: [../nodes.yml]
tests:
  - name: NodeDown fires, with the reason, in the one cluster
    interval: 1m
    input_series:
      - {series: 'hpc_slurm_node_state{cluster="a", node="n1", state="down"}', values: 1x10}
      - {series: 'hpc_slurm_node_reason_info{cluster="a", node="n1", reason="Not responding"}', values: 1x10}
      - {series: 'hpc_slurm_node_state{cluster="b", node="n1", state="idle"}', values: 1x10}
    alert_rule_test:
      - {eval_time: 3m, alertname: NodeDown, exp_alerts: []}
      - eval_time: 10m
        alertname: NodeDown
        exp_alerts:
          - exp_labels: {cluster: a, node: n1, reason: Not responding, severity: warning}
            exp_annotations:
              summary: "Slurm has marked n1 down: Not responding"
              description: Check the node and its slurmd, then run `scontrol update node=n1 state=resume`.

  - name: NodeDown ignores maintenance, a planned reason and a reboot
    interval: 1m
    input_series:
      - {series: 'hpc_slurm_node_state{cluster="a", node="m1", state="down"}', values: 1x10}
      - {series: 'hpc_slurm_node_state{cluster="a", node="m2", state="down"}', values: 1x10}
      - {series: 'hpc_slurm_node_state{cluster="a", node="n3", state="down"}', values: 1x10}
      - {series: 'hpc_slurm_node_flag{cluster="a", node="n3", flag="reboot_issued"}', values: 1x10}
      - {series: 'hpc_slurm_node_flag{cluster="a", node="m1", flag="maintenance"}', values: 1x10}
      - {series: 'hpc_slurm_node_reason_info{cluster="a", node="m2", reason="Planned upgrade"}', values: 1x10}
    alert_rule_test:
      - {eval_time: 10m, alertname: NodeDown, exp_alerts: []}

  - name: NodeDrained fires for a drain, and for a node set to fail
    interval: 1m
    input_series:
      - {series: 'hpc_slurm_node_flag{cluster="a", node="n1", flag="drain"}', values: 1x10}
      - {series: 'hpc_slurm_node_flag{cluster="a", node="n2", flag="fail"}', values: 1x10}
      - {series: 'hpc_slurm_node_reason_info{cluster="a", node="n1", reason="fan"}', values: 1x10}
      - {series: 'hpc_slurm_node_reason_info{cluster="a", node="n2", reason="fan"}', values: 1x10}
    alert_rule_test:
      - eval_time: 10m
        alertname: NodeDrained
        exp_alerts:
          - exp_labels: {cluster: a, node: n1, reason: fan, severity: warning}
            exp_annotations:
              summary: "Node n1 is drained: fan"
              description: Deal with the reason, then run `scontrol update node=n1 state=resume`.
          - exp_labels: {cluster: a, node: n2, reason: fan, severity: warning}
            exp_annotations:
              summary: "Node n2 is drained: fan"
              description: Deal with the reason, then run `scontrol update node=n2 state=resume`.

  - name: NodeDrained and NodeDown fire though NHC keeps rewording its reason
    interval: 1m
    input_series:
      - {series: 'hpc_slurm_node_flag{node="n1", flag="drain"}', values: 1x7}
      - {series: 'hpc_slurm_node_reason_info{node="n1", reason="NHC: check_fs_free: 9kB left"}', values: 1x3 stale}
      - {series: 'hpc_slurm_node_reason_info{node="n1", reason="NHC: check_fs_free: 4kB left"}', values: _x4 1x3}
      - {series: 'hpc_slurm_node_state{node="n2", state="down"}', values: 1x7}
      - {series: 'hpc_slurm_node_reason_info{node="n2", reason="NHC: check_fs_free: 9kB left"}', values: 1x3 stale}
      - {series: 'hpc_slurm_node_reason_info{node="n2", reason="NHC: check_fs_free: 4kB left"}', values: _x4 1x3}
      - {series: 'hpc_slurm_node_state{node="n3", state="down"}', values: 1x7}
    alert_rule_test:
      - eval_time: 7m
        alertname: NodeDrained
        exp_alerts:
          - exp_labels: {node: n1, reason: "NHC: check_fs_free", severity: warning}
            exp_annotations:
              summary: "Node n1 is drained: NHC: check_fs_free: 4kB left"
              description: Deal with the reason, then run `scontrol update node=n1 state=resume`.
      - eval_time: 7m
        alertname: NodeDown
        exp_alerts:
          - exp_labels: {node: n2, reason: "NHC: check_fs_free", severity: warning}
            exp_annotations:
              summary: "Slurm has marked n2 down: NHC: check_fs_free: 4kB left"
              description: Check the node and its slurmd, then run `scontrol update node=n2 state=resume`.
          - exp_labels: {node: n3, severity: warning}
            exp_annotations:
              summary: "Slurm has marked n3 down: "
              description: Check the node and its slurmd, then run `scontrol update node=n3 state=resume`.

  - name: NodeDrained ignores planned drains, power saving and a node that is down
    interval: 1m
    input_series:
      - {series: 'hpc_slurm_node_flag{cluster="a", node="m1", flag="drain"}', values: 1x10}
      - {series: 'hpc_slurm_node_flag{cluster="a", node="m2", flag="drain"}', values: 1x10}
      - {series: 'hpc_slurm_node_flag{cluster="a", node="n3", flag="drain"}', values: 1x10}
      - {series: 'hpc_slurm_node_flag{cluster="a", node="n4", flag="drain"}', values: 1x10}
      - {series: 'hpc_slurm_node_flag{cluster="a", node="n3", flag="power_down"}', values: 1x10}
      - {series: 'hpc_slurm_node_state{cluster="a", node="n4", state="down"}', values: 1x10}
      - {series: 'hpc_slurm_node_flag{cluster="a", node="m1", flag="maintenance"}', values: 1x10}
      - {series: 'hpc_slurm_node_reason_info{cluster="a", node="m2", reason="Planned upgrade"}', values: 1x10}
    alert_rule_test:
      - {eval_time: 10m, alertname: NodeDrained, exp_alerts: []}

  - name: NodeUnreachable fires if forewarn or Slurm gets no answer
    interval: 1m
    input_series:
      - {series: 'hpc_node_up{cluster="a", node="n1"}', values: 0x15}
      - {series: 'hpc_slurm_node_flag{cluster="a", node="n2", flag="not_responding"}', values: 1x15}
    alert_rule_test:
      - {eval_time: 7m, alertname: NodeUnreachable, exp_alerts: []}
      - eval_time: 15m
        alertname: NodeUnreachable
        exp_alerts:
          - exp_labels: {cluster: a, node: n1, severity: warning}
            exp_annotations:
              summary: Node n1 does not answer
              description: Slurm has not taken it out of service. Try `ssh n1 systemctl status slurmd`.
          - exp_labels: {cluster: a, node: n2, severity: warning}
            exp_annotations:
              summary: Node n2 does not answer
              description: Slurm has not taken it out of service. Try `ssh n2 systemctl status slurmd`.

  - name: NodeUnreachable ignores nodes that are out of service or powering up
    interval: 1m
    input_series:
      - {series: 'hpc_node_up{cluster="a", node="m1"}', values: 0x15}
      - {series: 'hpc_node_up{cluster="a", node="m2"}', values: 0x15}
      - {series: 'hpc_node_up{cluster="a", node="n3"}', values: 0x15}
      - {series: 'hpc_slurm_node_state{cluster="a", node="n3", state="down"}', values: 1x15}
      - {series: 'hpc_slurm_node_flag{cluster="a", node="n4", flag="not_responding"}', values: 1x15}
      - {series: 'hpc_slurm_node_flag{cluster="a", node="n4", flag="powering_up"}', values: 1x15}
      - {series: 'hpc_slurm_node_flag{cluster="a", node="m1", flag="maintenance"}', values: 1x15}
      - {series: 'hpc_slurm_node_reason_info{cluster="a", node="m2", reason="Planned upgrade"}', values: 1x15}
    alert_rule_test:
      - {eval_time: 15m, alertname: NodeUnreachable, exp_alerts: []}

  - name: NodeUnreachable remembers maintenance while Slurm is away
    interval: 1m
    input_series:
      - {series: 'hpc_node_up{cluster="a", node="n1"}', values: 0x40}
      - {series: 'hpc_slurm_up{cluster="a"}', values: 1x5 0x35}
      - {series: 'hpc_slurm_node_flag{cluster="a", node="n1", flag="maintenance"}', values: 1x5 stale}
    alert_rule_test:
      - {eval_time: 40m, alertname: NodeUnreachable, exp_alerts: []}

  - name: NodeFlapping fires at the third outage, seen by forewarn or by Slurm
    interval: 1m
    input_series:
      - {series: 'hpc_node_up{cluster="a", node="n1"}', values: 1x4 0x2 1x4 0x2 1x4 0x2 1x10}
      - series: 'hpc_slurm_node_reason_timestamp_seconds{cluster="a", node="n2"}'
        values: 1x2 stale _x6 600x2 stale _x6 1200x2 stale
      - series: 'hpc_slurm_node_reason_info{cluster="a", node="n2", reason="Not responding"}'
        values: 1x2 stale _x6 1x2 stale _x6 1x2 stale
    alert_rule_test:
      - {eval_time: 18m, alertname: NodeFlapping, exp_alerts: []}
      - eval_time: 30m
        alertname: NodeFlapping
        exp_alerts:
          - exp_labels: {cluster: a, node: n1, severity: warning}
            exp_annotations:
              summary: Node n1 keeps dropping out and coming back
              description: Jobs that start there may be lost. Drain it, and check its link, power and `journalctl -k`.
          - exp_labels: {cluster: a, node: n2, severity: warning}
            exp_annotations:
              summary: Node n2 keeps dropping out and coming back
              description: Jobs that start there may be lost. Drain it, and check its link, power and `journalctl -k`.

  - name: NodeFlapping ignores power saving, past maintenance and a reason that is reworded
    interval: 1m
    input_series:
      - {series: 'hpc_node_up{cluster="a", node="n1"}', values: 1x4 0x2 1x4 0x2 1x4 0x2 1x10}
      - {series: 'hpc_node_up{cluster="a", node="n2"}', values: 1x4 0x2 1x4 0x2 1x4 0x2 1x10}
      - {series: 'hpc_slurm_node_flag{cluster="a", node="n1", flag="powering_down"}', values: _x5 1x2 stale}
      - {series: 'hpc_slurm_node_flag{cluster="a", node="n2", flag="maintenance"}', values: 1x20 stale}
      - {series: 'hpc_slurm_node_reason_timestamp_seconds{cluster="a", node="n3"}', values: 0+60x30}
      - {series: 'hpc_slurm_node_reason_info{cluster="a", node="n3", reason="NHC"}', values: 1x30}
    alert_rule_test:
      - {eval_time: 30m, alertname: NodeFlapping, exp_alerts: []}

  - name: ManyNodesLost fires for three of four, however each was lost
    interval: 1m
    input_series:
      - {series: 'hpc_slurm_node_state{cluster="a", node="n1", state="down"}', values: 1x10}
      - {series: 'hpc_slurm_node_state{cluster="a", node="n2", state="idle"}', values: 1x10}
      - {series: 'hpc_slurm_node_state{cluster="a", node="n3", state="idle"}', values: 1x10}
      - {series: 'hpc_slurm_node_state{cluster="a", node="n4", state="idle"}', values: 1x10}
      - {series: 'hpc_slurm_node_flag{cluster="a", node="n1", flag="drain"}', values: 1x10}
      - {series: 'hpc_slurm_node_flag{cluster="a", node="n2", flag="drain"}', values: 1x10}
      - {series: 'hpc_node_up{cluster="a", node="n1"}', values: 0x10}
      - {series: 'hpc_slurm_node_flag{cluster="a", node="n3", flag="not_responding"}', values: 1x10}
      - {series: 'hpc_slurm_node_state{cluster="b", node="n1", state="down"}', values: 1x10}
    alert_rule_test:
      - eval_time: 10m
        alertname: ManyNodesLost
        exp_alerts:
          - exp_labels: {cluster: a, severity: critical}
            exp_annotations:
              summary: "3 nodes have been lost"
              description: Look for a common cause, such as power, cooling, a switch or a health check. Run `sinfo -R`.

  - name: ManyNodesLost counts neither planned, sleeping nor long-broken nodes
    interval: 1m
    input_series:
      - {series: 'hpc_slurm_node_state{cluster="a", node="n1", state="down"}', values: 1x10}
      - {series: 'hpc_slurm_node_state{cluster="a", node="n2", state="down"}', values: 1x10}
      - {series: 'hpc_slurm_node_state{cluster="a", node="n3", state="down"}', values: 1x10}
      - {series: 'hpc_slurm_node_state{cluster="a", node="m1", state="down"}', values: 1x10}
      - {series: 'hpc_slurm_node_state{cluster="a", node="m2", state="down"}', values: 1x10}
      - {series: 'hpc_slurm_node_reason_timestamp_seconds{cluster="a", node="n3"}', values: -86400x10}
      - {series: 'hpc_slurm_node_flag{cluster="a", node="n4", flag="not_responding"}', values: 1x10}
      - {series: 'hpc_slurm_node_flag{cluster="a", node="n4", flag="powering_up"}', values: 1x10}
      - {series: 'hpc_slurm_node_flag{cluster="a", node="m1", flag="maintenance"}', values: 1x10}
      - {series: 'hpc_slurm_node_reason_info{cluster="a", node="m2", reason="Planned upgrade"}', values: 1x10}
    alert_rule_test:
      - {eval_time: 10m, alertname: ManyNodesLost, exp_alerts: []}

  - name: ManyNodesLost leaves the page to SlurmUnreachable
    interval: 1m
    input_series:
      - {series: 'hpc_node_up{cluster="a", node="n1"}', values: 0x10}
      - {series: 'hpc_node_up{cluster="a", node="n2"}', values: 0x10}
      - {series: 'hpc_node_up{cluster="a", node="n3"}', values: 0x10}
      - {series: 'hpc_slurm_up{cluster="a"}', values: 0x10}
    alert_rule_test:
      - {eval_time: 10m, alertname: ManyNodesLost, exp_alerts: []}

  - name: NodeLoadRunaway fires on the node's own figure, or else slurmd's
    interval: 1m
    input_series:
      - {series: 'hpc_node_load5{cluster="a", node="n1"}', values: 640x20}
      - {series: 'hpc_node_cpus{cluster="a", node="n1"}', values: 64x20}
      - {series: 'hpc_slurm_node_load{cluster="a", node="n1"}', values: 384x20}
      - {series: 'hpc_slurm_node_load{cluster="a", node="n2"}', values: 384x20}
      - {series: 'hpc_slurm_node_cpus{cluster="a", node="n1"}', values: 64x20}
      - {series: 'hpc_slurm_node_cpus{cluster="a", node="n2"}', values: 64x20}
    alert_rule_test:
      - eval_time: 20m
        alertname: NodeLoadRunaway
        exp_alerts:
          - exp_labels: {cluster: a, node: n1, severity: warning}
            exp_annotations:
              summary: The load on n1 is 10 times its number of CPUs
              description: Look for a job with too many threads, or processes stuck in I/O, with `top -H`.
          - exp_labels: {cluster: a, node: n2, severity: warning}
            exp_annotations:
              summary: The load on n2 is 6 times its number of CPUs
              description: Look for a job with too many threads, or processes stuck in I/O, with `top -H`.

  - name: NodeLoadRunaway ignores a full node, a burn-in and a stale figure
    interval: 1m
    input_series:
      - {series: 'hpc_node_load5{cluster="a", node="n1"}', values: 130x20}
      - {series: 'hpc_node_load5{cluster="a", node="m1"}', values: 640x20}
      - {series: 'hpc_node_load5{cluster="a", node="m2"}', values: 640x20}
      - {series: 'hpc_node_cpus{cluster="a", node="n1"}', values: 64x20}
      - {series: 'hpc_node_cpus{cluster="a", node="m1"}', values: 64x20}
      - {series: 'hpc_node_cpus{cluster="a", node="m2"}', values: 64x20}
      - {series: 'hpc_slurm_node_load{cluster="a", node="n2"}', values: 640x20}
      - {series: 'hpc_slurm_node_cpus{cluster="a", node="n2"}', values: 64x20}
      - {series: 'hpc_slurm_node_flag{cluster="a", node="n2", flag="not_responding"}', values: 1x20}
      - {series: 'hpc_slurm_node_flag{cluster="a", node="m1", flag="maintenance"}', values: 1x20}
      - {series: 'hpc_slurm_node_reason_info{cluster="a", node="m2", reason="Planned upgrade"}', values: 1x20}
    alert_rule_test:
      - {eval_time: 20m, alertname: NodeLoadRunaway, exp_alerts: []}

  - name: NodeMemoryLow fires if jobs do not explain it, or the node stalls
    interval: 1m
    input_series:
      - {series: 'hpc_node_memory_bytes{cluster="a", node="n1"}', values: 1000x25}
      - {series: 'hpc_node_memory_bytes{cluster="a", node="n2"}', values: 1000x25}
      - {series: 'hpc_node_memory_available_bytes{cluster="a", node="n1"}', values: 20x25}
      - {series: 'hpc_node_memory_available_bytes{cluster="a", node="n2"}', values: 20x25}
      - {series: 'hpc_slurm_node_memory_allocated_bytes{cluster="a", node="n1"}', values: 950x25}
      - {series: 'hpc_slurm_node_memory_allocated_bytes{cluster="a", node="n2"}', values: 950x25}
      - {series: 'hpc_job_memory_bytes{cluster="a", node="n1", job_id="7"}', values: 100x25}
      - {series: 'hpc_job_memory_bytes{cluster="a", node="n2", job_id="8"}', values: 940x25}
      - series: 'hpc_node_pressure_seconds_total{cluster="a", node="n2", resource="memory", tasks="full"}'
        values: 0+30x25
    alert_rule_test:
      - eval_time: 25m
        alertname: NodeMemoryLow
        exp_alerts:
          - exp_labels: {cluster: a, node: n1, severity: warning}
            exp_annotations:
              summary: Node n1 has 2% of its memory left
              description: >-
                Something other than jobs is using the memory, or the shortage is stalling the node. Check `top -o %MEM`
                and /dev/shm.
          - exp_labels: {cluster: a, node: n2, severity: warning}
            exp_annotations:
              summary: Node n2 has 2% of its memory left
              description: >-
                Something other than jobs is using the memory, or the shortage is stalling the node. Check `top -o %MEM`
                and /dev/shm.

  - name: NodeMemoryLow ignores a node full of its jobs' own data
    interval: 1m
    input_series:
      - {series: 'hpc_node_memory_bytes{cluster="a", node="n1"}', values: 1000x25}
      - {series: 'hpc_node_memory_bytes{cluster="a", node="n2"}', values: 1000x25}
      - {series: 'hpc_node_memory_available_bytes{cluster="a", node="n1"}', values: 20x25}
      - {series: 'hpc_node_memory_available_bytes{cluster="a", node="n2"}', values: 20x25}
      - {series: 'hpc_job_memory_bytes{cluster="a", node="n1", job_id="7"}', values: 470x25}
      - {series: 'hpc_job_memory_bytes{cluster="a", node="n1", job_id="8"}', values: 470x25}
      - series: 'hpc_node_pressure_seconds_total{cluster="a", node="n1", resource="memory", tasks="full"}'
        values: 0+1x25
      - {series: 'hpc_slurm_node_memory_allocated_bytes{cluster="a", node="n2"}', values: 950x25}
    alert_rule_test:
      - {eval_time: 25m, alertname: NodeMemoryLow, exp_alerts: []}

  - name: NodeSwapping fires while pages keep coming in
    interval: 1m
    input_series:
      - {series: 'hpc_node_swapped_pages_total{cluster="a", node="n1", direction="in"}', values: 0+300000x25}
    alert_rule_test:
      - eval_time: 25m
        alertname: NodeSwapping
        exp_alerts:
          - exp_labels: {cluster: a, node: n1, severity: warning}
            exp_annotations:
              summary: Node n1 reads 5000 pages a second from swap
              description: Jobs there run very slowly. Find what is using the memory with `top -o %MEM`.

  - name: NodeSwapping ignores one burst, and pages that only go out
    interval: 1m
    input_series:
      - series: 'hpc_node_swapped_pages_total{cluster="a", node="n1", direction="in"}'
        values: 0+300000x5 1500000+600x19
      - {series: 'hpc_node_swapped_pages_total{cluster="a", node="n1", direction="out"}', values: 0+300000x25}
    alert_rule_test:
      - {eval_time: 18m, alertname: NodeSwapping, exp_alerts: []}
      - {eval_time: 25m, alertname: NodeSwapping, exp_alerts: []}

  - name: NodeIoWaitHigh fires
    interval: 1m
    input_series:
      - {series: 'hpc_node_cpu_seconds_total{cluster="a", node="n1", mode="iowait"}', values: 0+360x40}
      - {series: 'hpc_node_cpus{cluster="a", node="n1"}', values: 8x40}
    alert_rule_test:
      - eval_time: 40m
        alertname: NodeIoWaitHigh
        exp_alerts:
          - exp_labels: {cluster: a, node: n1, severity: warning}
            exp_annotations:
              summary: CPUs on n1 spend 75% of their time waiting for I/O
              description: Find the slow device with `iostat -x 5` and `nfsiostat 5`.

  - name: NodeIoWaitHigh ignores a busy node with two CPUs waiting
    interval: 1m
    input_series:
      - {series: 'hpc_node_cpu_seconds_total{cluster="a", node="n1", mode="iowait"}', values: 0+120x40}
      - {series: 'hpc_node_cpu_seconds_total{cluster="a", node="n1", mode="user"}', values: 0+360x40}
      - {series: 'hpc_node_cpus{cluster="a", node="n1"}', values: 8x40}
    alert_rule_test:
      - {eval_time: 40m, alertname: NodeIoWaitHigh, exp_alerts: []}

  - name: NodeHot fires near the chip's own limit
    interval: 1m
    input_series:
      - {series: 'hpc_node_temperature_celsius{cluster="a", node="n1", chip="coretemp"}', values: 88x20}
      - {series: 'hpc_node_temperature_critical_celsius{cluster="a", node="n1", chip="coretemp"}', values: 90x20}
      - {series: 'hpc_node_temperature_celsius{cluster="a", node="n2", chip="k10temp"}', values: 99x20}
    alert_rule_test:
      - eval_time: 20m
        alertname: NodeHot
        exp_alerts:
          - exp_labels: {cluster: a, node: n1, chip: coretemp, severity: warning}
            exp_annotations:
              summary: coretemp on n1 is at 88 °C, near its limit
              description: Check its fans and inlet temperature with `ipmitool sdr`.
          - exp_labels: {cluster: a, node: n2, chip: k10temp, severity: warning}
            exp_annotations:
              summary: k10temp on n2 is at 99 °C, near its limit
              description: Check its fans and inlet temperature with `ipmitool sdr`.

  - name: NodeHot ignores a hot minute, a high limit and nonsense from firmware
    interval: 1m
    input_series:
      - {series: 'hpc_node_temperature_celsius{cluster="a", node="n1", chip="coretemp"}', values: 88x17 100 100 100}
      - {series: 'hpc_node_temperature_critical_celsius{cluster="a", node="n1", chip="coretemp"}', values: 100x20}
      - {series: 'hpc_node_temperature_celsius{cluster="a", node="n1", chip="acpitz"}', values: 17x20}
      - {series: 'hpc_node_temperature_critical_celsius{cluster="a", node="n1", chip="acpitz"}', values: 20x20}
      - {series: 'hpc_node_temperature_celsius{cluster="a", node="n1", chip="nct6775"}', values: 115x20}
    alert_rule_test:
      - {eval_time: 20m, alertname: NodeHot, exp_alerts: []}

  - name: NodeEccErrorsCorrected fires
    interval: 1m
    input_series:
      - {series: 'hpc_node_ecc_errors_total{cluster="a", node="n1", kind="corrected"}', values: 0+20x30}
    alert_rule_test:
      - eval_time: 30m
        alertname: NodeEccErrorsCorrected
        exp_alerts:
          - exp_labels: {cluster: a, node: n1, severity: warning}
            exp_annotations:
              summary: Node n1 is correcting many memory errors
              description: A DIMM may be about to fail. Find it with `ras-mc-ctl --error-count`.

  - name: NodeEccErrorsCorrected ignores a few, old ones and a reboot
    interval: 1m
    input_series:
      - {series: 'hpc_node_ecc_errors_total{cluster="a", node="n1", kind="corrected"}', values: 0+1x30}
      - {series: 'hpc_node_ecc_errors_total{cluster="a", node="n2", kind="corrected"}', values: 9000x10 2x19}
    alert_rule_test:
      - {eval_time: 30m, alertname: NodeEccErrorsCorrected, exp_alerts: []}

  - name: NodeEccErrorsUncorrected fires for one
    interval: 1m
    input_series:
      - {series: 'hpc_node_ecc_errors_total{cluster="a", node="n1", kind="uncorrected"}', values: 0x5 1x4}
    alert_rule_test:
      - {eval_time: 4m, alertname: NodeEccErrorsUncorrected, exp_alerts: []}
      - eval_time: 10m
        alertname: NodeEccErrorsUncorrected
        exp_alerts:
          - exp_labels: {cluster: a, node: n1, severity: warning}
            exp_annotations:
              summary: Node n1 has had a memory error that it could not correct
              description: Drain it, and find the DIMM with `ras-mc-ctl --error-count`.

  - name: NodeEccErrorsUncorrected ignores an old one, a reboot and one during maintenance
    interval: 1m
    input_series:
      - {series: 'hpc_node_ecc_errors_total{cluster="a", node="n1", kind="uncorrected"}', values: 1x20}
      - {series: 'hpc_node_ecc_errors_total{cluster="a", node="n2", kind="uncorrected"}', values: 1x5 0x14}
      - {series: 'hpc_node_ecc_errors_total{cluster="a", node="m2", kind="uncorrected"}', values: 0x5 1x14}
      - {series: 'hpc_slurm_node_reason_info{cluster="a", node="m2", reason="maint memtest"}', values: 1x10 stale}
    alert_rule_test:
      - {eval_time: 20m, alertname: NodeEccErrorsUncorrected, exp_alerts: []}

  - name: NodeNetworkErrors fires
    interval: 1m
    input_series:
      - series: 'hpc_node_network_errors_total{cluster="a", node="n1", device="eth0", direction="receive"}'
        values: 0+600x25
    alert_rule_test:
      - eval_time: 25m
        alertname: NodeNetworkErrors
        exp_alerts:
          - exp_labels: {cluster: a, node: n1, device: eth0, severity: warning}
            exp_annotations:
              summary: eth0 on n1 has 10 bad packets a second
              description: Check `ethtool -S eth0`, then the cable and the switch port.

  - name: NodeNetworkErrors ignores wifi and a trickle
    interval: 1m
    input_series:
      - series: 'hpc_node_network_errors_total{cluster="a", node="n1", device="wlp2s0", direction="receive"}'
        values: 0+600x25
      - series: 'hpc_node_network_errors_total{cluster="a", node="n1", device="eth0", direction="receive"}'
        values: 90000+5x25
    alert_rule_test:
      - {eval_time: 25m, alertname: NodeNetworkErrors, exp_alerts: []}

  - name: NodeInfinibandErrors fires
    interval: 1m
    input_series:
      - series: 'hpc_node_infiniband_errors_total{cluster="a", node="n1", device="mlx5_0", port="1", kind="symbol_error"}'
        values: 0+30x30
      - series: 'hpc_node_infiniband_errors_total{cluster="a", node="n1", device="mlx5_0", port="1", kind="port_rcv_errors"}'
        values: 0+30x30
    alert_rule_test:
      - eval_time: 30m
        alertname: NodeInfinibandErrors
        exp_alerts:
          - exp_labels: {cluster: a, node: n1, device: mlx5_0, port: "1", severity: warning}
            exp_annotations:
              summary: mlx5_0 port 1 on n1 keeps having link errors
              description: Jobs that span this node slow down. Check `perfquery`, then reseat or replace the cable.

  - name: NodeInfinibandErrors ignores congestion and one burst
    interval: 1m
    input_series:
      - series: 'hpc_node_infiniband_errors_total{cluster="a", node="n1", device="mlx5_0", port="1", kind="port_xmit_discards"}'
        values: 0+900x30
      - series: 'hpc_node_infiniband_errors_total{cluster="a", node="n1", device="mlx5_0", port="1", kind="symbol_error"}'
        values: 0x2 5000x27
    alert_rule_test:
      - {eval_time: 12m, alertname: NodeInfinibandErrors, exp_alerts: []}
      - {eval_time: 19m, alertname: NodeInfinibandErrors, exp_alerts: []}
      - {eval_time: 30m, alertname: NodeInfinibandErrors, exp_alerts: []}

  - name: NodeInfinibandDown fires for a port that was in use
    interval: 1m
    input_series:
      - {series: 'hpc_node_infiniband_active{cluster="a", node="n1", device="mlx5_0", port="1"}', values: 0x20}
      - series: 'hpc_node_infiniband_bytes_total{cluster="a", node="n1", device="mlx5_0", port="1", direction="receive"}'
        values: 5e12x20
      - {series: 'hpc_node_infiniband_active{cluster="a", node="n2", device="mlx5_0", port="1"}', values: 1x5 0x14}
    alert_rule_test:
      - eval_time: 20m
        alertname: NodeInfinibandDown
        exp_alerts:
          - exp_labels: {cluster: a, node: n1, device: mlx5_0, port: "1", severity: warning}
            exp_annotations:
              summary: mlx5_0 port 1 on n1 has lost its link
              description: Check `ibstat mlx5_0`, the cable and the subnet manager.
          - exp_labels: {cluster: a, node: n2, device: mlx5_0, port: "1", severity: warning}
            exp_annotations:
              summary: mlx5_0 port 1 on n2 has lost its link
              description: Check `ibstat mlx5_0`, the cable and the subnet manager.

  - name: NodeInfinibandDown ignores a port that has no cable
    interval: 1m
    input_series:
      - {series: 'hpc_node_infiniband_active{cluster="a", node="n1", device="mlx5_0", port="1"}', values: 1x20}
      - series: 'hpc_node_infiniband_bytes_total{cluster="a", node="n1", device="mlx5_0", port="1", direction="receive"}'
        values: 5e12x20
      - {series: 'hpc_node_infiniband_active{cluster="a", node="n1", device="mlx5_1", port="1"}', values: 0x20}
      - series: 'hpc_node_infiniband_bytes_total{cluster="a", node="n1", device="mlx5_1", port="1", direction="receive"}'
        values: 0x20
    alert_rule_test:
      - {eval_time: 20m, alertname: NodeInfinibandDown, exp_alerts: []}

  - name: NodeClockOff fires for a clock that is behind
    interval: 1m
    input_series:
      - {series: 'hpc_node_clock_offset_seconds{cluster="a", node="n1"}', values: -90x20}
    alert_rule_test:
      - eval_time: 20m
        alertname: NodeClockOff
        exp_alerts:
          - exp_labels: {cluster: a, node: n1, severity: warning}
            exp_annotations:
              summary: The clock on n1 is off by 1.5 minutes
              description: >-
                MUNGE refuses a node whose clock is minutes off. Check `chronyc tracking` there and on the exporter's
                host.

  - name: NodeClockOff ignores two seconds, and a clock that is soon set
    interval: 1m
    input_series:
      - {series: 'hpc_node_clock_offset_seconds{cluster="a", node="n1"}', values: 2x20}
      - {series: 'hpc_node_clock_offset_seconds{cluster="a", node="n2"}', values: 400x10 0x9}
    alert_rule_test:
      - {eval_time: 20m, alertname: NodeClockOff, exp_alerts: []}

  - name: a planned reason may have several lines
    interval: 1m
    input_series:
      - {series: 'hpc_slurm_node_flag{cluster="a", node="n1", flag="drain"}', values: 1x120}
      - {series: 'hpc_slurm_node_state{cluster="a", node="n1", state="idle"}', values: 1x120}
      - {series: 'hpc_slurm_node_reason_info{cluster="a", node="n1", reason="planned: BIOS\nticket 7"}', values: 1x120}
    alert_rule_test:
      - {eval_time: 2h, alertname: NodeDrained, exp_alerts: []}

  - name: NodeMemoryLow leaves huge pages out
    interval: 1m
    input_series:
      - {series: 'hpc_node_memory_bytes{node="n1"}', values: 500x20}
      - {series: 'hpc_node_memory_huge_pages_bytes{node="n1"}', values: 480x20}
      - {series: 'hpc_node_memory_available_bytes{node="n1"}', values: 12x20}
      - {series: 'hpc_node_memory_bytes{node="n2"}', values: 500x20}
      - {series: 'hpc_node_memory_huge_pages_bytes{node="n2"}', values: 480x20}
      - {series: 'hpc_node_memory_available_bytes{node="n2"}', values: 0.5x20}
    alert_rule_test:
      - eval_time: 20m
        alertname: NodeMemoryLow
        exp_alerts:
          - exp_labels: {node: n2, severity: warning}
            exp_annotations:
              summary: Node n2 has 2.5% of its memory left
              description: >-
                Something other than jobs is using the memory, or the shortage is stalling the node. Check `top -o %MEM`
                and /dev/shm.

  - name: NodeHot judges a sensor by its own limit
    interval: 1m
    input_series:
      - {series: 'hpc_node_temperature_celsius{node="n1", chip="nvme"}', values: 83x20}
      - {series: 'hpc_node_temperature_nearest_limit_celsius{node="n1", chip="nvme"}', values: 36x20}
      - {series: 'hpc_node_temperature_critical_celsius{node="n1", chip="nvme"}', values: 82x20}
      - {series: 'hpc_node_temperature_celsius{node="n2", chip="nvme"}', values: 95x20}
      - {series: 'hpc_node_temperature_nearest_limit_celsius{node="n2", chip="nvme"}', values: 80x20}
      - {series: 'hpc_node_temperature_critical_celsius{node="n2", chip="nvme"}', values: 82x20}
    alert_rule_test:
      - eval_time: 20m
        alertname: NodeHot
        exp_alerts:
          - exp_labels: {node: n2, chip: nvme, severity: warning}
            exp_annotations:
              summary: nvme on n2 is at 80 °C, near its limit
              description: Check its fans and inlet temperature with `ipmitool sdr`.

  - name: NodeIoWaitHigh ignores a counter that slips back
    interval: 1m
    input_series:
      - {series: 'hpc_node_cpu_seconds_total{node="n1", mode="iowait"}', values: 20000-0.1x40}
      - {series: 'hpc_node_cpus{node="n1"}', values: 4x40}
    alert_rule_test:
      - {eval_time: 40m, alertname: NodeIoWaitHigh, exp_alerts: []}

  - name: NodeEccErrorsUncorrected lasts until a reboot
    interval: 1m
    input_series:
      - {series: 'hpc_node_ecc_errors_total{node="n1", kind="uncorrected"}', values: 0x4 1x70 0x5}
    alert_rule_test:
      - eval_time: 75m
        alertname: NodeEccErrorsUncorrected
        exp_alerts:
          - exp_labels: {node: n1, severity: warning}
            exp_annotations:
              summary: Node n1 has had a memory error that it could not correct
              description: Drain it, and find the DIMM with `ras-mc-ctl --error-count`.
      - {eval_time: 80m, alertname: NodeEccErrorsUncorrected, exp_alerts: []}

  - name: NodeInfinibandErrors fires for a counter at its maximum
    interval: 1m
    input_series:
      - series: 'hpc_node_infiniband_errors_total{node="n1", device="mlx5_0", port="1", kind="symbol_error"}'
        values: 0 30000 65535x40
      - series: 'hpc_node_infiniband_errors_total{node="n2", device="mlx5_0", port="1", kind="local_link_integrity_errors"}'
        values: 0 7 15x40
      - series: 'hpc_node_infiniband_errors_total{node="n3", device="mlx5_0", port="1", kind="port_xmit_discards"}'
        values: 65535x42
      - series: 'hpc_node_infiniband_errors_total{node="n4", device="mlx5_0", port="1", kind="symbol_error"}'
        values: 255x42
    alert_rule_test:
      - eval_time: 40m
        alertname: NodeInfinibandErrors
        exp_alerts:
          - exp_labels: {node: n1, device: mlx5_0, port: "1", severity: warning}
            exp_annotations:
              summary: mlx5_0 port 1 on n1 keeps having link errors
              description: Jobs that span this node slow down. Check `perfquery`, then reseat or replace the cable.
          - exp_labels: {node: n2, device: mlx5_0, port: "1", severity: warning}
            exp_annotations:
              summary: mlx5_0 port 1 on n2 keeps having link errors
              description: Jobs that span this node slow down. Check `perfquery`, then reseat or replace the cable.

  - name: NodeInfinibandFlapping fires at the third loss, by the counter or the state
    interval: 1m
    input_series:
      - series: 'hpc_node_infiniband_errors_total{node="n1", device="mlx5_0", port="1", kind="link_downed"}'
        values: 0x4 1x4 2x4 3x10
      - {series: 'hpc_node_infiniband_active{node="n2", device="mlx5_0", port="1"}', values: 1x3 0 1x3 0 1x3 0 1x10}
    alert_rule_test:
      - {eval_time: 12m, alertname: NodeInfinibandFlapping, exp_alerts: []}
      - eval_time: 20m
        alertname: NodeInfinibandFlapping
        exp_alerts:
          - exp_labels: {node: n1, device: mlx5_0, port: "1", severity: warning}
            exp_annotations:
              summary: mlx5_0 port 1 on n1 keeps losing its link
              description: Jobs that span this node may fail. Drain it, then reseat or replace the cable.
          - exp_labels: {node: n2, device: mlx5_0, port: "1", severity: warning}
            exp_annotations:
              summary: mlx5_0 port 1 on n2 keeps losing its link
              description: Jobs that span this node may fail. Drain it, then reseat or replace the cable.

  - name: NodeInfinibandFlapping ignores one loss, old losses and a reboot
    interval: 1m
    input_series:
      - series: 'hpc_node_infiniband_errors_total{node="n1", device="mlx5_0", port="1", kind="link_downed"}'
        values: 40x9 41x10
      - series: 'hpc_node_infiniband_errors_total{node="n2", device="mlx5_0", port="1", kind="link_downed"}'
        values: 40x9 0x10
    alert_rule_test:
      - {eval_time: 20m, alertname: NodeInfinibandFlapping, exp_alerts: []}

  - name: NodeInfinibandDown lasts until the link is back, on a port that counts nothing
    interval: 1m
    input_series:
      - {series: 'hpc_node_infiniband_active{node="n1", device="mlx5_0", port="1"}', values: 1x4 0x45 1x5}
    alert_rule_test:
      - eval_time: 50m
        alertname: NodeInfinibandDown
        exp_alerts:
          - exp_labels: {node: n1, device: mlx5_0, port: "1", severity: warning}
            exp_annotations:
              summary: mlx5_0 port 1 on n1 has lost its link
              description: Check `ibstat mlx5_0`, the cable and the subnet manager.
      - {eval_time: 55m, alertname: NodeInfinibandDown, exp_alerts: []}
