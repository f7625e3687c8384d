"""`label_replace` and `label_join`. Each takes the function's strings, and returns what it does to one series."""

from collections.abc import Callable, Iterable
from functools import lru_cache

from forewarn_alerting.series.embedded.matching import Projection
from forewarn_alerting.series.labels import Labels, to_labels
from forewarn_alerting.series.source import QueryError
from forewarn_common.config.regexes import compile_regex, expand_groups

# Each nested call can multiply a label's length.
MAX_LABEL_LENGTH = 100_000


def _replacing(target: str, replacement: str, source: str, pattern: str) -> Projection:
    regex = compile_regex(pattern, dot_matches_newline=True)

    @lru_cache(maxsize=4096)
    def replaced(text: str) -> str | None:
        match = regex.fullmatch(text)
        return None if match is None else _joined(expand_groups(match, replacement), "")

    def relabel(labels: Labels) -> Labels:
        named = dict(labels)
        text = replaced(named.get(source, ""))
        return labels if text is None else to_labels(named | {target: text})

    return relabel


def _joining(target: str, separator: str, *sources: str) -> Projection:
    def relabel(labels: Labels) -> Labels:
        named = dict(labels)
        return to_labels(named | {target: _joined((named.get(name, "") for name in sources), separator)})

    return relabel


def _joined(pieces: Iterable[str], separator: str) -> str:
    kept, length = [], -len(separator)
    for piece in pieces:
        kept.append(piece)
        if (length := length + len(separator) + len(piece)) > MAX_LABEL_LENGTH:
            raise QueryError(f"a label would have more than {MAX_LABEL_LENGTH:,} characters")
    return separator.join(kept)


RELABELLINGS: dict[str, Callable[..., Projection]] = {"label_replace": _replacing, "label_join": _joining}
