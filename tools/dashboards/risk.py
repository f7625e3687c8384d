"""What the models make of jobs and nodes, and how right they have been."""

from tools.dashboards.alerts import count_by_name
from tools.dashboards.page import Page
from tools.dashboards.panels import Column, Unit, figure, graph, table
from tools.dashboards.promql import highest, lowest, or_shared

ALERTS = 'alertname=~"JobLikely.*|JobUnlike.*|JobHeadingFor.*|NodeBehavingStrangely|CryptoMining.*|.*FailuresRising"'


def scores(rule: str, label: str = "") -> str:
    return f'max by ({label}) (forewarn_model_score{{rule="{rule}"}})'


def track_record(metric: str) -> dict[str, str]:
    return {"at {{at}}": f"max by (at) ({or_shared(metric)})"}


MEMORY_TIME_LEFT = 'min by (job_id, node) (forewarn_forecast_time_left_seconds{rule="JobHeadingForMemoryLimit"})'
EVERY_SCORE = "topk by (rule) (10, max by (rule, user, node, job_id, pid) (forewarn_model_score))"

PAGE = Page(
    "risk",
    "Risk and anomalies",
    [],
    ALERTS,
    [
        count_by_name("Alerts", ALERTS),
        figure("Highest risk of failure", scores("JobLikelyToFail"), Unit.SHARE, {0.8: "orange"}),
        figure("Highest anomaly score", scores("NodeBehavingStrangely"), limits={1: "orange"}),
        figure(
            "Anomaly training progress", f"min({or_shared('forewarn_node_anomaly_learned_ratio')})", Unit.SHARE
        ).description("How much of the history that the model needs has been collected. Scores start at 100%."),
    ],
    [
        "Jobs",
        [
            table(
                "Most likely to fail", ("user",), Column("Risk", highest(scores("JobLikelyToFail", "user")), Unit.SHARE)
            ).description("The highest risk among each user's jobs."),
            table(
                "Most likely to run out of time",
                ("user",),
                Column("Chance", highest(scores("JobLikelyToHitTimeLimit", "user")), Unit.SHARE),
            ),
            table(
                "Heading for their memory limit",
                ("job_id", "node"),
                Column("Reached in", lowest(MEMORY_TIME_LEFT), Unit.SECONDS),
                lowest_first=True,
                empty="None",
            ),
        ],
        [
            graph("Precision: flagged jobs that failed", track_record("forewarn_job_risk_precision_ratio"), Unit.SHARE),
            graph("Recall: failed jobs that were flagged", track_record("forewarn_job_risk_recall_ratio"), Unit.SHARE),
        ],
        "Nodes",
        [
            table("Most anomalous nodes", ("node",), Column("Score", highest(scores("NodeBehavingStrangely", "node")))),
            graph(
                "Anomaly scores",
                {
                    "highest": scores("NodeBehavingStrangely"),
                    "median": f"quantile(0.5, {scores('NodeBehavingStrangely', 'node')})",
                },
            ).description("A score over 1 is rare."),
        ],
        "All models",
        [
            table(
                "Each model's highest scores", ("rule", "user", "node", "job_id", "pid"), Column("Score", EVERY_SCORE)
            ).description("This includes the mining and application models, and the site's own.")
        ],
    ],
    span="24h",
)
