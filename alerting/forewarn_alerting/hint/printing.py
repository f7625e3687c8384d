"""An estimate in a few lines for the person who submits."""

from forewarn_alerting.models.job_risk.estimate import Estimate, chance_text
from forewarn_common.durations import format_rounded
from forewarn_common.slurm.jobs import Job
from forewarn_common.text import counted, printable, shorten

_MOST_REASONS = 3
_NOTABLE_CHANCE = 0.1


def describe(job: Job, estimate: Estimate) -> list[str]:
    outcome = shorten(estimate.outcome).lower().replace("_", " ").replace("node fail", "node failure")
    lines = [f"{shorten(job.name)}: {chance_text(estimate.risk)} risk of failing; likeliest end: {outcome}"]
    similar = f"of {counted(estimate.similar, 'job')} like this one, {estimate.similar_failed:,} failed"
    reasons = [reason for reason in estimate.reasons if reason != similar]
    lines += [f"  because {shorten(reason, 200)}" for reason in reasons[:_MOST_REASONS]]
    if estimate.similar:
        lines.append(f"  {similar}")
    short, usual, long = map(format_rounded, estimate.run_time)
    lines.append(f"  likely run time: {usual}" + ("" if short == long else f" (between {short} and {long})"))
    if estimate.at_limit >= _NOTABLE_CHANCE:
        lines[-1] += f"; {chance_text(estimate.at_limit)} chance of reaching its time limit"
    if estimate.warning:
        lines.append(f"  warning: {shorten(estimate.warning, 200)}")
    return [printable(line) for line in lines]
