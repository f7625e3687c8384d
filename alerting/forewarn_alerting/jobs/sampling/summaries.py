"""The running jobs' summaries so far, each a record of fixed size in one array."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from forewarn_alerting.jobs.sampling.samples import KEPT_SAMPLES, Samples
from forewarn_alerting.jobs.sampling.signature import Floats, Signature, statistics_of, to_signature
from forewarn_alerting.store.jobs import Attempt
from forewarn_alerting.store.usage import NODE_STATE, STALLS

SERIES = (
    "cpus_busy",
    "cpu_efficiency",
    "memory_bytes",
    "memory_share",
    "read_bytes_per_second",
    "written_bytes_per_second",
    "local_bytes_per_second",
    "network_bytes_per_second",
    "io_wait",
    "swapping",
    "processes",
    "threads",
    "gpu_utilization",
    "gpu_memory_bytes",
    "gpu_power_watts",
    "node_power_watts",
    "instructions_per_cycle",
    *STALLS,
    "virtual_memory_bytes",
    "open_files",
    *NODE_STATE,
)
# Statistics need several copies of the samples, so they are worked out for this many jobs at a time.
_BATCH = 250


def _record_type(series: int) -> np.dtype[np.void]:
    return np.dtype(
        [
            ("readings", "<i8"),
            ("halvings", "<i8"),
            ("network_share", "<f8"),
            ("count", "<i4", series),
            ("total", "<f8", series),
            ("peak", "<f8", series),
            ("times", "<u4", KEPT_SAMPLES),
            ("samples", "<f4", (KEPT_SAMPLES, series)),
        ]
    )


# The store holds these bytes. SERIES grows only at its end, so a record's size tells which series it has.
_RECORD = _record_type(len(SERIES))
_TYPES_BY_SIZE = {kind.itemsize: kind for kind in map(_record_type, range(1, len(SERIES) + 1))}
_BLANK = np.zeros((), _RECORD)
_BLANK["network_share"] = _BLANK["peak"] = _BLANK["samples"] = np.nan


class Summaries:
    """Count, mean and maximum cover every reading. The rest comes from evenly spaced ones, KEPT_SAMPLES at most."""

    def __init__(self) -> None:
        self._records: NDArray[Any] = np.zeros(0, _RECORD)
        self._rows: dict[Attempt, int] = {}
        self._free: list[int] = []

    def __contains__(self, attempt: Attempt) -> bool:
        return attempt in self._rows

    def attempts(self) -> list[Attempt]:
        return list(self._rows)

    def statistics(self, attempts: Sequence[Attempt]) -> Floats:
        """Return an array of attempts by SERIES by STATISTICS."""
        rows, parts = self._rows_of(attempts), []
        for first in range(0, max(len(rows), 1), _BATCH):
            records = self._records[rows[first : first + _BATCH]]
            part = statistics_of(records["samples"].transpose(0, 2, 1))
            part[..., :3] = np.stack([records["count"], _mean(records["total"], records["count"]), records["peak"]], -1)
            parts.append(part)
        return np.concatenate(parts)

    def signatures(self, attempts: Sequence[Attempt]) -> Iterator[Signature]:
        return (to_signature(SERIES, statistics) for statistics in self.statistics(attempts))

    def held(self, attempt: Attempt) -> Samples:
        return _samples_of(self._records[self._rows[attempt]])

    def filled_at(self, attempts: Sequence[Attempt], time: int) -> list[Attempt]:
        """Return the attempts whose record became full at this time. Every other sample is about to be dropped."""
        filled = self._records["times"][self._rows_of(attempts), -1] == time
        return [attempts[index] for index in np.flatnonzero(filled).tolist()]

    def first_sampled(self, attempts: Sequence[Attempt]) -> dict[Attempt, int]:
        return dict(zip(attempts, self._records["times"][self._rows_of(attempts), 0].tolist(), strict=True))

    def usage(self, attempts: Sequence[Attempt]) -> Floats:
        """Return an array of attempts by USAGE."""
        records, rows, column = self._records, self._rows_of(attempts), SERIES.index
        means = _mean(records["total"][rows], records["count"][rows])
        cpu, io_wait, swapping = (means[:, column(name)] for name in ("cpu_efficiency", "io_wait", "swapping"))
        memory = records["peak"][rows, column("memory_share")]
        others = means[:, list(map(column, (*STALLS, *NODE_STATE)))]
        return np.column_stack([cpu, memory, io_wait, swapping, records["network_share"][rows], others])

    def add(self, attempts: Sequence[Attempt], time: int, values: Mapping[str, Floats]) -> None:
        """`values` has, for each of SERIES and for `network_share`, a value or NaN for each attempt."""
        self._allocate(attempts)
        records, rows = self._records, self._rows_of(attempts)
        reading, share = np.column_stack([values[name] for name in SERIES]), values["network_share"]
        records["count"][rows] += ~np.isnan(reading)
        records["total"][rows] += np.nan_to_num(reading)
        records["peak"][rows] = np.fmax(records["peak"][rows], reading)
        records["network_share"][rows[~np.isnan(share)]] = share[~np.isnan(share)]
        self._halve(rows[records["readings"][rows] >= KEPT_SAMPLES << records["halvings"][rows]])
        place, between = np.divmod(records["readings"][rows], 1 << records["halvings"][rows])
        kept = rows[between == 0], place[between == 0]
        records["times"][kept] = time
        records["samples"][kept] = reading[between == 0]
        records["readings"][rows] += 1

    def drop(self, attempts: Iterable[Attempt]) -> None:
        self._free += [self._rows.pop(attempt) for attempt in attempts if attempt in self._rows]

    def to_bytes(self, attempt: Attempt) -> bytes:
        row = self._rows[attempt]
        return self._records[row : row + 1].tobytes()

    def restore(self, stored: Mapping[Attempt, bytes]) -> None:
        records = {attempt: record for attempt, raw in stored.items() if (record := _decode(raw)) is not None}
        self._allocate(list(records))
        for attempt, record in records.items():
            self._records[self._rows[attempt]] = record

    def _rows_of(self, attempts: Iterable[Attempt]) -> NDArray[np.intp]:
        return np.array([self._rows[attempt] for attempt in attempts], np.intp)

    def _allocate(self, attempts: Sequence[Attempt]) -> None:
        new, size = [attempt for attempt in attempts if attempt not in self._rows], len(self._records)
        lacking = len(new) - len(self._free)
        if lacking > 0:
            # In place, as a copy would double the memory. No view of the records ever leaves this class.
            self._records.resize(size + lacking + 64, refcheck=False)
            self._free += range(size, len(self._records))
        self._rows |= {attempt: self._free.pop() for attempt in new}
        self._records[self._rows_of(new)] = _BLANK

    def _halve(self, rows: NDArray[np.intp]) -> None:
        for field, blank in (("times", 0), ("samples", np.nan)):
            self._records[field][rows, : KEPT_SAMPLES // 2] = self._records[field][rows, ::2]
            self._records[field][rows, KEPT_SAMPLES // 2 :] = blank
        self._records["halvings"][rows] += 1


def samples_in(raw: bytes) -> Samples | None:
    """Read a running job's samples from its summary in the store."""
    record = _decode(raw)
    return None if record is None else _samples_of(record)


def _decode(raw: bytes) -> NDArray[Any] | None:
    """Read a stored record. The series that an earlier version lacked are unknown, and a later version's is None."""
    if len(raw) not in _TYPES_BY_SIZE:
        return None
    stored = np.frombuffer(raw, _TYPES_BY_SIZE[len(raw)]).reshape(())
    if len(raw) == _RECORD.itemsize:
        return stored
    record = _BLANK.copy()
    for name in _RECORD.names or ():
        record[name][tuple(slice(size) for size in stored[name].shape)] = stored[name]
    return record


def _samples_of(record: Any) -> Samples:
    kept = np.flatnonzero(record["times"])
    times, values = record["times"][kept], record["samples"][kept].T
    return Samples(SERIES, kept << record["halvings"], times.astype(np.float64), values.astype(np.float64))


def _mean(total: Floats, count: NDArray[np.int32]) -> Floats:
    return np.asarray(total / np.where(count > 0, count, np.nan))
