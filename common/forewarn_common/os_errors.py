"""Wording errors from the system and the network."""

import errno
import os
import re
import ssl

_REFUSAL = re.compile(r"certificate verify failed: (.+?) \(_ssl\.c")
# By OpenSSL's words: the extension that Python demands from 3.13 on. Prometheus and curl do without.
_DEMANDED = {
    "CA cert does not include key usage extension": ("authority", "keyUsage=critical,keyCertSign"),
    "Path length given without key usage keyCertSign": ("authority", "keyUsage=critical,keyCertSign"),
    "Basic Constraints of CA cert not marked critical": ("authority", "basicConstraints=critical,CA:TRUE"),
    "Missing Subject Key Identifier": ("authority", "subjectKeyIdentifier=hash"),
    "Missing Authority Key Identifier": ("server", "authorityKeyIdentifier=keyid"),
}


def describe_error(error: BaseException) -> str:
    """Say what went wrong without Python's wrapping."""
    if tls_error := _tls_error_behind(error):
        return refused_certificate(str(tls_error)) or str(tls_error)
    if isinstance(error, TimeoutError):
        return "no answer in time"
    if isinstance(error, OSError) and error.errno and error.errno in errno.errorcode:
        return os.strerror(error.errno).lower()
    return str(error) or type(error).__name__


def refused_certificate(text: str) -> str:
    """Say why a certificate was refused, if the text quotes such an error."""
    if (match := _REFUSAL.search(text)) is None:
        return ""
    cause = f"certificate verify failed: {match[1]}"
    if match[1] not in _DEMANDED:
        return cause
    whose, extension = _DEMANDED[match[1]]
    return f"{cause}. Python 3.13 and later refuse that: issue the {whose}'s certificate again with `{extension}`"


def _tls_error_behind(error: BaseException) -> ssl.SSLError | None:
    """OpenSSL's error number, which aiohttp's wrappers copy, would read as the system's "operation not permitted"."""
    deeper = _tls_error_behind(error.__cause__) if error.__cause__ else None
    return deeper or (error if isinstance(error, ssl.SSLError) else None)
