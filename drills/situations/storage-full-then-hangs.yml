title: A full file system hangs for half an hour
cluster: {partitions: {batch: "n[1-4]"}}
lasts: 1h10m
timeline:
  - {what: mount fills, mount: /scratch, percent: 99.9}
  - {at: 20m, what: mount hangs, mount: /scratch}
  - {at: 50m, what: mount answers again, mount: /scratch}
told:
  - {to: pager, alert: SharedFilesystemFull, says: "nas:/scratch", by: 8m}
  - {to: pager, alert: SharedFilesystemHung, says: 5 nodes, after: 20m, by: 28m, resolves: {after: 50m, by: 1h3m}}
