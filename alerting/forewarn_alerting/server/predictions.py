"""What forecast and model rules last worked out, as metrics."""

import math
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from functools import lru_cache

from forewarn_alerting.rules.forecast.condition import Forecast
from forewarn_alerting.rules.model import Scored
from forewarn_alerting.rules.rule import AlertRule, Group
from forewarn_alerting.series.labels import Labels, format_labels, unnamed
from forewarn_common.exposition import format_value

PROBABILITY = "forewarn_forecast_probability"
TIME_LEFT = "forewarn_forecast_time_left_seconds"
VALUE = "forewarn_forecast_value"
RATE = "forewarn_forecast_rate"
ACCELERATION = "forewarn_forecast_acceleration"
SCORE = "forewarn_model_score"

HELP = {
    PROBABILITY: "The probability of reaching the limit in time.",
    TIME_LEFT: "Time until the limit, 0 once there. Absent for a series that is not on its way.",
    VALUE: "The series' value, while it is near enough to an alert to keep one going.",
    RATE: "Its change per second, for as long.",
    ACCELERATION: "The change of that rate per second, for as long.",
    SCORE: "A model's score.",
}
SCRAPE_LABELS = ("job", "instance", "rule")
"""Labels that say where these metrics came from. A series' own of such a name gets Prometheus' prefix `exported_`."""


def rule_labels(groups: Iterable[Group]) -> Iterator[tuple[str, AlertRule]]:
    """Give each forecast and model rule with its label `rule`: its name, numbered if an earlier one has that."""
    seen = Counter[str]()
    for rule in (rule for group in groups for rule in group.alerts):
        if isinstance(rule.condition, Forecast | Scored):
            seen[rule.name] += 1
            yield rule.name if seen[rule.name] == 1 else f"{rule.name} #{seen[rule.name]}", rule


def render_predictions(groups: Iterable[Group]) -> bytes:
    # By series, since two that differ only in their metric's name must not be served twice.
    samples: dict[str, dict[str, float]] = {name: {} for name in HELP}
    for label, rule in rule_labels(groups):
        condition = rule.condition
        if isinstance(condition, Scored):
            samples[SCORE] |= {_series(label, labels): score for labels, score in condition.latest.items()}
        elif isinstance(condition, Forecast):
            for labels, seen in (condition.latest | condition.near).items():
                series = _series(label, labels)
                samples[PROBABILITY][series] = round(seen.probability, 4)
                if seen.time_left < math.inf:
                    samples[TIME_LEFT][series] = seen.eta
                if labels in condition.near:
                    for name, value in ((VALUE, seen.value), (RATE, seen.rate), (ACCELERATION, seen.acceleration)):
                        samples[name][series] = value
    return "".join(
        f"# HELP {name} {HELP[name]}\n# TYPE {name} gauge\n"
        + "".join([f"{name}{series} {format_value(value)}\n" for series, value in values.items()])
        for name, values in samples.items()
        if values
    ).encode()


def _series(rule: str, labels: Labels) -> str:
    own = {"rule": rule}
    for label, value in unnamed(labels):
        name = _served_name(label)
        while name in own:
            name = f"{name.rstrip('_')}_2"
        own[name] = value
    return format_labels(tuple(own.items()))


@lru_cache(maxsize=1024)
def _served_name(label: str) -> str:
    """Prometheus 3 allows any text as a label's name, but the exposition format and older scrapers do not."""
    if label in SCRAPE_LABELS:
        return f"exported_{label}"
    # A name that starts with two underscores is reserved.
    return re.sub("^__+|^$", "_", re.sub(r"^\d|\W", "_", label, flags=re.ASCII))
