title: GPUs log Xids, of which one is only a job's own mistake
cluster: {partitions: {gpu: "g[1-4]"}}
lasts: 30m
timeline:
  - {at: 2m, what: gpu logs xid, nodes: g1, xid: 79}
  - at: 2m
    what: command says
    nodes: g1
    that: nvidia-smi names that GPU as lost
    command: nvidia-smi
    status: 255
    output: "Unable to determine the device handle for GPU0000:01:00.0: Unknown Error\n"
  - {at: 2m, what: gpu logs xid, nodes: g2, xid: 119, every: 4m}
  - {at: 2m, what: gpu logs xid, nodes: g3, xid: 54}
  - {at: 2m, what: gpu logs xid, nodes: g4, xid: 13, every: 4m}
told:
  - {to: tickets, alert: GpuNeedsReset, labels: {node: g1}, says: [rebooted, Xid 79], by: 12m}
  - {to: tickets, alert: GpuNeedsReset, labels: {node: g2}, says: Xid 119, by: 12m}
  - {to: tickets, alert: GpuNeedsInspecting, labels: {node: g3}, says: Xid 54, by: 12m}
  - {to: tickets, alert: GpuNeedsReplacing, labels: {node: g2}, says: keep coming back, by: 26m}
