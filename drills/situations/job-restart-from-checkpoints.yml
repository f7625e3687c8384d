title: A simulation goes on from a checkpoint in job after job
cluster: {partitions: {batch: "n[1-2]"}, polled: false}
owners: {}
lasts: 1h25m
timeline:
  - &link {what: jobs are submitted, that: runs to its limit of 15 minutes, user: user21, name: md, nodes: n1, limit: 15m, runs: 15m, ends: TIMEOUT}
  - {<<: *link, at: 16m}
  - {<<: *link, at: 32m}
  - {<<: *link, at: 48m}
  - {<<: *link, at: 64m}
told:
  - {to: digest, alert: JobLikelyToHitTimeLimit, labels: {user: user21}, after: 16m, by: 30m, resolves: {after: 47m, by: 70m}}
mailed:
  - {to: user21, kind: time-limit, says: [there is nothing to do], after: 16m, by: 30m}
  - {to: user21, kind: time-limit, says: [2 of your last 2 jobs], after: 32m, by: 46m}
