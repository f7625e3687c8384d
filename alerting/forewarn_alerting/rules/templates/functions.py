"""The functions that templates can call: Go's built-in ones, and those Prometheus adds."""

import math
import operator
import re
from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import Any
from urllib.parse import quote_plus, unquote, urlsplit

from forewarn_alerting.rules.templates import formats
from forewarn_alerting.rules.templates.run import Context, UnansweredQueryError, check_size
from forewarn_alerting.rules.templates.values import SECOND, Duration, Sample, Time
from forewarn_common.config.regexes import compile_regex, expand_groups
from forewarn_common.durations import parse_duration
from forewarn_common.exposition import format_value

_HTML = str.maketrans({'"': "&#34;", "'": "&#39;", "&": "&amp;", "<": "&lt;", ">": "&gt;", "\0": "\ufffd"})


def _numeric(format: Callable[[float], str], unit: str = "") -> Callable[[Any], str]:
    def function(value: Any) -> str:
        number = float(value)
        return format(number) if math.isfinite(number) else format_value(number) + unit

    return function


def _print(*values: Any) -> str:
    gaps = ["" if isinstance(a, str) or isinstance(b, str) else " " for a, b in pairwise(values)]
    return "".join(gap + formats.show(value) for gap, value in zip(["", *gaps], values, strict=False))


def _replace_all(pattern: str, replacement: str, text: str) -> str:
    pieces, size = [], 0
    for piece in _replaced(compile_regex(pattern), replacement, text):
        check_size(size := size + (len(piece) or 1))
        pieces.append(piece)
    return "".join(pieces)


def _replaced(regex: Any, replacement: str, text: str) -> Iterator[str]:
    end = 0
    for match in regex.finditer(text):
        if match.end() == end != 0:  # Go skips an empty match right after another match.
            continue
        yield text[end : match.start()]
        yield from expand_groups(match, replacement)
        end = match.end()
    yield text[end:]


def _strip_port(address: str) -> str:
    match = re.fullmatch(r"\[([^\]]*)\]:[^:]*|([^:]*):[^:]*", address)
    return (match[1] or match[2] or "") if match else address


def _strip_domain(address: str) -> str:
    host, colon, port = address.partition(":")
    return address if re.fullmatch(r"[\d.]+|\[.*", host) else host.partition(".")[0] + colon + port


def _until(truth: bool) -> Callable[..., Any]:
    def function(first: Callable[[], Any], *others: Callable[[], Any]) -> Any:
        for argument in (first, *others):
            if bool(value := argument()) == truth:
                break
        return value

    return function


def _index(value: Any, *keys: Any) -> Any:
    for key in keys:
        value = list(value.encode()) if isinstance(value, str) else value  # Go counts a string's bytes.
        if isinstance(value, list) and not 0 <= key < len(value):
            raise ValueError(f"index out of range: {key}")
        value = value[key] if isinstance(value, list) else value.get(key, "")
    return value


def _slice(value: Any, start: int = 0, end: int | None = None) -> Any:
    items = value.encode() if isinstance(value, str) else value  # Go counts a string's bytes.
    if not 0 <= start <= (len(items) if end is None else end) <= len(items):
        raise ValueError("slice index out of range")
    return items[start:end].decode(errors="replace") if isinstance(value, str) else items[start:end]


def _js(*values: Any) -> str:
    return "".join(
        f"\\{c}" if c in "\\'\"" else c if c.isprintable() and c not in "<>&=" else f"\\u{ord(c):04X}"
        for c in _print(*values)
    )


def _query(context: Context, expr: str) -> list[Sample]:
    if not isinstance(expr, str):
        raise TypeError(expr)
    if expr not in context.answers:
        raise UnansweredQueryError(expr)
    if isinstance(answer := context.answers[expr], str):
        raise ValueError(f"query failed: {answer}")
    return [Sample(dict(labels), value) for labels, value in answer.items()]


def _first(samples: list[Sample]) -> Sample:
    if not isinstance(samples, list):
        raise TypeError(samples)
    if not samples:
        raise ValueError("first() called on vector with no elements")
    return samples[0]


TAKE_REGEX = ("match", "reReplaceAll")

TAKE_CONTEXT: dict[str, Callable[..., Any]] = {
    "query": _query,
    "now": lambda context: float(context.now),
    "externalURL": lambda context: context.external.url,
    "pathPrefix": lambda context: unquote(urlsplit(context.external.url).path),
}

FUNCTIONS: dict[str, Callable[..., Any]] = {
    "and": _until(False),
    "or": _until(True),
    "not": lambda value: not value,
    "eq": lambda value, first, *others: value in (first, *others),
    "ne": operator.ne,
    "lt": operator.lt,
    "le": operator.le,
    "gt": operator.gt,
    "ge": operator.ge,
    "len": lambda value: len(value.encode() if isinstance(value, str) else value),
    "index": _index,
    "slice": _slice,
    "print": _print,
    "println": lambda *values: " ".join(map(formats.show, values)) + "\n",
    "printf": formats.printf,
    "humanize": _numeric(formats.humanize),
    "humanize1024": _numeric(formats.humanize_1024),
    "humanizeDuration": _numeric(formats.humanize_duration),
    "humanizePercentage": _numeric(formats.humanize_percentage, "%"),
    "humanizeTimestamp": _numeric(formats.humanize_timestamp),
    "parseDuration": lambda text: -parse_duration(text[1:]) if text.startswith("-") else parse_duration(text),
    "toTime": lambda value: Time(formats.milliseconds(float(value)) * 10**6),
    "toDuration": lambda value: Duration(int(float(value) * SECOND)),
    "title": lambda text: re.sub(r"\b\w", lambda letter: letter[0].upper(), text),
    "toUpper": lambda text: text.upper(),
    "toLower": lambda text: text.lower(),
    "match": lambda pattern, text: compile_regex(pattern).search(text) is not None,
    "reReplaceAll": _replace_all,
    "stripPort": _strip_port,
    "stripDomain": _strip_domain,
    "urlquery": lambda *values: quote_plus(_print(*values)),
    "urlQueryEscape": lambda text: quote_plus(text),
    "html": lambda *values: _print(*values).translate(_HTML),
    "js": _js,
    "safeHtml": lambda text: text,
    "graphLink": lambda expr: f"/graph?g0.expr={quote_plus(expr)}&g0.tab=0",
    "tableLink": lambda expr: f"/graph?g0.expr={quote_plus(expr)}&g0.tab=1",
    "args": lambda *values: {f"arg{number}": value for number, value in enumerate(values)},
    "first": _first,
    "label": lambda name, sample: sample.labels.get(name, ""),
    "value": lambda sample: sample.value,
    "strvalue": lambda sample: sample.labels.get("__value__", ""),
    "sortByLabel": lambda name, samples: sorted(samples, key=lambda sample: sample.labels.get(name, "")),
    **TAKE_CONTEXT,
}
