title: A test partition may run hot, also while the controller is down
cluster: {partitions: {batch: "n[1-2]", burnin: "n3"}}
overrides:
  NodeHot:
    - {match: {partition: burnin}, enabled: false}
    - {match: {node: n2}, for: 5m, annotations: {description: Its fan is on order.}}
lasts: 25m
timeline:
  - at: 2m
    what: files say
    nodes: "n[2-3]"
    that: the CPU is at 99 °C
    files: {/sys/class/hwmon/hwmon0/temp1_input: "99000"}
  - {at: 4m, what: service stops, service: slurmctld}
told:
  - {to: pager, alert: SlurmUnreachable, after: 4m, by: 12m}
  - {to: tickets, alert: NodeHot, labels: {node: n2}, says: fan is on order, after: 7m, by: 14m}
