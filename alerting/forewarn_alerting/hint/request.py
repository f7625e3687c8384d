"""The job that sbatch would submit, given its arguments and environment."""

import math
from collections import Counter, deque
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from forewarn_alerting.hint import values
from forewarn_alerting.hint.script import read_script
from forewarn_common.problems import BadValueError, Problems
from forewarn_common.slurm.jobs import Job
from forewarn_common.slurm.sbatch import Option, Word, take_options

_COMMAND_LINE = "the command line"
_MEMORY = ("mem", "mem-per-cpu", "mem-per-gpu")
_LAYOUT = ("sockets-per-node", "cores-per-socket", "threads-per-core")
_COUNTS = ("ntasks", "ntasks-per-node", "ntasks-per-gpu", "cpus-per-task", "cpus-per-gpu")
_NUMBERS: dict[str, Callable[[str], int]] = {
    "time": values.time_limit,
    "nodes": values.min_nodes,
    "nodelist": values.listed_nodes,
    "extra-node-info": values.socket_layout,
    **dict.fromkeys(("gres", "tres-per-task"), values.gres_gpus),
    **dict.fromkeys(("gpus", "gpus-per-node", "gpus-per-socket", "gpus-per-task"), values.gpus),
    **dict.fromkeys(_LAYOUT, values.min_count),
    **dict.fromkeys(_MEMORY, values.memory),
    **dict.fromkeys(_COUNTS, values.count),
}
# These options say two things.
_SECOND_NUMBERS: dict[str, tuple[str, Callable[[str], int]]] = {
    "tres-per-task": ("tres-cpus", values.tres_cpus),
    "extra-node-info": ("sockets-per-node", values.sockets),
}
_VARIABLES = {
    "SBATCH_ACCOUNT": "account",
    "SBATCH_ARRAY_INX": "array",
    "SBATCH_CLUSTERS": "clusters",
    "SLURM_CLUSTERS": "clusters",
    "SBATCH_CPUS_PER_GPU": "cpus-per-gpu",
    "SBATCH_GPUS": "gpus",
    "SBATCH_GPUS_PER_NODE": "gpus-per-node",
    "SBATCH_GPUS_PER_SOCKET": "gpus-per-socket",
    "SBATCH_GPUS_PER_TASK": "gpus-per-task",
    "SBATCH_GRES": "gres",
    "SBATCH_JOB_NAME": "job-name",
    "SBATCH_MEM_PER_CPU": "mem-per-cpu",
    "SBATCH_MEM_PER_GPU": "mem-per-gpu",
    "SBATCH_MEM_PER_NODE": "mem",
    "SBATCH_OVERCOMMIT": "overcommit",
    "SBATCH_PARTITION": "partition",
    "SBATCH_QOS": "qos",
    "SBATCH_TIMELIMIT": "time",
    "SBATCH_TRES_PER_TASK": "tres-per-task",
}


class Request(NamedTuple):
    cluster: str
    """Empty if none is named."""
    job: Job
    """It has no id or submit time yet, so those are 0."""
    memory_option: str = ""
    """The option by which it asks for memory, such as `mem-per-cpu`, if it does."""


def read_request(arguments: Sequence[str], environment: Mapping[str, str], user: str) -> Request:
    words = deque(Word(text, _COMMAND_LINE) for text in arguments)
    given = take_options(words)
    while words and words[0].text == ":":  # The other components of a heterogeneous job.
        words.popleft()
        given += [option for option in take_options(words) if option.name == "wrap"]
    if words:
        name, written = Path(words[0].text).name, read_script(Path(words[0].text))
    elif any(option.name == "wrap" for option in given):
        name, written = "wrap", []
    else:
        raise Word("", _COMMAND_LINE).error("no script is named", "name one; standard input is left for sbatch")
    inherited = [Option(option, Word(environment[v], v)) for v, option in _VARIABLES.items() if v in environment]
    texts, numbers = _last_values([*written, *inherited, *given])
    memory = _kind_of_memory([*written, *given]) or _kind_of_memory(inherited)
    numbers = {key: number for key, number in numbers.items() if key not in _MEMORY or key == memory}
    job = Job(
        job_id=0,
        submit=0,
        state="PENDING",
        user=user,
        account=texts.get("account", "").lower(),
        partition=texts.get("partition", ""),
        qos=texts.get("qos", "").lower(),
        name=texts.get("job-name", name),
        array_job_id=0 if "array" in texts else None,
        array_tasks=texts.get("array", ""),
        time_limit=float(numbers["time"]) if numbers.get("time") else None,
    )
    cluster = texts.get("clusters", "").partition(",")[0]
    job = _with_totals(job, numbers, overcommit="overcommit" in texts)
    return Request("" if cluster == "all" else cluster, job, memory or "")


def _last_values(options: Iterable[Option]) -> tuple[dict[str, str], dict[str, int]]:
    """Check each value, and keep the last of each option."""
    texts, numbers, problems = {}, {}, Problems()
    for name, value in options:
        with problems.gathering():
            try:
                texts[name] = values.array_tasks(value.text) if name == "array" else value.text
                if name in _NUMBERS:
                    numbers[name] = _NUMBERS[name](value.text)
                if name in _SECOND_NUMBERS:
                    second, read = _SECOND_NUMBERS[name]
                    numbers[second] = read(value.text)
            except BadValueError as error:
                raise value.error(f"--{name}: {error.cause}", error.fix) from None
    problems.raise_if_any()
    return texts, numbers


def _kind_of_memory(options: Iterable[Option]) -> str | None:
    kind = None
    for name, value in options:
        if name in _MEMORY:
            if kind not in (None, name):
                raise value.error(f"--{name} cannot go with --{kind}", "keep one of them")
            kind = name
    return kind


def _with_totals(job: Job, numbers: Mapping[str, int], *, overcommit: bool) -> Job:
    """Total a request as Slurm 26.05's ReqTRES does, which assumes one node and one task where nothing says more.

    `numbers` are by option. `tres-per-task` has that option's GPUs, and `tres-cpus` its CPUs.
    """
    asked = Counter(numbers)
    cpus_per_task = asked["cpus-per-task"] or asked["tres-cpus"]
    gpus_per_task = _gpus_per_task(asked)
    gpus_per_node = asked["gpus-per-node"] or asked["gres"] or asked["gpus-per-socket"] * asked["sockets-per-node"]
    nodes = _nodes(asked) or _divide_up(asked["gpus"], gpus_per_node)
    width = nodes or 1
    tasks = _tasks(asked, width)
    gpus = max(asked["gpus"], gpus_per_node * width, gpus_per_task * (tasks or 1))
    gpus = gpus or _divide_up(tasks, asked["ntasks-per-gpu"])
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
    nodes = asked["nodes"] or asked["nodelist"] or _divide_up(asked["ntasks"], asked["ntasks-per-node"])
    return min(nodes, asked["ntasks"] or nodes)


def _tasks(asked: Counter[str], width: int) -> int:
    """Return 0 if nothing says how many."""
    if tasks := asked["ntasks"] or _divide_up(asked["gpus"], _gpus_per_task(asked)) or width * asked["ntasks-per-node"]:
        return tasks
    # Where the nodes are given, there is a task for each socket, core or thread that is asked for.
    if asked["nodes"] or asked["nodelist"] or asked["extra-node-info"]:
        return width * (asked["extra-node-info"] or math.prod(asked[name] or 1 for name in _LAYOUT))
    return 0


def _divide_up(total: int, each: int) -> int:
    return -(-total // each) if each else 0
