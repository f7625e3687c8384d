"""PromQL's operators between two vectors, and the dropping of labels that they need."""

from collections.abc import Callable
from typing import Any, Literal, NamedTuple

import numpy as np

from forewarn_alerting.series.columns import Keys, Rows, SeriesSet, positions, remembered, repeated
from forewarn_alerting.series.labels import NAME, format_labels
from forewarn_alerting.series.source import QueryError
from forewarn_alerting.series.table import EMPTY, Subset, Table, subset
from forewarn_common.text import shorten

Operation = Callable[[Any, Any], Any]
"""Takes numbers or arrays."""


class Projection(NamedTuple):
    """Which labels to keep: the named ones, or all the others."""

    names: frozenset[str]
    keeps: bool

    def of(self, series: SeriesSet) -> SeriesSet:
        columns = {name: column for name, column in series.columns.items() if (name in self.names) == self.keeps}
        return SeriesSet(columns, series.size)

    def keys(self, series: SeriesSet) -> Keys:
        return self.of(series).keys()


def keeping(names: frozenset[str]) -> Projection:
    return Projection(names, keeps=True)


def dropping(names: frozenset[str]) -> Projection:
    return Projection(names, keeps=False)


def unique(series: SeriesSet) -> SeriesSet:
    """Raise QueryError if two series have the same labels."""
    if (row := repeated(series.keys())) is not None:
        labels = shorten(format_labels(series.labels_at(row)), 200)
        cause = f"the result has several series with the same labels, {labels}"
        raise QueryError(f"{cause}: keep a label that tells them apart, since functions drop a metric's name")
    return series


def unnamed(series: SeriesSet) -> SeriesSet:
    return _unnamed(series) if NAME in series.columns else series


@remembered
def _unnamed(series: SeriesSet) -> SeriesSet:
    rest = dropping(frozenset({NAME})).of(series)
    return unique(rest) if len(series.columns[NAME].texts) > 1 else rest


class Matching(NamedTuple):
    """A binary operator's `on`, `ignoring`, `group_left` and `group_right`."""

    on: frozenset[str] | None = None
    ignoring: frozenset[str] = frozenset()
    many: Literal["left", "right"] | None = None
    copied: frozenset[str] = frozenset()
    """Labels that `group_left` or `group_right` takes from the side with one series."""

    @property
    def compared(self) -> Projection:
        return dropping(self.ignoring | {NAME}) if self.on is None else keeping(self.on)

    def set_operation(self, operator: str, left: Table, right: Table) -> Table:
        if not left or not right:
            return {"or": left or right, "and": EMPTY, "unless": left}[operator]
        if operator == "or":
            return Table.joined([left, self.set_operation("unless", right, left)])
        return left.only(_selected(left.series, right.series, self.compared, operator))

    def combine(self, operation: Operation, left: Table, right: Table, *, filters: bool) -> Table:
        """With `filters`, the operation is a comparison that says which values of the left side to keep."""
        if not left or not right:
            return EMPTY
        many, one = (right, left) if self.many == "right" else (left, right)
        series, rows, partners = _paired(many.series, one.series, self, self._own_labels(keep_name=filters))
        values = many.numbers[rows], one.numbers[partners]
        a, b = values[::-1] if self.many == "right" else values
        results = operation(a, b)
        return Table(series, a).where(results) if filters else Table(series, results.astype(float, copy=False))

    def _own_labels(self, *, keep_name: bool) -> Projection:
        name = frozenset(() if keep_name else (NAME,))
        if self.many is None:
            return dropping(self.ignoring | name) if self.on is None else keeping(self.on - name)
        return dropping(self.copied | name)


@remembered
def _selected(left: SeriesSet, right: SeriesSet, compared: Projection, operator: str) -> Subset | None:
    return subset(left, (positions(compared.keys(right), compared.keys(left)) >= 0) == (operator == "and"))


@remembered
def _paired(
    many: SeriesSet, one: SeriesSet, matching: Matching, own: Projection
) -> tuple[SeriesSet, Rows | slice, Rows | slice]:
    """Return the series of the result, and the rows of each side that they come from."""
    compared = matching.compared
    keys, wanted = compared.keys(one), compared.keys(many)
    if (row := repeated(keys)) is not None:
        raise QueryError(f"many-to-many matching: several series match {_signature(one, compared, row)}")
    if not matching.copied and np.array_equal(keys, wanted):  # As two metrics from one collector usually are.
        return unique(own.of(many)), slice(None), slice(None)
    found = positions(keys, wanted)
    rows = (found >= 0).nonzero()[0]
    # As in current Prometheus, a match is ambiguous even if a comparison would leave only one of its series.
    if matching.many is None and (row := repeated(wanted[rows])) is not None:
        raise QueryError(f"several series match {_signature(many, compared, rows[row])}: use group_left")
    columns = own.of(many).take(rows).columns | keeping(matching.copied).of(one).take(found[rows]).columns
    return unique(SeriesSet(columns, len(rows))), rows, found[rows]


def _signature(series: SeriesSet, compared: Projection, row: int) -> str:
    return format_labels(compared.of(series).labels_at(row))
