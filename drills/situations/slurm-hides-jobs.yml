title: Slurm keeps its jobs private, and their cgroups do not name them
cluster: {partitions: {batch: "n[1-2]"}}
lasts: 30m
timeline:
  - {what: command says, that: "`PrivateData=jobs` makes squeue show nothing", command: squeue}
  - {what: cgroups are named by sluid, nodes: "n[1-2]"}
  - {at: 2m, what: jobs are submitted, that: keeps its node busy, user: user21, nodes: n1, runs: 3h}
told: []
