# A network file system alerts once, by its source, and not once for each node that mounts it.
# keep_firing_for bridges the polls at which a full or busy file system is too slow to answer.
groups:
  - name: storage
    rules:
      - alert: FilesystemFillingUp
        expr: |
          max by (cluster, node, mountpoint) (
            1 - hpc_filesystem_available_bytes / hpc_filesystem_size_bytes{fstype!="tmpfs"}
            and hpc_filesystem_readonly == 0
            unless on (cluster, node, mountpoint) hpc_filesystem_shared_info
          )
        forecast: {reaches: 1, within: 1d}
        for: 30m
        keep_firing_for: 30m
        labels:
          severity: warning
        annotations:
          summary: >-
            {{ $labels.mountpoint }} on {{ $labels.node }} is full{{ if $eta }} in about
            {{ $eta | humanizeDuration }}{{ end }}
          description: >-
            It is {{ $value | humanizePercentage }} full. Find what is growing with
            `du -xhd1 {{ $labels.mountpoint }}`, and free some space.

      - alert: SharedFilesystemFillingUp
        expr: |
          max by (cluster, source) (
            (1 - hpc_filesystem_available_bytes / hpc_filesystem_size_bytes and hpc_filesystem_readonly == 0)
            * ignoring (source) group_left (source) hpc_filesystem_shared_info
          )
        forecast: {reaches: 1, within: 7d}
        for: 30m
        keep_firing_for: 30m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.source }} is full{{ if $eta }} in about {{ $eta | humanizeDuration }}{{ end }}"
          description: >-
            It is {{ $value | humanizePercentage }} full. Once it is full, every job that writes to it fails.
            Purge it, or find its largest users by their quotas.
