"""A backtest from a series file, or from the source that a config names."""

import logging
import math
import time
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from forewarn_alerting.offline.backtest.file_sources import WholeFile
from forewarn_alerting.offline.backtest.models import ReplayedModels, not_replayable
from forewarn_alerting.offline.backtest.past_sources import KeptPast, Prefetching, StepByStep
from forewarn_alerting.offline.backtest.replay import Replay
from forewarn_alerting.rules.own_alerts import ALERT_STARTS, ALERTS
from forewarn_alerting.rules.rule import alert_rules
from forewarn_alerting.series.embedded.promql import compile_query
from forewarn_alerting.series.expressions import metric_names
from forewarn_alerting.series.files import Track, read_series
from forewarn_alerting.series.labels import NAME, Labels
from forewarn_alerting.series.prometheus import open_prometheus
from forewarn_alerting.server import wiring
from forewarn_alerting.store.store import FILE_NAME, read_store
from forewarn_common.config.settings import Config
from forewarn_common.problems import InputError, Problem, suggest
from forewarn_common.text import counted

log = logging.getLogger(__name__)

USUAL_STEPS = 10_080
MOST_STEPS = 1_000_000


async def from_file(config: Config, rules: Sequence[Path], path: Path, *, with_curves: bool) -> Replay:
    models = ReplayedModels()
    groups = wiring.load_groups(config, rules or None, compile_query, partial(models.resolve, config))
    tracks = read_series(path)
    expressions = [rule.expr for group in groups for rule in group.recordings]
    conditions = [rule.condition for rule in alert_rules(groups) if not rule.condition.model_name]
    expressions += [expr for condition in conditions for expr in condition.expressions]
    replay = Replay(groups, wiring.external_of(config), with_curves=with_curves)
    replay.leave_out_models(not_replayable())
    with_recorded = await replay.at_own_times(tracks)
    if replay.model_names():
        await _models_on_file(config, replay, models, with_recorded)
    present = sorted({dict(labels)[NAME] for labels in tracks})
    named = frozenset().union(*map(metric_names, expressions))
    if named and named.isdisjoint(present) and not replay.model_names():
        cause = f"has none of the metrics that the rules read, such as `{min(named)}`"
        raise InputError(Problem(str(path), None, cause, f"in the rules, {suggest(min(named), present[:20])}"))
    return replay


async def _models_on_file(
    config: Config, replay: Replay, models: ReplayedModels, tracks: Mapping[Labels, Track]
) -> None:
    source = WholeFile(tracks, config.alerter.interval)
    # Rates are taken over a few intervals, which must hold several of the file's samples.
    config = config.model_copy(update={"alerter": config.alerter.model_copy(update={"interval": source.step})})
    replay.leave_out_models(models.start(replay.model_names(), config, source, source.start, source.end))
    await replay.models_in_steps(source, source.moments(), source.step)
    replay.leave_out_models(models.unscored(has_every_series=False))


async def from_source(
    config: Config, rules: Sequence[Path], since: float, step: float | None, *, with_curves: bool
) -> Replay:
    step = step or max(config.alerter.interval, math.ceil(since / USUAL_STEPS))
    if since / step > MOST_STEPS:
        raise InputError(Problem("--step", None, f"makes more than {MOST_STEPS:,} evaluations", "make it longer"))
    end = round(time.time(), 3)
    times = [round(end - step * index, 3) for index in range(math.floor(since / step), -1, -1)]
    models = ReplayedModels()
    groups = wiring.load_groups(config, rules or None, resolve_model=partial(models.resolve, config))
    groups = [replace(group, interval=max(group.interval, step)) for group in groups]
    replay = Replay(groups, wiring.external_of(config), with_curves=with_curves)
    replay.leave_out_models(not_replayable())
    if config.alerter.prometheus:
        if recordings := sum(len(group.recordings) for group in groups):
            log.warning("Skipping %s: only what Prometheus recorded is there.", counted(recordings, "recording rule"))
        async with open_prometheus(config) as source:
            await source.instant("vector(1)", times[-1])
            span = times[0], times[-1]
            past = Prefetching(source, *span, step)
            replay.leave_out_models(models.start(replay.model_names(), config, past, *span))
            await replay.in_steps(StepByStep(source, *span, step), None, times)
    else:
        kept, times = _kept_past(config, times, {rule.name for group in groups for rule in group.recordings})
        replay.leave_out_models(models.start(replay.model_names(), config, kept, times[0], times[-1]))
        await replay.in_steps(kept, kept.storage.append, times)
    replay.leave_out_models(models.unscored(has_every_series=True))
    return replay


def _kept_past(config: Config, times: list[float], recorded: set[str]) -> tuple[KeptPast, list[float]]:
    """Return what the embedded source has stored, and those of `times` that it covers."""
    source, path = KeptPast(), config.alerter.data_dir / FILE_NAME
    fix = "give the alerter's config with --config, set `alerter.prometheus` in it, or use --series"
    with read_store(path, fix) as store:
        store.frames.load(source.storage)
    source.note_what_is_kept({ALERTS, ALERT_STARTS, *recorded})
    spans = [(frame.time, frame.stands_until) for _, frame in source.storage.frames()]
    first, last = min((start for start, _ in spans), default=math.inf), max((end for _, end in spans), default=0)
    if not (times := [now for now in times if first <= now <= last + config.alerter.interval]):
        raise InputError(Problem(str(path), None, "has no samples of that time", "run the alerter, or use --series"))
    log.warning(
        "The embedded source keeps only what the running rules look back on, which for most metrics is minutes."
        " A rule is judged only where all its metrics are kept. For a longer past, set `alerter.prometheus` or"
        " use --series."
    )
    return source, times
