"""TLS, passwords, tokens and headers, towards the servers that the alerter calls."""

import base64
import shutil
import signal
import ssl
import subprocess
from contextlib import ExitStack

import bcrypt
import pytest

from forewarn_alerting.offline.checks import try_connections
from forewarn_alerting.server.wiring import check_access, exporters_of
from forewarn_common.config.settings import load_config
from forewarn_common.net.http import HttpError
from forewarn_common.problems import InputError
from tests.support.exposition import Scrape
from tests.support.inboxes import http_inbox
from tests.support.monitoring import behind_web_config
from tests.support.processes import fetch, forewarn, program, wait_for

PASSWORD = "s3crèt:/@"
LOGIN = {"Authorization": "Basic " + base64.b64encode(f"ana:{PASSWORD}".encode()).decode()}


def certificate(folder, name):
    key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:prime256v1", "-nodes", "-keyout", f"{name}.key"]
    subject = ["-subj", f"/CN={name}", "-addext", f"subjectAltName=DNS:{name}.test", "-out", f"{name}.crt"]
    subprocess.run([program("openssl"), "req", "-x509", *key, *subject], cwd=folder, check=True, capture_output=True)


@pytest.fixture(scope="module")
def secured(tmp_path_factory):
    """A real Prometheus and Alertmanager that want a client certificate and a password."""
    folder = tmp_path_factory.mktemp("secured")
    for name in ("server", "client", "stranger"):
        certificate(folder, name)
    (folder / "password").write_bytes(f"{PASSWORD}\r\n".encode("utf-8-sig"))
    (folder / "ca.crt").write_bytes((folder / "server.crt").read_text().encode("utf-8-sig"))
    context = ssl.create_default_context(cafile=folder / "server.crt")
    context.check_hostname = False
    context.load_cert_chain(folder / "client.crt", folder / "client.key")
    web_config = {
        "tls_server_config": {
            "cert_file": "server.crt",
            "key_file": "server.key",
            "client_ca_file": "client.crt",
            "client_auth_type": "RequireAndVerifyClientCert",
        },
        "basic_auth_users": {"ana": bcrypt.hashpw(PASSWORD.encode(), bcrypt.gensalt(4)).decode()},
    }

    class Servers:
        files = folder

        def get(self, port, path="/-/ready"):
            return fetch(f"https://127.0.0.1:{port}{path}", LOGIN, context)

        def settings(self, password_file="password", **tls):
            files = {"ca_file": "ca.crt", "cert_file": "client.crt", "key_file": "client.key"} | tls
            access = {
                "basic_auth": {"username": "ana", "password_file": str(folder / password_file)},
                "tls_config": {"server_name": "server.test"}
                | {
                    key: str(folder / value) if value and key.endswith("_file") else value
                    for key, value in files.items()
                },
            }
            return {
                "prometheus": {"url": f"https://127.0.0.1:{self.prometheus}"} | access,
                "alertmanagers": [{"url": f"https://127.0.0.1:{self.alertmanager}"} | access],
            }

    servers = Servers()
    with ExitStack() as stack:
        for name in ("prometheus", "alertmanager"):
            setattr(servers, name, stack.enter_context(behind_web_config(folder, name, web_config, servers.get)))
        yield servers


def test_an_alert_goes_from_a_secured_prometheus_to_a_secured_alertmanager(secured, site):
    site.alerter |= secured.settings()
    site.rules = [{"alert": "First", "expr": "vector(1)"}]
    process = site.start("alerter")
    wait_for(lambda: b"First" in secured.get(secured.alertmanager, "/api/v2/alerts"), "the alert")

    site.alerter |= secured.settings(password_file="missing")
    site.save()
    process.send(signal.SIGHUP)
    wait_for(lambda: "missing: cannot be read" in process.output, "the refusal")
    site.wait_for_evaluations(2)
    metrics = fetch(f"{site.alerter_url}/metrics").decode()
    assert list(Scrape(metrics).by("forewarn_rule_up", "rule").values()) == [1]
    assert "s3cr" not in process.output + metrics


@pytest.mark.parametrize(
    ("change", "outcome"),
    [
        ({}, "answers"),
        ({"ca_file": None, "server_name": None, "insecure_skip_verify": True}, "answers"),
        ({"ca_file": "stranger.crt"}, "certificate verify failed"),
        ({"ca_file": None}, "certificate verify failed"),
        ({"server_name": "other.test"}, "mismatch"),
        ({"cert_file": None, "key_file": None}, "failed"),
        ({"password_file": "wrong"}, "status 401"),
    ],
    ids=str,
)
async def test_each_setting_matters(secured, write, change, outcome):
    (secured.files / "wrong").write_text("wrong")
    results = await try_connections(load_config(write("c.yml", {"alerter": secured.settings(**change)})))
    assert [(ok, outcome in line) for ok, line in results] == [(outcome == "answers", True)] * 2, results
    assert "not permitted" not in str(results)


async def test_a_renewed_certificate_needs_no_reload(secured, write, tmp_path, http):
    def install(name):
        for kind in ("crt", "key"):
            shutil.copy(secured.files / f"{name}.{kind}", tmp_path / f"own.{kind}")

    settings = secured.settings(cert_file=tmp_path / "own.crt", key_file=tmp_path / "own.key")
    ready = load_config(write("c.yml", {"alerter": settings})).alerter.prometheus / "-/ready"
    install("stranger")
    with pytest.raises(HttpError):
        await http.request("GET", ready, 10)
    install("client")
    assert b"Ready" in await http.request("GET", ready, 10)


