"""A replay's outcome, for people and for programs."""

import json
import math
import statistics
from collections import Counter
from collections.abc import Iterable, Iterator

from forewarn_alerting.offline.backtest.record import Record, verdict, warnings
from forewarn_alerting.series.labels import without
from forewarn_common.durations import format_rounded
from forewarn_common.text import aligned, counted, printable

_COLUMNS = ("RULE", "FIRED", "SERIES", "TIME_FIRING")
_FORECAST_COLUMNS = ("CROSSINGS", "WARNED", "MEDIAN_LEAD", "FALSE", "UNDECIDED")


def json_lines(records: Iterable[Record]) -> Iterator[str]:
    episodes = [(record.rule.name, episode) for record in records for episode in record.episodes]
    for name, episode in sorted(episodes, key=lambda pair: pair[1].starts_at):
        labels = dict(without(episode.labels, ("alertname",)))
        yield json.dumps({"alert": name, "labels": labels, "starts_at": episode.starts_at, "ends_at": episode.ends_at})


def table(records: Iterable[Record]) -> Iterator[str]:
    records = list(records)
    rows = [_row(record) for record in records if record.last_time > -math.inf]
    if rows:
        header = (_COLUMNS + _FORECAST_COLUMNS)[: max(map(len, rows))]
        yield from aligned(header, rows)
    yield from unevaluated(records)


def unevaluated(records: Iterable[Record]) -> Iterator[str]:
    if count := sum(record.last_time == -math.inf for record in records):
        yield f"Not evaluated, for want of their metrics: {counted(count, 'rule')}"


def _row(record: Record) -> tuple[str, ...]:
    episodes, condition = record.episodes, record.rule.condition
    firing = sum(episode.seen_until - episode.starts_at for episode in episodes)
    row = (
        printable(record.rule.name),
        str(len(episodes)),
        str(len({e.labels for e in episodes})),
        format_rounded(firing),
    )
    if not condition.within:
        return row
    given = warnings(record, condition.within)
    verdicts = Counter(verdict(record, episode, condition.within) for episode in episodes)
    lead = format_rounded(statistics.median(given.leads)) if given.leads else "-"
    return (*row, str(given.crossings), str(len(given.leads)), lead, str(verdicts["false"]), str(verdicts["undecided"]))
