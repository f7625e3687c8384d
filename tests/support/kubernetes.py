"""Helm, and a real Kubernetes API on loopback. It validates and stores objects, but starts no pod."""

import json
import secrets
import subprocess
from contextlib import contextmanager

import yaml

from tests.support.processes import PATIENCE, REPOSITORY, free_port, program, running, wait_for

CHART = REPOSITORY / "helm/forewarn"


def helm(*arguments, values=None):
    from_stdin = ["--values", "-"] if values else []
    argv = [program("helm"), *map(str, arguments), *from_stdin]
    return subprocess.run(argv, input=json.dumps(values), capture_output=True, text=True)


def render(values=None, chart=CHART, release="forewarn"):
    done = helm("template", release, chart, "--namespace", "hpc", values=values)
    assert done.returncode == 0, done.stderr
    return by_kind_and_name(filter(None, yaml.load_all(done.stdout, yaml.CSafeLoader)))


def by_kind_and_name(objects):
    return {(it["kind"], it["metadata"]["name"]): it for it in objects}


def _record(**fields):
    return {"type": "object", "properties": fields}


def _list(items):
    return {"type": "array", "items": items}


def _definition(kind, spec):
    plural = f"{kind.lower()}s"
    version = {"name": "v1", "served": True, "storage": True, "schema": {"openAPIV3Schema": _record(spec=spec)}}
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{plural}.monitoring.coreos.com"},
        "spec": {
            "group": "monitoring.coreos.com",
            "scope": "Namespaced",
            "names": {"kind": kind, "plural": plural},
            "versions": [version],
        },
    }


def _operator_definitions():
    """Give the Prometheus operator's two kinds, cut down to the fields that the chart may use."""
    text = {"type": "string"}
    texts, key = {"type": "object", "additionalProperties": text}, _record(name=text, key=text)
    endpoint = _record(
        port=text,
        scheme=text,
        honorLabels={"type": "boolean"},
        basicAuth=_record(username=key, password=key),
        tlsConfig=_record(serverName=text, ca=_record(secret=key)),
        relabelings=_list(
            _record(action=text, sourceLabels=_list(text), targetLabel=text, regex=text, replacement=text)
        ),
    )
    selector = _record(matchLabels=texts, matchExpressions=_list(_record(key=text, operator=text)))
    rule = _record(alert=text, record=text, expr=text, keep_firing_for=text, labels=texts, annotations=texts)
    rule["properties"]["for"] = text
    group = _record(name=text, interval=text, query_offset=text, limit={"type": "integer"}, rules=_list(rule))
    return [
        _definition("ServiceMonitor", _record(selector=selector, endpoints=_list(endpoint))),
        _definition("PrometheusRule", _record(groups=_list(group))),
    ]


class Api:
    def __init__(self, kubeconfig):
        self.kubeconfig = kubeconfig

    def kubectl(self, *arguments, stdin=None, check=True):
        argv = [program("kubectl"), f"--kubeconfig={self.kubeconfig}", *map(str, arguments)]
        done = subprocess.run(argv, input=stdin, capture_output=True, text=True)
        assert done.returncode == 0 or not check, done.stderr
        return done.stdout

    def create(self, *objects):
        self.kubectl("create", "-f", "-", stdin="".join(map(json.dumps, objects)))

    def namespace(self, name):
        labels = {"pod-security.kubernetes.io/warn": "restricted"}
        self.create({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name, "labels": labels}})
        return Namespace(self, name)


class Namespace:
    """It holds one release, called `forewarn`."""

    def __init__(self, api, name):
        self._api, self.name = api, name

    def kubectl(self, *arguments):
        return self._api.kubectl("--namespace", self.name, *arguments)

    def secret(self, name, files):
        metadata = {"name": name, "namespace": self.name}
        self._api.create({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": files})

    def helm(self, verb, values=None, chart=CHART):
        where = ["--namespace", self.name, "--kubeconfig", self._api.kubeconfig]
        return helm(verb, "forewarn", chart, *where, values=values)

    def deploy(self, verb, values=None, chart=CHART):
        """Install or upgrade with no warning from the API, and give what the namespace then holds."""
        done = self.helm(verb, values, chart)
        assert done.returncode == 0, done.stderr
        assert "warn" not in done.stderr.lower().replace("forewarn", ""), done.stderr
        kinds = "statefulsets,services,configmaps,secrets,networkpolicies,servicemonitors,prometheusrules,pdb"
        return by_kind_and_name(json.loads(self.kubectl("get", kinds, "--output", "json"))["items"])


@contextmanager
def kubernetes_api(folder):
    port, token = free_port(), secrets.token_hex()
    clients, peers = (f"http://127.0.0.1:{free_port()}" for _ in range(2))
    (folder / "tokens").write_text(f"{token},admin,1,system:masters\n")
    subprocess.run([program("openssl"), "genrsa", "-out", folder / "accounts.key"], check=True, capture_output=True)
    cluster = {"server": f"https://127.0.0.1:{port}", "certificate-authority": str(folder / "apiserver.crt")}
    kubeconfig = {
        "current-context": "test",
        "clusters": [{"name": "test", "cluster": cluster}],
        "users": [{"name": "test", "user": {"token": token}}],
        "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
    }
    api = Api(folder / "kubeconfig")
    api.kubeconfig.touch(mode=0o600)
    api.kubeconfig.write_text(yaml.safe_dump(kubeconfig))
    etcd = [
        program("etcd"),
        f"--data-dir={folder}/etcd",
        f"--listen-client-urls={clients}",
        f"--advertise-client-urls={clients}",
        f"--listen-peer-urls={peers}",
    ]
    server = [
        program("kube-apiserver"),
        f"--etcd-servers={clients}",
        "--bind-address=127.0.0.1",
        "--advertise-address=127.0.0.1",
        f"--secure-port={port}",
        f"--cert-dir={folder}",
        "--endpoint-reconciler-type=none",
        f"--token-auth-file={folder}/tokens",
        f"--service-account-key-file={folder}/accounts.key",
        f"--service-account-signing-key-file={folder}/accounts.key",
        "--service-account-issuer=test",
    ]
    with running(etcd, folder / "etcd.log"), running(server, folder / "apiserver.log"):
        wait_for(lambda: api.kubectl("get", "--raw", "/readyz", check=False) == "ok", "the Kubernetes API")
        api.create(*_operator_definitions())
        api.kubectl("wait", "--for=condition=Established", "crd", "--all", f"--timeout={PATIENCE}s")
        yield api
