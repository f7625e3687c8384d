"""Finding the incidents and checkpoints in what has been imported, so that neither counts against a job's owner."""

import math

from forewarn_alerting.incidents.search import find_incidents, record_blame
from forewarn_alerting.jobs.checkpoints import find_checkpoints
from forewarn_alerting.store.store import Store
from forewarn_common.progress import with_progress

MONTH = 30 * 86400
LATE_EVIDENCE = 86400
"""How long after a span the evidence for an incident in it may have come."""


class ImportedSpans:
    """The times of an import, by cluster and month. One month is searched at a time, which bounds the memory."""

    def __init__(self) -> None:
        self._spans: dict[tuple[str, int], tuple[float, float]] = {}

    def add(self, cluster: str, time: float) -> None:
        first, last = self._spans.get(key := (cluster, int(time // MONTH)), (time, time))
        self._spans[key] = min(first, time), max(last, time)

    def search(self, store: Store, planned_reasons: str | None) -> int:
        """Mark the victims and checkpoints in the store, and return the number of incidents."""
        count, counted_until = 0, dict[str, float]()
        for (cluster, month), (first, last) in with_progress(sorted(self._spans.items()), "Finding incidents"):
            until = last + LATE_EVIDENCE
            incidents = find_incidents(store, cluster, first, until, planned_reasons=planned_reasons)
            record_blame(store, incidents)
            store.chains.mark(cluster, find_checkpoints(store, cluster, first, until))
            # An incident can reach over two months, and counts in the one in which it began.
            counted_from = counted_until.get(cluster, -math.inf)
            counted_until[cluster] = (month + 1) * MONTH if (cluster, month + 1) in self._spans else until
            count += sum(counted_from <= each.starts_at < counted_until[cluster] for each in incidents)
        return count
