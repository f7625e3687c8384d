"""TLS and basic auth, configured by a file in the format of Prometheus' exporter-toolkit."""

import re
import ssl
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from forewarn_common.config.endpoint import HeaderValue
from forewarn_common.config.schema import RelativePath, Section, validate
from forewarn_common.config.yamlfile import read_yaml
from forewarn_common.problems import BadValueError, InputError, describe_error

_VERSIONS = {"TLS12": ssl.TLSVersion.TLSv1_2, "TLS13": ssl.TLSVersion.TLSv1_3}
_CLIENT_AUTH = {
    "NoClientCert": ssl.CERT_NONE,
    "VerifyClientCertIfGiven": ssl.CERT_OPTIONAL,
    "RequireAndVerifyClientCert": ssl.CERT_REQUIRED,
}


def _bcrypt_hash(text: str) -> str:
    if not re.fullmatch(r"\$2[aby]\$(0[4-9]|[12]\d|3[01])\$[./A-Za-z0-9]{21}[.Oeu][./A-Za-z0-9]{31}", text):
        raise BadValueError("not a bcrypt hash", "use what `htpasswd -nBC 10 ''` prints after the colon")
    return text


class TlsSpec(Section):
    cert_file: RelativePath
    key_file: RelativePath
    client_ca_file: RelativePath | None = None
    client_auth_type: Literal["NoClientCert", "VerifyClientCertIfGiven", "RequireAndVerifyClientCert"] = "NoClientCert"
    min_version: Literal["TLS12", "TLS13"] = "TLS12"
    max_version: Literal["TLS12", "TLS13"] = "TLS13"

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if (self.client_ca_file is None) != (self.client_auth_type == "NoClientCert"):
            cause = "`client_ca_file` and `client_auth_type` only work together"
            raise BadValueError(cause, "set both, with `client_auth_type: RequireAndVerifyClientCert`")
        if self.min_version > self.max_version:
            raise BadValueError("`min_version` is above `max_version`", "remove one of them")
        return self


class HttpSpec(Section):
    headers: dict[HeaderValue, HeaderValue] = Field(default_factory=dict)


class WebConfigSpec(Section):
    tls_server_config: TlsSpec | None = None
    http_server_config: HttpSpec = HttpSpec()
    basic_auth_users: dict[str, Annotated[str, AfterValidator(_bcrypt_hash)]] = Field(default_factory=dict)


@dataclass(frozen=True)
class WebConfig:
    spec: WebConfigSpec
    tls: ssl.SSLContext | None = None
    files: tuple[Path, ...] = ()
    """All that it was read from."""

    @property
    def authenticates(self) -> bool:
        return bool(self.spec.basic_auth_users or (self.tls and self.tls.verify_mode == ssl.CERT_REQUIRED))


def load_web_config(path: Path | None) -> WebConfig:
    if path is None:
        return WebConfig(WebConfigSpec())
    document = read_yaml(path)
    spec = validate(document, WebConfigSpec)
    if (tls := spec.tls_server_config) is None:
        return WebConfig(spec, None, (path,))
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.minimum_version, context.maximum_version = _VERSIONS[tls.min_version], _VERSIONS[tls.max_version]
    context.verify_mode = _CLIENT_AUTH[tls.client_auth_type]
    key, files = "cert_file", f"{tls.cert_file} with {tls.key_file}"
    try:
        context.load_cert_chain(tls.cert_file, tls.key_file, password="")  # With None, OpenSSL would prompt.
        if tls.client_ca_file:
            key, files = "client_ca_file", str(tls.client_ca_file)
            context.load_verify_locations(tls.client_ca_file)
    except OSError as error:
        cause, fix = f"cannot use {files}: {describe_error(error)}", "name readable PEM files, with no passphrase"
        raise InputError(document.problem(("tls_server_config", key), cause, fix)) from None
    return WebConfig(spec, context, tuple(filter(None, (path, tls.cert_file, tls.key_file, tls.client_ca_file))))
