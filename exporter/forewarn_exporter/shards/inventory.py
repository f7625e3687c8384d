"""The inventory: Slurm's nodes and running jobs, as shard 0 sends them to the other shards."""

from dataclasses import dataclass

from pydantic import TypeAdapter

from forewarn_common.config.settings import Config
from forewarn_common.privacy import Pseudonymizer
from forewarn_common.slurm.jobs import Job
from forewarn_exporter.rendering import Disguised
from forewarn_exporter.slurm.cluster import Cluster
from forewarn_exporter.slurm.nodes import ListedNode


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
    """Whether its user is among `mining.allowed_users`, which a disguised name would not tell."""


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
    nodes = [ListedNode(n.name, n.is_switched_off, n.has_gpus, n.address) for n in cluster.nodes_by_name.values()]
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
    as_user = Disguised if inventory.user_labels == config.exporter.user_labels == "hashed" else str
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
