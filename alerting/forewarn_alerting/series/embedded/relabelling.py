"""`label_replace` and `label_join`. Each takes the function's strings, and says how it sets one label."""

from collections.abc import Callable, Iterable
from functools import lru_cache
from typing import NamedTuple

from forewarn_alerting.series.columns import Column, SeriesSet, groups, remembered
from forewarn_alerting.series.embedded.matching import unique
from forewarn_alerting.series.source import QueryError
from forewarn_common.config.regexes import compile_regex, expand_groups

# Each nested call can multiply a label's length.
MAX_LABEL_LENGTH = 100_000


class Relabelling(NamedTuple):
    target: str
    sources: tuple[str, ...]
    text_of: Callable[..., str]
    """Takes the old text of the target, and then that of each source."""


@remembered
def relabelled(series: SeriesSet, change: Relabelling) -> SeriesSet:
    names = change.target, *change.sources
    first, codes = groups(series.keys(set(names)))
    texts = list(map(change.text_of, *map(series.take(first).texts, names)))
    return unique(SeriesSet(series.columns | {change.target: Column.coded(change.target, texts, codes)}, series.size))


def _replacing(target: str, replacement: str, source: str, pattern: str) -> Relabelling:
    regex = compile_regex(pattern, dot_matches_newline=True)

    @lru_cache(maxsize=4096)
    def replaced(old: str, text: str) -> str:
        match = regex.fullmatch(text)
        return old if match is None else _joined(expand_groups(match, replacement), "")

    return Relabelling(target, (source,), replaced)


def _joining(target: str, separator: str, *sources: str) -> Relabelling:
    return Relabelling(target, sources, lambda _, *texts: _joined(texts, separator))


def _joined(pieces: Iterable[str], separator: str) -> str:
    kept, length = [], -len(separator)
    for piece in pieces:
        kept.append(piece)
        if (length := length + len(separator) + len(piece)) > MAX_LABEL_LENGTH:
            raise QueryError(f"a label would have more than {MAX_LABEL_LENGTH:,} characters")
    return separator.join(kept)


RELABELLINGS: dict[str, Callable[..., Relabelling]] = {"label_replace": _replacing, "label_join": _joining}
