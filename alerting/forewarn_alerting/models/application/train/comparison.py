"""Comparing the candidates on later jobs, and training the best on all."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.metrics import f1_score, precision_recall_fscore_support

from forewarn_alerting.models.application.model import ApplicationModel
from forewarn_alerting.models.application.train.examples import SHARES, Examples
from forewarn_alerting.models.application.train.fitting import CANDIDATES, Lesson
from forewarn_alerting.training.split import held_out_jobs
from forewarn_common.config.applications import UNKNOWN
from forewarn_common.text import aligned, counted

MOST_CLASSES = 100
_SHOWN_IDS = 10


class UnteachableError(Exception):
    pass


@dataclass(frozen=True)
class Outcome:
    raw: bytes
    report: list[str]
    """Its first line sums it up."""
    lesson: Lesson
    classifier: Any


def compare_and_train(examples: Examples) -> Outcome:
    """Raises UnteachableError or ExportError."""
    jobs = examples.labelled()
    if any(examples.labels) and not len(jobs.ids):
        raise UnteachableError("no labelled job has a value; a counter needs two samples to give one")
    _require_classes(Counter(jobs.labels.tolist()))
    earlier, later = jobs.split()
    trial = Lesson(earlier)
    fitted = {name: trial.fit(name) for name in CANDIDATES}
    guesses = {
        name: [np.array(trial.classes)[classifier.predict(trial.inputs(view))] for view in later.views]
        for name, classifier in fitted.items()
    }
    figures = {name: [macro_f1(later.labels, guess) for guess in each] for name, each in guesses.items()}
    best = max(figures, key=lambda name: round(sum(figures[name]), 6))
    called = ApplicationModel(trial.export(best, fitted[best], later.views[0])).answers(later.views[0]).labels
    lesson = Lesson(jobs)
    classifier = lesson.fit(best)
    raw = lesson.export(best, classifier, later.views)
    report = [
        f"Kept the {best}, trained on {len(jobs.ids):,} jobs of {len(lesson.classes)} applications, "
        f"with {counted(len(jobs.metrics), 'metric')}.",
        "",
        f"Macro-F1 on {held_out_jobs(len(later.ids), jobs.starts)}, held out, by the share of each run that was seen:",
        *aligned(
            ("CANDIDATE", *(f"{share:.0%}" for share in SHARES)),
            [(name, *(f"{figure:.3f}" for figure in each)) for name, each in figures.items()],
        ),
        "",
        f"The {best} on those, with `{UNKNOWN}` as a miss: macro-F1 {macro_f1(later.labels, called):.3f}.",
        *_per_class(jobs, later, called),
        *_the_rest(ApplicationModel(raw), examples.part(examples.labels == "")),
    ]
    return Outcome(raw, report, lesson, classifier)


def macro_f1(truth: Any, called: Any) -> float:
    return float(f1_score(truth, called, labels=np.unique(truth), average="macro", zero_division=0))


def _require_classes(sizes: Counter[str]) -> None:
    if len(sizes) < 2:
        raise UnteachableError(f"only `{min(sizes)}` has labelled jobs" if sizes else "no job has a label")
    if len(sizes) > MOST_CLASSES:
        raise UnteachableError(f"there are {len(sizes):,} labels, and the limit is {MOST_CLASSES}")
    if max(sizes.values()) < 2:
        raise UnteachableError("no label has a second job to be tested on")


def _per_class(jobs: Examples, later: Examples, called: list[str]) -> Iterator[str]:
    classes, sizes = np.unique(jobs.labels, return_counts=True)
    *shares, _, tested = precision_recall_fscore_support(later.labels, called, labels=classes, zero_division=np.nan)
    unsure = Counter(truth for truth, label in zip(later.labels, called, strict=True) if label == UNKNOWN)
    rows = [
        (label, f"{size:,}", f"{count:.0f}", f"{unsure[label]}", *("-" if s != s else f"{s:.3f}" for s in own))
        for label, size, count, *own in zip(classes, sizes, tested, *shares, strict=True)
    ]
    return aligned(("APPLICATION", "JOBS", "TESTED", "UNKNOWN", "PRECISION", "RECALL"), rows)


def _the_rest(model: ApplicationModel, rest: Examples) -> Iterator[str]:
    if not len(rest.ids):
        return
    ids = defaultdict(list)
    for job_id, label in zip(rest.ids, model.answers(model.own_part(rest.views[0], rest.metrics)).labels, strict=True):
        ids[label].append(job_id)
    yield from ("", f"What it makes of {counted(len(rest.ids), 'job')} with no label:")
    for label, own in sorted(ids.items()):
        more = f" and {len(own) - _SHOWN_IDS:,} earlier" * (len(own) > _SHOWN_IDS)
        yield f"{label}: {', '.join(own[-_SHOWN_IDS:])}{more}"
