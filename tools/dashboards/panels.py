"""The three kinds of panel: a figure, a graph and a table."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum
from string import ascii_uppercase
from typing import NamedTuple

from grafana_foundation_sdk.builders import common, dashboard, prometheus, stat, timeseries
from grafana_foundation_sdk.builders import table as tables
from grafana_foundation_sdk.models import common as styles
from grafana_foundation_sdk.models import dashboard as models
from grafana_foundation_sdk.models.prometheus import PromQueryFormat

from tools.dashboards.promql import in_cluster

Panel = stat.Panel | timeseries.Panel | tables.Panel

SOURCE = styles.DataSourceRef(type_val="prometheus", uid="${datasource}")
STEP = "1m"
"""Grafana makes a rate's window at least four times its query's least step, whatever the panel's is. This is enough
for scrapes up to two minutes apart."""
MAX_POINTS = 200
"""A sum over all nodes reads each of them at every point."""

_TIME = "${__url_time_range}"
_CELL = "${__value.raw:percentencode}"


class Unit(StrEnum):
    """Grafana's names for them."""

    NUMBER = "short"
    SHARE = "percentunit"
    SECONDS = "s"
    BYTES = "bytes"
    BYTES_A_SECOND = "binBps"
    BITS_A_SECOND = "bps"
    A_SECOND = "suffix:a second"
    CELSIUS = "celsius"
    WATTS = "watt"
    MILLISECONDS_SINCE_1970 = "dateTimeAsIso"
    TEXT = "string"


@dataclass(frozen=True)
class Column:
    title: str | None
    """Without one, the query only says which rows there are."""
    expr: str
    unit: Unit = Unit.NUMBER


class _Link(NamedTuple):
    title: str
    url: str


def url_of(page: str, cluster: str = "${cluster:queryparam}") -> str:
    return f"/d/forewarn-{page}?${{datasource:queryparam}}&{cluster}"


_LINKS = {
    "cluster": _Link("Open the cluster", url_of("overview", f"var-cluster={_CELL}")),
    "partition": _Link("Open the partition", f"{url_of('queue')}&var-partition={_CELL}"),
    "node": _Link("Open the node", f"{url_of('node')}&var-node={_CELL}"),
    "job_id": _Link("Open the job", f"{url_of('job')}&var-job_id={_CELL}"),
}
"""By label, where a table's cell leads."""
_TITLES = {
    "alertname": "Alert",
    "filesystem": "File system",
    "gpu": "GPU",
    "job_id": "Job",
    "mountpoint": "Mount point",
    "pid": "Process",
    "tres": "TRES",
}
"""By label, the title of its column, where a capital letter is not enough."""


def figure(title: str, expr: str, unit: Unit = Unit.NUMBER, limits: Mapping[float, str] | None = None) -> stat.Panel:
    """`limits` are the values from which it takes a colour. With any, it is green below them."""
    steps = [models.Threshold(None, "green" if limits else "text")]
    steps += [models.Threshold(limit, colour) for limit, colour in (limits or {}).items()]
    unknown = models.DashboardSpecialValueMapOptions(
        models.SpecialValueMatch.NULL_AND_NAN, models.ValueMappingResult("Unknown", "text")
    )
    return (
        stat.Panel()
        .title(title)
        .height(4)
        .with_target(_query(expr, 0).instant())
        .unit(unit)
        .no_value("Unknown")
        .mappings([models.SpecialValueMap(unknown)])
        .thresholds(dashboard.ThresholdsConfig().mode(models.ThresholdsMode.ABSOLUTE).steps(steps))
        .graph_mode(styles.BigValueGraphMode.NONE)
        .reduce_options(common.ReduceDataOptions().calcs(["lastNotNull"]))
    )


def faults(title: str, expr: str, colour: str = "orange") -> stat.Panel:
    return figure(title, expr, limits={1: colour})


def up_or_down(title: str, expr: str) -> stat.Panel:
    words = {"0": models.ValueMappingResult("Down", "red"), "1": models.ValueMappingResult("Up", "green")}
    return figure(title, expr).mappings([models.ValueMap(words)])


