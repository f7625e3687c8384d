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
