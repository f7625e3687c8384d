"""URLs in the config: servers that forewarn calls, with Prometheus' keys, and links that people open."""

import re
from typing import Annotated, Self

from pydantic import AfterValidator, BeforeValidator, Field, PlainValidator, model_validator
from yarl import URL

from forewarn_common.config.addresses import parse_url, public
from forewarn_common.config.schema import RelativePath, Section, text_of
from forewarn_common.problems import BadValueError
from forewarn_common.text import shorten

_NOT_IN_A_TOKEN = re.compile(r"[^\w!#$%&'*+.^`|~-]|^$", re.ASCII)
_OWN_HEADERS = ("connection", "content-encoding", "content-length", "content-type", "transfer-encoding")


def header_value(text: str) -> str:
    text = text.strip()
    if not (text.isascii() and text.isprintable()):
        raise BadValueError("a header must be one line of ASCII", "remove the other characters")
    return text


def _token(text: str) -> str:
    if stray := _NOT_IN_A_TOKEN.search(text):
        shown = shorten(text[: stray.end()])  # What follows may be a secret that lost its colon.
        raise BadValueError(f"the name that starts `{shown}` is not valid in HTTP", "use only letters, digits and -")
    return text


def _header_names(headers: object) -> object:
    for name in headers if isinstance(headers, dict) else ():
        if _token(name).lower() == "authorization":
            raise BadValueError(f"`{name}` cannot be set here", "use `authorization` or `basic_auth`, beside `url`")
        if name.lower() in _OWN_HEADERS:
            raise BadValueError(f"forewarn sets `{name}` itself", "remove it")
    return headers


def _url(value: object) -> URL:
    url = value if isinstance(value, URL) else parse_url(text_of(value))
    if url.query_string:
        fix = "remove it, and put a token in `authorization` or `headers`"
        raise BadValueError("the URL's part from `?` on would not be sent", fix)
    return url


HeaderValue = Annotated[str, AfterValidator(header_value)]


class BasicAuth(Section):
    username: str
    password: str | None = Field(default=None, repr=False)
    password_file: RelativePath | None = None

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if ":" in self.username:
            raise BadValueError("a user name cannot hold a colon", "put the password in `password`")
        if (self.password is None) == (self.password_file is None):
            raise BadValueError("it needs one password", "set either `password` or `password_file`")
        return self


class Authorization(Section):
    type: Annotated[str, AfterValidator(_token)] = "Bearer"
    credentials: HeaderValue = Field(default="", repr=False)
    credentials_file: RelativePath | None = None

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if bool(self.credentials) == bool(self.credentials_file):
            raise BadValueError("it needs one token", "set either `credentials` or `credentials_file`")
        return self


class TlsConfig(Section):
    ca_file: RelativePath | None = None
    cert_file: RelativePath | None = None
    key_file: RelativePath | None = None
    server_name: str | None = None
    insecure_skip_verify: bool = False

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if (self.cert_file is None) != (self.key_file is None):
            raise BadValueError("`cert_file` and `key_file` only work together", "set both")
        return self


class Endpoint(Section):
    url: Annotated[URL, PlainValidator(_url)] = Field(repr=False)
    basic_auth: BasicAuth | None = None
    authorization: Authorization | None = None
    headers: Annotated[dict[str, HeaderValue], BeforeValidator(_header_names)] = Field(default_factory=dict, repr=False)
    tls_config: TlsConfig | None = None

    @model_validator(mode="before")
    @classmethod
    def _from_plain_url(cls, data: object) -> object:
        return data if isinstance(data, dict) else {"url": _url(data)}

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if sum(map(bool, (self.url.user or self.url.password, self.basic_auth, self.authorization))) > 1:
            fix = "keep one of `user:password@` in the URL, `basic_auth` and `authorization`"
            raise BadValueError("there is more than one way to log in", fix)
        if self.tls_config and self.url.scheme != "https":
            raise BadValueError("`tls_config` has no effect on an http:// URL", "write https://, or remove it")
        return self

    @property
    def base_path(self) -> str:
        """The prefix of a forewarn's routes, which it has behind a proxy."""
        return self.url.path.rstrip("/").removesuffix("/metrics")

    def at(self, url: URL) -> Self:
        """Return another URL on this server, with the same settings."""
        return self.model_copy(update={"url": url})

    def __truediv__(self, path: str) -> Self:
        return self.at(self.url / path)

    def __str__(self) -> str:
        return public(self.url)

    def __hash__(self) -> int:
        return hash(self.url)


Endpoints = Annotated[tuple[Endpoint, ...], BeforeValidator(lambda v: [v] if isinstance(v, str | dict) else v)]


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
"""An address that people open from an alert. It is percent-encoded, and has no slash at its end."""
