"""Why a quiet page might not mean that all is well."""

import time

from forewarn_alerting.series.source import QueryError
from forewarn_common.durations import format_rounded
from forewarn_common.text import counted
from forewarn_insights.efficiency.wording import listed
from forewarn_insights.web.nodes import maintenance_query, names_in
from forewarn_insights.web.visit import Visit

EXPORTERS = "forewarn_exporter_info"
QUERIES = (
    EXPORTERS,
    # The second half finds an exporter that is scraped under another job's name.
    'up{job="forewarn"} == 0 or (up == 0 and on (job, instance) last_over_time(forewarn_exporter_info[1h]))',
    "hpc_slurm_up == 0",
    # Of a node that Slurm has out of service, nothing more needs to be known.
    'hpc_node_up == 0 unless on (cluster, node) hpc_slurm_node_state{state=~"down|future"}'
    ' unless on (cluster, node) hpc_slurm_node_flag{flag=~"drain|fail|power.*|reboot.*"}',
)
LATE_INTERVALS, LATE_SECONDS = 3, 60
MOST_NAMED = 5


async def doubts_about(visit: Visit) -> list[str]:
    doubts = await _all(visit)
    # They name nodes, and quote errors that may hold anybody's labels.
    if doubts and not visit.caller.sees_everything:
        return ["forewarn cannot see all of the cluster just now. An administrator can see why."]
    return doubts


async def _all(visit: Visit) -> list[str]:
    evaluation, interval = visit.view.evaluation, visit.view.config.alerter.interval
    if evaluation is None:
        return ["The alerter has just started, and has not evaluated its rules yet."]
    doubts = await _about_source(visit)
    if (age := time.time() - evaluation.at) > LATE_INTERVALS * interval + LATE_SECONDS:
        doubts.append(f"The rules were last evaluated {format_rounded(age)} ago.")
    if evaluation.failures:
        name, error = evaluation.failures[0]
        doubts.append(f"{counted(len(evaluation.failures), 'rule')} cannot be evaluated. {name}: {error}")
    if not evaluation.rule_count:
        doubts.append("No alert rule is loaded.")
    return doubts


async def _about_source(visit: Visit) -> list[str]:
    try:
        exporters, unreachable, without_slurm, silent = await visit.ask(*QUERIES)
        (in_maintenance,) = await visit.ask(maintenance_query(visit.view.config)) if silent else (silent,)
    except QueryError as error:
        return [f"The source cannot be read: {error}"]
    instances = sorted({dict(labels).get("instance", "") for labels in unreachable})
    clusters = sorted({dict(labels).get("cluster", "") for labels in without_slurm})
    doubts = [f"The exporter at {instance} cannot be scraped." for instance in instances]
    if not (exporters or unreachable):
        doubts.append("The source has no metrics from forewarn's exporter.")
    doubts += [f"Slurm cannot be read{cluster and f' on {cluster}'}." for cluster in clusters]
    if nodes := sorted(names_in(silent) - names_in(in_maintenance)):
        names = [node for _, node in nodes[:MOST_NAMED]]
        names += [f"{len(nodes) - MOST_NAMED:,} more"] if nodes[MOST_NAMED:] else []
        doubts.append(f"{counted(len(nodes), 'node')} cannot be polled: {listed(names)}.")
    return doubts
