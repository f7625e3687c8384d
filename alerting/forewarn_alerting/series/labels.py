"""Label sets, as hashable values."""

from collections.abc import Container, Mapping
from functools import lru_cache
from typing import TypeAlias

from forewarn_common.exposition import escape_label

NAME = "__name__"

Labels: TypeAlias = tuple[tuple[str, str], ...]
"""Pairs sorted by name. No value is empty: to Prometheus that is the same as no label."""


# A cluster's series have few different pairs among them. Holding each once takes a tenth of the memory.
_shared = lru_cache(maxsize=1 << 17)(lambda pair: pair)


def to_labels(mapping: Mapping[str, str]) -> Labels:
    return tuple(sorted([_shared(pair) for pair in mapping.items() if pair[1]]))


def only(labels: Labels, names: Container[str]) -> Labels:
    return tuple([pair for pair in labels if pair[0] in names])


def without(labels: Labels, names: Container[str]) -> Labels:
    return tuple([pair for pair in labels if pair[0] not in names])


def unnamed(labels: Labels) -> Labels:
    return without(labels, (NAME,))


def format_labels(labels: Labels) -> str:
    """Format a series as PromQL and the exposition format do."""
    pairs = ",".join(f'{name}="{escape_label(value)}"' for name, value in unnamed(labels))
    return f"{dict(labels).get(NAME, '')}{{{pairs}}}"
