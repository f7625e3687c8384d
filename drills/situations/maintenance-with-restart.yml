title: forewarn is restarted during a maintenance, with the controller off
cluster: {partitions: {batch: "n[1-4]"}}
lasts: 45m
timeline:
  - {what: maintenance is reserved, nodes: "n[1-4]", from: 3m, until: 4h}
  - {at: 5m, what: nodes lose power, nodes: "n[1-4]"}
  - {at: 6m, what: service stops, service: slurmctld}
  - {at: 15m, what: service stops, service: exporter}
  - {at: 15m, what: service stops, service: alerter}
  - {at: 16m, what: service starts, service: exporter}
  - {at: 16m, what: service starts, service: alerter}
told: []
