title: An InfiniBand error counter sticks at its maximum
cluster: {partitions: {batch: "n[1-2]"}}
lasts: 50m
timeline:
  - {at: 5m, what: infiniband counts, nodes: n1, counter: symbol_error, per_hour: 2000000, maximum: 65535}
told:
  - {to: tickets, alert: NodeInfinibandErrors, labels: {node: n1}, by: 30m}
