"""Training the application model: several classifiers are compared on later jobs, and the best is fitted on all."""

import logging
import warnings
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from onnx import TensorProto
from sklearn.ensemble import RandomForestClassifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score, precision_recall_fscore_support
from sklearn.neural_network import MLPClassifier
from threadpoolctl import threadpool_limits

from forewarn_alerting.inference import FEATURES
from forewarn_alerting.jobs.sampling.signature import Floats
from forewarn_alerting.models.application.features import (
    LEVELS,
    MEAN,
    SHARES,
    USED,
    JobStatistics,
    Rows,
    feature_names,
    features_of,
    from_file,
    from_store,
)
from forewarn_alerting.models.application.model import (
    CELLS_IN_BATCH,
    KIND,
    ApplicationCard,
    ApplicationModel,
    MetricRanges,
)
from forewarn_alerting.models.application.train.plots import Curve, curves_of, draw
from forewarn_alerting.models.files import site_model_path
from forewarn_alerting.store.store import FILE_NAME, read_store
from forewarn_alerting.training.graph import Graph
from forewarn_alerting.training.request import Trained, TrainRequest
from forewarn_alerting.training.split import InsufficientDataError, held_out_jobs, split_by_time
from forewarn_common.config.applications import UNKNOWN, Patterns
from forewarn_common.config.settings import AlerterConfig
from forewarn_common.files import write_output
from forewarn_common.problems import InputError, Problem
from forewarn_common.text import aligned, counted, printable

MAX_CLASSES = 100
MIN_JOBS_TO_RETRAIN = 10
"""Of each class. From fewer jobs, nearly every new input would look unlike its name."""

MAX_REFERENCES = 1000
KNOWN_WITHIN = 0.96
"""At least this share of training jobs are within the limit of another job of their class."""
OTHERS_WITHIN = 0.2
_MIN_SPREAD = 0.03
_CHECKED_ROWS = 600
_MAX_Z_SCORE = 8.0
_HIDDEN_SHARES = (0.1, 0.6)

_SHOWN_IDS = 10
_EXPLAINED_JOBS, _BACKGROUND_JOBS = 40, 10
_LISTED_METRICS = 3
_INSTALL = "install forewarn's extra `explain`"


def _network(*layers: int) -> MLPClassifier:
    return MLPClassifier(layers, alpha=0.1, learning_rate_init=0.003, max_iter=120, tol=1e-3, random_state=0)


# Of two that do equally well, the first is kept.
CANDIDATES: dict[str, Callable[[], Any]] = {
    "random forest": lambda: RandomForestClassifier(
        150, criterion="entropy", max_leaf_nodes=300, class_weight="balanced", random_state=0
    ),
    "linear model": lambda: LogisticRegression(class_weight="balanced", max_iter=200),
    "one-layer MLP": lambda: _network(64),
    "deep MLP": lambda: _network(128, 64, 32),
}


async def train(request: TrainRequest) -> Trained:
    has_shap = find_spec("shap") is not None
    examples = from_file(request.series) if request.series else _stored(request)
    try:
        trained = compare_and_train(examples, explain=has_shap, plot=request.plot)
    except InsufficientDataError as error:
        where = "in the column `label`" if request.series else "by the patterns of `alerter.applications`"
        fix = f"label several jobs of each of two or more applications, {where}"
        raise InputError(Problem(str(request.series or request.store), None, f"cannot train: {error}", fix)) from None
    return trained if has_shap else Trained(trained.raw, [*trained.report, "", f"For a SHAP summary, {_INSTALL}."])


def _stored(request: TrainRequest) -> JobStatistics:
    if not (applications := request.config.alerter.applications):
        fix = "name a config that sets `alerter.applications` with --config, or a labelled file with --series"
        raise InputError(Problem(str(request.store), None, "no patterns say which job is which application", fix))
    with read_store(request.store) as snapshot:
        examples = from_store(snapshot, Patterns(applications))
    if not len(examples.ids):
        fix = "let the alerter sample jobs while they run; imported jobs have no series"
        raise InputError(Problem(str(request.store), None, "has no finished job with enough samples", fix))
    return examples


