"""Explanations, trajectories and reports on standard output."""

import csv
import json
import sys
import textwrap
from collections.abc import Iterable, Sequence
from dataclasses import asdict

from forewarn_common.text import aligned, counted, printable, shorten, spreadsheet_cell
from forewarn_insights.efficiency.explanation import Explanation
from forewarn_insights.efficiency.scores import TITLES, level_of
from forewarn_insights.efficiency.summary import Row, Summary, hours_text
from forewarn_insights.efficiency.trends import MIN_BATCHES, Trend
from forewarn_insights.rendering import TEMPLATES, day

_WIDTH = 100
_MARKS = {"improving": "+", "declining": "-"}


def print_explanations(explanations: Sequence[Explanation], output: str) -> None:
    for number, explanation in enumerate(explanations):
        if number and output != "jsonl":
            print()
        _print_explanation(explanation, output)


def _print_explanation(explanation: Explanation, output: str) -> None:
    job = explanation.job
    if output == "jsonl":
        about = {"cluster": explanation.cluster, "job": explanation.label, "job_id": str(job.job_id)}
        about |= {"user": job.user, "name": job.name}
        said = {"state": explanation.state, "ending": " ".join(explanation.ending)}
        scores = {score.name: asdict(score) for score in explanation.scores}
        advice = [item._asdict() for item in explanation.advice]
        print(json.dumps(about | said | {"scores": scores, "advice": advice, "notes": explanation.notes}))
        return
    name, owner = f" ({shorten(job.name, 40)})" if job.name else "", f" of {job.user}" if job.user else ""
    _say(f"Job {explanation.label}{name}{owner}: {explanation.state}")
    for paragraph in explanation.ending:
        _say(paragraph)
    print()
    for score in explanation.scores:
        mark = score.level if score.value is None else f"{score.value:>3} {score.level}"
        _say(score.sentence, f"{score.title:<15}{mark:<15}")
    if explanation.advice or explanation.notes:
        print("\nNext time:")
    for item in explanation.advice:
        # The reason is a comment, so the block can be pasted into a script.
        _say(item.why, "# ", "# ")
        print(item.line)
    for note in explanation.notes:
        _say(note, "# ", "# ")


def print_trajectory(user: str, trends: Sequence[Trend], output: str) -> None:
    if output == "jsonl":
        for trend in trends:
            print(json.dumps({"user": user, **trend._asdict(), "periods": [p._asdict() for p in trend.periods]}))
        return
    periods = [period for trend in trends for period in trend.periods]
    span = f", {day(min(p.start for p in periods))} to {day(max(p.end for p in periods))}" if periods else ""
    _say(f"Scores of {user}{span}")
    header = "SCORE", "JOBS", "BATCHES", "MEAN", "EARLIER", "RECENT", "TREND"
    rows = [
        (TITLES[t.score], f"{t.jobs:,}", f"{t.batches:,}", *map(_whole, (t.mean, t.earlier, t.lately)), t.trend)
        for t in trends
    ]
    courses = ["OVER TIME", *(" ".join(f"{period.mean:3.0f}" for period in trend.periods) for trend in trends)]
    for line, course in zip(aligned(header, rows), courses, strict=True):
        print(f"{line}  {course}".rstrip())
    if any(0 < trend.batches < MIN_BATCHES for trend in trends):
        _say(f"A trend needs {MIN_BATCHES} batches: an array, or an hour's jobs with one request, is a batch.")


def print_report(subject: str, summary: Summary, output: str) -> None:
    rows = [*summary.users, summary.total]
    title = f"{subject}: {counted(summary.total.jobs, 'job')} of {counted(len(summary.users), 'user')}"
    if output == "jsonl":
        for row in rows:
            print(json.dumps(summary.flat(row)))
    elif output == "csv":
        writer = csv.writer(sys.stdout, lineterminator="\n")
        writer.writerow(summary.flat(summary.total))
        writer.writerows(map(spreadsheet_cell, (summary.flat(row) | {"user": _name(row)}).values()) for row in rows)
    elif output == "html":
        template = TEMPLATES.get_template("report.html")
        helpers = {"name": _name, "hours": hours_text, "whole": _whole, "level_of": level_of}
        html = template.render(title=title, summary=summary, rows=rows, titles=TITLES, **helpers)
        print(html.encode("ascii", "xmlcharrefreplace").decode())  # Whatever the locale.
    else:
        _print_table(title, summary.findings(), rows)


def _print_table(title: str, findings: Iterable[str], rows: Iterable[Row]) -> None:
    for line in (title, *findings):
        _say(line)
    header = "USER JOBS FAILED CPU MEMORY TIME I/O GPU CORE_HOURS WASTED GPU_HOURS WASTED".split()  # noqa: SIM905
    table = []
    for row in rows:
        marks = {trend.score: _MARKS.get(trend.trend, " ") for trend in row.trends}
        scores = [_whole(mean) + marks.get(name, " ") for name, mean in row.means.items()]
        hours = [text for kind in (row.cores, row.gpus) for text in (hours_text(kind.held), kind.wasted_text(">="))]
        table.append([printable(_name(row)), f"{row.jobs:,}", f"{row.failed:,}", *scores, *hours])
    print("", *aligned(header, table), sep="\n")
    print("\nAfter a score, + is improving and - is declining. A dash alone means not measured.")


def _say(text: str, first: str = "", rest: str | None = None) -> None:
    indent = " " * len(first) if rest is None else rest
    print(
        textwrap.fill(printable(text), _WIDTH, initial_indent=first, subsequent_indent=indent, break_on_hyphens=False)
    )


def _name(row: Row) -> str:
    return "(all)" if row.user is None else row.user or "(unknown)"


def _whole(value: float | None) -> str:
    return "-" if value is None else f"{value:.0f}"
