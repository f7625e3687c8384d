"""Gathering what one collector found in one poll."""

from forewarn_common.text import shorten
from forewarn_exporter.metrics import Histogram, Metric

Series = dict[tuple[str, ...], float | Histogram]
"""Values by label values."""


class Samples:
    def __init__(self) -> None:
        self.series: dict[tuple[Metric, str | None], Series] = {}
        self.bad_lines: list[str] = []
        self.hidden: dict[str, str] = {}
        self.over_job_cap = 0
        self.fault = ""
        """Set by a collector that failed but still has something to say."""

    def add(self, metric: Metric, value: float | Histogram | None, *labels: str, node: str | None = None) -> None:
        """Add a sample, with its labels' values in the metric's order. A value of None adds nothing.

        `node` names another node than the one being read. A series added twice keeps its last value.
        """
        if value is not None:
            self.series.setdefault((metric, node), {})[labels] = value

    def bad_line(self, *lines: str) -> None:
        """Note lines that could not be read and were passed over."""
        self.bad_lines += map(shorten, lines)

    def cannot_see(self, data: str, explanation: str) -> None:
        """Note something that is there, but that the account is not allowed to read."""
        self.hidden[data] = explanation