def retrain(settings: AlerterConfig) -> list[str]:
    with read_store(settings.data_dir / FILE_NAME) as store:
        jobs = from_store(store, Patterns(settings.applications)).labelled()
    sizes = Counter(jobs.labels)
    ready = jobs.part([row for row, label in enumerate(jobs.labels) if sizes[label] >= MIN_JOBS_TO_RETRAIN])
    try:
        trained = compare_and_train(ready)
    except InsufficientDataError as error:
        return [printable(f"no new application model: of the applications with {MIN_JOBS_TO_RETRAIN} jobs, {error}")]
    write_output(site_model_path(settings.data_dir, KIND), trained.raw)
    return [f"a new application model is in use. {trained.report[0]}"]


def compare_and_train(examples: JobStatistics, *, explain: bool = False, plot: Path | None = None) -> Trained:
    """Train the best candidate. The report's first line sums it up. Raises InsufficientDataError or ExportError."""
    jobs = examples.labelled()
    if any(examples.labels) and not len(jobs.ids):
        raise InsufficientDataError("no labelled job has a value; a counter needs two samples to give one")
    _require_classes(Counter(jobs.labels.tolist()))
    with threadpool_limits(1):
        best, comparison, curves = _compare(jobs)
        trainer = Trainer(jobs)
        classifier = trainer.fit(best)
        raw = trainer.export(best, classifier, split(jobs)[1].views)
        weights = shap_weights(trainer, classifier, jobs) if explain else None
        report = [
            f"Kept the {best}, trained on {len(jobs.ids):,} jobs of {len(trainer.classes)} applications, "
            f"with {counted(len(jobs.metrics), 'metric')}.",
            "",
            *comparison,
            *_unlabelled_report(ApplicationModel(raw), examples.part(examples.labels == "")),
            *(() if weights is None else shap_summary(trainer.classes, jobs.metrics, weights)),
        ]
    if plot:
        draw(plot, trainer.classes, curves, jobs.metrics, weights)
    return Trained(raw, report)


def _compare(jobs: JobStatistics) -> tuple[str, list[str], dict[str, Curve]]:
    """Return the candidate that does best on the later jobs, the lines that report that, and its curves."""
    earlier, later = split(jobs)
    trainer = Trainer(earlier)
    fitted = {name: trainer.fit(name) for name in CANDIDATES}
    classes, inputs = np.array(trainer.classes), [trainer.inputs(view) for view in later.views]
    f1 = {name: [macro_f1(later.labels, classes[fitted[name].predict(rows)]) for rows in inputs] for name in fitted}
    best = max(f1, key=lambda name: round(sum(f1[name]), 6))
    model = ApplicationModel(trainer.export(best, fitted[best], later.views[0]))
    answers = model.answers(later.views[0])
    predicted, curves = answers.labels, curves_of(trainer.classes, later.labels, answers)
    table = [(name, *(f"{score:.2f}" for score in scores)) for name, scores in f1.items()]
    lines = [
        f"Macro-F1 on {held_out_jobs(len(later.ids), jobs.starts)}, held out, by the share of each run that was seen:",
        *aligned(("CANDIDATE", *(f"{share:.0%}" for share in SHARES)), table),
        "",
        f"The {best} on those, with `{UNKNOWN}` as a miss: macro-F1 {macro_f1(later.labels, predicted):.2f}.",
        *_class_report(jobs, later, predicted, curves),
    ]
    return best, lines, curves


def split(jobs: JobStatistics) -> tuple[JobStatistics, JobStatistics]:
    """Return the earlier and the later jobs of each class."""
    earlier, later = split_by_time(jobs.starts, jobs.labels)
    return jobs.part(sorted(earlier)), jobs.part(sorted(later))


