"""Installing and upgrading against a real Kubernetes API, and running what it then holds."""

import base64
import json
import re
import shutil
import ssl
import subprocess
from urllib.error import HTTPError
from urllib.parse import urlencode

import pytest
import yaml

from tests.support.alerting import rule_file
from tests.support.exposition import Scrape
from tests.support.kubernetes import CHART, kubernetes_api
from tests.support.models import doubling_model
from tests.support.pods import GATEWAY, files_of, pod_network
from tests.support.processes import REPOSITORY, fetch, fetch_json, free_port, program, running, wait_for
from tests.support.sshd import make_key, sshd


@pytest.fixture(scope="module")
def api(tmp_path_factory):
    with kubernetes_api(tmp_path_factory.mktemp("kubernetes")) as started:
        yield started


def login_of(objects):
    secret = files_of(objects["Secret", "forewarn"])
    return {"Authorization": "Basic " + base64.b64encode(secret["username"] + b":" + secret["password"]).decode()}


def assert_configs_pass_check(pods):
    checks = [
        pod.command(next(iter(pod.containers)), "forewarn", "check", "--config", "/etc/forewarn/config/$(POD_NAME).yml")
        for pod in pods.values()
    ]
    for check in [subprocess.Popen(argv, stdout=subprocess.PIPE, stderr=subprocess.STDOUT) for argv in checks]:
        output, _ = check.communicate()
        assert check.returncode == 0, output.decode()


def certificate(folder, name):
    key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:prime256v1", "-nodes", "-keyout", "tls.key"]
    subject = ["-subj", "/CN=forewarn", "-addext", f"subjectAltName=DNS:{name}", "-out", "tls.crt"]
    subprocess.run([program("openssl"), "req", "-x509", *key, *subject], cwd=folder, check=True, capture_output=True)
    public = (folder / "tls.crt").read_text()
    return {"tls.crt": public, "ca.crt": public, "tls.key": (folder / "tls.key").read_text()}


def scrape_configs(objects, pods):
    """Stand in for the Prometheus operator: find the ServiceMonitor's targets, and give them its usual labels."""

    def secret(reference):
        return files_of(objects["Secret", reference["name"]])[reference["key"]].decode()

    monitor = objects["ServiceMonitor", "forewarn"]["spec"]
    wanted, (exists,) = monitor["selector"]["matchLabels"], monitor["selector"]["matchExpressions"]
    services = [it for it in objects.values() if it["kind"] == "Service" and exists["key"] in it["metadata"]["labels"]]
    for endpoint in monitor["endpoints"]:
        targets = [
            {
                "targets": [f"{pod.address}:{port['port']}"],
                "labels": {"__meta_kubernetes_pod_name": pod.name, "pod": pod.name}
                | dict.fromkeys(("job", "service"), service["metadata"]["name"])
                | dict.fromkeys(("container", "endpoint"), port["name"])
                | {"namespace": service["metadata"]["namespace"]},
            }
            for service in services
            if wanted.items() <= service["metadata"]["labels"].items()
            for port in service["spec"]["ports"]
            if port["name"] == endpoint["port"]
            for pod in pods.values()
            if service["spec"]["selector"].items() <= pod.labels.items()
        ]
        yield {
            "job_name": endpoint["port"],
            "scheme": endpoint["scheme"],
            "honor_labels": endpoint["honorLabels"],
            "basic_auth": {key: secret(reference) for key, reference in endpoint["basicAuth"].items()},
            "tls_config": {"ca_file": "tls.crt", "server_name": endpoint["tlsConfig"]["serverName"]},
            "static_configs": targets,
            "relabel_configs": [
                {re.sub("([A-Z])", r"_\1", key).lower(): value for key, value in step.items()}
                for step in endpoint["relabelings"]
            ],
        }


