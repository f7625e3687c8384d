"""Why a job is at risk, in words. A reason must be true of the job, and the model must give it weight."""

import math
from collections.abc import Callable

import numpy as np

from forewarn_alerting.inference import FEATURES
from forewarn_alerting.models.job_risk.features import FEW, View
from forewarn_alerting.models.job_risk.lookback import DAY, Window
from forewarn_alerting.models.job_risk.model import JobModel
from forewarn_alerting.models.job_risk.table import OUTCOMES, Floats, Matrix
from forewarn_common.durations import format_rounded
from forewarn_common.text import counted

MOST_REASONS = 3
LEAST_EFFECT = 0.03
"""In log-odds."""

_ENDINGS = {"TIMEOUT": "at the time limit", "OUT_OF_MEMORY": "out of memory", "NODE_FAIL": "with their node"}


def reasons(model: JobModel, view: View) -> list[tuple[str, ...]]:
    effects, found = _effects(model, view), []
    for job, row in enumerate(effects):
        weighty = (_GROUPS[index][1] for index in np.argsort(-row, kind="stable") if row[index] > LEAST_EFFECT)
        told = tuple(filter(None, (tell(view, job) for tell in weighty)))
        found.append((told if view.table.is_named[view.user.keys[job]] else impersonal(told))[:MOST_REASONS])
    return found


def impersonal(told: tuple[str, ...]) -> tuple[str, ...]:
    """Leave out what cannot be said of a job whose user is not known."""
    return tuple(reason for reason in told if "the user" not in reason)


def _effects(model: JobModel, view: View) -> Floats:
    """Give, by job and group, the mean of what the group adds to a typical job and of what the job has less without it.

    The second alone would be near 0 for groups that say the same thing.
    """
    inputs = model.inputs(view)
    own, names = inputs[FEATURES], np.array(model.features)
    typical = np.where(np.char.startswith(names, "stage"), own, np.array(model.card.typical, np.float32))

    def odds(features: Matrix) -> Floats:
        risk = model.run(inputs | {FEATURES: features})["risk"][:, 0].astype(float).clip(1e-6, 1 - 1e-6)
        return np.asarray(np.log(risk / (1 - risk)))

    groups = [np.char.startswith(names, f"{name}_") for name, _ in _GROUPS]
    swings = [odds(np.where(group, own, typical)) - odds(np.where(group, typical, own)) for group in groups]
    return np.asarray((np.array(swings) + odds(own) - odds(typical)).T / 2)


def _tally(view: View, window: Window, job: int, whose: str) -> str:
    """`whose` has a place for the number of jobs."""
    failed, judged = int(window.failed[job]), int(window.judged[job])
    if failed < max(1, judged / 5):
        return ""
    rows = window.shelf.rows[window.first[job] : window.end[job]]
    outcomes = view.table.outcome[rows[view.table.failed[rows] == 1]]
    ways = (text for state, text in _ENDINGS.items() if np.sum(outcomes == OUTCOMES.index(state)) > failed / 2)
    how = next((f", mostly {text}" if failed > 1 else f", {text}" for text in ways), "")
    return f"{failed} of {whose.format(counted(judged, 'job'))} failed{how}"


def _user(view: View, job: int) -> str:
    for count in (FEW, 10 * FEW):
        if text := _tally(view, view.user.last(count), job, "the user's last {}"):
            return text
    is_often = view.columns["user_daily_rate"][job] > 0.3 and view.columns["first_days"][job] > 2
    return "the user's jobs have often failed in the last month" if is_often else ""


def _kin(view: View, job: int) -> str:
    kin = ("with this request", "with this name and request", "submitted with it")[view.kin.keys[job] % 3]
    if text := _tally(view, view.kin.last(2 * FEW), job, f"the last {{}} {kin}"):
        return text
    if view.columns["kin_longest_run_share"][job] > math.log(0.9):
        return f"jobs {kin} have used over 90% of the time limit"
    if view.columns["kin_memory_efficiency"][job] > 0.9:
        return f"jobs {kin} have used over 90% of their memory"
    if view.columns["kin_outlasted"][job] > math.log(2) and view.kin.size[job]:
        return f"it has run more than twice as long as jobs {kin}"
    return ""


def _similar(view: View, job: int) -> str:
    count, failed = (int(column[job]) for column in view.neighbour_counts)
    return f"of {counted(count, 'job')} like this one, {failed} failed" if failed >= max(1, count / 5) else ""


def _first(view: View, job: int) -> str:
    firsts = {
        "first_jobs": "the user has no finished job on this cluster",
        "first_partition_jobs": "the user has not used this partition lately",
        "first_name_jobs": "the user has not run a job of this name lately",
        "first_size_jobs": "the user has not run a job of this size lately",
    }
    return next((text for name, text in firsts.items() if view.columns[name][job] == 0), "")


def _habit(view: View, job: int) -> str:
    for name, noun in (("time_limit", "time"), ("memory", "memory"), ("cpus", "CPU")):
        if abs(excess := view.columns[f"habit_{name}"][job]) > math.log(2):
            return f"it asks for far {'more' if excess > 0 else 'less'} {noun} than the user's jobs do"
    return ""


def _time(view: View, job: int) -> str:
    if (used := view.columns["time_share_used"][job]) > 0.7:
        return f"it has used {used:.0%} of its time limit"
    waited = math.expm1(view.columns["time_waited"][job])
    return f"it has waited {format_rounded(waited)}" if waited > DAY else ""


def _usage(view: View, job: int) -> str:
    cpu, memory, io_wait, swapping, network = view.usage[:, job]
    signs = (
        (memory > 0.85, f"it has used {memory:.0%} of its memory"),
        (swapping > 10, "its node is swapping"),
        (io_wait > 0.2, f"its node spends {io_wait:.0%} of the time waiting for I/O"),
        (cpu < 0.2, f"it uses {cpu:.0%} of its CPUs"),
        (network > 0.8, f"{network:.0%} of its writes go over the network"),
    )
    return next((text for is_so, text in signs if is_so), "")


def _node(view: View, job: int) -> str:
    failed, judged = (int(column[job]) for column in view.on_worst_node)
    if failed >= max(2, judged / 3):
        return f"{failed} of other users' {judged} jobs on its node failed in the last day"
    return "its node was down or drained in the last day" if view.columns["node_outages"][job] > 0 else ""


def _others(name: str, whose: str) -> tuple[str, Callable[[View, int], str]]:
    return name, lambda view, job: _tally(view, view.others(name), job, whose)


_GROUPS = (
    ("kin", _kin),
    ("user", _user),
    ("similar", _similar),
    ("usage", _usage),
    ("node", _node),
    ("time", _time),
    ("first", _first),
    ("habit", _habit),
    _others("account", "the account's last {}"),
    _others("partition", "the partition's last {}"),
)
