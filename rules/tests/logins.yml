# All series are synthetic. Run these with `forewarn test`, or with promtool on the exported rules.
rule_files: [../logins.yml]
tests:
  - name: LoginNodeCpuHog fires, but not for a compile, a modest user or a workstation
    interval: 1m
    input_series:
      - {series: 'hpc_node_login_info{cluster="a", node="login1"}', values: 1x21}
      - {series: 'hpc_node_cpus{cluster="a", node="login1"}', values: 32x21}
      - {series: 'hpc_node_user_cpus{cluster="a", node="login1", user="ana"}', values: 16x21}
      - {series: 'hpc_node_user_cpus{cluster="a", node="login1", user="bo"}', values: 14x14 1x6}
      - {series: 'hpc_node_user_cpus{cluster="a", node="login1", user="cy"}', values: 2x21}
      - {series: 'hpc_node_cpus{cluster="a", node="desk"}', values: 8x21}
      - {series: 'hpc_node_user_cpus{cluster="a", node="desk", user="dov"}', values: 8x21}
    alert_rule_test:
      - {eval_time: 14m, alertname: LoginNodeCpuHog, exp_alerts: []}
      - eval_time: 21m
        alertname: LoginNodeCpuHog
        exp_alerts:
          - exp_labels: {cluster: a, node: login1, user: ana, severity: warning}
            exp_annotations:
              summary: ana keeps 50% of the CPUs busy on the login node login1
              description: Others' sessions there slow down. See what runs with `top`, and ask the user to run it as a job.

  - name: LoginNodeMemoryHog fires, but not for a moment's peak, a workstation or a node under maintenance
    interval: 1m
    input_series:
      - {series: 'hpc_node_login_info{cluster="a", node="login1"}', values: 1x16}
      - {series: 'hpc_node_memory_bytes{cluster="a", node="login1"}', values: 100x16}
      - {series: 'hpc_node_user_memory_bytes{cluster="a", node="login1", user="ana"}', values: 60x16}
      - {series: 'hpc_node_user_memory_bytes{cluster="a", node="login1", user="bo"}', values: 5x9 35x6}
      - {series: 'hpc_node_memory_bytes{cluster="a", node="desk"}', values: 100x16}
      - {series: 'hpc_node_user_memory_bytes{cluster="a", node="desk", user="dov"}', values: 90x16}
      - {series: 'hpc_node_login_info{cluster="a", node="m1"}', values: 1x16}
      - {series: 'hpc_node_memory_bytes{cluster="a", node="m1"}', values: 100x16}
      - {series: 'hpc_node_user_memory_bytes{cluster="a", node="m1", user="eve"}', values: 90x16}
      - {series: 'hpc_slurm_node_flag{cluster="a", node="m1", flag="maintenance"}', values: 1x16}
    alert_rule_test:
      - {eval_time: 10m, alertname: LoginNodeMemoryHog, exp_alerts: []}
      - eval_time: 16m
        alertname: LoginNodeMemoryHog
        exp_alerts:
          - exp_labels: {cluster: a, node: login1, user: ana, severity: warning}
            exp_annotations:
              summary: ana holds 60% of the memory on the login node login1
              description: >-
                If it runs out, others' processes may be killed. See what holds it with `top -o %MEM` and in /dev/shm,
                and ask the user to run it as a job.
