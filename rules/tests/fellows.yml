# All series are synthetic. Run these with `forewarn test`, or with promtool on the exported rules.
rule_files: [../fellows.yml]
tests:
  - name: NodeMountMissing goes by the fellows and by fstab
    interval: 1m
    input_series:
      - {series: 'hpc_node_mounted{cluster="a", node="n1", fellows="x", mountpoint="/"}', values: 1x15}
      - {series: 'hpc_node_mounted{cluster="a", node="n2", fellows="x", mountpoint="/"}', values: 1x15}
      - {series: 'hpc_node_mounted{cluster="a", node="n3", fellows="x", mountpoint="/"}', values: 1x15}
      - {series: 'hpc_node_mounted{cluster="a", node="n1", fellows="x", mountpoint="/scratch"}', values: 1x15}
      - {series: 'hpc_node_mounted{cluster="a", node="n2", fellows="x", mountpoint="/scratch"}', values: 1x15}
      - {series: 'hpc_node_mounted{cluster="a", node="n3", fellows="x", mountpoint="/apps"}', values: 0x15}
      - {series: 'hpc_node_mounted{cluster="a", node="n1", fellows="x", mountpoint="/extra"}', values: 1x15}
      - {series: 'hpc_node_mounted{cluster="a", node="login1", fellows="y", mountpoint="/"}', values: 1x15}
      - {series: 'hpc_node_mounted{cluster="a", node="login1", fellows="y", mountpoint="/data"}', values: 0x15}
    alert_rule_test:
      - eval_time: 12m
        alertname: NodeMountMissing
        exp_alerts:
          - exp_labels: {cluster: a, node: n3, severity: warning}
            exp_annotations:
              summary: n3 lacks /apps, which is in its /etc/fstab, and /scratch, which 2 of its fellows have
              description: >-
                Jobs that use the mount fail on this node. Drain it, or mount it again, as with `mount -a`.
          - exp_labels: {cluster: a, node: login1, severity: warning}
            exp_annotations:
              summary: login1 lacks /data, which is in its /etc/fstab
              description: >-
                Jobs that use the mount fail on this node. Drain it, or mount it again, as with `mount -a`.
      - {eval_time: 12m, alertname: MountMissingWidely, exp_alerts: []}

  - name: no mount is missing for half of a group, another group, maintenance, a slow boot or dropped series
    interval: 1m
    input_series:
      - {series: 'hpc_node_mounted{cluster="a", node="n1", fellows="x", mountpoint="/"}', values: 1x15}
      - {series: 'hpc_node_mounted{cluster="a", node="n2", fellows="x", mountpoint="/"}', values: 1x15}
      - {series: 'hpc_node_mounted{cluster="a", node="n3", fellows="x", mountpoint="/"}', values: 1x15}
      - {series: 'hpc_node_mounted{cluster="a", node="n4", fellows="x", mountpoint="/"}', values: 1x15}
      - {series: 'hpc_node_mounted{cluster="a", node="n1", fellows="x", mountpoint="/lab"}', values: 1x15}
      - {series: 'hpc_node_mounted{cluster="a", node="n2", fellows="x", mountpoint="/lab"}', values: 1x15}
      - {series: 'hpc_node_mounted{cluster="a", node="n1", fellows="x", mountpoint="/scratch"}', values: 1x15}
      - {series: 'hpc_node_mounted{cluster="a", node="n2", fellows="x", mountpoint="/scratch"}', values: 1x15}
      - {series: 'hpc_node_mounted{cluster="a", node="n3", fellows="x", mountpoint="/scratch"}', values: 1x15}
      - {series: 'hpc_slurm_node_flag{cluster="a", node="n4", flag="maintenance"}', values: 1x15}
      - {series: 'hpc_node_mounted{cluster="a", node="n2", fellows="x", mountpoint="/home"}', values: 1x15}
      - {series: 'hpc_node_mounted{cluster="a", node="n3", fellows="x", mountpoint="/home"}', values: 1x15}
      - {series: 'hpc_node_mounted{cluster="a", node="n4", fellows="x", mountpoint="/home"}', values: 1x15}
      - {series: 'hpc_node_mounted{cluster="a", node="n1", fellows="x", mountpoint="/home"}', values: 0x7 1x7}
      - {series: 'hpc_node_mounted{cluster="a", node="n5", fellows="x", mountpoint="/home"}', values: 1x15}
      - {series: 'hpc_node_mounted{cluster="a", node="login1", fellows="y", mountpoint="/"}', values: 1x15}
    alert_rule_test:
      - {eval_time: 12m, alertname: NodeMountMissing, exp_alerts: []}
      - {eval_time: 12m, alertname: MountMissingWidely, exp_alerts: []}

  - name: MountMissingWidely replaces the nodes' alerts, and lasts until the last node has the mount
    interval: 4m
    input_series:
      - {series: 'hpc_node_mounted{cluster="a", node="n1", fellows="x", mountpoint="/"}', values: 1x40}
      - {series: 'hpc_node_mounted{cluster="a", node="n2", fellows="x", mountpoint="/"}', values: 1x40}
      - {series: 'hpc_node_mounted{cluster="a", node="n3", fellows="x", mountpoint="/"}', values: 1x40}
      - {series: 'hpc_node_mounted{cluster="a", node="g1", fellows="y", mountpoint="/"}', values: 1x40}
      - {series: 'hpc_node_mounted{cluster="a", node="n1", fellows="x", mountpoint="/scratch"}', values: 1x40}
      - {series: 'hpc_node_mounted{cluster="a", node="n2", fellows="x", mountpoint="/scratch"}', values: 1 0x4 1x35}
      - {series: 'hpc_node_mounted{cluster="a", node="n3", fellows="x", mountpoint="/scratch"}', values: 1 0x4 1x35}
      - {series: 'hpc_node_mounted{cluster="a", node="g1", fellows="y", mountpoint="/scratch"}', values: 1 0x8 1x31}
    alert_rule_test:
      - eval_time: 20m
        alertname: MountMissingWidely
        exp_alerts:
          - exp_labels: {cluster: a, mountpoint: /scratch, severity: warning}
            exp_annotations:
              summary: /scratch is not mounted on 3 of the nodes that should have it
              description: >-
                It is missing on g1, n2, n3. Jobs that use it fail there. Check its servers, and the nodes' image.
      - {eval_time: 20m, alertname: NodeMountMissing, exp_alerts: []}
      - eval_time: 39m
        alertname: MountMissingWidely
        exp_alerts:
          - exp_labels: {cluster: a, mountpoint: /scratch, severity: warning}
            exp_annotations:
              summary: /scratch is not mounted on 1 of the nodes that should have it
              description: >-
                It is missing on g1. Jobs that use it fail there. Check its servers, and the nodes' image.
      - {eval_time: 39m, alertname: NodeMountMissing, exp_alerts: []}
      - {eval_time: 55m, alertname: MountMissingWidely, exp_alerts: []}

  - name: a mount that most fellows have lost stays missing, with no fstab
    interval: 4m
    input_series:
      - {series: 'hpc_node_mounted{cluster="a", node="n1", fellows="x", mountpoint="/"}', values: 1x20}
      - {series: 'hpc_node_mounted{cluster="a", node="n2", fellows="x", mountpoint="/"}', values: 1x20}
      - {series: 'hpc_node_mounted{cluster="a", node="n3", fellows="x", mountpoint="/"}', values: 1x20}
      - {series: 'hpc_node_mounted{cluster="a", node="n1", fellows="x", mountpoint="/scratch"}', values: 1x20}
      - {series: 'hpc_node_mounted{cluster="a", node="n2", fellows="x", mountpoint="/scratch"}', values: 1 stale}
      - {series: 'hpc_node_mounted{cluster="a", node="n3", fellows="x", mountpoint="/scratch"}', values: 1 stale}
    alert_rule_test:
      - eval_time: 16m
        alertname: MountMissingWidely
        exp_alerts:
          - exp_labels: {cluster: a, mountpoint: /scratch, severity: warning}
            exp_annotations:
              summary: /scratch is not mounted on 2 of the nodes that should have it
              description: >-
                It is missing on n2, n3. Jobs that use it fail there. Check its servers, and the nodes' image.
      - eval_time: 72m
        alertname: MountMissingWidely
        exp_alerts:
          - exp_labels: {cluster: a, mountpoint: /scratch, severity: warning}
            exp_annotations:
              summary: /scratch is not mounted on 2 of the nodes that should have it
              description: >-
                It is missing on n2, n3. Jobs that use it fail there. Check its servers, and the nodes' image.

  - name: a mount that all have dropped is retired, and one that a few have dropped was never expected
    interval: 1m
    input_series:
      - {series: 'hpc_node_mounted{cluster="a", node="n1", fellows="x", mountpoint="/"}', values: 1x15}
      - {series: 'hpc_node_mounted{cluster="a", node="n2", fellows="x", mountpoint="/"}', values: 1x15}
      - {series: 'hpc_node_mounted{cluster="a", node="n3", fellows="x", mountpoint="/"}', values: 1x15}
      - {series: 'hpc_node_mounted{cluster="a", node="n4", fellows="x", mountpoint="/"}', values: 1x15}
      - {series: 'hpc_node_mounted{cluster="a", node="n1", fellows="x", mountpoint="/old"}', values: 1 stale}
      - {series: 'hpc_node_mounted{cluster="a", node="n2", fellows="x", mountpoint="/old"}', values: 1 stale}
      - {series: 'hpc_node_mounted{cluster="a", node="n3", fellows="x", mountpoint="/old"}', values: 1 stale}
      - {series: 'hpc_node_mounted{cluster="a", node="n4", fellows="x", mountpoint="/old"}', values: 1 stale}
      - {series: 'hpc_node_mounted{cluster="a", node="n1", fellows="x", mountpoint="/trial"}', values: 1x15}
      - {series: 'hpc_node_mounted{cluster="a", node="n2", fellows="x", mountpoint="/trial"}', values: 1 stale}
    alert_rule_test:
      - {eval_time: 14m, alertname: MountMissingWidely, exp_alerts: []}
      - {eval_time: 14m, alertname: NodeMountMissing, exp_alerts: []}

  - name: NodeMemoryShort fires, and goes on when a second node loses a DIMM
    interval: 1m
    input_series:
      - {series: 'hpc_node_fellows_info{cluster="a", node="n1", fellows="x"}', values: 1x15}
      - {series: 'hpc_node_fellows_info{cluster="a", node="n2", fellows="x"}', values: 1x15}
      - {series: 'hpc_node_fellows_info{cluster="a", node="n3", fellows="x"}', values: 1x15}
      - {series: 'hpc_node_fellows_info{cluster="a", node="n4", fellows="x"}', values: 1x15}
      - {series: 'hpc_node_fellows_info{cluster="a", node="n5", fellows="x"}', values: 1x15}
      - {series: 'hpc_node_memory_bytes{cluster="a", node="n1"}', values: 257698037760x15}
      - {series: 'hpc_node_memory_bytes{cluster="a", node="n2"}', values: 274877906944x15}
      - {series: 'hpc_node_memory_bytes{cluster="a", node="n3"}', values: 274877906944x15}
      - {series: 'hpc_node_memory_bytes{cluster="a", node="n4"}', values: 274877906944x15}
      - {series: 'hpc_node_memory_bytes{cluster="a", node="n5"}', values: 274877906944x11 257698037760x3}
    alert_rule_test:
      - eval_time: 15m
        alertname: NodeMemoryShort
        exp_alerts:
          - exp_labels: {cluster: a, node: n1, severity: warning}
            exp_annotations:
              summary: n1 has 240GiB of memory, where its fellows have 256GiB
              description: >-
                It may have lost a DIMM. Compare `dmidecode -t memory` with a fellow's.

  - name: NodeMemoryShort ignores a few MiB, a larger node, two kinds, a pair and maintenance
    interval: 1m
    input_series:
      - {series: 'hpc_node_fellows_info{cluster="a", node="n1", fellows="x"}', values: 1x15}
      - {series: 'hpc_node_fellows_info{cluster="a", node="n2", fellows="x"}', values: 1x15}
      - {series: 'hpc_node_fellows_info{cluster="a", node="n3", fellows="x"}', values: 1x15}
      - {series: 'hpc_node_memory_bytes{cluster="a", node="n1"}', values: 274341036032x15}
      - {series: 'hpc_node_memory_bytes{cluster="a", node="n2"}', values: 274877906944x15}
      - {series: 'hpc_node_memory_bytes{cluster="a", node="n3"}', values: 1099511627776x15}
      - {series: 'hpc_node_fellows_info{cluster="a", node="k1", fellows="k"}', values: 1x15}
      - {series: 'hpc_node_fellows_info{cluster="a", node="k2", fellows="k"}', values: 1x15}
      - {series: 'hpc_node_fellows_info{cluster="a", node="k3", fellows="k"}', values: 1x15}
      - {series: 'hpc_node_fellows_info{cluster="a", node="k4", fellows="k"}', values: 1x15}
      - {series: 'hpc_node_fellows_info{cluster="a", node="k5", fellows="k"}', values: 1x15}
      - {series: 'hpc_node_memory_bytes{cluster="a", node="k1"}', values: 137438953472x15}
      - {series: 'hpc_node_memory_bytes{cluster="a", node="k2"}', values: 137449690890x15}
      - {series: 'hpc_node_memory_bytes{cluster="a", node="k3"}', values: 274877906944x15}
      - {series: 'hpc_node_memory_bytes{cluster="a", node="k4"}', values: 274877906944x15}
      - {series: 'hpc_node_memory_bytes{cluster="a", node="k5"}', values: 274877906944x15}
      - {series: 'hpc_node_fellows_info{cluster="a", node="p1", fellows="p"}', values: 1x15}
      - {series: 'hpc_node_fellows_info{cluster="a", node="p2", fellows="p"}', values: 1x15}
      - {series: 'hpc_node_memory_bytes{cluster="a", node="p1"}', values: 68719476736x15}
      - {series: 'hpc_node_memory_bytes{cluster="a", node="p2"}', values: 137438953472x15}
      - {series: 'hpc_node_fellows_info{cluster="a", node="m1", fellows="m"}', values: 1x15}
      - {series: 'hpc_node_fellows_info{cluster="a", node="m2", fellows="m"}', values: 1x15}
      - {series: 'hpc_node_fellows_info{cluster="a", node="m3", fellows="m"}', values: 1x15}
      - {series: 'hpc_node_memory_bytes{cluster="a", node="m1"}', values: 68719476736x15}
      - {series: 'hpc_node_memory_bytes{cluster="a", node="m2"}', values: 137438953472x15}
      - {series: 'hpc_node_memory_bytes{cluster="a", node="m3"}', values: 137438953472x15}
      - {series: 'hpc_slurm_node_flag{cluster="a", node="m1", flag="maintenance"}', values: 1x15}
    alert_rule_test:
      - {eval_time: 12m, alertname: NodeMemoryShort, exp_alerts: []}

  - name: NodeInfinibandSlow fires
    interval: 1m
    input_series:
      - {series: 'hpc_node_fellows_info{cluster="a", node="n1", fellows="x"}', values: 1x15}
      - {series: 'hpc_node_fellows_info{cluster="a", node="n2", fellows="x"}', values: 1x15}
      - {series: 'hpc_node_fellows_info{cluster="a", node="n3", fellows="x"}', values: 1x15}
      - {series: 'hpc_node_infiniband_rate_bytes_per_second{cluster="a", node="n1", device="mlx5_0", port="1"}', values: 12500000000x15}
      - {series: 'hpc_node_infiniband_rate_bytes_per_second{cluster="a", node="n2", device="mlx5_0", port="1"}', values: 25000000000x15}
      - {series: 'hpc_node_infiniband_rate_bytes_per_second{cluster="a", node="n3", device="mlx5_0", port="1"}', values: 25000000000x15}
    alert_rule_test:
      - eval_time: 12m
        alertname: NodeInfinibandSlow
        exp_alerts:
          - exp_labels: {cluster: a, node: n1, device: mlx5_0, port: "1", severity: warning}
            exp_annotations:
              summary: mlx5_0 port 1 on n1 runs at 100 Gb/s, where its fellows run at 200 Gb/s
              description: >-
                Jobs that span this node slow down. Check `ibstat`, then reseat or replace the cable.

  - name: NodeInfinibandSlow ignores two kinds, a port that only two use, and maintenance
    interval: 1m
    input_series:
      - {series: 'hpc_node_fellows_info{cluster="a", node="k1", fellows="k"}', values: 1x15}
      - {series: 'hpc_node_fellows_info{cluster="a", node="k2", fellows="k"}', values: 1x15}
      - {series: 'hpc_node_fellows_info{cluster="a", node="k3", fellows="k"}', values: 1x15}
      - {series: 'hpc_node_fellows_info{cluster="a", node="k4", fellows="k"}', values: 1x15}
      - {series: 'hpc_node_fellows_info{cluster="a", node="k5", fellows="k"}', values: 1x15}
      - {series: 'hpc_node_infiniband_rate_bytes_per_second{cluster="a", node="k1", device="mlx5_0", port="1"}', values: 12500000000x15}
      - {series: 'hpc_node_infiniband_rate_bytes_per_second{cluster="a", node="k2", device="mlx5_0", port="1"}', values: 12500000000x15}
      - {series: 'hpc_node_infiniband_rate_bytes_per_second{cluster="a", node="k3", device="mlx5_0", port="1"}', values: 25000000000x15}
      - {series: 'hpc_node_infiniband_rate_bytes_per_second{cluster="a", node="k4", device="mlx5_0", port="1"}', values: 25000000000x15}
      - {series: 'hpc_node_infiniband_rate_bytes_per_second{cluster="a", node="k5", device="mlx5_0", port="1"}', values: 25000000000x15}
      - {series: 'hpc_node_fellows_info{cluster="a", node="p1", fellows="p"}', values: 1x15}
      - {series: 'hpc_node_fellows_info{cluster="a", node="p2", fellows="p"}', values: 1x15}
      - {series: 'hpc_node_fellows_info{cluster="a", node="p3", fellows="p"}', values: 1x15}
      - {series: 'hpc_node_infiniband_rate_bytes_per_second{cluster="a", node="p1", device="mlx5_0", port="1"}', values: 12500000000x15}
      - {series: 'hpc_node_infiniband_rate_bytes_per_second{cluster="a", node="p2", device="mlx5_0", port="1"}', values: 25000000000x15}
      - {series: 'hpc_node_fellows_info{cluster="a", node="m1", fellows="m"}', values: 1x15}
      - {series: 'hpc_node_fellows_info{cluster="a", node="m2", fellows="m"}', values: 1x15}
      - {series: 'hpc_node_fellows_info{cluster="a", node="m3", fellows="m"}', values: 1x15}
      - {series: 'hpc_node_infiniband_rate_bytes_per_second{cluster="a", node="m1", device="mlx5_0", port="1"}', values: 12500000000x15}
      - {series: 'hpc_node_infiniband_rate_bytes_per_second{cluster="a", node="m2", device="mlx5_0", port="1"}', values: 25000000000x15}
      - {series: 'hpc_node_infiniband_rate_bytes_per_second{cluster="a", node="m3", device="mlx5_0", port="1"}', values: 25000000000x15}
      - {series: 'hpc_slurm_node_flag{cluster="a", node="m1", flag="maintenance"}', values: 1x15}
    alert_rule_test:
      - {eval_time: 12m, alertname: NodeInfinibandSlow, exp_alerts: []}

  - name: a rolling upgrade is one notice from its first node to its last
    interval: 4m
    input_series:
      - {series: 'hpc_node_fellows_info{cluster="a", node="n1", fellows="x"}', values: 1x15}
      - {series: 'hpc_node_fellows_info{cluster="a", node="n2", fellows="x"}', values: 1x15}
      - {series: 'hpc_node_fellows_info{cluster="a", node="n3", fellows="x"}', values: 1x15}
      - {series: 'hpc_node_version_info{cluster="a", node="n1", fellows="x", component="kernel", version="6.2"}', values: 1x15}
      - {series: 'hpc_node_version_info{cluster="a", node="n2", fellows="x", component="kernel", version="6.1"}', values: 1x3 stale}
      - {series: 'hpc_node_version_info{cluster="a", node="n2", fellows="x", component="kernel", version="6.2"}', values: _x4 1x11}
      - {series: 'hpc_node_version_info{cluster="a", node="n3", fellows="x", component="kernel", version="6.1"}', values: 1x5 stale}
      - {series: 'hpc_node_version_info{cluster="a", node="n3", fellows="x", component="kernel", version="6.2"}', values: _x6 1x9}
    alert_rule_test:
      - eval_time: 12m
        alertname: NodeVersionsDiffer
        exp_alerts:
          - exp_labels: {cluster: a, component: kernel, severity: info}
            exp_annotations:
              summary: Nodes that should be alike differ in their kernel version
              description: >-
                Among x: 6.1 on n2 n3; 6.2 on n1. Unless an upgrade is under way, bring the odd nodes into line.
      - eval_time: 17m
        alertname: NodeVersionsDiffer
        exp_alerts:
          - exp_labels: {cluster: a, component: kernel, severity: info}
            exp_annotations:
              summary: Nodes that should be alike differ in their kernel version
              description: >-
                Among x: 6.1 on n3; 6.2 on n1 n2. Unless an upgrade is under way, bring the odd nodes into line.
      - {eval_time: 56m, alertname: NodeVersionsDiffer, exp_alerts: []}

  - name: NodeVersionsDiffer has a notice for slurmd, and one for the GPU driver
    interval: 1m
    input_series:
      - {series: 'hpc_node_fellows_info{cluster="a", node="g1", fellows="x"}', values: 1x15}
      - {series: 'hpc_node_fellows_info{cluster="a", node="g2", fellows="x"}', values: 1x15}
      - {series: 'hpc_node_fellows_info{cluster="a", node="g3", fellows="x"}', values: 1x15}
      - {series: 'hpc_node_fellows_info{cluster="a", node="h1", fellows="y"}', values: 1x15}
      - {series: 'hpc_node_fellows_info{cluster="a", node="h2", fellows="y"}', values: 1x15}
      - {series: 'hpc_node_fellows_info{cluster="a", node="h3", fellows="y"}', values: 1x15}
      - {series: 'hpc_gpu_driver_info{cluster="a", node="g1", driver="nvidia", version="550"}', values: 1x15}
      - {series: 'hpc_gpu_driver_info{cluster="a", node="g2", driver="nvidia", version="570"}', values: 1x15}
      - {series: 'hpc_gpu_driver_info{cluster="a", node="g3", driver="nvidia", version="570"}', values: 1x15}
      - {series: 'hpc_gpu_driver_info{cluster="a", node="g1", driver="amdgpu", version="6.10"}', values: 1x15}
      - {series: 'hpc_gpu_driver_info{cluster="a", node="g2", driver="amdgpu", version="6.10"}', values: 1x15}
      - {series: 'hpc_gpu_driver_info{cluster="a", node="g3", driver="amdgpu", version="6.10"}', values: 1x15}
      - {series: 'hpc_gpu_driver_info{cluster="a", node="h1", driver="nvidia", version="570"}', values: 1x15}
      - {series: 'hpc_gpu_driver_info{cluster="a", node="h2", driver="nvidia", version="570"}', values: 1x15}
      - {series: 'hpc_gpu_driver_info{cluster="a", node="h3", driver="nvidia", version="580"}', values: 1x15}
      - {series: 'hpc_slurm_node_info{cluster="a", node="n1", version="24.11.5"}', values: 1x15}
      - {series: 'hpc_slurm_node_info{cluster="a", node="n2", version="24.11.5"}', values: 1x15}
      - {series: 'hpc_slurm_node_info{cluster="a", node="n3", version="24.11.5"}', values: 1x15}
      - {series: 'hpc_slurm_node_info{cluster="a", node="n4", version="24.11.5"}', values: 1x15}
      - {series: 'hpc_slurm_node_info{cluster="a", node="n5", version="24.11.5"}', values: 1x15}
      - {series: 'hpc_slurm_node_info{cluster="a", node="n6", version="24.11.5"}', values: 1x15}
      - {series: 'hpc_slurm_node_info{cluster="a", node="n7", version="24.05.1"}', values: 1x15}
    alert_rule_test:
      - eval_time: 12m
        alertname: NodeVersionsDiffer
        exp_alerts:
          - exp_labels: {cluster: a, component: GPU driver, severity: info}
            exp_annotations:
              summary: Nodes that should be alike differ in their GPU driver version
              description: >-
                Among x: 550 on g1; 570 on g2 g3. Among y: 570 on h1 h2; 580 on h3. Unless an upgrade is under way,
                bring the odd nodes into line.
          - exp_labels: {cluster: a, component: slurmd, severity: info}
            exp_annotations:
              summary: Nodes that should be alike differ in their slurmd version
              description: >-
                Among Slurm's nodes: 24.05.1 on n7; 24.11.5 on 6 nodes. Unless an upgrade is under way, bring the odd
                nodes into line.

  - name: NodeVersionsDiffer ignores other groups, a pair, two makers' GPUs, maintenance and a slurmd that is away
    interval: 1m
    input_series:
      - {series: 'hpc_gpu_driver_info{cluster="a", node="n1", driver="nvidia", version="570"}', values: 1x15}
      - {series: 'hpc_gpu_driver_info{cluster="a", node="n1", driver="amdgpu", version="6.10"}', values: 1x15}
      - {series: 'hpc_gpu_driver_info{cluster="a", node="n2", driver="nvidia", version="570"}', values: 1x15}
      - {series: 'hpc_gpu_driver_info{cluster="a", node="n2", driver="amdgpu", version="6.10"}', values: 1x15}
      - {series: 'hpc_node_fellows_info{cluster="a", node="n1", fellows="x"}', values: 1x15}
      - {series: 'hpc_node_fellows_info{cluster="a", node="n2", fellows="x"}', values: 1x15}
      - {series: 'hpc_node_fellows_info{cluster="a", node="n3", fellows="x"}', values: 1x15}
      - {series: 'hpc_node_version_info{cluster="a", node="n1", fellows="x", component="kernel", version="6.1"}', values: 1x15}
      - {series: 'hpc_node_version_info{cluster="a", node="n2", fellows="x", component="kernel", version="6.1"}', values: 1x15}
      - {series: 'hpc_node_version_info{cluster="a", node="n3", fellows="x", component="kernel", version="6.2"}', values: 1x15}
      - {series: 'hpc_slurm_node_flag{cluster="a", node="n3", flag="maintenance"}', values: 1x15}
      - {series: 'hpc_node_fellows_info{cluster="a", node="p1", fellows="p"}', values: 1x15}
      - {series: 'hpc_node_fellows_info{cluster="a", node="p2", fellows="p"}', values: 1x15}
      - {series: 'hpc_node_version_info{cluster="a", node="p1", fellows="p", component="kernel", version="6.3"}', values: 1x15}
      - {series: 'hpc_node_version_info{cluster="a", node="p2", fellows="p", component="kernel", version="6.4"}', values: 1x15}
      - {series: 'hpc_slurm_node_info{cluster="a", node="n1", version="24.11.5"}', values: 1x15}
      - {series: 'hpc_slurm_node_info{cluster="a", node="n2"}', values: 1x15}
    alert_rule_test:
      - {eval_time: 12m, alertname: NodeVersionsDiffer, exp_alerts: []}
