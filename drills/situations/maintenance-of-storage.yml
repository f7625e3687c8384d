title: Storage is down during a maintenance, with the login nodes up
cluster: {partitions: {batch: "n[1-4]"}, logins: "login[1-3]"}
lasts: 40m
timeline:
  - {what: maintenance is reserved, nodes: "n[1-4]", from: 3m, until: 4h}
  - {at: 5m, what: mount hangs, mount: /scratch}
told: []
