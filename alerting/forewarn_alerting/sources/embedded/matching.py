"""PromQL's operators between two vectors."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Literal

from forewarn_alerting.labels import NAME, Labels, format_labels, only, unnamed, without
from forewarn_alerting.sources.source import QueryError, Vector

Operation = Callable[[float, float], float | None]
"""None drops the pair, as a comparison that is false does."""


def unique(pairs: Iterable[tuple[Labels, float]]) -> Vector:
    pairs = list(pairs)
    vector = dict(pairs)
    if len(vector) < len(pairs):
        raise QueryError("the result has several series with the same labels")
    return vector


@dataclass(frozen=True)
class Matching:
    on: frozenset[str] | None = None
    ignoring: frozenset[str] = frozenset()
    many: Literal["left", "right"] | None = None
    copied: frozenset[str] = frozenset()
    """Labels that `group_left` or `group_right` takes from the side with one series."""

    def key_function(self) -> Callable[[Labels], Labels]:
        on, ignored = self.on, self.ignoring | {NAME}
        return (lambda labels: without(labels, ignored)) if on is None else (lambda labels: only(labels, on))

    def set_operation(self, operator: str, left: Vector, right: Vector) -> Vector:
        key = self.key_function()
        if operator == "or":
            taken = set(map(key, left))
            return left | {labels: value for labels, value in right.items() if key(labels) not in taken}
        present, wanted = set(map(key, right)), operator == "and"
        return {labels: value for labels, value in left.items() if (key(labels) in present) == wanted}

    def combine(self, operation: Operation, left: Vector, right: Vector, *, keep_name: bool) -> Vector:
        if not left or not right:
            return {}
        key, swapped = self.key_function(), self.many == "right"
        many, one = (right, left) if swapped else (left, right)
        partners = {key(labels): labels for labels in one}
        if len(partners) < len(one):
            twin = next(labels for labels in one if partners[key(labels)] is not labels)
            raise QueryError(f"many-to-many matching: several series match {format_labels(key(twin))}")
        results, matched = [], set()
        for labels, value in many.items():
            signature = key(labels)
            if (partner := partners.get(signature)) is None:
                continue
            result = operation(one[partner], value) if swapped else operation(value, one[partner])
            if result is None:
                continue
            if self.many is None:
                if signature in matched:
                    raise QueryError(f"several series match {format_labels(signature)}: use group_left")
                matched.add(signature)
            results.append((self._result_labels(labels, partner, signature, keep_name), result))
        return unique(results)

    def _result_labels(self, labels: Labels, partner: Labels, signature: Labels, keep_name: bool) -> Labels:
        if self.many is None:
            return without(labels, self.ignoring) if keep_name and self.on is None else signature
        own = without(labels if keep_name else unnamed(labels), self.copied)
        return tuple(sorted(own + only(partner, self.copied)))
