"""How the risks that were given live have turned out."""

from collections import Counter
from collections.abc import Collection
from typing import NamedTuple

from forewarn_alerting.models.job_risk.table import verdicts
from forewarn_alerting.store.store import Store

LATEST_JOBS = 10_000


class TrackRecord(NamedTuple):
    at: str
    jobs: int
    precision: float | None
    recall: float | None


def track_records(store: Store, failures: Collection[str], threshold: float) -> list[TrackRecord]:
    has_failed, counts = verdicts(failures), {"submit": Counter[tuple[bool, bool]](), "start": Counter()}
    for cluster in store.jobs.clusters():
        for state, *risks in store.risks.of_last_ended(cluster, LATEST_JOBS):
            for count, risk in zip(counts.values(), risks, strict=True):
                if risk is not None and state in has_failed:
                    count[risk > threshold, has_failed[state]] += 1
    records = []
    for at, count in counts.items():
        caught = count[True, True]
        flagged, failed = caught + count[True, False], caught + count[False, True]
        records.append(
            TrackRecord(at, count.total(), caught / flagged if flagged else None, caught / failed if failed else None)
        )
    return records
