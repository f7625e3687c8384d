"""Working out which targets a config asks for, and building them."""

import socket
from collections.abc import Callable
from functools import lru_cache
from hashlib import blake2b
from typing import NamedTuple, get_args

from forewarn_common.config.addresses import Address
from forewarn_common.config.settings import Config
from forewarn_common.transport import Transport
from forewarn_exporter.collectors import BUILT_IN, chosen_collectors
from forewarn_exporter.collectors.base import Context, Scope
from forewarn_exporter.collectors.plugins import guarded
from forewarn_exporter.rendering import Renderer
from forewarn_exporter.slurm.cluster import Cluster
from forewarn_exporter.target import SlurmTarget, Target
from forewarn_exporter.transports.local import LocalTransport
from forewarn_exporter.transports.shell import ShellSettings
from forewarn_exporter.transports.ssh import SshLink, SshTransport
from forewarn_exporter.transports.ssh_connector import SshConnector

Hosts = Callable[[str | None], Transport]
"""Replaces the real transports in the demo and drills. It returns one for a node, or for Slurm if given None."""


class Plan(NamedTuple):
    """A target that should exist, and how to reach it."""

    scope: Scope
    node: str | None
    address: Address | None
    """None for this machine."""
    fallback: str = ""
    """Where Slurm reaches the node, used if its name does not resolve."""


class TargetFactory:
    def __init__(
        self, config: Config, cluster: Cluster, renderer: Renderer, root: str = "/", hosts: Hosts | None = None
    ) -> None:
        self._hosts = hosts
        self._settings = settings = config.exporter
        self._cluster = cluster
        self._renderer = renderer
        self._kinds = [kind if kind in BUILT_IN else guarded(kind) for kind in chosen_collectors(config)]
        self._shell = ShellSettings(settings.timeout, settings.environment, root)
        self._connector = SshConnector(settings.ssh)
        self._login = settings.slurm if isinstance(settings.slurm, Address) else None
        self._login_link = SshLink(self._login, self._connector) if self._login else None

    def plans(self, config: Config) -> list[Plan]:
        known, shards = self._cluster.nodes_by_name, len(config.exporter.shards)
        nodes: dict[str, Plan] = {}
        for entry in config.exporter.nodes:
            if entry == "slurm":
                nodes |= {n: Plan("node", n, Address(n), node.address) for n, node in known.items() if n not in nodes}
            elif entry == "local":
                name = socket.gethostname().partition(".")[0]
                nodes[name] = Plan("node", name, None)
            else:
                nodes |= {str(address): Plan("node", str(address), address) for address in entry}
        scopes = [scope for scope in get_args(Scope) if scope != "node" and self.polls(scope)]
        return [Plan(scope, None, self._login) for scope in scopes] + [
            plan
            for name, plan in nodes.items()
            # Shards cannot agree on what this machine is, so it is shard 0's.
            if (shard_of(name, shards) if plan.address else 0) == config.exporter.shard
            and not (plan.address and plan.address.host in known and known[plan.address.host].is_switched_off)
        ]

    def polls(self, scope: Scope) -> bool:
        polls_slurm = self._settings.slurm != "none" and self._settings.shard == 0
        return polls_slurm and any(kind.scope == scope for kind in self._kinds)

    def build(self, plan: Plan) -> Target:
        settings = self._settings
        context = Context(plan.node or "", settings, self._cluster)
        collectors = [kind(context) for kind in self._kinds if kind.scope == plan.scope]
        if plan.node is None:
            required = settings.slurm != "auto" or "slurm" in settings.nodes
            return SlurmTarget(self.slurm_transport(), collectors, self._renderer, required=required)
        link = SshLink(plan.address, self._connector, plan.fallback) if plan.address else None
        return Target(
            plan.node, self._transport(plan.node, link), collectors, self._renderer, settings.max_series_per_node
        )

    def slurm_transport(self) -> Transport:
        return self._transport(None, self._login_link)

    def close(self) -> None:
        self._connector.close()

    def _transport(self, node: str | None, link: SshLink | None) -> Transport:
        if self._hosts:
            return self._hosts(node)
        return SshTransport(link, self._shell) if link else LocalTransport(self._shell)


@lru_cache(maxsize=1 << 17)
def shard_of(node: str, shards: int) -> int:
    """Pick the shard that polls a node, by rendezvous hashing: adding a shard moves nodes only to that shard.

    Shards of different releases run side by side during an upgrade, so this must never change.
    """
    return max(range(shards), key=lambda shard: blake2b(f"{shard}/{node}".encode(), digest_size=8).digest(), default=0)
