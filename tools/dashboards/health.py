"""forewarn itself."""

from forewarn_alerting.server.links import TOPICS
from tools.dashboards.alerts import ALERTER, count_by_name
from tools.dashboards.page import Page
from tools.dashboards.panels import Column, Unit, faults, figure, graph, table
from tools.dashboards.promql import highest, or_shared, or_zero, rate

ALERTS = f'alertname=~"{TOPICS["health"]}"'


def failing(metric: str, label: str) -> str:
    return f"count by ({label}) ({or_shared(metric)} == 0)"


def named(metric: str, part: str, label: str) -> str:
    return f'label_replace({failing(metric, label)}, "part", "{part} $1", "{label}", "(.*)")'


PARTS = " or ".join(
    (
        named("forewarn_alertmanager_up", "sending to", "alertmanager"),
        named("forewarn_notifier_up", "sending to", "notifier"),
        named("forewarn_feed_up", "reading the feed of", "exporter"),
        named("forewarn_store_up", "saving the store on", "instance"),
        named("forewarn_training_up", "training", "model"),
        named("forewarn_pair_up", "hearing the other alerter on", "instance"),
        named("forewarn_model_fetch_up", "fetching", "model"),
    )
)
FAILING_RULES = failing("forewarn_rule_up", "rule")
COLLECTORS = '(forewarn_collector_up or forewarn_storage_up{collector="lustre"})'
FAILING_COLLECTORS = f"max by (collector, node) ({COLLECTORS} == bool 0) > 0"
POLLS = "forewarn_poll_duration_seconds"
SINCE_EVALUATION = f"time() - {or_shared('forewarn_evaluation_timestamp_seconds')}"

PAGE = Page(
    "health",
    "forewarn's health",
    [],
    ALERTS,
    [
        count_by_name("Alerts", ALERTS),
        figure("Exporters", "count(forewarn_exporter_info)"),
        figure("Alerters", f"count({ALERTER})"),
        figure("Time since last evaluation", f"max({SINCE_EVALUATION})", Unit.SECONDS, {300: "red"}),
        faults("Rules failing", or_zero(f"count({FAILING_RULES})", ALERTER)),
        faults("Collectors failing", or_zero(f"count({FAILING_COLLECTORS})", "forewarn_collector_up")),
    ],
    [
        "Exporter",
        [
            table(
                "Failing collectors",
                ("collector", "node"),
                Column(None, f"topk by (collector) (10, {FAILING_COLLECTORS})"),
                empty="None",
            ),
            table(
                "Nodes that do not answer",
                ("node",),
                Column(
                    "Polls missed in an hour",
                    highest("max by (node) (1 - avg_over_time(hpc_node_up[1h]) and hpc_node_up == 0)"),
                    Unit.SHARE,
                ),
                empty="None",
            ),
            table(
                "Slowest polls",
                ("scope", "node"),
                Column("Took", highest(f"max by (scope, node) ({POLLS})"), Unit.SECONDS),
            ),
        ],
        [
            graph("Slowest poll", {"{{scope}}": f"max by (scope) ({POLLS})"}, Unit.SECONDS),
            graph(
                "Nodes",
                {"polled": "count(max by (node) (hpc_node_up))", "answering": "sum(max by (node) (hpc_node_up))"},
            ),
            graph(
                "Dropped series",
                {"{{reason}}": f"sum by (reason) ({rate('forewarn_dropped_series_total')})"},
                Unit.A_SECOND,
            ),
        ],
        "Alerter",
        [
            table(
                "Rules that cannot be evaluated", ("rule",), Column("Alerters", highest(FAILING_RULES)), empty="None"
            ),
            table("Other failures", ("part",), Column("Alerters", f"max by (part) ({PARTS})"), empty="Nothing"),
        ],
        [
            graph("Alerts by state", {"{{state}}": f"max by (state) ({or_shared('forewarn_alerts')})"}),
            graph(
                "Missing from the job history",
                {"{{state}}": f"max by (state) ({or_shared('forewarn_feed_gap_seconds')})"},
                Unit.SECONDS,
            ),
        ],
    ],
)
