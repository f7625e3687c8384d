"""Slurm 26.05 with `PrivateData`, polled by an ordinary account and then by an operator."""

from tests.support.guest import NODE
from tests.support.processes import wait_for

RELOAD = "scontrol reconfigure; systemctl restart slurmdbd; until sacctmgr show cluster && sinfo; do sleep 1; done"


def private(guest, controller, database="jobs"):
    return guest.changed(
        f"cd /etc/slurm; echo PrivateData={controller} >>slurm.conf; echo PrivateData={database} >>slurmdbd.conf\n"
        + RELOAD,
        undo=f"sed -i /^PrivateData/d /etc/slurm/slurm.conf /etc/slurm/slurmdbd.conf; {RELOAD}",
    )


def as_operator(guest):
    change = "sacctmgr -i modify user monitor set adminlevel="
    return guest.changed(f"{change}operator", undo=f"{change}none")


def test_what_is_hidden_is_reported_until_the_account_is_an_operator(site, guest, submit):
    def scrape_with(hidden, running):
        """Wait until exactly this is reported as hidden, and Slurm shows that many jobs."""

        def ready():
            scrape = site.scrape()
            reported = {name for name in scrape.by("forewarn_hidden_data_info", "data") if name.startswith("slurm_")}
            return (reported, len(scrape.select("hpc_job_info"))) == (hidden, running) and scrape

        return wait_for(ready, f"{running} jobs, with {sorted(hidden)} hidden")

    site.exporter["nodes"] = [NODE]
    site.start("exporter")
    scrape_with(set(), running=0)
    wait_for(lambda: site.scrape().select("hpc_slurm_node_cpus"), "the nodes, while they can still be seen")
    with private(guest, "jobs,nodes,partitions,usage"):
        job_id = submit("sleep infinity", "--mem=150")
        wait_for(lambda: site.scrape().select("hpc_job_processes", job_id=job_id), "a job that squeue does not show")
        everything = {f"slurm_{name}" for name in ("jobs", "nodes", "partitions", "usage", "accounting")}
        scrape = scrape_with(everything, running=0)
        assert scrape.value("hpc_slurm_up") == 1
        assert scrape.value("hpc_job_memory_limit_bytes", job_id=job_id, node=NODE) == 150 << 20
        assert scrape.select("hpc_slurm_node_cpus") == []
        wait_for(lambda: all(s.value for s in site.scrape().select("forewarn_collector_up")), "no collector to fail")

        with as_operator(guest):
            scrape = scrape_with(set(), running=1)
            assert scrape.value("hpc_job_info", job_id=job_id, user="alice") == 1
            assert scrape.value("hpc_slurm_node_cpus_allocated", node=NODE) == 1
