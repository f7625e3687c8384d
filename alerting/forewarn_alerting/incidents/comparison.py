"""Weighing whether a node's failures are its own fault, by comparing like with like.

Two innocent explanations must both be unlikely: that the failures are chance, at each user's usual rate, and that the
users' scripts are broken. Weights are natural logarithms of how much better a bad node explains what happened.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from itertools import pairwise
from statistics import median
from typing import NamedTuple

from forewarn_alerting.incidents.runs import USER_PAST, Outline, Run, Runs, long_enough, started
from forewarn_common.slurm.jobs import Job

# Chance has a try at every job, and broken scripts have far fewer. So the first limit is the higher.
AGAINST_CHANCE = 15.0
AGAINST_SCRIPTS = 9.0
MIN_VICTIMS = 3
MIN_VICTIMS_OF_ONE_USER = 10

_SCRIPTS = {0.03: 0.70, 0.2: 0.17, 0.5: 0.06, 0.8: 0.03, 0.99: 0.04}
"""The share of a submission's jobs that fail on healthy nodes, and how common such submissions are."""
_BAD_NODES = {0.99: 0.65, 0.7: 0.15}
"""The same for a bad node. The rest of the time, its fault does not touch this user's jobs."""
_UNTOUCHED = 1 - sum(_BAD_NODES.values())
_USUAL_RATE, _LOWEST_RATE = 0.1, 0.03
_QUICK, _TOGETHER, _SAME_SUBMISSION = 300, 30, 10
_MOST_FOR_ONE_JOB, _MOST_FOR_ONE_USER, _MOST_FOR_TIMING = 1.5, 5.5, 4.0


class Verdict(NamedTuple):
    weight: float
    victims: list[Run]
    survivors_elsewhere: Mapping[str, int]
    """By user."""


class _Case(NamedTuple):
    """What one user's jobs say of the node."""

    failures: Sequence[Run]
    against_chance: float
    against_scripts: float
    survivors_elsewhere: int


def could_convince(failures: Sequence[Outline]) -> bool:
    """Tell, from the failures alone, whether they are worth comparing with other jobs."""
    if len(failures) < MIN_VICTIMS:
        return False
    users = len({run.user for run in failures})
    return len(failures) >= MIN_VICTIMS_OF_ONE_USER if users == 1 else _most_against_chance(failures) >= AGAINST_CHANCE


def _most_against_chance(failures: Sequence[Outline]) -> float:
    return -math.log(_LOWEST_RATE) * len(failures) + _MOST_FOR_TIMING * len(_killed_together(failures))


def judge(runs: Runs, node: str, on_node: Sequence[Outline], failures: Sequence[Run], now: float) -> Verdict | None:
    """Return the failures that were the node's fault, if the evidence at this moment is enough.

    `on_node` has all that the node started meanwhile, in that order.
    """
    usual = median(run.seconds for run in failures)
    first_end = failures[0].end
    # One that ran far longer than the rest, and died at another time, may have died of something else.
    failures = [run for run in failures if run.seconds <= max(10 * usual, _QUICK) or run.end - first_end <= _TOGETHER]
    by_user: dict[str, list[Run]] = defaultdict(list)
    for run in failures:
        by_user[run.user].append(run)
    together = _killed_together(failures)
    # A job that started before the first failure was seen may have started before the fault.
    began = min(max(run.start, run.end - _QUICK) for run in failures)
    here = started(on_node, began, failures[-1].end)
    untouched = {run.user for run in here if run.has_survived(now, long_enough(usual))} - by_user.keys()
    against = -math.log(_UNTOUCHED) * len(untouched)
    # The longer the wait for the next failure, or for the next user's, the less of a coincidence it is.
    waits = [(later, math.log1p((later.end - run.end) / 600) / 2) for run, later in pairwise(failures)]
    for_chance = against + sum(weight for _, weight in waits)
    for_scripts = against + sum(weight for run, weight in waits if run is by_user[run.user][0])

    may_be_bad = _fails_many_users(runs, max(first_end, now - 3 * _QUICK), now) if len(by_user) >= 3 else None
    cases = [_case(runs, node, own, began, now, together.get(user, 0), may_be_bad) for user, own in by_user.items()]
    weight = sum(case.against_scripts for case in cases) - for_scripts
    if weight < AGAINST_SCRIPTS or sum(case.against_chance for case in cases) - for_chance < AGAINST_CHANCE:
        return None
    # A user whose jobs fail everywhere is no victim of this node.
    cases = [case for case in cases if case.against_scripts > 0.5]
    victims = [run for case in cases for run in case.failures]
    companions = Counter(other for run in victims for other in run.nodes if other != node)
    if len(victims) < MIN_VICTIMS or max(companions.values(), default=0) > 0.8 * len(victims):
        return None
    return Verdict(weight, victims, {case.failures[0].user: case.survivors_elsewhere for case in cases})


