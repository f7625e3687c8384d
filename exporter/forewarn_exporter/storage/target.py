"""Reading one origin on one node, and moving to another when that node cannot."""

import asyncio
from collections.abc import Callable, Collection, Iterator, Mapping
from functools import cached_property
from weakref import WeakValueDictionary

from forewarn_common.config.settings import Config
from forewarn_common.transport import Reply, Request, Transport, TransportError
from forewarn_exporter.collectors.base import Context
from forewarn_exporter.metrics import Samples
from forewarn_exporter.rendering import Chunks, Renderer
from forewarn_exporter.replies import NotApplicableError
from forewarn_exporter.storage.base import Requests, StorageCollector, StorageError
from forewarn_exporter.targets import (
    STORAGE_FAULT,
    STORAGE_UP,
    CollectorStatus,
    Plan,
    Poll,
    Target,
    TargetFactory,
    local_plan,
)
from forewarn_exporter.transports.ssh import SshLink

# A poll tries so many of the likeliest nodes, and as many of the others, in turn.
TRIES = 3
MAX_HUNG_NODES = 2
_TELLING = ("hung", "failing", "denied", "missing", "unreachable")
"""If no node can read the origin, the first of these reasons that any of them had is reported."""


class Shells:
    """A transport to whichever node is chosen. These shells are not the nodes' own, so they delay no node's poll."""

    def __init__(self, build: Callable[[str], Transport]) -> None:
        self.node = ""
        self._build = build
        self._open: dict[str, Transport] = {}

    async def fetch(self, request: Request) -> Reply:
        if self.node not in self._open:
            self._open[self.node] = self._build(self.node)
        try:
            return await self._open[self.node].fetch(request)
        except TransportError as error:
            raise StorageError("unreachable", str(error)) from None

    async def close(self, but: Collection[str] = ()) -> None:
        await asyncio.gather(*(self._open.pop(node).close() for node in list(self._open) if node not in but))


class StorageTarget(Target):
    """Its series name no node, so they and their alerts go on unchanged when it moves."""

    def __init__(
        self, collector: StorageCollector, shells: Shells, nodes: Callable[[], list[str]], renderer: Renderer
    ) -> None:
        """`nodes` gives those that may have the origin and are not known to be down, the likeliest first."""
        super().__init__(None, shells, [collector], renderer, 0)
        self.title = f"{collector.title} {collector.origin}"
        self._collector, self._shells, self._nodes = collector, shells, nodes
        self._reader = ""
        self._tried = 0

    async def poll(self, *, is_last: bool = False) -> Poll:
        collector, samples, poll = self._collector, Samples(), Poll()
        try:
            reply = await self._read()
            await asyncio.to_thread(collector.collect, reply, samples)
            outcome = CollectorStatus("ok", f"{collector.found} on {self._reader}")
        except Exception as error:  # Output that a parser did not expect costs only this origin.
            outcome = self._explain(error)
            if outcome.status == "failed":
                reason = error.reason if isinstance(error, StorageError) else "failing"
                samples.add(STORAGE_FAULT, 1, collector.name, collector.origin, reason)
        if outcome.status != "skipped":
            samples.add(STORAGE_UP, int(outcome.status == "ok"), collector.name, collector.origin)
        chunks: Chunks = {}
        self._renderer.render(samples, None, chunks)
        # Origins share their metrics, and must not be taken for copies of each other, unless their labels are the same.
        mentions = self._renderer.mentions
        label = mentions.hide_people(collector.origin) if mentions else collector.origin
        poll.chunks = {(metric, f"/{label}"): lines for (metric, _), lines in chunks.items()}
        poll.outcomes[collector.name] = outcome
        self.last = poll
        return poll

    async def _read(self) -> Reply:
        errors: list[StorageError] = []
        hung: list[str] = []  # Their shells stay open, as only they know which probes are still stuck.
        skipped = None
        try:
            for node in self._nodes_to_try():
                try:
                    reply = await self._read_on(node)
                except NotApplicableError as error:
                    skipped = error
                except StorageError as error:
                    errors.append(StorageError(error.reason, f"on {node}, {error}"))
                    if not error.may_be_the_nodes:
                        self._reader = node
                        raise errors[-1] from None
                    hung += [node] if error.reason == "hung" else []
                    if len(hung) == MAX_HUNG_NODES:
                        break
                else:
                    self._reader = node
                    return reply
        finally:
            await self._shells.close(but=(self._reader, *hung))
        if errors:
            raise min(errors, key=lambda error: _TELLING.index(error.reason))
        raise skipped or StorageError("unreachable", "no node that could read it answers")

    def _nodes_to_try(self) -> Iterator[str]:
        nodes = sorted(self._nodes(), key=lambda node: node != self._reader)
        yield from nodes[:TRIES]
        others = nodes[TRIES:]
        for _ in others[:TRIES]:
            self._tried += 1
            yield others[(self._tried - 1) % len(others)]

    async def _read_on(self, node: str) -> Reply:
        self._shells.node = self._collector.context.node = node
        first = await self._shells.fetch(self._collector.request())
        requests, reply = self._collector.follow_up(first), None
        while request := await asyncio.to_thread(_next_request, requests, reply):
            reply = await self._shells.fetch(request)
        return first


