"""Requests to Prometheus, Alertmanager and exporters, with each endpoint's credentials and TLS settings."""

import base64
import io
import ssl
from collections.abc import Mapping
from functools import lru_cache
from pathlib import Path
from typing import Any

import aiohttp

from forewarn_common import version
from forewarn_common.config.endpoint import Endpoint, TlsConfig, header_value
from forewarn_common.config.settings import Config
from forewarn_common.config.yamlfile import Location
from forewarn_common.files import read_bytes, read_text
from forewarn_common.problems import BadValueError, InputError, Problems, describe_error
from forewarn_common.text import redact, shorten, tokens_in

MAX_REPLY_BYTES = 512 << 20
MAX_ERROR_BYTES = 1 << 20
# Prometheus runs 20 queries at once by default. Leave most of them to the site's dashboards.
MAX_CONNECTIONS_PER_HOST = 8

MAX_FILE_BYTES = 1 << 20


class HttpError(Exception):
    def __init__(self, message: str, status: int | None = None, body: bytes = b"") -> None:
        super().__init__(message)
        self.status = status
        self.body = body


class HttpClient:
    def __init__(self) -> None:
        self._session: aiohttp.ClientSession | None = None

    async def request(self, method: str, endpoint: Endpoint, seconds: float, **options: Any) -> bytes:
        """Return the body of a successful reply that came within `seconds`, or raise HttpError."""
        if self._session is None:
            self._session = aiohttp.ClientSession(
                connector=aiohttp.TCPConnector(limit_per_host=MAX_CONNECTIONS_PER_HOST),
                headers={"User-Agent": f"forewarn/{version()}"},
            )
        try:
            headers, secrets = request_headers(endpoint)
            if tls := endpoint.tls_config:
                options |= {"ssl": tls_context(tls), "server_hostname": tls.server_name}
        except CredentialError as error:
            raise HttpError(f"{endpoint}: {error.cause}") from None
        # A redirect would take the headers, and any secret in them, to wherever it points.
        options |= {"headers": headers, "allow_redirects": False, "timeout": aiohttp.ClientTimeout(total=seconds)}
        body, url = io.BytesIO(), endpoint.url.with_user(None)
        try:
            async with self._session.request(method, url, **options) as response:
                async for chunk in response.content.iter_any():
                    body.write(chunk)
                    if body.tell() > MAX_REPLY_BYTES:
                        raise HttpError(f"{endpoint}: the reply is over {MAX_REPLY_BYTES >> 20} MiB")
        except aiohttp.ClientPayloadError:
            raise HttpError(f"{endpoint}: the reply was cut short or is damaged") from None
        except (aiohttp.ClientError, OSError, ValueError) as error:
            cause = describe_error(error).replace(str(url), str(endpoint))
            raise HttpError(f"{endpoint}: {redact(cause, secrets)}") from None
        if response.status < 300:
            return body.getvalue()  # This makes no copy, and a scrape can have hundreds of megabytes.
        # A proxy's error page may quote the request.
        text = redact(body.getvalue()[:MAX_ERROR_BYTES].decode(errors="replace"), secrets)
        reason = shorten(" ".join(text.split()), 200)
        if response.status < 400:
            place = redact(response.headers.get("Location", "").partition("?")[0].rpartition("@")[2], secrets)
            reason = f"a redirect to {shorten(place, 200)}, which is not followed"
        raise HttpError(f"{endpoint}: status {response.status}: {reason}", response.status, text.encode())

    async def close(self) -> None:
        if self._session:
            await self._session.close()


class CredentialError(BadValueError):
    """A file that cannot be used. `keys` lead from the endpoint to the setting that names it."""

    def __init__(self, keys: tuple[str, ...], cause: str, fix: str) -> None:
        super().__init__(f"{keys[-1]}: {cause}", fix)
        self.keys = keys


def check_credentials(config: Config, endpoints: Mapping[Location, Endpoint]) -> None:
    """Raise InputError for each password, token or certificate that cannot be used."""
    problems = Problems()
    for place, endpoint in endpoints.items():
        try:
            request_headers(endpoint)
            if endpoint.tls_config:
                tls_context(endpoint.tls_config)
        except CredentialError as error:
            problems.add(config.problem((*place, *error.keys), error.cause, error.fix))
    problems.raise_if_any()


def request_headers(endpoint: Endpoint) -> tuple[dict[str, str], list[str]]:
    """Return the headers to send, and the request's secrets. Files are read each time, as tokens are rotated."""
    headers, secrets = dict(endpoint.headers), list(endpoint.headers.values())
    secrets += tokens_in(endpoint.url.raw_path) + tokens_in(endpoint.url.path)
    user, password = endpoint.url.user or "", endpoint.url.password or ""
    if basic := endpoint.basic_auth:
        user, password = basic.username, basic.password or ""
        if basic.password_file:
            password = read_secret(basic.password_file, ("basic_auth", "password_file"))
    if user or password:
        token = base64.b64encode(f"{user}:{password}".encode()).decode()
        headers["Authorization"] = f"Basic {token}"
        secrets += [token, password]
    if bearer := endpoint.authorization:
        token = _read_token(bearer.credentials_file) if bearer.credentials_file else bearer.credentials
        headers["Authorization"] = f"{bearer.type} {token}"
        secrets.append(token)
    return headers, secrets


def tls_context(tls: TlsConfig) -> ssl.SSLContext:
    """Return the same context, and so the same connections, until one of its files changes."""
    contents = []
    for key in ("ca_file", "cert_file", "key_file"):
        if path := getattr(tls, key):
            try:
                contents.append(read_bytes(path, MAX_FILE_BYTES))
            except InputError as error:
                raise _unreadable(("tls_config", key), error) from None
    return _load_context(tls, hash(tuple(contents)))


@lru_cache(maxsize=64)
def _load_context(tls: TlsConfig, _version: int) -> ssl.SSLContext:
    key, files = "ca_file", str(tls.ca_file)
    try:
        context = ssl.create_default_context(cafile=tls.ca_file)
        if tls.cert_file:
            key, files = "cert_file", f"{tls.cert_file} with {tls.key_file}"
            context.load_cert_chain(tls.cert_file, tls.key_file, password="")  # With None, OpenSSL would prompt.
    except OSError as error:
        cause = f"cannot use {files}: {describe_error(error)}"
        raise CredentialError(("tls_config", key), cause, "name PEM files, with no passphrase") from None
    if tls.insecure_skip_verify:
        context.check_hostname = False
        context.verify_mode = ssl.CERT_NONE
    return context


def _read_token(path: Path) -> str:
    keys = ("authorization", "credentials_file")
    token = read_secret(path, keys)
    try:
        return header_value(token)
    except BadValueError as error:
        raise CredentialError(keys, f"{path}: {error.cause}", error.fix) from None


def read_secret(path: Path, keys: tuple[str, ...]) -> str:
    try:
        secret = read_text(path, MAX_FILE_BYTES).strip()
    except InputError as error:
        raise _unreadable(keys, error) from None
    if not secret or "\n" in secret:
        cause = f"{path} {'has several lines' if secret else 'is empty'}"
        raise CredentialError(keys, cause, "put the secret in it, and nothing else")
    return secret


def _unreadable(keys: tuple[str, ...], error: InputError) -> CredentialError:
    (problem,) = error.problems
    return CredentialError(keys, f"{problem.file}: {problem.cause}", problem.fix)
