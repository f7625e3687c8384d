"""Why a job is at risk, in words. A reason must be true of the job, and the model must give it weight."""

import math
from collections.abc import Callable

import numpy as np

from forewarn_alerting.models.job_risk.bad_nodes import NodeRisk
from forewarn_alerting.models.job_risk.estimate import similar_text
from forewarn_alerting.models.job_risk.features import FEW, FeatureBatch
from forewarn_alerting.models.job_risk.history import Relation
from forewarn_alerting.models.job_risk.table import OUTCOMES, Floats
from forewarn_alerting.models.job_risk.windows import JobWindow
from forewarn_common.durations import DAY, format_rounded
from forewarn_common.text import counted

MIN_EFFECT = 0.03
"""In log-odds."""
MIN_NODE_RISK = 0.05

_WAYS_OF_FAILING = {"TIMEOUT": "at the time limit", "OUT_OF_MEMORY": "out of memory"}
_PEERS = {
    Relation.REQUEST: "with this request",
    Relation.SCRIPT: "with this name and request",
    Relation.ARRAY: "submitted with it",
}


def reasons_for(batch: FeatureBatch, job: int, effects: Floats) -> tuple[str, ...]:
    """Return the reasons, the most important first. `effects` has what each of GROUPS adds to the job's log-odds."""
    describers = list(GROUPS.values())
    ranked = [describers[group] for group in np.argsort(-effects, kind="stable") if effects[group] > MIN_EFFECT]
    reasons = tuple(filter(None, (describe(batch, job) for describe in ranked)))
    return reasons if batch.table.is_named[batch.user.keys[job]] else impersonal(reasons)


def node_reasons(risk: NodeRisk, job: int) -> tuple[str, ...]:
    if risk.chance[job] < MIN_NODE_RISK:
        return ()
    return (f"its node has lately failed at least {counted(int(risk.victims[job]), 'job')}",)


def impersonal(reasons: tuple[str, ...]) -> tuple[str, ...]:
    """Leave out what cannot be said of a job whose user is not known."""
    return tuple(reason for reason in reasons if "the user" not in reason)


def _failures(batch: FeatureBatch, window: JobWindow, job: int, whose: str) -> str:
    """Say how many of the window's jobs failed, if many did. `whose` has a place for the number of jobs."""
    failed, count = int(window.failed[job]), int(window.labelled[job])
    if failed < max(1, count / 5):
        return ""
    text = f"{whose.format('job')} failed" if count == 1 else f"{failed} of {whose.format(f'{count:,} jobs')} failed"
    rows = window.rows_of(job)
    outcomes = batch.table.outcome[rows[batch.table.failed[rows] == 1]]
    for state, how in _WAYS_OF_FAILING.items():
        if np.sum(outcomes == OUTCOMES.index(state)) > failed / 2:
            return f"{text}, mostly {how}" if failed > 1 else f"{text}, {how}"
    return text


def _user(batch: FeatureBatch, job: int) -> str:
    for count in (FEW, 10 * FEW):
        if text := _failures(batch, batch.user.last(count), job, "the user's last {}"):
            return text
    is_often = batch.columns["user_daily_rate"][job] > 0.3 and batch.columns["first_days"][job] > 2
    return "the user's jobs have often failed in the last month" if is_often else ""


def _peers(batch: FeatureBatch, job: int) -> str:
    which = _PEERS[batch.peer_relation[job]]
    if text := _failures(batch, batch.peers.last(2 * FEW), job, f"the last {{}} {which}"):
        return text
    if batch.columns["kin_longest_run_share"][job] > math.log(0.9):
        return f"jobs {which} have used over 90% of the time limit"
    if batch.columns["kin_memory_efficiency"][job] > 0.9:
        return f"jobs {which} have used over 90% of their memory"
    if batch.columns["kin_outlasted"][job] > math.log(2) and batch.peers.size[job]:
        return f"it has run more than twice as long as jobs {which}"
    return ""


