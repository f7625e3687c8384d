# All series are synthetic. Run these with `forewarn test`, or with promtool on the exported rules.
rule_files: [../storage.yml]
tests:
  - name: FilesystemAlmostFull fires
    interval: 1m
    input_series:
      - {series: 'hpc_filesystem_size_bytes{cluster="a", node="n1", mountpoint="/tmp", fstype="xfs"}', values: 1000x20}
      - series: 'hpc_filesystem_available_bytes{cluster="a", node="n1", mountpoint="/tmp", fstype="xfs"}'
        values: 30x20
    alert_rule_test:
      - eval_time: 20m
        alertname: FilesystemAlmostFull
        exp_alerts:
          - exp_labels: {cluster: a, node: n1, mountpoint: /tmp, severity: warning}
            exp_annotations:
              summary: "/tmp on n1 is 97% full"
              description: Find what fills it with `du -xhd1 /tmp`.

  - name: FilesystemAlmostFull gives a command that is safe to paste
    interval: 1m
    input_series:
      - {series: 'hpc_filesystem_size_bytes{cluster="a", node="n1", mountpoint="/a b;id", fstype="xfs"}', values: 1000x20}
      - series: 'hpc_filesystem_available_bytes{cluster="a", node="n1", mountpoint="/a b;id", fstype="xfs"}'
        values: 30x20
    alert_rule_test:
      - eval_time: 20m
        alertname: FilesystemAlmostFull
        exp_alerts:
          - exp_labels: {cluster: a, node: n1, mountpoint: "/a b;id", severity: warning}
            exp_annotations:
              summary: "/a b;id on n1 is 97% full"
              description: Find what fills it with `du -xhd1 /a\ b\;id`.

  - name: FilesystemAlmostFull ignores 92%, and what is read-only, shared or under maintenance
    interval: 1m
    input_series:
      - {series: 'hpc_filesystem_size_bytes{cluster="a", node="n1", mountpoint="/tmp", fstype="xfs"}', values: 1000x20}
      - series: 'hpc_filesystem_available_bytes{cluster="a", node="n1", mountpoint="/tmp", fstype="xfs"}'
        values: 80x20
      - {series: 'hpc_filesystem_size_bytes{cluster="a", node="n2", mountpoint="/tmp", fstype="xfs"}', values: 1000x20}
      - {series: 'hpc_filesystem_size_bytes{cluster="a", node="m1", mountpoint="/tmp", fstype="xfs"}', values: 1000x20}
      - series: 'hpc_filesystem_available_bytes{cluster="a", node="n2", mountpoint="/tmp", fstype="xfs"}'
        values: 0x20
      - series: 'hpc_filesystem_available_bytes{cluster="a", node="m1", mountpoint="/tmp", fstype="xfs"}'
        values: 0x20
      - {series: 'hpc_filesystem_readonly{cluster="a", node="n2", mountpoint="/tmp", fstype="xfs"}', values: 1x20}
      - series: 'hpc_filesystem_size_bytes{cluster="a", node="n1", mountpoint="/scratch", fstype="lustre"}'
        values: 1000x20
      - series: 'hpc_filesystem_available_bytes{cluster="a", node="n1", mountpoint="/scratch", fstype="lustre"}'
        values: 0x20
      - series: 'hpc_filesystem_shared_info{cluster="a", node="n1", mountpoint="/scratch", fstype="lustre", source="mds:/scratch"}'
        values: 1x20
      - {series: 'hpc_slurm_node_flag{cluster="a", node="m1", flag="maintenance"}', values: 1x20}
    alert_rule_test:
      - {eval_time: 20m, alertname: FilesystemAlmostFull, exp_alerts: []}

  - name: FilesystemInodesAlmostFull fires
    interval: 1m
    input_series:
      - {series: 'hpc_filesystem_inodes{cluster="a", node="n1", mountpoint="/tmp", fstype="xfs"}', values: 1000x20}
      - {series: 'hpc_filesystem_inodes_free{cluster="a", node="n1", mountpoint="/tmp", fstype="xfs"}', values: 30x20}
    alert_rule_test:
      - eval_time: 20m
        alertname: FilesystemInodesAlmostFull
        exp_alerts:
          - exp_labels: {cluster: a, node: n1, mountpoint: /tmp, severity: warning}
            exp_annotations:
              summary: "/tmp on n1 has used 97% of its inodes"
              description: Find the many small files with `du --inodes -xd1 /tmp`.

  - name: FilesystemInodesAlmostFull ignores 92%, and what is read-only, shared or under maintenance
    interval: 1m
    input_series:
      - {series: 'hpc_filesystem_inodes{cluster="a", node="n1", mountpoint="/tmp", fstype="xfs"}', values: 1000x20}
      - {series: 'hpc_filesystem_inodes_free{cluster="a", node="n1", mountpoint="/tmp", fstype="xfs"}', values: 80x20}
      - {series: 'hpc_filesystem_inodes{cluster="a", node="n2", mountpoint="/tmp", fstype="xfs"}', values: 1000x20}
      - {series: 'hpc_filesystem_inodes{cluster="a", node="m1", mountpoint="/tmp", fstype="xfs"}', values: 1000x20}
      - {series: 'hpc_filesystem_inodes_free{cluster="a", node="n2", mountpoint="/tmp", fstype="xfs"}', values: 0x20}
      - {series: 'hpc_filesystem_inodes_free{cluster="a", node="m1", mountpoint="/tmp", fstype="xfs"}', values: 0x20}
      - {series: 'hpc_filesystem_readonly{cluster="a", node="n2", mountpoint="/tmp", fstype="xfs"}', values: 1x20}
      - series: 'hpc_filesystem_inodes{cluster="a", node="n1", mountpoint="/scratch", fstype="lustre"}'
        values: 1000x20
      - series: 'hpc_filesystem_inodes_free{cluster="a", node="n1", mountpoint="/scratch", fstype="lustre"}'
        values: 0x20
      - series: 'hpc_filesystem_shared_info{cluster="a", node="n1", mountpoint="/scratch", fstype="lustre", source="mds:/scratch"}'
        values: 1x20
      - {series: 'hpc_slurm_node_flag{cluster="a", node="m1", flag="maintenance"}', values: 1x20}
    alert_rule_test:
      - {eval_time: 20m, alertname: FilesystemInodesAlmostFull, exp_alerts: []}

  - name: FilesystemAlmostFull ignores a job's shared memory and a USB stick
    interval: 1m
    input_series:
      - series: 'hpc_filesystem_size_bytes{cluster="a", node="n1", mountpoint="/dev/shm", fstype="tmpfs"}'
        values: 1000x20
      - series: 'hpc_filesystem_available_bytes{cluster="a", node="n1", mountpoint="/dev/shm", fstype="tmpfs"}'
        values: 0x20
      - series: 'hpc_filesystem_size_bytes{cluster="a", node="n1", mountpoint="/media/ana/stick", fstype="vfat"}'
        values: 1000x20
      - series: 'hpc_filesystem_available_bytes{cluster="a", node="n1", mountpoint="/media/ana/stick", fstype="vfat"}'
        values: 0x20
    alert_rule_test:
      - {eval_time: 20m, alertname: FilesystemAlmostFull, exp_alerts: []}

  - name: FilesystemReadOnly fires
    interval: 1m
    input_series:
      - series: 'hpc_filesystem_remounted_readonly{cluster="a", node="n1", mountpoint="/tmp", fstype="xfs"}'
        values: 1x10
    alert_rule_test:
      - eval_time: 10m
        alertname: FilesystemReadOnly
        exp_alerts:
          - exp_labels: {cluster: a, node: n1, mountpoint: /tmp, severity: warning}
            exp_annotations:
              summary: "/tmp on n1 has turned read-only"
              description: The kernel does that after a disk error. Drain the node, and read `journalctl -k`.

  - name: FilesystemReadOnly ignores one that always was, a shared one and maintenance
    interval: 1m
    input_series:
      - {series: 'hpc_filesystem_readonly{cluster="a", node="n1", mountpoint="/tmp", fstype="xfs"}', values: 1x10}
      - series: 'hpc_filesystem_remounted_readonly{cluster="a", node="n1", mountpoint="/scratch", fstype="lustre"}'
        values: 1x10
      - series: 'hpc_filesystem_remounted_readonly{cluster="a", node="m1", mountpoint="/tmp", fstype="xfs"}'
        values: 1x10
      - series: 'hpc_filesystem_remounted_readonly{cluster="a", node="m2", mountpoint="/tmp", fstype="xfs"}'
        values: 1x10
      - series: 'hpc_filesystem_shared_info{cluster="a", node="n1", mountpoint="/scratch", fstype="lustre", source="mds:/scratch"}'
        values: 1x10
      - {series: 'hpc_slurm_node_flag{cluster="a", node="m1", flag="maintenance"}', values: 1x10}
      - {series: 'hpc_slurm_node_reason_info{cluster="a", node="m2", reason="Planned upgrade"}', values: 1x10}
    alert_rule_test:
      - {eval_time: 10m, alertname: FilesystemReadOnly, exp_alerts: []}

  - name: FilesystemHung fires for the one node that cannot reach a shared file system
    interval: 1m
    input_series:
      - series: 'hpc_filesystem_shared_info{cluster="a", node="n1", mountpoint="/scratch", fstype="lustre", source="mds:/scratch"}'
        values: 1x15
      - series: 'hpc_filesystem_shared_info{cluster="a", node="n2", mountpoint="/scratch", fstype="lustre", source="mds:/scratch"}'
        values: 1x15
      - series: 'hpc_filesystem_shared_info{cluster="a", node="n3", mountpoint="/scratch", fstype="lustre", source="mds:/scratch"}'
        values: 1x15
      - {series: 'hpc_filesystem_hung{cluster="a", node="n1", mountpoint="/scratch", fstype="lustre"}', values: 1x15}
      - {series: 'hpc_filesystem_hung{cluster="a", node="n2", mountpoint="/scratch", fstype="lustre"}', values: 0x15}
      - {series: 'hpc_filesystem_hung{cluster="a", node="n3", mountpoint="/scratch", fstype="lustre"}', values: 0x15}
    alert_rule_test:
      - eval_time: 15m
        alertname: FilesystemHung
        exp_alerts:
          - exp_labels: {cluster: a, node: n1, mountpoint: /scratch, severity: warning}
            exp_annotations:
              summary: "/scratch on n1 does not answer"
              description: Jobs on this node hang when they use it. Drain the node, and read `journalctl -k`.

  - name: FilesystemHung is quiet when it hangs everywhere
    interval: 1m
    input_series:
      - series: 'hpc_filesystem_shared_info{cluster="a", node="n1", mountpoint="/scratch", fstype="lustre", source="mds:/scratch"}'
        values: 1x15
      - series: 'hpc_filesystem_shared_info{cluster="a", node="n2", mountpoint="/scratch", fstype="lustre", source="mds:/scratch"}'
        values: 1x15
      - series: 'hpc_filesystem_shared_info{cluster="a", node="n3", mountpoint="/scratch", fstype="lustre", source="mds:/scratch"}'
        values: 1x15
      - {series: 'hpc_filesystem_hung{cluster="a", node="n1", mountpoint="/scratch", fstype="lustre"}', values: 1x15}
      - {series: 'hpc_filesystem_hung{cluster="a", node="n2", mountpoint="/scratch", fstype="lustre"}', values: 1x15}
      - {series: 'hpc_filesystem_hung{cluster="a", node="n3", mountpoint="/scratch", fstype="lustre"}', values: 1x15}
    alert_rule_test:
      - {eval_time: 15m, alertname: FilesystemHung, exp_alerts: []}

  - name: SharedFilesystemHung fires once
    interval: 1m
    input_series:
      - series: 'hpc_filesystem_shared_info{cluster="a", node="n1", mountpoint="/scratch", fstype="lustre", source="mds:/scratch"}'
        values: 1x10
      - series: 'hpc_filesystem_shared_info{cluster="a", node="n2", mountpoint="/scratch", fstype="lustre", source="mds:/scratch"}'
        values: 1x10
      - series: 'hpc_filesystem_shared_info{cluster="a", node="n3", mountpoint="/scratch", fstype="lustre", source="mds:/scratch"}'
        values: 1x10
      - {series: 'hpc_filesystem_hung{cluster="a", node="n1", mountpoint="/scratch", fstype="lustre"}', values: 1x10}
      - {series: 'hpc_filesystem_hung{cluster="a", node="n2", mountpoint="/scratch", fstype="lustre"}', values: 1x10}
      - {series: 'hpc_filesystem_hung{cluster="a", node="n3", mountpoint="/scratch", fstype="lustre"}', values: 1x10}
    alert_rule_test:
      - eval_time: 10m
        alertname: SharedFilesystemHung
        exp_alerts:
          - exp_labels: {cluster: a, source: "mds:/scratch", severity: critical}
            exp_annotations:
              summary: mds:/scratch does not answer on 3 nodes
              description: Every job that uses it hangs. Check its servers and their network.

  - name: SharedFilesystemHung ignores one node, and those under maintenance
    interval: 1m
    input_series:
      - series: 'hpc_filesystem_shared_info{cluster="a", node="n1", mountpoint="/scratch", fstype="lustre", source="mds:/scratch"}'
        values: 1x10
      - series: 'hpc_filesystem_shared_info{cluster="a", node="m1", mountpoint="/scratch", fstype="lustre", source="mds:/scratch"}'
        values: 1x10
      - series: 'hpc_filesystem_shared_info{cluster="a", node="m2", mountpoint="/scratch", fstype="lustre", source="mds:/scratch"}'
        values: 1x10
      - {series: 'hpc_filesystem_hung{cluster="a", node="n1", mountpoint="/scratch", fstype="lustre"}', values: 1x10}
      - {series: 'hpc_filesystem_hung{cluster="a", node="m1", mountpoint="/scratch", fstype="lustre"}', values: 1x10}
      - {series: 'hpc_filesystem_hung{cluster="a", node="m2", mountpoint="/scratch", fstype="lustre"}', values: 1x10}
      - {series: 'hpc_slurm_node_flag{cluster="a", node="m1", flag="maintenance"}', values: 1x10}
      - {series: 'hpc_slurm_node_reason_info{cluster="a", node="m2", reason="Planned upgrade"}', values: 1x10}
    alert_rule_test:
      - {eval_time: 10m, alertname: SharedFilesystemHung, exp_alerts: []}

  - name: SharedFilesystemAlmostFull fires once
    interval: 1m
    input_series:
      - series: 'hpc_filesystem_shared_info{cluster="a", node="n1", mountpoint="/scratch", fstype="lustre", source="mds:/scratch"}'
        values: 1x20
      - series: 'hpc_filesystem_shared_info{cluster="a", node="n2", mountpoint="/scratch", fstype="lustre", source="mds:/scratch"}'
        values: 1x20
      - series: 'hpc_filesystem_size_bytes{cluster="a", node="n1", mountpoint="/scratch", fstype="lustre"}'
        values: 1000x20
      - series: 'hpc_filesystem_size_bytes{cluster="a", node="n2", mountpoint="/scratch", fstype="lustre"}'
        values: 1000x20
      - series: 'hpc_filesystem_available_bytes{cluster="a", node="n1", mountpoint="/scratch", fstype="lustre"}'
        values: 30x20
      - series: 'hpc_filesystem_available_bytes{cluster="a", node="n2", mountpoint="/scratch", fstype="lustre"}'
        values: 30x20
    alert_rule_test:
      - eval_time: 20m
        alertname: SharedFilesystemAlmostFull
        exp_alerts:
          - exp_labels: {cluster: a, source: "mds:/scratch", severity: warning}
            exp_annotations:
              summary: mds:/scratch is 97% full
              description: Purge it, or use the quota report to find its largest users.

  - name: SharedFilesystemAlmostFull ignores 92%, and a full one that is read-only
    interval: 1m
    input_series:
      - series: 'hpc_filesystem_shared_info{cluster="a", node="n1", mountpoint="/scratch", fstype="lustre", source="mds:/scratch"}'
        values: 1x20
      - series: 'hpc_filesystem_size_bytes{cluster="a", node="n1", mountpoint="/scratch", fstype="lustre"}'
        values: 1000x20
      - series: 'hpc_filesystem_available_bytes{cluster="a", node="n1", mountpoint="/scratch", fstype="lustre"}'
        values: 80x20
      - series: 'hpc_filesystem_shared_info{cluster="a", node="n1", mountpoint="/sw", fstype="nfs", source="nas:/sw"}'
        values: 1x20
      - {series: 'hpc_filesystem_size_bytes{cluster="a", node="n1", mountpoint="/sw", fstype="nfs"}', values: 1000x20}
      - {series: 'hpc_filesystem_available_bytes{cluster="a", node="n1", mountpoint="/sw", fstype="nfs"}', values: 0x20}
      - {series: 'hpc_filesystem_readonly{cluster="a", node="n1", mountpoint="/sw", fstype="nfs"}', values: 1x20}
    alert_rule_test:
      - {eval_time: 20m, alertname: SharedFilesystemAlmostFull, exp_alerts: []}

  - name: SharedFilesystemFull fires once
    interval: 1m
    input_series:
      - {series: 'hpc_node_up{cluster="a", node="n1"}', values: 1x10}
      - {series: 'hpc_node_up{cluster="a", node="n2"}', values: 1x10}
      - {series: 'hpc_node_up{cluster="a", node="n3"}', values: 1x10}
      - series: 'hpc_filesystem_shared_info{cluster="a", node="n1", mountpoint="/scratch", fstype="lustre", source="mds:/scratch"}'
        values: 1x10
      - series: 'hpc_filesystem_shared_info{cluster="a", node="n2", mountpoint="/scratch", fstype="lustre", source="mds:/scratch"}'
        values: 1x10
      - series: 'hpc_filesystem_size_bytes{cluster="a", node="n1", mountpoint="/scratch", fstype="lustre"}'
        values: 1000x10
      - series: 'hpc_filesystem_size_bytes{cluster="a", node="n2", mountpoint="/scratch", fstype="lustre"}'
        values: 1000x10
      - series: 'hpc_filesystem_available_bytes{cluster="a", node="n1", mountpoint="/scratch", fstype="lustre"}'
        values: 1x10
      - series: 'hpc_filesystem_available_bytes{cluster="a", node="n2", mountpoint="/scratch", fstype="lustre"}'
        values: 1x10
    alert_rule_test:
      - eval_time: 10m
        alertname: SharedFilesystemFull
        exp_alerts:
          - exp_labels: {cluster: a, source: "mds:/scratch", severity: critical}
            exp_annotations:
              summary: mds:/scratch is out of space
              description: Jobs that write to it are failing, or soon will. Free some space now.

  - name: SharedFilesystemFull ignores 97%, and one user's home at its quota
    interval: 1m
    input_series:
      - {series: 'hpc_node_up{cluster="a", node="n1"}', values: 1x10}
      - {series: 'hpc_node_up{cluster="a", node="n2"}', values: 1x10}
      - {series: 'hpc_node_up{cluster="a", node="n3"}', values: 1x10}
      - series: 'hpc_filesystem_shared_info{cluster="a", node="n1", mountpoint="/scratch", fstype="lustre", source="mds:/scratch"}'
        values: 1x10
      - series: 'hpc_filesystem_shared_info{cluster="a", node="n2", mountpoint="/scratch", fstype="lustre", source="mds:/scratch"}'
        values: 1x10
      - series: 'hpc_filesystem_size_bytes{cluster="a", node="n1", mountpoint="/scratch", fstype="lustre"}'
        values: 1000x10
      - series: 'hpc_filesystem_size_bytes{cluster="a", node="n2", mountpoint="/scratch", fstype="lustre"}'
        values: 1000x10
      - series: 'hpc_filesystem_available_bytes{cluster="a", node="n1", mountpoint="/scratch", fstype="lustre"}'
        values: 30x10
      - series: 'hpc_filesystem_available_bytes{cluster="a", node="n2", mountpoint="/scratch", fstype="lustre"}'
        values: 30x10
      - series: 'hpc_filesystem_shared_info{cluster="a", node="n1", mountpoint="/home/ana", fstype="nfs", source="nas:/ana"}'
        values: 1x10
      - series: 'hpc_filesystem_size_bytes{cluster="a", node="n1", mountpoint="/home/ana", fstype="nfs"}'
        values: 1000x10
      - series: 'hpc_filesystem_available_bytes{cluster="a", node="n1", mountpoint="/home/ana", fstype="nfs"}'
        values: 0x10
    alert_rule_test:
      - {eval_time: 10m, alertname: SharedFilesystemFull, exp_alerts: []}

  - name: SharedFilesystemInodesAlmostFull fires once
    interval: 1m
    input_series:
      - series: 'hpc_filesystem_shared_info{cluster="a", node="n1", mountpoint="/scratch", fstype="lustre", source="mds:/scratch"}'
        values: 1x20
      - series: 'hpc_filesystem_shared_info{cluster="a", node="n2", mountpoint="/scratch", fstype="lustre", source="mds:/scratch"}'
        values: 1x20
      - series: 'hpc_filesystem_inodes{cluster="a", node="n1", mountpoint="/scratch", fstype="lustre"}'
        values: 1000x20
      - series: 'hpc_filesystem_inodes{cluster="a", node="n2", mountpoint="/scratch", fstype="lustre"}'
        values: 1000x20
      - series: 'hpc_filesystem_inodes_free{cluster="a", node="n1", mountpoint="/scratch", fstype="lustre"}'
        values: 30x20
      - series: 'hpc_filesystem_inodes_free{cluster="a", node="n2", mountpoint="/scratch", fstype="lustre"}'
        values: 30x20
    alert_rule_test:
      - eval_time: 20m
        alertname: SharedFilesystemInodesAlmostFull
        exp_alerts:
          - exp_labels: {cluster: a, source: "mds:/scratch", severity: warning}
            exp_annotations:
              summary: mds:/scratch has used 97% of its inodes
              description: Use the quota report to see who has the most files.

  - name: SharedFilesystemInodesAlmostFull ignores 92%, and a full one that is read-only
    interval: 1m
    input_series:
      - series: 'hpc_filesystem_shared_info{cluster="a", node="n1", mountpoint="/scratch", fstype="lustre", source="mds:/scratch"}'
        values: 1x20
      - series: 'hpc_filesystem_inodes{cluster="a", node="n1", mountpoint="/scratch", fstype="lustre"}'
        values: 1000x20
      - series: 'hpc_filesystem_inodes_free{cluster="a", node="n1", mountpoint="/scratch", fstype="lustre"}'
        values: 80x20
      - series: 'hpc_filesystem_shared_info{cluster="a", node="n1", mountpoint="/sw", fstype="nfs", source="nas:/sw"}'
        values: 1x20
      - {series: 'hpc_filesystem_inodes{cluster="a", node="n1", mountpoint="/sw", fstype="nfs"}', values: 1000x20}
      - {series: 'hpc_filesystem_inodes_free{cluster="a", node="n1", mountpoint="/sw", fstype="nfs"}', values: 0x20}
      - {series: 'hpc_filesystem_readonly{cluster="a", node="n1", mountpoint="/sw", fstype="nfs"}', values: 1x20}
    alert_rule_test:
      - {eval_time: 20m, alertname: SharedFilesystemInodesAlmostFull, exp_alerts: []}

  - name: SharedFilesystemInodesFull fires once
    interval: 1m
    input_series:
      - {series: 'hpc_node_up{cluster="a", node="n1"}', values: 1x10}
      - {series: 'hpc_node_up{cluster="a", node="n2"}', values: 1x10}
      - {series: 'hpc_node_up{cluster="a", node="n3"}', values: 1x10}
      - series: 'hpc_filesystem_shared_info{cluster="a", node="n1", mountpoint="/scratch", fstype="lustre", source="mds:/scratch"}'
        values: 1x10
      - series: 'hpc_filesystem_shared_info{cluster="a", node="n2", mountpoint="/scratch", fstype="lustre", source="mds:/scratch"}'
        values: 1x10
      - series: 'hpc_filesystem_inodes{cluster="a", node="n1", mountpoint="/scratch", fstype="lustre"}'
        values: 1000x10
      - series: 'hpc_filesystem_inodes{cluster="a", node="n2", mountpoint="/scratch", fstype="lustre"}'
        values: 1000x10
      - series: 'hpc_filesystem_inodes_free{cluster="a", node="n1", mountpoint="/scratch", fstype="lustre"}'
        values: 1x10
      - series: 'hpc_filesystem_inodes_free{cluster="a", node="n2", mountpoint="/scratch", fstype="lustre"}'
        values: 1x10
    alert_rule_test:
      - eval_time: 10m
        alertname: SharedFilesystemInodesFull
        exp_alerts:
          - exp_labels: {cluster: a, source: "mds:/scratch", severity: critical}
            exp_annotations:
              summary: mds:/scratch is out of inodes
              description: Jobs that create files on it are failing, or soon will. Remove some files now.

  - name: SharedFilesystemInodesFull ignores 97%, and one user's home at its quota
    interval: 1m
    input_series:
      - {series: 'hpc_node_up{cluster="a", node="n1"}', values: 1x10}
      - {series: 'hpc_node_up{cluster="a", node="n2"}', values: 1x10}
      - {series: 'hpc_node_up{cluster="a", node="n3"}', values: 1x10}
      - series: 'hpc_filesystem_shared_info{cluster="a", node="n1", mountpoint="/scratch", fstype="lustre", source="mds:/scratch"}'
        values: 1x10
      - series: 'hpc_filesystem_shared_info{cluster="a", node="n2", mountpoint="/scratch", fstype="lustre", source="mds:/scratch"}'
        values: 1x10
      - series: 'hpc_filesystem_inodes{cluster="a", node="n1", mountpoint="/scratch", fstype="lustre"}'
        values: 1000x10
      - series: 'hpc_filesystem_inodes{cluster="a", node="n2", mountpoint="/scratch", fstype="lustre"}'
        values: 1000x10
      - series: 'hpc_filesystem_inodes_free{cluster="a", node="n1", mountpoint="/scratch", fstype="lustre"}'
        values: 30x10
      - series: 'hpc_filesystem_inodes_free{cluster="a", node="n2", mountpoint="/scratch", fstype="lustre"}'
        values: 30x10
      - series: 'hpc_filesystem_shared_info{cluster="a", node="n1", mountpoint="/home/ana", fstype="nfs", source="nas:/ana"}'
        values: 1x10
      - {series: 'hpc_filesystem_inodes{cluster="a", node="n1", mountpoint="/home/ana", fstype="nfs"}', values: 1000x10}
      - series: 'hpc_filesystem_inodes_free{cluster="a", node="n1", mountpoint="/home/ana", fstype="nfs"}'
        values: 0x10
    alert_rule_test:
      - {eval_time: 10m, alertname: SharedFilesystemInodesFull, exp_alerts: []}

  - name: SharedFilesystemReadOnly fires once
    interval: 1m
    input_series:
      - series: 'hpc_filesystem_shared_info{cluster="a", node="n1", mountpoint="/scratch", fstype="lustre", source="mds:/scratch"}'
        values: 1x10
      - series: 'hpc_filesystem_shared_info{cluster="a", node="n2", mountpoint="/scratch", fstype="lustre", source="mds:/scratch"}'
        values: 1x10
      - series: 'hpc_filesystem_remounted_readonly{cluster="a", node="n1", mountpoint="/scratch", fstype="lustre"}'
        values: 1x10
      - series: 'hpc_filesystem_remounted_readonly{cluster="a", node="n2", mountpoint="/scratch", fstype="lustre"}'
        values: 1x10
    alert_rule_test:
      - eval_time: 10m
        alertname: SharedFilesystemReadOnly
        exp_alerts:
          - exp_labels: {cluster: a, source: "mds:/scratch", severity: warning}
            exp_annotations:
              summary: mds:/scratch has turned read-only on 2 of its nodes
              description: Jobs there cannot write to it. Check its servers, and `journalctl -k` on a node.

  - name: SharedFilesystemReadOnly ignores one that always was, and maintenance
    interval: 1m
    input_series:
      - series: 'hpc_filesystem_shared_info{cluster="a", node="n1", mountpoint="/scratch", fstype="lustre", source="mds:/scratch"}'
        values: 1x10
      - series: 'hpc_filesystem_shared_info{cluster="a", node="m1", mountpoint="/scratch", fstype="lustre", source="mds:/scratch"}'
        values: 1x10
      - series: 'hpc_filesystem_shared_info{cluster="a", node="m2", mountpoint="/scratch", fstype="lustre", source="mds:/scratch"}'
        values: 1x10
      - series: 'hpc_filesystem_readonly{cluster="a", node="n1", mountpoint="/scratch", fstype="lustre"}'
        values: 1x10
      - series: 'hpc_filesystem_remounted_readonly{cluster="a", node="m1", mountpoint="/scratch", fstype="lustre"}'
        values: 1x10
      - series: 'hpc_filesystem_remounted_readonly{cluster="a", node="m2", mountpoint="/scratch", fstype="lustre"}'
        values: 1x10
      - {series: 'hpc_slurm_node_flag{cluster="a", node="m1", flag="maintenance"}', values: 1x10}
      - {series: 'hpc_slurm_node_reason_info{cluster="a", node="m2", reason="Planned upgrade"}', values: 1x10}
    alert_rule_test:
      - {eval_time: 10m, alertname: SharedFilesystemReadOnly, exp_alerts: []}

  - name: SharedFilesystemUnreadable fires once
    interval: 1m
    input_series:
      - series: 'hpc_filesystem_shared_info{cluster="a", node="n1", mountpoint="/scratch", fstype="lustre", source="mds:/scratch"}'
        values: 1x20
      - series: 'hpc_filesystem_shared_info{cluster="a", node="n2", mountpoint="/scratch", fstype="lustre", source="mds:/scratch"}'
        values: 1x20
      - series: 'hpc_filesystem_size_bytes{cluster="a", node="n1", mountpoint="/scratch", fstype="lustre"}'
        values: 1000x4 stale
      - series: 'hpc_filesystem_size_bytes{cluster="a", node="n2", mountpoint="/scratch", fstype="lustre"}'
        values: 1000x4 stale
      - series: 'hpc_filesystem_unreadable{cluster="a", node="n1", mountpoint="/scratch", fstype="lustre"}'
        values: _x5 1x15
      - series: 'hpc_filesystem_unreadable{cluster="a", node="n2", mountpoint="/scratch", fstype="lustre"}'
        values: _x5 1x15
    alert_rule_test:
      - eval_time: 20m
        alertname: SharedFilesystemUnreadable
        exp_alerts:
          - exp_labels: {cluster: a, source: "mds:/scratch", severity: warning}
            exp_annotations:
              summary: mds:/scratch has begun to give errors on 2 of its nodes
              description: Its file handles may be stale. Check the server's exports, then mount it again.

  - name: SharedFilesystemUnreadable ignores one that the account could never read
    interval: 1m
    input_series:
      - series: 'hpc_filesystem_shared_info{cluster="a", node="n1", mountpoint="/scratch", fstype="lustre", source="mds:/scratch"}'
        values: 1x20
      - series: 'hpc_filesystem_unreadable{cluster="a", node="n1", mountpoint="/scratch", fstype="lustre"}'
        values: 1x20
    alert_rule_test:
      - {eval_time: 20m, alertname: SharedFilesystemUnreadable, exp_alerts: []}

  - name: NfsSlow fires once
    interval: 1m
    input_series:
      - series: 'hpc_filesystem_shared_info{cluster="a", node="n1", mountpoint="/home", fstype="nfs4", source="nas:/home"}'
        values: 1x25
      - series: 'hpc_filesystem_shared_info{cluster="a", node="n2", mountpoint="/home", fstype="nfs4", source="nas:/home"}'
        values: 1x25
      - {series: 'hpc_node_nfs_operations_total{cluster="a", node="n1", mountpoint="/home"}', values: 0+600x25}
      - {series: 'hpc_node_nfs_operations_total{cluster="a", node="n2", mountpoint="/home"}', values: 0+600x25}
      - {series: 'hpc_node_nfs_round_trip_seconds_total{cluster="a", node="n1", mountpoint="/home"}', values: 0+480x25}
      - {series: 'hpc_node_nfs_round_trip_seconds_total{cluster="a", node="n2", mountpoint="/home"}', values: 0+480x25}
    alert_rule_test:
      - eval_time: 25m
        alertname: NfsSlow
        exp_alerts:
          - exp_labels: {cluster: a, source: "nas:/home", severity: warning}
            exp_annotations:
              summary: nas:/home takes 0.8 s to answer a request
              description: Check the server's disks and threads, and look for a job that is hammering it.

  - name: NfsSlow ignores a busy server, and a rare slow request
    interval: 1m
    input_series:
      - series: 'hpc_filesystem_shared_info{cluster="a", node="n1", mountpoint="/home", fstype="nfs4", source="nas:/home"}'
        values: 1x25
      - series: 'hpc_filesystem_shared_info{cluster="a", node="n1", mountpoint="/old", fstype="nfs4", source="tape:/old"}'
        values: 1x25
      - {series: 'hpc_node_nfs_operations_total{cluster="a", node="n1", mountpoint="/home"}', values: 0+60000x25}
      - {series: 'hpc_node_nfs_round_trip_seconds_total{cluster="a", node="n1", mountpoint="/home"}', values: 0+3000x25}
      - {series: 'hpc_node_nfs_operations_total{cluster="a", node="n1", mountpoint="/old"}', values: 0+2x25}
      - {series: 'hpc_node_nfs_round_trip_seconds_total{cluster="a", node="n1", mountpoint="/old"}', values: 0+10x25}
    alert_rule_test:
      - {eval_time: 25m, alertname: NfsSlow, exp_alerts: []}

  - name: A read-only mount alerts until it is writable, though the exporter restarts
    interval: 1m
    input_series:
      - {series: 'hpc_filesystem_readonly{node="n1", mountpoint="/data"}', values: 0 1x70 0x5}
      - {series: 'hpc_filesystem_remounted_readonly{node="n1", mountpoint="/data"}', values: _ 1x10 stale}
      - {series: 'hpc_filesystem_shared_info{node="n1", mountpoint="/apps", source="nas:/apps"}', values: 1x80}
      - {series: 'hpc_filesystem_shared_info{node="login", mountpoint="/apps", source="nas:/apps"}', values: 1x80}
      - {series: 'hpc_filesystem_readonly{node="login", mountpoint="/apps"}', values: 1x80}
      - {series: 'hpc_filesystem_readonly{node="n1", mountpoint="/apps"}', values: 0 1x70 0x5}
      - {series: 'hpc_filesystem_remounted_readonly{node="n1", mountpoint="/apps"}', values: _ 1x10 stale}
    alert_rule_test:
      - eval_time: 70m
        alertname: FilesystemReadOnly
        exp_alerts:
          - exp_labels: {node: n1, mountpoint: /data, severity: warning}
            exp_annotations:
              summary: /data on n1 has turned read-only
              description: The kernel does that after a disk error. Drain the node, and read `journalctl -k`.
      - eval_time: 70m
        alertname: SharedFilesystemReadOnly
        exp_alerts:
          - exp_labels: {source: "nas:/apps", severity: warning}
            exp_annotations:
              summary: nas:/apps has turned read-only on 2 of its nodes
              description: Jobs there cannot write to it. Check its servers, and `journalctl -k` on a node.
      - {eval_time: 76m, alertname: FilesystemReadOnly, exp_alerts: []}
      - {eval_time: 76m, alertname: SharedFilesystemReadOnly, exp_alerts: []}

  - name: SharedFilesystemUnreadable lasts until it can be read
    interval: 1m
    input_series:
      - {series: 'hpc_filesystem_shared_info{node="n1", mountpoint="/apps", source="nas:/apps"}', values: 1x80}
      - {series: 'hpc_filesystem_size_bytes{node="n1", mountpoint="/apps"}', values: 9x2 stale _x68 9x5}
      - {series: 'hpc_filesystem_unreadable{node="n1", mountpoint="/apps"}', values: _x3 1x68 stale}
    alert_rule_test:
      - eval_time: 70m
        alertname: SharedFilesystemUnreadable
        exp_alerts:
          - exp_labels: {source: "nas:/apps", severity: warning}
            exp_annotations:
              summary: nas:/apps has begun to give errors on 1 of its nodes
              description: Its file handles may be stale. Check the server's exports, then mount it again.
      - {eval_time: 76m, alertname: SharedFilesystemUnreadable, exp_alerts: []}
