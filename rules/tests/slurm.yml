# All series are synthetic. Run these with `forewarn test`, or with promtool on the exported rules.
rule_files: [../slurm.yml]
tests:
  - name: SlurmUnreachable fires for the one cluster
    interval: 1m
    input_series:
      - {series: 'hpc_slurm_up{cluster="a"}', values: 0x10}
      - {series: 'hpc_slurm_up{cluster="b"}', values: 1x10}
    alert_rule_test:
      - eval_time: 10m
        alertname: SlurmUnreachable
        exp_alerts:
          - exp_labels: {cluster: a, severity: critical}
            exp_annotations:
              summary: Slurm's controller does not answer
              description: No job can be submitted or started. If `scontrol ping` works, read the exporter's log.

  - name: SlurmUnreachable ignores a restart
    interval: 1m
    input_series:
      - {series: 'hpc_slurm_up{cluster="a"}', values: 1x7 0x2}
    alert_rule_test:
      - {eval_time: 10m, alertname: SlurmUnreachable, exp_alerts: []}

  - name: SlurmControllerSlow fires
    interval: 1m
    input_series:
      - {series: 'hpc_slurm_up{cluster="a"}', values: 1x20}
      - {series: 'forewarn_poll_duration_seconds{cluster="a", scope="slurm"}', values: 12x20}
    alert_rule_test:
      - eval_time: 20m
        alertname: SlurmControllerSlow
        exp_alerts:
          - exp_labels: {cluster: a, severity: warning}
            exp_annotations:
              summary: Slurm takes 12 s to list its nodes and jobs
              description: Users' commands are just as slow. Look for a flood of requests in `sdiag`.

  - name: SlurmControllerSlow ignores a large queue, a slow node and a controller that is down
    interval: 1m
    input_series:
      - {series: 'forewarn_poll_duration_seconds{cluster="a", scope="slurm"}', values: 2x20}
      - {series: 'forewarn_poll_duration_seconds{cluster="a", scope="node", node="n1"}', values: 12x20}
      - {series: 'hpc_slurm_up{cluster="b"}', values: 0x20}
      - {series: 'forewarn_poll_duration_seconds{cluster="b", scope="slurm"}', values: 20x20}
    alert_rule_test:
      - {eval_time: 20m, alertname: SlurmControllerSlow, exp_alerts: []}

  - name: SlurmControllerSaturated fires
    interval: 1m
    input_series:
      - {series: 'hpc_slurm_controller_threads{cluster="a"}', values: 250x15}
    alert_rule_test:
      - eval_time: 15m
        alertname: SlurmControllerSaturated
        exp_alerts:
          - exp_labels: {cluster: a, severity: warning}
            exp_annotations:
              summary: Slurm's controller is serving 250 requests at once
              description: It is near its limit, where commands time out. Look for a flood of requests in `sdiag`.

  - name: SlurmControllerSaturated ignores a burst
    interval: 1m
    input_series:
      - {series: 'hpc_slurm_controller_threads{cluster="a"}', values: 3x8 256x2 3x3}
    alert_rule_test:
      - {eval_time: 15m, alertname: SlurmControllerSaturated, exp_alerts: []}

  - name: SlurmSchedulerSlow fires
    interval: 1m
    input_series:
      - {series: 'hpc_slurm_scheduler_last_cycle_seconds{cluster="a", scheduler="main"}', values: 25x20}
    alert_rule_test:
      - eval_time: 20m
        alertname: SlurmSchedulerSlow
        exp_alerts:
          - exp_labels: {cluster: a, severity: warning}
            exp_annotations:
              summary: A cycle of Slurm's main scheduler takes 25 s
              description: The controller does little else meanwhile. Check `sdiag` and SchedulerParameters.

  - name: SlurmSchedulerSlow ignores backfill
    interval: 1m
    input_series:
      - {series: 'hpc_slurm_scheduler_last_cycle_seconds{cluster="a", scheduler="main"}', values: 2x20}
      - {series: 'hpc_slurm_scheduler_last_cycle_seconds{cluster="a", scheduler="backfill"}', values: 120x20}
    alert_rule_test:
      - {eval_time: 20m, alertname: SlurmSchedulerSlow, exp_alerts: []}

  - name: SlurmDbdBacklogGrowing fires while it grows, and at its limit
    interval: 1m
    input_series:
      - {series: 'hpc_slurm_dbd_queue_messages{cluster="a"}', values: 0+100x30}
      - {series: 'hpc_slurm_dbd_queue_messages{cluster="b"}', values: 10000x30}
    alert_rule_test:
      - eval_time: 30m
        alertname: SlurmDbdBacklogGrowing
        exp_alerts:
          - exp_labels: {cluster: a, severity: warning}
            exp_annotations:
              summary: "3000 messages are waiting to go to slurmdbd"
              description: Accounting is lost once they reach MaxDBDMsgs. Check slurmdbd and its database.
          - exp_labels: {cluster: b, severity: warning}
            exp_annotations:
              summary: "10000 messages are waiting to go to slurmdbd"
              description: Accounting is lost once they reach MaxDBDMsgs. Check slurmdbd and its database.

  - name: SlurmDbdBacklogGrowing ignores one that is draining or small
    interval: 1m
    input_series:
      - {series: 'hpc_slurm_dbd_queue_messages{cluster="a"}', values: 5000-100x30}
      - {series: 'hpc_slurm_dbd_queue_messages{cluster="b"}', values: 0+5x30}
    alert_rule_test:
      - {eval_time: 30m, alertname: SlurmDbdBacklogGrowing, exp_alerts: []}

  - name: SlurmQueueStalled fires when nothing runs
    interval: 1m
    input_series:
      - {series: 'hpc_slurm_node_partition_info{cluster="a", node="n1", partition="batch"}', values: 1x40}
      - {series: 'hpc_slurm_node_state{cluster="a", node="n1", state="idle"}', values: 1x40}
      - {series: 'hpc_slurm_pending_jobs{cluster="a", partition="batch", reason="Priority"}', values: 9x40}
      - {series: 'hpc_slurm_pending_jobs{cluster="a", partition="batch", reason="Resources"}', values: 9x40}
      - {series: 'hpc_slurm_job_wait_seconds_count{cluster="a", partition="batch"}', values: 50x40}
    alert_rule_test:
      - {eval_time: 25m, alertname: SlurmQueueStalled, exp_alerts: []}
      - eval_time: 40m
        alertname: SlurmQueueStalled
        exp_alerts:
          - exp_labels: {cluster: a, partition: batch, severity: warning}
            exp_annotations:
              summary: No job starts in batch, with 1 of its nodes idle
              description: Check `sdiag`, slurmctld's log and `squeue -p batch --start`.

  - name: SlurmQueueStalled fires when the scheduler has stopped
    interval: 1m
    input_series:
      - {series: 'hpc_slurm_node_partition_info{cluster="a", node="n1", partition="batch"}', values: 1x40}
      - {series: 'hpc_slurm_node_state{cluster="a", node="n1", state="idle"}', values: 1x40}
      - {series: 'hpc_slurm_pending_jobs{cluster="a", partition="batch", reason="Resources"}', values: 9x40}
      - {series: 'hpc_slurm_job_wait_seconds_count{cluster="a", partition="batch"}', values: 50x40}
      - {series: 'hpc_slurm_partition_nodes{cluster="a", partition="batch", state="allocated"}', values: 3x40}
      - {series: 'hpc_slurm_scheduler_cycles_total{cluster="a", scheduler="main"}', values: 700x40}
    alert_rule_test:
      - eval_time: 40m
        alertname: SlurmQueueStalled
        exp_alerts:
          - exp_labels: {cluster: a, partition: batch, severity: warning}
            exp_annotations:
              summary: No job starts in batch, with 1 of its nodes idle
              description: Check `sdiag`, slurmctld's log and `squeue -p batch --start`.

  - name: SlurmQueueStalled ignores a node kept for a big job, across sdiag's midnight reset
    interval: 1m
    input_series:
      - {series: 'hpc_slurm_node_partition_info{cluster="a", node="n1", partition="batch"}', values: 1x40}
      - {series: 'hpc_slurm_node_state{cluster="a", node="n1", state="idle"}', values: 1x40}
      - {series: 'hpc_slurm_pending_jobs{cluster="a", partition="batch", reason="Priority"}', values: 9x40}
      - {series: 'hpc_slurm_pending_jobs{cluster="a", partition="batch", reason="Resources"}', values: 9x40}
      - {series: 'hpc_slurm_job_wait_seconds_count{cluster="a", partition="batch"}', values: 50x40}
      - {series: 'hpc_slurm_partition_nodes{cluster="a", partition="batch", state="allocated"}', values: 3x40}
      - {series: 'hpc_slurm_scheduler_cycles_total{cluster="a", scheduler="main"}', values: 1400+1x20 0+1x19}
    alert_rule_test:
      - {eval_time: 40m, alertname: SlurmQueueStalled, exp_alerts: []}

  - name: SlurmQueueStalled ignores a node that backfill has planned for
    interval: 1m
    input_series:
      - {series: 'hpc_slurm_node_partition_info{cluster="a", node="n1", partition="batch"}', values: 1x40}
      - {series: 'hpc_slurm_node_state{cluster="a", node="n1", state="idle"}', values: 1x40}
      - {series: 'hpc_slurm_pending_jobs{cluster="a", partition="batch", reason="Priority"}', values: 9x40}
      - {series: 'hpc_slurm_node_flag{cluster="a", node="n1", flag="planned"}', values: 1x40}
    alert_rule_test:
      - {eval_time: 40m, alertname: SlurmQueueStalled, exp_alerts: []}

  - name: SlurmQueueStalled ignores limits, dependencies and holds
    interval: 1m
    input_series:
      - {series: 'hpc_slurm_node_partition_info{cluster="a", node="n1", partition="batch"}', values: 1x40}
      - {series: 'hpc_slurm_node_state{cluster="a", node="n1", state="idle"}', values: 1x40}
      - series: 'hpc_slurm_pending_jobs{cluster="a", partition="batch", reason="QOSMaxJobsPerUserLimit"}'
        values: 9x40
      - {series: 'hpc_slurm_pending_jobs{cluster="a", partition="batch", reason="Dependency"}', values: 9x40}
      - {series: 'hpc_slurm_pending_jobs{cluster="a", partition="batch", reason="JobHeldUser"}', values: 9x40}
    alert_rule_test:
      - {eval_time: 40m, alertname: SlurmQueueStalled, exp_alerts: []}

  - name: SlurmQueueStalled ignores a queue that moves
    interval: 1m
    input_series:
      - {series: 'hpc_slurm_node_partition_info{cluster="a", node="n1", partition="batch"}', values: 1x40}
      - {series: 'hpc_slurm_node_state{cluster="a", node="n1", state="idle"}', values: 1x40}
      - {series: 'hpc_slurm_pending_jobs{cluster="a", partition="batch", reason="Priority"}', values: 9x40}
      - {series: 'hpc_slurm_job_wait_seconds_count{cluster="a", partition="batch"}', values: 50+1x40}
    alert_rule_test:
      - {eval_time: 40m, alertname: SlurmQueueStalled, exp_alerts: []}

  - name: SlurmQueueStalled ignores a partition that is down
    interval: 1m
    input_series:
      - {series: 'hpc_slurm_node_partition_info{cluster="a", node="n1", partition="batch"}', values: 1x40}
      - {series: 'hpc_slurm_node_state{cluster="a", node="n1", state="idle"}', values: 1x40}
      - {series: 'hpc_slurm_pending_jobs{cluster="a", partition="batch", reason="Priority"}', values: 9x40}
      - {series: 'hpc_slurm_partition_state{cluster="a", partition="batch", state="down"}', values: 1x40}
    alert_rule_test:
      - {eval_time: 40m, alertname: SlurmQueueStalled, exp_alerts: []}

  - name: SlurmQueueStalled ignores maintenance tomorrow
    interval: 1m
    input_series:
      - {series: 'hpc_slurm_node_partition_info{cluster="a", node="n1", partition="batch"}', values: 1x40}
      - {series: 'hpc_slurm_node_state{cluster="a", node="n1", state="idle"}', values: 1x40}
      - {series: 'hpc_slurm_pending_jobs{cluster="a", partition="batch", reason="Priority"}', values: 9x40}
      - {series: 'hpc_slurm_reservation_maintenance{cluster="a", reservation="r"}', values: 1x40}
      - {series: 'hpc_slurm_reservation_start_timestamp_seconds{cluster="a", reservation="r"}', values: 86400x40}
    alert_rule_test:
      - {eval_time: 40m, alertname: SlurmQueueStalled, exp_alerts: []}

  - name: SlurmWaitsGrowing fires when ten minutes become two hours
    interval: 1m
    input_series:
      - {series: 'hpc_slurm_job_wait_seconds_count{cluster="a", partition="batch"}', values: 1000+1x480}
      - series: 'hpc_slurm_job_wait_seconds_sum{cluster="a", partition="batch"}'
        values: 1000000+600x120 1079200+7200x359
    alert_rule_test:
      - eval_time: 310m
        alertname: SlurmWaitsGrowing
        exp_alerts:
          - exp_labels: {cluster: a, partition: batch, severity: info}
            exp_annotations:
              summary: Waits in batch have grown to 2.0 hours
              description: >-
                Look for lost nodes, or a flood of jobs from one user, with `sinfo -R` and `squeue -p batch -t pd`.

  - name: SlurmWaitsGrowing ignores waits that were long from the start
    interval: 1m
    input_series:
      - {series: 'hpc_slurm_job_wait_seconds_count{cluster="a", partition="batch"}', values: 0+1x310}
      - {series: 'hpc_slurm_job_wait_seconds_sum{cluster="a", partition="batch"}', values: 0+36000x310}
    alert_rule_test:
      - {eval_time: 120m, alertname: SlurmWaitsGrowing, exp_alerts: []}
      - {eval_time: 310m, alertname: SlurmWaitsGrowing, exp_alerts: []}

  - name: SlurmWaitsGrowing ignores the backlog after maintenance
    interval: 1m
    input_series:
      - {series: 'hpc_slurm_job_wait_seconds_count{cluster="a", partition="batch"}', values: 1000+1x480}
      - series: 'hpc_slurm_job_wait_seconds_sum{cluster="a", partition="batch"}'
        values: 1000000+600x120 1079200+7200x359
      - {series: 'hpc_slurm_reservation_active{cluster="a", reservation="r"}', values: 1x100 stale}
      - {series: 'hpc_slurm_reservation_maintenance{cluster="a", reservation="r"}', values: 1x100 stale}
    alert_rule_test:
      - {eval_time: 310m, alertname: SlurmWaitsGrowing, exp_alerts: []}

  - name: SlurmControllerSaturated goes by the controller's own limit
    interval: 1m
    input_series:
      - {series: 'hpc_slurm_controller_threads{cluster="a"}', values: 30x15}
      - {series: 'hpc_slurm_controller_threads_limit{cluster="a"}', values: 32x15}
      - {series: 'hpc_slurm_controller_threads{cluster="b"}', values: 30x15}
      - {series: 'hpc_slurm_controller_threads_limit{cluster="b"}', values: 64x15}
      - {series: 'hpc_slurm_controller_threads{cluster="c"}', values: 250x15}
      - {series: 'hpc_slurm_controller_threads_limit{cluster="c"}', values: 512x15}
    alert_rule_test:
      - eval_time: 15m
        alertname: SlurmControllerSaturated
        exp_alerts:
          - exp_labels: {cluster: a, severity: warning}
            exp_annotations:
              summary: Slurm's controller is serving 30 requests at once
              description: It is near its limit, where commands time out. Look for a flood of requests in `sdiag`.
