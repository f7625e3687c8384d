"""Drawing series with their limits and episodes."""

import math
from collections.abc import Iterable, Sequence
from itertools import chain, zip_longest
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from forewarn_alerting.offline.backtest.report import Record
from forewarn_alerting.series.labels import Labels, format_labels, without
from forewarn_common.files import write_output
from forewarn_common.plots import picture_of
from forewarn_common.text import printable, shorten

MAX_PANELS = 24
# Some sensors say "no reading" with the largest float, which overflows matplotlib's axes.
_MAX_VALUE = 1e300
_COLOURS = {"firing": "#e69f00", "false": "#cc3311"}


def draw(records: Iterable[Record], path: Path) -> None:
    # Rules take turns, so that one with many series does not crowd the others out.
    every = [panel for panel in chain(*zip_longest(*map(_panels, records))) if panel]
    eventful = [(record, series) for record, series in every if record.by_series[series] or series in record.at_limit]
    shown = (eventful or every)[:MAX_PANELS]
    columns = 1 if len(shown) <= 4 else 2
    rows = max(math.ceil(len(shown) / columns), 1)
    figure = Figure(figsize=(6 + 5 * columns, 0.8 + 2.2 * rows), layout="constrained")
    for number, panel in enumerate(shown, 1):
        _draw_panel(figure.add_subplot(rows, columns, number), *panel)
    kind = "series that alerted or reached a limit" if eventful else "series, none of which alerted"
    figure.suptitle(f"{len(shown)} of {len(eventful or every):,} {kind}. Times are UTC.")
    keys = [Patch(color=_COLOURS["firing"], alpha=0.3, label="firing")]
    keys.append(Patch(color=_COLOURS["false"], alpha=0.3, label="forecast that did not come true"))
    figure.legend(handles=keys, loc="outside lower center", ncols=2, frameon=False)
    write_output(path, picture_of(figure, path.suffix[1:].lower()))


def _panels(record: Record) -> list[tuple[Record, Labels]]:
    """List a rule's series, those with the most episodes first."""
    ordered = sorted(record.curves, key=lambda series: (-len(record.by_series[series]), series))
    return [(record, series) for series in ordered]


def _draw_panel(axes: Any, record: Record, series: Labels) -> None:
    curve, condition = record.curves[series], record.condition_of(series)
    values = np.where(np.abs(curve.values) < _MAX_VALUE, curve.values, np.nan)
    axes.plot(_dates(curve.times), values, color="#0072b2", linewidth=1.2, marker="." if len(values) < 50 else "")
    if abs(condition.limit) < _MAX_VALUE:
        axes.axhline(condition.limit, color="black", linestyle="--", linewidth=1)
    for episode in record.by_series[series]:
        is_false = condition.within and record.verdict(episode) == "false"
        colour = _COLOURS["false" if is_false else "firing"]
        axes.axvspan(*_dates([episode.starts_at, episode.seen_until]), color=colour, alpha=0.3)
    title = record.rule.name + format_labels(without(series, ("job", "instance")))
    axes.set_title(shorten(printable(title), 100), loc="left", fontsize=10, parse_math=False)
    locator = AutoDateLocator()  # type: ignore[no-untyped-call]
    axes.xaxis.set(major_locator=locator, major_formatter=ConciseDateFormatter(locator))  # type: ignore[no-untyped-call]


def _dates(times: Sequence[float]) -> Any:
    return (np.array(times) * 1000).astype("datetime64[ms]")
