"""The embedded source's samples, saved so that a restart loses none.

A stream's series are in `frame_series`, in blocks as they were added. A block is zlib over a line of JSON, with the
number of series and each label's different texts, and then for each label the little-endian 32-bit place of each
series' text. In `frames`, `present` has a bit for each series, and `samples` has the values of those whose bit is set.
"""

import json
import zlib
from collections import defaultdict
from collections.abc import Iterator
from functools import cache, lru_cache
from itertools import groupby
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from forewarn_alerting.series.columns import Column, SeriesSet
from forewarn_alerting.series.embedded.storage import Storage, StreamKey
from forewarn_alerting.series.embedded.stream import VALUE_TYPES, Frame, Stream, time_of
from forewarn_alerting.series.labels import to_labels
from forewarn_alerting.series.table import Table
from forewarn_alerting.store.database import Database

_STREAM = "metric = ? AND origin = ?"


class _Saved(NamedTuple):
    stream: Stream
    series: int
    frames: set[Frame]

    @classmethod
    def of(cls, stream: Stream) -> "_Saved":
        return cls(stream, stream.series.size, set(stream.frames))


class FrameTable:
    def __init__(self, database: Database) -> None:
        self._database = database
        self.saved: dict[StreamKey, _Saved] | None = None
        """What the tables hold. If None, the next save replaces it all."""

    def loading(self, storage: Storage) -> Iterator[None]:
        """Load the frames into an empty storage, and yield often."""
        yield from self._loading_format_1(storage)
        is_current = not storage.streams()
        blocks: dict[StreamKey, list[tuple[int, bytes]]] = defaultdict(list)
        for metric, origin, first, block in self._database.rows(
            "SELECT metric, origin, first, labels FROM frame_series ORDER BY 1, 2, 3"
        ):
            blocks[metric, origin].append((first, block))
        columns = "metric, origin, time, present, samples, stands_until"
        rows = self._database.rows(f"SELECT {columns} FROM frames WHERE typeof(present) != 'null' ORDER BY 1, 2, 3")
        for key, frames in groupby(rows, itemgetter(0, 1)):
            parts: list[SeriesSet] = []
            size = 0
            for first, block in blocks.pop(key, []):
                if first != size:  # Samples would be given to the wrong series.
                    raise ValueError("some series' labels are missing")
                parts.append(_decoded(block))
                size += parts[-1].size
                yield
            storage.put(key, stream := Stream(parts[0] if len(parts) == 1 else SeriesSet.joined(*parts)))
            for _, _, time, present, samples, until in frames:
                stream.add(Frame(time, present, _values(samples, present, stream.series.size), until))
                yield
        if is_current and not blocks:  # Labels that have lost their frames would be in the way of the next ones.
            self.saved = {key: _Saved.of(stream) for key, stream in storage.streams().items()}

    def _loading_format_1(self, storage: Storage) -> Iterator[None]:
        """There, each frame has its own `series`: zlib over a JSON line for each. The next save converts them."""
        labels_of = cache(lambda line: to_labels(json.loads(line)))
        series_of = lru_cache(1)(lambda blob: SeriesSet.of(map(labels_of, zlib.decompress(blob).splitlines())))
        columns = "metric, origin, time, stands_until, series, samples"
        for metric, origin, time, until, blob, samples in self._database.rows(
            f"SELECT {columns} FROM frames WHERE typeof(present) = 'null' ORDER BY 1, 2, 3"
        ):
            series = series_of(blob)
            storage.append(
                metric, origin, time, Table(series, np.frombuffer(samples, "<f8").reshape(series.size)), until
            )
            yield

    def save(self, storage: Storage) -> None:
        """Write what has changed. This passes over a day's frames at every evaluation, so it must stay cheap."""
        current = {key: _Saved.of(stream) for key, stream in storage.streams().items()}
        before = self.saved or {}
        # A stream that has dropped its ended series has numbered the others anew.
        lasting = {
            key: saved for key, saved in before.items() if key in current and current[key].stream is saved.stream
        }
        with self._database.transaction() as connection:
            for table in ("frames", "frame_series"):
                if self.saved is None:
                    connection.execute(f"DELETE FROM {table}")
                connection.executemany(f"DELETE FROM {table} WHERE {_STREAM}", before.keys() - lasting.keys())
            for key, now in current.items():
                self._save_stream(key, lasting.get(key) or _Saved(now.stream, 0, set()), now)
        self.saved = current

    def _save_stream(self, key: StreamKey, before: _Saved, now: _Saved) -> None:
        execute = self._database.connected().execute
        if now.series > before.series:
            block = _encoded(now.stream.series.take(np.arange(before.series, now.series)))
            execute("INSERT INTO frame_series VALUES (?, ?, ?, ?)", (*key, before.series, block))
        gone = {frame.time: frame for frame in before.frames - now.frames}
        new = {frame.time: frame for frame in sorted(now.frames - before.frames, key=time_of)}
        for time, old in gone.items():
            if time in new and new[time].values is old.values and new[time].present is old.present:
                until = new.pop(time).stands_until
                execute(f"UPDATE frames SET stands_until = ? WHERE {_STREAM} AND time = ?", (until, *key, time))
            else:
                execute(f"DELETE FROM frames WHERE {_STREAM} AND time = ?", (*key, time))
        for each in new.values():
            row = *key, each.time, each.stands_until, each.values.tobytes(), each.present
            execute("INSERT INTO frames VALUES (?, ?, ?, ?, x'', ?, ?)", row)


def _encoded(series: SeriesSet) -> bytes:
    columns = {name: Column.joined([column]) for name, column in sorted(series.columns.items())}
    texts = {name: column.texts.tolist() for name, column in columns.items()}
    codes = [column.codes.astype("<u4").tobytes() for column in columns.values()]
    return zlib.compress(b"".join([json.dumps([series.size, texts]).encode(), b"\n", *codes]), 1)


def _decoded(block: bytes) -> SeriesSet:
    line, _, rest = zlib.decompress(block).partition(b"\n")
    size, texts = json.loads(line)
    codes = dict(zip(texts, np.frombuffer(rest, "<u4").reshape(len(texts), size), strict=True))
    if any(codes[name].max() >= len(texts[name]) for name in texts):
        raise ValueError("a series has a label with no text")
    return SeriesSet({name: Column.coded(name, texts[name], codes[name]) for name in texts}, size)


def _values(samples: bytes, present: bytes, series: int) -> NDArray[Any]:
    bits = int.from_bytes(present)
    # The lowest bit that is set stands for the last series.
    if bits and 8 * len(present) - (bits & -bits).bit_length() >= series:
        raise ValueError("a frame has samples of a series with no labels")
    count = bits.bit_count()
    return np.frombuffer(samples, VALUE_TYPES[len(samples) // count if count else 8]).reshape(count)
