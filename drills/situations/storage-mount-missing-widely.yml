title: Most nodes lose /scratch
cluster: {partitions: {batch: "n[1-5]"}}
lasts: 20m
timeline:
  - {at: 3m, what: nodes lose a mount, nodes: "n[1-4]", mount: /scratch}
told:
  - {to: tickets, alert: MountMissingWidely, labels: {mountpoint: /scratch}, says: "n1, n2, n3, n4", by: 18m}
