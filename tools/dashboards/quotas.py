"""Quotas on file systems, and accounts' allocations in Slurm."""

from forewarn_alerting.server.links import TOPICS
from tools.dashboards.alerts import count_by_name
from tools.dashboards.page import Page, any_of
from tools.dashboards.panels import Column, Unit, faults, figure, graph, table
from tools.dashboards.promql import LINES, ROWS, highest, matching, or_zero

ALERTS = f'alertname=~"{TOPICS["quotas"]}"'
QUOTA = ("kind", "name", "filesystem", "resource")


def quotas(expr: str) -> str:
    return matching('name=~"$name"', f"max by ({', '.join(QUOTA)}) ({expr})")


def accounts(expr: str) -> str:
    return matching('account=~"$account"', f"max by (account, tres) ({expr})")


def time_left(rule: str) -> str:
    return f'forewarn_forecast_time_left_seconds{{rule="{rule}"}}'


def as_quota(expr: str) -> str:
    for label, text, source in (("kind", "account", ""), ("name", "$1", "account"), ("resource", "$1 minutes", "tres")):
        expr = f'label_replace({expr}, "{label}", "{text}", "{source}", "(.*)")'
    return f"max by (kind, name, resource) ({expr})"


USED = quotas("hpc_quota_used / hpc_quota_limit")
USED_AT_END = quotas("hpc_quota_used @ end() / hpc_quota_limit @ end()")
LIMITS = {resource: quotas(f'hpc_quota_limit{{resource="{resource}"}}') for resource in ("bytes", "files")}
ALLOWED = accounts('hpc_slurm_allocation_limit_seconds{user=""} > 0')
SPENT = accounts('hpc_slurm_allocation_used_seconds{user=""}') + f" / {ALLOWED}"
RUNNING_OUT = " or ".join(
    f"bottomk({ROWS // 2}, {each})"
    for each in (quotas(time_left("QuotaFillingUp")), as_quota(accounts(time_left("AccountAllocationRunningOut"))))
)
UNREADABLE = 'max by (origin, reason) (forewarn_storage_fault_info{collector="quotas"})'

PAGE = Page(
    "quotas",
    "Quotas and allocations",
    [any_of("name", "hpc_quota_limit"), any_of("account", "hpc_slurm_allocation_limit_seconds")],
    ALERTS,
    [
        count_by_name("Alerts", ALERTS),
        figure("Fullest quota", f"max({USED})", Unit.SHARE, {0.9: "orange"}),
        figure("Most used allocation", f"max({SPENT})", Unit.SHARE, {0.9: "orange"}),
        faults("Unreadable", or_zero(f"count({UNREADABLE})", 'forewarn_storage_up{collector="quotas"}')),
    ],
    [
        [
            table(
                "Running out",
                QUOTA,
                Column("Used up in", RUNNING_OUT, Unit.SECONDS),
                lowest_first=True,
                empty="None forecast",
            ),
            table(
                "Reports and folders that cannot be read",
                ("origin", "reason"),
                Column(None, highest(UNREADABLE)),
                empty="None",
            ).description(
                "The reason `unknown` means an unknown format. `forewarn check --connect` says what to mend."
            ),
        ],
        "Quotas",
        [
            table(
                "Fullest quotas",
                QUOTA,
                Column("Used", highest(USED), Unit.SHARE),
                Column("Limit of space", f"{LIMITS['bytes']} and {highest(USED)}", Unit.BYTES),
                Column("Limit of files", f"{LIMITS['files']} and {highest(USED)}"),
            ).description("The limit is the soft one, if there is one. So more than 100% can be used."),
            graph(
                f"Use of the {LINES} fullest",
                {"{{kind}} {{name}}, {{resource}} on {{filesystem}}": f"{USED} and topk({LINES}, {USED_AT_END})"},
                Unit.SHARE,
            ),
        ],
        "Allocations",
        [
            table(
                "Accounts' GrpTRESMins",
                ("account", "tres"),
                Column("Used", highest(SPENT), Unit.SHARE),
                Column("Limit in minutes", f"{ALLOWED} / 60 and {highest(SPENT)}"),
                empty="None",
            )
        ],
    ],
    span="7d",
)
