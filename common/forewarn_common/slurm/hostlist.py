"""Slurm's host lists, such as `r[1-2]n[09-10],x7`."""

import math
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import product

from forewarn_common.problems import BadValueError
from forewarn_common.text import shorten

MAX_HOSTS = 200_000
MAX_NAME_LENGTH = 253

_ITEM = re.compile(r"(?:[^,\[\]\s]|\[[^\[\]]*\])+")
_PLAIN_NAME = re.compile(rf"[\w.-]{{1,{MAX_NAME_LENGTH}}}")
_RANGE = re.compile(r"([0-9]{1,18})(?:-([0-9]{1,18}))?")
_NUMBERED = re.compile(r"(.*?)([0-9]{1,18})")


def expand_hostlist(text: str) -> list[str]:
    if count_hosts(text) > MAX_HOSTS:
        raise BadValueError(f"`{shorten(text)}` names more than {MAX_HOSTS:,} hosts", "check its ranges")
    hosts: list[str] = []
    for parts, ranges in _items(text):
        spelled = [[f"{n:0{width}}" for numbers, width in choices for n in numbers] for choices in ranges]
        for numbers in product(*spelled):
            parts[1::2] = numbers
            hosts.append("".join(parts))
    return hosts


def hosts_in(text: str) -> tuple[str, ...]:
    """Expand a job's list of nodes. One that is damaged, as by a narrow column, names none."""
    # A large cluster's single names would push all the lists out of the cache.
    return (text,) if _PLAIN_NAME.fullmatch(text) else _hosts_in_list(text)


@lru_cache(maxsize=1 << 14)
def _hosts_in_list(text: str) -> tuple[str, ...]:
    try:
        return () if text.endswith("+") else tuple(dict.fromkeys(expand_hostlist(text)))
    except BadValueError:
        return ()


def fold_hosts(hosts: Iterable[str]) -> str:
    """Write hosts as a list such as `n[09-12,15],x7`. Only the number that ends a name is folded."""
    numbers: dict[str, list[str]] = defaultdict(list)
    items = []
    for host in set(hosts):
        if match := _NUMBERED.fullmatch(host):
            numbers[match[1]].append(match[2])
        else:
            items.append(host)
    for prefix, found in numbers.items():
        spans: list[list[str]] = []
        for number in sorted(found, key=lambda number: (len(number), number)):
            if spans and number == f"{int(spans[-1][-1]) + 1:0{len(spans[-1][0])}}":
                spans[-1][1:] = [number]
            else:
                spans.append([number])
        items.append(prefix + (found[0] if len(found) == 1 else f"[{','.join(map('-'.join, spans))}]"))
    return ",".join(sorted(items))


def count_hosts(text: str) -> int:
    """Count them without spelling them out."""
    return sum(math.prod(sum(len(span) for span, _ in choices) for choices in ranges) for _, ranges in _items(text))


def _items(text: str) -> Iterator[tuple[list[str], list[list[tuple[range, int]]]]]:
    """Return each item's parts, in which literal text and bracket contents alternate, and each bracket's ranges."""
    if text in ("None assigned", "(null)"):
        return
    if _ITEM.sub("", text).strip(", "):
        raise _bad(text, "has unbalanced brackets")
    for item in _ITEM.findall(text):
        parts = re.split(r"[\[\]]", item)
        ranges = [_ranges(part, text) for part in parts[1::2]]
        if sum(map(len, parts[::2])) + sum(max(width for _, width in choices) for choices in ranges) > MAX_NAME_LENGTH:
            raise _bad(text, f"has a name of more than {MAX_NAME_LENGTH} characters")
        yield parts, ranges


def _ranges(inside: str, whole: str) -> list[tuple[range, int]]:
    ranges = []
    for piece in inside.split(","):
        match = _RANGE.fullmatch(piece.strip())
        if match is None:
            raise _bad(whole, f"has `{shorten(piece)}` where a number or range belongs")
        numbers = range(int(match[1]), int(match[2] or match[1]) + 1)
        if not numbers:
            raise _bad(whole, f"has the backward range `{piece}`")
        ranges.append((numbers, len(match[1])))
    return ranges


def _bad(text: str, fault: str) -> BadValueError:
    return BadValueError(f"the host list `{shorten(text)}` {fault}", 'write it like "n[001-128,130]"')
