title: A site's own check fails everywhere, in ever new words
cluster: {partitions: {batch: "n[1-3]"}, checks: {scratch: check_scratch}}
lasts: 34m
timeline:
  - at: 2m
    what: check ends
    nodes: "n[1-3],login1"
    command: check_scratch
    status: 2
    output: "CRITICAL: cannot write /scratch/probe.{now} | time=0.1s\n"
  - {at: 18m, what: service stops, service: exporter}
  - {at: 20m, what: service starts, service: exporter}
  - {at: 26m, what: check ends, nodes: "n[1-3],login1", command: check_scratch, status: 0}
told:
  - {to: tickets, alert: NodeCheckFailing, count: 4, says: cannot write, by: 17m, resolves: {after: 26m, by: 31m}}
