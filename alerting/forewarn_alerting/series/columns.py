"""Many series' labels, kept as columns so that numpy can filter, group and join them.

Series are compared by a 64-bit key, as Prometheus groups them. It is a sum of Python's hashes, which differ in each
process, so it is never stored, and never decides the order of an answer.
"""

from collections.abc import Callable, Hashable, Iterable, Sequence
from functools import wraps
from itertools import repeat
from operator import itemgetter
from typing import Any, NamedTuple, ParamSpec, TypeVar
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from forewarn_alerting.series.labels import Labels

Keys = NDArray[np.int64]
Rows = NDArray[np.intp]
Mask = NDArray[np.bool_]

MAX_ANSWERS = 64
"""How many answers are remembered about one set."""

_P = ParamSpec("_P")
_T = TypeVar("_T")


MAX_SHARED_TEXTS = 1 << 18

# Every metric has the same nodes and jobs, so hold each one's name once. This takes half the time of an `lru_cache`.
_shared: dict[str, str] = {}


def label_keys(name: str, texts: Sequence[str]) -> Keys:
    """Return what each text of a label adds to the key of a series. An empty one has the hash 0, and adds nothing."""
    hashes = np.fromiter(map(hash, texts), np.int64, len(texts))
    # Unless name and text are well mixed, a sum stays the same when two labels swap their texts.
    keys = hashes * (hash(name) | 1)
    return np.asarray((keys ^ (keys >> 32) & 0xFFFFFFFF) * (hash(name) | 1))


def key_of(labels: Labels) -> np.int64:
    return np.int64(np.sum([label_keys(name, [text]) for name, text in labels], dtype=np.int64))


def positions(keys: Keys, wanted: Keys) -> Rows:
    """Return where each wanted key is among `keys`, or -1."""
    if not len(keys):
        return np.full(len(wanted), -1)
    order = keys.argsort()
    return positions_in_sorted(keys[order], order, wanted)


def positions_in_sorted(ordered: Keys, rows: NDArray[np.integer[Any]], wanted: Keys) -> Rows:
    order, found = wanted.argsort(), np.empty(len(wanted), np.intp)  # A search in order is three times as fast.
    places = np.minimum(ordered.searchsorted(sought := wanted[order]), len(ordered) - 1)
    found[order] = np.where(ordered[places] == sought, rows[places], -1)
    return found


def groups(keys: Keys) -> tuple[Rows, Rows]:
    """Return the row at which each different key first comes, and for each row which of those it has."""
    order = keys.argsort()
    ordered, is_start = keys[order], np.ones(len(keys), bool)
    is_start[1:] = ordered[1:] != ordered[:-1]
    first_of = np.empty(len(keys), np.intp)
    first_of[order] = np.minimum.reduceat(order, is_start.nonzero()[0])[is_start.cumsum() - 1]
    is_first = first_of == np.arange(len(keys))
    return is_first.nonzero()[0], (is_first.cumsum() - 1)[first_of]


def repeated(keys: Keys) -> int | None:
    """Return a row whose key another row has too."""
    ordered = np.sort(keys)
    twice = ordered[1:][ordered[1:] == ordered[:-1]]
    return int(np.isin(keys, twice).argmax()) if len(twice) else None


class Column(NamedTuple):
    """One label of many series. `codes` has each series' place in the other two arrays."""

    texts: NDArray[np.object_]
    """It is empty for a series that lacks the label."""
    keys: Keys
    codes: NDArray[np.unsignedinteger[Any]]

    @classmethod
    def of(cls, name: str, texts: Sequence[str]) -> "Column":
        codes = {text: code for code, text in enumerate(dict.fromkeys(texts))}
        return cls.coded(name, list(codes), np.fromiter(map(codes.__getitem__, texts), np.intp, len(texts)))

    @classmethod
    def coded(cls, name: str, texts: Sequence[str], codes: NDArray[Any]) -> "Column":
        if len(_shared) > MAX_SHARED_TEXTS:
            _shared.clear()
        shared = np.fromiter(map(_shared.setdefault, texts, texts), object, len(texts))
        return cls(shared, label_keys(name, texts), _narrow(codes, len(texts)))

    @classmethod
    def constant(cls, name: str, text: str, size: int) -> "Column":
        return cls.coded(name, [text], np.zeros(size, np.uint8))

    @classmethod
    def joined(cls, parts: Sequence["Column"]) -> "Column":
        starts = np.cumsum([0, *(len(part.texts) for part in parts)])
        codes = np.concatenate([part.codes + start for part, start in zip(parts, starts, strict=False)])
        texts, keys = np.concatenate([part.texts for part in parts]), np.concatenate([part.keys for part in parts])
        # A text that several parts have is kept once, and one that no series has any longer is dropped.
        used = np.bincount(codes, minlength=len(keys)).nonzero()[0]
        first, same_as = groups(keys[used])
        new_codes = np.zeros(len(keys), np.intp)
        new_codes[used] = same_as
        return cls(texts[used[first]], keys[used[first]], _narrow(new_codes, len(first))[codes])

    def passing(self, test: Callable[[str], bool]) -> Mask:
        """Test each different text once."""
        used, passes = np.bincount(self.codes).nonzero()[0], np.zeros(len(self.texts), bool)
        passes[used] = list(map(test, self.texts[used].tolist()))
        return passes.take(self.codes)