def _similar(batch: FeatureBatch, job: int) -> str:
    count, failed = (int(column[job]) for column in batch.neighbour_counts)
    return similar_text(count, failed) if failed >= max(1, count / 5) else ""


def _first(batch: FeatureBatch, job: int) -> str:
    if not batch.user.size[job] and batch.history.events["user", "ended"].before(batch.user.keys, batch.now)[job]:
        return ""  # The user has run jobs, but the cluster ended them all.
    firsts = {
        "first_jobs": "the user has no finished job on this cluster",
        "first_partition_jobs": "the user has not used this partition lately",
        "first_name_jobs": "the user has not run a job of this name lately",
        "first_command_jobs": "the user has not run this script lately",
        "first_folder_jobs": "the user has not run a job in this folder lately",
        "first_size_jobs": "the user has not run a job of this size lately",
    }
    return next((text for name, text in firsts.items() if batch.columns[name][job] == 0), "")


def _habit(batch: FeatureBatch, job: int) -> str:
    for name, noun in (("time_limit", "time"), ("memory", "memory"), ("cpus", "CPU")):
        excess = batch.columns[f"habit_{name}"][job]
        if abs(excess) > math.log(2):
            return f"it asks for far {'more' if excess > 0 else 'less'} {noun} than the user's jobs do"
    return ""


def _peaks(batch: FeatureBatch, job: int) -> str:
    for name, noun in (("memory", "memory"), ("time_limit", "time")):
        if batch.columns[f"peak_{name}"][job] > math.log(1.1):
            return f"an earlier job of this name or script used more {noun} than it asks for"
    return ""


def _time(batch: FeatureBatch, job: int) -> str:
    if (used := batch.columns["time_share_used"][job]) > 0.7:
        return f"it has used {used:.0%} of its time limit"
    waited = math.expm1(batch.columns["time_waited"][job])
    return f"it has waited {format_rounded(waited)}" if waited > DAY else ""


def _usage(batch: FeatureBatch, job: int) -> str:
    cpu, memory, io_wait, swapping, network, io_stall, memory_stall, cpu_stall, load, free = batch.usage[:, job]
    symptoms = (
        (memory > 0.85, f"it has used {memory:.0%} of its memory"),
        (memory_stall > 0.1, f"it spends {memory_stall:.0%} of the time waiting for memory"),
        (swapping > 10, "its node is swapping"),
        (free < 0.05, f"its node has only {free:.0%} of its memory free"),
        (io_stall > 0.2, f"it spends {io_stall:.0%} of the time waiting for I/O"),
        (io_wait > 0.2 and math.isnan(io_stall), f"its node spends {io_wait:.0%} of the time waiting for I/O"),
        (cpu_stall > 0.2, f"it spends {cpu_stall:.0%} of the time waiting for a CPU"),
        (load > 1.5, f"its node's load is {load:.1f} times its number of CPUs"),
        (cpu < 0.2, f"it uses {cpu:.0%} of its CPUs"),
        (network > 0.8, f"{network:.0%} of its writes go over the network"),
    )
    return next((text for holds, text in symptoms if holds), "")


def _node(batch: FeatureBatch, job: int) -> str:
    failed, count = (int(column[job]) for column in batch.on_worst_node)
    if failed >= max(2, count / 3):
        return f"{failed} of other users' {count} jobs on its node failed in the last day"
    sound_for = math.expm1(batch.columns["node_time_since_failure"][job])
    return f"its node broke down {format_rounded(sound_for)} ago" if sound_for < 7 * DAY else ""


GROUPS: dict[str, Callable[[FeatureBatch, int], str]] = {
    "kin": _peers,
    "user": _user,
    "similar": _similar,
    "usage": _usage,
    "node": _node,
    "peak": _peaks,
    "time": _time,
    "first": _first,
    "habit": _habit,
    "account": lambda batch, job: _failures(batch, batch.others("account"), job, "the account's last {}"),
    "partition": lambda batch, job: _failures(batch, batch.others("partition"), job, "the partition's last {}"),
}
"""By the first word of the features' names: what to say of a job in a batch, or "" if nothing is true of it."""
