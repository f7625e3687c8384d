"""Reading the committed dashboards, and asking their queries as Grafana's documentation says that it does."""

import json
import math
import re
import time
import urllib.error
from typing import NamedTuple
from urllib.parse import urlencode

import pytest

from forewarn_common.durations import parse_duration
from tests.support.processes import REPOSITORY, fetch

FOLDER = REPOSITORY / "grafana/dashboards"
DASHBOARDS = {path.stem: json.loads(path.read_text()) for path in sorted(FOLDER.glob("*.json"))}
ASSUMED_SCRAPE = "15s"
"""Unless a data source says otherwise."""


class Query(NamedTuple):
    page: str
    title: str
    target: dict
    panel: dict

    def __str__(self):
        return f"{self.page} / {self.title} / {self.target.get('refId', 'annotation')}"

    @property
    def rate_interval(self):
        """The least that it can be, in seconds. The panel's own `interval` plays no part in it."""
        return round(4 * parse_duration(self.target.get("interval") or ASSUMED_SCRAPE))

    def text(self, **chosen):
        """Fill in the variables. One that is not chosen is `All`, if it can be."""
        own = {name: chosen.get(name, each.get("allValue")) for name, each in variables(self.page).items()}
        built_in = {"__rate_interval": f"{self.rate_interval}s", "__range": "6h"}
        return re.sub(r"\$([a-z_]+)", lambda name: (built_in | own)[name[1]], self.target["expr"])


def variables(page):
    return {variable["name"]: variable for variable in DASHBOARDS[page]["templating"]["list"]}


def panels():
    """Give each panel with its page. A folded row holds its own."""
    for page, dashboard in DASHBOARDS.items():
        for each in dashboard["panels"]:
            yield from ((page, panel) for panel in (each.get("panels", ()) if each["type"] == "row" else [each]))


def queries_of(page, panel):
    return [Query(page, panel["title"], target, panel) for target in panel["targets"]]


def queries():
    for page, panel in panels():
        yield from queries_of(page, panel)
    for page, dashboard in DASHBOARDS.items():
        for annotation in dashboard["annotations"]["list"]:
            yield Query(page, "marks", annotation, {"type": "annotation"})


def _ask(url, parameters, *, post=True):
    encoded = urlencode(parameters)
    try:
        answer = json.loads(fetch(url, body=encoded.encode()) if post else fetch(f"{url}?{encoded}"))
    except urllib.error.HTTPError as error:
        pytest.fail(f"{parameters}: {error.read().decode()}")
    assert not answer.get("warnings"), parameters
    return answer["data"]


def answer(prometheus, query, now, **chosen):
    """Give the series as Prometheus writes them."""
    parameters = {"query": query.text(**chosen)}
    if query.target.get("instant"):
        return _ask(f"{prometheus}/api/v1/query", parameters | {"time": now})["result"]
    return _ask(f"{prometheus}/api/v1/query_range", parameters | {"start": now - 60, "end": now, "step": 15})["result"]


def run(prometheus, query, **chosen):
    """Give the labels and last value of each series that Grafana could draw."""
    found = answer(prometheus, query, round(time.time(), 3), **chosen)
    last = [(series["metric"], float((series.get("value") or series["values"][-1])[1])) for series in found]
    return [(labels, value) for labels, value in last if math.isfinite(value)]


def options(prometheus, variable, cluster):
    selector, label = re.fullmatch(r"label_values\((.*), (\w+)\)", variable["query"]).groups()
    parameters = {"match[]": selector.replace("$cluster", cluster)}
    return _ask(f"{prometheus}/api/v1/label/{label}/values", parameters, post=False)
