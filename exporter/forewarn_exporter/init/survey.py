"""What this machine has: Slurm, GPUs, SSH keys, and by their files alone, Prometheus and Alertmanager."""

import os
import re
import shutil
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import urlsplit

import asyncssh

from forewarn_common.config.addresses import Address, parse_listen, parse_url
from forewarn_common.config.yamlfile import read_yaml
from forewarn_common.files import read_text
from forewarn_common.problems import BadValueError, InputError
from forewarn_common.transport import Command, Request, TransportError
from forewarn_exporter.collectors.gpus import LIST_DEVICES
from forewarn_exporter.replies import CollectorError, output_of
from forewarn_exporter.slurm.scontrol import SHOW_CONFIG, SHOW_NODES, SlurmNode, parse_config, parse_nodes
from forewarn_exporter.transports.local import LocalTransport
from forewarn_exporter.transports.shell import ShellSettings

TIMEOUT = 15.0
_KEY_NAMES = ("id_ed25519", "id_ecdsa", "id_rsa")
_SERVICE_PATH = ("/usr/local/sbin", "/usr/local/bin", "/usr/sbin", "/usr/bin", "/sbin", "/bin")

# Where packages and administrators put a server's arguments. The first that has a flag wins.
_ARGUMENT_FILES = ("etc/default/{}", "etc/sysconfig/{}", "etc/systemd/system/{}.service")
_FLAG = re.compile(r"""--([\w.-]+)(?:=| +)["']?([^\s"'\\-][^\s"'\\]*)""")


@dataclass(frozen=True)
class Slurm:
    cluster: str
    nodes: list[SlurmNode]


@dataclass(frozen=True)
class Machine:
    slurm: Slurm | str
    """Or why there is none."""
    gpus: int
    environment: dict[str, str]
    """What this shell has and a service would lack."""
    key: Path | None
    """One in the config's folder, and so meant for forewarn."""
    personal_key: Path | None
    known_hosts: Path | None
    prometheus: str | None
    alertmanagers: list[str]


async def survey(folder: Path, root: Path) -> Machine:
    """`root` is where /etc is looked for."""
    transport = LocalTransport(ShellSettings(TIMEOUT))
    try:
        slurm = await _ask_slurm(transport)
        gpus = await _count_gpus(transport)
    finally:
        await transport.close()
    return Machine(
        slurm,
        gpus,
        _environment(),
        key=next(_usable_keys(folder), None),
        personal_key=next(_usable_keys(Path(os.path.expanduser("~/.ssh"))), None),  # noqa: PTH111, ASYNC240
        known_hosts=folder / "known_hosts" if os.access(folder / "known_hosts", os.R_OK) else None,
        prometheus=find_prometheus(root),
        alertmanagers=find_alertmanagers(root),
    )


async def _output(transport: LocalTransport, command: Command) -> str:
    return output_of(await transport.fetch(Request(commands=(command,))), command)


async def _ask_slurm(transport: LocalTransport) -> Slurm | str:
    try:
        settings = parse_config(await _output(transport, SHOW_CONFIG))
        nodes, _ = parse_nodes(await _output(transport, SHOW_NODES))
    except (CollectorError, TransportError) as error:
        return str(error)
    return Slurm(settings.get("ClusterName", ""), nodes)


async def _count_gpus(transport: LocalTransport) -> int:
    try:
        return len(re.findall(r"^GPU \d+:", await _output(transport, LIST_DEVICES), re.MULTILINE))
    except (CollectorError, TransportError):
        return 0


def _environment() -> dict[str, str]:
    programs = filter(None, map(shutil.which, ("scontrol", "nvidia-smi")))
    folders = dict.fromkeys(str(Path(program).absolute().parent) for program in programs)
    unusual = [folder for folder in folders if folder not in _SERVICE_PATH]
    variables = {"PATH": ":".join((*unusual, *_SERVICE_PATH))} if unusual else {}
    return variables | {name: os.environ[name] for name in ("SLURM_CONF", "SLURM_CONF_SERVER") if os.environ.get(name)}


def _usable_keys(folder: Path) -> Iterator[Path]:
    for name in _KEY_NAMES:
        try:
            asyncssh.read_private_key(folder / name)
        except (OSError, ValueError):  # There is none, or it has a passphrase.
            continue
        yield folder / name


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
