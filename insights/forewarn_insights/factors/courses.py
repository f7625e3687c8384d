"""The course of each series over a job's run, for failed jobs beside completed ones."""

from collections import defaultdict
from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from forewarn_alerting.jobs.sampling.samples import Samples
from forewarn_alerting.jobs.sampling.summaries import SERIES
from forewarn_alerting.store.store import Store
from forewarn_common.progress import with_progress
from forewarn_insights.factors.associations import Boxes, series_title, series_unit
from forewarn_insights.factors.statistics import Floats

MAX_JOBS = 5000
"""Of each outcome, the newest."""
MIN_SAMPLES = 3
PLACES = np.linspace(0, 1, 21)
"""The shares of a run at which jobs are compared. By the clock, the later points would have only the long jobs."""


class Band(NamedTuple):
    """The quartiles of one outcome's jobs, at each of PLACES where any has a value."""

    jobs: int
    places: Floats
    low: Floats
    median: Floats
    high: Floats


class Course(NamedTuple):
    series: str
    title: str
    unit: str
    completed: Band
    failed: Band

    @property
    def axis(self) -> Boxes:
        """Return an axis that begins at 0 and holds both bands. Only the medians decide if it is logarithmic."""
        completed, failed = (
            [0, *sorted(np.quantile(band.median, (0.25, 0.75)).tolist()), float(band.high.max())]
            for band in (self.completed, self.failed)
        )
        return Boxes(completed, failed, self.unit)

    def points(self, band: Band, *, outline: bool = False) -> str:
        """Return the median, or the outline of the middle half, as SVG's points in a square of 100."""
        places = np.append(band.places, band.places[::-1]) if outline else band.places
        values, axis = np.append(band.high, band.low[::-1]) if outline else band.median, self.axis
        return " ".join(f"{100 * x:.0f},{100 - 100 * axis.place(y):.0f}" for x, y in zip(places, values, strict=True))


class Courses(NamedTuple):
    found: list[Course]
    not_measured: list[str]
    """The titles of the series that only one outcome has, or neither."""
    unvarying: list[str]


def courses_of(store: Store, since: float, failures: Collection[str]) -> Courses:
    runs: dict[bool, list[Floats]] = defaultdict(list)
    for _, end, state, raw in with_progress(store.usage.finished(), "Reading samples"):
        has_failed = state in failures
        is_wanted = end >= since and (has_failed or state == "COMPLETED") and len(runs[has_failed]) < MAX_JOBS
        if is_wanted and (samples := Samples.from_bytes(raw)):
            samples = samples.part(samples.times <= end)  # A job's series can outlive it by a poll or two.
            if len(samples.times) >= MIN_SAMPLES:
                runs[has_failed].append(_at_places(samples))
    outcomes = [np.array(runs[has_failed]).reshape(-1, len(SERIES), len(PLACES)) for has_failed in (False, True)]
    courses = Courses([], [], [])
    for row, series in enumerate(SERIES):
        completed, failed = (_band(values[:, row]) for values in outcomes)
        if not (completed and failed):
            courses.not_measured.append(series_title(series))
        elif np.ptp(np.concatenate([completed.low, completed.high, failed.low, failed.high])) == 0:
            courses.unvarying.append(series_title(series))
        else:
            courses.found.append(Course(series, series_title(series), series_unit(series), completed, failed))
    return courses


def _at_places(samples: Samples) -> Floats:
    """Return SERIES by PLACES: the sample that is nearest to each place, between the first and the last."""
    times = samples.times
    nearest = np.interp(times[0] + PLACES * (times[-1] - times[0]), times, np.arange(len(times))).round()
    return samples.of(SERIES).values[:, nearest.astype(np.intp)]


def _band(values: Floats) -> Band | None:
    is_known = np.isfinite(values)
    # A rate is unknown at first. The few jobs that have one so early would not stand for the rest.
    jobs = int(is_known.any(axis=1).sum())
    columns = 2 * is_known.sum(axis=0) >= jobs
    if not jobs or columns.sum() < 2:
        return None
    quartiles = np.nanquantile(np.where(is_known, values, np.nan)[:, columns], (0.25, 0.5, 0.75), axis=0)
    return Band(jobs, PLACES[columns], *quartiles)
