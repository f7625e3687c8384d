"""The alerter's alerts, as panels and as marks on graphs. Prometheus has no `ALERTS` series for them."""

from grafana_foundation_sdk.builders import common, dashboard, stat
from grafana_foundation_sdk.builders import table as tables
from grafana_foundation_sdk.models import dashboard as models
from grafana_foundation_sdk.models.common import TableColoredBackgroundCellOptions

from tools.dashboards.panels import SOURCE, STEP, Column, Unit, faults, table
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
    colours = {name: models.ValueMappingResult(color=colour) for name, colour in COLOURS.items()}
    coloured = [
        models.DynamicConfigValue("mappings", [models.ValueMap(colours)]),
        models.DynamicConfigValue("custom.cellOptions", TableColoredBackgroundCellOptions()),
    ]
    return (
        table("Firing alerts", ("severity", "alertname", "node", "job_id", "detail"), age, empty="No alerts")
        .description(f"The {NEWEST} newest firing alerts of each name.")
        .sort_by([common.TableSortByFieldState().display_name("severity").desc(False)])
        .override_by_name("severity", coloured)
    )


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
