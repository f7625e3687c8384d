"""Reading a scrape into a table for each metric.

A large cluster has millions of lines, so no Python runs for a line that the last scrape had too: it is known by the
hash of what stands before its value. New lines are read many at a time where they have the same label names.
"""

import re
from collections import defaultdict
from collections.abc import Container, Iterator, Mapping
from itertools import compress, groupby, repeat
from operator import itemgetter
from typing import NamedTuple

import numpy as np
from prometheus_client.parser import text_string_to_metric_families

from forewarn_alerting.series.columns import Column, Keys, Mask, Rows, SeriesSet, groups, positions_in_sorted, repeated
from forewarn_alerting.series.labels import NAME
from forewarn_alerting.series.table import EMPTY, Floats, Table
from forewarn_common.text import shorten

PIECE_BYTES = 1 << 19
"""How much is read at once. Other threads wait meanwhile."""

_START = re.compile(rb"\s*(?:#|$|[\w:]+(?:\s*\{|\s+(?:[-+.\d]|NaN|Inf)))")
_PLAIN = re.compile(r'[\w:]+\{(?:\w+="[^"\\]*",?)*\}')

_Line = tuple[bytes, bytes, bytes]
"""A line, cut at its last space."""


class _Series(NamedTuple):
    """One metric's series, and the hash of each one's text."""

    labels: SeriesSet
    hashes: Keys


class _Found(NamedTuple):
    series: _Series
    values: Floats


class SampleParser:
    """Parses one target's scrapes."""

    def __init__(self, target_labels: Mapping[str, str]) -> None:
        self.target_labels = target_labels
        self._remember({})

    def parse(self, text: bytes, wanted: Container[str]) -> dict[str, Table]:
        """Return the wanted metrics, from which none may leave later. Raises ValueError for a wrong format."""
        # Whatever else answers on the port must not pass for an exporter that has nothing to report.
        if not _START.match(text):
            kind = "a web page" if text.lstrip().startswith(b"<") else "other text"
            raise ValueError(f"the reply is {kind}, not metrics")
        values, is_seen = np.empty(self._count), np.zeros(self._count, bool)
        new: dict[str, list[_Found]] = defaultdict(list)
        for lines in _pieces(text):
            try:
                for metric, found in self._read(lines, wanted, values, is_seen):
                    new[metric].append(found)
            except (ValueError, IndexError):
                bad = next(filter(lambda line: self._is_bad(line, wanted), lines), b"")
                raise ValueError(f"not a sample line: {shorten(bad.decode(errors='replace'))!r}") from None
        current, start = {}, 0
        for metric in self._known | new:
            known = self._known.get(metric) or _Series(EMPTY.series, np.zeros(0, np.int64))
            place = slice(start, start := start + known.labels.size)
            current[metric] = _updated(_Found(known, values[place]), is_seen[place], new.pop(metric, []))
        if any(found.series is not self._known.get(metric) for metric, found in current.items()):
            self._remember({metric: found.series for metric, found in current.items()})
        return {metric: Table(series.labels, numbers) for metric, (series, numbers) in current.items() if len(numbers)}

    def _remember(self, known: dict[str, _Series]) -> None:
        # The 0 is for a search to end on when nothing is known.
        hashes = np.concatenate([*(series.hashes for series in known.values()), [0]])
        order = hashes.argsort()
        self._known, self._count, self._hashes, self._rows = known, len(hashes), hashes[order], order.astype(np.int32)

    def _read(
        self, lines: list[bytes], wanted: Container[str], values: Floats, is_seen: Mask
    ) -> Iterator[tuple[str, _Found]]:
        """Fill in the values of the known series, and yield the new ones."""
        parts = list(map(bytes.rpartition, lines, repeat(b" ")))
        is_known = self._fill_in(*_halves(parts), values, is_seen)
        for name, unknown in _by_metric(list(compress(parts, (~is_known).tolist()))).items():
            if (metric := name.decode(errors="replace")) not in wanted:
                continue
            texts, numbers = _halves(unknown)
            if not all(map(bytes.endswith, texts, repeat(b"}"))):
                # Those with a time after their value may be known too, once that is cut off.
                texts, numbers = _cut(list(map(b"".join, unknown)), len(name))
                is_new = (~self._fill_in(texts, numbers, values, is_seen)).tolist()
                texts, numbers = list(compress(texts, is_new)), list(compress(numbers, is_new))
            if texts:
                series = _Series(self._labels(texts, metric), _hashes(texts))
                yield metric, _Found(series, np.array(list(map(float, numbers))))

    def _fill_in(self, texts: list[bytes], numbers: list[bytes], values: Floats, is_seen: Mask) -> Mask:
        """Tell which series are known. Of one that comes twice, the first value stands."""
        rows = positions_in_sorted(self._hashes, self._rows, _hashes(texts))
        is_known = (rows >= 0) & (rows < self._count - 1)  # An empty line has the hash 0.
        is_first = is_known & ~is_seen[rows]
        rows = rows[is_first]
        values[rows[::-1]] = np.fromiter(map(float, compress(numbers, is_first.tolist())), float, len(rows))[::-1]
        is_seen[rows] = True
        return is_known

    def _labels(self, texts: list[bytes], metric: str) -> SeriesSet:
        columns = _plain_columns(b"\n".join(texts).decode(errors="replace"), len(texts))
        if columns is None:
            rows = [_labels_of(text.decode(errors="replace")) for text in texts]
            columns = {name: [row.get(name, "") for row in rows] for name in set().union(*rows)}
        own = {f"exported_{name}" if name in self.target_labels else name: each for name, each in columns.items()}
        added = {**self.target_labels, NAME: metric}
        return SeriesSet(
            {name: Column.of(name, each) for name, each in own.items()}
            | {name: Column.constant(name, text, len(texts)) for name, text in added.items()},
            len(texts),
        )

    def _is_bad(self, line: bytes, wanted: Container[str]) -> bool:
        try:
            list(self._read([line], wanted, np.empty(self._count), np.zeros(self._count, bool)))
        except (ValueError, IndexError):
            return True
        return False


