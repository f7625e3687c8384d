"""Several exporters that share the nodes of one cluster.

Only the first, shard 0, polls Slurm. The others fetch its inventory of nodes and running jobs, and it fetches from them
the names of the programs that jobs run.
"""

import asyncio
import logging
import time
from collections.abc import Callable
from dataclasses import dataclass

from pydantic import TypeAdapter

from forewarn_common.config.endpoint import Endpoint
from forewarn_common.config.settings import Config
from forewarn_common.net.http import HttpClient, HttpError, check_credentials
from forewarn_common.privacy import Pseudonymizer
from forewarn_common.slurm.jobs import Job
from forewarn_common.text import counted, shorten
from forewarn_exporter.rendering import Pseudonym
from forewarn_exporter.slurm.cluster import Cluster
from forewarn_exporter.slurm.scontrol import ListedNode

log = logging.getLogger(__name__)

INVENTORY_ROUTE = "/api/v1/inventory"
EXECUTABLES_ROUTE = "/api/v1/executables"

# A new job should be known on every shard almost as soon as on shard 0. An unchanged inventory is not sent again.
ASKS_PER_INTERVAL = 5
EXECUTABLES_KEPT_INTERVALS = 10

_EXECUTABLES = TypeAdapter(dict[int, list[str]])


@dataclass(frozen=True)
class ListedJob:
    job_id: int
    submit: int
    user: str
    """As shard 0's `user_labels` gives it."""
    nodes: str
    node_count: int | None
    memory_bytes: int | None
    gpus: int
    may_mine: bool
    """Whether its user is among `mining.allowed_users`, which a pseudonym would not tell."""


@dataclass(frozen=True)
class Inventory:
    cluster: str
    shards: int
    user_labels: str
    read_at: float
    nodes: list[ListedNode] | None
    """None until Slurm has been read, as just after a restart. So are the jobs."""
    jobs: list[ListedJob] | None
    job_ids_by_sluid: dict[str, int]


INVENTORY = TypeAdapter(Inventory)


def take_inventory(cluster: Cluster, config: Config, pseudonymize: Pseudonymizer | None) -> Inventory:
    # Taken first, so that a poll that ends meanwhile makes the next inventory a new one.
    nodes_read_at, queue_read_at = cluster.nodes_read_at, cluster.queue_read_at
    allowed = frozenset(config.exporter.mining.allowed_users)
    nodes = [
        ListedNode(n.name, n.is_switched_off, n.has_gpus, n.address, n.definition)
        for n in cluster.nodes_by_name.values()
    ]
    jobs = [
        ListedJob(
            job.job_id,
            job.submit,
            pseudonymize(job.user) if pseudonymize else job.user,
            job.nodes,
            job.node_count,
            job.memory_bytes,
            job.gpus,
            may_mine=job.user in allowed,
        )
        for job in cluster.running.values()
    ]
    return Inventory(
        config.cluster,
        len(config.exporter.shards),
        config.exporter.user_labels,
        max(nodes_read_at, queue_read_at),
        nodes if nodes_read_at else None,
        jobs if queue_read_at else None,
        cluster.queue_reader.job_ids_by_sluid,
    )


def adopt_inventory(inventory: Inventory, cluster: Cluster, config: Config) -> None:
    """Copy shard 0's inventory into the cluster. Parts that shard 0 has not read yet keep their old values."""
    if inventory.nodes is not None:
        cluster.nodes_by_name = {node.name: node for node in inventory.nodes}
    if inventory.jobs is None:
        return
    as_user = Pseudonym if inventory.user_labels == config.exporter.user_labels == "hashed" else str
    cluster.running = {
        job.job_id: Job(
            job.job_id,
            job.submit,
            "RUNNING",
            as_user(job.user),
            nodes=job.nodes,
            node_count=job.node_count,
            memory_bytes=job.memory_bytes,
            gpus=job.gpus,
        )
        for job in inventory.jobs
    }
    cluster.jobs_that_may_mine = {job.job_id for job in inventory.jobs if job.may_mine}
    cluster.queue_reader.job_ids_by_sluid = inventory.job_ids_by_sluid


def needs_inventory(config: Config) -> bool:
    return config.exporter.shard > 0 and config.exporter.slurm != "none"


