title: A node fails every job that it is given
cluster: {partitions: {batch: "n[1-4]"}}
lasts: 25m
timeline:
  - {what: jobs are submitted, that: succeed on n1 and n2, user: user21, nodes: "n[1-2]", count: 16, runs: 4m}
  - {what: jobs are submitted, that: succeed on n3, user: user22, nodes: n3, count: 8, runs: 4m}
  - {at: 5m, what: jobs are submitted, that: fail on n4, user: user21, nodes: n4, count: 8, runs: 15s, ends: FAILED}
  - {at: 7m, what: jobs are submitted, that: fail on n4, user: user22, nodes: n4, count: 8, runs: 15s, ends: FAILED}
  - {at: 9m, what: jobs are submitted, that: fail on n4, user: user23, nodes: n4, count: 8, runs: 15s, ends: FAILED}
told:
  - {to: tickets, alert: NodeEatingJobs, labels: {node: n4}, by: 18m}
