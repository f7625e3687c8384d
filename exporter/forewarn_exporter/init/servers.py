"""Finding Prometheus and Alertmanager by their programs and files. Nothing is connected to."""

import os
import re
import shutil
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from forewarn_common.config.addresses import Address, parse_listen, parse_url
from forewarn_common.config.yamlfile import read_yaml
from forewarn_common.files import read_text
from forewarn_common.problems import BadValueError, InputError

# Where packages and administrators put a server's arguments. The first that has a flag wins.
_ARGUMENT_FILES = ("etc/default/{}", "etc/sysconfig/{}", "etc/systemd/system/{}.service")
_FLAG = re.compile(r"""--([\w.-]+)(?:=| +)["']?([^\s"'\\-][^\s"'\\]*)""")


class _Server(NamedTuple):
    url: str
    config: Path


def find_prometheus(root: Path) -> str | None:
    server = _prometheus(root)
    return server.url if server else None


def find_alertmanagers(root: Path) -> list[str]:
    """Return those that Prometheus sends to, or else this machine's."""
    configs = ("etc/prometheus/alertmanager.yml", "etc/alertmanager/alertmanager.yml")
    local = _installed(root, ("prometheus-alertmanager", "alertmanager"), configs, 9093)
    prometheus, named = _prometheus(root), []
    if prometheus:
        with suppress(InputError, BadValueError, AttributeError, TypeError):  # Not ours to judge.
            named = list(dict.fromkeys(_alertmanagers_in(read_yaml(prometheus.config).data)))
    # Packages' example configs name one on localhost, whether or not it is installed.
    if not all(Address(parse_url(url).host or "").is_loopback for url in named):
        return named
    return [local.url] if local else []


def _prometheus(root: Path) -> _Server | None:
    return _installed(root, ("prometheus",), ("etc/prometheus/prometheus.yml",), 9090)


def _installed(root: Path, names: tuple[str, ...], configs: tuple[str, ...], port: int) -> _Server | None:
    if not any(map(shutil.which, names)):
        return None
    flags = _flags([root / pattern.format(name) for pattern in _ARGUMENT_FILES for name in names])
    paths = [root / path.lstrip("/") for path in (flags.get("config.file"), *configs) if path]
    config = next(filter(os.path.isfile, paths), None)
    if config is None:
        return None
    address, prefix = Address("", port), ""
    with suppress(ValueError):
        address = parse_listen(flags.get("web.listen-address", ""))
    with suppress(ValueError):
        prefix = flags.get("web.route-prefix") or urlsplit(flags.get("web.external-url", "")).path
    return _Server(f"http://{address.reachable}/{prefix.strip('/')}".rstrip("/"), config)


def _flags(files: list[Path]) -> dict[str, str]:
    flags: dict[str, str] = {}
    for file in reversed(files):
        with suppress(InputError):
            flags |= dict(_FLAG.findall(re.sub(r"(?m)^\s*#.*", "", read_text(file, 1 << 20))))
    return flags


def _alertmanagers_in(config: Any) -> Iterator[str]:
    for group in config.get("alerting").get("alertmanagers"):
        scheme, prefix = group.get("scheme") or "http", (group.get("path_prefix") or "").strip("/")
        for static in group.get("static_configs") or ():
            for target in static.get("targets") or ():
                yield str(parse_url(f"{scheme}://{target}/{prefix}")).rstrip("/")
