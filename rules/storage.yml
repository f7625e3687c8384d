# A network file system alerts once, by its source, and not once for each node that mounts it. Nodes under
# maintenance have no say in that, and with the whole cluster under maintenance, nor do the login nodes.
# keep_firing_for bridges the polls at which it is too slow to answer.
groups:
  - name: local storage
    rules:
      # Jobs fill /dev/shm on purpose.
      - alert: FilesystemAlmostFull
        expr: |
          max by (cluster, node, mountpoint) (
            1 - hpc_filesystem_available_bytes / hpc_filesystem_size_bytes > 0.95  # threshold (share)
            unless hpc_filesystem_readonly == 1
            unless hpc_filesystem_size_bytes{mountpoint=~"/dev/shm|(/run)?/media/.*"}
            unless ignoring (source) hpc_filesystem_shared_info
          )
          unless on (cluster, node) forewarn:node_in_maintenance
        for: 15m
        keep_firing_for: 10m
        labels:
          severity: warning
        annotations:
          summary: '{{ $labels.mountpoint }} on {{ $labels.node }} is {{ template "forewarn.percent" $value }} full'
          description: >-
            Find what fills it with
            `du -xhd1 {{ reReplaceAll "[^\\w/.:-]" "\\$0" $labels.mountpoint }}`.

      - alert: FilesystemInodesAlmostFull
        expr: |
          max by (cluster, node, mountpoint) (
            1 - hpc_filesystem_inodes_free / hpc_filesystem_inodes > 0.95  # threshold (share)
            unless hpc_filesystem_readonly == 1
            unless ignoring (source) hpc_filesystem_shared_info
          )
          unless on (cluster, node) forewarn:node_in_maintenance
        for: 15m
        keep_firing_for: 10m
        labels:
          severity: warning
        annotations:
          summary: >-
            {{ $labels.mountpoint }} on {{ $labels.node }} has used {{ template "forewarn.percent" $value }} of its
            inodes
          description: >-
            Find the many small files with
            `du --inodes -xd1 {{ reReplaceAll "[^\\w/.:-]" "\\$0" $labels.mountpoint }}`.

      # A restarted exporter has forgotten that the mount was ever writable, so the alert remembers that itself.
      - alert: FilesystemReadOnly
        expr: |
          # only if: hpc_filesystem_remounted_readonly == 1 or ALERTS{alertname="FilesystemReadOnly"}
          max by (cluster, node, mountpoint) (
            (
              hpc_filesystem_remounted_readonly == 1
              or hpc_filesystem_readonly == 1 and on (cluster, node, mountpoint) ALERTS{alertname="FilesystemReadOnly"}
            )
            unless ignoring (source) hpc_filesystem_shared_info
          )
          unless on (cluster, node) forewarn:node_in_maintenance
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.mountpoint }} on {{ $labels.node }} has turned read-only"
          description: The kernel does that after a disk error. Drain the node, and read `journalctl -k`.

      # A network mount that hangs on a few nodes is their fault. On more, SharedFilesystemHung takes over.
      - alert: FilesystemHung
        expr: |
          max by (cluster, node, mountpoint) (hpc_filesystem_hung == 1)
          unless on (cluster, node) forewarn:node_in_maintenance
          unless on (cluster, node, mountpoint) (
            hpc_filesystem_shared_info
            and on (cluster, source)
            count by (cluster, source) (
              max by (cluster, source, node) (hpc_filesystem_shared_info and ignoring (source) hpc_filesystem_hung == 1)
              unless on (cluster, node) forewarn:node_in_maintenance
            )
            >= clamp_min(
              clamp_max(count by (cluster, source) (max by (cluster, source, node) (hpc_filesystem_shared_info)), 500)
              * 0.1,  # threshold (share)
              3
            )
          )
          unless on (cluster, node, mountpoint) (
            hpc_filesystem_shared_info and on (cluster) forewarn:cluster_in_maintenance
          )
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.mountpoint }} on {{ $labels.node }} does not answer"
          description: Jobs on this node hang when they use it. Drain the node, and read `journalctl -k`.

  - name: shared storage
    rules:
      - alert: SharedFilesystemAlmostFull
        expr: |
          max by (cluster, source) (
            hpc_filesystem_shared_info * ignoring (source) group_left ()
            (1 - hpc_filesystem_available_bytes / hpc_filesystem_size_bytes unless hpc_filesystem_readonly == 1)
            unless on (cluster, node) forewarn:node_in_maintenance
          ) > 0.95  # threshold (share)
          unless on (cluster) forewarn:cluster_in_maintenance
        for: 15m
        keep_firing_for: 10m
        labels:
          severity: warning
        annotations:
          summary: '{{ $labels.source }} is {{ template "forewarn.percent" $value }} full'
          description: Purge it, or use the quota report to find its largest users.

      # It pages only if half of the nodes mount it, or 10: an automounted home at its quota looks full too.
      - alert: SharedFilesystemFull
        expr: |
          max by (cluster, source) (
            hpc_filesystem_shared_info * ignoring (source) group_left ()
            (1 - hpc_filesystem_available_bytes / hpc_filesystem_size_bytes unless hpc_filesystem_readonly == 1)
            unless on (cluster, node) forewarn:node_in_maintenance
          ) > 0.99  # threshold (share)
          and on (cluster, source)
          count by (cluster, source) (max by (cluster, source, node) (hpc_filesystem_shared_info))
          >= on (cluster) group_left ()
          clamp_max(count by (cluster) (max by (cluster, node) (hpc_node_up == 1)) / 2, 10)
          unless on (cluster) forewarn:cluster_in_maintenance
        for: 5m
        keep_firing_for: 10m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.source }} is out of space"
          description: Jobs that write to it are failing, or soon will. Free some space now.

      - alert: SharedFilesystemInodesAlmostFull
        expr: |
          max by (cluster, source) (
            hpc_filesystem_shared_info * ignoring (source) group_left ()
            (1 - hpc_filesystem_inodes_free / hpc_filesystem_inodes unless hpc_filesystem_readonly == 1)
            unless on (cluster, node) forewarn:node_in_maintenance
          ) > 0.95  # threshold (share)
          unless on (cluster) forewarn:cluster_in_maintenance
        for: 15m
        keep_firing_for: 10m
        labels:
          severity: warning
        annotations:
          summary: '{{ $labels.source }} has used {{ template "forewarn.percent" $value }} of its inodes'
          description: Use the quota report to see who has the most files.

      - alert: SharedFilesystemInodesFull
        expr: |
          max by (cluster, source) (
            hpc_filesystem_shared_info * ignoring (source) group_left ()
            (1 - hpc_filesystem_inodes_free / hpc_filesystem_inodes unless hpc_filesystem_readonly == 1)
            unless on (cluster, node) forewarn:node_in_maintenance
          ) > 0.99  # threshold (share)
          and on (cluster, source)
          count by (cluster, source) (max by (cluster, source, node) (hpc_filesystem_shared_info))
          >= on (cluster) group_left ()
          clamp_max(count by (cluster) (max by (cluster, node) (hpc_node_up == 1)) / 2, 10)
          unless on (cluster) forewarn:cluster_in_maintenance
        for: 5m
        keep_firing_for: 10m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.source }} is out of inodes"
          description: Jobs that create files on it are failing, or soon will. Remove some files now.

      # A restarted exporter has forgotten which mounts were writable. The alert then goes on for those that it knew
      # of, or for all if none is writable: some nodes may mount it read-only on purpose.
      - alert: SharedFilesystemReadOnly
        expr: |
          # only if: hpc_filesystem_remounted_readonly == 1 or ALERTS{alertname="SharedFilesystemReadOnly"}
          count by (cluster, source) (
            max by (cluster, source, node) (
              hpc_filesystem_shared_info and ignoring (source) hpc_filesystem_remounted_readonly == 1
              or (
                hpc_filesystem_shared_info and ignoring (source) hpc_filesystem_readonly == 1
                and on (cluster, source) ALERTS{alertname="SharedFilesystemReadOnly"}
                unless (
                  hpc_filesystem_shared_info
                  and on (cluster, source) (
                    hpc_filesystem_shared_info and ignoring (source) hpc_filesystem_readonly == 0
                  )
                  unless ignoring (source) last_over_time(hpc_filesystem_remounted_readonly[1d])
                )
              )
            )
            unless on (cluster, node) forewarn:node_in_maintenance
          )
          unless on (cluster) forewarn:cluster_in_maintenance
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.source }} has turned read-only on {{ $value }} of its nodes"
          description: Jobs there cannot write to it. Check its servers, and `journalctl -k` on a node.

      # It fires at the threshold's share of the nodes that mount it (counting at most 500), and at least 3.
      - alert: SharedFilesystemHung
        expr: |
          count by (cluster, source) (
            max by (cluster, source, node) (hpc_filesystem_shared_info and ignoring (source) hpc_filesystem_hung == 1)
            unless on (cluster, node) forewarn:node_in_maintenance
          )
          >= clamp_min(
            clamp_max(count by (cluster, source) (max by (cluster, source, node) (hpc_filesystem_shared_info)), 500)
            * 0.1,  # threshold (share)
            3
          )
          unless on (cluster) forewarn:cluster_in_maintenance
        for: 5m
        keep_firing_for: 10m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.source }} does not answer on {{ $value }} nodes"
          description: Every job that uses it hangs. Check its servers and their network.

      # A mount that the account was never allowed to read has had no size. Once it alerts, the size is not asked for.
      - alert: SharedFilesystemUnreadable
        expr: |
          # only if: hpc_filesystem_unreadable == 1
          count by (cluster, source) (
            max by (cluster, source, node) (
              (
                hpc_filesystem_shared_info and ignoring (source) last_over_time(hpc_filesystem_size_bytes[1h])
                or hpc_filesystem_shared_info and on (cluster, source) ALERTS{alertname="SharedFilesystemUnreadable"}
              )
              and ignoring (source) hpc_filesystem_unreadable == 1
            )
            unless on (cluster, node) forewarn:node_in_maintenance
          )
          unless on (cluster) forewarn:cluster_in_maintenance
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.source }} has begun to give errors on {{ $value }} of its nodes"
          description: Its file handles may be stale. Check the server's exports, then mount it again.

      - alert: NfsSlow
        expr: |
          sum by (cluster, source) (
            hpc_filesystem_shared_info
            * ignoring (fstype, source) group_left () rate(hpc_node_nfs_round_trip_seconds_total[5m])
            unless on (cluster, node) forewarn:node_in_maintenance
          )
          / (
            sum by (cluster, source) (
              hpc_filesystem_shared_info
              * ignoring (fstype, source) group_left () rate(hpc_node_nfs_operations_total[5m])
              unless on (cluster, node) forewarn:node_in_maintenance
            ) > 1
          ) > 0.25  # threshold
          unless on (cluster) forewarn:cluster_in_maintenance
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: '{{ $labels.source }} takes {{ $value | printf "%.1f" }} s to answer a request'
          description: Check the server's disks and threads, and look for a job that is hammering it.
