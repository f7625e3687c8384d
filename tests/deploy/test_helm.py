"""What the chart renders and refuses, with no cluster."""

import json
import tomllib

import pytest
import yaml

from forewarn_common.config.settings import load_config
from tests.support.generated import assert_current
from tests.support.kubernetes import CHART, helm, render
from tests.support.monitoring import promtool
from tests.support.processes import REPOSITORY, forewarn

ALERTMANAGER = {"alertmanagers": ["http://127.0.0.1:9093"]}
WITH_RULE = {"prometheusRule": {"enabled": True}}


@pytest.fixture
def exported(write):
    def exported(**alerter):
        done = forewarn("export", "rules", "--config", write("export.yml", {"alerter": alerter}))
        assert done.returncode == 0, done.stderr
        return done.stdout

    return exported


def config_of(objects, pod):
    return yaml.safe_load(objects["ConfigMap", "forewarn"]["data"][f"{pod}.yml"])


def rules_in(objects):
    parts = [it for (kind, _), it in objects.items() if kind == "PrometheusRule"]
    assert max(len(json.dumps(part)) for part in parts) < 256 * 1024, "too large for `kubectl apply`"
    return {"groups": [group for part in parts for group in part["spec"]["groups"]]}


def checksums(values):
    objects = render(values | {"alerter": {"sidecar": False}})
    templates = [objects["StatefulSet", name]["spec"]["template"] for name in ("forewarn-exporter", "forewarn")]
    return [template["metadata"]["annotations"]["checksum/config"] for template in templates]


def test_lint_passes():
    done = helm("lint", "--strict", CHART)
    assert done.returncode == 0, done.stdout


def test_the_chart_has_the_projects_version():
    chart = yaml.safe_load((CHART / "Chart.yaml").read_text())
    version = tomllib.loads((REPOSITORY / "pyproject.toml").read_text())["project"]["version"]
    assert (chart["version"], chart["appVersion"]) == (version, version)


def test_the_rules_file_is_current(exported):
    text = exported(external_url="http://alerter.invalid", grafana_url="http://grafana.invalid")
    assert_current(CHART / "files/rules.yml", text)


def test_the_rules_link_to_the_sites_addresses(exported):
    links = {"external_url": "https://example.org/forewarn/", "grafana_url": "https://example.org/grafana"}
    rules = rules_in(render(WITH_RULE | {"config": {"alerter": links}}))
    assert "https://example.org/grafana/d/" in json.dumps(rules)
    assert rules == yaml.safe_load(exported(**links))


def test_a_package_carries_rules_and_dashboards_unexpanded(tmp_path, write, exported):
    assert helm("package", CHART, "--destination", tmp_path).returncode == 0
    (package,) = tmp_path.glob("*.tgz")
    objects = render(WITH_RULE | {"dashboards": {"enabled": True}}, package)

    rules = rules_in(objects)
    assert "{{ $labels.node }}" in json.dumps(rules)
    assert rules == yaml.safe_load(exported(external_url="http://forewarn.hpc.svc:10191"))
    promtool("check", "rules", write("rules.yml", rules))

    found = [it["data"] for it in objects.values() if it["metadata"]["labels"].get("grafana_dashboard") == "1"]
    texts = sorted(path.read_text() for path in (REPOSITORY / "grafana/dashboards").glob("*.json"))
    assert any("{{" in text for text in texts)
    assert sorted(text for files in found for text in files.values()) == texts


