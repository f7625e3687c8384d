"""The bundled rules on a real Slurm cluster with nothing wrong."""

from tests.support.processes import fetch_json, wait_for

# The lab's nodes are all the host that runs the tests, which may well be overloaded, hot or short of space.
OF_THE_HOST = [
    "hpc_*node_load*",
    "hpc_node_cpu_seconds_total",
    "hpc_node_temperature_celsius",
    "hpc_node_kernel_event_quiet_seconds",
    "hpc_filesystem_available_bytes",
]


def test_jobs_maintenance_and_a_planned_drain_raise_only_the_watchdog(lab, lab_ssh, site):
    site.exporter |= {"slurm": "ssh://lab", "nodes": "slurm", "ssh": lab_ssh, "drop": OF_THE_HOST}
    site.exporter |= {"interval": "1s", "slow_interval": "1s"}
    site.alerter |= {"rules": ["builtin"], "interval": "1s"}
    busy = lab.submit("while :; do :; done", "-w", "n1")
    resting = lab.submit("sleep 600", "-w", "n1", user="bob")
    lab.submit("true", "--hold")
    lab.submit("true", f"--dependency=afterok:{resting}")
    reservation = ("reservation=work", "starttime=now", "duration=60", "users=root", "nodes=g1", "flags=maint")
    lab.run("scontrol", "create", *reservation)
    lab.run("scontrol", "update", "node=g1", "state=down", "reason=new firmware")
    lab.run("scontrol", "update", "node=n2", "state=drain", "reason=Planned: new DIMM")
    lab.submit("true", "-w", "n2")
    site.start("run", lab.inside)

    def is_all_seen():
        scrape = site.scrape()
        flags = {(sample.labels["node"], sample.labels["flag"]) for sample in scrape.select("hpc_slurm_node_flag")}
        has_worked = (scrape.value("hpc_job_cpu_seconds_total", job_id=busy) or 0) > 1
        return has_worked and flags >= {("g1", "maintenance"), ("n2", "drain")}

    wait_for(is_all_seen, "the jobs, the reservation and the drain")
    site.wait_for_evaluations(5)
    assert set(site.alerts()) == {"Watchdog"}
    groups = fetch_json(f"{site.alerter_url}/api/v1/rules")["data"]["groups"]
    assert {rule["health"] for group in groups for rule in group["rules"]} == {"ok"}

    lab.run("scontrol", "delete", "reservation=work")
    lab.run("scontrol", "update", "node=n2", "state=drain", "reason=bad DIMM")
    wait_for(lambda: set(site.alerts()) == {"Watchdog", "NodeDown", "NodeDrained"}, "both nodes to lose their excuse")
