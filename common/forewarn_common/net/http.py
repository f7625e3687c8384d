"""Requests to Prometheus, Alertmanager and the exporters, from the alerter or from another shard."""

from typing import Any

import aiohttp

from forewarn_common import version
from forewarn_common.config.endpoint import Endpoint
from forewarn_common.net.credentials import CredentialError, request_headers, tls_context
from forewarn_common.os_errors import describe_error
from forewarn_common.redaction import redact
from forewarn_common.text import shorten

MAX_REPLY_BYTES = 512 << 20
MAX_ERROR_BYTES = 1 << 20
# Prometheus runs 20 queries at once by default. Leave most of them to the site's dashboards.
MAX_CONNECTIONS_PER_HOST = 8


class HttpError(Exception):
    def __init__(self, message: str, status: int | None = None, body: bytes = b"") -> None:
        super().__init__(message)
        self.status = status
        self.body = body


class HttpClient:
    def __init__(self) -> None:
        self._session: aiohttp.ClientSession | None = None

    async def request(self, method: str, endpoint: Endpoint, seconds: float, **options: Any) -> bytes:
        """Give the body of a successful reply that came within `seconds`, or raise HttpError."""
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
        body, url = bytearray(), endpoint.url.with_user(None)
        try:
            async with self._session.request(method, url, **options) as response:
                async for chunk in response.content.iter_any():
                    body += chunk
                    if len(body) > MAX_REPLY_BYTES:
                        raise HttpError(f"{endpoint}: the reply is over {MAX_REPLY_BYTES >> 20} MiB")
        except aiohttp.ClientPayloadError:
            raise HttpError(f"{endpoint}: the reply was cut short or is damaged") from None
        except (aiohttp.ClientError, OSError, ValueError) as error:
            cause = describe_error(error).replace(str(url), str(endpoint))
            raise HttpError(f"{endpoint}: {redact(cause, secrets)}") from None
        if response.status < 300:
            return bytes(body)
        # A proxy's error page may quote the request.
        text = redact(body[:MAX_ERROR_BYTES].decode(errors="replace"), secrets)
        reason = shorten(" ".join(text.split()), 200)
        if response.status < 400:
            place = redact(response.headers.get("Location", "").partition("?")[0].rpartition("@")[2], secrets)
            reason = f"a redirect to {shorten(place, 200)}, which is not followed"
        raise HttpError(f"{endpoint}: status {response.status}: {reason}", response.status, text.encode())

    async def close(self) -> None:
        if self._session:
            await self._session.close()
