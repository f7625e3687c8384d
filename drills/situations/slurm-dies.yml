title: The controller dies, and is started again
cluster: {partitions: {batch: "n[1-4]"}, busy: "n[1-4]"}
lasts: 40m
timeline:
  - {at: 5m, what: service stops, service: slurmctld}
  - {at: 30m, what: service starts, service: slurmctld}
told:
  - {to: pager, alert: SlurmUnreachable, by: 13m, resolves: {after: 30m, by: 34m}}
