"""Asking a source for the nodes' signals: now, or over its past."""

import asyncio
import math
from collections import defaultdict
from collections.abc import AsyncIterator

from forewarn_alerting.models.node_anomaly.features import Query, sample_of
from forewarn_alerting.rules.model import Score
from forewarn_alerting.series.source import Source, Vector
from forewarn_alerting.store.node_samples import Sample, capacity

USUAL_STEP = 300.0
SAMPLES_IN_A_DAY = 288
# The answer to one query is parsed on the event loop.
POINTS_AT_ONCE = 25_000


def step_for(span: float, interval: float) -> float:
    """Give the seconds between samples. Less than a day is sampled as finely as a day would be."""
    return max(interval, min(USUAL_STEP, span / SAMPLES_IN_A_DAY))


async def sample_now(source: Source, window: int, now: float) -> Sample | None:
    """Give None if no node answers."""
    answers = {}
    for query in Query:
        answers[query] = await source.instant(query.over(window), now)
        if not answers[Query.MEMORY]:
            return None
    return await asyncio.to_thread(sample_of, now, answers)


async def in_service(scores: list[Score], source: Source, window: int, now: float) -> list[Score]:
    excused = await source.instant(Query.EXCUSED.over(window), now) if scores else {}
    return [score for score in scores if score.labels not in excused]


async def samples_before(
    source: Source, window: int, end: float, span: float, step: float
) -> AsyncIterator[list[Sample]]:
    """Go back from `end` a piece at a time, for no more samples than the store would keep."""
    done, nodes = 0, 0
    while (left := min(math.floor(span / step), capacity(nodes)) - done) > 0:
        count = min(left, SAMPLES_IN_A_DAY, max(1, POINTS_AT_ONCE // max(nodes, 1)))
        last = end - (done + 1) * step
        # A quarter of a step more, so that rounding cannot lose the last one.
        times = last - (count - 1) * step, last + step / 4, step
        counts = await source.range(f"count({Query.MEMORY.over(window)})", *times)
        if (most := int(max((vector[()] for vector in counts.values()), default=0))) > nodes:
            nodes = most
            continue  # With a shorter piece, if need be.
        done += count
        if counts:
            answers: dict[float, dict[Query, Vector]] = defaultdict(lambda: {query: {} for query in Query})
            for query in Query:
                for time, vector in (await source.range(query.over(window), *times)).items():
                    answers[time][query] = vector
            yield [await asyncio.to_thread(sample_of, time, answers[time]) for time in sorted(counts)]
