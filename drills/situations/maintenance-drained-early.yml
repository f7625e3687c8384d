title: Nodes are drained shortly before a maintenance
cluster: {partitions: {batch: "n[1-6]"}, busy: "n[1-6]"}
lasts: 50m
timeline:
  - {what: maintenance is reserved, nodes: "n[1-6]", from: 40m, until: 4h}
  - {at: 5m, what: nodes are drained, nodes: "n[1-6]", reason: firmware}
told: []
