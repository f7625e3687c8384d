title: Slurm keeps its nodes and partitions private
cluster: {partitions: {batch: "n[1-2]"}, polled: false, busy: "n[1-2]"}
lasts: 25m
timeline:
  - what: command says
    that: "`PrivateData=partitions` makes Slurm refuse to list its nodes"
    command: scontrol nodes
    status: 1
    error: "slurm_load_partitions error: Access/permission denied"
  - what: command says
    that: it refuses to list its partitions too
    command: scontrol partitions
    status: 1
    error: "slurm_load_partitions error: Access/permission denied"
told: []
