"""The page of the similarity network: finished jobs by their writes and I/O wait, and where they fail."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from forewarn_alerting.models.job_risk.table import verdicts
from forewarn_alerting.rules.forecast.history import Floats
from forewarn_common.config.settings import JobRiskConfig
from forewarn_insights.efficiency.wording import listed
from forewarn_insights.web.history import History
from forewarn_insights.web.regions import Flags, Region, failure_prone
from forewarn_insights.web.rendering import amount, percent
from forewarn_insights.web.visit import Facts, NotFoundError, Visit

LATEST_JOBS, MOST_DRAWN, LINKS_OF_A_JOB = 10_000, 800, 2
NEARBY = 0.15
"""As a share of the drawing's edge."""


class Axis(NamedTuple):
    name: str
    series: str
    floor: float
    """The scale is logarithmic, and whatever is under this is as good as none."""
    decades: int
    spell: Callable[[float], str]

    def cuts(self) -> Floats:
        return np.array(
            [float(f"{self.floor * n * 10**power:.1g}") for power in range(self.decades) for n in (1, 2, 5)]
        )

    def height(self, values: Floats) -> Floats:
        return np.asarray(np.log1p(np.maximum(values, 0) / self.floor))


AXES = (
    Axis("network writes", "network_bytes_per_second", 1e4, 7, partial(amount, unit="B/s")),
    Axis("local writes", "local_bytes_per_second", 1e4, 7, partial(amount, unit="B/s")),
    Axis("I/O wait", "io_wait", 0.01, 2, percent),
)


class Told(NamedTuple):
    letter: str
    where: str
    jobs: int
    failed: int
    users: int
    commonest: str
    typical: str


async def network_page(visit: Visit) -> Facts:
    def facts() -> Facts:
        config = visit.view.config
        with visit.history() as history:
            names = history.clusters()
            cluster = visit.choices["cluster"] or ("" if "" in names else config.cluster)
            if cluster not in names:
                if visit.choices["cluster"]:
                    raise NotFoundError(f"The store has no jobs of the cluster {cluster}.")
                cluster = next(iter(names), "")
            return {"clusters": names, "cluster": cluster} | _network(history, cluster, config.alerter.job_risk)

    return await visit.work(facts)


def _network(history: History, cluster: str, settings: JobRiskConfig) -> Facts:
    has_failed = verdicts(settings.failure_states)
    jobs = [
        job for job in history.sampled(cluster, (axis.series for axis in AXES), LATEST_JOBS) if job[2] in has_failed
    ]
    values = np.array([job[4:] for job in jobs], float).reshape(-1, len(AXES)).T
    known = np.isfinite(values)
    # An axis that few jobs have would cost all the others their place.
    measured = known.sum(axis=1) > known.sum(axis=1).max() / 4
    whole = known[measured].all(axis=0)
    lacking = [axis.name for axis, has in zip(AXES, measured, strict=True) if not has]
    if measured.sum() < 2 or not whole.any():
        return {"lacking": lacking or [axis.name for axis in AXES], "drawing": None}
    jobs, values = [jobs[row] for row in np.flatnonzero(whole)], np.where(measured[:, None], values[:, whole], 0)
    failed = np.array([has_failed[job[2]] for job in jobs])
    regions = failure_prone(values, failed, [axis.cuts() for axis in AXES])
    elsewhere = ~np.any([np.zeros_like(failed), *(region.members for region in regions)], axis=0)
    worst = failed & regions[0].members if regions else failed
    return {
        "lacking": lacking,
        "job_count": len(jobs),
        "regions": [
            _told(letter, region, jobs, failed, measured) for letter, region in zip("ABC", regions, strict=False)
        ],
        "elsewhere": (int(elsewhere.sum()), int(failed[elsewhere].sum())),
        "states": sorted({job[2] for job in jobs[:MOST_DRAWN]}),
        "drawing": {"cluster": cluster}
        | _drawing(
            jobs[:MOST_DRAWN], values[:, :MOST_DRAWN], worst[:MOST_DRAWN], measured, regions, settings.similarity
        ),
    }


def _told(letter: str, region: Region, jobs: Sequence[Any], failed: Flags, measured: Flags) -> Told:
    bounds = [
        f"{axis.name} of {axis.spell(low)} or more" if low > 0 else f"{axis.name} under {axis.spell(high)}"
        for axis, (low, high) in zip(AXES, region.bounds, strict=True)
        if math.isfinite(low) or math.isfinite(high)
    ]
    lost = [jobs[row] for row in np.flatnonzero(region.members & failed).tolist()]
    states = sorted(job[2] for job in lost)
    commonest = max(dict.fromkeys(states), key=states.count)
    users = len({job[3] for job in lost if job[3]})
    medians = np.median(np.array([job[4:] for job in lost], float), axis=0)
    typical = [
        f"{axis.name} of {axis.spell(each)}" for axis, each, has in zip(AXES, medians, measured, strict=True) if has
    ]
    return Told(letter, listed(bounds), int(region.members.sum()), len(lost), users, commonest, listed(typical))


def _drawing(
    jobs: Sequence[Any], values: Floats, worst: Flags, measured: Flags, regions: Sequence[Region], least: float
) -> Facts:
    """Places are in a cube from 0 to 1. `worst` are the jobs to zoom in on."""
    tops = np.maximum(values.max(axis=1), [axis.floor for axis in AXES])

    def placed(rows: Floats) -> Floats:
        heights = [axis.height(row) / axis.height(top) for axis, row, top in zip(AXES, rows, tops, strict=True)]
        return np.asarray(np.clip(heights, 0, 1).T.round(3))

    places = placed(values)
    return {
        "axes": [
            (axis.name, f"0 to {axis.spell(top)}" if has else "not measured")
            for axis, top, has in zip(AXES, tops.tolist(), measured, strict=True)
        ],
        "jobs": [(*place, job[0], job[2]) for place, job in zip(places.tolist(), jobs, strict=True)],
        "links": _links(places, least),
        "focus": _focus(places[worst] if worst.any() else places),
        "regions": [placed(np.array(region.bounds)).tolist() for region in regions],
    }


def _focus(places: Floats) -> list[float]:
    """Give the place that has most others around it. A mean could lie between two crowds."""
    neighbours = (((places[:, None] - places) ** 2).sum(axis=2) < NEARBY**2).sum(axis=1)
    return list(places[neighbours.argmax()].tolist())


def _links(places: Floats, least: float) -> list[tuple[int, int]]:
    """Link each job to the nearest of those whose z-scores have a cosine of `least` or more with its own."""
    scores = (places - places.mean(axis=0)) / np.maximum(places.std(axis=0), 1e-6)
    products, squares = scores @ scores.T, (scores**2).sum(axis=1)
    is_alike = products > least * np.sqrt(np.outer(squares, squares))
    np.fill_diagonal(is_alike, False)
    nearest = np.where(is_alike, squares - 2 * products, np.inf).argsort(axis=1)[:, :LINKS_OF_A_JOB].tolist()
    return sorted({(min(a, b), max(a, b)) for a, others in enumerate(nearest) for b in others if is_alike[a, b]})
