title: One Lustre target is full and another degraded, while the total looks well
cluster:
  partitions: {batch: "n[1-2]"}
  mounts: {/work: "lustre mgs@o2ib:/work"}
lasts: 25m
timeline:
  - {what: Lustre targets, nodes: "login1,n[1-2]", percents: [40, 98, 40], degraded: 2}
told:
  - {to: tickets, alert: LustreTargetAlmostFull, says: OST0001 of the Lustre file system work, by: 22m}
  - {to: tickets, alert: LustreTargetUnhealthy, says: OST0002 is degraded, by: 22m}
