"""The cost of polling a Slurm of 5,000 nodes and 50,000 jobs, beside that of Slurm's own commands."""

import threading
import time
from collections import Counter
from pathlib import Path

from benchmarks.measuring import CpuAccount, exporter, own_cpu, peak_resident_bytes, report, scratch_folder
from tests.support.processes import fetch, program, wait_for
from tests.support.slurm import slurm_lab

INTERVAL = 8
POLLS = 5
SCRAPERS = 4
CONTROLLER_COMMANDS = ("scontrol", "squeue", "sdiag", "sshare")


def write_wrappers(folder, account):
    """Put a script before each command that notes the call, and counts the command's CPU time."""
    for name in CONTROLLER_COMMANDS:
        joining = account.prefix[2].partition(" && ")[0]
        (folder / name).write_text(f'#!/bin/sh\necho {name} >>{folder}/calls\n{joining}\nexec {program(name)} "$@"\n')
        (folder / name).chmod(0o755)


def keep_asking(url, pause, stopped, waits):
    while not stopped.wait(pause):
        started = time.monotonic()
        fetch(url, headers={"Accept-Encoding": "gzip"})
        waits.append(time.monotonic() - started)


def run():
    with slurm_lab("--scale", cgroups=False) as lab, scratch_folder() as folder, CpuAccount("commands") as commands:
        write_wrappers(folder, commands)
        settings = {"nodes": [], "interval": f"{INTERVAL}s", "slow_interval": "1h"}
        settings["environment"] = {"PATH": f"{folder}:/usr/bin:/bin", "SLURM_CONF": str(lab.folder / "slurm.conf")}

        def calls():
            return Counter(Path(folder, "calls").read_text().split())

        with exporter(folder, settings) as (pid, url):
            wait_for(
                lambda: b'hpc_slurm_jobs{partition="big",state="pending"} 50000' in fetch(f"{url}/metrics"), "a poll"
            )
            stopped, health_waits = threading.Event(), []
            askers = [(f"{url}/-/healthy", 0.05, stopped, health_waits)] + [
                (f"{url}/metrics", 2, stopped, [])
            ] * SCRAPERS
            for arguments in askers:
                threading.Thread(target=keep_asking, args=arguments).start()
            readings = []
            # From the start of one poll to the start of a later one. Meanwhile the queue changes.
            for polls in (2, 2 + POLLS):
                wait_for(lambda polls=polls: calls()["scontrol"] >= 4 + polls, "the next polls", 120)
                readings.append((calls().total(), commands.seconds(), own_cpu(pid)))
                lab.run("scontrol", "hold", lab.run("squeue", "-h", "-n", "scale-1", "-o", "%F").split()[0])
            stopped.set()
            series = sum(not line.startswith(b"#") for line in fetch(f"{url}/metrics").splitlines())
            resident = peak_resident_bytes(pid)
    count, theirs, ours = ((after - before) / POLLS for before, after in zip(*readings, strict=True))
    return all(
        [
            report("Slurm: series", series),
            report(f"Slurm: slurmctld commands in a poll, with {SCRAPERS} scrapers", count, "", 3),
            report("Slurm: their CPU", theirs, "s"),
            report("Slurm: the exporter's CPU for a poll", ours, "s"),
            report("Slurm: the same, over theirs", ours / theirs, "x", 0.5),
            report("Slurm: the exporter's peak resident memory", resident / 1e6, "MB", 300),
            report("Slurm: the longest wait for /-/healthy, asked 20 times a second", max(health_waits) * 1000, "ms"),
        ]
    )
