"""Turning a series file's columns into one track for each series."""

import logging
from collections.abc import Iterable, Iterator, Mapping
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from forewarn_alerting.series.files.header import Header, find_header, series_named
from forewarn_alerting.series.files.table import Table, check_series_count, merge_spellings, read_lines, read_table
from forewarn_alerting.series.files.values import Floats, decimal_mark, holds_text, parse_times, parse_values
from forewarn_alerting.series.labels import Labels, format_labels, to_labels
from forewarn_common.exposition import format_value
from forewarn_common.problems import LineError, in_file
from forewarn_common.text import shorten

log = logging.getLogger(__name__)

MAX_SERIES = 1_000_000

Codes = NDArray[np.int64]
"""A number for each row. Equal ones stand for equal texts."""

# Of the rows that follow one another, the share that differ if several series take turns.
_MIN_ALTERNATING_SHARE = 0.9


class Track(NamedTuple):
    times: Floats
    """Epoch seconds, strictly increasing."""
    values: Floats


class _Rows(NamedTuple):
    times: Floats
    keys: Codes
    labels: list[dict[str, str]]
    """By key."""


def read_series(path: Path, *, describing: bool = True) -> dict[Labels, Track]:
    """Return every series that has a sample, sorted by its labels, or raise InputError.

    Without `describing`, a wide file's column of text is a label only if it tells series apart.
    """
    tracks: dict[Labels, Track] = {}
    with in_file(path):
        header, lines = find_header(read_lines(path))
        table = merge_spellings(read_table(lines, header, MAX_SERIES), header.label_columns)
        for labels, track in _tracks(header, table, describing):
            if tracks.setdefault(labels, track) is not track:
                cause = f"{shorten(format_labels(labels), 200)} is given under two names"
                raise LineError(None, cause, "keep one, or add a label that tells the two apart")
        if not tracks:
            raise LineError(None, "every value is empty", "check that this is the right file")
    return {labels: tracks[labels] for labels in sorted(tracks)}


def _tracks(header: Header, table: Table, describing: bool) -> Iterator[tuple[Labels, Track]]:
    mark = decimal_mark(table.columns.values())
    rows = _Rows(parse_times(table.columns["timestamp"], mark), np.array(table.key_of_row), _labels(header, table))
    texts = {name for name in header.value_columns if name.isidentifier() and holds_text(table.columns[name])}
    # With nothing but text, the error is that it is no number.
    if texts and (metrics := [name for name in header.value_columns if name not in texts]):
        rows = _with_texts(rows, {name: table.columns[name].cells() for name in sorted(texts)}, describing)
        check_series_count(len(rows.labels) * len(metrics), MAX_SERIES)
    else:
        metrics = header.value_columns
    times, keys, labels = rows
    order = np.lexsort((times, keys))
    for name in metrics:
        named = {} if header.is_long else series_named(name, header.line)
        values, present = parse_values(table.columns[name], mark)
        kept = order[present[order]]
        if not len(kept):
            continue
        before, after = kept[:-1], kept[1:]
        repeats = (keys[before] == keys[after]) & (times[before] == times[after])
        agrees = (values[before] == values[after]) | (np.isnan(values[before]) & np.isnan(values[after]))
        conflicts = np.flatnonzero(repeats & ~agrees)
        if len(conflicts):
            old, new = before[conflicts[0]], after[conflicts[0]]
            cause = (
                f"{shorten(format_labels(to_labels(labels[keys[new]] | named)), 200)} is "
                f"{format_value(values[new])} here, but {format_value(values[old])} on line {table.lines[old]} "
                "for the same time"
            )
            raise LineError(table.lines[new], cause, "remove one row, or add a label that tells the two apart")
        kept = kept[np.append(True, ~repeats)]
        for start, end in pairwise([0, *(np.flatnonzero(np.diff(keys[kept])) + 1), len(kept)]):
            own = kept[start:end]
            yield to_labels(labels[keys[own[0]]] | named), Track(times[own], values[own])


def _labels(header: Header, table: Table) -> list[dict[str, str]]:
    names = header.label_columns
    metrics: dict[str, dict[str, str]] = {}
    every = [dict(zip(names, key, strict=True)) for key in table.keys]
    first_rows = np.unique(table.key_of_row, return_index=True)[1].tolist()
    is_long, has_subject = header.is_long, header.has_subject
    for labels, row in zip(every, first_rows, strict=True):
        if is_long:
            if not (metric := labels.pop("metric")):
                raise LineError(
                    table.lines[row], "`metric` is empty", "write a name like `hpc_node_load1` in every row"
                )
            if metric not in metrics:
                metrics[metric] = series_named(metric, table.lines[row])
            labels |= metrics[metric]
        elif has_subject and not (labels.get("node") or labels.get("job_id")):
            raise LineError(table.lines[row], "the row has no `node` or `job_id`", "fill it in on every row")
    return every


def _with_texts(rows: _Rows, texts: dict[str, list[str]], describing: bool) -> _Rows:
    codes = {name: _codes(cells) for name, cells in texts.items()}
    roles = _label_roles(codes, rows.keys, rows.times)
    for name in sorted(texts.keys() - {*roles.identifying, *roles.describing}):
        log.warning("The column `%s` is left out: it is text that changes within a series.", name)
    names = [*roles.identifying, *(roles.describing if describing else ())]
    keys = _combined(rows.keys, map(codes.__getitem__, roles.identifying))
    first_rows = np.unique(keys, return_index=True)[1].tolist()
    labels = [rows.labels[rows.keys[row]] | {name: texts[name][row] for name in names} for row in first_rows]
    return _Rows(rows.times, keys, labels)


class _LabelRoles(NamedTuple):
    identifying: list[str]
    """They tell series apart, as a mount point does."""
    describing: list[str]
    """They are the same throughout each series, as a node's partition is."""


def _label_roles(columns: Mapping[str, Codes], keys: Codes, times: Floats) -> _LabelRoles:
    """Find which of a wide file's text columns are labels. The rest would cut a series into pieces."""
    identifying = sorted(columns, key=lambda name: -int(columns[name].max()))
    for name in list(identifying):
        others = _combined(keys, (columns[other] for other in identifying if other != name))
        if not _tells_apart(columns[name], others, times):
            identifying.remove(name)
    series = _combined(keys, map(columns.__getitem__, identifying))
    steady = (name for name, codes in columns.items() if _combined(series, [codes]).max() == series.max())
    return _LabelRoles(identifying, [name for name in steady if name not in identifying])


def _codes(cells: Iterable[object]) -> Codes:
    codes: dict[object, int] = {}
    return np.array([codes.setdefault(cell, len(codes)) for cell in cells])


def _combined(keys: Codes, columns: Iterable[Codes]) -> Codes:
    for codes in columns:
        keys = np.unique(keys * (codes.max() + 1) + codes, return_inverse=True)[1]
    return keys


def _tells_apart(codes: Codes, series: Codes, times: Floats) -> bool:
    order = np.lexsort((times, series))
    follows = np.diff(series[order]) == 0
    changes = follows & (np.diff(codes[order]) != 0)
    if (changes & (np.diff(times[order]) == 0)).any():
        return True
    recurs = 2 * (_combined(series, [codes]).max() + 1) <= len(codes)
    return bool(recurs and changes.any() and changes.sum() >= _MIN_ALTERNATING_SHARE * follows.sum())
