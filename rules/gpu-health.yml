# Where a rule has several causes, its value says which, and the gravest has the highest number.
# A graver alert has a shorter `for`, so that it arrives in time to inhibit the others about its GPU.
groups:
  - name: gpu health
    rules:
      # NVIDIA takes back a GPU with 60 retired pages. AMD's limit varies, and its pages have the cause `unknown`.
      - alert: GpuNeedsReplacing
        expr: |
          max by (cluster, node, gpu) (
            4 * (hpc_gpu_repair_failed == 1)
            or 3 * (hpc_gpu_sram_threshold_exceeded == 1)
            or 2 + 0 * (sum by (cluster, node, gpu) (
              max by (cluster, node, gpu, cause) (hpc_gpu_retired_pages{cause!="unknown"})
            ) >= 60)
            or 1 + 0 * (
              hpc_gpu_serious_xid_bursts >= 5  # threshold
            )
          )
          unless on (cluster, node) forewarn:node_in_maintenance
        keep_firing_for: 5m
        labels:
          severity: warning
        annotations:
          summary: >-
            GPU {{ $labels.gpu }} on {{ $labels.node }} needs replacing, because
            {{ if eq $value 4.0 }}a bad row of its memory could not be remapped
            {{- else if eq $value 3.0 }}its SRAM has had too many errors
            {{- else if eq $value 2.0 }}too many pages of its memory have been retired
            {{- else }}serious Xid errors keep coming back{{ end }}
          description: >-
            {{ range printf "hpc_gpu_job_info{cluster=%q,node=%q,gpu=%q}" $labels.cluster $labels.node $labels.gpu
            | query | sortByLabel "job_id" }}Job {{ .Labels.job_id }} holds it. {{ end }}Drain the node,
            save `nvidia-bug-report.sh`, and ask the vendor for a replacement.
            {{- if eq $value 1.0 }} First rule out the driver, and see whether they return after a reboot.{{ end }}

      - alert: GpuNeedsReset
        expr: |
          max by (cluster, node, gpu) (
            5 * hpc_gpu_recovery_action_info{action="reboot"}
            or 6 * (hpc_gpu_xid_active{class="restart"} == 1)
            or 4 * (hpc_gpu_xid_active{class=~"reset|nvlink"} == 1)
            or 3 * hpc_gpu_recovery_action_info{action=~"reset|drain"}
            or 2 * (hpc_gpu_repair_pending == 1)
          )
          unless on (cluster, node) forewarn:node_in_maintenance
        for: 2m
        keep_firing_for: 5m
        labels:
          severity: warning
        annotations:
          summary: >-
            GPU {{ $labels.gpu }} on {{ $labels.node }} needs
            {{ if gt $value 4.0 }}its node rebooted{{ else }}a reset{{ end }}, because
            {{ if eq $value 2.0 }}bad memory is waiting to be taken out of use
            {{- else if eq $value 3.0 5.0 }}its driver asks for that
            {{- else }}the kernel has logged
            {{- range $i, $xid := printf "hpc_gpu_xid_active{cluster=%q,node=%q,gpu=%q,class=~'reset|restart|nvlink'}"
            $labels.cluster $labels.node $labels.gpu | query | sortByLabel "xid" }}
            {{- if $i }} and{{ end }} Xid {{ $xid.Labels.xid }}{{ end }}{{ end }}
          description: >-
            {{ range printf "hpc_gpu_job_info{cluster=%q,node=%q,gpu=%q}" $labels.cluster $labels.node $labels.gpu
            | query | sortByLabel "job_id" }}Job {{ .Labels.job_id }} holds it. {{ end }}Drain the node, then
            {{ if le $value 4.0 }}run `nvidia-smi -r -i {{ $labels.gpu }}` or {{ end }}reboot it.

      - alert: GpuNeedsInspecting
        expr: |
          max by (cluster, node, gpu) (hpc_gpu_xid_active{class="inspect"} == 1)
          unless on (cluster, node) forewarn:node_in_maintenance
        for: 1m
        labels:
          severity: warning
        annotations:
          summary: >-
            GPU {{ $labels.gpu }} on {{ $labels.node }} needs inspecting, because the kernel has logged
            {{- range $i, $xid := printf "hpc_gpu_xid_active{cluster=%q,node=%q,gpu=%q,class='inspect'}"
            $labels.cluster $labels.node $labels.gpu | query | sortByLabel "xid" }}
            {{- if $i }} and{{ end }} Xid {{ $xid.Labels.xid }}{{ end }}
          description: A reset is unlikely to help. Drain the node, and check the card's power cables and its seat.

      - alert: GpuMemoryWearingOut
        expr: |
          max by (cluster, node, gpu) (
            2 + 0 * (hpc_gpu_worn_banks > 0)
            or 1 + 0 * (
              sum by (cluster, node, gpu) (max by (cluster, node, gpu, cause) (hpc_gpu_retired_pages{cause!="unknown"}))
              >= 45  # threshold
            )
          )
          unless on (cluster, node) forewarn:node_in_maintenance
        for: 10m
        labels:
          severity: info
        annotations:
          summary: >-
            GPU {{ $labels.gpu }} on {{ $labels.node }}
            {{ if eq $value 2.0 }}has few or no spare rows left in a bank of its memory
            {{- else }}is near its limit of retired pages of memory{{ end }}
          description: It still works, but will need replacing after a few more memory errors. Have a spare ready.

      # Many slots are wired with fewer lanes than card and bridge can use, and nothing reports that. So only its own
      # past, or the same slot in its node's fellows, shows that a link should be wider.
      # An idle GPU has no width, so the alert lasts until the link is seen to have widened.
      - alert: GpuPcieLinkNarrow
        expr: |
          max by (cluster, node, gpu) (
            hpc_gpu_pcie_max_lanes
            and on (cluster, node, gpu) (
              hpc_gpu_pcie_lanes < hpc_gpu_pcie_max_lanes
              and on (cluster, node, gpu) (
                hpc_gpu_pcie_lanes < max_over_time(hpc_gpu_pcie_lanes[6h])
                or hpc_gpu_pcie_lanes
                * on (cluster, node) group_left (fellows) topk by (cluster, node) (1, hpc_node_fellows_info)
                < on (cluster, fellows, model, gpu) group_left () quantile by (cluster, fellows, model, gpu) (
                  0.5,
                  hpc_gpu_pcie_lanes
                  * on (cluster, node) group_left (fellows) topk by (cluster, node) (1, hpc_node_fellows_info)
                )
              )
              or ALERTS{alertname="GpuPcieLinkNarrow", alertstate="firing"}
              unless on (cluster, node, gpu) (
                hpc_gpu_pcie_lanes >= hpc_gpu_pcie_max_lanes or hpc_gpu_pcie_lanes > min_over_time(hpc_gpu_pcie_lanes[6h])
              )
            )
          )
          unless on (cluster, node) forewarn:node_in_maintenance
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: GPU {{ $labels.gpu }} on {{ $labels.node }} does not use all its {{ $value }} PCIe lanes under load
          description: Jobs copy data to and from it slowly. Drain the node, and reseat the card or its riser.

      # A GPU's like are those of its model at its address in other nodes. A GPU with no like is compared with the
      # others in its node, except on the older boards, which can be uneven. A card with no link at all may just have no
      # bridge, unless it had links within the hour or is a model that sits on a board with them. MIG turns links off.
      - alert: GpuNvlinkDown
        expr: |
          max by (cluster, node, gpu) (
            (
              hpc_gpu_nvlinks_active
              < on (cluster, model, gpu) group_left () quantile by (cluster, model, gpu) (0.5, hpc_gpu_nvlinks_active)
              or hpc_gpu_nvlinks_active{model!~".*[PV]100.*"}
              < on (cluster, node, model) group_left () max by (cluster, node, model) (hpc_gpu_nvlinks_active)
              and on (cluster, model, gpu) count by (cluster, model, gpu) (hpc_gpu_nvlinks_active) == 1
            )
            unless hpc_gpu_nvlinks_active{model!~".*(SXM|HBM3|B[23]00).*|.*H200"} == 0
            or hpc_gpu_nvlinks_active == 0
            and on (cluster, node, gpu) (
              max_over_time(hpc_gpu_nvlinks_active[1h]) > 0 or ALERTS{alertname="GpuNvlinkDown", alertstate="firing"}
            )
          )
          unless on (cluster, node) hpc_gpu_mig_enabled == 1
          unless on (cluster, node) forewarn:node_in_maintenance
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: GPU {{ $labels.gpu }} on {{ $labels.node }} lacks NVLinks, and has {{ $value }} up
          description: Jobs that use several GPUs there slow down or fail. Compare the GPUs in `nvidia-smi nvlink -s`.

      # `for` outlasts the range, so the one burst of a link coming up is ignored.
      - alert: GpuNvlinkErrors
        expr: |
          max by (cluster, node, gpu) (
            increase(hpc_gpu_nvlink_errors_total[10m]) > 1000  # threshold
            or increase(hpc_gpu_nvlink_errors_total{kind="recovery"}[10m]) > 0
          )
          unless on (cluster, node) forewarn:node_in_maintenance
        for: 15m
        keep_firing_for: 1h
        labels:
          severity: warning
        annotations:
          summary: GPU {{ $labels.gpu }} on {{ $labels.node }} keeps having NVLink errors
          description: The link may soon fail, and take a job with it. `nvidia-smi nvlink -e` says which link it is.
