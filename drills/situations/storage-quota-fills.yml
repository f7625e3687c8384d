title: A project is on course to use up its quota
cluster: {partitions: {batch: n1}, polled: false, quota_reports: /home/quota/home.csv}
lasts: 2h20m
timeline:
  - {what: quota report, nodes: login1, kind: project, percents: {climate: 50, genomes: 85}, percent_an_hour: 4}
told:
  - {to: digest, alert: QuotaFillingUp, labels: {name: climate}, says: will reach its quota of space, by: 2h20m}
