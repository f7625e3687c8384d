title: One node has lost a DIMM, and another's link is slow
cluster: {partitions: {batch: "n[1-4]"}}
lasts: 18m
timeline:
  - what: files say
    nodes: n1
    that: a sixteenth of the memory is gone
    files:
      /proc/meminfo: |
        MemTotal:     125829120 kB
        MemAvailable: 120000000 kB
  - what: files say
    nodes: n3
    that: InfiniBand has come up with half of its lanes
    files:
      /sys/class/infiniband/mlx5_0/ports/1/rate: 100 Gb/sec (2X HDR)
told:
  - {to: tickets, alert: NodeMemoryShort, labels: {node: n1}, says: [120GiB, 128GiB], by: 15m}
  - {to: tickets, alert: NodeInfinibandSlow, labels: {node: n3}, says: [100 Gb/s, 200 Gb/s], by: 15m}
