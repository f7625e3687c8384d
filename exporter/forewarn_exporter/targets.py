"""Working out which targets a config asks for, and building them."""

import socket
from dataclasses import dataclass

from forewarn_common.addresses import Address
from forewarn_common.config import Config, SshConfig
from forewarn_common.transport import Transport
from forewarn_exporter.collectors import NODE_COLLECTORS, SLURM_COLLECTORS
from forewarn_exporter.collectors.base import Context
from forewarn_exporter.inventory import Inventory
from forewarn_exporter.target import SlurmTarget, Target
from forewarn_exporter.transports.local import LocalTransport
from forewarn_exporter.transports.ssh import SshTransport
from forewarn_exporter.transports.ssh_connector import SshConnector


@dataclass(frozen=True)
class Plan:
    """All that a target is built from. A target whose plan survives a reload keeps its connection."""

    node: str | None
    """None for Slurm."""
    address: Address | None
    """None for this machine."""
    cluster: str
    timeout: float
    ssh: SshConfig
    required: bool = True


def plan_targets(config: Config, inventory: Inventory) -> list[Plan]:
    settings = config.exporter
    shared = (config.cluster, settings.timeout, settings.ssh)
    addresses: dict[str, Address | None] = {}
    for entry in settings.nodes:
        if entry == "slurm":
            addresses |= {name: Address(name) for name in inventory.nodes if name not in addresses}
        elif entry == "local":
            addresses[socket.gethostname().partition(".")[0]] = None
        else:
            addresses |= {str(address): address for address in entry}
    plans = [Plan(node, address, *shared) for node, address in addresses.items()]
    if settings.slurm != "none":
        login = settings.slurm if isinstance(settings.slurm, Address) else None
        required = settings.slurm != "auto" or "slurm" in settings.nodes
        plans.insert(0, Plan(None, login, *shared, required))
    return plans


class TargetFactory:
    def __init__(self, inventory: Inventory) -> None:
        self._inventory = inventory
        self._connectors: dict[SshConfig, SshConnector] = {}

    def build(self, plan: Plan) -> Target:
        context, transport = Context(plan.node or "", self._inventory), self._transport(plan)
        if plan.node is None:
            collectors = [kind(context) for kind in SLURM_COLLECTORS]
            return SlurmTarget(transport, collectors, plan.cluster, required=plan.required)
        return Target(plan.node, transport, [kind(context) for kind in NODE_COLLECTORS], plan.cluster)

    def close(self) -> None:
        for connector in self._connectors.values():
            connector.close()

    def _transport(self, plan: Plan) -> Transport:
        if plan.address is None:
            return LocalTransport(plan.timeout)
        if plan.ssh not in self._connectors:
            self._connectors[plan.ssh] = SshConnector(plan.ssh)
        return SshTransport(plan.address, self._connectors[plan.ssh], plan.timeout)
