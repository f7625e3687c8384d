title: A healthy, busy cluster has an ordinary week
cluster: {partitions: {batch: "n[1-6]", gpu: "g[1-2]"}, busy: "n[1-6],g[1-2]", power_saving: true}
lasts: 7d6h
timeline:
  - {at: 2h, what: nodes reboot, nodes: "n[1-6],g[1-2]"}
  - {at: 1d9h, what: service stops, service: slurmctld}
  - {at: 1d9h1m, what: service starts, service: slurmctld}
  - {at: 2d, what: maintenance is reserved, nodes: "n[1-3]", from: 2d12h, until: 2d16h}
  - {at: 3d10h, what: service stops, service: exporter}
  - {at: 3d10h, what: service stops, service: alerter}
  - {at: 3d10h1m, what: service starts, service: exporter}
  - {at: 3d10h1m, what: service starts, service: alerter}
  - {at: 5d20h, what: nodes reboot, nodes: "n[1-6],g[1-2]"}
told: []
