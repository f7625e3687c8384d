# Recording rules, for Prometheus to load, that give the metrics of NVIDIA's DCGM exporter forewarn's names and units.
# A rule uses those before it, so keep them in one group. They all need the GPU's temperature.
# Release 4.9 renamed most fields, and has ratios and bytes where earlier ones have percentages and MiB.
groups:
  - name: forewarn from dcgm-exporter
    rules:
      - record: uuid:hpc_gpu:celsius
        expr: DCGM_FI_DEV_GPU_TEMP_CELSIUS or DCGM_FI_DEV_GPU_TEMP

      # A target's `node` label, or else the name of the node_exporter at the same address, the short host name that
      # DCGM gives, or the host in `instance`. The name outlasts the last GPU. A node that forewarn polls itself is left
      # to forewarn.
      - record: instance:hpc_gpu:name
        expr: |
          topk by (cluster, job, instance) (
            1,
            group by (cluster, job, instance, node) (
              up{node!=""} and on (cluster, job, instance) uuid:hpc_gpu:celsius
              or on (cluster, job, instance) (
                label_replace(uuid:hpc_gpu:celsius, "host", "$1", "instance", "(.*):.*")
                * on (cluster, host) group_left (node)
                topk by (cluster, host) (1, label_replace(instance:hpc_node:name, "host", "$1", "instance", "(.*):.*"))
              )
              or on (cluster, job, instance) label_replace(
                label_replace(
                  label_replace(uuid:hpc_gpu:celsius, "node", "$1", "instance", `([0-9.]+\.[0-9]+|\[.*]|[^.:]+).*`),
                  "node", "$1", "hostname", "([^.]+).*"
                ),
                "node", "$1", "Hostname", "([^.]+).*"
              )
              or on (cluster, job, instance) instance:hpc_gpu:name
            )
          )
          and on (cluster, job, instance) up == 1
          unless on (cluster, node) hpc_node_up{instance!=""}

      # `gpu` is the PCI address, or stays the index if the exporter is too old to give one.
      - record: instance_uuid:hpc_gpu:address
        expr: |
          topk by (cluster, job, instance, UUID) (
            1,
            group by (cluster, job, instance, UUID, gpu, index, model) (
              label_replace(
                label_replace(
                  label_replace(uuid:hpc_gpu:celsius, "index", "$1", "gpu", "(.*)"), "model", "$1", "modelName", "(.*)"
                ),
                "gpu", "$1", "pci_bus_id", ".*(.{4}:..:.*)"
              )
            )
          )
          * on (cluster, job, instance) group_left (node) instance:hpc_gpu:name
      # The kernel and forewarn spell an address in lower case. PromQL must replace each letter: pairs, then the rest.
      - record: instance_uuid:hpc_gpu:address_in_mixed_case
        expr: |
          label_replace(label_replace(label_replace(label_replace(label_replace(label_replace(
            instance_uuid:hpc_gpu:address,
            "gpu", "${1}a${2}a$3", "gpu", "(.*)A(.*)A(.*)"),
            "gpu", "${1}b${2}b$3", "gpu", "(.*)B(.*)B(.*)"),
            "gpu", "${1}c${2}c$3", "gpu", "(.*)C(.*)C(.*)"),
            "gpu", "${1}d${2}d$3", "gpu", "(.*)D(.*)D(.*)"),
            "gpu", "${1}e${2}e$3", "gpu", "(.*)E(.*)E(.*)"),
            "gpu", "${1}f${2}f$3", "gpu", "(.*)F(.*)F(.*)")
      - record: instance_uuid:hpc_gpu:name
        expr: |
          label_replace(label_replace(label_replace(label_replace(label_replace(label_replace(
            instance_uuid:hpc_gpu:address_in_mixed_case,
            "gpu", "${1}a$2", "gpu", "(.*)A(.*)"),
            "gpu", "${1}b$2", "gpu", "(.*)B(.*)"),
            "gpu", "${1}c$2", "gpu", "(.*)C(.*)"),
            "gpu", "${1}d$2", "gpu", "(.*)D(.*)"),
            "gpu", "${1}e$2", "gpu", "(.*)E(.*)"),
            "gpu", "${1}f$2", "gpu", "(.*)F(.*)")

      - record: hpc_gpu_info
        expr: |
          group by (cluster, node, gpu, index, uuid, model) (
            label_replace(instance_uuid:hpc_gpu:name, "uuid", "$1", "UUID", "(.*)")
          )
      # A GPU that the exporter stops reporting is lost, for as long as the exporter answers. An address in upper
      # case was recorded under another spelling, and would count as lost for good.
      - record: hpc_gpu_up
        expr: |
          group by (cluster, node, gpu) (instance_uuid:hpc_gpu:name)
          or hpc_gpu_up{instance="", gpu!~".*[A-F].*"} * 0 and on (cluster, node) instance:hpc_gpu:name

      - record: hpc_gpu_utilization_ratio
        expr: |
          max by (cluster, node, gpu) (
            (DCGM_FI_DEV_GPU_UTIL_RATIO{GPU_I_ID=""} or DCGM_FI_DEV_GPU_UTIL{GPU_I_ID=""} / 100)
            * on (cluster, job, instance, UUID) group_left (node, gpu) instance_uuid:hpc_gpu:name
          )
      - record: hpc_gpu_temperature_celsius
        expr: |
          max by (cluster, node, gpu) (
            uuid:hpc_gpu:celsius
            * on (cluster, job, instance, UUID) group_left (node, gpu) instance_uuid:hpc_gpu:name
          )
      - record: hpc_gpu_power_watts
        expr: |
          max by (cluster, node, gpu) (
            (DCGM_FI_DEV_BOARD_POWER_WATTS or DCGM_FI_DEV_POWER_USAGE)
            * on (cluster, job, instance, UUID) group_left (node, gpu) instance_uuid:hpc_gpu:name
          )
      - record: hpc_gpu_power_limit_watts
        expr: |
          max by (cluster, node, gpu) (
            (DCGM_FI_DEV_BOARD_POWER_LIMIT_REQUESTED_WATTS or DCGM_FI_DEV_POWER_MGMT_LIMIT)
            * on (cluster, job, instance, UUID) group_left (node, gpu) instance_uuid:hpc_gpu:name
          )

      # DCGM counts for each MIG device. A GPU that pods share is listed once for each.
      - record: hpc_gpu_memory_bytes
        expr: |
          max by (cluster, node, gpu) (
            sum by (cluster, job, instance, UUID) (
              max by (cluster, job, instance, UUID, GPU_I_ID) (
                DCGM_FI_DEV_FB_CAPACITY_BYTES
                or DCGM_FI_DEV_FB_USED_BYTES + DCGM_FI_DEV_FB_FREE_BYTES + DCGM_FI_DEV_FB_RESERVED_BYTES
                or DCGM_FI_DEV_FB_USED_BYTES + DCGM_FI_DEV_FB_FREE_BYTES
                or DCGM_FI_DEV_FB_TOTAL * 2 ^ 20
                or (DCGM_FI_DEV_FB_USED + DCGM_FI_DEV_FB_FREE + DCGM_FI_DEV_FB_RESERVED) * 2 ^ 20
                or (DCGM_FI_DEV_FB_USED + DCGM_FI_DEV_FB_FREE) * 2 ^ 20
              )
            )
            * on (cluster, job, instance, UUID) group_left (node, gpu) instance_uuid:hpc_gpu:name
          )
      - record: hpc_gpu_memory_used_bytes
        expr: |
          max by (cluster, node, gpu) (
            sum by (cluster, job, instance, UUID) (
              max by (cluster, job, instance, UUID, GPU_I_ID) (
                DCGM_FI_DEV_FB_USED_BYTES or DCGM_FI_DEV_FB_USED * 2 ^ 20
              )
            )
            * on (cluster, job, instance, UUID) group_left (node, gpu) instance_uuid:hpc_gpu:name
          )
      - record: hpc_gpu_ecc_errors_total
        expr: |
          max by (cluster, node, gpu) (
            DCGM_FI_DEV_ECC_SBE_VOL_TOTAL
            * on (cluster, job, instance, UUID) group_left (node, gpu) instance_uuid:hpc_gpu:name
          )
        labels: {kind: corrected}
      - record: hpc_gpu_ecc_errors_total
        expr: |
          max by (cluster, node, gpu) (
            DCGM_FI_DEV_ECC_DBE_VOL_TOTAL
            * on (cluster, job, instance, UUID) group_left (node, gpu) instance_uuid:hpc_gpu:name
          )
        labels: {kind: uncorrected}

      - record: hpc_gpu_mig_enabled
        expr: |
          max by (cluster, node, gpu) (
            (
              group by (cluster, job, instance, UUID) (uuid:hpc_gpu:celsius{GPU_I_ID!=""})
              or group by (cluster, job, instance, UUID) (uuid:hpc_gpu:celsius) * 0
            )
            * on (cluster, job, instance, UUID) group_left (node, gpu) instance_uuid:hpc_gpu:name
          )
      - record: hpc_gpu_mig_devices
        expr: |
          max by (cluster, node, gpu, profile) (
            count by (cluster, job, instance, UUID, profile) (
              group by (cluster, job, instance, UUID, profile, GPU_I_ID) (
                label_replace(uuid:hpc_gpu:celsius{GPU_I_ID!=""}, "profile", "$1", "GPU_I_PROFILE", "(.*)")
              )
            )
            * on (cluster, job, instance, UUID) group_left (node, gpu) instance_uuid:hpc_gpu:name
          )

      # NVML's bits: 4 is the power cap, 8 and 128 are the hardware's brakes, and 32 and 64 are heat.
      - record: gpu:hpc_gpu_throttled:bits
        expr: |
          max by (cluster, node, gpu) (
            (DCGM_FI_DEV_CLOCKS_EVENT_REASONS or DCGM_FI_DEV_CLOCK_THROTTLE_REASONS)
            * on (cluster, job, instance, UUID) group_left (node, gpu) instance_uuid:hpc_gpu:name
          )
      - record: hpc_gpu_throttled
        expr: gpu:hpc_gpu_throttled:bits % 8 >= bool 4
        labels: {reason: power_cap}
      - record: hpc_gpu_throttled
        expr: clamp_max((gpu:hpc_gpu_throttled:bits % 16 >= bool 8) + (gpu:hpc_gpu_throttled:bits % 256 >= bool 128), 1)
        labels: {reason: hardware}
      - record: hpc_gpu_throttled
        expr: gpu:hpc_gpu_throttled:bits % 128 >= bool 32
        labels: {reason: thermal}

      # The version is a label of every series.
      - record: hpc_gpu_driver_info
        expr: |
          group by (cluster, node, version) (
            (
              label_join(
                uuid:hpc_gpu:celsius{DCGM_FI_SYSTEM_DRIVER_VERSION!=""}, "version", "", "DCGM_FI_SYSTEM_DRIVER_VERSION"
              )
              or label_join(uuid:hpc_gpu:celsius{DCGM_FI_DRIVER_VERSION!=""}, "version", "", "DCGM_FI_DRIVER_VERSION")
            )
            * on (cluster, job, instance) group_left (node) instance:hpc_gpu:name
          )
        labels: {driver: nvidia}

      - record: hpc_gpu_remapped_rows
        expr: |
          max by (cluster, node, gpu) (
            (DCGM_FI_DEV_ROW_REMAP_CORRECTABLE_TOTAL or DCGM_FI_DEV_CORRECTABLE_REMAPPED_ROWS)
            * on (cluster, job, instance, UUID) group_left (node, gpu) instance_uuid:hpc_gpu:name
          )
        labels: {cause: correctable}
      - record: hpc_gpu_remapped_rows
        expr: |
          max by (cluster, node, gpu) (
            (DCGM_FI_DEV_ROW_REMAP_UNCORRECTABLE_TOTAL or DCGM_FI_DEV_UNCORRECTABLE_REMAPPED_ROWS)
            * on (cluster, job, instance, UUID) group_left (node, gpu) instance_uuid:hpc_gpu:name
          )
        labels: {cause: uncorrectable}
      - record: hpc_gpu_retired_pages
        expr: |
          max by (cluster, node, gpu) (
            (DCGM_FI_DEV_PAGE_RETIRED_SBE_TOTAL or DCGM_FI_DEV_RETIRED_SBE)
            * on (cluster, job, instance, UUID) group_left (node, gpu) instance_uuid:hpc_gpu:name
          )
        labels: {cause: correctable}
      - record: hpc_gpu_retired_pages
        expr: |
          max by (cluster, node, gpu) (
            (DCGM_FI_DEV_PAGE_RETIRED_DBE_TOTAL or DCGM_FI_DEV_RETIRED_DBE)
            * on (cluster, job, instance, UUID) group_left (node, gpu) instance_uuid:hpc_gpu:name
          )
        labels: {cause: uncorrectable}
      - record: hpc_gpu_worn_banks
        expr: |
          max by (cluster, node, gpu) (
            (DCGM_FI_DEV_BANK_REMAP_AVAIL_LOW or DCGM_FI_DEV_BANKS_REMAP_ROWS_AVAIL_LOW)
            * on (cluster, job, instance, UUID) group_left (node, gpu) instance_uuid:hpc_gpu:name
          )
        labels: {spare_rows: low}
      - record: hpc_gpu_worn_banks
        expr: |
          max by (cluster, node, gpu) (
            (DCGM_FI_DEV_BANK_REMAP_AVAIL_NONE or DCGM_FI_DEV_BANKS_REMAP_ROWS_AVAIL_NONE)
            * on (cluster, job, instance, UUID) group_left (node, gpu) instance_uuid:hpc_gpu:name
          )
        labels: {spare_rows: none}
      - record: hpc_gpu_repair_pending
        expr: |
          max by (cluster, node, gpu) (
            clamp_max(
              DCGM_FI_DEV_ROW_REMAP_PENDING or DCGM_FI_DEV_PAGE_RETIRED_PENDING or DCGM_FI_DEV_RETIRED_PENDING, 1
            )
            * on (cluster, job, instance, UUID) group_left (node, gpu) instance_uuid:hpc_gpu:name
          )
      - record: hpc_gpu_repair_failed
        expr: |
          max by (cluster, node, gpu) (
            (DCGM_FI_DEV_ROW_REMAP_FAILED or DCGM_FI_DEV_ROW_REMAP_FAILURE)
            * on (cluster, job, instance, UUID) group_left (node, gpu) instance_uuid:hpc_gpu:name
          )
      - record: hpc_gpu_sram_threshold_exceeded
        expr: |
          max by (cluster, node, gpu) (
            (DCGM_FI_DEV_SRAM_EXCEEDED or DCGM_FI_DEV_THRESHOLD_SRM)
            * on (cluster, job, instance, UUID) group_left (node, gpu) instance_uuid:hpc_gpu:name
          )

      # NVML's numbers: 1, 4 and 6 are kinds of reset, 2 and 7 are reboots, and 3 is a drain of peer traffic.
      - record: gpu:hpc_gpu_recovery_action:number
        expr: |
          max by (cluster, node, gpu) (
            (DCGM_FI_DEV_GPU_RECOVERY_ACTION or DCGM_FI_DEV_GET_GPU_RECOVERY_ACTION)
            * on (cluster, job, instance, UUID) group_left (node, gpu) instance_uuid:hpc_gpu:name
          )
      - record: hpc_gpu_recovery_action_info
        expr: group by (cluster, node, gpu) (gpu:hpc_gpu_recovery_action:number == 0)
        labels: {action: none}
      - record: hpc_gpu_recovery_action_info
        expr: |
          group by (cluster, node, gpu) (
            gpu:hpc_gpu_recovery_action:number == 1
            or gpu:hpc_gpu_recovery_action:number == 4
            or gpu:hpc_gpu_recovery_action:number == 6
          )
        labels: {action: reset}
      - record: hpc_gpu_recovery_action_info
        expr: |
          group by (cluster, node, gpu) (
            gpu:hpc_gpu_recovery_action:number == 2
            or gpu:hpc_gpu_recovery_action:number == 7
          )
        labels: {action: reboot}
      - record: hpc_gpu_recovery_action_info
        expr: group by (cluster, node, gpu) (gpu:hpc_gpu_recovery_action:number == 3)
        labels: {action: drain}
      - record: hpc_gpu_recovery_action_info
        expr: |
          group by (cluster, node, gpu) (
            gpu:hpc_gpu_recovery_action:number == 5
            or gpu:hpc_gpu_recovery_action:number > 7
          )
        labels: {action: other}

      # An idle GPU may narrow its link to save power.
      - record: hpc_gpu_pcie_max_lanes
        expr: |
          max by (cluster, node, gpu, model) (
            DCGM_FI_DEV_PCIE_MAX_LINK_WIDTH
            * on (cluster, job, instance, UUID) group_left (node, gpu, model) instance_uuid:hpc_gpu:name
          )
      - record: gpu:hpc_gpu_pcie:lanes
        expr: |
          max by (cluster, node, gpu, model) (
            DCGM_FI_DEV_PCIE_LINK_WIDTH
            * on (cluster, job, instance, UUID) group_left (node, gpu, model) instance_uuid:hpc_gpu:name
          )
      - record: hpc_gpu_pcie_lanes
        expr: |
          gpu:hpc_gpu_pcie:lanes == on (cluster, node, gpu, model) hpc_gpu_pcie_max_lanes{instance=""}
          or gpu:hpc_gpu_pcie:lanes and on (cluster, node, gpu) hpc_gpu_utilization_ratio >= 0.5

      # Each generation of NVLink has its own fields.
      - record: hpc_gpu_nvlink_errors_total
        expr: |
          max by (cluster, node, gpu) (
            (
              DCGM_FI_DEV_NVLINK_CRC_ERROR_TOTAL
              or DCGM_FI_DEV_NVLINK_ERROR_DL_CRC
              or DCGM_FI_DEV_NVLINK_CRC_FLIT_ERROR_TOTAL
              or DCGM_FI_DEV_NVLINK_CRC_FLIT_ERROR_COUNT_TOTAL
            )
            * on (cluster, job, instance, UUID) group_left (node, gpu) instance_uuid:hpc_gpu:name
          )
        labels: {kind: crc}
      - record: hpc_gpu_nvlink_errors_total
        expr: |
          max by (cluster, node, gpu) (
            (
              DCGM_FI_DEV_NVLINK_REPLAY_TOTAL
              or DCGM_FI_DEV_NVLINK_ERROR_DL_REPLAY
              or DCGM_FI_DEV_NVLINK_REPLAY_ERROR_TOTAL
              or DCGM_FI_DEV_NVLINK_REPLAY_ERROR_COUNT_TOTAL
            )
            * on (cluster, job, instance, UUID) group_left (node, gpu) instance_uuid:hpc_gpu:name
          )
        labels: {kind: replay}
      - record: hpc_gpu_nvlink_errors_total
        expr: |
          max by (cluster, node, gpu) (
            (
              DCGM_FI_DEV_NVLINK_RECOVERY_EVENT_TOTAL
              or DCGM_FI_DEV_NVLINK_COUNT_LINK_RECOVERY_EVENTS
              or DCGM_FI_DEV_NVLINK_RECOVERY_TOTAL
              or DCGM_FI_DEV_NVLINK_ERROR_DL_RECOVERY
              or DCGM_FI_DEV_NVLINK_RECOVERY_ERROR_TOTAL
              or DCGM_FI_DEV_NVLINK_RECOVERY_ERROR_COUNT_TOTAL
            )
            * on (cluster, job, instance, UUID) group_left (node, gpu) instance_uuid:hpc_gpu:name
          )
        labels: {kind: recovery}
      - record: hpc_gpu_nvlink_errors_total
        expr: |
          max by (cluster, node, gpu) (
            (DCGM_FI_DEV_NVLINK_RX_SYMBOL_ERROR_TOTAL or DCGM_FI_DEV_NVLINK_COUNT_RX_SYMBOL_ERRORS)
            * on (cluster, job, instance, UUID) group_left (node, gpu) instance_uuid:hpc_gpu:name
          )
        labels: {kind: symbol}
