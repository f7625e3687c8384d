"""The whole pack on a synthetic cluster: what is ordinary raises only Watchdog, and one fault raises one alert."""

import pytest

from tests.support.synthetic_cluster import GPU, LOCAL, NODES, PORT, SHARED, alerts_by_minute, cluster, laptop

START = 5


async def raised(change, minutes=45):
    """Give every alert but Watchdog that fires when `change` is made to each scrape from START on."""

    def text(minute):
        scrape = cluster(minute)
        if minute >= START:
            change(scrape)
        return scrape.text()

    names = [labels["alertname"] for new in await alerts_by_minute(map(text, range(minutes))) for labels in new]
    names.remove("Watchdog")
    return names


def break_everything(scrape, node):
    for metric, value in (("load5", 900), ("clock_offset_seconds", 900), ("memory_available_bytes", 0)):
        scrape.set(f"hpc_node_{metric}", value, node=node)
    scrape.remove("hpc_job_", node=node)
    scrape.set("hpc_node_temperature_celsius", 100, node=node, chip="coretemp")
    scrape.set("hpc_node_infiniband_active", 0, node=node, **PORT)
    scrape.set("hpc_node_ecc_errors_total", scrape.minute, node=node, kind="uncorrected")
    scrape.rate("hpc_node_swapped_pages_total", 9000, node=node, direction="in")
    scrape.set("hpc_stray_process_cpus", 64, node=node, pid="9", uid="1500", name="xhpl")
    scrape.set("hpc_gpu_up", 0, node=node, gpu=GPU)
    scrape.set("hpc_gpu_temperature_celsius", 95, node=node, gpu=GPU)
    scrape.set("forewarn_collector_up", 0, node=node, collector="nfs")
    scrape.set("hpc_filesystem_available_bytes", 0, node=node, **LOCAL)
    for where in (LOCAL, SHARED):
        scrape.set("hpc_filesystem_hung", 1, node=node, **where)
        scrape.set("hpc_filesystem_remounted_readonly", 1, node=node, **where)


def being_worked_on(*state, reason):
    """Every node is taken out, and is then switched off, rebooted again and again, or left with everything wrong."""

    def change(scrape):
        for node in NODES:
            scrape.state(node, *state, reason=reason)
            break_everything(scrape, node)
        scrape.switch_off("n1")
        if scrape.minute % 4 < 2:
            scrape.switch_off("n2")

    return change


