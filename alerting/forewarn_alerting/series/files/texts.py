"""A wide file's columns of text: which are labels, and which are remarks that would cut a series into pieces."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from forewarn_alerting.series.files.numbers import Floats

Codes = NDArray[np.int64]
"""A number for each row. Equal ones stand for equal texts."""

# Of the rows that follow one another, the share that differ if several series take turns.
TAKING_TURNS = 0.9


class Roles(NamedTuple):
    identifying: list[str]
    """They tell series apart, as a mount point does."""
    describing: list[str]
    """They are the same throughout each series, as a node's partition is."""


def roles_of(columns: Mapping[str, Codes], keys: Codes, times: Floats) -> Roles:
    identifying = sorted(columns, key=lambda name: -int(columns[name].max()))
    for name in list(identifying):
        others = combined(keys, (columns[other] for other in identifying if other != name))
        if not _tells_apart(columns[name], others, times):
            identifying.remove(name)
    series = combined(keys, map(columns.__getitem__, identifying))
    steady = (name for name, codes in columns.items() if combined(series, [codes]).max() == series.max())
    return Roles(identifying, [name for name in steady if name not in identifying])


def codes_of(cells: Iterable[object]) -> Codes:
    codes: dict[object, int] = {}
    return np.array([codes.setdefault(cell, len(codes)) for cell in cells])


def combined(keys: Codes, columns: Iterable[Codes]) -> Codes:
    for codes in columns:
        keys = np.unique(keys * (codes.max() + 1) + codes, return_inverse=True)[1]
    return keys


def _tells_apart(codes: Codes, series: Codes, times: Floats) -> bool:
    order = np.lexsort((times, series))
    follows = np.diff(series[order]) == 0
    changes = follows & (np.diff(codes[order]) != 0)
    if (changes & (np.diff(times[order]) == 0)).any():
        return True
    recurs = 2 * (combined(series, [codes]).max() + 1) <= len(codes)
    return bool(recurs and changes.any() and changes.sum() >= TAKING_TURNS * follows.sum())
