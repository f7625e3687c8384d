"""The pages, `incidents` and `summary` on two synthetic stores. The smaller has the last tenth of the larger's jobs."""

import asyncio
import statistics
import time
from contextlib import AsyncExitStack
from itertools import islice

import yaml

from benchmarks.measuring import cost_of, report, scratch_folder
from forewarn_alerting.incidents.search import find_incidents, record_blame
from forewarn_alerting.store.history import Position
from forewarn_alerting.store.store import FILE_NAME, write_store
from forewarn_common.slurm.events import Event, NodeState
from tests.support.histories import BAD_NODE, DAY, as_of, synthetic_jobs
from tests.support.processes import FOREWARN
from tests.support.served import serving

SIZES = (100_000, 1_000_000)
USERS, JOBS_A_DAY, ROUNDS = 200, 3000, 9
DAYS = 14
"""`summary` also reads the period before, so this fits the smaller store, and ten times as long fits the larger."""
PAGES = {
    "a sound node's page": "node?name=n1",
    "a bad node's page": f"node?name={BAD_NODE}",
    "a user's page": "user?name=u1",
}


def fill(path, count, now):
    """Record the jobs, and a change of a node's state for each tenth. Mark the victims, as the alerter would have."""
    jobs = synthetic_jobs(max(SIZES), users=USERS, jobs_a_day=JOBS_A_DAY, start=now - max(SIZES) * DAY // JOBS_A_DAY)
    jobs = as_of(islice(jobs, max(SIZES) - count, None), now)
    with write_store(path) as store:
        while batch := list(islice(jobs, 20_000)):
            events = [Event("update", 0, job, accounted=True) for job in batch]
            events += [
                Event("node_state", job.start, node=NodeState(job.nodes, ("mixed", "allocated")[job.start % 2], (), ""))
                for job in batch[::10]
                if job.start
            ]
            store.history.add_live("synthetic", "", events, Position(now, now), None)
        record_blame(store, find_incidents(store, "", planned_reasons=None))


async def page_seconds(folders):
    """Give each page's CPU time on each store, over HTTP. They take turns, as the machine's speed drifts."""
    async with AsyncExitStack() as stack:
        sites = []
        for folder in folders:

            def write(name, content, folder=folder):
                (folder / name).write_text(content if isinstance(content, str) else yaml.safe_dump(content))
                return folder / name

            sites.append(await stack.enter_async_context(serving(folder, write, (), {})))

        async def seconds(site, path):
            started = time.process_time()
            await site.get(path)
            return time.process_time() - started

        await sites[0].get(PAGES["a user's page"])  # This compiles the templates.
        found = {
            "the first node's page, which makes the repair list": [await seconds(s, "node?name=n2") for s in sites]
        }
        for name, path in PAGES.items():
            # Spaces after the name change nothing but the key in the cache of pages.
            rounds = [[await seconds(site, path + "+" * turn) for site in sites] for turn in range(1, ROUNDS + 1)]
            found[name] = [statistics.median(times) for times in zip(*rounds, strict=True)]
        return found


def command_costs(name, small, large, now):
    def cost(folder, days):
        since = ("--since", str(now - days * DAY)) if days else ()
        return cost_of(FOREWARN, name, "--db", folder / FILE_NAME, *since)

    rounds = [(cost(small, DAYS)[0], cost(large, DAYS)[0]) for _ in range(3)]
    on_small, on_large = map(statistics.median, zip(*rounds, strict=True))
    (longer, _), (whole, memory) = cost(large, 10 * DAYS), cost(large, None)
    report(f"Store: {name} for {DAYS} days, {SIZES[0]:,} jobs", on_small, "s")
    report(f"Store: {name} for {DAYS} days, {SIZES[1]:,} jobs", on_large, "s")
    report(f"Store: {name} for {10 * DAYS} days", longer, "s")
    report(f"Store: {name} for all", whole, "s")
    return all(
        [
            report(f"Store: {name} for all, peak memory", memory, "MB", 1000),
            report(f"Store: {name}, with ten times the jobs", on_large / on_small, "x", 1.5),
            report(f"Store: {name}, with ten times the period", longer / on_large, "x", 10),
        ]
    )


def run():
    now, met = int(time.time()), True
    with scratch_folder() as small, scratch_folder() as large:
        for count, folder in zip(SIZES, (small, large), strict=True):
            fill(folder / FILE_NAME, count, now)
        for name, seconds in asyncio.run(page_seconds((small, large))).items():
            for count, each in zip(SIZES, seconds, strict=True):
                report(f"Store: {name}, {count:,} jobs", each * 1000, "ms")
            if name in PAGES:
                met &= report(f"Store: {name}, with ten times the jobs", seconds[1] / seconds[0], "x", 1.5)
        return all([met, *(command_costs(name, small, large, now) for name in ("incidents", "summary"))])
