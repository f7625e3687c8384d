# All series are synthetic. Only `forewarn test` runs these.
rule_files: [../forecasts.yml]
tests:
  - name: FilesystemFillingUp fires on a ramp
    interval: 1m
    input_series:
      - {series: 'hpc_filesystem_size_bytes{cluster="a", node="n1", mountpoint="/tmp", fstype="xfs"}', values: 1000x100}
      - series: 'hpc_filesystem_available_bytes{cluster="a", node="n1", mountpoint="/tmp", fstype="xfs"}'
        values: 500-1x100
    alert_rule_test:
      - eval_time: 100m
        alertname: FilesystemFillingUp
        exp_alerts:
          - exp_labels: {cluster: a, node: n1, mountpoint: /tmp, severity: warning}
            exp_annotations:
              summary: "/tmp on n1 will be full in about 6.7 hours"
              description: It is 60% full. Find what is growing with `du -xhd1 /tmp`.

  - name: FilesystemFillingUp ignores a flat line, a shared file system and maintenance
    interval: 1m
    input_series:
      - {series: 'hpc_filesystem_size_bytes{cluster="a", node="n1", mountpoint="/tmp", fstype="xfs"}', values: 1000x100}
      - series: 'hpc_filesystem_available_bytes{cluster="a", node="n1", mountpoint="/tmp", fstype="xfs"}'
        values: 50x100
      - series: 'hpc_filesystem_size_bytes{cluster="a", node="n1", mountpoint="/scratch", fstype="lustre"}'
        values: 1000x100
      - series: 'hpc_filesystem_available_bytes{cluster="a", node="n1", mountpoint="/scratch", fstype="lustre"}'
        values: 500-1x100
      - series: 'hpc_filesystem_shared_info{cluster="a", node="n1", mountpoint="/scratch", fstype="lustre", source="mds:/scratch"}'
        values: 1x100
      - {series: 'hpc_filesystem_size_bytes{cluster="a", node="m1", mountpoint="/tmp", fstype="xfs"}', values: 1000x100}
      - series: 'hpc_filesystem_available_bytes{cluster="a", node="m1", mountpoint="/tmp", fstype="xfs"}'
        values: 500-1x100
      - {series: 'hpc_slurm_node_flag{cluster="a", node="m1", flag="maintenance"}', values: 1x100}
    alert_rule_test:
      - {eval_time: 100m, alertname: FilesystemFillingUp, exp_alerts: []}

  - name: SharedFilesystemFillingUp fires once on a ramp
    interval: 1m
    input_series:
      - series: 'hpc_filesystem_shared_info{cluster="a", node="n1", mountpoint="/scratch", fstype="lustre", source="mds:/scratch"}'
        values: 1x100
      - series: 'hpc_filesystem_shared_info{cluster="a", node="n2", mountpoint="/scratch", fstype="lustre", source="mds:/scratch"}'
        values: 1x100
      - series: 'hpc_filesystem_size_bytes{cluster="a", node="n1", mountpoint="/scratch", fstype="lustre"}'
        values: 1000x100
      - series: 'hpc_filesystem_size_bytes{cluster="a", node="n2", mountpoint="/scratch", fstype="lustre"}'
        values: 1000x100
      - series: 'hpc_filesystem_available_bytes{cluster="a", node="n1", mountpoint="/scratch", fstype="lustre"}'
        values: 500-1x100
      - series: 'hpc_filesystem_available_bytes{cluster="a", node="n2", mountpoint="/scratch", fstype="lustre"}'
        values: 500-1x100
    alert_rule_test:
      - eval_time: 100m
        alertname: SharedFilesystemFillingUp
        exp_alerts:
          - exp_labels: {cluster: a, source: "mds:/scratch", severity: warning}
            exp_annotations:
              summary: mds:/scratch will be full in about 6.7 hours
              description: It is 60% full. Purge it, or use the quota report to find its largest users.

  - name: SharedFilesystemFillingUp ignores a flat line
    interval: 1m
    input_series:
      - series: 'hpc_filesystem_shared_info{cluster="a", node="n1", mountpoint="/scratch", fstype="lustre", source="mds:/scratch"}'
        values: 1x100
      - series: 'hpc_filesystem_size_bytes{cluster="a", node="n1", mountpoint="/scratch", fstype="lustre"}'
        values: 1000x100
      - series: 'hpc_filesystem_available_bytes{cluster="a", node="n1", mountpoint="/scratch", fstype="lustre"}'
        values: 50x100
    alert_rule_test:
      - {eval_time: 100m, alertname: SharedFilesystemFillingUp, exp_alerts: []}

  - name: QuotaFillingUp fires on a ramp
    interval: 1m
    input_series:
      - series: 'hpc_quota_used{cluster="a", origin="/r.csv", kind="project", name="lab", filesystem="home", resource="bytes"}'
        values: 480+1x120
      - series: 'hpc_quota_limit{cluster="a", origin="/r.csv", kind="project", name="lab", filesystem="home", resource="bytes"}'
        values: 1000x120
    alert_rule_test:
      - eval_time: 120m
        alertname: QuotaFillingUp
        exp_alerts:
          - exp_labels: {cluster: a, origin: /r.csv, kind: project, name: lab, filesystem: home, resource: bytes, severity: info}
            exp_annotations:
              summary: The project lab will reach its quota of space on home in about 6.7 hours
              description: >-
                It has used 60%. Ask its owner to remove some files, or raise the quota.

  - name: QuotaFillingUp ignores the one step that a new report brings
    interval: 1m
    input_series:
      - series: 'hpc_quota_used{cluster="a", origin="/r.csv", kind="project", name="lab", filesystem="home", resource="bytes"}'
        values: 500x30 800x120
      - series: 'hpc_quota_limit{cluster="a", origin="/r.csv", kind="project", name="lab", filesystem="home", resource="bytes"}'
        values: 1000x150
    alert_rule_test:
      - {eval_time: 95m, alertname: QuotaFillingUp, exp_alerts: []}
      - {eval_time: 150m, alertname: QuotaFillingUp, exp_alerts: []}

  - name: AccountAllocationRunningOut fires on a ramp
    interval: 1m
    input_series:
      - series: 'hpc_slurm_allocation_used_seconds{cluster="a", account="physics", tres="cpu"}'
        values: 500+1x100
      - series: 'hpc_slurm_allocation_limit_seconds{cluster="a", account="physics", tres="cpu"}'
        values: 1000x100
    alert_rule_test:
      - eval_time: 100m
        alertname: AccountAllocationRunningOut
        exp_alerts:
          - exp_labels: {cluster: a, account: physics, tres: cpu, severity: info}
            exp_annotations:
              summary: The account physics will use up its cpu minutes in about 6.7 hours
              description: >-
                It has used 60% of its GrpTRESMins. At the limit, its jobs no longer start. Tell its owner, or raise
                the limit with `sacctmgr modify account`.

  - name: AccountAllocationRunningOut ignores use that decays, and an account that is shut
    interval: 1m
    input_series:
      - series: 'hpc_slurm_allocation_used_seconds{cluster="a", account="physics", tres="cpu"}'
        values: 950-1x100
      - series: 'hpc_slurm_allocation_limit_seconds{cluster="a", account="physics", tres="cpu"}'
        values: 1000x100
      - series: 'hpc_slurm_allocation_used_seconds{cluster="a", account="old", tres="cpu"}'
        values: 5x100
      - series: 'hpc_slurm_allocation_limit_seconds{cluster="a", account="old", tres="cpu"}'
        values: 0x100
    alert_rule_test:
      - {eval_time: 100m, alertname: AccountAllocationRunningOut, exp_alerts: []}

  - name: SharedFilesystemFillingUp names who has grown most on it
    interval: 1m
    input_series:
      - series: 'hpc_filesystem_shared_info{cluster="a", node="n1", mountpoint="/scratch", fstype="lustre", source="mds:/scratch"}'
        values: 1x100
      - series: 'hpc_filesystem_size_bytes{cluster="a", node="n1", mountpoint="/scratch", fstype="lustre"}'
        values: 1000x100
      - series: 'hpc_filesystem_available_bytes{cluster="a", node="n1", mountpoint="/scratch", fstype="lustre"}'
        values: 500-1x100
      - series: 'hpc_quota_filesystem_info{cluster="a", origin="/r.csv", filesystem="/scratch", mountpoint="/scratch", source="mds:/scratch"}'
        values: 1x100
      - series: 'hpc_quota_used{cluster="a", origin="/r.csv", kind="user", name="ana", filesystem="/scratch", resource="bytes"}'
        values: 0x50 2048x50
      - series: 'hpc_quota_used{cluster="a", origin="/r.csv", kind="user", name="largest", filesystem="/scratch", resource="bytes"}'
        values: 99000+1x100
      - series: 'hpc_quota_used{cluster="a", origin="/r.csv", kind="project", name="lab", filesystem="/scratch", resource="bytes"}'
        values: 0x50 3072x50
      - series: 'hpc_quota_used{cluster="a", origin="/r.csv", kind="user", name="elsewhere", filesystem="home", resource="bytes"}'
        values: 0+999x100
    alert_rule_test:
      - eval_time: 100m
        alertname: SharedFilesystemFillingUp
        exp_alerts:
          - exp_labels: {cluster: a, source: "mds:/scratch", severity: warning}
            exp_annotations:
              summary: mds:/scratch will be full in about 6.7 hours
              description: >-
                It is 60% full. In the last day, these have grown most: the project lab by 3kiB, the user ana by
                2kiB. Talk to them, or purge it.

  - name: FilesystemInodesFillingUp fires on a ramp
    interval: 1m
    input_series:
      - {series: 'hpc_filesystem_inodes{cluster="a", node="n1", mountpoint="/tmp", fstype="xfs"}', values: 1000x100}
      - series: 'hpc_filesystem_inodes_free{cluster="a", node="n1", mountpoint="/tmp", fstype="xfs"}'
        values: 500-1x100
    alert_rule_test:
      - eval_time: 100m
        alertname: FilesystemInodesFillingUp
        exp_alerts:
          - exp_labels: {cluster: a, node: n1, mountpoint: /tmp, severity: warning}
            exp_annotations:
              summary: "/tmp on n1 will run out of inodes in about 6.7 hours"
              description: 60% of its inodes are in use. Find the files with `du --inodes -xd1 /tmp`.

  - name: FilesystemInodesFillingUp ignores a flat line, a shared file system and maintenance
    interval: 1m
    input_series:
      - {series: 'hpc_filesystem_inodes{cluster="a", node="n1", mountpoint="/tmp", fstype="xfs"}', values: 1000x100}
      - {series: 'hpc_filesystem_inodes_free{cluster="a", node="n1", mountpoint="/tmp", fstype="xfs"}', values: 50x100}
      - series: 'hpc_filesystem_inodes{cluster="a", node="n1", mountpoint="/scratch", fstype="lustre"}'
        values: 1000x100
      - series: 'hpc_filesystem_inodes_free{cluster="a", node="n1", mountpoint="/scratch", fstype="lustre"}'
        values: 500-1x100
      - series: 'hpc_filesystem_shared_info{cluster="a", node="n1", mountpoint="/scratch", fstype="lustre", source="mds:/scratch"}'
        values: 1x100
      - {series: 'hpc_filesystem_inodes{cluster="a", node="m1", mountpoint="/tmp", fstype="xfs"}', values: 1000x100}
      - series: 'hpc_filesystem_inodes_free{cluster="a", node="m1", mountpoint="/tmp", fstype="xfs"}'
        values: 500-1x100
      - {series: 'hpc_slurm_node_flag{cluster="a", node="m1", flag="maintenance"}', values: 1x100}
    alert_rule_test:
      - {eval_time: 100m, alertname: FilesystemInodesFillingUp, exp_alerts: []}

  - name: SharedFilesystemInodesFillingUp fires once on a ramp
    interval: 1m
    input_series:
      - series: 'hpc_filesystem_shared_info{cluster="a", node="n1", mountpoint="/scratch", fstype="lustre", source="mds:/scratch"}'
        values: 1x100
      - series: 'hpc_filesystem_shared_info{cluster="a", node="n2", mountpoint="/scratch", fstype="lustre", source="mds:/scratch"}'
        values: 1x100
      - series: 'hpc_filesystem_inodes{cluster="a", node="n1", mountpoint="/scratch", fstype="lustre"}'
        values: 1000x100
      - series: 'hpc_filesystem_inodes{cluster="a", node="n2", mountpoint="/scratch", fstype="lustre"}'
        values: 1000x100
      - series: 'hpc_filesystem_inodes_free{cluster="a", node="n1", mountpoint="/scratch", fstype="lustre"}'
        values: 500-1x100
      - series: 'hpc_filesystem_inodes_free{cluster="a", node="n2", mountpoint="/scratch", fstype="lustre"}'
        values: 500-1x100
    alert_rule_test:
      - eval_time: 100m
        alertname: SharedFilesystemInodesFillingUp
        exp_alerts:
          - exp_labels: {cluster: a, source: "mds:/scratch", severity: warning}
            exp_annotations:
              summary: mds:/scratch will run out of inodes in about 6.7 hours
              description: 60% of its inodes are in use. Use the quota report to see who has the most files.

  - name: SharedFilesystemInodesFillingUp ignores a flat line
    interval: 1m
    input_series:
      - series: 'hpc_filesystem_shared_info{cluster="a", node="n1", mountpoint="/scratch", fstype="lustre", source="mds:/scratch"}'
        values: 1x100
      - series: 'hpc_filesystem_inodes{cluster="a", node="n1", mountpoint="/scratch", fstype="lustre"}'
        values: 1000x100
      - series: 'hpc_filesystem_inodes_free{cluster="a", node="n1", mountpoint="/scratch", fstype="lustre"}'
        values: 50x100
    alert_rule_test:
      - {eval_time: 100m, alertname: SharedFilesystemInodesFillingUp, exp_alerts: []}

  - name: FilesystemFillingUp gives no time once it is full
    interval: 1m
    input_series:
      - {series: 'hpc_filesystem_size_bytes{cluster="a", node="n1", mountpoint="/tmp", fstype="xfs"}', values: 1000x60}
      - series: 'hpc_filesystem_available_bytes{cluster="a", node="n1", mountpoint="/tmp", fstype="xfs"}'
        values: 0x60
    alert_rule_test:
      - eval_time: 60m
        alertname: FilesystemFillingUp
        exp_alerts:
          - exp_labels: {cluster: a, node: n1, mountpoint: /tmp, severity: warning}
            exp_annotations:
              summary: "/tmp on n1 is full"
              description: It is 100% full. Find what is growing with `du -xhd1 /tmp`.

  - name: GpuHeatingUp fires on a ramp
    interval: 1m
    input_series:
      - {series: 'hpc_gpu_temperature_celsius{cluster="a", node="g1", gpu="0000:3b:00.0"}', values: 71+0.25x64}
    alert_rule_test:
      - eval_time: 64m
        alertname: GpuHeatingUp
        exp_alerts:
          - exp_labels: {cluster: a, node: g1, gpu: "0000:3b:00.0", severity: warning}
            exp_annotations:
              summary: GPU 0000:3b:00.0 on g1 will overheat in about 12 minutes
              description: It is at 87 °C. Check the node's fans or coolant, and its neighbours.

  - name: GpuHeatingUp ignores a job starting, and a flat line
    interval: 1m
    input_series:
      - series: 'hpc_gpu_temperature_celsius{cluster="a", node="g1", gpu="0000:3b:00.0"}'
        values: 35x19 45 55 65 72 76 78x35
      - {series: 'hpc_gpu_temperature_celsius{cluster="a", node="g1", gpu="0000:5e:00.0"}', values: 83x60}
    alert_rule_test:
      - {eval_time: 25m, alertname: GpuHeatingUp, exp_alerts: []}
      - {eval_time: 30m, alertname: GpuHeatingUp, exp_alerts: []}
      - {eval_time: 35m, alertname: GpuHeatingUp, exp_alerts: []}
      - {eval_time: 40m, alertname: GpuHeatingUp, exp_alerts: []}
      - {eval_time: 60m, alertname: GpuHeatingUp, exp_alerts: []}

  - name: JobHeadingForMemoryLimit fires on a ramp
    interval: 1m
    input_series:
      - {series: 'hpc_job_memory_bytes{cluster="a", job_id="7", node="n1"}', values: 200+10x60}
      - {series: 'hpc_job_memory_limit_bytes{cluster="a", job_id="7", node="n1"}', values: 1000x60}
    alert_rule_test:
      - eval_time: 60m
        alertname: JobHeadingForMemoryLimit
        exp_alerts:
          - exp_labels: {cluster: a, job_id: "7", node: n1, severity: info}
            exp_annotations:
              summary: Job 7 will reach its memory limit in about 20 minutes
              description: >-
                It uses 80% of its limit on n1. Its owner may want to checkpoint it and ask for more memory with
                `--mem`.

  - name: JobHeadingForMemoryLimit ignores a job that sits just under it
    interval: 1m
    input_series:
      - {series: 'hpc_job_memory_bytes{cluster="a", job_id="7", node="n1"}', values: 970x60}
      - {series: 'hpc_job_memory_limit_bytes{cluster="a", job_id="7", node="n1"}', values: 1000x60}
    alert_rule_test:
      - {eval_time: 60m, alertname: JobHeadingForMemoryLimit, exp_alerts: []}
