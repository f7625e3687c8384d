title: One of two BeeGFS mounts is filling up
cluster:
  partitions: {batch: "n[1-2]"}
  mounts: {/work: beegfs beegfs_nodev, /scratch: beegfs beegfs_nodev}
lasts: 2h15m
timeline:
  - {what: mount fills, mount: /work, percent: 90}
  - {what: mount fills, mount: /scratch, percent: 60, full_in: 16h}
told:
  - {to: tickets, alert: SharedFilesystemFillingUp, says: [/scratch, will be full in about], by: 2h15m}
