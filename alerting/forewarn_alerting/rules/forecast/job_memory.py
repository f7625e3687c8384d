"""A forecast of jobs' shares of their memory limits, corrected by what earlier jobs of the same array or name did."""

import math
from collections.abc import Awaitable, Callable, Collection, Iterator, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

from forewarn_alerting.rules.condition import Finding, Prediction
from forewarn_alerting.rules.forecast.condition import FORECAST_VARIABLES, Forecast
from forewarn_alerting.rules.forecast.outlook import Outlook
from forewarn_alerting.rules.job_owners import job_of
from forewarn_alerting.series.columns import label_keys, positions
from forewarn_alerting.series.gauges import Gauge
from forewarn_alerting.series.labels import Labels
from forewarn_alerting.series.source import Vector

EARLIER_DEATHS = Gauge(
    "forewarn_forecast_earlier_deaths",
    "How many earlier jobs like this one ran out of memory. Present only if all of them did.",
)
JOB_MEMORY_VARIABLES = {**FORECAST_VARIABLES, "earlier_deaths": EARLIER_DEATHS}

MIN_TIME_LEFT = 60.0
# A job may outdo the earlier peaks by this share of them, but by no more than this share of the room that they left.
OVER_PEAK, OF_ROOM = 1 / 10, 1 / 3


class Precedent(NamedTuple):
    """What the earlier jobs like a running one did: either all ran out of memory, or none did."""

    deaths: int = 0
    dies_at: float = math.inf
    """When this job will have run for as long as they usually did."""
    peak: float = 0.0
    """The most that any of those that lived used, as a share of this job's limit."""


LikeJobs = Callable[[str, Collection[str], float], Awaitable[Mapping[str, Precedent]]]
"""Takes a value of the label `cluster`, some job ids and the time, and never raises.

It returns the precedents of those jobs and of every other whose like all died, and may add more.
"""


async def no_like_jobs(_cluster: str, _job_ids: Collection[str], _now: float) -> Mapping[str, Precedent]:
    return {}


class JobMemoryForecast(Forecast):
    """It corrects the forecast itself, so the metrics, and exported rules with them, agree with the alert."""

    gauges = (*Forecast.gauges, EARLIER_DEATHS)
    served_variables = JOB_MEMORY_VARIABLES

    def __init__(self, expr: str, like_jobs: LikeJobs, **settings: Any) -> None:
        super().__init__(expr, **settings)
        self._like_jobs = like_jobs
        self._deaths: dict[tuple[str, str], int] = {}

    async def _correct(self, outlook: Outlook, now: float) -> None:
        series, values, found = outlook.table.series, outlook.table.numbers, outlook.found
        cluster_keys, job_keys = series.keys(["cluster"]), series.keys(["job_id"])
        is_near, deaths = self._is_near(found), {}
        for cluster in set(series.column("cluster").texts.tolist()):
            is_open = (cluster_keys == label_keys("cluster", [cluster])) & (values < self.limit)
            near = series.take((is_open & is_near).nonzero()[0]).texts("job_id")
            precedents = list((await self._like_jobs(cluster, near, now)).items())
            places = positions(label_keys("job_id", [job_id for job_id, _ in precedents]), job_keys)
            for row in (is_open & (places >= 0)).nonzero()[0].tolist():
                job_id, (died, dies_at, peak) = precedents[places[row]]
                if died:
                    deaths[cluster, job_id] = died
                    if found.probability[row] < self.confidence:
                        # Laplace's rule of succession.
                        found.probability[row] = max(found.probability[row], (died + 1) / (died + 2))
                        found.time_left[row] = max(dies_at - now, MIN_TIME_LEFT)
                elif peak < self.limit and values[row] <= peak + min(OVER_PEAK * peak, OF_ROOM * (self.limit - peak)):
                    found.probability[row], found.time_left[row] = 0, math.inf
        self._deaths = deaths

    def samples(self) -> Iterator[tuple[Gauge, Vector]]:
        yield from super().samples()
        yield EARLIER_DEATHS, {labels: died for labels in self.near if (died := self._deaths.get(job_of(labels)))}

    def _finding(self, labels: Labels, seen: Prediction) -> Finding:
        finding = super()._finding(labels, seen)
        return replace(finding, variables={**finding.variables, "earlier_deaths": self._deaths.get(job_of(labels), 0)})
