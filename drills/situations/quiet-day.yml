title: A healthy, busy cluster has an ordinary day
cluster: {partitions: {batch: "n[1-4]", gpu: g1}, busy: "n[1-4],g1", power_saving: true}
lasts: 1d
timeline:
  - {at: 2h, what: nodes reboot, nodes: "n[1-4],g1"}
  - {at: 9h, what: service stops, service: slurmctld}
  - {at: 9h1m, what: service starts, service: slurmctld}
  - {at: 20h, what: nodes reboot, nodes: n2}
told: []
