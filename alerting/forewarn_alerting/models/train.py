"""Running a kind's trainer: for `forewarn train`, or as the alerter's child process."""

import os
import pickle
import sys
import threading
from importlib import import_module

from forewarn_alerting.models.interface import ModelKind
from forewarn_alerting.models.registry import KINDS
from forewarn_alerting.training.export import reporting_export_errors
from forewarn_alerting.training.request import Trained, TrainRequest
from forewarn_common.problems import InputError


async def train(request: TrainRequest) -> Trained:
    """Raises InputError."""
    with reporting_export_errors(request.series or f"train {request.kind}"):
        trained: Trained = await import_module(KINDS[request.kind].trainer).train(request)
    return trained


def _retrain(kind: ModelKind) -> None:
    os.nice(10)
    settings = pickle.load(sys.stdin.buffer)
    threading.Thread(target=_end_with_the_alerter, daemon=True).start()
    try:
        with reporting_export_errors(f"train {kind.name}"):
            print(*import_module(kind.trainer).retrain(settings), sep="\n")
    except InputError as refusal:
        sys.exit(" ".join(str(refusal).split()))


def _end_with_the_alerter() -> None:
    """Wait for the end of standard input. The alerter holds the other side, which closes however it dies."""
    os.read(sys.stdin.fileno(), 1)
    os._exit(1)


if __name__ == "__main__":
    _retrain(KINDS[sys.argv[1]])
