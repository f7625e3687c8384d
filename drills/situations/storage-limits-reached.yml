title: A user's quota and an account's CPU minutes are used up
cluster: {partitions: {batch: "n[1-2]"}, quota_reports: /home/quota/home.csv}
lasts: 45m
timeline:
  - {what: quota report, nodes: login1, kind: user, percents: {ana: 100}}
  - {what: allocation used, account: physics, percent: 100}
told:
  - {to: digest, alert: QuotaAlmostFull, says: The user ana has used 100%, by: 29m}
  - {to: digest, alert: AccountAllocationRunningOut, says: physics has used up its cpu minutes, by: 45m}