def word(title: str, expr: str, label: str) -> stat.Panel:
    """Show a label as a value. A figure that shows its series' name instead is blank when there is no series."""
    return (
        figure(title, expr, Unit.TEXT)
        .targets([_query(f"max by ({label}) ({expr})", 0).instant().format(PromQueryFormat.TABLE)])
        .reduce_options(common.ReduceDataOptions().calcs([]).values(True).fields(f"/^{label}$/"))
        .text_mode(styles.BigValueTextMode.VALUE)
    )


def graph(title: str, lines: Mapping[str, str], unit: Unit = Unit.NUMBER, *, stacked: bool = False) -> timeseries.Panel:
    """`lines` are queries, by their legends."""
    queries = [_query(expr, n).range().legend_format(legend) for n, (legend, expr) in enumerate(lines.items())]
    panel = (
        timeseries.Panel()
        .title(title)
        .height(8)
        .targets([*queries])
        .interval(STEP)
        .max_data_points(MAX_POINTS)
        .unit(unit)
        .axis_soft_min(0)
        .show_points(styles.VisibilityMode.NEVER)
        .legend(common.VizLegendOptions().show_legend(True).display_mode(styles.LegendDisplayMode.LIST))
        .tooltip(common.VizTooltipOptions().mode(styles.TooltipDisplayMode.MULTI).sort(styles.SortOrder.DESCENDING))
    )
    if unit is Unit.SHARE:
        panel.axis_soft_max(1)
    if stacked:
        panel.fill_opacity(40).stacking(common.StackingConfig().mode(styles.StackingMode.NORMAL))
    return panel


def table(
    title: str,
    labels: Sequence[str],
    *columns: Column,
    lowest_first: bool = False,
    rank: str | None = None,
    empty: str = "No data",
) -> tables.Panel:
    """Make a table with a row for each set of these labels, sorted by the first column.

    `rank` is a label that is not shown, and that counts before that column.
    """
    queries = [_query(column.expr, n).instant().format(PromQueryFormat.TABLE) for n, column in enumerate(columns)]
    # Grafana names a value after its query only if there are several.
    values = [f"Value #{ascii_uppercase[n]}" for n in range(len(columns))] if len(columns) > 1 else ["Value"]
    titles = {label: title_of(label) for label in labels}
    titles |= {value: column.title for value, column in zip(values, columns, strict=True) if column.title}
    layout = {
        "excludeByName": {name: True for name in ("Time", rank, *values) if name and name not in titles},
        "indexByName": {name: n for n, name in enumerate(titles)},
        "renameByName": titles,
    }
    panel = (
        tables.Panel()
        .title(title)
        .height(8)
        .targets([*queries])
        .with_transformation(models.DataTransformerConfig("merge", options={}))
        .cell_options(styles.TableAutoCellOptions())
        .filterable(True)
        .no_value(empty)
        # The words for an empty table would otherwise fill its empty cells too.
        .override_by_regexp(".*", [models.DynamicConfigValue("noValue", "-")])
    )
    first, descending = (values[0], not lowest_first) if columns[0].title else (labels[0], False)
    if rank:
        # A table can sort only by what it shows. A transformation sorts by one field, and keeps the order of ties.
        for by in ({"field": first, "desc": descending}, {"field": rank}):
            panel.with_transformation(models.DataTransformerConfig("sortBy", options={"sort": [by]}))
    else:
        panel.sort_by([common.TableSortByFieldState().display_name(titles[first]).desc(descending)])
    panel.with_transformation(models.DataTransformerConfig("organize", options=layout))
    for column in columns:
        if column.title:
            panel.override_by_name(column.title, [models.DynamicConfigValue("unit", column.unit)])
    for label in labels:
        if link := _LINKS.get(label):
            target = {"title": link.title, "url": f"{link.url}&{_TIME}"}
            # A dash in an empty cell would be a link to nothing.
            linked = [models.DynamicConfigValue("links", [target]), models.DynamicConfigValue("noValue", "")]
            panel.override_by_name(titles[label], linked)
    return panel


def title_of(label: str) -> str:
    return _TITLES.get(label, label.replace("_", " ").capitalize())


def _query(expr: str, place: int) -> prometheus.Dataquery:
    return (
        prometheus.Dataquery().datasource(SOURCE).ref_id(ascii_uppercase[place]).expr(in_cluster(expr)).interval(STEP)
    )
