groups:
  - name: jobs
    rules:
      # The job has done a minute of work, and now no node of it computes, reads, writes or uses a GPU.
      # If one of its nodes is not polled, the work may be there.
      - alert: JobStalled
        expr: |
          max by (cluster, job_id) (rate(hpc_job_cpu_seconds_total[5m])) < 0.01  # threshold
          and on (cluster, job_id) (hpc_job_cpu_seconds_total > 60 and on (cluster, job_id) hpc_job_info)
          unless on (cluster, job_id) (
            count by (cluster, job_id) (max by (cluster, job_id, node) (hpc_job_cpu_seconds_total))
            < max by (cluster, job_id) (hpc_slurm_job_nodes)
          )
          unless on (cluster, job_id) rate(hpc_job_io_bytes_total[5m]) > 1e4
          unless on (cluster, job_id) (hpc_gpu_job_info and on (cluster, node, gpu) hpc_gpu_utilization_ratio > 0)
        for: 30m
        labels:
          severity: info
        annotations:
          summary: '{{ template "forewarn.job" $labels }} has stopped working'
          description: It uses no CPU, I/O or GPU, so it may be hung or waiting for input. Ask its owner.

      - alert: JobForkStorm
        expr: |
          # only if: hpc_job_processes > 2000  # threshold
          max by (cluster, job_id, node) (hpc_job_processes) > 2000  # threshold
        for: 2m
        labels:
          severity: info
        annotations:
          summary: '{{ template "forewarn.job" $labels }} has {{ $value }} processes on {{ $labels.node }}'
          description: It may take the node down. If that is not intended, run `scancel {{ $labels.job_id }}`.

      # Accounts under 1000 are the system's. A host that is no Slurm node is meant to work outside jobs.
      - alert: NodeWorkOutsideJobs
        expr: |
          sum by (cluster, node, uid) (
            max by (cluster, node, uid, pid) (hpc_stray_process_cpus{uid!~"[0-9]{1,3}"})
          ) > 0.5  # threshold
          and on (cluster, node) hpc_slurm_node_state
          unless on (cluster, node) hpc_node_login_info
          unless on (cluster, node) forewarn:node_in_maintenance
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: Processes outside any job keep {{ $value | printf "%.1f" }} CPUs busy on {{ $labels.node }}
          description: They take time from jobs. Find them with `ps -eo user,pid,pcpu,cgroup,args --sort=-pcpu`.

      # MPI receives about as much as it sends, so this is what goes out beyond that and beyond writes to NFS.
      - alert: NodeNetworkFlood
        expr: |
          (
            max by (cluster, node) (rate(hpc_node_network_bytes_total{direction="transmit"}[5m]))
            - max by (cluster, node) (rate(hpc_node_network_bytes_total{direction="receive"}[5m]))
            - (
              sum by (cluster, node) (rate(hpc_node_nfs_bytes_total{direction="write"}[5m]))
              or max by (cluster, node) (hpc_slurm_node_state) * 0
            )
          ) / 1e6 > 100  # threshold
          and on (cluster, node) hpc_slurm_node_state
          unless on (cluster, node) forewarn:node_in_maintenance
        for: 15m
        labels:
          severity: info
        annotations:
          summary: Node {{ $labels.node }} is sending {{ $value | printf "%.0f" }} MB/s that NFS and MPI do not explain
          description: See where it goes with `ss -tunp`, and whose it is with `squeue -w {{ $labels.node }}`.

      # The alerter counts the node's victims in the job history. All that comes before that comment is for whoever has
      # only the counters. Nearly all jobs on the node fail, and it stands out: in the sum of squares, many nodes with a
      # failure or two weigh little, and another node like it weighs much. If the failures could all be one user's, a
      # broken script that found only this node free is as likely, unless tasks of the same array work on other nodes.
      - alert: NodeEatingJobs
        expr: |
          # only if: increase(hpc_slurm_node_jobs_failed_total[15m]) >= 10  # threshold
          max by (cluster, node) (
            increase(hpc_slurm_node_jobs_failed_total[15m]) >= 10  # threshold
            > increase(hpc_slurm_node_jobs_finished_total[15m]) * 0.8
          )
          and on (cluster, node) (
            max by (cluster, node) (increase(hpc_slurm_node_jobs_failed_total[15m]) ^ 2)
            > on (cluster) group_left () sum by (cluster) (
              max by (cluster, node) (increase(hpc_slurm_node_jobs_failed_total[15m]) ^ 2)
            ) * 0.75
          )
          unless on (cluster, node) (
            increase(hpc_slurm_node_jobs_failed_total[15m]) * 0.9
            < on (cluster) group_left () max by (cluster) (increase(hpc_slurm_user_jobs_failed_total[15m]))
            unless on (cluster, node) max_over_time(hpc_slurm_node_tasks_failed_alone[15m]) >= 5
          )
          unless on (cluster, node) last_over_time(forewarn:node_in_maintenance[15m])
          # or from the job history: node-victims
          unless on (cluster, node) (hpc_slurm_node_state{state="down"} or hpc_slurm_node_flag{flag=~"drain|fail"})
          unless on (cluster, node) forewarn:node_in_maintenance
        for: 2m
        labels:
          severity: warning
        annotations:
          summary: >-
            {{ with $labels.victims }}{{ $labels.node }} has failed {{ . }}
            {{- else }}Nearly every job fails on {{ $labels.node }}{{ end }}
          description: >-
            {{ with $labels.evidence }}{{ . }} Drain the node with
            `scontrol update node={{ $labels.node }} state=drain reason="eats jobs"`. Then
            `forewarn incidents --node {{ $labels.node }} --users` lists whom to tell.
            {{- else }}The node keeps taking new jobs and failing them. Drain it, then read
            `sacct -aXN {{ $labels.node }}`.{{ end }}

  - name: job trends
    interval: 2m
    rules:
      # The node's share of failures above the cluster's. It takes 5 in each of two hours, so one burst is no trend.
      # It is silent on what NodeEatingJobs has told. Prometheus knows the alerter's past only by the last metric.
      - alert: NodeFailuresRising
        expr: |
          # only if: increase(hpc_slurm_node_jobs_failed_total[1h]) >= 5
          max by (cluster, node) (
            increase(hpc_slurm_node_jobs_failed_total[2h]) / increase(hpc_slurm_node_jobs_finished_total[2h])
            - on (cluster) group_left () (
              sum by (cluster) (increase(hpc_slurm_node_jobs_failed_total[2h]))
              / sum by (cluster) (increase(hpc_slurm_node_jobs_finished_total[2h]))
            )
          ) > 0.25  # threshold (share)
          and on (cluster, node) (
            increase(hpc_slurm_node_jobs_failed_total[1h] offset 1h) >= 5
            and increase(hpc_slurm_node_jobs_failed_total[1h]) >= 5
            and on (cluster, node) (
              max by (cluster, node) (increase(hpc_slurm_node_jobs_failed_total[1h]) ^ 2)
              > on (cluster) group_left () sum by (cluster) (
                max by (cluster, node) (increase(hpc_slurm_node_jobs_failed_total[1h]) ^ 2)
              ) * 0.5
            )
          )
          unless on (cluster, node) (
            increase(hpc_slurm_node_jobs_failed_total[2h]) * 0.9
            < on (cluster) group_left () max by (cluster) (increase(hpc_slurm_user_jobs_failed_total[2h]))
          )
          unless on (cluster, node) (hpc_slurm_node_state{state="down"} or hpc_slurm_node_flag{flag=~"drain|fail"})
          unless on (cluster, node) last_over_time(forewarn:node_in_maintenance[2h])
          unless on (cluster, node) (
            ALERTS{alertname="NodeEatingJobs", alertstate="firing"}
            or last_over_time(ALERTS{alertname="NodeEatingJobs", alertstate="firing"}[1h])
            or last_over_time(forewarn_alert_start_timestamp_seconds{alertname="NodeEatingJobs"}[1h])
          )
        for: 30m
        labels:
          severity: warning
        annotations:
          summary: Jobs fail more often on {{ $labels.node }} than elsewhere
          description: See whether several users are affected with `sacct -aXN {{ $labels.node }} -o JobID,User,State`.

      # The user's share of failures in the last two hours above that in the rest of the day. The counters cannot
      # tell which failures were a node's, so their form is silent while a node eats jobs.
      - alert: UserFailuresRising
        expr: |
          max by (cluster, user) (
            (increase(hpc_slurm_user_jobs_failed_total[2h]) >= 10) / increase(hpc_slurm_user_jobs_finished_total[2h])
            - increase(hpc_slurm_user_jobs_failed_total[22h] offset 2h)
            / (increase(hpc_slurm_user_jobs_finished_total[22h] offset 2h) >= 10)
          ) > 0.3  # threshold (share)
          and on (cluster, user) increase(hpc_slurm_user_jobs_failed_total[2h]) >= 10
          unless on (cluster) ALERTS{alertname="NodeEatingJobs", alertstate="firing"}
          # or from the job history: user-failures
        for: 30m
        labels:
          severity: info
        annotations:
          summary: Jobs of {{ $labels.user }} fail more often than they did
          description: >-
            {{ with $labels.evidence }}{{ . }} {{ end }}See how they end with
            `sacct -Xu {{ $labels.user }} -o JobID,State,ExitCode,NodeList`.
