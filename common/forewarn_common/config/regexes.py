"""A site's regular expressions. They run on RE2, as in Prometheus, so no job's name or command line makes one hang."""

from functools import lru_cache
from typing import Any

import re2

from forewarn_common.problems import BadValueError
from forewarn_common.text import shorten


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
