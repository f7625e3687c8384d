"""A copy of the tracker's state, which spares a restart the replay of two days of samples. It can safely be lost."""

import io
import math
from collections.abc import Container
from contextlib import suppress
from zipfile import BadZipFile

import numpy as np

from forewarn_alerting.models.node_anomaly.tracker import Tracker


def encoded(tracker: Tracker, time: float) -> bytes:
    """`time` is that of the last sample that the tracker has taken."""
    file, nodes = io.BytesIO(), np.array(list(tracker.rows), str).reshape(-1, 2)
    np.savez(file, allow_pickle=False, model=_identity(tracker), time=time, nodes=nodes, **tracker.state)
    return file.getvalue()


def restore(tracker: Tracker, state: bytes, times: Container[float]) -> float:
    """Fill a new tracker, if the copy is from its model and one of `times`. Return the time of its last sample."""
    with suppress(OSError, BadZipFile, EOFError, KeyError, ValueError), np.load(io.BytesIO(state)) as saved:
        if saved["model"] == _identity(tracker) and (time := float(saved["time"])) in times:
            rows = {(cluster, node): row for row, (cluster, node) in enumerate(saved["nodes"].tolist())}
            tracker.state, tracker.rows = {name: saved[name] for name in tracker.state}, rows
            return time
    return -math.inf


def _identity(tracker: Tracker) -> str:
    shapes = [(name, state.dtype.str, state.shape[1:]) for name, state in tracker.state.items()]
    return f"{tracker.model.digest} {shapes}"
