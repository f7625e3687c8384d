groups:
  - name: nodes
    rules:
      # While Slurm is away, what it last said of a node still excuses it.
      - alert: NodeUnreachable
        expr: |
          max by (cluster, node) (hpc_node_up) == 0
          unless on (cluster, node) hpc_slurm_node_state{state="down"}
          unless on (cluster, node) hpc_slurm_node_flag{flag=~"maintenance|drain|fail|power.*|reboot.*"}
          unless on (cluster, node) (
            (
              last_over_time(hpc_slurm_node_state{state="down"}[3h])
              or last_over_time(hpc_slurm_node_flag{flag=~"maintenance|drain|fail|power.*|reboot.*"}[3h])
            )
            and on (cluster) hpc_slurm_up == 0
          )
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "Node {{ $labels.node }} does not answer forewarn"
          description: >-
            Its metrics and those of its jobs are missing, though Slurm has not taken it out of service.
            The exporter's log says why, as does `forewarn check --connect`.

      - alert: NodeDown
        expr: |
          max by (cluster, node, reason) (
            hpc_slurm_node_reason_info and on (cluster, node) hpc_slurm_node_state{state="down"}
          )
          unless on (cluster, node) hpc_slurm_node_flag{flag=~"maintenance|reboot.*"}
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "Slurm has marked {{ $labels.node }} down: {{ $labels.reason }}"
          description: >-
            It runs no jobs. Check the node and its slurmd, then run
            `scontrol update node={{ $labels.node }} state=resume`.

      - alert: NodeDrained
        expr: |
          max by (cluster, node, reason) (
            hpc_slurm_node_reason_info and on (cluster, node) hpc_slurm_node_flag{flag=~"drain|fail"}
          )
          unless on (cluster, node) hpc_slurm_node_state{state="down"}
          unless on (cluster, node) hpc_slurm_node_flag{flag=~"maintenance|power_down|powering_down|reboot.*"}
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "Node {{ $labels.node }} is drained: {{ $labels.reason }}"
          description: >-
            It starts no new jobs. Deal with the reason, then run
            `scontrol update node={{ $labels.node }} state=resume`.
