"""Targets, and building those that a config asks for. A target is a node, or one of Slurm's scopes."""

import asyncio
import logging
import math
import socket
import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import lru_cache
from hashlib import blake2b
from typing import Literal, NamedTuple

from forewarn_common.config.addresses import Address
from forewarn_common.config.node_sets import names_of
from forewarn_common.config.settings import Config
from forewarn_common.transport import Reply, Request, Transport, TransportError
from forewarn_exporter.collectors.base import SLURM_SCOPES, Collector, Context, Cooldown, Scope
from forewarn_exporter.collectors.registry import BUILT_IN, UNREAD_LINES, chosen_collectors, guarded
from forewarn_exporter.collectors.slurm_reservations import add_maintenance
from forewarn_exporter.metrics import Samples, gauge
from forewarn_exporter.rendering import Chunks, Renderer
from forewarn_exporter.replies import (
    CollectorError,
    MissingProgramError,
    NoSlurmConfError,
    NotApplicableError,
    PrivateDataError,
)
from forewarn_exporter.slurm.cluster import Cluster
from forewarn_exporter.transports.local import LocalTransport
from forewarn_exporter.transports.shell import ShellSettings
from forewarn_exporter.transports.ssh import SshConnector, SshLink, SshTransport

log = logging.getLogger(__name__)

NODE_UP = gauge("hpc_node_up", "1 if the node answered the last poll.")
SLURM_UP = gauge("hpc_slurm_up", "1 if Slurm's nodes and queue could be read at the last poll.")
COLLECTOR_UP = gauge("forewarn_collector_up", "1 if the collector worked. Absent if skipped.", "collector")
BAD_LINES = gauge("forewarn_collector_bad_lines", "Lines that could not be parsed. Absent if none.", "collector")
HIDDEN = gauge("forewarn_hidden_data_info", "1 for each kind of data that forewarn's account may not read.", "data")
PENDING = gauge(
    "forewarn_collector_pending",
    "1 while a collector, or one of the site's checks, has no result yet. Alerts that need it are held.",
    "collector",
    "check",
)
POLL_DURATION = gauge("forewarn_poll_duration_seconds", "How long the last poll took.", "scope")
STORAGE_UP = gauge(
    "forewarn_storage_up",
    "1 if all of a quota report, a pattern of folders or a Lustre file system could be read.",
    "collector",
    "origin",
)
STORAGE_FAULT = gauge(
    "forewarn_storage_fault_info", "Why it could not. Otherwise absent.", *STORAGE_UP.labels, "reason"
)

Hosts = Callable[[str | None], Transport]
"""Replaces the real transports in the demo and drills. It returns one for a node, or for Slurm if given None."""


class CollectorStatus(NamedTuple):
    """How one collector fared in one poll."""

    status: Literal["ok", "skipped", "failed"]
    reason: str = ""


@dataclass
class Poll:
    chunks: Chunks = field(default_factory=dict)
    outcomes: dict[str, CollectorStatus] = field(default_factory=dict)
    """By collector. Empty if the host could not be reached."""
    hidden: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    error: str | None = None
    is_slurm_down: bool = False


