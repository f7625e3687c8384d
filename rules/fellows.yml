# A node is compared with its fellows: the nodes that have the same label `fellows`. docs/fellows.md says which those are.
# After a restart, that label can change once Slurm has answered. `keep_firing_for` bridges the moment.
groups:
  - name: odd one out
    rules:
      # Every node whose mounts are known has the root, so those that lack a mount are found by subtraction.
      # Fellows should have a mount if most had it in the last hour, so it still counts when most have lost it. Such a
      # group has no odd one out for NodeMountMissing to find, and then one node is enough.
      # A query has room for the whole definition of maintenance only once. So each node that is drained for it and has
      # the mount lowers the count by one, which at worst leaves the nodes to NodeMountMissing.
      - alert: MountMissingWidely
        expr: |
          # only if: sum by (cluster, fellows, mountpoint) (hpc_node_mounted)
          #   < on (cluster, fellows) group_left () count by (cluster, fellows) (hpc_node_mounted{mountpoint="/"})
          sum by (cluster, mountpoint) (
            sum by (cluster, fellows) (
              max by (cluster, fellows, node) (hpc_node_mounted{mountpoint="/"})
              unless on (cluster, node) forewarn:node_in_maintenance
            )
            - on (cluster, fellows) group_right () sum by (cluster, fellows, mountpoint) (
              max by (cluster, fellows, node, mountpoint) (hpc_node_mounted{mountpoint!="/"})
              unless on (cluster, node) hpc_slurm_node_maintenance_info
            ) > 0
            unless (
              count by (cluster, fellows, mountpoint) (last_over_time(hpc_node_mounted{mountpoint!="/"}[1h])) * 2
              <= on (cluster, fellows) group_left ()
              count by (cluster, fellows) (last_over_time(hpc_node_mounted{mountpoint="/"}[1h]))
              unless on (cluster, mountpoint) ALERTS{alertname="MountMissingWidely"}
            )
          )
          >= (
            group by (cluster, mountpoint) (
              ALERTS{alertname="MountMissingWidely", alertstate="firing"}
              or (
                count by (cluster, fellows, mountpoint) (hpc_node_mounted) * 2
                <= on (cluster, fellows) group_left () count by (cluster, fellows) (hpc_node_mounted{mountpoint="/"})
                unless (
                  count by (cluster, fellows, mountpoint) (hpc_node_mounted)
                  >= count by (cluster, fellows, mountpoint) (last_over_time(hpc_node_mounted{mountpoint!="/"}[1h]))
                )
              )
            )
            or group by (cluster, mountpoint) (hpc_node_mounted) * 3  # threshold
          )
          unless on (cluster) forewarn:cluster_in_maintenance
        for: 8m
        keep_firing_for: 10m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.mountpoint }} is not mounted on {{ $value }} of the nodes that should have it"
          description: >-
            {{- $own := printf "hpc_node_mounted{cluster=%q, mountpoint=%q}" $labels.cluster $labels.mountpoint -}}
            {{- $all := printf "hpc_node_mounted{cluster=%q, mountpoint=\"/\"}" $labels.cluster -}}
            {{- $lacking := printf "%s == 0 or %s and on (fellows) %s unless on (node) %s" $own $all $own $own -}}
            It is missing on
            {{- range $index, $each := printf "group by (node) (%s)" $lacking | query | sortByLabel "node" }}
            {{- if eq $index 8 }} and others{{ break }}{{ end }}{{ if $index }},{{ end }} {{ $each.Labels.node }}
            {{- end }}. Jobs that use it fail there. Check its servers, and the nodes' image.

      # PromQL cannot pair each node with each of its fellows' mounts, so this counts how many of them the node has.
      - alert: NodeMountMissing
        expr: |
          # only if: sum by (cluster, fellows, mountpoint) (hpc_node_mounted)
          #   < on (cluster, fellows) group_left () count by (cluster, fellows) (hpc_node_mounted{mountpoint="/"})
          group by (cluster, node) (
            count by (cluster, fellows, node) (
              max by (cluster, fellows, node, mountpoint) (hpc_node_mounted)
              and on (cluster, fellows, mountpoint) (
                sum by (cluster, fellows, mountpoint) (hpc_node_mounted) * 2
                > on (cluster, fellows) group_left () sum by (cluster, fellows) (hpc_node_mounted{mountpoint="/"})
                unless on (cluster, mountpoint) ALERTS{alertname="MountMissingWidely"}
              )
            )
            < on (cluster, fellows) group_left () count by (cluster, fellows) (
              sum by (cluster, fellows, mountpoint) (hpc_node_mounted) * 2
              > on (cluster, fellows) group_left () sum by (cluster, fellows) (hpc_node_mounted{mountpoint="/"})
              unless on (cluster, mountpoint) ALERTS{alertname="MountMissingWidely"}
            )
            and on (cluster, node) hpc_node_mounted{mountpoint="/"}
            or (hpc_node_mounted == 0 unless on (cluster, mountpoint) ALERTS{alertname="MountMissingWidely"})
          )
          unless on (cluster, node) forewarn:node_in_maintenance
          unless on (cluster) forewarn:cluster_in_maintenance
        for: 8m
        keep_firing_for: 2m
        labels:
          severity: warning
        annotations:
          summary: >-
            {{- $own := printf "hpc_node_mounted{cluster=%q, node=%q}" $labels.cluster $labels.node -}}
            {{- $all := printf "hpc_node_mounted{cluster=%q} and on (fellows) %s" $labels.cluster $own -}}
            {{- $having := printf "sum by (mountpoint) (max by (node, mountpoint) (%s))" $all -}}
            {{- $usual := printf "%s > scalar(max(%s)) / 2 unless on (mountpoint) %s == 1" $having $having $own -}}
            {{- $lacking := printf "%s or max by (mountpoint) (%s == 0)" $usual $own -}}
            {{ $labels.node }} lacks
            {{- range $index, $each := query $lacking | sortByLabel "mountpoint" }}
            {{- if $index }}, and{{ end }} {{ $each.Labels.mountpoint }}, which
            {{- if $each.Value }} {{ $each.Value }} of its fellows have{{ else }} is in its /etc/fstab{{ end }}
            {{- end }}
          description: Jobs that use the mount fail on this node. Drain it, or mount it again, as with `mount -a`.

      # Kernels differ a little in what they keep for themselves. Nodes that are a fifth of their fellows or more are a
      # second kind of hardware, and start no alert.
      - alert: NodeMemoryShort
        expr: |
          max by (cluster, node) (
            hpc_node_fellows_info * on (cluster, node) group_left () max by (cluster, node) (hpc_node_memory_bytes)
            < on (cluster, fellows) group_left () quantile by (cluster, fellows) (
              0.5,
              hpc_node_fellows_info * on (cluster, node) group_left () max by (cluster, node) (hpc_node_memory_bytes)
            ) * 0.98  # threshold (share)
            unless on (cluster, fellows) count by (cluster, fellows) (hpc_node_fellows_info) < 3
            unless on (cluster, node) (
              hpc_node_fellows_info * on (cluster, node) group_left () max by (cluster, node) (hpc_node_memory_bytes)
              >= on (cluster, fellows) group_left () quantile by (cluster, fellows) (
                0.2,
                hpc_node_fellows_info * on (cluster, node) group_left () max by (cluster, node) (hpc_node_memory_bytes)
              ) * 0.998
              unless on (cluster, node) ALERTS{alertname="NodeMemoryShort", alertstate="firing"}
            )
          )
          unless on (cluster, node) forewarn:node_in_maintenance
        for: 10m
        keep_firing_for: 2m
        labels:
          severity: warning
        annotations:
          summary: >-
            {{- $own := printf "hpc_node_fellows_info{cluster=%q, node=%q}" $labels.cluster $labels.node -}}
            {{- $all := printf "(hpc_node_fellows_info and on (cluster, fellows) %s)" $own -}}
            {{ $labels.node }} has {{ $value | humanize1024 }}B of memory
            {{- range printf "quantile(0.5, hpc_node_memory_bytes and on (cluster, node) %s)" $all | query -}}
            , where its fellows have {{ .Value | humanize1024 }}B{{ end }}
          description: It may have lost a DIMM. Compare `dmidecode -t memory` with a fellow's.

      # As for memory, and each port is compared with the same port of the fellows.
      - alert: NodeInfinibandSlow
        expr: |
          max by (cluster, node, device, port) (
            hpc_node_infiniband_rate_bytes_per_second
            * on (cluster, node) group_left (fellows) topk by (cluster, node) (1, hpc_node_fellows_info)
            < on (cluster, fellows, device, port) group_left () quantile by (cluster, fellows, device, port) (
              0.5,
              hpc_node_infiniband_rate_bytes_per_second
              * on (cluster, node) group_left (fellows) topk by (cluster, node) (1, hpc_node_fellows_info)
            ) * 0.99
            unless on (cluster, fellows, device, port) count by (cluster, fellows, device, port) (
              hpc_node_infiniband_rate_bytes_per_second
              * on (cluster, node) group_left (fellows) topk by (cluster, node) (1, hpc_node_fellows_info)
            ) < 3
            unless on (cluster, node, device, port) (
              hpc_node_infiniband_rate_bytes_per_second
              * on (cluster, node) group_left (fellows) topk by (cluster, node) (1, hpc_node_fellows_info)
              >= on (cluster, fellows, device, port) group_left () quantile by (cluster, fellows, device, port) (
                0.2,
                hpc_node_infiniband_rate_bytes_per_second
                * on (cluster, node) group_left (fellows) topk by (cluster, node) (1, hpc_node_fellows_info)
              ) * 0.998
              unless on (cluster, node, device, port) ALERTS{alertname="NodeInfinibandSlow", alertstate="firing"}
            )
          ) * 8 / 1e9
          unless on (cluster, node) forewarn:node_in_maintenance
        for: 10m
        keep_firing_for: 10m
        labels:
          severity: warning
        annotations:
          summary: >-
            {{- $own := printf "hpc_node_fellows_info{cluster=%q, node=%q}" $labels.cluster $labels.node -}}
            {{- $all := printf "(hpc_node_fellows_info and on (cluster, fellows) %s)" $own -}}
            {{- $rate := printf "hpc_node_infiniband_rate_bytes_per_second{device=%q, port=%q}" $labels.device $labels.port -}}
            {{ $labels.device }} port {{ $labels.port }} on {{ $labels.node }} runs at {{ $value }} Gb/s
            {{- range printf "quantile(0.5, %s and on (cluster, node) %s) * 8 / 1e9" $rate $all | query -}}
            , where its fellows run at {{ .Value | humanize }} Gb/s{{ end }}
          description: Jobs that span this node slow down. Check `ibstat`, then reseat or replace the cable.

      # One notice for each component, which names no version as the right one. So it lasts from the first node of a
      # rolling upgrade to the last, and through the pauses between groups. slurmd is compared across the cluster.
      # A node may have two makers' GPUs, so each driver is compared with itself.
      - alert: NodeVersionsDiffer
        expr: |
          max by (cluster, component) (
            count by (cluster, fellows, component, driver) (
              sum by (cluster, fellows, component, driver, version) (
                max by (cluster, fellows, node, component, driver, version) (
                  hpc_node_version_info
                  or label_replace(
                    hpc_gpu_driver_info
                    * on (cluster, node) group_left (fellows) topk by (cluster, node) (1, hpc_node_fellows_info),
                    "component", "GPU driver", "", ""
                  )
                  or label_replace(hpc_slurm_node_info{version!=""}, "component", "slurmd", "", "")
                )
                unless on (cluster, node) forewarn:node_in_maintenance
              )
            ) > 1
            unless on (cluster, fellows) count by (cluster, fellows) (hpc_node_fellows_info) < 3
          )
        for: 10m
        keep_firing_for: 30m
        labels:
          severity: info
        annotations:
          summary: Nodes that should be alike differ in their {{ $labels.component }} version
          description: >-
            {{- $of := printf "hpc_node_version_info{cluster=%q, component=%q}" $labels.cluster $labels.component -}}
            {{- if eq $labels.component "slurmd" -}}
            {{- $of = printf "hpc_slurm_node_info{cluster=%q, version!=\"\"}" $labels.cluster -}}
            {{- else if eq $labels.component "GPU driver" -}}
            {{- $fellows := "on (cluster, node) group_left (fellows) topk by (cluster, node) (1, hpc_node_fellows_info)" -}}
            {{- $of = printf "hpc_gpu_driver_info{cluster=%q} * %s" $labels.cluster $fellows -}}
            {{- end -}}
            {{- $nodes := printf "group by (fellows, driver, version, node) (%s)" $of -}}
            {{- $counts := printf "count by (fellows, driver, version) (%s)" $nodes -}}
            {{- $mixed := printf "%s and on (fellows, driver) count by (fellows, driver) (%s) > 1" $counts $counts -}}
            {{- $few := printf "%s and on (fellows, version) (%s) <= 5" $nodes $mixed | query | sortByLabel "node" -}}
            {{- $last := "-" -}}
            {{- range $index, $row := query $mixed | sortByLabel "version" | sortByLabel "fellows" -}}
            {{- if eq $index 12 }}; and more{{ break }}{{ end -}}
            {{- if eq $row.Labels.fellows $last }};{{ else }}{{ if $index }}. {{ end -}}
            Among {{ or $row.Labels.fellows "Slurm's nodes" }}:{{ end }} {{ $row.Labels.version }} on
            {{- $last = $row.Labels.fellows -}}
            {{- if gt $row.Value 5.0 }} {{ $row.Value }} nodes{{ else }}{{ range $few -}}
            {{- if and (eq .Labels.fellows $last) (eq .Labels.version $row.Labels.version) }} {{ .Labels.node }}{{ end -}}
            {{- end }}{{ end -}}
            {{- end }}. Unless an upgrade is under way, bring the odd nodes into line.