def _narrow(codes: NDArray[Any], count: int) -> NDArray[np.unsignedinteger[Any]]:
    return codes.astype(np.min_scalar_type(count))


class _Memory:
    __slots__ = ("answers", "with_other")

    def __init__(self) -> None:
        self.answers: dict[Hashable, Any] = {}
        self.with_other: WeakKeyDictionary[SeriesSet, _Memory] | None = None


class SeriesSet:
    """The labels of some series, in order. It never changes, so what is worked out from it can be remembered."""

    __slots__ = ("__weakref__", "columns", "memory", "size")

    def __init__(self, columns: dict[str, Column], size: int) -> None:
        self.columns, self.size, self.memory = columns, size, _Memory()

    @classmethod
    def of(cls, series: Iterable[Labels]) -> "SeriesSet":
        rows = list(map(dict, series))
        names = set().union(*rows)
        return cls({name: Column.of(name, [row.get(name, "") for row in rows]) for name in names}, len(rows))

    @classmethod
    def joined(cls, *parts: "SeriesSet") -> "SeriesSet":
        names = {name for part in parts for name in part.columns}
        columns = {name: Column.joined([part.column(name) for part in parts]) for name in names}
        return cls(columns, sum(part.size for part in parts))

    def column(self, name: str) -> Column:
        return self.columns.get(name) or Column.constant(name, "", self.size)

    def texts(self, name: str) -> list[str]:
        texts, _, codes = self.column(name)
        return list(texts.take(codes))

    def labels(self) -> list[Labels]:
        rows = zip(*(zip(repeat(name), self.texts(name)) for name in sorted(self.columns)), strict=True)
        if all(each.keys.all() for each in self.columns.values()):
            return list(rows) or [()] * self.size
        return [tuple(filter(itemgetter(1), row)) for row in rows]

    def labels_at(self, row: int) -> Labels:
        return self.take(np.array([row])).labels()[0]

    def keys(self, names: Iterable[str] | None = None) -> Keys:
        """Return a key for each series, which is equal where the named labels are. By default, all count."""
        keys = np.zeros(self.size, np.int64)
        for column in self.columns.values() if names is None else filter(None, map(self.columns.get, names)):
            keys += column.keys.take(column.codes) if len(column.keys) > 1 else column.keys[:1]
        return keys

    def take(self, rows: Rows) -> "SeriesSet":
        columns = {name: Column(texts, keys, codes.take(rows)) for name, (texts, keys, codes) in self.columns.items()}
        return SeriesSet(columns if len(rows) else {}, len(rows))


def remembered(work: Callable[_P, _T]) -> Callable[_P, _T]:
    """Remember the answers for as long as the sets among the arguments exist, of which the first must be one.

    Nodes have the same series at every evaluation, so only the arithmetic is left to do again. An answer must not hold
    one of those sets itself, which would keep it alive.
    """

    @wraps(work)
    def recall(*arguments: Any) -> Any:
        memory, question = arguments[0].memory, [work]
        for each in arguments[1:]:
            if isinstance(each, SeriesSet):
                if memory.with_other is None:
                    memory.with_other = WeakKeyDictionary()
                memory = memory.with_other.get(each) or memory.with_other.setdefault(each, _Memory())
            else:
                question.append(each)
        try:
            return memory.answers[tuple(question)]
        except KeyError:
            if len(memory.answers) >= MAX_ANSWERS:
                memory.answers.clear()
        answer = memory.answers[tuple(question)] = work(*arguments)  # type: ignore[call-arg]
        return answer

    return recall  # type: ignore[return-value]
