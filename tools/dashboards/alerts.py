"""The alerter's alerts, as panels and as marks on graphs. Prometheus has no `ALERTS` series for them."""

from collections.abc import Sequence
from dataclasses import replace

from grafana_foundation_sdk.builders import dashboard, stat
from grafana_foundation_sdk.builders import table as tables
from grafana_foundation_sdk.models import dashboard as models
from grafana_foundation_sdk.models.common import TableColoredBackgroundCellOptions

from tools.dashboards.panels import SOURCE, STEP, Column, Unit, faults, table, title_of
from tools.dashboards.promql import in_cluster, or_shared, or_zero

NEWEST = 10
COLOURS = {"critical": "red", "warning": "orange", "info": "blue"}
ALERTER = or_shared("forewarn_alerter_info")


def _of(metric: str, matchers: str) -> str:
    return or_shared(f'{metric}{{{matchers}, severity!="none"}}')


def _starts(matchers: str, labels: str = "severity, alertname, node, job_id, detail") -> str:
    """Both alerters of a pair report the same alerts, which must count once."""
    return f"max by ({labels}) ({_of('forewarn_alert_start_timestamp_seconds', matchers)})"


def count_by_name(title: str, matchers: str, colour: str = "orange") -> stat.Panel:
    """For matchers on the name and severity. It also counts the alerts that the alerter does not list."""
    total = f"sum(max by (alertname, severity) ({_of('forewarn_firing_alerts', matchers)}))"
    return faults(title, or_zero(total, ALERTER), colour)


def count_listed(matchers: str) -> stat.Panel:
    return faults("Alerts", or_zero(f"count({_starts(matchers)})", ALERTER))


def listing(matchers: str) -> tables.Panel:
    age = Column("Firing for", f"time() - topk by (alertname) ({NEWEST}, {_starts(matchers)})", Unit.SECONDS)
    labels = ("severity", "alertname", "node", "job_id", "detail")
    return worst_first("Firing alerts", labels, age, lowest_first=True).description(
        f"The {NEWEST} newest firing alerts of each name."
    )


def worst_first(title: str, labels: Sequence[str], column: Column, *, lowest_first: bool = False) -> tables.Panel:
    """Make a table of alerts. By the alphabet, info would come before warning. A site's own severity is a warning."""
    ranked = column.expr
    for rank, severity in ((2, ".*"), (1, "critical"), (3, "info")):
        ranked = f'label_replace({ranked}, "rank", "{rank}", "severity", "{severity}")'
    colours = {name: models.ValueMappingResult(color=colour) for name, colour in COLOURS.items()}
    coloured = [
        models.DynamicConfigValue("mappings", [models.ValueMap(colours)]),
        models.DynamicConfigValue("custom.cellOptions", TableColoredBackgroundCellOptions()),
    ]
    panel = table(
        title, labels, replace(column, expr=ranked), lowest_first=lowest_first, rank="rank", empty="No alerts"
    )
    return panel.override_by_name(title_of("severity"), coloured)


def marks(matchers: str) -> dashboard.AnnotationQuery:
    """Mark when alerts began. Shading all the time that they fire would cover the graphs of any large cluster."""
    return (
        dashboard.AnnotationQuery()
        .name("Alerts")
        .datasource(SOURCE)
        .icon_color("red")
        .expr(in_cluster(f"1000 * {_starts(matchers, 'alertname, severity')}"))
        .use_value_for_time(True)
        .step(STEP)
        .title_format("{{alertname}}")
        .tag_keys("severity")
    )
