"""What a reader would see in a panel, as Grafana's library makes it from Prometheus's answers."""

import json
import subprocess
import time
from collections import defaultdict
from typing import NamedTuple

from tests.support.grafana import answer, queries_of, variables
from tests.support.processes import REPOSITORY, lacking, program

TOOLS = REPOSITORY / "tools/dashboards"


class View(NamedTuple):
    """A panel at one moment, with one choice of the variables."""

    page: str
    panel: dict
    chosen: dict
    answers: dict

    def __str__(self):
        return f"{self.page} / {self.panel['title']}"


class Shown(NamedTuple):
    rows: list
    """A table's titles and then its cells, a graph's legends with their last values, or a stat's figures."""
    links: list
    colours: list
    faults: list
    absent: list


def node_with(package):
    node = program("node")
    if not (TOOLS / "node_modules" / package).exists():
        lacking("needs `npm install --prefix tools/dashboards`")
    return node


def view(prometheus, page, panel, **chosen):
    now = round(time.time(), 3)  # Rows are joined on their time too, so a panel's queries share it.
    answers = {query.target["refId"]: answer(prometheus, query, now, **chosen) for query in queries_of(page, panel)}
    return View(page, panel, chosen, answers)


def render(views):
    cases = [
        {
            "panel": each.panel,
            "variables": {name: each.chosen.get(name, "any") for name in variables(each.page)},
            "answers": each.answers,
        }
        for each in views
    ]
    argv = [node_with("@grafana/data"), TOOLS / "render.cjs"]
    done = subprocess.run(argv, input=json.dumps(cases), capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return [Shown(**shown) for shown in json.loads(done.stdout)]


def faults(views):
    """Say what is wrong with each panel, as it is in these views, and as it is when no query finds anything.

    A column need not always be there: only some alerts have a job. But some view of the panel must have it, or of a
    panel that differs only in its queries and place, as each page's list of alerts does.
    """
    found, absent, filled = defaultdict(set), defaultdict(list), set()
    shown = render([*views, *(each._replace(answers={}) for each in views)])
    for each, full, bare in zip(views, shown[: len(views)], shown[len(views) :], strict=True):
        found[str(each)] |= {*full.faults, *bare.faults}
        absent[_design(each.panel)].append(set(full.absent))
        if full.rows != bare.rows:
            filled.add(str(each))
    for each in views:
        found[str(each)] |= {f"no column {name}" for name in set.intersection(*absent[_design(each.panel)])}
        found[str(each)] |= set() if str(each) in filled else {"empty"}
    return {name: sorted(own) for name, own in found.items() if own}


def _design(panel):
    return json.dumps([panel.get(key) for key in ("title", "transformations", "fieldConfig", "options")])
