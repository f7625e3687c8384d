# All series are synthetic. Run these with `forewarn test`, or with promtool on the exported rules.
rule_files: [../gpu-health.yml]
tests:
  - name: GpuNeedsReplacing gives the gravest cause, and the job
    interval: 1m
    input_series:
      - {series: 'hpc_gpu_repair_failed{cluster="a", node="g1", gpu="a"}', values: 1x5}
      - {series: 'hpc_gpu_sram_threshold_exceeded{cluster="a", node="g1", gpu="a"}', values: 1x5}
      - {series: 'hpc_gpu_job_info{cluster="a", node="g1", gpu="a", job_id="7"}', values: 1x5}
      - {series: 'hpc_gpu_sram_threshold_exceeded{cluster="a", node="g2", gpu="a"}', values: 1x5}
      - {series: 'hpc_gpu_retired_pages{cluster="a", node="g3", gpu="a", cause="correctable"}', values: 50x5}
      - {series: 'hpc_gpu_retired_pages{cluster="a", node="g3", gpu="a", cause="uncorrectable"}', values: 10x5}
      - {series: 'hpc_gpu_serious_xid_bursts{cluster="a", node="g4", gpu="a"}', values: 5x5}
    alert_rule_test:
      - eval_time: 5m
        alertname: GpuNeedsReplacing
        exp_alerts:
          - exp_labels: {cluster: a, node: g1, gpu: a, severity: warning}
            exp_annotations:
              summary: GPU a on g1 needs replacing, because a bad row of its memory could not be remapped
              description: >-
                Job 7 holds it. Drain the node, save `nvidia-bug-report.sh`, and ask the vendor for a replacement.
          - exp_labels: {cluster: a, node: g2, gpu: a, severity: warning}
            exp_annotations:
              summary: GPU a on g2 needs replacing, because its SRAM has had too many errors
              description: Drain the node, save `nvidia-bug-report.sh`, and ask the vendor for a replacement.
          - exp_labels: {cluster: a, node: g3, gpu: a, severity: warning}
            exp_annotations:
              summary: GPU a on g3 needs replacing, because too many pages of its memory have been retired
              description: Drain the node, save `nvidia-bug-report.sh`, and ask the vendor for a replacement.
          - exp_labels: {cluster: a, node: g4, gpu: a, severity: warning}
            exp_annotations:
              summary: GPU a on g4 needs replacing, because serious Xid errors keep coming back
              description: >-
                Drain the node, save `nvidia-bug-report.sh`, and ask the vendor for a replacement. First rule out the
                driver, and see whether they return after a reboot.

  - name: GpuNeedsReplacing ignores what was repaired, AMD's pages and maintenance
    interval: 1m
    input_series:
      - {series: 'hpc_gpu_repair_failed{cluster="a", node="g1", gpu="a"}', values: 0x5}
      - {series: 'hpc_gpu_remapped_rows{cluster="a", node="g1", gpu="a", cause="uncorrectable"}', values: 8x5}
      - {series: 'hpc_gpu_retired_pages{cluster="a", node="g2", gpu="a", cause="correctable"}', values: 59x5}
      - {series: 'hpc_gpu_retired_pages{cluster="a", node="g3", gpu="a", cause="unknown"}', values: 128x5}
      - {series: 'hpc_gpu_repair_failed{cluster="a", node="m1", gpu="a"}', values: 1x5}
      - {series: 'hpc_slurm_node_flag{cluster="a", node="m1", flag="maintenance"}', values: 1x5}
      - {series: 'hpc_gpu_serious_xid_bursts{cluster="a", node="g4", gpu="a"}', values: 4x5}
    alert_rule_test:
      - {eval_time: 5m, alertname: GpuNeedsReplacing, exp_alerts: []}

  - name: GpuNeedsReset says why, and whether a reset is enough
    interval: 1m
    input_series:
      - {series: 'hpc_gpu_repair_pending{cluster="a", node="g1", gpu="a"}', values: 1x5}
      - {series: 'hpc_gpu_job_info{cluster="a", node="g1", gpu="a", job_id="7"}', values: 1x5}
      - {series: 'hpc_gpu_recovery_action_info{cluster="a", node="g2", gpu="a", action="drain"}', values: 1x5}
      - {series: 'hpc_gpu_repair_pending{cluster="a", node="g3", gpu="a"}', values: 1x5}
      - {series: 'hpc_gpu_recovery_action_info{cluster="a", node="g3", gpu="a", action="reboot"}', values: 1x5}
    alert_rule_test:
      - eval_time: 5m
        alertname: GpuNeedsReset
        exp_alerts:
          - exp_labels: {cluster: a, node: g1, gpu: a, severity: warning}
            exp_annotations:
              summary: GPU a on g1 needs a reset, because bad memory is waiting to be taken out of use
              description: Job 7 holds it. Drain the node, then run `nvidia-smi -r -i a` or reboot it.
          - exp_labels: {cluster: a, node: g2, gpu: a, severity: warning}
            exp_annotations:
              summary: GPU a on g2 needs a reset, because its driver asks for that
              description: Drain the node, then run `nvidia-smi -r -i a` or reboot it.
          - exp_labels: {cluster: a, node: g3, gpu: a, severity: warning}
            exp_annotations:
              summary: GPU a on g3 needs its node rebooted, because its driver asks for that
              description: Drain the node, then reboot it.

  - name: GpuNeedsReset ignores a sound GPU, and maintenance
    interval: 1m
    input_series:
      - {series: 'hpc_gpu_repair_pending{cluster="a", node="g1", gpu="a"}', values: 0x5}
      - {series: 'hpc_gpu_recovery_action_info{cluster="a", node="g1", gpu="a", action="none"}', values: 1x5}
      - {series: 'hpc_gpu_repair_pending{cluster="a", node="m1", gpu="a"}', values: 1x5}
      - {series: 'hpc_slurm_node_flag{cluster="a", node="m1", flag="maintenance"}', values: 1x5}
      - {series: 'hpc_gpu_xid_active{cluster="a", node="g2", gpu="a", xid="13", class="application"}', values: 1x5}
      - {series: 'hpc_gpu_xid_active{cluster="a", node="g2", gpu="a", xid="63", class="none"}', values: 1x5}
    alert_rule_test:
      - {eval_time: 5m, alertname: GpuNeedsReset, exp_alerts: []}

  - name: GpuNeedsReset names the serious Xids, in one alert
    interval: 1m
    input_series:
      - {series: 'hpc_gpu_xid_active{cluster="a", node="g1", gpu="a", xid="119", class="reset"}', values: 1x5}
      - {series: 'hpc_gpu_xid_active{cluster="a", node="g1", gpu="a", xid="74", class="nvlink"}', values: 1x5}
      - {series: 'hpc_gpu_xid_active{cluster="a", node="g1", gpu="a", xid="13", class="application"}', values: 1x5}
      - {series: 'hpc_gpu_xid_active{cluster="a", node="g2", gpu="a", xid="79", class="restart"}', values: 1x5}
      - {series: 'hpc_gpu_repair_pending{cluster="a", node="g2", gpu="a"}', values: 1x5}
    alert_rule_test:
      - eval_time: 5m
        alertname: GpuNeedsReset
        exp_alerts:
          - exp_labels: {cluster: a, node: g1, gpu: a, severity: warning}
            exp_annotations:
              summary: GPU a on g1 needs a reset, because the kernel has logged Xid 119 and Xid 74
              description: Drain the node, then run `nvidia-smi -r -i a` or reboot it.
          - exp_labels: {cluster: a, node: g2, gpu: a, severity: warning}
            exp_annotations:
              summary: GPU a on g2 needs its node rebooted, because the kernel has logged Xid 79
              description: Drain the node, then reboot it.

  - name: GpuNeedsInspecting fires
    interval: 1m
    input_series:
      - {series: 'hpc_gpu_xid_active{cluster="a", node="g1", gpu="a", xid="54", class="inspect"}', values: 1x5}
    alert_rule_test:
      - eval_time: 5m
        alertname: GpuNeedsInspecting
        exp_alerts:
          - exp_labels: {cluster: a, node: g1, gpu: a, severity: warning}
            exp_annotations:
              summary: GPU a on g1 needs inspecting, because the kernel has logged Xid 54
              description: A reset is unlikely to help. Drain the node, and check the card's power cables and its seat.

  - name: GpuNeedsInspecting ignores other classes, and maintenance
    interval: 1m
    input_series:
      - {series: 'hpc_gpu_xid_active{cluster="a", node="g1", gpu="a", xid="119", class="reset"}', values: 1x5}
      - {series: 'hpc_gpu_xid_active{cluster="a", node="m1", gpu="a", xid="54", class="inspect"}', values: 1x5}
      - {series: 'hpc_slurm_node_flag{cluster="a", node="m1", flag="maintenance"}', values: 1x5}
    alert_rule_test:
      - {eval_time: 5m, alertname: GpuNeedsInspecting, exp_alerts: []}

  - name: GpuMemoryWearingOut fires for rows and for pages
    interval: 1m
    input_series:
      - {series: 'hpc_gpu_worn_banks{cluster="a", node="g1", gpu="a", spare_rows="low"}', values: 1x12}
      - {series: 'hpc_gpu_retired_pages{cluster="a", node="g2", gpu="a", cause="correctable"}', values: 45x12}
    alert_rule_test:
      - eval_time: 12m
        alertname: GpuMemoryWearingOut
        exp_alerts:
          - exp_labels: {cluster: a, node: g1, gpu: a, severity: info}
            exp_annotations:
              summary: GPU a on g1 has few or no spare rows left in a bank of its memory
              description: It still works, but will need replacing after a few more memory errors. Have a spare ready.
          - exp_labels: {cluster: a, node: g2, gpu: a, severity: info}
            exp_annotations:
              summary: GPU a on g2 is near its limit of retired pages of memory
              description: It still works, but will need replacing after a few more memory errors. Have a spare ready.

  - name: GpuMemoryWearingOut ignores ordinary wear
    interval: 1m
    input_series:
      - {series: 'hpc_gpu_worn_banks{cluster="a", node="g1", gpu="a", spare_rows="low"}', values: 0x12}
      - {series: 'hpc_gpu_retired_pages{cluster="a", node="g2", gpu="a", cause="correctable"}', values: 44x12}
    alert_rule_test:
      - {eval_time: 12m, alertname: GpuMemoryWearingOut, exp_alerts: []}

  - name: GpuPcieLinkNarrow fires beside its fellows or its own past, and lasts until the link widens
    interval: 1m
    input_series:
      - {series: 'hpc_node_fellows_info{cluster="a", node="g1", fellows="x"}', values: 1x25}
      - {series: 'hpc_node_fellows_info{cluster="a", node="g2", fellows="x"}', values: 1x25}
      - {series: 'hpc_gpu_pcie_max_lanes{cluster="a", node="g1", gpu="a", model="A"}', values: 16x25}
      - {series: 'hpc_gpu_pcie_lanes{cluster="a", node="g1", gpu="a", model="A"}', values: 8x12 stale _x8 16x3}
      - {series: 'hpc_gpu_pcie_max_lanes{cluster="a", node="g2", gpu="a", model="A"}', values: 16x25}
      - {series: 'hpc_gpu_pcie_lanes{cluster="a", node="g2", gpu="a", model="A"}', values: 16x25}
      - {series: 'hpc_gpu_pcie_max_lanes{cluster="a", node="g3", gpu="b", model="A"}', values: 16x25}
      - {series: 'hpc_gpu_pcie_lanes{cluster="a", node="g3", gpu="b", model="A"}', values: 8 4x12 8x11}
    alert_rule_test:
      - eval_time: 12m
        alertname: GpuPcieLinkNarrow
        exp_alerts:
          - exp_labels: {cluster: a, node: g1, gpu: a, severity: warning}
            exp_annotations:
              summary: GPU a on g1 does not use all its 16 PCIe lanes under load
              description: Jobs copy data to and from it slowly. Drain the node, and reseat the card or its riser.
          - exp_labels: {cluster: a, node: g3, gpu: b, severity: warning}
            exp_annotations:
              summary: GPU b on g3 does not use all its 16 PCIe lanes under load
              description: Jobs copy data to and from it slowly. Drain the node, and reseat the card or its riser.
      - eval_time: 20m
        alertname: GpuPcieLinkNarrow
        exp_alerts:
          - exp_labels: {cluster: a, node: g1, gpu: a, severity: warning}
            exp_annotations:
              summary: GPU a on g1 does not use all its 16 PCIe lanes under load
              description: Jobs copy data to and from it slowly. Drain the node, and reseat the card or its riser.
      - {eval_time: 25m, alertname: GpuPcieLinkNarrow, exp_alerts: []}

  - name: GpuPcieLinkNarrow ignores slots that are built narrow, also alone or if the others are idle
    interval: 1m
    input_series:
      - {series: 'hpc_node_fellows_info{cluster="a", node="g1", fellows="x"}', values: 1x25}
      - {series: 'hpc_node_fellows_info{cluster="a", node="g2", fellows="x"}', values: 1x25}
      - {series: 'hpc_node_fellows_info{cluster="a", node="g3", fellows="x"}', values: 1x25}
      - {series: 'hpc_node_fellows_info{cluster="a", node="desk", fellows="y"}', values: 1x25}
      - {series: 'hpc_node_fellows_info{cluster="a", node="server", fellows="z"}', values: 1x25}
      - {series: 'hpc_gpu_pcie_max_lanes{cluster="a", node="g1", gpu="c", model="A"}', values: 16x25}
      - {series: 'hpc_gpu_pcie_lanes{cluster="a", node="g1", gpu="c", model="A"}', values: 4x25}
      - {series: 'hpc_gpu_pcie_max_lanes{cluster="a", node="desk", gpu="d", model="A"}', values: 16x25}
      - {series: 'hpc_gpu_pcie_lanes{cluster="a", node="desk", gpu="d", model="A"}', values: 8x25}
      - {series: 'hpc_gpu_pcie_max_lanes{cluster="a", node="server", gpu="d", model="A"}', values: 16x25}
      - {series: 'hpc_gpu_pcie_lanes{cluster="a", node="server", gpu="d", model="A"}', values: 16x25}
      - {series: 'hpc_gpu_pcie_max_lanes{cluster="a", node="g1", gpu="a", model="A"}', values: 16x12}
      - {series: 'hpc_gpu_pcie_lanes{cluster="a", node="g1", gpu="a", model="A"}', values: 8x12}
      - {series: 'hpc_gpu_pcie_max_lanes{cluster="a", node="g2", gpu="a", model="A"}', values: 16x12}
      - {series: 'hpc_gpu_pcie_lanes{cluster="a", node="g2", gpu="a", model="A"}', values: 8x12}
      - {series: 'hpc_gpu_pcie_max_lanes{cluster="a", node="g3", gpu="a", model="A"}', values: 16x12}
      - {series: 'hpc_gpu_pcie_lanes{cluster="a", node="g3", gpu="a", model="A"}', values: 16x12}
      - {series: 'hpc_gpu_pcie_max_lanes{cluster="a", node="g1", gpu="b", model="A"}', values: 16x12}
      - {series: 'hpc_gpu_pcie_lanes{cluster="a", node="g1", gpu="b", model="A"}', values: 8x12}
      - {series: 'hpc_gpu_pcie_max_lanes{cluster="a", node="g2", gpu="b", model="A"}', values: 16x12}
    alert_rule_test:
      - {eval_time: 12m, alertname: GpuPcieLinkNarrow, exp_alerts: []}

  - name: GpuNvlinkDown fires against its like, or else its node's other GPUs
    interval: 1m
    input_series:
      - {series: 'hpc_gpu_nvlinks_active{cluster="a", node="g1", gpu="a", model="A100-SXM4"}', values: 10x12}
      - {series: 'hpc_gpu_nvlinks_active{cluster="a", node="g2", gpu="a", model="A100-SXM4"}', values: 12x12}
      - {series: 'hpc_gpu_nvlinks_active{cluster="a", node="g3", gpu="b", model="A100-SXM4"}', values: 0x12}
      - {series: 'hpc_gpu_nvlinks_active{cluster="a", node="g3", gpu="c", model="A100-SXM4"}', values: 12x12}
    alert_rule_test:
      - eval_time: 12m
        alertname: GpuNvlinkDown
        exp_alerts:
          - exp_labels: {cluster: a, node: g1, gpu: a, severity: warning}
            exp_annotations:
              summary: GPU a on g1 lacks NVLinks, and has 10 up
              description: >-
                Jobs that use several GPUs there slow down or fail. Compare the GPUs in `nvidia-smi nvlink -s`.
          - exp_labels: {cluster: a, node: g3, gpu: b, severity: warning}
            exp_annotations:
              summary: GPU b on g3 lacks NVLinks, and has 0 up
              description: >-
                Jobs that use several GPUs there slow down or fail. Compare the GPUs in `nvidia-smi nvlink -s`.

  - name: GpuNvlinkDown lasts for a bridge that has died
    interval: 1m
    input_series:
      - {series: 'hpc_gpu_nvlinks_active{cluster="a", node="g1", gpu="a", model="A100-PCIE"}', values: 12x2 0x70}
    alert_rule_test:
      - eval_time: 70m
        alertname: GpuNvlinkDown
        exp_alerts:
          - exp_labels: {cluster: a, node: g1, gpu: a, severity: warning}
            exp_annotations:
              summary: GPU a on g1 lacks NVLinks, and has 0 up
              description: >-
                Jobs that use several GPUs there slow down or fail. Compare the GPUs in `nvidia-smi nvlink -s`.

  - name: GpuNvlinkDown ignores a card with no bridge, links that its like lack too, an uneven board, and MIG
    interval: 1m
    input_series:
      - {series: 'hpc_gpu_nvlinks_active{cluster="a", node="g1", gpu="a", model="A100-PCIE"}', values: 0x12}
      - {series: 'hpc_gpu_nvlinks_active{cluster="a", node="g2", gpu="a", model="A100-PCIE"}', values: 12x12}
      - {series: 'hpc_gpu_nvlinks_active{cluster="a", node="g1", gpu="b", model="A100-PCIE"}', values: 12x12}
      - {series: 'hpc_gpu_nvlinks_active{cluster="a", node="g3", gpu="a", model="V100-SXM2"}', values: 4x12}
      - {series: 'hpc_gpu_nvlinks_active{cluster="a", node="g4", gpu="a", model="V100-SXM2"}', values: 4x12}
      - {series: 'hpc_gpu_nvlinks_active{cluster="a", node="g3", gpu="b", model="V100-SXM2"}', values: 6x12}
      - {series: 'hpc_gpu_nvlinks_active{cluster="a", node="g5", gpu="a", model="A100-SXM4"}', values: 0x12}
      - {series: 'hpc_gpu_nvlinks_active{cluster="a", node="g6", gpu="a", model="A100-SXM4"}', values: 12x12}
      - {series: 'hpc_gpu_mig_enabled{cluster="a", node="g5", gpu="a"}', values: 1x12}
      - {series: 'hpc_gpu_nvlinks_active{cluster="a", node="g7", gpu="c", model="V100-SXM2"}', values: 4x12}
      - {series: 'hpc_gpu_nvlinks_active{cluster="a", node="g7", gpu="d", model="V100-SXM2"}', values: 5x12}
    alert_rule_test:
      - {eval_time: 12m, alertname: GpuNvlinkDown, exp_alerts: []}

  - name: GpuNvlinkErrors fires for many errors, and for a link that keeps recovering
    interval: 1m
    input_series:
      - {series: 'hpc_gpu_nvlink_errors_total{cluster="a", node="g1", gpu="a", kind="replay"}', values: 0+500x20}
      - {series: 'hpc_gpu_nvlink_errors_total{cluster="a", node="g2", gpu="a", kind="recovery"}', values: 0+1x20}
    alert_rule_test:
      - eval_time: 20m
        alertname: GpuNvlinkErrors
        exp_alerts:
          - exp_labels: {cluster: a, node: g1, gpu: a, severity: warning}
            exp_annotations:
              summary: GPU a on g1 keeps having NVLink errors
              description: The link may soon fail, and take a job with it. `nvidia-smi nvlink -e` says which link it is.
          - exp_labels: {cluster: a, node: g2, gpu: a, severity: warning}
            exp_annotations:
              summary: GPU a on g2 keeps having NVLink errors
              description: The link may soon fail, and take a job with it. `nvidia-smi nvlink -e` says which link it is.

  - name: GpuNvlinkErrors ignores a trickle, and one burst
    interval: 1m
    input_series:
      - {series: 'hpc_gpu_nvlink_errors_total{cluster="a", node="g1", gpu="a", kind="crc"}', values: 0+20x20}
      - {series: 'hpc_gpu_nvlink_errors_total{cluster="a", node="g2", gpu="a", kind="replay"}', values: 0 0 9000x18}
      - {series: 'hpc_gpu_nvlink_errors_total{cluster="a", node="g2", gpu="a", kind="recovery"}', values: 0 0 1x18}
    alert_rule_test:
      - {eval_time: 20m, alertname: GpuNvlinkErrors, exp_alerts: []}
