# Prometheus refuses the key `forecast`, so these rules are kept apart from the plain ones.
# keep_firing_for bridges the polls at which a full or busy file system is too slow to answer.
groups:
  # The file systems' forecasts look days ahead, and read every mount of every node, so they run less often.
  - name: local storage forecasts
    interval: 2m
    rules:
      - alert: FilesystemFillingUp
        expr: |
          max by (cluster, node, mountpoint) (
            1 - hpc_filesystem_available_bytes / hpc_filesystem_size_bytes{fstype!="tmpfs"}
            unless hpc_filesystem_readonly == 1
            unless hpc_filesystem_size_bytes{mountpoint=~"(/run)?/media/.*"}
            unless ignoring (source) hpc_filesystem_shared_info
          )
          unless on (cluster, node) forewarn:node_in_maintenance
        forecast: {reaches: 1, within: 1d}
        for: 30m
        keep_firing_for: 30m
        labels:
          severity: warning
        annotations:
          summary: >-
            {{ $labels.mountpoint }} on {{ $labels.node }} {{ if $eta }}will be full in about
            {{ template "forewarn.duration" $eta }}{{ else }}is full{{ end }}
          description: >-
            It is {{ template "forewarn.percent" $value }} full. Find what is growing with
            `du -xhd1 {{ reReplaceAll "[^\\w/.:-]" "\\$0" $labels.mountpoint }}`.

      - alert: FilesystemInodesFillingUp
        expr: |
          max by (cluster, node, mountpoint) (
            1 - hpc_filesystem_inodes_free / hpc_filesystem_inodes{fstype!="tmpfs"}
            unless hpc_filesystem_readonly == 1
            unless ignoring (source) hpc_filesystem_shared_info
          )
          unless on (cluster, node) forewarn:node_in_maintenance
        forecast: {reaches: 1, within: 1d}
        for: 30m
        keep_firing_for: 30m
        labels:
          severity: warning
        annotations:
          summary: >-
            {{ $labels.mountpoint }} on {{ $labels.node }} {{ if $eta }}will run out of inodes in about
            {{ template "forewarn.duration" $eta }}{{ else }}is out of inodes{{ end }}
          description: >-
            {{ template "forewarn.percent" $value }} of its inodes are in use. Find the files with
            `du --inodes -xd1 {{ reReplaceAll "[^\\w/.:-]" "\\$0" $labels.mountpoint }}`.

  - name: shared storage forecasts
    interval: 1m
    rules:
      - alert: SharedFilesystemFillingUp
        expr: |
          max by (cluster, source) (
            hpc_filesystem_shared_info * ignoring (source) group_left ()
            (1 - hpc_filesystem_available_bytes / hpc_filesystem_size_bytes unless hpc_filesystem_readonly == 1)
          )
        forecast: {reaches: 1, within: 7d}
        for: 30m
        keep_firing_for: 30m
        labels:
          severity: warning
        annotations:
          summary: >-
            {{ $labels.source }} {{ if $eta }}will be full in about {{ template "forewarn.duration" $eta }}{{ else }}is
            full{{ end }}
          description: >-
            It is {{ template "forewarn.percent" $value }} full.
            {{- $growth := printf `topk by (kind) (1, hpc_quota_used{resource="bytes"}
            - min_over_time(hpc_quota_used{resource="bytes"}[1d]) > 0 and on (cluster, origin, filesystem)
            hpc_quota_filesystem_info{cluster=%q, source=%q})` $labels.cluster $labels.source }}
            {{- with query $growth }} In the last day, these have grown most:
            {{- range $i, $each := sortByLabel "kind" . }}{{ if $i }},{{ end }} the {{ $each.Labels.kind }}
            {{ $each.Labels.name }} by {{ $each.Value | humanize1024 }}B{{ end }}. Talk to them, or purge it.
            {{- else }} Purge it, or use the quota report to find its largest users.{{ end }}

      - alert: SharedFilesystemInodesFillingUp
        expr: |
          max by (cluster, source) (
            hpc_filesystem_shared_info * ignoring (source) group_left ()
            (1 - hpc_filesystem_inodes_free / hpc_filesystem_inodes unless hpc_filesystem_readonly == 1)
          )
        forecast: {reaches: 1, within: 7d}
        for: 30m
        keep_firing_for: 30m
        labels:
          severity: warning
        annotations:
          summary: >-
            {{ $labels.source }} {{ if $eta }}will run out of inodes in about
            {{ template "forewarn.duration" $eta }}{{ else }}is out of inodes{{ end }}
          description: >-
            {{ template "forewarn.percent" $value }} of its inodes are in use. Use the quota report to see who has the
            most files.

  - name: forecasts
    rules:
      # Nothing grows during a maintenance, so these two, like those above, need no clause for it.
      - alert: QuotaFillingUp
        expr: max by (cluster, origin, kind, name, filesystem, resource) (hpc_quota_used / hpc_quota_limit)
        forecast: {reaches: 1, within: 7d}
        for: 1h
        keep_firing_for: 30m
        labels:
          severity: info
        annotations:
          summary: >-
            The {{ $labels.kind }} {{ $labels.name }} {{ if $eta }}will reach{{ else }}has reached{{ end }}
            {{ if eq $labels.kind "user" }}their{{ else }}its{{ end }} quota of
            {{ if eq $labels.resource "files" }}files{{ else }}space{{ end }} on {{ $labels.filesystem }}
            {{- if $eta }} in about {{ template "forewarn.duration" $eta }}{{ end }}
          description: >-
            It has used {{ template "forewarn.percent" $value }}. Ask its owner to remove some files, or raise the
            quota.

      - alert: AccountAllocationRunningOut
        expr: |
          max by (cluster, account, tres) (
            hpc_slurm_allocation_used_seconds{user=""} / (hpc_slurm_allocation_limit_seconds{user=""} > 0)
          )
        forecast: {reaches: 1, within: 7d}
        for: 30m
        keep_firing_for: 30m
        labels:
          severity: info
        annotations:
          summary: >-
            The account {{ $labels.account }} {{ if $eta }}will use up{{ else }}has used up{{ end }} its
            {{ $labels.tres }} minutes{{ if $eta }} in about {{ template "forewarn.duration" $eta }}{{ end }}
          description: >-
            It has used {{ template "forewarn.percent" $value }} of its GrpTRESMins. At the limit, its jobs no longer
            start. Tell its owner, or raise the limit with `sacctmgr modify account`.

      # Warming to 70 °C is what a GPU does when a job starts, and no trend.
      - alert: GpuHeatingUp
        expr: |
          max by (cluster, node, gpu) (clamp_min(hpc_gpu_temperature_celsius, 70))
          unless on (cluster, node, gpu) hpc_gpu_hotspot_limit_celsius
          unless on (cluster, node) forewarn:node_in_maintenance
        forecast: {reaches: 90, within: 30m}
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: >-
            GPU {{ $labels.gpu }} on {{ $labels.node }} {{ if $eta }}will overheat in about
            {{ template "forewarn.duration" $eta }}{{ else }}is overheating{{ end }}
          description: It is at {{ $value | printf "%.0f" }} °C. Check the node's fans or coolant, and its neighbours.

      - alert: JobHeadingForMemoryLimit
        expr: max by (cluster, job_id, node) (hpc_job_memory_bytes / hpc_job_memory_limit_bytes)
        forecast: {reaches: 1, within: 30m, like_jobs: memory}
        for: 1m
        labels:
          severity: info
        annotations:
          summary: >-
            {{ template "forewarn.job" $labels }} {{ if $eta }}will reach its memory limit in about
            {{ template "forewarn.duration" $eta }}{{ else }}has reached its memory limit{{ end }}
          description: >-
            It uses {{ template "forewarn.percent" $value }} of its limit on {{ $labels.node }}.
            {{- if $earlier_deaths }} The last {{ $earlier_deaths }} jobs like it all ran out of memory, with no less than
            it has.{{ end }} Its owner may want to checkpoint it and ask for more memory with `--mem`.
