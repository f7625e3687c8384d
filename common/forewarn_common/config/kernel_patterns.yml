# The lines of the kernel's log that forewarn knows. The first pattern that matches counts. docs/kernel-log.md explains
# the keys. A line can start with a process's name, so no `.*` may come before the 16th character.
patterns:
  - name: hardware error
    kind: hardware
    contains: "[Hardware Error]: event severity"
    regex: '\{\d+\}\[Hardware Error\]: event severity: (recoverable|fatal)'
    example: "{1}[Hardware Error]: event severity: recoverable"
  - name: hardware error
    kind: hardware
    contains: Machine Check Exception
    regex: 'mce: \[Hardware Error\]: CPU \d+: Machine Check Exception'
    example: "mce: [Hardware Error]: CPU 12: Machine Check Exception: 5 Bank 7: be00000000800400"
  - name: uncorrected memory error
    kind: hardware
    contains: Uncorrected hardware memory error
    regex: "mce: Uncorrected hardware memory error"
    example: "mce: Uncorrected hardware memory error in user-access at 3710b3400"
  - name: uncorrected memory error
    kind: hardware
    contains: EDAC MC
    regex: 'EDAC (?P<device>MC\d+): \d+ UE [\w -]*on '
    example: "EDAC MC1: 1 UE memory read error on CPU_SrcID#0_MC#1_Chan#0_DIMM#0 (channel:0 slot:0 page:0x3710b3)"
  - name: fatal PCIe error
    kind: hardware
    contains: "PCIe Bus Error: severity=Uncorrect"
    regex: '[\w-]+ (?P<device>[0-9a-f:.]{12,}): (AER: )?PCIe Bus Error: severity=Uncorrect\w+ \(Fatal\)'
    example: "pcieport 0000:16:02.0: PCIe Bus Error: severity=Uncorrected (Fatal), type=Transaction Layer, (Receiver ID)"
  # A few of these are normal. NodeEccErrorsCorrected judges their number.
  - name: corrected hardware error
    kind: hardware
    class: none
    contains: "[Hardware Error]: event severity"
    regex: '\{\d+\}\[Hardware Error\]: event severity: corrected'
    example: "{3}[Hardware Error]: event severity: corrected"
  - name: corrected hardware error
    kind: hardware
    class: none
    contains: EDAC MC
    regex: 'EDAC (?P<device>MC\d+): \d+ CE [\w -]*on '
    example: "EDAC MC0: 1 CE memory read error on CPU_SrcID#0_MC#0_Chan#1_DIMM#0 (channel:1 slot:0 page:0x12f4a1)"

  - name: soft lockup
    kind: lockup
    contains: "BUG: soft lockup"
    regex: '((NMI )?watchdog: )?BUG: soft lockup - CPU#\d+ stuck'
    example: "watchdog: BUG: soft lockup - CPU#17 stuck for 23s! [solver:48211]"
  - name: hard lockup
    kind: lockup
    contains: detected hard LOCKUP
    regex: '((NMI )?watchdog: )?(CPU\d+: )?Watchdog detected hard LOCKUP'
    example: "NMI watchdog: Watchdog detected hard LOCKUP on cpu 3"
  - name: RCU stall
    kind: lockup
    contains: detected stall
    regex: '(rcu: )?INFO: rcu_(sched|preempt) (self-)?detected stall'
    example: "rcu: INFO: rcu_sched self-detected stall on CPU"
  - name: hung task
    kind: hung_task
    contains: " for more than "
    regex: 'INFO: task .{0,32}:\d+ blocked (in I/O wait )?for more than \d+ seconds'
    example: "INFO: task jbd2/sda1-8:612 blocked for more than 120 seconds."

  - name: oops
    kind: oops
    contains: "BUG: "
    regex: "BUG: (unable to handle|kernel NULL pointer dereference)"
    example: "BUG: kernel NULL pointer dereference, address: 0000000000000008"
  - name: oops
    kind: oops
    contains: Unable to handle kernel
    regex: Unable to handle kernel
    example: Unable to handle kernel paging request at virtual address ffff80001234abcd
  - name: oops
    kind: oops
    contains: kernel BUG at
    regex: 'kernel BUG at [\w/.+-]+:\d+!'
    example: kernel BUG at mm/slub.c:379!
  - name: oops
    kind: oops
    contains: "divide error: "
    regex: '(Oops: )?divide error: [0-9a-f]{4} \[#\d+\]'
    example: "divide error: 0000 [#1] SMP NOPTI"
  - name: oops
    kind: oops
    contains: general protection fault
    regex: '(Oops: )?general protection fault(, [\w -]+)?: [0-9a-f]{4} \[#\d+\]'
    example: "general protection fault, probably for non-canonical address 0xdead000000000108: 0000 [#1] SMP NOPTI"
  - name: Lustre LBUG
    kind: oops
    contains: ") LBUG"
    regex: 'LustreError: \d+:\d+:\([\w.:]+\(\)\) LBUG'
    example: "LustreError: 4410:0:(osc_page.c:182:osc_page_delete()) LBUG"

  # Only disks: an empty CD or floppy drive, such as a BMC's, gives the same errors.
  - name: I/O error
    kind: disk
    contains: " error, dev "
    regex: '(blk_update_request: |print_req_error: )?(I/O|critical medium) error, dev (?P<device>(sd|x?vd|nvme|dm-|md|pmem)\w+), sector'
    example: "critical medium error, dev sda, sector 1953520 op 0x0:(READ) flags 0x0 phys_seg 1 prio class 0"
  - name: I/O error
    kind: disk
    contains: Buffer I/O error
    regex: 'Buffer I/O error on dev(ice)? (?P<device>(sd|x?vd|nvme|dm-|md|pmem)\w+),'
    example: Buffer I/O error on dev nvme0n1p2, logical block 8210, lost async page write
  - name: NVMe failure
    kind: disk
    contains: reset controller
    regex: 'nvme (?P<device>nvme\d+): I/O [\w ()/]+ timeout, reset controller'
    example: "nvme nvme0: I/O 258 QID 4 timeout, reset controller"
  - name: NVMe failure
    kind: disk
    contains: Disabling device
    regex: 'nvme (?P<device>nvme\d+): Disabling device after reset failure'
    example: "nvme nvme1: Disabling device after reset failure: -19"
  - name: NVMe failure
    kind: disk
    contains: controller is down
    regex: 'nvme (?P<device>nvme\d+): controller is down; will reset'
    example: "nvme nvme0: controller is down; will reset: CSTS=0xffffffff, PCI_STATUS=0xffff"
  - name: failed RAID disk
    kind: disk
    contains: Disk failure on
    regex: 'md/raid\d*:(?P<device>md\w+): Disk failure on'
    example: "md/raid1:md0: Disk failure on sdb1, disabling device."

  # Container runtimes mount users' own overlay images, which a killed job often leaves damaged.
  - name: damaged image
    kind: filesystem
    class: application
    contains: EXT4-fs error
    regex: 'EXT4-fs error \(device (?P<device>loop\w+)\)'
    example: "EXT4-fs error (device loop3): ext4_lookup:1855: inode #2: comm python: deleted inode referenced: 12"
  - name: damaged image
    kind: filesystem
    class: application
    contains: Remounting filesystem read-only
    regex: 'EXT4-fs \((?P<device>loop\w+)\): Remounting filesystem read-only'
    example: "EXT4-fs (loop3): Remounting filesystem read-only"
  - name: ext4 error
    kind: filesystem
    contains: EXT4-fs error
    regex: 'EXT4-fs error \(device (?P<device>[\w-]+)\)'
    example: "EXT4-fs error (device sda1): ext4_lookup:1855: inode #2: comm ls: deleted inode referenced: 12"
  - name: ext4 error
    kind: filesystem
    contains: Remounting filesystem read-only
    regex: 'EXT4-fs \((?P<device>[\w-]+)\): Remounting filesystem read-only'
    example: "EXT4-fs (dm-2): Remounting filesystem read-only"
  - name: XFS error
    kind: filesystem
    contains: Shutting down filesystem
    regex: 'XFS \((?P<device>[\w-]+)\): (Corruption of|(Log |Metadata )?I/O Error|Block device removal)'
    example: "XFS (sdb1): Log I/O Error Detected. Shutting down filesystem"
  - name: XFS error
    kind: filesystem
    contains: shut down due to log error
    regex: 'XFS \((?P<device>[\w-]+)\): Filesystem has been shut down due to log error'
    example: "XFS (dm-0): Filesystem has been shut down due to log error (0x2)."
  - name: XFS error
    kind: filesystem
    contains: "): Metadata "
    regex: 'XFS \((?P<device>[\w-]+)\): Metadata (corruption|CRC error) detected'
    example: "XFS (md0): Metadata CRC error detected at xfs_agf_read_verify+0x70/0x120 [xfs], xfs_agf block 0x1"

  # A mount that stays silent raises FilesystemHung or SharedFilesystemHung.
  - name: NFS timeout
    kind: nfs
    class: none
    contains: " not responding"
    regex: 'nfs: server (?P<device>[\w.:-]+) not responding'
    example: "nfs: server files1 not responding, still trying"
  - name: lost NFS lock
    kind: nfs
    class: none
    contains: Lock reclaim failed
    regex: 'NFS: \w+: Lock reclaim failed'
    example: "NFS: nfs4_reclaim_open_state: Lock reclaim failed!"
  - name: Lustre timeout
    kind: lustre
    class: none
    contains: ") was lost"
    regex: 'Lustre: (?P<device>[\w-]{1,8})-(OST|MDT)[0-9a-f]{4}[\w-]*: Connection to \S+ \(at \S+\) was lost'
    example: "Lustre: scratch-OST0004-osc-ffff9a01: Connection to scratch-OST0004 (at 10.0.0.4@o2ib) was lost; in progress"
  - name: Lustre eviction
    kind: lustre
    class: network
    contains: was evicted by
    regex: 'LustreError: (167-0: )?(?P<device>[\w-]{1,8})-(OST|MDT)[0-9a-f]{4}[\w-]*: This client was evicted by'
    example: "LustreError: 167-0: scratch-OST0004-osc-ffff9a01: This client was evicted by scratch-OST0004; in progress"

  - name: overheated cable
    kind: adapter
    contains: High Temperature
    regex: 'mlx5_core (?P<device>[0-9a-f:.]{12,}): .*Port module event.*High Temperature'
    example: "mlx5_core 0000:5c:00.0: Port module event[error]: module 0, Cable error, High Temperature"
  # Many healthy servers log this at every boot.
  - name: adapter short of power
    kind: adapter
    class: none
    contains: insufficient power on the PCIe slot
    regex: 'mlx5_core (?P<device>[0-9a-f:.]{12,}): .*insufficient power on the PCIe slot'
    example: "mlx5_core 0000:5c:00.0: mlx5_pcie_event:299:(pid 268): Detected insufficient power on the PCIe slot (27W)."

  - name: out of memory
    kind: oom
    contains: "oom-kill:constraint="
    regex: "oom-kill:constraint=CONSTRAINT_NONE,([^/]*(?P<cgroup>/.*?),task=)?"
    example: "oom-kill:constraint=CONSTRAINT_NONE,nodemask=(null),cpuset=/,mems_allowed=0-1,global_oom,task_memcg=/system.slice/slurmd.service,task=slurmd,pid=2210,uid=0"
  # The limit of a cgroup, or of the NUMA nodes that a process is bound to.
  - name: memory limit reached
    kind: oom
    class: application
    contains: "oom-kill:constraint="
    regex: 'oom-kill:constraint=CONSTRAINT_\w+,([^/]*(?P<cgroup>/.*?),task=)?'
    example: "oom-kill:constraint=CONSTRAINT_MEMCG,nodemask=(null),cpuset=task_0,mems_allowed=0,oom_memcg=/slurm/uid_1001/job_7,task_memcg=/slurm/uid_1001/job_7/step_0/task_0,task=tail,pid=873,uid=1001"
  # Before Linux 5.0.
  - name: memory limit reached
    kind: oom
    class: application
    contains: killed as a result of limit
    regex: 'Task in (?P<cgroup>/[\w/.@-]*) killed as a result of limit'
    example: Task in /slurm/uid_1001/job_7/step_0/task_0 killed as a result of limit of /slurm/uid_1001/job_7

  - name: fatal NVSwitch error
    kind: sxid
    contains: ": SXid ("
    regex: 'nvidia-nvswitch\d+: SXid \(PCI:(?P<device>[0-9a-fA-F:.]+)\): (?P<code>\d+), Fatal'
    example: "nvidia-nvswitch3: SXid (PCI:0000:c7:00.0): 20034, Fatal, Link 30 LTSSM Fault Up"
  - name: non-fatal NVSwitch error
    kind: sxid
    class: none
    contains: ": SXid ("
    regex: 'nvidia-nvswitch\d+: SXid \(PCI:(?P<device>[0-9a-fA-F:.]+)\): (?P<code>\d+), Non-fatal'
    example: "nvidia-nvswitch0: SXid (PCI:0000:c4:00.0): 12028, Non-fatal, Link 32 egress non-posted PRIV error (First)"

  # The words that make it harmless are too long to be a process's name, which comes before them.
  - name: Xid
    kind: xid
    class: none
    contains: "NVRM: Xid ("
    regex: 'NVRM: Xid \((PCI:)?(?P<device>[0-9a-fA-F]{4,8}:\w\w:\w\w)[^)]*\): (?P<code>14[4-9]|150), .* Nonfatal +XC\d +i\d +Link'
    example: "NVRM: Xid (PCI:0018:01:00): 145, RLW_REMAP Nonfatal XC0 i0 Link 08 (0x00000004 0x00000040 0x00000000)"
  - name: Xid
    kind: xid
    contains: "NVRM: Xid ("
    regex: 'NVRM: Xid \((PCI:)?(?P<device>[0-9a-fA-F]{4,8}:\w\w:\w\w)[^)]*\): (?P<code>\d+),( pid=(?P<pid>\d+),)?'
    example: "NVRM: Xid (PCI:0000:3b:00): 31, pid=48211, name=python3, Ch 00000008, intr 00000000. MMU Fault"
  - name: Xid
    kind: xid
    code: 79
    contains: fallen off the bus
    regex: 'NVRM: (GPU (at )?|The NVIDIA GPU )(?P<device>[0-9a-fA-F]{4,8}:\w\w:\w\w)\.\d'
    example: "NVRM: GPU 0000:3b:00.0: GPU has fallen off the bus."

# After NVIDIA's catalogue. Any other code has the class `none`.
xids:
  application: [8, 11, 13, 25, 31, 32, 39, 40, 41, 60, 68, 69, 70, 71, 72, 75, 76, 77, 80, 82, 83, 84, 85, 86, 88, 89, 94,
                96, 97, 98, 99, 100, 101, 102, 103, 104, 105, 126, 127, 128, 129, 130, 131, 132, 133, 134, 135, 139]
  reset: [46, 48, 62, 64, 95, 109, 110, 119, 120, 136, 140, 143, 155, 156, 158]
  restart: [79, 151]
  nvlink: [74, 144, 145, 146, 147, 148, 149, 150]
  inspect: [54, 142]
