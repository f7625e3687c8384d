# All series are synthetic.
rule_files: [../quotas.yml]
tests:
  - name: QuotaAlmostFull fires from 90%, for space and for files
    interval: 1m
    input_series:
      - series: 'hpc_quota_used{cluster="a", origin="/r.csv", kind="project", name="lab", filesystem="home", resource="bytes"}'
        values: 90x25
      - series: 'hpc_quota_limit{cluster="a", origin="/r.csv", kind="project", name="lab", filesystem="home", resource="bytes"}'
        values: 100x25
      - series: 'hpc_quota_used{cluster="a", origin="/r.csv", kind="user", name="ana", filesystem="home", resource="files"}'
        values: 11x25
      - series: 'hpc_quota_limit{cluster="a", origin="/r.csv", kind="user", name="ana", filesystem="home", resource="files"}'
        values: 10x25
    alert_rule_test:
      - {eval_time: 14m, alertname: QuotaAlmostFull, exp_alerts: []}
      - eval_time: 16m
        alertname: QuotaAlmostFull
        exp_alerts:
          - exp_labels: {cluster: a, origin: /r.csv, kind: project, name: lab, filesystem: home, resource: bytes, severity: warning}
            exp_annotations:
              summary: The project lab has used 90% of its quota of space on home
              description: >-
                At a hard limit, or when the grace time of a soft one ends, writes fail and so do jobs. Ask its
                owner to remove some files, or raise the quota.
          - exp_labels: {cluster: a, origin: /r.csv, kind: user, name: ana, filesystem: home, resource: files, severity: info}
            exp_annotations:
              summary: The user ana has used 110% of their quota of files on home
              description: >-
                At a hard limit, or when the grace time of a soft one ends, writes fail and so do jobs. Ask its
                owner to remove some files, or raise the quota.

  - name: QuotaAlmostFull ignores 89%, and use with no limit
    interval: 1m
    input_series:
      - series: 'hpc_quota_used{cluster="a", origin="/r.csv", kind="project", name="lab", filesystem="home", resource="bytes"}'
        values: 89x25
      - series: 'hpc_quota_limit{cluster="a", origin="/r.csv", kind="project", name="lab", filesystem="home", resource="bytes"}'
        values: 100x25
      - series: 'hpc_quota_used{cluster="a", origin="/r.csv", kind="project", name="big", filesystem="home", resource="bytes"}'
        values: 9999x25
    alert_rule_test:
      - {eval_time: 20m, alertname: QuotaAlmostFull, exp_alerts: []}

  - name: QuotasUnreadable says why
    interval: 1m
    input_series:
      - series: 'forewarn_storage_up{cluster="a", collector="quotas", origin="/r.csv"}'
        values: 0x25
      - series: 'forewarn_storage_fault_info{cluster="a", collector="quotas", origin="/r.csv", reason="stale"}'
        values: 1x25
    alert_rule_test:
      - eval_time: 21m
        alertname: QuotasUnreadable
        exp_alerts:
          - exp_labels: {cluster: a, origin: /r.csv, severity: warning}
            exp_annotations:
              summary: The quotas in /r.csv are stale, as the report is no longer written
              description: >-
                A quota that cannot be read raises no alert, and keeps any that it has. `forewarn check --connect`
                says what to mend.

  - name: QuotasUnreadable ignores a report that is caught being written
    interval: 1m
    input_series:
      - series: 'forewarn_storage_up{cluster="a", collector="quotas", origin="/r.csv"}'
        values: 1x9 0x2 1x12
      - series: 'forewarn_storage_up{cluster="a", collector="lustre", origin="/r.csv"}'
        values: 0x25
    alert_rule_test:
      - {eval_time: 22m, alertname: QuotasUnreadable, exp_alerts: []}

  - name: LustreTargetAlmostFull names the fullest, and goes on when the total fills too
    interval: 1m
    input_series:
      - series: 'hpc_lustre_target_used_ratio{cluster="a", origin="work", target="OST0000", resource="bytes"}'
        values: 0.5x40
      - series: 'hpc_lustre_target_used_ratio{cluster="a", origin="work", target="OST0001", resource="bytes"}'
        values: 0.98x40
      - series: 'hpc_lustre_used_ratio{cluster="a", origin="work", resource="bytes"}'
        values: 0.74x19 0.96x20
    alert_rule_test:
      - eval_time: 39m
        alertname: LustreTargetAlmostFull
        exp_alerts:
          - exp_labels: {cluster: a, origin: work, resource: bytes, severity: warning}
            exp_annotations:
              summary: OST0001 of the Lustre file system work has used 98% of its space
              description: >-
                Writes to a full target fail, however much room the others have. `lfs df` lists them all. Move files
                off it with `lfs migrate`.

  - name: LustreTargetAlmostFull leaves a full file system to another rule
    interval: 1m
    input_series:
      - series: 'hpc_lustre_target_used_ratio{cluster="a", origin="work", target="OST0000", resource="bytes"}'
        values: 0.98x25
      - series: 'hpc_lustre_used_ratio{cluster="a", origin="work", resource="bytes"}'
        values: 0.98x25
    alert_rule_test:
      - {eval_time: 20m, alertname: LustreTargetAlmostFull, exp_alerts: []}

  - name: LustreTargetUnhealthy fires once for a file system
    interval: 1m
    input_series:
      - series: 'hpc_lustre_target_state{cluster="a", origin="work", target="OST0001", state="degraded"}'
        values: 1x25
      - series: 'hpc_lustre_target_state{cluster="a", origin="work", target="OST0002", state="read-only"}'
        values: 1x25
      - series: 'hpc_lustre_target_state{cluster="a", origin="work", target="OST0003", state="inactive"}'
        values: 1x25
    alert_rule_test:
      - eval_time: 16m
        alertname: LustreTargetUnhealthy
        exp_alerts:
          - exp_labels: {cluster: a, origin: work, severity: warning}
            exp_annotations:
              summary: In the Lustre file system work, OST0001 is degraded, OST0002 is read-only
              description: >-
                Jobs with files on such a target slow down, fail or hang. `lfs df` lists them all. Check the
                target's server and its disks.

  - name: LustreTargetUnhealthy ignores what was done on purpose
    interval: 1m
    input_series:
      - series: 'hpc_lustre_target_state{cluster="a", origin="work", target="OST0001", state="no-create"}'
        values: 1x25
      - series: 'hpc_lustre_target_state{cluster="a", origin="work", target="OST0003", state="inactive"}'
        values: 1x25
    alert_rule_test:
      - {eval_time: 20m, alertname: LustreTargetUnhealthy, exp_alerts: []}

  - name: A maintenance of the whole cluster raises none of them
    interval: 1m
    input_series:
      - series: 'hpc_quota_used{cluster="a", origin="/r.csv", kind="project", name="lab", filesystem="home", resource="bytes"}'
        values: 90x25
      - series: 'hpc_quota_limit{cluster="a", origin="/r.csv", kind="project", name="lab", filesystem="home", resource="bytes"}'
        values: 100x25
      - series: 'hpc_quota_used{cluster="a", origin="/r.csv", kind="user", name="ana", filesystem="home", resource="files"}'
        values: 11x25
      - series: 'hpc_quota_limit{cluster="a", origin="/r.csv", kind="user", name="ana", filesystem="home", resource="files"}'
        values: 10x25
      - series: 'forewarn_storage_up{cluster="a", collector="quotas", origin="/r.csv"}'
        values: 0x25
      - series: 'hpc_lustre_target_used_ratio{cluster="a", origin="work", target="OST0001", resource="bytes"}'
        values: 0.98x25
      - series: 'hpc_lustre_target_state{cluster="a", origin="work", target="OST0001", state="degraded"}'
        values: 1x25
      - series: 'hpc_slurm_node_flag{cluster="a", node="n1", flag="maintenance"}'
        values: 1x25
      - series: 'hpc_slurm_node_state{cluster="a", node="n1", state="idle"}'
        values: 1x25
    alert_rule_test:
      - {eval_time: 22m, alertname: QuotaAlmostFull, exp_alerts: []}
      - {eval_time: 22m, alertname: QuotasUnreadable, exp_alerts: []}
      - {eval_time: 22m, alertname: LustreTargetAlmostFull, exp_alerts: []}
      - {eval_time: 22m, alertname: LustreTargetUnhealthy, exp_alerts: []}
