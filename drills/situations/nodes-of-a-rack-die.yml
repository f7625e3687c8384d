title: A rack loses power, and gets it back
cluster: {partitions: {batch: "n[0001-1000]"}, polled: false}
lasts: 40m
timeline:
  - {at: 2m, what: nodes lose power, nodes: "n[0041-0080]"}
  - {at: 25m, what: nodes return, nodes: "n[0041-0080]"}
told:
  - {to: pager, alert: ManyNodesLost, says: 40 nodes, by: 15m, resolves: {after: 25m, by: 38m}}
