"""`factors` and the exports on the Graham jobs, beside only reading those jobs."""

import sys

from benchmarks.measuring import cost_of, report, scratch_folder
from tests.support.processes import SHARED_DATA

FOREWARN = (sys.executable, "-m", "forewarn")
ONLY_READING = """
import pathlib, sys
from forewarn_alerting.store.store import read_store
with read_store(pathlib.Path(sys.argv[1])) as store:
    jobs = list(store.jobs.with_executables())
"""
EXPORTS = ("ocel", "log.json"), ("ocel", "log.sqlite"), ("community", "community.json")


def run():
    with scratch_folder() as folder:
        store, met = folder / "jobs.db", True
        cost_of(*FOREWARN, "import", SHARED_DATA / "jobs/graham.sacct.gz", "--db", store)
        floor = cost_of(sys.executable, "-c", ONLY_READING, store)
        report("Graham: reading the jobs into a list, CPU", floor[0], "s")
        report("Graham: reading the jobs into a list, peak memory", floor[1], "MB")
        for command, name in [(["factors"], "factors.html"), *((["export", what], name) for what, name in EXPORTS)]:
            seconds, megabytes = cost_of(*FOREWARN, *command, "--db", store, "--out", folder / name)
            report(f"Graham: {name}, CPU over that of reading", seconds / floor[0], "x")
            report(f"Graham: {name}, memory over that of reading", megabytes / floor[1], "x")
            met &= report(f"Graham: {name}, peak memory", megabytes, "MB", 2000)
            most = 0.5 if command == ["factors"] else None
            met &= report(f"Graham: {name}, size", (folder / name).stat().st_size / 1e6, "MB", most)
    return met
