"""The models' prediction for one job. `forewarn hint` imports this, so it must not need numpy."""

from typing import NamedTuple

OUTCOME_PHRASES = {
    "COMPLETED": "complete",
    "FAILED": "exit with an error",
    "TIMEOUT": "run into its time limit",
    "OUT_OF_MEMORY": "run out of memory",
    "NODE_FAIL": "lose its node",
    "CANCELLED": "be cancelled",
}


class Estimate(NamedTuple):
    risk: float
    """The probability that it fails, unless it is cancelled."""
    outcome: str
    """Its most likely end state, as Slurm spells it."""
    reasons: tuple[str, ...]
    """What raises the risk, the most important first. Each is a clause that can follow "because"."""
    similar: int
    """How many finished jobs are like it."""
    similar_failed: int
    run_time: tuple[float, float, float]
    """Seconds from start to end that it has a 10%, 50% and 90% chance of staying under."""
    at_limit: float
    """The probability that it runs into its time limit."""
    continues_chain: bool = False
    """Whether it is meant to reach its limit. The rest then leaves out the checkpoints before it, and says little."""


class Sizing(NamedTuple):
    """What the user's earlier jobs say of a script's request, which the models cannot see."""

    used: str = ""
    """What the like jobs that completed used, as a clause."""
    warning: str = ""
    """How the request falls short of their needs. Several clauses are joined by semicolons."""
    lines: tuple[str, ...] = ()
    """The `#SBATCH` lines to use."""
    peak_memory_bytes: int | None = None
    longest_run_time: int | None = None


class Hint(NamedTuple):
    estimate: Estimate
    sizing: Sizing = Sizing()


def similar_text(count: int, failed: int) -> str:
    if count == 1:
        return f"the only similar job on the cluster {'failed' if failed else 'did not fail'}"
    return f"of {count:,} similar jobs on the cluster, {failed:,} failed"


def chance_text(probability: float) -> str:
    """Format as a percentage, but never as 0% or 100%: a model is never sure."""
    return "over 99%" if probability > 0.99 else "under 1%" if probability < 0.01 else f"{probability:.0%}"