def test_the_default_install_works_and_keeps_strangers_out(api, tmp_path):
    objects = api.namespace("default-values").deploy("install")
    login = login_of(objects)
    with pod_network(tmp_path) as network:
        pods = network.create(objects)
        assert {name: list(pod.containers) for name, pod in pods.items()} == {"forewarn-0": ["exporter", "alerter"]}
        assert_configs_pass_check(pods)
        network.start()
        pod = pods["forewarn-0"]

        def feed_is_read():
            return Scrape(fetch(f"http://{pod.address}:10191/metrics", login)).value("forewarn_feed_up") == 1

        wait_for(feed_is_read, "the alerter to read the feed")
        assert "events" in json.loads(fetch(f"http://{pod.address}:10190/api/v1/events", login))
        for route in ("10190/api/v1/events", "10190/metrics", "10191/api/v1/alerts"):
            with pytest.raises(HTTPError, match="401"):
                fetch(f"http://{pod.address}:{route}")

        assert pod.run("alerter", "id", "-u").stdout == "65532\n"
        assert "Read-only file system" in pod.run("alerter", "touch", "/etc/x").stderr
        plotting = pod.run("alerter", "python", "-c", "import matplotlib; print(matplotlib.get_cachedir())")
        assert (plotting.stdout, plotting.stderr) == ("/tmp/matplotlib\n", "")


def test_shards_and_two_alerters_work_over_tls(api, tmp_path, write):
    namespace, ssh_port = api.namespace("scaled"), free_port()
    with sshd(tmp_path / "sshd", port=ssh_port, names=[GATEWAY]) as server:
        keys = {"ssh-privatekey": server.key_file.read_text(), "known_hosts": server.known_hosts.read_text()}
    namespace.secret("ssh", keys | {"config": f"Host n*\n  HostName {GATEWAY}\n  Port {ssh_port}\n"})
    namespace.secret("tls", certificate(tmp_path, "forewarn.scaled.svc"))
    model = {"path": "double.onnx", "inputs": {"x": "max by (cluster, node) (hpc_node_up)"}, "above": 1.5}
    rule = {"alert": "Doubled", "model": model, "annotations": {"summary": "{{ $labels.node }} scores {{ $score }}"}}
    nodes = [f"n{number}" for number in range(1, 7)]
    exporter = {"nodes": nodes, "ssh": {"user": "root"}, "interval": "2s"}
    values = {
        "config": {"cluster": "lab", "exporter": exporter, "alerter": {"interval": "1s", "rules": []}},
        "exporter": {"shards": 2},
        "alerter": {"replicas": 2},
        "ssh": {"existingSecret": "ssh"},
        "tls": {"existingSecret": "tls"},
        "rules": {"site.yml": rule_file(rule)},
        "models": {"double.onnx": base64.encodebytes(doubling_model()).decode()},
        "serviceMonitor": {"enabled": True},
    }
    objects = namespace.deploy("install", values)
    configs = {name: yaml.safe_load(text) for name, text in objects["ConfigMap", "forewarn"]["data"].items()}
    assert [configs[f"forewarn-exporter-{index}.yml"]["exporter"]["shard"] for index in (0, 1)] == [0, 1]
    sources = [configs[f"forewarn-{index}.yml"]["alerter"].get("models_from", {}).get("url") for index in (0, 1)]
    assert sources == [None, "https://forewarn-0.forewarn-alerter.scaled.svc:10191"]

    trust = ssl.create_default_context(cafile=tmp_path / "tls.crt")
    trust.check_hostname = False
    with (
        pod_network(tmp_path) as network,
        sshd(tmp_path / "sshd", port=ssh_port, names=[GATEWAY], options=[f"ListenAddress={GATEWAY}:{ssh_port}"]),
    ):
        pods = network.create(objects)
        scraping = {"global": {"scrape_interval": "1s"}, "scrape_configs": list(scrape_configs(objects, pods))}
        settings = [f"--config.file={write('prometheus.yml', scraping)}", f"--storage.tsdb.path={tmp_path}/tsdb"]
        with running([program("prometheus"), *settings, "--web.listen-address=127.0.0.1:9090"], tmp_path / "p.log"):
            assert_configs_pass_check(pods)
            network.start()

            def summaries(pod):
                reply = fetch(f"https://{pods[pod].address}:10191/api/v1/alerts", login_of(objects), trust)
                return sorted(alert["annotations"]["summary"] for alert in json.loads(reply)["data"]["alerts"])

            def query(expr):
                reply = fetch_json(f"http://127.0.0.1:9090/api/v1/query?{urlencode({'query': expr})}")
                return [series["metric"] for series in reply["data"]["result"]]

            expected = [f"{node} scores 2" for node in nodes]
            wait_for(lambda: summaries("forewarn-0") == summaries("forewarn-1") == expected, "both alerters' alerts")
            wait_for(lambda: len(query("forewarn_model_score")) == 2 * len(nodes), "both alerters' scores")
            wait_for(lambda: len(query("up == 1")) == 4 and len(query("hpc_node_up == 1")) >= len(nodes), "scrapes")
            assert sorted(series["node"] for series in query("hpc_node_up")) == nodes
            # As an exported model rule reads them.
            assert len(query("max without (job, instance, rule) (forewarn_model_score)")) == len(nodes)
            assert query('{job=~"forewarn.*", exported_cluster!=""}') == []
            assert sorted(query('up{job="forewarn"} + 0'), key=str) == [
                {"cluster": "lab", "job": "forewarn", "instance": f"{pod}.forewarn-exporter.scaled.svc:10190"}
                for pod in ("forewarn-exporter-0", "forewarn-exporter-1")
            ]


