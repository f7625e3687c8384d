"""A backtest from a series file, or from the source that a config names."""

import logging
import math
import time
from collections.abc import Container, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from forewarn_alerting.offline.backtest.kept import KeptPast
from forewarn_alerting.offline.backtest.prefetch import Prefetching, StepByStep
from forewarn_alerting.offline.backtest.replay import Replay
from forewarn_alerting.offline.backtest.whole_file import WholeFile
from forewarn_alerting.rules.own_alerts import ALERT_STARTS, ALERTS
from forewarn_alerting.series.embedded.promql import compile_query
from forewarn_alerting.series.expressions import metric_names
from forewarn_alerting.series.files import Track, read_series
from forewarn_alerting.series.labels import NAME, Labels
from forewarn_alerting.series.past_source import open_prometheus
from forewarn_alerting.series.source import Source
from forewarn_alerting.server import wiring
from forewarn_alerting.store.store import FILE_NAME, read_store
from forewarn_common.config.settings import Config
from forewarn_common.problems import InputError, Problem, suggest
from forewarn_common.text import counted

log = logging.getLogger(__name__)

USUAL_STEPS = 10_080
MOST_STEPS = 1_000_000

# Unlike a file, a source has all that the exporter flagged, so that nothing to score is an answer.
_ONLY_IF_FLAGGED = ("mining",)


async def from_file(config: Config, rules: Sequence[Path], path: Path, *, with_curves: bool) -> Replay:
    groups = wiring.load_groups(config, rules or None, compile_query)
    tracks = read_series(path)
    expressions = [rule.expr for group in groups for rule in group.recordings]
    expressions += [expr for group in groups for rule in group.alerts for expr in rule.condition.expressions]
    replay = Replay(groups, wiring.external_of(config), with_curves=with_curves)
    with_recorded = await replay.at_own_times(tracks)
    if replay.watched:
        await _models_on_file(config, replay, with_recorded)
    present = sorted({dict(labels)[NAME] for labels in tracks})
    named = frozenset().union(*map(metric_names, expressions))
    if named and named.isdisjoint(present) and not replay.watched:
        cause = f"has none of the metrics that the rules read, such as `{min(named)}`"
        raise InputError(Problem(str(path), None, cause, f"in the rules, {suggest(min(named), present[:20])}"))
    return replay


async def _models_on_file(config: Config, replay: Replay, tracks: Mapping[Labels, Track]) -> None:
    source = WholeFile(tracks, config.alerter.interval)
    # Rates are taken over a few intervals, which must hold several of the file's samples.
    config = config.model_copy(update={"alerter": config.alerter.model_copy(update={"interval": source.step})})
    with _models(config, replay, source, (source.start, source.end)):
        await replay.models_in_steps(source, source.moments(), source.step)


@contextmanager
def _models(
    config: Config, replay: Replay, source: Source, span: tuple[float, float], may_be_idle: Container[str] = ()
) -> Iterator[None]:
    """Attach the built-in models for a replay, and leave out the rules on those that could not take part."""
    if not replay.watched:
        yield
        return
    # Imported here so that a backtest with no such rule does not pay for onnxruntime.
    from forewarn_alerting.offline.backtest.models import PastModels

    models = PastModels(config, source, *span)
    replay.leave_out_models(models.attach(replay.watched))
    yield
    replay.leave_out_models({kind: why for kind, why in models.unscored().items() if kind not in may_be_idle})


async def from_source(
    config: Config, rules: Sequence[Path], since: float, step: float | None, *, with_curves: bool
) -> Replay:
    step = step or max(config.alerter.interval, math.ceil(since / USUAL_STEPS))
    if since / step > MOST_STEPS:
        raise InputError(Problem("--step", None, f"makes more than {MOST_STEPS:,} evaluations", "make it longer"))
    end = round(time.time(), 3)
    times = [round(end - step * index, 3) for index in range(math.floor(since / step), -1, -1)]
    groups = [replace(group, interval=max(group.interval, step)) for group in wiring.load_groups(config, rules or None)]
    replay = Replay(groups, wiring.external_of(config), with_curves=with_curves)
    if config.alerter.prometheus:
        if recordings := sum(len(group.recordings) for group in groups):
            log.warning("Skipping %s: only what Prometheus recorded is there.", counted(recordings, "recording rule"))
        async with open_prometheus(config) as source:
            await source.instant("vector(1)", times[-1])
            span = times[0], times[-1]
            with _models(config, replay, Prefetching(source, *span, step), span, _ONLY_IF_FLAGGED):
                await replay.in_steps(StepByStep(source, *span, step), None, times)
    else:
        await _from_store(config, replay, times, {rule.name for group in groups for rule in group.recordings})
    return replay


async def _from_store(config: Config, replay: Replay, times: list[float], recorded: set[str]) -> None:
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
    with _models(config, replay, source, (times[0], times[-1]), _ONLY_IF_FLAGGED):
        await replay.in_steps(source, source.storage.append, times)
