"""A selector's tests on labels."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import lru_cache

import numpy as np
import promql_parser as promql

from forewarn_alerting.series.columns import Mask, SeriesSet, label_keys, remembered
from forewarn_alerting.series.expressions import value_test
from forewarn_alerting.series.table import Subset, subset


@dataclass(frozen=True)
class Matcher:
    name: str
    operator: str
    text: str
    is_equality: bool = field(compare=False)
    test: Callable[[str], bool] = field(compare=False)

    @classmethod
    def of(cls, node: promql.Matcher) -> "Matcher":
        test = lru_cache(maxsize=256)(value_test(node))
        return cls(node.name, str(node.op), node.value, node.op == promql.MatchOp.Equal, test)

    def passes(self, series: SeriesSet) -> Mask:
        if self.is_equality:
            return np.equal(series.keys([self.name]), label_keys(self.name, [self.text]))
        return series.column(self.name).passing(self.test)


Matchers = frozenset[Matcher]


def matching(series: SeriesSet, matchers: Matchers) -> Subset | None:
    return _matching(series, matchers) if matchers and series.size else None


@remembered
def _matching(series: SeriesSet, matchers: Matchers) -> Subset | None:
    return subset(series, np.logical_and.reduce([matcher.passes(series) for matcher in matchers]))
