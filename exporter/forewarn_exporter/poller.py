"""Polling every target, each on a schedule of its own so that a slow one delays no other."""

import asyncio
import logging
import math
import random
import time
from collections import Counter
from collections.abc import Callable, Iterable
from contextlib import suppress

from forewarn_common import version
from forewarn_common.config.settings import Config
from forewarn_common.privacy import Pseudonymizer, load_pseudonymizer
from forewarn_common.problems import Problems
from forewarn_common.service import LastReload, keep_running
from forewarn_common.transport import Reply, Request, Transport
from forewarn_exporter.collectors.registry import chosen_collectors
from forewarn_exporter.metrics import Samples, counter, gauge
from forewarn_exporter.rendering import Chunks, Renderer
from forewarn_exporter.report import describe_change
from forewarn_exporter.shards import Peers, check_shard_files, needs_inventory
from forewarn_exporter.slurm.cluster import Cluster
from forewarn_exporter.storage.target import StorageTargetFactory
from forewarn_exporter.targets import Hosts, Plan, Target, TargetFactory
from forewarn_exporter.transports.ssh import check_ssh_files

log = logging.getLogger(__name__)

INFO = gauge("forewarn_exporter_info", "Present while the exporter runs.", "version")
CONFIG_UP = gauge(LastReload.METRIC, LastReload.HELP)
DROPPED = counter(
    "forewarn_dropped_series_total", "Series dropped by a limit or the drop list, counted at each poll.", "reason"
)
SHARD = gauge("forewarn_shard_info", "The number of this shard. Absent without shards.", "shard")
INVENTORY_UP = gauge("forewarn_inventory_up", "1 if this shard got the nodes and jobs from shard 0. Absent on shard 0.")
INVENTORY_TIME = gauge(
    "forewarn_inventory_timestamp_seconds", "Unix time at which shard 0 read the nodes and jobs that this shard uses."
)
UNPOLLED = gauge("forewarn_unpolled_targets", "Targets that have not been polled yet. Absent if none.", "scope")

MAX_BACKOFF_INTERVALS = 4
# Nodes are polled in small groups. Waking once for many replies costs far less CPU than waking for each.
NODES_PER_SLOT = 100
# A reload that changes only these keeps every connection.
_KEEP_CONNECTIONS = ("listen", "web_config", "allow_anonymous_jobs", "interval", "nodes", "shards")


def check_exporter_config(config: Config) -> None:
    """Raise InputError for what is wrong beyond the config's own text."""
    problems = Problems()
    for check in (check_ssh_files, check_shard_files, chosen_collectors, load_pseudonymizer):
        with problems.gathering():
            check(config)
    problems.raise_if_any()


class RenewableTransport:
    """A transport that is opened at its first use, and again after a reload has changed its settings."""

    def __init__(self, build: Callable[[], Transport]) -> None:
        self._build = build
        self._current: Transport | None = None
        self._in_use = asyncio.Lock()

    async def fetch(self, request: Request) -> Reply:
        async with self._in_use:
            self._current = self._current or self._build()
            return await self._current.fetch(request)

    async def renew(self) -> None:
        """Close once the fetch under way is over. Cut off, that would open another shell with the old settings."""
        async with self._in_use:
            await self.close()

    async def close(self) -> None:
        current, self._current = self._current, None
        if current:
            await current.close()


