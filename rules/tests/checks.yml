# All series are synthetic. Run these with `forewarn test`, or with promtool on the exported rules.
rule_files: [../checks.yml]
tests:
  - name: NodeCheckFailing fires, and goes on when the words change
    interval: 1m
    input_series:
      - series: 'hpc_node_check_failure_info{cluster="a", node="n1", check="tmp", result="exit status 1, warning", output="91% full"}'
        values: 1x3 stale
      - series: 'hpc_node_check_failure_info{cluster="a", node="n1", check="tmp", result="exit status 2, critical", output="99% full"}'
        values: _x3 1x6
      - series: 'hpc_node_check_failure_info{cluster="a", node="n1", check="nhc", result="timed out after 20s"}'
        values: 1x9
    alert_rule_test:
      - eval_time: 9m
        alertname: NodeCheckFailing
        exp_alerts:
          - exp_labels: {cluster: a, node: n1, check: tmp, severity: warning}
            exp_annotations:
              summary: "The check tmp fails on n1: 99% full"
              description: >-
                Its result: exit status 2, critical. To see all that it says, run its command from `exporter.checks` on
                n1, as forewarn's account.
          - exp_labels: {cluster: a, node: n1, check: nhc, severity: warning}
            exp_annotations:
              summary: "The check nhc fails on n1: timed out after 20s"
              description: >-
                Its result: timed out after 20s. To see all that it says, run its command from `exporter.checks` on n1,
                as forewarn's account.

  - name: NodeCheckFailing ignores one bad run, and a node under maintenance
    interval: 1m
    input_series:
      - {series: 'hpc_node_check_failure_info{cluster="a", node="n1", check="tmp", result="exit status 1"}', values: _x4 1x5}
      - {series: 'hpc_node_check_failure_info{cluster="a", node="m1", check="tmp", result="exit status 1"}', values: 1x9}
      - {series: 'hpc_slurm_node_flag{cluster="a", node="m1", flag="maintenance"}', values: 1x9}
    alert_rule_test:
      - {eval_time: 9m, alertname: NodeCheckFailing, exp_alerts: []}