def macro_f1(truth: Any, predicted: Any) -> float:
    return float(f1_score(truth, predicted, labels=np.unique(truth), average="macro", zero_division=0))


def _require_classes(sizes: Counter[str]) -> None:
    if len(sizes) < 2:
        raise InsufficientDataError(f"only `{min(sizes)}` has labelled jobs" if sizes else "no job has a label")
    if len(sizes) > MAX_CLASSES:
        raise InsufficientDataError(f"there are {len(sizes):,} labels, and the limit is {MAX_CLASSES}")
    if max(sizes.values()) < 2:
        raise InsufficientDataError("no label has a second job to be tested on")


def _class_report(
    jobs: JobStatistics, later: JobStatistics, predicted: list[str], curves: dict[str, Curve]
) -> Iterator[str]:
    classes, sizes = np.unique(jobs.labels, return_counts=True)
    precision, recall, _, tested = precision_recall_fscore_support(
        later.labels, predicted, labels=classes, zero_division=np.nan
    )
    unknown = Counter(truth for truth, label in zip(later.labels, predicted, strict=True) if label == UNKNOWN)
    areas = [curves[label].average_precision if label in curves else np.nan for label in classes]
    rows = [
        (label, f"{size:,}", f"{count:.0f}", f"{unknown[label]}", *("-" if np.isnan(s) else f"{s:.0%}" for s in shares))
        for label, size, count, *shares in zip(classes, sizes, tested, precision, recall, areas, strict=True)
    ]
    return aligned(("APPLICATION", "JOBS", "TESTED", "UNKNOWN", "PRECISION", "RECALL", "AVERAGE_PRECISION"), rows)


def _unlabelled_report(model: ApplicationModel, rest: JobStatistics) -> Iterator[str]:
    if not len(rest.ids):
        return
    ids = defaultdict(list)
    for job_id, label in zip(rest.ids, model.answers(model.own_part(rest.views[0], rest.metrics)).labels, strict=True):
        ids[label].append(job_id)
    yield from ("", f"Predictions for {counted(len(rest.ids), 'job')} with no label:")
    for label, own in sorted(ids.items()):
        more = f" and {len(own) - _SHOWN_IDS:,} earlier" if len(own) > _SHOWN_IDS else ""
        yield f"{label}: {', '.join(own[-_SHOWN_IDS:])}{more}"


