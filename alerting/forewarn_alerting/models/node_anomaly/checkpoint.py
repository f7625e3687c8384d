"""A copy of the tracker's state, which spares a restart the replay of two days of samples. It can safely be lost."""

import io
import math
from contextlib import suppress
from pathlib import Path
from zipfile import BadZipFile

import numpy as np

from forewarn_alerting.models.node_anomaly.model import AnomalyModel, Tracker
from forewarn_common.files import write_whole


def save(path: Path, tracker: Tracker, time: float) -> None:
    """`time` is that of the last sample that the tracker has taken."""
    file, nodes = io.BytesIO(), np.array(list(tracker.rows), str).reshape(-1, 2)
    np.savez(file, allow_pickle=False, model=_identity(tracker.model), time=time, nodes=nodes, **tracker.state)
    with suppress(OSError):
        write_whole(path, file.getvalue())


def restore(path: Path, model: AnomalyModel) -> tuple[Tracker, float]:
    """Return the tracker and the time of its last sample. Without a copy from this model, it is a new one."""
    tracker = Tracker(model)
    with suppress(OSError, BadZipFile, EOFError, KeyError, ValueError), np.load(io.BytesIO(path.read_bytes())) as saved:
        if saved["model"] == _identity(model):
            tracker.state = {name: saved[name] for name in tracker.state}
            tracker.rows = {(cluster, node): row for row, (cluster, node) in enumerate(saved["nodes"].tolist())}
            return tracker, float(saved["time"])
    return Tracker(model), -math.inf


def _identity(model: AnomalyModel) -> str:
    shapes = [(name, state.dtype.str, state.shape) for name, state in Tracker(model).state.items()]
    return f"{model.digest} {shapes}"
