"""Requests to Prometheus, Alertmanager and the exporters."""

from typing import Any

import aiohttp
from yarl import URL

from forewarn_common import VERSION
from forewarn_common.addresses import public
from forewarn_common.os_errors import describe_error
from forewarn_common.text import shorten

MAX_REPLY_BYTES = 512 << 20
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

    async def request(self, method: str, url: URL, seconds: float, **options: Any) -> bytes:
        """Give the body of a successful reply that came within `seconds`, or raise HttpError."""
        if self._session is None:
            self._session = aiohttp.ClientSession(
                connector=aiohttp.TCPConnector(limit_per_host=MAX_CONNECTIONS_PER_HOST),
                headers={"User-Agent": f"forewarn/{VERSION}"},
            )
        body, timeout = bytearray(), aiohttp.ClientTimeout(total=seconds)
        try:
            async with self._session.request(method, url, timeout=timeout, **options) as response:
                async for chunk in response.content.iter_any():
                    body += chunk
                    if len(body) > MAX_REPLY_BYTES:
                        raise HttpError(f"{public(url)}: the reply is over {MAX_REPLY_BYTES >> 20} MiB")
        except (aiohttp.ClientError, OSError, ValueError) as error:
            cause = describe_error(error).replace(str(url), public(url))
            raise HttpError(f"{public(url)}: {cause}") from None
        if response.status >= 300:
            text = shorten(" ".join(body[:1000].decode(errors="replace").split()), 200)
            raise HttpError(f"{public(url)}: status {response.status}: {text}", response.status, bytes(body))
        return bytes(body)

    async def close(self) -> None:
        if self._session:
            await self._session.close()