def check_shard_files(config: Config) -> None:
    check_credentials(config, {("exporter", "shards", n): shard for n, shard in enumerate(config.exporter.shards)})


class Peers:
    """This shard's client of the other shards."""

    def __init__(self, cluster: Cluster) -> None:
        self.inventory_error: str | None = None
        """Empty if the last request for the inventory worked, and None before the first."""
        self.inventory_read_at = 0.0
        self._cluster = cluster
        self._http = HttpClient()
        self._adopted_under: Config | None = None
        self._silent: set[Endpoint] = set()

    async def run(self, current_config: Callable[[], Config], on_inventory: Callable[[], None]) -> None:
        while True:
            config = current_config()
            settings = config.exporter
            if settings.shard:
                self._cluster.tracker.executables.forget(time.time() - EXECUTABLES_KEPT_INTERVALS * settings.interval)
            elif settings.slurm != "none":
                await asyncio.gather(*(self._fetch_executables(shard, config) for shard in settings.shards[1:]))
            if needs_inventory(config):
                error_before, read_before = self.inventory_error, self.inventory_read_at
                await self.fetch_inventory(config)
                if error_before is None or bool(error_before) != bool(self.inventory_error):
                    log.log(logging.WARNING if self.inventory_error else logging.INFO, "%s", self.describe())
                if (error_before, read_before) != (self.inventory_error, self.inventory_read_at):
                    on_inventory()
            await asyncio.sleep(settings.interval / (ASKS_PER_INTERVAL if settings.shard else 1))

    async def fetch_inventory(self, config: Config) -> None:
        first = config.exporter.shards[0]
        is_current = self._adopted_under is config and not self.inventory_error
        query = {"known": repr(self.inventory_read_at)} if is_current else {}
        try:
            body = await self._get(first, INVENTORY_ROUTE, query, config)
            self.inventory_error = "" if is_current and not body else await self._adopt(body, config)
        except HttpError as error:
            self.inventory_error = str(error)

    def describe(self) -> str:
        known = f"{counted(len(self._cluster.nodes_by_name), 'node')} and {counted(len(self._cluster.running), 'job')}"
        if not self.inventory_error:
            return f"Shard 0: gives an inventory of {known}"
        return f"Shard 0: {self.inventory_error}; " + (
            f"still using the last inventory, of {known}" if self.inventory_read_at else "there is no inventory yet"
        )

    async def close(self) -> None:
        await self._http.close()

    async def _adopt(self, body: bytes, config: Config) -> str:
        """Return what is wrong with the inventory, if anything."""
        try:
            inventory = await asyncio.to_thread(INVENTORY.validate_json, body)
        except ValueError:
            return "its reply is not forewarn's inventory"
        if inventory.cluster != config.cluster:
            return f"its `cluster` is `{shorten(inventory.cluster)}`, and this shard's is `{config.cluster}`"
        adopt_inventory(inventory, self._cluster, config)
        self._adopted_under, self.inventory_read_at = config, inventory.read_at or self.inventory_read_at
        if inventory.shards != (own := len(config.exporter.shards)):
            return f"it lists {counted(inventory.shards, 'shard')} and this one {own}, so nodes are missed or doubled"
        if inventory.nodes is None and "slurm" in config.exporter.nodes:
            return "it has not read Slurm's nodes yet"
        return ""

    async def _fetch_executables(self, shard: Endpoint, config: Config) -> None:
        try:
            by_job = _EXECUTABLES.validate_json(await self._get(shard, EXECUTABLES_ROUTE, {}, config))
        except (HttpError, ValueError) as error:
            if shard not in self._silent:
                cause = error if isinstance(error, HttpError) else "the reply is not forewarn's"
                log.warning(
                    "Shard at %s: cannot fetch the names of the programs that run on its nodes: %s", shard, cause
                )
            self._silent.add(shard)
            return
        if shard in self._silent:
            log.info("Shard at %s: answers again", shard)
            self._silent.remove(shard)
        now = time.time()
        for job_id, names in by_job.items():
            self._cluster.tracker.executables.record(job_id, names, now)

    async def _get(self, shard: Endpoint, route: str, query: dict[str, str], config: Config) -> bytes:
        url = shard.url.with_path(shard.base_path + route).with_query(query)
        return await self._http.request("GET", shard.at(url), config.exporter.timeout)