def _pieces(text: bytes) -> Iterator[list[bytes]]:
    start = 0
    while start < len(text):
        end = text.find(b"\n", start + PIECE_BYTES) + 1 or len(text)
        yield text[start:end].split(b"\n")
        start = end


def _halves(parts: list[_Line]) -> tuple[list[bytes], list[bytes]]:
    return list(map(itemgetter(0), parts)), list(map(itemgetter(2), parts))


def _by_metric(parts: list[_Line]) -> dict[bytes, list[_Line]]:
    by_metric: dict[bytes, list[_Line]] = defaultdict(list)
    start = 0
    heads = map(itemgetter(0), map(bytes.partition, (part[0] or part[2] for part in parts), repeat(b"{")))
    for head, run in groupby(heads):
        by_metric[head.partition(b" ")[0]] += parts[start : (start := start + len(list(run)))]
    return by_metric


def _hashes(texts: list[bytes]) -> Keys:
    return np.fromiter(map(hash, texts), np.int64, len(texts))


def _cut(lines: list[bytes], name_length: int) -> tuple[list[bytes], list[bytes]]:
    """Return each line's series and its value."""
    ends = [line.rfind(b"}") + 1 or name_length for line in lines]
    pairs = list(zip(lines, ends, strict=True))
    return [line[:end] for line, end in pairs], [line[end:].split()[0] for line, end in pairs]


def _plain_columns(text: str, count: int) -> dict[str, list[str]] | None:
    """Read series, one in each line, if all have the label names of the first and no escapes."""
    first = text.partition("\n")[0]
    if "\\" in text or not _PLAIN.fullmatch(first):
        return None
    # Between the quotes, every line must have what the first has.
    *openings, closing = first.split('"')[::2]
    pieces = text.split('"')
    if not openings:
        return None
    between = [*openings[1:], f"{closing}\n{openings[0]}"] * count
    if pieces[::2] != [openings[0], *between[:-1], closing]:
        return None
    names = [opening.rpartition("{")[2].strip(",=") for opening in openings]
    return {name: pieces[2 * index + 1 :: 2 * len(names)] for index, name in enumerate(names)}


def _labels_of(series: str) -> dict[str, str]:
    if columns := _plain_columns(series, 1):
        return {name: text for name, (text,) in columns.items()}
    (family,) = text_string_to_metric_families(f"{series} 0")  # The library is ten times slower.
    return family.samples[0].labels


def _updated(known: _Found, is_seen: Mask, new: list[_Found]) -> _Found:
    """Take away the series that have gone, and add the new ones. If there are none of either, the set stays."""
    if is_seen.all() and not new:
        return known
    parts = [_rows_of(known, is_seen.nonzero()[0]), *new]
    labels = SeriesSet.joined(*(part.series.labels for part in parts))
    series = _Series(labels, np.concatenate([part.series.hashes for part in parts]))
    whole = _Found(series, np.concatenate([part.values for part in parts]))
    return whole if repeated(keys := labels.keys()) is None else _rows_of(whole, groups(keys)[0])


def _rows_of(found: _Found, rows: Rows) -> _Found:
    return _Found(_Series(found.series.labels.take(rows), found.series.hashes[rows]), found.values[rows])
