"""The rule on a model that is scored from series. A live alerter gives it the watch that does the scoring."""

import math
from typing import NamedTuple, Protocol

from forewarn_alerting.models.kinds import WatchedKind
from forewarn_alerting.rules.model import Scored
from forewarn_alerting.rules.rule import Finding
from forewarn_alerting.series.labels import Labels
from forewarn_alerting.series.source import Source


class Verdict(NamedTuple):
    labels: Labels
    score: float
    reasons: str


class Judge(Protocol):
    @property
    def expressions(self) -> tuple[str, ...]:
        """All that it asks of the source. Their metrics decide which `up` series can hold its alerts."""

    @property
    def history(self) -> float:
        """How many seconds of their past it looks at."""

    async def verdicts(self, source: Source, now: float) -> list[Verdict]:
        """Called by each rule on the model, at each evaluation. Raises QueryError if it cannot tell."""


class WatchedScore(Scored):
    def __init__(self, kind: WatchedKind, above: float) -> None:
        super().__init__((), above)
        self.kind = kind
        self._judge: Judge | None = None

    def attach(self, judge: Judge) -> None:
        self._judge, self.expressions, self.history = judge, judge.expressions, judge.history

    async def find(self, source: Source, now: float) -> list[Finding]:
        self.latest = {}
        verdicts = await self._judge.verdicts(source, now) if self._judge else []
        self.latest = {labels: score for labels, score, _ in verdicts if math.isfinite(score)}
        return [
            Finding(labels, score, {"score": score, "reasons": reasons})
            for labels, score, reasons in verdicts
            if self.above < score < math.inf
        ]
