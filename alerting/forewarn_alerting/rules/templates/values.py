"""The values that have fields or methods: a query's sample, a time and a duration."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any

from forewarn_alerting.rules.templates.formats import show
from forewarn_common.problems import BadValueError, suggest

SECOND = 10**9

# Go writes a layout as it would write 2 January 2006, 15:04:05. Longer words come first.
_LAYOUT = {
    "January": "%B",
    "Jan": "%b",
    "Monday": "%A",
    "Mon": "%a",
    "MST": "UTC",
    "PM": "%p",
    "pm": "%P",
    "Z07:00": "Z",
    "Z0700": "Z",
    "Z07": "Z",
    "-07:00": "+00:00",
    "-0700": "+0000",
    "-07": "+00",
    "_2006": "_%Y",
    "2006": "%Y",
    "002": "%j",
    "01": "%m",
    "02": "%d",
    "03": "%I",
    "04": "%M",
    "05": "%S",
    "06": "%y",
    "15": "%H",
    "_2": "%e",
    "1": "%-m",
    "2": "%-d",
    "3": "%-I",
    "4": "%-M",
    "5": "%-S",
}
_LAYOUT_WORD = re.compile(r"[.,](?:0+|9+)(?!\d)|" + "|".join(_LAYOUT))


class WrongTypeError(BadValueError):
    """A value of the wrong kind, such as text where a number must be."""


@dataclass(frozen=True)
class Sample:
    labels: dict[str, str]
    value: float

    def __str__(self) -> str:
        return f"{{{show(self.labels)} {show(self.value)}}}"


@dataclass(frozen=True)
class Duration:
    nanoseconds: int

    def __float__(self) -> float:
        return self.nanoseconds / SECOND

    def __str__(self) -> str:
        sign, size = "-" if self.nanoseconds < 0 else "", abs(self.nanoseconds)
        if 0 < size < SECOND:
            digits, unit = (6, "ms") if size >= 10**6 else (3, "µs") if size >= 1000 else (0, "ns")
            return sign + _decimal(size, digits) + unit
        minutes, rest = divmod(size, 60 * SECOND)
        larger = f"{minutes // 60}h{minutes % 60}m" if minutes >= 60 else f"{minutes}m" if minutes else ""
        return f"{sign}{larger}{_decimal(rest, 9)}s"


@dataclass(frozen=True)
class Time:
    nanoseconds: int

    def __str__(self) -> str:
        return self.format("2006-01-02 15:04:05.999999999 -0700 MST")

    def format(self, layout: str) -> str:
        time = datetime.fromtimestamp(0, UTC) + timedelta(seconds=self.nanoseconds // SECOND)

        def fill(match: re.Match[str]) -> str:
            if (word := match[0]) in _LAYOUT:
                return time.strftime(_LAYOUT[word])
            fraction = f"{word[0]}{self.nanoseconds % SECOND:09}"[: len(word)]
            return fraction if word[1] == "0" else fraction.rstrip("0").rstrip(".,")

        return _LAYOUT_WORD.sub(fill, layout)


def _decimal(number: int, digits: int) -> str:
    whole, fraction = divmod(number, 10**digits)
    return f"{whole}.{fraction:0{digits}}".rstrip("0").rstrip(".")


_MEMBERS: dict[type, dict[str, Any]] = {
    Sample: {"Labels": lambda sample: sample.labels, "Value": lambda sample: sample.value},
    Time: {
        "Format": Time.format,
        "UTC": lambda time: time,
        "Unix": lambda time: time.nanoseconds // SECOND,
        "UnixNano": lambda time: time.nanoseconds,
        "Year": lambda time: int(time.format("2006")),
        "Month": lambda time: time.format("January"),
        "Day": lambda time: int(time.format("2")),
        "Weekday": lambda time: time.format("Monday"),
        "Hour": lambda time: int(time.format("15")),
        "Minute": lambda time: int(time.format("4")),
        "Second": lambda time: int(time.format("5")),
        "UnixMilli": lambda time: time.nanoseconds // 10**6,
        "Add": lambda time, span: Time(time.nanoseconds + (span if isinstance(span, int) else span.nanoseconds)),
        "Sub": lambda time, other: Duration(time.nanoseconds - other.nanoseconds),
        "String": str,
    },
    Duration: {
        "Seconds": float,
        "Minutes": lambda span: span.nanoseconds / (60 * SECOND),
        "Hours": lambda span: span.nanoseconds / (3600 * SECOND),
        "String": str,
    },
}
_KINDS = {
    str: "text",
    bool: "true or false",
    int: "a number",
    float: "a number",
    list: "a list of series",
    Sample: "a series",
    Time: "a time",
    Duration: "a duration",
}
TAKE_ARGUMENTS = ("Format", "Add", "Sub")


def member(value: Any, name: str, *arguments: Any) -> Any:
    """Return `value.name`: a map's entry, a field, or what a method returns."""
    if isinstance(value, Mapping) and not arguments:
        return value.get(name, "")
    members = _MEMBERS.get(type(value), {})
    if name not in members:
        fix = "inside `with` and `range`, `.` is their value; `first` takes one series from a query"
        cause = f"can't evaluate field {name} in {kind_of(value)}"
        raise WrongTypeError(cause, suggest(name, members) if members else fix)
    if name in TAKE_ARGUMENTS and len(arguments) != 1:
        raise WrongTypeError(f"`{name}` takes one value", "write it after the name")
    return members[name](value, *arguments)


def kind_of(value: object) -> str:
    return next((kind for type_, kind in _KINDS.items() if isinstance(value, type_)), "a map")
