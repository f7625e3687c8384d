"""Each check of what a panel shows can fail: panels that are broken on purpose, on synthetic answers."""

import json

import pytest

from tests.support.grafana import panels
from tests.support.grafana_panels import View, faults, render


def series(value, **labels):
    return {"metric": labels, "value": [1_700_000_000, str(value)]}


TABLE, GRAPH, WORD = "Jobs", "Network", "Reason"
JOBS = {"A": [series(2, job_id="1234")], "B": [series(2**30, job_id="1234")], "C": [series(0.5, job_id="1234")]}
ANSWERS = {
    TABLE: JOBS,
    GRAPH: {"A": [series(2048, device="eth0", direction=way) for way in ("receive", "transmit")]},
    WORD: {"A": [series(1, reason="12345")]},
}
# A panel of the node's dashboard, what to replace in it, the answers that change, and what must be said.
MISTAKES = {
    "unit": (GRAPH, ('"binBps"', '"binBPS"'), {}, "unknown unit binBPS"),
    "unit of a column": (TABLE, ('"bytes"', '"byte"'), {}, "unknown unit byte"),
    "no unit": (TABLE, ('"bytes"', "null"), {}, "no unit for Memory"),
    "transformation": (TABLE, ('"organize"', '"organise"'), {}, "unknown transformation organise"),
    "unchecked step": (TABLE, ('"merge"', '"groupBy"'), {}, "add groupBy to COLUMNS_NAMED in render.cjs"),
    "panel type": (GRAPH, ('"timeseries"', '"piechart"'), {}, "render.cjs cannot show a panel of type piechart"),
    "property": (TABLE, ('"id": "links"', '"id": "link"'), {}, "unknown property link"),
    "matcher": (TABLE, ('"byName"', '"byname"'), {}, "unknown matcher byname"),
    "empty table": (TABLE, None, {"A": [], "B": [], "C": []}, "empty"),
    "empty graph": (GRAPH, None, {"A": []}, "empty"),
    "renamed": (TABLE, ("Value #B", "Value #D"), {}, "no column Value #D, in organize"),
    "overridden": (TABLE, ('"options": "Memory"', '"options": "RAM"'), {}, "no column RAM, in an override"),
    "sorted": (TABLE, ('"displayName": "CPUs in use"', '"displayName": "CPUs"'), {}, "no column CPUs, in the sort"),
    "linked": (TABLE, ("__value.raw", "__data.fields.job"), {}, "no column job, in a link"),
    "variable": (TABLE, ("cluster:queryparam", "site"), {}, "unknown variable ${site}"),
    "field of a figure": (WORD, ("^reason$", "^why$"), {}, "no column /^why$/, in a figure"),
    "raw value": (TABLE, ("Value #B", "Value #D"), {}, "raw name Value #B"),
    "raw time": (TABLE, ('"Time": true', '"Time": false'), {}, "raw name Time"),
    "raw metric": (TABLE, None, {"B": [series(1, job_id="1234", __name__="up")]}, "raw name __name__"),
    "raw label": (TABLE, None, {"B": [series(1, job_id="1234", instance="a")]}, "raw name instance"),
    "raw legend": (GRAPH, ("{{device}} {{direction}}", ""), {"A": [series(1, a="b")]}, 'raw name {a="b"}'),
    "one legend twice": (GRAPH, (" {{direction}}", ""), {}, "two things have one name"),
    "no merge": (TABLE, ('{"id": "merge", "options": {}}, ', ""), {}, "queries that are not joined"),
    "other keys": (TABLE, None, {"B": [series(1, job_id="1234.batch")]}, "queries that are not joined"),
    "a row twice": (TABLE, None, {"A": [*JOBS["A"], series(3, job_id="1234")]}, "rows that cannot be told apart"),
    "blank without data": (WORD, ('"textMode": "value"', '"textMode": "name"'), {}, "a blank figure"),
}


def broken(name, title, replacement=None, answers=None):
    text = json.dumps(next(panel for page, panel in panels() if (page, panel["title"]) == ("node", title)))
    if replacement:
        assert replacement[0] in text, name
        text = text.replace(*replacement)
    return View("node", json.loads(text) | {"title": name}, {"cluster": "lab"}, ANSWERS[title] | (answers or {}))


@pytest.fixture(scope="module")
def found():
    sound = [broken(title, title) for title in ANSWERS]
    return faults([*sound, *(broken(name, *mistake[:-1]) for name, mistake in MISTAKES.items())])


@pytest.mark.parametrize("name", MISTAKES)
def test_a_mistake_is_named(found, name):
    assert MISTAKES[name][-1] in found[f"node / {name}"]


def test_the_same_panels_pass_without_their_mistakes(found):
    assert found.keys() == {f"node / {name}" for name in MISTAKES}


def test_ids_stay_text_and_a_query_that_finds_nothing_costs_only_its_column():
    table, graph, word = render([broken("", TABLE, answers={"B": []}), broken("", GRAPH), broken("", WORD)])
    assert table.rows == [["Job", "CPUs in use", "Memory", "Of its limit"], ["1234", "2", "-", "50%"]]
    assert table.links == ["/d/forewarn-job?var-datasource=any&var-cluster=lab&var-job_id=1234&from=now-6h&to=now"]
    assert graph.rows == [["eth0 receive", "2 KiB/s"], ["eth0 transmit", "2 KiB/s"]]
    assert word.rows == [["12345"]]
