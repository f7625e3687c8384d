title: A quota report is no longer written
cluster: {partitions: {batch: "n[1-2]"}, quota_reports: /home/quota/home.csv}
lasts: 30m
timeline:
  - {what: quota report, nodes: "login1,n[1-2]", kind: project, percents: {climate: 93}, age: 3d}
told:
  - {to: tickets, alert: QuotasUnreadable, says: are stale, by: 27m}
