"""The plain Prometheus rule: every series that the expression returns is a finding."""

from forewarn_alerting.rules.rule import Finding
from forewarn_alerting.series.source import Source


class Threshold:
    history = 0.0

    def __init__(self, expr: str) -> None:
        self.expressions = (expr,)

    async def find(self, source: Source, now: float) -> list[Finding]:
        vector = await source.instant(self.expressions[0], now)
        return [Finding(labels, value) for labels, value in vector.items()]
