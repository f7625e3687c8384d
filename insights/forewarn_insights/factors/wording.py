"""The findings in words, and how numbers are spelt."""

from collections.abc import Iterator
from typing import NamedTuple

from forewarn_common.durations import format_rounded
from forewarn_common.text import counted
from forewarn_insights.factors.analysis import Analysis
from forewarn_insights.factors.associations import Association
from forewarn_insights.factors.rates import Rate
from forewarn_insights.factors.statistics import Estimate

# Among very many jobs, even what hardly matters beats chance.
_LEAST_SHARE = 0.01
_STANDING_OUT = {
    "node": "Jobs on the node {} fail more than most.",
    "partition": "Jobs in the partition {} fail more than most.",
    "user": "The jobs of {} fail more than most.",
    "submit_hour": "Jobs submitted in the hour from {} fail more than most.",
}


class Finding(NamedTuple):
    claim: str
    detail: str
    section: str = ""


def percent(share: float) -> str:
    """Never round to none or all."""
    if share < 1e-9 or abs(share - 1) < 1e-9:
        return f"{share:.0%}"
    return "<0.1%" if share < 0.0005 else ">99.9%" if 0.9995 <= share < 1 else f"{share:.1%}"


def interval(estimate: Estimate) -> str:
    return f"{percent(estimate.low)} to {percent(estimate.high)}"


def amount(value: float, unit: str) -> str:
    if unit == "seconds":
        return format_rounded(value)
    if unit == "share":
        return percent(value)
    if unit == "bytes":
        power = sum(value >= 1024**n for n in range(1, 6))
        return f"{amount(value / 1024**power, '')} {('B', 'KiB', 'MiB', 'GiB', 'TiB', 'PiB')[power]}"
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def findings(analysis: Analysis) -> Iterator[Finding]:
    overall = analysis.overall
    if not overall.jobs:
        yield Finding("No job has completed or failed yet.", "There is nothing to compare.")
        return
    likely = interval(overall.estimate)
    if overall.failures in (0, overall.jobs):
        claim = f"{'Every' if overall.failures else 'No'} job failed, of {overall.jobs:,}."
        yield Finding(claim, f"There is nothing to compare. The underlying rate is probably {likely}.")
        return
    states = ", ".join(f"{count:,} {state}" for state, count in analysis.failure_states.most_common())
    claim = f"{overall.failures:,} of {overall.jobs:,} jobs failed: {percent(overall.estimate.value)} ({likely})."
    yield Finding(claim, f"By state: {states}.")
    yield from _bursts(analysis)
    yield _at_start(analysis)
    yield from _groups(analysis)
    yield from _first_use(analysis)
    yield from _at_end(analysis)


def _bursts(analysis: Analysis) -> Iterator[Finding]:
    last, bursts = analysis.groups["last"], analysis.bursts
    if bursts and bursts.is_beyond_users and last.total == 2 and last.shown[0] in last.standing_out:
        after_failure, after_success = (percent(rate.estimate.value) for rate in last.shown)
        days = counted(bursts.days, "day")
        yield Finding(
            "Failures come in bursts.",
            f"If the user's last job failed, {after_failure} of jobs fail; if it completed, {after_success}. Counting "
            f"each user's days apart, half the failures fall in {bursts.holding_half:,} of {days}.",
            "bursts",
        )


def _at_start(analysis: Analysis) -> Finding:
    best = _telling(analysis.before.found)[:3]
    if not best:
        return Finding("Nothing known at a job's start tells much about whether it fails.", "More jobs may.", "factors")
    shares = ", ".join(f"“{each.name}” {percent(each.information.share)}" for each in best)
    detail = f"The share of the uncertainty about the outcome that each removes alone: {shares}."
    return Finding(f"Of what is known at a job's start, “{best[0].name}” tells most.", detail, "factors")


def _groups(analysis: Analysis) -> Iterator[Finding]:
    for key, claim in _STANDING_OUT.items():
        for rate in analysis.groups[key].standing_out[:1]:
            yield Finding(claim.format(rate.label), _evidence(rate), key)


def _first_use(analysis: Analysis) -> Iterator[Finding]:
    claims = {"user_use": "A new user's first job", "name_use": "A user's first job of a new name"}
    for key, subject in claims.items():
        for rate in analysis.groups[key].standing_out:
            if rate.label == "First":
                yield Finding(f"{subject} fails more than most.", _evidence(rate), key)


def _at_end(analysis: Analysis) -> Iterator[Finding]:
    for best in _telling(analysis.series.found)[:1]:
        detail = f"{_medians(best)} It may be a symptom of the failure."
        yield Finding(f"Of the jobs' series, “{best.name}” tells most.", detail, "series")
    for each in analysis.after.found:
        if each.name == "Run time" and each.information.beats_chance:
            detail = f"A crash cuts a job short, and a timeout runs to the limit. {_medians(each)}"
            yield Finding("Run time is a consequence of failing, not a cause.", detail, "afterwards")


def _telling(found: list[Association]) -> list[Association]:
    return [each for each in found if each.information.beats_chance and each.information.share >= _LEAST_SHARE]


def _medians(association: Association) -> str:
    assert association.boxes is not None
    completed, failed = (amount(box[2], association.unit) for box in association.boxes[:2])
    return f"The median is {failed} for failed jobs, and {completed} for completed ones."


def _evidence(rate: Rate) -> str:
    text = f"{rate.failures:,} of {rate.jobs:,} failed: {percent(rate.estimate.value)} ({interval(rate.estimate)})."
    if rate.largest_burst and rate.largest_burst >= 0.25:
        text += f" But {percent(rate.largest_burst)} of those were one user's on one day, so it may be a burst."
    return text