def _next_request(requests: Requests, reply: Reply | None) -> Request | None:
    try:
        return next(requests) if reply is None else requests.send(reply)
    except StopIteration:
        return None


class StorageTargetFactory(TargetFactory):
    """Adds a target for each origin. They are all shard 0's, which may read them on any shard's node."""

    _polled: Mapping[str, Plan] = {}
    """The nodes of all shards, as of the latest plans."""

    @cached_property
    def _node_targets(self) -> WeakValueDictionary[str, Target]:
        return WeakValueDictionary()

    def plans(self, config: Config) -> list[Plan]:
        if config.exporter.shard:
            return super().plans(config)
        kinds = [kind for kind in self._kinds if issubclass(kind, StorageCollector)]
        origins = [(kind.name, origin) for kind in kinds for origin in kind.origins(config.exporter, self._cluster)]
        self._polled = self.nodes_switched_on(config) if origins else {}
        has_nodes = self._polled or config.exporter.quotas.nodes or "slurm" not in config.exporter.nodes
        storage = [Plan("storage", None, None, "", name, origin) for name, origin in origins if has_nodes]
        return super().plans(config) + storage

    def build(self, plan: Plan) -> Target:
        if plan.scope != "storage":
            target = super().build(plan)
            if plan.node:
                self._node_targets[plan.node] = target
            return target
        (kind,) = (kind for kind in self._kinds if issubclass(kind, StorageCollector) and kind.name == plan.collector)
        collector = kind(Context("", self._settings, self._cluster), plan.origin)
        named = self._named(collector)

        def connect(node: str) -> Transport:
            host = self._polled.get(node) or named.get(node)
            if host is None:
                raise StorageError("unreachable", "it is no longer polled")
            return self._transport(
                node, SshLink(host.address, self._connector, host.fallback) if host.address else None
            )

        return StorageTarget(
            collector, Shells(connect), lambda: self._ranked(named or collector.choices(self._polled)), self._renderer
        )

    def _named(self, collector: StorageCollector) -> dict[str, Plan]:
        plans: list[Plan] = []
        for entry in collector.named_hosts():
            plans += [local_plan()] if entry == "local" else [Plan("node", str(each), each) for each in entry]
        return {str(plan.node): plan for plan in plans}

    def _ranked(self, nodes: Collection[str]) -> list[str]:
        """Put login nodes and servers first: they stay up, and no job is disturbed there."""
        down = {name for name, target in self._node_targets.items() if target.last and target.last.error}
        return sorted((node for node in nodes if node not in down), key=self._cluster.nodes_by_name.__contains__)
