"""What is said of certificates that Python refuses from 3.13 on, in real handshakes."""

import ssl
import subprocess
from contextlib import suppress

import pytest

from forewarn_common.problems import describe_error
from tests.support.processes import program

AUTHORITY = {"basicConstraints": "critical,CA:TRUE", "keyUsage": "critical,keyCertSign", "subjectKeyIdentifier": "hash"}
SERVER = {"subjectAltName": "DNS:localhost", "authorityKeyIdentifier": "keyid"}


def issue(folder, name, extensions, *signer):
    key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:prime256v1", "-nodes", "-keyout", f"{name}.key"]
    added = [word for extension, value in extensions.items() if value for word in ("-addext", f"{extension}={value}")]
    request = ["req", "-x509", "-config", "/dev/null", "-subj", f"/CN={name}", "-out", f"{name}.crt"]
    subprocess.run([program("openssl"), *request, *key, *added, *signer], cwd=folder, check=True, capture_output=True)


def refusal(folder, authority, server):
    """Give what a client with Python 3.13's defaults says of the server. Nothing, if it is content."""
    issue(folder, "ca", authority)
    issue(folder, "server", server, "-CA", "ca.crt", "-CAkey", "ca.key")
    serving, asking = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), ssl.create_default_context(cafile=folder / "ca.crt")
    serving.load_cert_chain(folder / "server.crt", folder / "server.key")
    asking.verify_flags |= ssl.VERIFY_X509_STRICT
    up, down = ssl.MemoryBIO(), ssl.MemoryBIO()
    client, listener = asking.wrap_bio(down, up, server_hostname="localhost"), serving.wrap_bio(up, down, True)
    for side in (client, listener):
        with suppress(ssl.SSLWantReadError):
            side.do_handshake()
    try:
        client.do_handshake()
    except ssl.SSLError as error:
        return describe_error(error)
    return ""


@pytest.mark.parametrize(
    ("authority", "server", "whose", "extension"),
    [
        ({"keyUsage": None}, {}, "authority", "keyUsage"),
        ({"basicConstraints": "CA:TRUE"}, {}, "authority", "basicConstraints"),
        ({}, {"authorityKeyIdentifier": "none"}, "server", "authorityKeyIdentifier"),
    ],
)
def test_the_error_names_the_extension_that_mends_it(tmp_path, authority, server, whose, extension):
    said = refusal(tmp_path, AUTHORITY | authority, SERVER | server)
    remedy = f"issue the {whose}'s certificate again with `{extension}={(AUTHORITY | SERVER)[extension]}`"
    assert said.endswith(f"Python 3.13 and later refuse that: {remedy}")


def test_a_certificate_with_all_of_them_is_accepted(tmp_path):
    assert refusal(tmp_path, AUTHORITY, SERVER) == ""


def test_another_fault_is_not_put_down_to_python(tmp_path):
    said = refusal(tmp_path, AUTHORITY, SERVER | {"subjectAltName": "DNS:other"})
    assert said == "certificate verify failed: Hostname mismatch, certificate is not valid for 'localhost'."
