"""What the models say of one job."""

from typing import NamedTuple


class Estimate(NamedTuple):
    risk: float
    """The probability that it fails, unless it is cancelled."""
    outcome: str
    """The likeliest state for it to end in, as Slurm spells it."""
    reasons: tuple[str, ...]
    """What raises the risk, the weightiest first. Each is a clause that can follow "because"."""
    similar: int
    """How many finished jobs are like it."""
    similar_failed: int
    run_time: tuple[float, float, float]
    """Seconds from start to end that it has a 10%, 50% and 90% chance of staying under."""
    at_limit: float
    """The probability that it runs into its time limit."""
    warning: str = ""
    """For a hint: what the user's earlier jobs show and the models do not weigh."""


def chance_text(probability: float) -> str:
    """A model is never sure."""
    return "over 99%" if probability > 0.99 else "under 1%" if probability < 0.01 else f"{probability:.0%}"
