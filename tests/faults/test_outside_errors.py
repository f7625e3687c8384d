"""The words for a failed connection."""

import ssl
from types import SimpleNamespace

import aiohttp
import pytest

from forewarn_common.problems import describe_error


@pytest.mark.parametrize("wrapper", [aiohttp.ClientConnectorCertificateError, aiohttp.ClientConnectorError])
def test_openssls_error_number_is_not_taken_for_the_systems(wrapper):
    cause = ssl.SSLCertVerificationError(ssl.SSL_ERROR_SSL, "certificate verify failed: certificate has expired")
    error = wrapper(SimpleNamespace(host="127.0.0.1", port=9090, is_ssl=True, ssl=True), cause)
    error.__cause__ = cause
    assert describe_error(error) == "certificate verify failed: certificate has expired"
