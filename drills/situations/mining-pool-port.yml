title: A busy job stays connected to a port that pools use
cluster: {partitions: {batch: "n[1]"}}
lasts: 10m
timeline:
  - at: 2m
    what: jobs are submitted
    that: has an ordinary name, reads and writes files, and stays connected to port 3333 of a server outside the site
    user: user21
    nodes: n1
    runs: 3h
    sockets: [["10.0.0.1:50312", "8.1.2.3:3333"]]
# Alertmanager waits for 3 of these minutes before it sends a ticket.
told:
  - to: tickets
    alert: CryptoMiningSuspected
    labels: {user: user21, severity: warning}
    says: [a lasting connection to a port that mining pools use; a sustained load, "The server is 8.1.2.3:3333."]
    by: 8m
