title: Honest jobs compute for over an hour with no files, and stay connected to servers
cluster: {partitions: {batch: "n[1-5]"}}
lasts: 1h10m
timeline:
  - what: jobs are submitted
    that: only compute, and will write their results at the end
    user: user21
    nodes: "n[1-5]"
    count: 5
    runs: 3h
    uses: [2400, 2400]
    only_computes: true
  - what: its job talks to a server
    that: renews its licence on port 443
    nodes: n1
    conversation: {server: "8.1.2.3:443", asks_every: 2m, question_bytes: 147, answer_bytes: 147}
  - what: its job talks to a server
    that: reports to an experiment tracker on port 443
    nodes: n2
    conversation: {server: "8.1.2.4:443", asks_every: 15s, question_bytes: 2000, answer_bytes: 400, answers_after: 1s}
  - what: its job talks to a server
    that: waits 8 s for each answer of a database outside the site
    nodes: n3
    conversation: {server: "8.1.2.5:5432", asks_every: 1m, question_bytes: 150, answer_bytes: 5000, answers_after: 8s}
  - what: its job talks to a server
    that: exchanges small messages with another MPI rank
    nodes: n4
    conversation: {server: "10.0.0.6:1025", asks_every: 30s, told_every: 40s}
told: []