class Poller:
    def __init__(self, config: Config, root: str = "/", hosts: Hosts | None = None) -> None:
        self.config = config
        self.cluster = Cluster()
        self.peers = Peers(self.cluster)
        self.targets: dict[Plan, Target] = {}
        self.log_first_polls = False
        self._root, self._hosts = root, hosts
        self._dropped = Counter(drop_list=0, node_budget=0, job_cap=0)
        self._replan = asyncio.Event()
        self._planned_lustre: set[str] = set()
        self._slurm_is_back = asyncio.Event()
        self._backfill = RenewableTransport(lambda: self._factory.slurm_transport())
        self._retired: list[TargetFactory] = []
        self._has_retired = asyncio.Event()
        self._set_up()

    def reconfigure(self, config: Config) -> None:
        before, self.config = self.config, config
        in_use = _connection_settings(before, self.renderer.pseudonymize)
        if in_use != _connection_settings(config, load_pseudonymizer(config)):
            self._retired.append(self._factory)
            self._set_up()
            old, self.targets = self.targets, {plan: self._factory.build(plan) for plan in self._factory.plans(config)}
            for plan in old.keys() & self.targets.keys():  # No gap in /metrics while they reconnect.
                self.targets[plan].last = old[plan].last
        self._replan.set()
        if self._retired:  # After the replan, which stops the old targets before they can reconnect.
            self._has_retired.set()

    def backfill_transport(self) -> Transport | None:
        return self._backfill if self._factory.polls("accounting") else None

    def all_polled(self) -> bool:
        if needs_inventory(self.config) and self.peers.inventory_error is None:
            return False
        return not self._replan.is_set() and all(target.last for target in self.targets.values())

    def describe_unused_checks(self) -> list[str]:
        """Name the checks that run on no node of any shard. Without Slurm's list of nodes, that cannot be told."""
        settings, nodes = self.config.exporter, self._factory.nodes(self.config)
        if "slurm" in settings.nodes and not self.cluster.nodes_by_name:
            return []
        unused = [
            check.name
            for check in settings.checks
            if not any(check.runs_on(name, is_local=plan.address is None) for name, plan in nodes.items())
        ]
        return [f"Check {name}: runs nowhere, as its `nodes` match no polled node" for name in unused]

    def results(self) -> list[Chunks]:
        samples, own = Samples(), Chunks()
        samples.add(INFO, 1, version())
        samples.add(CONFIG_UP, int(not LastReload.was_refused))
        for reason, count in self._dropped.items():
            samples.add(DROPPED, count, reason)
        if self.config.exporter.shards:
            samples.add(SHARD, 1, str(self.config.exporter.shard))
        if needs_inventory(self.config):
            samples.add(INVENTORY_UP, int(self.peers.inventory_error == ""))
            samples.add(INVENTORY_TIME, int(self.peers.inventory_read_at) or None)
        # By the plans, so that a node counts from the moment that Slurm names it.
        polled = {plan for plan, target in self.targets.items() if target.last}
        unpolled = Counter(plan.scope for plan in self._factory.plans(self.config) if plan not in polled)
        for scope, count in unpolled.items():
            samples.add(UNPOLLED, count, scope)
        self.renderer.render(samples, None, own)
        return [own, *(target.last.chunks for target in self.targets.values() if target.last)]

    async def poll_once(self) -> None:
        try:
            # Slurm first: it says which nodes there are, which are switched off, and what runs on them.
            if needs_inventory(self.config):
                await self.peers.fetch_inventory(self.config)
            # The nodes say which file systems there are.
            for scopes in (("slurm",), ("node", "slurm_slow", "accounting"), ("storage",)):
                await self._poll_scopes(scopes)
            # Nodes in maintenance are served with Slurm's poll, which came before the reservations were read.
            if self.cluster.maintenance_windows:
                await self._poll_scopes(("slurm",))
        finally:
            await asyncio.gather(*(target.transport.close() for target in self.targets.values()))
            await self._close()

    async def _poll_scopes(self, scopes: tuple[str, ...]) -> None:
        self._update_targets()
        await asyncio.gather(*(target.poll(is_last=True) for target in self.targets.values() if target.scope in scopes))

    async def run(self, on_change: Callable[[], None]) -> None:
        def current_targets() -> Iterable[Target]:
            self._update_targets()
            on_change()
            return self.targets.values()

        def on_inventory() -> None:
            self._replan_if_needed()
            on_change()

        try:
            async with asyncio.TaskGroup() as group:
                group.create_task(self.peers.run(lambda: self.config, on_inventory))
                group.create_task(self._close_retired())
                await keep_running(current_targets, lambda target: self._keep_polling(target, on_change), self._replan)
        finally:
            await self._close()

    def _set_up(self) -> None:
        self.cluster.tracker.accounting_works_since = None
        self.renderer = Renderer(self.config, self._dropped)
        self._factory = StorageTargetFactory(self.config, self.cluster, self.renderer, self._root, self._hosts)

    async def _close_retired(self) -> None:
        while True:
            await self._has_retired.wait()
            self._has_retired.clear()
            count = len(self._retired)
            await self._backfill.renew()
            for _ in range(count):
                self._retired.pop(0).close()

    async def _close(self) -> None:
        await asyncio.gather(self._backfill.close(), self.peers.close())
        for factory in (*self._retired, self._factory):
            factory.close()

    def _replan_if_needed(self) -> None:
        if self._factory.plans(self.config) != list(self.targets):
            self._replan.set()

    def _update_targets(self) -> None:
        plans, self._planned_lustre = self._factory.plans(self.config), set(self.cluster.shared_mounts.lustre)
        self.targets = {plan: self.targets.get(plan) or self._factory.build(plan) for plan in plans}

    async def _keep_polling(self, target: Target, on_change: Callable[[], None]) -> None:
        failures, is_first = 0, True
        try:
            while True:
                started, before = time.monotonic(), target.last
                poll = await target.poll()
                if target.scope == "slurm":
                    self._replan_if_needed()
                    if before and before.is_slurm_down and not poll.is_slurm_down:
                        self._slurm_is_back.set()
                elif self.cluster.shared_mounts.lustre.keys() != self._planned_lustre:
                    self._replan.set()
                on_change()
                if before or self.log_first_polls:
                    for line in describe_change(target, before, poll):
                        log.warning("%s", line)
                failures = failures + 1 if poll.error else 0
                await self._wait(target, self._next_poll(target, started, failures, is_first=is_first))
                is_first = False
        finally:
            await target.transport.close()

    async def _wait(self, target: Target, until: float) -> None:
        if target.scope != "slurm_slow":
            await asyncio.sleep(until - time.monotonic())
            return
        # With `hpc_slurm_up` at 1 again, series that an outage took away would be taken for alerts that are over.
        with suppress(TimeoutError):
            async with asyncio.timeout(until - time.monotonic()):
                await self._slurm_is_back.wait()
        self._slurm_is_back.clear()

    def _next_poll(self, target: Target, started: float, failures: int, *, is_first: bool) -> float:
        settings, intervals = self.config.exporter, min(failures, MAX_BACKOFF_INTERVALS) or 1
        if target.node is None:
            is_slow = target.scope in ("slurm_slow", "storage") and not failures
            return started + (settings.slow_interval if is_slow else intervals * settings.interval)
        # Jitter spreads the nodes over the interval, and their reconnects after an outage.
        jitter = random.random() if is_first or failures else 0
        slot = settings.interval / math.ceil(len(self.targets) / NODES_PER_SLOT or 1)
        return slot * max(round((started + (intervals - jitter) * settings.interval) / slot), started // slot + 1)


def _connection_settings(config: Config, pseudonymize: Pseudonymizer | None) -> object:
    key_in_use = pseudonymize and pseudonymize("any user")
    return config.cluster, key_in_use, [setting for setting in config.exporter if setting[0] not in _KEEP_CONNECTIONS]
