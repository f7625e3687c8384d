# Each report, pattern of folders and Lustre file system is an `origin`, and is read on one node. Its series name no
# node, so its alerts go on when another node takes over. The forecasts of quotas are in forecasts.yml.
groups:
  - name: quotas
    rules:
      # Only the user can mend a user's quota. keep_firing_for bridges a report that is being written.
      - alert: QuotaAlmostFull
        expr: |
          max by (cluster, origin, kind, name, filesystem, resource) (
            hpc_quota_used / hpc_quota_limit >= 0.9  # threshold (share)
          )
          unless on (cluster) forewarn:cluster_in_maintenance
        for: 15m
        keep_firing_for: 10m
        labels:
          severity: '{{ if eq $labels.kind "user" }}info{{ else }}warning{{ end }}'
        annotations:
          summary: >-
            The {{ $labels.kind }} {{ $labels.name }} has used {{ template "forewarn.percent" $value }} of
            {{ if eq $labels.kind "user" }}their{{ else }}its{{ end }} quota of
            {{ if eq $labels.resource "files" }}files{{ else }}space{{ end }} on {{ $labels.filesystem }}
          description: >-
            At a hard limit, or when the grace time of a soft one ends, writes fail and so do jobs. Ask its owner to
            remove some files, or raise the quota.

      - alert: QuotasUnreadable
        expr: |
          max by (cluster, origin) (forewarn_storage_up{collector="quotas"} == 0)
          unless on (cluster) forewarn:cluster_in_maintenance
        for: 20m
        labels:
          severity: warning
        annotations:
          summary: >-
            The quotas in {{ $labels.origin }}
            {{ $reason := "" }}{{ range printf "forewarn_storage_fault_info{cluster=%q, origin=%q}" $labels.cluster
            $labels.origin | query }}{{ $reason = .Labels.reason }}{{ end -}}
            {{ if eq $reason "stale" }}are stale, as the report is no longer written
            {{- else if eq $reason "missing" }}are on no node that was tried
            {{- else if eq $reason "denied" }}may not be read by forewarn's account
            {{- else if eq $reason "incomplete" }}are cut short or damaged
            {{- else if eq $reason "unknown" }}are in no known format
            {{- else if eq $reason "oversized" }}are over the size limit
            {{- else if eq $reason "hung" }}do not all answer
            {{- else }}cannot be read{{ end }}
          description: >-
            A quota that cannot be read raises no alert, and keeps any that it has. `forewarn check --connect` says
            what to mend.

  - name: lustre
    rules:
      # If the whole file system is as full, SharedFilesystemAlmostFull or its twin for inodes says so.
      - alert: LustreTargetAlmostFull
        expr: |
          max by (cluster, origin, resource) (hpc_lustre_target_used_ratio) > 0.95  # threshold (share)
          unless on (cluster, origin, resource) (
            hpc_lustre_used_ratio > 0.95
            unless on (cluster, origin, resource) ALERTS{alertname="LustreTargetAlmostFull", alertstate="firing"}
          )
          unless on (cluster) forewarn:cluster_in_maintenance
        for: 15m
        keep_firing_for: 10m
        labels:
          severity: warning
        annotations:
          summary: >-
            {{ range printf "topk(1, hpc_lustre_target_used_ratio{cluster=%q, origin=%q, resource=%q})" $labels.cluster
            $labels.origin $labels.resource | query }}{{ .Labels.target }}{{ end }} of the Lustre file system
            {{ $labels.origin }} has used {{ template "forewarn.percent" $value }} of its
            {{ if eq $labels.resource "files" }}inodes{{ else }}space{{ end }}
          description: >-
            Writes to a full target fail, however much room the others have. `lfs df` lists them all. Move files off it
            with `lfs migrate`.

      # An administrator makes a target inactive, or stops it from getting new files, on purpose.
      - alert: LustreTargetUnhealthy
        expr: |
          count by (cluster, origin) (hpc_lustre_target_state{state=~"degraded|read-only|unreachable"})
          unless on (cluster) forewarn:cluster_in_maintenance
        for: 15m
        keep_firing_for: 10m
        labels:
          severity: warning
        annotations:
          summary: >-
            In the Lustre file system {{ $labels.origin }}
            {{- range printf "topk(5, hpc_lustre_target_state{cluster=%q, origin=%q, state!~'inactive|no-create'})"
            $labels.cluster $labels.origin | query | sortByLabel "target" }}, {{ .Labels.target }} is
            {{ .Labels.state }}{{ end }}
          description: >-
            Jobs with files on such a target slow down, fail or hang. `lfs df` lists them all. Check the target's
            server and its disks.
