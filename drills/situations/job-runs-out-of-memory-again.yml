title: A job is submitted again with the memory that its like all ran out of
cluster: {partitions: {batch: "n[1-2]"}}
owners: {}
lasts: 32m
timeline:
  - at: 1m
    what: jobs are submitted
    that: use a third of `--mem=600`, until one allocation kills them after 12 minutes
    user: user21
    nodes: n[1-2]
    count: 2
    mem: 600
    uses: [200, 200]
    runs: 12m
    ends: OUT_OF_MEMORY
  - {at: 15m, what: jobs are submitted, that: is the same, user: user21, nodes: n1, mem: 600, uses: [200, 200], runs: 12m, ends: OUT_OF_MEMORY}
  - {at: 15m, what: jobs are submitted, that: asks for twice as much, user: user21, nodes: n2, mem: 1200, uses: [200, 200], runs: 14m}
told:
  - to: digest
    alert: JobHeadingForMemoryLimit
    labels: {node: n1}
    says: The last 2 jobs like it all ran out of memory
    by: 24m
    resolves: {after: 27m, by: 32m}
mailed:
  - {to: user21, kind: memory-limit, says: [Your last 2 jobs like it all ran out of memory, "#SBATCH --mem=1200M"], by: 19m}
