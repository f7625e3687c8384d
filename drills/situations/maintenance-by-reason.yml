title: Every node is drained for maintenance
cluster: {partitions: {batch: "n[1-6]"}}
lasts: 45m
timeline:
  - {at: 2m, what: nodes are drained, nodes: "n[1-6]", reason: Scheduled maintenance CHG-1234}
  - {at: 15m, what: nodes lose power, nodes: "n[1-6]"}
  - {at: 35m, what: nodes return, nodes: "n[1-6]"}
told: []
