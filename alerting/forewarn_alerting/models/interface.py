"""What a built-in model is. docs/architecture.md shows how to add one."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Generic

from prometheus_client.core import GaugeMetricFamily

from forewarn_alerting.inference import BaseCard, ModelT, TrainedModel
from forewarn_alerting.models.files import ModelFile
from forewarn_alerting.rules.model import Model, Score, Scorer
from forewarn_alerting.series.gauges import Gauge
from forewarn_alerting.series.source import Source
from forewarn_alerting.store.store import Store
from forewarn_common.config.settings import AlerterConfig, Config


@dataclass
class ModelContext:
    """What live models see of the alerter, which keeps it up to date."""

    config: Config
    store: Store
    """In a backtest it is not open, and raises StoreError."""
    thresholds: Mapping[str, float] = field(default_factory=dict)
    """For each model that a rule reads, the lowest score at which one alerts."""
    wait_for_blame: Callable[[], Awaitable[None]] = lambda: asyncio.sleep(0)
    """Waits a moment for the failures that have just been recorded to be marked, if they were the cluster's."""
    files: dict[str, ModelFile[Any]] = field(default_factory=dict)
    live: dict[str, "LiveModel[Any]"] = field(default_factory=dict)
    """This and `files` are by name, for a model that builds on another."""


class LiveModel(ABC, Generic[ModelT]):
    """Scores for a running alerter, and lasts as long as that does. Only `scores` has to be written."""

    store_error = ""
    """Why it last failed to write to the store."""

    def __init__(self, file: ModelFile[ModelT], context: ModelContext) -> None:
        self.file, self.context = file, context

    @abstractmethod
    async def scores(self, source: Source, now: float) -> list[Score]:
        """Score everything, for each rule on the model at each evaluation. Raise QueryError to hold its alerts."""

    async def model(self) -> ModelT | None:
        """Return the current model, or None if none has been trained. Raises QueryError if its file is bad."""
        model = await asyncio.to_thread(self.file.current)
        self.file.check()
        return model

    async def run(self) -> None:
        """Work in the background for as long as the alerter runs. It must never raise."""

    def on_reload(self) -> None:
        """Drop whatever depends on the config, which has just changed."""

    def metrics(self) -> Iterable[GaugeMetricFamily]:
        """Return the values of the kind's `gauges`."""
        return ()

    def retrain_interval(self) -> float | None:
        """Return the seconds between trainings: 0 if they are turned off, and None if it does not train itself."""
        return None

    def can_retrain(self) -> bool:
        """Say whether there is enough data. This is asked when a training is due."""
        return True

    def fallback_settings(self) -> AlerterConfig | None:
        """Return other settings to train with, if a training has failed."""
        return None


@dataclass(frozen=True, kw_only=True)
class ModelKind:
    """One built-in model. Each is defined in its folder's kind.py, which must not import its training code."""

    name: str
    """As written in rules, in `forewarn train`, and in the name of its file."""
    load: Callable[[bytes], Any] | None = None
    """Loads a file for the alerter, or raises BadValueError. By default it gives a `TrainedModel`."""

    trainer: str
    """A module with `async def train(request: TrainRequest) -> Trained`.

    If the live model has a `retrain_interval`, the module also has `retrain(settings: AlerterConfig) -> list[str]`,
    which may replace the site's file, and returns lines for the log.
    """
    train_options: tuple[str, ...] = ("series",)
    """Which of `db`, `series`, `since`, `plot` and `deep` go with `forewarn train`."""
    check_config: Callable[[Config], None] | None = None
    """Raises InputError for settings that would not work, for `forewarn check`."""
    score_file: Callable[[Path, Path], Iterable[Sequence[object]]] | None = None
    """Takes a model file and a series file, and yields the header and the rows of `forewarn score`."""

    live: type[LiveModel[Any]] | None = None
    """Without it, no rule can name the model."""
    expressions: Callable[[Config], Iterable[str]] = lambda _: ()
    """All that the live model asks of the source. The embedded source keeps only what is listed."""
    history: Callable[[Config], float] = lambda _: 0.0
    """How many seconds of their past it looks at."""
    is_probability: bool = True
    """Whether scores are from 0 to 1."""
    labels: tuple[str, ...] = ()
    """All that its scores can have besides `cluster`. With them, an override's `match` on another is refused."""
    variables: Mapping[str, str] = field(default_factory=dict)
    """Template variables besides `$score` and `$reasons`, each with the text to use where only the score is known."""
    gauges: tuple[Gauge, ...] = ()

    replay: Callable[[Any, Config, float, float], Scorer] | None = None
    """Takes the model, the config, and a backtest's start and end. By default a backtest runs `live`, with no store."""
    no_replay: str = ""
    """Why it cannot be backtested, if it cannot."""
    needs: str = "the series that it reads"
    """What to tell the user when a backtest finds nothing to score."""
    may_score_nothing: bool = False
    """Whether it is normal for it to have nothing to score in all that the exporter serves."""

    def load_model(self, raw: bytes) -> Any:
        return self.load(raw) if self.load else TrainedModel(raw, self.name, BaseCard)

    def file_in(self, data_dir: Path) -> ModelFile[Any]:
        return ModelFile(data_dir, self.name, self.load_model)

    def for_rules(self, scores: Scorer, config: Config | None = None) -> Model:
        """Describe the model to a rule. With no `config`, it is one that asks nothing of the source."""
        expressions = tuple(self.expressions(config)) if config else ()
        history = self.history(config) if config else 0.0
        return Model(scores, self.name, expressions, history, self.variables, self.is_probability, self.labels)
