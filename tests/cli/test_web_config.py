"""TLS, passwords and who may read the feed."""

import base64
import os
import ssl
import subprocess
from urllib.error import HTTPError

import bcrypt
import pytest

from forewarn_common.config.web_config import load_web_config
from forewarn_common.problems import InputError
from tests.support.processes import fetch, program, wait_for

USERS = {"basic_auth_users": {"ana": bcrypt.hashpw(b"secret", bcrypt.gensalt(4)).decode()}}
TLS = {"cert_file": "server.crt", "key_file": "server.key"}


def certificate(folder, name):
    """Make a self-signed certificate for loopback, and give a client's context that trusts it."""
    key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:prime256v1", "-nodes", "-keyout", f"{name}.key"]
    subject = ["-subj", f"/CN={name}", "-addext", "subjectAltName=IP:127.0.0.1", "-out", f"{name}.crt"]
    subprocess.run([program("openssl"), "req", "-x509", *key, *subject], cwd=folder, check=True, capture_output=True)
    return ssl.create_default_context(cafile=folder / f"{name}.crt")


def status(url, login=None, context=None):
    headers = {"Authorization": f"Basic {base64.b64encode(login.encode()).decode()}"} if login else {}
    try:
        fetch(url, headers, context)
    except HTTPError as error:
        return error.code
    return 200


def use_tls(site, context):
    site.tls = context
    site.exporter_url, site.alerter_url = (
        url.replace("http", "https") for url in (site.exporter_url, site.alerter_url)
    )


def test_both_servers_need_the_password_and_the_alerter_can_give_it(site, write, tmp_path):
    use_tls(site, certificate(tmp_path, "server"))
    site.exporter["web_config"] = site.alerter["web_config"] = str(write("web.yml", {"tls_server_config": TLS} | USERS))
    site.alerter["exporters"] = [site.exporter_url.replace("//", "//ana:secret@")]
    site.start("exporter")
    alerter = site.start("alerter", env=os.environ | {"SSL_CERT_FILE": str(tmp_path / "server.crt")})
    for url in (
        f"{site.exporter_url}/metrics",
        f"{site.exporter_url}/api/v1/events",
        f"{site.alerter_url}/api/v1/alerts",
    ):
        logins = (None, "ana:wrong", "bob:secret", "ana:" + "x" * 99, "ana:secret")
        assert [status(url, login, site.tls) for login in logins] == [401, 401, 401, 401, 200]
    wait_for(lambda: "FIRING Loaded" in alerter.output, "an alert from the guarded exporter")
    assert "secret" not in alerter.output
    assert "not being recorded" not in alerter.output


def test_changed_files_apply_at_once_and_a_broken_one_lets_nobody_in(site, write, tmp_path):
    use_tls(site, certificate(tmp_path, "server"))
    site.exporter["web_config"] = str(write("web.yml", {"tls_server_config": TLS}))
    site.start("exporter")
    url, renewed = f"{site.exporter_url}/metrics", certificate(tmp_path, "server")
    assert status(url, context=renewed) == 200
    for content, expected in (({"tls_server_config": TLS} | USERS, 401), ("basic_auth_users: [", 500), (USERS, 500)):
        write("web.yml", content)
        assert status(url, context=renewed) == expected


def test_a_client_certificate_can_be_demanded(site, write, tmp_path):
    use_tls(site, certificate(tmp_path, "server"))
    certificate(tmp_path, "client")
    site.tls.load_cert_chain(tmp_path / "client.crt", tmp_path / "client.key")
    demand = {"client_ca_file": "client.crt", "client_auth_type": "RequireAndVerifyClientCert"}
    site.exporter["web_config"] = str(write("web.yml", {"tls_server_config": TLS | demand}))
    site.start("exporter")
    assert status(f"{site.exporter_url}/metrics", context=site.tls) == 200
    with pytest.raises(OSError, match=r"(?i)certificate|reset|closed|EOF|pipe"):
        fetch(f"{site.exporter_url}/metrics", context=ssl.create_default_context(cafile=tmp_path / "server.crt"))


@pytest.mark.parametrize(
    ("settings", "login", "expected"),
    [({}, None, 403), ({"allow_anonymous_jobs": True}, None, 200), ({"web_config": "web.yml"}, "ana:secret", 200)],
)
def test_beyond_loopback_the_feed_needs_a_login_or_an_opt_out(site, write, settings, login, expected):
    write("web.yml", USERS)
    # To forewarn this is a name like any other. It resolves to loopback, so the test opens no other port.
    site.exporter |= settings | {"listen": site.exporter["listen"].replace("127.0.0.1", "127.1")}
    site.start("exporter")
    assert status(f"{site.exporter_url}/api/v1/events", login) == expected
    assert status(f"{site.exporter_url}/metrics", login) == 200


@pytest.mark.parametrize(
    ("text", "line", "cause"),
    [
        ("basic_auth_users:\n  ana: secret", 2, "not a bcrypt hash"),
        ("\nrate_limit: {burst: 1}", 2, "unknown key `rate_limit`"),
        ("tls_server_config:\n  key_file: k\n  cert_file: c", 3, "no such file"),
        ("tls_server_config:\n  key_file: web.yml\n  cert_file: web.yml", 3, "cannot use"),
        ("tls_server_config: {key_file: k, cert_file: c, client_ca_file: a}", 1, "only work together"),
        ("tls_server_config: {key_file: k, cert_file: c, client_auth_type: RequestClientCert}", 1, "cannot be"),
    ],
)
def test_a_wrong_web_config_is_explained(write, text, line, cause):
    with pytest.raises(InputError) as raised:
        load_web_config(write("web.yml", text))
    (problem,) = raised.value.problems
    assert (problem.line, cause in problem.cause, "secret" in str(problem)) == (line, True, False)
