"""A series file as the nodes' histories. Any metrics will do."""

import re
from collections import defaultdict
from collections.abc import Collection, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from forewarn_alerting.models.node_anomaly.features import MIN_SAMPLES, OUTAGE_LABELS, History, Node, node_of
from forewarn_alerting.series.files import Track, read_series
from forewarn_alerting.series.labels import NAME, format_labels, without
from forewarn_common.problems import InputError, Problem

MAX_CELLS = 200_000_000
# Its square must fit a 32-bit float. Anything larger is some tool's way to say "no value".
MAX_VALUE = 1e18
# As a multiple of the time between the two samples before.
MAX_GAP = 10
# Other labels, such as `mode` or `device`, make a metric of their own.
_NOT_IN_NAMES = ("cluster", "node", "job_id", "label", "job", "instance")


class NodeFile:
    def __init__(self, path: Path) -> None:
        """Raises InputError."""
        self._path = path
        # By node, metric and job. A column `label` splits a series into several tracks.
        self._tracks: dict[Node, dict[str, dict[str, list[Track]]]] = defaultdict(lambda: defaultdict(dict))
        self._outages: dict[Node, list[NDArray[np.float64]]] = defaultdict(list)
        for labels, track in read_series(path, describing=False).items():
            named, node = dict(labels), node_of(labels)
            if node[1] and named[NAME] in OUTAGE_LABELS:
                label, values = OUTAGE_LABELS[named[NAME]]
                if re.fullmatch(values, named.get(label, "")):
                    self._outages[node].append(track.times[track.values > 0])
            elif node[1]:
                metric = format_labels(without(labels, _NOT_IN_NAMES)).removesuffix("{}")
                self._tracks[node][metric].setdefault(named.get("job_id", ""), []).append(track)
        if not self._tracks:
            raise InputError(Problem(str(path), None, "has no metric of a node", "add a column `node`"))
        self.metrics = sorted({metric for metrics in self._tracks.values() for metric in metrics})

    def step(self) -> float:
        """Return the usual time between two samples of a metric."""
        gaps = [np.diff(track.times) for metric in self.metrics for track in self._tracks_of(metric)]
        return float(np.median([float(np.median(each)) for each in gaps if len(each)] or [1.0]))

    def is_counter(self, metric: str) -> bool:
        """A counter falls only when it is reset. One that seldom rises is known by its name."""
        changes = np.concatenate([np.diff(track.values) for track in self._tracks_of(metric)])
        rises, falls = (changes > 0).sum(), (changes < 0).sum()
        if metric.partition("{")[0].endswith("_total"):
            return bool(falls <= max(rises / 4, len(changes) / 100))
        return bool(rises > min(len(changes) / 2, max(MIN_SAMPLES, len(changes) / 100)) and falls <= rises / 50)

    def histories(self, metrics: Sequence[str], counters: Collection[str], step: float) -> dict[Node, History]:
        """Return a row for every time of every node. Jobs are summed, and a node out of service has no values."""
        histories, cells = {}, 0
        for node, own in sorted(self._tracks.items()):
            every = [track.times for jobs in own.values() for tracks in jobs.values() for track in tracks]
            times = np.unique(np.concatenate(every))
            cells += len(times) * len(metrics)
            if cells > MAX_CELLS:
                cause = f"its nodes' times and metrics make a table of more than {MAX_CELLS:,} cells"
                raise InputError(Problem(str(self._path), None, cause, "give a node's metrics the same timestamps"))
            values = np.full((len(times), len(metrics)), np.nan, np.float32)
            for column, metric in enumerate(metrics):
                for track in map(_joined, own.get(metric, {}).values()):
                    at, numbers = _rates(track) if metric in counters else track
                    rows = np.searchsorted(times, at)
                    values[rows, column] = np.nan_to_num(values[rows, column]) + numbers
            for outage in filter(len, self._outages.get(node, ())):
                last = np.searchsorted(outage, times, side="right") - 1
                values[(last >= 0) & (times - outage[last] <= step)] = np.nan
            histories[node] = History(times, values)
        return histories

    def _tracks_of(self, metric: str) -> list[Track]:
        return [_joined(tracks) for own in self._tracks.values() for tracks in own.get(metric, {}).values()]


def _joined(tracks: list[Track]) -> Track:
    times, values = map(np.concatenate, zip(*tracks, strict=True))
    is_number = np.abs(values) <= MAX_VALUE
    times, firsts = np.unique(times[is_number], return_index=True)
    return Track(times, values[is_number][firsts])


def _rates(track: Track) -> Track:
    """Return a counter's rates, leaving out resets and long gaps, which may hide one."""
    gaps = np.diff(track.times)
    rates = np.diff(track.values) / gaps
    is_valid = (rates >= 0) & (gaps <= MAX_GAP * np.append(np.inf, gaps)[:-1])
    return Track(track.times[1:][is_valid], rates[is_valid])
