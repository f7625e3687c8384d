"""What the alerter needs of a model that is scored from series."""

from abc import ABC, abstractmethod

from forewarn_alerting.jobs.sampling.summaries import Summaries
from forewarn_alerting.models.schedule import Schedule
from forewarn_alerting.rules.watched import Verdict
from forewarn_alerting.series.source import Source
from forewarn_alerting.store.store import Store
from forewarn_common.config.settings import Config


class Watch(ABC):
    """One lasts as long as the alerter. It should import onnxruntime only once it has something to score."""

    expressions: tuple[str, ...] = ()
    history = 0.0
    schedule: Schedule | None = None
    """For one that trains itself."""

    def __init__(self, config: Config, store: Store, summaries: Summaries) -> None:
        self.config, self.summaries = config, summaries
        self.store = store

    def configure(self, config: Config) -> None:
        """Called at the start and at each reload, before `expressions` and `history` are read."""
        self.config = config

    @abstractmethod
    async def verdicts(self, source: Source, now: float) -> list[Verdict]:
        """Called only while a rule uses the model."""

    async def run(self) -> None:  # noqa: B027
        """Work beside the evaluations, for as long as the alerter runs. Never raises."""

    def exposition(self) -> bytes:
        """Its own metrics."""
        return b""
