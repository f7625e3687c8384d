"""The embedded source's samples on disk, so that a restart keeps the past that rules look at."""

import json
import struct
import zlib
from collections.abc import Iterator
from functools import cache, lru_cache
from typing import TYPE_CHECKING

from forewarn_alerting.series.labels import Labels, to_labels
from forewarn_alerting.store.database import Database

if TYPE_CHECKING:
    from forewarn_alerting.series.embedded.storage import Storage, Stream

_KEY = "metric = ? AND origin = ? AND time = ?"


class FrameTable:
    """`series` is zlib over one JSON object of labels a line. `samples` is little-endian doubles."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self.saved: dict[Stream, dict[float, float]] | None = None
        """Each stored frame's `stands_until`, by stream and time. If None, the next save replaces all frames."""
        self._encoded: dict[Stream, tuple[tuple[Labels, ...], bytes, dict[Labels, bytes]]] = {}

    def load(self, storage: "Storage") -> None:
        for _ in self.loading(storage):
            pass

    def loading(self, storage: "Storage") -> Iterator[None]:
        """Load the frames, and yield after each."""
        saved: dict[Stream, dict[float, float]] = {}
        labels_of = cache(lambda line: to_labels(json.loads(line)))
        series_of = lru_cache(1)(lambda blob: list(map(labels_of, zlib.decompress(blob).splitlines())))
        for metric, origin, time, until, series, samples in self._database.rows(
            "SELECT metric, origin, time, stands_until, series, samples FROM frames ORDER BY 1, 2, 3"
        ):
            labels = series_of(series)
            values = struct.unpack(f"<{len(labels)}d", samples)
            storage.append(metric, origin, time, dict(zip(labels, values, strict=True)), until)
            saved.setdefault((metric, origin), {})[time] = until
            yield
        self.saved = saved

    def save(self, storage: "Storage") -> None:
        """Write what has changed. This passes over a day's frames at every evaluation, so it must stay cheap."""
        streams, before = storage.streams(), self.saved or {}
        current = {stream: {f.time: f.stands_until for f in frames} for stream, frames in streams.items()}
        gone = [(*s, time) for s, saved in before.items() for time in saved.keys() - current.get(s, {}).keys()]
        new, extended = [], []
        for stream, frames in streams.items():
            saved = before.get(stream, {})
            for f in [f for f in frames if saved.get(f.time) != f.stands_until]:
                if f.time in saved:
                    extended.append((f.stands_until, *stream, f.time))
                else:
                    samples = struct.pack(f"<{len(f.values)}d", *f.values)
                    new.append((*stream, f.time, f.stands_until, self._encode(stream, f.series), samples))
        with self._database.transaction() as connection:
            if self.saved is None:
                connection.execute("DELETE FROM frames")
            connection.executemany(f"DELETE FROM frames WHERE {_KEY}", gone)
            connection.executemany(f"UPDATE frames SET stands_until = ? WHERE {_KEY}", extended)
            connection.executemany("INSERT INTO frames VALUES (?, ?, ?, ?, ?, ?)", new)
        self.saved = current

    def _encode(self, stream: "Stream", series: tuple[Labels, ...]) -> bytes:
        last_series, blob, lines = self._encoded.get(stream, (None, b"", {}))
        if last_series is not series:
            lines = {labels: lines.get(labels) or json.dumps(dict(labels)).encode() for labels in series}
            blob = zlib.compress(b"\n".join(lines.values()), 1)
            # Lines are worth keeping only where series come and go.
            self._encoded[stream] = series, blob, lines if last_series else {}
        return blob