def power_saving(scrape):
    steps = (["powering_down"], ["powered_down"], ["powering_up", "not_responding"], [])
    for node in NODES:
        flags = steps[scrape.minute // 3 % 4]
        scrape.state(node, "idle" if flags[:1] != ["powering_up"] else "allocated", "cloud", *flags)
        if flags:
            scrape.switch_off(node)


def rebooting(scrape):
    for node in NODES:
        if scrape.minute < 25:
            scrape.state(node, "down", "reboot_issued", reason="Reboot ASAP")
            scrape.switch_off(node)


ORDINARY = {
    "a MAINT reservation": being_worked_on("down", "drain", "maintenance", reason="new firmware"),
    "a planned drain": being_worked_on("idle", "drain", reason="Planned: new firmware"),
    "power saving": power_saving,
    "a reboot through Slurm": rebooting,
    "nodes kept for a big job": lambda scrape: scrape.state("n1", "idle"),
}


async def test_a_busy_cluster_raises_only_the_watchdog():
    assert await raised(lambda _: None, minutes=70) == []


@pytest.mark.parametrize("name", ORDINARY)
async def test_what_is_planned_raises_only_the_watchdog(name):
    assert await raised(ORDINARY[name]) == []


async def test_a_laptop_that_is_suspended_now_and_then_raises_only_the_watchdog():
    texts = (laptop(minute).text() for minute in range(50))
    minutes = await alerts_by_minute(texts, gaps={30: 8 * 3600, 40: 1200})
    assert [labels["alertname"] for new in minutes for labels in new] == ["Watchdog"]


def node_dies(scrape):
    scrape.switch_off("n1")
    if scrape.minute > START + 6:
        scrape.state("n1", "down", "not_responding", reason="Not responding")
    elif scrape.minute > START + 1:
        scrape.state("n1", "allocated", "not_responding")


def controller_dies(scrape):
    scrape.remove(("hpc_slurm_", "hpc_job_info"))
    scrape.set("hpc_slurm_up", 0)
    scrape.set("forewarn_poll_duration_seconds", 20, scope="slurm")
    scrape.set("forewarn_collector_up", 0, collector="slurm_queue")


def controller_stops_during_maintenance(scrape):
    for node in NODES:
        scrape.state(node, "idle", "maintenance")
        scrape.switch_off(node)
    if scrape.minute > START + 5:
        controller_dies(scrape)


def gpu_falls_off(scrape):
    scrape.remove("hpc_gpu_")
    scrape.set("hpc_gpu_up", 0, node="g1", gpu=GPU)
    scrape.set("forewarn_collector_up", 0, node="g1", collector="gpus")


def hangs_on(*nodes):
    def change(scrape):
        for node in nodes:
            scrape.remove(("hpc_filesystem_size", "hpc_filesystem_available"), node=node, **SHARED)
            scrape.set("hpc_filesystem_hung", 1, node=node, **SHARED)

    return change


def node_eats_jobs(scrape):
    for kind in ("finished", "failed"):
        scrape.rate(f"hpc_slurm_node_jobs_{kind}_total", 1, node="n1")


def job_hangs(scrape):
    for node in NODES:
        scrape.set("hpc_job_cpu_seconds_total", 64 * 60 * START, node=node, job_id="7")
    scrape.set("hpc_gpu_utilization_ratio", 0, node="g1", gpu=GPU)


FAULTS = [
    (node_dies, "NodeDown"),
    (lambda scrape: scrape.switch_off("login1"), "NodeUnreachable"),
    (lambda scrape: scrape.minute % 6 < 2 and scrape.switch_off("n1"), "NodeFlapping"),
    (lambda scrape: scrape.state("n1", "mixed", "drain", reason="fan"), "NodeDrained"),
    (controller_dies, "SlurmUnreachable"),
    (lambda scrape: [scrape.switch_off(node) for node in NODES], "ForewarnCannotReachNodes"),
    (gpu_falls_off, "GpuLost"),
    (hangs_on("n1"), "FilesystemHung"),
    (hangs_on(*NODES), "SharedFilesystemHung"),
    (lambda scrape: scrape.set("hpc_filesystem_available_bytes", 3e7, node="n1", **LOCAL), "FilesystemAlmostFull"),
    (node_eats_jobs, "NodeEatingJobs"),
    (job_hangs, "JobStalled"),
    (lambda scrape: scrape.series.clear(), "ForewarnExporterMissing"),
]


@pytest.mark.parametrize(("change", "alert"), FAULTS, ids=[alert for _, alert in FAULTS])
async def test_one_fault_is_one_alert(change, alert):
    assert await raised(change) == [alert]


async def test_stopping_the_controller_during_a_maintenance_raises_nothing():
    assert await raised(controller_stops_during_maintenance) == []


async def test_a_dead_exporter_is_one_alert():
    minutes = await alerts_by_minute(cluster(minute).text() if minute < START else None for minute in range(45))
    assert [labels["alertname"] for new in minutes for labels in new] == ["Watchdog", "ForewarnExporterDown"]


async def test_clusters_are_judged_apart_and_a_second_exporter_changes_nothing():
    def text(minute):
        broken, excused = cluster(minute), cluster(minute)
        for node in NODES:
            break_everything(broken, node)
        ORDINARY["a MAINT reservation"](excused)
        twice = broken.text(cluster="twice", replica="1") + broken.text(cluster="twice", replica="2")
        return broken.text(cluster="once") + twice + excused.text(cluster="excused")

    alerts = [labels for new in await alerts_by_minute(map(text, range(25))) for labels in new]
    once, twice, excused = (
        sorted(sorted((labels | {"cluster": ""}).items()) for labels in alerts if labels.get("cluster") == name)
        for name in ("once", "twice", "excused")
    )
    assert (twice, excused) == (once, [])
    assert len(once) > 30
