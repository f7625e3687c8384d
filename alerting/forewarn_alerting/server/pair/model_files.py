"""Keeping the second alerter's model files the same as the first's."""

import asyncio
import hashlib
import logging
from collections.abc import Callable
from functools import lru_cache
from pathlib import Path

from forewarn_alerting.inference import try_model
from forewarn_alerting.models.files import site_model_path
from forewarn_alerting.models.registry import KINDS
from forewarn_common.config.endpoint import Endpoint
from forewarn_common.config.settings import Config
from forewarn_common.files import write_whole
from forewarn_common.net.http import HttpClient, HttpError
from forewarn_common.problems import BadValueError, describe_error

log = logging.getLogger(__name__)

MODELS_PATH = "api/v1/models"
TIMEOUT = 60.0
NOT_MODIFIED = 304


class ModelFetcher:
    def __init__(self, data_dir: Path, http: HttpClient) -> None:
        self.errors: dict[str, str] = {}
        """By kind, and empty where all is well."""
        self._data_dir, self._http = data_dir, http
        self._refused: dict[str, tuple[str, str]] = {}
        """By kind, the ETag of a file that is not worth fetching again, and why."""

    async def run(self, config: Callable[[], Config]) -> None:
        while True:
            if first := config().alerter.models_from:
                await self.fetch_all(first)
            else:
                self.errors = {}
            await asyncio.sleep(config().alerter.interval)

    async def fetch_all(self, first: Endpoint) -> None:
        """Never raises. Whatever goes wrong, the files that are here stay."""
        errors = dict(zip(KINDS, await asyncio.gather(*(self._attempt(first, kind) for kind in KINDS)), strict=True))
        if news := [kind for kind in KINDS if errors[kind] and not self.errors.get(kind)]:
            log.warning("Cannot fetch %s, and the models in force stay: %s", ", ".join(news), errors[news[0]])
        self.errors = errors

    async def _attempt(self, first: Endpoint, kind: str) -> str:
        try:
            return await self._fetch(first, kind)
        except HttpError as error:
            return str(error)
        except OSError as error:
            return f"{site_model_path(self._data_dir, kind)}: {describe_error(error)}"

    async def _fetch(self, first: Endpoint, kind: str) -> str:
        """Give why the first's file is not in force here, if it is not."""
        path = site_model_path(self._data_dir, kind)
        own = await asyncio.to_thread(etag_of, path)
        etag, error = self._refused.get(kind, (own, ""))
        headers = first.headers | ({"If-None-Match": etag} if etag else {})
        target = (first / MODELS_PATH / kind).model_copy(update={"headers": headers})
        try:
            raw = await self._http.request("GET", target, TIMEOUT)
        except HttpError as failure:
            if failure.status == NOT_MODIFIED:
                return error
            raise
        self._refused.pop(kind, None)
        # If the first has none, it may have lost its disk. Dropping this one's would end the model's alerts.
        if not raw:
            return ""
        try:
            await asyncio.to_thread(_put_in_force, path, kind, raw)
        except BadValueError as refusal:
            self._refused[kind] = _etag(raw), f"{target}: {refusal.cause}"
            return self._refused[kind][1]
        log.info("Fetched a new %s model from %s", kind, first)
        return ""


def etag_of(path: Path) -> str | None:
    """It depends on the content alone, so a copy has the same. None if there is no file."""
    try:
        status = path.stat()
    except FileNotFoundError:
        return None
    return _etag_of_version(path, status.st_ino, status.st_mtime_ns, status.st_size)


@lru_cache(maxsize=4 * len(KINDS))
def _etag_of_version(path: Path, *_: int) -> str:
    return _etag(path.read_bytes())


def _etag(raw: bytes) -> str:
    return f'"{hashlib.sha256(raw).hexdigest()}"'


def _put_in_force(path: Path, kind: str, raw: bytes) -> None:
    try_model(raw, KINDS[kind].load_model)
    path.parent.mkdir(exist_ok=True)
    write_whole(path, raw)
