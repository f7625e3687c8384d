"""An exporter runs for months. Nothing in it may grow with the jobs, polls or reloads that it has seen."""

import asyncio
import gc
import time
import weakref
from collections import Counter

import pytest

from forewarn_common import service
from forewarn_common.config.settings import load_config
from forewarn_common.transport import CommandResult, Reply, TransportError
from forewarn_exporter.feed import event_log
from forewarn_exporter.poller import Poller
from forewarn_exporter.rendering import assemble
from forewarn_exporter.targets import TargetFactory
from tests.exporter.sacct import sacct_rows
from tests.support.collectors import node_record, process, slurm

JOBS_PER_POLL, POLLS_PER_HOUR = 10, 12


class Churn:
    """A cluster whose jobs are new at every poll: some run, and those of the poll before have ended."""

    def __init__(self):
        self.now, self.first_id, self.fault = int(time.time()), 100, None

    def advance(self):
        self.now += 3600 // POLLS_PER_HOUR
        self.first_id += JOBS_PER_POLL

    async def fetch(self, request):
        if self.fault == "unreachable":
            raise TransportError("gone")
        files = {"/proc/1/comm": "init\n", "/proc/uptime": f"{self.now} 0\n", "/proc/loadavg": "garbage"}
        for job in self._running():
            files |= process(job, "slurmstepd", uid=0) | process(job + 10**6, f"app{job}", parent=job, ticks=10**9)
            files[f"/proc/{job}/cmdline"] = f"slurmstepd: [{job}.batch]"
        results = {command: self.fault or self._answer(command) for command in request.commands}
        return Reply(files, results, sent_at=self.now, received_at=self.now)

    async def close(self):
        pass

    def _running(self):
        return range(self.first_id, self.first_id + JOBS_PER_POLL)

    def _answer(self, command):
        if command.argv[0] == "sacct":
            times = {"Submit": str(self.now - 3600 // POLLS_PER_HOUR), "Start": str(self.now), "End": str(self.now)}
            rows = [{"JobIDRaw": str(job - JOBS_PER_POLL)} | times for job in self._running()]
            return CommandResult(0, sacct_rows(command, *rows))
        if command.argv[0] == "squeue":
            times = dict.fromkeys(("SubmitTime", "StartTime"), str(self.now))
            return slurm(*({"JobID": str(job), "NodeList": f"n[1,{job}]"} | times for job in self._running()))(command)
        return CommandResult(0, node_record()) if command.argv[-1] == "nodes" else CommandResult(127)


@pytest.fixture
def cluster(monkeypatch):
    cluster = Churn()
    monkeypatch.setattr(time, "time", lambda: cluster.now)
    return cluster


@pytest.fixture
def config(write):
    return lambda **settings: load_config(write("c.yml", {"exporter": {"nodes": ["n1"], **settings}}))


@pytest.fixture
def no_automatic_collection():
    gc.collect()
    gc.disable()
    yield
    gc.enable()


async def poll(poller, cluster, times):
    for _ in range(times):
        cluster.advance()
        await poller.poll_once()
    return assemble(poller.results())


def held_by(root):
    """Count the references that lead from `root`, but not into code, classes or modules."""
    seen, waiting, count = {id(root)}, [root], 0
    for holder in waiting:
        for each in gc.get_referents(holder):
            count += 1
            if id(each) not in seen and not callable(each) and not isinstance(each, asyncio.AbstractEventLoop):
                seen.add(id(each))
                waiting.append(each)
    return count


@pytest.mark.parametrize(
    "settings", [{}, {"slurm": "none"}, {"collectors": {"slurm_events": False}}], ids=["all", "no Slurm", "sacct alone"]
)
async def test_what_is_kept_of_jobs_levels_off(cluster, config, monkeypatch, settings):
    monkeypatch.setattr(event_log, "MAX_EVENTS", 100)
    poller = Poller(config(**settings), hosts=lambda _: cluster)
    assert b"hpc_job_threads" in await poll(poller, cluster, 2 * POLLS_PER_HOUR)
    before = held_by(poller)
    await poll(poller, cluster, 4 * POLLS_PER_HOUR)
    assert held_by(poller) - before < 4 * POLLS_PER_HOUR * JOBS_PER_POLL / 2


@pytest.mark.usefixtures("no_automatic_collection")
@pytest.mark.parametrize("fault", [None, "unreachable", CommandResult(127), CommandResult(1), CommandResult(None)])
async def test_a_poll_leaves_no_cycles(cluster, config, fault):
    poller, cluster.fault = Poller(config(slow_interval="1ms"), hosts=lambda _: cluster), fault
    await poll(poller, cluster, 3)
    assert gc.collect() == 0


async def test_a_reload_lets_go_of_all_that_it_replaces(cluster, config):
    poller, polled = Poller(config(), hosts=lambda _: cluster), asyncio.Event()

    def census():
        gc.collect()
        return Counter(type(each) for each in gc.get_objects() if isinstance(each, TargetFactory | asyncio.Task))

    async def reload(number):
        poller.reconfigure(config(max_jobs=number))
        for target in poller.targets.values():
            target.last = None
        while not poller.all_polled():
            polled.clear()
            await polled.wait()

    polling = asyncio.create_task(poller.run(polled.set))
    try:
        async with asyncio.timeout(30):
            await reload(1)
            before = census()
            for number in range(2, 12):
                await reload(number)
        assert census() == before
    finally:
        polling.cancel()
        await asyncio.wait([polling])


@pytest.mark.usefixtures("no_automatic_collection")
async def test_a_service_collects_cycles_that_python_would_leave(monkeypatch):
    monkeypatch.setattr(service, "GARBAGE_INTERVAL", 0)
    cycle, freed = Churn(), asyncio.Event()
    cycle.itself = cycle
    weakref.finalize(cycle, freed.set)
    del cycle
    assert not freed.is_set()
    collecting = asyncio.create_task(service.keep_collecting_garbage())
    await asyncio.wait_for(freed.wait(), 30)
    collecting.cancel()