def test_a_sites_export_replaces_the_bundled_rules():
    groups = [{"name": "site", "rules": [{"alert": "Up", "expr": "up", "annotations": {"summary": "{{ $value }}"}}]}]
    values = {"rules": {"site.yml": {"groups": groups}}}
    objects = render(values | {"prometheusRule": {"enabled": True, "content": yaml.safe_dump({"groups": groups})}})
    assert objects["PrometheusRule", "forewarn"]["spec"]["groups"] == groups


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"exporter": {"shard": 2}}, "'shard' not allowed"),
        ({"exporter": {"shards": 0}}, "/exporter/shards"),
        ({"alerter": {"replicas": 3}}, "/alerter/replicas"),
        ({"rules": {"site.txt": "groups: []"}}, "site.txt"),
        ({"models": {"fan.onnx": "not base64!"}}, "/models/fan.onnx"),
        ({"config": {"exporter": {"listen": ":80"}}}, "the chart sets `config.exporter.listen` itself"),
        ({"config": {"alerter": {"models_from": "http://a"}}}, "see the value `alerter.replicas`"),
        ({"auth": {"enabled": False, "existingSecret": "mine"}}, "`auth.enabled` is false"),
        ({"alerter": {"replicas": 2}, "config": {"alerter": {"notify": {"urls_file": "u"}}}}, "would each send"),
        ({"config": {"alerter": {"proxy": {"header": "X-User", "login": "proxy"}}}}, "a login of its own"),
        (WITH_RULE | {"config": {"alerter": ALERTMANAGER}}, "each alert would come twice"),
        (WITH_RULE | {"config": {"alerter": {"overrides": {"Watchdog": {"enabled": False}}}}}, "would lack your"),
        (WITH_RULE | {"rules": {"site.yml": "groups: []"}}, "would lack your"),
        ({"prometheusRule": {"enabled": True, "content": "rules.yml"}}, "has no `groups`"),
    ],
)
def test_bad_values_are_refused(values, message):
    done = helm("template", CHART, values=values)
    assert done.returncode != 0
    assert message in done.stderr


def test_only_the_pods_that_a_change_concerns_restart():
    before = checksums({})
    for values, restarts in [
        ({"config": {"cluster": "lab"}}, [True, True]),
        ({"exporter": {"shards": 2}}, [True, True]),
        ({"config": {"alerter": ALERTMANAGER}}, [False, True]),
        ({"rules": {"site.yml": "groups: []"}}, [False, True]),
        ({"models": {"fan.onnx": "AAAA"}}, [False, True]),
        ({"serviceMonitor": {"enabled": True}}, [False, False]),
    ]:
        assert [old != new for old, new in zip(before, checksums(values), strict=True)] == restarts, values


@pytest.mark.parametrize(("given", "kept"), [(None, ["builtin"]), ("a.yml", ["a.yml"]), ([], [])])
def test_rule_files_are_added_to_the_configs(given, kept):
    objects = render({"rules": {"site.yml": "groups: []"}, "config": {"alerter": {"rules": given}}})
    assert config_of(objects, "forewarn-0")["alerter"]["rules"] == [*kept, "/etc/forewarn/rules"]


def test_with_no_password_the_config_opts_out_and_passes_check(write):
    overrides = {"JobStalled": {"enabled": False}, "GpuHot": [{"match": {"node": "g1.*", "gpu": 0}, "threshold": 90}]}
    settings = {"exporter": {"max_jobs": 2_000_000}, "alerter": {"overrides": overrides}}
    objects = render({"auth": {"enabled": False}, "alerter": {"sidecar": False}, "config": settings})
    assert "Secret" not in {kind for kind, _ in objects}
    (text,) = set(objects["ConfigMap", "forewarn"]["data"].values())
    done = forewarn("check", "--config", path := write("c.yml", text))
    assert done.returncode == 0, done.stderr
    config = load_config(path)
    assert config.exporter.allow_anonymous_jobs
    assert config.alerter.allow_anonymous_jobs
    assert config.exporter.max_jobs == 2_000_000
    assert config.alerter.overrides["GpuHot"][0].match == {"node": "g1.*", "gpu": "0"}


def test_a_secret_of_ones_own_makes_the_output_repeatable():
    values = {"auth": {"existingSecret": "mine"}, "serviceMonitor": {"enabled": True}}
    objects = render(values)
    assert objects == render(values)
    volumes = objects["StatefulSet", "forewarn"]["spec"]["template"]["spec"]["volumes"]
    assert [it["secret"]["secretName"] for it in volumes if "secret" in it] == ["mine"]


def test_the_longest_release_name_leaves_room_for_pods():
    objects = render({"exporter": {"shards": 2}}, release="r" * 53)
    assert sorted(len(name) for kind, name in objects if kind == "StatefulSet") == [43, 52]
