"""`forewarn train node-anomaly`: from a series file, from Prometheus, or from what the alerter has kept."""

import time
from pathlib import Path

from forewarn_alerting.jobs.sampling.queries import window_of
from forewarn_alerting.models.files import site_model_path
from forewarn_alerting.models.node_anomaly.features import KIND, samples_before, step_for
from forewarn_alerting.models.node_anomaly.node_file import NodeFile
from forewarn_alerting.models.node_anomaly.train.learning import Past, learn
from forewarn_alerting.series.prometheus import SETTING, open_prometheus
from forewarn_alerting.store.store import FILE_NAME, read_store
from forewarn_alerting.training.request import Trained, TrainRequest
from forewarn_common.config.settings import MONTH, AlerterConfig, Config
from forewarn_common.files import write_output
from forewarn_common.problems import BadValueError, InputError, Problem

MOST_METRICS = 256


async def train(request: TrainRequest) -> Trained:
    settings = request.config.alerter
    if request.series:
        origin, past = str(request.series), _from_file(request.series)
    elif settings.prometheus and not request.db:
        origin, past = str(settings.prometheus), await _from_prometheus(request.config, request.since or MONTH)
    else:
        origin, past = (
            str(request.store),
            from_store(request.store, time.time() - request.since if request.since else 0),
        )
    return _learn_from(origin, past, settings.node_anomaly.false_alerts_per_node_month)


def retrain(settings: AlerterConfig) -> list[str]:
    """Train on the store. There are no labels to compare models on, so the new one always takes over."""
    store = settings.data_dir / FILE_NAME
    trained = _learn_from(str(store), from_store(store, 0), settings.node_anomaly.false_alerts_per_node_month)
    write_output(site_model_path(settings.data_dir, KIND), trained.raw)
    return [f"a new {KIND} model is in force", *trained.report]


def _learn_from(origin: str, past: Past, budget: float) -> Trained:
    try:
        return learn(past, budget)
    except BadValueError as error:
        raise InputError(Problem(origin, None, error.cause, error.fix)) from None


def from_store(path: Path, start: float) -> Past:
    with read_store(path) as store:
        samples = list(store.node_samples.since(start))
    if not samples:
        fix = "run the alerter with a rule on `node-anomaly`, set `alerter.prometheus`, or use --series"
        raise InputError(Problem(str(path), None, "has no samples of nodes" + " from that time" * bool(start), fix))
    return Past.of_samples(samples)


def _from_file(path: Path) -> Past:
    file = NodeFile(path)
    if len(file.metrics) > MOST_METRICS:
        cause = f"has {len(file.metrics):,} metrics, counting each set of labels, and the limit is {MOST_METRICS}"
        raise InputError(Problem(str(path), None, cause, "leave some out, or sum over labels such as `device`"))
    counters, step = list(filter(file.is_counter, file.metrics)), file.step()
    return Past(file.histories(file.metrics, counters, step), file.metrics, step, counters)


async def _from_prometheus(config: Config, span: float) -> Past:
    step = step_for(min(span, config.alerter.node_anomaly.learn_for), config.alerter.interval)
    async with open_prometheus(config) as source:
        pieces = samples_before(source, window_of(config), time.time(), span, step)
        samples = [sample async for piece in pieces for sample in piece]
    if not samples:
        cause = "Prometheus has no `hpc_node_memory_bytes` from that time"
        raise InputError(config.problem(SETTING, cause, "have it scrape an exporter that polls the nodes"))
    return Past.of_samples(samples)
