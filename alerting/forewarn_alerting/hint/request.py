"""The job that sbatch would submit, given its arguments and environment."""

from collections import deque
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path

from forewarn_alerting.hint import values
from forewarn_alerting.hint.options import Option, Word, take_options
from forewarn_alerting.hint.script import read_script
from forewarn_alerting.hint.totals import LAYOUT, with_totals
from forewarn_common.problems import BadValueError, Problems
from forewarn_common.slurm.jobs import Job

_COMMAND_LINE = "the command line"
_MEMORY = ("mem", "mem-per-cpu", "mem-per-gpu")
_COUNTS = ("ntasks", "ntasks-per-node", "ntasks-per-gpu", "cpus-per-task", "cpus-per-gpu")
_NUMBERS: dict[str, Callable[[str], int]] = {
    "time": values.time_limit,
    "nodes": values.least_nodes,
    "nodelist": values.listed_nodes,
    "extra-node-info": values.socket_layout,
    **dict.fromkeys(("gres", "tres-per-task"), values.gres_gpus),
    **dict.fromkeys(("gpus", "gpus-per-node", "gpus-per-socket", "gpus-per-task"), values.gpus),
    **dict.fromkeys(LAYOUT, values.least_count),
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


def read_request(arguments: Sequence[str], environment: Mapping[str, str], user: str) -> tuple[str, Job]:
    """Give the cluster, if one is named, and the job. It has no id or submit time yet, so those are 0."""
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
    texts, numbers = _settle([*written, *inherited, *given])
    memory = _kind_of_memory([*written, *given]) or _kind_of_memory(inherited)
    numbers = {key: number for key, number in numbers.items() if key not in _MEMORY or key == memory}
    job = Job(
        0,
        0,
        "PENDING",
        user,
        texts.get("account", "").lower(),
        texts.get("partition", ""),
        texts.get("qos", "").lower(),
        texts.get("job-name", name),
        0 if "array" in texts else None,
        texts.get("array", ""),
        time_limit=float(numbers["time"]) if numbers.get("time") else None,
    )
    cluster = texts.get("clusters", "").partition(",")[0]
    return "" if cluster == "all" else cluster, with_totals(job, numbers, overcommit="overcommit" in texts)


def _settle(options: Iterable[Option]) -> tuple[dict[str, str], dict[str, int]]:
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