class Target:
    """A transport, the collectors that share it, and their last result."""

    def __init__(
        self, node: str | None, transport: Transport, collectors: list[Collector], renderer: Renderer, budget: float
    ) -> None:
        self.node = node
        self.scope = collectors[0].scope if collectors else "node"
        self.title = "Slurm" if node is None else f"Node {node}"
        self.transport = transport
        self.last: Poll | None = None
        self._collectors = collectors
        self._renderer = renderer
        self._budget = budget
        self._devices_apart = False
        self._unread_lines = UNREAD_LINES if all(type(collector) in BUILT_IN for collector in collectors) else None
        self._paused: dict[Collector, tuple[Cooldown, CollectorStatus]] = {}
        self._kept: dict[Collector, tuple[Cooldown, Samples]] = {}
        self._definition = ""

    async def poll(self, *, is_last: bool = False) -> Poll:
        started, poll, health = time.monotonic(), Poll(), Samples()
        requests = self._requests(poll)
        request = Request.combine(
            list(requests.values()), devices_apart=self._devices_apart, unread_lines=self._unread_lines
        )
        try:
            reply = await self.transport.fetch(replace(request, waits_for_background=True) if is_last else request)
        except TransportError as error:
            poll.error, poll.outcomes = str(error), {}
            self._kept.clear()  # The node may come back changed.
            for collector in self._collectors:
                collector.reset()
        else:
            self._devices_apart = not reply.late.isdisjoint(request.device_files)
            await self._process(reply, requests, poll, health)
        for name, outcome in poll.outcomes.items():
            health.add(COLLECTOR_UP, None if outcome.status == "skipped" else int(outcome.status == "ok"), name)
        for data in poll.hidden:
            health.add(HIDDEN, 1, data)
        health.add(POLL_DURATION, round(time.monotonic() - started, 4), self.scope)
        self._add_up(poll, health)
        self._render_health(health, poll)
        self.last = poll
        return poll

    async def _process(self, reply: Reply, requests: dict[Collector, Request], poll: Poll, health: Samples) -> None:
        self._collect_all(reply, requests, poll, health)

    def _add_up(self, poll: Poll, health: Samples) -> None:
        health.add(NODE_UP, int(poll.error is None))

    def _render_health(self, health: Samples, poll: Poll) -> None:
        self._renderer.render(health, self.node, poll.chunks)

    def _explain(self, error: Exception) -> CollectorStatus:
        if isinstance(error, CollectorError):
            return CollectorStatus("skipped" if isinstance(error, NotApplicableError) else "failed", str(error))
        log.debug("A collector failed", exc_info=error)
        return CollectorStatus("failed", f"unexpected output ({type(error).__name__}: {error})")

    def _forget_outdated(self) -> None:
        """Slurm's definition of the node goes into lasting samples, and the first poll may come before Slurm's."""
        context = self._collectors[0].context if self._collectors else None
        listed = context.cluster.nodes_by_name.get(context.node) if context else None
        before, self._definition = self._definition, listed.definition if listed else ""
        self._kept = {c: kept for c, kept in self._kept.items() if before == self._definition and not kept[0].is_over}

    def _requests(self, poll: Poll) -> dict[Collector, Request]:
        requests = {}
        self._forget_outdated()
        for collector in self._collectors:
            if (paused := self._paused.get(collector)) and not paused[0].is_over:
                poll.outcomes[collector.name] = paused[1]
                continue
            try:
                requests[collector] = Request() if collector in self._kept else collector.request()
            except Exception as error:  # A site's own collector may fail in any way, and costs only itself.
                poll.outcomes[collector.name] = self._explain(error)
        return requests

    def _collect_all(self, reply: Reply, requests: dict[Collector, Request], poll: Poll, health: Samples) -> None:
        room = self._budget
        for collector, request in requests.items():
            samples = self._kept[collector][1] if collector in self._kept else Samples()
            try:
                if collector not in self._kept:
                    self._collect(collector, request, reply, samples)
                room = self._renderer.render(samples, self.node, poll.chunks, room)
            except PrivateDataError as error:
                samples.cannot_see(error.data, str(error))
                if collector.name == error.data == "slurm_nodes" and "slurm" in collector.context.settings.nodes:
                    samples.fault = "Slurm lists no nodes to poll; make the account an operator, or name the nodes"
            except Exception as error:  # So does output that a parser did not expect.
                outcome = poll.outcomes[collector.name] = self._explain(error)
                is_absent = outcome.status == "skipped" and self.node and collector.pauses_if_skipped
                if is_absent or collector.is_slow:
                    self._paused[collector] = Cooldown(collector.context.settings.slow_interval).start(), outcome
                continue
            poll.hidden |= samples.hidden
            remark = f"ignored unreadable lines, such as {samples.bad_lines[0]!r}" if samples.bad_lines else ""
            poll.outcomes[collector.name] = (
                CollectorStatus("failed", samples.fault) if samples.fault else CollectorStatus("ok", remark)
            )
            health.add(BAD_LINES, len(samples.bad_lines) or None, collector.name)
            for check in samples.pending:
                health.add(PENDING, 1, collector.name, check)
            poll.notes += [self._note(finding, words) for finding, words in samples.notes]

    def _note(self, finding: str, words: str) -> str:
        mentions = self._renderer.mentions
        return f"{finding}: {mentions.hide_in_output(words) if mentions else words}" if words else finding

    def _collect(self, collector: Collector, request: Request, reply: Reply, samples: Samples) -> None:
        if not reply.late.isdisjoint(request.device_files):
            raise CollectorError("a file that it reads did not answer in time")
        collector.collect(reply, samples)
        if collector.is_slow:
            self._kept[collector] = Cooldown(collector.context.settings.slow_interval).start(), samples


