title: An InfiniBand link flaps
cluster: {partitions: {batch: "n[1-2]"}}
lasts: 45m
timeline:
  - {at: 5m, what: infiniband counts, nodes: n1, counter: link_downed, per_hour: 20, maximum: 255}
told:
  - {to: tickets, alert: NodeInfinibandFlapping, labels: {node: n1}, by: 35m}
