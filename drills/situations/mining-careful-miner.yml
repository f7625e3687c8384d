title: A renamed miner reaches its pool on port 443
cluster: {partitions: {batch: "n[1]"}}
owners: {}
lasts: 1h10m
timeline:
  - what: jobs are submitted
    that: has an ordinary name and arguments, and only computes
    user: user21
    nodes: n1
    runs: 3h
    uses: [2400, 2400]
    only_computes: true
  - what: its job talks to a server
    that: gets new work from a pool on port 443, and sends back shares
    nodes: n1
    conversation: {server: "8.1.2.3:443", asks_every: 30s, told_every: 40s}
told:
  - to: tickets
    alert: CryptoMiningSuspected
    labels: {user: user21, severity: warning}
    says: [keeps sending small messages unasked, next to no sign of reading or writing files, "The server is 8.1.2.3:443."]
    after: 1h
    by: 1h10m