class SlurmTarget(Target):
    def __init__(
        self, transport: Transport, collectors: list[Collector], renderer: Renderer, *, required: bool
    ) -> None:
        """Unless Slurm is `required`, its absence is no fault until it has been seen once."""
        super().__init__(None, transport, collectors, renderer, math.inf)
        self._required = required and self.scope == "slurm"
        self._essential = [c.name for c in collectors if c.is_essential] or [c.name for c in collectors]

    async def _process(self, reply: Reply, requests: dict[Collector, Request], poll: Poll, health: Samples) -> None:
        # A large queue takes long enough to parse that scrapes and health checks would wait.
        await asyncio.to_thread(self._collect_all, reply, requests, poll, health)

    def _add_up(self, poll: Poll, health: Samples) -> None:
        if self.scope == "slurm":
            # A controller that refuses has still answered.
            outcomes = poll.outcomes | dict.fromkeys(poll.hidden, CollectorStatus("ok", ""))
            statuses = {outcomes[name].status if poll.outcomes else "failed" for name in self._essential}
            self._required |= statuses != {"skipped"}
            poll.is_slurm_down = self._required and statuses != {"ok"}
            health.add(SLURM_UP, int(not poll.is_slurm_down) if self._required else None)
            add_maintenance(self._collectors[0].context.cluster, health, time.time(), is_slurm_down=poll.is_slurm_down)

    def _render_health(self, health: Samples, poll: Poll) -> None:
        # Slurm's three scopes share these metrics, and must not be taken for copies of each other.
        chunks: Chunks = {}
        self._renderer.render(health, None, chunks)
        poll.chunks |= {(metric, f"/{self.scope}"): lines for (metric, _), lines in chunks.items()}

    def _explain(self, error: Exception) -> CollectorStatus:
        if self._required and isinstance(error, CollectorError):
            return CollectorStatus("failed", str(error))
        if isinstance(error, NoSlurmConfError):
            return CollectorStatus("skipped", "Slurm is installed here but has no slurm.conf")
        if isinstance(error, MissingProgramError):
            return CollectorStatus("skipped", "Slurm's commands are not on PATH")
        return super()._explain(error)


class Plan(NamedTuple):
    """A target that should exist, and how to reach it."""

    scope: Scope
    node: str | None
    address: Address | None
    """None for this machine."""
    fallback: str = ""
    """Where Slurm reaches the node, used if its name does not resolve."""
    collector: str = ""
    origin: str = ""
    """With the scope `storage`, what that one collector reads."""


def local_plan() -> Plan:
    return Plan("node", socket.gethostname().partition(".")[0], None)


class TargetFactory:
    """Works out which targets a config asks for, and builds them."""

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

    def nodes(self, config: Config) -> dict[str, Plan]:
        """Return the nodes of all shards, by name."""
        known, logins = self._cluster.nodes_by_name, config.exporter.login_nodes
        nodes: dict[str, Plan] = {}
        for entry in (*config.exporter.nodes, *["local"] * logins.has_local):
            if entry == "slurm":
                nodes |= {n: Plan("node", n, Address(n), node.address) for n, node in known.items() if n not in nodes}
            elif isinstance(entry, str):
                plan = local_plan()
                nodes[str(plan.node)] = plan
            else:
                nodes |= {str(address): Plan("node", str(address), address) for address in entry}
        if unlisted := [address for address in logins.hosts if str(address) not in nodes]:
            listed = {names_of(node)[1] for node in nodes if ":" in node}
            nodes |= {str(each): Plan("node", str(each), each) for each in unlisted if str(each) not in listed}
        return nodes

    def plans(self, config: Config) -> list[Plan]:
        shards = len(config.exporter.shards)
        return [Plan(scope, None, self._login) for scope in SLURM_SCOPES if self.polls(scope)] + [
            plan
            for name, plan in self.nodes_switched_on(config).items()
            # Shards cannot agree on what this machine is, so it is shard 0's.
            if (shard_of(name, shards) if plan.address else 0) == config.exporter.shard
        ]

    def nodes_switched_on(self, config: Config) -> dict[str, Plan]:
        known, nodes = self._cluster.nodes_by_name, self.nodes(config)
        return {
            name: plan
            for name, plan in nodes.items()
            if not (plan.address and plan.address.host in known and known[plan.address.host].is_switched_off)
        }

    def polls(self, scope: Scope) -> bool:
        polls_slurm = self._settings.slurm != "none" and self._settings.shard == 0
        return polls_slurm and any(kind.scope == scope for kind in self._kinds)

    def build(self, plan: Plan) -> Target:
        settings = self._settings
        context = Context(plan.node or "", settings, self._cluster, is_local=plan.address is None)
        collectors = [kind(context) for kind in self._kinds if kind.scope == plan.scope]
        collectors = [collector for collector in collectors if collector.is_configured()]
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
