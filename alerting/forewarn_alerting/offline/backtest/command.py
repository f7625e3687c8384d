"""A backtest from a series file, or from the source that a config names."""

import logging
import math
import time
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from forewarn_alerting.inference import read_model
from forewarn_alerting.models.files import shipped_path
from forewarn_alerting.models.interface import ModelContext, ModelKind
from forewarn_alerting.models.registry import KINDS, kind_for_rule
from forewarn_alerting.offline.backtest.replay import Replay
from forewarn_alerting.offline.backtest.sources import Prefetching, StepByStep, StoredPast, WholeFile
from forewarn_alerting.rules.model import Model, Score, Scorer
from forewarn_alerting.rules.own_alerts import ALERT_STARTS, ALERTS
from forewarn_alerting.rules.rule import alert_rules
from forewarn_alerting.series.embedded.promql import compile_query
from forewarn_alerting.series.expressions import metric_names
from forewarn_alerting.series.files import read_series
from forewarn_alerting.series.labels import NAME
from forewarn_alerting.series.prometheus import open_prometheus
from forewarn_alerting.series.source import Source
from forewarn_alerting.server import wiring
from forewarn_alerting.store.store import FILE_NAME, Store, read_store
from forewarn_common.config.settings import Config
from forewarn_common.problems import InputError, Problem, suggest
from forewarn_common.text import counted

log = logging.getLogger(__name__)

DEFAULT_STEPS = 10_080
MAX_STEPS = 1_000_000


async def from_file(config: Config, rules: Sequence[Path], path: Path, *, with_curves: bool) -> Replay:
    models = ReplayedModels()
    groups = wiring.load_groups(config, rules or None, compile_query, partial(models.resolve, config))
    tracks = read_series(path)
    expressions = [rule.expr for group in groups for rule in group.recordings]
    conditions = [rule.condition for rule in alert_rules(groups) if not rule.condition.model_name]
    expressions += [expr for condition in conditions for expr in condition.expressions]
    replay = Replay(groups, wiring.external_of(config), with_curves=with_curves)
    with_recorded = await replay.at_own_times(tracks, config.alerter.interval)
    if replay.model_names():
        source = WholeFile(with_recorded, config.alerter.interval)
        # Rates are taken over a few intervals, which must hold several of the file's samples.
        alerter = config.alerter.model_copy(update={"interval": source.step})
        models.start(replay, config.model_copy(update={"alerter": alerter}), source, source.start, source.end)
        replay.keep_only_models(source.step)
        await replay.in_steps(source, None, source.moments())
        models.finish(replay, has_every_series=False)
    present = sorted({dict(labels)[NAME] for labels in tracks})
    named = frozenset().union(*(metric_names(expr, frozenset(present)) for expr in expressions))
    if named and named.isdisjoint(present) and not replay.model_names():
        cause = f"has none of the metrics that the rules read, such as `{min(named)}`"
        raise InputError(Problem(str(path), None, cause, f"in the rules, {suggest(min(named), present[:20])}"))
    return replay


async def from_source(
    config: Config, rules: Sequence[Path], since: float, step: float | None, *, with_curves: bool
) -> Replay:
    step = step or max(config.alerter.interval, math.ceil(since / DEFAULT_STEPS))
    if since / step > MAX_STEPS:
        raise InputError(Problem("--step", None, f"makes more than {MAX_STEPS:,} evaluations", "make it longer"))
    end = round(time.time(), 3)
    times = [round(end - step * index, 3) for index in range(math.floor(since / step), -1, -1)]
    models = ReplayedModels()
    groups = wiring.load_groups(config, rules or None, resolve_model=partial(models.resolve, config))
    groups = [replace(group, interval=max(group.interval, step)) for group in groups]
    replay = Replay(groups, wiring.external_of(config), with_curves=with_curves)
    if config.alerter.prometheus:
        if recordings := sum(len(group.recordings) for group in groups):
            log.warning("Skipping %s: only what Prometheus recorded is there.", counted(recordings, "recording rule"))
        async with open_prometheus(config) as source:
            await source.instant("vector(1)", times[-1])
            span = times[0], times[-1]
            models.start(replay, config, Prefetching(source, *span, step), *span)
            await replay.in_steps(StepByStep(source, *span, step), None, times)
    else:
        kept, times = _stored_past(config, times, {rule.name for group in groups for rule in group.recordings})
        models.start(replay, config, kept, times[0], times[-1])
        await replay.in_steps(kept, kept.storage.append, times)
    models.finish(replay, has_every_series=True)
    return replay


