title: The whole cluster is switched off for a maintenance
cluster: {partitions: {batch: "n[1-6]"}, busy: "n[1-6]"}
lasts: 2h
timeline:
  - {what: maintenance is reserved, nodes: "n[1-6]", from: 10m, until: 1h40m}
  - {at: 12m, what: nodes lose power, nodes: "n[1-6]"}
  - {at: 13m, what: service stops, service: slurmctld}
  - {at: 15m, what: mount hangs, mount: /scratch}
  - {at: 1h28m, what: mount answers again, mount: /scratch}
  - {at: 1h30m, what: service starts, service: slurmctld}
  - {at: 1h35m, what: nodes return, nodes: "n[1-6]"}
told: []
