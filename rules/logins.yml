groups:
  - name: login nodes
    rules:
      # `for` outlasts a compile.
      - alert: LoginNodeCpuHog
        expr: |
          max by (cluster, node, user) (hpc_node_user_cpus and on (cluster, node) hpc_node_login_info)
          / on (cluster, node) group_left () max by (cluster, node) (hpc_node_cpus)
          > 0.3  # threshold (share)
          unless on (cluster, node) forewarn:node_in_maintenance
          unless on (cluster) forewarn:cluster_in_maintenance
        for: 20m
        keep_firing_for: 5m
        labels:
          severity: warning
        annotations:
          summary: >-
            {{ $labels.user }} keeps {{ template "forewarn.percent" $value }} of the CPUs busy on the login node
            {{ $labels.node }}
          description: Others' sessions there slow down. See what runs with `top`, and ask the user to run it as a job.

      - alert: LoginNodeMemoryHog
        expr: |
          max by (cluster, node, user) (hpc_node_user_memory_bytes and on (cluster, node) hpc_node_login_info)
          / on (cluster, node) group_left () max by (cluster, node) (hpc_node_memory_bytes)
          > 0.3  # threshold (share)
          unless on (cluster, node) forewarn:node_in_maintenance
          unless on (cluster) forewarn:cluster_in_maintenance
        for: 15m
        keep_firing_for: 5m
        labels:
          severity: warning
        annotations:
          summary: >-
            {{ $labels.user }} holds {{ template "forewarn.percent" $value }} of the memory on the login node
            {{ $labels.node }}
          description: >-
            If it runs out, others' processes may be killed. See what holds it with `top -o %MEM` and in /dev/shm, and
            ask the user to run it as a job.
