"""Dropping labels from series. Queries do that to the same series at every evaluation, so it is remembered."""

from collections.abc import Callable
from functools import cache

from forewarn_alerting.series.labels import NAME, Labels, only, without

# All that is remembered is dropped at this size, as the series of ended jobs would pile up.
MOST_REMEMBERED = 600_000

Projection = Callable[[Labels], Labels]


class _Memo(dict[Labels, Labels]):
    def __init__(self, project: Projection) -> None:
        self._project = project
        _memos.append(self)

    def __missing__(self, labels: Labels) -> Labels:
        if len(self) % 1000 == 0 and sum(map(len, _memos)) > MOST_REMEMBERED:
            for memo in (*_memos, _results):
                memo.clear()
        result = self._project(labels)
        # One object for equal results, so that comparing them costs nothing.
        self[labels] = _results.setdefault(result, result)
        return self[labels]


_memos: list[_Memo] = []
_results: dict[Labels, Labels] = {}


@cache
def keeping(names: frozenset[str]) -> Projection:
    return _Memo(lambda labels: only(labels, names)).__getitem__


@cache
def dropping(names: frozenset[str]) -> Projection:
    return _Memo(lambda labels: without(labels, names)).__getitem__


unnamed = dropping(frozenset({NAME}))
