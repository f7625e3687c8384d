title: A recent controller runs out of threads
cluster: {partitions: {batch: "n[1-4]"}, polled: false}
lasts: 25m
timeline:
  - what: command says
    that: the controller is Slurm 25.11
    command: scontrol config
    output: "SLURM_VERSION = 25.11.1\nPrivateData = none\nSlurmUser = slurm(64030)\n"
  - at: 2m
    what: command says
    that: all of its 32 threads are busy
    command: sdiag
    output: "Server thread count:  32\nAgent queue size:     0\nDBD Agent queue size: 0\n"
told:
  - {to: tickets, alert: SlurmControllerSaturated, says: "32", by: 22m}
