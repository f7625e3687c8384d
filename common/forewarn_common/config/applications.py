"""`alerter.applications`: by application, the patterns that its jobs' and executables' names match."""

import fnmatch
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Annotated

from pydantic import AfterValidator

from forewarn_common.config.schema import OneOrMore
from forewarn_common.problems import BadValueError
from forewarn_common.text import shorten

UNKNOWN = "unknown"


def _application(name: str) -> str:
    if not name.strip() or name.lower() == UNKNOWN:
        raise BadValueError(f"an application cannot be called `{name}`", "write a name such as `gromacs`")
    return name


def _patterns(patterns: tuple[str, ...]) -> tuple[str, ...]:
    fix = 'write shell patterns for the whole name, such as `["gmx*", "*gromacs*"]`'
    if not patterns or not all(patterns):
        raise BadValueError("a pattern is missing", fix)
    for pattern in patterns:
        if re.search(r"^\^|\$$|[|\\]|^\.\*", pattern):
            raise BadValueError(f"`{shorten(pattern)}` looks like a regular expression", fix)
    return patterns


Applications = dict[Annotated[str, AfterValidator(_application)], Annotated[OneOrMore[str], AfterValidator(_patterns)]]


class Patterns:
    def __init__(self, applications: Mapping[str, Sequence[str]]) -> None:
        self._expressions = {
            label: re.compile("|".join(map(fnmatch.translate, patterns)), re.IGNORECASE)
            for label, patterns in applications.items()
        }

    def label_of(self, names: Iterable[str]) -> str:
        """Return the application that a job's names point to, or nothing if they point to none or to several."""
        found = {label for name in names for label, expression in self._expressions.items() if expression.match(name)}
        return found.pop() if len(found) == 1 else ""