class Trainer:
    """Encodes labelled jobs, fits classifiers on them, and exports one together with the classes' distances."""

    def __init__(self, jobs: JobStatistics) -> None:
        names, classes = np.unique(jobs.labels, return_inverse=True)
        self.classes: list[str] = names.tolist()
        self._metrics = [_metric(name, jobs, jobs.views[0, :, i, MEAN]) for i, name in enumerate(jobs.metrics)]
        rows = self._rows(jobs.views)
        is_seen = ~np.isnan(rows).all(axis=1)
        share, job = (index.ravel()[is_seen] for index in np.indices(jobs.views.shape[:2]))
        rows = rows[is_seen]
        self._distances = ClassDistances(rows, classes[job], job, np.array(SHARES)[share] >= 0.5)
        self._centre = _medians(rows)
        self._spread = np.maximum(np.where(np.isnan(rows), self._centre, rows).std(axis=0), 0.1)
        # Each view once more with some metrics hidden, so that missing ones do not mislead.
        random = np.random.default_rng(0)
        hidden = random.random((len(rows), len(self._metrics))) < random.uniform(*_HIDDEN_SHARES, (len(rows), 1))
        self._with_gaps = np.where(hidden.repeat(len(USED), axis=1), np.nan, rows)
        self._inputs, self._targets = self._encoded(np.vstack([rows, self._with_gaps])), np.tile(classes[job], 2)

    def fit(self, candidate: str) -> Any:
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):  # It is validated all the same.
            return CANDIDATES[candidate]().fit(self._inputs, self._targets)

    def inputs(self, statistics: Floats) -> Rows:
        """Return a classifier's rows: the USED statistics of each metric, then a flag for each that is missing."""
        return self._encoded(self._rows(statistics))

    def export(self, candidate: str, classifier: Any, check: Floats) -> bytes:
        """Return the ONNX file, if it agrees on the statistics in `check`. Raises ExportError."""
        names = feature_names([metric.name for metric in self._metrics])
        graph = Graph(names)
        is_unknown = graph.op("IsNaN", FEATURES)
        scaled = graph.op("Div", graph.op("Sub", FEATURES, self._centre), self._spread)
        values = graph.op("Clip", graph.op("Where", is_unknown, 0.0, scaled), -_MAX_Z_SCORE, _MAX_Z_SCORE)
        flags = graph.pick(graph.op("Cast", is_unknown, to=TensorProto.FLOAT), range(0, len(names), len(USED)))
        probabilities = graph.estimator(classifier, graph.op("Concat", values, flags, axis=1))
        count = max(1, 2 * CELLS_IN_BATCH // len(names))
        rows = np.vstack([self._rows(check)[:count], self._with_gaps[:count]])
        outputs = {
            "probabilities": (probabilities, classifier.predict_proba(self._encoded(rows))),
            "distances": (self._distances.add_to(graph), self._distances.distances(rows)),
        }
        card = ApplicationCard(kind=KIND, classes=self.classes, metrics=self._metrics, classifier=candidate)
        return graph.checked(card, {FEATURES: rows}, outputs)

    def _rows(self, statistics: Floats) -> Rows:
        return features_of(statistics.reshape(-1, *statistics.shape[-2:]), [metric.scale for metric in self._metrics])

    def _encoded(self, rows: Rows) -> Rows:
        values = np.nan_to_num((rows - self._centre) / self._spread).clip(-_MAX_Z_SCORE, _MAX_Z_SCORE)
        return np.hstack([values, np.isnan(rows[:, :: len(USED)])], dtype=np.float32)


def _metric(name: str, jobs: JobStatistics, means: Floats) -> MetricRanges:
    sizes, is_known = abs(means[abs(means) > 0]), ~np.isnan(means)
    usual = {
        str(label): tuple(np.percentile(means[is_known & (jobs.labels == label)], (5, 95)).tolist())
        for label in np.unique(jobs.labels[is_known])
    }
    return MetricRanges(name=name, scale=0.3 * np.percentile(sizes, 10) if len(sizes) else 1, usual=usual)


class ClassDistances:
    """How far a job is from each class's training jobs. A classifier alone is often sure of a program it never saw.

    The distance to a class is that to its nearest reference job, over the features that the job has.
    Each feature counts by the logarithm of its difference in the class's spreads, so no single one decides.
    """

    def __init__(self, rows: Rows, classes: NDArray[np.intp], jobs: NDArray[np.intp], is_mature: NDArray[np.bool_]):
        """`rows` are views of `jobs`, of `classes` numbered from 0. The limit is set on the mature ones."""
        random = np.random.default_rng(0)
        self._columns = np.flatnonzero(np.arange(rows.shape[1]) % len(USED) < len(LEVELS))
        members = [random.permutation(np.flatnonzero(classes == label)) for label in range(classes.max() + 1)]
        filled = rows[:, self._columns]
        for own in members:  # What no job of a class has, such as a GPU, it does not use.
            filled[own] = np.where(np.isnan(filled[own]), _medians(filled[own]), filled[own])
        variances = np.array([filled[own].var(axis=0) for own in members])
        self._spreads = np.sqrt((variances + variances.mean(axis=0)) / 2 + _MIN_SPREAD**2)[:, None]
        size = min(max(map(len, members)), max(16, MAX_REFERENCES // len(members)))
        chosen = np.array([np.resize(own, size) for own in members])
        self._references = filled[chosen]
        checked = random.permutation(np.flatnonzero(is_mature))[:_CHECKED_ROWS]
        nearest = np.array([np.where(jobs[chosen] == jobs[r], np.inf, self._to_each(rows[r])).min(1) for r in checked])
        is_own = classes[checked, None] == np.arange(len(members))
        self._limit = _limit(nearest[is_own], np.where(is_own, np.inf, nearest).min(axis=1))

    def distances(self, rows: Rows) -> Rows:
        """Return jobs by classes, where 1 is the limit."""
        return np.array([self._to_each(row).min(axis=1) / self._limit for row in rows])

    def add_to(self, graph: Graph) -> str:
        """Do as `distances` does."""
        op, last = graph.op, np.array([-1])
        values = op("Unsqueeze", graph.pick(FEATURES, self._columns.tolist()), np.array([1, 2]))
        is_unknown = op("IsNaN", values)
        known = op("Cast", op("Not", is_unknown), to=TensorProto.FLOAT)
        offsets = op("Abs", op("Sub", op("Where", is_unknown, 0.0, values), self._references))
        terms = op("Mul", op("Log", op("Add", op("Div", offsets, self._spreads), 1.0)), known)
        nearest = op("ReduceMin", op("ReduceSum", terms, last, keepdims=0), last, keepdims=0)
        count = op("Max", op("ReduceSum", known, np.array([2, 3]), keepdims=0), 1.0)
        return op("Div", nearest, op("Mul", count, self._limit))

    def _to_each(self, row: Rows) -> Rows:
        values = row[self._columns]
        known = ~np.isnan(values)
        terms = np.log1p(abs(np.nan_to_num(values) - self._references) / self._spreads)
        return np.asarray(terms @ known.astype(np.float32) / max(1, known.sum()))


def _medians(rows: Rows) -> Rows:
    """Return each column's median, or 0 if it has no value."""
    return np.asarray(np.nanmedian(np.where(np.isnan(rows).all(axis=0), 0, rows), axis=0), np.float32)


def _limit(to_own: Rows, to_others: Rows) -> float:
    """Return the distance beyond which a job is not of a class.

    Training jobs that repeat one input are nearer to each other than a new input will be. So the limit moves towards
    the distance to other classes, which shows how far off an unknown application is.
    """
    to_own = to_own[np.isfinite(to_own)]  # A class of one job has no other.
    known = float(np.quantile(to_own, KNOWN_WITHIN)) if len(to_own) else 0.0
    others = float(np.quantile(to_others, OTHERS_WITHIN))
    return max(known, (known + 2 * others) / 3, 0.01)


def shap_weights(trainer: Trainer, classifier: Any, jobs: JobStatistics) -> Floats:
    """Return how much each metric moves each class's probability. It needs the extra `explain`."""
    import shap

    logging.getLogger("shap").setLevel(logging.ERROR)
    rows = np.random.default_rng(0).permutation(trainer.inputs(jobs.views[0]))[:_EXPLAINED_JOBS]
    if isinstance(classifier, RandomForestClassifier):
        values = shap.TreeExplainer(classifier).shap_values(rows, check_additivity=False)
    else:
        explainer = shap.KernelExplainer(classifier.predict_proba, rows[-_BACKGROUND_JOBS:])
        with warnings.catch_warnings(action="ignore"):  # Percentiles of a steady series are the same column twice.
            values = explainer.shap_values(rows, nsamples=300, silent=True)
    count = len(jobs.metrics)
    by_metric = values[:, :-count].reshape(len(rows), count, len(USED), -1).sum(axis=2) + values[:, -count:]
    return np.asarray(abs(by_metric).mean(axis=0))


def shap_summary(classes: list[str], metrics: list[str], weights: Floats) -> Iterator[str]:
    yield from ("", "SHAP summary, the metrics that move each probability most, and by how much on average:")
    for label, own in zip(classes, weights.T, strict=True):
        top = np.argsort(-own)[:_LISTED_METRICS]
        yield f"{label}: {', '.join(f'{metrics[row]} {own[row]:.3f}' for row in top)}"
