title: The kernel is upgraded, one node after another
cluster: {partitions: {batch: "n[1-4]"}}
lasts: 36m
timeline:
  - {at: 1m, what: files say, nodes: n1, that: a new kernel runs, files: &new {/proc/sys/kernel/osrelease: 5.14.0-570}}
  - {at: 10m, what: files say, nodes: n2, that: a new kernel runs, files: *new}
  - {at: 26m, what: files say, nodes: n3, that: a new kernel runs, files: *new}
  - {at: 32m, what: files say, nodes: n4, that: a new kernel runs, files: *new}
told:
  - {to: digest, alert: NodeVersionsDiffer, labels: {component: kernel}, says: [5.14.0-503, 5.14.0-570], by: 25m}
