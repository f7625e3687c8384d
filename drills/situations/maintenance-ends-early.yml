title: A maintenance is ended early, and then the controller dies
cluster: {partitions: {batch: "n[1-4]"}}
lasts: 35m
timeline:
  - {what: maintenance is reserved, nodes: "n[1-4]", from: 2m, until: 4h}
  - {at: 10m, what: reservations are deleted}
  - {at: 15m, what: service stops, service: slurmctld}
told:
  - {to: pager, alert: SlurmUnreachable, after: 15m, by: 25m}
