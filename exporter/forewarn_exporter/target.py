"""One thing to poll, a node or Slurm: a transport, its collectors, and what they last found."""

import logging
import time
from dataclasses import dataclass, field
from typing import Literal

from forewarn_common.transport import Reply, Request, Transport, TransportError
from forewarn_exporter.collectors.base import Collector, CollectorError, NotApplicableError
from forewarn_exporter.metrics import Chunks, Samples, gauge

log = logging.getLogger(__name__)

NODE_UP = gauge("hpc_node_up", "1 if the node answered the last poll.")
SLURM_UP = gauge("hpc_slurm_up", "1 if Slurm's nodes and queue could be read at the last poll.")
COLLECTOR_UP = gauge("forewarn_collector_up", "1 if the collector worked. Absent if skipped.", "collector")
BAD_LINES = gauge("forewarn_collector_bad_lines", "Lines passed over as unreadable, if any.", "collector")
POLL_DURATION = gauge("forewarn_poll_duration_seconds", "How long the last poll of a node or Slurm took.")


@dataclass(frozen=True)
class Outcome:
    status: Literal["ok", "skipped", "failed"]
    reason: str = ""


@dataclass
class Poll:
    chunks: Chunks = field(default_factory=dict)
    outcomes: dict[str, Outcome] = field(default_factory=dict)
    """By collector. Empty if the host could not be reached."""
    error: str | None = None


class Target:
    def __init__(self, node: str | None, transport: Transport, collectors: list[Collector], cluster: str) -> None:
        self.node = node
        self.transport = transport
        self.cluster = cluster
        self.last: Poll | None = None
        self._collectors = collectors

    @property
    def title(self) -> str:
        return f"Node {self.node}"

    async def poll(self) -> Poll:
        started, poll = time.monotonic(), Poll()
        health = Samples(self.cluster, self.node)
        try:
            reply = await self.transport.fetch(Request.combine(c.request() for c in self._collectors))
        except TransportError as error:
            poll.error = str(error)
        else:
            for collector in self._collectors:
                outcome = poll.outcomes[collector.name] = self._collect(collector, reply, poll, health)
                if outcome.status != "skipped":
                    health.add(COLLECTOR_UP, int(outcome.status == "ok"), collector.name)
        health.add(POLL_DURATION, round(time.monotonic() - started, 4))
        self._add_up(poll, health)
        poll.chunks |= health.render()
        self.last = poll
        return poll

    def _add_up(self, poll: Poll, health: Samples) -> None:
        health.add(NODE_UP, int(poll.error is None))

    def _explain(self, error: CollectorError) -> Outcome:
        return Outcome("skipped" if isinstance(error, NotApplicableError) else "failed", str(error))

    def _collect(self, collector: Collector, reply: Reply, poll: Poll, health: Samples) -> Outcome:
        samples = Samples(self.cluster, self.node)
        try:
            collector.collect(reply, samples)
            poll.chunks |= samples.render()
        except CollectorError as error:
            return self._explain(error)
        except Exception as error:  # Output that a parser did not expect costs only that collector.
            log.debug("Collector %s failed", collector.name, exc_info=True)
            return Outcome("failed", f"unexpected output ({type(error).__name__}: {error})")
        if not samples.bad_lines:
            return Outcome("ok")
        health.add(BAD_LINES, len(samples.bad_lines), collector.name)
        return Outcome("ok", f"passed over unreadable lines, such as {samples.bad_lines[0]!r}")


class SlurmTarget(Target):
    def __init__(self, transport: Transport, collectors: list[Collector], cluster: str, *, required: bool) -> None:
        """Unless Slurm is `required`, its absence is no fault until it has been seen once."""
        super().__init__(None, transport, collectors, cluster)
        self._required = required

    @property
    def title(self) -> str:
        return "Slurm"

    def _add_up(self, poll: Poll, health: Samples) -> None:
        statuses = {outcome.status for outcome in poll.outcomes.values()}
        self._required |= statuses != {"skipped"}
        if self._required:
            health.add(SLURM_UP, int(statuses == {"ok"}))

    def _explain(self, error: CollectorError) -> Outcome:
        if self._required:
            return Outcome("failed", str(error))
        if "Could not establish a configuration source" in str(error):
            return Outcome("skipped", "Slurm is installed here but has no slurm.conf")
        return super()._explain(error)
