# The series are written after the DCGM exporter's documented output. None was captured from a GPU.
rule_files: [../node-exporter.yml, ../dcgm-exporter.yml, ../../gpus.yml]
group_eval_order: [forewarn from node_exporter, forewarn from dcgm-exporter, gpus]
tests:
  - name: names and units
    interval: 1m
    input_series:
      - {series: 'up{cluster="c", instance="10.0.0.1:9400"}', values: 1}
      - series: 'DCGM_FI_DEV_GPU_TEMP{cluster="c", instance="10.0.0.1:9400", Hostname="g1.site", UUID="GPU-a", gpu="0",
          pci_bus_id="00000000:8D:00.0", modelName="NVIDIA H100"}'
        values: 61
      - {series: 'DCGM_FI_DEV_GPU_UTIL{cluster="c", instance="10.0.0.1:9400", UUID="GPU-a", gpu="0"}', values: 75}
      - {series: 'DCGM_FI_DEV_POWER_USAGE{cluster="c", instance="10.0.0.1:9400", UUID="GPU-a"}', values: 312.5}
      - {series: 'DCGM_FI_DEV_POWER_MGMT_LIMIT{cluster="c", instance="10.0.0.1:9400", UUID="GPU-a"}', values: 700}
      - {series: 'DCGM_FI_DEV_FB_USED{cluster="c", instance="10.0.0.1:9400", UUID="GPU-a"}', values: 1024}
      - {series: 'DCGM_FI_DEV_FB_FREE{cluster="c", instance="10.0.0.1:9400", UUID="GPU-a"}', values: 2560}
      - {series: 'DCGM_FI_DEV_FB_RESERVED{cluster="c", instance="10.0.0.1:9400", UUID="GPU-a"}', values: 512}
      - {series: 'DCGM_FI_DEV_ECC_SBE_VOL_TOTAL{cluster="c", instance="10.0.0.1:9400", UUID="GPU-a"}', values: 7}
      - {series: 'DCGM_FI_DEV_ECC_DBE_VOL_TOTAL{cluster="c", instance="10.0.0.1:9400", UUID="GPU-a"}', values: 2}
    promql_expr_test:
      - expr: '{__name__=~"hpc_.*"}'
        exp_samples:
          - labels: hpc_gpu_info{cluster="c", node="g1", gpu="0000:8d:00.0", index="0", uuid="GPU-a",
              model="NVIDIA H100"}
            value: 1
          - {labels: 'hpc_gpu_up{cluster="c", node="g1", gpu="0000:8d:00.0"}', value: 1}
          - {labels: 'hpc_gpu_temperature_celsius{cluster="c", node="g1", gpu="0000:8d:00.0"}', value: 61}
          - {labels: 'hpc_gpu_utilization_ratio{cluster="c", node="g1", gpu="0000:8d:00.0"}', value: 0.75}
          - {labels: 'hpc_gpu_power_watts{cluster="c", node="g1", gpu="0000:8d:00.0"}', value: 312.5}
          - {labels: 'hpc_gpu_power_limit_watts{cluster="c", node="g1", gpu="0000:8d:00.0"}', value: 700}
          - {labels: 'hpc_gpu_memory_bytes{cluster="c", node="g1", gpu="0000:8d:00.0"}', value: 4294967296}
          - {labels: 'hpc_gpu_memory_used_bytes{cluster="c", node="g1", gpu="0000:8d:00.0"}', value: 1073741824}
          - {labels: 'hpc_gpu_mig_enabled{cluster="c", node="g1", gpu="0000:8d:00.0"}', value: 0}
          - {labels: 'hpc_gpu_ecc_errors_total{cluster="c", node="g1", gpu="0000:8d:00.0", kind="corrected"}', value: 7}
          - labels: hpc_gpu_ecc_errors_total{cluster="c", node="g1", gpu="0000:8d:00.0", kind="uncorrected"}
            value: 2

  - name: where a node's name comes from
    interval: 1m
    input_series:
      - {series: 'up{instance="a:9400", node="labelled"}', values: 1}
      - {series: 'DCGM_FI_DEV_GPU_TEMP{instance="a:9400", node="labelled", Hostname="x", UUID="a", gpu="0"}', values: 1}
      - {series: 'up{instance="10.0.0.2:9100"}', values: 1}
      - {series: 'node_uname_info{instance="10.0.0.2:9100", nodename="beside"}', values: 1}
      - {series: 'up{instance="10.0.0.2:9400"}', values: 1}
      - {series: 'DCGM_FI_DEV_GPU_TEMP{instance="10.0.0.2:9400", Hostname="pod-x", UUID="b", gpu="0"}', values: 2}
      - {series: 'up{instance="c:9400"}', values: 1}
      - {series: 'DCGM_FI_DEV_GPU_TEMP{instance="c:9400", hostname="lower.site", UUID="c", gpu="0"}', values: 3}
      - {series: 'up{instance="target.site:9400"}', values: 1}
      - {series: 'DCGM_FI_DEV_GPU_TEMP{instance="target.site:9400", UUID="d", gpu="0"}', values: 4}
      - {series: 'up{instance="polled:9400"}', values: 1}
      - {series: 'DCGM_FI_DEV_GPU_TEMP{instance="polled:9400", UUID="e", gpu="0"}', values: 5}
      - {series: 'hpc_node_up{instance="forewarn:10190", node="polled"}', values: 1}
    promql_expr_test:
      - expr: hpc_gpu_temperature_celsius + 0
        exp_samples:
          - {labels: '{node="labelled", gpu="0"}', value: 1}
          - {labels: '{node="beside", gpu="0"}', value: 2}
          - {labels: '{node="lower", gpu="0"}', value: 3}
          - {labels: '{node="target", gpu="0"}', value: 4}

  - name: throttling, under the field's old name and its new one
    interval: 1m
    input_series:
      - {series: 'up{instance="g1:9400"}', values: 1x3}
      - {series: 'DCGM_FI_DEV_GPU_TEMP{instance="g1:9400", UUID="a", gpu="0"}', values: 50x3}
      - {series: 'DCGM_FI_DEV_CLOCK_THROTTLE_REASONS{instance="g1:9400", UUID="a"}', values: 275 36 stale}
      - {series: 'DCGM_FI_DEV_CLOCKS_EVENT_REASONS{instance="g1:9400", UUID="a"}', values: _ _ 136 64}
    promql_expr_test:
      - {expr: &held sum by (reason) (hpc_gpu_throttled) > 0, eval_time: 0m, exp_samples: []}
      - expr: *held
        eval_time: 1m
        exp_samples: [{labels: '{reason="power_cap"}', value: 1}, {labels: '{reason="thermal"}', value: 1}]
      - {expr: *held, eval_time: 2m, exp_samples: [{labels: '{reason="hardware"}', value: 1}]}
      - {expr: *held, eval_time: 3m, exp_samples: [{labels: '{reason="thermal"}', value: 1}]}

  - name: MIG devices count as Slurm counts them
    interval: 1m
    input_series:
      - {series: 'up{instance="g1:9400"}', values: 1x15}
      - {series: 'hpc_slurm_node_gpus{node="g1", model="1g.6gb"}', values: 2x15}
      - series: DCGM_FI_DEV_GPU_TEMP{instance="g1:9400", UUID="a", gpu="0", GPU_I_ID="3", GPU_I_PROFILE="1g.6gb"}
        values: 50x15
      - series: DCGM_FI_DEV_GPU_TEMP{instance="g1:9400", UUID="a", gpu="0", GPU_I_ID="4", GPU_I_PROFILE="1g.6gb"}
        values: 50x15
      - {series: 'DCGM_FI_DEV_FB_USED{instance="g1:9400", UUID="a", GPU_I_ID="3", pod="p"}', values: 1}
      - {series: 'DCGM_FI_DEV_FB_USED{instance="g1:9400", UUID="a", GPU_I_ID="3", pod="q"}', values: 1}
      - {series: 'DCGM_FI_DEV_FB_USED{instance="g1:9400", UUID="a", GPU_I_ID="4"}', values: 2}
    promql_expr_test:
      - expr: '{__name__=~"hpc_gpu_(mig.*|memory_used_bytes|temperature_celsius)"}'
        exp_samples:
          - {labels: 'hpc_gpu_mig_enabled{node="g1", gpu="0"}', value: 1}
          - {labels: 'hpc_gpu_mig_devices{node="g1", gpu="0", profile="1g.6gb"}', value: 2}
          - {labels: 'hpc_gpu_memory_used_bytes{node="g1", gpu="0"}', value: 3145728}
          - {labels: 'hpc_gpu_temperature_celsius{node="g1", gpu="0"}', value: 50}
      - {expr: ALERTS, eval_time: 15m, exp_samples: []}

  - name: a GPU that vanishes is lost, and one whose exporter is down is unknown
    interval: 1m
    input_series:
      - {series: 'up{instance="10.0.0.1:9400"}', values: 1x15 0}
      - {series: 'DCGM_FI_DEV_GPU_TEMP{instance="10.0.0.1:9400", Hostname="g1", UUID="a", gpu="0"}', values: 50 stale}
    promql_expr_test:
      - expr: sum by (alertname, node) (ALERTS{alertstate="firing"})
        eval_time: 15m
        exp_samples: [{labels: '{alertname="GpuLost", node="g1"}', value: 1}]
      - {expr: hpc_gpu_up, eval_time: 16m, exp_samples: []}

  - name: the names and units of release 4.9
    interval: 1m
    input_series:
      - {series: 'up{instance="10.0.0.1:9400"}', values: 1}
      - {series: 'DCGM_FI_DEV_GPU_TEMP_CELSIUS{instance="10.0.0.1:9400", hostname="g1", UUID="a", gpu="0"}', values: 61}
      - {series: 'DCGM_FI_DEV_GPU_UTIL_RATIO{instance="10.0.0.1:9400", UUID="a"}', values: 0.75}
      - {series: 'DCGM_FI_DEV_BOARD_POWER_WATTS{instance="10.0.0.1:9400", UUID="a"}', values: 312.5}
      - {series: 'DCGM_FI_DEV_BOARD_POWER_LIMIT_REQUESTED_WATTS{instance="10.0.0.1:9400", UUID="a"}', values: 700}
      - {series: 'DCGM_FI_DEV_FB_USED_BYTES{instance="10.0.0.1:9400", UUID="a"}', values: 1024}
      - {series: 'DCGM_FI_DEV_FB_FREE_BYTES{instance="10.0.0.1:9400", UUID="a"}', values: 2560}
      - {series: 'DCGM_FI_DEV_FB_RESERVED_BYTES{instance="10.0.0.1:9400", UUID="a"}', values: 512}
    promql_expr_test:
      - expr: '{__name__=~"hpc_.*"}'
        exp_samples:
          - {labels: 'hpc_gpu_info{node="g1", gpu="0", index="0", uuid="a"}', value: 1}
          - {labels: 'hpc_gpu_up{node="g1", gpu="0"}', value: 1}
          - {labels: 'hpc_gpu_temperature_celsius{node="g1", gpu="0"}', value: 61}
          - {labels: 'hpc_gpu_utilization_ratio{node="g1", gpu="0"}', value: 0.75}
          - {labels: 'hpc_gpu_power_watts{node="g1", gpu="0"}', value: 312.5}
          - {labels: 'hpc_gpu_power_limit_watts{node="g1", gpu="0"}', value: 700}
          - {labels: 'hpc_gpu_memory_bytes{node="g1", gpu="0"}', value: 4096}
          - {labels: 'hpc_gpu_memory_used_bytes{node="g1", gpu="0"}', value: 1024}
          - {labels: 'hpc_gpu_mig_enabled{node="g1", gpu="0"}', value: 0}

  - name: addresses are in lower case, and one that was recorded in upper case is no lost GPU
    interval: 1m
    input_series:
      - {series: 'up{instance="g1:9400"}', values: 1x1}
      - {series: 'hpc_gpu_up{node="g1", gpu="0000:BB:00.0"}', values: 1}
      - {series: 'DCGM_FI_DEV_GPU_TEMP{instance="g1:9400", UUID="a", pci_bus_id="00000000:BB:00.0"}', values: 50}
      - {series: 'DCGM_FI_DEV_GPU_TEMP{instance="g1:9400", UUID="b", pci_bus_id="0000FACE:DE:1E.0"}', values: 50}
    promql_expr_test:
      - expr: hpc_gpu_temperature_celsius + 0
        exp_samples:
          - {labels: '{node="g1", gpu="0000:bb:00.0"}', value: 50}
          - {labels: '{node="g1", gpu="face:de:1e.0"}', value: 50}
      - {expr: hpc_gpu_up == 0, eval_time: 1m, exp_samples: []}

  - name: the health of memory and links, under the new names
    interval: 1m
    input_series:
      - {series: 'up{instance="g1:9400"}', values: 1}
      - series: DCGM_FI_DEV_GPU_TEMP{instance="g1:9400", UUID="a", gpu="0", DCGM_FI_SYSTEM_DRIVER_VERSION="580.9"}
        values: 50
      - {series: 'DCGM_FI_DEV_ROW_REMAP_CORRECTABLE_TOTAL{instance="g1:9400", UUID="a"}', values: 2}
      - {series: 'DCGM_FI_DEV_ROW_REMAP_UNCORRECTABLE_TOTAL{instance="g1:9400", UUID="a"}', values: 3}
      - {series: 'DCGM_FI_DEV_PAGE_RETIRED_SBE_TOTAL{instance="g1:9400", UUID="a"}', values: 4}
      - {series: 'DCGM_FI_DEV_PAGE_RETIRED_DBE_TOTAL{instance="g1:9400", UUID="a"}', values: 5}
      - {series: 'DCGM_FI_DEV_BANK_REMAP_AVAIL_LOW{instance="g1:9400", UUID="a"}', values: 6}
      - {series: 'DCGM_FI_DEV_BANK_REMAP_AVAIL_NONE{instance="g1:9400", UUID="a"}', values: 7}
      - {series: 'DCGM_FI_DEV_ROW_REMAP_PENDING{instance="g1:9400", UUID="a"}', values: 1}
      - {series: 'DCGM_FI_DEV_ROW_REMAP_FAILED{instance="g1:9400", UUID="a"}', values: 1}
      - {series: 'DCGM_FI_DEV_SRAM_EXCEEDED{instance="g1:9400", UUID="a"}', values: 0}
      - {series: 'DCGM_FI_DEV_GPU_RECOVERY_ACTION{instance="g1:9400", UUID="a"}', values: 4}
      - {series: 'DCGM_FI_DEV_NVLINK_CRC_ERROR_TOTAL{instance="g1:9400", UUID="a"}', values: 8}
      - {series: 'DCGM_FI_DEV_NVLINK_REPLAY_TOTAL{instance="g1:9400", UUID="a"}', values: 9}
      - {series: 'DCGM_FI_DEV_NVLINK_RECOVERY_EVENT_TOTAL{instance="g1:9400", UUID="a"}', values: 10}
      - {series: 'DCGM_FI_DEV_NVLINK_RX_SYMBOL_ERROR_TOTAL{instance="g1:9400", UUID="a"}', values: 11}
    promql_expr_test: &health
      - expr: '{__name__=~"hpc_gpu_(driver|re|worn|sram|nvlink).*"}'
        exp_samples:
          - {labels: 'hpc_gpu_driver_info{node="g1", driver="nvidia", version="580.9"}', value: 1}
          - {labels: 'hpc_gpu_remapped_rows{node="g1", gpu="0", cause="correctable"}', value: 2}
          - {labels: 'hpc_gpu_remapped_rows{node="g1", gpu="0", cause="uncorrectable"}', value: 3}
          - {labels: 'hpc_gpu_retired_pages{node="g1", gpu="0", cause="correctable"}', value: 4}
          - {labels: 'hpc_gpu_retired_pages{node="g1", gpu="0", cause="uncorrectable"}', value: 5}
          - {labels: 'hpc_gpu_worn_banks{node="g1", gpu="0", spare_rows="low"}', value: 6}
          - {labels: 'hpc_gpu_worn_banks{node="g1", gpu="0", spare_rows="none"}', value: 7}
          - {labels: 'hpc_gpu_repair_pending{node="g1", gpu="0"}', value: 1}
          - {labels: 'hpc_gpu_repair_failed{node="g1", gpu="0"}', value: 1}
          - {labels: 'hpc_gpu_sram_threshold_exceeded{node="g1", gpu="0"}', value: 0}
          - {labels: 'hpc_gpu_recovery_action_info{node="g1", gpu="0", action="reset"}', value: 1}
          - {labels: 'hpc_gpu_nvlink_errors_total{node="g1", gpu="0", kind="crc"}', value: 8}
          - {labels: 'hpc_gpu_nvlink_errors_total{node="g1", gpu="0", kind="replay"}', value: 9}
          - {labels: 'hpc_gpu_nvlink_errors_total{node="g1", gpu="0", kind="recovery"}', value: 10}
          - {labels: 'hpc_gpu_nvlink_errors_total{node="g1", gpu="0", kind="symbol"}', value: 11}

  - name: the health of memory and links, under the old names
    interval: 1m
    input_series:
      - {series: 'up{instance="g1:9400"}', values: 1}
      - series: DCGM_FI_DEV_GPU_TEMP{instance="g1:9400", UUID="a", gpu="0", DCGM_FI_DRIVER_VERSION="580.9"}
        values: 50
      - {series: 'DCGM_FI_DEV_CORRECTABLE_REMAPPED_ROWS{instance="g1:9400", UUID="a"}', values: 2}
      - {series: 'DCGM_FI_DEV_UNCORRECTABLE_REMAPPED_ROWS{instance="g1:9400", UUID="a"}', values: 3}
      - {series: 'DCGM_FI_DEV_RETIRED_SBE{instance="g1:9400", UUID="a"}', values: 4}
      - {series: 'DCGM_FI_DEV_RETIRED_DBE{instance="g1:9400", UUID="a"}', values: 5}
      - {series: 'DCGM_FI_DEV_BANKS_REMAP_ROWS_AVAIL_LOW{instance="g1:9400", UUID="a"}', values: 6}
      - {series: 'DCGM_FI_DEV_BANKS_REMAP_ROWS_AVAIL_NONE{instance="g1:9400", UUID="a"}', values: 7}
      - {series: 'DCGM_FI_DEV_RETIRED_PENDING{instance="g1:9400", UUID="a"}', values: 1}
      - {series: 'DCGM_FI_DEV_ROW_REMAP_FAILURE{instance="g1:9400", UUID="a"}', values: 1}
      - {series: 'DCGM_FI_DEV_THRESHOLD_SRM{instance="g1:9400", UUID="a"}', values: 0}
      - {series: 'DCGM_FI_DEV_GET_GPU_RECOVERY_ACTION{instance="g1:9400", UUID="a"}', values: 4}
      - {series: 'DCGM_FI_DEV_NVLINK_CRC_FLIT_ERROR_COUNT_TOTAL{instance="g1:9400", UUID="a"}', values: 8}
      - {series: 'DCGM_FI_DEV_NVLINK_REPLAY_ERROR_COUNT_TOTAL{instance="g1:9400", UUID="a"}', values: 9}
      - {series: 'DCGM_FI_DEV_NVLINK_RECOVERY_ERROR_COUNT_TOTAL{instance="g1:9400", UUID="a"}', values: 10}
      - {series: 'DCGM_FI_DEV_NVLINK_COUNT_RX_SYMBOL_ERRORS{instance="g1:9400", UUID="a"}', values: 11}
    promql_expr_test: *health

  - name: a narrow PCIe link counts only under load
    interval: 1m
    input_series:
      - {series: 'up{instance="g1:9400"}', values: 1x2}
      - {series: 'DCGM_FI_DEV_GPU_TEMP{instance="g1:9400", UUID="a", gpu="0", modelName="A"}', values: 50x2}
      - {series: 'DCGM_FI_DEV_PCIE_MAX_LINK_WIDTH{instance="g1:9400", UUID="a"}', values: 16x2}
      - {series: 'DCGM_FI_DEV_PCIE_LINK_WIDTH{instance="g1:9400", UUID="a"}', values: 16 8 8}
      - {series: 'DCGM_FI_DEV_GPU_UTIL{instance="g1:9400", UUID="a"}', values: 0 0 90}
    promql_expr_test:
      - {expr: &lanes sum by (model) (hpc_gpu_pcie_lanes), exp_samples: [{labels: '{model="A"}', value: 16}]}
      - {expr: *lanes, eval_time: 1m, exp_samples: []}
      - {expr: *lanes, eval_time: 2m, exp_samples: [{labels: '{model="A"}', value: 8}]}
