"""An address that people open in a browser, from a link in an alert."""

import re
from typing import Annotated

from pydantic import PlainValidator

from forewarn_common.config.addresses import parse_url
from forewarn_common.problems import BadValueError
from forewarn_common.schema import text_of


def _link(value: object) -> str:
    try:
        url = parse_url(text_of(value))
    except BadValueError as error:
        raise BadValueError(error.cause, "write it like `https://monitor.example.org/path`") from None
    if url.user is not None or url.password is not None:
        raise BadValueError("everyone who gets an alert would see this login", "remove `user:password@`")
    if url.query_string or url.fragment:
        raise BadValueError("pages are added to this URL, so it must end with its path", "remove it from `?` or `#` on")
    if not re.fullmatch(r"[\w.:-]+", url.raw_host or "", re.ASCII):
        raise BadValueError("the URL's host is not a name or an address", "use only letters, digits, dots and -")
    return str(url).rstrip("/")


Link = Annotated[str, PlainValidator(_link)]
"""Percent-encoded, and with no slash at its end."""