def test_upgrades_keep_the_password_and_the_store(api, tmp_path):
    namespace = api.namespace("upgraded")
    first = namespace.deploy("install")
    newer = shutil.copytree(CHART, tmp_path / "forewarn")
    (newer / "Chart.yaml").write_text(
        re.sub(r"(?m)ersion: [\d.]+$", "ersion: 9.9.9", (CHART / "Chart.yaml").read_text())
    )
    everything = {key: {"enabled": True} for key in ("serviceMonitor", "prometheusRule", "dashboards", "networkPolicy")}
    everything["networkPolicy"]["from"] = [{"namespaceSelector": {"matchLabels": {"team": "monitoring"}}}]
    everything |= {
        "exporter": {"shards": 3},
        "alerter": {"replicas": 2},
        "tls": {"existingSecret": "tls"},
        "extraVolumes": [{"name": "more", "secret": {"secretName": "more"}}],
        "extraVolumeMounts": [{"name": "more", "mountPath": "/etc/forewarn/more"}],
        "imagePullSecrets": [{"name": "registry"}],
        "podAnnotations": {"team": "hpc"},
        "nodeSelector": {"zone": "a"},
        "tolerations": [{"operator": "Exists"}],
    }
    scaled = namespace.deploy("upgrade", everything, newer)
    assert [scaled["StatefulSet", name]["spec"]["replicas"] for name in ("forewarn-exporter", "forewarn")] == [3, 2]
    assert len(scaled["NetworkPolicy", "forewarn"]["spec"]["ingress"][0]["from"]) == 2
    assert ("PodDisruptionBudget", "forewarn") in scaled

    back = namespace.deploy("upgrade", {"alerter": {"sidecar": True}})
    assert ("StatefulSet", "forewarn-exporter") not in back
    assert login_of(first) == login_of(scaled)
    assert first["Secret", "forewarn"]["data"] == back["Secret", "forewarn"]["data"]
    assert len({objects["StatefulSet", "forewarn"]["metadata"]["uid"] for objects in (first, scaled, back)}) == 1


def test_the_store_grows_once_its_statefulset_is_deleted(api):
    namespace, larger = api.namespace("grown"), {"persistence": {"size": "20Gi"}}
    namespace.deploy("install")
    assert "updates to statefulset spec" in namespace.helm("upgrade", larger).stderr
    namespace.kubectl("delete", "statefulset", "forewarn")
    (claim,) = namespace.deploy("upgrade", larger)["StatefulSet", "forewarn"]["spec"]["volumeClaimTemplates"]
    assert claim["spec"]["resources"]["requests"]["storage"] == "20Gi"


def test_a_weak_security_context_would_be_noticed(api):
    done = api.namespace("weak").helm("install", {"securityContext": {"allowPrivilegeEscalation": True}})
    assert "would violate PodSecurity" in done.stderr
    assert "warn" in done.stderr.lower().replace("forewarn", "")


def test_the_docs_values_install_and_pass_check(api, tmp_path):
    basic, *additions = re.findall(r"```yaml\n(.*?)```", (REPOSITORY / "docs/kubernetes.md").read_text(), re.DOTALL)
    values = yaml.safe_load(basic)
    for addition in map(yaml.safe_load, additions):
        values["config"]["alerter"] |= addition.pop("config", {}).get("alerter", {})
        values |= addition
    namespace, key = api.namespace("docs"), tmp_path / "id"
    known_hosts = f"login1 {make_key(key)}"
    namespace.secret(values["ssh"]["existingSecret"], {"ssh-privatekey": key.read_text(), "known_hosts": known_hosts})
    objects = namespace.deploy("install", values | {"persistence": {"enabled": False}})
    with pod_network(tmp_path) as network:
        assert_configs_pass_check(network.create(objects))
