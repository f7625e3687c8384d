"""The URLs of `alerter.notify`, as apprise sends to them. Any part of such a URL may be a secret."""

import hashlib
import logging
import re
from collections.abc import Iterator
from functools import partial
from importlib.util import find_spec
from typing import TYPE_CHECKING
from urllib.parse import unquote

from forewarn_alerting.delivery.messages import Message
from forewarn_common.config.settings import Config
from forewarn_common.files import read_text
from forewarn_common.problems import InputError, Problem, Problems, refused_certificate
from forewarn_common.text import redact, shorten

if TYPE_CHECKING:
    from apprise import NotifyBase

MAX_FILE_BYTES = 1 << 20

_NOTIFY = ("alerter", "notify")
_URL_FIX = (
    "write it like `mailto://mail.example.org?from=forewarn@example.org&to=hpc@example.org`; see docs/delivery.md"
)


class Channel:
    def __init__(self, url: str, service: "NotifyBase", position: int) -> None:
        self.key = hashlib.sha256(url.encode()).hexdigest()
        self.name = f"{service.service_name} #{position}"
        self._service = service
        parts = re.split(r"[/:@?&=#,]", url.partition("://")[2])
        self._secrets = {*parts, *map(unquote, parts)}

    def send(self, message: Message) -> str:
        """Block until the message is sent. Return the error, or an empty string."""
        from apprise import Apprise

        try:
            sender = Apprise(self._service, asset=self._service.asset)
            with sender.notify(message.body, message.title, message.kind, "text", log_level=logging.DEBUG) as result:
                if result:
                    return ""
                entries = list(result.logs())
            causes = [entry.message for entry in entries if entry.level == "DEBUG"]
            reason = " ".join(causes[:1] or (entry.message for entry in entries))
        except Exception as error:  # One of apprise's many services must not stop the alerter.
            reason = type(error).__name__
        return shorten(redact(reason, self._secrets), 250) or "apprise gives no reason"


def load_channels(config: Config) -> list[Channel]:
    """Read the URLs without connecting to any, or raise InputError."""
    if config.alerter.notify is None:
        return []
    if find_spec("apprise") is None:
        fix = "install forewarn with the extra `notify`, as with `pip install '.[notify]'` in its folder"
        raise InputError(config.problem(_NOTIFY, "`notify` needs the package apprise, which is not installed", fix))
    channels: dict[str, Channel] = {}
    problems = Problems()
    for position, (url, problem) in enumerate(_configured_urls(config), start=1):
        if service := _service_for(url):
            channels.setdefault(url, Channel(url, service, position))
        else:
            problems.add(problem)
    problems.raise_if_any()
    return list(channels.values())


def _configured_urls(config: Config) -> Iterator[tuple[str, Problem]]:
    """Yield each URL, with the problem to report if it is wrong."""
    settings, cause = config.alerter.notify, "apprise cannot use this URL"
    assert settings is not None
    for index, url in enumerate(settings.urls):
        yield url.strip(), config.problem((*_NOTIFY, "urls", index), cause, _URL_FIX)
    if path := settings.urls_file:
        file_problem = partial(config.problem, (*_NOTIFY, "urls_file"))
        try:
            lines = [line.strip() for line in read_text(path, MAX_FILE_BYTES).split("\n")]
        except InputError as error:
            raise InputError(*(file_problem(f"urls_file: {path}: {p.cause}", p.fix) for p in error.problems)) from None
        urls = {number: line for number, line in enumerate(lines, start=1) if line and not line.startswith("#")}
        if not urls:
            raise InputError(file_problem(f"urls_file: {path} holds no URL", "write one on each line"))
        for number, url in urls.items():
            yield url, file_problem(f"urls_file: {path}:{number}: {cause}", _URL_FIX)


def _service_for(url: str) -> "NotifyBase | None":
    from apprise import Apprise, AppriseAsset

    for name in ("apprise", "urllib3"):  # Both quote URLs.
        logging.getLogger(name).propagate = False
    logging.getLogger("apprise").setLevel(logging.DEBUG)
    logging.getLogger("apprise").addFilter(_without_details)
    # With no image URL, a message makes its reader fetch nothing from apprise's site.
    asset = AppriseAsset(
        app_id="forewarn",
        app_desc="forewarn",
        image_url_mask="",
        image_url_logo="",
        async_mode=False,
        service_timeout=0,  # It would send from a pool that all URLs share. Each socket still has its time limits.
        http_redirects=False,
    )
    try:
        return Apprise.instantiate(url, asset)
    except Exception:  # Each service parses its own URLs, and not all of them expect mistakes.
        return None


def _without_details(record: logging.LogRecord) -> bool:
    """Only apprise's debugging lines say why a certificate was refused. They quote secrets, so keep just the cause."""
    if record.levelno < logging.WARNING:
        text = record.getMessage()
        record.msg, record.args = refused_certificate(text) if text.startswith("Socket Exception") else "", ()
    return bool(record.msg)
