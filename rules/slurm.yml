groups:
  - name: slurm
    rules:
      - alert: SlurmUnreachable
        expr: |
          # only if: hpc_slurm_up == 0
          max by (cluster) (hpc_slurm_up) == 0
          unless on (cluster) forewarn:cluster_in_maintenance
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: Slurm's controller does not answer
          description: No job can be submitted or started. If `scontrol ping` works, read the exporter's log.

      - alert: SlurmControllerSlow
        expr: |
          min by (cluster) (avg_over_time(forewarn_poll_duration_seconds{scope="slurm"}[5m])) > 5  # threshold
          unless on (cluster) max_over_time(hpc_slurm_up[3m]) == 0
          unless on (cluster) forewarn:cluster_in_maintenance
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: Slurm takes {{ $value | printf "%.0f" }} s to list its nodes and jobs
          description: Users' commands are just as slow. Look for a flood of requests in `sdiag`.

      # The threshold is for the 256 threads that slurmctld had before 24.11. With another limit, it takes 80% of that.
      - alert: SlurmControllerSaturated
        expr: |
          (
            max by (cluster) (avg_over_time(hpc_slurm_controller_threads[5m])) > 200  # threshold
            unless on (cluster) hpc_slurm_controller_threads_limit > 256
            or max by (cluster) (avg_over_time(hpc_slurm_controller_threads[5m]))
            > max by (cluster) (hpc_slurm_controller_threads_limit != 256) * 0.8
          )
          unless on (cluster) forewarn:cluster_in_maintenance
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: Slurm's controller is serving {{ $value | printf "%.0f" }} requests at once
          description: It is near its limit, where commands time out. Look for a flood of requests in `sdiag`.

      # Backfill is left out: its cycles are meant to be long.
      - alert: SlurmSchedulerSlow
        expr: |
          max by (cluster) (hpc_slurm_scheduler_last_cycle_seconds{scheduler="main"}) > 10  # threshold
          unless on (cluster) forewarn:cluster_in_maintenance
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: A cycle of Slurm's main scheduler takes {{ $value | printf "%.0f" }} s
          description: The controller does little else meanwhile. Check `sdiag` and SchedulerParameters.

      # A queue that has reached MaxDBDMsgs, which is 10,000 or more, stops growing because records are being lost.
      - alert: SlurmDbdBacklogGrowing
        expr: |
          max by (cluster) (hpc_slurm_dbd_queue_messages) > 500  # threshold
          and on (cluster) (delta(hpc_slurm_dbd_queue_messages[10m]) > 0 or hpc_slurm_dbd_queue_messages > 9000)
          unless on (cluster) forewarn:cluster_in_maintenance
        for: 15m
        keep_firing_for: 10m
        labels:
          severity: warning
        annotations:
          summary: "{{ $value }} messages are waiting to go to slurmdbd"
          description: Accounting is lost once they reach MaxDBDMsgs. Check slurmdbd and its database.

      # Jobs wait only for the scheduler, nodes are free, and nothing starts. It is no fault if the scheduler is
      # running and may be saving those nodes for a job that needs more, or for a reservation.
      - alert: SlurmQueueStalled
        expr: |
          count by (cluster, partition) (
            max by (cluster, partition, node) (hpc_slurm_node_partition_info)
            and on (cluster, node) hpc_slurm_node_state{state="idle"}
            unless on (cluster, node) hpc_slurm_node_flag{flag!~"cloud|powered_down|dynamic.*"}
          )
          and on (cluster, partition) (
            hpc_slurm_pending_jobs{reason=~"None|Priority|Resources"} > 0
            unless on (cluster, partition) increase(hpc_slurm_job_wait_seconds_count[10m]) > 0
            unless on (cluster, partition) hpc_slurm_partition_state{state=~"down|inactive"}
            unless on (cluster, partition) hpc_slurm_pending_jobs{reason="ReqNodeNotAvail"} > 0
            unless on (cluster, partition) (
              hpc_slurm_partition_nodes{state=~"allocated|mixed"} > 0
              and on (cluster) hpc_slurm_pending_jobs{reason=~"Resources|Licenses"} > 0
              unless on (cluster) changes(hpc_slurm_scheduler_cycles_total{scheduler="main"}[10m]) == 0
            )
            unless on (cluster) (
              hpc_slurm_reservation_maintenance == 1
              unless hpc_slurm_reservation_start_timestamp_seconds - time() > 7 * 86400
            )
          )
        for: 30m
        labels:
          severity: warning
        annotations:
          summary: No job starts in {{ $labels.partition }}, with {{ $value }} of its nodes idle
          description: Check `sdiag`, slurmctld's log and `squeue -p {{ $labels.partition }} --start`.

  - name: slurm trends
    interval: 2m
    rules:
      # The last three hours against the rest of the day, with 20 starts in each. A wait under 20 minutes counts as 20.
      - alert: SlurmWaitsGrowing
        expr: |
          max by (cluster, partition) (
            increase(hpc_slurm_job_wait_seconds_sum[3h]) / (increase(hpc_slurm_job_wait_seconds_count[3h]) >= 20)
            > clamp_min(
              increase(hpc_slurm_job_wait_seconds_sum[21h] offset 3h)
              / (increase(hpc_slurm_job_wait_seconds_count[21h] offset 3h) >= 20),
              1200
            ) * 3  # threshold
          ) / 3600
          unless on (cluster) (
            max_over_time(hpc_slurm_reservation_active[1d]) == 1
            and max_over_time(hpc_slurm_reservation_maintenance[1d]) == 1
          )
        for: 1h
        labels:
          severity: info
        annotations:
          summary: Waits in {{ $labels.partition }} have grown to {{ $value | printf "%.1f" }} hours
          description: >-
            Look for lost nodes, or a flood of jobs from one user, with `sinfo -R` and
            `squeue -p {{ $labels.partition }} -t pd`.
