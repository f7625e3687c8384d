"""What only Prometheus 3 and a current Alertmanager have."""

import struct
import time

from tests.support.monitoring import alertmanager, prometheus, remote_write_at_once, webhook
from tests.support.processes import PATIENCE, fetch_json, wait_for
from tests.support.versions import current


def test_a_forecast_over_names_with_dots_is_told_and_scraped(site, tmp_path):
    series, now = (("__name__", "disk.used"), ("host.name", "a")), time.time()
    # It grows on while forewarn starts. A series that has stopped growing gives no forecast.
    filling = [(now + ahead, struct.pack("d", 0.9 + ahead / 6000)) for ahead in range(-1800, PATIENCE, 5)]
    site.rules = [
        {
            "alert": "Filling",
            "expr": 'max by ("host.name") ({"disk.used"})',
            "forecast": {"reaches": 1, "within": "30m"},
            "labels": {"team.name": "storage"},
            "annotations": {"summary": '{{ index $labels "host.name" }} fills up'},
        }
    ]
    with (
        webhook() as hook,
        alertmanager(tmp_path, hook, version=current) as manager,
        prometheus(tmp_path, version=current) as server,
    ):
        remote_write_at_once(server, {series: filling})
        site.alerter |= {"prometheus": server, "alertmanagers": [manager], "interval": "1s"}
        site.start("run")
        alert = hook.wait_for("firing", "Filling", **{"host.name": "a", "team.name": "storage"})
        assert alert["annotations"]["summary"] == "a fills up"
        (folder := tmp_path / "scraping").mkdir()
        with prometheus(folder, site.alerter["listen"], version=current) as scraping:
            query = f"{scraping}/api/v1/query?query=forewarn_forecast_probability"
            (scraped,) = wait_for(lambda: fetch_json(query)["data"]["result"], "a scrape of the alerter")
    assert scraped["metric"]["host_name"] == "a"
