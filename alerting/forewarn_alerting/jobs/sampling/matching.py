"""Matching a reading's jobs, which have only an id and perhaps a cluster, to the attempts in the store."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress

import numpy as np

from forewarn_alerting.jobs.sampling.reading import Reading
from forewarn_alerting.jobs.sampling.signature import Floats
from forewarn_alerting.store.jobs import Attempt, Running
from forewarn_common.problems import BadValueError
from forewarn_common.slurm.hostlist import expand_hostlist


def match(
    reading: Reading, running: Sequence[Running], first_sampled: Mapping[Attempt, int]
) -> tuple[list[Running], dict[str, Floats]]:
    """Return the attempts that have series, and for each series an array with those attempts' values."""
    rows_by_id: dict[str, dict[str, int]] = defaultdict(dict)
    for index, (cluster, job_id) in enumerate(reading.jobs):
        rows_by_id[job_id][cluster] = index
    is_shared = len({cluster for cluster, _ in reading.jobs}) > 1
    starts, jobs, rows = reading.starts.tolist(), [], []
    for job in running:
        candidates = rows_by_id.get(str(job.job_id), {})
        row = candidates.get(job.cluster)
        if row is None:
            # Only one side may name the cluster. Where the source has several, the start tells whose job this is.
            fitting = [
                row
                for cluster, row in candidates.items()
                if not (cluster and job.cluster) and (not is_shared or starts[row] == job.start)
            ]
            row = fitting[0] if len(fitting) == 1 else None
        # A start after the attempt's first sample is that of a requeue, which the feed has not yet reported.
        # One before it may be this attempt's own: Slurm moves the start once a node has booted.
        if row is not None and not starts[row] > max(job.start, first_sampled.get(job.attempt, np.inf)):
            jobs.append(job)
            rows.append(row)
    is_whole = np.array([_is_whole(reading, row, job) for row, job in zip(rows, jobs, strict=True)], bool)
    values = {name: np.where(is_whole, totals[rows], np.nan) for name, totals in reading.totals.items()}
    values |= {name: levels[rows] for name, levels in reading.levels.items()}
    values["cpu_efficiency"] = values["cpus_busy"] / np.array([job.cpus or np.nan for job in jobs])
    return jobs, values


def _is_whole(reading: Reading, row: int, job: Running) -> bool:
    """Tell whether sums cover the whole job. A node that answers but has no series of it runs none of its steps."""
    name = reading.jobs[row]
    reporting = reading.nodes[name]
    if len(reporting) >= job.node_count:
        return True
    with suppress(BadValueError):
        return all((name[0], node) in reading.nodes_up for node in set(expand_hostlist(job.nodes)) - set(reporting))
    return False
