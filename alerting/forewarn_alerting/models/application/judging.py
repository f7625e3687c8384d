"""Holding running jobs to the applications that their names give."""

import asyncio
from collections.abc import Mapping
from glob import escape

from forewarn_alerting.jobs.sampling.signature import Floats
from forewarn_alerting.jobs.sampling.summaries import SERIES, Summaries
from forewarn_alerting.models.application.features import COUNT, FEWEST_SAMPLES
from forewarn_alerting.models.application.model import ApplicationModel
from forewarn_alerting.rules.model import Score
from forewarn_alerting.series.labels import to_labels
from forewarn_alerting.store.jobs import Attempt
from forewarn_common.config.applications import UNKNOWN, Patterns
from forewarn_common.config.settings import Config

_BATCH = 250


async def judge(
    model: ApplicationModel, config: Config, names: Mapping[Attempt, str], summaries: Summaries
) -> tuple[list[Score], dict[Attempt, str]]:
    """Also give what each job behaves like."""
    patterns = Patterns(config.alerter.applications or {name: [escape(name)] for name in model.card.classes})
    running, scores, labels = list(names), [], dict[Attempt, str]()
    for first in range(0, len(running), _BATCH):
        # The sampler changes the summaries between awaits, so they are read here and not in the thread.
        sampled = set(summaries.attempts())
        if attempts := [attempt for attempt in running[first : first + _BATCH] if attempt in sampled]:
            named = {attempt: patterns.label_of([names[attempt]]) for attempt in attempts}
            found, called = await asyncio.to_thread(_judge_batch, model, named, summaries.statistics(attempts))
            scores += found
            labels |= called
    return scores, labels


def _judge_batch(
    model: ApplicationModel, named: dict[Attempt, str], statistics: Floats
) -> tuple[list[Score], dict[Attempt, str]]:
    own = model.own_part(statistics, SERIES)
    answers, scores, labels = model.answers(own), [], {}
    for row, (attempt, expected) in enumerate(named.items()):
        if statistics[row, :, COUNT].max() < FEWEST_SAMPLES:
            continue
        labels[attempt] = label = answers.labels[row]
        if expected in model.card.classes:
            reasons = model.differences(own[row], expected) or ["its series vary in another way"]
            reasons += [f"it behaves like {label}"] * (label not in (UNKNOWN, expected))
            about = to_labels({"cluster": attempt[0], "job_id": str(attempt[1]), "application": expected})
            score = float(answers.unlikeness[row, model.card.classes.index(expected)])
            scores.append(Score(about, score, "; ".join(reasons)))
    return scores, labels
