"""The example config in a real Alertmanager. The cases come from the config and from the bundled rules' tests."""

import re
import subprocess
from itertools import product

import pytest
import yaml

from drills.alertmanager import EXAMPLE, load_routing, match_all
from forewarn_alerting.rules.engine import SELF_CHECK_NAME
from tests.support.alertmanager import key_of, real_alertmanager
from tests.support.processes import REPOSITORY
from tests.support.versions import params

ROUTING = load_routing()


def bundled_alerts():
    """Give an alert of each name, severity, kind and set of labels that the rules are seen to raise."""
    alerts = [{"alertname": SELF_CHECK_NAME, "severity": severity} for severity in ("warning", "critical")]
    for path in sorted(REPOSITORY.glob("rules/tests/*.yml")):
        for test in yaml.load(path.read_text(), yaml.BaseLoader)["tests"]:
            for check in test.get("alert_rule_test", ()):
                alerts += [{"alertname": check["alertname"], **each["exp_labels"]} for each in check["exp_alerts"]]
    alerts = [alert | {"cluster": "a"} for alert in alerts]
    return list({(a["alertname"], a["severity"], a.get("kind"), *sorted(a)): a for a in alerts}.values())


ALERTS = bundled_alerts()


def routes_under(route):
    return [each for child in route.children() for each in (child, *routes_under(child))]


def matching(matchers):
    return [alert for alert in ALERTS if match_all(matchers, alert)]


def names(alerts):
    return {alert["alertname"] for alert in alerts}


@pytest.fixture(scope="module", params=params("alertmanager"))
def real(request, tmp_path_factory):
    with real_alertmanager(tmp_path_factory.mktemp("alertmanager"), version=request.param) as alertmanager:
        yield alertmanager


@pytest.mark.parametrize("version", params("alertmanager"))
def test_amtool_accepts_the_example_with_no_warning(version):
    done = subprocess.run([*version("amtool"), "check-config", EXAMPLE], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, ""), done.stdout


def test_the_cases_have_every_bundled_alert():
    bundled = {
        name for path in REPOSITORY.glob("rules/*.yml") for name in re.findall(r"- alert: (\w+)", path.read_text())
    }
    assert names(ALERTS) == bundled | {SELF_CHECK_NAME}


def test_every_word_of_every_matcher_names_something_that_exists():
    """Misspelling a word changes what the matcher selects, unless it was misspelt already."""
    matchers = [matcher for route in routes_under(ROUTING.route) for matcher in route.matchers]
    matchers += [
        matcher for rule in ROUTING.inhibit_rules for matcher in (*rule.source_matchers, *rule.target_matchers)
    ]
    assert [
        f"{word[0]} in {matcher.value}"
        for matcher in matchers
        for word in re.finditer(r"\w+", matcher.value)
        for misspelt in [matcher._replace(value=f"{matcher.value[: word.end()]}x{matcher.value[word.end() :]}")]
        if matching([misspelt]) == matching([matcher])
    ] == []


def test_every_route_is_taken_and_only_what_is_critical_pages(real):
    alerts = [alert | {"cluster": f"c{index}"} for index, alert in enumerate(ALERTS)]
    treatment = real.assert_like_the_simulated(alerts)
    assert {ROUTING.route.of(alert) for alert in alerts} == {ROUTING.route, *routes_under(ROUTING.route)}
    assert {receiver for receiver, _, _ in treatment.values()} == {each.name for each in ROUTING.receivers}
    paged = [alert for alert in alerts if treatment[key_of(alert)][0] == "pager"]
    assert paged == [alert for alert in alerts if alert["severity"] == "critical"]


@pytest.mark.parametrize("rule", ROUTING.inhibit_rules, ids=lambda rule: rule.source_matchers[0].value)
def test_an_inhibition_hides_each_of_its_targets_but_not_elsewhere(real, rule):
    sources, targets, cases = matching(rule.source_matchers), matching(rule.target_matchers), []
    for source, target in product(sources, targets):
        shared = {name: source[name] for name in rule.equal if name in source and name in target}
        for differing in (None, *shared) if source != target else ():
            place = {"cluster": f"c{len(cases)}"}
            elsewhere = {differing: f"other{len(cases)}"} if differing else {}
            cases.append((source | place, target | shared | place | elsewhere, differing))
    treatment = real.assert_like_the_simulated([alert for case in cases for alert in case[:2]])
    hidden = [case for case in cases if treatment[key_of(case[1])][2]]
    assert "cluster" in rule.equal
    assert [case for case in hidden if case[2]] == []
    assert (names(case[0] for case in hidden), names(case[1] for case in hidden)) == (names(sources), names(targets))


def test_space_and_inodes_do_not_inhibit_each_other(real):
    kinds = {
        "a": ["AlmostFull", "FillingUp", "InodesFillingUp"],
        "b": ["InodesFull", "InodesAlmostFull", "InodesFillingUp", "FillingUp"],
        "c": ["Full", "AlmostFull", "InodesAlmostFull"],
    }
    alerts = [{"alertname": f"SharedFilesystem{kind}", "source": s} for s in kinds for kind in kinds[s]]
    treatment = real.assert_like_the_simulated(alerts)
    audible = [alert for alert in alerts if not treatment[key_of(alert)][2]]
    assert {f"{each['source']} {each['alertname'].removeprefix('SharedFilesystem')}" for each in audible} == {
        *("a AlmostFull", "a InodesFillingUp", "b InodesFull", "b FillingUp", "c Full", "c InodesAlmostFull")
    }