async def test_every_server_gets_the_headers_and_the_current_token(write, http):
    with http_inbox() as inbox:
        server = {
            "url": f"http://{inbox.address}",
            "authorization": {"credentials_file": "token"},
            "headers": {"X-Scope-OrgID": "a|b"},
        }
        config = load_config(
            write("c.yml", {"alerter": dict.fromkeys(("prometheus", "alertmanagers", "exporters"), server)})
        )
        (exporter,) = exporters_of(config, http).values()
        write("token", "first\n")
        await try_connections(config)
        write("token", "second".encode("utf-8-sig"))
        await exporter.exposition()
        inbox.reply = b"{}"
        await exporter.feed({})
        write("token", "")
        with pytest.raises(HttpError, match="token is empty"):
            await exporter.exposition()
    assert {(r.path, r.headers["Authorization"], r.headers["X-Scope-OrgID"]) for r in inbox.requests} == {
        ("/api/v1/query", "Bearer first", "a|b"),
        ("/api/v2/status", "Bearer first", "a|b"),
        ("/metrics", "Bearer first", "a|b"),
        ("/metrics", "Bearer second", "a|b"),
        ("/api/v1/events", "Bearer second", "a|b"),
    }


@pytest.mark.parametrize("status", [302, 307, 403])
async def test_secrets_reach_neither_an_error_nor_another_server(write, status):
    with http_inbox() as inbox, http_inbox() as other:
        inbox.status, inbox.headers = status, {"Location": f"http://{other.address}/login?t=s3cret-token"}
        inbox.reply = b"refused: Bearer s3cret-token, s3cret-key"
        server = {
            "url": f"http://{inbox.address}",
            "authorization": {"credentials": "s3cret-token"},
            "headers": {"X-Key": "s3cret-key"},
        }
        config = load_config(write("c.yml", {"alerter": {"prometheus": server, "alertmanagers": server}}))
        results = await try_connections(config)
    assert [(ok, f"status {status}" in line) for ok, line in results] == [(False, True)] * 2
    assert "s3cret" not in f"{results} {config!r}"
    assert (len(inbox.requests), other.requests) == (3, []), "Prometheus is also asked the time"


@pytest.mark.parametrize(
    ("setting", "cause"),
    [
        ("basic_auth: {username: a, password_file: nowhere}", "nowhere: cannot be read"),
        ("basic_auth: {username: a, password_file: lines}", "has several lines"),
        ("basic_auth: {username: a}", "needs one password"),
        ("basic_auth: {username: 'a:s3cret', password: b}", "cannot hold a colon"),
        ("basic_auth: s3cret", "must hold keys and values"),
        ("authorization: {credentials: s3cret, credentials_file: lines}", "needs one token"),
        ("authorization: {credentials_file: accent}", "one line of ASCII"),
        ("authorization: {type: Bearer s3cret}", "not valid in HTTP"),
        ('headers: {X-Key: "s3cret\\nX-Other: b"}', "one line of ASCII"),
        ("headers: {X-Key s3cret}", "starts `X-Key `"),
        ("headers: {authorization: s3cret}", "cannot be set here"),
        ("headers: {Content-Length: 3}", "sets `Content-Length` itself"),
        ("tls_config: {ca_file: lines}", "ca_file: cannot use"),
        ("tls_config: {cert_file: lines}", "only work together"),
        ("tls_config: {cert_file: lines, key_file: nowhere}", "key_file: "),
        ("tls_config: {cert_file: lines, key_file: lines}", "cert_file: cannot use"),
        ("tls_config: {ca: lines}", "unknown key `ca`"),
    ],
)
def test_a_mistake_names_its_line_and_no_secret(write, setting, cause):
    write("lines", "s3cret\ns3cret\n")
    write("accent", "s3crèt")
    path = write(
        "c.yml", f"alerter:\n  alertmanagers:\n  - http://127.0.0.1:1\n  - url: https://127.0.0.1:2\n    {setting}"
    )
    with pytest.raises(InputError) as raised:
        check_access(load_config(path))
    (problem,) = raised.value.problems
    assert (problem.line, cause in problem.cause) == (5, True), problem
    assert "s3cr" not in str(problem)


@pytest.mark.parametrize(
    ("server", "cause"),
    [
        ("http://ana:12/s3cret@host", "`@` after its host"),
        ("host?token=s3cret", "not an HTTP URL"),
        ("{url: 'http://a:s3cret@host', authorization: {credentials: b}}", "more than one way"),
        ("{url: 'http://host', tls_config: {insecure_skip_verify: true}}", "no effect"),
        ("{headers: {A: b}}", "`url` is missing"),
        ("[http://host]", "expected a single value"),
    ],
)
def test_a_wrong_server_is_refused(write, server, cause):
    with pytest.raises(InputError, match=cause) as raised:
        load_config(write("c.yml", f"alerter:\n  prometheus: {server}"))
    assert "s3cret" not in str(raised.value)


def test_only_the_alerter_needs_the_secrets(site):
    site.alerter["prometheus"] = {"url": "http://127.0.0.1:1", "authorization": {"credentials_file": "nowhere"}}
    assert forewarn("collect", "--config", site.save()).returncode == 0
    done = forewarn("alerter", "--config", site.save(), timeout=60)
    assert (done.returncode, "nowhere: cannot be read" in done.stderr) == (2, True)
