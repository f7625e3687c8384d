"""A simulated Alertmanager: whom a config would tell of the alerts that are posted, and when."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime
from pathlib import Path
from typing import Annotated, Any, NamedTuple

from pydantic import PlainValidator

from forewarn_common.config.schema import Duration, Section, validate
from forewarn_common.config.yamlfile import read_yaml

EXAMPLE = Path(__file__).parents[1] / "rules/examples/alertmanager.yml"

Labels = frozenset[tuple[str, str]]


class Matcher(NamedTuple):
    label: str
    operator: str
    value: str

    @classmethod
    def parse(cls, text: str) -> "Matcher":
        if not (match := re.fullmatch(r'(\w+) *(=~|!~|!=|=) *(".*")', text)):
            raise ValueError('it is not like name="value"')
        return cls(match[1], match[2], json.loads(match[3]))

    def matches(self, labels: Mapping[str, str]) -> bool:
        found = labels.get(self.label, "")
        is_same = bool(re.fullmatch(self.value, found)) if "~" in self.operator else found == self.value
        return is_same != self.operator.startswith("!")


Matchers = tuple[Annotated[Matcher, PlainValidator(Matcher.parse)], ...]


def match_all(matchers: Matchers, labels: Mapping[str, str]) -> bool:
    return all(matcher.matches(labels) for matcher in matchers)


class Route(Section):
    """Keys that are not simulated are refused. The defaults are Alertmanager's."""

    matchers: Matchers = ()
    receiver: str = ""
    group_by: tuple[str, ...] = ()
    group_wait: Duration = 30
    group_interval: Duration = 300
    repeat_interval: Duration = 4 * 3600
    routes: tuple["Route", ...] = ()

    def children(self) -> Iterator["Route"]:
        """Give each with the settings that it inherits."""
        for child in self.routes:
            yield self.model_copy(update={key: getattr(child, key) for key in {*child.model_fields_set, "routes"}})

    def of(self, labels: Mapping[str, str]) -> "Route":
        return next((child.of(labels) for child in self.children() if match_all(child.matchers, labels)), self)


class Inhibition(Section):
    source_matchers: Matchers
    target_matchers: Matchers
    equal: tuple[str, ...] = ()

    def hides(self, source: Mapping[str, str], target: Mapping[str, str]) -> bool:
        def is_pair(first: Mapping[str, str], second: Mapping[str, str]) -> bool:
            return match_all(self.source_matchers, first) and match_all(self.target_matchers, second)

        is_equal = all(source.get(name, "") == target.get(name, "") for name in self.equal)
        return is_equal and is_pair(source, target) and not is_pair(target, source)


class _Webhook(Section):
    url: str
    send_resolved: bool = True


class _Receiver(Section):
    name: str
    webhook_configs: tuple[_Webhook]


class Routing(Section):
    route: Route
    inhibit_rules: tuple[Inhibition, ...] = ()
    receivers: tuple[_Receiver, ...]

    def is_inhibited(self, labels: Mapping[str, str], firing: Iterable[Mapping[str, str]]) -> bool:
        rules = [rule for rule in self.inhibit_rules if match_all(rule.target_matchers, labels)]
        return any(rule.hides(source, labels) for source in firing for rule in rules)

    def group_of(self, labels: Mapping[str, str]) -> tuple[Route, Labels]:
        route = self.route.of(labels)
        return route, frozenset(pair for pair in labels.items() if {pair[0], "..."} & set(route.group_by))


def load_routing(path: Path = EXAMPLE) -> Routing:
    return validate(read_yaml(path), Routing)


@dataclass(frozen=True)
class Alert:
    labels: dict[str, str]
    text: str
    starts_at: float
    ends_at: float

    @property
    def key(self) -> Labels:
        return frozenset(self.labels.items())


class Notice(NamedTuple):
    at: float
    receiver: str
    firing: list[Alert]
    resolved: list[Alert]


@dataclass
class _Group:
    flush_at: float
    has_flushed: bool = False
    members: set[Labels] = field(default_factory=set)


class _Logged(NamedTuple):
    at: float
    firing: set[Labels]
    resolved: set[Labels]


class Alertmanager:
    """It does no I/O. Times are in seconds since `epoch`."""

    def __init__(self, routing: Routing, epoch: float = 0) -> None:
        self.notices: list[Notice] = []
        self._routing, self._epoch = routing, epoch
        self._alerts: dict[Labels, Alert] = {}
        self._groups: dict[tuple[Route, Labels], _Group] = {}
        self._log: dict[tuple[Route, Labels], _Logged] = {}

    def post(self, body: Iterable[Mapping[str, Any]], now: float) -> None:
        """Take the JSON of a request to /api/v2/alerts."""
        self.advance(now)
        for posted in body:
            times = (datetime.fromisoformat(posted[key]).timestamp() - self._epoch for key in ("startsAt", "endsAt"))
            text = " ".join(posted["annotations"].get(key, "") for key in ("summary", "description"))
            alert = Alert(posted["labels"], text, *times)
            if (old := self._alerts.get(alert.key)) and alert.starts_at < old.ends_at:  # It is the same episode.
                ends_at = max(alert.ends_at, old.ends_at) if alert.ends_at > now else alert.ends_at
                alert = replace(alert, starts_at=min(old.starts_at, alert.starts_at), ends_at=ends_at)
            self._alerts[alert.key] = alert
            route, _ = key = self._routing.group_of(alert.labels)
            group = self._groups.setdefault(key, _Group(now + route.group_wait))
            group.members.add(alert.key)
            if not group.has_flushed and alert.starts_at + route.group_wait < now:  # It has waited elsewhere.
                group.flush_at = now

    def advance(self, now: float) -> None:
        while due := [key for key, group in self._groups.items() if group.flush_at <= now]:
            self._flush(min(due, key=lambda key: self._groups[key].flush_at))

    def firing(self, now: float) -> list[Alert]:
        return [alert for alert in self._alerts.values() if alert.ends_at > now]

    def _flush(self, key: tuple[Route, Labels]) -> None:
        route, group = key[0], self._groups[key]
        now, members = group.flush_at, [self._alerts[member] for member in sorted(group.members, key=sorted)]
        sources = [alert.labels for alert in self.firing(now)]
        if audible := [alert for alert in members if not self._routing.is_inhibited(alert.labels, sources)]:
            self._notify(key, audible, now)
        group.members = {alert.key for alert in members if alert.ends_at > now}
        group.flush_at, group.has_flushed = now + route.group_interval, True
        if not group.members:
            del self._groups[key]

    def _notify(self, key: tuple[Route, Labels], alerts: list[Alert], now: float) -> None:
        route, last = key[0], self._log.get(key, _Logged(now, set(), set()))
        (webhook,) = next(each.webhook_configs for each in self._routing.receivers if each.name == route.receiver)
        firing = [alert for alert in alerts if alert.ends_at > now]
        resolved = [alert for alert in alerts if alert.ends_at <= now and webhook.send_resolved]
        news = _Logged(now, {alert.key for alert in firing}, {alert.key for alert in resolved})
        has_changed = not (news.firing <= last.firing and news.resolved <= last.resolved)
        if (has_changed or now - last.at >= route.repeat_interval) if firing else last.firing:
            self._log[key] = news
            if firing or resolved:
                self.notices.append(Notice(now, route.receiver, firing, resolved))
