title: A job fills 90% of its memory, as those of its name always have
cluster: {partitions: {batch: "n[1-2]"}}
owners: {}
lasts: 46m
timeline:
  - at: 1m
    what: jobs are submitted
    that: hold 90% of `--mem=1000`, and finish
    user: user21
    name: align-1
    nodes: n[1-2]
    count: 2
    mem: 1000
    uses: [900, 900]
    runs: 15m
  - at: 19m
    what: jobs are submitted
    that: is of the same script, and climbs steadily to 90%
    user: user21
    name: align-2
    nodes: n1
    mem: 1000
    uses: [10, 900]
    runs: 15m
  - at: 19m
    what: jobs are submitted
    that: is of that script too, but climbs on until it is killed
    user: user21
    name: align-3
    nodes: n2
    mem: 1000
    uses: [780, 1000]
    runs: 20m
    ends: OUT_OF_MEMORY
told:
  - to: digest
    alert: JobHeadingForMemoryLimit
    labels: {node: n2}
    by: 40m
    resolves: {after: 39m, by: 46m}
mailed:
  - {to: user21, kind: memory-limit, says: [align-3, its use keeps growing], by: 38m}
