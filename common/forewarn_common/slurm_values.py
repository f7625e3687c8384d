"""Slurm's value formats. A value that cannot be read raises ValueError."""

import re
from collections import Counter

_BRACKETS = re.compile(r"\([^)]*\)")
_TASK_RANGE = re.compile(r"(\d+)(?:-(\d+)(?::([1-9]\d*))?)?")


def parse_gpus(gres: str) -> dict[str, int]:
    """Count the GPUs in a `Gres` or `GresUsed` value by model. GPUs with no type have the model ``""``."""
    gpus: Counter[str] = Counter()
    if "gpu" in gres:
        for entry in _BRACKETS.sub("", gres).split(","):
            name, *details = (part for part in entry.split(":") if part != "no_consume")
            if name == "gpu":
                count = int(details.pop()) if details and details[-1].isdigit() else 1
                gpus[details[0] if details else ""] += count
    return dict(gpus)


def count_array_tasks(task_ids: str) -> int:
    """Count the jobs that one row stands for, given its `ArrayTaskID`, such as `1-100:3%2`."""
    if task_ids in ("N/A", ""):
        return 1
    count = 0
    for piece in task_ids.partition("%")[0].split(","):
        match = _TASK_RANGE.fullmatch(piece)
        if match is None:
            raise ValueError(f"not a list of array tasks: {task_ids[:60]!r}")
        count += len(range(int(match[1]), int(match[2] or match[1]) + 1, int(match[3] or 1)))
    return count
