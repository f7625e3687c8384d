"""The values of sbatch's options, whose spellings are not those that Slurm prints."""

import math
import re

from forewarn_common.problems import BadValueError
from forewarn_common.slurm.hostlist import expand_hostlist
from forewarn_common.text import shorten

_NUMBER = "([0-9]{1,9})"
_TASKS = f"{_NUMBER}(-{_NUMBER}(:[1-9][0-9]{{0,8}})?)?"


def _match(pattern: str, text: str, what: str, examples: str) -> re.Match[str]:
    if match := re.fullmatch(pattern, text, re.IGNORECASE | re.ASCII):
        return match
    raise BadValueError(f"`{shorten(text)}` is not {what}", f"write it like {examples}")


def _scale(unit: str) -> int:
    return 1 << 10 * ("KMGTP".index(unit.upper()) + 1) if unit else 1


def time_limit(text: str) -> int:
    """Return seconds, rounded up to a minute as Slurm does. 0 is no limit."""
    if text.upper() in ("-1", "INFINITE", "UNLIMITED"):
        return 0
    pattern = f"(?:{_NUMBER}-)?{_NUMBER}(?::{_NUMBER})?(?::{_NUMBER})?"
    days, *rest = _match(pattern, text, "a time", "`90` (minutes), `1:30:00` or `2-12` (days and hours)").groups()
    units = (3600, 60, 1) if days or rest[2] else (60, 1, 0)
    seconds = int(days or 0) * 86400 + sum(int(part or 0) * unit for part, unit in zip(rest, units, strict=True))
    return -(-seconds // 60) * 60


def memory(text: str) -> int:
    """Return bytes, rounded up to a MiB. 0 is all of a node's."""
    number, unit = _match(r"\+?([0-9]{1,13})(?:([KMGT])B?)?", text, "a size", "`1500M` or `4G`").groups()
    return -(-int(number) * _scale(unit or "M") >> 20) << 20


def count(text: str) -> int:
    return int(_match(r"\+?(0*[1-9][0-9]{0,8})", text, "a count", "`4`")[1])


def min_nodes(text: str) -> int:
    match = _match(f"{_NUMBER}([KM]?)(?:[-,:][0-9]+[KM]?)*", text, "a number of nodes", "`2` or `2-4`")
    return int(match[1]) * _scale(match[2])


def listed_nodes(text: str) -> int:
    """With a `/` it names a file, which counts as no list."""
    return 0 if "/" in text else len(set(expand_hostlist(text)))


def socket_layout(text: str) -> int:
    """Return the least threads on a node that `sockets:cores:threads` asks for."""
    return math.prod(map(min_count, text.split(":")))


def sockets(text: str) -> int:
    return min_count(text.partition(":")[0])


def min_count(text: str) -> int:
    return int(_match(rf"\*?|{_NUMBER}(?:-[0-9]*)?", text, "a count", "`2`")[1] or 1)


def gpus(text: str) -> int:
    """A type with no number is one GPU, and a type that is named twice counts as it was last."""
    pattern = rf"{_NUMBER}([KM]?)|([^:=]+)(?:[:=]{_NUMBER}([KM]?))?"
    by_type = {}
    for entry in text.split(","):
        number, unit, kind, *of_kind = _match(pattern, entry, "a number of GPUs", "`2` or `a100:2`").groups()
        number, unit = of_kind if kind else (number, unit)
        by_type[kind] = int(number or 1) * _scale(unit)
    return sum(by_type.values())


def _amounts(text: str, name: str) -> list[str]:
    """Return what a list such as `cpu=2,gres/gpu:a100:1` says of one resource."""
    entries = (re.fullmatch(rf"(?:gres[:/])?{name}(?:[:=](.*))?", entry) for entry in text.split(","))
    return ["1" if entry[1] is None else entry[1] for entry in entries if entry]


def gres_gpus(text: str) -> int:
    return gpus(",".join(_amounts(text, "gpu") or ["0"]))


def tres_cpus(text: str) -> int:
    return [0, *map(count, _amounts(text, "cpu"))][-1]


def array_tasks(text: str) -> str:
    text = text.replace("[", "").replace("]", "")
    return _match(f"{_TASKS}(,{_TASKS})*(%[0-9]+)?", text, "a list of tasks", "`0-99`, `1,5,7` or `0-99:2%10`")[0]
