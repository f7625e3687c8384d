"""Polling every target, each on a schedule of its own so that a slow one delays no other."""

import asyncio
import logging
import random
import time
from collections.abc import Callable, Iterable

from forewarn_common import VERSION
from forewarn_common.config import Config
from forewarn_common.tasks import keep_running
from forewarn_exporter.inventory import Inventory
from forewarn_exporter.metrics import Chunks, Samples, gauge
from forewarn_exporter.report import describe_change
from forewarn_exporter.target import Target
from forewarn_exporter.targets import Plan, TargetFactory, plan_targets

log = logging.getLogger(__name__)

INFO = gauge("forewarn_exporter_info", "Present while the exporter runs.", "version")

MAX_BACKOFF_INTERVALS = 4


class Poller:
    def __init__(self, config: Config) -> None:
        self.targets: dict[Plan, Target] = {}
        self.log_first_polls = False
        self._config = config
        self._inventory = Inventory()
        self._factory = TargetFactory(self._inventory)
        self._replan = asyncio.Event()

    def reconfigure(self, config: Config) -> None:
        self._config = config
        self._replan.set()

    def all_polled(self) -> bool:
        return not self._replan.is_set() and all(target.last for target in self.targets.values())

    def results(self) -> list[Chunks]:
        own = Samples(self._config.cluster)
        own.add(INFO, 1, VERSION)
        return [own.render(), *(target.last.chunks for target in self.targets.values() if target.last)]

    async def poll_once(self) -> None:
        try:
            # With `nodes: [slurm]`, the first round finds the nodes for the second.
            for _ in range(2):
                self._update_targets()
                await asyncio.gather(*(target.poll() for target in self.targets.values() if not target.last))
        finally:
            await asyncio.gather(*(target.transport.close() for target in self.targets.values()))
            self._factory.close()

    async def run(self, on_change: Callable[[], None]) -> None:
        def current_targets() -> Iterable[Target]:
            self._update_targets()
            on_change()
            return self.targets.values()

        try:
            await keep_running(current_targets, lambda target: self._keep_polling(target, on_change), self._replan)
        finally:
            self._factory.close()

    def _update_targets(self) -> None:
        plans = plan_targets(self._config, self._inventory)
        self.targets = {plan: self.targets.get(plan) or self._factory.build(plan) for plan in plans}

    async def _keep_polling(self, target: Target, on_change: Callable[[], None]) -> None:
        failures = 0
        try:
            while True:
                started, before, nodes = time.monotonic(), target.last, self._inventory.nodes
                poll = await target.poll()
                if target.node is None and self._inventory.nodes != nodes:
                    self._replan.set()
                on_change()
                if before or self.log_first_polls:
                    for line in describe_change(target.title, before, poll):
                        log.warning("%s", line)
                failures = failures + 1 if poll.error else 0
                # Jitter spreads the nodes over the interval, and their reconnects after an outage.
                intervals = min(failures, MAX_BACKOFF_INTERVALS) or 1
                jitter = random.random() if target.node and (before is None or failures) else 0
                next_poll = started + (intervals - jitter * 0.9) * self._config.exporter.interval
                await asyncio.sleep(next_poll - time.monotonic())
        finally:
            await target.transport.close()
