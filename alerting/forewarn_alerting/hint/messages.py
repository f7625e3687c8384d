"""The JSON that the client sends and receives."""

import json

from forewarn_alerting.models.job_risk.estimate import Estimate
from forewarn_common.slurm.jobs import Job

PATH = "/api/v1/hint"

_TEXTS = ("user", "account", "partition", "qos", "name", "array_tasks")
_NUMBERS = ("time_limit", "gpus", "requested_cpus", "requested_memory_bytes", "requested_nodes")
_LARGEST = 1e12


def encode_question(cluster: str, job: Job) -> bytes:
    texts = {"cluster": cluster} | {name: getattr(job, name) for name in _TEXTS}
    # An argument may hold bytes that are not UTF-8, which JSON cannot carry.
    texts = {name: text.encode(errors="surrogateescape").decode(errors="replace") for name, text in texts.items()}
    return json.dumps(texts | {name: getattr(job, name) for name in _NUMBERS}).encode()


def encode_estimate(estimate: Estimate) -> str:
    return json.dumps(estimate._asdict(), default=lambda number: number.item())  # numpy's numbers.


def decode_estimate(body: bytes) -> Estimate:
    """Raise ValueError for anything but an estimate. Keys that a later alerter adds are ignored."""
    try:
        reply = json.loads(body)
    except (ValueError, RecursionError):
        reply = None
    match reply:
        case {
            "risk": risk,
            "outcome": str(outcome),
            "reasons": [*reasons],
            "similar": int(similar),
            "similar_failed": int(failed),
            "run_time": [short, usual, long],
            "at_limit": at_limit,
        } if (
            _are_within(1, risk, at_limit)
            and _are_within(_LARGEST, similar, short, usual, long)
            and _are_within(similar, failed)
            and all(isinstance(reason, str) for reason in reasons)
            and isinstance(warning := reply.get("warning", ""), str)
        ):
            return Estimate(risk, outcome, tuple(reasons), similar, failed, (short, usual, long), at_limit, warning)
    raise ValueError("the reply is not a hint")


def _are_within(most: float, *numbers: object) -> bool:
    return all(isinstance(number, int | float) and 0 <= number <= most for number in numbers)
