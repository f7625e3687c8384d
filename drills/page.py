"""The page of the docs that lists the drills."""

from itertools import groupby
from pathlib import Path

from drills.drill import Expectation, Layout, all_drills, load_drill
from forewarn_common.durations import format_duration
from forewarn_common.slurm.hostlist import count_hosts
from forewarn_common.text import counted

SECTIONS = {
    "nodes": "Lost nodes",
    "maintenance": "Maintenance",
    "slurm": "Slurm's controller",
    "storage": "Storage",
    "hardware": "Hardware",
    "job": "Jobs",
    "mining": "Crypto-mining",
    "monitor": "Faults of the monitoring",
    "quiet": "Nothing wrong",
}
"""By the first word of a drill's name."""
HEADER = "| Drill | What happens | Who is told what, and how soon |\n| --- | --- | --- |\n"
EXAMPLE = "nodes-one-dies"

INTRODUCTION = """\
# Drills

<!-- Written by `make generated` from drills/. -->

A drill is one situation at a site: what the cluster does, and who must then be told what. It runs the real exporter and
alerter, with default settings and the bundled rules, on a simulated cluster and clock. The alerts go to a simulated
Alertmanager that follows [the example config](../rules/examples/alertmanager.yml), whose receivers are named below.

In every drill the heartbeat must go on, and **nobody may be told anything that is not listed**. Each alert is told
once, and stays firing unless it is said to resolve. Times count from the drill's start, and include Alertmanager's
waits.

`make drills` runs them all, and prints the time at which each alert was told. The tests run them too, and check that a
real Alertmanager routes, groups and inhibits their alerts alike. `python -m benchmarks quiet-week` runs a quiet week.
"""
WRITING = """
## Writing a drill

Add a file to `drills/situations/`, and write the outcome that is right, even if forewarn does not give it yet:

```yaml
{example}```

`drills/drill.py` has the other keys. Each kind of event is one class in `drills/events.py`. To run one, with
forewarn's log and the text of each alert, use `python -m drills --log NAME`. A simulated node runs one job at a time.
SSH, the nodes' shells and Prometheus are stood in for, so the drills do not test those.
"""


def page() -> str:
    drills, text = all_drills(), INTRODUCTION
    names = sorted(drills, key=lambda name: list(SECTIONS).index(_section_of(name)))
    for section, members in groupby(names, _section_of):
        text += f"\n## {SECTIONS[section]}\n\n{HEADER}"
        text += "".join(_row(drills[name]) for name in members)
    return text + WRITING.format(example=drills[EXAMPLE].read_text())


def _section_of(name: str) -> str:
    return name.partition("-")[0]


def _row(path: Path) -> str:
    drill = load_drill(path)
    happens = [f"{_cluster(drill.cluster)}, watched for {format_duration(drill.lasts)}."]
    for at, events in groupby(drill.timeline, lambda event: event.at):
        words = "; ".join(event.words() for event in events)
        happens.append(f"At {format_duration(at) if at else 'the start'}, {words}.")
    told = " ".join(map(_told, drill.told)) or "Nobody."
    return f"| [{drill.title}](../drills/situations/{path.name}) | {' '.join(happens)} | {told} |\n"


def _cluster(layout: Layout) -> str:
    nodes = counted(sum(map(count_hosts, layout.partitions.values())), "busy node" if layout.busy else "node")
    if layout.power_saving:
        nodes += " with power saving"
    return nodes if layout.polled else f"{nodes} that only Slurm reports on"


def _told(expected: Expectation) -> str:
    count = f"{expected.count} of " if expected.count > 1 else ""
    text = f"**{expected.to}** gets {count}`{expected.alert}`"
    if expected.says:
        text += " (" + ", ".join(f'"{words}"' for words in expected.says) + ")"
    end = f", which resolves by {format_duration(expected.resolves.by)}" if expected.resolves else ""
    return f"{text} by {format_duration(expected.by)}{end}."
