"""What a bad node means for jobs' risks: it endangers the jobs on it, and its victims say nothing of their owners.

The trained models give the chance that a job fails through a fault of its own. The public histories name no nodes,
and victims are left out of training, so the node's part is a rule of thumb that is added afterwards.
"""

from typing import NamedTuple

import numpy as np

from forewarn_alerting.models.job_risk.features import FeatureBatch
from forewarn_alerting.models.job_risk.history import JobHistoryIndex
from forewarn_alerting.models.job_risk.table import NONE, OUTCOMES, Floats, Indices, Mask, codes_of
from forewarn_common.durations import HOUR

MEMORY = 6 * HOUR
"""How long a node's victims are held against it."""
EVEN_ODDS = 4
"""The number of victims after which a node is as likely as not to fail the next job."""
QUICK = 300
"""A black hole's victims die within this many seconds."""
MARGIN = 45
SAME_SUBMISSION = 60
MANY = 3


class NodeRisk(NamedTuple):
    """For each moment, of the job's worst node."""

    chance: Floats
    victims: Indices
    """Those that ended in the same second count as one."""

    def added_to(self, own_risk: Floats) -> Floats:
        return np.asarray(own_risk + (1 - own_risk) * self.chance)


def node_risk(batch: FeatureBatch) -> NodeRisk:
    """Estimate the chance that a node which is known to have failed jobs fails these too.

    It halves with each hour and each completed job since the node's last victim, and each QUICK that the job has run.
    """
    history, nodes, now = batch.history, batch.nodes, batch.now[:, None]
    blamed = history.events["node", "blamed"]
    victims, last = blamed.before(nodes, now) - blamed.before(nodes, now - MEMORY), blamed.last_before(nodes, now)
    since = batch.jobs_by["node"].window(nodes, history.rank_at(last), history.rank_at(now))
    halvings = (now - last) / HOUR + since.labelled - since.failed + batch.elapsed[:, None] / QUICK
    chances = victims / (victims + EVEN_ODDS) * 0.5**halvings
    worst = np.arange(len(nodes)), chances.argmax(axis=1)
    return NodeRisk(chances[worst], victims[worst])


def suspected_victims(history: JobHistoryIndex, current: Indices, now: float) -> Mask:
    """Pick the quick failures that look like a node's doing, though that has not been proved.

    Proof takes a minute or more, and may never come. Meanwhile they are no ground for warning their owner.
    `current` are the rows that are being scored. Once all of a submission is over, its failures count again.
    """
    table = history.table
    submission, nodes = _submissions(history), table.keys["nodes"]
    died = (table.outcome == OUTCOMES.index("FAILED")) & (table.run_time <= QUICK) & (nodes != NONE)
    suspected = _confined(history, submission, died & np.isin(submission, submission[current]), now)
    # Where there is nothing to compare a user's failures with, others' failures on the same node speak for them.
    lately = died & (table.end >= now - QUICK)
    _, one_of_each_user = np.unique(codes_of(nodes[lately], table.keys["user"][lately]), return_index=True)
    for signs in (nodes[lately & suspected], nodes[lately][one_of_each_user]):
        suspected |= lately & np.isin(nodes, np.flatnonzero(np.bincount(signs) >= MANY))
    return suspected


def _submissions(history: JobHistoryIndex) -> Indices:
    """Number the sets of like jobs: an array, or one script that was submitted again and again with no pause."""
    table, keys = history.table, history.requested_keys
    alike = np.where(keys["script"] == NONE, keys["request"], keys["script"])
    alike = np.where(table.keys["array"] == NONE, alike, keys["array"])
    order = np.lexsort((table.submit, alike))
    is_new = (np.diff(alike[order]) != 0) | (np.diff(table.submit[order]) > SAME_SUBMISSION)
    numbers = np.zeros(len(table), np.intp)
    numbers[order[1:]] = is_new.cumsum()
    return numbers


def _confined(history: JobHistoryIndex, submission: Indices, died: Mask, now: float) -> Mask:
    """Pick the deaths on a submission's bad nodes, if it lives on at least as many others."""
    table = history.table
    first_start, longest = np.full(len(table), np.inf), np.zeros(len(table))
    np.minimum.at(first_start, submission[died], table.start[died])
    np.maximum.at(longest, submission[died], table.run_time[died])
    has_completed = table.outcome == OUTCOMES.index("COMPLETED")
    lives = (table.start < np.inf) & (table.keys["nodes"] != NONE) & (has_completed | np.isinf(table.end))
    lives &= table.end >= first_start[submission]
    has_outlived = has_completed | (now - table.start >= 2 * longest[submission] + MARGIN)
    worked = lives & has_outlived & (table.start >= first_start[submission])

    # A place is one submission's share of one node.
    _, example, place = np.unique(codes_of(submission, table.keys["nodes"]), return_index=True, return_inverse=True)
    deaths = np.bincount(place, died)
    is_bad = deaths > np.bincount(place, worked)
    is_good = ~is_bad & (np.bincount(place, lives) > 0)
    bad, good = (np.bincount(submission[example], which)[submission] for which in (is_bad, is_good))
    # Tasks that fail one here and one there point to no node.
    return np.asarray(died & is_bad[place] & (bad <= good) & ((bad == 1) | (deaths[place] > 1)))
