title: Healthy nodes have odd readings
cluster: {partitions: {batch: "n[1-3]"}}
lasts: 45m
timeline:
  - what: files say
    nodes: n1
    that: nearly all memory is set aside as huge pages, which are free
    files:
      /proc/meminfo: |
        MemTotal:       134217728 kB
        MemAvailable:     4194304 kB
        HugePages_Total:      121
        HugePages_Free:       121
        Hugepagesize:     1048576 kB
        Hugetlb:        126877696 kB
  - what: files say
    nodes: n2
    that: a drive's second sensor, which has no limit, reads above the first one's
    files:
      /sys/class/hwmon/hwmon2/name: nvme
      /sys/class/hwmon/hwmon2/temp1_input: "36000"
      /sys/class/hwmon/hwmon2/temp1_crit: "82000"
      /sys/class/hwmon/hwmon2/temp3_input: "83000"
  - {what: iowait slips back, nodes: n3}
told: []
