title: A node overheats after a maintenance, and then the controller dies
cluster: {partitions: {batch: "n[1-4]"}}
lasts: 1h10m
timeline:
  - {what: maintenance is reserved, nodes: "n[1-4]", from: 2m, until: 10m}
  - at: 15m
    what: files say
    nodes: n2
    that: the CPU is at 99 °C
    files: {/sys/class/hwmon/hwmon0/temp1_input: "99000"}
  - {at: 45m, what: service stops, service: slurmctld}
told:
  - {to: tickets, alert: NodeHot, labels: {node: n2}, after: 15m, by: 40m}
  - {to: pager, alert: SlurmUnreachable, after: 45m, by: 53m}
