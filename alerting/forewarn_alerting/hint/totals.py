"""Totalling a request as Slurm 26.05's ReqTRES does, which counts on one node and one task where nothing says more."""

import math
from collections import Counter
from collections.abc import Mapping

from forewarn_common.slurm.jobs import Job

LAYOUT = ("sockets-per-node", "cores-per-socket", "threads-per-core")


def with_totals(job: Job, numbers: Mapping[str, int], *, overcommit: bool) -> Job:
    """`numbers` are by option. `tres-per-task` has that option's GPUs, and `tres-cpus` its CPUs."""
    asked = Counter(numbers)
    cpus_per_task, gpus_per_task = asked["cpus-per-task"] or asked["tres-cpus"], _gpus_per_task(asked)
    gpus_per_node = asked["gpus-per-node"] or asked["gres"] or asked["gpus-per-socket"] * asked["sockets-per-node"]
    nodes = _nodes(asked) or _parts(asked["gpus"], gpus_per_node)
    width = nodes or 1
    tasks = _tasks(asked, width)
    gpus = max(asked["gpus"], gpus_per_node * width, gpus_per_task * (tasks or 1))
    gpus = gpus or _parts(tasks, asked["ntasks-per-gpu"])
    tasks = max(tasks, asked["ntasks-per-gpu"] * gpus)
    cpus = (min(width, asked["nodes"] or asked["nodelist"]) or 1) if overcommit else (tasks or 1) * (cpus_per_task or 1)
    cpus = max(cpus, 0 if cpus_per_task else asked["cpus-per-gpu"] * gpus)
    memory = asked["mem"] * width + asked["mem-per-cpu"] * cpus + asked["mem-per-gpu"] * gpus
    return job._replace(
        gpus=gpus,
        requested_cpus=cpus if nodes or tasks or cpus_per_task or asked["cpus-per-gpu"] else None,
        requested_memory_bytes=memory or None,
        requested_nodes=nodes or None,
    )


def _gpus_per_task(asked: Counter[str]) -> int:
    return asked["gpus-per-task"] or asked["tres-per-task"]


def _nodes(asked: Counter[str]) -> int:
    nodes = asked["nodes"] or asked["nodelist"] or _parts(asked["ntasks"], asked["ntasks-per-node"])
    return min(nodes, asked["ntasks"] or nodes)


def _tasks(asked: Counter[str], width: int) -> int:
    """Give 0 if nothing says how many."""
    if tasks := asked["ntasks"] or _parts(asked["gpus"], _gpus_per_task(asked)) or width * asked["ntasks-per-node"]:
        return tasks
    # Where the nodes are given, there is a task for each socket, core or thread that is asked for.
    if asked["nodes"] or asked["nodelist"] or asked["extra-node-info"]:
        return width * (asked["extra-node-info"] or math.prod(asked[name] or 1 for name in LAYOUT))
    return 0


def _parts(total: int, each: int) -> int:
    return -(-total // each) if each else 0
