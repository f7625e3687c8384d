"""A real Alertmanager with a given config, beside the drills' simulated one."""

import json
import time
from contextlib import contextmanager

import yaml

from drills.alertmanager import EXAMPLE, load_routing
from forewarn_alerting.delivery.notification import rfc3339
from tests.support.monitoring import assert_alertmanager, http_server
from tests.support.processes import PATIENCE, fetch, fetch_json, free_port, running, wait_for
from tests.support.versions import old


def posted(labels, starts_at, ends_at):
    return {"labels": dict(labels), "annotations": {}, "startsAt": rfc3339(starts_at), "endsAt": rfc3339(ends_at)}


def key_of(labels):
    return frozenset(dict(labels).items())


class RealAlertmanager:
    def __init__(self, url, messages):
        self._url, self.messages, self._held = url, messages, set()

    def post(self, body):
        fetch(f"{self._url}/api/v2/alerts", {"Content-Type": "application/json"}, body=json.dumps(body).encode())

    def hold(self, alerts):
        """Have these alerts fire, and no others."""
        now, alerts = time.time(), set(map(key_of, alerts))
        self.post([posted(each, now - 1, now + 3600 if each in alerts else now - 1) for each in alerts | self._held])
        self._held = alerts
        wait_for(lambda: self.treatment().keys() == alerts, "Alertmanager to group the alerts")

    def treatment(self):
        """Give each alert's receiver, its group's labels, and whether it is inhibited."""
        return {
            key_of(alert["labels"]): (
                group["receiver"]["name"],
                key_of(group["labels"]),
                bool(alert["status"]["inhibitedBy"]),
            )
            for group in fetch_json(f"{self._url}/api/v2/alerts/groups")
            for alert in group["alerts"]
        }

    def assert_like_the_simulated(self, alerts):
        """Give the treatment of these alerts. Alertmanager works out inhibitions in the background."""
        routing, alerts, simulated = load_routing(), list(map(dict, alerts)), {}
        for labels in alerts:
            route, group = routing.group_of(labels)
            same_cluster = [other for other in alerts if other.get("cluster") == labels.get("cluster")]
            simulated[key_of(labels)] = route.receiver, group, routing.is_inhibited(labels, same_cluster)
        self.hold(alerts)
        deadline = time.monotonic() + PATIENCE / 2
        wait_for(lambda: self.treatment() == simulated or time.monotonic() > deadline, "the inhibitions")
        assert self.treatment() == simulated
        return simulated


@contextmanager
def real_alertmanager(folder, path=EXAMPLE, version=old):
    """Its receivers' webhooks are pointed at a server of our own."""
    messages, address, config = [], f"127.0.0.1:{free_port()}", yaml.safe_load(path.read_text())

    def receive(_, body):
        messages.append(json.loads(body))
        return 200, b""

    with http_server(receive) as hook:
        config["receivers"] = [
            {"name": each["name"], "webhook_configs": [webhook | {"url": hook} for webhook in each["webhook_configs"]]}
            for each in config["receivers"]
        ]
        (folder / "real.yml").write_text(yaml.safe_dump(config))
        argv = [
            *version("prometheus-alertmanager"),
            f"--config.file={folder}/real.yml",
            f"--storage.path={folder}/data",
            f"--web.listen-address={address}",
            "--cluster.listen-address=",
        ]
        with running(argv, folder / "alertmanager.log"):
            wait_for(lambda: fetch(f"http://{address}/-/ready"), "Alertmanager")
            assert_alertmanager(version, f"http://{address}")
            yield RealAlertmanager(f"http://{address}", messages)
