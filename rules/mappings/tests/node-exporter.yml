# Faults, and how nodes are named. Values are compared with forewarn's own, by a test that runs node_exporter.
rule_files: [../node-exporter.yml]
tests:
  - name: a silent node keeps its name, and only nodes have one
    interval: 1m
    input_series:
      - {series: 'up{cluster="a", job="any", instance="10.0.0.1:9100"}', values: 1 0x30}
      - series: node_uname_info{cluster="a", job="any", instance="10.0.0.1:9100", nodename="n1.site"}
        values: 1 stale
      - {series: 'up{cluster="b", job="node", instance="n1.site:9100"}', values: 0x30}
      - {series: 'up{job="node", instance="10.0.0.3:9100"}', values: 0x30}
      - {series: 'up{job="node", instance="10.0.0.4:9100", node="labelled"}', values: 1x30}
      - {series: 'node_uname_info{job="node", instance="10.0.0.4:9100", node="labelled", nodename="x"}', values: 1x30}
      - {series: 'up{job="web", instance="portal:443"}', values: 0x30}
      - {series: 'up{job="node", instance="removed:9100"}', values: 1 stale}
      - {series: 'up{job="node", instance="asleep:9100"}', values: 0x30}
      - {series: 'hpc_slurm_node_flag{node="asleep", flag="powered_down"}', values: 1x30}
      - {series: 'up{job="node", instance="polled:9100"}', values: 0x30}
      - {series: 'hpc_node_up{instance="forewarn:10190", node="polled"}', values: 1x30}
    promql_expr_test:
      - expr: hpc_node_up{instance=""} + 0
        eval_time: 30m
        exp_samples:
          - {labels: '{cluster="a", node="n1"}', value: 0}
          - {labels: '{cluster="b", node="n1"}', value: 0}
          - {labels: '{node="10.0.0.3"}', value: 0}
          - {labels: '{node="labelled"}', value: 1}

  - name: file systems that fail
    interval: 1m
    input_series:
      - {series: 'up{job="node", instance="n1"}', values: 1x20}
      - {series: 'node_filesystem_device_error{job="node", instance="n1", mountpoint="/"}', values: 0x20}
      - {series: 'node_filesystem_readonly{job="node", instance="n1", mountpoint="/"}', values: 0 1x18 0}
      - {series: 'node_filesystem_device_error{job="node", instance="n1", mountpoint="/apps"}', values: 0x20}
      - {series: 'node_filesystem_readonly{job="node", instance="n1", mountpoint="/apps"}', values: 1x20}
      - series: node_filesystem_device_error{job="node", instance="n1", mountpoint="/a",
          device_error="mountpoint timeout"}
        values: 1
      - series: node_filesystem_device_error{job="node", instance="n1", mountpoint="/b",
          device_error="permission denied"}
        values: 1
      - series: node_filesystem_device_error{job="node", instance="n1", mountpoint="/c", fstype="fuse.sshfs"}
        values: 1
    promql_expr_test:
      - expr: '{__name__=~"hpc_filesystem_(hung|unreadable)"} == 1'
        exp_samples:
          - {labels: 'hpc_filesystem_hung{node="n1", mountpoint="/a"}', value: 1}
          - {labels: 'hpc_filesystem_unreadable{node="n1", mountpoint="/b"}', value: 1}
      - expr: hpc_filesystem_remounted_readonly + 0
        eval_time: 19m
        exp_samples: [{labels: '{node="n1", mountpoint="/"}', value: 1}]
      - {expr: hpc_filesystem_remounted_readonly, eval_time: 20m, exp_samples: []}

  - name: 1.11 calls most read-only mounts writable, so its upgrade is no remount, but one that it does see is
    interval: 1m
    input_series:
      - {series: 'up{job="node", instance="n1"}', values: 1x20}
      - {series: 'node_exporter_build_info{job="node", instance="n1", version="1.11.1"}', values: 1x9 stale}
      - {series: 'node_exporter_build_info{job="node", instance="n1", version="1.12.1"}', values: _x10 1x10}
      - {series: 'node_filesystem_device_error{job="node", instance="n1", mountpoint="/"}', values: 0x20}
      - {series: 'node_filesystem_readonly{job="node", instance="n1", mountpoint="/"}', values: 0x4 1x12 0x2}
      - {series: 'node_filesystem_device_error{job="node", instance="n1", mountpoint="/apps"}', values: 0x20}
      - {series: 'node_filesystem_readonly{job="node", instance="n1", mountpoint="/apps"}', values: 0x9 1x10}
    promql_expr_test:
      - {expr: hpc_filesystem_readonly, eval_time: 4m, exp_samples: []}
      - expr: hpc_filesystem_remounted_readonly + 0
        eval_time: 6m
        exp_samples: &root [{labels: '{node="n1", mountpoint="/"}', value: 1}]
      - {expr: hpc_filesystem_remounted_readonly + 0, eval_time: 12m, exp_samples: *root}
      - expr: hpc_filesystem_readonly + 0
        eval_time: 20m
        exp_samples:
          - {labels: '{node="n1", mountpoint="/"}', value: 0}
          - {labels: '{node="n1", mountpoint="/apps"}', value: 1}

  - name: a slow scrape is no clock offset
    interval: 1m
    input_series:
      - {series: 'up{job="node", instance="n1"}', values: 1x2}
      - {series: 'scrape_duration_seconds{job="node", instance="n1"}', values: 8x2}
      - {series: 'node_time_seconds{job="node", instance="n1"}', values: 7 90 100}
    promql_expr_test:
      - {expr: sum(hpc_node_clock_offset_seconds), eval_time: 0m, exp_samples: [{labels: '{}', value: 0}]}
      - {expr: sum(hpc_node_clock_offset_seconds), eval_time: 1m, exp_samples: [{labels: '{}', value: 22}]}
      - {expr: sum(hpc_node_clock_offset_seconds), eval_time: 2m, exp_samples: [{labels: '{}', value: -20}]}

  # While it hangs, the series are those that node_exporter 1.11 gave for an NFS server that was stopped.
  - name: a read-only mount that hangs was never writable, and one that turned read-only stays so
    interval: 1m
    input_series:
      - {series: 'up{job="node", instance="n1"}', values: 1x20}
      - series: node_filesystem_device_error{job="node", instance="n1", mountpoint="/apps"}
        values: 0 0 stale _x9 0x8
      - series: node_filesystem_readonly{job="node", instance="n1", mountpoint="/apps"}
        values: 1 1 stale _x9 1x8
      - series: node_filesystem_device_error{job="node", instance="n1", mountpoint="/home"}
        values: 0 0 stale _x9 0x8
      - series: node_filesystem_readonly{job="node", instance="n1", mountpoint="/home"}
        values: 0 1 stale _x9 1x8
      - series: node_filesystem_device_error{job="node", instance="n1", mountpoint="/apps",
          device_error="mountpoint timeout"}
        values: _ _ 1x9 stale
      - series: node_filesystem_readonly{job="node", instance="n1", mountpoint="/apps",
          device_error="mountpoint timeout"}
        values: _ _ 0x9 stale
      - series: node_filesystem_device_error{job="node", instance="n1", mountpoint="/home",
          device_error="mountpoint timeout"}
        values: _ _ 1x9 stale
      - series: node_filesystem_readonly{job="node", instance="n1", mountpoint="/home",
          device_error="mountpoint timeout"}
        values: _ _ 0x9 stale
    promql_expr_test:
      - expr: &turned hpc_filesystem_remounted_readonly + 0
        eval_time: 10m
        exp_samples: &home [{labels: '{node="n1", mountpoint="/home"}', value: 1}]
      - {expr: *turned, eval_time: 20m, exp_samples: *home}

  - name: each file system once, and no two with one source
    interval: 1m
    input_series:
      - {series: 'up{job="node", instance="n1"}', values: 1x2}
      - series: node_filesystem_device_error{job="node", instance="n1", device="/dev/a", mountpoint="/"}
        values: 0x2
      - series: node_filesystem_device_error{job="node", instance="n1", device="/dev/a", mountpoint="/etc/hosts"}
        values: 0x2
      - series: node_filesystem_device_error{job="node", instance="n1", device="/dev/b", mountpoint="/m"}
        values: 0x2
      - series: node_filesystem_device_error{job="node", instance="n1", device="/dev/b", mountpoint="/a"}
        values: _ 0 0
      - series: node_filesystem_device_error{job="node", instance="n1", device="/dev/b", mountpoint="/z"}
        values: _ 0 0
      - series: node_filesystem_device_error{job="node", instance="n1", device="/dev/b", mountpoint="/var/tmp"}
        values: 0x2
      - series: node_filesystem_device_error{job="node", instance="n1", device="beegfs_nodev", mountpoint="/b1",
          fstype="beegfs"}
        values: 0x2
      - series: node_filesystem_device_error{job="node", instance="n1", device="beegfs_nodev", mountpoint="/b2",
          fstype="beegfs"}
        values: 0x2
    promql_expr_test:
      - expr: count by (mountpoint, source) (hpc_filesystem_shared_info or ignoring (source) hpc_filesystem_hung)
        eval_time: 2m
        exp_samples:
          - {labels: '{mountpoint="/"}', value: 1}
          - {labels: '{mountpoint="/m"}', value: 1}
          - {labels: '{mountpoint="/b1", source="beegfs_nodev:/b1"}', value: 1}
          - {labels: '{mountpoint="/b2", source="beegfs_nodev:/b2"}', value: 1}

  - name: fellows go by Slurm's definition or the name, and a mount that may be an automount is left out
    interval: 1m
    input_series:
      - {series: 'up{job="node", instance="n1"}', values: 1x2}
      - {series: 'up{job="node", instance="login1"}', values: 1x2}
      - {series: 'hpc_slurm_node_info{node="n1", definition="batch, 8 CPUs"}', values: 1x2}
      - {series: 'node_dmi_info{job="node", instance="n1", product_name="Box"}', values: 1x2}
      - {series: 'node_cpu_seconds_total{job="node", instance="login1", cpu="0", mode="idle"}', values: 1x2}
      - {series: 'node_filesystem_device_error{job="node", instance="login1", mountpoint="/"}', values: 0x2}
      - {series: 'node_filesystem_device_error{job="node", instance="n1", mountpoint="/a", fstype="nfs"}', values: 0x2}
      - {series: 'node_filesystem_device_error{job="node", instance="n1", mountpoint="/b/c", fstype="nfs"}', values: 0x2}
      - {series: 'node_filesystem_device_error{job="node", instance="n1", mountpoint="/b", fstype="autofs"}', values: 0x2}
      - {series: 'node_filesystem_device_error{job="node", instance="n1", mountpoint="/l/4711", fstype="xfs"}', values: 0x2}
    promql_expr_test:
      - expr: hpc_node_mounted + 0
        eval_time: 2m
        exp_samples:
          - {labels: '{node="login1", fellows="login*, 1 CPUs", mountpoint="/"}', value: 1}
          - {labels: '{node="n1", fellows="Box, batch, 8 CPUs", mountpoint="/a"}', value: 1}
          - {labels: '{node="n1", fellows="Box, batch, 8 CPUs", mountpoint="/b"}', value: 1}
