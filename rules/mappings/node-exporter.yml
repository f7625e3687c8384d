# Recording rules, for Prometheus to load, that give node_exporter's metrics forewarn's names and units. Each result
# has only `cluster`, `node` and the metric's own labels. A rule uses those before it, so keep them in one group.
groups:
  - name: forewarn from node_exporter
    rules:
      # The targets that are nodes. To leave some out, end this with `unless up{...}`.
      - record: instance:hpc_node:up
        expr: |
          up{job=~"node|node[-_]exporter|prometheus-node-exporter"}
          or up and on (cluster, job, instance) (node_uname_info or last_over_time(instance:hpc_node:name[15m]))

      # A target's `node` label, or else its short host name, the name that it had before it fell silent, or the host in
      # `instance`. A node that forewarn polls itself is left to forewarn.
      - record: instance:hpc_node:name
        expr: |
          topk by (cluster, job, instance) (
            1,
            group by (cluster, job, instance, node) (
              instance:hpc_node:up{node!=""}
              or on (cluster, job, instance) label_replace(node_uname_info, "node", "$1", "nodename", "([^.]+).*")
              or on (cluster, job, instance) last_over_time(instance:hpc_node:name[15m])
              or on (cluster, job, instance) label_replace(
                instance:hpc_node:up, "node", "$1", "instance", `([0-9.]+\.[0-9]+|\[.*]|[^.:]+).*`
              )
            )
          )
          and on (cluster, job, instance) instance:hpc_node:up
          unless on (cluster, node) hpc_node_up{instance!=""}

      # A node that Slurm has switched off is not down.
      - record: hpc_node_up
        expr: |
          max by (cluster, node) (
            instance:hpc_node:up * on (cluster, job, instance) group_left (node) instance:hpc_node:name
          )
          unless on (cluster, node) hpc_slurm_node_flag{flag=~"powered_down|powering_down|powering_up"}
          unless on (cluster, node) hpc_slurm_node_state{state="future"}

      - record: hpc_node_cpu_seconds_total
        expr: |
          max by (cluster, node, mode) (
            sum by (cluster, job, instance, mode) (node_cpu_seconds_total)
            * on (cluster, job, instance) group_left (node) instance:hpc_node:name
          )
      - record: hpc_node_cpus
        expr: |
          max by (cluster, node) (
            count by (cluster, job, instance) (node_cpu_seconds_total{mode="idle"})
            * on (cluster, job, instance) group_left (node) instance:hpc_node:name
          )
      - record: hpc_node_load1
        expr: |
          max by (cluster, node) (
            node_load1 * on (cluster, job, instance) group_left (node) instance:hpc_node:name
          )
      - record: hpc_node_load5
        expr: |
          max by (cluster, node) (
            node_load5 * on (cluster, job, instance) group_left (node) instance:hpc_node:name
          )
      - record: hpc_node_load15
        expr: |
          max by (cluster, node) (
            node_load15 * on (cluster, job, instance) group_left (node) instance:hpc_node:name
          )

      - record: hpc_node_memory_bytes
        expr: |
          max by (cluster, node) (
            node_memory_MemTotal_bytes * on (cluster, job, instance) group_left (node) instance:hpc_node:name
          )
      # ZFS shrinks its cache on demand, but the kernel counts all of it as used.
      - record: hpc_node_memory_available_bytes
        expr: |
          max by (cluster, node) (
            (
              node_memory_MemAvailable_bytes + clamp_min(node_zfs_arc_size - node_zfs_arc_c_min, 0)
              or node_memory_MemAvailable_bytes
            )
            * on (cluster, job, instance) group_left (node) instance:hpc_node:name
          )
      - record: hpc_node_memory_huge_pages_bytes
        expr: |
          max by (cluster, node) (
            (node_memory_Hugetlb_bytes or node_memory_HugePages_Total * node_memory_Hugepagesize_bytes)
            * on (cluster, job, instance) group_left (node) instance:hpc_node:name
          ) > 0
      - record: hpc_node_swap_bytes
        expr: |
          max by (cluster, node) (
            node_memory_SwapTotal_bytes * on (cluster, job, instance) group_left (node) instance:hpc_node:name
          )
      - record: hpc_node_swap_free_bytes
        expr: |
          max by (cluster, node) (
            node_memory_SwapFree_bytes * on (cluster, job, instance) group_left (node) instance:hpc_node:name
          )
      - record: hpc_node_swapped_pages_total
        expr: |
          max by (cluster, node) (
            node_vmstat_pswpin * on (cluster, job, instance) group_left (node) instance:hpc_node:name
          )
        labels: {direction: in}
      - record: hpc_node_swapped_pages_total
        expr: |
          max by (cluster, node) (
            node_vmstat_pswpout * on (cluster, job, instance) group_left (node) instance:hpc_node:name
          )
        labels: {direction: out}
      - record: hpc_node_oom_kills_total
        expr: |
          max by (cluster, node) (
            node_vmstat_oom_kill * on (cluster, job, instance) group_left (node) instance:hpc_node:name
          )
      - record: hpc_node_ecc_errors_total
        expr: |
          max by (cluster, node) (
            sum by (cluster, job, instance) (node_edac_correctable_errors_total)
            * on (cluster, job, instance) group_left (node) instance:hpc_node:name
          )
        labels: {kind: corrected}
      - record: hpc_node_ecc_errors_total
        expr: |
          max by (cluster, node) (
            sum by (cluster, job, instance) (node_edac_uncorrectable_errors_total)
            * on (cluster, job, instance) group_left (node) instance:hpc_node:name
          )
        labels: {kind: uncorrected}

      - record: hpc_node_pressure_seconds_total
        expr: |
          max by (cluster, node) (
            node_pressure_cpu_waiting_seconds_total
            * on (cluster, job, instance) group_left (node) instance:hpc_node:name
          )
        labels: {resource: cpu, tasks: some}
      - record: hpc_node_pressure_seconds_total
        expr: |
          max by (cluster, node) (
            node_pressure_memory_waiting_seconds_total
            * on (cluster, job, instance) group_left (node) instance:hpc_node:name
          )
        labels: {resource: memory, tasks: some}
      - record: hpc_node_pressure_seconds_total
        expr: |
          max by (cluster, node) (
            node_pressure_memory_stalled_seconds_total
            * on (cluster, job, instance) group_left (node) instance:hpc_node:name
          )
        labels: {resource: memory, tasks: full}
      - record: hpc_node_pressure_seconds_total
        expr: |
          max by (cluster, node) (
            node_pressure_io_waiting_seconds_total
            * on (cluster, job, instance) group_left (node) instance:hpc_node:name
          )
        labels: {resource: io, tasks: some}
      - record: hpc_node_pressure_seconds_total
        expr: |
          max by (cluster, node) (
            node_pressure_io_stalled_seconds_total
            * on (cluster, job, instance) group_left (node) instance:hpc_node:name
          )
        labels: {resource: io, tasks: full}

      - record: hpc_node_boot_timestamp_seconds
        expr: |
          max by (cluster, node) (
            node_boot_time_seconds * on (cluster, job, instance) group_left (node) instance:hpc_node:name
          )
      # The node read its clock at some time between the start and the end of the scrape.
      - record: hpc_node_clock_offset_seconds
        expr: |
          max by (cluster, node) (
            (
              clamp_max(node_time_seconds - timestamp(node_time_seconds), 0)
              + clamp_min(node_time_seconds - timestamp(node_time_seconds) - scrape_duration_seconds, 0)
            )
            * on (cluster, job, instance) group_left (node) instance:hpc_node:name
          )

      # An input with no sensor on it reads 0, or the end of its range.
      - record: hpc_node_temperature_celsius
        expr: |
          max by (cluster, node, chip) (
            label_replace(
              max by (cluster, job, instance, chip_name) (
                (node_hwmon_temp_celsius != 0 >= -50 < 127)
                * on (cluster, job, instance, chip) group_left (chip_name)
                topk by (cluster, job, instance, chip) (1, node_hwmon_chip_names)
              ),
              "chip", "$1", "chip_name", "(.*)"
            )
            * on (cluster, job, instance) group_left (node) instance:hpc_node:name
          )
      # On each kind of chip, the sensor that is nearest its own limit. Some firmware names an absurdly low one.
      - record: instance_sensor:hpc_node_temperature:nearest_limit
        expr: |
          group by (cluster, job, instance, node, chip, chip_name, sensor) (
            bottomk by (cluster, node, chip_name) (
              1,
              ((node_hwmon_temp_crit_celsius > 60 < 127) - (node_hwmon_temp_celsius != 0 >= -50 < 127))
              * on (cluster, job, instance, chip) group_left (chip_name)
              topk by (cluster, job, instance, chip) (1, node_hwmon_chip_names)
              * on (cluster, job, instance) group_left (node) instance:hpc_node:name
            )
          )
      - record: hpc_node_temperature_nearest_limit_celsius
        expr: |
          max by (cluster, node, chip) (
            label_replace(
              instance_sensor:hpc_node_temperature:nearest_limit
              * on (cluster, job, instance, chip, sensor) group_left () node_hwmon_temp_celsius,
              "chip", "$1", "chip_name", "(.*)"
            )
          )
      - record: hpc_node_temperature_critical_celsius
        expr: |
          max by (cluster, node, chip) (
            label_replace(
              instance_sensor:hpc_node_temperature:nearest_limit
              * on (cluster, job, instance, chip, sensor) group_left () node_hwmon_temp_crit_celsius,
              "chip", "$1", "chip_name", "(.*)"
            )
          )
      - record: hpc_node_power_watts
        expr: |
          max by (cluster, node, chip) (
            label_replace(
              sum by (cluster, job, instance, chip_name) (
                (node_hwmon_power_average_watt{sensor="power1"} or node_hwmon_power_watt{sensor="power1"})
                * on (cluster, job, instance, chip) group_left (chip_name)
                topk by (cluster, job, instance, chip) (1, node_hwmon_chip_names)
              ),
              "chip", "$1", "chip_name", "(.*)"
            )
            * on (cluster, job, instance) group_left (node) instance:hpc_node:name
          )

      - record: hpc_node_infiniband_active
        expr: |
          max by (cluster, node, device, port) (
            (node_infiniband_state_id == bool 4)
            * on (cluster, job, instance) group_left (node) instance:hpc_node:name
          )
      - record: hpc_node_infiniband_rate_bytes_per_second
        expr: |
          max by (cluster, node, device, port) (
            (node_infiniband_rate_bytes_per_second and node_infiniband_state_id == 4)
            * on (cluster, job, instance) group_left (node) instance:hpc_node:name
          )
      - record: hpc_node_infiniband_bytes_total
        expr: |
          max by (cluster, node, device, port) (
            node_infiniband_port_data_received_bytes_total
            * on (cluster, job, instance) group_left (node) instance:hpc_node:name
          )
        labels: {direction: receive}
      - record: hpc_node_infiniband_bytes_total
        expr: |
          max by (cluster, node, device, port) (
            node_infiniband_port_data_transmitted_bytes_total
            * on (cluster, job, instance) group_left (node) instance:hpc_node:name
          )
        labels: {direction: transmit}
      - record: hpc_node_infiniband_errors_total
        expr: |
          max by (cluster, node, device, port) (
            node_infiniband_symbol_error_total * on (cluster, job, instance) group_left (node) instance:hpc_node:name
          )
        labels: {kind: symbol_error}
      - record: hpc_node_infiniband_errors_total
        expr: |
          max by (cluster, node, device, port) (
            node_infiniband_link_downed_total * on (cluster, job, instance) group_left (node) instance:hpc_node:name
          )
        labels: {kind: link_downed}
      - record: hpc_node_infiniband_errors_total
        expr: |
          max by (cluster, node, device, port) (
            node_infiniband_link_error_recovery_total
            * on (cluster, job, instance) group_left (node) instance:hpc_node:name
          )
        labels: {kind: link_error_recovery}
      - record: hpc_node_infiniband_errors_total
        expr: |
          max by (cluster, node, device, port) (
            node_infiniband_port_errors_received_total
            * on (cluster, job, instance) group_left (node) instance:hpc_node:name
          )
        labels: {kind: port_rcv_errors}
      - record: hpc_node_infiniband_errors_total
        expr: |
          max by (cluster, node, device, port) (
            node_infiniband_port_discards_transmitted_total
            * on (cluster, job, instance) group_left (node) instance:hpc_node:name
          )
        labels: {kind: port_xmit_discards}
      - record: hpc_node_infiniband_errors_total
        expr: |
          max by (cluster, node, device, port) (
            node_infiniband_local_link_integrity_errors_total
            * on (cluster, job, instance) group_left (node) instance:hpc_node:name
          )
        labels: {kind: local_link_integrity_errors}

      # The interfaces that have been used, and are not containers'.
      - record: instance_device:hpc_node_network:name
        expr: |
          group by (cluster, job, instance, device) (
            node_network_receive_bytes_total{device!~"lo|(veth|docker|br-|cali|cni|flannel|lxc|tap|virbr|vnet).*"}
            + node_network_transmit_bytes_total > 0
          )
          * on (cluster, job, instance) group_left (node) instance:hpc_node:name
      - record: hpc_node_network_bytes_total
        expr: |
          max by (cluster, node, device) (
            node_network_receive_bytes_total
            * on (cluster, job, instance, device) group_left (node) instance_device:hpc_node_network:name
          )
        labels: {direction: receive}
      - record: hpc_node_network_bytes_total
        expr: |
          max by (cluster, node, device) (
            node_network_transmit_bytes_total
            * on (cluster, job, instance, device) group_left (node) instance_device:hpc_node_network:name
          )
        labels: {direction: transmit}
      - record: hpc_node_network_errors_total
        expr: |
          max by (cluster, node, device) (
            node_network_receive_errs_total
            * on (cluster, job, instance, device) group_left (node) instance_device:hpc_node_network:name
          )
        labels: {direction: receive}
      - record: hpc_node_network_errors_total
        expr: |
          max by (cluster, node, device) (
            node_network_transmit_errs_total
            * on (cluster, job, instance, device) group_left (node) instance_device:hpc_node_network:name
          )
        labels: {direction: transmit}
      - record: hpc_node_network_drops_total
        expr: |
          max by (cluster, node, device) (
            node_network_receive_drop_total
            * on (cluster, job, instance, device) group_left (node) instance_device:hpc_node_network:name
          )
        labels: {direction: receive}
      - record: hpc_node_network_drops_total
        expr: |
          max by (cluster, node, device) (
            node_network_transmit_drop_total
            * on (cluster, job, instance, device) group_left (node) instance_device:hpc_node_network:name
          )
        labels: {direction: transmit}

      # The whole disks that have been used. With NVMe multipath, older kernels count I/O only for the path, nvme0c0n1.
      - record: instance_device:hpc_node_disk:name
        expr: |
          group by (cluster, job, instance, device) (
            node_disk_reads_completed_total{device=~`([shv]|xv)d[a-z]+|(nvme\d+n|mmcblk|md|dm-|rbd|pmem)\d+`}
            + node_disk_writes_completed_total > 0
            or label_replace(
              node_disk_reads_completed_total{device=~`nvme\d+c\d+n\d+`} + node_disk_writes_completed_total > 0,
              "disk", "$1$2", "device", `(nvme\d+)c\d+(.*)`
            )
            unless on (cluster, job, instance, disk) label_replace(
              node_disk_reads_completed_total{device=~"nvme.*"} + node_disk_writes_completed_total > 0,
              "disk", "$1", "device", "(.*)"
            )
          )
          * on (cluster, job, instance) group_left (node) instance:hpc_node:name
      - record: hpc_node_disk_bytes_total
        expr: |
          max by (cluster, node, device) (
            node_disk_read_bytes_total
            * on (cluster, job, instance, device) group_left (node) instance_device:hpc_node_disk:name
          )
        labels: {direction: read}
      - record: hpc_node_disk_bytes_total
        expr: |
          max by (cluster, node, device) (
            node_disk_written_bytes_total
            * on (cluster, job, instance, device) group_left (node) instance_device:hpc_node_disk:name
          )
        labels: {direction: write}
      - record: hpc_node_disk_operations_total
        expr: |
          max by (cluster, node, device) (
            node_disk_reads_completed_total
            * on (cluster, job, instance, device) group_left (node) instance_device:hpc_node_disk:name
          )
        labels: {direction: read}
      - record: hpc_node_disk_operations_total
        expr: |
          max by (cluster, node, device) (
            node_disk_writes_completed_total
            * on (cluster, job, instance, device) group_left (node) instance_device:hpc_node_disk:name
          )
        labels: {direction: write}
      - record: hpc_node_disk_busy_seconds_total
        expr: |
          max by (cluster, node, device) (
            node_disk_io_time_seconds_total
            * on (cluster, job, instance, device) group_left (node) instance_device:hpc_node_disk:name
          )

      # The file systems worth watching. A FUSE mount may be a user's own, so only known cluster file systems count.
      - record: instance_device_mountpoint:hpc_filesystem:watched
        expr: |
          group by (cluster, job, instance, device, mountpoint, fstype) (
            node_filesystem_device_error{
              fstype!~"autofs|binfmt_misc|bpf|cgroup2?|configfs|debugfs|devpts|devtmpfs|efivarfs|erofs|fusectl",
              fstype!~"hugetlbfs|iso9660|mqueue|nfsd|nsfs|proc|pstore|ramfs|rootfs|rpc_pipefs|securityfs",
              fstype!~"selinuxfs|squashfs|sysfs|tracefs|udf",
              mountpoint!~"/dev|/(proc|sys|snap|run/(user|credentials|netns|snapd|docker|containerd))(/.*)?",
              mountpoint!~`/var/lib/(docker|containers|kubelet)/.*|.*/\.(snapshots?|zfs)/.*`
            }
            unless node_filesystem_device_error{fstype=~`fuse|fuse\..*`, fstype!~`fuse\.(gluster|ceph|daos).*`}
          )
      # A disk that is bind-mounted in several places is still one disk to fill. It goes by the mount point nearest the
      # root, and among equals by the one that it had before.
      - record: instance_mountpoint:hpc_filesystem:name
        expr: |
          group by (cluster, job, instance, mountpoint, fstype) (
            instance_device_mountpoint:hpc_filesystem:watched{device!~"/dev/.*"}
            or bottomk by (cluster, job, instance, device) (
              1,
              (
                instance_device_mountpoint:hpc_filesystem:watched{device=~"/dev/.*", mountpoint="/"}
                or instance_device_mountpoint:hpc_filesystem:watched{device=~"/dev/.*", mountpoint=~"/[^/]+"} * 3
                or instance_device_mountpoint:hpc_filesystem:watched{device=~"/dev/.*"} * 5
              )
              - (
                instance_device_mountpoint:hpc_filesystem:watched
                and ignoring (device, node) instance_mountpoint:hpc_filesystem:name
                or instance_device_mountpoint:hpc_filesystem:watched * 0
              )
            )
          )
          * on (cluster, job, instance) group_left (node) instance:hpc_node:name
      # Every BeeGFS, ceph-fuse or DAOS mount has the same device, so its mount point is added to the source.
      - record: hpc_filesystem_shared_info
        expr: |
          max by (cluster, node, mountpoint, fstype, source) (
            (
              label_replace(
                instance_device_mountpoint:hpc_filesystem:watched{
                  fstype=~`nfs4?|lustre|gpfs|ceph|cifs|smb3|panfs|wekafs|dvs|fuse\.gluster.*`
                },
                "source", "$1", "device", "(.*)"
              )
              or label_join(
                instance_device_mountpoint:hpc_filesystem:watched{fstype=~`beegfs|fuse\.(ceph|daos).*`},
                "source", ":", "device", "mountpoint"
              )
            )
            * on (cluster, job, instance, mountpoint, fstype) group_left (node) instance_mountpoint:hpc_filesystem:name
          )
      # From 1.7, node_exporter calls a mount that hangs writable. It stays what it was, for as long as it hangs.
      - record: mountpoint:hpc_filesystem_readonly:reported
        expr: |
          max by (cluster, node, mountpoint, fstype) (
            (node_filesystem_readonly unless node_filesystem_device_error == 1)
            * on (cluster, job, instance, mountpoint, fstype) group_left (node) instance_mountpoint:hpc_filesystem:name
          )
          or last_over_time(mountpoint:hpc_filesystem_readonly:reported[5m])
          and on (cluster, node, mountpoint, fstype) instance_mountpoint:hpc_filesystem:name
      # 1.10 and 1.11 miss `ro` among other mount options. Their 0 is left out, or an upgrade would look like a remount.
      - record: node:hpc_filesystem_readonly:partly_seen
        expr: |
          group by (cluster, node) (
            instance:hpc_node:name and on (cluster, job, instance) node_exporter_build_info{version=~`1\.1[01]\..*`}
          )
      - record: hpc_filesystem_readonly
        expr: |
          mountpoint:hpc_filesystem_readonly:reported == 1
          or mountpoint:hpc_filesystem_readonly:reported
          unless on (cluster, node) node:hpc_filesystem_readonly:partly_seen
      - record: hpc_filesystem_remounted_readonly
        expr: |
          hpc_filesystem_readonly{instance=""} == 1
          and (
            min_over_time(hpc_filesystem_readonly[5m]) == 0
            or last_over_time(hpc_filesystem_remounted_readonly[5m])
            or min_over_time(mountpoint:hpc_filesystem_readonly:reported[5m]) == 0
            and on (cluster, node) node:hpc_filesystem_readonly:partly_seen
          )
      - record: hpc_filesystem_size_bytes
        expr: |
          max by (cluster, node, mountpoint, fstype) (
            (node_filesystem_size_bytes > 0)
            * on (cluster, job, instance, mountpoint, fstype) group_left (node) instance_mountpoint:hpc_filesystem:name
          )
      - record: hpc_filesystem_available_bytes
        expr: |
          max by (cluster, node, mountpoint, fstype) (
            (node_filesystem_avail_bytes and node_filesystem_size_bytes > 0)
            * on (cluster, job, instance, mountpoint, fstype) group_left (node) instance_mountpoint:hpc_filesystem:name
          )
      - record: hpc_filesystem_inodes
        expr: |
          max by (cluster, node, mountpoint, fstype) (
            (node_filesystem_files > 0)
            * on (cluster, job, instance, mountpoint, fstype) group_left (node) instance_mountpoint:hpc_filesystem:name
          )
      - record: hpc_filesystem_inodes_free
        expr: |
          max by (cluster, node, mountpoint, fstype) (
            (node_filesystem_files_free and node_filesystem_files > 0)
            * on (cluster, job, instance, mountpoint, fstype) group_left (node) instance_mountpoint:hpc_filesystem:name
          )
      # A node_exporter with no label `device_error` cannot tell a hang from a refusal, and both count as unreadable.
      - record: hpc_filesystem_hung
        expr: |
          max by (cluster, node, mountpoint, fstype) (
            (node_filesystem_device_error{device_error="mountpoint timeout"} or node_filesystem_device_error * 0)
            * on (cluster, job, instance, mountpoint, fstype) group_left (node) instance_mountpoint:hpc_filesystem:name
          )
      - record: hpc_filesystem_unreadable
        expr: |
          max by (cluster, node, mountpoint, fstype) (
            (node_filesystem_device_error{device_error!="mountpoint timeout"} == 1)
            * on (cluster, job, instance, mountpoint, fstype) group_left (node) instance_mountpoint:hpc_filesystem:name
          )

      # A node's fellows go by its model, and by Slurm's definition of it or else by its name and its CPUs.
      - record: node:hpc_node_fellows:definition
        expr: |
          group by (cluster, node, definition) (
            hpc_slurm_node_info
            or (
              label_replace(
                label_join(
                  count_values by (cluster, node) ("cpus", hpc_node_cpus{instance=""}), "definition", " ", "node", "cpus"
                ),
                "definition", "$1*, $2 CPUs", "definition", "([^0-9]*).* ([0-9]+)"
              )
              unless on (cluster, node) hpc_slurm_node_info
            )
          )
      - record: instance:hpc_node_fellows:name
        expr: |
          group by (cluster, job, instance, node, fellows) (
            label_replace(
              label_join(
                (
                  instance:hpc_node:name * on (cluster, job, instance) group_left (product_name)
                  topk by (cluster, job, instance) (1, node_dmi_info)
                  or (instance:hpc_node:name unless on (cluster, job, instance) node_dmi_info)
                )
                * on (cluster, node) group_left (definition)
                topk by (cluster, node) (1, node:hpc_node_fellows:definition),
                "fellows", ", ", "product_name", "definition"
              ),
              "fellows", "$1", "fellows", ", (.*)"
            )
          )
          and on (cluster, job, instance) up == 1
      - record: hpc_node_fellows_info
        expr: group by (cluster, node, fellows) (instance:hpc_node_fellows:name)
      - record: hpc_node_version_info
        expr: |
          group by (cluster, node, fellows, version) (
            label_replace(node_uname_info{release!=""}, "version", "$1", "release", "(.*)")
            * on (cluster, job, instance) group_left (node, fellows) instance:hpc_node_fellows:name
          )
        labels: {component: kernel}
      - record: hpc_node_version_info
        expr: |
          group by (cluster, node, fellows, version) (
            label_replace(node_dmi_info{bios_version!=""}, "version", "$1", "bios_version", "(.*)")
            * on (cluster, job, instance) group_left (node, fellows) instance:hpc_node_fellows:name
          )
        labels: {component: BIOS}
      # By default node_exporter hides autofs. So the kinds that are often automounted count only at the top level.
      - record: hpc_node_mounted
        expr: |
          group by (cluster, node, fellows, mountpoint) (
            (
              instance_device_mountpoint:hpc_filesystem:watched{
                mountpoint!~"/mnt|/(boot|dev|efi|etc|media|proc|root|run|sys|usr|var)(/.*)?",
                mountpoint!~".*/(home|homes|users|u)/.*|.*beeond.*",
                mountpoint!~".*[-_./](job)?[0-9]{3,}([-_./].*)?|.*/(job|slurm)[-_.]?[0-9].*"
              }
              unless instance_device_mountpoint:hpc_filesystem:watched{
                fstype=~"nfs4?|cifs|smb3|fuse.*", mountpoint=~"/.+/.+"
              }
              or node_filesystem_device_error{fstype="autofs", mountpoint=~"/[^/]+", mountpoint!~"/(boot|efi|media|mnt)"}
            )
            * on (cluster, job, instance) group_left (node, fellows) instance:hpc_node_fellows:name
          )

      # These need `--collector.mountstats`.
      - record: hpc_node_nfs_operations_total
        expr: |
          max by (cluster, node, mountpoint) (
            hpc_filesystem_shared_info * on (cluster, node, source) group_left ()
            max by (cluster, node, source) (
              label_replace(
                sum by (cluster, job, instance, export) (node_mountstats_nfs_operations_requests_total),
                "source", "$1", "export", "(.*)"
              )
              * on (cluster, job, instance) group_left (node) instance:hpc_node:name
            )
          )
      - record: hpc_node_nfs_retransmits_total
        expr: |
          max by (cluster, node, mountpoint) (
            hpc_filesystem_shared_info * on (cluster, node, source) group_left ()
            max by (cluster, node, source) (
              label_replace(
                sum by (cluster, job, instance, export) (
                  clamp_min(
                    node_mountstats_nfs_operations_transmissions_total
                    - node_mountstats_nfs_operations_requests_total,
                    0
                  )
                ),
                "source", "$1", "export", "(.*)"
              )
              * on (cluster, job, instance) group_left (node) instance:hpc_node:name
            )
          )
      - record: hpc_node_nfs_round_trip_seconds_total
        expr: |
          max by (cluster, node, mountpoint) (
            hpc_filesystem_shared_info * on (cluster, node, source) group_left ()
            max by (cluster, node, source) (
              label_replace(
                sum by (cluster, job, instance, export) (node_mountstats_nfs_operations_response_time_seconds_total),
                "source", "$1", "export", "(.*)"
              )
              * on (cluster, job, instance) group_left (node) instance:hpc_node:name
            )
          )
      - record: hpc_node_nfs_bytes_total
        expr: |
          max by (cluster, node, mountpoint) (
            hpc_filesystem_shared_info * on (cluster, node, source) group_left ()
            max by (cluster, node, source) (
              label_replace(
                sum by (cluster, job, instance, export) (node_mountstats_nfs_total_read_bytes_total),
                "source", "$1", "export", "(.*)"
              )
              * on (cluster, job, instance) group_left (node) instance:hpc_node:name
            )
          )
        labels: {direction: read}
      - record: hpc_node_nfs_bytes_total
        expr: |
          max by (cluster, node, mountpoint) (
            hpc_filesystem_shared_info * on (cluster, node, source) group_left ()
            max by (cluster, node, source) (
              label_replace(
                sum by (cluster, job, instance, export) (node_mountstats_nfs_total_write_bytes_total),
                "source", "$1", "export", "(.*)"
              )
              * on (cluster, job, instance) group_left (node) instance:hpc_node:name
            )
          )
        labels: {direction: write}
