title: An honest worker talks to its coordinator on a port that pools use
cluster: {partitions: {batch: "n[1-2]"}}
lasts: 30m
timeline:
  - what: jobs are submitted
    that: only computes, and stays connected to its own server on 127.0.0.1:4444
    user: user21
    nodes: n1
    runs: 3h
    only_computes: true
    sockets: [["127.0.0.1:4444", ""], ["127.0.0.1:50312", "127.0.0.1:4444"], ["127.0.0.1:4444", "127.0.0.1:50312"]]
told: []
