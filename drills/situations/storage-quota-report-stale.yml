title: A quota report goes stale, and keeps its alert
cluster: {partitions: {batch: "n[1-2]"}, quota_reports: /home/quota/home.csv}
lasts: 44m
timeline:
  - {what: quota report, nodes: "login1,n[1-2]", kind: project, percents: {climate: 93}}
  - {at: 17m, what: quota report, nodes: "login1,n[1-2]", kind: project, percents: {climate: 93}, age: 3d}
told:
  - {to: tickets, alert: QuotaAlmostFull, labels: {name: climate}, by: 22m}
  - {to: tickets, alert: QuotasUnreadable, says: are stale, after: 17m, by: 44m}
