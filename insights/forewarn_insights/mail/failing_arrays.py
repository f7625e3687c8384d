"""Mail about an array whose tasks fail by themselves, while others still wait to do the same."""

from collections import Counter
from collections.abc import Iterator, Sequence

from forewarn_alerting.incidents.runs import long_enough, runs_of
from forewarn_alerting.mail.notice import MailContext, Notice, Topic
from forewarn_alerting.store.usage import JobRecord
from forewarn_common.slurm.hostlist import hosts_in
from forewarn_common.slurm.jobs import Job, count_tasks
from forewarn_insights.efficiency.explanation import explain_stored
from forewarn_insights.efficiency.facts import latest_attempts
from forewarn_insights.efficiency.lookup import JobId
from forewarn_insights.efficiency.sentences import why_it_ended
from forewarn_insights.mail import jobs
from forewarn_insights.mail.jobs import Troubles

MIN_FAILURES = 5
LOOK_BACK = 6 * 3600
"""An array is looked at for this long after a task has failed."""
SETTLE, SETTLE_ON_ONE_NODE = 30, 60
"""Seconds for which a failure is not counted, so that tasks elsewhere can show that they live."""

_FAILED = ("FAILED", "OUT_OF_MEMORY", "TIMEOUT")
_NEAR, _OUTLIVED_BY = 600, 15
_MANY_USERS, _FEW_NODES = 3, 4


def _notices(context: MailContext) -> Iterator[Notice]:
    if not jobs.is_history_current(context):
        return
    troubles, since = Troubles(context), max(context.since, context.now - LOOK_BACK)
    for cluster in context.clusters():
        for task in context.store.jobs.failing_arrays(cluster, _FAILED, since, MIN_FAILURES):
            if not task.user or context.is_exempt(task) or context.is_told(jobs.key_of(cluster, task)):
                continue
            records = context.store.usage.records_of_job(cluster, task.array_job_id or 0, task.user)
            if notice := _notice(context, cluster, list(records), troubles):
                yield notice


def _notice(context: MailContext, cluster: str, records: Sequence[JobRecord], troubles: Troubles) -> Notice | None:
    tasks = [record.job for record in latest_attempts(records)]
    waiting = sum(count_tasks(task) for task in tasks if task.state == "PENDING")
    own = (task for task in tasks if task.clusters_fault_at is None and not task.is_checkpoint)
    failed = [task for task in own if task.state in _FAILED and task.start]
    nodes = {node for task in failed for node in hosts_in(task.nodes)}
    settled_by = context.now - (SETTLE if len(nodes) > 1 else SETTLE_ON_ONE_NODE)
    if not waiting or sum((task.end or 0) <= settled_by for task in failed) < MIN_FAILURES:
        return None
    # A task that the store has as running may have failed since.
    known_until = min(context.now, context.store.history.recorded_until())
    enough = long_enough(max(task.run_time or 0 for task in failed))
    survived = [
        run.job for run in runs_of(tasks) if run.job.state not in _FAILED and run.has_survived(known_until, enough)
    ]
    if len(failed) < len(survived) or troubles.touch(cluster, failed):
        return None
    commonest = Counter(task.state for task in failed).most_common(1)[0][0]
    if commonest == "FAILED" and (
        _points_to_nodes(tasks, failed, known_until) or _others_fail_too(context, cluster, failed)
    ):
        return None
    example = max((task for task in failed if task.state == commonest), key=lambda task: task.end or 0)
    array, planned = JobId(example.array_job_id or 0, None), context.config.alerter.planned_reasons
    explanation = next(iter(explain_stored(context.store, cluster, array, example.user, planned)), None)
    if explanation is None or explanation.attribution.to != "job":
        return None
    values = {
        "cluster": cluster,
        "job": array,
        "name": jobs.name_of(example),
        "failed": len(failed),
        "completed": sum(task.state == "COMPLETED" for task in tasks),
        "waiting": waiting,
        "task": example.array_tasks,
        "ending": why_it_ended(example),
        "advice": explanation.advice,
        "only_node": min(nodes) if len(nodes) == 1 and commonest == "FAILED" and not survived else "",
    }
    return Notice([jobs.key_of(cluster, example)], values, example.user, habit=jobs.habit_of(example))


def _points_to_nodes(tasks: Sequence[Job], failed: Sequence[Job], known_until: float) -> bool:
    """Tell whether the array fails only on some nodes. The search for incidents needs more proof, and some minutes."""
    bad = {node for task in failed for node in hosts_in(task.nodes)}
    if len(bad) > _FEW_NODES and len(failed) < 2 * len(bad):  # One failure here and one there point to no node.
        return False
    enough = max(task.run_time or 0 for task in failed) + _OUTLIVED_BY
    others = [run for run in runs_of(tasks) if run.job.state not in _FAILED]
    elsewhere = [run for run in others if bad.isdisjoint(run.nodes)]
    if any(run.has_survived(known_until, enough) for run in others if not bad.isdisjoint(run.nodes)):
        return False
    # Tasks that have only just started elsewhere will soon show which it is.
    is_open = len({run.job.nodes for run in elsewhere}) >= len(bad)
    return is_open or any(run.has_survived(known_until, enough) for run in elsewhere)


def _others_fail_too(context: MailContext, cluster: str, failed: Sequence[Job]) -> bool:
    """Tell whether most other users' jobs have just failed as well, on the same nodes or everywhere."""
    nodes, last = {node for task in failed for node in hosts_in(task.nodes)}, max(task.end or 0 for task in failed)
    ended = context.store.jobs.ended_as(cluster, ("COMPLETED", "FAILED"), last - _NEAR, context.now)
    others = [job for job in ended if job.user != failed[0].user]
    here = [job for job in others if not nodes.isdisjoint(hosts_in(job.nodes))]
    return _most_users_fail(here, 2) or _most_users_fail(others, _MANY_USERS)


def _most_users_fail(ended: Sequence[Job], least: int) -> bool:
    balance: Counter[str] = Counter()
    for job in ended:
        balance[job.user] += 1 if job.state == "FAILED" else -1
    failing = sum(count > 0 for count in balance.values())
    return failing >= least and failing > len(balance) / 2


ARRAY_FAILING = Topic("array-failing", _notices)
