# Written by `forewarn export rules`. Forecast and model rules need Prometheus to scrape the alerter.
groups:
- name: forecasts
  rules:
  - alert: FilesystemFillingUp
    expr: |
      max without (job, instance, rule) (forewarn_forecast_value{rule="FilesystemFillingUp"})
      and (
        max without (job, instance, rule) (forewarn_forecast_probability{rule="FilesystemFillingUp"}) >= 0.7
        or (
          max without (job, instance, rule) (forewarn_forecast_probability{rule="FilesystemFillingUp"}) >= 0.35
          or max without (job, instance, rule) (forewarn_forecast_time_left_seconds{rule="FilesystemFillingUp"}) < 129600
        ) and ignoring (alertname, alertstate, severity) ALERTS{alertname="FilesystemFillingUp", severity="warning"}
      )
    for: 30m
    keep_firing_for: 30m
    labels:
      severity: warning
    annotations:
      summary: '{{ $matchers := "rule=\"FilesystemFillingUp\"" }}{{ range $name, $text := $labels }}{{ $matchers = printf
        "%s,%s=%q" $matchers $name $text }}{{ end }}{{ $eta := printf "max(forewarn_forecast_time_left_seconds{%s}) or vector(0)"
        $matchers | query | first | value }}{{ $labels.mountpoint }} on {{ $labels.node }} is full{{ if $eta }} in about {{
        $eta | humanizeDuration }}{{ end }}'
      description: It is {{ $value | humanizePercentage }} full. Find what is growing with `du -xhd1 {{ $labels.mountpoint
        }}`.
      runbook_url: http://alerter.invalid/runbook#filesystemfillingup
      dashboard_url: http://grafana.invalid/d/forewarn-storage?var-cluster={{ or (urlquery $labels.cluster) "" }}{{ with $labels.node
        }}&var-node={{ urlquery . }}{{ end }}
  - alert: FilesystemInodesFillingUp
    expr: |
      max without (job, instance, rule) (forewarn_forecast_value{rule="FilesystemInodesFillingUp"})
      and (
        max without (job, instance, rule) (forewarn_forecast_probability{rule="FilesystemInodesFillingUp"}) >= 0.7
        or (
          max without (job, instance, rule) (forewarn_forecast_probability{rule="FilesystemInodesFillingUp"}) >= 0.35
          or max without (job, instance, rule) (forewarn_forecast_time_left_seconds{rule="FilesystemInodesFillingUp"}) < 129600
        ) and ignoring (alertname, alertstate, severity) ALERTS{alertname="FilesystemInodesFillingUp", severity="warning"}
      )
    for: 30m
    keep_firing_for: 30m
    labels:
      severity: warning
    annotations:
      summary: '{{ $matchers := "rule=\"FilesystemInodesFillingUp\"" }}{{ range $name, $text := $labels }}{{ $matchers = printf
        "%s,%s=%q" $matchers $name $text }}{{ end }}{{ $eta := printf "max(forewarn_forecast_time_left_seconds{%s}) or vector(0)"
        $matchers | query | first | value }}{{ $labels.mountpoint }} on {{ $labels.node }} is out of inodes{{ if $eta }} in
        about {{ $eta | humanizeDuration }}{{ end }}'
      description: '{{ $value | humanizePercentage }} are used. Find the files with `du --inodes -xd1 {{ $labels.mountpoint
        }}`.'
      runbook_url: http://alerter.invalid/runbook#filesysteminodesfillingup
      dashboard_url: http://grafana.invalid/d/forewarn-storage?var-cluster={{ or (urlquery $labels.cluster) "" }}{{ with $labels.node
        }}&var-node={{ urlquery . }}{{ end }}
  - alert: SharedFilesystemFillingUp
    expr: |
      max without (job, instance, rule) (forewarn_forecast_value{rule="SharedFilesystemFillingUp"})
      and (
        max without (job, instance, rule) (forewarn_forecast_probability{rule="SharedFilesystemFillingUp"}) >= 0.7
        or (
          max without (job, instance, rule) (forewarn_forecast_probability{rule="SharedFilesystemFillingUp"}) >= 0.35
          or max without (job, instance, rule) (forewarn_forecast_time_left_seconds{rule="SharedFilesystemFillingUp"}) < 907200
        ) and ignoring (alertname, alertstate, severity) ALERTS{alertname="SharedFilesystemFillingUp", severity="warning"}
      )
    for: 30m
    keep_firing_for: 30m
    labels:
      severity: warning
    annotations:
      summary: '{{ $matchers := "rule=\"SharedFilesystemFillingUp\"" }}{{ range $name, $text := $labels }}{{ $matchers = printf
        "%s,%s=%q" $matchers $name $text }}{{ end }}{{ $eta := printf "max(forewarn_forecast_time_left_seconds{%s}) or vector(0)"
        $matchers | query | first | value }}{{ $labels.source }} is full{{ if $eta }} in about {{ $eta | humanizeDuration
        }}{{ end }}'
      description: It is {{ $value | humanizePercentage }} full. Purge it, or find its largest users by their quotas.
      runbook_url: http://alerter.invalid/runbook#sharedfilesystemfillingup
      dashboard_url: http://grafana.invalid/d/forewarn-storage?var-cluster={{ or (urlquery $labels.cluster) "" }}{{ with $labels.node
        }}&var-node={{ urlquery . }}{{ end }}
  - alert: SharedFilesystemInodesFillingUp
    expr: |
      max without (job, instance, rule) (forewarn_forecast_value{rule="SharedFilesystemInodesFillingUp"})
      and (
        max without (job, instance, rule) (forewarn_forecast_probability{rule="SharedFilesystemInodesFillingUp"}) >= 0.7
        or (
          max without (job, instance, rule) (forewarn_forecast_probability{rule="SharedFilesystemInodesFillingUp"}) >= 0.35
          or max without (job, instance, rule) (forewarn_forecast_time_left_seconds{rule="SharedFilesystemInodesFillingUp"}) < 907200
        ) and ignoring (alertname, alertstate, severity) ALERTS{alertname="SharedFilesystemInodesFillingUp", severity="warning"}
      )
    for: 30m
    keep_firing_for: 30m
    labels:
      severity: warning
    annotations:
      summary: '{{ $matchers := "rule=\"SharedFilesystemInodesFillingUp\"" }}{{ range $name, $text := $labels }}{{ $matchers
        = printf "%s,%s=%q" $matchers $name $text }}{{ end }}{{ $eta := printf "max(forewarn_forecast_time_left_seconds{%s})
        or vector(0)" $matchers | query | first | value }}{{ $labels.source }} is out of inodes{{ if $eta }} in about {{ $eta
        | humanizeDuration }}{{ end }}'
      description: '{{ $value | humanizePercentage }} are used. Find who has the most files by their quotas.'
      runbook_url: http://alerter.invalid/runbook#sharedfilesysteminodesfillingup
      dashboard_url: http://grafana.invalid/d/forewarn-storage?var-cluster={{ or (urlquery $labels.cluster) "" }}{{ with $labels.node
        }}&var-node={{ urlquery . }}{{ end }}
  - alert: GpuHeatingUp
    expr: |
      max without (job, instance, rule) (forewarn_forecast_value{rule="GpuHeatingUp"})
      and (
        max without (job, instance, rule) (forewarn_forecast_probability{rule="GpuHeatingUp"}) >= 0.7
        or (
          max without (job, instance, rule) (forewarn_forecast_probability{rule="GpuHeatingUp"}) >= 0.35
          or max without (job, instance, rule) (forewarn_forecast_time_left_seconds{rule="GpuHeatingUp"}) < 2700
        ) and ignoring (alertname, alertstate, severity) ALERTS{alertname="GpuHeatingUp", severity="warning"}
      )
    for: 10m
    labels:
      severity: warning
    annotations:
      summary: '{{ $matchers := "rule=\"GpuHeatingUp\"" }}{{ range $name, $text := $labels }}{{ $matchers = printf "%s,%s=%q"
        $matchers $name $text }}{{ end }}{{ $eta := printf "max(forewarn_forecast_time_left_seconds{%s}) or vector(0)" $matchers
        | query | first | value }}GPU {{ $labels.gpu }} on {{ $labels.node }} overheats{{ if $eta }} in about {{ $eta | humanizeDuration
        }}{{ end }}'
      description: It is at {{ $value | printf "%.0f" }} °C. Check the node's fans or coolant, and its neighbours.
      runbook_url: http://alerter.invalid/runbook#gpuheatingup
      dashboard_url: http://grafana.invalid/d/forewarn-gpus?var-cluster={{ or (urlquery $labels.cluster) "" }}{{ with $labels.node
        }}&var-node={{ urlquery . }}{{ end }}
  - alert: JobHeadingForMemoryLimit
    expr: |
      max without (job, instance, rule) (forewarn_forecast_value{rule="JobHeadingForMemoryLimit"})
      and (
        max without (job, instance, rule) (forewarn_forecast_probability{rule="JobHeadingForMemoryLimit"}) >= 0.7
        or (
          max without (job, instance, rule) (forewarn_forecast_probability{rule="JobHeadingForMemoryLimit"}) >= 0.35
          or max without (job, instance, rule) (forewarn_forecast_time_left_seconds{rule="JobHeadingForMemoryLimit"}) < 2700
        ) and ignoring (alertname, alertstate, severity) ALERTS{alertname="JobHeadingForMemoryLimit", severity="info"}
      )
    for: 1m
    labels:
      severity: info
    annotations:
      summary: '{{ $matchers := "rule=\"JobHeadingForMemoryLimit\"" }}{{ range $name, $text := $labels }}{{ $matchers = printf
        "%s,%s=%q" $matchers $name $text }}{{ end }}{{ $eta := printf "max(forewarn_forecast_time_left_seconds{%s}) or vector(0)"
        $matchers | query | first | value }}Job {{ $labels.job_id }} reaches its memory limit{{ if $eta }} in about {{ $eta
        | humanizeDuration }}{{ end }}'
      description: It uses {{ $value | humanizePercentage }} of it on {{ $labels.node }}. Its owner may want to save its state
        and ask for more with `--mem`.
      runbook_url: http://alerter.invalid/runbook#jobheadingformemorylimit
      dashboard_url: http://grafana.invalid/d/forewarn-{{ if $labels.job_id }}job{{ else if $labels.node }}node{{ else }}risk{{
        end }}?var-cluster={{ or (urlquery $labels.cluster) "" }}{{ with $labels.job_id }}&var-job_id={{ urlquery . }}{{ end
        }}{{ with $labels.node }}&var-node={{ urlquery . }}{{ end }}
- name: forewarn
  rules:
  - alert: Watchdog
    expr: vector(1)
    labels:
      severity: none
    annotations:
      summary: forewarn is running
      description: This alert always fires. Send it to a service that pages when it stops.
      runbook_url: http://alerter.invalid/runbook#watchdog
      dashboard_url: http://grafana.invalid/d/forewarn-health?var-cluster={{ or (urlquery $labels.cluster) "" }}
  - alert: ForewarnExporterDown
    expr: |
      up{job="forewarn"} == 0
      or (up == 0 and on (job, instance) last_over_time(forewarn_exporter_info[1d]))
      or (up == 0 and on (job, instance) ALERTS{alertname="ForewarnExporterDown"})
    for: 5m
    labels:
      severity: critical
    annotations:
      summary: forewarn's exporter at {{ $labels.instance }} cannot be scraped
      description: No alert about its cluster can start. Check that the exporter is running.
      runbook_url: http://alerter.invalid/runbook#forewarnexporterdown
      dashboard_url: http://grafana.invalid/d/forewarn-health?var-cluster={{ or (urlquery $labels.cluster) "" }}
  - alert: ForewarnExporterMissing
    expr: |
      (
        absent(forewarn_exporter_info)
        unless on () up{job="forewarn"} == 0
        unless on () (up == 0 and on (job, instance) last_over_time(forewarn_exporter_info[1d]))
        unless on () (up == 0 and on (job, instance) ALERTS{alertname="ForewarnExporterDown"})
      )
      or (
        max by (cluster) (
          last_over_time(forewarn_exporter_info{cluster!=""}[1d])
          or ALERTS{alertname="ForewarnExporterMissing", cluster!=""}
          and on () count(forewarn_exporter_info) < count(max by (exporter) (forewarn_feed_up))
        )
        unless on (cluster) forewarn_exporter_info
        unless on (cluster) (last_over_time(forewarn_exporter_info[1d]) and on (job, instance) up)
        and on () (forewarn_exporter_info or up{job="forewarn"})
      )
    for: 5m
    labels:
      severity: critical
    annotations:
      summary: The alerter sees no metrics from forewarn's exporter
      description: Check that Prometheus scrapes the exporter, or that `alerter.exporters` names it.
      runbook_url: http://alerter.invalid/runbook#forewarnexportermissing
      dashboard_url: http://grafana.invalid/d/forewarn-health?var-cluster={{ or (urlquery $labels.cluster) "" }}
  - alert: ForewarnAlerterDown
    expr: up{job="forewarn-alerter"} == 0
    for: 10m
    labels:
      severity: warning
    annotations:
      summary: forewarn's alerter at {{ $labels.instance }} cannot be scraped
      description: If it has stopped, so have its forecasts, models and job history.
      runbook_url: http://alerter.invalid/runbook#forewarnalerterdown
      dashboard_url: http://grafana.invalid/d/forewarn-health?var-cluster={{ or (urlquery $labels.cluster) "" }}
  - alert: ForewarnCannotReachNodes
    expr: |
      count by (cluster) (
        max by (cluster, node) (hpc_node_up == 0)
        and on (cluster, node) hpc_slurm_node_state{state!~"down|future"}
        unless on (cluster, node) hpc_slurm_node_flag{flag=~"not_responding|drain|fail|power.*|reboot.*"}
        unless on (cluster, node) max by (cluster, node) (hpc_slurm_node_maintenance_info or hpc_slurm_node_flag{flag="maintenance"} or hpc_slurm_node_reason_info{reason=~"(?is)(planned|maint).*|(\\S*\\d\\S*\\s+|\\S+:\\s*|\\[[^\\]]*\\]\\s*|-\\s+)*\\W*((planned\\b|(scheduled|routine|regular|weekly|monthly|quarterly|annual)[\\W_]+(\\w+\\W+)?(maint|downtime|outage|shutdown|upgrade)).*|((cluster|system|under|(down )?for) )?maintenance( window)?\\W*(\\S*\\d.*)?)"} or hpc_slurm_node_last_known_info{reason=~"(?is)(planned|maint).*|(\\S*\\d\\S*\\s+|\\S+:\\s*|\\[[^\\]]*\\]\\s*|-\\s+)*\\W*((planned\\b|(scheduled|routine|regular|weekly|monthly|quarterly|annual)[\\W_]+(\\w+\\W+)?(maint|downtime|outage|shutdown|upgrade)).*|((cluster|system|under|(down )?for) )?maintenance( window)?\\W*(\\S*\\d.*)?)"} or (last_over_time(hpc_slurm_node_maintenance_info[3h]) or last_over_time(hpc_slurm_node_flag{flag="maintenance"}[3h]) or last_over_time(hpc_slurm_node_reason_info{reason=~"(?is)(planned|maint).*|(\\S*\\d\\S*\\s+|\\S+:\\s*|\\[[^\\]]*\\]\\s*|-\\s+)*\\W*((planned\\b|(scheduled|routine|regular|weekly|monthly|quarterly|annual)[\\W_]+(\\w+\\W+)?(maint|downtime|outage|shutdown|upgrade)).*|((cluster|system|under|(down )?for) )?maintenance( window)?\\W*(\\S*\\d.*)?)"}[3h]) or last_over_time(hpc_slurm_node_last_known_info{reason=~"(?is)(planned|maint).*|(\\S*\\d\\S*\\s+|\\S+:\\s*|\\[[^\\]]*\\]\\s*|-\\s+)*\\W*((planned\\b|(scheduled|routine|regular|weekly|monthly|quarterly|annual)[\\W_]+(\\w+\\W+)?(maint|downtime|outage|shutdown|upgrade)).*|((cluster|system|under|(down )?for) )?maintenance( window)?\\W*(\\S*\\d.*)?)"}[3h])) and on (cluster) (last_over_time(hpc_slurm_up[3h]) unless on (cluster) (hpc_slurm_up == 1 or hpc_slurm_node_last_known_info)))
      )
      >= clamp_min(
        clamp_max(count by (cluster) (max by (cluster, node) (hpc_node_up)), 320) * 0.1,  # threshold (share)
        3
      )
      unless on (cluster) (max by (cluster) (last_over_time(hpc_slurm_reservation_nodes[5m]) and last_over_time(hpc_slurm_reservation_maintenance[5m]) == 1 and last_over_time(hpc_slurm_reservation_start_timestamp_seconds[5m]) <= time() + 3600 and last_over_time(hpc_slurm_reservation_end_timestamp_seconds[5m]) > time()) >= count by (cluster) (max by (cluster, node) (last_over_time(hpc_slurm_node_state{state!="future"}[5m]))) unless on (cluster) last_over_time(hpc_slurm_listed_nodes[5m]))
    for: 7m
    keep_firing_for: 3m
    labels:
      severity: warning
    annotations:
      summary: forewarn cannot reach {{ $value }} nodes that Slurm says are well
      description: Jobs there run unwatched. `forewarn check --connect` gives the SSH error.
      runbook_url: http://alerter.invalid/runbook#forewarncannotreachnodes
      dashboard_url: http://grafana.invalid/d/forewarn-health?var-cluster={{ or (urlquery $labels.cluster) "" }}
  - alert: ForewarnCollectorFailing
    expr: |
      count by (cluster, collector) (
        forewarn_collector_up == 0
        unless (forewarn_collector_up{node=""} and on (cluster) hpc_slurm_up == 0)
        unless (forewarn_collector_up{collector="gpus"} and on (cluster, node) (hpc_gpu_up or hpc_slurm_node_gpus))
        unless on (cluster, node) max by (cluster, node) (hpc_slurm_node_maintenance_info or hpc_slurm_node_flag{flag="maintenance"} or hpc_slurm_node_reason_info{reason=~"(?is)(planned|maint).*|(\\S*\\d\\S*\\s+|\\S+:\\s*|\\[[^\\]]*\\]\\s*|-\\s+)*\\W*((planned\\b|(scheduled|routine|regular|weekly|monthly|quarterly|annual)[\\W_]+(\\w+\\W+)?(maint|downtime|outage|shutdown|upgrade)).*|((cluster|system|under|(down )?for) )?maintenance( window)?\\W*(\\S*\\d.*)?)"} or hpc_slurm_node_last_known_info{reason=~"(?is)(planned|maint).*|(\\S*\\d\\S*\\s+|\\S+:\\s*|\\[[^\\]]*\\]\\s*|-\\s+)*\\W*((planned\\b|(scheduled|routine|regular|weekly|monthly|quarterly|annual)[\\W_]+(\\w+\\W+)?(maint|downtime|outage|shutdown|upgrade)).*|((cluster|system|under|(down )?for) )?maintenance( window)?\\W*(\\S*\\d.*)?)"} or (last_over_time(hpc_slurm_node_maintenance_info[3h]) or last_over_time(hpc_slurm_node_flag{flag="maintenance"}[3h]) or last_over_time(hpc_slurm_node_reason_info{reason=~"(?is)(planned|maint).*|(\\S*\\d\\S*\\s+|\\S+:\\s*|\\[[^\\]]*\\]\\s*|-\\s+)*\\W*((planned\\b|(scheduled|routine|regular|weekly|monthly|quarterly|annual)[\\W_]+(\\w+\\W+)?(maint|downtime|outage|shutdown|upgrade)).*|((cluster|system|under|(down )?for) )?maintenance( window)?\\W*(\\S*\\d.*)?)"}[3h]) or last_over_time(hpc_slurm_node_last_known_info{reason=~"(?is)(planned|maint).*|(\\S*\\d\\S*\\s+|\\S+:\\s*|\\[[^\\]]*\\]\\s*|-\\s+)*\\W*((planned\\b|(scheduled|routine|regular|weekly|monthly|quarterly|annual)[\\W_]+(\\w+\\W+)?(maint|downtime|outage|shutdown|upgrade)).*|((cluster|system|under|(down )?for) )?maintenance( window)?\\W*(\\S*\\d.*)?)"}[3h])) and on (cluster) (last_over_time(hpc_slurm_up[3h]) unless on (cluster) (hpc_slurm_up == 1 or hpc_slurm_node_last_known_info)))
      )
      unless on (cluster) (count by (cluster) (max by (cluster, node) (last_over_time(hpc_slurm_node_maintenance_info[5m]) or last_over_time(hpc_slurm_node_flag{flag="maintenance"}[5m]) or last_over_time(hpc_slurm_node_reason_info{reason=~"(?is)(planned|maint).*|(\\S*\\d\\S*\\s+|\\S+:\\s*|\\[[^\\]]*\\]\\s*|-\\s+)*\\W*((planned\\b|(scheduled|routine|regular|weekly|monthly|quarterly|annual)[\\W_]+(\\w+\\W+)?(maint|downtime|outage|shutdown|upgrade)).*|((cluster|system|under|(down )?for) )?maintenance( window)?\\W*(\\S*\\d.*)?)"}[5m]) or last_over_time(hpc_slurm_node_last_known_info{reason=~"(?is)(planned|maint).*|(\\S*\\d\\S*\\s+|\\S+:\\s*|\\[[^\\]]*\\]\\s*|-\\s+)*\\W*((planned\\b|(scheduled|routine|regular|weekly|monthly|quarterly|annual)[\\W_]+(\\w+\\W+)?(maint|downtime|outage|shutdown|upgrade)).*|((cluster|system|under|(down )?for) )?maintenance( window)?\\W*(\\S*\\d.*)?)"}[5m]))) * 2 > count by (cluster) (max by (cluster, node) (last_over_time(hpc_slurm_node_state{state!="future"}[5m]) or hpc_slurm_node_last_known_info{state!="future"})) unless on (cluster) ((last_over_time(hpc_slurm_node_state{state!="future"}[5m]) or hpc_slurm_node_last_known_info{state!="future"}) unless on (cluster, node) (last_over_time(hpc_slurm_node_maintenance_info[5m]) or last_over_time(hpc_slurm_node_flag{flag="maintenance"}[5m]) or last_over_time(hpc_slurm_node_reason_info{reason=~"(?is)(planned|maint).*|(\\S*\\d\\S*\\s+|\\S+:\\s*|\\[[^\\]]*\\]\\s*|-\\s+)*\\W*((planned\\b|(scheduled|routine|regular|weekly|monthly|quarterly|annual)[\\W_]+(\\w+\\W+)?(maint|downtime|outage|shutdown|upgrade)).*|((cluster|system|under|(down )?for) )?maintenance( window)?\\W*(\\S*\\d.*)?)"}[5m]) or last_over_time(hpc_slurm_node_last_known_info{reason=~"(?is)(planned|maint).*|(\\S*\\d\\S*\\s+|\\S+:\\s*|\\[[^\\]]*\\]\\s*|-\\s+)*\\W*((planned\\b|(scheduled|routine|regular|weekly|monthly|quarterly|annual)[\\W_]+(\\w+\\W+)?(maint|downtime|outage|shutdown|upgrade)).*|((cluster|system|under|(down )?for) )?maintenance( window)?\\W*(\\S*\\d.*)?)"}[5m]) or last_over_time(hpc_slurm_node_state{state="down"}[5m]) or last_over_time(hpc_slurm_node_flag{flag=~"drain|fail"}[5m]) or hpc_slurm_node_last_known_info{state="down"} or hpc_slurm_node_last_known_info{flags=~".*(drain|fail).*"})) or (max by (cluster) (last_over_time(hpc_slurm_reservation_nodes[5m]) and last_over_time(hpc_slurm_reservation_maintenance[5m]) == 1 and last_over_time(hpc_slurm_reservation_start_timestamp_seconds[5m]) <= time() + 3600 and last_over_time(hpc_slurm_reservation_end_timestamp_seconds[5m]) > time()) >= count by (cluster) (max by (cluster, node) (last_over_time(hpc_slurm_node_state{state!="future"}[5m]))) unless on (cluster) last_over_time(hpc_slurm_listed_nodes[5m])) or ((max by (cluster) (last_over_time(hpc_slurm_reservation_nodes[1d]) and last_over_time(hpc_slurm_reservation_maintenance[1d]) == 1 and last_over_time(hpc_slurm_reservation_start_timestamp_seconds[1d]) <= time() + 3600 and last_over_time(hpc_slurm_reservation_end_timestamp_seconds[1d]) > time()) or count by (cluster) (max by (cluster, node) (last_over_time(hpc_slurm_node_maintenance_info[3h]) or last_over_time(hpc_slurm_node_flag{flag="maintenance"}[3h]) or last_over_time(hpc_slurm_node_reason_info{reason=~"(?is)(planned|maint).*|(\\S*\\d\\S*\\s+|\\S+:\\s*|\\[[^\\]]*\\]\\s*|-\\s+)*\\W*((planned\\b|(scheduled|routine|regular|weekly|monthly|quarterly|annual)[\\W_]+(\\w+\\W+)?(maint|downtime|outage|shutdown|upgrade)).*|((cluster|system|under|(down )?for) )?maintenance( window)?\\W*(\\S*\\d.*)?)"}[3h]) or last_over_time(hpc_slurm_node_last_known_info{reason=~"(?is)(planned|maint).*|(\\S*\\d\\S*\\s+|\\S+:\\s*|\\[[^\\]]*\\]\\s*|-\\s+)*\\W*((planned\\b|(scheduled|routine|regular|weekly|monthly|quarterly|annual)[\\W_]+(\\w+\\W+)?(maint|downtime|outage|shutdown|upgrade)).*|((cluster|system|under|(down )?for) )?maintenance( window)?\\W*(\\S*\\d.*)?)"}[3h]))) unless on (cluster) (last_over_time(hpc_slurm_reservation_end_timestamp_seconds[1d]) <= time() and last_over_time(hpc_slurm_reservation_maintenance[1d]) == 1)) * 2 > (max by (cluster) (last_over_time(hpc_slurm_listed_nodes[1d])) or max by (cluster) (max_over_time(hpc_slurm_up[4m])) == 0) and on (cluster) (max by (cluster) (max_over_time(hpc_slurm_up[4m])) == 0 unless on (cluster) hpc_slurm_node_last_known_info) unless on (cluster) ALERTS_FOR_STATE{alertname="SlurmUnreachable"}))
    for: 15m
    labels:
      severity: warning
    annotations:
      summary: forewarn's collector {{ $labels.collector }} fails on {{ $value }} of its targets
      description: Rules over its metrics cannot fire there. `forewarn check --connect` says why.
      runbook_url: http://alerter.invalid/runbook#forewarncollectorfailing
      dashboard_url: http://grafana.invalid/d/forewarn-health?var-cluster={{ or (urlquery $labels.cluster) "" }}
  - alert: ForewarnInventoryFailing
    expr: count by (cluster) (forewarn_inventory_up == 0) and on (cluster) hpc_slurm_up == 1
    for: 15m
    labels:
      severity: warning
    annotations:
      summary: '{{ $value }} of forewarn''s shards get no good inventory from shard 0'
      description: They may miss nodes and know no new jobs. `forewarn check --connect` on a shard says why.
      runbook_url: http://alerter.invalid/runbook#forewarninventoryfailing
      dashboard_url: http://grafana.invalid/d/forewarn-health?var-cluster={{ or (urlquery $labels.cluster) "" }}
  - alert: ForewarnReloadRefused
    expr: min by (cluster) (forewarn_config_up) == 0
    for: 15m
    labels:
      severity: warning
    annotations:
      summary: forewarn refused to reload its config or rules
      description: The earlier ones stay in force, and a restart would fail. `forewarn check` says what is wrong.
      runbook_url: http://alerter.invalid/runbook#forewarnreloadrefused
      dashboard_url: http://grafana.invalid/d/forewarn-health?var-cluster={{ or (urlquery $labels.cluster) "" }}
  - alert: ForewarnDroppingSeries
    expr: max by (cluster, reason) (rate(forewarn_dropped_series_total{reason!="drop_list"}[10m])) > 0
    for: 30m
    labels:
      severity: warning
    annotations:
      summary: forewarn is leaving out series over its {{ $labels.reason }}
      description: Rules cannot see them. Raise `exporter.max_jobs` or `exporter.max_series_per_node`.
      runbook_url: http://alerter.invalid/runbook#forewarndroppingseries
      dashboard_url: http://grafana.invalid/d/forewarn-health?var-cluster={{ or (urlquery $labels.cluster) "" }}
  - alert: ForewarnAlertmanagerUnreachable
    expr: min by (cluster, alertmanager) (forewarn_alertmanager_up) == 0
    for: 5m
    keep_firing_for: 2m
    labels:
      severity: warning
    annotations:
      summary: forewarn cannot send alerts to {{ $labels.alertmanager }}
      description: Check that Alertmanager is running there. The alerter's log has the error.
      runbook_url: http://alerter.invalid/runbook#forewarnalertmanagerunreachable
      dashboard_url: http://grafana.invalid/d/forewarn-health?var-cluster={{ or (urlquery $labels.cluster) "" }}
  - alert: ForewarnNotifierFailing
    expr: min by (cluster, notifier) (forewarn_notifier_up) == 0
    for: 15m
    labels:
      severity: warning
    annotations:
      summary: forewarn cannot send to {{ $labels.notifier }}
      description: Its messages are held for a day. The alerter's log has the error.
      runbook_url: http://alerter.invalid/runbook#forewarnnotifierfailing
      dashboard_url: http://grafana.invalid/d/forewarn-health?var-cluster={{ or (urlquery $labels.cluster) "" }}
  - alert: ForewarnStoreFailing
    expr: min by (cluster) (forewarn_store_up) == 0
    for: 10m
    labels:
      severity: warning
    annotations:
      summary: forewarn cannot save its state
      description: A restart would lose alerts and history. Check the space and permissions of `alerter.data_dir`.
      runbook_url: http://alerter.invalid/runbook#forewarnstorefailing
      dashboard_url: http://grafana.invalid/d/forewarn-health?var-cluster={{ or (urlquery $labels.cluster) "" }}
  - alert: ForewarnStoreDamaged
    expr: max by (cluster) (forewarn_store_damaged_files) > 0
    labels:
      severity: warning
    annotations:
      summary: forewarn's store was damaged, and it has started a new one
      description: Some history may be missing. The old file is kept in `alerter.data_dir` until you remove it.
      runbook_url: http://alerter.invalid/runbook#forewarnstoredamaged
      dashboard_url: http://grafana.invalid/d/forewarn-health?var-cluster={{ or (urlquery $labels.cluster) "" }}
  - alert: ForewarnModelUnusable
    expr: min by (cluster, model) (forewarn_model_file_up) == 0
    for: 15m
    labels:
      severity: warning
    annotations:
      summary: forewarn cannot use the file of its {{ $labels.model }} model
      description: The alerter's log says why, and which model it uses meanwhile.
      runbook_url: http://alerter.invalid/runbook#forewarnmodelunusable
      dashboard_url: http://grafana.invalid/d/forewarn-health?var-cluster={{ or (urlquery $labels.cluster) "" }}
  - alert: ForewarnFeedFailing
    expr: |
      min by (cluster, exporter) (forewarn_feed_up) == 0
      unless on (cluster) up{job="forewarn"} == 0
      unless on (cluster) forewarn_store_up == 0
    for: 15m
    labels:
      severity: warning
    annotations:
      summary: forewarn cannot record jobs from {{ $labels.exporter }}
      description: The job history is falling behind. The alerter's log has the error.
      runbook_url: http://alerter.invalid/runbook#forewarnfeedfailing
      dashboard_url: http://grafana.invalid/d/forewarn-health?var-cluster={{ or (urlquery $labels.cluster) "" }}
  - alert: ForewarnHistoryLost
    expr: |
      max by (cluster, exporter) (forewarn_feed_gap_seconds{state="lost"})
      - max by (cluster, exporter) (max_over_time(forewarn_feed_gap_seconds{state="lost"}[1d] offset 1h))
      > 600  # threshold
    labels:
      severity: warning
    annotations:
      summary: '{{ $value | humanizeDuration }} of job history from {{ $labels.exporter }} is lost'
      description: The gap could not be filled from `sacct`. Check that the exporter's account can run it.
      runbook_url: http://alerter.invalid/runbook#forewarnhistorylost
      dashboard_url: http://grafana.invalid/d/forewarn-health?var-cluster={{ or (urlquery $labels.cluster) "" }}
- name: gpus
  rules:
  - alert: GpuHot
    expr: |
      max by (cluster, node, gpu) (hpc_gpu_temperature_celsius) > 85  # threshold
      unless on (cluster, node) max by (cluster, node) (hpc_slurm_node_maintenance_info or hpc_slurm_node_flag{flag="maintenance"} or hpc_slurm_node_reason_info{reason=~"(?is)(planned|maint).*|(\\S*\\d\\S*\\s+|\\S+:\\s*|\\[[^\\]]*\\]\\s*|-\\s+)*\\W*((planned\\b|(scheduled|routine|regular|weekly|monthly|quarterly|annual)[\\W_]+(\\w+\\W+)?(maint|downtime|outage|shutdown|upgrade)).*|((cluster|system|under|(down )?for) )?maintenance( window)?\\W*(\\S*\\d.*)?)"} or hpc_slurm_node_last_known_info{reason=~"(?is)(planned|maint).*|(\\S*\\d\\S*\\s+|\\S+:\\s*|\\[[^\\]]*\\]\\s*|-\\s+)*\\W*((planned\\b|(scheduled|routine|regular|weekly|monthly|quarterly|annual)[\\W_]+(\\w+\\W+)?(maint|downtime|outage|shutdown|upgrade)).*|((cluster|system|under|(down )?for) )?maintenance( window)?\\W*(\\S*\\d.*)?)"} or (last_over_time(hpc_slurm_node_maintenance_info[3h]) or last_over_time(hpc_slurm_node_flag{flag="maintenance"}[3h]) or last_over_time(hpc_slurm_node_reason_info{reason=~"(?is)(planned|maint).*|(\\S*\\d\\S*\\s+|\\S+:\\s*|\\[[^\\]]*\\]\\s*|-\\s+)*\\W*((planned\\b|(scheduled|routine|regular|weekly|monthly|quarterly|annual)[\\W_]+(\\w+\\W+)?(maint|downtime|outage|shutdown|upgrade)).*|((cluster|system|under|(down )?for) )?maintenance( window)?\\W*(\\S*\\d.*)?)"}[3h]) or last_over_time(hpc_slurm_node_last_known_info{reason=~"(?is)(planned|maint).*|(\\S*\\d\\S*\\s+|\\S+:\\s*|\\[[^\\]]*\\]\\s*|-\\s+)*\\W*((planned\\b|(scheduled|routine|regular|weekly|monthly|quarterly|annual)[\\W_]+(\\w+\\W+)?(maint|downtime|outage|shutdown|upgrade)).*|((cluster|system|under|(down )?for) )?maintenance( window)?\\W*(\\S*\\d.*)?)"}[3h])) and on (cluster) (last_over_time(hpc_slurm_up[3h]) unless on (cluster) (hpc_slurm_up == 1 or hpc_slurm_node_last_known_info)))
    for: 10m
    keep_firing_for: 10m
    labels:
      severity: warning
    annotations:
      summary: GPU {{ $labels.gpu }} on {{ $labels.node }} is at {{ $value | printf "%.0f" }} °C
      description: Compare with its limits in `nvidia-smi -q -d TEMPERATURE`, and check the cooling.
      runbook_url: http://alerter.invalid/runbook#gpuhot
      dashboard_url: http://grafana.invalid/d/forewarn-gpus?var-cluster={{ or (urlquery $labels.cluster) "" }}{{ with $labels.node
        }}&var-node={{ urlquery . }}{{ end }}
  - alert: GpuThrottled
    expr: |
      max by (cluster, node, gpu) (avg_over_time(hpc_gpu_throttled{reason!="power_cap"}[5m])) > 0.5  # threshold (share)
      unless on (cluster, node) max by (cluster, node) (hpc_slurm_node_maintenance_info or hpc_slurm_node_flag{flag="maintenance"} or hpc_slurm_node_reason_info{reason=~"(?is)(planned|maint).*|(\\S*\\d\\S*\\s+|\\S+:\\s*|\\[[^\\]]*\\]\\s*|-\\s+)*\\W*((planned\\b|(scheduled|routine|regular|weekly|monthly|quarterly|annual)[\\W_]+(\\w+\\W+)?(maint|downtime|outage|shutdown|upgrade)).*|((cluster|system|under|(down )?for) )?maintenance( window)?\\W*(\\S*\\d.*)?)"} or hpc_slurm_node_last_known_info{reason=~"(?is)(planned|maint).*|(\\S*\\d\\S*\\s+|\\S+:\\s*|\\[[^\\]]*\\]\\s*|-\\s+)*\\W*((planned\\b|(scheduled|routine|regular|weekly|monthly|quarterly|annual)[\\W_]+(\\w+\\W+)?(maint|downtime|outage|shutdown|upgrade)).*|((cluster|system|under|(down )?for) )?maintenance( window)?\\W*(\\S*\\d.*)?)"} or (last_over_time(hpc_slurm_node_maintenance_info[3h]) or last_over_time(hpc_slurm_node_flag{flag="maintenance"}[3h]) or last_over_time(hpc_slurm_node_reason_info{reason=~"(?is)(planned|maint).*|(\\S*\\d\\S*\\s+|\\S+:\\s*|\\[[^\\]]*\\]\\s*|-\\s+)*\\W*((planned\\b|(scheduled|routine|regular|weekly|monthly|quarterly|annual)[\\W_]+(\\w+\\W+)?(maint|downtime|outage|shutdown|upgrade)).*|((cluster|system|under|(down )?for) )?maintenance( window)?\\W*(\\S*\\d.*)?)"}[3h]) or last_over_time(hpc_slurm_node_last_known_info{reason=~"(?is)(planned|maint).*|(\\S*\\d\\S*\\s+|\\S+:\\s*|\\[[^\\]]*\\]\\s*|-\\s+)*\\W*((planned\\b|(scheduled|routine|regular|weekly|monthly|quarterly|annual)[\\W_]+(\\w+\\W+)?(maint|downtime|outage|shutdown|upgrade)).*|((cluster|system|under|(down )?for) )?maintenance( window)?\\W*(\\S*\\d.*)?)"}[3h])) and on (cluster) (last_over_time(hpc_slurm_up[3h]) unless on (cluster) (hpc_slurm_up == 1 or hpc_slurm_node_last_known_info)))
    for: 10m
    keep_firing_for: 10m
    labels:
      severity: warning
    annotations:
      summary: GPU {{ $labels.gpu }} on {{ $labels.node }} is held back by heat or its power supply
      description: Jobs on it run slowly. `nvidia-smi -q -d PERFORMANCE` says why.
      runbook_url: http://alerter.invalid/runbook#gputhrottled
      dashboard_url: http://grafana.invalid/d/forewarn-gpus?var-cluster={{ or (urlquery $labels.cluster) "" }}{{ with $labels.node
        }}&var-node={{ urlquery . }}{{ end }}
  - alert: GpuLost
    expr: |
      max by (cluster, node, gpu) (hpc_gpu_up == 0)
      unless on (cluster, node) max by (cluster, node) (hpc_slurm_node_maintenance_info or hpc_slurm_node_flag{flag="maintenance"} or hpc_slurm_node_reason_info{reason=~"(?is)(planned|maint).*|(\\S*\\d\\S*\\s+|\\S+:\\s*|\\[[^\\]]*\\]\\s*|-\\s+)*\\W*((planned\\b|(scheduled|routine|regular|weekly|monthly|quarterly|annual)[\\W_]+(\\w+\\W+)?(maint|downtime|outage|shutdown|upgrade)).*|((cluster|system|under|(down )?for) )?maintenance( window)?\\W*(\\S*\\d.*)?)"} or hpc_slurm_node_last_known_info{reason=~"(?is)(planned|maint).*|(\\S*\\d\\S*\\s+|\\S+:\\s*|\\[[^\\]]*\\]\\s*|-\\s+)*\\W*((planned\\b|(scheduled|routine|regular|weekly|monthly|quarterly|annual)[\\W_]+(\\w+\\W+)?(maint|downtime|outage|shutdown|upgrade)).*|((cluster|system|under|(down )?for) )?maintenance( window)?\\W*(\\S*\\d.*)?)"} or (last_over_time(hpc_slurm_node_maintenance_info[3h]) or last_over_time(hpc_slurm_node_flag{flag="maintenance"}[3h]) or last_over_time(hpc_slurm_node_reason_info{reason=~"(?is)(planned|maint).*|(\\S*\\d\\S*\\s+|\\S+:\\s*|\\[[^\\]]*\\]\\s*|-\\s+)*\\W*((planned\\b|(scheduled|routine|regular|weekly|monthly|quarterly|annual)[\\W_]+(\\w+\\W+)?(maint|downtime|outage|shutdown|upgrade)).*|((cluster|system|under|(down )?for) )?maintenance( window)?\\W*(\\S*\\d.*)?)"}[3h]) or last_over_time(hpc_slurm_node_last_known_info{reason=~"(?is)(planned|maint).*|(\\S*\\d\\S*\\s+|\\S+:\\s*|\\[[^\\]]*\\]\\s*|-\\s+)*\\W*((planned\\b|(scheduled|routine|regular|weekly|monthly|quarterly|annual)[\\W_]+(\\w+\\W+)?(maint|downtime|outage|shutdown|upgrade)).*|((cluster|system|under|(down )?for) )?maintenance( window)?\\W*(\\S*\\d.*)?)"}[3h])) and on (cluster) (last_over_time(hpc_slurm_up[3h]) unless on (cluster) (hpc_slurm_up == 1 or hpc_slurm_node_last_known_info)))
    for: 5m
    labels:
      severity: warning
    annotations:
      summary: GPU {{ $labels.gpu }} on {{ $labels.node }} does not answer
      description: Jobs that are given it fail. Drain the node, and look for Xid errors in `journalctl -k`.
      runbook_url: http://alerter.invalid/runbook#gpulost
      dashboard_url: http://grafana.invalid/d/forewarn-gpus?var-cluster={{ or (urlquery $labels.cluster) "" }}{{ with $labels.node
        }}&var-node={{ urlquery . }}{{ end }}
  - alert: GpuMissing
    expr: |
      sum by (cluster, node) (max by (cluster, node, model) (hpc_slurm_node_gpus))
      - (
        sum by (cluster, node) (
          max by (cluster, node, gpu, profile) (hpc_gpu_mig_devices or on (cluster, node, gpu) hpc_gpu_up)
        )
        or max by (cluster, node) (forewarn_collector_up{collector="gpus"} == 0)
      ) > 0
      unless on (cluster, node) hpc_gpu_up == 0
      unless on (cluster, node) max by (cluster, node) (hpc_slurm_node_maintenance_info or hpc_slurm_node_flag{flag="maintenance"} or hpc_slurm_node_reason_info{reason=~"(?is)(planned|maint).*|(\\S*\\d\\S*\\s+|\\S+:\\s*|\\[[^\\]]*\\]\\s*|-\\s+)*\\W*((planned\\b|(scheduled|routine|regular|weekly|monthly|quarterly|annual)[\\W_]+(\\w+\\W+)?(maint|downtime|outage|shutdown|upgrade)).*|((cluster|system|under|(down )?for) )?maintenance( window)?\\W*(\\S*\\d.*)?)"} or hpc_slurm_node_last_known_info{reason=~"(?is)(planned|maint).*|(\\S*\\d\\S*\\s+|\\S+:\\s*|\\[[^\\]]*\\]\\s*|-\\s+)*\\W*((planned\\b|(scheduled|routine|regular|weekly|monthly|quarterly|annual)[\\W_]+(\\w+\\W+)?(maint|downtime|outage|shutdown|upgrade)).*|((cluster|system|under|(down )?for) )?maintenance( window)?\\W*(\\S*\\d.*)?)"} or (last_over_time(hpc_slurm_node_maintenance_info[3h]) or last_over_time(hpc_slurm_node_flag{flag="maintenance"}[3h]) or last_over_time(hpc_slurm_node_reason_info{reason=~"(?is)(planned|maint).*|(\\S*\\d\\S*\\s+|\\S+:\\s*|\\[[^\\]]*\\]\\s*|-\\s+)*\\W*((planned\\b|(scheduled|routine|regular|weekly|monthly|quarterly|annual)[\\W_]+(\\w+\\W+)?(maint|downtime|outage|shutdown|upgrade)).*|((cluster|system|under|(down )?for) )?maintenance( window)?\\W*(\\S*\\d.*)?)"}[3h]) or last_over_time(hpc_slurm_node_last_known_info{reason=~"(?is)(planned|maint).*|(\\S*\\d\\S*\\s+|\\S+:\\s*|\\[[^\\]]*\\]\\s*|-\\s+)*\\W*((planned\\b|(scheduled|routine|regular|weekly|monthly|quarterly|annual)[\\W_]+(\\w+\\W+)?(maint|downtime|outage|shutdown|upgrade)).*|((cluster|system|under|(down )?for) )?maintenance( window)?\\W*(\\S*\\d.*)?)"}[3h])) and on (cluster) (last_over_time(hpc_slurm_up[3h]) unless on (cluster) (hpc_slurm_up == 1 or hpc_slurm_node_last_known_info)))
    for: 10m
    labels:
      severity: warning
    annotations:
      summary: Node {{ $labels.node }} lacks {{ $value }} of the GPUs that Slurm counts
      description: Compare `nvidia-smi -L` with `scontrol show node {{ $labels.node }}`.
      runbook_url: http://alerter.invalid/runbook#gpumissing
      dashboard_url: http://grafana.invalid/d/forewarn-gpus?var-cluster={{ or (urlquery $labels.cluster) "" }}{{ with $labels.node
        }}&var-node={{ urlquery . }}{{ end }}
  - alert: GpuEccErrorsUncorrected
    expr: |
      max by (cluster, node, gpu) (hpc_gpu_ecc_errors_total{kind="uncorrected"}) > 0  # threshold
      unless on (cluster, node) max by (cluster, node) (hpc_slurm_node_maintenance_info or hpc_slurm_node_flag{flag="maintenance"} or hpc_slurm_node_reason_info{reason=~"(?is)(planned|maint).*|(\\S*\\d\\S*\\s+|\\S+:\\s*|\\[[^\\]]*\\]\\s*|-\\s+)*\\W*((planned\\b|(scheduled|routine|regular|weekly|monthly|quarterly|annual)[\\W_]+(\\w+\\W+)?(maint|downtime|outage|shutdown|upgrade)).*|((cluster|system|under|(down )?for) )?maintenance( window)?\\W*(\\S*\\d.*)?)"} or hpc_slurm_node_last_known_info{reason=~"(?is)(planned|maint).*|(\\S*\\d\\S*\\s+|\\S+:\\s*|\\[[^\\]]*\\]\\s*|-\\s+)*\\W*((planned\\b|(scheduled|routine|regular|weekly|monthly|quarterly|annual)[\\W_]+(\\w+\\W+)?(maint|downtime|outage|shutdown|upgrade)).*|((cluster|system|under|(down )?for) )?maintenance( window)?\\W*(\\S*\\d.*)?)"} or (last_over_time(hpc_slurm_node_maintenance_info[3h]) or last_over_time(hpc_slurm_node_flag{flag="maintenance"}[3h]) or last_over_time(hpc_slurm_node_reason_info{reason=~"(?is)(planned|maint).*|(\\S*\\d\\S*\\s+|\\S+:\\s*|\\[[^\\]]*\\]\\s*|-\\s+)*\\W*((planned\\b|(scheduled|routine|regular|weekly|monthly|quarterly|annual)[\\W_]+(\\w+\\W+)?(maint|downtime|outage|shutdown|upgrade)).*|((cluster|system|under|(down )?for) )?maintenance( window)?\\W*(\\S*\\d.*)?)"}[3h]) or last_over_time(hpc_slurm_node_last_known_info{reason=~"(?is)(planned|maint).*|(\\S*\\d\\S*\\s+|\\S+:\\s*|\\[[^\\]]*\\]\\s*|-\\s+)*\\W*((planned\\b|(scheduled|routine|regular|weekly|monthly|quarterly|annual)[\\W_]+(\\w+\\W+)?(maint|downtime|outage|shutdown|upgrade)).*|((cluster|system|under|(down )?for) )?maintenance( window)?\\W*(\\S*\\d.*)?)"}[3h])) and on (cluster) (last_over_time(hpc_slurm_up[3h]) unless on (cluster) (hpc_slurm_up == 1 or hpc_slurm_node_last_known_info)))
    for: 5m
    labels:
      severity: warning
    annotations:
      summary: GPU {{ $labels.gpu }} on {{ $labels.node }} has had a memory error that it could not correct
      description: Drain the node, then run `nvidia-smi -r -i {{ $labels.gpu }}`.
      runbook_url: http://alerter.invalid/runbook#gpueccerrorsuncorrected
      dashboard_url: http://grafana.invalid/d/forewarn-gpus?var-cluster={{ or (urlquery $labels.cluster) "" }}{{ with $labels.node
        }}&var-node={{ urlquery . }}{{ end }}
  - alert: JobGpusIdle
    expr: |
      max by (cluster, job_id) (
        hpc_gpu_job_info * ignoring (job_id) group_left () max_over_time(hpc_gpu_utilization_ratio[5m])
      ) < 0.05  # threshold (share)
      and on (cluster, job_id) (
        hpc_gpu_job_info
        unless on (cluster, node) max by (cluster, node) (hpc_slurm_node_maintenance_info or hpc_slurm_node_flag{flag="maintenance"} or hpc_slurm_node_reason_info{reason=~"(?is)(planned|maint).*|(\\S*\\d\\S*\\s+|\\S+:\\s*|\\[[^\\]]*\\]\\s*|-\\s+)*\\W*((planned\\b|(scheduled|routine|regular|weekly|monthly|quarterly|annual)[\\W_]+(\\w+\\W+)?(maint|downtime|outage|shutdown|upgrade)).*|((cluster|system|under|(down )?for) )?maintenance( window)?\\W*(\\S*\\d.*)?)"} or hpc_slurm_node_last_known_info{reason=~"(?is)(planned|maint).*|(\\S*\\d\\S*\\s+|\\S+:\\s*|\\[[^\\]]*\\]\\s*|-\\s+)*\\W*((planned\\b|(scheduled|routine|regular|weekly|monthly|quarterly|annual)[\\W_]+(\\w+\\W+)?(maint|downtime|outage|shutdown|upgrade)).*|((cluster|system|under|(down )?for) )?maintenance( window)?\\W*(\\S*\\d.*)?)"} or (last_over_time(hpc_slurm_node_maintenance_info[3h]) or last_over_time(hpc_slurm_node_flag{flag="maintenance"}[3h]) or last_over_time(hpc_slurm_node_reason_info{reason=~"(?is)(planned|maint).*|(\\S*\\d\\S*\\s+|\\S+:\\s*|\\[[^\\]]*\\]\\s*|-\\s+)*\\W*((planned\\b|(scheduled|routine|regular|weekly|monthly|quarterly|annual)[\\W_]+(\\w+\\W+)?(maint|downtime|outage|shutdown|upgrade)).*|((cluster|system|under|(down )?for) )?maintenance( window)?\\W*(\\S*\\d.*)?)"}[3h]) or last_over_time(hpc_slurm_node_last_known_info{reason=~"(?is)(planned|maint).*|(\\S*\\d\\S*\\s+|\\S+:\\s*|\\[[^\\]]*\\]\\s*|-\\s+)*\\W*((planned\\b|(scheduled|routine|regular|weekly|monthly|quarterly|annual)[\\W_]+(\\w+\\W+)?(maint|downtime|outage|shutdown|upgrade)).*|((cluster|system|under|(down )?for) )?maintenance( window)?\\W*(\\S*\\d.*)?)"}[3h])) and on (cluster) (last_over_time(hpc_slurm_up[3h]) unless on (cluster) (hpc_slurm_up == 1 or hpc_slurm_node_last_known_info)))
      )
    for: 1h
    labels:
      severity: info
    annotations:
      summary: Job {{ $labels.job_id }} uses none of its GPUs
      description: Its owner may not know. `scontrol show job {{ $labels.job_id }}` says who that is.
      runbook_url: http://alerter.invalid/runbook#jobgpusidle
      dashboard_url: http://grafana.invalid/d/forewarn-{{ if $labels.job_id }}job{{ else if $labels.node }}node{{ else }}risk{{
        end }}?var-cluster={{ or (urlquery $labels.cluster) "" }}{{ with $labels.job_id }}&var-job_id={{ urlquery . }}{{ end
        }}{{ with $labels.node }}&var-node={{ urlquery . }}{{ end }}
  - alert: NodeGpusAllocatedButIdle
    expr: |
      sum by (cluster, node) (max by (cluster, node, model) (hpc_slurm_node_gpus_allocated))
      - sum by (cluster, node) (
        max by (cluster, node, gpu) (
          hpc_gpu_job_info
          or max_over_time(hpc_gpu_utilization_ratio[5m]) >= bool 0.05  # threshold (share)
        )
      ) > 0
      and on (cluster, node) hpc_gpu_utilization_ratio
      unless on (cluster, node) (hpc_gpu_mig_enabled == 1 or hpc_gpu_up == 0)
      unless on (cluster, node) max by (cluster, node) (hpc_slurm_node_maintenance_info or hpc_slurm_node_flag{flag="maintenance"} or hpc_slurm_node_reason_info{reason=~"(?is)(planned|maint).*|(\\S*\\d\\S*\\s+|\\S+:\\s*|\\[[^\\]]*\\]\\s*|-\\s+)*\\W*((planned\\b|(scheduled|routine|regular|weekly|monthly|quarterly|annual)[\\W_]+(\\w+\\W+)?(maint|downtime|outage|shutdown|upgrade)).*|((cluster|system|under|(down )?for) )?maintenance( window)?\\W*(\\S*\\d.*)?)"} or hpc_slurm_node_last_known_info{reason=~"(?is)(planned|maint).*|(\\S*\\d\\S*\\s+|\\S+:\\s*|\\[[^\\]]*\\]\\s*|-\\s+)*\\W*((planned\\b|(scheduled|routine|regular|weekly|monthly|quarterly|annual)[\\W_]+(\\w+\\W+)?(maint|downtime|outage|shutdown|upgrade)).*|((cluster|system|under|(down )?for) )?maintenance( window)?\\W*(\\S*\\d.*)?)"} or (last_over_time(hpc_slurm_node_maintenance_info[3h]) or last_over_time(hpc_slurm_node_flag{flag="maintenance"}[3h]) or last_over_time(hpc_slurm_node_reason_info{reason=~"(?is)(planned|maint).*|(\\S*\\d\\S*\\s+|\\S+:\\s*|\\[[^\\]]*\\]\\s*|-\\s+)*\\W*((planned\\b|(scheduled|routine|regular|weekly|monthly|quarterly|annual)[\\W_]+(\\w+\\W+)?(maint|downtime|outage|shutdown|upgrade)).*|((cluster|system|under|(down )?for) )?maintenance( window)?\\W*(\\S*\\d.*)?)"}[3h]) or last_over_time(hpc_slurm_node_last_known_info{reason=~"(?is)(planned|maint).*|(\\S*\\d\\S*\\s+|\\S+:\\s*|\\[[^\\]]*\\]\\s*|-\\s+)*\\W*((planned\\b|(scheduled|routine|regular|weekly|monthly|quarterly|annual)[\\W_]+(\\w+\\W+)?(maint|downtime|outage|shutdown|upgrade)).*|((cluster|system|under|(down )?for) )?maintenance( window)?\\W*(\\S*\\d.*)?)"}[3h])) and on (cluster) (last_over_time(hpc_slurm_up[3h]) unless on (cluster) (hpc_slurm_up == 1 or hpc_slurm_node_last_known_info)))
    for: 1h
    labels:
      severity: info
    annotations:
      summary: Jobs on {{ $labels.node }} leave {{ $value }} of their GPUs unused
      description: Compare `nvidia-smi` with `squeue -w {{ $labels.node }} -O JobID,UserName,tres-alloc:80`.
      runbook_url: http://alerter.invalid/runbook#nodegpusallocatedbutidle
      dashboard_url: http://grafana.invalid/d/forewarn-gpus?var-cluster={{ or (urlquery $labels.cluster) "" }}{{ with $labels.node
        }}&var-node={{ urlquery . }}{{ end }}
- name: jobs
  rules:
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
      summary: Job {{ $labels.job_id }} has stopped working
      description: It may be hung, or waiting for input. `scontrol show job {{ $labels.job_id }}` says whose it is.
      runbook_url: http://alerter.invalid/runbook#jobstalled
      dashboard_url: http://grafana.invalid/d/forewarn-{{ if $labels.job_id }}job{{ else if $labels.node }}node{{ else }}risk{{
        end }}?var-cluster={{ or (urlquery $labels.cluster) "" }}{{ with $labels.job_id }}&var-job_id={{ urlquery . }}{{ end
        }}{{ with $labels.node }}&var-node={{ urlquery . }}{{ end }}
  - alert: JobForkStorm
    expr: |
      max by (cluster, job_id, node) (hpc_job_processes) > 2000  # threshold
    for: 2m
    labels:
      severity: info
    annotations:
      summary: Job {{ $labels.job_id }} has {{ $value }} processes on {{ $labels.node }}
      description: It may take the node down. If that is not meant, run `scancel {{ $labels.job_id }}`.
      runbook_url: http://alerter.invalid/runbook#jobforkstorm
      dashboard_url: http://grafana.invalid/d/forewarn-{{ if $labels.job_id }}job{{ else if $labels.node }}node{{ else }}risk{{
        end }}?var-cluster={{ or (urlquery $labels.cluster) "" }}{{ with $labels.job_id }}&var-job_id={{ urlquery . }}{{ end
        }}{{ with $labels.node }}&var-node={{ urlquery . }}{{ end }}
  - alert: NodeWorkOutsideJobs
    expr: |
      sum by (cluster, node, uid) (
        max by (cluster, node, uid, pid) (hpc_stray_process_cpus{uid!~"[0-9]{1,3}"})
      ) > 0.5  # threshold
      and on (cluster, node) hpc_slurm_node_state
      unless on (cluster, node) max by (cluster, node) (hpc_slurm_node_maintenance_info or hpc_slurm_node_flag{flag="maintenance"} or hpc_slurm_node_reason_info{reason=~"(?is)(planned|maint).*|(\\S*\\d\\S*\\s+|\\S+:\\s*|\\[[^\\]]*\\]\\s*|-\\s+)*\\W*((planned\\b|(scheduled|routine|regular|weekly|monthly|quarterly|annual)[\\W_]+(\\w+\\W+)?(maint|downtime|outage|shutdown|upgrade)).*|((cluster|system|under|(down )?for) )?maintenance( window)?\\W*(\\S*\\d.*)?)"} or hpc_slurm_node_last_known_info{reason=~"(?is)(planned|maint).*|(\\S*\\d\\S*\\s+|\\S+:\\s*|\\[[^\\]]*\\]\\s*|-\\s+)*\\W*((planned\\b|(scheduled|routine|regular|weekly|monthly|quarterly|annual)[\\W_]+(\\w+\\W+)?(maint|downtime|outage|shutdown|upgrade)).*|((cluster|system|under|(down )?for) )?maintenance( window)?\\W*(\\S*\\d.*)?)"} or (last_over_time(hpc_slurm_node_maintenance_info[3h]) or last_over_time(hpc_slurm_node_flag{flag="maintenance"}[3h]) or last_over_time(hpc_slurm_node_reason_info{reason=~"(?is)(planned|maint).*|(\\S*\\d\\S*\\s+|\\S+:\\s*|\\[[^\\]]*\\]\\s*|-\\s+)*\\W*((planned\\b|(scheduled|routine|regular|weekly|monthly|quarterly|annual)[\\W_]+(\\w+\\W+)?(maint|downtime|outage|shutdown|upgrade)).*|((cluster|system|under|(down )?for) )?maintenance( window)?\\W*(\\S*\\d.*)?)"}[3h]) or last_over_time(hpc_slurm_node_last_known_info{reason=~"(?is)(planned|maint).*|(\\S*\\d\\S*\\s+|\\S+:\\s*|\\[[^\\]]*\\]\\s*|-\\s+)*\\W*((planned\\b|(scheduled|routine|regular|weekly|monthly|quarterly|annual)[\\W_]+(\\w+\\W+)?(maint|downtime|outage|shutdown|upgrade)).*|((cluster|system|under|(down )?for) )?maintenance( window)?\\W*(\\S*\\d.*)?)"}[3h])) and on (cluster) (last_over_time(hpc_slurm_up[3h]) unless on (cluster) (hpc_slurm_up == 1 or hpc_slurm_node_last_known_info)))
    for: 15m
    labels:
      severity: warning
    annotations:
      summary: Processes outside any job keep {{ $value | printf "%.1f" }} CPUs busy on {{ $labels.node }}
      description: They take time from jobs. Find them with `ps -eo user,pid,pcpu,cgroup,args --sort=-pcpu`.
      runbook_url: http://alerter.invalid/runbook#nodeworkoutsidejobs
      dashboard_url: http://grafana.invalid/d/forewarn-{{ if $labels.job_id }}job{{ else if $labels.node }}node{{ else }}risk{{
        end }}?var-cluster={{ or (urlquery $labels.cluster) "" }}{{ with $labels.job_id }}&var-job_id={{ urlquery . }}{{ end
        }}{{ with $labels.node }}&var-node={{ urlquery . }}{{ end }}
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
      unless on (cluster, node) max by (cluster, node) (hpc_slurm_node_maintenance_info or hpc_slurm_node_flag{flag="maintenance"} or hpc_slurm_node_reason_info{reason=~"(?is)(planned|maint).*|(\\S*\\d\\S*\\s+|\\S+:\\s*|\\[[^\\]]*\\]\\s*|-\\s+)*\\W*((planned\\b|(scheduled|routine|regular|weekly|monthly|quarterly|annual)[\\W_]+(\\w+\\W+)?(maint|downtime|outage|shutdown|upgrade)).*|((cluster|system|under|(down )?for) )?maintenance( window)?\\W*(\\S*\\d.*)?)"} or hpc_slurm_node_last_known_info{reason=~"(?is)(planned|maint).*|(\\S*\\d\\S*\\s+|\\S+:\\s*|\\[[^\\]]*\\]\\s*|-\\s+)*\\W*((planned\\b|(scheduled|routine|regular|weekly|monthly|quarterly|annual)[\\W_]+(\\w+\\W+)?(maint|downtime|outage|shutdown|upgrade)).*|((cluster|system|under|(down )?for) )?maintenance( window)?\\W*(\\S*\\d.*)?)"} or (last_over_time(hpc_slurm_node_maintenance_info[3h]) or last_over_time(hpc_slurm_node_flag{flag="maintenance"}[3h]) or last_over_time(hpc_slurm_node_reason_info{reason=~"(?is)(planned|maint).*|(\\S*\\d\\S*\\s+|\\S+:\\s*|\\[[^\\]]*\\]\\s*|-\\s+)*\\W*((planned\\b|(scheduled|routine|regular|weekly|monthly|quarterly|annual)[\\W_]+(\\w+\\W+)?(maint|downtime|outage|shutdown|upgrade)).*|((cluster|system|under|(down )?for) )?maintenance( window)?\\W*(\\S*\\d.*)?)"}[3h]) or last_over_time(hpc_slurm_node_last_known_info{reason=~"(?is)(planned|maint).*|(\\S*\\d\\S*\\s+|\\S+:\\s*|\\[[^\\]]*\\]\\s*|-\\s+)*\\W*((planned\\b|(scheduled|routine|regular|weekly|monthly|quarterly|annual)[\\W_]+(\\w+\\W+)?(maint|downtime|outage|shutdown|upgrade)).*|((cluster|system|under|(down )?for) )?maintenance( window)?\\W*(\\S*\\d.*)?)"}[3h])) and on (cluster) (last_over_time(hpc_slurm_up[3h]) unless on (cluster) (hpc_slurm_up == 1 or hpc_slurm_node_last_known_info)))
    for: 15m
    labels:
      severity: info
    annotations:
      summary: Node {{ $labels.node }} is sending {{ $value | printf "%.0f" }} MB/s that NFS and MPI do not explain
      description: See where it goes with `ss -tunp`, and whose it is with `squeue -w {{ $labels.node }}`.
      runbook_url: http://alerter.invalid/runbook#nodenetworkflood
      dashboard_url: http://grafana.invalid/d/forewarn-{{ if $labels.job_id }}job{{ else if $labels.node }}node{{ else }}risk{{
        end }}?var-cluster={{ or (urlquery $labels.cluster) "" }}{{ with $labels.job_id }}&var-job_id={{ urlquery . }}{{ end
        }}{{ with $labels.node }}&var-node={{ urlquery . }}{{ end }}
  - alert: NodeEatingJobs
    expr: |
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
      unless on (cluster, node) (hpc_slurm_node_state{state="down"} or hpc_slurm_node_flag{flag=~"drain|fail"})
      unless on (cluster, node) max by (cluster, node) (last_over_time(hpc_slurm_node_maintenance_info[15m]) or last_over_time(hpc_slurm_node_flag{flag="maintenance"}[15m]) or last_over_time(hpc_slurm_node_reason_info{reason=~"(?is)(planned|maint).*|(\\S*\\d\\S*\\s+|\\S+:\\s*|\\[[^\\]]*\\]\\s*|-\\s+)*\\W*((planned\\b|(scheduled|routine|regular|weekly|monthly|quarterly|annual)[\\W_]+(\\w+\\W+)?(maint|downtime|outage|shutdown|upgrade)).*|((cluster|system|under|(down )?for) )?maintenance( window)?\\W*(\\S*\\d.*)?)"}[15m]) or last_over_time(hpc_slurm_node_last_known_info{reason=~"(?is)(planned|maint).*|(\\S*\\d\\S*\\s+|\\S+:\\s*|\\[[^\\]]*\\]\\s*|-\\s+)*\\W*((planned\\b|(scheduled|routine|regular|weekly|monthly|quarterly|annual)[\\W_]+(\\w+\\W+)?(maint|downtime|outage|shutdown|upgrade)).*|((cluster|system|under|(down )?for) )?maintenance( window)?\\W*(\\S*\\d.*)?)"}[15m]) or (last_over_time(hpc_slurm_node_maintenance_info[3h]) or last_over_time(hpc_slurm_node_flag{flag="maintenance"}[3h]) or last_over_time(hpc_slurm_node_reason_info{reason=~"(?is)(planned|maint).*|(\\S*\\d\\S*\\s+|\\S+:\\s*|\\[[^\\]]*\\]\\s*|-\\s+)*\\W*((planned\\b|(scheduled|routine|regular|weekly|monthly|quarterly|annual)[\\W_]+(\\w+\\W+)?(maint|downtime|outage|shutdown|upgrade)).*|((cluster|system|under|(down )?for) )?maintenance( window)?\\W*(\\S*\\d.*)?)"}[3h]) or last_over_time(hpc_slurm_node_last_known_info{reason=~"(?is)(planned|maint).*|(\\S*\\d\\S*\\s+|\\S+:\\s*|\\[[^\\]]*\\]\\s*|-\\s+)*\\W*((planned\\b|(scheduled|routine|regular|weekly|monthly|quarterly|annual)[\\W_]+(\\w+\\W+)?(maint|downtime|outage|shutdown|upgrade)).*|((cluster|system|under|(down )?for) )?maintenance( window)?\\W*(\\S*\\d.*)?)"}[3h])) and on (cluster) (last_over_time(hpc_slurm_up[3h]) unless on (cluster) (hpc_slurm_up == 1 or hpc_slurm_node_last_known_info)))
    for: 2m
    labels:
      severity: warning
    annotations:
      summary: Nearly every job fails on {{ $labels.node }}
      description: It frees up fast, so it empties the queue. Drain it, then read `sacct -aXN {{ $labels.node }}`.
      runbook_url: http://alerter.invalid/runbook#nodeeatingjobs
      dashboard_url: http://grafana.invalid/d/forewarn-{{ if $labels.job_id }}job{{ else if $labels.node }}node{{ else }}risk{{
        end }}?var-cluster={{ or (urlquery $labels.cluster) "" }}{{ with $labels.job_id }}&var-job_id={{ urlquery . }}{{ end
        }}{{ with $labels.node }}&var-node={{ urlquery . }}{{ end }}
- name: job trends
  interval: 2m
  rules:
  - alert: NodeFailuresRising
    expr: |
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
      unless on (cluster, node) max by (cluster, node) (last_over_time(hpc_slurm_node_maintenance_info[2h]) or last_over_time(hpc_slurm_node_flag{flag="maintenance"}[2h]) or last_over_time(hpc_slurm_node_reason_info{reason=~"(?is)(planned|maint).*|(\\S*\\d\\S*\\s+|\\S+:\\s*|\\[[^\\]]*\\]\\s*|-\\s+)*\\W*((planned\\b|(scheduled|routine|regular|weekly|monthly|quarterly|annual)[\\W_]+(\\w+\\W+)?(maint|downtime|outage|shutdown|upgrade)).*|((cluster|system|under|(down )?for) )?maintenance( window)?\\W*(\\S*\\d.*)?)"}[2h]) or last_over_time(hpc_slurm_node_last_known_info{reason=~"(?is)(planned|maint).*|(\\S*\\d\\S*\\s+|\\S+:\\s*|\\[[^\\]]*\\]\\s*|-\\s+)*\\W*((planned\\b|(scheduled|routine|regular|weekly|monthly|quarterly|annual)[\\W_]+(\\w+\\W+)?(maint|downtime|outage|shutdown|upgrade)).*|((cluster|system|under|(down )?for) )?maintenance( window)?\\W*(\\S*\\d.*)?)"}[2h]) or (last_over_time(hpc_slurm_node_maintenance_info[3h]) or last_over_time(hpc_slurm_node_flag{flag="maintenance"}[3h]) or last_over_time(hpc_slurm_node_reason_info{reason=~"(?is)(planned|maint).*|(\\S*\\d\\S*\\s+|\\S+:\\s*|\\[[^\\]]*\\]\\s*|-\\s+)*\\W*((planned\\b|(scheduled|routine|regular|weekly|monthly|quarterly|annual)[\\W_]+(\\w+\\W+)?(maint|downtime|outage|shutdown|upgrade)).*|((cluster|system|under|(down )?for) )?maintenance( window)?\\W*(\\S*\\d.*)?)"}[3h]) or last_over_time(hpc_slurm_node_last_known_info{reason=~"(?is)(planned|maint).*|(\\S*\\d\\S*\\s+|\\S+:\\s*|\\[[^\\]]*\\]\\s*|-\\s+)*\\W*((planned\\b|(scheduled|routine|regular|weekly|monthly|quarterly|annual)[\\W_]+(\\w+\\W+)?(maint|downtime|outage|shutdown|upgrade)).*|((cluster|system|under|(down )?for) )?maintenance( window)?\\W*(\\S*\\d.*)?)"}[3h])) and on (cluster) (last_over_time(hpc_slurm_up[3h]) unless on (cluster) (hpc_slurm_up == 1 or hpc_slurm_node_last_known_info)))
    for: 30m
    labels:
      severity: warning
    annotations:
      summary: Jobs fail more often on {{ $labels.node }} than elsewhere
      description: See whether the failures are several users' with `sacct -aXN {{ $labels.node }} -o JobID,User,State`.
      runbook_url: http://alerter.invalid/runbook#nodefailuresrising
      dashboard_url: http://grafana.invalid/d/forewarn-{{ if $labels.job_id }}job{{ else if $labels.node }}node{{ else }}risk{{
        end }}?var-cluster={{ or (urlquery $labels.cluster) "" }}{{ with $labels.job_id }}&var-job_id={{ urlquery . }}{{ end
        }}{{ with $labels.node }}&var-node={{ urlquery . }}{{ end }}
  - alert: UserFailuresRising
    expr: |
      max by (cluster, user) (
        (increase(hpc_slurm_user_jobs_failed_total[2h]) >= 10) / increase(hpc_slurm_user_jobs_finished_total[2h])
        - increase(hpc_slurm_user_jobs_failed_total[22h] offset 2h)
        / (increase(hpc_slurm_user_jobs_finished_total[22h] offset 2h) >= 10)
      ) > 0.3  # threshold (share)
      and on (cluster, user) increase(hpc_slurm_user_jobs_failed_total[2h]) >= 10
    for: 30m
    labels:
      severity: info
    annotations:
      summary: Jobs of {{ $labels.user }} fail more often than they did
      description: See how they end with `sacct -Xu {{ $labels.user }} -o JobID,State,ExitCode,NodeList`.
      runbook_url: http://alerter.invalid/runbook#userfailuresrising
      dashboard_url: http://grafana.invalid/d/forewarn-{{ if $labels.job_id }}job{{ else if $labels.node }}node{{ else }}risk{{
        end }}?var-cluster={{ or (urlquery $labels.cluster) "" }}{{ with $labels.job_id }}&var-job_id={{ urlquery . }}{{ end
        }}{{ with $labels.node }}&var-node={{ urlquery . }}{{ end }}
- name: models
  rules:
  - alert: JobLikelyToFail
    expr: max without (job, instance, rule) (forewarn_model_score{rule="JobLikelyToFail"}) > 0.8
    keep_firing_for: 15m
    labels:
      severity: info
    annotations:
      summary: '{{ $jobs := "jobs" }}Likely to fail: {{ $jobs }}{{ with $labels.user }}, of {{ . }}{{ end }}'
      description: '{{ $score := $value }}{{ $reasons := "not known to Prometheus" }}{{ $outlook := "" }}The risk is {{ $score
        | humanizePercentage }}{{ with $reasons }}: {{ . }}{{ end }}. {{- with $outlook }} It is {{ . }}.{{ end }}'
      runbook_url: http://alerter.invalid/runbook#joblikelytofail
      dashboard_url: http://grafana.invalid/d/forewarn-{{ if $labels.job_id }}job{{ else if $labels.node }}node{{ else }}risk{{
        end }}?var-cluster={{ or (urlquery $labels.cluster) "" }}{{ with $labels.job_id }}&var-job_id={{ urlquery . }}{{ end
        }}{{ with $labels.node }}&var-node={{ urlquery . }}{{ end }}
  - alert: JobLikelyToHitTimeLimit
    expr: max without (job, instance, rule) (forewarn_model_score{rule="JobLikelyToHitTimeLimit"}) > 0.8
    for: 2m
    keep_firing_for: 15m
    labels:
      severity: info
    annotations:
      summary: '{{ $jobs := "jobs" }}Likely to run out of time: {{ $jobs }}{{ with $labels.user }}, of {{ . }}{{ end }}'
      description: '{{ $score := $value }}{{ $reasons := "not known to Prometheus" }}The chance is {{ $score | humanizePercentage
        }}{{ with $reasons }}: {{ . }}{{ end }}. An administrator can raise a running job''s limit with `scontrol update JobId=JOB
        TimeLimit=+MINUTES`.'
      runbook_url: http://alerter.invalid/runbook#joblikelytohittimelimit
      dashboard_url: http://grafana.invalid/d/forewarn-{{ if $labels.job_id }}job{{ else if $labels.node }}node{{ else }}risk{{
        end }}?var-cluster={{ or (urlquery $labels.cluster) "" }}{{ with $labels.job_id }}&var-job_id={{ urlquery . }}{{ end
        }}{{ with $labels.node }}&var-node={{ urlquery . }}{{ end }}
  - alert: JobUnlikeItsName
    expr: max without (job, instance, rule) (forewarn_model_score{rule="JobUnlikeItsName"}) > 0.7
    for: 15m
    keep_firing_for: 5m
    labels:
      severity: info
    annotations:
      summary: Job {{ $labels.job_id }} is named like {{ $labels.application }}, but does not behave like it
      description: '{{ $reasons := "not known to Prometheus" }}It is unlike the {{ $labels.application }} jobs that the model
        has learnt {{- with $reasons }}: {{ . }}{{ end }}. It may have a new kind of input, be stuck, or be another program.'
      runbook_url: http://alerter.invalid/runbook#jobunlikeitsname
      dashboard_url: http://grafana.invalid/d/forewarn-{{ if $labels.job_id }}job{{ else if $labels.node }}node{{ else }}risk{{
        end }}?var-cluster={{ or (urlquery $labels.cluster) "" }}{{ with $labels.job_id }}&var-job_id={{ urlquery . }}{{ end
        }}{{ with $labels.node }}&var-node={{ urlquery . }}{{ end }}
  - alert: NodeBehavingStrangely
    expr: max without (job, instance, rule) (forewarn_model_score{rule="NodeBehavingStrangely"}) > 1
    keep_firing_for: 30m
    labels:
      severity: info
    annotations:
      summary: '{{ $labels.node }} is not behaving as usual'
      description: '{{ $score := $value }}{{ $reasons := "not known to Prometheus" }}It scores {{ $score | printf "%.1f" }}
        where 1 is rare{{ with $reasons }}: {{ . }}{{ end }}.'
      runbook_url: http://alerter.invalid/runbook#nodebehavingstrangely
      dashboard_url: http://grafana.invalid/d/forewarn-{{ if $labels.job_id }}job{{ else if $labels.node }}node{{ else }}risk{{
        end }}?var-cluster={{ or (urlquery $labels.cluster) "" }}{{ with $labels.job_id }}&var-job_id={{ urlquery . }}{{ end
        }}{{ with $labels.node }}&var-node={{ urlquery . }}{{ end }}
  - alert: CryptoMiningSuspected
    expr: max without (job, instance, rule) (forewarn_model_score{rule="CryptoMiningSuspected"}) > 0.7
    keep_firing_for: 15m
    labels:
      severity: '{{ $score := $value }}{{ if gt $score 0.8 }}critical{{ else }}warning{{ end }}'
    annotations:
      summary: '{{ if $labels.job_id }}Job {{ $labels.job_id }} {{- else if $labels.pid }}Process {{ $labels.pid }} on {{
        $labels.node }}, in no job, {{- else }}A job or process{{ end }} {{- with $labels.user }} of {{ . }}{{ end }}{{ with
        $labels.uid }} of uid {{ . }}{{ end }} may be mining cryptocurrency'
      description: '{{ $reasons := "not known to Prometheus" }}{{ with $reasons }}Seen: {{ . }}. {{ end }}This is no proof:
        look at the process before you act.'
      runbook_url: http://alerter.invalid/runbook#cryptominingsuspected
      dashboard_url: http://grafana.invalid/d/forewarn-{{ if $labels.job_id }}job{{ else if $labels.node }}node{{ else }}risk{{
        end }}?var-cluster={{ or (urlquery $labels.cluster) "" }}{{ with $labels.job_id }}&var-job_id={{ urlquery . }}{{ end
        }}{{ with $labels.node }}&var-node={{ urlquery . }}{{ end }}
- name: nodes
  rules:
  - alert: NodeDown
    expr: |
      max by (cluster, node, reason) (
        hpc_slurm_node_reason_info
        or (hpc_slurm_node_state{state="down"} unless on (cluster, node) hpc_slurm_node_reason_info)
      )
      and on (cluster, node) hpc_slurm_node_state{state="down"}
      unless on (cluster, node) hpc_slurm_node_flag{flag=~"reboot.*"}
      unless on (cluster, node) max by (cluster, node) (hpc_slurm_node_maintenance_info or hpc_slurm_node_flag{flag="maintenance"} or hpc_slurm_node_reason_info{reason=~"(?is)(planned|maint).*|(\\S*\\d\\S*\\s+|\\S+:\\s*|\\[[^\\]]*\\]\\s*|-\\s+)*\\W*((planned\\b|(scheduled|routine|regular|weekly|monthly|quarterly|annual)[\\W_]+(\\w+\\W+)?(maint|downtime|outage|shutdown|upgrade)).*|((cluster|system|under|(down )?for) )?maintenance( window)?\\W*(\\S*\\d.*)?)"} or hpc_slurm_node_last_known_info{reason=~"(?is)(planned|maint).*|(\\S*\\d\\S*\\s+|\\S+:\\s*|\\[[^\\]]*\\]\\s*|-\\s+)*\\W*((planned\\b|(scheduled|routine|regular|weekly|monthly|quarterly|annual)[\\W_]+(\\w+\\W+)?(maint|downtime|outage|shutdown|upgrade)).*|((cluster|system|under|(down )?for) )?maintenance( window)?\\W*(\\S*\\d.*)?)"} or (last_over_time(hpc_slurm_node_maintenance_info[3h]) or last_over_time(hpc_slurm_node_flag{flag="maintenance"}[3h]) or last_over_time(hpc_slurm_node_reason_info{reason=~"(?is)(planned|maint).*|(\\S*\\d\\S*\\s+|\\S+:\\s*|\\[[^\\]]*\\]\\s*|-\\s+)*\\W*((planned\\b|(scheduled|routine|regular|weekly|monthly|quarterly|annual)[\\W_]+(\\w+\\W+)?(maint|downtime|outage|shutdown|upgrade)).*|((cluster|system|under|(down )?for) )?maintenance( window)?\\W*(\\S*\\d.*)?)"}[3h]) or last_over_time(hpc_slurm_node_last_known_info{reason=~"(?is)(planned|maint).*|(\\S*\\d\\S*\\s+|\\S+:\\s*|\\[[^\\]]*\\]\\s*|-\\s+)*\\W*((planned\\b|(scheduled|routine|regular|weekly|monthly|quarterly|annual)[\\W_]+(\\w+\\W+)?(maint|downtime|outage|shutdown|upgrade)).*|((cluster|system|under|(down )?for) )?maintenance( window)?\\W*(\\S*\\d.*)?)"}[3h])) and on (cluster) (last_over_time(hpc_slurm_up[3h]) unless on (cluster) (hpc_slurm_up == 1 or hpc_slurm_node_last_known_info)))
      unless on (cluster) (max by (cluster) (last_over_time(hpc_slurm_reservation_nodes[5m]) and last_over_time(hpc_slurm_reservation_maintenance[5m]) == 1 and last_over_time(hpc_slurm_reservation_start_timestamp_seconds[5m]) <= time() + 3600 and last_over_time(hpc_slurm_reservation_end_timestamp_seconds[5m]) > time()) >= count by (cluster) (max by (cluster, node) (last_over_time(hpc_slurm_node_state{state!="future"}[5m]))) unless on (cluster) last_over_time(hpc_slurm_listed_nodes[5m]))
    for: 5m
    labels:
      severity: warning
      reason: '{{ reReplaceAll "^(NHC: [^:]+):.*" "$1" $labels.reason }}'
    annotations:
      summary: 'Slurm has marked {{ $labels.node }} down: {{ $labels.reason }}'
      description: Check the node and its slurmd, then run `scontrol update node={{ $labels.node }} state=resume`.
      runbook_url: http://alerter.invalid/runbook#nodedown
      dashboard_url: http://grafana.invalid/d/forewarn-{{ if $labels.job_id }}job{{ else if $labels.node }}node{{ else }}risk{{
        end }}?var-cluster={{ or (urlquery $labels.cluster) "" }}{{ with $labels.job_id }}&var-job_id={{ urlquery . }}{{ end
        }}{{ with $labels.node }}&var-node={{ urlquery . }}{{ end }}
  - alert: NodeDrained
    expr: |
      max by (cluster, node, reason) (
        hpc_slurm_node_reason_info
        or (hpc_slurm_node_flag{flag=~"drain|fail"} unless on (cluster, node) hpc_slurm_node_reason_info)
      )
      and on (cluster, node) hpc_slurm_node_flag{flag=~"drain|fail"}
      unless on (cluster, node) hpc_slurm_node_state{state="down"}
      unless on (cluster, node) hpc_slurm_node_flag{flag=~"power_down|powering_down|reboot.*"}
      unless on (cluster, node) max by (cluster, node) (hpc_slurm_node_maintenance_info or hpc_slurm_node_flag{flag="maintenance"} or hpc_slurm_node_reason_info{reason=~"(?is)(planned|maint).*|(\\S*\\d\\S*\\s+|\\S+:\\s*|\\[[^\\]]*\\]\\s*|-\\s+)*\\W*((planned\\b|(scheduled|routine|regular|weekly|monthly|quarterly|annual)[\\W_]+(\\w+\\W+)?(maint|downtime|outage|shutdown|upgrade)).*|((cluster|system|under|(down )?for) )?maintenance( window)?\\W*(\\S*\\d.*)?)"} or hpc_slurm_node_last_known_info{reason=~"(?is)(planned|maint).*|(\\S*\\d\\S*\\s+|\\S+:\\s*|\\[[^\\]]*\\]\\s*|-\\s+)*\\W*((planned\\b|(scheduled|routine|regular|weekly|monthly|quarterly|annual)[\\W_]+(\\w+\\W+)?(maint|downtime|outage|shutdown|upgrade)).*|((cluster|system|under|(down )?for) )?maintenance( window)?\\W*(\\S*\\d.*)?)"} or (last_over_time(hpc_slurm_node_maintenance_info[3h]) or last_over_time(hpc_slurm_node_flag{flag="maintenance"}[3h]) or last_over_time(hpc_slurm_node_reason_info{reason=~"(?is)(planned|maint).*|(\\S*\\d\\S*\\s+|\\S+:\\s*|\\[[^\\]]*\\]\\s*|-\\s+)*\\W*((planned\\b|(scheduled|routine|regular|weekly|monthly|quarterly|annual)[\\W_]+(\\w+\\W+)?(maint|downtime|outage|shutdown|upgrade)).*|((cluster|system|under|(down )?for) )?maintenance( window)?\\W*(\\S*\\d.*)?)"}[3h]) or last_over_time(hpc_slurm_node_last_known_info{reason=~"(?is)(planned|maint).*|(\\S*\\d\\S*\\s+|\\S+:\\s*|\\[[^\\]]*\\]\\s*|-\\s+)*\\W*((planned\\b|(scheduled|routine|regular|weekly|monthly|quarterly|annual)[\\W_]+(\\w+\\W+)?(maint|downtime|outage|shutdown|upgrade)).*|((cluster|system|under|(down )?for) )?maintenance( window)?\\W*(\\S*\\d.*)?)"}[3h])) and on (cluster) (last_over_time(hpc_slurm_up[3h]) unless on (cluster) (hpc_slurm_up == 1 or hpc_slurm_node_last_known_info)))
      unless on (cluster) (max by (cluster) (last_over_time(hpc_slurm_reservation_nodes[5m]) and last_over_time(hpc_slurm_reservation_maintenance[5m]) == 1 and last_over_time(hpc_slurm_reservation_start_timestamp_seconds[5m]) <= time() + 3600 and last_over_time(hpc_slurm_reservation_end_timestamp_seconds[5m]) > time()) >= count by (cluster) (max by (cluster, node) (last_over_time(hpc_slurm_node_state{state!="future"}[5m]))) unless on (cluster) last_over_time(hpc_slurm_listed_nodes[5m]))
    for: 5m
    labels:
      severity: warning
      reason: '{{ reReplaceAll "^(NHC: [^:]+):.*" "$1" $labels.reason }}'
    annotations:
      summary: 'Node {{ $labels.node }} is drained: {{ $labels.reason }}'
      description: Deal with the reason, then run `scontrol update node={{ $labels.node }} state=resume`.
      runbook_url: http://alerter.invalid/runbook#nodedrained
      dashboard_url: http://grafana.invalid/d/forewarn-{{ if $labels.job_id }}job{{ else if $labels.node }}node{{ else }}risk{{
        end }}?var-cluster={{ or (urlquery $labels.cluster) "" }}{{ with $labels.job_id }}&var-job_id={{ urlquery . }}{{ end
        }}{{ with $labels.node }}&var-node={{ urlquery . }}{{ end }}
  - alert: NodeUnreachable
    expr: |
      max by (cluster, node) (
        hpc_node_up == 0 unless on (cluster) ALERTS{alertname="ForewarnCannotReachNodes", alertstate="firing"}
        or hpc_slurm_node_flag{flag="not_responding"}
      )
      unless on (cluster, node) hpc_slurm_node_state{state=~"down|future"}
      unless on (cluster, node) hpc_slurm_node_flag{flag=~"drain|fail|power.*|reboot.*"}
      unless on (cluster, node) hpc_slurm_node_last_known_info{state=~"down|future"}
      unless on (cluster, node) hpc_slurm_node_last_known_info{flags=~".*(drain|fail|power|reboot).*"}
      unless on (cluster, node) (
        (
          last_over_time(hpc_slurm_node_state{state="down"}[3h])
          or last_over_time(hpc_slurm_node_flag{flag=~"drain|fail|power.*|reboot.*"}[3h])
        )
        and on (cluster) (
          last_over_time(hpc_slurm_up[3h]) unless on (cluster) (hpc_slurm_up == 1 or hpc_slurm_node_last_known_info)
        )
      )
      unless on (cluster, node) max by (cluster, node) (hpc_slurm_node_maintenance_info or hpc_slurm_node_flag{flag="maintenance"} or hpc_slurm_node_reason_info{reason=~"(?is)(planned|maint).*|(\\S*\\d\\S*\\s+|\\S+:\\s*|\\[[^\\]]*\\]\\s*|-\\s+)*\\W*((planned\\b|(scheduled|routine|regular|weekly|monthly|quarterly|annual)[\\W_]+(\\w+\\W+)?(maint|downtime|outage|shutdown|upgrade)).*|((cluster|system|under|(down )?for) )?maintenance( window)?\\W*(\\S*\\d.*)?)"} or hpc_slurm_node_last_known_info{reason=~"(?is)(planned|maint).*|(\\S*\\d\\S*\\s+|\\S+:\\s*|\\[[^\\]]*\\]\\s*|-\\s+)*\\W*((planned\\b|(scheduled|routine|regular|weekly|monthly|quarterly|annual)[\\W_]+(\\w+\\W+)?(maint|downtime|outage|shutdown|upgrade)).*|((cluster|system|under|(down )?for) )?maintenance( window)?\\W*(\\S*\\d.*)?)"} or (last_over_time(hpc_slurm_node_maintenance_info[3h]) or last_over_time(hpc_slurm_node_flag{flag="maintenance"}[3h]) or last_over_time(hpc_slurm_node_reason_info{reason=~"(?is)(planned|maint).*|(\\S*\\d\\S*\\s+|\\S+:\\s*|\\[[^\\]]*\\]\\s*|-\\s+)*\\W*((planned\\b|(scheduled|routine|regular|weekly|monthly|quarterly|annual)[\\W_]+(\\w+\\W+)?(maint|downtime|outage|shutdown|upgrade)).*|((cluster|system|under|(down )?for) )?maintenance( window)?\\W*(\\S*\\d.*)?)"}[3h]) or last_over_time(hpc_slurm_node_last_known_info{reason=~"(?is)(planned|maint).*|(\\S*\\d\\S*\\s+|\\S+:\\s*|\\[[^\\]]*\\]\\s*|-\\s+)*\\W*((planned\\b|(scheduled|routine|regular|weekly|monthly|quarterly|annual)[\\W_]+(\\w+\\W+)?(maint|downtime|outage|shutdown|upgrade)).*|((cluster|system|under|(down )?for) )?maintenance( window)?\\W*(\\S*\\d.*)?)"}[3h])) and on (cluster) (last_over_time(hpc_slurm_up[3h]) unless on (cluster) (hpc_slurm_up == 1 or hpc_slurm_node_last_known_info)))
      unless on (cluster) (count by (cluster) (max by (cluster, node) (last_over_time(hpc_slurm_node_maintenance_info[5m]) or last_over_time(hpc_slurm_node_flag{flag="maintenance"}[5m]) or last_over_time(hpc_slurm_node_reason_info{reason=~"(?is)(planned|maint).*|(\\S*\\d\\S*\\s+|\\S+:\\s*|\\[[^\\]]*\\]\\s*|-\\s+)*\\W*((planned\\b|(scheduled|routine|regular|weekly|monthly|quarterly|annual)[\\W_]+(\\w+\\W+)?(maint|downtime|outage|shutdown|upgrade)).*|((cluster|system|under|(down )?for) )?maintenance( window)?\\W*(\\S*\\d.*)?)"}[5m]) or last_over_time(hpc_slurm_node_last_known_info{reason=~"(?is)(planned|maint).*|(\\S*\\d\\S*\\s+|\\S+:\\s*|\\[[^\\]]*\\]\\s*|-\\s+)*\\W*((planned\\b|(scheduled|routine|regular|weekly|monthly|quarterly|annual)[\\W_]+(\\w+\\W+)?(maint|downtime|outage|shutdown|upgrade)).*|((cluster|system|under|(down )?for) )?maintenance( window)?\\W*(\\S*\\d.*)?)"}[5m]))) * 2 > count by (cluster) (max by (cluster, node) (last_over_time(hpc_slurm_node_state{state!="future"}[5m]) or hpc_slurm_node_last_known_info{state!="future"})) unless on (cluster) ((last_over_time(hpc_slurm_node_state{state!="future"}[5m]) or hpc_slurm_node_last_known_info{state!="future"}) unless on (cluster, node) (last_over_time(hpc_slurm_node_maintenance_info[5m]) or last_over_time(hpc_slurm_node_flag{flag="maintenance"}[5m]) or last_over_time(hpc_slurm_node_reason_info{reason=~"(?is)(planned|maint).*|(\\S*\\d\\S*\\s+|\\S+:\\s*|\\[[^\\]]*\\]\\s*|-\\s+)*\\W*((planned\\b|(scheduled|routine|regular|weekly|monthly|quarterly|annual)[\\W_]+(\\w+\\W+)?(maint|downtime|outage|shutdown|upgrade)).*|((cluster|system|under|(down )?for) )?maintenance( window)?\\W*(\\S*\\d.*)?)"}[5m]) or last_over_time(hpc_slurm_node_last_known_info{reason=~"(?is)(planned|maint).*|(\\S*\\d\\S*\\s+|\\S+:\\s*|\\[[^\\]]*\\]\\s*|-\\s+)*\\W*((planned\\b|(scheduled|routine|regular|weekly|monthly|quarterly|annual)[\\W_]+(\\w+\\W+)?(maint|downtime|outage|shutdown|upgrade)).*|((cluster|system|under|(down )?for) )?maintenance( window)?\\W*(\\S*\\d.*)?)"}[5m]) or last_over_time(hpc_slurm_node_state{state="down"}[5m]) or last_over_time(hpc_slurm_node_flag{flag=~"drain|fail"}[5m]) or hpc_slurm_node_last_known_info{state="down"} or hpc_slurm_node_last_known_info{flags=~".*(drain|fail).*"})) or (max by (cluster) (last_over_time(hpc_slurm_reservation_nodes[5m]) and last_over_time(hpc_slurm_reservation_maintenance[5m]) == 1 and last_over_time(hpc_slurm_reservation_start_timestamp_seconds[5m]) <= time() + 3600 and last_over_time(hpc_slurm_reservation_end_timestamp_seconds[5m]) > time()) >= count by (cluster) (max by (cluster, node) (last_over_time(hpc_slurm_node_state{state!="future"}[5m]))) unless on (cluster) last_over_time(hpc_slurm_listed_nodes[5m])) or ((max by (cluster) (last_over_time(hpc_slurm_reservation_nodes[1d]) and last_over_time(hpc_slurm_reservation_maintenance[1d]) == 1 and last_over_time(hpc_slurm_reservation_start_timestamp_seconds[1d]) <= time() + 3600 and last_over_time(hpc_slurm_reservation_end_timestamp_seconds[1d]) > time()) or count by (cluster) (max by (cluster, node) (last_over_time(hpc_slurm_node_maintenance_info[3h]) or last_over_time(hpc_slurm_node_flag{flag="maintenance"}[3h]) or last_over_time(hpc_slurm_node_reason_info{reason=~"(?is)(planned|maint).*|(\\S*\\d\\S*\\s+|\\S+:\\s*|\\[[^\\]]*\\]\\s*|-\\s+)*\\W*((planned\\b|(scheduled|routine|regular|weekly|monthly|quarterly|annual)[\\W_]+(\\w+\\W+)?(maint|downtime|outage|shutdown|upgrade)).*|((cluster|system|under|(down )?for) )?maintenance( window)?\\W*(\\S*\\d.*)?)"}[3h]) or last_over_time(hpc_slurm_node_last_known_info{reason=~"(?is)(planned|maint).*|(\\S*\\d\\S*\\s+|\\S+:\\s*|\\[[^\\]]*\\]\\s*|-\\s+)*\\W*((planned\\b|(scheduled|routine|regular|weekly|monthly|quarterly|annual)[\\W_]+(\\w+\\W+)?(maint|downtime|outage|shutdown|upgrade)).*|((cluster|system|under|(down )?for) )?maintenance( window)?\\W*(\\S*\\d.*)?)"}[3h]))) unless on (cluster) (last_over_time(hpc_slurm_reservation_end_timestamp_seconds[1d]) <= time() and last_over_time(hpc_slurm_reservation_maintenance[1d]) == 1)) * 2 > (max by (cluster) (last_over_time(hpc_slurm_listed_nodes[1d])) or max by (cluster) (max_over_time(hpc_slurm_up[4m])) == 0) and on (cluster) (max by (cluster) (max_over_time(hpc_slurm_up[4m])) == 0 unless on (cluster) hpc_slurm_node_last_known_info) unless on (cluster) ALERTS_FOR_STATE{alertname="SlurmUnreachable"}))
    for: 10m
    labels:
      severity: warning
    annotations:
      summary: Node {{ $labels.node }} does not answer
      description: Slurm has not taken it out of service. Try `ssh {{ $labels.node }} systemctl status slurmd`.
      runbook_url: http://alerter.invalid/runbook#nodeunreachable
      dashboard_url: http://grafana.invalid/d/forewarn-{{ if $labels.job_id }}job{{ else if $labels.node }}node{{ else }}risk{{
        end }}?var-cluster={{ or (urlquery $labels.cluster) "" }}{{ with $labels.job_id }}&var-job_id={{ urlquery . }}{{ end
        }}{{ with $labels.node }}&var-node={{ urlquery . }}{{ end }}
  - alert: NodeFlapping
    expr: |
      max by (cluster, node) (
        changes(hpc_node_up[1h]) / 2 >= 3  # threshold
        or max by (cluster, node) (changes(hpc_slurm_node_reason_timestamp_seconds[1h]))
        - max by (cluster, node) (changes(hpc_slurm_node_reason_info{reason="Not responding"}[1h]))
        + 1 >= 3  # threshold
      )
      unless on (cluster, node) last_over_time(hpc_slurm_node_flag{flag=~"power.*|reboot.*"}[1h])
      unless on (cluster, node) max by (cluster, node) (last_over_time(hpc_slurm_node_maintenance_info[1h]) or last_over_time(hpc_slurm_node_flag{flag="maintenance"}[1h]) or last_over_time(hpc_slurm_node_reason_info{reason=~"(?is)(planned|maint).*|(\\S*\\d\\S*\\s+|\\S+:\\s*|\\[[^\\]]*\\]\\s*|-\\s+)*\\W*((planned\\b|(scheduled|routine|regular|weekly|monthly|quarterly|annual)[\\W_]+(\\w+\\W+)?(maint|downtime|outage|shutdown|upgrade)).*|((cluster|system|under|(down )?for) )?maintenance( window)?\\W*(\\S*\\d.*)?)"}[1h]) or last_over_time(hpc_slurm_node_last_known_info{reason=~"(?is)(planned|maint).*|(\\S*\\d\\S*\\s+|\\S+:\\s*|\\[[^\\]]*\\]\\s*|-\\s+)*\\W*((planned\\b|(scheduled|routine|regular|weekly|monthly|quarterly|annual)[\\W_]+(\\w+\\W+)?(maint|downtime|outage|shutdown|upgrade)).*|((cluster|system|under|(down )?for) )?maintenance( window)?\\W*(\\S*\\d.*)?)"}[1h]) or (last_over_time(hpc_slurm_node_maintenance_info[3h]) or last_over_time(hpc_slurm_node_flag{flag="maintenance"}[3h]) or last_over_time(hpc_slurm_node_reason_info{reason=~"(?is)(planned|maint).*|(\\S*\\d\\S*\\s+|\\S+:\\s*|\\[[^\\]]*\\]\\s*|-\\s+)*\\W*((planned\\b|(scheduled|routine|regular|weekly|monthly|quarterly|annual)[\\W_]+(\\w+\\W+)?(maint|downtime|outage|shutdown|upgrade)).*|((cluster|system|under|(down )?for) )?maintenance( window)?\\W*(\\S*\\d.*)?)"}[3h]) or last_over_time(hpc_slurm_node_last_known_info{reason=~"(?is)(planned|maint).*|(\\S*\\d\\S*\\s+|\\S+:\\s*|\\[[^\\]]*\\]\\s*|-\\s+)*\\W*((planned\\b|(scheduled|routine|regular|weekly|monthly|quarterly|annual)[\\W_]+(\\w+\\W+)?(maint|downtime|outage|shutdown|upgrade)).*|((cluster|system|under|(down )?for) )?maintenance( window)?\\W*(\\S*\\d.*)?)"}[3h])) and on (cluster) (last_over_time(hpc_slurm_up[3h]) unless on (cluster) (hpc_slurm_up == 1 or hpc_slurm_node_last_known_info)))
    keep_firing_for: 30m
    labels:
      severity: warning
    annotations:
      summary: Node {{ $labels.node }} keeps dropping out and coming back
      description: Jobs that start there may be lost. Drain it, and check its link, power and `journalctl -k`.
      runbook_url: http://alerter.invalid/runbook#nodeflapping
      dashboard_url: http://grafana.invalid/d/forewarn-{{ if $labels.job_id }}job{{ else if $labels.node }}node{{ else }}risk{{
        end }}?var-cluster={{ or (urlquery $labels.cluster) "" }}{{ with $labels.job_id }}&var-job_id={{ urlquery . }}{{ end
        }}{{ with $labels.node }}&var-node={{ urlquery . }}{{ end }}
  - alert: ManyNodesLost
    expr: |
      max by (cluster) (
        count by (cluster, partition) (
          (
            max by (cluster, partition, node) (hpc_slurm_node_partition_info)
            or max by (cluster, node) (hpc_node_up or hpc_slurm_node_state{state!="future"})
          )
          and on (cluster, node) (
            hpc_slurm_node_state{state="down"}
            or hpc_slurm_node_flag{flag=~"not_responding|drain|fail"}
            or hpc_node_up == 0 unless on (cluster) hpc_slurm_node_state
          )
          unless on (cluster, node) (
            time() - hpc_slurm_node_reason_timestamp_seconds > 3 * 3600
            unless on (cluster, node) hpc_slurm_node_reason_timestamp_seconds + 3 * 3600
            >= on (cluster) group_left () min by (cluster) (
              (ALERTS_FOR_STATE{alertname="ManyNodesLost"} < time() - 20 * 3600) - 3 * 86400
              or ALERTS_FOR_STATE{alertname="ManyNodesLost"}
              or min_over_time(hpc_slurm_reservation_start_timestamp_seconds[1d]) > time() - 4 * 86400
              and last_over_time(hpc_slurm_reservation_maintenance[1d]) == 1
              unless hpc_slurm_reservation_active == 1
            )
          )
          unless on (cluster, node) hpc_slurm_node_state{state="future"}
          unless on (cluster, node) (
            hpc_slurm_node_flag{flag=~"power.*|reboot.*"}
            unless on (cluster, node) (
              hpc_slurm_node_state{state="down"} and on (cluster) ALERTS{alertname="ManyNodesLost", alertstate="firing"}
              unless on (cluster, node) hpc_slurm_node_flag{flag=~"reboot.*"}
            )
          )
          unless on (cluster, node) max by (cluster, node) (hpc_slurm_node_maintenance_info or hpc_slurm_node_flag{flag="maintenance"} or hpc_slurm_node_reason_info{reason=~"(?is)(planned|maint).*|(\\S*\\d\\S*\\s+|\\S+:\\s*|\\[[^\\]]*\\]\\s*|-\\s+)*\\W*((planned\\b|(scheduled|routine|regular|weekly|monthly|quarterly|annual)[\\W_]+(\\w+\\W+)?(maint|downtime|outage|shutdown|upgrade)).*|((cluster|system|under|(down )?for) )?maintenance( window)?\\W*(\\S*\\d.*)?)"} or hpc_slurm_node_last_known_info{reason=~"(?is)(planned|maint).*|(\\S*\\d\\S*\\s+|\\S+:\\s*|\\[[^\\]]*\\]\\s*|-\\s+)*\\W*((planned\\b|(scheduled|routine|regular|weekly|monthly|quarterly|annual)[\\W_]+(\\w+\\W+)?(maint|downtime|outage|shutdown|upgrade)).*|((cluster|system|under|(down )?for) )?maintenance( window)?\\W*(\\S*\\d.*)?)"} or (last_over_time(hpc_slurm_node_maintenance_info[3h]) or last_over_time(hpc_slurm_node_flag{flag="maintenance"}[3h]) or last_over_time(hpc_slurm_node_reason_info{reason=~"(?is)(planned|maint).*|(\\S*\\d\\S*\\s+|\\S+:\\s*|\\[[^\\]]*\\]\\s*|-\\s+)*\\W*((planned\\b|(scheduled|routine|regular|weekly|monthly|quarterly|annual)[\\W_]+(\\w+\\W+)?(maint|downtime|outage|shutdown|upgrade)).*|((cluster|system|under|(down )?for) )?maintenance( window)?\\W*(\\S*\\d.*)?)"}[3h]) or last_over_time(hpc_slurm_node_last_known_info{reason=~"(?is)(planned|maint).*|(\\S*\\d\\S*\\s+|\\S+:\\s*|\\[[^\\]]*\\]\\s*|-\\s+)*\\W*((planned\\b|(scheduled|routine|regular|weekly|monthly|quarterly|annual)[\\W_]+(\\w+\\W+)?(maint|downtime|outage|shutdown|upgrade)).*|((cluster|system|under|(down )?for) )?maintenance( window)?\\W*(\\S*\\d.*)?)"}[3h])) and on (cluster) (last_over_time(hpc_slurm_up[3h]) unless on (cluster) (hpc_slurm_up == 1 or hpc_slurm_node_last_known_info)))
        )
        >= (
          clamp_min(
            count by (cluster, partition) (max by (cluster, partition, node) (hpc_slurm_node_partition_info)) / 2, 5
          )
          or clamp_min(
            clamp_max(
              count by (cluster) (
                max by (cluster, node) (hpc_node_up or hpc_slurm_node_state{state!="future"})
                unless on (cluster, node) hpc_slurm_node_flag{flag="powered_down"}
              ),
              320
            ) * 0.1,  # threshold (share)
            3
          )
        )
      )
      unless on (cluster) (
        last_over_time(hpc_slurm_up[3h]) unless on (cluster) max_over_time(hpc_slurm_up[3m]) == 1
        unless on (cluster) ALERTS{alertname="ManyNodesLost", alertstate="firing"}
      )
      unless on (cluster) (max by (cluster) (last_over_time(hpc_slurm_reservation_nodes[5m]) and last_over_time(hpc_slurm_reservation_maintenance[5m]) == 1 and last_over_time(hpc_slurm_reservation_start_timestamp_seconds[5m]) <= time() + 3600 and last_over_time(hpc_slurm_reservation_end_timestamp_seconds[5m]) > time()) >= count by (cluster) (max by (cluster, node) (last_over_time(hpc_slurm_node_state{state!="future"}[5m]))) unless on (cluster) last_over_time(hpc_slurm_listed_nodes[5m]))
    for: 5m
    keep_firing_for: 10m
    labels:
      severity: critical
    annotations:
      summary: '{{ $value }} nodes have been lost'
      description: Look for what they share, such as power, cooling, a switch or a health check. Run `sinfo -R`.
      runbook_url: http://alerter.invalid/runbook#manynodeslost
      dashboard_url: http://grafana.invalid/d/forewarn-overview?var-cluster={{ or (urlquery $labels.cluster) "" }}
- name: node health
  rules:
  - alert: NodeLoadRunaway
    expr: |
      max by (cluster, node) (
        hpc_node_load5 / hpc_node_cpus
        or on (cluster, node) (
          hpc_slurm_node_load / hpc_slurm_node_cpus
          unless on (cluster, node) hpc_slurm_node_flag{flag=~"not_responding|power.*"}
        )
      ) > 4  # threshold
      unless on (cluster, node) max by (cluster, node) (hpc_slurm_node_maintenance_info or hpc_slurm_node_flag{flag="maintenance"} or hpc_slurm_node_reason_info{reason=~"(?is)(planned|maint).*|(\\S*\\d\\S*\\s+|\\S+:\\s*|\\[[^\\]]*\\]\\s*|-\\s+)*\\W*((planned\\b|(scheduled|routine|regular|weekly|monthly|quarterly|annual)[\\W_]+(\\w+\\W+)?(maint|downtime|outage|shutdown|upgrade)).*|((cluster|system|under|(down )?for) )?maintenance( window)?\\W*(\\S*\\d.*)?)"} or hpc_slurm_node_last_known_info{reason=~"(?is)(planned|maint).*|(\\S*\\d\\S*\\s+|\\S+:\\s*|\\[[^\\]]*\\]\\s*|-\\s+)*\\W*((planned\\b|(scheduled|routine|regular|weekly|monthly|quarterly|annual)[\\W_]+(\\w+\\W+)?(maint|downtime|outage|shutdown|upgrade)).*|((cluster|system|under|(down )?for) )?maintenance( window)?\\W*(\\S*\\d.*)?)"} or (last_over_time(hpc_slurm_node_maintenance_info[3h]) or last_over_time(hpc_slurm_node_flag{flag="maintenance"}[3h]) or last_over_time(hpc_slurm_node_reason_info{reason=~"(?is)(planned|maint).*|(\\S*\\d\\S*\\s+|\\S+:\\s*|\\[[^\\]]*\\]\\s*|-\\s+)*\\W*((planned\\b|(scheduled|routine|regular|weekly|monthly|quarterly|annual)[\\W_]+(\\w+\\W+)?(maint|downtime|outage|shutdown|upgrade)).*|((cluster|system|under|(down )?for) )?maintenance( window)?\\W*(\\S*\\d.*)?)"}[3h]) or last_over_time(hpc_slurm_node_last_known_info{reason=~"(?is)(planned|maint).*|(\\S*\\d\\S*\\s+|\\S+:\\s*|\\[[^\\]]*\\]\\s*|-\\s+)*\\W*((planned\\b|(scheduled|routine|regular|weekly|monthly|quarterly|annual)[\\W_]+(\\w+\\W+)?(maint|downtime|outage|shutdown|upgrade)).*|((cluster|system|under|(down )?for) )?maintenance( window)?\\W*(\\S*\\d.*)?)"}[3h])) and on (cluster) (last_over_time(hpc_slurm_up[3h]) unless on (cluster) (hpc_slurm_up == 1 or hpc_slurm_node_last_known_info)))
      unless on (cluster) (count by (cluster) (max by (cluster, node) (last_over_time(hpc_slurm_node_maintenance_info[5m]) or last_over_time(hpc_slurm_node_flag{flag="maintenance"}[5m]) or last_over_time(hpc_slurm_node_reason_info{reason=~"(?is)(planned|maint).*|(\\S*\\d\\S*\\s+|\\S+:\\s*|\\[[^\\]]*\\]\\s*|-\\s+)*\\W*((planned\\b|(scheduled|routine|regular|weekly|monthly|quarterly|annual)[\\W_]+(\\w+\\W+)?(maint|downtime|outage|shutdown|upgrade)).*|((cluster|system|under|(down )?for) )?maintenance( window)?\\W*(\\S*\\d.*)?)"}[5m]) or last_over_time(hpc_slurm_node_last_known_info{reason=~"(?is)(planned|maint).*|(\\S*\\d\\S*\\s+|\\S+:\\s*|\\[[^\\]]*\\]\\s*|-\\s+)*\\W*((planned\\b|(scheduled|routine|regular|weekly|monthly|quarterly|annual)[\\W_]+(\\w+\\W+)?(maint|downtime|outage|shutdown|upgrade)).*|((cluster|system|under|(down )?for) )?maintenance( window)?\\W*(\\S*\\d.*)?)"}[5m]))) * 2 > count by (cluster) (max by (cluster, node) (last_over_time(hpc_slurm_node_state{state!="future"}[5m]) or hpc_slurm_node_last_known_info{state!="future"})) unless on (cluster) ((last_over_time(hpc_slurm_node_state{state!="future"}[5m]) or hpc_slurm_node_last_known_info{state!="future"}) unless on (cluster, node) (last_over_time(hpc_slurm_node_maintenance_info[5m]) or last_over_time(hpc_slurm_node_flag{flag="maintenance"}[5m]) or last_over_time(hpc_slurm_node_reason_info{reason=~"(?is)(planned|maint).*|(\\S*\\d\\S*\\s+|\\S+:\\s*|\\[[^\\]]*\\]\\s*|-\\s+)*\\W*((planned\\b|(scheduled|routine|regular|weekly|monthly|quarterly|annual)[\\W_]+(\\w+\\W+)?(maint|downtime|outage|shutdown|upgrade)).*|((cluster|system|under|(down )?for) )?maintenance( window)?\\W*(\\S*\\d.*)?)"}[5m]) or last_over_time(hpc_slurm_node_last_known_info{reason=~"(?is)(planned|maint).*|(\\S*\\d\\S*\\s+|\\S+:\\s*|\\[[^\\]]*\\]\\s*|-\\s+)*\\W*((planned\\b|(scheduled|routine|regular|weekly|monthly|quarterly|annual)[\\W_]+(\\w+\\W+)?(maint|downtime|outage|shutdown|upgrade)).*|((cluster|system|under|(down )?for) )?maintenance( window)?\\W*(\\S*\\d.*)?)"}[5m]) or last_over_time(hpc_slurm_node_state{state="down"}[5m]) or last_over_time(hpc_slurm_node_flag{flag=~"drain|fail"}[5m]) or hpc_slurm_node_last_known_info{state="down"} or hpc_slurm_node_last_known_info{flags=~".*(drain|fail).*"})) or (max by (cluster) (last_over_time(hpc_slurm_reservation_nodes[5m]) and last_over_time(hpc_slurm_reservation_maintenance[5m]) == 1 and last_over_time(hpc_slurm_reservation_start_timestamp_seconds[5m]) <= time() + 3600 and last_over_time(hpc_slurm_reservation_end_timestamp_seconds[5m]) > time()) >= count by (cluster) (max by (cluster, node) (last_over_time(hpc_slurm_node_state{state!="future"}[5m]))) unless on (cluster) last_over_time(hpc_slurm_listed_nodes[5m])) or ((max by (cluster) (last_over_time(hpc_slurm_reservation_nodes[1d]) and last_over_time(hpc_slurm_reservation_maintenance[1d]) == 1 and last_over_time(hpc_slurm_reservation_start_timestamp_seconds[1d]) <= time() + 3600 and last_over_time(hpc_slurm_reservation_end_timestamp_seconds[1d]) > time()) or count by (cluster) (max by (cluster, node) (last_over_time(hpc_slurm_node_maintenance_info[3h]) or last_over_time(hpc_slurm_node_flag{flag="maintenance"}[3h]) or last_over_time(hpc_slurm_node_reason_info{reason=~"(?is)(planned|maint).*|(\\S*\\d\\S*\\s+|\\S+:\\s*|\\[[^\\]]*\\]\\s*|-\\s+)*\\W*((planned\\b|(scheduled|routine|regular|weekly|monthly|quarterly|annual)[\\W_]+(\\w+\\W+)?(maint|downtime|outage|shutdown|upgrade)).*|((cluster|system|under|(down )?for) )?maintenance( window)?\\W*(\\S*\\d.*)?)"}[3h]) or last_over_time(hpc_slurm_node_last_known_info{reason=~"(?is)(planned|maint).*|(\\S*\\d\\S*\\s+|\\S+:\\s*|\\[[^\\]]*\\]\\s*|-\\s+)*\\W*((planned\\b|(scheduled|routine|regular|weekly|monthly|quarterly|annual)[\\W_]+(\\w+\\W+)?(maint|downtime|outage|shutdown|upgrade)).*|((cluster|system|under|(down )?for) )?maintenance( window)?\\W*(\\S*\\d.*)?)"}[3h]))) unless on (cluster) (last_over_time(hpc_slurm_reservation_end_timestamp_seconds[1d]) <= time() and last_over_time(hpc_slurm_reservation_maintenance[1d]) == 1)) * 2 > (max by (cluster) (last_over_time(hpc_slurm_listed_nodes[1d])) or max by (cluster) (max_over_time(hpc_slurm_up[4m])) == 0) and on (cluster) (max by (cluster) (max_over_time(hpc_slurm_up[4m])) == 0 unless on (cluster) hpc_slurm_node_last_known_info) unless on (cluster) ALERTS_FOR_STATE{alertname="SlurmUnreachable"}))
    for: 15m
    labels:
      severity: warning
    annotations:
      summary: The load on {{ $labels.node }} is {{ $value | printf "%.0f" }} times its CPUs
      description: Look for a job with too many threads, or processes stuck in I/O, with `top -H`.
      runbook_url: http://alerter.invalid/runbook#nodeloadrunaway
      dashboard_url: http://grafana.invalid/d/forewarn-{{ if $labels.job_id }}job{{ else if $labels.node }}node{{ else }}risk{{
        end }}?var-cluster={{ or (urlquery $labels.cluster) "" }}{{ with $labels.job_id }}&var-job_id={{ urlquery . }}{{ end
        }}{{ with $labels.node }}&var-node={{ urlquery . }}{{ end }}
  - alert: NodeMemoryLow
    expr: |
      max by (cluster, node) (
        hpc_node_memory_available_bytes
        / (hpc_node_memory_bytes - hpc_node_memory_huge_pages_bytes or hpc_node_memory_bytes)
      ) < 0.05  # threshold (share)
      unless on (cluster, node) (
        (
          sum by (cluster, node) (max by (cluster, node, job_id) (hpc_job_memory_bytes))
          or max by (cluster, node) (hpc_slurm_node_memory_allocated_bytes)
        ) > max by (cluster, node) (
          hpc_node_memory_bytes - hpc_node_memory_huge_pages_bytes or hpc_node_memory_bytes
        ) * 0.7
        unless on (cluster, node) rate(hpc_node_pressure_seconds_total{resource="memory", tasks="full"}[5m]) > 0.1
      )
      unless on (cluster, node) max by (cluster, node) (hpc_slurm_node_maintenance_info or hpc_slurm_node_flag{flag="maintenance"} or hpc_slurm_node_reason_info{reason=~"(?is)(planned|maint).*|(\\S*\\d\\S*\\s+|\\S+:\\s*|\\[[^\\]]*\\]\\s*|-\\s+)*\\W*((planned\\b|(scheduled|routine|regular|weekly|monthly|quarterly|annual)[\\W_]+(\\w+\\W+)?(maint|downtime|outage|shutdown|upgrade)).*|((cluster|system|under|(down )?for) )?maintenance( window)?\\W*(\\S*\\d.*)?)"} or hpc_slurm_node_last_known_info{reason=~"(?is)(planned|maint).*|(\\S*\\d\\S*\\s+|\\S+:\\s*|\\[[^\\]]*\\]\\s*|-\\s+)*\\W*((planned\\b|(scheduled|routine|regular|weekly|monthly|quarterly|annual)[\\W_]+(\\w+\\W+)?(maint|downtime|outage|shutdown|upgrade)).*|((cluster|system|under|(down )?for) )?maintenance( window)?\\W*(\\S*\\d.*)?)"} or (last_over_time(hpc_slurm_node_maintenance_info[3h]) or last_over_time(hpc_slurm_node_flag{flag="maintenance"}[3h]) or last_over_time(hpc_slurm_node_reason_info{reason=~"(?is)(planned|maint).*|(\\S*\\d\\S*\\s+|\\S+:\\s*|\\[[^\\]]*\\]\\s*|-\\s+)*\\W*((planned\\b|(scheduled|routine|regular|weekly|monthly|quarterly|annual)[\\W_]+(\\w+\\W+)?(maint|downtime|outage|shutdown|upgrade)).*|((cluster|system|under|(down )?for) )?maintenance( window)?\\W*(\\S*\\d.*)?)"}[3h]) or last_over_time(hpc_slurm_node_last_known_info{reason=~"(?is)(planned|maint).*|(\\S*\\d\\S*\\s+|\\S+:\\s*|\\[[^\\]]*\\]\\s*|-\\s+)*\\W*((planned\\b|(scheduled|routine|regular|weekly|monthly|quarterly|annual)[\\W_]+(\\w+\\W+)?(maint|downtime|outage|shutdown|upgrade)).*|((cluster|system|under|(down )?for) )?maintenance( window)?\\W*(\\S*\\d.*)?)"}[3h])) and on (cluster) (last_over_time(hpc_slurm_up[3h]) unless on (cluster) (hpc_slurm_up == 1 or hpc_slurm_node_last_known_info)))
    for: 15m
    labels:
      severity: warning
    annotations:
      summary: Node {{ $labels.node }} has {{ $value | humanizePercentage }} of its memory left
      description: Something other than jobs holds it, or the node is stalling. Check `top -o %MEM` and /dev/shm.
      runbook_url: http://alerter.invalid/runbook#nodememorylow
      dashboard_url: http://grafana.invalid/d/forewarn-{{ if $labels.job_id }}job{{ else if $labels.node }}node{{ else }}risk{{
        end }}?var-cluster={{ or (urlquery $labels.cluster) "" }}{{ with $labels.job_id }}&var-job_id={{ urlquery . }}{{ end
        }}{{ with $labels.node }}&var-node={{ urlquery . }}{{ end }}
  - alert: NodeSwapping
    expr: |
      max by (cluster, node) (rate(hpc_node_swapped_pages_total{direction="in"}[5m])) > 1000  # threshold
      unless on (cluster, node) max by (cluster, node) (hpc_slurm_node_maintenance_info or hpc_slurm_node_flag{flag="maintenance"} or hpc_slurm_node_reason_info{reason=~"(?is)(planned|maint).*|(\\S*\\d\\S*\\s+|\\S+:\\s*|\\[[^\\]]*\\]\\s*|-\\s+)*\\W*((planned\\b|(scheduled|routine|regular|weekly|monthly|quarterly|annual)[\\W_]+(\\w+\\W+)?(maint|downtime|outage|shutdown|upgrade)).*|((cluster|system|under|(down )?for) )?maintenance( window)?\\W*(\\S*\\d.*)?)"} or hpc_slurm_node_last_known_info{reason=~"(?is)(planned|maint).*|(\\S*\\d\\S*\\s+|\\S+:\\s*|\\[[^\\]]*\\]\\s*|-\\s+)*\\W*((planned\\b|(scheduled|routine|regular|weekly|monthly|quarterly|annual)[\\W_]+(\\w+\\W+)?(maint|downtime|outage|shutdown|upgrade)).*|((cluster|system|under|(down )?for) )?maintenance( window)?\\W*(\\S*\\d.*)?)"} or (last_over_time(hpc_slurm_node_maintenance_info[3h]) or last_over_time(hpc_slurm_node_flag{flag="maintenance"}[3h]) or last_over_time(hpc_slurm_node_reason_info{reason=~"(?is)(planned|maint).*|(\\S*\\d\\S*\\s+|\\S+:\\s*|\\[[^\\]]*\\]\\s*|-\\s+)*\\W*((planned\\b|(scheduled|routine|regular|weekly|monthly|quarterly|annual)[\\W_]+(\\w+\\W+)?(maint|downtime|outage|shutdown|upgrade)).*|((cluster|system|under|(down )?for) )?maintenance( window)?\\W*(\\S*\\d.*)?)"}[3h]) or last_over_time(hpc_slurm_node_last_known_info{reason=~"(?is)(planned|maint).*|(\\S*\\d\\S*\\s+|\\S+:\\s*|\\[[^\\]]*\\]\\s*|-\\s+)*\\W*((planned\\b|(scheduled|routine|regular|weekly|monthly|quarterly|annual)[\\W_]+(\\w+\\W+)?(maint|downtime|outage|shutdown|upgrade)).*|((cluster|system|under|(down )?for) )?maintenance( window)?\\W*(\\S*\\d.*)?)"}[3h])) and on (cluster) (last_over_time(hpc_slurm_up[3h]) unless on (cluster) (hpc_slurm_up == 1 or hpc_slurm_node_last_known_info)))
    for: 15m
    labels:
      severity: warning
    annotations:
      summary: Node {{ $labels.node }} reads {{ $value | printf "%.0f" }} pages a second from swap
      description: Work there is crawling. Find what has outgrown its memory with `top -o %MEM`.
      runbook_url: http://alerter.invalid/runbook#nodeswapping
      dashboard_url: http://grafana.invalid/d/forewarn-{{ if $labels.job_id }}job{{ else if $labels.node }}node{{ else }}risk{{
        end }}?var-cluster={{ or (urlquery $labels.cluster) "" }}{{ with $labels.job_id }}&var-job_id={{ urlquery . }}{{ end
        }}{{ with $labels.node }}&var-node={{ urlquery . }}{{ end }}
  - alert: NodeIoWaitHigh
    expr: |
      max by (cluster, node) (
        deriv(hpc_node_cpu_seconds_total{mode="iowait"}[5m]) / ignoring (mode) hpc_node_cpus
      ) > 0.5  # threshold (share)
      unless on (cluster, node) max by (cluster, node) (hpc_slurm_node_maintenance_info or hpc_slurm_node_flag{flag="maintenance"} or hpc_slurm_node_reason_info{reason=~"(?is)(planned|maint).*|(\\S*\\d\\S*\\s+|\\S+:\\s*|\\[[^\\]]*\\]\\s*|-\\s+)*\\W*((planned\\b|(scheduled|routine|regular|weekly|monthly|quarterly|annual)[\\W_]+(\\w+\\W+)?(maint|downtime|outage|shutdown|upgrade)).*|((cluster|system|under|(down )?for) )?maintenance( window)?\\W*(\\S*\\d.*)?)"} or hpc_slurm_node_last_known_info{reason=~"(?is)(planned|maint).*|(\\S*\\d\\S*\\s+|\\S+:\\s*|\\[[^\\]]*\\]\\s*|-\\s+)*\\W*((planned\\b|(scheduled|routine|regular|weekly|monthly|quarterly|annual)[\\W_]+(\\w+\\W+)?(maint|downtime|outage|shutdown|upgrade)).*|((cluster|system|under|(down )?for) )?maintenance( window)?\\W*(\\S*\\d.*)?)"} or (last_over_time(hpc_slurm_node_maintenance_info[3h]) or last_over_time(hpc_slurm_node_flag{flag="maintenance"}[3h]) or last_over_time(hpc_slurm_node_reason_info{reason=~"(?is)(planned|maint).*|(\\S*\\d\\S*\\s+|\\S+:\\s*|\\[[^\\]]*\\]\\s*|-\\s+)*\\W*((planned\\b|(scheduled|routine|regular|weekly|monthly|quarterly|annual)[\\W_]+(\\w+\\W+)?(maint|downtime|outage|shutdown|upgrade)).*|((cluster|system|under|(down )?for) )?maintenance( window)?\\W*(\\S*\\d.*)?)"}[3h]) or last_over_time(hpc_slurm_node_last_known_info{reason=~"(?is)(planned|maint).*|(\\S*\\d\\S*\\s+|\\S+:\\s*|\\[[^\\]]*\\]\\s*|-\\s+)*\\W*((planned\\b|(scheduled|routine|regular|weekly|monthly|quarterly|annual)[\\W_]+(\\w+\\W+)?(maint|downtime|outage|shutdown|upgrade)).*|((cluster|system|under|(down )?for) )?maintenance( window)?\\W*(\\S*\\d.*)?)"}[3h])) and on (cluster) (last_over_time(hpc_slurm_up[3h]) unless on (cluster) (hpc_slurm_up == 1 or hpc_slurm_node_last_known_info)))
      unless on (cluster) (count by (cluster) (max by (cluster, node) (last_over_time(hpc_slurm_node_maintenance_info[5m]) or last_over_time(hpc_slurm_node_flag{flag="maintenance"}[5m]) or last_over_time(hpc_slurm_node_reason_info{reason=~"(?is)(planned|maint).*|(\\S*\\d\\S*\\s+|\\S+:\\s*|\\[[^\\]]*\\]\\s*|-\\s+)*\\W*((planned\\b|(scheduled|routine|regular|weekly|monthly|quarterly|annual)[\\W_]+(\\w+\\W+)?(maint|downtime|outage|shutdown|upgrade)).*|((cluster|system|under|(down )?for) )?maintenance( window)?\\W*(\\S*\\d.*)?)"}[5m]) or last_over_time(hpc_slurm_node_last_known_info{reason=~"(?is)(planned|maint).*|(\\S*\\d\\S*\\s+|\\S+:\\s*|\\[[^\\]]*\\]\\s*|-\\s+)*\\W*((planned\\b|(scheduled|routine|regular|weekly|monthly|quarterly|annual)[\\W_]+(\\w+\\W+)?(maint|downtime|outage|shutdown|upgrade)).*|((cluster|system|under|(down )?for) )?maintenance( window)?\\W*(\\S*\\d.*)?)"}[5m]))) * 2 > count by (cluster) (max by (cluster, node) (last_over_time(hpc_slurm_node_state{state!="future"}[5m]) or hpc_slurm_node_last_known_info{state!="future"})) unless on (cluster) ((last_over_time(hpc_slurm_node_state{state!="future"}[5m]) or hpc_slurm_node_last_known_info{state!="future"}) unless on (cluster, node) (last_over_time(hpc_slurm_node_maintenance_info[5m]) or last_over_time(hpc_slurm_node_flag{flag="maintenance"}[5m]) or last_over_time(hpc_slurm_node_reason_info{reason=~"(?is)(planned|maint).*|(\\S*\\d\\S*\\s+|\\S+:\\s*|\\[[^\\]]*\\]\\s*|-\\s+)*\\W*((planned\\b|(scheduled|routine|regular|weekly|monthly|quarterly|annual)[\\W_]+(\\w+\\W+)?(maint|downtime|outage|shutdown|upgrade)).*|((cluster|system|under|(down )?for) )?maintenance( window)?\\W*(\\S*\\d.*)?)"}[5m]) or last_over_time(hpc_slurm_node_last_known_info{reason=~"(?is)(planned|maint).*|(\\S*\\d\\S*\\s+|\\S+:\\s*|\\[[^\\]]*\\]\\s*|-\\s+)*\\W*((planned\\b|(scheduled|routine|regular|weekly|monthly|quarterly|annual)[\\W_]+(\\w+\\W+)?(maint|downtime|outage|shutdown|upgrade)).*|((cluster|system|under|(down )?for) )?maintenance( window)?\\W*(\\S*\\d.*)?)"}[5m]) or last_over_time(hpc_slurm_node_state{state="down"}[5m]) or last_over_time(hpc_slurm_node_flag{flag=~"drain|fail"}[5m]) or hpc_slurm_node_last_known_info{state="down"} or hpc_slurm_node_last_known_info{flags=~".*(drain|fail).*"})) or (max by (cluster) (last_over_time(hpc_slurm_reservation_nodes[5m]) and last_over_time(hpc_slurm_reservation_maintenance[5m]) == 1 and last_over_time(hpc_slurm_reservation_start_timestamp_seconds[5m]) <= time() + 3600 and last_over_time(hpc_slurm_reservation_end_timestamp_seconds[5m]) > time()) >= count by (cluster) (max by (cluster, node) (last_over_time(hpc_slurm_node_state{state!="future"}[5m]))) unless on (cluster) last_over_time(hpc_slurm_listed_nodes[5m])) or ((max by (cluster) (last_over_time(hpc_slurm_reservation_nodes[1d]) and last_over_time(hpc_slurm_reservation_maintenance[1d]) == 1 and last_over_time(hpc_slurm_reservation_start_timestamp_seconds[1d]) <= time() + 3600 and last_over_time(hpc_slurm_reservation_end_timestamp_seconds[1d]) > time()) or count by (cluster) (max by (cluster, node) (last_over_time(hpc_slurm_node_maintenance_info[3h]) or last_over_time(hpc_slurm_node_flag{flag="maintenance"}[3h]) or last_over_time(hpc_slurm_node_reason_info{reason=~"(?is)(planned|maint).*|(\\S*\\d\\S*\\s+|\\S+:\\s*|\\[[^\\]]*\\]\\s*|-\\s+)*\\W*((planned\\b|(scheduled|routine|regular|weekly|monthly|quarterly|annual)[\\W_]+(\\w+\\W+)?(maint|downtime|outage|shutdown|upgrade)).*|((cluster|system|under|(down )?for) )?maintenance( window)?\\W*(\\S*\\d.*)?)"}[3h]) or last_over_time(hpc_slurm_node_last_known_info{reason=~"(?is)(planned|maint).*|(\\S*\\d\\S*\\s+|\\S+:\\s*|\\[[^\\]]*\\]\\s*|-\\s+)*\\W*((planned\\b|(scheduled|routine|regular|weekly|monthly|quarterly|annual)[\\W_]+(\\w+\\W+)?(maint|downtime|outage|shutdown|upgrade)).*|((cluster|system|under|(down )?for) )?maintenance( window)?\\W*(\\S*\\d.*)?)"}[3h]))) unless on (cluster) (last_over_time(hpc_slurm_reservation_end_timestamp_seconds[1d]) <= time() and last_over_time(hpc_slurm_reservation_maintenance[1d]) == 1)) * 2 > (max by (cluster) (last_over_time(hpc_slurm_listed_nodes[1d])) or max by (cluster) (max_over_time(hpc_slurm_up[4m])) == 0) and on (cluster) (max by (cluster) (max_over_time(hpc_slurm_up[4m])) == 0 unless on (cluster) hpc_slurm_node_last_known_info) unless on (cluster) ALERTS_FOR_STATE{alertname="SlurmUnreachable"}))
    for: 30m
    labels:
      severity: warning
    annotations:
      summary: CPUs on {{ $labels.node }} spend {{ $value | humanizePercentage }} of their time waiting for I/O
      description: Find the slow device with `iostat -x 5` and `nfsiostat 5`.
      runbook_url: http://alerter.invalid/runbook#nodeiowaithigh
      dashboard_url: http://grafana.invalid/d/forewarn-{{ if $labels.job_id }}job{{ else if $labels.node }}node{{ else }}risk{{
        end }}?var-cluster={{ or (urlquery $labels.cluster) "" }}{{ with $labels.job_id }}&var-job_id={{ urlquery . }}{{ end
        }}{{ with $labels.node }}&var-node={{ urlquery . }}{{ end }}
  - alert: NodeHot
    expr: |
      max by (cluster, node, chip) (
        (hpc_node_temperature_nearest_limit_celsius or hpc_node_temperature_celsius)
        > (hpc_node_temperature_critical_celsius > 60 or hpc_node_temperature_celsius{chip="k10temp"} * 0 + 100)
        - 5  # threshold
      )
      unless on (cluster, node) max by (cluster, node) (hpc_slurm_node_maintenance_info or hpc_slurm_node_flag{flag="maintenance"} or hpc_slurm_node_reason_info{reason=~"(?is)(planned|maint).*|(\\S*\\d\\S*\\s+|\\S+:\\s*|\\[[^\\]]*\\]\\s*|-\\s+)*\\W*((planned\\b|(scheduled|routine|regular|weekly|monthly|quarterly|annual)[\\W_]+(\\w+\\W+)?(maint|downtime|outage|shutdown|upgrade)).*|((cluster|system|under|(down )?for) )?maintenance( window)?\\W*(\\S*\\d.*)?)"} or hpc_slurm_node_last_known_info{reason=~"(?is)(planned|maint).*|(\\S*\\d\\S*\\s+|\\S+:\\s*|\\[[^\\]]*\\]\\s*|-\\s+)*\\W*((planned\\b|(scheduled|routine|regular|weekly|monthly|quarterly|annual)[\\W_]+(\\w+\\W+)?(maint|downtime|outage|shutdown|upgrade)).*|((cluster|system|under|(down )?for) )?maintenance( window)?\\W*(\\S*\\d.*)?)"} or (last_over_time(hpc_slurm_node_maintenance_info[3h]) or last_over_time(hpc_slurm_node_flag{flag="maintenance"}[3h]) or last_over_time(hpc_slurm_node_reason_info{reason=~"(?is)(planned|maint).*|(\\S*\\d\\S*\\s+|\\S+:\\s*|\\[[^\\]]*\\]\\s*|-\\s+)*\\W*((planned\\b|(scheduled|routine|regular|weekly|monthly|quarterly|annual)[\\W_]+(\\w+\\W+)?(maint|downtime|outage|shutdown|upgrade)).*|((cluster|system|under|(down )?for) )?maintenance( window)?\\W*(\\S*\\d.*)?)"}[3h]) or last_over_time(hpc_slurm_node_last_known_info{reason=~"(?is)(planned|maint).*|(\\S*\\d\\S*\\s+|\\S+:\\s*|\\[[^\\]]*\\]\\s*|-\\s+)*\\W*((planned\\b|(scheduled|routine|regular|weekly|monthly|quarterly|annual)[\\W_]+(\\w+\\W+)?(maint|downtime|outage|shutdown|upgrade)).*|((cluster|system|under|(down )?for) )?maintenance( window)?\\W*(\\S*\\d.*)?)"}[3h])) and on (cluster) (last_over_time(hpc_slurm_up[3h]) unless on (cluster) (hpc_slurm_up == 1 or hpc_slurm_node_last_known_info)))
    for: 15m
    labels:
      severity: warning
    annotations:
      summary: '{{ $labels.chip }} on {{ $labels.node }} is at {{ $value | printf "%.0f" }} °C, near its limit'
      description: Check its fans and inlet temperature with `ipmitool sdr`.
      runbook_url: http://alerter.invalid/runbook#nodehot
      dashboard_url: http://grafana.invalid/d/forewarn-{{ if $labels.job_id }}job{{ else if $labels.node }}node{{ else }}risk{{
        end }}?var-cluster={{ or (urlquery $labels.cluster) "" }}{{ with $labels.job_id }}&var-job_id={{ urlquery . }}{{ end
        }}{{ with $labels.node }}&var-node={{ urlquery . }}{{ end }}
  - alert: NodeEccErrorsCorrected
    expr: |
      max by (cluster, node) (
        increase(hpc_node_ecc_errors_total{kind="corrected"}[1h]) > 100  # threshold
        and hpc_node_ecc_errors_total{kind="corrected"} > 0
      )
      unless on (cluster, node) max by (cluster, node) (last_over_time(hpc_slurm_node_maintenance_info[1h]) or last_over_time(hpc_slurm_node_flag{flag="maintenance"}[1h]) or last_over_time(hpc_slurm_node_reason_info{reason=~"(?is)(planned|maint).*|(\\S*\\d\\S*\\s+|\\S+:\\s*|\\[[^\\]]*\\]\\s*|-\\s+)*\\W*((planned\\b|(scheduled|routine|regular|weekly|monthly|quarterly|annual)[\\W_]+(\\w+\\W+)?(maint|downtime|outage|shutdown|upgrade)).*|((cluster|system|under|(down )?for) )?maintenance( window)?\\W*(\\S*\\d.*)?)"}[1h]) or last_over_time(hpc_slurm_node_last_known_info{reason=~"(?is)(planned|maint).*|(\\S*\\d\\S*\\s+|\\S+:\\s*|\\[[^\\]]*\\]\\s*|-\\s+)*\\W*((planned\\b|(scheduled|routine|regular|weekly|monthly|quarterly|annual)[\\W_]+(\\w+\\W+)?(maint|downtime|outage|shutdown|upgrade)).*|((cluster|system|under|(down )?for) )?maintenance( window)?\\W*(\\S*\\d.*)?)"}[1h]) or (last_over_time(hpc_slurm_node_maintenance_info[3h]) or last_over_time(hpc_slurm_node_flag{flag="maintenance"}[3h]) or last_over_time(hpc_slurm_node_reason_info{reason=~"(?is)(planned|maint).*|(\\S*\\d\\S*\\s+|\\S+:\\s*|\\[[^\\]]*\\]\\s*|-\\s+)*\\W*((planned\\b|(scheduled|routine|regular|weekly|monthly|quarterly|annual)[\\W_]+(\\w+\\W+)?(maint|downtime|outage|shutdown|upgrade)).*|((cluster|system|under|(down )?for) )?maintenance( window)?\\W*(\\S*\\d.*)?)"}[3h]) or last_over_time(hpc_slurm_node_last_known_info{reason=~"(?is)(planned|maint).*|(\\S*\\d\\S*\\s+|\\S+:\\s*|\\[[^\\]]*\\]\\s*|-\\s+)*\\W*((planned\\b|(scheduled|routine|regular|weekly|monthly|quarterly|annual)[\\W_]+(\\w+\\W+)?(maint|downtime|outage|shutdown|upgrade)).*|((cluster|system|under|(down )?for) )?maintenance( window)?\\W*(\\S*\\d.*)?)"}[3h])) and on (cluster) (last_over_time(hpc_slurm_up[3h]) unless on (cluster) (hpc_slurm_up == 1 or hpc_slurm_node_last_known_info)))
    for: 5m
    labels:
      severity: warning
    annotations:
      summary: Node {{ $labels.node }} is correcting many memory errors
      description: A DIMM may be about to fail. Find it with `ras-mc-ctl --error-count`.
      runbook_url: http://alerter.invalid/runbook#nodeeccerrorscorrected
      dashboard_url: http://grafana.invalid/d/forewarn-{{ if $labels.job_id }}job{{ else if $labels.node }}node{{ else }}risk{{
        end }}?var-cluster={{ or (urlquery $labels.cluster) "" }}{{ with $labels.job_id }}&var-job_id={{ urlquery . }}{{ end
        }}{{ with $labels.node }}&var-node={{ urlquery . }}{{ end }}
  - alert: NodeEccErrorsUncorrected
    expr: |
      max by (cluster, node) (
        increase(hpc_node_ecc_errors_total{kind="uncorrected"}[1h]) > 0  # threshold
        and hpc_node_ecc_errors_total{kind="uncorrected"} > 0
        and max_over_time(hpc_node_ecc_errors_total{kind="uncorrected"}[1h])
        > min_over_time(hpc_node_ecc_errors_total{kind="uncorrected"}[1h])
        or hpc_node_ecc_errors_total{kind="uncorrected"} > 0
        and on (cluster, node) ALERTS{alertname="NodeEccErrorsUncorrected"}
      )
      unless on (cluster, node) max by (cluster, node) (last_over_time(hpc_slurm_node_maintenance_info[1h]) or last_over_time(hpc_slurm_node_flag{flag="maintenance"}[1h]) or last_over_time(hpc_slurm_node_reason_info{reason=~"(?is)(planned|maint).*|(\\S*\\d\\S*\\s+|\\S+:\\s*|\\[[^\\]]*\\]\\s*|-\\s+)*\\W*((planned\\b|(scheduled|routine|regular|weekly|monthly|quarterly|annual)[\\W_]+(\\w+\\W+)?(maint|downtime|outage|shutdown|upgrade)).*|((cluster|system|under|(down )?for) )?maintenance( window)?\\W*(\\S*\\d.*)?)"}[1h]) or last_over_time(hpc_slurm_node_last_known_info{reason=~"(?is)(planned|maint).*|(\\S*\\d\\S*\\s+|\\S+:\\s*|\\[[^\\]]*\\]\\s*|-\\s+)*\\W*((planned\\b|(scheduled|routine|regular|weekly|monthly|quarterly|annual)[\\W_]+(\\w+\\W+)?(maint|downtime|outage|shutdown|upgrade)).*|((cluster|system|under|(down )?for) )?maintenance( window)?\\W*(\\S*\\d.*)?)"}[1h]) or (last_over_time(hpc_slurm_node_maintenance_info[3h]) or last_over_time(hpc_slurm_node_flag{flag="maintenance"}[3h]) or last_over_time(hpc_slurm_node_reason_info{reason=~"(?is)(planned|maint).*|(\\S*\\d\\S*\\s+|\\S+:\\s*|\\[[^\\]]*\\]\\s*|-\\s+)*\\W*((planned\\b|(scheduled|routine|regular|weekly|monthly|quarterly|annual)[\\W_]+(\\w+\\W+)?(maint|downtime|outage|shutdown|upgrade)).*|((cluster|system|under|(down )?for) )?maintenance( window)?\\W*(\\S*\\d.*)?)"}[3h]) or last_over_time(hpc_slurm_node_last_known_info{reason=~"(?is)(planned|maint).*|(\\S*\\d\\S*\\s+|\\S+:\\s*|\\[[^\\]]*\\]\\s*|-\\s+)*\\W*((planned\\b|(scheduled|routine|regular|weekly|monthly|quarterly|annual)[\\W_]+(\\w+\\W+)?(maint|downtime|outage|shutdown|upgrade)).*|((cluster|system|under|(down )?for) )?maintenance( window)?\\W*(\\S*\\d.*)?)"}[3h])) and on (cluster) (last_over_time(hpc_slurm_up[3h]) unless on (cluster) (hpc_slurm_up == 1 or hpc_slurm_node_last_known_info)))
    labels:
      severity: warning
    annotations:
      summary: Node {{ $labels.node }} has had a memory error that it could not correct
      description: Drain it, and find the DIMM with `ras-mc-ctl --error-count`.
      runbook_url: http://alerter.invalid/runbook#nodeeccerrorsuncorrected
      dashboard_url: http://grafana.invalid/d/forewarn-{{ if $labels.job_id }}job{{ else if $labels.node }}node{{ else }}risk{{
        end }}?var-cluster={{ or (urlquery $labels.cluster) "" }}{{ with $labels.job_id }}&var-job_id={{ urlquery . }}{{ end
        }}{{ with $labels.node }}&var-node={{ urlquery . }}{{ end }}
  - alert: NodeNetworkErrors
    expr: |
      max by (cluster, node, device) (
        rate(hpc_node_network_errors_total{device!~"(wl|ww|tun|wg|ppp|tailscale).*"}[5m])
      ) > 1  # threshold
      unless on (cluster, node) max by (cluster, node) (hpc_slurm_node_maintenance_info or hpc_slurm_node_flag{flag="maintenance"} or hpc_slurm_node_reason_info{reason=~"(?is)(planned|maint).*|(\\S*\\d\\S*\\s+|\\S+:\\s*|\\[[^\\]]*\\]\\s*|-\\s+)*\\W*((planned\\b|(scheduled|routine|regular|weekly|monthly|quarterly|annual)[\\W_]+(\\w+\\W+)?(maint|downtime|outage|shutdown|upgrade)).*|((cluster|system|under|(down )?for) )?maintenance( window)?\\W*(\\S*\\d.*)?)"} or hpc_slurm_node_last_known_info{reason=~"(?is)(planned|maint).*|(\\S*\\d\\S*\\s+|\\S+:\\s*|\\[[^\\]]*\\]\\s*|-\\s+)*\\W*((planned\\b|(scheduled|routine|regular|weekly|monthly|quarterly|annual)[\\W_]+(\\w+\\W+)?(maint|downtime|outage|shutdown|upgrade)).*|((cluster|system|under|(down )?for) )?maintenance( window)?\\W*(\\S*\\d.*)?)"} or (last_over_time(hpc_slurm_node_maintenance_info[3h]) or last_over_time(hpc_slurm_node_flag{flag="maintenance"}[3h]) or last_over_time(hpc_slurm_node_reason_info{reason=~"(?is)(planned|maint).*|(\\S*\\d\\S*\\s+|\\S+:\\s*|\\[[^\\]]*\\]\\s*|-\\s+)*\\W*((planned\\b|(scheduled|routine|regular|weekly|monthly|quarterly|annual)[\\W_]+(\\w+\\W+)?(maint|downtime|outage|shutdown|upgrade)).*|((cluster|system|under|(down )?for) )?maintenance( window)?\\W*(\\S*\\d.*)?)"}[3h]) or last_over_time(hpc_slurm_node_last_known_info{reason=~"(?is)(planned|maint).*|(\\S*\\d\\S*\\s+|\\S+:\\s*|\\[[^\\]]*\\]\\s*|-\\s+)*\\W*((planned\\b|(scheduled|routine|regular|weekly|monthly|quarterly|annual)[\\W_]+(\\w+\\W+)?(maint|downtime|outage|shutdown|upgrade)).*|((cluster|system|under|(down )?for) )?maintenance( window)?\\W*(\\S*\\d.*)?)"}[3h])) and on (cluster) (last_over_time(hpc_slurm_up[3h]) unless on (cluster) (hpc_slurm_up == 1 or hpc_slurm_node_last_known_info)))
    for: 15m
    labels:
      severity: warning
    annotations:
      summary: '{{ $labels.device }} on {{ $labels.node }} has {{ $value | printf "%.0f" }} bad packets a second'
      description: Check `ethtool -S {{ $labels.device }}`, then the cable and the switch port.
      runbook_url: http://alerter.invalid/runbook#nodenetworkerrors
      dashboard_url: http://grafana.invalid/d/forewarn-{{ if $labels.job_id }}job{{ else if $labels.node }}node{{ else }}risk{{
        end }}?var-cluster={{ or (urlquery $labels.cluster) "" }}{{ with $labels.job_id }}&var-job_id={{ urlquery . }}{{ end
        }}{{ with $labels.node }}&var-node={{ urlquery . }}{{ end }}
  - alert: NodeInfinibandErrors
    expr: |
      max by (cluster, node, device, port) (
        increase(hpc_node_infiniband_errors_total{kind!~"port_xmit_discards|link_downed"}[10m]) > 20  # threshold
        or hpc_node_infiniband_errors_total{kind=~"symbol_error|port_rcv_errors"} == 65535
        or hpc_node_infiniband_errors_total{kind=~"link_downed|link_error_recovery"} == 255
        or hpc_node_infiniband_errors_total{kind="local_link_integrity_errors"} == 15
      )
      unless on (cluster, node) max by (cluster, node) (hpc_slurm_node_maintenance_info or hpc_slurm_node_flag{flag="maintenance"} or hpc_slurm_node_reason_info{reason=~"(?is)(planned|maint).*|(\\S*\\d\\S*\\s+|\\S+:\\s*|\\[[^\\]]*\\]\\s*|-\\s+)*\\W*((planned\\b|(scheduled|routine|regular|weekly|monthly|quarterly|annual)[\\W_]+(\\w+\\W+)?(maint|downtime|outage|shutdown|upgrade)).*|((cluster|system|under|(down )?for) )?maintenance( window)?\\W*(\\S*\\d.*)?)"} or hpc_slurm_node_last_known_info{reason=~"(?is)(planned|maint).*|(\\S*\\d\\S*\\s+|\\S+:\\s*|\\[[^\\]]*\\]\\s*|-\\s+)*\\W*((planned\\b|(scheduled|routine|regular|weekly|monthly|quarterly|annual)[\\W_]+(\\w+\\W+)?(maint|downtime|outage|shutdown|upgrade)).*|((cluster|system|under|(down )?for) )?maintenance( window)?\\W*(\\S*\\d.*)?)"} or (last_over_time(hpc_slurm_node_maintenance_info[3h]) or last_over_time(hpc_slurm_node_flag{flag="maintenance"}[3h]) or last_over_time(hpc_slurm_node_reason_info{reason=~"(?is)(planned|maint).*|(\\S*\\d\\S*\\s+|\\S+:\\s*|\\[[^\\]]*\\]\\s*|-\\s+)*\\W*((planned\\b|(scheduled|routine|regular|weekly|monthly|quarterly|annual)[\\W_]+(\\w+\\W+)?(maint|downtime|outage|shutdown|upgrade)).*|((cluster|system|under|(down )?for) )?maintenance( window)?\\W*(\\S*\\d.*)?)"}[3h]) or last_over_time(hpc_slurm_node_last_known_info{reason=~"(?is)(planned|maint).*|(\\S*\\d\\S*\\s+|\\S+:\\s*|\\[[^\\]]*\\]\\s*|-\\s+)*\\W*((planned\\b|(scheduled|routine|regular|weekly|monthly|quarterly|annual)[\\W_]+(\\w+\\W+)?(maint|downtime|outage|shutdown|upgrade)).*|((cluster|system|under|(down )?for) )?maintenance( window)?\\W*(\\S*\\d.*)?)"}[3h])) and on (cluster) (last_over_time(hpc_slurm_up[3h]) unless on (cluster) (hpc_slurm_up == 1 or hpc_slurm_node_last_known_info)))
    for: 15m
    labels:
      severity: warning
    annotations:
      summary: '{{ $labels.device }} port {{ $labels.port }} on {{ $labels.node }} keeps having link errors'
      description: Jobs that span this node slow down. Check `perfquery`, then reseat or replace the cable.
      runbook_url: http://alerter.invalid/runbook#nodeinfinibanderrors
      dashboard_url: http://grafana.invalid/d/forewarn-{{ if $labels.job_id }}job{{ else if $labels.node }}node{{ else }}risk{{
        end }}?var-cluster={{ or (urlquery $labels.cluster) "" }}{{ with $labels.job_id }}&var-job_id={{ urlquery . }}{{ end
        }}{{ with $labels.node }}&var-node={{ urlquery . }}{{ end }}
  - alert: NodeInfinibandFlapping
    expr: |
      max by (cluster, node, device, port) (
        (
          hpc_node_infiniband_errors_total{kind="link_downed"}
          - min_over_time(hpc_node_infiniband_errors_total{kind="link_downed"}[1h])
          or changes(hpc_node_infiniband_active[1h]) / 2
        ) >= 3  # threshold
      )
      unless on (cluster, node) max by (cluster, node) (last_over_time(hpc_slurm_node_maintenance_info[1h]) or last_over_time(hpc_slurm_node_flag{flag="maintenance"}[1h]) or last_over_time(hpc_slurm_node_reason_info{reason=~"(?is)(planned|maint).*|(\\S*\\d\\S*\\s+|\\S+:\\s*|\\[[^\\]]*\\]\\s*|-\\s+)*\\W*((planned\\b|(scheduled|routine|regular|weekly|monthly|quarterly|annual)[\\W_]+(\\w+\\W+)?(maint|downtime|outage|shutdown|upgrade)).*|((cluster|system|under|(down )?for) )?maintenance( window)?\\W*(\\S*\\d.*)?)"}[1h]) or last_over_time(hpc_slurm_node_last_known_info{reason=~"(?is)(planned|maint).*|(\\S*\\d\\S*\\s+|\\S+:\\s*|\\[[^\\]]*\\]\\s*|-\\s+)*\\W*((planned\\b|(scheduled|routine|regular|weekly|monthly|quarterly|annual)[\\W_]+(\\w+\\W+)?(maint|downtime|outage|shutdown|upgrade)).*|((cluster|system|under|(down )?for) )?maintenance( window)?\\W*(\\S*\\d.*)?)"}[1h]) or (last_over_time(hpc_slurm_node_maintenance_info[3h]) or last_over_time(hpc_slurm_node_flag{flag="maintenance"}[3h]) or last_over_time(hpc_slurm_node_reason_info{reason=~"(?is)(planned|maint).*|(\\S*\\d\\S*\\s+|\\S+:\\s*|\\[[^\\]]*\\]\\s*|-\\s+)*\\W*((planned\\b|(scheduled|routine|regular|weekly|monthly|quarterly|annual)[\\W_]+(\\w+\\W+)?(maint|downtime|outage|shutdown|upgrade)).*|((cluster|system|under|(down )?for) )?maintenance( window)?\\W*(\\S*\\d.*)?)"}[3h]) or last_over_time(hpc_slurm_node_last_known_info{reason=~"(?is)(planned|maint).*|(\\S*\\d\\S*\\s+|\\S+:\\s*|\\[[^\\]]*\\]\\s*|-\\s+)*\\W*((planned\\b|(scheduled|routine|regular|weekly|monthly|quarterly|annual)[\\W_]+(\\w+\\W+)?(maint|downtime|outage|shutdown|upgrade)).*|((cluster|system|under|(down )?for) )?maintenance( window)?\\W*(\\S*\\d.*)?)"}[3h])) and on (cluster) (last_over_time(hpc_slurm_up[3h]) unless on (cluster) (hpc_slurm_up == 1 or hpc_slurm_node_last_known_info)))
    keep_firing_for: 30m
    labels:
      severity: warning
    annotations:
      summary: '{{ $labels.device }} port {{ $labels.port }} on {{ $labels.node }} keeps losing its link'
      description: Jobs that span this node may fail. Drain it, then reseat or replace the cable.
      runbook_url: http://alerter.invalid/runbook#nodeinfinibandflapping
      dashboard_url: http://grafana.invalid/d/forewarn-{{ if $labels.job_id }}job{{ else if $labels.node }}node{{ else }}risk{{
        end }}?var-cluster={{ or (urlquery $labels.cluster) "" }}{{ with $labels.job_id }}&var-job_id={{ urlquery . }}{{ end
        }}{{ with $labels.node }}&var-node={{ urlquery . }}{{ end }}
  - alert: NodeInfinibandDown
    expr: |
      max by (cluster, node, device, port) (
        hpc_node_infiniband_bytes_total > 1e6
        or max_over_time(hpc_node_infiniband_active[30m]) == 1
        or ALERTS{alertname="NodeInfinibandDown"}
      )
      and on (cluster, node, device, port) hpc_node_infiniband_active == 0
      unless on (cluster, node) max by (cluster, node) (hpc_slurm_node_maintenance_info or hpc_slurm_node_flag{flag="maintenance"} or hpc_slurm_node_reason_info{reason=~"(?is)(planned|maint).*|(\\S*\\d\\S*\\s+|\\S+:\\s*|\\[[^\\]]*\\]\\s*|-\\s+)*\\W*((planned\\b|(scheduled|routine|regular|weekly|monthly|quarterly|annual)[\\W_]+(\\w+\\W+)?(maint|downtime|outage|shutdown|upgrade)).*|((cluster|system|under|(down )?for) )?maintenance( window)?\\W*(\\S*\\d.*)?)"} or hpc_slurm_node_last_known_info{reason=~"(?is)(planned|maint).*|(\\S*\\d\\S*\\s+|\\S+:\\s*|\\[[^\\]]*\\]\\s*|-\\s+)*\\W*((planned\\b|(scheduled|routine|regular|weekly|monthly|quarterly|annual)[\\W_]+(\\w+\\W+)?(maint|downtime|outage|shutdown|upgrade)).*|((cluster|system|under|(down )?for) )?maintenance( window)?\\W*(\\S*\\d.*)?)"} or (last_over_time(hpc_slurm_node_maintenance_info[3h]) or last_over_time(hpc_slurm_node_flag{flag="maintenance"}[3h]) or last_over_time(hpc_slurm_node_reason_info{reason=~"(?is)(planned|maint).*|(\\S*\\d\\S*\\s+|\\S+:\\s*|\\[[^\\]]*\\]\\s*|-\\s+)*\\W*((planned\\b|(scheduled|routine|regular|weekly|monthly|quarterly|annual)[\\W_]+(\\w+\\W+)?(maint|downtime|outage|shutdown|upgrade)).*|((cluster|system|under|(down )?for) )?maintenance( window)?\\W*(\\S*\\d.*)?)"}[3h]) or last_over_time(hpc_slurm_node_last_known_info{reason=~"(?is)(planned|maint).*|(\\S*\\d\\S*\\s+|\\S+:\\s*|\\[[^\\]]*\\]\\s*|-\\s+)*\\W*((planned\\b|(scheduled|routine|regular|weekly|monthly|quarterly|annual)[\\W_]+(\\w+\\W+)?(maint|downtime|outage|shutdown|upgrade)).*|((cluster|system|under|(down )?for) )?maintenance( window)?\\W*(\\S*\\d.*)?)"}[3h])) and on (cluster) (last_over_time(hpc_slurm_up[3h]) unless on (cluster) (hpc_slurm_up == 1 or hpc_slurm_node_last_known_info)))
    for: 10m
    labels:
      severity: warning
    annotations:
      summary: '{{ $labels.device }} port {{ $labels.port }} on {{ $labels.node }} has lost its link'
      description: Check `ibstat {{ $labels.device }}`, the cable and the subnet manager.
      runbook_url: http://alerter.invalid/runbook#nodeinfinibanddown
      dashboard_url: http://grafana.invalid/d/forewarn-{{ if $labels.job_id }}job{{ else if $labels.node }}node{{ else }}risk{{
        end }}?var-cluster={{ or (urlquery $labels.cluster) "" }}{{ with $labels.job_id }}&var-job_id={{ urlquery . }}{{ end
        }}{{ with $labels.node }}&var-node={{ urlquery . }}{{ end }}
  - alert: NodeClockOff
    expr: |
      max by (cluster, node) (abs(hpc_node_clock_offset_seconds)) > 5  # threshold
      unless on (cluster, node) max by (cluster, node) (hpc_slurm_node_maintenance_info or hpc_slurm_node_flag{flag="maintenance"} or hpc_slurm_node_reason_info{reason=~"(?is)(planned|maint).*|(\\S*\\d\\S*\\s+|\\S+:\\s*|\\[[^\\]]*\\]\\s*|-\\s+)*\\W*((planned\\b|(scheduled|routine|regular|weekly|monthly|quarterly|annual)[\\W_]+(\\w+\\W+)?(maint|downtime|outage|shutdown|upgrade)).*|((cluster|system|under|(down )?for) )?maintenance( window)?\\W*(\\S*\\d.*)?)"} or hpc_slurm_node_last_known_info{reason=~"(?is)(planned|maint).*|(\\S*\\d\\S*\\s+|\\S+:\\s*|\\[[^\\]]*\\]\\s*|-\\s+)*\\W*((planned\\b|(scheduled|routine|regular|weekly|monthly|quarterly|annual)[\\W_]+(\\w+\\W+)?(maint|downtime|outage|shutdown|upgrade)).*|((cluster|system|under|(down )?for) )?maintenance( window)?\\W*(\\S*\\d.*)?)"} or (last_over_time(hpc_slurm_node_maintenance_info[3h]) or last_over_time(hpc_slurm_node_flag{flag="maintenance"}[3h]) or last_over_time(hpc_slurm_node_reason_info{reason=~"(?is)(planned|maint).*|(\\S*\\d\\S*\\s+|\\S+:\\s*|\\[[^\\]]*\\]\\s*|-\\s+)*\\W*((planned\\b|(scheduled|routine|regular|weekly|monthly|quarterly|annual)[\\W_]+(\\w+\\W+)?(maint|downtime|outage|shutdown|upgrade)).*|((cluster|system|under|(down )?for) )?maintenance( window)?\\W*(\\S*\\d.*)?)"}[3h]) or last_over_time(hpc_slurm_node_last_known_info{reason=~"(?is)(planned|maint).*|(\\S*\\d\\S*\\s+|\\S+:\\s*|\\[[^\\]]*\\]\\s*|-\\s+)*\\W*((planned\\b|(scheduled|routine|regular|weekly|monthly|quarterly|annual)[\\W_]+(\\w+\\W+)?(maint|downtime|outage|shutdown|upgrade)).*|((cluster|system|under|(down )?for) )?maintenance( window)?\\W*(\\S*\\d.*)?)"}[3h])) and on (cluster) (last_over_time(hpc_slurm_up[3h]) unless on (cluster) (hpc_slurm_up == 1 or hpc_slurm_node_last_known_info)))
    for: 15m
    labels:
      severity: warning
    annotations:
      summary: The clock on {{ $labels.node }} is off by {{ $value | humanizeDuration }}
      description: MUNGE refuses a node whose clock is minutes off. Check `chronyc tracking` there and on the exporter's host.
      runbook_url: http://alerter.invalid/runbook#nodeclockoff
      dashboard_url: http://grafana.invalid/d/forewarn-{{ if $labels.job_id }}job{{ else if $labels.node }}node{{ else }}risk{{
        end }}?var-cluster={{ or (urlquery $labels.cluster) "" }}{{ with $labels.job_id }}&var-job_id={{ urlquery . }}{{ end
        }}{{ with $labels.node }}&var-node={{ urlquery . }}{{ end }}
- name: slurm
  rules:
  - alert: SlurmUnreachable
    expr: |
      max by (cluster) (hpc_slurm_up) == 0
      unless on (cluster) (count by (cluster) (max by (cluster, node) (last_over_time(hpc_slurm_node_maintenance_info[5m]) or last_over_time(hpc_slurm_node_flag{flag="maintenance"}[5m]) or last_over_time(hpc_slurm_node_reason_info{reason=~"(?is)(planned|maint).*|(\\S*\\d\\S*\\s+|\\S+:\\s*|\\[[^\\]]*\\]\\s*|-\\s+)*\\W*((planned\\b|(scheduled|routine|regular|weekly|monthly|quarterly|annual)[\\W_]+(\\w+\\W+)?(maint|downtime|outage|shutdown|upgrade)).*|((cluster|system|under|(down )?for) )?maintenance( window)?\\W*(\\S*\\d.*)?)"}[5m]) or last_over_time(hpc_slurm_node_last_known_info{reason=~"(?is)(planned|maint).*|(\\S*\\d\\S*\\s+|\\S+:\\s*|\\[[^\\]]*\\]\\s*|-\\s+)*\\W*((planned\\b|(scheduled|routine|regular|weekly|monthly|quarterly|annual)[\\W_]+(\\w+\\W+)?(maint|downtime|outage|shutdown|upgrade)).*|((cluster|system|under|(down )?for) )?maintenance( window)?\\W*(\\S*\\d.*)?)"}[5m]))) * 2 > count by (cluster) (max by (cluster, node) (last_over_time(hpc_slurm_node_state{state!="future"}[5m]) or hpc_slurm_node_last_known_info{state!="future"})) unless on (cluster) ((last_over_time(hpc_slurm_node_state{state!="future"}[5m]) or hpc_slurm_node_last_known_info{state!="future"}) unless on (cluster, node) (last_over_time(hpc_slurm_node_maintenance_info[5m]) or last_over_time(hpc_slurm_node_flag{flag="maintenance"}[5m]) or last_over_time(hpc_slurm_node_reason_info{reason=~"(?is)(planned|maint).*|(\\S*\\d\\S*\\s+|\\S+:\\s*|\\[[^\\]]*\\]\\s*|-\\s+)*\\W*((planned\\b|(scheduled|routine|regular|weekly|monthly|quarterly|annual)[\\W_]+(\\w+\\W+)?(maint|downtime|outage|shutdown|upgrade)).*|((cluster|system|under|(down )?for) )?maintenance( window)?\\W*(\\S*\\d.*)?)"}[5m]) or last_over_time(hpc_slurm_node_last_known_info{reason=~"(?is)(planned|maint).*|(\\S*\\d\\S*\\s+|\\S+:\\s*|\\[[^\\]]*\\]\\s*|-\\s+)*\\W*((planned\\b|(scheduled|routine|regular|weekly|monthly|quarterly|annual)[\\W_]+(\\w+\\W+)?(maint|downtime|outage|shutdown|upgrade)).*|((cluster|system|under|(down )?for) )?maintenance( window)?\\W*(\\S*\\d.*)?)"}[5m]) or last_over_time(hpc_slurm_node_state{state="down"}[5m]) or last_over_time(hpc_slurm_node_flag{flag=~"drain|fail"}[5m]) or hpc_slurm_node_last_known_info{state="down"} or hpc_slurm_node_last_known_info{flags=~".*(drain|fail).*"})) or (max by (cluster) (last_over_time(hpc_slurm_reservation_nodes[5m]) and last_over_time(hpc_slurm_reservation_maintenance[5m]) == 1 and last_over_time(hpc_slurm_reservation_start_timestamp_seconds[5m]) <= time() + 3600 and last_over_time(hpc_slurm_reservation_end_timestamp_seconds[5m]) > time()) >= count by (cluster) (max by (cluster, node) (last_over_time(hpc_slurm_node_state{state!="future"}[5m]))) unless on (cluster) last_over_time(hpc_slurm_listed_nodes[5m])) or ((max by (cluster) (last_over_time(hpc_slurm_reservation_nodes[1d]) and last_over_time(hpc_slurm_reservation_maintenance[1d]) == 1 and last_over_time(hpc_slurm_reservation_start_timestamp_seconds[1d]) <= time() + 3600 and last_over_time(hpc_slurm_reservation_end_timestamp_seconds[1d]) > time()) or count by (cluster) (max by (cluster, node) (last_over_time(hpc_slurm_node_maintenance_info[3h]) or last_over_time(hpc_slurm_node_flag{flag="maintenance"}[3h]) or last_over_time(hpc_slurm_node_reason_info{reason=~"(?is)(planned|maint).*|(\\S*\\d\\S*\\s+|\\S+:\\s*|\\[[^\\]]*\\]\\s*|-\\s+)*\\W*((planned\\b|(scheduled|routine|regular|weekly|monthly|quarterly|annual)[\\W_]+(\\w+\\W+)?(maint|downtime|outage|shutdown|upgrade)).*|((cluster|system|under|(down )?for) )?maintenance( window)?\\W*(\\S*\\d.*)?)"}[3h]) or last_over_time(hpc_slurm_node_last_known_info{reason=~"(?is)(planned|maint).*|(\\S*\\d\\S*\\s+|\\S+:\\s*|\\[[^\\]]*\\]\\s*|-\\s+)*\\W*((planned\\b|(scheduled|routine|regular|weekly|monthly|quarterly|annual)[\\W_]+(\\w+\\W+)?(maint|downtime|outage|shutdown|upgrade)).*|((cluster|system|under|(down )?for) )?maintenance( window)?\\W*(\\S*\\d.*)?)"}[3h]))) unless on (cluster) (last_over_time(hpc_slurm_reservation_end_timestamp_seconds[1d]) <= time() and last_over_time(hpc_slurm_reservation_maintenance[1d]) == 1)) * 2 > (max by (cluster) (last_over_time(hpc_slurm_listed_nodes[1d])) or max by (cluster) (max_over_time(hpc_slurm_up[4m])) == 0) and on (cluster) (max by (cluster) (max_over_time(hpc_slurm_up[4m])) == 0 unless on (cluster) hpc_slurm_node_last_known_info) unless on (cluster) ALERTS_FOR_STATE{alertname="SlurmUnreachable"}))
    for: 5m
    labels:
      severity: critical
    annotations:
      summary: Slurm's controller does not answer
      description: No job can be submitted or started. If `scontrol ping` works, read the exporter's log.
      runbook_url: http://alerter.invalid/runbook#slurmunreachable
      dashboard_url: http://grafana.invalid/d/forewarn-queue?var-cluster={{ or (urlquery $labels.cluster) "" }}{{ with $labels.partition
        }}&var-partition={{ urlquery . }}{{ end }}
  - alert: SlurmControllerSlow
    expr: |
      min by (cluster) (avg_over_time(forewarn_poll_duration_seconds{scope="slurm"}[5m])) > 5  # threshold
      unless on (cluster) max_over_time(hpc_slurm_up[3m]) == 0
      unless on (cluster) (count by (cluster) (max by (cluster, node) (last_over_time(hpc_slurm_node_maintenance_info[5m]) or last_over_time(hpc_slurm_node_flag{flag="maintenance"}[5m]) or last_over_time(hpc_slurm_node_reason_info{reason=~"(?is)(planned|maint).*|(\\S*\\d\\S*\\s+|\\S+:\\s*|\\[[^\\]]*\\]\\s*|-\\s+)*\\W*((planned\\b|(scheduled|routine|regular|weekly|monthly|quarterly|annual)[\\W_]+(\\w+\\W+)?(maint|downtime|outage|shutdown|upgrade)).*|((cluster|system|under|(down )?for) )?maintenance( window)?\\W*(\\S*\\d.*)?)"}[5m]) or last_over_time(hpc_slurm_node_last_known_info{reason=~"(?is)(planned|maint).*|(\\S*\\d\\S*\\s+|\\S+:\\s*|\\[[^\\]]*\\]\\s*|-\\s+)*\\W*((planned\\b|(scheduled|routine|regular|weekly|monthly|quarterly|annual)[\\W_]+(\\w+\\W+)?(maint|downtime|outage|shutdown|upgrade)).*|((cluster|system|under|(down )?for) )?maintenance( window)?\\W*(\\S*\\d.*)?)"}[5m]))) * 2 > count by (cluster) (max by (cluster, node) (last_over_time(hpc_slurm_node_state{state!="future"}[5m]) or hpc_slurm_node_last_known_info{state!="future"})) unless on (cluster) ((last_over_time(hpc_slurm_node_state{state!="future"}[5m]) or hpc_slurm_node_last_known_info{state!="future"}) unless on (cluster, node) (last_over_time(hpc_slurm_node_maintenance_info[5m]) or last_over_time(hpc_slurm_node_flag{flag="maintenance"}[5m]) or last_over_time(hpc_slurm_node_reason_info{reason=~"(?is)(planned|maint).*|(\\S*\\d\\S*\\s+|\\S+:\\s*|\\[[^\\]]*\\]\\s*|-\\s+)*\\W*((planned\\b|(scheduled|routine|regular|weekly|monthly|quarterly|annual)[\\W_]+(\\w+\\W+)?(maint|downtime|outage|shutdown|upgrade)).*|((cluster|system|under|(down )?for) )?maintenance( window)?\\W*(\\S*\\d.*)?)"}[5m]) or last_over_time(hpc_slurm_node_last_known_info{reason=~"(?is)(planned|maint).*|(\\S*\\d\\S*\\s+|\\S+:\\s*|\\[[^\\]]*\\]\\s*|-\\s+)*\\W*((planned\\b|(scheduled|routine|regular|weekly|monthly|quarterly|annual)[\\W_]+(\\w+\\W+)?(maint|downtime|outage|shutdown|upgrade)).*|((cluster|system|under|(down )?for) )?maintenance( window)?\\W*(\\S*\\d.*)?)"}[5m]) or last_over_time(hpc_slurm_node_state{state="down"}[5m]) or last_over_time(hpc_slurm_node_flag{flag=~"drain|fail"}[5m]) or hpc_slurm_node_last_known_info{state="down"} or hpc_slurm_node_last_known_info{flags=~".*(drain|fail).*"})) or (max by (cluster) (last_over_time(hpc_slurm_reservation_nodes[5m]) and last_over_time(hpc_slurm_reservation_maintenance[5m]) == 1 and last_over_time(hpc_slurm_reservation_start_timestamp_seconds[5m]) <= time() + 3600 and last_over_time(hpc_slurm_reservation_end_timestamp_seconds[5m]) > time()) >= count by (cluster) (max by (cluster, node) (last_over_time(hpc_slurm_node_state{state!="future"}[5m]))) unless on (cluster) last_over_time(hpc_slurm_listed_nodes[5m])) or ((max by (cluster) (last_over_time(hpc_slurm_reservation_nodes[1d]) and last_over_time(hpc_slurm_reservation_maintenance[1d]) == 1 and last_over_time(hpc_slurm_reservation_start_timestamp_seconds[1d]) <= time() + 3600 and last_over_time(hpc_slurm_reservation_end_timestamp_seconds[1d]) > time()) or count by (cluster) (max by (cluster, node) (last_over_time(hpc_slurm_node_maintenance_info[3h]) or last_over_time(hpc_slurm_node_flag{flag="maintenance"}[3h]) or last_over_time(hpc_slurm_node_reason_info{reason=~"(?is)(planned|maint).*|(\\S*\\d\\S*\\s+|\\S+:\\s*|\\[[^\\]]*\\]\\s*|-\\s+)*\\W*((planned\\b|(scheduled|routine|regular|weekly|monthly|quarterly|annual)[\\W_]+(\\w+\\W+)?(maint|downtime|outage|shutdown|upgrade)).*|((cluster|system|under|(down )?for) )?maintenance( window)?\\W*(\\S*\\d.*)?)"}[3h]) or last_over_time(hpc_slurm_node_last_known_info{reason=~"(?is)(planned|maint).*|(\\S*\\d\\S*\\s+|\\S+:\\s*|\\[[^\\]]*\\]\\s*|-\\s+)*\\W*((planned\\b|(scheduled|routine|regular|weekly|monthly|quarterly|annual)[\\W_]+(\\w+\\W+)?(maint|downtime|outage|shutdown|upgrade)).*|((cluster|system|under|(down )?for) )?maintenance( window)?\\W*(\\S*\\d.*)?)"}[3h]))) unless on (cluster) (last_over_time(hpc_slurm_reservation_end_timestamp_seconds[1d]) <= time() and last_over_time(hpc_slurm_reservation_maintenance[1d]) == 1)) * 2 > (max by (cluster) (last_over_time(hpc_slurm_listed_nodes[1d])) or max by (cluster) (max_over_time(hpc_slurm_up[4m])) == 0) and on (cluster) (max by (cluster) (max_over_time(hpc_slurm_up[4m])) == 0 unless on (cluster) hpc_slurm_node_last_known_info) unless on (cluster) ALERTS_FOR_STATE{alertname="SlurmUnreachable"}))
    for: 15m
    labels:
      severity: warning
    annotations:
      summary: Slurm takes {{ $value | printf "%.0f" }} s to list its nodes and jobs
      description: Users' commands are as slow. Look for a flood of requests in `sdiag`.
      runbook_url: http://alerter.invalid/runbook#slurmcontrollerslow
      dashboard_url: http://grafana.invalid/d/forewarn-queue?var-cluster={{ or (urlquery $labels.cluster) "" }}{{ with $labels.partition
        }}&var-partition={{ urlquery . }}{{ end }}
  - alert: SlurmControllerSaturated
    expr: |
      (
        max by (cluster) (avg_over_time(hpc_slurm_controller_threads[5m])) > 200  # threshold
        unless on (cluster) hpc_slurm_controller_threads_limit > 256
        or max by (cluster) (avg_over_time(hpc_slurm_controller_threads[5m]))
        > max by (cluster) (hpc_slurm_controller_threads_limit != 256) * 0.8
      )
      unless on (cluster) (count by (cluster) (max by (cluster, node) (last_over_time(hpc_slurm_node_maintenance_info[5m]) or last_over_time(hpc_slurm_node_flag{flag="maintenance"}[5m]) or last_over_time(hpc_slurm_node_reason_info{reason=~"(?is)(planned|maint).*|(\\S*\\d\\S*\\s+|\\S+:\\s*|\\[[^\\]]*\\]\\s*|-\\s+)*\\W*((planned\\b|(scheduled|routine|regular|weekly|monthly|quarterly|annual)[\\W_]+(\\w+\\W+)?(maint|downtime|outage|shutdown|upgrade)).*|((cluster|system|under|(down )?for) )?maintenance( window)?\\W*(\\S*\\d.*)?)"}[5m]) or last_over_time(hpc_slurm_node_last_known_info{reason=~"(?is)(planned|maint).*|(\\S*\\d\\S*\\s+|\\S+:\\s*|\\[[^\\]]*\\]\\s*|-\\s+)*\\W*((planned\\b|(scheduled|routine|regular|weekly|monthly|quarterly|annual)[\\W_]+(\\w+\\W+)?(maint|downtime|outage|shutdown|upgrade)).*|((cluster|system|under|(down )?for) )?maintenance( window)?\\W*(\\S*\\d.*)?)"}[5m]))) * 2 > count by (cluster) (max by (cluster, node) (last_over_time(hpc_slurm_node_state{state!="future"}[5m]) or hpc_slurm_node_last_known_info{state!="future"})) unless on (cluster) ((last_over_time(hpc_slurm_node_state{state!="future"}[5m]) or hpc_slurm_node_last_known_info{state!="future"}) unless on (cluster, node) (last_over_time(hpc_slurm_node_maintenance_info[5m]) or last_over_time(hpc_slurm_node_flag{flag="maintenance"}[5m]) or last_over_time(hpc_slurm_node_reason_info{reason=~"(?is)(planned|maint).*|(\\S*\\d\\S*\\s+|\\S+:\\s*|\\[[^\\]]*\\]\\s*|-\\s+)*\\W*((planned\\b|(scheduled|routine|regular|weekly|monthly|quarterly|annual)[\\W_]+(\\w+\\W+)?(maint|downtime|outage|shutdown|upgrade)).*|((cluster|system|under|(down )?for) )?maintenance( window)?\\W*(\\S*\\d.*)?)"}[5m]) or last_over_time(hpc_slurm_node_last_known_info{reason=~"(?is)(planned|maint).*|(\\S*\\d\\S*\\s+|\\S+:\\s*|\\[[^\\]]*\\]\\s*|-\\s+)*\\W*((planned\\b|(scheduled|routine|regular|weekly|monthly|quarterly|annual)[\\W_]+(\\w+\\W+)?(maint|downtime|outage|shutdown|upgrade)).*|((cluster|system|under|(down )?for) )?maintenance( window)?\\W*(\\S*\\d.*)?)"}[5m]) or last_over_time(hpc_slurm_node_state{state="down"}[5m]) or last_over_time(hpc_slurm_node_flag{flag=~"drain|fail"}[5m]) or hpc_slurm_node_last_known_info{state="down"} or hpc_slurm_node_last_known_info{flags=~".*(drain|fail).*"})) or (max by (cluster) (last_over_time(hpc_slurm_reservation_nodes[5m]) and last_over_time(hpc_slurm_reservation_maintenance[5m]) == 1 and last_over_time(hpc_slurm_reservation_start_timestamp_seconds[5m]) <= time() + 3600 and last_over_time(hpc_slurm_reservation_end_timestamp_seconds[5m]) > time()) >= count by (cluster) (max by (cluster, node) (last_over_time(hpc_slurm_node_state{state!="future"}[5m]))) unless on (cluster) last_over_time(hpc_slurm_listed_nodes[5m])) or ((max by (cluster) (last_over_time(hpc_slurm_reservation_nodes[1d]) and last_over_time(hpc_slurm_reservation_maintenance[1d]) == 1 and last_over_time(hpc_slurm_reservation_start_timestamp_seconds[1d]) <= time() + 3600 and last_over_time(hpc_slurm_reservation_end_timestamp_seconds[1d]) > time()) or count by (cluster) (max by (cluster, node) (last_over_time(hpc_slurm_node_maintenance_info[3h]) or last_over_time(hpc_slurm_node_flag{flag="maintenance"}[3h]) or last_over_time(hpc_slurm_node_reason_info{reason=~"(?is)(planned|maint).*|(\\S*\\d\\S*\\s+|\\S+:\\s*|\\[[^\\]]*\\]\\s*|-\\s+)*\\W*((planned\\b|(scheduled|routine|regular|weekly|monthly|quarterly|annual)[\\W_]+(\\w+\\W+)?(maint|downtime|outage|shutdown|upgrade)).*|((cluster|system|under|(down )?for) )?maintenance( window)?\\W*(\\S*\\d.*)?)"}[3h]) or last_over_time(hpc_slurm_node_last_known_info{reason=~"(?is)(planned|maint).*|(\\S*\\d\\S*\\s+|\\S+:\\s*|\\[[^\\]]*\\]\\s*|-\\s+)*\\W*((planned\\b|(scheduled|routine|regular|weekly|monthly|quarterly|annual)[\\W_]+(\\w+\\W+)?(maint|downtime|outage|shutdown|upgrade)).*|((cluster|system|under|(down )?for) )?maintenance( window)?\\W*(\\S*\\d.*)?)"}[3h]))) unless on (cluster) (last_over_time(hpc_slurm_reservation_end_timestamp_seconds[1d]) <= time() and last_over_time(hpc_slurm_reservation_maintenance[1d]) == 1)) * 2 > (max by (cluster) (last_over_time(hpc_slurm_listed_nodes[1d])) or max by (cluster) (max_over_time(hpc_slurm_up[4m])) == 0) and on (cluster) (max by (cluster) (max_over_time(hpc_slurm_up[4m])) == 0 unless on (cluster) hpc_slurm_node_last_known_info) unless on (cluster) ALERTS_FOR_STATE{alertname="SlurmUnreachable"}))
    for: 10m
    labels:
      severity: warning
    annotations:
      summary: Slurm's controller is serving {{ $value | printf "%.0f" }} requests at once
      description: It is near its limit, where commands time out. Look for a flood of requests in `sdiag`.
      runbook_url: http://alerter.invalid/runbook#slurmcontrollersaturated
      dashboard_url: http://grafana.invalid/d/forewarn-queue?var-cluster={{ or (urlquery $labels.cluster) "" }}{{ with $labels.partition
        }}&var-partition={{ urlquery . }}{{ end }}
  - alert: SlurmSchedulerSlow
    expr: |
      max by (cluster) (hpc_slurm_scheduler_last_cycle_seconds{scheduler="main"}) > 10  # threshold
      unless on (cluster) (count by (cluster) (max by (cluster, node) (last_over_time(hpc_slurm_node_maintenance_info[5m]) or last_over_time(hpc_slurm_node_flag{flag="maintenance"}[5m]) or last_over_time(hpc_slurm_node_reason_info{reason=~"(?is)(planned|maint).*|(\\S*\\d\\S*\\s+|\\S+:\\s*|\\[[^\\]]*\\]\\s*|-\\s+)*\\W*((planned\\b|(scheduled|routine|regular|weekly|monthly|quarterly|annual)[\\W_]+(\\w+\\W+)?(maint|downtime|outage|shutdown|upgrade)).*|((cluster|system|under|(down )?for) )?maintenance( window)?\\W*(\\S*\\d.*)?)"}[5m]) or last_over_time(hpc_slurm_node_last_known_info{reason=~"(?is)(planned|maint).*|(\\S*\\d\\S*\\s+|\\S+:\\s*|\\[[^\\]]*\\]\\s*|-\\s+)*\\W*((planned\\b|(scheduled|routine|regular|weekly|monthly|quarterly|annual)[\\W_]+(\\w+\\W+)?(maint|downtime|outage|shutdown|upgrade)).*|((cluster|system|under|(down )?for) )?maintenance( window)?\\W*(\\S*\\d.*)?)"}[5m]))) * 2 > count by (cluster) (max by (cluster, node) (last_over_time(hpc_slurm_node_state{state!="future"}[5m]) or hpc_slurm_node_last_known_info{state!="future"})) unless on (cluster) ((last_over_time(hpc_slurm_node_state{state!="future"}[5m]) or hpc_slurm_node_last_known_info{state!="future"}) unless on (cluster, node) (last_over_time(hpc_slurm_node_maintenance_info[5m]) or last_over_time(hpc_slurm_node_flag{flag="maintenance"}[5m]) or last_over_time(hpc_slurm_node_reason_info{reason=~"(?is)(planned|maint).*|(\\S*\\d\\S*\\s+|\\S+:\\s*|\\[[^\\]]*\\]\\s*|-\\s+)*\\W*((planned\\b|(scheduled|routine|regular|weekly|monthly|quarterly|annual)[\\W_]+(\\w+\\W+)?(maint|downtime|outage|shutdown|upgrade)).*|((cluster|system|under|(down )?for) )?maintenance( window)?\\W*(\\S*\\d.*)?)"}[5m]) or last_over_time(hpc_slurm_node_last_known_info{reason=~"(?is)(planned|maint).*|(\\S*\\d\\S*\\s+|\\S+:\\s*|\\[[^\\]]*\\]\\s*|-\\s+)*\\W*((planned\\b|(scheduled|routine|regular|weekly|monthly|quarterly|annual)[\\W_]+(\\w+\\W+)?(maint|downtime|outage|shutdown|upgrade)).*|((cluster|system|under|(down )?for) )?maintenance( window)?\\W*(\\S*\\d.*)?)"}[5m]) or last_over_time(hpc_slurm_node_state{state="down"}[5m]) or last_over_time(hpc_slurm_node_flag{flag=~"drain|fail"}[5m]) or hpc_slurm_node_last_known_info{state="down"} or hpc_slurm_node_last_known_info{flags=~".*(drain|fail).*"})) or (max by (cluster) (last_over_time(hpc_slurm_reservation_nodes[5m]) and last_over_time(hpc_slurm_reservation_maintenance[5m]) == 1 and last_over_time(hpc_slurm_reservation_start_timestamp_seconds[5m]) <= time() + 3600 and last_over_time(hpc_slurm_reservation_end_timestamp_seconds[5m]) > time()) >= count by (cluster) (max by (cluster, node) (last_over_time(hpc_slurm_node_state{state!="future"}[5m]))) unless on (cluster) last_over_time(hpc_slurm_listed_nodes[5m])) or ((max by (cluster) (last_over_time(hpc_slurm_reservation_nodes[1d]) and last_over_time(hpc_slurm_reservation_maintenance[1d]) == 1 and last_over_time(hpc_slurm_reservation_start_timestamp_seconds[1d]) <= time() + 3600 and last_over_time(hpc_slurm_reservation_end_timestamp_seconds[1d]) > time()) or count by (cluster) (max by (cluster, node) (last_over_time(hpc_slurm_node_maintenance_info[3h]) or last_over_time(hpc_slurm_node_flag{flag="maintenance"}[3h]) or last_over_time(hpc_slurm_node_reason_info{reason=~"(?is)(planned|maint).*|(\\S*\\d\\S*\\s+|\\S+:\\s*|\\[[^\\]]*\\]\\s*|-\\s+)*\\W*((planned\\b|(scheduled|routine|regular|weekly|monthly|quarterly|annual)[\\W_]+(\\w+\\W+)?(maint|downtime|outage|shutdown|upgrade)).*|((cluster|system|under|(down )?for) )?maintenance( window)?\\W*(\\S*\\d.*)?)"}[3h]) or last_over_time(hpc_slurm_node_last_known_info{reason=~"(?is)(planned|maint).*|(\\S*\\d\\S*\\s+|\\S+:\\s*|\\[[^\\]]*\\]\\s*|-\\s+)*\\W*((planned\\b|(scheduled|routine|regular|weekly|monthly|quarterly|annual)[\\W_]+(\\w+\\W+)?(maint|downtime|outage|shutdown|upgrade)).*|((cluster|system|under|(down )?for) )?maintenance( window)?\\W*(\\S*\\d.*)?)"}[3h]))) unless on (cluster) (last_over_time(hpc_slurm_reservation_end_timestamp_seconds[1d]) <= time() and last_over_time(hpc_slurm_reservation_maintenance[1d]) == 1)) * 2 > (max by (cluster) (last_over_time(hpc_slurm_listed_nodes[1d])) or max by (cluster) (max_over_time(hpc_slurm_up[4m])) == 0) and on (cluster) (max by (cluster) (max_over_time(hpc_slurm_up[4m])) == 0 unless on (cluster) hpc_slurm_node_last_known_info) unless on (cluster) ALERTS_FOR_STATE{alertname="SlurmUnreachable"}))
    for: 15m
    labels:
      severity: warning
    annotations:
      summary: A cycle of Slurm's main scheduler takes {{ $value | printf "%.0f" }} s
      description: The controller does little else meanwhile. Check `sdiag` and SchedulerParameters.
      runbook_url: http://alerter.invalid/runbook#slurmschedulerslow
      dashboard_url: http://grafana.invalid/d/forewarn-queue?var-cluster={{ or (urlquery $labels.cluster) "" }}{{ with $labels.partition
        }}&var-partition={{ urlquery . }}{{ end }}
  - alert: SlurmDbdBacklogGrowing
    expr: |
      max by (cluster) (hpc_slurm_dbd_queue_messages) > 500  # threshold
      and on (cluster) (delta(hpc_slurm_dbd_queue_messages[10m]) > 0 or hpc_slurm_dbd_queue_messages > 9000)
      unless on (cluster) (count by (cluster) (max by (cluster, node) (last_over_time(hpc_slurm_node_maintenance_info[5m]) or last_over_time(hpc_slurm_node_flag{flag="maintenance"}[5m]) or last_over_time(hpc_slurm_node_reason_info{reason=~"(?is)(planned|maint).*|(\\S*\\d\\S*\\s+|\\S+:\\s*|\\[[^\\]]*\\]\\s*|-\\s+)*\\W*((planned\\b|(scheduled|routine|regular|weekly|monthly|quarterly|annual)[\\W_]+(\\w+\\W+)?(maint|downtime|outage|shutdown|upgrade)).*|((cluster|system|under|(down )?for) )?maintenance( window)?\\W*(\\S*\\d.*)?)"}[5m]) or last_over_time(hpc_slurm_node_last_known_info{reason=~"(?is)(planned|maint).*|(\\S*\\d\\S*\\s+|\\S+:\\s*|\\[[^\\]]*\\]\\s*|-\\s+)*\\W*((planned\\b|(scheduled|routine|regular|weekly|monthly|quarterly|annual)[\\W_]+(\\w+\\W+)?(maint|downtime|outage|shutdown|upgrade)).*|((cluster|system|under|(down )?for) )?maintenance( window)?\\W*(\\S*\\d.*)?)"}[5m]))) * 2 > count by (cluster) (max by (cluster, node) (last_over_time(hpc_slurm_node_state{state!="future"}[5m]) or hpc_slurm_node_last_known_info{state!="future"})) unless on (cluster) ((last_over_time(hpc_slurm_node_state{state!="future"}[5m]) or hpc_slurm_node_last_known_info{state!="future"}) unless on (cluster, node) (last_over_time(hpc_slurm_node_maintenance_info[5m]) or last_over_time(hpc_slurm_node_flag{flag="maintenance"}[5m]) or last_over_time(hpc_slurm_node_reason_info{reason=~"(?is)(planned|maint).*|(\\S*\\d\\S*\\s+|\\S+:\\s*|\\[[^\\]]*\\]\\s*|-\\s+)*\\W*((planned\\b|(scheduled|routine|regular|weekly|monthly|quarterly|annual)[\\W_]+(\\w+\\W+)?(maint|downtime|outage|shutdown|upgrade)).*|((cluster|system|under|(down )?for) )?maintenance( window)?\\W*(\\S*\\d.*)?)"}[5m]) or last_over_time(hpc_slurm_node_last_known_info{reason=~"(?is)(planned|maint).*|(\\S*\\d\\S*\\s+|\\S+:\\s*|\\[[^\\]]*\\]\\s*|-\\s+)*\\W*((planned\\b|(scheduled|routine|regular|weekly|monthly|quarterly|annual)[\\W_]+(\\w+\\W+)?(maint|downtime|outage|shutdown|upgrade)).*|((cluster|system|under|(down )?for) )?maintenance( window)?\\W*(\\S*\\d.*)?)"}[5m]) or last_over_time(hpc_slurm_node_state{state="down"}[5m]) or last_over_time(hpc_slurm_node_flag{flag=~"drain|fail"}[5m]) or hpc_slurm_node_last_known_info{state="down"} or hpc_slurm_node_last_known_info{flags=~".*(drain|fail).*"})) or (max by (cluster) (last_over_time(hpc_slurm_reservation_nodes[5m]) and last_over_time(hpc_slurm_reservation_maintenance[5m]) == 1 and last_over_time(hpc_slurm_reservation_start_timestamp_seconds[5m]) <= time() + 3600 and last_over_time(hpc_slurm_reservation_end_timestamp_seconds[5m]) > time()) >= count by (cluster) (max by (cluster, node) (last_over_time(hpc_slurm_node_state{state!="future"}[5m]))) unless on (cluster) last_over_time(hpc_slurm_listed_nodes[5m])) or ((max by (cluster) (last_over_time(hpc_slurm_reservation_nodes[1d]) and last_over_time(hpc_slurm_reservation_maintenance[1d]) == 1 and last_over_time(hpc_slurm_reservation_start_timestamp_seconds[1d]) <= time() + 3600 and last_over_time(hpc_slurm_reservation_end_timestamp_seconds[1d]) > time()) or count by (cluster) (max by (cluster, node) (last_over_time(hpc_slurm_node_maintenance_info[3h]) or last_over_time(hpc_slurm_node_flag{flag="maintenance"}[3h]) or last_over_time(hpc_slurm_node_reason_info{reason=~"(?is)(planned|maint).*|(\\S*\\d\\S*\\s+|\\S+:\\s*|\\[[^\\]]*\\]\\s*|-\\s+)*\\W*((planned\\b|(scheduled|routine|regular|weekly|monthly|quarterly|annual)[\\W_]+(\\w+\\W+)?(maint|downtime|outage|shutdown|upgrade)).*|((cluster|system|under|(down )?for) )?maintenance( window)?\\W*(\\S*\\d.*)?)"}[3h]) or last_over_time(hpc_slurm_node_last_known_info{reason=~"(?is)(planned|maint).*|(\\S*\\d\\S*\\s+|\\S+:\\s*|\\[[^\\]]*\\]\\s*|-\\s+)*\\W*((planned\\b|(scheduled|routine|regular|weekly|monthly|quarterly|annual)[\\W_]+(\\w+\\W+)?(maint|downtime|outage|shutdown|upgrade)).*|((cluster|system|under|(down )?for) )?maintenance( window)?\\W*(\\S*\\d.*)?)"}[3h]))) unless on (cluster) (last_over_time(hpc_slurm_reservation_end_timestamp_seconds[1d]) <= time() and last_over_time(hpc_slurm_reservation_maintenance[1d]) == 1)) * 2 > (max by (cluster) (last_over_time(hpc_slurm_listed_nodes[1d])) or max by (cluster) (max_over_time(hpc_slurm_up[4m])) == 0) and on (cluster) (max by (cluster) (max_over_time(hpc_slurm_up[4m])) == 0 unless on (cluster) hpc_slurm_node_last_known_info) unless on (cluster) ALERTS_FOR_STATE{alertname="SlurmUnreachable"}))
    for: 15m
    keep_firing_for: 10m
    labels:
      severity: warning
    annotations:
      summary: '{{ $value }} messages are waiting to go to slurmdbd'
      description: Accounting is lost once they reach MaxDBDMsgs. Check slurmdbd and its database.
      runbook_url: http://alerter.invalid/runbook#slurmdbdbackloggrowing
      dashboard_url: http://grafana.invalid/d/forewarn-queue?var-cluster={{ or (urlquery $labels.cluster) "" }}{{ with $labels.partition
        }}&var-partition={{ urlquery . }}{{ end }}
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
      runbook_url: http://alerter.invalid/runbook#slurmqueuestalled
      dashboard_url: http://grafana.invalid/d/forewarn-queue?var-cluster={{ or (urlquery $labels.cluster) "" }}{{ with $labels.partition
        }}&var-partition={{ urlquery . }}{{ end }}
- name: slurm trends
  interval: 2m
  rules:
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
      description: Look for lost nodes or one user's flood with `sinfo -R` and `squeue -p {{ $labels.partition }} -t pd`.
      runbook_url: http://alerter.invalid/runbook#slurmwaitsgrowing
      dashboard_url: http://grafana.invalid/d/forewarn-queue?var-cluster={{ or (urlquery $labels.cluster) "" }}{{ with $labels.partition
        }}&var-partition={{ urlquery . }}{{ end }}
- name: local storage
  rules:
  - alert: FilesystemAlmostFull
    expr: |
      max by (cluster, node, mountpoint) (
        1 - hpc_filesystem_available_bytes / hpc_filesystem_size_bytes > 0.95  # threshold (share)
        unless hpc_filesystem_readonly == 1
        unless hpc_filesystem_size_bytes{mountpoint=~"/dev/shm|(/run)?/media/.*"}
        unless ignoring (source) hpc_filesystem_shared_info
      )
      unless on (cluster, node) max by (cluster, node) (hpc_slurm_node_maintenance_info or hpc_slurm_node_flag{flag="maintenance"} or hpc_slurm_node_reason_info{reason=~"(?is)(planned|maint).*|(\\S*\\d\\S*\\s+|\\S+:\\s*|\\[[^\\]]*\\]\\s*|-\\s+)*\\W*((planned\\b|(scheduled|routine|regular|weekly|monthly|quarterly|annual)[\\W_]+(\\w+\\W+)?(maint|downtime|outage|shutdown|upgrade)).*|((cluster|system|under|(down )?for) )?maintenance( window)?\\W*(\\S*\\d.*)?)"} or hpc_slurm_node_last_known_info{reason=~"(?is)(planned|maint).*|(\\S*\\d\\S*\\s+|\\S+:\\s*|\\[[^\\]]*\\]\\s*|-\\s+)*\\W*((planned\\b|(scheduled|routine|regular|weekly|monthly|quarterly|annual)[\\W_]+(\\w+\\W+)?(maint|downtime|outage|shutdown|upgrade)).*|((cluster|system|under|(down )?for) )?maintenance( window)?\\W*(\\S*\\d.*)?)"} or (last_over_time(hpc_slurm_node_maintenance_info[3h]) or last_over_time(hpc_slurm_node_flag{flag="maintenance"}[3h]) or last_over_time(hpc_slurm_node_reason_info{reason=~"(?is)(planned|maint).*|(\\S*\\d\\S*\\s+|\\S+:\\s*|\\[[^\\]]*\\]\\s*|-\\s+)*\\W*((planned\\b|(scheduled|routine|regular|weekly|monthly|quarterly|annual)[\\W_]+(\\w+\\W+)?(maint|downtime|outage|shutdown|upgrade)).*|((cluster|system|under|(down )?for) )?maintenance( window)?\\W*(\\S*\\d.*)?)"}[3h]) or last_over_time(hpc_slurm_node_last_known_info{reason=~"(?is)(planned|maint).*|(\\S*\\d\\S*\\s+|\\S+:\\s*|\\[[^\\]]*\\]\\s*|-\\s+)*\\W*((planned\\b|(scheduled|routine|regular|weekly|monthly|quarterly|annual)[\\W_]+(\\w+\\W+)?(maint|downtime|outage|shutdown|upgrade)).*|((cluster|system|under|(down )?for) )?maintenance( window)?\\W*(\\S*\\d.*)?)"}[3h])) and on (cluster) (last_over_time(hpc_slurm_up[3h]) unless on (cluster) (hpc_slurm_up == 1 or hpc_slurm_node_last_known_info)))
    for: 15m
    keep_firing_for: 10m
    labels:
      severity: warning
    annotations:
      summary: '{{ $labels.mountpoint }} on {{ $labels.node }} is {{ $value | humanizePercentage }} full'
      description: Find what fills it with `du -xhd1 {{ $labels.mountpoint }}`.
      runbook_url: http://alerter.invalid/runbook#filesystemalmostfull
      dashboard_url: http://grafana.invalid/d/forewarn-storage?var-cluster={{ or (urlquery $labels.cluster) "" }}{{ with $labels.node
        }}&var-node={{ urlquery . }}{{ end }}
  - alert: FilesystemInodesAlmostFull
    expr: |
      max by (cluster, node, mountpoint) (
        1 - hpc_filesystem_inodes_free / hpc_filesystem_inodes > 0.95  # threshold (share)
        unless hpc_filesystem_readonly == 1
        unless ignoring (source) hpc_filesystem_shared_info
      )
      unless on (cluster, node) max by (cluster, node) (hpc_slurm_node_maintenance_info or hpc_slurm_node_flag{flag="maintenance"} or hpc_slurm_node_reason_info{reason=~"(?is)(planned|maint).*|(\\S*\\d\\S*\\s+|\\S+:\\s*|\\[[^\\]]*\\]\\s*|-\\s+)*\\W*((planned\\b|(scheduled|routine|regular|weekly|monthly|quarterly|annual)[\\W_]+(\\w+\\W+)?(maint|downtime|outage|shutdown|upgrade)).*|((cluster|system|under|(down )?for) )?maintenance( window)?\\W*(\\S*\\d.*)?)"} or hpc_slurm_node_last_known_info{reason=~"(?is)(planned|maint).*|(\\S*\\d\\S*\\s+|\\S+:\\s*|\\[[^\\]]*\\]\\s*|-\\s+)*\\W*((planned\\b|(scheduled|routine|regular|weekly|monthly|quarterly|annual)[\\W_]+(\\w+\\W+)?(maint|downtime|outage|shutdown|upgrade)).*|((cluster|system|under|(down )?for) )?maintenance( window)?\\W*(\\S*\\d.*)?)"} or (last_over_time(hpc_slurm_node_maintenance_info[3h]) or last_over_time(hpc_slurm_node_flag{flag="maintenance"}[3h]) or last_over_time(hpc_slurm_node_reason_info{reason=~"(?is)(planned|maint).*|(\\S*\\d\\S*\\s+|\\S+:\\s*|\\[[^\\]]*\\]\\s*|-\\s+)*\\W*((planned\\b|(scheduled|routine|regular|weekly|monthly|quarterly|annual)[\\W_]+(\\w+\\W+)?(maint|downtime|outage|shutdown|upgrade)).*|((cluster|system|under|(down )?for) )?maintenance( window)?\\W*(\\S*\\d.*)?)"}[3h]) or last_over_time(hpc_slurm_node_last_known_info{reason=~"(?is)(planned|maint).*|(\\S*\\d\\S*\\s+|\\S+:\\s*|\\[[^\\]]*\\]\\s*|-\\s+)*\\W*((planned\\b|(scheduled|routine|regular|weekly|monthly|quarterly|annual)[\\W_]+(\\w+\\W+)?(maint|downtime|outage|shutdown|upgrade)).*|((cluster|system|under|(down )?for) )?maintenance( window)?\\W*(\\S*\\d.*)?)"}[3h])) and on (cluster) (last_over_time(hpc_slurm_up[3h]) unless on (cluster) (hpc_slurm_up == 1 or hpc_slurm_node_last_known_info)))
    for: 15m
    keep_firing_for: 10m
    labels:
      severity: warning
    annotations:
      summary: '{{ $labels.mountpoint }} on {{ $labels.node }} has used {{ $value | humanizePercentage }} of its inodes'
      description: Find the many small files with `du --inodes -xd1 {{ $labels.mountpoint }}`.
      runbook_url: http://alerter.invalid/runbook#filesysteminodesalmostfull
      dashboard_url: http://grafana.invalid/d/forewarn-storage?var-cluster={{ or (urlquery $labels.cluster) "" }}{{ with $labels.node
        }}&var-node={{ urlquery . }}{{ end }}
  - alert: FilesystemReadOnly
    expr: |
      max by (cluster, node, mountpoint) (
        (
          hpc_filesystem_remounted_readonly == 1
          or hpc_filesystem_readonly == 1 and on (cluster, node, mountpoint) ALERTS{alertname="FilesystemReadOnly"}
        )
        unless ignoring (source) hpc_filesystem_shared_info
      )
      unless on (cluster, node) max by (cluster, node) (hpc_slurm_node_maintenance_info or hpc_slurm_node_flag{flag="maintenance"} or hpc_slurm_node_reason_info{reason=~"(?is)(planned|maint).*|(\\S*\\d\\S*\\s+|\\S+:\\s*|\\[[^\\]]*\\]\\s*|-\\s+)*\\W*((planned\\b|(scheduled|routine|regular|weekly|monthly|quarterly|annual)[\\W_]+(\\w+\\W+)?(maint|downtime|outage|shutdown|upgrade)).*|((cluster|system|under|(down )?for) )?maintenance( window)?\\W*(\\S*\\d.*)?)"} or hpc_slurm_node_last_known_info{reason=~"(?is)(planned|maint).*|(\\S*\\d\\S*\\s+|\\S+:\\s*|\\[[^\\]]*\\]\\s*|-\\s+)*\\W*((planned\\b|(scheduled|routine|regular|weekly|monthly|quarterly|annual)[\\W_]+(\\w+\\W+)?(maint|downtime|outage|shutdown|upgrade)).*|((cluster|system|under|(down )?for) )?maintenance( window)?\\W*(\\S*\\d.*)?)"} or (last_over_time(hpc_slurm_node_maintenance_info[3h]) or last_over_time(hpc_slurm_node_flag{flag="maintenance"}[3h]) or last_over_time(hpc_slurm_node_reason_info{reason=~"(?is)(planned|maint).*|(\\S*\\d\\S*\\s+|\\S+:\\s*|\\[[^\\]]*\\]\\s*|-\\s+)*\\W*((planned\\b|(scheduled|routine|regular|weekly|monthly|quarterly|annual)[\\W_]+(\\w+\\W+)?(maint|downtime|outage|shutdown|upgrade)).*|((cluster|system|under|(down )?for) )?maintenance( window)?\\W*(\\S*\\d.*)?)"}[3h]) or last_over_time(hpc_slurm_node_last_known_info{reason=~"(?is)(planned|maint).*|(\\S*\\d\\S*\\s+|\\S+:\\s*|\\[[^\\]]*\\]\\s*|-\\s+)*\\W*((planned\\b|(scheduled|routine|regular|weekly|monthly|quarterly|annual)[\\W_]+(\\w+\\W+)?(maint|downtime|outage|shutdown|upgrade)).*|((cluster|system|under|(down )?for) )?maintenance( window)?\\W*(\\S*\\d.*)?)"}[3h])) and on (cluster) (last_over_time(hpc_slurm_up[3h]) unless on (cluster) (hpc_slurm_up == 1 or hpc_slurm_node_last_known_info)))
    for: 5m
    labels:
      severity: warning
    annotations:
      summary: '{{ $labels.mountpoint }} on {{ $labels.node }} has turned read-only'
      description: The kernel does that after a disk error. Drain the node, and read `journalctl -k`.
      runbook_url: http://alerter.invalid/runbook#filesystemreadonly
      dashboard_url: http://grafana.invalid/d/forewarn-storage?var-cluster={{ or (urlquery $labels.cluster) "" }}{{ with $labels.node
        }}&var-node={{ urlquery . }}{{ end }}
  - alert: FilesystemHung
    expr: |
      max by (cluster, node, mountpoint) (hpc_filesystem_hung == 1)
      unless on (cluster, node) max by (cluster, node) (hpc_slurm_node_maintenance_info or hpc_slurm_node_flag{flag="maintenance"} or hpc_slurm_node_reason_info{reason=~"(?is)(planned|maint).*|(\\S*\\d\\S*\\s+|\\S+:\\s*|\\[[^\\]]*\\]\\s*|-\\s+)*\\W*((planned\\b|(scheduled|routine|regular|weekly|monthly|quarterly|annual)[\\W_]+(\\w+\\W+)?(maint|downtime|outage|shutdown|upgrade)).*|((cluster|system|under|(down )?for) )?maintenance( window)?\\W*(\\S*\\d.*)?)"} or hpc_slurm_node_last_known_info{reason=~"(?is)(planned|maint).*|(\\S*\\d\\S*\\s+|\\S+:\\s*|\\[[^\\]]*\\]\\s*|-\\s+)*\\W*((planned\\b|(scheduled|routine|regular|weekly|monthly|quarterly|annual)[\\W_]+(\\w+\\W+)?(maint|downtime|outage|shutdown|upgrade)).*|((cluster|system|under|(down )?for) )?maintenance( window)?\\W*(\\S*\\d.*)?)"} or (last_over_time(hpc_slurm_node_maintenance_info[3h]) or last_over_time(hpc_slurm_node_flag{flag="maintenance"}[3h]) or last_over_time(hpc_slurm_node_reason_info{reason=~"(?is)(planned|maint).*|(\\S*\\d\\S*\\s+|\\S+:\\s*|\\[[^\\]]*\\]\\s*|-\\s+)*\\W*((planned\\b|(scheduled|routine|regular|weekly|monthly|quarterly|annual)[\\W_]+(\\w+\\W+)?(maint|downtime|outage|shutdown|upgrade)).*|((cluster|system|under|(down )?for) )?maintenance( window)?\\W*(\\S*\\d.*)?)"}[3h]) or last_over_time(hpc_slurm_node_last_known_info{reason=~"(?is)(planned|maint).*|(\\S*\\d\\S*\\s+|\\S+:\\s*|\\[[^\\]]*\\]\\s*|-\\s+)*\\W*((planned\\b|(scheduled|routine|regular|weekly|monthly|quarterly|annual)[\\W_]+(\\w+\\W+)?(maint|downtime|outage|shutdown|upgrade)).*|((cluster|system|under|(down )?for) )?maintenance( window)?\\W*(\\S*\\d.*)?)"}[3h])) and on (cluster) (last_over_time(hpc_slurm_up[3h]) unless on (cluster) (hpc_slurm_up == 1 or hpc_slurm_node_last_known_info)))
      unless on (cluster, node, mountpoint) (
        hpc_filesystem_shared_info
        and on (cluster, source)
        count by (cluster, source) (
          max by (cluster, source, node) (hpc_filesystem_shared_info and ignoring (source) hpc_filesystem_hung == 1)
          unless on (cluster, node) max by (cluster, node) (hpc_slurm_node_maintenance_info or hpc_slurm_node_flag{flag="maintenance"} or hpc_slurm_node_reason_info{reason=~"(?is)(planned|maint).*|(\\S*\\d\\S*\\s+|\\S+:\\s*|\\[[^\\]]*\\]\\s*|-\\s+)*\\W*((planned\\b|(scheduled|routine|regular|weekly|monthly|quarterly|annual)[\\W_]+(\\w+\\W+)?(maint|downtime|outage|shutdown|upgrade)).*|((cluster|system|under|(down )?for) )?maintenance( window)?\\W*(\\S*\\d.*)?)"} or hpc_slurm_node_last_known_info{reason=~"(?is)(planned|maint).*|(\\S*\\d\\S*\\s+|\\S+:\\s*|\\[[^\\]]*\\]\\s*|-\\s+)*\\W*((planned\\b|(scheduled|routine|regular|weekly|monthly|quarterly|annual)[\\W_]+(\\w+\\W+)?(maint|downtime|outage|shutdown|upgrade)).*|((cluster|system|under|(down )?for) )?maintenance( window)?\\W*(\\S*\\d.*)?)"} or (last_over_time(hpc_slurm_node_maintenance_info[3h]) or last_over_time(hpc_slurm_node_flag{flag="maintenance"}[3h]) or last_over_time(hpc_slurm_node_reason_info{reason=~"(?is)(planned|maint).*|(\\S*\\d\\S*\\s+|\\S+:\\s*|\\[[^\\]]*\\]\\s*|-\\s+)*\\W*((planned\\b|(scheduled|routine|regular|weekly|monthly|quarterly|annual)[\\W_]+(\\w+\\W+)?(maint|downtime|outage|shutdown|upgrade)).*|((cluster|system|under|(down )?for) )?maintenance( window)?\\W*(\\S*\\d.*)?)"}[3h]) or last_over_time(hpc_slurm_node_last_known_info{reason=~"(?is)(planned|maint).*|(\\S*\\d\\S*\\s+|\\S+:\\s*|\\[[^\\]]*\\]\\s*|-\\s+)*\\W*((planned\\b|(scheduled|routine|regular|weekly|monthly|quarterly|annual)[\\W_]+(\\w+\\W+)?(maint|downtime|outage|shutdown|upgrade)).*|((cluster|system|under|(down )?for) )?maintenance( window)?\\W*(\\S*\\d.*)?)"}[3h])) and on (cluster) (last_over_time(hpc_slurm_up[3h]) unless on (cluster) (hpc_slurm_up == 1 or hpc_slurm_node_last_known_info)))
        )
        >= clamp_min(
          clamp_max(count by (cluster, source) (max by (cluster, source, node) (hpc_filesystem_shared_info)), 500)
          * 0.1,  # threshold (share)
          3
        )
      )
      unless on (cluster, node, mountpoint) (
        hpc_filesystem_shared_info and on (cluster) (count by (cluster) (max by (cluster, node) (last_over_time(hpc_slurm_node_maintenance_info[5m]) or last_over_time(hpc_slurm_node_flag{flag="maintenance"}[5m]) or last_over_time(hpc_slurm_node_reason_info{reason=~"(?is)(planned|maint).*|(\\S*\\d\\S*\\s+|\\S+:\\s*|\\[[^\\]]*\\]\\s*|-\\s+)*\\W*((planned\\b|(scheduled|routine|regular|weekly|monthly|quarterly|annual)[\\W_]+(\\w+\\W+)?(maint|downtime|outage|shutdown|upgrade)).*|((cluster|system|under|(down )?for) )?maintenance( window)?\\W*(\\S*\\d.*)?)"}[5m]) or last_over_time(hpc_slurm_node_last_known_info{reason=~"(?is)(planned|maint).*|(\\S*\\d\\S*\\s+|\\S+:\\s*|\\[[^\\]]*\\]\\s*|-\\s+)*\\W*((planned\\b|(scheduled|routine|regular|weekly|monthly|quarterly|annual)[\\W_]+(\\w+\\W+)?(maint|downtime|outage|shutdown|upgrade)).*|((cluster|system|under|(down )?for) )?maintenance( window)?\\W*(\\S*\\d.*)?)"}[5m]))) * 2 > count by (cluster) (max by (cluster, node) (last_over_time(hpc_slurm_node_state{state!="future"}[5m]) or hpc_slurm_node_last_known_info{state!="future"})) unless on (cluster) ((last_over_time(hpc_slurm_node_state{state!="future"}[5m]) or hpc_slurm_node_last_known_info{state!="future"}) unless on (cluster, node) (last_over_time(hpc_slurm_node_maintenance_info[5m]) or last_over_time(hpc_slurm_node_flag{flag="maintenance"}[5m]) or last_over_time(hpc_slurm_node_reason_info{reason=~"(?is)(planned|maint).*|(\\S*\\d\\S*\\s+|\\S+:\\s*|\\[[^\\]]*\\]\\s*|-\\s+)*\\W*((planned\\b|(scheduled|routine|regular|weekly|monthly|quarterly|annual)[\\W_]+(\\w+\\W+)?(maint|downtime|outage|shutdown|upgrade)).*|((cluster|system|under|(down )?for) )?maintenance( window)?\\W*(\\S*\\d.*)?)"}[5m]) or last_over_time(hpc_slurm_node_last_known_info{reason=~"(?is)(planned|maint).*|(\\S*\\d\\S*\\s+|\\S+:\\s*|\\[[^\\]]*\\]\\s*|-\\s+)*\\W*((planned\\b|(scheduled|routine|regular|weekly|monthly|quarterly|annual)[\\W_]+(\\w+\\W+)?(maint|downtime|outage|shutdown|upgrade)).*|((cluster|system|under|(down )?for) )?maintenance( window)?\\W*(\\S*\\d.*)?)"}[5m]) or last_over_time(hpc_slurm_node_state{state="down"}[5m]) or last_over_time(hpc_slurm_node_flag{flag=~"drain|fail"}[5m]) or hpc_slurm_node_last_known_info{state="down"} or hpc_slurm_node_last_known_info{flags=~".*(drain|fail).*"})) or (max by (cluster) (last_over_time(hpc_slurm_reservation_nodes[5m]) and last_over_time(hpc_slurm_reservation_maintenance[5m]) == 1 and last_over_time(hpc_slurm_reservation_start_timestamp_seconds[5m]) <= time() + 3600 and last_over_time(hpc_slurm_reservation_end_timestamp_seconds[5m]) > time()) >= count by (cluster) (max by (cluster, node) (last_over_time(hpc_slurm_node_state{state!="future"}[5m]))) unless on (cluster) last_over_time(hpc_slurm_listed_nodes[5m])) or ((max by (cluster) (last_over_time(hpc_slurm_reservation_nodes[1d]) and last_over_time(hpc_slurm_reservation_maintenance[1d]) == 1 and last_over_time(hpc_slurm_reservation_start_timestamp_seconds[1d]) <= time() + 3600 and last_over_time(hpc_slurm_reservation_end_timestamp_seconds[1d]) > time()) or count by (cluster) (max by (cluster, node) (last_over_time(hpc_slurm_node_maintenance_info[3h]) or last_over_time(hpc_slurm_node_flag{flag="maintenance"}[3h]) or last_over_time(hpc_slurm_node_reason_info{reason=~"(?is)(planned|maint).*|(\\S*\\d\\S*\\s+|\\S+:\\s*|\\[[^\\]]*\\]\\s*|-\\s+)*\\W*((planned\\b|(scheduled|routine|regular|weekly|monthly|quarterly|annual)[\\W_]+(\\w+\\W+)?(maint|downtime|outage|shutdown|upgrade)).*|((cluster|system|under|(down )?for) )?maintenance( window)?\\W*(\\S*\\d.*)?)"}[3h]) or last_over_time(hpc_slurm_node_last_known_info{reason=~"(?is)(planned|maint).*|(\\S*\\d\\S*\\s+|\\S+:\\s*|\\[[^\\]]*\\]\\s*|-\\s+)*\\W*((planned\\b|(scheduled|routine|regular|weekly|monthly|quarterly|annual)[\\W_]+(\\w+\\W+)?(maint|downtime|outage|shutdown|upgrade)).*|((cluster|system|under|(down )?for) )?maintenance( window)?\\W*(\\S*\\d.*)?)"}[3h]))) unless on (cluster) (last_over_time(hpc_slurm_reservation_end_timestamp_seconds[1d]) <= time() and last_over_time(hpc_slurm_reservation_maintenance[1d]) == 1)) * 2 > (max by (cluster) (last_over_time(hpc_slurm_listed_nodes[1d])) or max by (cluster) (max_over_time(hpc_slurm_up[4m])) == 0) and on (cluster) (max by (cluster) (max_over_time(hpc_slurm_up[4m])) == 0 unless on (cluster) hpc_slurm_node_last_known_info) unless on (cluster) ALERTS_FOR_STATE{alertname="SlurmUnreachable"}))
      )
    for: 10m
    labels:
      severity: warning
    annotations:
      summary: '{{ $labels.mountpoint }} on {{ $labels.node }} does not answer'
      description: Jobs there hang when they touch it. Drain the node, and read `journalctl -k`.
      runbook_url: http://alerter.invalid/runbook#filesystemhung
      dashboard_url: http://grafana.invalid/d/forewarn-storage?var-cluster={{ or (urlquery $labels.cluster) "" }}{{ with $labels.node
        }}&var-node={{ urlquery . }}{{ end }}
- name: shared storage
  rules:
  - alert: SharedFilesystemAlmostFull
    expr: |
      max by (cluster, source) (
        hpc_filesystem_shared_info * ignoring (source) group_left ()
        (1 - hpc_filesystem_available_bytes / hpc_filesystem_size_bytes unless hpc_filesystem_readonly == 1)
        unless on (cluster, node) max by (cluster, node) (hpc_slurm_node_maintenance_info or hpc_slurm_node_flag{flag="maintenance"} or hpc_slurm_node_reason_info{reason=~"(?is)(planned|maint).*|(\\S*\\d\\S*\\s+|\\S+:\\s*|\\[[^\\]]*\\]\\s*|-\\s+)*\\W*((planned\\b|(scheduled|routine|regular|weekly|monthly|quarterly|annual)[\\W_]+(\\w+\\W+)?(maint|downtime|outage|shutdown|upgrade)).*|((cluster|system|under|(down )?for) )?maintenance( window)?\\W*(\\S*\\d.*)?)"} or hpc_slurm_node_last_known_info{reason=~"(?is)(planned|maint).*|(\\S*\\d\\S*\\s+|\\S+:\\s*|\\[[^\\]]*\\]\\s*|-\\s+)*\\W*((planned\\b|(scheduled|routine|regular|weekly|monthly|quarterly|annual)[\\W_]+(\\w+\\W+)?(maint|downtime|outage|shutdown|upgrade)).*|((cluster|system|under|(down )?for) )?maintenance( window)?\\W*(\\S*\\d.*)?)"} or (last_over_time(hpc_slurm_node_maintenance_info[3h]) or last_over_time(hpc_slurm_node_flag{flag="maintenance"}[3h]) or last_over_time(hpc_slurm_node_reason_info{reason=~"(?is)(planned|maint).*|(\\S*\\d\\S*\\s+|\\S+:\\s*|\\[[^\\]]*\\]\\s*|-\\s+)*\\W*((planned\\b|(scheduled|routine|regular|weekly|monthly|quarterly|annual)[\\W_]+(\\w+\\W+)?(maint|downtime|outage|shutdown|upgrade)).*|((cluster|system|under|(down )?for) )?maintenance( window)?\\W*(\\S*\\d.*)?)"}[3h]) or last_over_time(hpc_slurm_node_last_known_info{reason=~"(?is)(planned|maint).*|(\\S*\\d\\S*\\s+|\\S+:\\s*|\\[[^\\]]*\\]\\s*|-\\s+)*\\W*((planned\\b|(scheduled|routine|regular|weekly|monthly|quarterly|annual)[\\W_]+(\\w+\\W+)?(maint|downtime|outage|shutdown|upgrade)).*|((cluster|system|under|(down )?for) )?maintenance( window)?\\W*(\\S*\\d.*)?)"}[3h])) and on (cluster) (last_over_time(hpc_slurm_up[3h]) unless on (cluster) (hpc_slurm_up == 1 or hpc_slurm_node_last_known_info)))
      ) > 0.95  # threshold (share)
      unless on (cluster) (count by (cluster) (max by (cluster, node) (last_over_time(hpc_slurm_node_maintenance_info[5m]) or last_over_time(hpc_slurm_node_flag{flag="maintenance"}[5m]) or last_over_time(hpc_slurm_node_reason_info{reason=~"(?is)(planned|maint).*|(\\S*\\d\\S*\\s+|\\S+:\\s*|\\[[^\\]]*\\]\\s*|-\\s+)*\\W*((planned\\b|(scheduled|routine|regular|weekly|monthly|quarterly|annual)[\\W_]+(\\w+\\W+)?(maint|downtime|outage|shutdown|upgrade)).*|((cluster|system|under|(down )?for) )?maintenance( window)?\\W*(\\S*\\d.*)?)"}[5m]) or last_over_time(hpc_slurm_node_last_known_info{reason=~"(?is)(planned|maint).*|(\\S*\\d\\S*\\s+|\\S+:\\s*|\\[[^\\]]*\\]\\s*|-\\s+)*\\W*((planned\\b|(scheduled|routine|regular|weekly|monthly|quarterly|annual)[\\W_]+(\\w+\\W+)?(maint|downtime|outage|shutdown|upgrade)).*|((cluster|system|under|(down )?for) )?maintenance( window)?\\W*(\\S*\\d.*)?)"}[5m]))) * 2 > count by (cluster) (max by (cluster, node) (last_over_time(hpc_slurm_node_state{state!="future"}[5m]) or hpc_slurm_node_last_known_info{state!="future"})) unless on (cluster) ((last_over_time(hpc_slurm_node_state{state!="future"}[5m]) or hpc_slurm_node_last_known_info{state!="future"}) unless on (cluster, node) (last_over_time(hpc_slurm_node_maintenance_info[5m]) or last_over_time(hpc_slurm_node_flag{flag="maintenance"}[5m]) or last_over_time(hpc_slurm_node_reason_info{reason=~"(?is)(planned|maint).*|(\\S*\\d\\S*\\s+|\\S+:\\s*|\\[[^\\]]*\\]\\s*|-\\s+)*\\W*((planned\\b|(scheduled|routine|regular|weekly|monthly|quarterly|annual)[\\W_]+(\\w+\\W+)?(maint|downtime|outage|shutdown|upgrade)).*|((cluster|system|under|(down )?for) )?maintenance( window)?\\W*(\\S*\\d.*)?)"}[5m]) or last_over_time(hpc_slurm_node_last_known_info{reason=~"(?is)(planned|maint).*|(\\S*\\d\\S*\\s+|\\S+:\\s*|\\[[^\\]]*\\]\\s*|-\\s+)*\\W*((planned\\b|(scheduled|routine|regular|weekly|monthly|quarterly|annual)[\\W_]+(\\w+\\W+)?(maint|downtime|outage|shutdown|upgrade)).*|((cluster|system|under|(down )?for) )?maintenance( window)?\\W*(\\S*\\d.*)?)"}[5m]) or last_over_time(hpc_slurm_node_state{state="down"}[5m]) or last_over_time(hpc_slurm_node_flag{flag=~"drain|fail"}[5m]) or hpc_slurm_node_last_known_info{state="down"} or hpc_slurm_node_last_known_info{flags=~".*(drain|fail).*"})) or (max by (cluster) (last_over_time(hpc_slurm_reservation_nodes[5m]) and last_over_time(hpc_slurm_reservation_maintenance[5m]) == 1 and last_over_time(hpc_slurm_reservation_start_timestamp_seconds[5m]) <= time() + 3600 and last_over_time(hpc_slurm_reservation_end_timestamp_seconds[5m]) > time()) >= count by (cluster) (max by (cluster, node) (last_over_time(hpc_slurm_node_state{state!="future"}[5m]))) unless on (cluster) last_over_time(hpc_slurm_listed_nodes[5m])) or ((max by (cluster) (last_over_time(hpc_slurm_reservation_nodes[1d]) and last_over_time(hpc_slurm_reservation_maintenance[1d]) == 1 and last_over_time(hpc_slurm_reservation_start_timestamp_seconds[1d]) <= time() + 3600 and last_over_time(hpc_slurm_reservation_end_timestamp_seconds[1d]) > time()) or count by (cluster) (max by (cluster, node) (last_over_time(hpc_slurm_node_maintenance_info[3h]) or last_over_time(hpc_slurm_node_flag{flag="maintenance"}[3h]) or last_over_time(hpc_slurm_node_reason_info{reason=~"(?is)(planned|maint).*|(\\S*\\d\\S*\\s+|\\S+:\\s*|\\[[^\\]]*\\]\\s*|-\\s+)*\\W*((planned\\b|(scheduled|routine|regular|weekly|monthly|quarterly|annual)[\\W_]+(\\w+\\W+)?(maint|downtime|outage|shutdown|upgrade)).*|((cluster|system|under|(down )?for) )?maintenance( window)?\\W*(\\S*\\d.*)?)"}[3h]) or last_over_time(hpc_slurm_node_last_known_info{reason=~"(?is)(planned|maint).*|(\\S*\\d\\S*\\s+|\\S+:\\s*|\\[[^\\]]*\\]\\s*|-\\s+)*\\W*((planned\\b|(scheduled|routine|regular|weekly|monthly|quarterly|annual)[\\W_]+(\\w+\\W+)?(maint|downtime|outage|shutdown|upgrade)).*|((cluster|system|under|(down )?for) )?maintenance( window)?\\W*(\\S*\\d.*)?)"}[3h]))) unless on (cluster) (last_over_time(hpc_slurm_reservation_end_timestamp_seconds[1d]) <= time() and last_over_time(hpc_slurm_reservation_maintenance[1d]) == 1)) * 2 > (max by (cluster) (last_over_time(hpc_slurm_listed_nodes[1d])) or max by (cluster) (max_over_time(hpc_slurm_up[4m])) == 0) and on (cluster) (max by (cluster) (max_over_time(hpc_slurm_up[4m])) == 0 unless on (cluster) hpc_slurm_node_last_known_info) unless on (cluster) ALERTS_FOR_STATE{alertname="SlurmUnreachable"}))
    for: 15m
    keep_firing_for: 10m
    labels:
      severity: warning
    annotations:
      summary: '{{ $labels.source }} is {{ $value | humanizePercentage }} full'
      description: Purge it, or find its largest users by their quotas.
      runbook_url: http://alerter.invalid/runbook#sharedfilesystemalmostfull
      dashboard_url: http://grafana.invalid/d/forewarn-storage?var-cluster={{ or (urlquery $labels.cluster) "" }}{{ with $labels.node
        }}&var-node={{ urlquery . }}{{ end }}
  - alert: SharedFilesystemFull
    expr: |
      max by (cluster, source) (
        hpc_filesystem_shared_info * ignoring (source) group_left ()
        (1 - hpc_filesystem_available_bytes / hpc_filesystem_size_bytes unless hpc_filesystem_readonly == 1)
        unless on (cluster, node) max by (cluster, node) (hpc_slurm_node_maintenance_info or hpc_slurm_node_flag{flag="maintenance"} or hpc_slurm_node_reason_info{reason=~"(?is)(planned|maint).*|(\\S*\\d\\S*\\s+|\\S+:\\s*|\\[[^\\]]*\\]\\s*|-\\s+)*\\W*((planned\\b|(scheduled|routine|regular|weekly|monthly|quarterly|annual)[\\W_]+(\\w+\\W+)?(maint|downtime|outage|shutdown|upgrade)).*|((cluster|system|under|(down )?for) )?maintenance( window)?\\W*(\\S*\\d.*)?)"} or hpc_slurm_node_last_known_info{reason=~"(?is)(planned|maint).*|(\\S*\\d\\S*\\s+|\\S+:\\s*|\\[[^\\]]*\\]\\s*|-\\s+)*\\W*((planned\\b|(scheduled|routine|regular|weekly|monthly|quarterly|annual)[\\W_]+(\\w+\\W+)?(maint|downtime|outage|shutdown|upgrade)).*|((cluster|system|under|(down )?for) )?maintenance( window)?\\W*(\\S*\\d.*)?)"} or (last_over_time(hpc_slurm_node_maintenance_info[3h]) or last_over_time(hpc_slurm_node_flag{flag="maintenance"}[3h]) or last_over_time(hpc_slurm_node_reason_info{reason=~"(?is)(planned|maint).*|(\\S*\\d\\S*\\s+|\\S+:\\s*|\\[[^\\]]*\\]\\s*|-\\s+)*\\W*((planned\\b|(scheduled|routine|regular|weekly|monthly|quarterly|annual)[\\W_]+(\\w+\\W+)?(maint|downtime|outage|shutdown|upgrade)).*|((cluster|system|under|(down )?for) )?maintenance( window)?\\W*(\\S*\\d.*)?)"}[3h]) or last_over_time(hpc_slurm_node_last_known_info{reason=~"(?is)(planned|maint).*|(\\S*\\d\\S*\\s+|\\S+:\\s*|\\[[^\\]]*\\]\\s*|-\\s+)*\\W*((planned\\b|(scheduled|routine|regular|weekly|monthly|quarterly|annual)[\\W_]+(\\w+\\W+)?(maint|downtime|outage|shutdown|upgrade)).*|((cluster|system|under|(down )?for) )?maintenance( window)?\\W*(\\S*\\d.*)?)"}[3h])) and on (cluster) (last_over_time(hpc_slurm_up[3h]) unless on (cluster) (hpc_slurm_up == 1 or hpc_slurm_node_last_known_info)))
      ) > 0.99  # threshold (share)
      and on (cluster, source)
      count by (cluster, source) (max by (cluster, source, node) (hpc_filesystem_shared_info))
      >= on (cluster) group_left ()
      clamp_max(count by (cluster) (max by (cluster, node) (hpc_node_up == 1)) / 2, 10)
      unless on (cluster) (count by (cluster) (max by (cluster, node) (last_over_time(hpc_slurm_node_maintenance_info[5m]) or last_over_time(hpc_slurm_node_flag{flag="maintenance"}[5m]) or last_over_time(hpc_slurm_node_reason_info{reason=~"(?is)(planned|maint).*|(\\S*\\d\\S*\\s+|\\S+:\\s*|\\[[^\\]]*\\]\\s*|-\\s+)*\\W*((planned\\b|(scheduled|routine|regular|weekly|monthly|quarterly|annual)[\\W_]+(\\w+\\W+)?(maint|downtime|outage|shutdown|upgrade)).*|((cluster|system|under|(down )?for) )?maintenance( window)?\\W*(\\S*\\d.*)?)"}[5m]) or last_over_time(hpc_slurm_node_last_known_info{reason=~"(?is)(planned|maint).*|(\\S*\\d\\S*\\s+|\\S+:\\s*|\\[[^\\]]*\\]\\s*|-\\s+)*\\W*((planned\\b|(scheduled|routine|regular|weekly|monthly|quarterly|annual)[\\W_]+(\\w+\\W+)?(maint|downtime|outage|shutdown|upgrade)).*|((cluster|system|under|(down )?for) )?maintenance( window)?\\W*(\\S*\\d.*)?)"}[5m]))) * 2 > count by (cluster) (max by (cluster, node) (last_over_time(hpc_slurm_node_state{state!="future"}[5m]) or hpc_slurm_node_last_known_info{state!="future"})) unless on (cluster) ((last_over_time(hpc_slurm_node_state{state!="future"}[5m]) or hpc_slurm_node_last_known_info{state!="future"}) unless on (cluster, node) (last_over_time(hpc_slurm_node_maintenance_info[5m]) or last_over_time(hpc_slurm_node_flag{flag="maintenance"}[5m]) or last_over_time(hpc_slurm_node_reason_info{reason=~"(?is)(planned|maint).*|(\\S*\\d\\S*\\s+|\\S+:\\s*|\\[[^\\]]*\\]\\s*|-\\s+)*\\W*((planned\\b|(scheduled|routine|regular|weekly|monthly|quarterly|annual)[\\W_]+(\\w+\\W+)?(maint|downtime|outage|shutdown|upgrade)).*|((cluster|system|under|(down )?for) )?maintenance( window)?\\W*(\\S*\\d.*)?)"}[5m]) or last_over_time(hpc_slurm_node_last_known_info{reason=~"(?is)(planned|maint).*|(\\S*\\d\\S*\\s+|\\S+:\\s*|\\[[^\\]]*\\]\\s*|-\\s+)*\\W*((planned\\b|(scheduled|routine|regular|weekly|monthly|quarterly|annual)[\\W_]+(\\w+\\W+)?(maint|downtime|outage|shutdown|upgrade)).*|((cluster|system|under|(down )?for) )?maintenance( window)?\\W*(\\S*\\d.*)?)"}[5m]) or last_over_time(hpc_slurm_node_state{state="down"}[5m]) or last_over_time(hpc_slurm_node_flag{flag=~"drain|fail"}[5m]) or hpc_slurm_node_last_known_info{state="down"} or hpc_slurm_node_last_known_info{flags=~".*(drain|fail).*"})) or (max by (cluster) (last_over_time(hpc_slurm_reservation_nodes[5m]) and last_over_time(hpc_slurm_reservation_maintenance[5m]) == 1 and last_over_time(hpc_slurm_reservation_start_timestamp_seconds[5m]) <= time() + 3600 and last_over_time(hpc_slurm_reservation_end_timestamp_seconds[5m]) > time()) >= count by (cluster) (max by (cluster, node) (last_over_time(hpc_slurm_node_state{state!="future"}[5m]))) unless on (cluster) last_over_time(hpc_slurm_listed_nodes[5m])) or ((max by (cluster) (last_over_time(hpc_slurm_reservation_nodes[1d]) and last_over_time(hpc_slurm_reservation_maintenance[1d]) == 1 and last_over_time(hpc_slurm_reservation_start_timestamp_seconds[1d]) <= time() + 3600 and last_over_time(hpc_slurm_reservation_end_timestamp_seconds[1d]) > time()) or count by (cluster) (max by (cluster, node) (last_over_time(hpc_slurm_node_maintenance_info[3h]) or last_over_time(hpc_slurm_node_flag{flag="maintenance"}[3h]) or last_over_time(hpc_slurm_node_reason_info{reason=~"(?is)(planned|maint).*|(\\S*\\d\\S*\\s+|\\S+:\\s*|\\[[^\\]]*\\]\\s*|-\\s+)*\\W*((planned\\b|(scheduled|routine|regular|weekly|monthly|quarterly|annual)[\\W_]+(\\w+\\W+)?(maint|downtime|outage|shutdown|upgrade)).*|((cluster|system|under|(down )?for) )?maintenance( window)?\\W*(\\S*\\d.*)?)"}[3h]) or last_over_time(hpc_slurm_node_last_known_info{reason=~"(?is)(planned|maint).*|(\\S*\\d\\S*\\s+|\\S+:\\s*|\\[[^\\]]*\\]\\s*|-\\s+)*\\W*((planned\\b|(scheduled|routine|regular|weekly|monthly|quarterly|annual)[\\W_]+(\\w+\\W+)?(maint|downtime|outage|shutdown|upgrade)).*|((cluster|system|under|(down )?for) )?maintenance( window)?\\W*(\\S*\\d.*)?)"}[3h]))) unless on (cluster) (last_over_time(hpc_slurm_reservation_end_timestamp_seconds[1d]) <= time() and last_over_time(hpc_slurm_reservation_maintenance[1d]) == 1)) * 2 > (max by (cluster) (last_over_time(hpc_slurm_listed_nodes[1d])) or max by (cluster) (max_over_time(hpc_slurm_up[4m])) == 0) and on (cluster) (max by (cluster) (max_over_time(hpc_slurm_up[4m])) == 0 unless on (cluster) hpc_slurm_node_last_known_info) unless on (cluster) ALERTS_FOR_STATE{alertname="SlurmUnreachable"}))
    for: 5m
    keep_firing_for: 10m
    labels:
      severity: critical
    annotations:
      summary: '{{ $labels.source }} is out of space'
      description: Jobs that write to it are failing, or soon will. Free some space now.
      runbook_url: http://alerter.invalid/runbook#sharedfilesystemfull
      dashboard_url: http://grafana.invalid/d/forewarn-storage?var-cluster={{ or (urlquery $labels.cluster) "" }}{{ with $labels.node
        }}&var-node={{ urlquery . }}{{ end }}
  - alert: SharedFilesystemInodesAlmostFull
    expr: |
      max by (cluster, source) (
        hpc_filesystem_shared_info * ignoring (source) group_left ()
        (1 - hpc_filesystem_inodes_free / hpc_filesystem_inodes unless hpc_filesystem_readonly == 1)
        unless on (cluster, node) max by (cluster, node) (hpc_slurm_node_maintenance_info or hpc_slurm_node_flag{flag="maintenance"} or hpc_slurm_node_reason_info{reason=~"(?is)(planned|maint).*|(\\S*\\d\\S*\\s+|\\S+:\\s*|\\[[^\\]]*\\]\\s*|-\\s+)*\\W*((planned\\b|(scheduled|routine|regular|weekly|monthly|quarterly|annual)[\\W_]+(\\w+\\W+)?(maint|downtime|outage|shutdown|upgrade)).*|((cluster|system|under|(down )?for) )?maintenance( window)?\\W*(\\S*\\d.*)?)"} or hpc_slurm_node_last_known_info{reason=~"(?is)(planned|maint).*|(\\S*\\d\\S*\\s+|\\S+:\\s*|\\[[^\\]]*\\]\\s*|-\\s+)*\\W*((planned\\b|(scheduled|routine|regular|weekly|monthly|quarterly|annual)[\\W_]+(\\w+\\W+)?(maint|downtime|outage|shutdown|upgrade)).*|((cluster|system|under|(down )?for) )?maintenance( window)?\\W*(\\S*\\d.*)?)"} or (last_over_time(hpc_slurm_node_maintenance_info[3h]) or last_over_time(hpc_slurm_node_flag{flag="maintenance"}[3h]) or last_over_time(hpc_slurm_node_reason_info{reason=~"(?is)(planned|maint).*|(\\S*\\d\\S*\\s+|\\S+:\\s*|\\[[^\\]]*\\]\\s*|-\\s+)*\\W*((planned\\b|(scheduled|routine|regular|weekly|monthly|quarterly|annual)[\\W_]+(\\w+\\W+)?(maint|downtime|outage|shutdown|upgrade)).*|((cluster|system|under|(down )?for) )?maintenance( window)?\\W*(\\S*\\d.*)?)"}[3h]) or last_over_time(hpc_slurm_node_last_known_info{reason=~"(?is)(planned|maint).*|(\\S*\\d\\S*\\s+|\\S+:\\s*|\\[[^\\]]*\\]\\s*|-\\s+)*\\W*((planned\\b|(scheduled|routine|regular|weekly|monthly|quarterly|annual)[\\W_]+(\\w+\\W+)?(maint|downtime|outage|shutdown|upgrade)).*|((cluster|system|under|(down )?for) )?maintenance( window)?\\W*(\\S*\\d.*)?)"}[3h])) and on (cluster) (last_over_time(hpc_slurm_up[3h]) unless on (cluster) (hpc_slurm_up == 1 or hpc_slurm_node_last_known_info)))
      ) > 0.95  # threshold (share)
      unless on (cluster) (count by (cluster) (max by (cluster, node) (last_over_time(hpc_slurm_node_maintenance_info[5m]) or last_over_time(hpc_slurm_node_flag{flag="maintenance"}[5m]) or last_over_time(hpc_slurm_node_reason_info{reason=~"(?is)(planned|maint).*|(\\S*\\d\\S*\\s+|\\S+:\\s*|\\[[^\\]]*\\]\\s*|-\\s+)*\\W*((planned\\b|(scheduled|routine|regular|weekly|monthly|quarterly|annual)[\\W_]+(\\w+\\W+)?(maint|downtime|outage|shutdown|upgrade)).*|((cluster|system|under|(down )?for) )?maintenance( window)?\\W*(\\S*\\d.*)?)"}[5m]) or last_over_time(hpc_slurm_node_last_known_info{reason=~"(?is)(planned|maint).*|(\\S*\\d\\S*\\s+|\\S+:\\s*|\\[[^\\]]*\\]\\s*|-\\s+)*\\W*((planned\\b|(scheduled|routine|regular|weekly|monthly|quarterly|annual)[\\W_]+(\\w+\\W+)?(maint|downtime|outage|shutdown|upgrade)).*|((cluster|system|under|(down )?for) )?maintenance( window)?\\W*(\\S*\\d.*)?)"}[5m]))) * 2 > count by (cluster) (max by (cluster, node) (last_over_time(hpc_slurm_node_state{state!="future"}[5m]) or hpc_slurm_node_last_known_info{state!="future"})) unless on (cluster) ((last_over_time(hpc_slurm_node_state{state!="future"}[5m]) or hpc_slurm_node_last_known_info{state!="future"}) unless on (cluster, node) (last_over_time(hpc_slurm_node_maintenance_info[5m]) or last_over_time(hpc_slurm_node_flag{flag="maintenance"}[5m]) or last_over_time(hpc_slurm_node_reason_info{reason=~"(?is)(planned|maint).*|(\\S*\\d\\S*\\s+|\\S+:\\s*|\\[[^\\]]*\\]\\s*|-\\s+)*\\W*((planned\\b|(scheduled|routine|regular|weekly|monthly|quarterly|annual)[\\W_]+(\\w+\\W+)?(maint|downtime|outage|shutdown|upgrade)).*|((cluster|system|under|(down )?for) )?maintenance( window)?\\W*(\\S*\\d.*)?)"}[5m]) or last_over_time(hpc_slurm_node_last_known_info{reason=~"(?is)(planned|maint).*|(\\S*\\d\\S*\\s+|\\S+:\\s*|\\[[^\\]]*\\]\\s*|-\\s+)*\\W*((planned\\b|(scheduled|routine|regular|weekly|monthly|quarterly|annual)[\\W_]+(\\w+\\W+)?(maint|downtime|outage|shutdown|upgrade)).*|((cluster|system|under|(down )?for) )?maintenance( window)?\\W*(\\S*\\d.*)?)"}[5m]) or last_over_time(hpc_slurm_node_state{state="down"}[5m]) or last_over_time(hpc_slurm_node_flag{flag=~"drain|fail"}[5m]) or hpc_slurm_node_last_known_info{state="down"} or hpc_slurm_node_last_known_info{flags=~".*(drain|fail).*"})) or (max by (cluster) (last_over_time(hpc_slurm_reservation_nodes[5m]) and last_over_time(hpc_slurm_reservation_maintenance[5m]) == 1 and last_over_time(hpc_slurm_reservation_start_timestamp_seconds[5m]) <= time() + 3600 and last_over_time(hpc_slurm_reservation_end_timestamp_seconds[5m]) > time()) >= count by (cluster) (max by (cluster, node) (last_over_time(hpc_slurm_node_state{state!="future"}[5m]))) unless on (cluster) last_over_time(hpc_slurm_listed_nodes[5m])) or ((max by (cluster) (last_over_time(hpc_slurm_reservation_nodes[1d]) and last_over_time(hpc_slurm_reservation_maintenance[1d]) == 1 and last_over_time(hpc_slurm_reservation_start_timestamp_seconds[1d]) <= time() + 3600 and last_over_time(hpc_slurm_reservation_end_timestamp_seconds[1d]) > time()) or count by (cluster) (max by (cluster, node) (last_over_time(hpc_slurm_node_maintenance_info[3h]) or last_over_time(hpc_slurm_node_flag{flag="maintenance"}[3h]) or last_over_time(hpc_slurm_node_reason_info{reason=~"(?is)(planned|maint).*|(\\S*\\d\\S*\\s+|\\S+:\\s*|\\[[^\\]]*\\]\\s*|-\\s+)*\\W*((planned\\b|(scheduled|routine|regular|weekly|monthly|quarterly|annual)[\\W_]+(\\w+\\W+)?(maint|downtime|outage|shutdown|upgrade)).*|((cluster|system|under|(down )?for) )?maintenance( window)?\\W*(\\S*\\d.*)?)"}[3h]) or last_over_time(hpc_slurm_node_last_known_info{reason=~"(?is)(planned|maint).*|(\\S*\\d\\S*\\s+|\\S+:\\s*|\\[[^\\]]*\\]\\s*|-\\s+)*\\W*((planned\\b|(scheduled|routine|regular|weekly|monthly|quarterly|annual)[\\W_]+(\\w+\\W+)?(maint|downtime|outage|shutdown|upgrade)).*|((cluster|system|under|(down )?for) )?maintenance( window)?\\W*(\\S*\\d.*)?)"}[3h]))) unless on (cluster) (last_over_time(hpc_slurm_reservation_end_timestamp_seconds[1d]) <= time() and last_over_time(hpc_slurm_reservation_maintenance[1d]) == 1)) * 2 > (max by (cluster) (last_over_time(hpc_slurm_listed_nodes[1d])) or max by (cluster) (max_over_time(hpc_slurm_up[4m])) == 0) and on (cluster) (max by (cluster) (max_over_time(hpc_slurm_up[4m])) == 0 unless on (cluster) hpc_slurm_node_last_known_info) unless on (cluster) ALERTS_FOR_STATE{alertname="SlurmUnreachable"}))
    for: 15m
    keep_firing_for: 10m
    labels:
      severity: warning
    annotations:
      summary: '{{ $labels.source }} has used {{ $value | humanizePercentage }} of its inodes'
      description: Find who has the most files by their quotas.
      runbook_url: http://alerter.invalid/runbook#sharedfilesysteminodesalmostfull
      dashboard_url: http://grafana.invalid/d/forewarn-storage?var-cluster={{ or (urlquery $labels.cluster) "" }}{{ with $labels.node
        }}&var-node={{ urlquery . }}{{ end }}
  - alert: SharedFilesystemInodesFull
    expr: |
      max by (cluster, source) (
        hpc_filesystem_shared_info * ignoring (source) group_left ()
        (1 - hpc_filesystem_inodes_free / hpc_filesystem_inodes unless hpc_filesystem_readonly == 1)
        unless on (cluster, node) max by (cluster, node) (hpc_slurm_node_maintenance_info or hpc_slurm_node_flag{flag="maintenance"} or hpc_slurm_node_reason_info{reason=~"(?is)(planned|maint).*|(\\S*\\d\\S*\\s+|\\S+:\\s*|\\[[^\\]]*\\]\\s*|-\\s+)*\\W*((planned\\b|(scheduled|routine|regular|weekly|monthly|quarterly|annual)[\\W_]+(\\w+\\W+)?(maint|downtime|outage|shutdown|upgrade)).*|((cluster|system|under|(down )?for) )?maintenance( window)?\\W*(\\S*\\d.*)?)"} or hpc_slurm_node_last_known_info{reason=~"(?is)(planned|maint).*|(\\S*\\d\\S*\\s+|\\S+:\\s*|\\[[^\\]]*\\]\\s*|-\\s+)*\\W*((planned\\b|(scheduled|routine|regular|weekly|monthly|quarterly|annual)[\\W_]+(\\w+\\W+)?(maint|downtime|outage|shutdown|upgrade)).*|((cluster|system|under|(down )?for) )?maintenance( window)?\\W*(\\S*\\d.*)?)"} or (last_over_time(hpc_slurm_node_maintenance_info[3h]) or last_over_time(hpc_slurm_node_flag{flag="maintenance"}[3h]) or last_over_time(hpc_slurm_node_reason_info{reason=~"(?is)(planned|maint).*|(\\S*\\d\\S*\\s+|\\S+:\\s*|\\[[^\\]]*\\]\\s*|-\\s+)*\\W*((planned\\b|(scheduled|routine|regular|weekly|monthly|quarterly|annual)[\\W_]+(\\w+\\W+)?(maint|downtime|outage|shutdown|upgrade)).*|((cluster|system|under|(down )?for) )?maintenance( window)?\\W*(\\S*\\d.*)?)"}[3h]) or last_over_time(hpc_slurm_node_last_known_info{reason=~"(?is)(planned|maint).*|(\\S*\\d\\S*\\s+|\\S+:\\s*|\\[[^\\]]*\\]\\s*|-\\s+)*\\W*((planned\\b|(scheduled|routine|regular|weekly|monthly|quarterly|annual)[\\W_]+(\\w+\\W+)?(maint|downtime|outage|shutdown|upgrade)).*|((cluster|system|under|(down )?for) )?maintenance( window)?\\W*(\\S*\\d.*)?)"}[3h])) and on (cluster) (last_over_time(hpc_slurm_up[3h]) unless on (cluster) (hpc_slurm_up == 1 or hpc_slurm_node_last_known_info)))
      ) > 0.99  # threshold (share)
      and on (cluster, source)
      count by (cluster, source) (max by (cluster, source, node) (hpc_filesystem_shared_info))
      >= on (cluster) group_left ()
      clamp_max(count by (cluster) (max by (cluster, node) (hpc_node_up == 1)) / 2, 10)
      unless on (cluster) (count by (cluster) (max by (cluster, node) (last_over_time(hpc_slurm_node_maintenance_info[5m]) or last_over_time(hpc_slurm_node_flag{flag="maintenance"}[5m]) or last_over_time(hpc_slurm_node_reason_info{reason=~"(?is)(planned|maint).*|(\\S*\\d\\S*\\s+|\\S+:\\s*|\\[[^\\]]*\\]\\s*|-\\s+)*\\W*((planned\\b|(scheduled|routine|regular|weekly|monthly|quarterly|annual)[\\W_]+(\\w+\\W+)?(maint|downtime|outage|shutdown|upgrade)).*|((cluster|system|under|(down )?for) )?maintenance( window)?\\W*(\\S*\\d.*)?)"}[5m]) or last_over_time(hpc_slurm_node_last_known_info{reason=~"(?is)(planned|maint).*|(\\S*\\d\\S*\\s+|\\S+:\\s*|\\[[^\\]]*\\]\\s*|-\\s+)*\\W*((planned\\b|(scheduled|routine|regular|weekly|monthly|quarterly|annual)[\\W_]+(\\w+\\W+)?(maint|downtime|outage|shutdown|upgrade)).*|((cluster|system|under|(down )?for) )?maintenance( window)?\\W*(\\S*\\d.*)?)"}[5m]))) * 2 > count by (cluster) (max by (cluster, node) (last_over_time(hpc_slurm_node_state{state!="future"}[5m]) or hpc_slurm_node_last_known_info{state!="future"})) unless on (cluster) ((last_over_time(hpc_slurm_node_state{state!="future"}[5m]) or hpc_slurm_node_last_known_info{state!="future"}) unless on (cluster, node) (last_over_time(hpc_slurm_node_maintenance_info[5m]) or last_over_time(hpc_slurm_node_flag{flag="maintenance"}[5m]) or last_over_time(hpc_slurm_node_reason_info{reason=~"(?is)(planned|maint).*|(\\S*\\d\\S*\\s+|\\S+:\\s*|\\[[^\\]]*\\]\\s*|-\\s+)*\\W*((planned\\b|(scheduled|routine|regular|weekly|monthly|quarterly|annual)[\\W_]+(\\w+\\W+)?(maint|downtime|outage|shutdown|upgrade)).*|((cluster|system|under|(down )?for) )?maintenance( window)?\\W*(\\S*\\d.*)?)"}[5m]) or last_over_time(hpc_slurm_node_last_known_info{reason=~"(?is)(planned|maint).*|(\\S*\\d\\S*\\s+|\\S+:\\s*|\\[[^\\]]*\\]\\s*|-\\s+)*\\W*((planned\\b|(scheduled|routine|regular|weekly|monthly|quarterly|annual)[\\W_]+(\\w+\\W+)?(maint|downtime|outage|shutdown|upgrade)).*|((cluster|system|under|(down )?for) )?maintenance( window)?\\W*(\\S*\\d.*)?)"}[5m]) or last_over_time(hpc_slurm_node_state{state="down"}[5m]) or last_over_time(hpc_slurm_node_flag{flag=~"drain|fail"}[5m]) or hpc_slurm_node_last_known_info{state="down"} or hpc_slurm_node_last_known_info{flags=~".*(drain|fail).*"})) or (max by (cluster) (last_over_time(hpc_slurm_reservation_nodes[5m]) and last_over_time(hpc_slurm_reservation_maintenance[5m]) == 1 and last_over_time(hpc_slurm_reservation_start_timestamp_seconds[5m]) <= time() + 3600 and last_over_time(hpc_slurm_reservation_end_timestamp_seconds[5m]) > time()) >= count by (cluster) (max by (cluster, node) (last_over_time(hpc_slurm_node_state{state!="future"}[5m]))) unless on (cluster) last_over_time(hpc_slurm_listed_nodes[5m])) or ((max by (cluster) (last_over_time(hpc_slurm_reservation_nodes[1d]) and last_over_time(hpc_slurm_reservation_maintenance[1d]) == 1 and last_over_time(hpc_slurm_reservation_start_timestamp_seconds[1d]) <= time() + 3600 and last_over_time(hpc_slurm_reservation_end_timestamp_seconds[1d]) > time()) or count by (cluster) (max by (cluster, node) (last_over_time(hpc_slurm_node_maintenance_info[3h]) or last_over_time(hpc_slurm_node_flag{flag="maintenance"}[3h]) or last_over_time(hpc_slurm_node_reason_info{reason=~"(?is)(planned|maint).*|(\\S*\\d\\S*\\s+|\\S+:\\s*|\\[[^\\]]*\\]\\s*|-\\s+)*\\W*((planned\\b|(scheduled|routine|regular|weekly|monthly|quarterly|annual)[\\W_]+(\\w+\\W+)?(maint|downtime|outage|shutdown|upgrade)).*|((cluster|system|under|(down )?for) )?maintenance( window)?\\W*(\\S*\\d.*)?)"}[3h]) or last_over_time(hpc_slurm_node_last_known_info{reason=~"(?is)(planned|maint).*|(\\S*\\d\\S*\\s+|\\S+:\\s*|\\[[^\\]]*\\]\\s*|-\\s+)*\\W*((planned\\b|(scheduled|routine|regular|weekly|monthly|quarterly|annual)[\\W_]+(\\w+\\W+)?(maint|downtime|outage|shutdown|upgrade)).*|((cluster|system|under|(down )?for) )?maintenance( window)?\\W*(\\S*\\d.*)?)"}[3h]))) unless on (cluster) (last_over_time(hpc_slurm_reservation_end_timestamp_seconds[1d]) <= time() and last_over_time(hpc_slurm_reservation_maintenance[1d]) == 1)) * 2 > (max by (cluster) (last_over_time(hpc_slurm_listed_nodes[1d])) or max by (cluster) (max_over_time(hpc_slurm_up[4m])) == 0) and on (cluster) (max by (cluster) (max_over_time(hpc_slurm_up[4m])) == 0 unless on (cluster) hpc_slurm_node_last_known_info) unless on (cluster) ALERTS_FOR_STATE{alertname="SlurmUnreachable"}))
    for: 5m
    keep_firing_for: 10m
    labels:
      severity: critical
    annotations:
      summary: '{{ $labels.source }} is out of inodes'
      description: Jobs that create files on it are failing, or soon will. Remove some files now.
      runbook_url: http://alerter.invalid/runbook#sharedfilesysteminodesfull
      dashboard_url: http://grafana.invalid/d/forewarn-storage?var-cluster={{ or (urlquery $labels.cluster) "" }}{{ with $labels.node
        }}&var-node={{ urlquery . }}{{ end }}
  - alert: SharedFilesystemReadOnly
    expr: |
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
        unless on (cluster, node) max by (cluster, node) (hpc_slurm_node_maintenance_info or hpc_slurm_node_flag{flag="maintenance"} or hpc_slurm_node_reason_info{reason=~"(?is)(planned|maint).*|(\\S*\\d\\S*\\s+|\\S+:\\s*|\\[[^\\]]*\\]\\s*|-\\s+)*\\W*((planned\\b|(scheduled|routine|regular|weekly|monthly|quarterly|annual)[\\W_]+(\\w+\\W+)?(maint|downtime|outage|shutdown|upgrade)).*|((cluster|system|under|(down )?for) )?maintenance( window)?\\W*(\\S*\\d.*)?)"} or hpc_slurm_node_last_known_info{reason=~"(?is)(planned|maint).*|(\\S*\\d\\S*\\s+|\\S+:\\s*|\\[[^\\]]*\\]\\s*|-\\s+)*\\W*((planned\\b|(scheduled|routine|regular|weekly|monthly|quarterly|annual)[\\W_]+(\\w+\\W+)?(maint|downtime|outage|shutdown|upgrade)).*|((cluster|system|under|(down )?for) )?maintenance( window)?\\W*(\\S*\\d.*)?)"} or (last_over_time(hpc_slurm_node_maintenance_info[3h]) or last_over_time(hpc_slurm_node_flag{flag="maintenance"}[3h]) or last_over_time(hpc_slurm_node_reason_info{reason=~"(?is)(planned|maint).*|(\\S*\\d\\S*\\s+|\\S+:\\s*|\\[[^\\]]*\\]\\s*|-\\s+)*\\W*((planned\\b|(scheduled|routine|regular|weekly|monthly|quarterly|annual)[\\W_]+(\\w+\\W+)?(maint|downtime|outage|shutdown|upgrade)).*|((cluster|system|under|(down )?for) )?maintenance( window)?\\W*(\\S*\\d.*)?)"}[3h]) or last_over_time(hpc_slurm_node_last_known_info{reason=~"(?is)(planned|maint).*|(\\S*\\d\\S*\\s+|\\S+:\\s*|\\[[^\\]]*\\]\\s*|-\\s+)*\\W*((planned\\b|(scheduled|routine|regular|weekly|monthly|quarterly|annual)[\\W_]+(\\w+\\W+)?(maint|downtime|outage|shutdown|upgrade)).*|((cluster|system|under|(down )?for) )?maintenance( window)?\\W*(\\S*\\d.*)?)"}[3h])) and on (cluster) (last_over_time(hpc_slurm_up[3h]) unless on (cluster) (hpc_slurm_up == 1 or hpc_slurm_node_last_known_info)))
      )
      unless on (cluster) (count by (cluster) (max by (cluster, node) (last_over_time(hpc_slurm_node_maintenance_info[5m]) or last_over_time(hpc_slurm_node_flag{flag="maintenance"}[5m]) or last_over_time(hpc_slurm_node_reason_info{reason=~"(?is)(planned|maint).*|(\\S*\\d\\S*\\s+|\\S+:\\s*|\\[[^\\]]*\\]\\s*|-\\s+)*\\W*((planned\\b|(scheduled|routine|regular|weekly|monthly|quarterly|annual)[\\W_]+(\\w+\\W+)?(maint|downtime|outage|shutdown|upgrade)).*|((cluster|system|under|(down )?for) )?maintenance( window)?\\W*(\\S*\\d.*)?)"}[5m]) or last_over_time(hpc_slurm_node_last_known_info{reason=~"(?is)(planned|maint).*|(\\S*\\d\\S*\\s+|\\S+:\\s*|\\[[^\\]]*\\]\\s*|-\\s+)*\\W*((planned\\b|(scheduled|routine|regular|weekly|monthly|quarterly|annual)[\\W_]+(\\w+\\W+)?(maint|downtime|outage|shutdown|upgrade)).*|((cluster|system|under|(down )?for) )?maintenance( window)?\\W*(\\S*\\d.*)?)"}[5m]))) * 2 > count by (cluster) (max by (cluster, node) (last_over_time(hpc_slurm_node_state{state!="future"}[5m]) or hpc_slurm_node_last_known_info{state!="future"})) unless on (cluster) ((last_over_time(hpc_slurm_node_state{state!="future"}[5m]) or hpc_slurm_node_last_known_info{state!="future"}) unless on (cluster, node) (last_over_time(hpc_slurm_node_maintenance_info[5m]) or last_over_time(hpc_slurm_node_flag{flag="maintenance"}[5m]) or last_over_time(hpc_slurm_node_reason_info{reason=~"(?is)(planned|maint).*|(\\S*\\d\\S*\\s+|\\S+:\\s*|\\[[^\\]]*\\]\\s*|-\\s+)*\\W*((planned\\b|(scheduled|routine|regular|weekly|monthly|quarterly|annual)[\\W_]+(\\w+\\W+)?(maint|downtime|outage|shutdown|upgrade)).*|((cluster|system|under|(down )?for) )?maintenance( window)?\\W*(\\S*\\d.*)?)"}[5m]) or last_over_time(hpc_slurm_node_last_known_info{reason=~"(?is)(planned|maint).*|(\\S*\\d\\S*\\s+|\\S+:\\s*|\\[[^\\]]*\\]\\s*|-\\s+)*\\W*((planned\\b|(scheduled|routine|regular|weekly|monthly|quarterly|annual)[\\W_]+(\\w+\\W+)?(maint|downtime|outage|shutdown|upgrade)).*|((cluster|system|under|(down )?for) )?maintenance( window)?\\W*(\\S*\\d.*)?)"}[5m]) or last_over_time(hpc_slurm_node_state{state="down"}[5m]) or last_over_time(hpc_slurm_node_flag{flag=~"drain|fail"}[5m]) or hpc_slurm_node_last_known_info{state="down"} or hpc_slurm_node_last_known_info{flags=~".*(drain|fail).*"})) or (max by (cluster) (last_over_time(hpc_slurm_reservation_nodes[5m]) and last_over_time(hpc_slurm_reservation_maintenance[5m]) == 1 and last_over_time(hpc_slurm_reservation_start_timestamp_seconds[5m]) <= time() + 3600 and last_over_time(hpc_slurm_reservation_end_timestamp_seconds[5m]) > time()) >= count by (cluster) (max by (cluster, node) (last_over_time(hpc_slurm_node_state{state!="future"}[5m]))) unless on (cluster) last_over_time(hpc_slurm_listed_nodes[5m])) or ((max by (cluster) (last_over_time(hpc_slurm_reservation_nodes[1d]) and last_over_time(hpc_slurm_reservation_maintenance[1d]) == 1 and last_over_time(hpc_slurm_reservation_start_timestamp_seconds[1d]) <= time() + 3600 and last_over_time(hpc_slurm_reservation_end_timestamp_seconds[1d]) > time()) or count by (cluster) (max by (cluster, node) (last_over_time(hpc_slurm_node_maintenance_info[3h]) or last_over_time(hpc_slurm_node_flag{flag="maintenance"}[3h]) or last_over_time(hpc_slurm_node_reason_info{reason=~"(?is)(planned|maint).*|(\\S*\\d\\S*\\s+|\\S+:\\s*|\\[[^\\]]*\\]\\s*|-\\s+)*\\W*((planned\\b|(scheduled|routine|regular|weekly|monthly|quarterly|annual)[\\W_]+(\\w+\\W+)?(maint|downtime|outage|shutdown|upgrade)).*|((cluster|system|under|(down )?for) )?maintenance( window)?\\W*(\\S*\\d.*)?)"}[3h]) or last_over_time(hpc_slurm_node_last_known_info{reason=~"(?is)(planned|maint).*|(\\S*\\d\\S*\\s+|\\S+:\\s*|\\[[^\\]]*\\]\\s*|-\\s+)*\\W*((planned\\b|(scheduled|routine|regular|weekly|monthly|quarterly|annual)[\\W_]+(\\w+\\W+)?(maint|downtime|outage|shutdown|upgrade)).*|((cluster|system|under|(down )?for) )?maintenance( window)?\\W*(\\S*\\d.*)?)"}[3h]))) unless on (cluster) (last_over_time(hpc_slurm_reservation_end_timestamp_seconds[1d]) <= time() and last_over_time(hpc_slurm_reservation_maintenance[1d]) == 1)) * 2 > (max by (cluster) (last_over_time(hpc_slurm_listed_nodes[1d])) or max by (cluster) (max_over_time(hpc_slurm_up[4m])) == 0) and on (cluster) (max by (cluster) (max_over_time(hpc_slurm_up[4m])) == 0 unless on (cluster) hpc_slurm_node_last_known_info) unless on (cluster) ALERTS_FOR_STATE{alertname="SlurmUnreachable"}))
    for: 5m
    labels:
      severity: warning
    annotations:
      summary: '{{ $labels.source }} has turned read-only on {{ $value }} of its nodes'
      description: Jobs there cannot write to it. Check its servers, and `journalctl -k` on a node.
      runbook_url: http://alerter.invalid/runbook#sharedfilesystemreadonly
      dashboard_url: http://grafana.invalid/d/forewarn-storage?var-cluster={{ or (urlquery $labels.cluster) "" }}{{ with $labels.node
        }}&var-node={{ urlquery . }}{{ end }}
  - alert: SharedFilesystemHung
    expr: |
      count by (cluster, source) (
        max by (cluster, source, node) (hpc_filesystem_shared_info and ignoring (source) hpc_filesystem_hung == 1)
        unless on (cluster, node) max by (cluster, node) (hpc_slurm_node_maintenance_info or hpc_slurm_node_flag{flag="maintenance"} or hpc_slurm_node_reason_info{reason=~"(?is)(planned|maint).*|(\\S*\\d\\S*\\s+|\\S+:\\s*|\\[[^\\]]*\\]\\s*|-\\s+)*\\W*((planned\\b|(scheduled|routine|regular|weekly|monthly|quarterly|annual)[\\W_]+(\\w+\\W+)?(maint|downtime|outage|shutdown|upgrade)).*|((cluster|system|under|(down )?for) )?maintenance( window)?\\W*(\\S*\\d.*)?)"} or hpc_slurm_node_last_known_info{reason=~"(?is)(planned|maint).*|(\\S*\\d\\S*\\s+|\\S+:\\s*|\\[[^\\]]*\\]\\s*|-\\s+)*\\W*((planned\\b|(scheduled|routine|regular|weekly|monthly|quarterly|annual)[\\W_]+(\\w+\\W+)?(maint|downtime|outage|shutdown|upgrade)).*|((cluster|system|under|(down )?for) )?maintenance( window)?\\W*(\\S*\\d.*)?)"} or (last_over_time(hpc_slurm_node_maintenance_info[3h]) or last_over_time(hpc_slurm_node_flag{flag="maintenance"}[3h]) or last_over_time(hpc_slurm_node_reason_info{reason=~"(?is)(planned|maint).*|(\\S*\\d\\S*\\s+|\\S+:\\s*|\\[[^\\]]*\\]\\s*|-\\s+)*\\W*((planned\\b|(scheduled|routine|regular|weekly|monthly|quarterly|annual)[\\W_]+(\\w+\\W+)?(maint|downtime|outage|shutdown|upgrade)).*|((cluster|system|under|(down )?for) )?maintenance( window)?\\W*(\\S*\\d.*)?)"}[3h]) or last_over_time(hpc_slurm_node_last_known_info{reason=~"(?is)(planned|maint).*|(\\S*\\d\\S*\\s+|\\S+:\\s*|\\[[^\\]]*\\]\\s*|-\\s+)*\\W*((planned\\b|(scheduled|routine|regular|weekly|monthly|quarterly|annual)[\\W_]+(\\w+\\W+)?(maint|downtime|outage|shutdown|upgrade)).*|((cluster|system|under|(down )?for) )?maintenance( window)?\\W*(\\S*\\d.*)?)"}[3h])) and on (cluster) (last_over_time(hpc_slurm_up[3h]) unless on (cluster) (hpc_slurm_up == 1 or hpc_slurm_node_last_known_info)))
      )
      >= clamp_min(
        clamp_max(count by (cluster, source) (max by (cluster, source, node) (hpc_filesystem_shared_info)), 500)
        * 0.1,  # threshold (share)
        3
      )
      unless on (cluster) (count by (cluster) (max by (cluster, node) (last_over_time(hpc_slurm_node_maintenance_info[5m]) or last_over_time(hpc_slurm_node_flag{flag="maintenance"}[5m]) or last_over_time(hpc_slurm_node_reason_info{reason=~"(?is)(planned|maint).*|(\\S*\\d\\S*\\s+|\\S+:\\s*|\\[[^\\]]*\\]\\s*|-\\s+)*\\W*((planned\\b|(scheduled|routine|regular|weekly|monthly|quarterly|annual)[\\W_]+(\\w+\\W+)?(maint|downtime|outage|shutdown|upgrade)).*|((cluster|system|under|(down )?for) )?maintenance( window)?\\W*(\\S*\\d.*)?)"}[5m]) or last_over_time(hpc_slurm_node_last_known_info{reason=~"(?is)(planned|maint).*|(\\S*\\d\\S*\\s+|\\S+:\\s*|\\[[^\\]]*\\]\\s*|-\\s+)*\\W*((planned\\b|(scheduled|routine|regular|weekly|monthly|quarterly|annual)[\\W_]+(\\w+\\W+)?(maint|downtime|outage|shutdown|upgrade)).*|((cluster|system|under|(down )?for) )?maintenance( window)?\\W*(\\S*\\d.*)?)"}[5m]))) * 2 > count by (cluster) (max by (cluster, node) (last_over_time(hpc_slurm_node_state{state!="future"}[5m]) or hpc_slurm_node_last_known_info{state!="future"})) unless on (cluster) ((last_over_time(hpc_slurm_node_state{state!="future"}[5m]) or hpc_slurm_node_last_known_info{state!="future"}) unless on (cluster, node) (last_over_time(hpc_slurm_node_maintenance_info[5m]) or last_over_time(hpc_slurm_node_flag{flag="maintenance"}[5m]) or last_over_time(hpc_slurm_node_reason_info{reason=~"(?is)(planned|maint).*|(\\S*\\d\\S*\\s+|\\S+:\\s*|\\[[^\\]]*\\]\\s*|-\\s+)*\\W*((planned\\b|(scheduled|routine|regular|weekly|monthly|quarterly|annual)[\\W_]+(\\w+\\W+)?(maint|downtime|outage|shutdown|upgrade)).*|((cluster|system|under|(down )?for) )?maintenance( window)?\\W*(\\S*\\d.*)?)"}[5m]) or last_over_time(hpc_slurm_node_last_known_info{reason=~"(?is)(planned|maint).*|(\\S*\\d\\S*\\s+|\\S+:\\s*|\\[[^\\]]*\\]\\s*|-\\s+)*\\W*((planned\\b|(scheduled|routine|regular|weekly|monthly|quarterly|annual)[\\W_]+(\\w+\\W+)?(maint|downtime|outage|shutdown|upgrade)).*|((cluster|system|under|(down )?for) )?maintenance( window)?\\W*(\\S*\\d.*)?)"}[5m]) or last_over_time(hpc_slurm_node_state{state="down"}[5m]) or last_over_time(hpc_slurm_node_flag{flag=~"drain|fail"}[5m]) or hpc_slurm_node_last_known_info{state="down"} or hpc_slurm_node_last_known_info{flags=~".*(drain|fail).*"})) or (max by (cluster) (last_over_time(hpc_slurm_reservation_nodes[5m]) and last_over_time(hpc_slurm_reservation_maintenance[5m]) == 1 and last_over_time(hpc_slurm_reservation_start_timestamp_seconds[5m]) <= time() + 3600 and last_over_time(hpc_slurm_reservation_end_timestamp_seconds[5m]) > time()) >= count by (cluster) (max by (cluster, node) (last_over_time(hpc_slurm_node_state{state!="future"}[5m]))) unless on (cluster) last_over_time(hpc_slurm_listed_nodes[5m])) or ((max by (cluster) (last_over_time(hpc_slurm_reservation_nodes[1d]) and last_over_time(hpc_slurm_reservation_maintenance[1d]) == 1 and last_over_time(hpc_slurm_reservation_start_timestamp_seconds[1d]) <= time() + 3600 and last_over_time(hpc_slurm_reservation_end_timestamp_seconds[1d]) > time()) or count by (cluster) (max by (cluster, node) (last_over_time(hpc_slurm_node_maintenance_info[3h]) or last_over_time(hpc_slurm_node_flag{flag="maintenance"}[3h]) or last_over_time(hpc_slurm_node_reason_info{reason=~"(?is)(planned|maint).*|(\\S*\\d\\S*\\s+|\\S+:\\s*|\\[[^\\]]*\\]\\s*|-\\s+)*\\W*((planned\\b|(scheduled|routine|regular|weekly|monthly|quarterly|annual)[\\W_]+(\\w+\\W+)?(maint|downtime|outage|shutdown|upgrade)).*|((cluster|system|under|(down )?for) )?maintenance( window)?\\W*(\\S*\\d.*)?)"}[3h]) or last_over_time(hpc_slurm_node_last_known_info{reason=~"(?is)(planned|maint).*|(\\S*\\d\\S*\\s+|\\S+:\\s*|\\[[^\\]]*\\]\\s*|-\\s+)*\\W*((planned\\b|(scheduled|routine|regular|weekly|monthly|quarterly|annual)[\\W_]+(\\w+\\W+)?(maint|downtime|outage|shutdown|upgrade)).*|((cluster|system|under|(down )?for) )?maintenance( window)?\\W*(\\S*\\d.*)?)"}[3h]))) unless on (cluster) (last_over_time(hpc_slurm_reservation_end_timestamp_seconds[1d]) <= time() and last_over_time(hpc_slurm_reservation_maintenance[1d]) == 1)) * 2 > (max by (cluster) (last_over_time(hpc_slurm_listed_nodes[1d])) or max by (cluster) (max_over_time(hpc_slurm_up[4m])) == 0) and on (cluster) (max by (cluster) (max_over_time(hpc_slurm_up[4m])) == 0 unless on (cluster) hpc_slurm_node_last_known_info) unless on (cluster) ALERTS_FOR_STATE{alertname="SlurmUnreachable"}))
    for: 5m
    keep_firing_for: 10m
    labels:
      severity: critical
    annotations:
      summary: '{{ $labels.source }} does not answer on {{ $value }} nodes'
      description: Every job that touches it hangs. Check its servers and their network.
      runbook_url: http://alerter.invalid/runbook#sharedfilesystemhung
      dashboard_url: http://grafana.invalid/d/forewarn-storage?var-cluster={{ or (urlquery $labels.cluster) "" }}{{ with $labels.node
        }}&var-node={{ urlquery . }}{{ end }}
  - alert: SharedFilesystemUnreadable
    expr: |
      count by (cluster, source) (
        max by (cluster, source, node) (
          (
            hpc_filesystem_shared_info and ignoring (source) last_over_time(hpc_filesystem_size_bytes[1h])
            or hpc_filesystem_shared_info and on (cluster, source) ALERTS{alertname="SharedFilesystemUnreadable"}
          )
          and ignoring (source) hpc_filesystem_unreadable == 1
        )
        unless on (cluster, node) max by (cluster, node) (hpc_slurm_node_maintenance_info or hpc_slurm_node_flag{flag="maintenance"} or hpc_slurm_node_reason_info{reason=~"(?is)(planned|maint).*|(\\S*\\d\\S*\\s+|\\S+:\\s*|\\[[^\\]]*\\]\\s*|-\\s+)*\\W*((planned\\b|(scheduled|routine|regular|weekly|monthly|quarterly|annual)[\\W_]+(\\w+\\W+)?(maint|downtime|outage|shutdown|upgrade)).*|((cluster|system|under|(down )?for) )?maintenance( window)?\\W*(\\S*\\d.*)?)"} or hpc_slurm_node_last_known_info{reason=~"(?is)(planned|maint).*|(\\S*\\d\\S*\\s+|\\S+:\\s*|\\[[^\\]]*\\]\\s*|-\\s+)*\\W*((planned\\b|(scheduled|routine|regular|weekly|monthly|quarterly|annual)[\\W_]+(\\w+\\W+)?(maint|downtime|outage|shutdown|upgrade)).*|((cluster|system|under|(down )?for) )?maintenance( window)?\\W*(\\S*\\d.*)?)"} or (last_over_time(hpc_slurm_node_maintenance_info[3h]) or last_over_time(hpc_slurm_node_flag{flag="maintenance"}[3h]) or last_over_time(hpc_slurm_node_reason_info{reason=~"(?is)(planned|maint).*|(\\S*\\d\\S*\\s+|\\S+:\\s*|\\[[^\\]]*\\]\\s*|-\\s+)*\\W*((planned\\b|(scheduled|routine|regular|weekly|monthly|quarterly|annual)[\\W_]+(\\w+\\W+)?(maint|downtime|outage|shutdown|upgrade)).*|((cluster|system|under|(down )?for) )?maintenance( window)?\\W*(\\S*\\d.*)?)"}[3h]) or last_over_time(hpc_slurm_node_last_known_info{reason=~"(?is)(planned|maint).*|(\\S*\\d\\S*\\s+|\\S+:\\s*|\\[[^\\]]*\\]\\s*|-\\s+)*\\W*((planned\\b|(scheduled|routine|regular|weekly|monthly|quarterly|annual)[\\W_]+(\\w+\\W+)?(maint|downtime|outage|shutdown|upgrade)).*|((cluster|system|under|(down )?for) )?maintenance( window)?\\W*(\\S*\\d.*)?)"}[3h])) and on (cluster) (last_over_time(hpc_slurm_up[3h]) unless on (cluster) (hpc_slurm_up == 1 or hpc_slurm_node_last_known_info)))
      )
      unless on (cluster) (count by (cluster) (max by (cluster, node) (last_over_time(hpc_slurm_node_maintenance_info[5m]) or last_over_time(hpc_slurm_node_flag{flag="maintenance"}[5m]) or last_over_time(hpc_slurm_node_reason_info{reason=~"(?is)(planned|maint).*|(\\S*\\d\\S*\\s+|\\S+:\\s*|\\[[^\\]]*\\]\\s*|-\\s+)*\\W*((planned\\b|(scheduled|routine|regular|weekly|monthly|quarterly|annual)[\\W_]+(\\w+\\W+)?(maint|downtime|outage|shutdown|upgrade)).*|((cluster|system|under|(down )?for) )?maintenance( window)?\\W*(\\S*\\d.*)?)"}[5m]) or last_over_time(hpc_slurm_node_last_known_info{reason=~"(?is)(planned|maint).*|(\\S*\\d\\S*\\s+|\\S+:\\s*|\\[[^\\]]*\\]\\s*|-\\s+)*\\W*((planned\\b|(scheduled|routine|regular|weekly|monthly|quarterly|annual)[\\W_]+(\\w+\\W+)?(maint|downtime|outage|shutdown|upgrade)).*|((cluster|system|under|(down )?for) )?maintenance( window)?\\W*(\\S*\\d.*)?)"}[5m]))) * 2 > count by (cluster) (max by (cluster, node) (last_over_time(hpc_slurm_node_state{state!="future"}[5m]) or hpc_slurm_node_last_known_info{state!="future"})) unless on (cluster) ((last_over_time(hpc_slurm_node_state{state!="future"}[5m]) or hpc_slurm_node_last_known_info{state!="future"}) unless on (cluster, node) (last_over_time(hpc_slurm_node_maintenance_info[5m]) or last_over_time(hpc_slurm_node_flag{flag="maintenance"}[5m]) or last_over_time(hpc_slurm_node_reason_info{reason=~"(?is)(planned|maint).*|(\\S*\\d\\S*\\s+|\\S+:\\s*|\\[[^\\]]*\\]\\s*|-\\s+)*\\W*((planned\\b|(scheduled|routine|regular|weekly|monthly|quarterly|annual)[\\W_]+(\\w+\\W+)?(maint|downtime|outage|shutdown|upgrade)).*|((cluster|system|under|(down )?for) )?maintenance( window)?\\W*(\\S*\\d.*)?)"}[5m]) or last_over_time(hpc_slurm_node_last_known_info{reason=~"(?is)(planned|maint).*|(\\S*\\d\\S*\\s+|\\S+:\\s*|\\[[^\\]]*\\]\\s*|-\\s+)*\\W*((planned\\b|(scheduled|routine|regular|weekly|monthly|quarterly|annual)[\\W_]+(\\w+\\W+)?(maint|downtime|outage|shutdown|upgrade)).*|((cluster|system|under|(down )?for) )?maintenance( window)?\\W*(\\S*\\d.*)?)"}[5m]) or last_over_time(hpc_slurm_node_state{state="down"}[5m]) or last_over_time(hpc_slurm_node_flag{flag=~"drain|fail"}[5m]) or hpc_slurm_node_last_known_info{state="down"} or hpc_slurm_node_last_known_info{flags=~".*(drain|fail).*"})) or (max by (cluster) (last_over_time(hpc_slurm_reservation_nodes[5m]) and last_over_time(hpc_slurm_reservation_maintenance[5m]) == 1 and last_over_time(hpc_slurm_reservation_start_timestamp_seconds[5m]) <= time() + 3600 and last_over_time(hpc_slurm_reservation_end_timestamp_seconds[5m]) > time()) >= count by (cluster) (max by (cluster, node) (last_over_time(hpc_slurm_node_state{state!="future"}[5m]))) unless on (cluster) last_over_time(hpc_slurm_listed_nodes[5m])) or ((max by (cluster) (last_over_time(hpc_slurm_reservation_nodes[1d]) and last_over_time(hpc_slurm_reservation_maintenance[1d]) == 1 and last_over_time(hpc_slurm_reservation_start_timestamp_seconds[1d]) <= time() + 3600 and last_over_time(hpc_slurm_reservation_end_timestamp_seconds[1d]) > time()) or count by (cluster) (max by (cluster, node) (last_over_time(hpc_slurm_node_maintenance_info[3h]) or last_over_time(hpc_slurm_node_flag{flag="maintenance"}[3h]) or last_over_time(hpc_slurm_node_reason_info{reason=~"(?is)(planned|maint).*|(\\S*\\d\\S*\\s+|\\S+:\\s*|\\[[^\\]]*\\]\\s*|-\\s+)*\\W*((planned\\b|(scheduled|routine|regular|weekly|monthly|quarterly|annual)[\\W_]+(\\w+\\W+)?(maint|downtime|outage|shutdown|upgrade)).*|((cluster|system|under|(down )?for) )?maintenance( window)?\\W*(\\S*\\d.*)?)"}[3h]) or last_over_time(hpc_slurm_node_last_known_info{reason=~"(?is)(planned|maint).*|(\\S*\\d\\S*\\s+|\\S+:\\s*|\\[[^\\]]*\\]\\s*|-\\s+)*\\W*((planned\\b|(scheduled|routine|regular|weekly|monthly|quarterly|annual)[\\W_]+(\\w+\\W+)?(maint|downtime|outage|shutdown|upgrade)).*|((cluster|system|under|(down )?for) )?maintenance( window)?\\W*(\\S*\\d.*)?)"}[3h]))) unless on (cluster) (last_over_time(hpc_slurm_reservation_end_timestamp_seconds[1d]) <= time() and last_over_time(hpc_slurm_reservation_maintenance[1d]) == 1)) * 2 > (max by (cluster) (last_over_time(hpc_slurm_listed_nodes[1d])) or max by (cluster) (max_over_time(hpc_slurm_up[4m])) == 0) and on (cluster) (max by (cluster) (max_over_time(hpc_slurm_up[4m])) == 0 unless on (cluster) hpc_slurm_node_last_known_info) unless on (cluster) ALERTS_FOR_STATE{alertname="SlurmUnreachable"}))
    for: 10m
    labels:
      severity: warning
    annotations:
      summary: '{{ $labels.source }} has begun to give errors on {{ $value }} of its nodes'
      description: Its handles may be stale. Check the server's exports, then mount it again.
      runbook_url: http://alerter.invalid/runbook#sharedfilesystemunreadable
      dashboard_url: http://grafana.invalid/d/forewarn-storage?var-cluster={{ or (urlquery $labels.cluster) "" }}{{ with $labels.node
        }}&var-node={{ urlquery . }}{{ end }}
  - alert: NfsSlow
    expr: |
      sum by (cluster, source) (
        hpc_filesystem_shared_info
        * ignoring (fstype, source) group_left () rate(hpc_node_nfs_round_trip_seconds_total[5m])
        unless on (cluster, node) max by (cluster, node) (hpc_slurm_node_maintenance_info or hpc_slurm_node_flag{flag="maintenance"} or hpc_slurm_node_reason_info{reason=~"(?is)(planned|maint).*|(\\S*\\d\\S*\\s+|\\S+:\\s*|\\[[^\\]]*\\]\\s*|-\\s+)*\\W*((planned\\b|(scheduled|routine|regular|weekly|monthly|quarterly|annual)[\\W_]+(\\w+\\W+)?(maint|downtime|outage|shutdown|upgrade)).*|((cluster|system|under|(down )?for) )?maintenance( window)?\\W*(\\S*\\d.*)?)"} or hpc_slurm_node_last_known_info{reason=~"(?is)(planned|maint).*|(\\S*\\d\\S*\\s+|\\S+:\\s*|\\[[^\\]]*\\]\\s*|-\\s+)*\\W*((planned\\b|(scheduled|routine|regular|weekly|monthly|quarterly|annual)[\\W_]+(\\w+\\W+)?(maint|downtime|outage|shutdown|upgrade)).*|((cluster|system|under|(down )?for) )?maintenance( window)?\\W*(\\S*\\d.*)?)"} or (last_over_time(hpc_slurm_node_maintenance_info[3h]) or last_over_time(hpc_slurm_node_flag{flag="maintenance"}[3h]) or last_over_time(hpc_slurm_node_reason_info{reason=~"(?is)(planned|maint).*|(\\S*\\d\\S*\\s+|\\S+:\\s*|\\[[^\\]]*\\]\\s*|-\\s+)*\\W*((planned\\b|(scheduled|routine|regular|weekly|monthly|quarterly|annual)[\\W_]+(\\w+\\W+)?(maint|downtime|outage|shutdown|upgrade)).*|((cluster|system|under|(down )?for) )?maintenance( window)?\\W*(\\S*\\d.*)?)"}[3h]) or last_over_time(hpc_slurm_node_last_known_info{reason=~"(?is)(planned|maint).*|(\\S*\\d\\S*\\s+|\\S+:\\s*|\\[[^\\]]*\\]\\s*|-\\s+)*\\W*((planned\\b|(scheduled|routine|regular|weekly|monthly|quarterly|annual)[\\W_]+(\\w+\\W+)?(maint|downtime|outage|shutdown|upgrade)).*|((cluster|system|under|(down )?for) )?maintenance( window)?\\W*(\\S*\\d.*)?)"}[3h])) and on (cluster) (last_over_time(hpc_slurm_up[3h]) unless on (cluster) (hpc_slurm_up == 1 or hpc_slurm_node_last_known_info)))
      )
      / (
        sum by (cluster, source) (
          hpc_filesystem_shared_info
          * ignoring (fstype, source) group_left () rate(hpc_node_nfs_operations_total[5m])
          unless on (cluster, node) max by (cluster, node) (hpc_slurm_node_maintenance_info or hpc_slurm_node_flag{flag="maintenance"} or hpc_slurm_node_reason_info{reason=~"(?is)(planned|maint).*|(\\S*\\d\\S*\\s+|\\S+:\\s*|\\[[^\\]]*\\]\\s*|-\\s+)*\\W*((planned\\b|(scheduled|routine|regular|weekly|monthly|quarterly|annual)[\\W_]+(\\w+\\W+)?(maint|downtime|outage|shutdown|upgrade)).*|((cluster|system|under|(down )?for) )?maintenance( window)?\\W*(\\S*\\d.*)?)"} or hpc_slurm_node_last_known_info{reason=~"(?is)(planned|maint).*|(\\S*\\d\\S*\\s+|\\S+:\\s*|\\[[^\\]]*\\]\\s*|-\\s+)*\\W*((planned\\b|(scheduled|routine|regular|weekly|monthly|quarterly|annual)[\\W_]+(\\w+\\W+)?(maint|downtime|outage|shutdown|upgrade)).*|((cluster|system|under|(down )?for) )?maintenance( window)?\\W*(\\S*\\d.*)?)"} or (last_over_time(hpc_slurm_node_maintenance_info[3h]) or last_over_time(hpc_slurm_node_flag{flag="maintenance"}[3h]) or last_over_time(hpc_slurm_node_reason_info{reason=~"(?is)(planned|maint).*|(\\S*\\d\\S*\\s+|\\S+:\\s*|\\[[^\\]]*\\]\\s*|-\\s+)*\\W*((planned\\b|(scheduled|routine|regular|weekly|monthly|quarterly|annual)[\\W_]+(\\w+\\W+)?(maint|downtime|outage|shutdown|upgrade)).*|((cluster|system|under|(down )?for) )?maintenance( window)?\\W*(\\S*\\d.*)?)"}[3h]) or last_over_time(hpc_slurm_node_last_known_info{reason=~"(?is)(planned|maint).*|(\\S*\\d\\S*\\s+|\\S+:\\s*|\\[[^\\]]*\\]\\s*|-\\s+)*\\W*((planned\\b|(scheduled|routine|regular|weekly|monthly|quarterly|annual)[\\W_]+(\\w+\\W+)?(maint|downtime|outage|shutdown|upgrade)).*|((cluster|system|under|(down )?for) )?maintenance( window)?\\W*(\\S*\\d.*)?)"}[3h])) and on (cluster) (last_over_time(hpc_slurm_up[3h]) unless on (cluster) (hpc_slurm_up == 1 or hpc_slurm_node_last_known_info)))
        ) > 1
      ) > 0.25  # threshold
      unless on (cluster) (count by (cluster) (max by (cluster, node) (last_over_time(hpc_slurm_node_maintenance_info[5m]) or last_over_time(hpc_slurm_node_flag{flag="maintenance"}[5m]) or last_over_time(hpc_slurm_node_reason_info{reason=~"(?is)(planned|maint).*|(\\S*\\d\\S*\\s+|\\S+:\\s*|\\[[^\\]]*\\]\\s*|-\\s+)*\\W*((planned\\b|(scheduled|routine|regular|weekly|monthly|quarterly|annual)[\\W_]+(\\w+\\W+)?(maint|downtime|outage|shutdown|upgrade)).*|((cluster|system|under|(down )?for) )?maintenance( window)?\\W*(\\S*\\d.*)?)"}[5m]) or last_over_time(hpc_slurm_node_last_known_info{reason=~"(?is)(planned|maint).*|(\\S*\\d\\S*\\s+|\\S+:\\s*|\\[[^\\]]*\\]\\s*|-\\s+)*\\W*((planned\\b|(scheduled|routine|regular|weekly|monthly|quarterly|annual)[\\W_]+(\\w+\\W+)?(maint|downtime|outage|shutdown|upgrade)).*|((cluster|system|under|(down )?for) )?maintenance( window)?\\W*(\\S*\\d.*)?)"}[5m]))) * 2 > count by (cluster) (max by (cluster, node) (last_over_time(hpc_slurm_node_state{state!="future"}[5m]) or hpc_slurm_node_last_known_info{state!="future"})) unless on (cluster) ((last_over_time(hpc_slurm_node_state{state!="future"}[5m]) or hpc_slurm_node_last_known_info{state!="future"}) unless on (cluster, node) (last_over_time(hpc_slurm_node_maintenance_info[5m]) or last_over_time(hpc_slurm_node_flag{flag="maintenance"}[5m]) or last_over_time(hpc_slurm_node_reason_info{reason=~"(?is)(planned|maint).*|(\\S*\\d\\S*\\s+|\\S+:\\s*|\\[[^\\]]*\\]\\s*|-\\s+)*\\W*((planned\\b|(scheduled|routine|regular|weekly|monthly|quarterly|annual)[\\W_]+(\\w+\\W+)?(maint|downtime|outage|shutdown|upgrade)).*|((cluster|system|under|(down )?for) )?maintenance( window)?\\W*(\\S*\\d.*)?)"}[5m]) or last_over_time(hpc_slurm_node_last_known_info{reason=~"(?is)(planned|maint).*|(\\S*\\d\\S*\\s+|\\S+:\\s*|\\[[^\\]]*\\]\\s*|-\\s+)*\\W*((planned\\b|(scheduled|routine|regular|weekly|monthly|quarterly|annual)[\\W_]+(\\w+\\W+)?(maint|downtime|outage|shutdown|upgrade)).*|((cluster|system|under|(down )?for) )?maintenance( window)?\\W*(\\S*\\d.*)?)"}[5m]) or last_over_time(hpc_slurm_node_state{state="down"}[5m]) or last_over_time(hpc_slurm_node_flag{flag=~"drain|fail"}[5m]) or hpc_slurm_node_last_known_info{state="down"} or hpc_slurm_node_last_known_info{flags=~".*(drain|fail).*"})) or (max by (cluster) (last_over_time(hpc_slurm_reservation_nodes[5m]) and last_over_time(hpc_slurm_reservation_maintenance[5m]) == 1 and last_over_time(hpc_slurm_reservation_start_timestamp_seconds[5m]) <= time() + 3600 and last_over_time(hpc_slurm_reservation_end_timestamp_seconds[5m]) > time()) >= count by (cluster) (max by (cluster, node) (last_over_time(hpc_slurm_node_state{state!="future"}[5m]))) unless on (cluster) last_over_time(hpc_slurm_listed_nodes[5m])) or ((max by (cluster) (last_over_time(hpc_slurm_reservation_nodes[1d]) and last_over_time(hpc_slurm_reservation_maintenance[1d]) == 1 and last_over_time(hpc_slurm_reservation_start_timestamp_seconds[1d]) <= time() + 3600 and last_over_time(hpc_slurm_reservation_end_timestamp_seconds[1d]) > time()) or count by (cluster) (max by (cluster, node) (last_over_time(hpc_slurm_node_maintenance_info[3h]) or last_over_time(hpc_slurm_node_flag{flag="maintenance"}[3h]) or last_over_time(hpc_slurm_node_reason_info{reason=~"(?is)(planned|maint).*|(\\S*\\d\\S*\\s+|\\S+:\\s*|\\[[^\\]]*\\]\\s*|-\\s+)*\\W*((planned\\b|(scheduled|routine|regular|weekly|monthly|quarterly|annual)[\\W_]+(\\w+\\W+)?(maint|downtime|outage|shutdown|upgrade)).*|((cluster|system|under|(down )?for) )?maintenance( window)?\\W*(\\S*\\d.*)?)"}[3h]) or last_over_time(hpc_slurm_node_last_known_info{reason=~"(?is)(planned|maint).*|(\\S*\\d\\S*\\s+|\\S+:\\s*|\\[[^\\]]*\\]\\s*|-\\s+)*\\W*((planned\\b|(scheduled|routine|regular|weekly|monthly|quarterly|annual)[\\W_]+(\\w+\\W+)?(maint|downtime|outage|shutdown|upgrade)).*|((cluster|system|under|(down )?for) )?maintenance( window)?\\W*(\\S*\\d.*)?)"}[3h]))) unless on (cluster) (last_over_time(hpc_slurm_reservation_end_timestamp_seconds[1d]) <= time() and last_over_time(hpc_slurm_reservation_maintenance[1d]) == 1)) * 2 > (max by (cluster) (last_over_time(hpc_slurm_listed_nodes[1d])) or max by (cluster) (max_over_time(hpc_slurm_up[4m])) == 0) and on (cluster) (max by (cluster) (max_over_time(hpc_slurm_up[4m])) == 0 unless on (cluster) hpc_slurm_node_last_known_info) unless on (cluster) ALERTS_FOR_STATE{alertname="SlurmUnreachable"}))
    for: 15m
    labels:
      severity: warning
    annotations:
      summary: '{{ $labels.source }} takes {{ $value | printf "%.1f" }} s to answer a request'
      description: Check the server's disks and threads, and look for a job that is hammering it.
      runbook_url: http://alerter.invalid/runbook#nfsslow
      dashboard_url: http://grafana.invalid/d/forewarn-storage?var-cluster={{ or (urlquery $labels.cluster) "" }}{{ with $labels.node
        }}&var-node={{ urlquery . }}{{ end }}
