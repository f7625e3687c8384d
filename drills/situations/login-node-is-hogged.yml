title: Two users hog login nodes, and a third only compiles
cluster: {partitions: {batch: "n[1-2]"}, logins: "login[1-2]"}
lasts: 39m
timeline:
  - {at: 1m, what: user works, nodes: login1, user: ana, uid: 2001, cpus: 0.5, memory: 0.05, lasts: 1h}
  - {at: 1m, what: user works, nodes: login2, user: bo, uid: 2002, cpus: 0.4, memory: 0.6, lasts: 1h}
  - {at: 3m, what: user works, nodes: login1, user: cy, uid: 2003, cpus: 0.5, memory: 0.4, lasts: 10m}
  - {at: 29m, what: service stops, service: exporter}
  - {at: 30m, what: service starts, service: exporter}
told:
  - {to: tickets, alert: LoginNodeCpuHog, labels: {node: login1, user: ana}, says: 50%, by: 29m}
  - {to: tickets, alert: LoginNodeMemoryHog, labels: {node: login2, user: bo}, says: 60%, by: 23m}
