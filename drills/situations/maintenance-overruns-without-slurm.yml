title: A maintenance overruns, and the controller is still off
cluster: {partitions: {batch: "n[1-4]"}}
lasts: 50m
timeline:
  - {what: maintenance is reserved, nodes: "n[1-4]", from: 3m, until: 25m}
  - {at: 5m, what: service stops, service: slurmctld}
told:
  - {to: pager, alert: SlurmUnreachable, after: 25m, by: 40m}
