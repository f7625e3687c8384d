title: Only the monitor's SSH breaks
cluster: {partitions: {batch: "n[1-8]"}, busy: "n[1-8]"}
lasts: 40m
timeline:
  - {at: 5m, what: ssh breaks}
told:
  - {to: tickets, alert: ForewarnCannotReachNodes, by: 25m}
