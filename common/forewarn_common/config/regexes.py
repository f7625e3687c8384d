"""A site's regular expressions. They run on RE2, as in Prometheus, so no job's name or command line makes one hang."""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

import re2

from forewarn_common.problems import BadValueError
from forewarn_common.text import shorten

_REFERENCE = re.compile(r"\$(?:(\$)|(\w+)|\{(\w+)\})")


@lru_cache(maxsize=128)
def compile_regex(pattern: str, *, dot_matches_newline: bool = False) -> Any:
    """Return an object like `re.Pattern`, or raise BadValueError."""
    options = re2.Options()
    options.dot_nl, options.log_errors = dot_matches_newline, False
    try:
        return re2.compile(pattern, options)
    except re2.error as error:
        why = shorten(error.args[0].decode(errors="replace"))
        fix = "use RE2's syntax, as Prometheus does: it has no look-around, back-references or counts over 1000"
        raise BadValueError(f"`{shorten(pattern)}` is not a regular expression: {why}", fix) from None


def expand_groups(match: Any, replacement: str) -> Iterator[str]:
    """Fill in `$1`, `$name`, `${name}` and `$$` as Go does, piece by piece. An unknown group is empty."""
    numbers = {str(number): number for number in range(match.re.groups + 1)} | match.re.groupindex
    copied = 0
    for reference in _REFERENCE.finditer(replacement):
        number = numbers.get(reference[2] or reference[3])
        group = "" if number is None else match[number] or ""
        yield replacement[copied : reference.start()] + (reference[1] or group)
        copied = reference.end()
    yield replacement[copied:]
