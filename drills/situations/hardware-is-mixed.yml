title: A healthy cluster has mixed hardware
cluster: {partitions: {batch: "n[1-4]", gpu: g1}}
lasts: 25m
timeline:
  - what: files say
    nodes: n4
    that: the hardware is an older model, with less memory, a slower link and its own BIOS
    files:
      /sys/class/dmi/id/product_name: Older Server
      /sys/class/dmi/id/bios_version: "1.9"
      /sys/class/infiniband/mlx5_0/ports/1/rate: 100 Gb/sec (4X EDR)
      /proc/meminfo: |
        MemTotal:     100663296 kB
        MemAvailable:  90000000 kB
  - what: files say
    nodes: n3
    that: the kernel keeps 40 MiB more for itself
    files:
      /proc/meminfo: |
        MemTotal:     134176768 kB
        MemAvailable: 130000000 kB
  - what: files say
    nodes: "n[1-2]"
    that: a home is automounted, and a job has a mount of its own
    files:
      /proc/mounts: |
        /dev/nvme0n1 / ext4 rw 0 0
        auto.home /home autofs rw 0 0
        nas:/home/ana /home/ana nfs4 rw 0 0
        nas:/scratch /scratch nfs4 rw 0 0
        beegfs_ondemand /mnt/beeond beegfs rw 0 0
  - {what: files say, nodes: g1, that: the kernel is older, files: {/proc/sys/kernel/osrelease: 5.14.0-427}}
  - {what: nodes boot without a mount, nodes: login1, mount: /scratch}
told: []
