title: GPUs' links fail, beside others that only look odd
cluster: {partitions: {gpu: "g[1-5]"}}
lasts: 30m
timeline:
  - {what: nvlinks, nodes: "g[1-4]", up: 12}
  - {what: nvlinks, nodes: g5, up: 0}
  - what: gpu reports
    nodes: g4
    that: an idle GPU narrows its PCIe link
    fields: {utilization.gpu: "0", pcie.link.width.current: "1"}
  - {at: 2m, what: nvlinks, nodes: g1, up: 8}
  - {at: 2m, what: nvlinks, nodes: g2, up: 12, errors_per_minute: 900}
  - at: 2m
    what: gpu reports
    nodes: g3
    that: a busy GPU has half of its PCIe lanes
    fields: {utilization.gpu: "95", pcie.link.width.current: "8"}
told:
  - {to: tickets, alert: GpuNvlinkDown, labels: {node: g1, gpu: "0000:01:00.0"}, by: 20m}
  - {to: tickets, alert: GpuNvlinkDown, labels: {node: g1, gpu: "0000:02:00.0"}, by: 20m}
  - {to: tickets, alert: GpuPcieLinkNarrow, labels: {node: g3}, by: 20m}
  - {to: tickets, alert: GpuNvlinkErrors, labels: {node: g2}, by: 28m}