def _stored_past(config: Config, times: list[float], recorded: set[str]) -> tuple[StoredPast, list[float]]:
    """Return what the embedded source has stored, and those of `times` that it covers."""
    path = config.alerter.data_dir / FILE_NAME
    fix = "give the alerter's config with --config, set `alerter.prometheus` in it, or use --series"
    with read_store(path, fix) as store:
        source = StoredPast(store, {ALERTS, ALERT_STARTS, *recorded}, config.alerter.interval)
    spans = [(frame.time, frame.stands_until) for _, frame in source.storage.frames()]
    first = min((start for start, _ in spans), default=math.inf)
    last = max((end for _, end in spans), default=0)
    times = [now for now in times if first <= now <= last + config.alerter.interval]
    if not times:
        raise InputError(Problem(str(path), None, "has no samples of that time", "run the alerter, or use --series"))
    log.warning(
        "The embedded source keeps only what the running rules look back on, which for most metrics is minutes."
        " A rule is judged only where all its metrics are kept. For a longer past, set `alerter.prometheus` or"
        " use --series."
    )
    return source, times


class ReplayedModels:
    """The built-in models in a backtest. They start after the rules are loaded, so that mistakes are reported early."""

    def __init__(self) -> None:
        self._scorers: dict[str, tuple[Scorer, Source]] = {}
        self._have_scored: set[str] = set()

    def resolve(self, config: Config, name: str) -> Model:
        return kind_for_rule(name).for_rules(partial(self._scores, name), config)

    def start(self, replay: Replay, config: Config, source: Source, start: float, end: float) -> None:
        """Load the models, and leave out the rules on those that cannot be loaded."""
        for name in replay.model_names():
            try:
                self._scorers[name] = _scorer(KINDS[name], config, start, end), source
            except InputError as error:
                problem = error.problems[0]
                replay.leave_out_models({name: f"{problem.file}: {problem.cause}; {problem.fix}"})

    def finish(self, replay: Replay, *, has_every_series: bool) -> None:
        """Leave out the rules on a model that found nothing to score. That they raised no alert proves nothing."""
        for name in self._scorers:
            if name not in self._have_scored and not (has_every_series and KINDS[name].may_score_nothing):
                replay.leave_out_models({name: f"there was nothing to score: it needs {KINDS[name].needs}"})

    async def _scores(self, name: str, _: Source, now: float) -> list[Score]:
        """Models read a source of their own. The rules' hides the past, since forecasts are shown it step by step."""
        scorer, source = self._scorers[name]
        scores = await scorer(source, now)
        if scores:
            self._have_scored.add(name)
        return scores


def _scorer(kind: ModelKind, config: Config, start: float, end: float) -> Scorer:
    """Raises InputError."""
    file = kind.file_in(config.alerter.data_dir)
    if not shipped_path(kind.name).exists():
        try:
            file.path.stat()
        except OSError as error:
            fix = f"write the model there with `forewarn train {kind.name}`, or give a config whose alerter has it"
            raise InputError(Problem(str(file.path), None, str(error.strerror).lower(), fix)) from None
        read_model(file.path, kind.load_model)
    if kind.replay:
        return kind.replay(file.current(), config, start, end)
    assert kind.live
    return kind.live(file, ModelContext(config, Store(config.alerter.data_dir / FILE_NAME))).scores
