"""Fitting either job model."""

from collections.abc import Callable
from importlib.util import find_spec

from threadpoolctl import threadpool_limits

from forewarn_alerting.models.job_risk.outlook import JobKind
from forewarn_alerting.models.job_risk.train.examples import Examples
from forewarn_alerting.models.job_risk.train.job_failure import train_job_failure
from forewarn_alerting.models.job_risk.train.runtime import train_runtime
from forewarn_common.problems import InputError, Problem

TRAINERS: dict[JobKind, Callable[[Examples, float], bytes]] = {
    "job-failure": train_job_failure,
    "runtime": train_runtime,
}


def fit(kind: JobKind, examples: Examples, trained_until: float) -> bytes:
    """Give the ONNX file. Raises TooFewJobsError and ExportError."""
    # One thread gives the same model on any machine, and on a busy one is many times faster than several.
    with threadpool_limits(1):
        return TRAINERS[kind](examples, trained_until)


def require_torch(subject: str = "deep") -> None:
    if find_spec("torch") is None:
        fix = "install the extra `deep`, as with `pip install '.[deep]'` in forewarn's folder"
        raise InputError(Problem(subject, None, "training it needs torch", fix))
