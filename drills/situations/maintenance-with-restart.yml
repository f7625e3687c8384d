title: forewarn is restarted hours into a maintenance, with the controller off
cluster: {partitions: {batch: "n[1-3]"}}
lasts: 3h40m
timeline:
  - {what: maintenance is reserved, nodes: "n[1-3]", from: 3m, until: 8h}
  - {at: 5m, what: nodes lose power, nodes: "n[1-3]"}
  - {at: 6m, what: service stops, service: slurmctld}
  - {at: 3h15m, what: service stops, service: exporter}
  - {at: 3h15m, what: service stops, service: alerter}
  - {at: 3h16m, what: service starts, service: exporter}
  - {at: 3h16m, what: service starts, service: alerter}
told: []