def _case(
    runs: Runs,
    node: str,
    failures: Sequence[Run],
    began: float,
    now: float,
    timing: float,
    may_be_bad: Callable[[str], bool] | None,
) -> _Case:
    user, first_start = failures[0].user, min(run.start for run in failures)
    seconds = sorted(run.seconds for run in failures)
    enough, is_like = long_enough(seconds[len(seconds) * 9 // 10]), _likeness([run.job for run in failures])
    # The user's runs are bounded, so those from before and those since are asked for separately.
    past = runs.started_by(user, first_start - USER_PAST, first_start - 1)
    like = [run for run in (*past, *runs.started_by(user, first_start, now)) if is_like(run.job)]
    survivors = [run for run in like if run.has_survived(now, enough)]
    worked_here = [run for run in survivors if node in run.nodes]
    lived = [run for run in survivors if node not in run.nodes]
    died = _died_on_good_nodes([run for run in like if run.has_failed(now) and node not in run.nodes], lived)
    died = [run for run in died if not (may_be_bad and any(map(may_be_bad, run.nodes)))]
    # If it fails now, how it did long ago is no excuse for the script.
    if died_since := [run for run in died if run.start >= first_start]:
        died, lived = died_since, [run for run in lived if run.start >= first_start]
    failed, passed = len(failures), sum(began <= run.start <= failures[-1].end for run in worked_here)

    ended = [run for run in past[-100:] if run.end < first_start and node not in run.nodes and not is_like(run.job)]
    recent_failures = sum(run.has_failed(now) for run in ended)
    rate = max(_rate(recent_failures, len(ended)), _rate(len(died), len(died) + len(lived)), _LOWEST_RATE)
    # The user's other jobs say a little of this submission: at most a third of what one of its own jobs says.
    share = 1 / 3 / max(len(ended), 10)
    elsewhere = len(died) + share * recent_failures, len(lived) + share * (len(ended) - recent_failures)
    healthy = _log_chance(_SCRIPTS, failed + elsewhere[0], passed + elsewhere[1]) - _log_chance(_SCRIPTS, *elsewhere)
    against_scripts = _against(healthy, failed, passed)
    if median(seconds) <= _QUICK and against_scripts > 1:  # Half of all failures are quick, but most of a black hole's.
        against_scripts += math.log(2)
    # If a submission's last jobs have no input, they all fail on whichever node came free first. So one must have
    # started elsewhere since, unless they are an array that this node has never run well.
    failing_since = min(max(run.start, run.end - enough) for run in failures)
    is_array = all(run.job.array_job_id is not None for run in failures)
    is_fair = any(run.start >= failing_since for run in lived) or (is_array and not worked_here)
    if not (failed >= MIN_VICTIMS_OF_ONE_USER and is_fair and len(lived) >= max(2, 4 * len(died))):
        # It takes other users' jobs too. Any user may have one job fail just while another's broken script runs.
        against_scripts = min(against_scripts, _MOST_FOR_ONE_JOB if failed == 1 else _MOST_FOR_ONE_USER)
    against_chance = _against(_log_chance({rate: 1}, failed, passed), failed, passed)
    return _Case(failures, against_chance + timing, against_scripts + timing, len(lived))


def _likeness(jobs: Sequence[Job]) -> Callable[[Job], bool]:
    """Like jobs are of the same array, or of the same script and submitted meanwhile. A later one may be mended."""

    def script(job: Job) -> tuple[object, ...]:
        return job.name, job.requested_cpus, job.gpus, job.time_limit

    arrays = {job.array_job_id for job in jobs} - {None}
    submits: dict[tuple[object, ...], list[int]] = defaultdict(list)
    for job in jobs:
        if job.array_job_id is None:
            submits[script(job)].append(job.submit)
    spans = {key: (min(times) - _SAME_SUBMISSION, max(times) + _SAME_SUBMISSION) for key, times in submits.items()}

    def is_like(job: Job) -> bool:
        if job.array_job_id is not None:
            return job.array_job_id in arrays
        first, last = spans.get(script(job), (1, 0))
        return first <= job.submit <= last

    return is_like


def _died_on_good_nodes(died: Sequence[Run], lived: Sequence[Run]) -> Sequence[Run]:
    """Leave out the failures on a few other nodes that fail them all, since several nodes can be bad at once."""
    good = {run.job.nodes for run in lived}
    counts = Counter(run.job.nodes for run in died if run.job.nodes not in good)
    bad = {nodes for nodes, count in counts.items() if count >= 5}
    is_contrast = len(lived) >= 3 and len(bad) <= len(good)
    return [run for run in died if run.job.nodes not in bad] if is_contrast else died


def _fails_many_users(runs: Runs, since: float, now: float) -> Callable[[str], bool]:
    @cache
    def fails_many_users(node: str) -> bool:
        return len({run.user for run in runs.failed_on(node, since - _QUICK, now)}) >= 3

    return fails_many_users


def _killed_together(failures: Sequence[Outline]) -> dict[str, float]:
    """Weigh, by user, a job that had run for long and died at the moment when another user's did."""
    weights: dict[str, float] = {}
    for before, run in pairwise(failures):
        if run.end - before.end <= _TOGETHER and run.user != before.user:
            seconds = min(run.seconds, before.seconds)
            if seconds > _QUICK and abs(run.start - before.start) > _TOGETHER:
                weights[run.user] = min(math.log(seconds / _TOGETHER), _MOST_FOR_TIMING)
    return weights


def _rate(failed: int, total: int) -> float:
    return (failed + 5 * _USUAL_RATE) / (total + 5)


def _against(healthy: float, failed: int, passed: int) -> float:
    """Weigh a bad node against a healthy one, on which these outcomes have the log chance `healthy`."""
    return _log_sum([_log_chance(_BAD_NODES, failed, passed) - healthy, math.log(_UNTOUCHED)])


def _log_chance(rates: Mapping[float, float], failed: float, passed: float) -> float:
    return _log_sum([math.log(p) + failed * math.log(rate) + passed * math.log1p(-rate) for rate, p in rates.items()])


def _log_sum(logs: Sequence[float]) -> float:
    most = max(logs)
    return most + math.log(sum(math.exp(each - most) for each in logs))
