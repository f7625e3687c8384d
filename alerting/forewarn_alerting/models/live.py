"""All the models of a running alerter."""

import asyncio
from collections.abc import Iterable, Iterator

from prometheus_client.core import GaugeMetricFamily

from forewarn_alerting.models.interface import ModelContext
from forewarn_alerting.models.registry import KINDS, kind_for_rule
from forewarn_alerting.models.retraining import Schedule, keep_retraining
from forewarn_alerting.rules.model import Model
from forewarn_alerting.rules.rule import Group, model_thresholds
from forewarn_alerting.series.gauges import Gauge
from forewarn_common.config.settings import Config

FILE_UP = Gauge(
    "forewarn_model_file_up", "0 if this model's file in the data folder is damaged or does not fit.", ("model",)
)
TRAINING_UP = Gauge(
    "forewarn_training_up",
    "0 if the last training failed. It is no failure if the new model is worse than the old.",
    ("model",),
)
GAUGES = (FILE_UP, TRAINING_UP, *(gauge for kind in KINDS.values() for gauge in kind.gauges))


class LiveModels:
    def __init__(self, context: ModelContext) -> None:
        self.context = context
        for name, kind in KINDS.items():
            context.files[name] = kind.file_in(context.config.alerter.data_dir)
            if kind.live:
                context.live[name] = kind.live(context.files[name], context)
        self._schedules = [Schedule(name, live) for name, live in context.live.items()]

    def resolve(self, config: Config, name: str) -> Model:
        """Return a model for the rules of `config`, which need not have been applied yet."""
        return kind_for_rule(name).for_rules(self.context.live[name].scores, config)

    def configure(self, config: Config, groups: Iterable[Group]) -> None:
        self.context.config, self.context.thresholds = config, model_thresholds(groups)
        for live in self.context.live.values():
            live.on_reload()

    async def run(self) -> None:
        async with asyncio.TaskGroup() as group:
            group.create_task(keep_retraining(self._schedules, self.context))
            for live in self.context.live.values():
                group.create_task(live.run())

    def store_errors(self) -> list[str]:
        return [live.store_error for live in self.context.live.values() if live.store_error]

    def metrics(self) -> Iterator[GaugeMetricFamily]:
        files = self.context.files
        yield FILE_UP.values({name: file.is_usable for name, file in files.items() if file.is_usable is not None})
        yield TRAINING_UP.values(
            {each.name: not each.error for each in self._schedules if each.live.retrain_interval() is not None}
        )
        for live in self.context.live.values():
            yield from live.metrics()
