"""The functions that templates can call: Go's built-in ones, and those Prometheus adds."""

import math
import operator
import re
from collections.abc import Callable
from itertools import pairwise
from typing import Any

from forewarn_alerting.rules.templates import formats
from forewarn_common.durations import parse_duration
from forewarn_common.exposition import format_value


def _numeric(format: Callable[[float], str], unit: str = "") -> Callable[[Any], str]:
    def function(value: Any) -> str:
        number = float(value)
        return format(number) if math.isfinite(number) else format_value(number) + unit

    return function


def _print(*values: Any) -> str:
    gaps = ["" if isinstance(a, str) or isinstance(b, str) else " " for a, b in pairwise(values)]
    return "".join(gap + formats.show(value) for gap, value in zip(["", *gaps], values, strict=False))


def _replace_all(pattern: str, replacement: str, text: str) -> str:
    def expand(match: re.Match[str]) -> str:
        groups = {str(n): match[n] for n in range(match.re.groups + 1)} | match.groupdict()
        return re.sub(
            r"\$(?:(\$)|(\w+)|\{(\w+)\})",
            lambda ref: ref[1] or groups.get(ref[2] or ref[3]) or "",
            replacement,
        )

    return re.sub(pattern, expand, text)


def _strip_port(address: str) -> str:
    match = re.fullmatch(r"\[([^\]]*)\]:[^:]*|([^:]*):[^:]*", address)
    return (match[1] or match[2] or "") if match else address


def _strip_domain(address: str) -> str:
    host, colon, port = address.partition(":")
    return address if re.fullmatch(r"[\d.]+|\[.*", host) else host.partition(".")[0] + colon + port


FUNCTIONS: dict[str, Callable[..., Any]] = {
    "and": lambda first, *others: next((v for v in (first, *others) if not v), (first, *others)[-1]),
    "or": lambda first, *others: next((v for v in (first, *others) if v), (first, *others)[-1]),
    "not": lambda value: not value,
    "eq": lambda value, first, *others: value in (first, *others),
    "ne": operator.ne,
    "lt": operator.lt,
    "le": operator.le,
    "gt": operator.gt,
    "ge": operator.ge,
    "len": len,
    "index": lambda mapping, key: mapping.get(key, ""),
    "print": _print,
    "printf": formats.printf,
    "humanize": _numeric(formats.humanize),
    "humanize1024": _numeric(formats.humanize_1024),
    "humanizeDuration": _numeric(formats.humanize_duration),
    "humanizePercentage": _numeric(formats.humanize_percentage, "%"),
    "humanizeTimestamp": _numeric(formats.humanize_timestamp),
    "parseDuration": parse_duration,
    "title": lambda text: re.sub(r"\b\w", lambda letter: letter[0].upper(), text),
    "toUpper": lambda text: text.upper(),
    "toLower": lambda text: text.lower(),
    "match": lambda pattern, text: re.search(pattern, text) is not None,
    "reReplaceAll": _replace_all,
    "stripPort": _strip_port,
    "stripDomain": _strip_domain,
    "urlquery": lambda text: re.sub(
        rb"[^\w.~-]", lambda byte: b"+" if byte[0] == b" " else b"%%%02X" % byte[0][0], text.encode()
    ).decode(),
}
