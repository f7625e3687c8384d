"""The watches of a live alerter, and the rules that they serve."""

from collections.abc import Iterable

from forewarn_alerting.models.application.watch import ApplicationWatch
from forewarn_alerting.models.kinds import WatchedKind
from forewarn_alerting.models.mining.watch import MiningWatch
from forewarn_alerting.models.node_anomaly.watch import AnomalyWatch
from forewarn_alerting.models.watch import Watch
from forewarn_alerting.rules.rule import Group
from forewarn_alerting.rules.watched import WatchedScore
from forewarn_common.config.settings import Config

WATCHES: dict[WatchedKind, type[Watch]] = {
    "application": ApplicationWatch,
    "mining": MiningWatch,
    "node-anomaly": AnomalyWatch,
}


def attach(watches: dict[WatchedKind, Watch], config: Config, groups: Iterable[Group]) -> None:
    for watch in watches.values():
        watch.configure(config)
    for rule in (rule for group in groups for rule in group.alerts):
        if isinstance(rule.condition, WatchedScore):
            rule.condition.attach(watches[rule.condition.kind])
